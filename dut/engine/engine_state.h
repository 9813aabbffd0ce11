/* The state of an engine, which engine.h and the backends share. The engine owns everything but its plan and backend.
 */
#pragma once

#include "common/base/error.h"
#include "dut/engine/plan.h"

struct backend;

/* What a bundle records about the device that computed its golden outputs. */
struct engine_identity {
    char device[320];    /* The model name of the processor or the GPU. */
    char libraries[256]; /* Everything besides the device that output bits depend on. */
    const char *ecc;     /* "on", "off" or "unknown". */
};

constexpr int ENGINE_MAX_SLOTS = 3;
constexpr int ENGINE_NO_BATCH = -1;

struct inference_request {
    int batch_index;
    /* The buffer slot for its results. A pipelining backend rotates through its slots, so that the results of one
     * inference stay readable while the next one runs. */
    int slot;
    bool reads_in_place; /* It reads its batch directly from the inputs arena, without a copy. */
    /* It first fills a checksummed output with 0xff, so that a stale result cannot be mistaken for a correct one. */
    bool poisons_output;
};

struct engine {
    const struct plan *plan;
    int thread_count, batch_count, slot_count;
    bool reads_in_place; /* Whole inferences read their batch in place. */
    /* The caller may set this if each segment of each batch's output differs from that of the batch that used the same
     * slot before. A stale result is then always detected, so poisoning is skipped. */
    bool outputs_differ;
    struct inference_request request;         /* The current or last inference. */
    struct inference_request pending_request; /* The next one, if it has been launched; or else ENGINE_NO_BATCH. */
    int slot_batches[ENGINE_MAX_SLOTS];       /* The batch whose correct output each slot has, or ENGINE_NO_BATCH. */
    size_t arena_size[ARENA_COUNT];           /* In bytes. */
    char *arena[ARENA_COUNT];                 /* Device addresses. */
    struct engine_identity identity;
    uint32_t *diagnostics;       /* A host copy of the plan's diagnostics, as of the last inference. */
    uint32_t *previous_counters; /* The clamp counters, which are cumulative, as of the inference before that. */
    /* If the plan has output checksums: the duration of the last inference's operations, without copies and checks. */
    int64_t compute_ns;
    const struct backend *backend;
    void *backend_state;
};

/* Called on the engine's thread whenever the device is seen to have completed more operations. */
typedef void engine_progress_callback(void *context, size_t completed_op_count);
