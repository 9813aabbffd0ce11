#include "dut/workload/output_checker.h"

#include "common/base/memory.h"
#include "dut/engine/checksum.h"

#include <string.h>

/* The smallest unit in which a GPU writes memory, and so the smallest write that can be lost. */
static constexpr size_t GPU_SECTOR_SIZE = 32;

static const struct plan *get_plan(const struct output_checker *checker)
{
    return checker->scrubber->engine->plan;
}

/* A check that the plan lacks has the tensor id 0, whose size is 0. */
static size_t get_tensor_size(const struct output_checker *checker, tensor_id id)
{
    return tensor_get_byte_size(&get_plan(checker)->tensors[id]);
}

bool output_checker_open(struct output_checker *checker, struct scrubber *scrubber, struct error *err)
{
    const struct plan *plan = scrubber->engine->plan;
    *checker = (struct output_checker){.scrubber = scrubber};
    /* The output has space for padding to a whole word. The extra byte keeps the other two from being empty. */
    checker->output = memory_allocate_zeroed(1, get_tensor_size(checker, plan->output) + sizeof(uint32_t));
    checker->golden_checksums =
        memory_allocate_zeroed(scrubber->bundle->batch_count, get_tensor_size(checker, plan->output_checksums) + 1);
    checker->guard_checksums = memory_allocate_zeroed(1, get_tensor_size(checker, plan->guard_checksums) + 1);
    return output_checker_refresh(checker, err);
}

void output_checker_close(struct output_checker *checker)
{
    free(checker->output);
    free(checker->golden_checksums);
    free(checker->guard_checksums);
}

/* Returns true if every sector of each batch's output differs from that of the batch which used the same buffer slot
 * before it. A lost write then always leaves a wrong value, so the engine need not poison the buffer. */
static bool is_stale_output_detectable(const struct output_checker *checker)
{
    const struct engine *engine = checker->scrubber->engine;
    const size_t size = get_tensor_size(checker, engine->plan->output);
    for (int batch_index = 0; batch_index < engine->batch_count; batch_index++) {
        const char *stale = output_checker_get_golden(checker, batch_index);
        const char *current =
            output_checker_get_golden(checker, (batch_index + engine->slot_count) % engine->batch_count);
        for (size_t offset = 0; offset < size; offset += GPU_SECTOR_SIZE)
            if (memcmp(stale + offset, current + offset, MIN(GPU_SECTOR_SIZE, size - offset)) == 0)
                return false;
    }
    return true;
}

static void compute_golden_checksums(struct output_checker *checker)
{
    const struct plan *plan = get_plan(checker);
    const size_t output_size = get_tensor_size(checker, plan->output);
    const size_t padded_size = roundup(output_size, sizeof(uint32_t));
    const size_t checksums_size = get_tensor_size(checker, plan->output_checksums);
    for (int batch_index = 0; batch_index < checker->scrubber->bundle->batch_count; batch_index++) {
        memcpy(checker->output, output_checker_get_golden(checker, batch_index), output_size);
        /* On the device, the padding holds the poison value. */
        memset(checker->output + output_size, 0xff, padded_size - output_size);
        uint64_t *checksums = (uint64_t *)(checker->golden_checksums + batch_index * checksums_size);
        checksum_compute_segments(checksums, checker->output, padded_size);
    }
}

bool output_checker_refresh(struct output_checker *checker, struct error *err)
{
    struct engine *engine = checker->scrubber->engine;
    const struct plan *plan = engine->plan;
    if (plan->has_output_checksums)
        compute_golden_checksums(checker);
    engine->outputs_differ = plan->has_output_checksums && is_stale_output_detectable(checker);
    if (!plan->guard_indices)
        return true;
    const struct op *guard_check = &plan->checks[plan->check_count - 1];
    return engine_run_op(engine, guard_check, err) &&
           engine_read_tensor(engine, &plan->tensors[plan->guard_checksums], checker->guard_checksums, err);
}

const char *output_checker_get_golden(const struct output_checker *checker, int batch_index)
{
    return checker->scrubber->golden + batch_index * get_tensor_size(checker, get_plan(checker)->output);
}

bool output_checker_passes_fast_check(const struct output_checker *checker, int batch_index)
{
    const struct plan *plan = get_plan(checker);
    if (!plan->has_output_checksums)
        return output_checker_matches_golden(checker, batch_index);
    const size_t size = get_tensor_size(checker, plan->output_checksums);
    const void *checksums = engine_get_checksums(checker->scrubber->engine, plan->output_checksums);
    return memcmp(checksums, checker->golden_checksums + batch_index * size, size) == 0;
}

bool output_checker_fetch_output(struct output_checker *checker, struct error *err)
{
    return !get_plan(checker)->has_output_checksums ||
           engine_read_output(checker->scrubber->engine, checker->output, err);
}

bool output_checker_matches_golden(const struct output_checker *checker, int batch_index)
{
    const size_t size = get_tensor_size(checker, get_plan(checker)->output);
    return memcmp(checker->output, output_checker_get_golden(checker, batch_index), size) == 0;
}

bool output_checker_is_guard_intact(const struct output_checker *checker)
{
    tensor_id id = get_plan(checker)->guard_checksums;
    const void *checksums = engine_get_checksums(checker->scrubber->engine, id);
    return memcmp(checksums, checker->guard_checksums, get_tensor_size(checker, id)) == 0;
}
