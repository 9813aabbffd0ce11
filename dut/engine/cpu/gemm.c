#include "dut/engine/cpu/gemm.h"

const struct gemm_kernel *gemm_get_kernel(int index)
{
    const struct gemm_kernel *supported[3];
    int count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        supported[count++] = &gemm_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        supported[count++] = &gemm_avx2;
#endif
    supported[count++] = &gemm_portable;
    return index < count ? supported[index] : nullptr;
}
