#include "dut/engine/dtype.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

const char *const dtype_names[] = {"F32", "F16", "BF16", "F64", "U8", "U32", "I32", "I64", nullptr};

constexpr uint32_t F32_INFINITY = 0x7f800000;
constexpr uint32_t F16_SIGN = 0x8000;
constexpr uint32_t F16_INFINITY = 0x7c00;
constexpr uint32_t F16_NAN = 0x7e00;
constexpr uint32_t BF16_NAN = 0x7fc0;
/* How many fewer mantissa bits each type has than fp32. */
constexpr int F16_MANTISSA_SHIFT = 13;
constexpr int BF16_MANTISSA_SHIFT = 16;

static uint32_t get_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float make_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Scaling by 2^112 changes the exponent's bias from fp16's (15) to fp32's (127), and normalizes subnormals. */
static float decode_f16(uint32_t half)
{
    const float magnitude = make_float((half & ~F16_SIGN) << F16_MANTISSA_SHIFT) * 0x1p112F;
    const uint32_t nonfinite_exponent = (half & F16_INFINITY) == F16_INFINITY ? F32_INFINITY : 0;
    return make_float(get_float_bits(magnitude) | nonfinite_exponent | (half & F16_SIGN) << 16);
}

/* Shifts `bits` right, rounding to nearest even. */
static uint32_t shift_and_round(uint32_t bits, int shift)
{
    const uint32_t is_odd = bits >> shift & 1;
    return (bits + (1U << (shift - 1)) - 1 + is_odd) >> shift;
}

static uint32_t encode_f16_magnitude(float magnitude)
{
    if (isnan(magnitude))
        return F16_NAN;
    if (magnitude >= 0x1p16F)
        return F16_INFINITY;
    /* The spacing of floats at 0.5 equals that of fp16's subnormals, so the addition does the rounding. */
    if (magnitude < 0x1p-14F)
        return get_float_bits(magnitude + 0.5F) - get_float_bits(0.5F);
    return shift_and_round(get_float_bits(magnitude) - (112U << 23), F16_MANTISSA_SHIFT);
}

static uint16_t encode_f16(float value)
{
    return (uint16_t)(encode_f16_magnitude(fabsf(value)) | (get_float_bits(value) >> 16 & F16_SIGN));
}

static uint16_t encode_bf16(float value)
{
    return (uint16_t)(isnan(value) ? BF16_NAN : shift_and_round(get_float_bits(value), BF16_MANTISSA_SHIFT));
}

static void decode_16_bit_values(float *values, const char *encoded, enum dtype type, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, encoded + i * sizeof half, sizeof half);
        values[i] = type == DTYPE_F16 ? decode_f16(half) : make_float((uint32_t)half << BF16_MANTISSA_SHIFT);
    }
}

/* Decodes one double or integer. Unsigned types are zero-extended, which assumes a little-endian processor. */
static float decode_double_or_integer(const char *encoded, enum dtype type)
{
    union {
        int64_t i64;
        int32_t i32;
        double f64;
    } element = {};
    memcpy(&element, encoded, dtype_get_size(type));
    if (type == DTYPE_F64)
        return (float)element.f64;
    return (float)(type == DTYPE_I32 ? element.i32 : element.i64);
}

void dtype_decode_values(float *values, const void *encoded, enum dtype type, size_t count)
{
    if (type == DTYPE_F32) {
        memcpy(values, encoded, count * sizeof *values);
    } else if (type == DTYPE_F16 || type == DTYPE_BF16) {
        decode_16_bit_values(values, encoded, type, count);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = decode_double_or_integer((const char *)encoded + i * dtype_get_size(type), type);
    }
}

void dtype_encode_values(void *encoded, enum dtype type, const float *values, size_t count)
{
    if (type == DTYPE_F32) {
        memmove(encoded, values, count * sizeof *values);
        return;
    }
    assert(type == DTYPE_F16 || type == DTYPE_BF16);
    for (size_t i = 0; i < count; i++) {
        const uint16_t half = type == DTYPE_F16 ? encode_f16(values[i]) : encode_bf16(values[i]);
        memcpy((char *)encoded + i * sizeof half, &half, sizeof half);
    }
}

void dtype_round_values(float *values, enum dtype type, size_t count)
{
    if (type == DTYPE_F32)
        return;
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        dtype_encode_values(&half, type, &values[i], 1);
        decode_16_bit_values(&values[i], (const char *)&half, type, 1);
    }
}

float dtype_get_max_value(enum dtype type)
{
    if (type == DTYPE_F16)
        return 65504;
    return type == DTYPE_BF16 ? 0x1.fep127F : FLT_MAX;
}
