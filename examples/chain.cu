/* A CUDA benchmark that reports to beamrig. Each thread computes a long chain of dependent integer multiplications, and
 * every iteration must give the same results as the first.
 *
 *     nvcc chain.cu $(pkg-config --cflags --libs beamrig) -o chain && ./chain 100
 */
#include <beamrig.h>
#include <cuda_runtime.h>
#include <stdlib.h>

constexpr int BLOCK_COUNT = 16;
constexpr int BLOCK_THREADS = 256;
constexpr int VALUE_COUNT = BLOCK_COUNT * BLOCK_THREADS;
constexpr int CHAIN_LENGTH = 4096;

static unsigned inputs[VALUE_COUNT], golden[VALUE_COUNT], output[VALUE_COUNT];
static struct beamrig *rig;

__global__ void chain_kernel(unsigned *values)
{
    const unsigned index = blockIdx.x * BLOCK_THREADS + threadIdx.x;
    unsigned value = values[index] + index;
    for (int step = 0; step < CHAIN_LENGTH; step++)
        value = (value ^ value >> 15) * 2654435761U + 1;
    values[index] = value;
}

/* Reports a CUDA error to beamrig, which records it as a DUE, and exits. */
static void check_status(cudaError_t status)
{
    if (status != cudaSuccess) {
        beamrig_fatal(rig, cudaGetErrorString(status));
        exit(1);
    }
}

static void run_chains(unsigned *results, unsigned *device_values, cudaStream_t stream)
{
    check_status(cudaMemcpyAsync(device_values, inputs, sizeof inputs, cudaMemcpyHostToDevice, stream));
#ifdef __CUDACC__
    chain_kernel<<<BLOCK_COUNT, BLOCK_THREADS, 0, stream>>>(device_values);
    check_status(cudaGetLastError());
#else /* beamrig's tests compile this file as standard C++, for the CUDA emulator. */
    void *arguments[] = {&device_values};
    check_status(cudaLaunchKernel(chain_kernel, BLOCK_COUNT, BLOCK_THREADS, arguments, 0, stream));
#endif
    check_status(cudaMemcpyAsync(results, device_values, sizeof inputs, cudaMemcpyDeviceToHost, stream));
    check_status(cudaStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
    /* Without an argument, it runs until it is stopped. */
    const long iteration_count = argc > 1 ? strtol(argv[1], nullptr, 10) : -1;
    unsigned *device_values;
    cudaStream_t stream;
    rig = beamrig_open("algorithm=chain threads=4096 links=4096");
    check_status(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_status(cudaMalloc((void **)&device_values, sizeof inputs));
    run_chains(golden, device_values, stream);
    for (long i = 0; i != iteration_count; i++) {
        beamrig_begin_iteration(rig);
        run_chains(output, device_values, stream);
        beamrig_end_iteration(rig);

        size_t wrong_count = 0;
        for (size_t index = 0; index < VALUE_COUNT; index++)
            wrong_count += output[index] != golden[index];
        if (wrong_count)
            beamrig_sdc(rig, BEAMRIG_UNJUDGED, wrong_count, "chains with a wrong result", output, sizeof output);
    }
    beamrig_close(rig);
    cudaFree(device_values);
    cudaStreamDestroy(stream);
    return 0;
}
