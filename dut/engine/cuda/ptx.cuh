/* Wrappers for PTX instructions that have no C++ intrinsic. The emulator has its own definitions.
 *
 * A matrix is distributed over a warp's lanes as in the PTX manual's "Matrix Fragments for mma.m16n8k16". With
 * g = lane / 4, t = lane % 4, and two 16-bit values in each word:
 *
 *   a (16 x 16)     word i: row g + 8 * (i % 2), columns 2 * t + 8 * (i / 2) and the next
 *   b (16 x 8)      word i: column g, rows 2 * t + 8 * i and the next
 *   sums (16 x 8)   float i: row g + 8 * (i / 2), column 2 * t + i % 2
 *
 * The whole warp must call the matrix functions together. */
#pragma once

#include "dut/engine/cuda/kernel.cuh"

/* The oldest architecture that has the matrix instructions for a 16-bit TYPE. */
template <dtype TYPE>
constexpr int PTX_MMA_MIN_ARCHITECTURE = TYPE == DTYPE_F16 ? 75 : 80;

/* ldmatrix: loads four 8 x 8 matrices from shared memory. Lane l passes the address of row l % 8 of matrix l / 8. Word
 * i receives columns 2 * t and 2 * t + 1 of row g of matrix i, or of its transpose. */
__device__ void ptx_load_matrices(uint32_t (&words)[4], const uint4 *row, bool is_transposed);
/* mma: sums += a x b, where `b_low` and `b_high` are words 0 and 1 of b. */
__device__ void ptx_multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high, dtype type);
/* ex2: approximates 2^x in one instruction, and flushes a subnormal result to 0. */
__device__ float ptx_exp2(float x);

#ifdef __CUDACC__
DEVICE_INLINE void ptx_load_matrices(uint32_t (&words)[4], const uint4 *row, bool is_transposed)
{
#if __CUDA_ARCH__ >= 750
    const uint32_t address = (uint32_t)__cvta_generic_to_shared(row);
    if (is_transposed)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
#endif
}

DEVICE_INLINE void ptx_multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high,
                                    dtype type)
{
#if __CUDA_ARCH__ >= 800
#define PTX_MULTIPLY_ADD(TYPE)                                                                                         \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 "                                        \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                     \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
    if (type == DTYPE_F16)
        PTX_MULTIPLY_ADD("f16");
    else
        PTX_MULTIPLY_ADD("bf16");
#elif __CUDA_ARCH__ >= 750
    /* Turing has only fp16 and a depth of 8, so it needs two instructions. */
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
                     "{%0, %1, %2, %3};"
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                     : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b_high : b_low));
#endif
}

DEVICE_INLINE float ptx_exp2(float x)
{
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}
#endif
