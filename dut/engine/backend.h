/* The interface that a backend implements, and helpers for implementing it. Only engine.c calls a backend.
 *
 * The CUDA backend is a plugin that links no other code of this project, so everything that it needs is inline. */
#pragma once

#include "dut/engine/engine_state.h"

#include <string.h>

/* Increase this when a type that a backend can see changes, so that a plugin built from other sources is rejected. */
constexpr int BACKEND_INTERFACE_VERSION = 1;

enum copy_direction {
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    COPY_WITHIN_DEVICE,
    COPY_TO_HOST_CONCURRENT, /* Does not wait for a pending inference. */
};

/* Each function is synchronous, except `launch` and COPY_WITHIN_DEVICE, which later work is ordered after. */
struct backend {
    int interface_version; /* BACKEND_INTERFACE_VERSION */
    /* Allocates the arenas, and sets the engine's `backend_state` and `identity`. */
    bool (*open)(struct engine *engine, struct error *err);
    /* Also called after `open` has failed. */
    void (*close)(struct engine *engine);
    bool (*copy)(struct engine *engine, void *destination, const void *source, size_t size,
                 enum copy_direction direction, struct error *err);
    /* Writes one checksum for each chunk of `arena` to host memory. */
    bool (*checksum)(struct engine *engine, enum arena arena, uint64_t *checksums, struct error *err);
    bool (*run_op)(struct engine *engine, const struct op *op, struct error *err);
    /* Optional. Called once before the first `run`. It may run operations on whatever the arenas contain. */
    bool (*prepare)(struct engine *engine, struct error *err);
    /* Runs the operations and the checks of engine->request, or only waits for them if the backend has `launch`. Then
     * updates engine->diagnostics, and copies the output unless it has checksums or `output` is nullptr. */
    bool (*run)(struct engine *engine, void *output, engine_progress_callback *on_progress, void *context,
                struct error *err);
    /* Only a pipelining backend has this. Queues engine->request behind any running inference. */
    bool (*launch)(struct engine *engine, struct error *err);
};

/* An operation with the device addresses of its tensors. Absent operands are nullptr. `output`, `input`, `gate`,
 * `residual`, `copies` and the `weight` of an OP_LINEAR have the plan's dtype. Other weights are fp32. */
struct bound_op {
    const struct op *op;
    const struct tensor *tensors, *output_tensor, *input_tensor;
    void *output, *weight;
    const void *input; /* The whole weights arena, for an OP_CHECKSUM that has no input tensor. */
    const void *gate, *residual, *copies;
    const float *scale, *bias;
    const uint32_t *indices;
    uint32_t *counters;      /* All clamp counters. */
    size_t input_word_count; /* The size of `input` in 32-bit words, rounded up. */
};

/* Returns the device address of a tensor for engine->request, or nullptr if `id` is 0. */
static inline void *backend_get_address(const struct engine *engine, tensor_id id)
{
    const struct plan *plan = engine->plan;
    const struct inference_request *request = &engine->request;
    const struct tensor *tensor = &plan->tensors[id];
    if (id == plan->input && request->reads_in_place)
        return engine->arena[ARENA_INPUTS] + request->batch_index * tensor_get_byte_size(tensor);
    /* Slot 0 of a checksummed output is the plan's own tensor. The other slots follow the plan's activations. */
    if (id == plan->output && plan->has_output_checksums && request->slot > 0)
        return engine->arena[ARENA_ACTIVATIONS] + plan->activations_size +
               (request->slot - 1) * tensor_get_aligned_size(tensor);
    return id ? engine->arena[tensor->arena] + tensor->offset : nullptr;
}

/* Resolves the tensors of `op` for engine->request. The result borrows `op`. */
static inline struct bound_op backend_bind_op(const struct engine *engine, const struct op *op)
{
    const struct tensor *tensors = engine->plan->tensors;
    const size_t input_size = op->input ? tensor_get_byte_size(&tensors[op->input]) : engine->plan->weights_size;
    const struct bound_op bound = {
        .op = op,
        .tensors = tensors,
        .output_tensor = &tensors[op->output],
        .input_tensor = &tensors[op->input],
        .output = backend_get_address(engine, op->output),
        .weight = backend_get_address(engine, op->weight),
        .input = op->input ? backend_get_address(engine, op->input) : engine->arena[ARENA_WEIGHTS],
        .gate = backend_get_address(engine, op->gate),
        .residual = backend_get_address(engine, op->epilogue.residual),
        .copies = backend_get_address(engine, op->copies),
        .scale = (const float *)backend_get_address(engine, op->scale),
        .bias = (const float *)backend_get_address(engine, op->bias),
        .indices = (const uint32_t *)backend_get_address(engine, op->indices),
        .counters = (uint32_t *)engine->arena[ARENA_ACTIVATIONS],
        .input_word_count = (input_size + 3) / 4,
    };
    return bound;
}

/* Returns how many bytes of the output are poisoned: all the 32-bit words that its checksums cover. */
static inline size_t backend_get_poison_size(const struct plan *plan)
{
    return plan->has_output_checksums ? (tensor_get_byte_size(plan_get_output(plan)) + 3) / 4 * 4 : 0;
}

/* Saves the clamp counters in engine->previous_counters, and returns the buffer for the new diagnostics. */
static inline void *backend_rotate_diagnostics(struct engine *engine)
{
    memcpy(engine->previous_counters, engine->diagnostics, engine->plan->counter_count * sizeof(uint32_t));
    return engine->diagnostics;
}
