/* Stateless arithmetic for loops that the compiler vectorizes.
 *
 * The order of every sum is explicit, floating-point contraction is off, and libm is not called. The results therefore
 * do not depend on the vector width, the optimization level or the C library. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Compiles a function once for each instruction set. The dynamic loader selects the best that the processor has. */
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

#define VECTOR_INLINE static inline __attribute__((always_inline))

/* The number of partial results in a reduction, whatever the hardware's vector width. Output bits depend on it. */
constexpr int VECTOR_LANES = 16;

/* Sets `result` to the reduction of TERM by COMBINE, for `index` in [0, count). Each lane starts at `identity` and
 * accumulates every VECTOR_LANES-th term. The lanes are then combined pairwise, and the remaining terms follow. */
#define VECTOR_REDUCE(result, identity, COMBINE, index, count, TERM)                                                   \
    do {                                                                                                               \
        float lanes[VECTOR_LANES];                                                                                     \
        int vector_end = (count) / VECTOR_LANES * VECTOR_LANES;                                                        \
        for (int lane = 0; lane < VECTOR_LANES; lane++)                                                                \
            lanes[lane] = (identity);                                                                                  \
        for (int base = 0; base < vector_end; base += VECTOR_LANES) {                                                  \
            _Pragma("omp simd") for (int lane = 0; lane < VECTOR_LANES; lane++)                                        \
            {                                                                                                          \
                const int(index) = base + lane;                                                                        \
                lanes[lane] = COMBINE(lanes[lane], (TERM));                                                            \
            }                                                                                                          \
        }                                                                                                              \
        _Pragma("GCC unroll 4") for (int half = VECTOR_LANES / 2; half > 0; half /= 2)                                 \
            _Pragma("omp simd") for (int lane = 0; lane < half; lane++) lanes[lane] =                                  \
                COMBINE(lanes[lane], lanes[lane + half]);                                                              \
        (result) = lanes[0];                                                                                           \
        for (int(index) = vector_end; (index) < (count); (index)++)                                                    \
            (result) = COMBINE((result), (TERM));                                                                      \
    } while (0)

VECTOR_INLINE float vector_add(float a, float b)
{
    return a + b;
}

VECTOR_INLINE float vector_max(float a, float b)
{
    return b > a ? b : a;
}

/* Returns e^x for x <= 0, with a relative error of about 2e-7. Returns 0 below x = -60, because subnormal results would
 * slow down later arithmetic. NaN propagates. It computes 2^n * e^r, where x = n ln 2 + r. */
VECTOR_INLINE float vector_exp(float x)
{
    /* Adding 1.5 * 2^23 rounds x / ln 2 to the nearest integer n, and leaves n in the low bits of the mantissa. */
    float shifted = x * 1.44269504F + 12582912.0F;
    float n = shifted - 12582912.0F;
    /* ln 2 is split into two constants, so that the larger product is exact. */
    float r = x - n * 0.693359375F + n * 2.12194440e-4F;
    float series = 1 + r * (1 + r * (0.5F + r * (1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F))))));
    uint32_t bits;
    float power_of_two;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power_of_two, &bits, sizeof bits);
    /* Vector code also multiplies in the lanes that underflow, where the power of two is arbitrary, or subnormal. */
    const bool underflows = x < -60;
    const float factor = underflows ? 1 : power_of_two;
    return underflows ? 0 : series * factor;
}

/* The standard normal distribution function, with erfc from Abramowitz and Stegun 7.1.26 (absolute error 1.5e-7). */
VECTOR_INLINE float vector_normal_cdf(float x)
{
    float z = fabsf(x) * 0.70710678F;
    float t = 1 / (1 + 0.3275911F * z);
    float series =
        t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    float tail = 0.5F * series * vector_exp(-z * z);
    return x < 0 ? tail : 1 - tail;
}

VECTOR_INLINE float vector_gelu(float x)
{
    return x * vector_normal_cdf(x);
}

/* Returns x * sigmoid(u). The exponential's argument is never positive, so it cannot overflow. */
VECTOR_INLINE float vector_scaled_sigmoid(float u, float x)
{
    float decay = vector_exp(-fabsf(u));
    return x * (u < 0 ? decay : 1) / (1 + decay);
}

/* The tanh approximation of GELU, by the identity (1 + tanh u) / 2 = sigmoid(2u). */
VECTOR_INLINE float vector_gelu_tanh(float x)
{
    return vector_scaled_sigmoid(1.59576912F * x * (1 + 0.044715F * x * x), x);
}

VECTOR_INLINE float vector_silu(float x)
{
    return vector_scaled_sigmoid(x, x);
}

VECTOR_INLINE float vector_sigmoid(float x)
{
    return vector_scaled_sigmoid(x, 1);
}

VECTOR_INLINE float vector_tanh(float x)
{
    return vector_scaled_sigmoid(2 * x, 2) - 1;
}
