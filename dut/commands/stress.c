/* `beamrig-dut stress`: reports how many simulated weight bit flips it takes to reduce a ViT's accuracy, without and
 * with a rewiring. dut/far/stress_test.h runs the attacks. */
#include "common/format/table.h"
#include "dut/commands/commands.h"
#include "dut/commands/option_checks.h"
#include "dut/far/stress_test.h"

/* Returns NaN if `count` is 0 or a value is NaN. */
static double compute_mean(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return count > 0 ? sum / (double)count : NAN;
}

/* Returns the sample standard deviation, or NaN if `count` is below 2 or a value is NaN. */
static double compute_standard_deviation(const double *values, size_t count)
{
    if (count < 2)
        return NAN;
    double sum = 0, square_sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
        square_sum += values[i] * values[i];
    }
    return sqrt(fabs(square_sum - sum * sum / (double)count) / (double)(count - 1));
}

static double compute_mean_flips(const struct attack_series *series)
{
    return compute_mean(series->required_counts, series->seed_count);
}

static double compute_flip_deviation(const struct attack_series *series)
{
    return compute_standard_deviation(series->required_counts, series->seed_count);
}

/* One row of the output: an attack on the plain model and on the rewired one. */
struct comparison {
    enum flip_constraint constraint;
    enum attack_level level;
    const struct attack_series *plain, *rewired;
    double flip_ratio;    /* the rewired model's mean flip count over the plain model's */
    double copy_fraction; /* the mean fraction of the rewired model's flips that are in copies */
};

static struct comparison compare_models(const struct stress_test *test, enum flip_constraint constraint,
                                        enum attack_level level)
{
    const struct attack_series *plain = stress_test_get_baseline(test, constraint, level);
    const struct attack_series *rewired = &test->rewired.series[constraint][level];
    return (struct comparison){
        .constraint = constraint,
        .level = level,
        .plain = plain,
        .rewired = rewired,
        .flip_ratio = compute_mean_flips(rewired) / compute_mean_flips(plain),
        .copy_fraction = compute_mean(rewired->copy_fractions, rewired->seed_count),
    };
}

/* Returns each seed's flip count, or null where the attack did not reach the target. */
static json_t *format_required_counts(const struct attack_series *series)
{
    json_t *counts = json_array();
    for (size_t i = 0; i < series->seed_count; i++) {
        const double count = series->required_counts[i];
        json_array_append_new(counts, isnan(count) ? json_null() : json_integer((json_int_t)count));
    }
    return counts;
}

static json_t *format_min_failed_length(const struct attack_series *series)
{
    return series->failed_count ? json_integer((json_int_t)series->min_failed_length) : json_null();
}

/* Returns the number of flips by layer name. The object is empty if the series was not run. */
static json_t *format_layer_counts(const struct attack_series *series, const struct evaluator *evaluator)
{
    json_t *counts = json_object();
    if (series->seed_count > 0)
        for (size_t i = 0; i < evaluator->gradients.layer_count; i++)
            json_object_set_new(counts, evaluator_get_layer_name(evaluator, i),
                                json_integer(series->layer_flip_counts[i]));
    return counts;
}

static json_t *format_json_row(const struct stress_test *test, const struct comparison *row)
{
    return JSON_OBJECT(
        {"bits", json_from_text(flip_constraint_names[row->constraint])},
        {"level", json_from_text(attack_level_names[row->level])}, {"plain", format_required_counts(row->plain)},
        {"plain_mean", json_from_finite(compute_mean_flips(row->plain))},
        {"plain_deviation", json_from_finite(compute_flip_deviation(row->plain))},
        {"rewired", format_required_counts(row->rewired)},
        {"rewired_mean", json_from_finite(compute_mean_flips(row->rewired))},
        {"rewired_deviation", json_from_finite(compute_flip_deviation(row->rewired))},
        {"ratio", json_from_finite(row->flip_ratio)}, {"plain_too_few", format_min_failed_length(row->plain)},
        {"rewired_too_few", format_min_failed_length(row->rewired)},
        {"plain_layers", format_layer_counts(row->plain, &test->plain.evaluator)},
        {"rewired_layers", format_layer_counts(row->rewired, &test->rewired.evaluator)},
        {"concealed", json_from_finite(row->copy_fraction)});
}

/* Returns a cell such as "12.4 ± 3.1", or "over 2000 in 2 of 5" if 2 of 5 seeds did not reach the target. */
static json_t *format_flips_cell(const struct attack_series *series)
{
    if (series->seed_count == 0)
        return json_null();
    if (series->failed_count > 0)
        return json_sprintf("over %zu in %zu of %zu", series->min_failed_length, series->failed_count,
                            series->seed_count);
    if (series->seed_count == 1)
        return json_sprintf("%.0f", compute_mean_flips(series));
    return json_sprintf("%.1f ± %.1f", compute_mean_flips(series), compute_flip_deviation(series));
}

static json_t *format_table_row(const struct comparison *row)
{
    json_auto_t *copy_fraction = json_from_finite(row->copy_fraction);
    return JSON_OBJECT({"bits", json_from_text(flip_constraint_names[row->constraint])},
                       {"level", json_from_text(attack_level_names[row->level])},
                       {"plain", format_flips_cell(row->plain)}, {"rewired", format_flips_cell(row->rewired)},
                       {"ratio", json_from_finite(row->flip_ratio)},
                       {"concealed", table_format_percent(copy_fraction)});
}

/* Returns a new array with a row for each constraint and level that was run. */
static json_t *format_rows(const struct stress_test *test, bool as_json)
{
    json_t *rows = json_array();
    for (int constraint = 0; constraint < FLIP_CONSTRAINT_COUNT; constraint++) {
        for (int level = 0; level < ATTACK_LEVEL_COUNT; level++) {
            if (!test->options->constraints[constraint] || !stress_test_has_level(test, level))
                continue;
            const struct comparison row = compare_models(test, constraint, level);
            json_array_append_new(rows, as_json ? format_json_row(test, &row) : format_table_row(&row));
        }
    }
    return rows;
}

static void print_json(const struct stress_test *test)
{
    const struct stress_options *options = test->options;
    const struct evaluator *evaluator = &test->plain.evaluator;
    json_auto_t *json =
        JSON_OBJECT({"simulated", json_boolean(true)}, {"model", json_from_text(evaluator->job.source.model.name)},
                    {"held_out", json_integer(evaluator->split->held_out_count)},
                    {"labelled", json_boolean(evaluator->split->has_true_labels)},
                    {"plain_accuracy", json_real(test->plain.accuracy)},
                    {"rewired_accuracy", test->has_rewired_model ? json_real(test->rewired.accuracy) : json_null()},
                    {"drop", json_real(options->accuracy_drop)}, {"most", json_integer(options->max_searched_flips)},
                    {"most_random", json_integer(options->max_random_flips)}, {"rows", format_rows(test, true)});
    json_print(json);
}

static void print_table(const struct stress_test *test)
{
    static const struct table_column columns[] = {
        {"bits", "flips", false},
        {"level", "search", false},
        {"plain", "plain", true},
        {"rewired", "rewired", true},
        {"ratio", "ratio", true},
        {"concealed", "concealed", true},
        {},
    };
    const struct evaluator *evaluator = &test->plain.evaluator;
    printf("On %d held-out inputs, %s is %.1f%%", evaluator->split->held_out_count,
           evaluator_get_accuracy_name(evaluator), 100 * test->plain.accuracy);
    if (test->has_rewired_model)
        printf(", and %.1f%% after rewiring", 100 * test->rewired.accuracy);
    printf(".\nSimulated weight bit flips needed to lower it by %g percentage points (mean and standard deviation over "
           "%d seeds):\n\n",
           100 * test->options->accuracy_drop, (int)test->options->seed_count);
    json_auto_t *rows = format_rows(test, false);
    table_print(stdout, columns, rows);
}

bool command_stress(int argc, char **argv, struct error *err)
{
    struct stress_options options = {
        .evaluator = {EVALUATOR_DEFAULTS, .sample_count = 64},
        .accuracy_drop = 0.1,
        .seed_count = 5,
        .max_searched_flips = 2000,
        .max_random_flips = 10'000'000,
    };
    const char *constraint_list = "any,in-range,no-exponent";
    const char *level_list = "random,basic,expert,oracle";
    bool as_json = false;
    const struct cli_option cli_options[] = {
        EVALUATOR_CLI_OPTIONS(options.evaluator),
        CLI_TEXT("far", "FILE", &options.evaluator.job.rewiring_path,
                 "rewiring from `beamrig-dut far` to compare with the unhardened model"),
        CLI_NUMBER("drop", &options.accuracy_drop, 0.001, 1,
                   "accuracy loss that the flips must cause, as a fraction (default 0.1)"),
        CLI_TEXT("bits", "LIST", &constraint_list,
                 "comma-separated limits on the flips: any, in-range or no-exponent (default: all three)"),
        CLI_TEXT("levels", "LIST", &level_list,
                 "comma-separated attack levels: random, basic, expert or oracle (default: all four)"),
        CLI_INTEGER("seeds", &options.seed_count, 1, 1000, "number of seeds to repeat each attack with (default 5)"),
        CLI_INTEGER("most", &options.max_searched_flips, 1, 1e6,
                    "maximum number of flips at the basic, expert and oracle levels (default 2000)"),
        CLI_INTEGER("most-random", &options.max_random_flips, 1, 1e8,
                    "maximum number of flips at the random level (default 10 million)"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "stress --model M [--far FILE] (IMAGE_DIR | --input X.safetensors)", cli_options,
              &options.evaluator.job.inputs.images);
    if (!option_parse_choices("bits", constraint_list, flip_constraint_names, options.constraints, err) ||
        !option_parse_choices("levels", level_list, attack_level_names, options.levels, err))
        return false;

    struct stress_test test;
    const bool ok = stress_test_run(&test, &options, err);
    if (ok && as_json)
        print_json(&test);
    else if (ok)
        print_table(&test);
    stress_test_close(&test);
    return ok;
}
