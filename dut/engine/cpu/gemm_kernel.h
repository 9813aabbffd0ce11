/* The implementation of gemm.h, as a template that each instruction set's source file includes. That file defines:
 *
 *   simd_vector, LANE_COUNT   a vector type, and its width in floats
 *   simd_multiply_add         sum + a * b, for a scalar `a`
 *   simd_interleave           the elements of two vectors, alternately, as two vectors
 *   TARGET                    the attribute that lets a function use those instructions
 *   TILE_VECTORS              the width of a register tile, in vectors: 2 to 4
 *   MAX_PANEL_DEPTH           chosen so that two panels fill half of the L2 cache of such processors
 *
 * `b` is packed one panel at a time. Each panel is multiplied by all rows of `a`, one register tile at a time. */
#include <assert.h>
#include <string.h>
#include <sys/param.h>

#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED(index, count) _Pragma("GCC unroll 16") for (int(index) = 0; (index) < (count); (index)++)

constexpr int TILE_COLUMNS = TILE_VECTORS * LANE_COUNT;
constexpr int CACHE_LINE_FLOATS = 16;
/* How many rows of the next panel are prefetched during each tile. */
constexpr int PREFETCH_ROW_COUNT = 2;

typedef float unaligned_vector __attribute__((vector_size(sizeof(simd_vector)), aligned(4), may_alias));

/* Transposes LANE_COUNT x LANE_COUNT values in registers, by log2(LANE_COUNT) rounds of a perfect shuffle. */
INLINE void transpose_square(float *out, size_t out_stride, struct matrix in)
{
    simd_vector rows[LANE_COUNT], shuffled[LANE_COUNT];
    UNROLLED (i, LANE_COUNT)
        rows[i] = *(const unaligned_vector *)(in.values + i * in.stride);
    UNROLLED (round, __builtin_ctz(LANE_COUNT)) {
        UNROLLED (i, LANE_COUNT / 2)
            simd_interleave(&shuffled[i + i], rows[i], rows[i + LANE_COUNT / 2]);
        UNROLLED (i, LANE_COUNT)
            rows[i] = shuffled[i];
    }
    UNROLLED (i, LANE_COUNT)
        ((unaligned_vector *)(out + i * out_stride))[0] = rows[i];
}

TARGET static void transpose_matrix(float *out, size_t out_stride, struct matrix in, int rows, int columns)
{
    if (rows < LANE_COUNT || columns < LANE_COUNT) {
        for (size_t row = 0; row < (size_t)rows; row++)
            for (size_t column = 0; column < (size_t)columns; column++)
                out[column * out_stride + row] = in.values[row * in.stride + column];
        return;
    }
    for (int top = 0; top < rows; top += LANE_COUNT) {
        for (int left = 0; left < columns; left += LANE_COUNT) {
            /* A square that would cross the edge is moved back, and overlaps the previous one. */
            size_t row = MIN(top, rows - LANE_COUNT), column = MIN(left, columns - LANE_COUNT);
            transpose_square(out + column * out_stride + row, out_stride, matrix_get_view(in, row, column));
        }
    }
}

/* The part of a product that is accumulated in registers. Rows past the end of the matrix repeat its last row. */
struct register_tile {
    float *out[GEMM_STRIP_ROWS];
    const float *addend[GEMM_STRIP_ROWS], *a[GEMM_STRIP_ROWS];
    struct matrix b;
    const float *prefetch_rows[PREFETCH_ROW_COUNT]; /* Rows of `b` that will be packed next. */
    size_t next_strip_offset;                       /* From a row of `a` to that of the next strip, in elements. */
    int depth;
};

/* Adds the outer product of column `k` of `a` and `b_row` to `sums`. */
INLINE void add_outer_product(simd_vector sums[GEMM_STRIP_ROWS][TILE_VECTORS], const struct register_tile *tile,
                              size_t k, const float *b_row, int vector_count)
{
    simd_vector b[TILE_VECTORS];
    UNROLLED (i, vector_count)
        b[i] = ((const unaligned_vector *)b_row)[i];
    UNROLLED (row, GEMM_STRIP_ROWS) {
        UNROLLED (i, vector_count)
            sums[row][i] = simd_multiply_add(tile->a[row][k], b[i], sums[row][i]);
    }
}

INLINE void multiply_tile(const struct register_tile *tile, int vector_count)
{
    simd_vector sums[GEMM_STRIP_ROWS][TILE_VECTORS];
    UNROLLED (row, GEMM_STRIP_ROWS) {
        UNROLLED (i, vector_count)
            sums[row][i] = ((const unaligned_vector *)tile->addend[row])[i];
    }
    const float *b_row = tile->b.values;
    for (size_t k = 0, depth = tile->depth; k < depth;) {
        UNROLLED (i, PREFETCH_ROW_COUNT)
            __builtin_prefetch(tile->prefetch_rows[i] + k, 0, 2);
        UNROLLED (row, GEMM_STRIP_ROWS)
            __builtin_prefetch(tile->a[row] + tile->next_strip_offset + k, 0, 2);
        const size_t end = MIN(k + CACHE_LINE_FLOATS, depth);
        /* With AVX2, unrolling by 4 is about 3% faster than unrolling fully or not at all. */
#pragma GCC unroll 4
        for (; k < end; k++, b_row += tile->b.stride)
            add_outer_product(sums, tile, k, b_row, vector_count);
    }
    UNROLLED (row, GEMM_STRIP_ROWS) {
        UNROLLED (i, vector_count)
            ((unaligned_vector *)tile->out[row])[i] = sums[row][i];
    }
}

/* Calls multiply_tile with a constant `vector_count`, which lets the compiler keep the sums in registers. */
TARGET static void dispatch_tile(const struct register_tile *tile, int vector_count)
{
    if (vector_count == 1)
        multiply_tile(tile, 1);
    else if (vector_count == TILE_VECTORS)
        multiply_tile(tile, TILE_VECTORS);
    else if (vector_count == 2)
        multiply_tile(tile, 2);
    else
        multiply_tile(tile, TILE_VECTORS - 1);
}

/* Multiplies a tile whose last vector is incomplete in a padded buffer, so that no access passes the end of a row. */
TARGET static void multiply_partial_tile(struct register_tile tile, int columns)
{
    float padded[GEMM_STRIP_ROWS][TILE_COLUMNS] = {};
    float *out[GEMM_STRIP_ROWS];
    for (int row = 0; row < GEMM_STRIP_ROWS; row++) {
        memcpy(padded[row], tile.addend[row], columns * sizeof(float));
        out[row] = tile.out[row];
        tile.addend[row] = tile.out[row] = padded[row];
    }
    dispatch_tile(&tile, howmany(columns, LANE_COUNT));
    for (int row = 0; row < GEMM_STRIP_ROWS; row++)
        memcpy(out[row], padded[row], columns * sizeof(float));
}

/* Solves a problem whose `b` is padded and at most one panel wide. Meanwhile it prefetches the first `next_row_count`
 * rows of `next_panel`. */
TARGET static void multiply_panel(const struct gemm_problem *problem, struct matrix next_panel, int next_row_count)
{
    static const float zeros[TILE_COLUMNS];
    const struct matrix *addend = &problem->addend;
    int prefetched_count = 0;
    for (int top = 0; top < problem->rows; top += GEMM_STRIP_ROWS) {
        for (int left = 0; left < problem->columns; left += TILE_COLUMNS) {
            const bool has_next_strip = top + 2 * GEMM_STRIP_ROWS <= problem->rows;
            struct register_tile tile;
            tile.b = matrix_get_view(problem->b, 0, left);
            tile.next_strip_offset = has_next_strip ? GEMM_STRIP_ROWS * problem->a.stride : 0;
            tile.depth = problem->depth;
            UNROLLED (i, GEMM_STRIP_ROWS) {
                size_t row = MIN(top + i, problem->rows - 1);
                tile.out[i] = problem->out + row * problem->out_stride + left;
                tile.addend[i] = addend->values ? addend->values + row * addend->stride + left : zeros;
                tile.a[i] = problem->a.values + row * problem->a.stride;
            }
            UNROLLED (i, PREFETCH_ROW_COUNT) {
                if (prefetched_count < next_row_count)
                    tile.prefetch_rows[i] = next_panel.values + prefetched_count++ * next_panel.stride;
                else
                    tile.prefetch_rows[i] = tile.a[0]; /* Already in cache, and cheaper than a branch. */
            }
            const int columns = MIN(problem->columns - left, TILE_COLUMNS);
            if (columns % LANE_COUNT)
                multiply_partial_tile(tile, columns);
            else
                dispatch_tile(&tile, columns / LANE_COUNT);
        }
    }
}

/* Copies the (depth, columns) submatrix of `b` that starts at (first_k, left) to `panel`, padded with zeros. */
TARGET static void pack_panel(float *panel, const struct gemm_problem *problem, int first_k, int left, int depth,
                              int columns)
{
    if (columns % LANE_COUNT)
        memset(panel, 0, sizeof *panel * depth * GEMM_PANEL_COLUMNS);
    if (problem->b_layout == GEMM_TRANSPOSED) {
        transpose_matrix(panel, GEMM_PANEL_COLUMNS, matrix_get_view(problem->b, left, first_k), columns, depth);
        return;
    }
    for (size_t k = 0; k < (size_t)depth; k++)
        memcpy(panel + k * GEMM_PANEL_COLUMNS, matrix_get_view(problem->b, first_k + k, left).values,
               columns * sizeof *panel);
}

TARGET static void multiply_matrices(const struct gemm_problem *problem)
{
    assert(problem->depth > 0);
    alignas(64) float panel[MAX_PANEL_DEPTH * GEMM_PANEL_COLUMNS];
    /* The depth is divided into equal parts of whole cache lines. */
    const int part_count = howmany(problem->depth, MAX_PANEL_DEPTH);
    const int panel_depth = roundup(howmany(problem->depth, part_count), CACHE_LINE_FLOATS);
    for (int left = 0; left < problem->columns; left += GEMM_PANEL_COLUMNS) {
        for (int k = 0; k < problem->depth; k += panel_depth) {
            struct gemm_problem part = *problem;
            part.out += left;
            /* Each part after the first continues the sums that the previous one stored. */
            part.addend = k ? (struct matrix){part.out, part.out_stride} : matrix_get_view(problem->addend, 0, left);
            part.a.values += k;
            part.columns = MIN(problem->columns - left, GEMM_PANEL_COLUMNS);
            part.depth = MIN(problem->depth - k, panel_depth);
            if (problem->b_layout == GEMM_PADDED) {
                part.b = matrix_get_view(problem->b, k, left);
            } else {
                pack_panel(panel, problem, k, left, part.depth, part.columns);
                part.b = (struct matrix){panel, GEMM_PANEL_COLUMNS};
            }

            /* Only weights, which are transposed, come from main memory and need prefetching. */
            const bool is_last_part = k + panel_depth >= problem->depth;
            const int next_left = is_last_part ? left + GEMM_PANEL_COLUMNS : left;
            const int next_k = is_last_part ? 0 : k + panel_depth;
            if (problem->b_layout == GEMM_TRANSPOSED && next_left < problem->columns)
                multiply_panel(&part, matrix_get_view(problem->b, next_left, next_k),
                               MIN(problem->columns - next_left, GEMM_PANEL_COLUMNS));
            else
                multiply_panel(&part, problem->b, 0);
        }
    }
}
