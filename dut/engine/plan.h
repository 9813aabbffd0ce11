/* A plan is a model as a flat list of operations over three memory arenas. A builder creates it, passes modify it,
 * plan_allocate_memory assigns each tensor an offset, and an engine runs it. These stages do not depend on each other.
 *
 * A plan owns its `tensors` and `ops`; plan_free releases them. Adding a tensor invalidates pointers to the others. An
 * allocated plan is read-only apart from its clamps' bounds, so threads may share it. */
#pragma once

#include "common/base/error.h"
#include "dut/engine/op.h"

constexpr int PLAN_MAX_CHECKS = 2;
/* The alignment of each tensor, in bytes. cuBLAS requires it for its fastest kernels. */
constexpr int PLAN_ALIGNMENT = 256;

struct plan {
    struct tensor *tensors;
    struct op *ops;
    size_t tensor_count, op_count;
    tensor_id input, output;
    enum precision precision;
    /* The output is too large to copy to the host after each inference, so the device returns its checksums. */
    bool has_output_checksums;
    /* Optional: the indices of the 32-bit words of the weights arena that are checksummed after each inference. */
    tensor_id guard_indices;
    bool keeps_activations; /* No activation's memory is reused. */

    /* plan_allocate_memory sets the remaining fields.
     *
     * The diagnostics are what the host receives after each inference, besides the output: `counter_count` 32-bit clamp
     * counters, and then the results of the `checks`. They are at the start of the activations arena. */
    struct op checks[PLAN_MAX_CHECKS]; /* OP_CHECKSUM operations that run after `ops`. */
    size_t check_count, counter_count;
    tensor_id output_checksums, guard_checksums;             /* The results of the checks, or 0. */
    size_t weights_size, activations_size, diagnostics_size; /* In bytes. */
    size_t peak_live_size; /* The largest total size, in bytes, of the activations that are live at one time. */
};

/* Appends a tensor that has no memory yet, and returns its id. `name` is copied. */
tensor_id plan_add_tensor(struct plan *plan, const char *name, enum tensor_origin origin, enum weight_role role,
                          struct shape shape);
/* Returns the last tensor with that name, or 0 if there is none. */
tensor_id plan_find_tensor(const struct plan *plan, const char *name);
/* Fails if a tensor has more elements than the kernels' 32-bit indices can address. */
bool plan_check_sizes(const struct plan *plan, struct error *err);
/* Assigns each tensor its dtype, arena and offset, and adds the checks. Weights that no operation needs get no memory.
 * Call it once, after all passes. */
void plan_allocate_memory(struct plan *plan);
/* Accepts a zeroed plan, and leaves the plan zeroed. */
void plan_free(struct plan *plan);

/* Returns the element count of the largest result of any operation, and at least 1. */
size_t plan_get_max_result_elements(const struct plan *plan);

/* Returns the number of bytes that `tensor` occupies in an arena, including padding. */
static inline size_t tensor_get_aligned_size(const struct tensor *tensor)
{
    return (tensor_get_byte_size(tensor) + PLAN_ALIGNMENT - 1) / PLAN_ALIGNMENT * PLAN_ALIGNMENT;
}

static inline const struct tensor *plan_get_input(const struct plan *plan)
{
    return &plan->tensors[plan->input];
}

static inline const struct tensor *plan_get_output(const struct plan *plan)
{
    return &plan->tensors[plan->output];
}

static inline int plan_get_batch_size(const struct plan *plan)
{
    return tensor_get_dim(plan_get_input(plan), 0);
}

/* False if `op_index` is past the last operation. */
static inline bool plan_is_fused_with_previous(const struct plan *plan, size_t op_index)
{
    return op_index < plan->op_count && plan->ops[op_index].fuses_with_previous;
}

/* Returns the tensor that an operation writes. */
static inline const struct tensor *plan_get_result(const struct plan *plan, size_t op_index)
{
    return &plan->tensors[plan->ops[op_index].output];
}

/* An operation has the name of its result. An `op_index` past the last operation gives "(output)". */
static inline const char *plan_get_op_name(const struct plan *plan, size_t op_index)
{
    return op_index < plan->op_count ? plan_get_result(plan, op_index)->name : "(output)";
}

/* Returns an operation's name within its block, such as "attn.qkv". */
static inline const char *plan_get_op_module(const struct plan *plan, size_t op_index)
{
    return plan_get_op_name(plan, op_index) + plan->ops[op_index].module_name_offset;
}
