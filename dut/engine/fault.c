#include "dut/engine/fault.h"

#include "common/base/memory.h"

#include <assert.h>
#include <string.h>

const char *const fault_target_names[] = {
    [FAULT_IN_ACTIVATIONS] = "activations",
    [FAULT_IN_MEMORY] = "memory",
    [FAULT_IN_WEIGHTS] = "weights",
    nullptr,
};
const char *const fault_kind_names[] = {
    [FAULT_BIT] = "bit", [FAULT_BITS] = "bits",   [FAULT_ROW] = "row",
    [FAULT_NAN] = "nan", [FAULT_LARGE] = "large", nullptr,
};

/* Returns the offset in bytes, within the tensor's arena, of the first element that the fault changes. */
static size_t get_arena_offset(const struct tensor *tensor, const struct fault *fault)
{
    assert(fault->count > 0 && fault->index + fault->count <= tensor->element_count);
    return tensor->offset + fault->index * dtype_get_size(tensor->type);
}

/* Applies the fault to a host copy of its elements, which are little-endian. */
static void corrupt_elements(uint8_t *bytes, enum dtype type, const struct fault *fault)
{
    if (!fault->bit_mask) {
        dtype_encode_values(bytes, type, &fault->value, 1);
        return;
    }
    const size_t element_size = dtype_get_size(type);
    for (size_t element = 0; element < fault->count; element++)
        for (size_t byte = 0; byte < element_size; byte++)
            bytes[element * element_size + byte] ^= (uint8_t)(fault->bit_mask >> (8 * byte));
}

bool fault_apply(struct engine *engine, const struct fault *fault, uint32_t *original_bits, struct error *err)
{
    const struct tensor *tensor = &engine->plan->tensors[fault->tensor];
    const size_t element_size = dtype_get_size(tensor->type);
    assert(element_size <= sizeof *original_bits);
    const size_t offset = get_arena_offset(tensor, fault);
    const size_t size = fault->count * element_size;

    uint8_t *bytes = memory_resize(nullptr, size);
    bool ok = engine_read_arena(engine, tensor->arena, offset, bytes, size, err);
    if (ok) {
        if (original_bits)
            memcpy(original_bits, bytes, element_size);
        corrupt_elements(bytes, tensor->type, fault);
        ok = engine_write_arena(engine, tensor->arena, offset, bytes, size, err);
    }
    free(bytes);
    return ok;
}

bool fault_undo(struct engine *engine, const struct fault *fault, uint32_t original_bits, struct error *err)
{
    if (fault->bit_mask) /* XOR is its own inverse */
        return fault_apply(engine, fault, nullptr, err);
    const struct tensor *tensor = &engine->plan->tensors[fault->tensor];
    return engine_write_arena(engine, tensor->arena, get_arena_offset(tensor, fault), &original_bits,
                              dtype_get_size(tensor->type), err);
}

bool fault_run_op(struct engine *engine, const struct fault *fault, uint32_t *original_bits, struct error *err)
{
    assert(fault->op_index < engine->plan->op_count);
    const struct op *op = &engine->plan->ops[fault->op_index];
    switch (fault->target) {
    case FAULT_IN_WEIGHTS:
        return fault_apply(engine, fault, original_bits, err) && engine_run_op(engine, op, err);
    case FAULT_IN_MEMORY:
        return engine_run_op(engine, op, err) && fault_apply(engine, fault, original_bits, err);
    case FAULT_IN_ACTIVATIONS:
        break;
    }
    const struct op body = op_strip_epilogue(op);
    const struct op epilogue = op_extract_epilogue(op);
    return engine_run_op(engine, &body, err) && fault_apply(engine, fault, original_bits, err) &&
           engine_run_op(engine, &epilogue, err);
}
