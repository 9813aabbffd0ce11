/* Applies an operation's clamps, activation and residual. */
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/vector.h"

#include <sys/param.h>

/* An epilogue makes several passes, so it works on strips of rows that stay in the L1 cache. */
constexpr int STRIP_ELEMENT_COUNT = 4096;
/* The range check takes this many rows together, which shortens its chain of dependent maxima. */
constexpr int ROW_GROUP_SIZE = 8;

static int get_strip_row_count(int width)
{
    return roundup(howmany(STRIP_ELEMENT_COUNT, width), ROW_GROUP_SIZE);
}

/* Tests the range with two integer maxima for each vector. As signed integers, the bits of positive floats increase
 * with their magnitude. As unsigned integers, those of negative floats do, and exceed those of all positive floats. In
 * both orders, NaN is above infinity. */
VECTORISED static bool are_all_in_range(const float *values, int row_count, int width, size_t stride,
                                        const struct clamp *clamp)
{
    int32_t signed_max = 0;
    uint32_t unsigned_max = 0;
    for (int first_row = 0; first_row < row_count; first_row += ROW_GROUP_SIZE) {
        const float *rows[ROW_GROUP_SIZE];
        for (int row = 0; row < ROW_GROUP_SIZE; row++)
            rows[row] = values + MIN(first_row + row, row_count - 1) * stride;
        for (int column = 0; column < width; column++) {
            int32_t group_signed_max = 0;
            uint32_t group_unsigned_max = 0;
            for (int row = 0; row < ROW_GROUP_SIZE; row++) {
                int32_t bits;
                memcpy(&bits, &rows[row][column], sizeof bits);
                group_signed_max = row ? MAX(group_signed_max, bits) : bits;
                group_unsigned_max = MAX(group_unsigned_max, (uint32_t)bits);
            }
            signed_max = MAX(signed_max, group_signed_max);
            unsigned_max = MAX(unsigned_max, group_unsigned_max);
        }
    }
    int32_t high_bits;
    uint32_t low_bits;
    memcpy(&high_bits, &clamp->high, sizeof high_bits);
    memcpy(&low_bits, &clamp->low, sizeof low_bits);
    /* Setting the sign bit turns a lower bound of +0 into -0. */
    return signed_max <= high_bits && unsigned_max <= (low_bits | 0x80000000U);
}

/* Returns how many leading columns of `values`, which has the shape of `tile`, must be clamped one by one. That is 0
 * unless a value is out of range. */
static int count_columns_to_clamp(const struct clamp *clamp, const float *values, struct cpu_tile tile)
{
    const int width = MIN(tile.width, clamp->column_count - tile.first_column);
    return width > 0 && !are_all_in_range(values, tile.row_count, width, tile.stride, clamp) ? width : 0;
}

static float clamp_value(const struct clamp *clamp, float value, uint32_t *replaced_count)
{
    if (clamp_is_in_range(clamp, value))
        return value;
    ++*replaced_count;
    return clamp_get_replacement(clamp, value);
}

static void add_to_counter(const struct bound_op *bound, const struct clamp *clamp, uint32_t replaced_count)
{
#pragma omp atomic
    bound->counters[clamp->counter_index] += replaced_count;
}

static void clamp_tile(const struct bound_op *bound, enum clamp_site site, struct cpu_tile tile)
{
    const struct clamp *clamp = &bound->op->epilogue.clamps[site];
    const int width = count_columns_to_clamp(clamp, tile.values, tile);
    if (!width)
        return;
    uint32_t replaced_count = 0;
    for (size_t row = 0; row < (size_t)tile.row_count; row++) {
        float *values = tile.values + row * tile.stride;
        for (int column = 0; column < width; column++)
            values[column] = clamp_value(clamp, values[column], &replaced_count);
    }
    add_to_counter(bound, clamp, replaced_count);
}

/* A macro, because the loop vectorizes only if `function` is inlined. */
#define MAP_VALUES(values, count, function)                                                                            \
    for (int i = 0; i < (count); i++)                                                                                  \
    (values)[i] = function((values)[i])

/* `residual` may be nullptr. */
VECTORISED static void activate_and_add(float *restrict values, const float *residual, int count,
                                        enum activation activation)
{
    switch (activation) {
    case ACTIVATION_NONE:
        break;
    case ACTIVATION_GELU:
        MAP_VALUES(values, count, vector_gelu);
        break;
    case ACTIVATION_GELU_TANH:
        MAP_VALUES(values, count, vector_gelu_tanh);
        break;
    case ACTIVATION_SILU:
        MAP_VALUES(values, count, vector_silu);
        break;
    case ACTIVATION_SIGMOID:
        MAP_VALUES(values, count, vector_sigmoid);
        break;
    case ACTIVATION_TANH:
        MAP_VALUES(values, count, vector_tanh);
        break;
    }
    if (residual)
        for (int i = 0; i < count; i++)
            values[i] += residual[i];
}

/* The slow path, for a residual that has a value out of range. The residual itself is not changed. */
static void activate_and_add_clamped(const struct bound_op *bound, struct cpu_tile strip)
{
    const struct clamp *clamp = &bound->op->epilogue.clamps[SITE_RESIDUAL];
    uint32_t replaced_count = 0;
    for (size_t row = 0; row < (size_t)strip.row_count; row++) {
        const size_t offset = row * strip.stride;
        activate_and_add(strip.values + offset, nullptr, strip.width, bound->op->epilogue.activation);
        for (size_t i = offset; i < offset + strip.width; i++)
            strip.values[i] += clamp_value(clamp, strip.residual[i], &replaced_count);
    }
    add_to_counter(bound, clamp, replaced_count);
}

static void apply_epilogue_to_strip(const struct bound_op *bound, struct cpu_tile strip)
{
    const struct epilogue *epilogue = &bound->op->epilogue;
    clamp_tile(bound, SITE_RESULT, strip);
    if (strip.residual && count_columns_to_clamp(&epilogue->clamps[SITE_RESIDUAL], strip.residual, strip)) {
        activate_and_add_clamped(bound, strip);
    } else if (epilogue->activation || strip.residual) {
        for (size_t row = 0; row < (size_t)strip.row_count; row++) {
            const float *residual = strip.residual ? strip.residual + row * strip.stride : nullptr;
            activate_and_add(strip.values + row * strip.stride, residual, strip.width, epilogue->activation);
        }
    }
    clamp_tile(bound, SITE_SUM, strip);
}

void cpu_apply_epilogue(const struct bound_op *bound, struct cpu_tile tile)
{
    struct cpu_tile strip = tile;
    for (int first_row = 0; first_row < tile.row_count; first_row += strip.row_count) {
        strip.row_count = MIN(get_strip_row_count(tile.width), tile.row_count - first_row);
        strip.values = tile.values + first_row * tile.stride;
        strip.residual = tile.residual ? tile.residual + first_row * tile.stride : nullptr;
        apply_epilogue_to_strip(bound, strip);
    }
}

void cpu_run_by_rows(const struct bound_op *bound, int thread_count, cpu_row_function *compute_row)
{
    const int row_count = tensor_get_row_count(bound->output_tensor), width = tensor_get_dim(bound->output_tensor, -1);
    const int strip_row_count = get_strip_row_count(width);
#pragma omp parallel for num_threads(thread_count)
    for (int first_row = 0; first_row < row_count; first_row += strip_row_count) {
        const struct cpu_tile strip =
            cpu_get_output_tile(bound, first_row, MIN(strip_row_count, row_count - first_row), 0, width);
        for (size_t row = 0; row < (size_t)strip.row_count; row++)
            compute_row(bound, strip.values + row * width, first_row + row, width);
        apply_epilogue_to_strip(bound, strip);
    }
}
