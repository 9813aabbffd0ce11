#include "dut/engine/plan.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "dut/engine/checksum.h"

#include <assert.h>

constexpr size_t MAX_ELEMENT_COUNT = 1 << 30;
/* Shapes come from model files. A larger element count saturates at this one, which plan_check_sizes rejects, so that
 * no size in bytes can overflow before then. */
constexpr double SATURATED_ELEMENT_COUNT = 0x1p40;

tensor_id plan_add_tensor(struct plan *plan, const char *name, enum tensor_origin origin, enum weight_role role,
                          struct shape shape)
{
    assert(shape.rank >= 0 && shape.rank <= TENSOR_MAX_RANK);
    double element_count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        element_count *= (double)shape.dims[axis];
    struct tensor *tensor = APPEND(plan->tensors, plan->tensor_count);
    *tensor = (struct tensor){
        .origin = origin,
        .role = role,
        .shape = shape,
        .element_count = (size_t)MIN(element_count, SATURATED_ELEMENT_COUNT),
        .arena = ARENA_NONE,
    };
    snprintf(tensor->name, sizeof tensor->name, "%s", name);
    return (tensor_id)plan->tensor_count - 1;
}

tensor_id plan_find_tensor(const struct plan *plan, const char *name)
{
    tensor_id id = (tensor_id)plan->tensor_count - 1;
    while (id > 0 && !text_equals(plan->tensors[id].name, name))
        id--;
    return id;
}

bool plan_check_sizes(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->tensor_count; i++)
        if (plan->tensors[i].element_count > MAX_ELEMENT_COUNT)
            return fail(err,
                        "tensor '%s' would hold over 2^30 values, which is the limit; use a smaller batch or model",
                        plan->tensors[i].name);
    return true;
}

size_t plan_get_max_result_elements(const struct plan *plan)
{
    size_t max_count = 1;
    for (size_t op_index = 0; op_index < plan->op_count; op_index++)
        max_count = MAX(max_count, plan_get_result(plan, op_index)->element_count);
    return max_count;
}

void plan_free(struct plan *plan)
{
    free(plan->tensors);
    free(plan->ops);
    *plan = (struct plan){};
}

static bool is_read_only_by_next_op(const struct plan *plan, size_t op_index)
{
    const tensor_id result = plan->ops[op_index].output;
    const size_t next = op_index + 1;
    if (result == plan->output || next == plan->op_count || plan->ops[next].input != result)
        return false;
    for (size_t i = next; i < plan->op_count; i++) {
        const struct op *op = &plan->ops[i];
        if ((i > next && op->input == result) || op->gate == result || op->epilogue.residual == result)
            return false;
    }
    return true;
}

/* The fusable sequences are linear -> gate, linear -> layer norm, and gate -> layer norm, without activations. */
static bool is_fusable(const struct op *first, const struct op *second)
{
    if (second->input != first->output || second->epilogue.residual == first->output)
        return false;
    if (first->epilogue.activation || second->epilogue.activation)
        return false;
    if (second->kind == OP_GATE)
        return first->kind == OP_LINEAR && !first->epilogue.residual && first->feeds_only_next;
    return second->kind == OP_LAYER_NORM && (first->kind == OP_LINEAR || first->kind == OP_GATE);
}

/* Marks a weight and its sources as needed. The sources of a derived weight are stored, but stay off the device. */
static void require_weight(struct plan *plan, tensor_id id, bool is_on_device)
{
    if (!id)
        return;
    struct tensor *weight = &plan->tensors[id];
    const bool is_view = weight->origin == TENSOR_CONCATENATED;
    weight->is_stored = !is_view;
    if (is_on_device)
        weight->arena = ARENA_WEIGHTS;
    if (weight->role == WEIGHT_INDEX)
        weight->type = DTYPE_U32;
    else if (weight->role == WEIGHT_MATRIX && is_on_device)
        weight->type = precision_get_dtype(plan->precision);
    for (int i = 0; i < TENSOR_MAX_SOURCES; i++)
        require_weight(plan, weight->sources[i], is_on_device && is_view);
}

/* The sources of a concatenated tensor were allocated just before it. This removes the padding between them. */
static void pack_sources(struct plan *plan, struct tensor *view)
{
    view->offset = plan->tensors[view->sources[0]].offset;
    size_t offset = view->offset;
    for (int i = 0; i < TENSOR_MAX_SOURCES && view->sources[i]; i++) {
        struct tensor *source = &plan->tensors[view->sources[i]];
        source->offset = offset;
        offset += tensor_get_byte_size(source);
    }
}

static void allocate_weights(struct plan *plan)
{
    for (const struct op *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const tensor_id operands[] = {op->weight, op->scale, op->bias, op->indices, op->copies};
        for (size_t i = 0; i < COUNT_OF(operands); i++)
            require_weight(plan, operands[i], true);
    }
    require_weight(plan, plan->guard_indices, true);
    for (struct tensor *weight = plan->tensors; weight < plan->tensors + plan->tensor_count; weight++) {
        if (weight->arena != ARENA_WEIGHTS)
            continue;
        if (weight->origin == TENSOR_CONCATENATED)
            pack_sources(plan, weight);
        else
            weight->offset = plan->weights_size;
        plan->weights_size = weight->offset + tensor_get_aligned_size(weight);
    }
}

/* Appends an OP_CHECKSUM over `word_count` words, with the operands of `check`. Returns its result, which is part of
 * the diagnostics and holds each 64-bit checksum as two words. */
static tensor_id add_check(struct plan *plan, const char *name, size_t word_count, struct op check)
{
    assert(plan->check_count < PLAN_MAX_CHECKS);
    const size_t segment_count = howmany(word_count, CHECKSUM_SEGMENT_SIZE / sizeof(uint32_t));
    check.kind = OP_CHECKSUM;
    check.output = plan_add_tensor(plan, name, TENSOR_ACTIVATION, WEIGHT_INDEX, SHAPE(segment_count, 2));
    struct tensor *checksums = &plan->tensors[check.output];
    checksums->type = DTYPE_U32;
    checksums->arena = ARENA_ACTIVATIONS;
    checksums->offset = plan->diagnostics_size;
    plan->diagnostics_size += tensor_get_byte_size(checksums);
    plan->checks[plan->check_count++] = check;
    return check.output;
}

static void allocate_diagnostics(struct plan *plan)
{
    for (struct op *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        for (int site = 0; site < SITE_COUNT; site++) {
            struct clamp *clamp = &op->epilogue.clamps[site];
            clamp->counter_index = clamp->column_count ? (int)plan->counter_count++ : 0;
        }
    }
    plan->diagnostics_size = roundup(plan->counter_count * sizeof(uint32_t), sizeof(uint64_t));
    if (plan->has_output_checksums) {
        const size_t word_count = howmany(tensor_get_byte_size(plan_get_output(plan)), sizeof(uint32_t));
        plan->output_checksums = add_check(plan, "(output checksums)", word_count, (struct op){.input = plan->output});
    }
    if (plan->guard_indices) {
        const size_t word_count = plan->tensors[plan->guard_indices].element_count;
        plan->guard_checksums =
            add_check(plan, "(guard checksums)", word_count, (struct op){.indices = plan->guard_indices});
    }
}

/* Returns, for each tensor, the index of the last operation during which it may be read. The caller frees the array. */
static size_t *compute_last_uses(const struct plan *plan)
{
    size_t *last_uses = memory_allocate_zeroed(plan->tensor_count, sizeof *last_uses);
    for (size_t i = 0; i < plan->op_count; i++) {
        const struct op *op = &plan->ops[i];
        /* A fused kernel reads the operands of each of its operations until its last operation ends. */
        size_t last_fused = i;
        while (plan_is_fused_with_previous(plan, last_fused + 1))
            last_fused++;
        /* The exception is a matrix product, which is complete before the kernel with its epilogue starts. */
        last_uses[op->input] = MAX(last_uses[op->input], op->kind == OP_LINEAR ? i : last_fused);
        last_uses[op->gate] = last_uses[op->epilogue.residual] = last_fused;
    }
    last_uses[plan->output] = plan->op_count;
    return last_uses;
}

/* The activations that currently hold memory, in order of offset. */
struct live_set {
    tensor_id *ids;
    size_t count;
};

static size_t get_end_offset(const struct tensor *tensor)
{
    return tensor->offset + tensor_get_aligned_size(tensor);
}

/* First fit: gives an activation the lowest offset at which it overlaps no live one, and inserts it into `live`. */
static void allocate_activation(struct plan *plan, tensor_id id, struct live_set *live)
{
    struct tensor *tensor = &plan->tensors[id];
    tensor->arena = ARENA_ACTIVATIONS;
    tensor->offset = roundup(plan->diagnostics_size, PLAN_ALIGNMENT);
    size_t index = 0;
    for (; index < live->count && plan->tensors[live->ids[index]].offset < get_end_offset(tensor); index++)
        tensor->offset = get_end_offset(&plan->tensors[live->ids[index]]);
    for (size_t i = live->count++; i > index; i--)
        live->ids[i] = live->ids[i - 1];
    live->ids[index] = id;
    plan->activations_size = MAX(plan->activations_size, get_end_offset(tensor));
}

static void allocate_activations(struct plan *plan)
{
    size_t *last_uses = compute_last_uses(plan);
    struct live_set live = {.ids = memory_allocate_zeroed(plan->op_count + 1, sizeof *live.ids)};
    allocate_activation(plan, plan->input, &live);
    /* A checksummed output shares no memory, so that it can be poisoned before an inference starts. */
    if (plan->has_output_checksums)
        allocate_activation(plan, plan->output, &live);
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        if (plan_get_result(plan, op_index)->arena == ARENA_NONE)
            allocate_activation(plan, plan->ops[op_index].output, &live);
        size_t kept_count = 0, live_size = 0;
        for (size_t i = 0; i < live.count; i++) {
            live_size += tensor_get_byte_size(&plan->tensors[live.ids[i]]);
            if (plan->keeps_activations || last_uses[live.ids[i]] > op_index)
                live.ids[kept_count++] = live.ids[i];
        }
        plan->peak_live_size = MAX(plan->peak_live_size, live_size);
        live.count = kept_count;
    }
    free(live.ids);
    free(last_uses);
}

void plan_allocate_memory(struct plan *plan)
{
    assert(plan->activations_size == 0 && "a plan is allocated only once");
    for (size_t i = 0; i < plan->tensor_count; i++)
        if (plan->tensors[i].origin == TENSOR_ACTIVATION)
            plan->tensors[i].type = precision_get_dtype(plan->precision);
    for (size_t i = 0; i < plan->op_count; i++) {
        plan->ops[i].feeds_only_next = is_read_only_by_next_op(plan, i);
        plan->ops[i].fuses_with_previous = i > 0 && is_fusable(&plan->ops[i - 1], &plan->ops[i]);
    }
    allocate_weights(plan);
    allocate_diagnostics(plan);
    allocate_activations(plan);
}
