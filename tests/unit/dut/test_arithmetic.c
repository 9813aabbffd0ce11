/* Tests the CPU backend's elementary functions against libm, its matrix products against a plain loop, and the
 * guarantees of the checksum. */
#include "common/base/memory.h"
#include "common/base/random.h"
#include "dut/engine/checksum.h"
#include "dut/engine/cpu/gemm.h"
#include "dut/engine/vector.h"

#include "tests/unit/unit.h"

TEST(exp_is_within_a_few_ulps_of_libm)
{
    for (int i = 0; i <= 600000; i++) {
        const float x = (float)i * -1e-4F;
        assert_true(fabs(vector_exp(x) / exp((double)x) - 1) < 4e-7);
    }
    assert_true(vector_exp(-INFINITY) == 0);
    assert_true(vector_exp(-3e38F) == 0);
    assert_true(isnan(vector_exp(NAN)));
}

TEST(gelu_and_its_tanh_approximation_match_their_definitions)
{
    for (int i = -200000; i <= 200000; i++) {
        const float value = (float)i * 1e-4F;
        const double x = value, tolerance = 4e-7 * fmax(1, fabs(x));
        const double expected_gelu = x * (1 + erf(x / sqrt(2))) / 2;
        const double expected_gelu_tanh = x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
        assert_true(fabs(vector_gelu(value) - expected_gelu) < tolerance);
        assert_true(fabs(vector_gelu_tanh(value) - expected_gelu_tanh) < tolerance);
    }
}

TEST(sigmoid_tanh_and_silu_match_their_definitions)
{
    for (int i = -200000; i <= 200000; i++) {
        const float value = (float)i * 1e-4F;
        const double x = value;
        assert_true(fabs(vector_sigmoid(value) - 1 / (1 + exp(-x))) < 2e-7);
        assert_true(fabs(vector_tanh(value) - tanh(x)) < 4e-7);
        assert_true(fabs(vector_silu(value) - x / (1 + exp(-x))) < 4e-7 * fmax(1, fabs(x)));
    }
}

/* Masking a corrupted value would change the error rate that an experiment measures. */
TEST(gelu_propagates_nan_infinity_and_huge_values)
{
    assert_true(isnan(vector_gelu(NAN)) && isnan(vector_gelu_tanh(NAN)));
    assert_true(vector_gelu(3e38F) == 3e38F && vector_gelu_tanh(3e38F) == 3e38F);
    assert_true(isinf(vector_gelu(INFINITY)) && vector_gelu(-3e38F) == 0);
}

/* The allocation ends with the last element, so that ASan detects an access past it. The caller frees the values. */
static struct matrix create_random_matrix(int rows, int columns, uint64_t *seed)
{
    const size_t stride = columns + random_next(seed) % 3, count = (rows - 1) * stride + columns;
    float *values = memory_resize(nullptr, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * random_next_uniform(seed) - 1);
    return (struct matrix){values, stride};
}

static struct matrix create_random_b_operand(const struct gemm_problem *problem, uint64_t *seed)
{
    if (problem->b_layout == GEMM_TRANSPOSED)
        return create_random_matrix(problem->columns, problem->depth, seed);
    const int alignment = problem->b_layout == GEMM_PADDED ? GEMM_PADDING : 1;
    return create_random_matrix(problem->depth, roundup(problem->columns, alignment), seed);
}

static float compute_reference_element(const struct gemm_problem *problem, bool uses_fma, size_t row, size_t column)
{
    float sum = problem->addend.values ? *matrix_get_view(problem->addend, row, column).values : 0;
    for (size_t k = 0; k < (size_t)problem->depth; k++) {
        const size_t b_offset =
            problem->b_layout == GEMM_TRANSPOSED ? column * problem->b.stride + k : k * problem->b.stride + column;
        const float a = problem->a.values[row * problem->a.stride + k], b = problem->b.values[b_offset];
        sum = uses_fma ? fmaf(a, b, sum) : sum + a * b;
    }
    return sum;
}

/* The seed selects the layout of `b`, the kind of addend, and whether the depth spans several panels. */
static void check_random_problem(const struct gemm_kernel *kernel, uint64_t seed)
{
    struct gemm_problem problem = {.b_layout = seed % 3};
    const int addend_index = (int)(seed / 3 % 4), max_depth = seed % 7 ? 40 : 2200;
    problem.rows = 1 + (int)(random_next(&seed) % 20);
    problem.columns = 1 + (int)(random_next(&seed) % 150);
    problem.depth = 1 + (int)(random_next(&seed) % max_depth);
    problem.a = create_random_matrix(problem.rows, problem.depth, &seed);
    problem.b = create_random_b_operand(&problem, &seed);
    const struct matrix addend = create_random_matrix(problem.rows, problem.columns, &seed);
    const struct matrix out = create_random_matrix(problem.rows, problem.columns, &seed);
    const struct matrix addends[] = {{}, addend, {addend.values, 0}, out};
    problem.out = (float *)out.values;
    problem.out_stride = out.stride;
    problem.addend = addends[addend_index];

    /* The padding between rows must keep its values. */
    const size_t count = (problem.rows - 1) * out.stride + problem.columns;
    float *expected = memory_copy(out.values, count * sizeof *expected);
    for (size_t row = 0; row < (size_t)problem.rows; row++)
        for (size_t column = 0; column < (size_t)problem.columns; column++)
            expected[row * out.stride + column] = compute_reference_element(&problem, kernel->uses_fma, row, column);
    kernel->multiply(&problem);
    assert_memory_equal(problem.out, expected, count * sizeof *expected);
    const float *allocations[] = {expected, problem.a.values, problem.b.values, addend.values, out.values};
    for (size_t i = 0; i < COUNT_OF(allocations); i++)
        free((void *)allocations[i]);
}

TEST(every_gemm_kernel_matches_a_plain_loop_bit_for_bit)
{
    assert_non_null(gemm_get_kernel(0));
    for (int index = 0; gemm_get_kernel(index); index++)
        for (uint64_t seed = 0; seed < 252; seed++)
            check_random_problem(gemm_get_kernel(index), seed);
}

static int compare_factors(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

TEST(checksum_factors_are_odd_and_distinct)
{
    static uint64_t factors[CHECKSUM_CHUNK_SIZE / sizeof(uint32_t)];
    for (uint32_t index = 0; index < COUNT_OF(factors); index++)
        factors[index] = checksum_compute_term(1, index);
    qsort(factors, COUNT_OF(factors), sizeof *factors, compare_factors);
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        assert_true(factors[i] % 2 == 1 && (i == 0 || factors[i] > factors[i - 1]));
}

TEST(checksum_detects_the_same_bit_flipped_in_adjacent_words)
{
    uint64_t seed = 1;
    uint32_t words[64];
    for (int trial = 0; trial < 50000; trial++) {
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = (uint32_t)random_next(&seed);
        const uint64_t original_checksum = checksum_compute_chunk(words, sizeof words);
        const uint64_t first_word = random_next(&seed) % 56, bit = random_next(&seed) % 32;
        const uint64_t flip_count = 1 + random_next(&seed) % 8;
        for (uint64_t i = 0; i < flip_count; i++)
            words[first_word + i] ^= 1U << bit;
        assert_true(checksum_compute_chunk(words, sizeof words) != original_checksum);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_is_within_a_few_ulps_of_libm),
        cmocka_unit_test(gelu_and_its_tanh_approximation_match_their_definitions),
        cmocka_unit_test(sigmoid_tanh_and_silu_match_their_definitions),
        cmocka_unit_test(gelu_propagates_nan_infinity_and_huge_values),
        cmocka_unit_test(every_gemm_kernel_matches_a_plain_loop_bit_for_bit),
        cmocka_unit_test(checksum_factors_are_odd_and_distinct),
        cmocka_unit_test(checksum_detects_the_same_bit_flipped_in_adjacent_words),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
