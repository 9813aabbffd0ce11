#include "dut/engine/cpu/cpu.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "dut/engine/checksum.h"
#include "dut/engine/cpu/gemm.h"
#include "dut/engine/engine.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <uv.h>

/* Increase this when a change alters any output bit. Older bundles are then rejected, instead of reporting SDCs. */
constexpr int CPU_REVISION = 2;
constexpr size_t HUGE_PAGE_SIZE = 2 << 20;
constexpr int MAX_DEFAULT_THREAD_COUNT = 32;

static void (*const kernels[])(const struct bound_op *bound, int thread_count) = {
    [OP_LINEAR] = cpu_run_linear,         [OP_DEPTHWISE] = cpu_run_depthwise, [OP_ATTENTION] = cpu_run_attention,
    [OP_LAYER_NORM] = cpu_run_layer_norm, [OP_AFFINE] = cpu_run_affine,       [OP_GATE] = cpu_run_gate,
    [OP_EXCITE] = cpu_run_excite,         [OP_EMBED] = cpu_run_embed,         [OP_POOL] = cpu_run_pool,
    [OP_CHECKSUM] = cpu_run_checksum,
};

/* Bundles store `device` and `libraries`, and are compared by them, so their format must not change. */
static void identify_processor(struct engine_identity *identity)
{
    snprintf(identity->device, sizeof identity->device, "unknown");
    uv_cpu_info_t *processors;
    int processor_count;
    if (uv_cpu_info(&processors, &processor_count) == 0) {
        if (processor_count > 0)
            snprintf(identity->device, sizeof identity->device, "%s", processors[0].model);
        uv_free_cpu_info(processors, processor_count);
    }
    snprintf(identity->libraries, sizeof identity->libraries, "engine %d%s", CPU_REVISION,
             gemm_get_kernel(0)->uses_fma ? "" : ", without FMA");
    identity->ecc = "unknown";
}

static bool open_backend(struct engine *engine, struct error *err)
{
    if (engine->plan->precision != PRECISION_FP32)
        return fail(err, "the CPU backend has no %s; use --precision fp32 or --device cuda",
                    precision_names[engine->plan->precision]);
    if (!engine->thread_count)
        engine->thread_count = MIN(omp_get_num_procs(), MAX_DEFAULT_THREAD_COUNT);
    identify_processor(&engine->identity);
    for (int i = 0; i < ARENA_COUNT; i++) {
        void *arena;
        if (posix_memalign(&arena, HUGE_PAGE_SIZE, engine->arena_size[i]) != 0)
            return fail(err, "cannot allocate %zu MiB for the model's tensors; use a smaller batch or fewer inputs",
                        engine->arena_size[i] >> 20);
        madvise(arena, engine->arena_size[i], MADV_HUGEPAGE);
        engine->arena[i] = arena;
    }
    return true;
}

static void close_backend(struct engine *engine)
{
    for (int i = 0; i < ARENA_COUNT; i++)
        free(engine->arena[i]);
}

static bool copy_memory(struct engine *, void *destination, const void *source, size_t size, enum copy_direction,
                        struct error *)
{
    memcpy(destination, source, size);
    return true;
}

static bool checksum_arena(struct engine *engine, enum arena arena, uint64_t *checksums, struct error *)
{
    const size_t size = engine->arena_size[arena];
#pragma omp parallel for num_threads(engine->thread_count)
    for (size_t offset = 0; offset < size; offset += CHECKSUM_CHUNK_SIZE)
        checksums[offset / CHECKSUM_CHUNK_SIZE] =
            checksum_compute_chunk(engine->arena[arena] + offset, MIN(size - offset, CHECKSUM_CHUNK_SIZE));
    return true;
}

static bool run_op(struct engine *engine, const struct op *op, struct error *)
{
    const struct bound_op bound = backend_bind_op(engine, op);
    kernels[op->kind](&bound, engine->thread_count);
    return true;
}

static bool run_inference(struct engine *engine, void *output, engine_progress_callback *on_progress, void *context,
                          struct error *err)
{
    const struct plan *plan = engine->plan;
    if (engine->request.poisons_output)
        memset(backend_get_address(engine, plan->output), 0xff, backend_get_poison_size(plan));
    const int64_t start_ns = clock_get_monotonic_ns();
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        run_op(engine, &plan->ops[op_index], err);
        on_progress(context, op_index + 1);
    }
    engine->compute_ns = clock_get_monotonic_ns() - start_ns;
    return engine_finish_inference(engine, output, err);
}

const struct backend cpu_backend = {
    .interface_version = BACKEND_INTERFACE_VERSION,
    .open = open_backend,
    .close = close_backend,
    .copy = copy_memory,
    .checksum = checksum_arena,
    .run_op = run_op,
    .run = run_inference,
};
