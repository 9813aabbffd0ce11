#include "dut/engine/cuda/graph.cuh"

#include "dut/engine/cuda/kernel.cuh"

#include <assert.h>
#include <initializer_list>
#include <stdlib.h>

/* The graph reports its progress this often, so that a long inference is not mistaken for a hang. */
constexpr size_t OPS_PER_PROGRESS_UPDATE = 16;

static __global__ void progress_kernel(volatile unsigned *progress, unsigned completed_op_count)
{
    if (get_global_thread_index() == 0)
        *progress = completed_op_count;
}

/* Copies the diagnostics and then the output to mapped host memory, and resets the progress. The counts are in 16-byte
 * vectors, with one thread for each. A cudaMemcpyAsync would leave the stream idle for longer than this takes. */
static __global__ void copy_results_kernel(uint4 *results, const uint4 *diagnostics, int diagnostics_count,
                                           const uint4 *output, int total_count, volatile unsigned *progress)
{
    const int i = get_global_thread_index();
    if (i < total_count)
        results[i] = i < diagnostics_count ? diagnostics[i] : output[i - diagnostics_count];
    if (i == 0)
        *progress = 0;
}

bool cuda_get_kernel_architecture(int *architecture, struct error *err)
{
    cudaFuncAttributes attributes;
    if (!CUDA_CALL(err, cudaFuncGetAttributes, &attributes, (const void *)progress_kernel))
        return false;
    *architecture = attributes.ptxVersion;
    return true;
}

/* The sizes, in bytes, within a slot's results. Each part is padded to whole vectors. The alignment of tensors in the
 * arena makes it safe to read that padding. */
struct results_layout {
    size_t output_offset, output_size, total_size;
};

static results_layout get_results_layout(const struct plan *plan)
{
    const size_t output_offset = roundup(plan->diagnostics_size, sizeof(uint4));
    const size_t output_size = plan->has_output_checksums ? 0 : tensor_get_byte_size(plan_get_output(plan));
    return {output_offset, output_size, output_offset + roundup(output_size, sizeof(uint4))};
}

/* A graph has fixed addresses. A whole model always uses the same ones. With output checksums, the output's address
 * depends on the slot, and the input's depends on the batch if that is read in place. */
static int count_graphs(const struct engine *engine)
{
    if (!engine->plan->has_output_checksums)
        return 1;
    return engine->slot_count * (engine->reads_in_place ? engine->batch_count : 1);
}

static int get_graph_index(const struct engine *engine)
{
    const struct inference_request &request = engine->request;
    if (!engine->plan->has_output_checksums)
        return 0;
    return request.slot + (request.reads_in_place ? request.batch_index * engine->slot_count : 0);
}

static bool allocate_mapped_buffer(mapped_buffer *buffer, size_t size, struct error *err)
{
    if (!CUDA_CALL(err, cudaHostAlloc, (void **)&buffer->host_address, size, cudaHostAllocMapped))
        return false;
    memset(buffer->host_address, 0, size);
    return CUDA_CALL(err, cudaHostGetDevicePointer, (void **)&buffer->device_address, buffer->host_address, 0);
}

static bool open_slot(result_slot *slot, const struct plan *plan, struct error *err)
{
    if (!allocate_mapped_buffer(&slot->results, get_results_layout(plan).total_size, err) ||
        !CUDA_CALL(err, cudaEventCreateWithFlags, &slot->results_ready, cudaEventDisableTiming))
        return false;
    return !plan->has_output_checksums ||
           (CUDA_CALL(err, cudaEventCreateWithFlags, &slot->compute_start, cudaEventDefault) &&
            CUDA_CALL(err, cudaEventCreateWithFlags, &slot->compute_end, cudaEventDefault));
}

bool cuda_graph_open(cuda_graph_runner *runner, const struct engine *engine, struct error *err)
{
    assert(engine->slot_count <= ENGINE_MAX_SLOTS);
    const int graph_count = count_graphs(engine);
    runner->graphs = static_cast<cudaGraphExec_t *>(calloc(graph_count, sizeof(cudaGraphExec_t)));
    if (!runner->graphs)
        return cuda_fail(err, "out of host memory for %d CUDA graphs", graph_count);
    runner->graph_count = graph_count;
    for (int slot = 0; slot < engine->slot_count; slot++)
        if (!open_slot(&runner->slots[slot], engine->plan, err))
            return false;
    return allocate_mapped_buffer(&runner->progress, sizeof(unsigned), err);
}

void cuda_graph_close(cuda_graph_runner *runner)
{
    for (int i = 0; i < runner->graph_count; i++)
        if (runner->graphs[i])
            cudaGraphExecDestroy(runner->graphs[i]);
    for (const result_slot &slot : runner->slots) {
        for (cudaEvent_t event : {slot.compute_start, slot.compute_end, slot.results_ready})
            if (event)
                cudaEventDestroy(event);
        cudaFreeHost(slot.results.host_address);
    }
    cudaFreeHost(runner->progress.host_address);
    free(runner->graphs);
}

/* Only an external event becomes a graph node that the host can time. */
static bool enqueue_timing_event(const cuda_queue &queue, cudaEvent_t event)
{
    return CUDA_CALL(queue.err, cudaEventRecordWithFlags, event, queue.stream, cudaEventRecordExternal);
}

static bool enqueue_checks(const cuda_queue &queue, const struct engine *engine)
{
    for (size_t i = 0; i < engine->plan->check_count; i++)
        if (!cuda_enqueue_op(queue, backend_bind_op(engine, &engine->plan->checks[i])))
            return false;
    return true;
}

/* Queues the contents of the graph for engine->request: the operations, with progress updates, and then the checks. */
static bool enqueue_inference(const cuda_graph_runner *runner, const cuda_queue &queue, const struct engine *engine)
{
    const struct plan *plan = engine->plan;
    const result_slot &slot = runner->slots[engine->request.slot];
    const bool is_timed = plan->has_output_checksums;
    auto *progress = reinterpret_cast<unsigned *>(runner->progress.device_address);
    if (is_timed && !enqueue_timing_event(queue, slot.compute_start))
        return false;
    for (size_t op_index = 0; op_index < plan->op_count;) {
        const size_t update_count = op_index / OPS_PER_PROGRESS_UPDATE;
        if (!cuda_enqueue_fused_ops(queue, engine, &op_index))
            return false;
        const bool is_update_due = op_index / OPS_PER_PROGRESS_UPDATE != update_count;
        if (is_update_due && !launch_kernel(queue, progress_kernel, {1, WARP_SIZE}, progress, op_index))
            return false;
    }
    if (is_timed && !enqueue_timing_event(queue, slot.compute_end))
        return false;
    return enqueue_checks(queue, engine);
}

/* Captures the graph for engine->request. It also uploads it, which would otherwise delay the first iteration. */
static bool capture_graph(cuda_graph_runner *runner, const cuda_queue &queue, const struct engine *engine)
{
    if (!CUDA_CALL(queue.err, cudaStreamBeginCapture, queue.stream, cudaStreamCaptureModeThreadLocal))
        return false;
    /* The capture must end even after a failure, whose error then takes precedence. */
    const bool is_queued = enqueue_inference(runner, queue, engine);
    cudaGraph_t graph = nullptr;
    const cudaError_t end_status = cudaStreamEndCapture(queue.stream, &graph);
    cudaGraphExec_t *executable = &runner->graphs[get_graph_index(engine)];
    const bool ok = is_queued && cuda_check_status(end_status, "cudaStreamEndCapture", queue.err) &&
                    CUDA_CALL(queue.err, cudaGraphInstantiateWithFlags, executable, graph, 0) &&
                    CUDA_CALL(queue.err, cudaGraphUpload, *executable, queue.stream);
    if (graph)
        cudaGraphDestroy(graph);
    return ok;
}

/* Whether an earlier operation has the same kind and the same sizes as the one at `op_index`. */
static bool has_equivalent_earlier_op(const struct plan *plan, size_t op_index)
{
    const struct op &op = plan->ops[op_index];
    const auto is_same_size = [plan](tensor_id a, tensor_id b) {
        return plan->tensors[a].element_count == plan->tensors[b].element_count;
    };
    for (size_t i = 0; i < op_index; i++) {
        const struct op &earlier = plan->ops[i];
        if (earlier.kind == op.kind && is_same_size(earlier.input, op.input) &&
            is_same_size(earlier.weight, op.weight) && is_same_size(earlier.output, op.output))
            return true;
    }
    return false;
}

/* Makes the libraries load their kernels and allocate memory, which they must not do during a capture. A model repeats
 * its blocks, so this runs only the first operation of each kind and size, on whatever its input contains. */
static bool enqueue_warm_up(const cuda_queue &queue, const struct engine *engine)
{
    for (size_t op_index = 0; op_index < engine->plan->op_count;) {
        if (has_equivalent_earlier_op(engine->plan, op_index))
            op_index++;
        else if (!cuda_enqueue_fused_ops(queue, engine, &op_index))
            return false;
    }
    return enqueue_checks(queue, engine);
}

bool cuda_graph_capture_all(cuda_graph_runner *runner, const cuda_queue &queue, struct engine *engine)
{
    bool ok = enqueue_warm_up(queue, engine);
    /* Tensor addresses depend on engine->request, so each graph is captured under a request that would select it. */
    const struct inference_request saved_request = engine->request;
    for (int i = 0; ok && i < runner->graph_count; i++) {
        engine->request = {
            .batch_index = i / engine->slot_count,
            .slot = i % engine->slot_count,
            .reads_in_place = engine->reads_in_place,
            .poisons_output = false,
        };
        ok = capture_graph(runner, queue, engine);
    }
    engine->request = saved_request;
    return ok && CUDA_CALL(queue.err, cudaStreamSynchronize, queue.stream);
}

bool cuda_graph_launch(const cuda_graph_runner *runner, const cuda_queue &queue, const struct engine *engine)
{
    const struct plan *plan = engine->plan;
    const result_slot &slot = runner->slots[engine->request.slot];
    const results_layout layout = get_results_layout(plan);
    void *output = backend_get_address(engine, plan->output);
    /* 0xff bytes are NaNs, so results that never arrive cannot be mistaken for an earlier iteration's correct ones. */
    memset(slot.results.host_address, 0xff, layout.total_size);
    if (engine->request.poisons_output &&
        !CUDA_CALL(queue.err, cudaMemsetAsync, output, 0xff, backend_get_poison_size(plan), queue.stream))
        return false;
    if (!CUDA_CALL(queue.err, cudaGraphLaunch, runner->graphs[get_graph_index(engine)], queue.stream))
        return false;

    const int diagnostics_count = (int)(layout.output_offset / sizeof(uint4));
    const int total_count = (int)(layout.total_size / sizeof(uint4));
    return launch_kernel(queue, copy_results_kernel, make_launch_config(total_count),
                         (uint4 *)slot.results.device_address, (const uint4 *)engine->arena[ARENA_ACTIVATIONS],
                         diagnostics_count, (const uint4 *)output, total_count,
                         (unsigned *)runner->progress.device_address) &&
           CUDA_CALL(queue.err, cudaEventRecordWithFlags, slot.results_ready, queue.stream, cudaEventRecordDefault);
}

/* Busy-waits for `event`, so that progress can be reported meanwhile. Returns the event's status. */
static cudaError_t poll_event(const cuda_graph_runner *runner, cudaEvent_t event, engine_progress_callback *on_progress,
                              void *context)
{
    const volatile unsigned *progress = reinterpret_cast<unsigned *>(runner->progress.host_address);
    unsigned reported_count = 0;
    for (;;) {
        const cudaError_t status = cudaEventQuery(event);
        if (status != cudaErrorNotReady)
            return status;
        const unsigned completed_count = *progress;
        if (completed_count != reported_count)
            on_progress(context, completed_count);
        reported_count = completed_count;
    }
}

bool cuda_graph_wait(const cuda_graph_runner *runner, struct engine *engine, void *output,
                     engine_progress_callback *on_progress, void *context, struct error *err)
{
    const struct plan *plan = engine->plan;
    const result_slot &slot = runner->slots[engine->request.slot];
    if (!cuda_check_status(poll_event(runner, slot.results_ready, on_progress, context), "the inference", err))
        return false;
    float compute_ms = 0;
    if (plan->has_output_checksums &&
        !CUDA_CALL(err, cudaEventElapsedTime, &compute_ms, slot.compute_start, slot.compute_end))
        return false;
    engine->compute_ns = (int64_t)(compute_ms * 1e6);
    const results_layout layout = get_results_layout(plan);
    memcpy(backend_rotate_diagnostics(engine), slot.results.host_address, plan->diagnostics_size);
    if (output)
        memcpy(output, slot.results.host_address + layout.output_offset, layout.output_size);
    return true;
}
