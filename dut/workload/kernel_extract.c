#include "dut/workload/kernel_extract.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <string.h>

const char *const kernel_names[] = {"none", "mlp", "attention", "block", "layernorm", "gemm", nullptr};

static bool can_start_kernel(const struct plan *plan, size_t op_index, enum kernel_kind kind)
{
    switch (kind) {
    case KERNEL_MLP:
        return text_ends_with(plan_get_op_name(plan, op_index), "mlp.fc1");
    case KERNEL_ATTENTION:
        return text_ends_with(plan_get_op_name(plan, op_index), "attn.qkv");
    case KERNEL_LAYER_NORM:
        return plan->ops[op_index].kind == OP_LAYER_NORM;
    case KERNEL_BLOCK:
    case KERNEL_NONE:
    case KERNEL_GEMM:
        break;
    }
    return true;
}

static bool can_end_kernel(const struct plan *plan, size_t op_index, enum kernel_kind kind)
{
    switch (kind) {
    case KERNEL_MLP:
        return text_ends_with(plan_get_op_name(plan, op_index), "mlp.fc2");
    case KERNEL_ATTENTION:
        return text_ends_with(plan_get_op_name(plan, op_index), "attn.proj");
    case KERNEL_BLOCK:
        return op_index + 1 == plan->op_count || plan->ops[op_index + 1].block_index != plan->ops[op_index].block_index;
    case KERNEL_LAYER_NORM:
    case KERNEL_NONE:
    case KERNEL_GEMM:
        break;
    }
    return true;
}

/* Stores in `first_op` the index of the operation that starts the first kernel of `kind` in block `block_index`. */
static bool find_first_op(const struct plan *plan, enum kernel_kind kind, int block_index, size_t *first_op,
                          struct error *err)
{
    int block_count = 0;
    for (size_t i = 0; i < plan->op_count; i++) {
        if (plan->ops[i].block_index == block_index && can_start_kernel(plan, i, kind)) {
            *first_op = i;
            return true;
        }
        block_count = MAX(block_count, plan->ops[i].block_index + 1);
    }
    return fail(err, "invalid --block: there is no block %d; the model has %d, numbered from 0", block_index,
                block_count);
}

bool kernel_extract(struct plan *plan, enum kernel_kind kind, int block_index, struct error *err)
{
    plan->has_output_checksums = kind != KERNEL_NONE;
    if (kind == KERNEL_NONE || kind == KERNEL_GEMM)
        return true;
    size_t first_op;
    if (!find_first_op(plan, kind, block_index, &first_op, err))
        return false;
    size_t last_op = first_op;
    while (!can_end_kernel(plan, last_op, kind)) {
        last_op++;
        assert(last_op < plan->op_count);
    }
    if (kind != KERNEL_BLOCK) {
        plan->ops[last_op].epilogue.residual = 0;
        plan->ops[last_op].maximals_column_counts[SITE_SUM] = 0;
    }
    plan->input = plan->ops[first_op].input;
    plan->output = plan->ops[last_op].output;
    plan->op_count = last_op - first_op + 1;
    memmove(plan->ops, plan->ops + first_op, plan->op_count * sizeof *plan->ops);
    return true;
}

bool kernel_extract_prefix(struct plan *plan, enum kernel_kind kind, int block_index, struct error *err)
{
    assert(kind != KERNEL_NONE && kind != KERNEL_GEMM);
    size_t first_op;
    if (!find_first_op(plan, kind, block_index, &first_op, err))
        return false;
    plan->output = plan->ops[first_op].input;
    plan->op_count = first_op;
    return true;
}
