/* Instantiates gemm_kernel.h for AVX-512. */
#include "dut/engine/cpu/gemm.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f")))
constexpr int LANE_COUNT = 16;
constexpr int TILE_VECTORS = 4;
constexpr int MAX_PANEL_DEPTH = 1024;
typedef __m512 simd_vector;

TARGET static inline simd_vector simd_multiply_add(float a, simd_vector b, simd_vector sum)
{
    return _mm512_fmadd_ps(_mm512_set1_ps(a), b, sum);
}

TARGET static inline void simd_interleave(simd_vector out[2], simd_vector a, simd_vector b)
{
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    out[0] = _mm512_permutex2var_ps(a, low, b);
    out[1] = _mm512_permutex2var_ps(a, _mm512_add_epi32(low, _mm512_set1_epi32(8)), b);
}

#include "dut/engine/cpu/gemm_kernel.h"

const struct gemm_kernel gemm_avx512 = {.uses_fma = true, .multiply = multiply_matrices, .transpose = transpose_matrix};
#endif
