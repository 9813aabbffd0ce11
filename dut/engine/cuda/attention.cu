/* OP_ATTENTION with fp32 fused multiply-adds, for any dtype, GPU and head size. Each thread has 2 x 8 scores and 2 x 20
 * results in registers. A head that is wider than MAX_SLICE_WIDTH passes through shared memory in slices. */
#include "dut/engine/cuda/attention.cuh"

#include <assert.h>

constexpr int THREAD_COUNT = 128;
constexpr int TILE_KEYS = THREAD_COUNT / QUAD_SIZE;
constexpr int BLOCK_QUERIES = THREAD_COUNT / WARP_SIZE * QUERIES_PER_WARP;
/* The distance between lanes that share queries. Lanes that share keys are then adjacent, and one broadcast from shared
 * memory serves them all. */
constexpr int QUAD_LANE_STRIDE = WARP_SIZE / QUAD_SIZE;

/* The rows of the shared tile are the queries, then the keys, then the values. */
constexpr int FIRST_KEY_ROW = BLOCK_QUERIES;
constexpr int FIRST_VALUE_ROW = FIRST_KEY_ROW + TILE_KEYS;
constexpr int TILE_ROWS = FIRST_VALUE_ROW + TILE_KEYS;
/* The extra element puts eight consecutive rows in different banks. */
using tile_row = float4[MAX_SLICE_WIDTH / 4 + 1];

using softmax_state = online_softmax<QUAD_LANE_STRIDE, true>;

static DEVICE_INLINE int get_row_part(int row)
{
    if (row < FIRST_KEY_ROW)
        return PART_Q;
    return row < FIRST_VALUE_ROW ? PART_K : PART_V;
}

/* Loads the rows [first_row, end_row) of the tile. Queries and keys get columns from `slice`, and values get those of
 * the block's own slice. */
static DEVICE_INLINE void load_tile_rows(tile_row *tile, score_terms *terms, const attention_block &block,
                                         int first_row, int end_row, int first_key, int slice)
{
#pragma unroll 1
    for (int row = first_row + (int)threadIdx.x / QUAD_SIZE; row < end_row; row += TILE_KEYS) {
        const int part = get_row_part(row);
        const int position = part == PART_Q ? block.first_query + row : first_key + row % TILE_KEYS;
        const int first_column = (part == PART_V ? block.slice : slice) * MAX_SLICE_WIDTH;
        const int width = MIN(roundup(block.params.head_size - first_column, 16), MAX_SLICE_WIDTH);
        /* A query is counted with the first tile of keys, and a key or a value by the first block of queries. The
         * blocks of all slices load the whole of q and k, so only slice 0 counts those. */
        const bool is_first_load = (part == PART_Q ? first_key : block.first_query) == 0;
        const bool counts_clamps = is_first_load && (part == PART_V || block.slice == 0);
        raw_pack packs[howmany(MAX_SLICE_WIDTH, QUAD_SIZE * PACK_SIZE)];
        block.load_token(packs, part, position, first_column, width);
        block.stage_token(packs, part, position, first_column, width, counts_clamps, &terms[row],
                          [destination = tile[row]](int column, const pack &x) {
                              destination[column / 4] = {x.values[0], x.values[1], x.values[2], x.values[3]};
                              destination[column / 4 + 1] = {x.values[4], x.values[5], x.values[6], x.values[7]};
                          });
    }
}

/* scores += q x transpose(k), over `width` columns. `query_row` is the tile row of the thread's first query. */
static DEVICE_INLINE void accumulate_scores(float (&scores)[TILE_KEYS / 8][4], const tile_row *tile, int query_row,
                                            int width)
{
#pragma unroll 2
    for (int depth = 0; depth < howmany(width, 4); depth++) {
        const float4 queries[2] = {tile[query_row][depth], tile[query_row + 8][depth]};
        UNROLLED (group, TILE_KEYS / 8) {
            UNROLLED (i, 2) {
                const float4 k = tile[FIRST_KEY_ROW + softmax_state::get_key_index(group, i)][depth];
                UNROLLED (row, 2) {
                    const float4 q = queries[row];
                    float &sum = scores[group][2 * row + i];
                    sum = fmaf(q.w, k.w, fmaf(q.z, k.z, fmaf(q.y, k.y, fmaf(q.x, k.x, sum))));
                }
            }
        }
    }
}

/* sums += weights x v, over `width` columns. Of every 16 columns, a lane has four adjacent ones, in two rows of `sums`.
 * It needs the weights of all keys, so each of the four lanes that share its queries broadcasts its own. */
static DEVICE_INLINE void accumulate_values(float (&sums)[MAX_SLICE_WIDTH / 8][4],
                                            const float (&weights)[TILE_KEYS / 8][4], const tile_row *tile, int width)
{
    const int quad_index = get_lane_index() / QUAD_LANE_STRIDE;
#pragma unroll 1
    for (int source = 0; source < QUAD_SIZE; source++) {
        const int source_lane = source * QUAD_LANE_STRIDE + get_lane_index() % QUAD_LANE_STRIDE;
        float source_weights[TILE_KEYS / 8][4];
        UNROLLED (group, TILE_KEYS / 8)
            UNROLLED (i, 4)
                source_weights[group][i] = __shfl_sync(FULL_WARP_MASK, weights[group][i], source_lane);
        UNROLLED (column_group, MAX_SLICE_WIDTH / 16) {
            if (16 * column_group >= width)
                continue;
            UNROLLED (key, TILE_KEYS / QUAD_SIZE) {
                const int value_row = FIRST_VALUE_ROW + key / 2 * 8 + 2 * source + key % 2;
                const float4 v = tile[value_row][QUAD_SIZE * column_group + quad_index];
                const float values[4] = {v.x, v.y, v.z, v.w};
                UNROLLED (row, 2) {
                    UNROLLED (i, 4) {
                        float &sum = sums[2 * column_group + i / 2][2 * row + i % 2];
                        sum = fmaf(source_weights[key / 2][2 * row + key % 2], values[i], sum);
                    }
                }
            }
        }
    }
}

/* Passes the results through the tile's query rows, so that each thread can store whole packs. */
static DEVICE_INLINE void store_results(const float (&results)[MAX_SLICE_WIDTH / 8][4], tile_row *tile,
                                        const attention_block &block, int query_row)
{
    UNROLLED (column_group, MAX_SLICE_WIDTH / 16) {
        const float *low = results[(size_t)2 * column_group], *high = results[2 * column_group + 1];
        UNROLLED (row, 2)
            tile[query_row + 8 * row][QUAD_SIZE * column_group + get_lane_index() / QUAD_LANE_STRIDE] = {
                low[(size_t)2 * row], low[2 * row + 1], high[(size_t)2 * row], high[2 * row + 1]};
    }
    __syncthreads();
#pragma unroll 1
    for (int query = (int)threadIdx.x / QUAD_SIZE; query < BLOCK_QUERIES; query += THREAD_COUNT / QUAD_SIZE)
        block.store_result(block.first_query + query, [source = tile[query], type = block.type](int column) {
            const float4 low = source[column / 4], high = source[column / 4 + 1];
            return round_pack({{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}}, type);
        });
}

static __global__ void __launch_bounds__(THREAD_COUNT) attention_kernel(attention_params params)
{
    __shared__ tile_row tile[TILE_ROWS];
    __shared__ score_terms terms[TILE_ROWS];
    const attention_block block(params, params.out.type, false);
    const int query_row = get_warp_index() * QUERIES_PER_WARP + get_lane_index() % QUAD_LANE_STRIDE;
    softmax_state softmax;
    float sums[MAX_SLICE_WIDTH / 8][4] = {};
#pragma unroll 1
    for (int first_key = 0; first_key < params.token_count; first_key += TILE_KEYS) {
        float scores[TILE_KEYS / 8][4] = {};
#pragma unroll 1
        for (int slice = 0; slice < params.slice_count; slice++) {
            /* The values are needed only once the scores are complete, after the last slice. */
            const bool are_queries_loaded = first_key > 0 && params.slice_count == 1;
            const bool is_last_slice = slice == params.slice_count - 1;
            load_tile_rows(tile, terms, block, are_queries_loaded ? FIRST_KEY_ROW : 0,
                           is_last_slice ? TILE_ROWS : FIRST_VALUE_ROW, first_key, slice);
            __syncthreads();
            if (block.is_warp_active())
                accumulate_scores(scores, tile, query_row,
                                  MIN(params.head_size - slice * MAX_SLICE_WIDTH, MAX_SLICE_WIDTH));
            if (block.is_warp_active() && is_last_slice) {
                softmax.compute_weights(scores, sums, params, &terms[query_row], &terms[FIRST_KEY_ROW],
                                        params.token_count - first_key);
                accumulate_values(sums, scores, tile, params.head_size - block.slice * MAX_SLICE_WIDTH);
            }
            __syncthreads();
        }
    }
    softmax.normalize_sums(sums);
    store_results(sums, tile, block, query_row);
}

static attention_params make_attention_params(const bound_op &bound, const affine_stage &qkv)
{
    attention_params params = {};
    params.qkv = qkv.in;
    params.out = make_matrix(bound.output, bound.output_tensor);
    params.qkv_bias = qkv.bias;
    params.qkv_clamp = qkv.out.epilogue.clamps[SITE_RESULT];
    params.output_clamp = bound.op->epilogue.clamps[SITE_RESULT];
    params.counters = bound.counters;
    params.rotations = static_cast<const float *>(bound.weight);
    params.cosine_scales = bound.scale;
    params.bias = bound.bias;
    params.windows = bound.op->windows;
    params.first_window = windows_get_origin(&params.windows, 0);
    params.head_count = bound.op->head_count;
    params.head_size = params.out.width / params.head_count;
    params.token_count = windows_get_token_count(&params.windows);
    params.is_shifted = params.windows.shift_y || params.windows.shift_x;
    params.has_plain_scores = !params.cosine_scales && !params.bias && !params.is_shifted;
    params.score_scale = 1 / sqrtf((float)params.head_size);
    params.exponent_scale = (params.has_plain_scores ? params.score_scale : 1) * (float)M_LOG2E;
    return params;
}

bool cuda_enqueue_fused_attention(const cuda_queue &queue, const bound_op &bound, const affine_stage &qkv)
{
    assert(!qkv.scale && !has_steps_after_result_clamp(qkv.out.epilogue));
    assert(!has_steps_after_result_clamp(bound.op->epilogue));
    attention_params params = make_attention_params(bound, qkv);
    if (cuda_is_tensor_core_attention_supported(queue, params))
        return cuda_enqueue_tensor_core_attention(queue, params);
    const size_t block_count = partition_attention(&params, BLOCK_QUERIES);
    return launch_kernel(queue, attention_kernel, {block_count, THREAD_COUNT}, params);
}

bool cuda_enqueue_attention(const cuda_queue &queue, const bound_op &bound)
{
    return cuda_enqueue_fused_attention(queue, bound, make_identity_stage(bound));
}
