/* Emulates the bf16 types and conversions that the backend uses. */
#pragma once

#include "cuda_fp16.h"

using __nv_bfloat16 = emulator::half_float<DTYPE_BF16>;
using __nv_bfloat162 = emulator::half_float_pair<DTYPE_BF16>;

inline __nv_bfloat162 __floats2bfloat162_rn(float low, float high)
{
    return {__nv_bfloat16::from_float(low), __nv_bfloat16::from_float(high)};
}
