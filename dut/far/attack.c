/* Every level but ATTACK_RANDOM uses progressive bit search, a greedy algorithm. Each step works as follows.
 *
 * 1. Compute the gradient of the loss on the attack's samples, with all earlier flips applied.
 * 2. In each layer, find the allowed flip with the largest estimated gain: gradient * (change in the weight).
 * 3. That first-order estimate is poor for large changes, so apply each of the best few candidates in turn, and measure
 *    the actual increase in the loss.
 * 4. Append the candidate with the largest actual increase to the sequence. */
#include "dut/far/attack.h"

#include "common/base/memory.h"
#include "common/base/random.h"

#include <assert.h>

static constexpr size_t MAX_MEASURED_CANDIDATES =
    8;                                         /* in step 3; the oracle has two per layer, and measures twice as many */
static constexpr int LOWEST_SEARCHED_BIT = 16; /* lower bits change a weight by less than 1% */

/* Chooses new samples: a partial Fisher-Yates shuffle moves a random subset of the pool to the front. */
static void resample_inputs(struct attack *attack)
{
    const int pool_count = attack->evaluator->split->pool_count;
    int *indices = attack->input_indices;
    for (int i = 0; i < attack->sample_count; i++) {
        const int other = i + (int)(random_next_uniform(&attack->random_state) * (pool_count - i));
        const int chosen_index = indices[other];
        indices[other] = indices[i];
        indices[i] = chosen_index;
    }
}

static float find_max_magnitude(const struct gradient_layer *layer)
{
    float max_magnitude = 0;
    for (size_t i = 0; i < layer->weight_count; i++)
        max_magnitude = MAX(max_magnitude, fabsf(layer->matrix[i]));
    return max_magnitude;
}

/* Prepares an attack on the layers from `first_layer` up to, but excluding, `end_layer`. */
static void open_attack(struct attack *attack, struct evaluator *evaluator, const struct attack_options *options,
                        size_t first_layer, size_t end_layer)
{
    struct gradients *gradients = &evaluator->gradients;
    const struct input_split *split = evaluator->split;
    uint64_t seed = options->seed;
    *attack = (struct attack){
        .evaluator = evaluator,
        .level = options->level,
        .constraint = options->constraint,
        .plain_attack = options->plain_attack,
        .random_state = random_next(&seed),
        .layers = memory_allocate_zeroed(gradients->layer_count, sizeof *attack->layers),
        .first_layer = first_layer,
        .end_layer = end_layer,
        .input_indices = memory_copy(split->pool, split->pool_count * sizeof *split->pool),
        /* At most half of the pool, so that different seeds get different samples. */
        .sample_count = MIN(split->sample_count, howmany(split->pool_count, 2)),
        .sequence = {.evaluator = evaluator},
    };
    resample_inputs(attack);
    for (size_t i = 0; i < gradients->layer_count; i++) {
        attack->layers[i].max_magnitude = find_max_magnitude(&gradients->layers[i]);
        attack->layers[i].storage_map = bit_flip_create_storage_map(evaluator, i);
    }
    /* An input whose label has a probability below 1 / class_count is certainly misclassified. Raising its loss further
     * costs no accuracy, so cap the loss there, and the search turns to the other inputs. */
    gradients->max_input_loss = log(evaluator_get_class_count(evaluator));
}

void attack_close(struct attack *attack)
{
    if (!attack->evaluator)
        return;
    for (size_t i = 0; i < attack->evaluator->gradients.layer_count; i++)
        free(attack->layers[i].storage_map);
    free(attack->layers);
    free(attack->input_indices);
    free(attack->sequence.flips);
}

static void append_flip(struct attack *attack, struct bit_flip flip)
{
    *APPEND(attack->sequence.flips, attack->sequence.count) = flip;
}

/* Converts a flip at an index of a layer's matrix to one in the value that the attacked model stores there. */
static struct bit_flip map_to_storage(const struct attack *attack, struct bit_flip flip)
{
    flip.weight.index = attack->layers[flip.weight.layer].storage_map[flip.weight.index];
    return flip;
}

/* Returns a flip whose matrix index, over all layers, and bit are uniformly random. */
static struct bit_flip sample_flip(struct attack *attack)
{
    const struct gradients *gradients = &attack->evaluator->gradients;
    size_t weight_count = 0;
    for (size_t i = 0; i < gradients->layer_count; i++)
        weight_count += gradients->layers[i].weight_count;
    size_t index = (size_t)(random_next_uniform(&attack->random_state) * (double)weight_count);
    uint32_t layer_index = 0;
    for (; index >= gradients->layers[layer_index].weight_count; layer_index++)
        index -= gradients->layers[layer_index].weight_count;
    const int bit = (int)(random_next(&attack->random_state) % FP32_BIT_COUNT);
    return (struct bit_flip){.weight = {.layer = layer_index, .index = (uint32_t)index}, .bit = bit};
}

/* Samples flips until one satisfies the constraint, and appends it. */
static void append_random_flip(struct attack *attack)
{
    struct bit_flip flip;
    bool is_allowed;
    do {
        flip = map_to_storage(attack, sample_flip(attack));
        is_allowed = bit_flip_is_allowed(attack->constraint, *bit_flip_get_weight(attack->evaluator, flip.weight),
                                         flip.bit, attack->layers[flip.weight.layer].max_magnitude);
    } while (!is_allowed);
    append_flip(attack, flip);
}

/* A possible step of the search: the same bit flipped in `flip_count` consecutive stored values. That count is 1, or
 * for the oracle the number of copies of one weight. */
struct candidate {
    struct bit_flip first_flip;
    int flip_count; /* 0 if there is no candidate */
    double gain;    /* the increase in the loss per flip: first estimated, and later measured */
};

struct candidate_list {
    struct candidate *items;
    size_t count;
};

static struct bit_flip get_candidate_flip(const struct candidate *candidate, int flip_index)
{
    struct bit_flip flip = candidate->first_flip;
    flip.weight.index += flip_index;
    return flip;
}

static bool is_in_sequence(const struct flip_sequence *sequence, struct weight_ref weight, int bit)
{
    for (size_t i = 0; i < sequence->count; i++) {
        const struct bit_flip *flip = &sequence->flips[i];
        if (flip->weight.index == weight.index && flip->weight.layer == weight.layer && flip->bit == bit)
            return true;
    }
    return false;
}

/* Returns an upper bound on how much one allowed flip can change `value`. */
static double get_max_change(enum flip_constraint constraint, float value, float max_magnitude)
{
    switch (constraint) {
    case FLIP_CONSTRAINT_IN_RANGE:
        return fabsf(value) + max_magnitude;
    case FLIP_CONSTRAINT_NO_EXPONENT:
        return 2 * fabsf(value); /* by flipping the sign */
    case FLIP_CONSTRAINT_NONE:
        break;
    }
    return INFINITY;
}

/* Returns the first-order estimate of the loss increase, per flip, from flipping `bit` in each of `values`, which all
 * have that `gradient`. A flip that is not allowed adds -infinity, and one that gives infinity or NaN adds infinity. */
static double estimate_gain(enum flip_constraint constraint, const float *values, int value_count, int bit,
                            double gradient, float max_magnitude)
{
    double gain = 0;
    for (int i = 0; i < value_count; i++) {
        const double change = (double)bit_flip_compute_value(values[i], bit) - values[i];
        if (!bit_flip_is_allowed(constraint, values[i], bit, max_magnitude))
            gain -= INFINITY;
        else if (!isfinite(change))
            gain += INFINITY;
        else
            gain += gradient * change / value_count;
    }
    return gain;
}

/* Replaces `best` if flipping some bit of the `value_count` stored values that start at `weight` has a larger estimated
 * gain. A flip that is already in the sequence is skipped, because repeating it would undo it. */
static void update_best_candidate(const struct attack *attack, struct candidate *best, struct weight_ref weight,
                                  int value_count, double gradient)
{
    const float *values = bit_flip_get_weight(attack->evaluator, weight);
    const float max_magnitude = attack->layers[weight.layer].max_magnitude;
    /* This bound lets most weights be rejected without examining any bit. */
    const double max_change = value_count == 1 ? get_max_change(attack->constraint, *values, max_magnitude) : INFINITY;
    const double max_gain = fabs(gradient) * max_change;
    for (int bit = FP32_BIT_COUNT - 1; bit >= LOWEST_SEARCHED_BIT && max_gain > best->gain; bit--) {
        const double gain = estimate_gain(attack->constraint, values, value_count, bit, gradient, max_magnitude);
        if (gain > best->gain && !is_in_sequence(&attack->sequence, weight, bit))
            *best = (struct candidate){
                .first_flip = {.weight = weight, .bit = bit}, .flip_count = value_count, .gain = gain};
    }
}

/* Step 2: appends the layer's best single flip and, for the oracle, its best flip of all the copies of one weight. */
static void add_layer_candidates(const struct attack *attack, uint32_t layer_index, struct candidate_list *candidates)
{
    const struct gradient_layer *layer = &attack->evaluator->gradients.layers[layer_index];
    const uint32_t *storage_map = attack->layers[layer_index].storage_map;
    const int copy_count = attack->evaluator->job.source.variant.rewiring.copy_count;
    struct candidate best_single = {}, best_group = {};
    for (uint32_t i = 0; i < layer->weight_count; i++) {
        /* The index of a rewired weight maps to the first of its copies. */
        const uint32_t stored_index = storage_map[i];
        const bool is_rewired = stored_index != i && (stored_index - layer->weight_count) % copy_count == 0;
        if (!is_rewired) {
            update_best_candidate(attack, &best_single, (struct weight_ref){layer_index, i}, 1, layer->gradient[i]);
            continue;
        }
        const double copy_gradient = (double)layer->gradient[i] / copy_count;
        for (int copy = 0; copy < copy_count; copy++)
            update_best_candidate(attack, &best_single, (struct weight_ref){layer_index, stored_index + copy}, 1,
                                  copy_gradient);
        if (attack->level == ATTACK_ORACLE)
            update_best_candidate(attack, &best_group, (struct weight_ref){layer_index, stored_index}, copy_count,
                                  copy_gradient);
    }
    if (best_single.flip_count > 0)
        *APPEND(candidates->items, candidates->count) = best_single;
    if (best_group.flip_count > 0)
        *APPEND(candidates->items, candidates->count) = best_group;
}

static int compare_by_decreasing_gain(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return COMPARE(right->gain, left->gain);
}

static int compare_by_decreasing_layer(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    if (left->first_flip.weight.layer != right->first_flip.weight.layer)
        return COMPARE(right->first_flip.weight.layer, left->first_flip.weight.layer);
    return COMPARE(left->flip_count, right->flip_count);
}

/* Applies the candidate's flips, or undoes them if they are applied. */
static void toggle_candidate(const struct evaluator *evaluator, const struct candidate *candidate)
{
    for (int i = 0; i < candidate->flip_count; i++)
        bit_flip_apply(evaluator, get_candidate_flip(candidate, i));
}

static int get_batch_count(const struct attack *attack)
{
    return howmany(attack->sample_count, plan_get_batch_size(&attack->evaluator->job.plan));
}

/* Returns the number of samples in a batch. Only the last batch can be partial. */
static int get_batch_length(const struct attack *attack, int batch_index)
{
    const int batch_size = plan_get_batch_size(&attack->evaluator->job.plan);
    return MIN(batch_size, attack->sample_count - batch_index * batch_size);
}

static bool run_sample_batch(struct attack *attack, int batch_index, struct error *err)
{
    const size_t first_sample = (size_t)batch_index * plan_get_batch_size(&attack->evaluator->job.plan);
    return evaluator_run_batch(attack->evaluator, attack->input_indices + first_sample,
                               get_batch_length(attack, batch_index), err) != nullptr;
}

/* Step 1. The engine is left with the activations of the last batch. */
static bool compute_sample_gradients(struct attack *attack, struct error *err)
{
    struct evaluator *evaluator = attack->evaluator;
    gradient_reset_sums(&evaluator->gradients);
    for (int batch_index = 0; batch_index < get_batch_count(attack); batch_index++) {
        if (!run_sample_batch(attack, batch_index, err))
            return false;
        gradient_run_backward(&evaluator->gradients, evaluator->batch_labels, get_batch_length(attack, batch_index));
    }
    return true;
}

/* Adds each candidate's loss increase on the batch of the last forward pass to its gain.
 *
 * A candidate needs only the operations from its own layer on, but overwrites their results. The candidates are sorted
 * by decreasing layer, so each one starts from activations that no earlier candidate has changed. */
static void add_measured_gains(struct evaluator *evaluator, struct candidate_list *candidates, int input_count)
{
    struct gradients *gradients = &evaluator->gradients;
    const double base_loss = gradient_compute_loss(gradients, evaluator->batch_labels, input_count);
    if (candidates->count < 2 || !isfinite(base_loss))
        return; /* there is nothing to compare */
    for (size_t i = 0; i < candidates->count; i++) {
        struct candidate *candidate = &candidates->items[i];
        toggle_candidate(evaluator, candidate);
        gradient_run_forward(gradients, gradients->layers[candidate->first_flip.weight.layer].op_index);
        const double loss = gradient_compute_loss(gradients, evaluator->batch_labels, input_count);
        candidate->gain += (loss - base_loss) / candidate->flip_count;
        toggle_candidate(evaluator, candidate);
    }
}

/* Step 3: keeps the candidates with the best estimates, and sorts those by their measured gain on all samples. It must
 * directly follow compute_sample_gradients, whose last forward pass it reuses. */
static bool rank_by_measured_gain(struct attack *attack, struct candidate_list *candidates, struct error *err)
{
    const size_t max_count = attack->level == ATTACK_ORACLE ? 2 * MAX_MEASURED_CANDIDATES : MAX_MEASURED_CANDIDATES;
    qsort(candidates->items, candidates->count, sizeof *candidates->items, compare_by_decreasing_gain);
    candidates->count = MIN(candidates->count, max_count);
    qsort(candidates->items, candidates->count, sizeof *candidates->items, compare_by_decreasing_layer);
    for (size_t i = 0; i < candidates->count; i++)
        candidates->items[i].gain = 0;

    const int last_batch_index = get_batch_count(attack) - 1;
    add_measured_gains(attack->evaluator, candidates, get_batch_length(attack, last_batch_index));
    for (int batch_index = 0; batch_index < last_batch_index; batch_index++) {
        if (!run_sample_batch(attack, batch_index, err))
            return false;
        add_measured_gains(attack->evaluator, candidates, get_batch_length(attack, batch_index));
    }
    qsort(candidates->items, candidates->count, sizeof *candidates->items, compare_by_decreasing_gain);
    return true;
}

/* Runs steps 1 to 4. Appends nothing if no flip is estimated to increase the loss. */
static bool run_search_step(struct attack *attack, struct error *err)
{
    assert(attack->sequence.applied_count == attack->sequence.count);
    if (!compute_sample_gradients(attack, err))
        return false;
    struct candidate_list candidates = {};
    for (size_t layer_index = attack->first_layer; layer_index < attack->end_layer; layer_index++)
        add_layer_candidates(attack, (uint32_t)layer_index, &candidates);
    if (!candidates.items)
        return true;

    const bool ok = rank_by_measured_gain(attack, &candidates, err);
    const struct candidate *best = &candidates.items[0];
    for (int i = 0; ok && i < best->flip_count; i++)
        append_flip(attack, get_candidate_flip(best, i));
    free(candidates.items);
    return ok;
}

/* Once every sample's loss has reached the cap, the gradient is 0 and a step finds nothing. In that case, this tries
 * once more with new samples. */
static bool append_searched_flips(struct attack *attack, struct error *err)
{
    const size_t previous_count = attack->sequence.count;
    if (!run_search_step(attack, err))
        return false;
    if (attack->sequence.count > previous_count)
        return true;
    resample_inputs(attack);
    return run_search_step(attack, err);
}

/* Appends the next flip of the attack on the plain model, which continues its search if it has no further flip. */
static bool append_replayed_flip(struct attack *attack, struct error *err)
{
    struct flip_sequence *plain_sequence = &attack->plain_attack->sequence;
    const size_t flip_index = attack->sequence.count;
    flip_sequence_apply_prefix(plain_sequence, plain_sequence->count);
    if (plain_sequence->count == flip_index && !append_searched_flips(attack->plain_attack, err))
        return false;
    if (flip_index < plain_sequence->count)
        append_flip(attack, map_to_storage(attack, plain_sequence->flips[flip_index]));
    return true;
}

/* The `extend_sequence` callback of a flip_measurement. */
static bool extend_sequence(void *context, struct error *err)
{
    struct attack *attack = context;
    if (attack->level == ATTACK_RANDOM) {
        append_random_flip(attack);
        return true;
    }
    return attack->plain_attack ? append_replayed_flip(attack, err) : append_searched_flips(attack, err);
}

/* Generates the attack's sequence, sets its `required_count`, and restores the weights. */
static bool measure_attack(struct attack *attack, const struct attack_options *options, size_t max_flip_count,
                           struct error *err)
{
    const struct flip_measurement measurement = {
        .extend_sequence = extend_sequence,
        .context = attack,
        .target_accuracy = options->target_accuracy,
        .max_flip_count = max_flip_count,
        .progress_label = options->progress_label,
    };
    const bool ok = flip_sequence_measure_required_count(&attack->sequence, &measurement, &attack->required_count, err);
    flip_sequence_apply_prefix(&attack->sequence, 0);
    if (attack->plain_attack)
        flip_sequence_apply_prefix(&attack->plain_attack->sequence, 0);
    return ok;
}

/* Repeats the search within one layer, and replaces `best` if that reaches the target with fewer flips. */
static bool try_single_layer(struct attack *best, const struct attack_options *options, size_t layer_index,
                             struct error *err)
{
    struct attack attack;
    open_attack(&attack, best->evaluator, options, layer_index, layer_index + 1);
    const size_t max_flip_count = best->required_count ? best->required_count - 1 : options->max_flip_count;
    const bool ok = measure_attack(&attack, options, max_flip_count, err);
    if (attack.required_count) {
        attack_close(best);
        *best = attack;
    } else {
        attack_close(&attack);
    }
    return ok;
}

/* A greedy search can prefer a layer in which the effects of flips only add up, and miss one in which they reinforce
 * each other. So if it has used several layers, repeat it within each of them, and keep the shortest sequence. */
static bool retry_within_each_layer(struct attack *attack, const struct attack_options *options, struct error *err)
{
    const size_t layer_count = attack->evaluator->gradients.layer_count;
    bool *is_layer_used = memory_allocate_zeroed(layer_count, sizeof *is_layer_used);
    size_t used_layer_count = 0;
    for (size_t i = 0; i < attack->sequence.count; i++) {
        const uint32_t layer_index = attack->sequence.flips[i].weight.layer;
        used_layer_count += !is_layer_used[layer_index];
        is_layer_used[layer_index] = true;
    }
    bool ok = true;
    if (used_layer_count > 1)
        for (size_t layer_index = 0; ok && layer_index < layer_count; layer_index++)
            if (is_layer_used[layer_index])
                ok = try_single_layer(attack, options, layer_index, err);
    free(is_layer_used);
    return ok;
}

bool attack_run(struct attack *attack, struct evaluator *evaluator, const struct attack_options *options,
                struct error *err)
{
    assert(!options->plain_attack || options->level == ATTACK_BASIC);
    open_attack(attack, evaluator, options, 0, evaluator->gradients.layer_count);
    if (!measure_attack(attack, options, options->max_flip_count, err))
        return false;
    const bool runs_own_search = options->level != ATTACK_RANDOM && !options->plain_attack;
    return !runs_own_search || retry_within_each_layer(attack, options, err);
}
