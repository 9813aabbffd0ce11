#include "dut/engine/cpu/cpu.h"
#include "dut/engine/vector.h"

/* A row is one output pixel. Without a weight, every tap has the same coefficient, which gives average pooling. */
VECTORISED static void compute_depthwise_row(const struct bound_op *bound, float *restrict out, size_t row, int width)
{
    const struct patches *patches = &bound->op->patches;
    const int tap_count = patches->size * patches->size;
    const float mean_coefficient = 1 / (float)tap_count;
    const float *bias = bound->bias;
    for (int i = 0; i < width; i++)
        out[i] = bias ? bias[i] : 0;
    for (int tap = 0; tap < tap_count; tap++) {
        const int offset = patches_locate_pixel(patches, (int)row, tap / patches->size, tap % patches->size);
        if (offset < 0)
            continue;
        const float *in = (const float *)bound->input + offset;
        const float *filter = bound->weight ? (const float *)bound->weight + (size_t)tap * width : nullptr;
        for (int i = 0; i < width; i++)
            out[i] += in[i] * (filter ? filter[i] : mean_coefficient);
    }
}

void cpu_run_depthwise(const struct bound_op *bound, int thread_count)
{
    cpu_run_by_rows(bound, thread_count, compute_depthwise_row);
}
