/* The CUDA plugin's struct backend: the device, its memory, and copies. graph.cu runs whole inferences.
 *
 * All computation is on one stream, with one fixed cuBLAS workspace and without atomics in cuBLAS. Those are the
 * conditions under which cuBLAS gives the same bits in every run. */
#include "dut/engine/cuda/graph.cuh"

extern "C" {
#include "dut/engine/checksum.h"
}

#include <initializer_list>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* Increase this when a change alters any output bit. Older bundles are then rejected, instead of reporting SDCs. */
constexpr int CUDA_BACKEND_REVISION = 3;
constexpr size_t CUBLAS_WORKSPACE_SIZE = 32 << 20;

struct backend_state {
    cuda_queue queue;
    cudaStream_t copy_stream; /* For COPY_TO_HOST_CONCURRENT. */
    void *cublas_workspace;
    uint64_t *arena_checksums; /* Device memory, with space for the checksums of the weights or of the inputs. */
    cuda_graph_runner runner;
};

static backend_state *get_state(const struct engine *engine)
{
    return static_cast<backend_state *>(engine->backend_state);
}

/* Returns a copy of the queue that reports to `err`. */
static cuda_queue get_queue(const struct engine *engine, struct error *err)
{
    cuda_queue queue = get_state(engine)->queue;
    queue.err = err;
    return queue;
}

static int get_min_compute_capability(enum precision precision)
{
    switch (precision) {
    case PRECISION_FP16:
        return 53;
    case PRECISION_TF32:
    case PRECISION_BF16:
        return 80;
    case PRECISION_FP32:
        break;
    }
    return 0;
}

/* Fails if the GPU cannot compute in `precision`. cuBLAS would silently use fp32 in place of TF32. */
static bool check_precision(enum precision precision, int compute_capability, const char *device, struct error *err)
{
    const char *tf32_override = getenv("NVIDIA_TF32_OVERRIDE");
    if (precision == PRECISION_TF32 && tf32_override && strcmp(tf32_override, "0") == 0)
        return cuda_fail(err, "NVIDIA_TF32_OVERRIDE=0 makes cuBLAS compute precision tf32 as fp32; unset the variable");
    const int min_capability = get_min_compute_capability(precision);
    if (compute_capability < min_capability)
        return cuda_fail(err, "%s has no %s, which needs sm_%d or later; use --precision fp32", device,
                         precision_names[precision], min_capability);
    return true;
}

/* Bundles store `device` and `libraries`, and are compared by them, so their format must not change. */
static bool identify_device(struct engine_identity *identity, cuda_queue *queue, struct error *err)
{
    cudaDeviceProp properties;
    int runtime_version, cublas_version;
    if (!CUDA_CALL(err, cudaGetDeviceProperties, &properties, 0) ||
        !CUDA_CALL(err, cudaRuntimeGetVersion, &runtime_version) ||
        !CUDA_CALL(err, cublasGetVersion, queue->cublas, &cublas_version) ||
        !cuda_get_kernel_architecture(&queue->kernel_architecture, err))
        return false;
    snprintf(identity->device, sizeof identity->device, "%s (sm_%d%d, %d multiprocessors)", properties.name,
             properties.major, properties.minor, properties.multiProcessorCount);
    snprintf(identity->libraries, sizeof identity->libraries, "engine %d for sm_%d, CUDA %d.%d, cuBLAS %d",
             CUDA_BACKEND_REVISION, queue->kernel_architecture, runtime_version / 1000, runtime_version % 1000 / 10,
             cublas_version);
    identity->ecc = properties.ECCEnabled ? "on" : "off";
    return check_precision(queue->precision, 10 * properties.major + properties.minor, identity->device, err);
}

static bool allocate_device_memory(struct engine *engine, struct error *err)
{
    backend_state *state = get_state(engine);
    const struct plan *plan = engine->plan;
    for (int i = 0; i < ARENA_COUNT; i++)
        if (!CUDA_CALL(err, cudaMalloc, (void **)&engine->arena[i], engine->arena_size[i]))
            return false;

    size_t scratch_sizes[SCRATCH_COUNT] = {};
    for (size_t i = 0; i < plan->op_count; i++)
        if (plan->ops[i].kind == OP_LINEAR)
            cuda_update_scratch_sizes(plan, &plan->ops[i], scratch_sizes);
    for (int i = 0; i < SCRATCH_COUNT; i++)
        if (scratch_sizes[i] && !CUDA_CALL(err, cudaMalloc, &state->queue.scratch[i], scratch_sizes[i]))
            return false;

    const size_t max_checksummed_size = MAX(engine->arena_size[ARENA_WEIGHTS], engine->arena_size[ARENA_INPUTS]);
    const size_t checksums_size = howmany(max_checksummed_size, CHECKSUM_CHUNK_SIZE) * sizeof(uint64_t);
    return CUDA_CALL(err, cudaMalloc, &state->cublas_workspace, CUBLAS_WORKSPACE_SIZE) &&
           CUDA_CALL(err, cudaMalloc, (void **)&state->arena_checksums, checksums_size);
}

static bool create_streams_and_cublas(backend_state *state, struct error *err)
{
    cuda_queue *queue = &state->queue;
    /* cublasSetStream resets the workspace, so cublasSetWorkspace must follow it. */
    return CUDA_CALL(err, cudaStreamCreateWithFlags, &queue->stream, cudaStreamNonBlocking) &&
           CUDA_CALL(err, cudaStreamCreateWithFlags, &state->copy_stream, cudaStreamNonBlocking) &&
           CUDA_CALL(err, cublasCreate, &queue->cublas) &&
           CUDA_CALL(err, cublasSetStream, queue->cublas, queue->stream) &&
           CUDA_CALL(err, cublasSetWorkspace, queue->cublas, state->cublas_workspace, CUBLAS_WORKSPACE_SIZE) &&
           CUDA_CALL(err, cublasSetAtomicsMode, queue->cublas, CUBLAS_ATOMICS_NOT_ALLOWED);
}

static bool open_backend(struct engine *engine, struct error *err)
{
    auto *state = static_cast<backend_state *>(calloc(1, sizeof(backend_state)));
    if (!state)
        return cuda_fail(err, "out of host memory for the state of the CUDA backend");
    engine->backend_state = state;
    state->queue.precision = engine->plan->precision;
    /* Without this, CUDA 12.0 and 12.1 load every cuBLAS kernel at start-up. Later versions default to it. */
    setenv("CUDA_MODULE_LOADING", "LAZY", 0);
    return cuda_check_status(cudaSetDevice(0), "no GPU can be used: cudaSetDevice", err) &&
           allocate_device_memory(engine, err) && cuda_graph_open(&state->runner, engine, err) &&
           create_streams_and_cublas(state, err) && identify_device(&engine->identity, &state->queue, err);
}

static void close_backend(struct engine *engine)
{
    backend_state *state = get_state(engine);
    if (!state)
        return;
    /* cudaFree waits for any running inference, so it comes first. */
    for (char *arena : engine->arena)
        cudaFree(arena);
    for (void *scratch : state->queue.scratch)
        cudaFree(scratch);
    cuda_graph_close(&state->runner);
    if (state->queue.cublas)
        cublasDestroy(state->queue.cublas);
    for (cudaStream_t stream : {state->queue.stream, state->copy_stream})
        if (stream)
            cudaStreamDestroy(stream);
    cudaFree(state->arena_checksums);
    cudaFree(state->cublas_workspace);
    free(state);
}

static cudaMemcpyKind get_memcpy_kind(enum copy_direction direction)
{
    switch (direction) {
    case COPY_TO_DEVICE:
        return cudaMemcpyHostToDevice;
    case COPY_WITHIN_DEVICE:
        return cudaMemcpyDeviceToDevice;
    case COPY_TO_HOST:
    case COPY_TO_HOST_CONCURRENT:
        break;
    }
    return cudaMemcpyDeviceToHost;
}

static bool copy_memory(struct engine *engine, void *destination, const void *source, size_t size,
                        enum copy_direction direction, struct error *err)
{
    const backend_state *state = get_state(engine);
    cudaStream_t stream = direction == COPY_TO_HOST_CONCURRENT ? state->copy_stream : state->queue.stream;
    if (!CUDA_CALL(err, cudaMemcpyAsync, destination, source, size, get_memcpy_kind(direction), stream))
        return false;
    return direction == COPY_WITHIN_DEVICE || CUDA_CALL(err, cudaStreamSynchronize, stream);
}

static bool checksum_arena(struct engine *engine, enum arena arena, uint64_t *checksums, struct error *err)
{
    const size_t size = engine->arena_size[arena], chunk_count = howmany(size, CHECKSUM_CHUNK_SIZE);
    uint64_t *device_checksums = get_state(engine)->arena_checksums;
    return cuda_enqueue_arena_checksums(get_queue(engine, err), device_checksums, engine->arena[arena], size) &&
           copy_memory(engine, checksums, device_checksums, chunk_count * sizeof *checksums, COPY_TO_HOST, err);
}

static bool run_op(struct engine *engine, const struct op *op, struct error *err)
{
    const cuda_queue queue = get_queue(engine, err);
    return cuda_enqueue_op(queue, backend_bind_op(engine, op)) && CUDA_CALL(err, cudaStreamSynchronize, queue.stream);
}

static bool prepare_inference(struct engine *engine, struct error *err)
{
    return cuda_graph_capture_all(&get_state(engine)->runner, get_queue(engine, err), engine);
}

static bool launch_inference(struct engine *engine, struct error *err)
{
    return cuda_graph_launch(&get_state(engine)->runner, get_queue(engine, err), engine);
}

static bool wait_for_inference(struct engine *engine, void *output, engine_progress_callback *on_progress,
                               void *context, struct error *err)
{
    return cuda_graph_wait(&get_state(engine)->runner, engine, output, on_progress, context, err);
}

/* The plugin's entry point. backend_load looks it up by name. */
extern "C" __attribute__((visibility("default"))) const struct backend cuda_backend = {
    .interface_version = BACKEND_INTERFACE_VERSION,
    .open = open_backend,
    .close = close_backend,
    .copy = copy_memory,
    .checksum = checksum_arena,
    .run_op = run_op,
    .prepare = prepare_inference,
    .run = wait_for_inference,
    .launch = launch_inference,
};
