/* Runs whole inferences as CUDA graphs, and pipelines them: the next inference is queued while the host still waits for
 * the current one, and each returns its results through its own slot of mapped host memory.
 *
 * A cuda_graph_runner owns its graphs, events and mapped memory. The engine's thread makes all calls. A function that
 * returns false has set the queue's `err`. */
#pragma once

#include "dut/engine/cuda/cuda.cuh"

/* Page-locked host memory that kernels can write. */
struct mapped_buffer {
    char *host_address, *device_address;
};

/* The results of one inference. */
struct result_slot {
    mapped_buffer results;                  /* The diagnostics, and then the output unless it has checksums. */
    cudaEvent_t compute_start, compute_end; /* Around the operations, if the plan has output checksums. */
    cudaEvent_t results_ready;
};

struct cuda_graph_runner {
    cudaGraphExec_t *graphs;
    int graph_count;
    mapped_buffer progress; /* An unsigned count of the operations that the running graph has completed. */
    result_slot slots[ENGINE_MAX_SLOTS];
};

/* `runner` must be zeroed. Call cuda_graph_close even if this fails. */
bool cuda_graph_open(cuda_graph_runner *runner, const struct engine *engine, struct error *err);
/* Accepts a zeroed runner. No inference may be running. */
void cuda_graph_close(cuda_graph_runner *runner);
/* Captures and uploads every graph. It first runs some of the plan's operations, which overwrites activations. */
bool cuda_graph_capture_all(cuda_graph_runner *runner, const cuda_queue &queue, struct engine *engine);
/* Queues engine->request, and returns without waiting. */
bool cuda_graph_launch(const cuda_graph_runner *runner, const cuda_queue &queue, const struct engine *engine);
/* Polls until engine->request has finished, and copies its results, as the `run` of struct backend specifies. */
bool cuda_graph_wait(const cuda_graph_runner *runner, struct engine *engine, void *output,
                     engine_progress_callback *on_progress, void *context, struct error *err);

/* Sets `architecture` to that of the code that the driver selected for this plugin's kernels, such as 80. */
bool cuda_get_kernel_architecture(int *architecture, struct error *err);
