/* OP_ATTENTION. A thread copies the keys and values of one head of one window into its workspace, and then takes the
 * queries in groups, so that their scores stay in cache from the first product to the second. */
#include "common/base/memory.h"
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/cpu/gemm.h"
#include "dut/engine/vector.h"

#include <assert.h>

constexpr int QUERY_GROUP_SIZE = 8 * GEMM_STRIP_ROWS;
/* How many tokens in advance a row of the input is prefetched. */
constexpr int PREFETCH_DISTANCE = 12;
/* The number of query groups whose expanded bias is cached. It covers a window of 1,152 tokens. */
constexpr int BIAS_CACHE_SLOTS = 24;

/* The three thirds of an input row. */
enum qkv_part { PART_Q, PART_K, PART_V };

/* One thread's buffers. Their rows are padded for GEMM_PADDED. A position is an index within the window. */
struct workspace {
    const struct bound_op *bound;
    int head_size, token_count; /* Of one head and of one window. */
    size_t padded_head_size, padded_token_count;
    int window_index, head_index; /* Whose keys and values are loaded, or -1. */
    int *token_indices, *regions; /* By position. See struct window_token. */
    float *values;                /* (tokens, head size). It also holds the keys before they are transposed. */
    float *keys;                  /* (head size, tokens) */
    float *queries;               /* (group, head size). Their results later replace them. */
    float *scores;                /* (group, tokens) */
    /* A head's bias is the same in every window. Each slot has it in the shape of `scores`, for one query group. */
    float *bias_cache;
    const float *bias_cache_tags[BIAS_CACHE_SLOTS]; /* The address in the bias table of each slot's first value. */
    void *allocation;
};

VECTORISED void cpu_exponentiate_rows(float *scores, size_t stride, int row_count, int width, float *sums)
{
    /* `sums` first holds the maxima. */
    for (size_t row = 0; row < (size_t)row_count; row++)
        VECTOR_REDUCE(sums[row], -INFINITY, vector_max, i, width, scores[row * stride + i]);
    for (size_t row = 0; row < (size_t)row_count; row++, scores += stride) {
        const float row_max = sums[row];
        VECTOR_REDUCE(sums[row], 0, vector_add, i, width, scores[i] = vector_exp(scores[i] - row_max));
    }
}

/* Copies q, k or v of the positions [first, end) to the rows of `out`. It applies the rotary embedding and the cosine
 * normalization to q and k, and the scale of the scores to q. */
VECTORISED static void gather_tokens(const struct workspace *workspace, float *restrict out, enum qkv_part part,
                                     int first, int end)
{
    const struct bound_op *bound = workspace->bound;
    const int size = workspace->head_size;
    const size_t width = tensor_get_dim(bound->output_tensor, -1), stride = 3 * width;
    const float *input = (const float *)bound->input + part * width + (size_t)workspace->head_index * size;
    const float query_scale = bound->scale ? bound->scale[workspace->head_index] : 1 / sqrtf((float)size);
    for (int position = first; position < end; position++, out += workspace->padded_head_size) {
        const float *in = input + workspace->token_indices[position] * stride;
        const int upcoming = MIN(position + PREFETCH_DISTANCE, workspace->token_count - 1);
        for (int i = 0; i < size; i += GEMM_PADDING)
            __builtin_prefetch(input + workspace->token_indices[upcoming] * stride + i);

        float scale = part == PART_Q ? query_scale : 1;
        if (part != PART_V && bound->scale) {
            float sum_of_squares;
            VECTOR_REDUCE(sum_of_squares, 0, vector_add, i, size, in[i] * in[i]);
            scale /= op_compute_cosine_norm(sum_of_squares);
        }
        /* Position 0 is the class token, which is not rotated. */
        if (part != PART_V && bound->weight && position > 0) {
            const float *rotation = (const float *)bound->weight + (size_t)(position - 1) * size;
            for (int i = 0; i < size; i += 2) {
                out[i] = (in[i] * rotation[i] - in[i + 1] * rotation[i + 1]) * scale;
                out[i + 1] = (in[i + 1] * rotation[i] + in[i] * rotation[i + 1]) * scale;
            }
        } else {
            for (int i = 0; i < size; i++)
                out[i] = in[i] * scale;
        }
    }
}

/* Returns the relative position bias of a query group in the shape of its scores, from the cache if it is there. */
static const float *expand_bias(struct workspace *workspace, int first_query, int query_count)
{
    const struct windows *windows = &workspace->bound->op->windows;
    const float *table = workspace->bound->bias;
    const float *tag = table + windows_get_bias_index(windows, workspace->head_index, first_query, 0);
    const size_t slot = first_query / QUERY_GROUP_SIZE % BIAS_CACHE_SLOTS, stride = workspace->padded_token_count;
    float *expanded = workspace->bias_cache + slot * QUERY_GROUP_SIZE * stride;
    if (workspace->bias_cache_tags[slot] == tag)
        return expanded;
    for (int query = 0; query < query_count; query++) {
        /* The biases of one row of keys are contiguous in the table. */
        const float *bias = table + windows_get_bias_index(windows, workspace->head_index, first_query + query, 0);
        for (int key = 0; key < workspace->token_count; key += windows->columns, bias += 2 * windows->columns - 1)
            memcpy(expanded + query * stride + key, bias, windows->columns * sizeof *bias);
    }
    workspace->bias_cache_tags[slot] = tag;
    return expanded;
}

/* Does nothing if they are already loaded. */
static void load_keys_and_values(struct workspace *workspace, int window_index, int head_index)
{
    const int token_count = workspace->token_count;
    if (window_index == workspace->window_index && head_index == workspace->head_index)
        return;
    if (window_index != workspace->window_index) {
        const struct windows *windows = &workspace->bound->op->windows;
        const struct window_origin origin = windows_get_origin(windows, window_index);
        for (int position = 0; position < token_count; position++) {
            const struct window_token token = windows_get_token(windows, origin, position);
            workspace->token_indices[position] = token.index;
            workspace->regions[position] = token.region;
        }
    }
    workspace->window_index = window_index;
    workspace->head_index = head_index;
    gather_tokens(workspace, workspace->values, PART_K, 0, token_count);
    gemm_transpose(workspace->keys, workspace->padded_token_count,
                   (struct matrix){workspace->values, workspace->padded_head_size}, token_count, workspace->head_size);
    gather_tokens(workspace, workspace->values, PART_V, 0, token_count);
}

/* Gives the padding a softmax weight of 0, and the keys from another region of a shifted window almost 0. */
VECTORISED static void mask_scores(const struct workspace *workspace, int first_query, int query_count)
{
    const int token_count = workspace->token_count, *regions = workspace->regions;
    const bool has_several_regions = regions[token_count - 1] != regions[0];
    for (int query = 0; query < query_count; query++) {
        float *restrict scores = workspace->scores + query * workspace->padded_token_count;
        if (has_several_regions)
            for (int key = 0; key < token_count; key++)
                scores[key] += regions[key] == regions[first_query + query] ? 0 : WINDOWS_MASK_SCORE;
        for (size_t key = token_count; key < workspace->padded_token_count; key++)
            scores[key] = -INFINITY;
    }
}

VECTORISED static void divide_rows(float *restrict rows, size_t stride, int row_count, const float *divisors)
{
    for (size_t row = 0; row < (size_t)row_count; row++) {
        const float scale = 1 / divisors[row];
        for (size_t i = 0; i < stride; i++)
            rows[row * stride + i] *= scale;
    }
}

/* Computes softmax(q x transpose(k) + bias) x v for one group of queries, and stores it in the output. */
static void attend_query_group(struct workspace *workspace, int first_query, int query_count)
{
    const struct bound_op *bound = workspace->bound;
    const size_t head_stride = workspace->padded_head_size, score_stride = workspace->padded_token_count;
    const int head_size = workspace->head_size, first_column = workspace->head_index * head_size;
    gather_tokens(workspace, workspace->queries, PART_Q, first_query, first_query + query_count);
    gemm_multiply((struct gemm_problem){
        .out = workspace->scores,
        .out_stride = score_stride,
        .addend = {bound->bias ? expand_bias(workspace, first_query, query_count) : nullptr, score_stride},
        .a = {workspace->queries, head_stride},
        .b = {workspace->keys, score_stride},
        .b_layout = GEMM_PADDED,
        .rows = query_count,
        .columns = (int)score_stride,
        .depth = head_size,
    });
    mask_scores(workspace, first_query, query_count);
    float sums[QUERY_GROUP_SIZE];
    cpu_exponentiate_rows(workspace->scores, score_stride, query_count, (int)score_stride, sums);

    float *results = workspace->queries;
    gemm_multiply((struct gemm_problem){
        .out = results,
        .out_stride = head_stride,
        .a = {workspace->scores, score_stride},
        .b = {workspace->values, head_stride},
        .b_layout = GEMM_PADDED,
        .rows = query_count,
        .columns = (int)head_stride,
        .depth = workspace->token_count,
    });
    /* The softmax divides here, because there are fewer results than scores. */
    divide_rows(results, head_stride, query_count, sums);
    const struct cpu_tile tile = {
        .values = results,
        .row_count = query_count,
        .first_column = first_column,
        .width = head_size,
        .stride = head_stride,
    };
    cpu_apply_epilogue(bound, tile);
    for (int query = 0; query < query_count; query++) {
        const int row = workspace->token_indices[first_query + query];
        float *out = cpu_get_output_tile(bound, row, 1, first_column, head_size).values;
        memcpy(out, results + query * head_stride, head_size * sizeof *out);
    }
}

/* Divides one zeroed allocation among all buffers. The caller frees its `allocation`. */
static struct workspace create_workspace(const struct bound_op *bound)
{
    constexpr size_t alignment = GEMM_PADDING * sizeof(float);
    const int head_size = tensor_get_dim(bound->output_tensor, -1) / bound->op->head_count;
    const int token_count = windows_get_token_count(&bound->op->windows);
    const size_t head_stride = roundup(head_size, GEMM_PADDING), score_stride = roundup(token_count, GEMM_PADDING);
    const size_t key_floats = score_stride * head_stride, query_floats = QUERY_GROUP_SIZE * head_stride;
    const size_t score_floats = QUERY_GROUP_SIZE * score_stride;
    const size_t bias_slot_count = bound->bias ? MIN(howmany(score_stride, QUERY_GROUP_SIZE), BIAS_CACHE_SLOTS) : 0;
    const size_t float_count = 2 * key_floats + query_floats + (1 + bias_slot_count) * score_floats;
    char *allocation =
        memory_allocate_zeroed(1, alignment + float_count * sizeof(float) + 2 * score_stride * sizeof(int));

    struct workspace workspace = {
        .bound = bound,
        .head_size = head_size,
        .token_count = token_count,
        .padded_head_size = head_stride,
        .padded_token_count = score_stride,
        .window_index = -1,
        .head_index = -1,
        .allocation = allocation,
    };
    workspace.values = (float *)(allocation + alignment - (uintptr_t)allocation % alignment);
    workspace.keys = workspace.values + key_floats;
    workspace.queries = workspace.keys + key_floats;
    workspace.scores = workspace.queries + query_floats;
    workspace.bias_cache = workspace.scores + score_floats;
    workspace.token_indices = (int *)(workspace.values + float_count);
    workspace.regions = workspace.token_indices + score_stride;
    return workspace;
}

void cpu_run_attention(const struct bound_op *bound, int thread_count)
{
    assert(!bound->residual && "attention takes no residual");
    const int head_count = bound->op->head_count, token_count = windows_get_token_count(&bound->op->windows);
    const int window_count = tensor_get_row_count(bound->output_tensor) / token_count;
#pragma omp parallel num_threads(thread_count)
    {
        struct workspace workspace = create_workspace(bound);
        /* A static schedule gives each thread consecutive groups, so it seldom reloads keys or biases. */
#pragma omp for collapse(3) schedule(static) nowait
        for (int head_index = 0; head_index < head_count; head_index++) {
            for (int window_index = 0; window_index < window_count; window_index++) {
                for (int first_query = 0; first_query < token_count; first_query += QUERY_GROUP_SIZE) {
                    load_keys_and_values(&workspace, window_index, head_index);
                    attend_query_group(&workspace, first_query, MIN(QUERY_GROUP_SIZE, token_count - first_query));
                }
            }
        }
        free(workspace.allocation);
    }
}
