/* Tests the workload loop on a pipelining backend, which launches each inference before the previous one is checked. */
#define BUNDLE "test_pipelining.bundle"
#define DEVICE "cuda"
#include "tests/unit/dut/workload_fixture.h"

/* The write is ordered after the pending inference, so the iteration after that is the first to read the flipped bits.
 */
static void flip_weight_on_device(const char *name, uint32_t bits)
{
    const size_t offset = workload.plan.tensors[plan_find_tensor(&workload.plan, name)].offset;
    uint32_t word = 0;
    assert_true(engine_has_pending_inference(&workload.engine) &&
                engine_read_arena(&workload.engine, ARENA_WEIGHTS, offset, &word, sizeof word, &err));
    word ^= bits;
    assert_true(engine_write_arena(&workload.engine, ARENA_WEIGHTS, offset, &word, sizeof word, &err));
}

/* The inference that is pending when the SDC is detected is also wrong, and also triggers clamps. */
TEST(upset_that_corrupts_two_iterations_is_one_sdc)
{
    run_iterations(2);
    flip_weight_on_device("blocks.0.mlp.fc2.bias", 1 << 30);
    run_iterations(4);
    json_t *sdc = expect_record("sdc");
    assert_int_equal(json_get_integer(sdc, "iteration"), 4);
    assert_true(json_get_integer(sdc, "clamps") >= 2L * 17);
    expect_repair("sdc", "blocks.0.mlp.fc2.bias", 0, 1 << 30);
    assert_int_equal(timer.progress.iteration_count, 6);
}

TEST(wrong_kernel_output_is_readable_after_the_next_inference)
{
    setenv("CUDA_EMULATOR_HOST", "late", true);
    run_iterations(7);
    flip_weight_on_device("gemm.weight", 1 << 22);
    run_iterations(9);
    unsetenv("CUDA_EMULATOR_HOST");
    json_t *sdc = expect_record("sdc");
    assert_int_equal(json_get_integer(sdc, "iteration"), 9);
    assert_string_equal(json_get_text(sdc, "shape"), "column");
    expect_repair("sdc", "gemm.weight", 0, 1 << 22);
    assert_in_range(timer.progress.busy_ns, 1, timer.progress.last_iteration_end_ns - timer.progress.start_ns);
}

TEST(skipped_product_is_an_sdc_without_output_poisoning)
{
    run_iterations(5);
    assert_true(workload.engine.request.reads_in_place && !workload.engine.request.poisons_output);
    workload.is_stopping = true;
    run_iterations(1);
    workload.is_stopping = false;
    setenv("CUDA_EMULATOR_PRODUCTS", "skipped", true);
    run_iterations(1);
    unsetenv("CUDA_EMULATOR_PRODUCTS");
    run_iterations(4);
    assert_int_equal(json_get_integer(expect_record("sdc"), "wrong_values"), 2 * 16 * 24);
}

TEST(no_inference_is_pending_at_a_periodic_scrub_or_a_stop)
{
    run_iterations(3);
    workload.scrub_due_ns = 0;
    run_iterations(1);
    assert_false(engine_has_pending_inference(&workload.engine));
    run_iterations(1);
    assert_true(engine_has_pending_inference(&workload.engine));
    workload.is_stopping = true;
    run_iterations(1);
    assert_false(engine_has_pending_inference(&workload.engine));
}

int main()
{
    static struct job_options model = {JOB_DEFAULTS, .hardening = "maximals-tight"},
                              gemm = {JOB_DEFAULTS, .gemm_size = "16x24x8"};
    gemm.kernel = KERNEL_GEMM;
#define CASE(name, options) cmocka_unit_test_prestate_setup_teardown(name, open_workload, close_workload, &(options))
    const struct CMUnitTest tests[] = {
        CASE(upset_that_corrupts_two_iterations_is_one_sdc, model),
        CASE(wrong_kernel_output_is_readable_after_the_next_inference, gemm),
        CASE(skipped_product_is_an_sdc_without_output_poisoning, gemm),
        CASE(no_inference_is_pending_at_a_periodic_scrub_or_a_stop, gemm),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
