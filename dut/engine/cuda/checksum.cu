/* Computes the checksums of dut/engine/checksum.h on the device. */
#include "dut/engine/cuda/pack.cuh"

extern "C" {
#include "dut/engine/checksum.h"
}

/* Each block writes one checksum, of `words_per_checksum` of the `count` words. The words are words[0, count), or
 * words[indices[0, count)] if there are indices. `word_limit` is the size of `words`: the indices are exposed to the
 * beam too, and a corrupted one must stay within it. */
static __global__ void checksum_kernel(uint64_t *checksums, const uint32_t *words, const uint32_t *indices,
                                       size_t count, size_t word_limit, uint32_t words_per_checksum)
{
    __shared__ unsigned long long warp_sums[BLOCK_THREADS / WARP_SIZE];
    const size_t first = (size_t)blockIdx.x * words_per_checksum;
    const uint32_t block_word_count = (uint32_t)MIN(count - first, words_per_checksum);

    unsigned long long sum = 0;
    if (indices) {
        for (uint32_t index = threadIdx.x; index < block_word_count; index += BLOCK_THREADS)
            sum += checksum_compute_term(words[indices[first + index] % word_limit], index);
    } else {
        for (uint32_t index = threadIdx.x * PACK_SIZE; index < block_word_count; index += BLOCK_THREADS * PACK_SIZE) {
            const raw_pack raw = load_raw_pack(words + first + index, DTYPE_F32, (int)(block_word_count - index));
            UNROLLED (i, PACK_SIZE)
                sum += checksum_compute_term(raw.words[i], index + i);
        }
    }
    sum = warp_reduce_sum(sum, WARP_SIZE);
    if (get_lane_index() == 0)
        warp_sums[get_warp_index()] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < BLOCK_THREADS / WARP_SIZE; warp++)
            sum += warp_sums[warp];
        checksums[blockIdx.x] = sum;
    }
}

bool cuda_enqueue_arena_checksums(const cuda_queue &queue, uint64_t *checksums, const void *arena, size_t size)
{
    const size_t chunk_count = howmany(size, CHECKSUM_CHUNK_SIZE), word_count = size / sizeof(uint32_t);
    return launch_kernel(queue, checksum_kernel, {chunk_count, BLOCK_THREADS}, checksums,
                         static_cast<const uint32_t *>(arena), nullptr, word_count, word_count,
                         CHECKSUM_CHUNK_SIZE / sizeof(uint32_t));
}

bool cuda_enqueue_checksum(const cuda_queue &queue, const bound_op &bound)
{
    const size_t segment_count = tensor_get_dim(bound.output_tensor, 0);
    const size_t word_count = bound.indices ? bound.tensors[bound.op->indices].element_count : bound.input_word_count;
    return launch_kernel(queue, checksum_kernel, {segment_count, BLOCK_THREADS}, static_cast<uint64_t *>(bound.output),
                         static_cast<const uint32_t *>(bound.input), bound.indices, word_count, bound.input_word_count,
                         CHECKSUM_SEGMENT_SIZE / sizeof(uint32_t));
}
