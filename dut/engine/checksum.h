/* The checksum that detects flipped bits in device memory without copying that memory to the host.
 *
 * The checksum of a chunk is the sum, modulo 2^64, of its 32-bit words, each multiplied by an odd factor that depends
 * on the word's index. Threads may therefore add their terms in any order. Any change to one word is detected, and so
 * are any two flipped bits, because all factors in a chunk are distinct. The functions are thread-safe. */
#pragma once

#include "dut/engine/dtype.h"

/* The bytes that one checksum covers when an arena is scrubbed. */
constexpr int CHECKSUM_CHUNK_SIZE = 256 << 10;
/* The bytes that one checksum of an OP_CHECKSUM covers. That runs in every iteration, so it is divided finely enough to
 * occupy a whole GPU. */
constexpr int CHECKSUM_SEGMENT_SIZE = 8 << 10;

/* Returns what the word at `index` of a chunk adds to the checksum. */
ENGINE_INLINE uint64_t checksum_compute_term(uint32_t word, uint32_t index)
{
    /* Each step is a bijection on the 31-bit integers. Without the shift, adjacent factors would be evenly spaced, and
     * a cluster of four flips could cancel. */
    uint32_t hash = (index + 1) * 0x9e3779b1U & 0x7fffffffU;
    hash = (hash ^ hash >> 15) * 0x85ebca6bU;
    return (uint64_t)word * (hash << 1 | 1);
}

/* Returns the checksum of `size` bytes of host memory. `size` must be a multiple of 4, and at most one chunk. */
uint64_t checksum_compute_chunk(const void *bytes, size_t size);
/* Writes one checksum for each segment of `bytes`, as OP_CHECKSUM does on a device. */
void checksum_compute_segments(uint64_t *checksums, const void *bytes, size_t size);
