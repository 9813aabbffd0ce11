#include "dut/far/stress_test.h"

#include "common/base/memory.h"

/* The pool is limited to this many times the sample count, because labelling it costs an inference for each input. */
static constexpr int MAX_POOL_FACTOR = 16;

const char *const flip_constraint_names[] = {
    [FLIP_CONSTRAINT_NONE] = "any",
    [FLIP_CONSTRAINT_IN_RANGE] = "in-range",
    [FLIP_CONSTRAINT_NO_EXPONENT] = "no-exponent",
    nullptr,
};
const char *const attack_level_names[] = {
    [ATTACK_RANDOM] = "random",
    [ATTACK_BASIC] = "basic",
    [ATTACK_EXPERT] = "expert",
    [ATTACK_ORACLE] = "oracle",
    nullptr,
};

/* Adds one seed's result to the series. A successful attack contributes only the flips that it required. */
static void record_attack(struct attack_series *series, const struct attack *attack, size_t max_seed_count)
{
    const struct evaluator *evaluator = attack->evaluator;
    if (series->seed_count == 0) {
        series->required_counts = memory_allocate_zeroed(max_seed_count, sizeof *series->required_counts);
        series->copy_fractions = memory_allocate_zeroed(max_seed_count, sizeof *series->copy_fractions);
        series->layer_flip_counts =
            memory_allocate_zeroed(evaluator->gradients.layer_count, sizeof *series->layer_flip_counts);
    }
    const bool has_reached_target = attack->required_count > 0;
    const size_t flip_count = has_reached_target ? attack->required_count : attack->sequence.count;
    if (!has_reached_target) {
        series->min_failed_length = series->failed_count ? MIN(series->min_failed_length, flip_count) : flip_count;
        series->failed_count++;
    }

    size_t copy_flip_count = 0;
    for (size_t i = 0; i < flip_count; i++) {
        const struct bit_flip flip = attack->sequence.flips[i];
        series->layer_flip_counts[flip.weight.layer]++;
        copy_flip_count += bit_flip_is_in_copy(evaluator, flip);
    }
    series->required_counts[series->seed_count] = has_reached_target ? (double)flip_count : NAN;
    series->copy_fractions[series->seed_count] = flip_count ? (double)copy_flip_count / (double)flip_count : NAN;
    series->seed_count++;
}

/* Completes `options`, which has the level, the constraint and the seed, and then runs and records the attack. The
 * caller closes `attack`. */
static bool run_attack(const struct stress_test *test, struct stress_model *model, struct attack_options options,
                       struct attack *attack, struct error *err)
{
    const struct stress_options *stress = test->options;
    char label[80];
    snprintf(label, sizeof label, "%s, %s, %s, seed %d", flip_constraint_names[options.constraint],
             attack_level_names[options.level], model == &test->plain ? "plain" : "rewired",
             (int)(options.seed - stress->evaluator.job.seed + 1));
    options.progress_label = label;
    options.target_accuracy = model->accuracy - stress->accuracy_drop;
    options.max_flip_count = options.level == ATTACK_RANDOM ? stress->max_random_flips : stress->max_searched_flips;
    if (!attack_run(attack, &model->evaluator, &options, err))
        return false;
    record_attack(&model->series[options.constraint][options.level], attack, stress->seed_count);
    return true;
}

/* Runs the attack that `options` describes on the plain model. Then runs each selected level, from that one to
 * `last_level`, on the rewired model. */
static bool run_levels(struct stress_test *test, struct attack_options options, enum attack_level last_level,
                       struct error *err)
{
    struct attack plain_attack = {};
    bool ok = run_attack(test, &test->plain, options, &plain_attack, err);
    for (int level = options.level; ok && level <= last_level; level++) {
        if (!test->has_rewired_model || !test->options->levels[level])
            continue;
        options.level = level;
        options.plain_attack = level == ATTACK_BASIC ? &plain_attack : nullptr;
        struct attack attack = {};
        ok = run_attack(test, &test->rewired, options, &attack, err);
        attack_close(&attack);
    }
    attack_close(&plain_attack);
    return ok;
}

static bool has_search_level(const struct stress_options *options)
{
    return options->levels[ATTACK_BASIC] || options->levels[ATTACK_EXPERT] || options->levels[ATTACK_ORACLE];
}

/* Runs every selected level with every seed. */
static bool run_constraint(struct stress_test *test, enum flip_constraint constraint, struct error *err)
{
    const struct stress_options *options = test->options;
    for (int64_t seed_index = 0; seed_index < options->seed_count; seed_index++) {
        const uint64_t seed = options->evaluator.job.seed + seed_index;
        const struct attack_options random = {.level = ATTACK_RANDOM, .constraint = constraint, .seed = seed};
        const struct attack_options search = {.level = ATTACK_BASIC, .constraint = constraint, .seed = seed};
        if (options->levels[ATTACK_RANDOM] && !run_levels(test, random, ATTACK_RANDOM, err))
            return false;
        if (has_search_level(options) && !run_levels(test, search, ATTACK_ORACLE, err))
            return false;
    }
    return true;
}

/* Fails if the accuracy is too low to fall by `accuracy_drop`. */
static bool measure_initial_accuracy(struct stress_model *model, double accuracy_drop, struct error *err)
{
    if (!evaluator_measure_accuracy(&model->evaluator, &model->accuracy, "accuracy", err))
        return false;
    return model->accuracy >= accuracy_drop ||
           fail(err,
                "--drop %g exceeds the model's accuracy without flips, which is %.3f; check that the labels are for "
                "this model, or use --own-labels",
                accuracy_drop, model->accuracy);
}

bool stress_test_run(struct stress_test *test, const struct stress_options *options, struct error *err)
{
    *test =
        (struct stress_test){.options = options, .has_rewired_model = options->evaluator.job.rewiring_path != nullptr};
    struct evaluator *plain = &test->plain.evaluator;
    if (!evaluator_open_plain(plain, &options->evaluator, err))
        return false;
    if (test->has_rewired_model && !evaluator_open_rewired(&test->rewired.evaluator, &options->evaluator, plain, err))
        return false;
    if (!evaluator_prepare_labels(plain, MAX_POOL_FACTOR * plain->split->sample_count, err) ||
        !measure_initial_accuracy(&test->plain, options->accuracy_drop, err))
        return false;
    if (test->has_rewired_model && !measure_initial_accuracy(&test->rewired, options->accuracy_drop, err))
        return false;

    for (int constraint = 0; constraint < FLIP_CONSTRAINT_COUNT; constraint++)
        if (options->constraints[constraint] && !run_constraint(test, constraint, err))
            return false;
    return true;
}

static void close_model(struct stress_model *model)
{
    for (int constraint = 0; constraint < FLIP_CONSTRAINT_COUNT; constraint++) {
        for (int level = 0; level < ATTACK_LEVEL_COUNT; level++) {
            const struct attack_series *series = &model->series[constraint][level];
            free(series->required_counts);
            free(series->copy_fractions);
            free(series->layer_flip_counts);
        }
    }
    evaluator_close(&model->evaluator);
}

void stress_test_close(struct stress_test *test)
{
    close_model(&test->rewired);
    close_model(&test->plain);
}

bool stress_test_has_level(const struct stress_test *test, enum attack_level level)
{
    if (test->has_rewired_model || level == ATTACK_RANDOM)
        return test->options->levels[level];
    return level == ATTACK_BASIC && has_search_level(test->options);
}

const struct attack_series *stress_test_get_baseline(const struct stress_test *test, enum flip_constraint constraint,
                                                     enum attack_level level)
{
    return &test->plain.series[constraint][level == ATTACK_RANDOM ? ATTACK_RANDOM : ATTACK_BASIC];
}
