/* Tests the CUDA kernels on the emulator, with a synthetic block that contains every fusable sequence of operations. */
#include "common/base/memory.h"
#include "common/base/random.h"
#include "dut/engine/builder.h"
#include "dut/engine/cpu/cpu.h"
#include "dut/harden/clamps.h"
#include "dut/workload/backend_loader.h"
#include "dut/workload/golden.h"

#include "tests/unit/unit.h"

#include <string.h>

struct block_config {
    const char *name;
    int token_count, head_count, head_size, hidden_width;
    enum precision precision;
    const char *kernel_architecture; /* The value of CUDA_EMULATOR_CODE, if it is not 80. */
    struct windows windows;
    bool has_rotations, has_cosine_scores;
};

/* The indices of the block's first operations. */
enum { QKV_OP, ATTENTION_OP, PROJECTION_OP };

static struct error err;
static struct plan gpu_plan, cpu_plan;
static struct engine gpu, cpu;

static tensor_id add_attention(struct builder *builder, const struct block_config *config, tensor_id qkv)
{
    const struct windows *windows = &config->windows;
    struct op op = {.head_count = config->head_count, .windows = *windows};
    if (config->has_rotations)
        op.weight =
            builder_add_weight(builder, WEIGHT_BIAS, "rotations", SHAPE(config->token_count - 1, config->head_size));
    if (config->has_cosine_scores)
        op.scale = builder_add_weight(builder, WEIGHT_SCALE, "scales", SHAPE(config->head_count));
    if (windows->rows)
        op.bias = builder_add_weight(builder, WEIGHT_BIAS, "bias_table",
                                     SHAPE(config->head_count, 2 * windows->rows - 1, 2 * windows->columns - 1));
    return builder_add_attention(builder, "attn", qkv, op);
}

static tensor_id add_linear(struct builder *builder, const char *name, tensor_id input, int width)
{
    return builder_add_linear(builder, name, input, (struct linear_options){.width = width});
}

/* The clamps' bounds are so narrow that they replace about a tenth of the values. */
static void build_plan(struct plan *plan, const struct block_config *config, enum precision precision)
{
    constexpr float epsilon = 1e-5F;
    const int width = config->head_count * config->head_size;
    const int height = config->windows.rows ? config->windows.height : 1;
    struct builder builder;
    tensor_id x = builder_begin_plan(&builder, plan, SHAPE(1, height, config->token_count / height, width));
    tensor_id y = add_attention(&builder, config, add_linear(&builder, "qkv", x, 3 * width));
    x = builder_add_linear(&builder, "proj", y, (struct linear_options){.width = width, .residual = x});
    y = builder_add_layer_norm(&builder, "pre_norm", x, epsilon, 0);
    y = builder_add_gate(&builder, "gate", add_linear(&builder, "fc1", y, 2 * config->hidden_width));
    y = builder_add_layer_norm(&builder, "inner_norm", y, epsilon, 0);
    x = builder_add_layer_norm(&builder, "post_norm", add_linear(&builder, "fc2", y, width), epsilon, x);
    x = builder_add_gate(&builder, "final_gate", add_linear(&builder, "fc3", x, 6));
    /* The activation keeps this norm from fusing with the gate. */
    plan->output = builder_add_layer_norm(&builder, "final_norm", x, epsilon, 0);
    plan->ops[plan->op_count - 1].epilogue.activation = ACTIVATION_TANH;
    plan->precision = precision;
    clamps_add_to_plan(plan, CLAMP_MODE_TIGHT);
    plan->ops[QKV_OP].epilogue.clamps[SITE_RESULT].column_count = 2 * width + 3;
    plan->ops[PROJECTION_OP].epilogue.clamps[SITE_RESIDUAL].column_count = width;
    plan_allocate_memory(plan);
    json_auto_t *bounds = json_pack("[f, f]", -0.7001, 0.9001);
    assert_true(clamps_set_bounds(plan, bounds, &err));
}

/* Returns values that the tensor's dtype represents exactly. The caller frees them. */
static float *create_random_values(const struct tensor *tensor, uint64_t seed)
{
    const double range = tensor->role == WEIGHT_MATRIX ? 4 / sqrt(tensor_get_dim(tensor, -1)) : 2;
    float *values = memory_allocate_zeroed(tensor->element_count, sizeof *values);
    for (size_t i = 0; i < tensor->element_count; i++) {
        const double uniform = random_next_uniform(&seed);
        values[i] = (float)(tensor->role == WEIGHT_SCALE ? 0.5 + uniform : range * (uniform - 0.5));
    }
    if (strcmp(tensor->name, "rotations") == 0)
        for (size_t i = 0; i < tensor->element_count; i += 2)
            sincosf(3 * values[i], &values[i + 1], &values[i]);
    dtype_round_values(values, tensor->type, tensor->element_count);
    return values;
}

/* Opens both engines with the same weights and input. The CPU computes in fp32. */
static int open_engines(void **state)
{
    const struct block_config *config = *state;
    setenv("CUDA_EMULATOR_CODE", config->kernel_architecture ? config->kernel_architecture : "80", true);
    build_plan(&gpu_plan, config, config->precision);
    build_plan(&cpu_plan, config, PRECISION_FP32);
    const struct backend *cuda_backend = backend_load("cuda", &err);
    assert_non_null(cuda_backend);
    assert_true(engine_open(&gpu, &gpu_plan, cuda_backend, 1, 1, &err));
    assert_true(engine_open(&cpu, &cpu_plan, &cpu_backend, 1, 1, &err));
    for (tensor_id id = 1; (size_t)id < gpu_plan.tensor_count; id++) {
        float *values = create_random_values(&gpu_plan.tensors[id], id);
        if (id == gpu_plan.input)
            assert_true(engine_write_input(&gpu, 0, values, &err) && engine_write_input(&cpu, 0, values, &err));
        if (tensor_is_loaded(&gpu_plan.tensors[id]))
            assert_true(engine_write_values(&gpu, &gpu_plan.tensors[id], values, &err) &&
                        engine_write_values(&cpu, &cpu_plan.tensors[id], values, &err));
        free(values);
    }
    return 0;
}

static int close_engines(void **)
{
    engine_close(&gpu);
    engine_close(&cpu);
    plan_free(&gpu_plan);
    plan_free(&cpu_plan);
    return 0;
}

/* The caller frees the values. */
static float *read_result(struct engine *engine, size_t op_index)
{
    const struct tensor *result = plan_get_result(engine->plan, op_index);
    float *values = memory_allocate_zeroed(result->element_count, sizeof *values);
    assert_true(engine_read_values(engine, result, values, &err));
    return values;
}

/* Runs one operation on both engines and compares the results. The CPU then continues from the GPU's result, so that
 * rounding errors do not accumulate. */
static void assert_op_matches_cpu(size_t op_index)
{
    assert_true(engine_run_ops(&gpu, op_index, op_index + 1, &err));
    assert_true(engine_run_ops(&cpu, op_index, op_index + 1, &err));
    float *actual = read_result(&gpu, op_index), *expected = read_result(&cpu, op_index);
    for (size_t i = 0; i < plan_get_result(&gpu_plan, op_index)->element_count; i++)
        if (!(fabsf(actual[i] - expected[i]) < golden_get_tolerance(gpu_plan.precision) / 4))
            fail_msg("%s[%zu] is %g, expected %g", plan_get_op_name(&gpu_plan, op_index), i, actual[i], expected[i]);
    assert_true(engine_write_values(&cpu, plan_get_result(&cpu_plan, op_index), actual, &err));
    free(actual);
    free(expected);
}

/* What one inference on the GPU produced. */
struct inference_result {
    void *output;
    uint32_t *clamp_counts;
};

static struct inference_result allocate_result()
{
    return (struct inference_result){
        .output = memory_allocate_zeroed(1, tensor_get_byte_size(plan_get_output(&gpu_plan))),
        .clamp_counts = memory_allocate_zeroed(gpu_plan.counter_count, sizeof(uint32_t)),
    };
}

static void free_result(struct inference_result result)
{
    free(result.output);
    free(result.clamp_counts);
}

static void save_clamp_counts(struct inference_result result)
{
    for (size_t i = 0; i < gpu_plan.counter_count; i++)
        result.clamp_counts[i] = gpu.diagnostics[i] - gpu.previous_counters[i];
}

static struct inference_result run_stepwise_against_cpu()
{
    const struct inference_result result = allocate_result();
    float *cpu_output = memory_allocate_zeroed(plan_get_output(&cpu_plan)->element_count, sizeof *cpu_output);
    assert_true(engine_select_batch(&gpu, 0, &err) && engine_select_batch(&cpu, 0, &err));
    for (size_t op_index = 0; op_index < gpu_plan.op_count; op_index++)
        assert_op_matches_cpu(op_index);
    assert_true(engine_finish_inference(&gpu, result.output, &err) && engine_finish_inference(&cpu, cpu_output, &err));
    save_clamp_counts(result);
    /* Rounding moves a few values across a bound, so the counts are only close. */
    for (size_t i = 0; i < gpu_plan.counter_count; i++)
        assert_true(fabs((double)result.clamp_counts[i] - cpu.diagnostics[i]) <= 3 + cpu.diagnostics[i] / 20.0);
    assert_true(result.clamp_counts[0] > 0 && result.clamp_counts[2] > 0);
    free(cpu_output);
    return result;
}

static struct inference_result run_with_separate_epilogues()
{
    const struct inference_result result = allocate_result();
    assert_true(engine_select_batch(&gpu, 0, &err));
    for (const struct op *op = gpu_plan.ops; op < gpu_plan.ops + gpu_plan.op_count; op++) {
        const struct op stripped = op_strip_epilogue(op), epilogue = op_extract_epilogue(op);
        assert_true(engine_run_op(&gpu, &stripped, &err) && engine_run_op(&gpu, &epilogue, &err));
    }
    assert_true(engine_finish_inference(&gpu, result.output, &err));
    save_clamp_counts(result);
    return result;
}

static struct inference_result run_graph_in_reverse_thread_order()
{
    const struct inference_result result = allocate_result();
    assert_true(engine_prepare_inference(&gpu, &err));
    setenv("CUDA_EMULATOR_ORDER", "reverse", true);
    assert_true(engine_run_inference(&gpu, 0, result.output, nullptr, nullptr, &err));
    unsetenv("CUDA_EMULATOR_ORDER");
    save_clamp_counts(result);
    return result;
}

static void assert_results_equal(struct inference_result actual, struct inference_result expected)
{
    assert_memory_equal(actual.output, expected.output, tensor_get_byte_size(plan_get_output(&gpu_plan)));
    assert_memory_equal(actual.clamp_counts, expected.clamp_counts, gpu_plan.counter_count * sizeof(uint32_t));
}

TEST(ops_match_the_cpu_and_every_execution_mode_gives_the_same_bits)
{
    const struct inference_result stepwise = run_stepwise_against_cpu();
    const struct inference_result separate = run_with_separate_epilogues();
    assert_results_equal(separate, stepwise);
    const struct inference_result fused = run_graph_in_reverse_thread_order();
    assert_results_equal(fused, stepwise);
    free_result(fused);
    free_result(separate);
    free_result(stepwise);
}

/* `first` may be 0, which overlaps nothing. */
static bool is_overlapping(tensor_id first, tensor_id second)
{
    const struct tensor *a = &gpu_plan.tensors[first], *b = &gpu_plan.tensors[second];
    return first && a->offset < b->offset + tensor_get_byte_size(b) && b->offset < a->offset + tensor_get_byte_size(a);
}

/* An overlap would be a data race between blocks. The emulator runs blocks sequentially, so it would not show one. */
TEST(fused_kernel_output_overlaps_none_of_its_inputs)
{
    const struct op *ops = gpu_plan.ops;
    int fused_pair_count = 0;
    for (size_t last = 0; last < gpu_plan.op_count; last++) {
        for (size_t i = last; ops[i].fuses_with_previous; i--) {
            assert_false(is_overlapping(ops[i - 1].output, ops[last].output));
            assert_false(is_overlapping(ops[i - 1].epilogue.residual, ops[last].output));
            fused_pair_count++;
        }
    }
    assert_int_equal(fused_pair_count, 6);
}

/* The tests of non-finite values have one head, and more keys than one tile holds. */
constexpr int TOKEN_COUNT = 70;
constexpr int HEAD_SIZE = 8;
constexpr int Q_COLUMN = 0;
constexpr int K_COLUMN = HEAD_SIZE;
constexpr int V_COLUMN = 2 * HEAD_SIZE;
constexpr int ALL = -1;

/* All of q, k and v is 1, except for `value` in one column of the tokens [first_token, end_token). */
struct nonfinite_case {
    int first_token, end_token, column;
    float value;
    float expected;                    /* At the affected results. All other results must be 1. */
    int affected_row, affected_column; /* Each may be ALL. */
};

static void run_attention(float result[TOKEN_COUNT][HEAD_SIZE], const struct nonfinite_case *test_case)
{
    float qkv[TOKEN_COUNT][3 * HEAD_SIZE];
    for (int token = 0; token < TOKEN_COUNT; token++)
        for (int column = 0; column < 3 * HEAD_SIZE; column++)
            qkv[token][column] = 1;
    for (int token = test_case->first_token; token < test_case->end_token; token++)
        qkv[token][test_case->column] = test_case->value;
    const struct op attention = op_strip_epilogue(&gpu_plan.ops[ATTENTION_OP]);
    assert_true(engine_write_values(&gpu, plan_get_result(&gpu_plan, QKV_OP), qkv[0], &err));
    assert_true(engine_run_op(&gpu, &attention, &err));
    assert_true(engine_read_values(&gpu, plan_get_result(&gpu_plan, ATTENTION_OP), result[0], &err));
}

/* The expected values are those of PyTorch's separate matmul and softmax. */
TEST(online_softmax_propagates_nonfinite_values_like_a_full_softmax)
{
    static const struct nonfinite_case cases[] = {
        {5, 6, Q_COLUMN, NAN, NAN, 5, ALL},
        {69, 70, Q_COLUMN, INFINITY, NAN, 69, ALL},
        {5, 6, Q_COLUMN, -INFINITY, NAN, 5, ALL},
        {0, 1, K_COLUMN, NAN, NAN, ALL, ALL},
        {69, 70, K_COLUMN, INFINITY, NAN, ALL, ALL},
        {0, 66, K_COLUMN, -INFINITY, 1, ALL, ALL},
        {3, 4, K_COLUMN, 60000, 1, ALL, ALL},
        {3, 4, V_COLUMN + 2, NAN, NAN, ALL, 2},
        {69, 70, V_COLUMN + 7, -INFINITY, -INFINITY, ALL, 7},
    };
    float result[TOKEN_COUNT][HEAD_SIZE];
    for (size_t case_index = 0; case_index < COUNT_OF(cases); case_index++) {
        const struct nonfinite_case *test_case = &cases[case_index];
        run_attention(result, test_case);
        for (int row = 0; row < TOKEN_COUNT; row++) {
            for (int column = 0; column < HEAD_SIZE; column++) {
                const bool is_affected = (test_case->affected_row == ALL || test_case->affected_row == row) &&
                                         (test_case->affected_column == ALL || test_case->affected_column == column);
                const float actual = result[row][column], expected = is_affected ? test_case->expected : 1;
                if (!(isnan(expected) ? isnan(actual) : actual == expected || fabsf(actual - expected) < 1e-6F))
                    fail_msg("case %zu: result[%d][%d] is %g, expected %g", case_index, row, column, actual, expected);
            }
        }
    }
}

static struct CMUnitTest make_test(const char *name, CMUnitTestFunction function, struct block_config *config)
{
    return (struct CMUnitTest){name, function, open_engines, close_engines, config};
}

int main()
{
    /* The columns are the name, the token count, the head count, the head size and the hidden width. */
    static struct block_config configs[] = {
        {"two query blocks with rotations", 150, 1, 64, 21, .precision = PRECISION_FP16, .has_rotations = true},
        {"head size 80", 65, 2, 80, 16, .precision = PRECISION_BF16},
        {"shifted windows with cosine scores", 216, 1, 32, 5, .precision = PRECISION_FP16,
         .windows = {12, 18, 12, 6, 6, 3}, .has_cosine_scores = true},
        {"dilated windows", 72, 2, 24, 8, .precision = PRECISION_BF16, .windows = {6, 12, 3, 6, .is_dilated = true}},
        {"too many keys to fuse the qkv bias", 513, 1, 8, 3, .precision = PRECISION_FP16, .kernel_architecture = "75"},
        {"fp16 without tensor cores", 70, 1, 32, 13, .precision = PRECISION_FP16, .kernel_architecture = "61",
         .has_rotations = true},
        {"odd head size in fp16", 66, 3, 5, 7, .precision = PRECISION_FP16},
        {"windows in fp32", 144, 2, 32, 9, .precision = PRECISION_FP32, .windows = {12, 12, 12, 6, 0, 3},
         .has_cosine_scores = true},
        {"head wider than a slice", 67, 1, 172, 4, .precision = PRECISION_FP32, .has_rotations = true,
         .has_cosine_scores = true},
        {"layer norm wider than a block", 3, 1, 6, 4101, .precision = PRECISION_FP32},
    };
    static struct block_config nonfinite_configs[] = {
        {"non-finite values on tensor cores", TOKEN_COUNT, 1, HEAD_SIZE, 1, .precision = PRECISION_FP16},
        {"non-finite values in fp32", TOKEN_COUNT, 1, HEAD_SIZE, 1, .precision = PRECISION_FP32},
    };
    struct CMUnitTest tests[1 + COUNT_OF(configs) + COUNT_OF(nonfinite_configs)];
    size_t count = 0;
    tests[count++] = make_test("fused_kernel_output_overlaps_none_of_its_inputs",
                               fused_kernel_output_overlaps_none_of_its_inputs, &configs[0]);
    for (size_t i = 0; i < COUNT_OF(configs); i++)
        tests[count++] =
            make_test(configs[i].name, ops_match_the_cpu_and_every_execution_mode_gives_the_same_bits, &configs[i]);
    for (size_t i = 0; i < COUNT_OF(nonfinite_configs); i++)
        tests[count++] =
            make_test(nonfinite_configs[i].name, online_softmax_propagates_nonfinite_values_like_a_full_softmax,
                      &nonfinite_configs[i]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
