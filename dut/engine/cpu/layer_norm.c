#include "dut/engine/cpu/cpu.h"
#include "dut/engine/vector.h"

/* The variance takes a second pass, which avoids the cancellation of E[x^2] - E[x]^2. */
VECTORISED static void normalize_row(const struct bound_op *bound, float *restrict out, size_t row, int width)
{
    const float *in = (const float *)bound->input + row * width, *scale = bound->scale, *bias = bound->bias;
    float sum, sum_of_squares;
    VECTOR_REDUCE(sum, 0, vector_add, i, width, in[i]);
    const float mean = sum / (float)width;
    VECTOR_REDUCE(sum_of_squares, 0, vector_add, i, width, (in[i] - mean) * (in[i] - mean));
    const float inverse_deviation = 1 / sqrtf(sum_of_squares / (float)width + bound->op->epsilon);
    for (int i = 0; i < width; i++)
        out[i] = (in[i] - mean) * inverse_deviation * scale[i] + bias[i];
}

void cpu_run_layer_norm(const struct bound_op *bound, int thread_count)
{
    cpu_run_by_rows(bound, thread_count, normalize_row);
}
