/* OP_ATTENTION on tensor cores, for 16-bit dtypes and head sizes that are multiples of 8, up to MAX_SLICE_WIDTH. While
 * the kernel computes on one tile of keys and values, it prefetches the next into registers. */
#include "dut/engine/cuda/attention.cuh"

constexpr int TILE_KEYS = BLOCK_THREADS / QUAD_SIZE;
constexpr int BLOCK_QUERIES = BLOCK_THREADS / WARP_SIZE * QUERIES_PER_WARP;

/* A smaller head is padded with zeros to HEAD_SIZE. */
template <int HEAD_SIZE>
struct shared_tiles {
    /* An odd number of packs in each row puts eight consecutive rows in different banks. */
    using row = uint4[HEAD_SIZE / PACK_SIZE + 1];
    row q[BLOCK_QUERIES], k[TILE_KEYS], v[TILE_KEYS];
    score_terms query_terms[BLOCK_QUERIES], key_terms[TILE_KEYS];
};

template <dtype TYPE, int HEAD_SIZE>
struct tensor_core_attention {
    static constexpr int PACKS_PER_THREAD = howmany(HEAD_SIZE / PACK_SIZE, QUAD_SIZE);
    const attention_block &block;
    shared_tiles<HEAD_SIZE> &tiles;

    /* Transforms this thread's packs of one token, and writes them to `row` of a shared tile. */
    DEVICE_INLINE void stage_token(uint4 *row, score_terms *terms, const raw_pack (&packs)[PACKS_PER_THREAD], int part,
                                   int position) const
    {
        const bool counts_clamps = part == PART_Q || block.first_query == 0;
        block.stage_token(packs, part, position, 0, HEAD_SIZE, counts_clamps, terms, [row](int column, const pack &x) {
            store_aligned_pack(&row[column / PACK_SIZE], TYPE, encode_pack(x, TYPE));
        });
    }

    /* scores += q x transpose(k), for 16 columns and 16 keys at a time. */
    DEVICE_INLINE void accumulate_scores(float (&scores)[TILE_KEYS / 8][4]) const
    {
        const int lane = get_lane_index();
        UNROLLED (column_group, HEAD_SIZE / 16) {
            uint32_t q[4], k[4];
            const int query_row = get_warp_index() * QUERIES_PER_WARP + lane % 16;
            ptx_load_matrices(q, &tiles.q[query_row][2 * column_group + lane / 16], false);
            UNROLLED (key_group, TILE_KEYS / 16) {
                const int key_row = 16 * key_group + lane / 16 * 8 + lane % 8;
                ptx_load_matrices(k, &tiles.k[key_row][2 * column_group + lane / 8 % 2], false);
                ptx_multiply_add(scores[(size_t)2 * key_group], q, k[0], k[1], TYPE);
                ptx_multiply_add(scores[2 * key_group + 1], q, k[2], k[3], TYPE);
            }
        }
    }

    /* sums += weights x v. Two adjacent result fragments have the layout of one `a` operand, so the weights need no
     * exchange between lanes. */
    DEVICE_INLINE void accumulate_values(float (&sums)[HEAD_SIZE / 8][4],
                                         const float (&weights)[TILE_KEYS / 8][4]) const
    {
        const int lane = get_lane_index();
        UNROLLED (key_group, TILE_KEYS / 16) {
            uint32_t a[4], v[4];
            UNROLLED (i, 4) {
                const float *fragment = weights[2 * key_group + i / 2];
                a[i] = encode_pair(fragment[(size_t)i % 2 * 2], fragment[i % 2 * 2 + 1], TYPE);
            }
            UNROLLED (column_group, HEAD_SIZE / 16) {
                ptx_load_matrices(v, &tiles.v[16 * key_group + lane % 16][2 * column_group + lane / 16], true);
                ptx_multiply_add(sums[2 * column_group], a, v[0], v[1], TYPE);
                ptx_multiply_add(sums[2 * column_group + 1], a, v[2], v[3], TYPE);
            }
        }
    }

    /* Passes the results through the tile of queries, so that each thread can store whole packs. */
    DEVICE_INLINE void store_results(const float (&results)[HEAD_SIZE / 8][4], int query_row) const
    {
        UNROLLED (pack_index, HEAD_SIZE / 8)
            UNROLLED (row, 2)
                reinterpret_cast<uint32_t *>(&tiles.q[query_row + 8 * row][pack_index])[get_lane_index() % QUAD_SIZE] =
                    encode_pair(results[pack_index][2 * row], results[pack_index][2 * row + 1], TYPE);
        __syncthreads();
#pragma unroll 1
        for (int query = (int)threadIdx.x / QUAD_SIZE; query < BLOCK_QUERIES; query += BLOCK_THREADS / QUAD_SIZE)
            block.store_result(block.first_query + query, [row = tiles.q[query]](int column) {
                return decode_pack(load_aligned_pack(&row[column / PACK_SIZE], TYPE), TYPE);
            });
    }

    DEVICE_INLINE void run_block() const
    {
        const attention_params &params = block.params;
        const int load_row = (int)threadIdx.x / QUAD_SIZE;
        const int query_row = get_warp_index() * QUERIES_PER_WARP + get_lane_index() / QUAD_SIZE;
        raw_pack k[PACKS_PER_THREAD], v[PACKS_PER_THREAD];
        block.load_token(k, PART_K, load_row, 0, HEAD_SIZE);
        block.load_token(v, PART_V, load_row, 0, HEAD_SIZE);
#pragma unroll 1
        for (int query = load_row; query < BLOCK_QUERIES; query += BLOCK_THREADS / QUAD_SIZE) {
            raw_pack q[PACKS_PER_THREAD];
            block.load_token(q, PART_Q, block.first_query + query, 0, HEAD_SIZE);
            stage_token(tiles.q[query], &tiles.query_terms[query], q, PART_Q, block.first_query + query);
        }

        online_softmax<1, false> softmax;
        float sums[HEAD_SIZE / 8][4] = {};
#pragma unroll 1
        for (int first_key = 0; first_key < params.token_count; first_key += TILE_KEYS) {
            // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): threadIdx.x is below BLOCK_THREADS.
            stage_token(tiles.k[load_row], &tiles.key_terms[load_row], k, PART_K, first_key + load_row);
            stage_token(tiles.v[load_row], nullptr, v, PART_V, first_key + load_row);
            __syncthreads();
            block.load_token(k, PART_K, first_key + TILE_KEYS + load_row, 0, HEAD_SIZE);
            block.load_token(v, PART_V, first_key + TILE_KEYS + load_row, 0, HEAD_SIZE);
            if (block.is_warp_active()) {
                float scores[TILE_KEYS / 8][4] = {};
                accumulate_scores(scores);
                softmax.compute_weights(scores, sums, params, &tiles.query_terms[query_row], tiles.key_terms,
                                        params.token_count - first_key);
                accumulate_values(sums, scores);
            }
            __syncthreads();
        }
        softmax.normalize_sums(sums);
        store_results(sums, query_row);
    }
};

template <dtype TYPE, int HEAD_SIZE>
static __global__ void __launch_bounds__(BLOCK_THREADS, HEAD_SIZE <= 64 ? 2 : 1)
    tensor_attention_kernel(attention_params params)
{
#ifdef __CUDA_ARCH__
    /* The host never launches such an instance. The trap lets the compiler discard its code. */
    if (__CUDA_ARCH__ < 10 * PTX_MMA_MIN_ARCHITECTURE<TYPE>)
        __trap();
#endif
    __shared__ shared_tiles<HEAD_SIZE> tiles;
    const attention_block block(params, TYPE, true);
    tensor_core_attention<TYPE, HEAD_SIZE>{block, tiles}.run_block();
}

bool cuda_is_tensor_core_attention_supported(const cuda_queue &queue, const attention_params &params)
{
    const dtype type = params.out.type;
    if (type == DTYPE_F32 || params.head_size % PACK_SIZE != 0 || params.head_size > MAX_SLICE_WIDTH)
        return false;
    return queue.kernel_architecture >=
           (type == DTYPE_F16 ? PTX_MMA_MIN_ARCHITECTURE<DTYPE_F16> : PTX_MMA_MIN_ARCHITECTURE<DTYPE_BF16>);
}

/* Returns the smallest instance that fits `head_size`. */
template <dtype TYPE>
static auto select_kernel(int head_size) -> void (*)(attention_params)
{
    if (head_size <= 32)
        return tensor_attention_kernel<TYPE, 32>;
    if (head_size <= 64)
        return tensor_attention_kernel<TYPE, 64>;
    return tensor_attention_kernel<TYPE, MAX_SLICE_WIDTH>;
}

bool cuda_enqueue_tensor_core_attention(const cuda_queue &queue, attention_params params)
{
    const auto kernel = params.out.type == DTYPE_F16 ? select_kernel<DTYPE_F16>(params.head_size)
                                                     : select_kernel<DTYPE_BF16>(params.head_size);
    const size_t block_count = partition_attention(&params, BLOCK_QUERIES);
    return launch_kernel(queue, kernel, {block_count, BLOCK_THREADS}, params);
}
