/* Emulates ldmatrix and mma.m16n8k16 element by element, from the PTX manual's formulas. This shares no index
 * arithmetic with the kernels, so it is an independent check. Products are summed sequentially in fp32; a GPU's low
 * bits differ. */
#include "dut/engine/cuda/ptx.cuh"

#include "faults.h"

#include <cfloat>

using namespace emulator;

struct matrix_load {
    const uint4 *row;
    bool is_transposed;
    uint16_t elements[8];
};

static void load_matrices(void *const lanes[WARP_SIZE])
{
    uint16_t rows[WARP_SIZE][8];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const uint4 *row = static_cast<matrix_load *>(lanes[lane])->row;
        require_condition((uintptr_t)row % sizeof *row == 0, "a row address of ldmatrix is not 16-byte aligned");
        memcpy(rows[lane], row, sizeof rows[lane]);
    }
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        auto *load = static_cast<matrix_load *>(lanes[lane]);
        for (int i = 0; i < 8; i++) {
            const int top = i / 2 * 8, row = lane >> 2, column = lane % 4 * 2 + (i & 1);
            load->elements[i] = load->is_transposed ? rows[top + column][row] : rows[top + row][column];
        }
    }
}

void ptx_load_matrices(uint32_t (&words)[4], const uint4 *row, bool is_transposed)
{
    matrix_load load = {row, is_transposed, {}};
    execute_warp_instruction(load_matrices, &load);
    memcpy(words, load.elements, sizeof words);
}

struct mma_operands {
    float *sums;
    uint32_t a[4], b[2];
    dtype type;
};

static void multiply_add(void *const lanes[WARP_SIZE])
{
    const dtype type = static_cast<mma_operands *>(lanes[0])->type;
    require_condition(get_kernel_architecture() >= (type == DTYPE_F16 ? 75 : 80),
                      "the architecture of the kernels has no mma instruction for this dtype");
    float a[16][16], b[16][8];
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const int group = lane >> 2, index_in_group = lane % 4;
        float left[8], right[4];
        dtype_decode_values(left, static_cast<mma_operands *>(lanes[lane])->a, type, 8);
        dtype_decode_values(right, static_cast<mma_operands *>(lanes[lane])->b, type, 4);
        for (int i = 0; i < 8; i++)
            a[i < 2 || (i >= 4 && i < 6) ? group : group + 8][index_in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = left[i];
        for (int i = 0; i < 4; i++)
            b[index_in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = right[i];
    }
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        for (int i = 0; i < 4; i++) {
            const int row = (lane >> 2) + (i < 2 ? 0 : 8), column = lane % 4 * 2 + (i & 1);
            float sum = static_cast<mma_operands *>(lanes[lane])->sums[i];
            for (int k = 0; k < 16; k++)
                sum += a[row][k] * b[k][column];
            static_cast<mma_operands *>(lanes[lane])->sums[i] = sum;
        }
    }
}

void ptx_multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high, dtype type)
{
    mma_operands operands = {sums, {a[0], a[1], a[2], a[3]}, {b_low, b_high}, type};
    execute_warp_instruction(multiply_add, &operands);
}

float ptx_exp2(float x)
{
    const float power = exp2f(x);
    return power < FLT_MIN ? 0 : power;
}
