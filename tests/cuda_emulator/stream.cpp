/* Streams, graphs and events. A stream or a graph is a queue of closures, which run when the host waits or polls. */
#include "faults.h"

#include <chrono>
#include <deque>
#include <unistd.h>

using namespace emulator;

struct emulated_graph {
    std::deque<std::function<void()>> work;
};

struct emulated_stream : emulated_graph {
};

static cudaGraph_t capturing_graph;

bool emulator::is_capturing()
{
    return capturing_graph != nullptr;
}

cudaError_t emulator::enqueue_work(const char *call, cudaStream_t stream, std::function<void()> work)
{
    require_condition(stream, "work was queued on the default stream");
    if (const cudaError_t error = begin_call(call))
        return error;
    (capturing_graph ? capturing_graph : stream)->work.push_back(std::move(work));
    return cudaSuccess;
}

/* Runs at most one queued item, and returns whether the stream is then empty. */
static bool run_next_work_item(cudaStream_t stream)
{
    require_condition(!capturing_graph, "the host waited for a stream during a graph capture");
    if (is_hung()) {
        usleep(1000);
        return false;
    }
    if (!stream->work.empty()) {
        const device_access access;
        stream->work.front()();
        stream->work.pop_front();
    }
    return stream->work.empty();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    const cudaError_t error = begin_call(__func__);
    while (!error && !run_next_work_item(stream))
        continue;
    return error;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned /* flags */)
{
    const cudaError_t error = begin_call(__func__);
    if (!error)
        *stream = new emulated_stream;
    return error;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t /* stream */, cudaStreamCaptureMode /* mode */)
{
    require_condition(!capturing_graph, "cudaStreamBeginCapture was called during a graph capture");
    const cudaError_t error = begin_call(__func__);
    if (!error)
        capturing_graph = new emulated_graph;
    return error;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /* stream */, cudaGraph_t *graph)
{
    require_condition(capturing_graph, "cudaStreamEndCapture was called without a graph capture");
    const cudaError_t error = begin_call(__func__);
    if (error)
        delete capturing_graph;
    *graph = error ? nullptr : capturing_graph;
    capturing_graph = nullptr;
    return error;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long /* flags */)
{
    const cudaError_t error = begin_call(__func__);
    if (!error)
        *executable = new emulated_graph(*graph);
    return error;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream)
{
    require_condition(executable && stream && !capturing_graph,
                      "cudaGraphUpload needs an instantiated graph, a stream, and no capture in progress");
    return begin_call(__func__);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    const cudaError_t error = begin_call(__func__);
    if (!error)
        stream->work.insert(stream->work.end(), executable->work.begin(), executable->work.end());
    return error;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    return cudaGraphDestroy(executable);
}

struct emulated_event {
    bool has_timing;
    std::chrono::steady_clock::time_point time;
    cudaStream_t pending_stream; /* The stream in which it has been recorded, until it completes. */
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    const cudaError_t error = begin_call(__func__);
    if (!error)
        *event = new emulated_event{!(flags & cudaEventDisableTiming), {}, nullptr};
    return error;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    require_condition(is_capturing() == (flags == cudaEventRecordExternal),
                      "cudaEventRecordExternal must be used during a graph capture, and only then");
    require_condition(!event->pending_stream, "an event was recorded again before it completed");
    event->pending_stream = is_capturing() ? nullptr : stream;
    return enqueue_work(__func__, stream,
                        [=] { *event = {event->has_timing, std::chrono::steady_clock::now(), nullptr}; });
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    if (const cudaError_t error = begin_call(__func__))
        return error;
    if (cudaStream_t stream = event->pending_stream)
        while (!run_next_work_item(stream) && !is_hung() && is_variable_set_to("CUDA_EMULATOR_HOST", "late"))
            continue;
    return event->pending_stream ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    require_condition(start->has_timing && end->has_timing,
                      "cudaEventElapsedTime was called on an event with cudaEventDisableTiming");
    require_condition(start->time.time_since_epoch().count() && end->time >= start->time,
                      "cudaEventElapsedTime was called before both events completed");
    *ms = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return begin_call(__func__);
}
