/* Applies a rewiring to a plan. rewiring_file.c reads and writes it. */
#include "dut/harden/rewiring.h"

#include "common/base/memory.h"

#include <assert.h>

/* What a tensor that this pass adds contains. */
enum tensor_content : uint8_t {
    CONTENT_REWIRED_INDICES,
    CONTENT_FORGOTTEN_INDICES,
    CONTENT_COPIES,
    CONTENT_RANKING,
    CONTENT_GUARD_INDICES,
};

/* The last part of such a tensor's name in a bundle. */
static const char *const content_names[] = {
    [CONTENT_REWIRED_INDICES] = "places", [CONTENT_FORGOTTEN_INDICES] = "forgotten", [CONTENT_COPIES] = "copies",
    [CONTENT_RANKING] = "ranking",        [CONTENT_GUARD_INDICES] = "guarded",
};

/* An added tensor records its content and its layer at these indices of its `derive_parameters`. */
static constexpr int PARAMETER_CONTENT = 0;
static constexpr int PARAMETER_LAYER = 1;

/* Adds the tensor far.SCOPE.CONTENT. `layer_index` matters only for a content that belongs to one layer. */
static tensor_id add_tensor(struct plan *plan, const char *scope, enum tensor_content content, size_t layer_index,
                            struct shape shape)
{
    char name[TENSOR_NAME_SIZE];
    snprintf(name, sizeof name, "far.%s.%s", scope, content_names[content]);
    const enum weight_role role = content == CONTENT_COPIES ? WEIGHT_MATRIX : WEIGHT_INDEX;
    const tensor_id id = plan_add_tensor(plan, name, TENSOR_HARDENING, role, shape);
    plan->tensors[id].derive_parameters[PARAMETER_CONTENT] = content;
    plan->tensors[id].derive_parameters[PARAMETER_LAYER] = (double)layer_index;
    return id;
}

/* Returns the layer to which an added tensor belongs. */
static const struct rewired_layer *get_tensor_layer(const struct rewiring *rewiring, const struct tensor *tensor)
{
    const size_t layer_index = (size_t)tensor->derive_parameters[PARAMETER_LAYER];
    assert(tensor->origin == TENSOR_HARDENING && layer_index < rewiring->layer_count);
    return &rewiring->layers[layer_index];
}

const struct op *rewiring_find_layer_op(const struct rewiring *rewiring, const struct plan *plan, size_t layer_index)
{
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        const struct op *op = &plan->ops[op_index];
        if (op->kind == OP_LINEAR && plan->tensors[op->weight].origin == TENSOR_CHECKPOINT &&
            text_equals(plan_get_op_name(plan, op_index), rewiring->layers[layer_index].name))
            return op;
    }
    return nullptr;
}

static bool are_indices_below(const uint32_t *indices, size_t count, size_t limit)
{
    for (size_t i = 0; i < count; i++)
        if (indices[i] >= limit)
            return false;
    return true;
}

/* Returns whether every layer and every index of the rewiring exists in the plan. */
static bool matches_plan(const struct rewiring *rewiring, const struct plan *plan)
{
    /* For each layer, the number of weights that a weight_ref can identify. */
    size_t *stored_counts = memory_allocate_zeroed(rewiring->layer_count + 1, sizeof *stored_counts);
    bool matches = true;
    for (size_t i = 0; matches && i < rewiring->layer_count; i++) {
        const struct rewired_layer *layer = &rewiring->layers[i];
        const struct op *op = rewiring_find_layer_op(rewiring, plan, i);
        const size_t matrix_size = op ? plan->tensors[op->weight].element_count : 0;
        const size_t forgotten_count = layer->rewired_count * (rewiring->copy_count - 1);
        matches = op && are_indices_below(layer->rewired_indices, layer->rewired_count, matrix_size) &&
                  are_indices_below(layer->forgotten_indices, forgotten_count, matrix_size);
        stored_counts[i] = matrix_size + (rewiring->is_applied ? layer->rewired_count * rewiring->copy_count : 0);
    }
    const struct weight_ranking *ranking = rewiring_get_active_ranking(rewiring);
    for (size_t rank = 0; matches && rank < ranking->count; rank++) {
        const struct weight_ref weight = ranking->weights[rank];
        matches = weight.layer < rewiring->layer_count && weight.index < stored_counts[weight.layer];
    }
    free(stored_counts);
    return matches;
}

static bool check_rewiring(const struct rewiring *rewiring, const struct plan *plan, struct error *err)
{
    if (!matches_plan(rewiring, plan))
        return fail(err, "the rewiring refers to layers or weights that this model does not have; create one for this "
                         "model with `beamrig-dut far`");
    size_t rewired_count = 0;
    for (size_t i = 0; i < rewiring->layer_count; i++)
        rewired_count += rewiring->layers[i].rewired_count;
    if (rewiring->is_applied && rewired_count == 0)
        return fail(err, "the --far file ranks the weights but rewires none; create it again with a --share above 0");
    const size_t ranked_count = rewiring_get_active_ranking(rewiring)->count;
    if (rewiring->guarded_count > ranked_count)
        return fail(err,
                    "--guard %zu is too large: it can be at most %zu, the number of weights that the rewiring ranks",
                    rewiring->guarded_count, ranked_count);
    return true;
}

/* Makes the layer's operation read its rewired weights from copies. */
static void add_layer_tensors(const struct rewiring *rewiring, struct plan *plan, size_t layer_index, tensor_id ranking)
{
    const struct rewired_layer *layer = &rewiring->layers[layer_index];
    const int64_t count = (int64_t)layer->rewired_count;
    struct op *op = (struct op *)rewiring_find_layer_op(rewiring, plan, layer_index);
    const tensor_id forgotten =
        add_tensor(plan, layer->name, CONTENT_FORGOTTEN_INDICES, layer_index, SHAPE(count, rewiring->copy_count - 1));
    op->indices = add_tensor(plan, layer->name, CONTENT_REWIRED_INDICES, layer_index, SHAPE(count));
    op->copies = add_tensor(plan, layer->name, CONTENT_COPIES, layer_index, SHAPE(count, rewiring->copy_count));

    /* The copies' values come from sources[0]. No operation reads the other two; they are sources so that a bundle
     * stores them. */
    tensor_id *sources = plan->tensors[op->copies].sources;
    sources[0] = op->weight;
    sources[1] = forgotten;
    sources[2] = ranking;
}

bool rewiring_add_to_plan(const struct rewiring *rewiring, struct plan *plan, struct error *err)
{
    if (!rewiring->is_applied && !rewiring->guarded_count)
        return true;
    if (!check_rewiring(rewiring, plan, err))
        return false;

    const int64_t ranked_count = (int64_t)rewiring_get_active_ranking(rewiring)->count;
    const tensor_id ranking =
        add_tensor(plan, rewiring->is_applied ? "rewired" : "plain", CONTENT_RANKING, 0, SHAPE(ranked_count, 2));
    for (size_t i = 0; i < rewiring->layer_count; i++)
        if (rewiring->is_applied && rewiring->layers[i].rewired_count > 0)
            add_layer_tensors(rewiring, plan, i, ranking);
    if (rewiring->guarded_count) {
        plan->guard_indices =
            add_tensor(plan, "words", CONTENT_GUARD_INDICES, 0, SHAPE((int64_t)rewiring->guarded_count));
        /* As in add_layer_tensors. sources[0] is reserved for a matrix. */
        plan->tensors[plan->guard_indices].sources[1] = ranking;
    }
    return true;
}

void rewiring_zero_forgotten_weights(const struct rewiring *rewiring, const struct plan *plan, tensor_id id,
                                     float *values)
{
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        const struct op *op = &plan->ops[op_index];
        if (op->weight != id || !op->copies)
            continue;
        const struct rewired_layer *layer = get_tensor_layer(rewiring, &plan->tensors[op->copies]);
        const size_t forgotten_count = layer->rewired_count * (rewiring->copy_count - 1);
        for (size_t i = 0; i < forgotten_count; i++)
            values[layer->forgotten_indices[i]] = 0;
    }
}

void rewiring_redirect_to_copy(const struct rewiring *rewiring, const struct plan *plan, const struct op *op,
                               tensor_id *id, size_t *index)
{
    if (!op->copies || *id != op->weight)
        return;
    const struct rewired_layer *layer = get_tensor_layer(rewiring, &plan->tensors[op->copies]);
    for (size_t copy_index = 0; copy_index < layer->rewired_count * rewiring->copy_count; copy_index++) {
        if (rewiring_get_copy_matrix_index(rewiring, layer, copy_index) == *index) {
            *id = op->copies;
            *index = copy_index;
            return;
        }
    }
}

/* Returns the offset in bytes, within the weights arena, of the weight of `op` that has `index` as in a weight_ref. */
static size_t get_weight_offset(const struct plan *plan, const struct op *op, size_t index)
{
    const struct tensor *matrix = &plan->tensors[op->weight];
    const size_t element_size = dtype_get_size(matrix->type);
    if (index < matrix->element_count)
        return matrix->offset + index * element_size;
    return plan->tensors[op->copies].offset + (index - matrix->element_count) * element_size;
}

/* Returns, for each guarded weight, the index of the 32-bit word of the weights arena that contains it. */
static uint32_t *build_guard_indices(const struct rewiring *rewiring, const struct plan *plan)
{
    const struct weight_ref *ranked_weights = rewiring_get_active_ranking(rewiring)->weights;
    uint32_t *word_indices = memory_allocate_zeroed(rewiring->guarded_count, sizeof *word_indices);
    for (size_t layer_index = 0; layer_index < rewiring->layer_count; layer_index++) {
        const struct op *op = rewiring_find_layer_op(rewiring, plan, layer_index);
        for (size_t rank = 0; rank < rewiring->guarded_count; rank++)
            if (ranked_weights[rank].layer == layer_index)
                word_indices[rank] =
                    (uint32_t)(get_weight_offset(plan, op, ranked_weights[rank].index) / sizeof(uint32_t));
    }
    return word_indices;
}

/* Returns each rewired weight of `matrix`, repeated `copy_count` times, in the tensor's dtype. */
static void *build_copies(const struct rewiring *rewiring, const struct tensor *tensor, const float *matrix)
{
    assert(matrix);
    const struct rewired_layer *layer = get_tensor_layer(rewiring, tensor);
    const size_t element_size = dtype_get_size(tensor->type);
    char *copies = memory_resize(nullptr, tensor_get_byte_size(tensor));
    for (size_t i = 0; i < tensor->element_count; i++) {
        const float *weight = &matrix[layer->rewired_indices[i / rewiring->copy_count]];
        dtype_encode_values(copies + i * element_size, tensor->type, weight, 1);
    }
    return copies;
}

void *rewiring_build_tensor(const struct rewiring *rewiring, const struct plan *plan, tensor_id id, const float *matrix)
{
    const struct tensor *tensor = &plan->tensors[id];
    assert(tensor->origin == TENSOR_HARDENING);
    const size_t size = tensor_get_byte_size(tensor);
    switch ((enum tensor_content)tensor->derive_parameters[PARAMETER_CONTENT]) {
    case CONTENT_REWIRED_INDICES:
        return memory_copy(get_tensor_layer(rewiring, tensor)->rewired_indices, size);
    case CONTENT_FORGOTTEN_INDICES:
        return memory_copy(get_tensor_layer(rewiring, tensor)->forgotten_indices, size);
    case CONTENT_RANKING:
        return memory_copy(rewiring_get_active_ranking(rewiring)->weights, size);
    case CONTENT_GUARD_INDICES:
        return build_guard_indices(rewiring, plan);
    case CONTENT_COPIES:
        break;
    }
    return build_copies(rewiring, tensor, matrix);
}
