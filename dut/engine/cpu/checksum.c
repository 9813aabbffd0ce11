#include "dut/engine/checksum.h"
#include "dut/engine/cpu/cpu.h"

#include <string.h>
#include <sys/param.h>

constexpr size_t SEGMENT_WORD_COUNT = CHECKSUM_SEGMENT_SIZE / sizeof(uint32_t);

/* Returns the checksum of the input words that `count` indices select, from index `first` on. */
static uint64_t checksum_indexed_words(const struct bound_op *bound, size_t first, size_t count)
{
    const uint32_t *words = bound->input;
    uint32_t gathered[SEGMENT_WORD_COUNT];
    /* The indices are exposed to the beam too. The modulo keeps a corrupted one within the arena. */
    for (size_t i = 0; i < count; i++)
        memcpy(&gathered[i], &words[bound->indices[first + i] % bound->input_word_count], sizeof *gathered);
    return checksum_compute_chunk(gathered, count * sizeof *gathered);
}

void cpu_run_checksum(const struct bound_op *bound, int thread_count)
{
    const uint32_t *words = bound->input;
    const size_t word_count =
        bound->indices ? bound->tensors[bound->op->indices].element_count : bound->input_word_count;
#pragma omp parallel for num_threads(thread_count) if (word_count > SEGMENT_WORD_COUNT)
    for (size_t first = 0; first < word_count; first += SEGMENT_WORD_COUNT) {
        const size_t count = MIN(SEGMENT_WORD_COUNT, word_count - first);
        const uint64_t checksum = bound->indices ? checksum_indexed_words(bound, first, count)
                                                 : checksum_compute_chunk(words + first, count * sizeof *words);
        memcpy((uint64_t *)bound->output + first / SEGMENT_WORD_COUNT, &checksum, sizeof checksum);
    }
}
