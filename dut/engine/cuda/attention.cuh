/* The code that the two attention kernels share. Both follow FlashAttention: a block takes a range of queries of one
 * head of one window, and iterates over that window's keys one tile at a time. It reads q, k and v in place, and the
 * scores never leave the registers. A position is the index of a token within its window.
 *
 * Loading: each quad of four adjacent threads loads one token.
 * Arithmetic: each warp has 16 queries. Four of its lanes share queries g and g + 8, and the t-th of those lanes has
 * keys 2 * t and 2 * t + 1 of every group of 8 keys. This is the layout of `sums` in ptx.cuh. */
#pragma once

#include "dut/engine/cuda/fusion.cuh"
#include "dut/engine/cuda/ptx.cuh"

#include <float.h>

constexpr int QUAD_SIZE = 4;
constexpr int QUERIES_PER_WARP = 16;
/* The maximum number of a head's columns that a block holds. A larger head is divided into slices. */
constexpr int MAX_SLICE_WIDTH = 80;

/* The three thirds of an input row. */
enum qkv_part { PART_Q, PART_K, PART_V };

struct attention_params {
    matrix qkv; /* (tokens, 3, heads, head size) */
    matrix out; /* (tokens, heads, head size) */
    /* The bias and the clamp of a fused OP_LINEAR, which the kernel applies as it loads `qkv`. */
    const float *qkv_bias;
    struct clamp qkv_clamp;
    struct clamp output_clamp;
    uint32_t *counters;
    const float *rotations, *cosine_scales, *bias; /* The optional `weight`, `scale` and `bias` of struct op. */
    struct windows windows;
    struct window_origin first_window;
    int head_count, head_size, token_count; /* `token_count` is that of one window. */
    bool is_shifted;
    bool has_plain_scores; /* There are no cosine scales, no bias and no mask, so score_terms are not needed. */
    float score_scale;     /* 1 / sqrt(head size) */
    /* Converts a score minus the row's maximum to a base-2 exponent. For plain scores it includes `score_scale`.
     * Multiplying after the subtraction keeps every finite score from overflowing. */
    float exponent_scale;
    /* Each head of each window has `query_block_count * slice_count` blocks. Each block writes one slice. */
    int queries_per_block, query_block_count, slice_count;
};

/* Divides the queries evenly among blocks of at most `max_queries`, and returns the size of the grid. */
inline size_t partition_attention(attention_params *params, int max_queries)
{
    params->query_block_count = howmany(params->token_count, max_queries);
    params->queries_per_block = roundup(howmany(params->token_count, params->query_block_count), QUERIES_PER_WARP);
    params->slice_count = howmany(params->head_size, MAX_SLICE_WIDTH);
    const size_t window_count = params->out.rows / params->token_count;
    return window_count * params->head_count * params->query_block_count * params->slice_count;
}

/* Whether the tensor core kernel supports the dtype and the head size, and was compiled with its instructions. */
bool cuda_is_tensor_core_attention_supported(const cuda_queue &queue, const attention_params &params);
bool cuda_enqueue_tensor_core_attention(const cuda_queue &queue, attention_params params);

/* What one query or one key contributes to its scores besides the dot product. */
struct alignas(16) score_terms {
    float factor;
    int bias_index;       /* The sum of a query's and a key's is their index in the bias table. */
    int region;           /* See struct window_token. */
    float sum_of_squares; /* Over the slices that have been loaded so far. */
};

/* The part of the problem that this thread's block computes, and its accesses to global memory. */
struct attention_block {
    const attention_params &params;
    dtype type;
    bool is_aligned; /* Every pack is complete and 16-byte aligned. */
    int slice, first_query, end_query, head;
    struct window_origin origin;

    DEVICE_INLINE attention_block(const attention_params &kernel_params, dtype element_type, bool are_packs_aligned)
        : params(kernel_params), type(element_type), is_aligned(are_packs_aligned)
    {
        /* From slowest to fastest, blockIdx runs through (window, head, query block, slice). */
        const int query_block = (int)blockIdx.x / params.slice_count;
        const int window_and_head = query_block / params.query_block_count;
        slice = (int)blockIdx.x % params.slice_count;
        first_query = query_block % params.query_block_count * params.queries_per_block;
        end_query = MIN(first_query + params.queries_per_block, params.token_count);
        head = window_and_head % params.head_count;
        origin = windows_get_origin(&params.windows, window_and_head / params.head_count);
        /* All windows have the same steps. Taking them from a kernel parameter saves two registers. */
        origin.y_step = params.first_window.y_step;
        origin.x_step = params.first_window.x_step;
    }

    /* Returns the first column of this thread's pack number `pack_index`. The threads of a quad interleave. */
    static DEVICE_INLINE int get_pack_column(int pack_index)
    {
        return ((int)threadIdx.x % QUAD_SIZE + QUAD_SIZE * pack_index) * PACK_SIZE;
    }

    DEVICE_INLINE bool is_warp_active() const
    {
        return first_query + get_warp_index() * QUERIES_PER_WARP < end_query;
    }

    /* Returns how many values of a token's head there are from `column` on, or 0 if `position` is out of range. */
    DEVICE_INLINE int count_remaining_values(int part, int position, int column) const
    {
        const int end_position = part == PART_Q ? end_query : params.token_count;
        return position < end_position ? params.head_size - column : 0;
    }

    DEVICE_INLINE raw_pack load_pack(const void *source, dtype source_type, int count) const
    {
        return is_aligned ? load_aligned_pack(source, source_type) : load_raw_pack(source, source_type, count);
    }

    /* Loads this thread's packs of `width` columns of one token's head, from `first_column` on. Values that are out of
     * range are zero. */
    template <int PACK_COUNT>
    DEVICE_INLINE void load_token(raw_pack (&packs)[PACK_COUNT], int part, int position, int first_column,
                                  int width) const
    {
        const size_t row = windows_get_token(&params.windows, origin, MIN(position, params.token_count - 1)).index;
        const size_t offset =
            row * params.qkv.stride + (size_t)(part * params.head_count + head) * params.head_size + first_column;
        UNROLLED (i, PACK_COUNT) {
            const int column = get_pack_column(i);
            const int count = count_remaining_values(part, position, first_column + column);
            packs[i] = {};
            if (column < width && count > 0)
                packs[i] = load_pack(params.qkv.data + (offset + column) * get_element_size(type), type, count);
        }
    }

    /* Decodes a loaded pack, and applies the qkv bias, the qkv clamp and the rotary embedding. Several blocks load the
     * same values, and `counts_clamps` must be true in exactly one of them. */
    DEVICE_INLINE pack transform_pack(const raw_pack &raw, int part, int position, int column, bool counts_clamps) const
    {
        const int count = count_remaining_values(part, position, column);
        const int qkv_column = (part * params.head_count + head) * params.head_size + column;
        pack x = decode_pack(raw, type);
        if (count <= 0)
            return x;
        if (params.qkv_bias) {
            const pack bias = decode_pack(load_pack(params.qkv_bias + qkv_column, DTYPE_F32, count), DTYPE_F32);
            UNROLLED (i, PACK_SIZE)
                x.values[i] += bias.values[i];
            x = round_pack(x, type);
        }
        if (qkv_column < params.qkv_clamp.column_count)
            x = round_pack(apply_clamp(x, params.qkv_clamp, qkv_column, counts_clamps ? params.counters : nullptr),
                           type);
        /* Position 0 is the class token, which is not rotated. */
        if (!params.rotations || part == PART_V || position == 0)
            return x;
        const float *rotation_address = &params.rotations[(position - 1) * params.head_size + column];
        const pack rotation = decode_pack(load_pack(rotation_address, DTYPE_F32, count), DTYPE_F32);
        pack rotated;
        UNROLLED (i, PACK_SIZE) {
            /* Each pair of `rotation` is a cosine and a sine, which rotate the same pair of `x`. */
            const float cosine = rotation.values[i & ~1];
            const float signed_sine = i % 2 ? rotation.values[i] : -rotation.values[i + 1];
            rotated.values[i] = fmaf(x.values[i], cosine, x.values[i ^ 1] * signed_sine);
        }
        return round_pack(rotated, type);
    }

    /* Transforms the packs from load_token, and calls `store_pack(column - first_column, pack)` to put each in shared
     * memory. For a query or a key, it then updates `*terms`, unless the scores are plain. The whole warp must call
     * it. */
    template <int PACK_COUNT, typename StorePack>
    DEVICE_INLINE void stage_token(const raw_pack (&packs)[PACK_COUNT], int part, int position, int first_column,
                                   int width, bool counts_clamps, score_terms *terms, StorePack store_pack) const
    {
        float sum_of_squares = 0;
        UNROLLED (i, PACK_COUNT) {
            const int column = get_pack_column(i);
            if (column >= width)
                continue;
            const pack x = transform_pack(packs[i], part, position, first_column + column, counts_clamps);
            store_pack(column, x);
            if (params.cosine_scales && part != PART_V)
                UNROLLED (j, PACK_SIZE)
                    sum_of_squares = fmaf(x.values[j], x.values[j], sum_of_squares);
        }
        if (params.has_plain_scores || part == PART_V)
            return;
        sum_of_squares = warp_reduce_sum(sum_of_squares, QUAD_SIZE);
        if (threadIdx.x % QUAD_SIZE == 0)
            *terms = compute_score_terms(part, MIN(position, params.token_count - 1),
                                         first_column ? terms->sum_of_squares + sum_of_squares : sum_of_squares);
    }

    /* Cosine attention divides the scores by the norms, instead of q and k, which would have to be rounded again. */
    DEVICE_INLINE score_terms compute_score_terms(int part, int position, float sum_of_squares) const
    {
        const struct windows *windows = &params.windows;
        const int region = windows_get_token(windows, origin, position).region;
        if (part == PART_K)
            return {
                .factor = params.cosine_scales ? 1 / op_compute_cosine_norm(sum_of_squares) : 1,
                .bias_index =
                    windows_get_bias_index(windows, 0, 0, position) - windows_get_bias_index(windows, 0, 0, 0),
                .region = region,
                .sum_of_squares = sum_of_squares,
            };
        return {
            .factor = params.cosine_scales ? params.cosine_scales[head] / op_compute_cosine_norm(sum_of_squares)
                                           : params.score_scale,
            .bias_index = windows_get_bias_index(windows, head, position, 0),
            .region = region,
            .sum_of_squares = sum_of_squares,
        };
    }

    /* Clamps and stores this thread's packs of the result of `query`. `get_pack(column)` returns the pack at a column
     * of the block's slice. */
    template <typename GetPack>
    DEVICE_INLINE void store_result(int query, GetPack get_pack) const
    {
        if (query >= end_query)
            return;
        const int first_column = slice * MAX_SLICE_WIDTH, width = MIN(params.head_size - first_column, MAX_SLICE_WIDTH);
        const size_t row_offset = (size_t)windows_get_token(&params.windows, origin, query).index * params.out.stride;
#pragma unroll 1
        for (int column = get_pack_column(0); column < width; column += QUAD_SIZE * PACK_SIZE) {
            const int out_column = head * params.head_size + first_column + column;
            const pack x = apply_clamp(zero_pack_tail(get_pack(column), width - column), params.output_clamp,
                                       out_column, params.counters);
            char *destination = params.out.data + (row_offset + out_column) * get_element_size(type);
            if (is_aligned)
                store_aligned_pack(destination, type, encode_pack(x, type));
            else
                store_raw_pack(destination, type, encode_pack(x, type), width - column);
        }
    }
};

/* The softmax of a thread's two queries, computed one tile of keys at a time. The four lanes that share those queries
 * are LANE_STRIDE apart. In the arrays of scores and of sums, elements [i][0] and [i][1] belong to the first query, and
 * [i][2] and [i][3] to the second.
 *
 * Non-finite scores behave as in a softmax of the whole row: NaN or +infinity makes the row NaN, -infinity has weight
 * 0, and a row of only -infinity is NaN. */
template <int LANE_STRIDE, bool KEEPS_SUBNORMALS>
struct online_softmax {
    float max_score[2];  /* Over the tiles so far. */
    float weight_sum[2]; /* Of this lane's keys, relative to `max_score`. */

    DEVICE_INLINE online_softmax() : max_score{-FLT_MAX, -FLT_MAX}, weight_sum{0, 0}
    {
    }

    static DEVICE_INLINE float compute_exp2(float x)
    {
        return KEEPS_SUBNORMALS ? exp2f(x) : ptx_exp2(x);
    }

    /* Returns the offset of the thread's query `row`, which is 0 or 1, from its first query. */
    static DEVICE_INLINE int get_query_offset(int row)
    {
        return 8 * row;
    }

    /* Returns the index, within the tile, of the key of scores[group][i]. */
    static DEVICE_INLINE int get_key_index(int group, int i)
    {
        return 8 * group + 2 * (get_lane_index() / LANE_STRIDE % QUAD_SIZE) + i % 2;
    }

    /* Applies the scales, the bias and the mask. `queries` points to the terms of the thread's first query. */
    template <int GROUP_COUNT>
    static DEVICE_INLINE void apply_score_terms(float (&scores)[GROUP_COUNT][4], const attention_params &params,
                                                const score_terms *queries, const score_terms *keys)
    {
        /* A separate loop for each term keeps fewer loads in flight, and so needs fewer registers. */
        if (params.cosine_scales)
            UNROLLED (group, GROUP_COUNT)
                UNROLLED (i, 4)
                    scores[group][i] *= keys[get_key_index(group, i)].factor;
        UNROLLED (group, GROUP_COUNT)
            UNROLLED (i, 4)
                scores[group][i] *= queries[get_query_offset(i / 2)].factor;
        UNROLLED (row, 2) {
            const float *bias = params.bias ? params.bias + queries[get_query_offset(row)].bias_index : nullptr;
            if (bias)
                UNROLLED (key, 2 * GROUP_COUNT)
                    scores[key / 2][2 * row + key % 2] += bias[keys[get_key_index(key / 2, key)].bias_index];
        }
        if (params.is_shifted)
            UNROLLED (group, GROUP_COUNT)
                UNROLLED (i, 4)
                    if (queries[get_query_offset(i / 2)].region != keys[get_key_index(group, i)].region)
                        scores[group][i] += WINDOWS_MASK_SCORE;
    }

    /* Replaces one tile's dot products in `scores` by unnormalized softmax weights, and rescales the weighted `sums` of
     * the earlier tiles to the new maximum. Only the first `key_count` keys exist. The whole warp must call it. */
    template <int GROUP_COUNT, int COLUMN_GROUP_COUNT>
    DEVICE_INLINE void compute_weights(float (&scores)[GROUP_COUNT][4], float (&sums)[COLUMN_GROUP_COUNT][4],
                                       const attention_params &params, const score_terms *queries,
                                       const score_terms *keys, int key_count)
    {
        if (!params.has_plain_scores)
            apply_score_terms(scores, params, queries, keys);
        if (key_count < 8 * GROUP_COUNT)
            UNROLLED (group, GROUP_COUNT)
                UNROLLED (i, 4) {
                    const bool has_key = 8 * group + i % 2 < key_count - get_key_index(0, 0);
                    scores[group][i] = has_key ? scores[group][i] : -INFINITY;
                }
        UNROLLED (row, 2) {
            float new_max = max_score[row];
            UNROLLED (group, GROUP_COUNT)
                new_max = fmaxf(new_max, fmaxf(scores[group][2 * row], scores[group][2 * row + 1]));
            new_max = warp_reduce_max(new_max, QUAD_SIZE, LANE_STRIDE);
            const float correction = compute_exp2((max_score[row] - new_max) * params.exponent_scale);
            max_score[row] = new_max;
            weight_sum[row] *= correction;
            UNROLLED (i, 2) {
                UNROLLED (group, COLUMN_GROUP_COUNT)
                    sums[group][2 * row + i] *= correction;
                UNROLLED (group, GROUP_COUNT) {
                    float &score = scores[group][2 * row + i];
                    score = compute_exp2((score - new_max) * params.exponent_scale);
                    weight_sum[row] += score;
                }
            }
        }
    }

    /* Divides the weighted `sums` by the sum of the weights, after the last tile. The whole warp must call it. */
    template <int COLUMN_GROUP_COUNT>
    DEVICE_INLINE void normalize_sums(float (&sums)[COLUMN_GROUP_COUNT][4]) const
    {
        const float reciprocals[2] = {1 / warp_reduce_sum(weight_sum[0], QUAD_SIZE, LANE_STRIDE),
                                      1 / warp_reduce_sum(weight_sum[1], QUAD_SIZE, LANE_STRIDE)};
        UNROLLED (group, COLUMN_GROUP_COUNT)
            UNROLLED (i, 4)
                sums[group][i] *= reciprocals[i / 2];
    }
};
