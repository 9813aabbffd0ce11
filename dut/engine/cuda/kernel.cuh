/* Kernel launches, thread indices and warp reductions. All grids and blocks are one-dimensional. */
#pragma once

#include "dut/engine/cuda/cuda.cuh"

#include <sys/param.h>
#include <type_traits>

/* A real call would move array arguments, and any kernel parameter that it refers to, to local memory. */
#define DEVICE_INLINE __device__ __forceinline__

/* A loop of `index` over [0, count). An array stays in registers only if the loops that index it are unrolled. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): the macro declares `index`.
#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; (index) < (count); (index)++)

constexpr int WARP_SIZE = 32;
constexpr int BLOCK_THREADS = 256; /* The default block size. */
constexpr unsigned FULL_WARP_MASK = 0xffffffffU;

struct launch_config {
    size_t block_count;
    int block_threads; /* A multiple of WARP_SIZE. */
};

/* Returns the smallest grid of default blocks that has at least `thread_count` threads. */
inline launch_config make_launch_config(size_t thread_count)
{
    return {howmany(thread_count, BLOCK_THREADS), BLOCK_THREADS};
}

/* Queues `kernel`, and converts each argument to its parameter's type. Unlike <<<>>>, this is standard C++, which the
 * emulator can compile, and it returns the error of this launch. */
template <typename... Parameters>
bool launch_kernel(const cuda_queue &queue, void (*kernel)(Parameters...), launch_config config,
                   std::type_identity_t<Parameters>... arguments)
{
    void *argument_addresses[] = {(void *)&arguments...};
#ifdef __CUDACC__
    const void *function = (const void *)kernel;
#else
    const auto function = kernel; /* The emulator needs the parameter types. */
#endif
    return CUDA_CALL(queue.err, cudaLaunchKernel, function, dim3(config.block_count), dim3(config.block_threads),
                     argument_addresses, 0, queue.stream);
}

/* Valid only in a grid from make_launch_config. */
DEVICE_INLINE int get_global_thread_index()
{
    return (int)(blockIdx.x * BLOCK_THREADS + threadIdx.x);
}

DEVICE_INLINE int get_lane_index()
{
    return (int)(threadIdx.x % WARP_SIZE);
}

/* Returns the index of this thread's warp within its block. */
DEVICE_INLINE int get_warp_index()
{
    return (int)(threadIdx.x / WARP_SIZE);
}

/* These reduce `value` over each group of `lane_count` lanes that are `lane_stride` apart. Both are powers of two. The
 * whole warp must call them, and every lane of a group gets the same result. */
template <typename T>
DEVICE_INLINE T warp_reduce_sum(T value, int lane_count, int lane_stride = 1)
{
    for (int distance = lane_count / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(FULL_WARP_MASK, value, distance * lane_stride);
    return value;
}

DEVICE_INLINE float warp_reduce_max(float value, int lane_count, int lane_stride)
{
    for (int distance = lane_count / 2; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(FULL_WARP_MASK, value, distance * lane_stride));
    return value;
}
