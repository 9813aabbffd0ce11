#include "dut/engine/engine.h"

#include "common/base/memory.h"
#include "dut/engine/backend.h"

#include <assert.h>

/* A GPU needs a separate graph for each batch that it reads in place. */
constexpr int MAX_IN_PLACE_BATCHES = 64;

static bool is_pipelined(const struct engine *engine)
{
    return engine->backend->launch != nullptr;
}

static void invalidate_slots(struct engine *engine)
{
    for (int slot = 0; slot < ENGINE_MAX_SLOTS; slot++)
        engine->slot_batches[slot] = ENGINE_NO_BATCH;
}

/* Copying the input is negligible beside a whole model, but not beside a single kernel, whose plan is the kind that has
 * output checksums. On a GPU, each batch must be as aligned as the plan's input tensor. Otherwise cuBLAS might select
 * another algorithm, with other output bits, than it does for a stepwise inference. */
static bool should_read_in_place(const struct engine *engine)
{
    if (!engine->plan->has_output_checksums)
        return false;
    const bool are_batches_aligned = tensor_get_byte_size(plan_get_input(engine->plan)) % PLAN_ALIGNMENT == 0;
    return !is_pipelined(engine) || (engine->batch_count <= MAX_IN_PLACE_BATCHES && are_batches_aligned);
}

static int choose_slot_count(const struct engine *engine)
{
    if (!is_pipelined(engine))
        return 1;
    /* With two batches and two slots, a slot would always get the same batch, so a stale output would be correct. */
    return engine->plan->has_output_checksums && engine->batch_count == 2 ? 3 : 2;
}

bool engine_open(struct engine *engine, const struct plan *plan, const struct backend *backend, int thread_count,
                 int batch_count, struct error *err)
{
    assert(backend && thread_count >= 0 && batch_count > 0);
    const size_t inputs_size = batch_count * tensor_get_byte_size(plan_get_input(plan));
    *engine = (struct engine){
        .plan = plan,
        .backend = backend,
        .thread_count = thread_count,
        .batch_count = batch_count,
        .pending_request = {.batch_index = ENGINE_NO_BATCH},
        .arena_size = {[ARENA_WEIGHTS] = plan->weights_size,
                       [ARENA_INPUTS] = roundup(inputs_size, sizeof(uint32_t)),
                       [ARENA_ACTIVATIONS] = plan->activations_size},
        /* The extra byte avoids an empty allocation. */
        .diagnostics = memory_allocate_zeroed(1, plan->diagnostics_size + 1),
        .previous_counters = memory_allocate_zeroed(1, plan->diagnostics_size + 1),
    };
    engine->reads_in_place = should_read_in_place(engine);
    engine->slot_count = choose_slot_count(engine);
    if (plan->has_output_checksums)
        engine->arena_size[ARENA_ACTIVATIONS] +=
            (engine->slot_count - 1) * tensor_get_aligned_size(plan_get_output(plan));
    invalidate_slots(engine);
    if (!backend->open(engine, err))
        return false;
    /* This zeroes the clamp counters on the device. */
    return !plan->diagnostics_size ||
           engine_write_arena(engine, ARENA_ACTIVATIONS, 0, engine->diagnostics, plan->diagnostics_size, err);
}

void engine_close(struct engine *engine)
{
    if (engine->backend)
        engine->backend->close(engine);
    free(engine->diagnostics);
    free(engine->previous_counters);
    *engine = (struct engine){};
}

bool engine_write_arena(struct engine *engine, enum arena arena, size_t offset, const void *bytes, size_t size,
                        struct error *err)
{
    assert(arena != ARENA_NONE);
    return engine->backend->copy(engine, engine->arena[arena] + offset, bytes, size, COPY_TO_DEVICE, err);
}

bool engine_read_arena(struct engine *engine, enum arena arena, size_t offset, void *bytes, size_t size,
                       struct error *err)
{
    assert(arena != ARENA_NONE);
    return engine->backend->copy(engine, bytes, engine->arena[arena] + offset, size, COPY_TO_HOST, err);
}

bool engine_checksum_arena(struct engine *engine, enum arena arena, uint64_t *checksums, struct error *err)
{
    assert(arena == ARENA_WEIGHTS || arena == ARENA_INPUTS);
    return engine->backend->checksum(engine, arena, checksums, err);
}

static bool fetch_diagnostics(struct engine *engine, struct error *err)
{
    const size_t size = engine->plan->diagnostics_size;
    return !size || engine_read_arena(engine, ARENA_ACTIVATIONS, 0, backend_rotate_diagnostics(engine), size, err);
}

bool engine_prepare_inference(struct engine *engine, struct error *err)
{
    if (!engine->backend->prepare)
        return true;
    /* Preparation may increment the clamp counters. Fetching them keeps that out of the first inference's counts. */
    return engine_select_batch(engine, 0, err) && engine->backend->prepare(engine, err) &&
           fetch_diagnostics(engine, err);
}

/* Copies the batch of engine->request from the inputs arena to the plan's input tensor. */
static bool copy_input(struct engine *engine, struct error *err)
{
    const size_t size = tensor_get_byte_size(plan_get_input(engine->plan));
    const char *batch = engine->arena[ARENA_INPUTS] + engine->request.batch_index * size;
    void *input = backend_get_address(engine, engine->plan->input);
    return engine->backend->copy(engine, input, batch, size, COPY_WITHIN_DEVICE, err);
}

bool engine_select_batch(struct engine *engine, int batch_index, struct error *err)
{
    assert(batch_index >= 0 && batch_index < engine->batch_count);
    invalidate_slots(engine);
    engine->request = (struct inference_request){.batch_index = batch_index};
    return copy_input(engine, err);
}

bool engine_run_op(struct engine *engine, const struct op *op, struct error *err)
{
    return engine->backend->run_op(engine, op, err);
}

bool engine_run_ops(struct engine *engine, size_t first_op, size_t end_op, struct error *err)
{
    assert(end_op <= engine->plan->op_count);
    for (size_t op_index = first_op; op_index < end_op; op_index++)
        if (!engine_run_op(engine, &engine->plan->ops[op_index], err))
            return false;
    return true;
}

/* A 16-bit output can end in the middle of the last word that its checksums cover. This gives the rest of that word the
 * value that poisoning gives it, so that stepwise and whole inferences have the same checksums. */
static bool poison_output_padding(struct engine *engine, struct error *err)
{
    const struct tensor *output = plan_get_output(engine->plan);
    const size_t size = tensor_get_byte_size(output), poison_size = backend_get_poison_size(engine->plan);
    const uint32_t poison = UINT32_MAX;
    return poison_size <= size ||
           engine_write_arena(engine, output->arena, output->offset + size, &poison, poison_size - size, err);
}

bool engine_finish_inference(struct engine *engine, void *output, struct error *err)
{
    const struct plan *plan = engine->plan;
    if (!poison_output_padding(engine, err))
        return false;
    for (size_t i = 0; i < plan->check_count; i++)
        if (!engine_run_op(engine, &plan->checks[i], err))
            return false;
    if (!fetch_diagnostics(engine, err))
        return false;
    return plan->has_output_checksums || engine_read_tensor(engine, plan_get_output(plan), output, err);
}

static void ignore_progress(void *, size_t)
{
}

/* Sets engine->request to run a batch in the next slot, and launches it if the backend is pipelined. */
static bool start_request(struct engine *engine, int batch_index, struct error *err)
{
    const int slot = (engine->request.slot + 1) % engine->slot_count;
    const int stale_batch = engine->slot_batches[slot];
    const bool is_stale_output_detectable = engine->outputs_differ && stale_batch != ENGINE_NO_BATCH &&
                                            (stale_batch + engine->slot_count) % engine->batch_count == batch_index;
    engine->request = (struct inference_request){
        .batch_index = batch_index,
        .slot = slot,
        .reads_in_place = engine->reads_in_place,
        .poisons_output = engine->plan->has_output_checksums && !is_stale_output_detectable,
    };
    engine->slot_batches[slot] = batch_index;
    if (!engine->request.reads_in_place && !copy_input(engine, err))
        return false;
    return !is_pipelined(engine) || engine->backend->launch(engine, err);
}

bool engine_run_pipelined(struct engine *engine, int batch_index, int next_batch_index, void *output,
                          engine_progress_callback *on_progress, void *context, struct error *err)
{
    if (engine_has_pending_inference(engine)) {
        /* This is no assertion, because a bit flip in the host's memory can cause it during a run. */
        if (engine->pending_request.batch_index != batch_index)
            return fail(err, "cannot run batch %d while the inference of batch %d is pending", batch_index,
                        engine->pending_request.batch_index);
        engine->request = engine->pending_request;
        engine->pending_request.batch_index = ENGINE_NO_BATCH;
    } else if (!start_request(engine, batch_index, err)) {
        return false;
    }

    if (is_pipelined(engine) && next_batch_index != ENGINE_NO_BATCH) {
        const struct inference_request current = engine->request;
        if (!start_request(engine, next_batch_index, err))
            return false;
        engine->pending_request = engine->request;
        engine->request = current;
    }
    return engine->backend->run(engine, output, on_progress ? on_progress : ignore_progress, context, err);
}

bool engine_run_inference(struct engine *engine, int batch_index, void *output, engine_progress_callback *on_progress,
                          void *context, struct error *err)
{
    return engine_run_pipelined(engine, batch_index, ENGINE_NO_BATCH, output, on_progress, context, err);
}

bool engine_drain_pipeline(struct engine *engine, engine_progress_callback *on_progress, void *context,
                           struct error *err)
{
    invalidate_slots(engine);
    return !engine_has_pending_inference(engine) ||
           engine_run_inference(engine, engine->pending_request.batch_index, nullptr, on_progress, context, err);
}

bool engine_read_output(struct engine *engine, void *output, struct error *err)
{
    const struct plan *plan = engine->plan;
    assert(plan->has_output_checksums);
    return engine->backend->copy(engine, output, backend_get_address(engine, plan->output),
                                 tensor_get_byte_size(plan_get_output(plan)), COPY_TO_HOST_CONCURRENT, err);
}

bool engine_read_tensor(struct engine *engine, const struct tensor *tensor, void *bytes, struct error *err)
{
    return engine_read_arena(engine, tensor->arena, tensor->offset, bytes, tensor_get_byte_size(tensor), err);
}

bool engine_write_tensor(struct engine *engine, const struct tensor *tensor, const void *bytes, struct error *err)
{
    return engine_write_arena(engine, tensor->arena, tensor->offset, bytes, tensor_get_byte_size(tensor), err);
}

bool engine_read_values(struct engine *engine, const struct tensor *tensor, float *values, struct error *err)
{
    if (tensor->type == DTYPE_F32)
        return engine_read_tensor(engine, tensor, values, err);
    void *encoded = memory_resize(nullptr, tensor_get_byte_size(tensor));
    const bool ok = engine_read_tensor(engine, tensor, encoded, err);
    if (ok)
        dtype_decode_values(values, encoded, tensor->type, tensor->element_count);
    free(encoded);
    return ok;
}

bool engine_write_values(struct engine *engine, const struct tensor *tensor, const float *values, struct error *err)
{
    if (tensor->type == DTYPE_F32)
        return engine_write_tensor(engine, tensor, values, err);
    void *encoded = memory_resize(nullptr, tensor_get_byte_size(tensor));
    dtype_encode_values(encoded, tensor->type, values, tensor->element_count);
    const bool ok = engine_write_tensor(engine, tensor, encoded, err);
    free(encoded);
    return ok;
}

bool engine_write_input(struct engine *engine, int batch_index, const float *values, struct error *err)
{
    assert(batch_index >= 0 && batch_index < engine->batch_count);
    struct tensor batch = *plan_get_input(engine->plan);
    batch.arena = ARENA_INPUTS;
    batch.offset = batch_index * tensor_get_byte_size(&batch);
    return engine_write_values(engine, &batch, values, err);
}
