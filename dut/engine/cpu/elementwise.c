/* OP_AFFINE, OP_GATE and OP_EXCITE. */
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/vector.h"

/* `out` may be the input row. */
VECTORISED static void compute_affine_row(const struct bound_op *bound, float *out, size_t row, int width)
{
    const float *in = (const float *)bound->input + row * width, *scale = bound->scale, *bias = bound->bias;
    if (!scale) {
        memmove(out, in, width * sizeof *out);
        return;
    }
    for (int i = 0; i < width; i++)
        out[i] = in[i] * scale[i] + bias[i];
}

void cpu_run_affine(const struct bound_op *bound, int thread_count)
{
    cpu_run_by_rows(bound, thread_count, compute_affine_row);
}

VECTORISED static void compute_gate_row(const struct bound_op *bound, float *restrict out, size_t row, int width)
{
    const float *in = (const float *)bound->input + 2 * row * width;
    for (int i = 0; i < width; i++)
        out[i] = vector_silu(in[i]) * in[width + i];
}

void cpu_run_gate(const struct bound_op *bound, int thread_count)
{
    cpu_run_by_rows(bound, thread_count, compute_gate_row);
}

VECTORISED static void compute_excite_row(const struct bound_op *bound, float *restrict out, size_t row, int width)
{
    const size_t elements_per_image = bound->output_tensor->element_count / tensor_get_dim(bound->output_tensor, 0);
    const size_t image = row * width / elements_per_image;
    const float *in = (const float *)bound->input + row * width, *gate = (const float *)bound->gate + image * width;
    for (int i = 0; i < width; i++)
        out[i] = in[i] * gate[i];
}

void cpu_run_excite(const struct bound_op *bound, int thread_count)
{
    cpu_run_by_rows(bound, thread_count, compute_excite_row);
}
