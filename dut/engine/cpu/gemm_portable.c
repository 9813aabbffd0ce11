/* Instantiates gemm_kernel.h for NEON on aarch64, and for generic 128-bit vectors elsewhere. */
#include "dut/engine/cpu/gemm.h"

#define TARGET
typedef float simd_vector __attribute__((vector_size(16)));

#ifdef __aarch64__
#include <arm_neon.h>

constexpr int LANE_COUNT = 4;
constexpr int TILE_VECTORS = 4;
constexpr int MAX_PANEL_DEPTH = 256;
constexpr bool USES_FMA = true;

static inline simd_vector simd_multiply_add(float a, simd_vector b, simd_vector sum)
{
    return vfmaq_n_f32(sum, b, a);
}
#else
constexpr int LANE_COUNT = 4;
constexpr int TILE_VECTORS = 2;
constexpr int MAX_PANEL_DEPTH = 256;
constexpr bool USES_FMA = false;

static inline simd_vector simd_multiply_add(float a, simd_vector b, simd_vector sum)
{
    return sum + a * b;
}
#endif

static inline void simd_interleave(simd_vector out[2], simd_vector a, simd_vector b)
{
    out[0] = (simd_vector){a[0], b[0], a[1], b[1]};
    out[1] = (simd_vector){a[2], b[2], a[3], b[3]};
}

#include "dut/engine/cpu/gemm_kernel.h"

const struct gemm_kernel gemm_portable = {
    .uses_fma = USES_FMA, .multiply = multiply_matrices, .transpose = transpose_matrix};
