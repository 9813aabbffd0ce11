/* Element types of tensors, conversions between them and fp32, and the precisions that select them.
 *
 * The functions are stateless and thread-safe. This header, like every other in this directory that backend.h
 * includes, must be valid in both C23 and C++20. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Marks a function that host code and CUDA kernels share, so that both compute the same result. */
#ifdef __CUDACC__
#define ENGINE_INLINE __host__ __device__ static inline
#else
#define ENGINE_INLINE static inline __attribute__((always_inline))
#endif

/* The floating-point types come first. */
enum dtype { DTYPE_F32, DTYPE_F16, DTYPE_BF16, DTYPE_F64, DTYPE_U8, DTYPE_U32, DTYPE_I32, DTYPE_I64 };
/* The safetensors name of each dtype, followed by nullptr. */
extern const char *const dtype_names[];

/* Returns the size of one element, in bytes. */
static inline size_t dtype_get_size(enum dtype type)
{
    switch (type) {
    case DTYPE_U8:
        return 1;
    case DTYPE_F16:
    case DTYPE_BF16:
        return 2;
    case DTYPE_F64:
    case DTYPE_I64:
        return 8;
    case DTYPE_F32:
    case DTYPE_U32:
    case DTYPE_I32:
        break;
    }
    return 4;
}

/* Converts `count` elements of `type` to fp32. `encoded` may have any alignment. */
void dtype_decode_values(float *values, const void *encoded, enum dtype type, size_t count);
/* Converts `count` values to `type`, which must be DTYPE_F32, DTYPE_F16 or DTYPE_BF16, rounding to nearest even.
 * `encoded` may have any alignment, and may equal `values`. */
void dtype_encode_values(void *encoded, enum dtype type, const float *values, size_t count);
/* Rounds `values` in place, as encoding them to `type` and decoding them again would. */
void dtype_round_values(float *values, enum dtype type, size_t count);
/* Returns the largest finite value of `type`, but no more than that of fp32. */
float dtype_get_max_value(enum dtype type);

/* Every precision accumulates in fp32. TF32 rounds the operands of matrix products. fp16 and bf16 store weight matrices
 * and activations in 16 bits. */
enum precision { PRECISION_FP32, PRECISION_TF32, PRECISION_FP16, PRECISION_BF16 };
/* The name of each precision, followed by nullptr. It is defined here because the CUDA plugin links no C source. */
[[maybe_unused]] static const char *const precision_names[] = {"fp32", "tf32", "fp16", "bf16", nullptr};

/* Returns the type in which `precision` stores weight matrices and activations. */
static inline enum dtype precision_get_dtype(enum precision precision)
{
    switch (precision) {
    case PRECISION_FP16:
        return DTYPE_F16;
    case PRECISION_BF16:
        return DTYPE_BF16;
    case PRECISION_FP32:
    case PRECISION_TF32:
        break;
    }
    return DTYPE_F32;
}
