/* Emulates the part of the CUDA runtime that the backend uses, so that the backend's real sources run on a CPU.
 *
 * It is stricter than a GPU. Queued work runs only when the host waits for it. New memory contains NaNs. Under ASan,
 * the host cannot access device memory. A kernel aborts the process if it is given a host pointer, or if a warp
 * diverges at a shuffle. It shows nothing about speed, and little about data races. It is single-threaded. faults.h
 * lists the failures that a test can inject. */
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <type_traits>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static /* Blocks run sequentially, so they can use the same memory. */

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x_ = 1, unsigned y_ = 1, unsigned z_ = 1) noexcept : x(x_), y(y_), z(z_)
    {
    }
};
extern dim3 threadIdx, blockIdx, blockDim;

/* With these alignments, UBSan rejects a misaligned vector access, as a GPU does. */
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

struct alignas(16) float4 {
    float x, y, z, w;
};

enum cudaError_t : int {
    cudaSuccess = 0,
    cudaErrorMemoryAllocation = 2,
    cudaErrorNoDevice = 100,
    cudaErrorNotReady = 600,
    cudaErrorIllegalAddress = 700,
    cudaErrorMisalignedAddress = 716,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal = 1 };
enum { cudaHostAllocDefault = 0, cudaStreamNonBlocking = 1, cudaHostAllocMapped = 2 };
enum { cudaEventDefault = 0, cudaEventDisableTiming = 2, cudaEventRecordDefault = 0, cudaEventRecordExternal = 1 };

struct cudaFuncAttributes {
    int ptxVersion;
};

struct cudaDeviceProp {
    char name[256];
    int major, minor, multiProcessorCount, ECCEnabled;
};

using cudaStream_t = struct emulated_stream *;
using cudaEvent_t = struct emulated_event *;
using cudaGraph_t = struct emulated_graph *;
using cudaGraphExec_t = struct emulated_graph *;

const char *cudaGetErrorName(cudaError_t code);
const char *cudaGetErrorString(cudaError_t code);
cudaError_t cudaGetLastError();
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *kernel);
cudaError_t cudaRuntimeGetVersion(int *version);

cudaError_t cudaMalloc(void **pointer, size_t size);
cudaError_t cudaFree(void *pointer);
cudaError_t cudaHostAlloc(void **pointer, size_t size, unsigned flags);
cudaError_t cudaFreeHost(void *pointer);
cudaError_t cudaHostGetDevicePointer(void **device, void *host, unsigned flags);
cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaMemsetAsync(void *destination, int byte, size_t size, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags);
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end);

void __syncthreads();

/* Threads are cooperative fibers, so a plain addition is atomic. */
inline unsigned atomicAdd(unsigned *sum, unsigned addend)
{
    const unsigned previous = *sum;
    *sum += addend;
    return previous;
}

inline float __uint_as_float(unsigned bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned __float_as_uint(float value)
{
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

namespace emulator
{
/* Appends `work` to the graph that is being captured, or else to `stream`. `call` names the API function. */
cudaError_t enqueue_work(const char *call, cudaStream_t stream, std::function<void()> work);
/* Runs `kernel` once for each thread of each block, with threadIdx, blockIdx and blockDim set. */
void run_grid(dim3 grid, dim3 block, const std::function<void()> &kernel);
/* Implements a warp-wide instruction, given the operands of all 32 lanes. */
using warp_instruction = void(void *const operands[32]);
/* Suspends this thread until its whole warp has reached `instruction`, which then runs once. */
void execute_warp_instruction(warp_instruction *instruction, void *operands);
uint64_t shuffle_bits(unsigned mask, uint64_t bits, unsigned source_lane);
/* Aborts unless these bytes are in device memory or in mapped host memory. */
void require_on_device(const volatile void *pointer, size_t size);

/* Copies a kernel argument. A pointer must be null, or accessible to the device. */
template <typename T>
T read_kernel_argument(void *address)
{
    T value = *static_cast<T *>(address);
    if constexpr (std::is_pointer_v<T>)
        if (value)
            require_on_device(value, 1);
    return value;
}
} // namespace emulator

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void **arguments,
                             size_t /* shared */, cudaStream_t stream)
{
    auto take_next_address = [&] { return *arguments++; };
    std::tuple<Parameters...> argument_values{emulator::read_kernel_argument<Parameters>(take_next_address())...};
    return emulator::enqueue_work("cudaLaunchKernel", stream, [=] {
        emulator::run_grid(grid, block, [&] { std::apply(kernel, argument_values); });
    });
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source_lane)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = emulator::shuffle_bits(mask, bits, source_lane);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask)
{
    return __shfl_sync(mask, value, (int)(threadIdx.x % 32) ^ lane_mask);
}
