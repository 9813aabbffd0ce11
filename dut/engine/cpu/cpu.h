/* The CPU backend, which computes in fp32 with OpenMP. Every sum has a fixed order, so the thread count changes no
 * output bit. The kernels borrow their operands, keep no state, and have finished when they return. */
#pragma once

#include "dut/engine/backend.h"

extern const struct backend cpu_backend;

/* The kernel of each enum op_kind. */
void cpu_run_linear(const struct bound_op *bound, int thread_count);
void cpu_run_depthwise(const struct bound_op *bound, int thread_count);
void cpu_run_attention(const struct bound_op *bound, int thread_count);
void cpu_run_layer_norm(const struct bound_op *bound, int thread_count);
void cpu_run_affine(const struct bound_op *bound, int thread_count);
void cpu_run_gate(const struct bound_op *bound, int thread_count);
void cpu_run_excite(const struct bound_op *bound, int thread_count);
void cpu_run_embed(const struct bound_op *bound, int thread_count);
void cpu_run_pool(const struct bound_op *bound, int thread_count);
void cpu_run_checksum(const struct bound_op *bound, int thread_count);

/* A rectangle of an operation's result. */
struct cpu_tile {
    float *values;
    const float *residual; /* The same rectangle of the residual, or nullptr. */
    int row_count, first_column, width;
    size_t stride; /* Between rows, in elements, of both `values` and `residual`. */
};

static inline struct cpu_tile cpu_get_output_tile(const struct bound_op *bound, size_t first_row, int row_count,
                                                  int first_column, int width)
{
    const size_t stride = tensor_get_dim(bound->output_tensor, -1), offset = first_row * stride + first_column;
    return (struct cpu_tile){
        .values = (float *)bound->output + offset,
        .residual = bound->residual ? (const float *)bound->residual + offset : nullptr,
        .row_count = row_count,
        .first_column = first_column,
        .width = width,
        .stride = stride,
    };
}

/* Applies the operation's epilogue to `tile` in place. Kernels call it while the tile is still in cache. Threads may
 * call it concurrently for different tiles. */
void cpu_apply_epilogue(const struct bound_op *bound, struct cpu_tile tile);

/* Writes the `width` values of one row of the result, before the epilogue, to `out`. */
typedef void cpu_row_function(const struct bound_op *bound, float *out, size_t row, int width);
/* Runs a whole operation whose rows are independent, including its epilogue. */
void cpu_run_by_rows(const struct bound_op *bound, int thread_count, cpu_row_function *compute_row);

/* Copies one patch of `input` to the row `out`, with zeros for padding (im2col). */
void cpu_gather_patch(float *out, const float *input, const struct patches *patches, int patch_index);
/* A softmax without its division: replaces each score by exp(score - row maximum), and sets sums[row] to their sum. */
void cpu_exponentiate_rows(float *scores, size_t stride, int row_count, int width, float *sums);
