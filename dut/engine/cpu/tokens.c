/* OP_EMBED, which turns patches into tokens, and OP_POOL, which averages tokens. */
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/vector.h"

#include <sys/param.h>

/* Pooling has only one row for each image, so threads also divide each row into tiles of this width. */
constexpr int POOL_TILE_WIDTH = 256;

static void compute_embed_row(const struct bound_op *bound, float *restrict out, size_t row, int width)
{
    const size_t token_count = tensor_get_dim(bound->output_tensor, 1);
    const size_t image = row / token_count, token = row % token_count;
    /* Token 0 is the class token, so the input has one row fewer for each image. */
    const float *in = token ? (const float *)bound->input + (row - image - 1) * width : bound->weight;
    for (int i = 0; i < width; i++)
        out[i] = in[i] + bound->bias[token * width + i];
}

void cpu_run_embed(const struct bound_op *bound, int thread_count)
{
    cpu_run_by_rows(bound, thread_count, compute_embed_row);
}

VECTORISED static void average_rows(float *restrict out, const float *in, int row_count, int width, size_t stride)
{
    memset(out, 0, width * sizeof *out);
    for (int row = 0; row < row_count; row++, in += stride)
        for (int i = 0; i < width; i++)
            out[i] += in[i];
    for (int i = 0; i < width; i++)
        out[i] /= (float)row_count;
}

void cpu_run_pool(const struct bound_op *bound, int thread_count)
{
    const int width = tensor_get_dim(bound->input_tensor, -1);
    const size_t image_count = tensor_get_dim(bound->input_tensor, 0);
    const size_t tokens_per_image = tensor_get_row_count(bound->input_tensor) / image_count;
#pragma omp parallel for collapse(2) num_threads(thread_count)
    for (size_t image = 0; image < image_count; image++) {
        for (int column = 0; column < width; column += POOL_TILE_WIDTH) {
            const size_t first_row = image * tokens_per_image + bound->op->first_token;
            const float *in = (const float *)bound->input + first_row * width + column;
            const struct cpu_tile tile =
                cpu_get_output_tile(bound, image, 1, column, MIN(POOL_TILE_WIDTH, width - column));
            average_rows(tile.values, in, bound->op->token_count, tile.width, width);
            cpu_apply_epilogue(bound, tile);
        }
    }
}
