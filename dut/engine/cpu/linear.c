/* OP_LINEAR: threads take tiles of the result, and apply the epilogue to each while it is in the L2 cache. */
#include "common/base/memory.h"
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/cpu/gemm.h"
#include "dut/engine/vector.h"

/* Each tile packs its own copy of its weights, so tall tiles cost less than wide ones. */
constexpr int MAX_TILE_ROWS = 576;
constexpr int MAX_TILE_COLUMNS = 384;
/* With this many tiles for each thread, an uneven division no longer matters. */
constexpr int BALANCED_TILES_PER_THREAD = 16;
constexpr int MIN_TILE_ROWS = 4 * GEMM_STRIP_ROWS;
/* How many indices in advance a rewired weight is prefetched. */
constexpr size_t PREFETCH_DISTANCE = 64;

VECTORISED static void scale_row(float *restrict out, const float *scale, const float *bias, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = out[i] * scale[i] + bias[i];
}

void cpu_gather_patch(float *out, const float *input, const struct patches *patches, int patch_index)
{
    const struct strides *in_strides = &patches->input_strides, *out_strides = &patches->output_strides;
    const size_t channel_count = patches->channels, in_step = in_strides->channel, out_step = out_strides->channel;
    const int size = patches->size, first_offset = patches_locate_pixel(patches, patch_index, 0, 0);
    /* Most patches have no padding, and can skip the bounds check of each pixel. */
    const bool is_inside = first_offset >= 0 && patches_locate_pixel(patches, patch_index, size - 1, size - 1) >= 0;
    for (int y = 0; y < size; y++) {
        for (int x = 0; x < size; x++) {
            const int offset = is_inside ? first_offset + y * in_strides->y + x * in_strides->x
                                         : patches_locate_pixel(patches, patch_index, y, x);
            float *pixel = out + (y * out_strides->y + x * out_strides->x);
            for (size_t channel = 0; channel < channel_count; channel++)
                pixel[channel * out_step] = offset < 0 ? 0 : input[offset + channel * in_step];
        }
    }
}

/* Returns the position of the first of the ascending `indices` that is at least `value`, or `count`. */
static size_t find_lower_bound(const uint32_t *indices, size_t count, size_t value)
{
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (indices[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Sets each rewired weight in the index range [first, end) to the mean of its copies. Cache misses dominate the cost,
 * hence the prefetch. Without a fault, nothing is written. With one, threads that share weights write equal values. */
static void average_rewired_weights(const struct bound_op *bound, size_t first, size_t end)
{
    const struct tensor *copies_tensor = &bound->tensors[bound->op->copies];
    const size_t index_count = tensor_get_dim(copies_tensor, 0), copy_count = tensor_get_dim(copies_tensor, 1);
    const uint32_t *indices = bound->indices;
    float *weights = bound->weight;
    for (size_t i = find_lower_bound(indices, index_count, first); i < index_count && indices[i] < end; i++) {
        const size_t upcoming_index = indices[MIN(i + PREFETCH_DISTANCE, index_count - 1)];
        __builtin_prefetch(weights + MIN(upcoming_index, end));
        const float *copies = (const float *)bound->copies + i * copy_count;
        bool are_equal = true;
        for (size_t copy = 0; copy < copy_count; copy++)
            are_equal &= copies[copy] == weights[indices[i]];
        if (!are_equal)
            weights[indices[i]] = op_average_copies(copies, (int)copy_count);
    }
}

/* `input` has the tile's rows, each of `depth` values. */
static void compute_tile(const struct bound_op *bound, const float *input, int depth, struct cpu_tile tile)
{
    const size_t first_column = tile.first_column;
    if (bound->copies)
        average_rewired_weights(bound, first_column * depth, (first_column + tile.width) * depth);
    const struct matrix weights = {.values = bound->weight, .stride = depth};
    /* The product adds the bias itself, unless a scale must be applied first. */
    const struct matrix bias = {.values = bound->scale ? nullptr : bound->bias, .stride = 0};
    gemm_multiply((struct gemm_problem){
        .out = tile.values,
        .out_stride = tile.stride,
        .addend = matrix_get_view(bias, 0, first_column),
        .a = {input, depth},
        .b = matrix_get_view(weights, first_column, 0),
        .b_layout = GEMM_TRANSPOSED,
        .rows = tile.row_count,
        .columns = tile.width,
        .depth = depth,
    });
    if (bound->scale && bound->bias)
        for (size_t row = 0; row < (size_t)tile.row_count; row++)
            scale_row(tile.values + row * tile.stride, bound->scale + first_column, bound->bias + first_column,
                      tile.width);
    cpu_apply_epilogue(bound, tile);
}

/* The number of tiles along each axis of the result. */
struct tile_grid {
    int height, width;
};

/* Returns the smallest grid that the threads can share evenly. It splits columns before rows, which costs less. */
static struct tile_grid choose_tile_grid(int row_count, int column_count, int thread_count)
{
    const int panel_count = howmany(column_count, GEMM_PANEL_COLUMNS);
    struct tile_grid grid = {howmany(row_count, MAX_TILE_ROWS), howmany(column_count, MAX_TILE_COLUMNS)};
    for (;;) {
        const int tile_count = grid.height * grid.width;
        if (tile_count % thread_count == 0 || tile_count >= BALANCED_TILES_PER_THREAD * thread_count)
            return grid;
        if (grid.width < panel_count)
            grid.width++;
        else if (row_count >= MIN_TILE_ROWS * (grid.height + 1))
            grid.height++;
        else
            return grid;
    }
}

/* Divides `total` evenly into `part_count` parts whose boundaries are multiples of `alignment`, and returns where part
 * `part_index` starts. */
static int get_part_start(int total, int alignment, int part_count, int part_index)
{
    const int64_t unit_count = howmany(total, alignment);
    return (int)MIN(unit_count * part_index / part_count * alignment, total);
}

void cpu_run_linear(const struct bound_op *bound, int thread_count)
{
    const struct patches *patches = &bound->op->patches;
    const int row_count = tensor_get_row_count(bound->output_tensor);
    const int column_count = tensor_get_dim(bound->output_tensor, -1);
    const int depth = (int)(bound->tensors[bound->op->weight].element_count / column_count);
    const struct tile_grid grid = choose_tile_grid(row_count, column_count, thread_count);
#pragma omp parallel num_threads(thread_count)
    {
        /* A convolution gathers a tile's patches here. The thread's next tile reuses them if it has the same rows. */
        const size_t max_tile_rows = row_count / grid.height + 2 * GEMM_STRIP_ROWS;
        float *gathered = patches->size ? memory_resize(nullptr, sizeof *gathered * max_tile_rows * depth) : nullptr;
        int gathered_top = -1;
#pragma omp for collapse(2) schedule(dynamic) nowait
        for (int y = 0; y < grid.height; y++) {
            for (int x = 0; x < grid.width; x++) {
                const int top = get_part_start(row_count, GEMM_STRIP_ROWS, grid.height, y);
                const int bottom = get_part_start(row_count, GEMM_STRIP_ROWS, grid.height, y + 1);
                const int left = get_part_start(column_count, GEMM_PANEL_COLUMNS, grid.width, x);
                const int right = get_part_start(column_count, GEMM_PANEL_COLUMNS, grid.width, x + 1);
                if (gathered && top != gathered_top) {
                    for (int row = top; row < bottom; row++)
                        cpu_gather_patch(gathered + (size_t)(row - top) * depth, bound->input, patches, row);
                    gathered_top = top;
                }
                const float *input = gathered ? gathered : (const float *)bound->input + (size_t)top * depth;
                compute_tile(bound, input, depth, cpu_get_output_tile(bound, top, bottom - top, left, right - left));
            }
        }
        free(gathered);
    }
}
