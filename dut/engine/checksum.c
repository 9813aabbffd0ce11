#include "dut/engine/checksum.h"

#include "dut/engine/vector.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

constexpr uint32_t CHUNK_WORD_COUNT = CHECKSUM_CHUNK_SIZE / sizeof(uint32_t);

/* Computing the factors in each call would double the cost of a checksum. */
static uint32_t factors[CHUNK_WORD_COUNT];
static pthread_once_t factors_once = PTHREAD_ONCE_INIT;

static void compute_factors()
{
    for (uint32_t index = 0; index < CHUNK_WORD_COUNT; index++)
        factors[index] = (uint32_t)checksum_compute_term(1, index);
}

VECTORISED uint64_t checksum_compute_chunk(const void *bytes, size_t size)
{
    assert(size <= CHECKSUM_CHUNK_SIZE && size % sizeof(uint32_t) == 0);
    pthread_once(&factors_once, compute_factors);
    uint64_t sum = 0;
    for (size_t index = 0; index < size / sizeof(uint32_t); index++) {
        uint32_t word;
        memcpy(&word, (const char *)bytes + index * sizeof word, sizeof word);
        sum += (uint64_t)word * factors[index];
    }
    return sum;
}

void checksum_compute_segments(uint64_t *checksums, const void *bytes, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CHECKSUM_SEGMENT_SIZE)
        *checksums++ = checksum_compute_chunk((const char *)bytes + offset, MIN(size - offset, CHECKSUM_SEGMENT_SIZE));
}
