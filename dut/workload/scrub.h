/* Scrubs a workload's read-only memory: keeps the weights, the inputs and the golden outputs equal to the bundle.
 * Checksums that are computed in place, on the device, find a corrupted chunk, and only that chunk is restored from the
 * file. */
#pragma once

#include "dut/workload/bundle.h"

enum scrub_memory : uint8_t { SCRUB_WEIGHTS, SCRUB_INPUTS, SCRUB_GOLDEN, SCRUB_MEMORY_COUNT };

/* The location of one tensor. All numbers are in bytes. */
struct scrub_region {
    const char *name;
    size_t offset, size; /* Within its memory. */
    size_t file_offset;
    size_t element_size;
};

/* One of the three memories. */
struct scrub_area {
    struct scrub_region *regions; /* In ascending order of offset. */
    size_t region_count;
    size_t size;               /* In bytes, including the padding between tensors. */
    uint64_t *clean_checksums; /* One for each chunk, as it was loaded. */
};

struct scrubber {
    struct engine *engine;       /* Borrowed. */
    const struct bundle *bundle; /* Borrowed. */
    char *golden;                /* The golden outputs of all batches, in host memory. */
    struct scrub_area areas[SCRUB_MEMORY_COUNT];
    uint8_t *clean_chunk, *current_chunk; /* Buffers for one chunk from the file, and one from memory. */
    /* Called for each chunk that is restored. The owner sets these two after scrub_open. */
    void (*on_restored)(void *context);
    void *context;
};

/* What scrub_check has restored. */
struct scrub_findings {
    json_t *flips; /* The caller's array, which receives the location and the flipped bits of the first 256 words. */
    int64_t word_count;
};

/* Loads all three memories from the bundle. The caller calls scrub_close, also after a failure. */
[[nodiscard]] bool scrub_open(struct scrubber *scrubber, struct engine *engine, const struct bundle *bundle,
                              struct error *err);
/* A zeroed scrubber is allowed. */
void scrub_close(struct scrubber *scrubber);

/* Restores every corrupted chunk of one memory, and adds the differences to `findings`. Fails on a device error, or if
 * the file no longer has the content that was loaded. */
[[nodiscard]] bool scrub_check(struct scrubber *scrubber, enum scrub_memory memory, struct scrub_findings *findings,
                               struct error *err);
