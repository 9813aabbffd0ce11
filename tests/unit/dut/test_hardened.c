/* Tests how the workload loop reports faults in hardened models (clamps, rewiring and the guard) and in kernels. */
#define BUNDLE "test_hardened.bundle"
#include "tests/unit/dut/workload_fixture.h"

#include "common/base/clock.h"
#include "dut/engine/builder.h"
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/fault.h"
#include "dut/far/rewiring_search.h"

static const char rewiring_path[] = "test_hardened.far";

/* The sizes of the fixture's bundles. */
static constexpr int BATCH_SIZE = 2;
static constexpr int BATCH_COUNT = 2;
static constexpr int VIT_TOKEN_COUNT = 17;
static constexpr int VIT_WIDTH = 96;
static constexpr int GEMM_ROW_COUNT = 50;
static constexpr int GEMM_COLUMN_COUNT = 70;

static constexpr uint32_t TOP_MANTISSA_BIT = 1 << 22;

typedef bool run_function(struct engine *engine, void *output, engine_progress_callback *on_progress, void *context,
                          struct error *run_err);

/* Runs one iteration in which `run` replaces the backend's own function. */
static void run_faulty_iteration(run_function *run)
{
    faulty_backend.run = run;
    run_iterations(1);
    faulty_backend.run = real_backend->run;
}

TEST(sdc_record_has_clamp_count_and_site)
{
    run_iterations(1);
    get_weight_address("blocks.1.mlp.fc2.bias")[5] = NAN;
    run_iterations(3);
    json_t *sdc = expect_record("sdc");
    assert_int_equal(json_get_integer(sdc, "clamps"), BATCH_SIZE * VIT_TOKEN_COUNT);
    assert_string_equal(json_get_text(sdc, "clamped_at"), "blocks.1.mlp.fc2");
    assert_int_equal(json_get_integer(sdc, "nans"), 0);
    expect_record("repair");
}

/* Corrupts the first patch token in the last block. Only the class token reaches the head from there. */
static bool run_with_masked_fault(struct engine *engine, void *output, engine_progress_callback *, void *,
                                  struct error *run_err)
{
    const struct plan *plan = engine->plan;
    struct fault fault = {
        .tensor = plan_find_tensor(plan, "blocks.3.mlp.fc2"), .index = VIT_WIDTH, .count = 1, .value = INFINITY};
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        fault.op_index = op_index;
        if (plan->ops[op_index].output == fault.tensor)
            assert_true(fault_run_op(engine, &fault, nullptr, run_err));
        else
            assert_true(engine_run_op(engine, &plan->ops[op_index], run_err));
    }
    return engine_finish_inference(engine, output, run_err);
}

TEST(clamp_with_correct_output_is_reported_as_repair)
{
    run_faulty_iteration(run_with_masked_fault);
    run_iterations(2);
    json_t *repair = expect_record("repair");
    assert_string_equal(json_get_text(repair, "occasion"), "clamp");
    assert_int_equal(json_get_integer(json_array_get(json_object_get(repair, "flips"), 0), "clamps"), 1);
}

/* A grid of corrupted elements in the GEMM's output. */
static struct error_pattern {
    int row_count, column_count, spacing;
    const char *expected_shape;
} current_pattern;

static bool run_with_error_pattern(struct engine *engine, void *output, engine_progress_callback *on_progress,
                                   void *context, struct error *run_err)
{
    constexpr int first_row = 11;
    constexpr int first_column = 11;
    assert_true(real_backend->run(engine, output, on_progress, context, run_err));
    float *values = backend_get_address(engine, engine->plan->output);
    for (int i = 0; i < current_pattern.row_count; i++) {
        for (int j = 0; j < current_pattern.column_count; j++) {
            const int row = first_row + i * current_pattern.spacing;
            const int column = first_column + j * current_pattern.spacing;
            values[row * GEMM_COLUMN_COUNT + column] = i == 0 && j == 0 ? INFINITY : 1e30F;
        }
    }
    return engine_finish_inference(engine, output, run_err);
}

TEST(kernel_sdc_has_error_shape_and_no_severity)
{
    static const struct error_pattern patterns[] = {
        {1, 1, 1, "single"}, {1, 9, 3, "row"}, {40, 1, 2, "column"}, {8, 16, 1, "block"}, {3, 3, 5, "scattered"}};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        current_pattern = patterns[i];
        run_iterations(1);
        run_faulty_iteration(run_with_error_pattern);
        json_t *sdc = expect_record("sdc");
        const int error_count = patterns[i].row_count * patterns[i].column_count;
        assert_string_equal(json_get_text(sdc, "shape"), patterns[i].expected_shape);
        assert_int_equal(json_get_integer(sdc, "wrong_values"), error_count);
        assert_int_equal(json_get_integer(sdc, "listed"), error_count);
        assert_int_equal(json_get_integer(sdc, "infs"), 1);
        assert_null(json_object_get(sdc, "critical"));
    }
}

/* Simulates an inference whose operations take 1 microsecond, and whose output check takes 100 ms. */
static bool run_with_slow_check(struct engine *engine, void *output, engine_progress_callback *on_progress,
                                void *context, struct error *run_err)
{
    const bool ok = real_backend->run(engine, output, on_progress, context, run_err);
    clock_sleep_ms(100);
    engine->compute_ns = 1000;
    return ok;
}

TEST(kernel_exposure_excludes_check_time)
{
    faulty_backend.run = run_with_slow_check;
    run_iterations(2);
    const int64_t elapsed_ns = timer.progress.last_iteration_end_ns - timer.progress.start_ns;
    assert_in_range(timer.progress.busy_ns, 2000, elapsed_ns / 2);
}

/* Runs only the checks, so that the output buffer keeps its previous content. */
static bool run_without_ops(struct engine *engine, void *output, engine_progress_callback *on_progress, void *context,
                            struct error *run_err)
{
    struct plan *plan = &workload.plan;
    const size_t op_count = plan->op_count;
    plan->op_count = 0;
    const bool ok = real_backend->run(engine, output, on_progress, context, run_err);
    plan->op_count = op_count;
    return ok;
}

/* Returns the number of NaNs in the SDC that an iteration without operations must cause. */
static int64_t run_stale_iteration(void)
{
    run_faulty_iteration(run_without_ops);
    run_iterations(2);
    return json_get_integer(expect_record("sdc"), "nans");
}

TEST(stale_output_is_reported_as_sdc)
{
    run_iterations(3);
    assert_true(workload.engine.outputs_differ && !workload.engine.request.poisons_output);
    /* The buffer holds the other batch's output, which differs, so it needs no poisoning. */
    assert_int_equal(run_stale_iteration(), 0);

    /* If the same batch runs twice, the buffer holds its correct output, so it must be poisoned with NaN. */
    workload.batch_index = (workload.batch_index + 1) % BATCH_COUNT;
    assert_int_equal(run_stale_iteration(), BATCH_SIZE * GEMM_ROW_COUNT * GEMM_COLUMN_COUNT);
}

TEST(output_is_poisoned_if_golden_outputs_partly_match)
{
    constexpr size_t match_offset = 64;
    constexpr size_t match_size = 32;
    char *first_output = workload.scrubber.golden;
    char *second_output = first_output + tensor_get_byte_size(plan_get_output(&workload.plan));
    memcpy(second_output + match_offset, first_output + match_offset, match_size);
    assert_true(output_checker_refresh(&workload.checker, &err));
    for (int i = 0; i < 3; i++) {
        assert_true(engine_run_inference(&workload.engine, i % BATCH_COUNT, nullptr, nullptr, nullptr, &err));
        assert_true(workload.engine.request.poisons_output);
    }
}

static bool run_with_corrupt_checksum(struct engine *engine, void *output, engine_progress_callback *on_progress,
                                      void *context, struct error *run_err)
{
    const bool ok = real_backend->run(engine, output, on_progress, context, run_err);
    engine->diagnostics[3] ^= 4;
    return ok;
}

TEST(corrupt_output_checksum_is_not_an_sdc)
{
    for (int i = 0; i < 2; i++) {
        run_faulty_iteration(run_with_corrupt_checksum);
        run_iterations(1);
        assert_string_equal(json_get_text(expect_record("repair"), "occasion"), "checker");
    }
    /* The third consecutive false alarm ends the run. */
    faulty_backend.run = run_with_corrupt_checksum;
    run_iterations(2);
    assert_false(workload_run_iteration(&workload, &err));
    expect_record("repair");
}

/* Loads `weights` and the tensors of the rewiring into an engine whose plan is one rewired linear operation. */
static void load_rewired_weights(struct engine *engine, const struct rewiring *rewiring, const float *weights)
{
    const struct plan *plan = engine->plan;
    const struct op *op = &plan->ops[0];
    float *matrix = backend_get_address(engine, op->weight);
    memcpy(matrix, weights, tensor_get_byte_size(&plan->tensors[op->weight]));
    rewiring_zero_forgotten_weights(rewiring, plan, op->weight, matrix);
    const tensor_id added_tensors[] = {op->indices, op->copies};
    for (size_t i = 0; i < COUNT_OF(added_tensors); i++) {
        void *values = rewiring_build_tensor(rewiring, plan, added_tensors[i], matrix);
        assert_true(engine_write_tensor(engine, &plan->tensors[added_tensors[i]], values, &err));
        free(values);
    }
}

/* Figure 5 of the Forget and Rewire paper: one neuron whose input x[1] is nearly dead. w[1] is forgotten for a second
 * copy of w[0], and each copy gets half of x[0]. */
TEST(rewired_neuron_keeps_output_and_halves_fault)
{
    const float x[] = {0.75F, 0.001F, 0.5F};
    const float w[] = {2, 7, -1};
    struct rewired_layer layer = {
        .name = "n", .rewired_count = 1, .rewired_indices = (uint32_t[]){0}, .forgotten_indices = (uint32_t[]){1}};
    const struct rewiring rewiring = {.copy_count = 2, .layers = &layer, .layer_count = 1, .is_applied = true};
    struct plan plan;
    struct builder builder;
    const tensor_id input = builder_begin_plan(&builder, &plan, SHAPE(1, 3));
    plan.output = builder_add_linear(&builder, "n", input, (struct linear_options){.width = 1, .no_bias = true});
    assert_true(rewiring_add_to_plan(&rewiring, &plan, &err));
    plan_allocate_memory(&plan);
    struct engine engine;
    assert_true(engine_open(&engine, &plan, &cpu_backend, 1, 1, &err) && engine_write_input(&engine, 0, x, &err));
    load_rewired_weights(&engine, &rewiring, w);

    /* Negating one copy cancels the weight. Only negating both has the effect of a sign flip in a plain weight. */
    float *copies = backend_get_address(&engine, plan.ops[0].copies);
    for (int negated_count = 0; negated_count <= 2; negated_count++) {
        if (negated_count > 0)
            copies[negated_count - 1] *= -1;
        float y;
        assert_true(engine_run_inference(&engine, 0, &y, nullptr, nullptr, &err));
        assert_true(y == x[0] / 2 * copies[0] + x[0] / 2 * copies[1] + x[2] * w[2]);
        assert_true(y == (1 - (float)negated_count) * x[0] * w[0] + x[2] * w[2]);
    }
    engine_close(&engine);
    plan_free(&plan);
}

static int create_rewiring_file(void **)
{
    struct evaluator_options evaluator_options = {EVALUATOR_DEFAULTS, .sample_count = 2};
    evaluator_options.job.model = "vit_demo_patch8_32";
    evaluator_options.job.random_weights = true;
    evaluator_options.job.inputs.random_count = 4;
    const struct rewiring_search_options search_options = {
        .rewired_fraction = 0.001, .dead_fraction = 0.25, .max_accuracy_loss = 1, .copy_count = 3, .round_count = 1};
    struct evaluator evaluator;
    struct rewiring_search search;
    assert_true(evaluator_open_plain(&evaluator, &evaluator_options, &err));
    assert_true(rewiring_search_open(&search, &evaluator, &search_options, &err));
    assert_true(rewiring_search_run(&search, &err));
    assert_true(rewiring_search_save_result(&search, rewiring_path, &err));
    rewiring_search_close(&search);
    evaluator_close(&evaluator);
    return 0;
}

static float *weight_to_flip;

/* Flips the weight after the operations have used it, and before the guard's checksum is computed. */
static bool run_with_late_flip(struct engine *engine, void *output, engine_progress_callback *on_progress,
                               void *context, struct error *run_err)
{
    assert_true(real_backend->run(engine, output, on_progress, context, run_err));
    flip_bits(weight_to_flip, 0, TOP_MANTISSA_BIT);
    return engine_finish_inference(engine, output, run_err);
}

/* Flips the weight of that rank between two inferences. The guard must repair it before it causes an SDC if it
 * `is_guarded`; otherwise the SDC must come first. */
static void check_late_flip(size_t rank, bool is_guarded)
{
    const struct rewiring *rewiring = &workload.bundle.variant.rewiring;
    const struct weight_ref weight = rewiring->rewired_ranking.weights[rank];
    const struct op *op = rewiring_find_layer_op(rewiring, &workload.plan, weight.layer);
    const size_t matrix_size = workload.plan.tensors[op->weight].element_count;
    const bool is_copy = weight.index >= matrix_size;
    const tensor_id tensor = is_copy ? op->copies : op->weight;
    const size_t index = is_copy ? weight.index - matrix_size : weight.index;

    weight_to_flip = (float *)backend_get_address(&workload.engine, tensor) + index;
    run_faulty_iteration(run_with_late_flip);
    run_iterations(3);
    if (!is_guarded)
        expect_record("sdc");
    expect_repair(is_guarded ? "guard" : "sdc", workload.plan.tensors[tensor].name, (int64_t)index, TOP_MANTISSA_BIT);
}

TEST(guard_repairs_top_ranked_weight_before_sdc)
{
    const size_t guarded_count = workload.bundle.variant.rewiring.guarded_count;
    check_late_flip(0, true);
    check_late_flip(guarded_count / 2, true);
    check_late_flip(guarded_count, false);
}

TEST(flip_in_copy_affects_next_inference)
{
    const struct op *op = workload.plan.ops;
    while (!op->copies)
        op++;
    run_iterations(1);
    flip_bits(backend_get_address(&workload.engine, op->copies), 2, TOP_MANTISSA_BIT);
    run_iterations(3);
    expect_record("sdc");
    json_t *flips = json_object_get(expect_record("repair"), "flips");
    assert_string_equal(json_get_text(json_array_get(flips, 0), "tensor"), workload.plan.tensors[op->copies].name);
    assert_int_equal(json_array_size(flips), 2); /* the copy, and the mean in the matrix that it changed */
}

#define WORKLOAD_TEST(name, job_options)                                                                               \
    cmocka_unit_test_prestate_setup_teardown(name, open_workload, close_workload, &(job_options))

int main(void)
{
    struct job_options clamped = {JOB_DEFAULTS, .hardening = "maximals"};
    struct job_options rewired = {JOB_DEFAULTS, .hardening = "far", .rewiring_path = rewiring_path};
    struct job_options guarded = rewired;
    guarded.guarded_count = 3000;
    struct job_options gemm = {JOB_DEFAULTS, .gemm_size = "50x70x9"};
    gemm.kernel = KERNEL_GEMM;

    const struct CMUnitTest tests[] = {
        WORKLOAD_TEST(sdc_record_has_clamp_count_and_site, clamped),
        WORKLOAD_TEST(clamp_with_correct_output_is_reported_as_repair, clamped),
        WORKLOAD_TEST(kernel_sdc_has_error_shape_and_no_severity, gemm),
        WORKLOAD_TEST(kernel_exposure_excludes_check_time, gemm),
        WORKLOAD_TEST(stale_output_is_reported_as_sdc, gemm),
        WORKLOAD_TEST(output_is_poisoned_if_golden_outputs_partly_match, gemm),
        WORKLOAD_TEST(corrupt_output_checksum_is_not_an_sdc, gemm),
        cmocka_unit_test(rewired_neuron_keeps_output_and_halves_fault),
        WORKLOAD_TEST(guard_repairs_top_ranked_weight_before_sdc, guarded),
        WORKLOAD_TEST(flip_in_copy_affects_next_inference, rewired),
    };
    const int failure_count = cmocka_run_group_tests(tests, create_rewiring_file, nullptr);
    unlink(rewiring_path);
    return failure_count;
}
