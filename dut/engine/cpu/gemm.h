/* Single-threaded matrix multiplication in fp32. Each result is one chain of fused multiply-adds in order of depth, so
 * no bit depends on how the work is partitioned, or on the processor's vector width.
 *
 * A BLAS first packs both operands. With the few hundred rows of an inference, that step is limited by memory. This
 * code reads `a` in place, and prefetches the next panel of `b` while it multiplies by the current one. The functions
 * are thread-safe, and allocate only on the stack (up to 256 KiB). */
#pragma once

#include <stddef.h>

/* The widest vector, in floats. */
constexpr int GEMM_PADDING = 16;
/* The columns and the rows that are multiplied together. Callers should partition work in multiples of these. */
constexpr int GEMM_PANEL_COLUMNS = 64;
constexpr int GEMM_STRIP_ROWS = 6;

/* A view of a row-major matrix. */
struct matrix {
    const float *values;
    size_t stride; /* Between rows, in elements. */
};

/* How the operand `b` is stored. */
enum gemm_layout {
    GEMM_PLAIN,      /* (depth, columns) */
    GEMM_TRANSPOSED, /* (columns, depth), as weights are. */
    GEMM_PADDED,     /* As GEMM_PLAIN, with rows padded to a multiple of GEMM_PADDING. Read in place: keep it small. */
};

/* out (rows, columns) = addend + a (rows, depth) x b. */
struct gemm_problem {
    float *out;
    size_t out_stride;
    struct matrix addend; /* It may be null, `out` itself, or one row with a stride of 0. */
    struct matrix a, b;
    enum gemm_layout b_layout;
    int rows, columns, depth;
};

/* gemm_kernel.h, compiled for one instruction set. */
struct gemm_kernel {
    bool uses_fma; /* False on x86 before AVX2, where each step rounds twice and so gives other bits. */
    void (*multiply)(const struct gemm_problem *problem);
    void (*transpose)(float *out, size_t out_stride, struct matrix in, int rows, int columns);
};

extern const struct gemm_kernel gemm_avx512, gemm_avx2, gemm_portable;

/* Enumerates the kernels that this processor can run. Index 0 is the fastest. Returns nullptr after the last. */
const struct gemm_kernel *gemm_get_kernel(int index);

static inline void gemm_multiply(struct gemm_problem problem)
{
    gemm_get_kernel(0)->multiply(&problem);
}

/* Writes the transpose of `in` (rows, columns) to `out`, which must not overlap it. */
static inline void gemm_transpose(float *out, size_t out_stride, struct matrix in, int rows, int columns)
{
    gemm_get_kernel(0)->transpose(out, out_stride, in, rows, columns);
}

/* Returns the submatrix that starts at (row, column). A view of a null matrix is null. */
static inline struct matrix matrix_get_view(struct matrix matrix, size_t row, size_t column)
{
    return (struct matrix){matrix.values ? matrix.values + row * matrix.stride + column : nullptr, matrix.stride};
}
