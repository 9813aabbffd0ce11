/* Emulates the fp16 types and conversions that the backend uses. */
#pragma once

extern "C" {
#include "dut/engine/dtype.h"
}

namespace emulator
{
template <dtype type>
struct half_float {
    uint16_t bits;

    static half_float from_float(float value)
    {
        half_float rounded;
        dtype_encode_values(&rounded.bits, type, &value, 1);
        return rounded;
    }

    float to_float() const
    {
        float value;
        dtype_decode_values(&value, &bits, type, 1);
        return value;
    }
};

template <dtype type>
struct alignas(4) half_float_pair {
    half_float<type> x, y;
};
} // namespace emulator

using __half = emulator::half_float<DTYPE_F16>;
using __half2 = emulator::half_float_pair<DTYPE_F16>;

inline __half2 __floats2half2_rn(float low, float high)
{
    return {__half::from_float(low), __half::from_float(high)};
}

inline __half __ushort_as_half(unsigned short bits)
{
    return {bits};
}

inline float __half2float(__half value)
{
    return value.to_float();
}
