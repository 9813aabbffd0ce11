/* Writes the results of a rewiring search. docs/rewiring.md describes the files. */
#include "dut/far/rewiring_search.h"

#include <assert.h>

const char *const sensitivity_metric_names[] = {
    [SENSITIVITY_GRADIENT] = "gradient", [SENSITIVITY_EFFECT] = "effect", nullptr};

/* The stored values of `stopped_early`. */
static const char *const stop_reason_names[] = {
    [SEARCH_STOP_NONE] = nullptr,
    [SEARCH_STOP_ACCURACY_BUDGET] = "more would pass the accuracy budget",
    [SEARCH_STOP_NO_DEAD_INPUTS] = "no sensitive weight has a nearly dead input left",
};

bool rewiring_search_save_gradients(const struct rewiring_search *search, const char *path, struct error *err)
{
    const struct evaluator *evaluator = search->evaluator;
    const struct plan *plan = &evaluator->job.plan;
    struct safetensors_list list = {};
    safetensors_list_add(&list, search->sample_indices, DTYPE_I32, SHAPE(evaluator->split->sample_count), "samples");
    for (size_t i = 0; i < evaluator->gradients.layer_count; i++) {
        const struct gradient_layer *layer = &evaluator->gradients.layers[i];
        const struct tensor *weight = &plan->tensors[plan->ops[layer->op_index].weight];
        safetensors_list_add(&list, layer->gradient, DTYPE_F32, weight->shape, "%s", weight->name);
    }
    return safetensors_list_save(&list, nullptr, path, err);
}

/* Returns the rewiring's description as a new object. */
static json_t *format_description(const struct rewiring_search *search)
{
    struct job *job = &search->evaluator->job;
    const struct input_split *split = search->evaluator->split;
    json_t *layer_names = json_array();
    for (size_t i = 0; i < search->rewiring.layer_count; i++)
        json_array_append_new(layer_names, json_from_text(search->rewiring.layers[i].name));
    return JSON_OBJECT(
        {"model", json_from_text(job->source.model.name)}, {"weights_hash", json_from_text(job_get_weights_hash(job))},
        {"copies", json_integer(search->options->copy_count)},
        {"rewired", json_integer((json_int_t)search->step_count)},
        {"share", json_real(rewiring_search_get_rewired_fraction(search))},
        {"rounds", json_integer(search->accepted_round_count)},
        {"rank", json_from_text(sensitivity_metric_names[search->options->metric])},
        {"stopped_early", json_from_text(stop_reason_names[search->stop_reason])},
        {"samples", json_integer(split->sample_count)}, {"held_out", json_integer(split->held_out_count)},
        {"labelled", json_boolean(split->has_true_labels)}, {"plain_accuracy", json_real(search->plain_accuracy)},
        {"accuracy", json_real(search->rewired_accuracy)}, {"layers", layer_names});
}

bool rewiring_search_save_result(struct rewiring_search *search, const char *path, struct error *err)
{
    struct rewiring *rewiring = &search->rewiring;
    assert(rewiring->layers && !rewiring->description);
    rewiring->description = format_description(search);

    /* These tensors are for analysis; beamrig does not read them back. */
    struct safetensors_list list = {};
    safetensors_list_add(&list, search->plain_ranking_gradients, DTYPE_F32,
                         SHAPE((int64_t)rewiring->plain_ranking.count), "far.plain.gradients");
    for (size_t i = 0; i < rewiring->layer_count; i++) {
        const struct search_layer *layer = &search->layers[i];
        safetensors_list_add(&list, layer->inputs_by_rms, DTYPE_U32, SHAPE(layer->dead_input_count), "far.%s.dead",
                             rewiring->layers[i].name);
    }
    return rewiring_write_file(rewiring, &list, path, err);
}
