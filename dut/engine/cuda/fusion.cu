/* Selects the kernels for a plan's operations, and decides which operations share a kernel. */
#include "dut/engine/cuda/fusion.cuh"

#include <iterator>

/* Each block of an attention kernel loads every key, and so repeats the addition of the qkv bias. With more keys than
 * this, a separate kernel adds the bias faster. */
constexpr int MAX_KEYS_FOR_FUSED_BIAS = 512;

/* In the order of enum op_kind. */
static bool (*const enqueue_functions[])(const cuda_queue &, const bound_op &) = {
    cuda_enqueue_linear, cuda_enqueue_depthwise, cuda_enqueue_attention, cuda_enqueue_layer_norm, cuda_enqueue_affine,
    cuda_enqueue_gate,   cuda_enqueue_excite,    cuda_enqueue_embed,     cuda_enqueue_pool,       cuda_enqueue_checksum,
};
static_assert(std::size(enqueue_functions) == OP_CHECKSUM + 1, "each op_kind needs an enqueue function");

/* Whether the kernel of `op` implements every step of its epilogue. */
static bool is_epilogue_supported(const struct op &op)
{
    if (op.kind == OP_ATTENTION)
        return !has_steps_after_result_clamp(op.epilogue);
    return !op.epilogue.activation || op.kind == OP_LINEAR || op.kind == OP_DEPTHWISE || op.kind == OP_AFFINE;
}

bool cuda_enqueue_op(const cuda_queue &queue, const bound_op &bound)
{
    const auto enqueue = enqueue_functions[bound.op->kind];
    if (is_epilogue_supported(*bound.op))
        return enqueue(queue, bound);

    const struct op stripped_op = op_strip_epilogue(bound.op);
    bound_op stripped = bound;
    stripped.op = &stripped_op;
    stripped.residual = nullptr;
    const output_matrix out = get_output_matrix(bound);
    return enqueue(queue, stripped) &&
           cuda_enqueue_affine_stage(queue, {.in = out, .scale = nullptr, .bias = nullptr, .out = out});
}

/* Whether the next operation is of `kind`, and is the only reader of the result at `op_index`. */
static bool is_read_only_by(const struct plan *plan, size_t op_index, enum op_kind kind)
{
    return plan->ops[op_index].feeds_only_next && plan->ops[op_index + 1].kind == kind;
}

/* A layer norm can write directly to the padded input of the OP_LINEAR that follows it, which saves a copy. Returns
 * that matrix, or one whose `data` is nullptr if this does not apply to the operation at `op_index`. */
static matrix get_padded_output(const cuda_queue &queue, const struct engine *engine, size_t op_index)
{
    const struct plan *plan = engine->plan;
    const struct op &op = plan->ops[op_index];
    if (op.kind != OP_LAYER_NORM || op.epilogue.activation || !is_read_only_by(plan, op_index, OP_LINEAR))
        return {};
    return cuda_get_padded_input(queue, backend_bind_op(engine, &plan->ops[op_index + 1]));
}

/* Whether an attention kernel applies the bias and the clamp of the OP_LINEAR at `linear_index`. */
static bool is_fused_into_attention(const struct plan *plan, size_t linear_index)
{
    if (!is_read_only_by(plan, linear_index, OP_ATTENTION))
        return false;
    const struct op &linear = plan->ops[linear_index], &attention = plan->ops[linear_index + 1];
    return !linear.scale && !has_steps_after_result_clamp(linear.epilogue) && is_epilogue_supported(attention) &&
           windows_get_token_count(&attention.windows) <= MAX_KEYS_FOR_FUSED_BIAS;
}

/* Queues one kernel for `affine` and the gate, the layer norm or both that start at `*op_index`, which it advances. */
static bool enqueue_gate_and_norm(const cuda_queue &queue, const struct engine *engine, const affine_stage &affine,
                                  size_t *op_index)
{
    const struct plan *plan = engine->plan;
    prologue input = {.affine = affine, .has_gate = plan->ops[*op_index].kind == OP_GATE, .gate_output = {}};
    if (input.has_gate) {
        input.gate_output = get_output_matrix(backend_bind_op(engine, &plan->ops[*op_index]));
        ++*op_index;
        if (!plan_is_fused_with_previous(plan, *op_index))
            return cuda_enqueue_fused_gate(queue, input);
    }
    const size_t norm_index = (*op_index)++;
    const bound_op norm = backend_bind_op(engine, &plan->ops[norm_index]);
    const bool has_input_other_readers =
        plan_is_fused_with_previous(plan, norm_index) && !plan->ops[norm_index - 1].feeds_only_next;
    const matrix padded = get_padded_output(queue, engine, norm_index);
    return cuda_enqueue_fused_layer_norm(queue, norm, input, has_input_other_readers,
                                         padded.data ? padded : get_output_matrix(norm));
}

/* Queues the product of the OP_LINEAR at `*op_index`. If possible, its bias and epilogue go into the next kernel. */
static bool enqueue_fused_linear(const cuda_queue &queue, const struct engine *engine, size_t *op_index)
{
    const struct plan *plan = engine->plan;
    const size_t linear_index = (*op_index)++;
    const bound_op linear = backend_bind_op(engine, &plan->ops[linear_index]);
    const bool is_input_padded = linear_index > 0 && get_padded_output(queue, engine, linear_index - 1).data;
    matrix product;
    if (!cuda_enqueue_product(queue, linear, is_input_padded, &product))
        return false;
    const affine_stage affine = make_affine_stage(linear, product);
    if (is_fused_into_attention(plan, linear_index))
        return cuda_enqueue_fused_attention(queue, backend_bind_op(engine, &plan->ops[(*op_index)++]), affine);
    if (plan_is_fused_with_previous(plan, *op_index))
        return enqueue_gate_and_norm(queue, engine, affine, op_index);
    return cuda_enqueue_affine_stage(queue, affine);
}

bool cuda_enqueue_fused_ops(const cuda_queue &queue, const struct engine *engine, size_t *op_index)
{
    const struct plan *plan = engine->plan;
    if (plan->ops[*op_index].kind == OP_LINEAR)
        return enqueue_fused_linear(queue, engine, op_index);
    const bound_op bound = backend_bind_op(engine, &plan->ops[*op_index]);
    if (plan_is_fused_with_previous(plan, *op_index + 1) || get_padded_output(queue, engine, *op_index).data)
        return enqueue_gate_and_norm(queue, engine, make_identity_stage(bound), op_index);
    ++*op_index;
    return cuda_enqueue_op(queue, bound);
}
