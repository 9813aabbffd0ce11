/* A layer's matrix has one row for each neuron and one column for each input. The search works as follows.
 *
 * 1. Run samples through the plain model. The inputs of a layer that have the smallest root mean square (RMS) are
 *    "nearly dead": a weight on such an input contributes little, so it can be forgotten.
 * 2. In each round, rewire the most sensitive weights of the selected layers, up to that round's part of the requested
 *    number. For each, forget copy_count - 1 weights of the same neuron, on nearly dead inputs.
 * 3. Measure accuracy on the held-out inputs. If the loss exceeds the budget, undo part of the round and stop.
 * 4. Recompute the gradients on fresh samples, because forgetting has changed them, and go to step 2.
 *
 * Without faults the mean of a weight's copies equals the weight, so the search simulates a rewiring by zeroing the
 * forgotten weights. It never creates the copies. */
#include "dut/far/rewiring_search.h"

#include "common/base/memory.h"
#include "dut/far/top_k.h"

#include <assert.h>
#include <fnmatch.h>
#include <string.h>

static constexpr size_t RANKING_LENGTH = 16384;
static constexpr int MAX_HALVING_COUNT = 6;
static constexpr int MAX_RESTRICTION_LEVEL = 2;
static constexpr size_t NO_WEIGHT = SIZE_MAX;

/* A pattern matches any run of whole dot-separated components, so "mlp" matches "blocks.0.mlp.fc1". */
static bool matches_layer_name(const char *pattern, const char *layer_name)
{
    static const struct {
        const char *prefix, *suffix;
    } wildcards[] = {{"", ""}, {"*.", ""}, {"", ".*"}, {"*.", ".*"}};
    bool matches = false;
    for (size_t i = 0; !matches && i < COUNT_OF(wildcards); i++) {
        char *full_pattern = text_format("%s%s%s", wildcards[i].prefix, pattern, wildcards[i].suffix);
        matches = fnmatch(full_pattern, layer_name, 0) == 0;
        free(full_pattern);
    }
    return matches;
}

/* Fails if `pattern` matches no layer. */
static bool select_matching_layers(struct rewiring_search *search, const char *pattern, struct error *err)
{
    const struct evaluator *evaluator = search->evaluator;
    const struct gradients *gradients = &evaluator->gradients;
    bool has_match = false;
    for (size_t i = 0; i < gradients->layer_count; i++) {
        if (!matches_layer_name(pattern, evaluator_get_layer_name(evaluator, i)))
            continue;
        has_match = true;
        if (!search->layers[i].is_selected)
            search->selected_weight_count += gradients->layers[i].weight_count;
        search->layers[i].is_selected = true;
    }
    return has_match ||
           fail(err, "--layers pattern '%s' matches no linear layer; the layers have names such as %s and %s", pattern,
                evaluator_get_layer_name(evaluator, 1),
                evaluator_get_layer_name(evaluator, gradients->layer_count - 1));
}

static bool select_layers(struct rewiring_search *search, struct error *err)
{
    char *patterns = text_copy(search->options->layer_patterns ? search->options->layer_patterns : "*");
    bool ok = true;
    for (char *remaining = patterns; ok && remaining;)
        ok = select_matching_layers(search, strsep(&remaining, ","), err);
    free(patterns);
    return ok;
}

/* Compares two indices into the array of floats `context`. */
static int compare_inputs_by_rms(const void *a, const void *b, void *context)
{
    const float *input_rms = context;
    const uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return input_rms[left] != input_rms[right] ? COMPARE(input_rms[left], input_rms[right]) : COMPARE(left, right);
}

/* Allocates the layer's state and finds its nearly dead inputs, from the statistics of the last backward passes. */
static void initialise_layer(struct search_layer *layer, const struct gradient_layer *linear, double dead_fraction)
{
    layer->weight_states = memory_allocate_zeroed(linear->weight_count, sizeof *layer->weight_states);
    layer->input_rms = memory_allocate_zeroed(linear->input_count, sizeof *layer->input_rms);
    layer->inputs_by_rms = memory_allocate_zeroed(linear->input_count, sizeof *layer->inputs_by_rms);
    for (int input = 0; input < linear->input_count; input++) {
        layer->input_rms[input] = (float)sqrt(linear->input_square_sums[input] / linear->row_count);
        layer->inputs_by_rms[input] = input;
    }
    qsort_r(layer->inputs_by_rms, linear->input_count, sizeof *layer->inputs_by_rms, compare_inputs_by_rms,
            layer->input_rms);
    layer->dead_input_count = (int)ceil(dead_fraction * linear->input_count);
}

static float compute_sensitivity(const struct rewiring_search *search, const struct gradient_layer *linear,
                                 size_t index)
{
    const float factor = search->options->metric == SENSITIVITY_EFFECT ? linear->matrix[index] : 1;
    return fabsf(linear->gradient[index] * factor);
}

/* Ranks the stored weights of all layers, selected or not, by the current gradients. A rewired weight is represented by
 * its copies, each with an equal part of its sensitivity. The caller frees the ranking's `weights`. */
static struct weight_ranking rank_weights(const struct rewiring_search *search)
{
    const struct gradients *gradients = &search->evaluator->gradients;
    const size_t copy_count = search->options->copy_count;
    struct top_k top = top_k_create(RANKING_LENGTH);
    for (size_t layer_index = 0; layer_index < gradients->layer_count; layer_index++) {
        const struct gradient_layer *linear = &gradients->layers[layer_index];
        const enum weight_state *states = search->layers[layer_index].weight_states;
        size_t next_copy_index = linear->weight_count; /* see struct weight_ref */
        for (size_t i = 0; i < linear->weight_count; i++) {
            const float sensitivity = compute_sensitivity(search, linear, i);
            if (states[i] != WEIGHT_STATE_REWIRED) {
                top_k_insert(&top, sensitivity, layer_index, i);
                continue;
            }
            for (size_t copy = 0; copy < copy_count; copy++)
                top_k_insert(&top, sensitivity / (float)copy_count, layer_index, next_copy_index++);
        }
    }
    top_k_sort_and_trim(&top);

    struct weight_ranking ranking = {.weights = memory_allocate_zeroed(RANKING_LENGTH, sizeof *ranking.weights),
                                     .count = top.count};
    for (size_t rank = 0; rank < top.count; rank++)
        ranking.weights[rank] = top.items[rank].weight;
    free(top.items);
    return ranking;
}

bool rewiring_search_open(struct rewiring_search *search, struct evaluator *evaluator,
                          const struct rewiring_search_options *options, struct error *err)
{
    assert(options->copy_count >= 2 && options->copy_count <= OP_MAX_COPIES && options->round_count >= 1);
    const struct gradients *gradients = &evaluator->gradients;
    const struct input_split *split = evaluator->split;
    *search = (struct rewiring_search){
        .evaluator = evaluator,
        .options = options,
        .layers = memory_allocate_zeroed(gradients->layer_count, sizeof *search->layers),
        .sample_indices = memory_allocate_zeroed(split->sample_count, sizeof *search->sample_indices),
        .plain_accuracy = 1, /* if the model's own predictions are the labels */
        .plain_ranking_gradients = memory_allocate_zeroed(RANKING_LENGTH, sizeof(float)),
    };
    /* Gradients are computed once before the first round, and once after each round. */
    const int max_pool_count = split->sample_count * ((int)options->round_count + 1);
    if (!select_layers(search, err) || !evaluator_prepare_labels(evaluator, max_pool_count, err))
        return false;
    if (split->has_true_labels && !evaluator_measure_accuracy(evaluator, &search->plain_accuracy, "accuracy", err))
        return false;
    search->rewired_accuracy = search->plain_accuracy;
    if (!evaluator_compute_gradients(evaluator, search->sample_indices, "gradients", err))
        return false;

    for (size_t i = 0; i < gradients->layer_count; i++)
        initialise_layer(&search->layers[i], &gradients->layers[i], options->dead_fraction);
    search->rewiring.plain_ranking = rank_weights(search);
    for (size_t rank = 0; rank < search->rewiring.plain_ranking.count; rank++) {
        const struct weight_ref weight = search->rewiring.plain_ranking.weights[rank];
        search->plain_ranking_gradients[rank] = gradients->layers[weight.layer].gradient[weight.index];
    }
    return true;
}

/* Among the available weights that the neuron at `row_start` has on nearly dead inputs, returns the index of the one
 * with the smallest contribution, |weight| * RMS of its input. Returns NO_WEIGHT if there is none, or if the neuron has
 * already forgotten `max_forgotten_count` weights. */
static size_t find_weight_to_forget(const struct search_layer *layer, const float *matrix, size_t row_start,
                                    int max_forgotten_count)
{
    size_t best_index = NO_WEIGHT;
    float min_contribution = INFINITY;
    int forgotten_count = 0;
    for (int i = 0; i < layer->dead_input_count; i++) {
        const uint32_t input = layer->inputs_by_rms[i];
        const size_t index = row_start + input;
        const float contribution = fabsf(matrix[index]) * layer->input_rms[input];
        forgotten_count += layer->weight_states[index] == WEIGHT_STATE_FORGOTTEN;
        if (layer->weight_states[index] == WEIGHT_STATE_AVAILABLE && contribution < min_contribution) {
            min_contribution = contribution;
            best_index = index;
        }
    }
    return forgotten_count < max_forgotten_count ? best_index : NO_WEIGHT;
}

/* Makes the step's weight available again, and restores the first `forgotten_count` of its forgotten weights. */
static void undo_step(struct rewiring_search *search, const struct search_step *step, int forgotten_count)
{
    enum weight_state *states = search->layers[step->weight.layer].weight_states;
    float *matrix = search->evaluator->gradients.layers[step->weight.layer].matrix;
    states[step->weight.index] = WEIGHT_STATE_AVAILABLE;
    for (int i = 0; i < forgotten_count; i++) {
        states[step->forgotten_indices[i]] = WEIGHT_STATE_AVAILABLE;
        matrix[step->forgotten_indices[i]] = step->forgotten_values[i];
    }
}

static void mark_neuron_ineligible(enum weight_state *row_states, int input_count)
{
    for (int input = 0; input < input_count; input++)
        if (row_states[input] == WEIGHT_STATE_AVAILABLE)
            row_states[input] = WEIGHT_STATE_INELIGIBLE;
}

/* Rewires `weight` and appends a step. If its neuron cannot forget enough weights, leaves the model unchanged and
 * excludes that neuron from the rest of the search. */
static void try_rewire_weight(struct rewiring_search *search, struct weight_ref weight)
{
    const struct search_layer *layer = &search->layers[weight.layer];
    const struct gradient_layer *linear = &search->evaluator->gradients.layers[weight.layer];
    const size_t row_start = weight.index - weight.index % linear->input_count;
    const int extra_copy_count = (int)search->options->copy_count - 1;
    const int max_forgotten_count = MAX(layer->dead_input_count >> (2 * search->restriction_level), extra_copy_count);

    struct search_step step = {.weight = weight};
    layer->weight_states[weight.index] = WEIGHT_STATE_REWIRED;
    for (int i = 0; i < extra_copy_count; i++) {
        const size_t index = find_weight_to_forget(layer, linear->matrix, row_start, max_forgotten_count);
        if (index == NO_WEIGHT) {
            undo_step(search, &step, i);
            mark_neuron_ineligible(layer->weight_states + row_start, linear->input_count);
            return;
        }
        step.forgotten_indices[i] = (uint32_t)index;
        step.forgotten_values[i] = linear->matrix[index];
        layer->weight_states[index] = WEIGHT_STATE_FORGOTTEN;
        linear->matrix[index] = 0;
    }
    *APPEND(search->steps, search->step_count) = step;
}

/* Returns up to `max_count` available weights of the selected layers, most sensitive first. The caller frees `items`.
 */
static struct top_k find_candidates(const struct rewiring_search *search, size_t max_count)
{
    const struct gradients *gradients = &search->evaluator->gradients;
    struct top_k candidates = top_k_create(max_count);
    for (size_t layer_index = 0; layer_index < gradients->layer_count; layer_index++) {
        const struct search_layer *layer = &search->layers[layer_index];
        const struct gradient_layer *linear = &gradients->layers[layer_index];
        if (!layer->is_selected)
            continue;
        for (size_t i = 0; i < linear->weight_count; i++)
            if (layer->weight_states[i] == WEIGHT_STATE_AVAILABLE)
                top_k_insert(&candidates, compute_sensitivity(search, linear, i), layer_index, i);
    }
    top_k_sort_and_trim(&candidates);
    return candidates;
}

/* Rewires weights in order of sensitivity until `target_count` are rewired in total, or no candidate is left. */
static void rewire_until(struct rewiring_search *search, size_t target_count)
{
    bool has_candidates = true;
    while (has_candidates && search->step_count < target_count) {
        /* Fetch more than are needed, because a step can make later candidates unavailable. */
        struct top_k candidates = find_candidates(search, MAX(2 * (target_count - search->step_count), RANKING_LENGTH));
        for (size_t i = 0; i < candidates.count && search->step_count < target_count; i++) {
            const struct weight_ref weight = candidates.items[i].weight;
            if (search->layers[weight.layer].weight_states[weight.index] == WEIGHT_STATE_AVAILABLE)
                try_rewire_weight(search, weight);
        }
        has_candidates = candidates.count > 0;
        free(candidates.items);
    }
}

/* Undoes all but the first `kept_count` steps. */
static void truncate_steps(struct rewiring_search *search, size_t kept_count)
{
    while (search->step_count > kept_count) {
        search->step_count--;
        undo_step(search, &search->steps[search->step_count], (int)search->options->copy_count - 1);
    }
}

/* Sensitive weights cluster in a few neurons, and forgetting many weights of those neurons costs the most accuracy.
 * This starts again with a lower limit for each neuron, which spreads the rewired weights over more neurons. */
static void restart_with_lower_limit(struct rewiring_search *search, size_t target_count)
{
    const struct gradients *gradients = &search->evaluator->gradients;
    truncate_steps(search, 0);
    for (size_t i = 0; i < gradients->layer_count; i++)
        memset(search->layers[i].weight_states, WEIGHT_STATE_AVAILABLE,
               gradients->layers[i].weight_count * sizeof(enum weight_state));
    search->restriction_level++;
    rewire_until(search, target_count);
}

/* Rewires up to `target_count` weights in total, and keeps as many of the new ones as the accuracy budget allows.
 *
 * If the first round exceeds the budget, it is retried with lower limits for each neuron. After that, and in any later
 * round, the new steps are halved until they fit or MAX_HALVING_COUNT is reached, and the search stops. */
static bool run_round(struct rewiring_search *search, size_t target_count, const char *progress_label,
                      struct error *err)
{
    constexpr double rounding_tolerance = 1e-9;
    const size_t accepted_count = search->step_count;
    rewire_until(search, target_count);
    int halving_count = 0;
    while (search->step_count > accepted_count) {
        double accuracy;
        if (!evaluator_measure_accuracy(search->evaluator, &accuracy, progress_label, err))
            return false;
        if (search->plain_accuracy - accuracy <= search->options->max_accuracy_loss + rounding_tolerance) {
            search->rewired_accuracy = accuracy;
            search->accepted_round_count++;
            break;
        }
        if (accepted_count == 0 && search->restriction_level < MAX_RESTRICTION_LEVEL) {
            restart_with_lower_limit(search, target_count);
            continue;
        }
        search->stop_reason = SEARCH_STOP_ACCURACY_BUDGET;
        const size_t new_count = search->step_count - accepted_count;
        truncate_steps(search, accepted_count + (halving_count < MAX_HALVING_COUNT ? new_count / 2 : 0));
        halving_count++;
    }
    if (search->stop_reason == SEARCH_STOP_NONE && search->step_count < target_count)
        search->stop_reason = SEARCH_STOP_NO_DEAD_INPUTS;
    return true;
}

static int compare_steps_by_weight(const void *a, const void *b)
{
    const struct search_step *left = a, *right = b;
    return rewiring_compare_weight_refs(left->weight, right->weight);
}

/* Fills in the rewiring's layer from its steps, which start at `first_step_index` in the sorted steps. */
static void export_layer(struct rewiring_search *search, size_t layer_index, size_t first_step_index)
{
    struct rewired_layer *layer = &search->rewiring.layers[layer_index];
    snprintf(layer->name, sizeof layer->name, "%s", evaluator_get_layer_name(search->evaluator, layer_index));
    size_t end_step_index = first_step_index;
    while (end_step_index < search->step_count && search->steps[end_step_index].weight.layer == layer_index)
        end_step_index++;
    layer->rewired_count = end_step_index - first_step_index;

    const size_t extra_copy_count = search->options->copy_count - 1;
    const size_t row_size = extra_copy_count * sizeof *layer->forgotten_indices;
    /* One more than needed, so that the size is never 0. */
    layer->rewired_indices = memory_allocate_zeroed(layer->rewired_count + 1, sizeof *layer->rewired_indices);
    layer->forgotten_indices = memory_allocate_zeroed(layer->rewired_count + 1, row_size);
    for (size_t i = 0; i < layer->rewired_count; i++) {
        const struct search_step *step = &search->steps[first_step_index + i];
        layer->rewired_indices[i] = step->weight.index;
        memcpy(layer->forgotten_indices + i * extra_copy_count, step->forgotten_indices, row_size);
    }
}

/* Converts the steps to the rewiring's layers. This reorders the steps, so they can no longer be undone. */
static void convert_steps_to_layers(struct rewiring_search *search)
{
    struct rewiring *rewiring = &search->rewiring;
    rewiring->copy_count = (int)search->options->copy_count;
    rewiring->layer_count = search->evaluator->gradients.layer_count;
    rewiring->layers = memory_allocate_zeroed(rewiring->layer_count, sizeof *rewiring->layers);
    if (search->step_count > 0)
        qsort(search->steps, search->step_count, sizeof *search->steps, compare_steps_by_weight);
    size_t first_step_index = 0;
    for (size_t layer_index = 0; layer_index < rewiring->layer_count; layer_index++) {
        export_layer(search, layer_index, first_step_index);
        first_step_index += rewiring->layers[layer_index].rewired_count;
    }
}

bool rewiring_search_run(struct rewiring_search *search, struct error *err)
{
    const size_t target_count = (size_t)ceil(search->options->rewired_fraction * (double)search->selected_weight_count);
    const int round_count = target_count > 0 ? (int)search->options->round_count : 0;
    for (int round = 1; round <= round_count && search->stop_reason == SEARCH_STOP_NONE; round++) {
        char label[64];
        snprintf(label, sizeof label, "round %d of %d: accuracy", round, round_count);
        if (!run_round(search, target_count * round / round_count, label, err))
            return false;
        snprintf(label, sizeof label, "round %d of %d: gradients", round, round_count);
        if (!evaluator_compute_gradients(search->evaluator, search->sample_indices, label, err))
            return false;
    }
    search->rewiring.rewired_ranking = rank_weights(search);
    convert_steps_to_layers(search);
    return true;
}

void rewiring_search_close(struct rewiring_search *search)
{
    if (!search->evaluator)
        return;
    for (size_t i = 0; i < search->evaluator->gradients.layer_count; i++) {
        free(search->layers[i].weight_states);
        free(search->layers[i].inputs_by_rms);
        free(search->layers[i].input_rms);
    }
    free(search->layers);
    free(search->steps);
    free(search->sample_indices);
    free(search->plain_ranking_gradients);
    rewiring_close(&search->rewiring);
}
