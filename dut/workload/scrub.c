#include "dut/workload/scrub.h"

#include "common/base/memory.h"
#include "dut/engine/checksum.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static constexpr int64_t MAX_LISTED_FLIP_COUNT = 256;

static const char *const memory_names[SCRUB_MEMORY_COUNT] = {
    [SCRUB_WEIGHTS] = "weights", [SCRUB_INPUTS] = "inputs", [SCRUB_GOLDEN] = "golden"};

static enum arena get_arena(enum scrub_memory memory)
{
    assert(memory != SCRUB_GOLDEN);
    return memory == SCRUB_WEIGHTS ? ARENA_WEIGHTS : ARENA_INPUTS;
}

static size_t get_chunk_size(const struct scrub_area *area, size_t chunk_offset)
{
    return MIN((size_t)CHECKSUM_CHUNK_SIZE, area->size - chunk_offset);
}

/* Assembles `clean_chunk` from the tensors of the file, with zeros as the padding between them. It uses pread, because
 * reading a truncated file through its mapping would raise SIGBUS. */
static bool read_clean_chunk(struct scrubber *scrubber, const struct scrub_area *area, size_t chunk_offset,
                             struct error *err)
{
    const struct safetensors *file = &scrubber->bundle->model.weights;
    const size_t chunk_size = get_chunk_size(area, chunk_offset);
    size_t filled_size = 0;
    for (size_t i = 0; i < area->region_count; i++) {
        const struct scrub_region *region = &area->regions[i];
        size_t overlap_start = MAX(chunk_offset, region->offset);
        size_t overlap_end = MIN(chunk_offset + chunk_size, region->offset + region->size);
        if (overlap_start >= overlap_end)
            continue;
        size_t position = overlap_start - chunk_offset;
        size_t size = overlap_end - overlap_start;
        off_t file_offset = (off_t)(region->file_offset + overlap_start - region->offset);
        memset(scrubber->clean_chunk + filled_size, 0, position - filled_size);
        if (pread(file->map.fd, scrubber->clean_chunk + position, size, file_offset) != (ssize_t)size)
            return fail(err,
                        "cannot read tensor '%s' from the bundle %s: the file was truncated, or its disk has failed",
                        region->name, file->path);
        filled_size = position + size;
    }
    memset(scrubber->clean_chunk + filled_size, 0, chunk_size - filled_size);
    return true;
}

/* Copies `clean_chunk` to byte `chunk_offset` of `memory`. The golden outputs are on the host, the others on the
 * device. */
static bool write_clean_chunk(struct scrubber *scrubber, enum scrub_memory memory, size_t chunk_offset,
                              struct error *err)
{
    size_t size = get_chunk_size(&scrubber->areas[memory], chunk_offset);
    if (memory != SCRUB_GOLDEN)
        return engine_write_arena(scrubber->engine, get_arena(memory), chunk_offset, scrubber->clean_chunk, size, err);
    memcpy(scrubber->golden + chunk_offset, scrubber->clean_chunk, size);
    return true;
}

/* Copies the chunk at byte `chunk_offset` of `memory`, with any corruption, to `current_chunk`. */
static bool read_current_chunk(struct scrubber *scrubber, enum scrub_memory memory, size_t chunk_offset,
                               struct error *err)
{
    size_t size = get_chunk_size(&scrubber->areas[memory], chunk_offset);
    if (memory != SCRUB_GOLDEN)
        return engine_read_arena(scrubber->engine, get_arena(memory), chunk_offset, scrubber->current_chunk, size, err);
    memcpy(scrubber->current_chunk, scrubber->golden + chunk_offset, size);
    return true;
}

/* Adds the bundle's tensor `name`, which must have the shape and the dtype of `tensor`, at the offset of `tensor`. */
static bool add_region(struct scrubber *scrubber, enum scrub_memory memory, const char *name,
                       const struct tensor *tensor, struct error *err)
{
    const struct safetensors *file = &scrubber->bundle->model.weights;
    struct stored_tensor stored;
    if (!safetensors_require_tensor(file, name, tensor->shape, tensor->type == DTYPE_U32, &stored, err))
        return false;
    if (stored.type != tensor->type)
        return fail(err, "%s: tensor '%s' has the dtype %s, but the bundle's precision requires %s", file->path, name,
                    dtype_names[stored.type], dtype_names[tensor->type]);
    struct scrub_area *area = &scrubber->areas[memory];
    size_t element_size = dtype_get_size(tensor->type);
    *APPEND(area->regions, area->region_count) = (struct scrub_region){.name = name,
                                                                       .offset = tensor->offset,
                                                                       .size = stored.count * element_size,
                                                                       .file_offset = stored.bytes - file->map.bytes,
                                                                       .element_size = element_size};
    return true;
}

/* Adds the one region of a memory that holds every batch of `tensor`, which is the plan's input or output. */
static bool add_batches_region(struct scrubber *scrubber, enum scrub_memory memory, const char *name,
                               const struct tensor *tensor, struct error *err)
{
    const struct tensor all_batches = {.shape = bundle_get_stored_shape(tensor, scrubber->bundle->batch_count),
                                       .type = tensor->type};
    return add_region(scrubber, memory, name, &all_batches, err);
}

/* Fills a memory of `size` bytes from the file, and records the checksum of each chunk. */
static bool load_memory(struct scrubber *scrubber, enum scrub_memory memory, size_t size, struct error *err)
{
    struct scrub_area *area = &scrubber->areas[memory];
    area->size = size;
    area->clean_checksums = memory_allocate_zeroed(howmany(size, CHECKSUM_CHUNK_SIZE), sizeof *area->clean_checksums);
    for (size_t offset = 0; offset < size; offset += CHECKSUM_CHUNK_SIZE) {
        if (!read_clean_chunk(scrubber, area, offset, err) || !write_clean_chunk(scrubber, memory, offset, err))
            return false;
        area->clean_checksums[offset / CHECKSUM_CHUNK_SIZE] =
            checksum_compute_chunk(scrubber->clean_chunk, get_chunk_size(area, offset));
    }
    return true;
}

bool scrub_open(struct scrubber *scrubber, struct engine *engine, const struct bundle *bundle, struct error *err)
{
    const struct plan *plan = engine->plan;
    /* Checksums cover whole 32-bit words. */
    size_t golden_size = roundup(bundle->batch_count * tensor_get_byte_size(plan_get_output(plan)), sizeof(uint32_t));
    *scrubber = (struct scrubber){.engine = engine,
                                  .bundle = bundle,
                                  .golden = memory_resize(nullptr, golden_size),
                                  .clean_chunk = memory_resize(nullptr, CHECKSUM_CHUNK_SIZE),
                                  .current_chunk = memory_resize(nullptr, CHECKSUM_CHUNK_SIZE)};
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct tensor *tensor = &plan->tensors[i];
        if (tensor_is_loaded(tensor) && !add_region(scrubber, SCRUB_WEIGHTS, tensor->name, tensor, err))
            return false;
    }
    return add_batches_region(scrubber, SCRUB_INPUTS, "input", plan_get_input(plan), err) &&
           add_batches_region(scrubber, SCRUB_GOLDEN, "output", plan_get_output(plan), err) &&
           load_memory(scrubber, SCRUB_WEIGHTS, engine->arena_size[ARENA_WEIGHTS], err) &&
           load_memory(scrubber, SCRUB_INPUTS, engine->arena_size[ARENA_INPUTS], err) &&
           load_memory(scrubber, SCRUB_GOLDEN, golden_size, err);
}

void scrub_close(struct scrubber *scrubber)
{
    for (int i = 0; i < SCRUB_MEMORY_COUNT; i++) {
        free(scrubber->areas[i].regions);
        free(scrubber->areas[i].clean_checksums);
    }
    free(scrubber->golden);
    free(scrubber->clean_chunk);
    free(scrubber->current_chunk);
}

/* Returns the last region that starts at or before `offset`. */
static const struct scrub_region *find_region(const struct scrub_area *area, size_t offset)
{
    const struct scrub_region *region = &area->regions[area->region_count - 1];
    while (region->offset > offset)
        region--;
    return region;
}

/* Adds the 32-bit word at `offset` of a memory to the array `flips`. */
static void add_flip(json_t *flips, const struct scrubber *scrubber, enum scrub_memory memory, size_t offset,
                     uint32_t flipped_bits)
{
    const struct scrub_region *region = find_region(&scrubber->areas[memory], offset);
    /* A word holds two 16-bit elements. If the first is intact, the flip is reported in the second. */
    if (region->element_size < sizeof flipped_bits && (flipped_bits & 0xffffU) == 0) {
        offset += region->element_size;
        flipped_bits >>= 16;
    }
    const char *tensor_name = offset < region->offset + region->size ? region->name : "(padding)";
    size_t element_index = (offset - region->offset) / region->element_size;
    json_t *flip =
        JSON_OBJECT({"memory", json_from_text(memory_names[memory])}, {"tensor", json_from_text(tensor_name)},
                    {"offset", json_integer((json_int_t)element_index)}, {"bits", json_integer(flipped_bits)});
    /* A flip in a copy of a rewired weight also changes the copies' mean in the matrix. The cause is listed first. */
    bool is_in_copy = text_ends_with(tensor_name, ".copies");
    json_array_insert_new(flips, is_in_copy ? 0 : json_array_size(flips), flip);
}

/* Overwrites the chunk at byte `chunk_offset` of `memory` with the bundle's content, and adds each 32-bit word that
 * differed to `findings`. */
static bool restore_chunk(struct scrubber *scrubber, enum scrub_memory memory, size_t chunk_offset,
                          struct scrub_findings *findings, struct error *err)
{
    const struct scrub_area *area = &scrubber->areas[memory];
    const struct safetensors *file = &scrubber->bundle->model.weights;
    const size_t size = get_chunk_size(area, chunk_offset);
    if (!read_clean_chunk(scrubber, area, chunk_offset, err) ||
        !read_current_chunk(scrubber, memory, chunk_offset, err))
        return false;
    if (checksum_compute_chunk(scrubber->clean_chunk, size) !=
        area->clean_checksums[chunk_offset / CHECKSUM_CHUNK_SIZE]) {
        /* The page cache is in the beam too. Dropping it makes the next run read the disk. */
        posix_fadvise(file->map.fd, 0, 0, POSIX_FADV_DONTNEED);
        return fail(err,
                    "cannot restore the %s memory: the bundle %s has changed since it was loaded; verify it with "
                    "`beamrig-dut inspect`",
                    memory_names[memory], file->path);
    }
    for (size_t position = 0; position < size; position += sizeof(uint32_t)) {
        uint32_t clean_word, current_word;
        memcpy(&clean_word, scrubber->clean_chunk + position, sizeof clean_word);
        memcpy(&current_word, scrubber->current_chunk + position, sizeof current_word);
        if (clean_word == current_word)
            continue;
        if (findings->word_count < MAX_LISTED_FLIP_COUNT)
            add_flip(findings->flips, scrubber, memory, chunk_offset + position, clean_word ^ current_word);
        findings->word_count++;
    }
    scrubber->on_restored(scrubber->context);
    return write_clean_chunk(scrubber, memory, chunk_offset, err);
}

/* Stores the checksum of each chunk of `memory`, as it is now, in `checksums`. */
static bool compute_checksums(struct scrubber *scrubber, enum scrub_memory memory, uint64_t *checksums,
                              struct error *err)
{
    if (memory != SCRUB_GOLDEN)
        return engine_checksum_arena(scrubber->engine, get_arena(memory), checksums, err);
    const struct scrub_area *area = &scrubber->areas[memory];
    for (size_t offset = 0; offset < area->size; offset += CHECKSUM_CHUNK_SIZE)
        checksums[offset / CHECKSUM_CHUNK_SIZE] =
            checksum_compute_chunk(scrubber->golden + offset, get_chunk_size(area, offset));
    return true;
}

bool scrub_check(struct scrubber *scrubber, enum scrub_memory memory, struct scrub_findings *findings,
                 struct error *err)
{
    const struct scrub_area *area = &scrubber->areas[memory];
    const size_t chunk_count = howmany(area->size, CHECKSUM_CHUNK_SIZE);
    uint64_t *checksums = memory_allocate_zeroed(chunk_count, sizeof *checksums);
    bool ok = compute_checksums(scrubber, memory, checksums, err);
    for (size_t i = 0; ok && i < chunk_count; i++)
        if (checksums[i] != area->clean_checksums[i])
            ok = restore_chunk(scrubber, memory, i * CHECKSUM_CHUNK_SIZE, findings, err);
    free(checksums);
    return ok;
}
