/* Instantiates gemm_kernel.h for AVX2 with FMA. */
#include "dut/engine/cpu/gemm.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
constexpr int LANE_COUNT = 8;
constexpr int TILE_VECTORS = 2;
constexpr int MAX_PANEL_DEPTH = 512;
typedef __m256 simd_vector;

TARGET static inline simd_vector simd_multiply_add(float a, simd_vector b, simd_vector sum)
{
    return _mm256_fmadd_ps(_mm256_set1_ps(a), b, sum);
}

TARGET static inline void simd_interleave(simd_vector out[2], simd_vector a, simd_vector b)
{
    const simd_vector low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    out[0] = _mm256_permute2f128_ps(low, high, 0x20);
    out[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

#include "dut/engine/cpu/gemm_kernel.h"

const struct gemm_kernel gemm_avx2 = {.uses_fma = true, .multiply = multiply_matrices, .transpose = transpose_matrix};
#endif
