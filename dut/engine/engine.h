/* Runs a plan on a device, through a backend. The same plan, weights and input always give the same output bits.
 *
 * An engine borrows its plan and its backend, and owns the device memory; engine_close releases that. Only one thread
 * at a time may use an engine. A function that returns false has set `err`. A device failure is such an error, and
 * never ends the process, because it is a measurement. */
#pragma once

#include "dut/engine/engine_state.h"

/* Allocates the arenas of `plan`, whose memory must have been assigned, with space for `batch_count` input batches.
 * `thread_count` applies to the CPU backend, where 0 selects one thread for each core. Call engine_close even if this
 * fails. */
bool engine_open(struct engine *engine, const struct plan *plan, const struct backend *backend, int thread_count,
                 int batch_count, struct error *err);
/* Accepts a zeroed engine, and leaves the engine zeroed. */
void engine_close(struct engine *engine);

/* These copy `size` bytes between the host and an arena, after any pending inference. The range must be in bounds. */
bool engine_write_arena(struct engine *engine, enum arena arena, size_t offset, const void *bytes, size_t size,
                        struct error *err);
bool engine_read_arena(struct engine *engine, enum arena arena, size_t offset, void *bytes, size_t size,
                       struct error *err);
/* Computes one checksum for each CHECKSUM_CHUNK_SIZE bytes of the weights or the inputs, on the device. */
bool engine_checksum_arena(struct engine *engine, enum arena arena, uint64_t *checksums, struct error *err);

/* Call this once, after writing the weights and before running a whole inference. On a GPU it captures the graphs. */
bool engine_prepare_inference(struct engine *engine, struct error *err);

/* Runs one whole inference. Copies the output, in its dtype, to `output`, unless the plan has output checksums: the
 * output then stays on the device. `on_progress` may be nullptr. */
bool engine_run_inference(struct engine *engine, int batch_index, void *output, engine_progress_callback *on_progress,
                          void *context, struct error *err);
/* As engine_run_inference, but a pipelining backend first launches `next_batch_index` too, unless that is
 * ENGINE_NO_BATCH, so that the device does not idle while the caller checks the output. While that inference is
 * pending, the next one to be run must have the same batch index. */
bool engine_run_pipelined(struct engine *engine, int batch_index, int next_batch_index, void *output,
                          engine_progress_callback *on_progress, void *context, struct error *err);
/* Waits for any pending inference and discards its result. Each slot is poisoned before its next use. */
bool engine_drain_pipeline(struct engine *engine, engine_progress_callback *on_progress, void *context,
                           struct error *err);
/* Copies the last inference's output, in its dtype, without waiting for a pending inference. That is safe only if the
 * plan has output checksums, because only then does each slot have its own output. */
bool engine_read_output(struct engine *engine, void *output, struct error *err);

static inline bool engine_has_pending_inference(const struct engine *engine)
{
    return engine->pending_request.batch_index != ENGINE_NO_BATCH;
}

/* A pass that reads or changes activations runs an inference stepwise: engine_select_batch, then each operation, then
 * engine_finish_inference. The output has the same bits as that of a whole inference. */

/* Copies a batch to the plan's input tensor. */
bool engine_select_batch(struct engine *engine, int batch_index, struct error *err);
/* Runs `op` and waits for it. It may be a modified copy of one of the plan's operations. */
bool engine_run_op(struct engine *engine, const struct op *op, struct error *err);
/* Runs the plan's operations in the range [first_op, end_op). */
bool engine_run_ops(struct engine *engine, size_t first_op, size_t end_op, struct error *err);
/* Runs the plan's checks, fetches the diagnostics, and copies the output as engine_run_inference does. */
bool engine_finish_inference(struct engine *engine, void *output, struct error *err);

/* Returns how many values `clamp` replaced in the last inference. */
static inline uint32_t engine_get_clamp_count(const struct engine *engine, const struct clamp *clamp)
{
    if (!clamp->column_count)
        return 0;
    return engine->diagnostics[clamp->counter_index] - engine->previous_counters[clamp->counter_index];
}

/* Returns the host copy of plan->output_checksums or plan->guard_checksums. The next inference overwrites it. */
static inline const void *engine_get_checksums(const struct engine *engine, tensor_id checksums)
{
    return (const char *)engine->diagnostics + engine->plan->tensors[checksums].offset;
}

/* These copy a whole tensor, in its dtype. */
bool engine_read_tensor(struct engine *engine, const struct tensor *tensor, void *bytes, struct error *err);
bool engine_write_tensor(struct engine *engine, const struct tensor *tensor, const void *bytes, struct error *err);
/* These copy a whole tensor, and convert it to or from fp32. */
bool engine_read_values(struct engine *engine, const struct tensor *tensor, float *values, struct error *err);
bool engine_write_values(struct engine *engine, const struct tensor *tensor, const float *values, struct error *err);
/* Converts `values` to the input's dtype, and stores them as one batch of the inputs arena. */
bool engine_write_input(struct engine *engine, int batch_index, const float *values, struct error *err);
