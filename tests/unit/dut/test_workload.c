/* Tests that the built-in workload reports each upset as exactly one event. */
#define BUNDLE "test_workload.bundle"
#include "tests/unit/dut/workload_fixture.h"

TEST(test_flipped_weight_causes_one_sdc_and_is_restored)
{
    run_iterations(3);
    flip_bits(get_weight_address("blocks.3.mlp.fc2.bias"), 7, 1 << 22);
    run_iterations(5);
    json_t *sdc = expect_record("sdc");
    assert_int_equal(json_get_integer(sdc, "iteration"), 4);
    assert_int_equal(json_array_size(json_object_get(sdc, "inputs")), 2);
    expect_repair("sdc", "blocks.3.mlp.fc2.bias", 7, 1 << 22);
}

TEST(test_flipped_input_causes_an_sdc_when_its_batch_runs)
{
    flip_bits(workload.engine.arena[ARENA_INPUTS], 3 * 3072 + 5, 3 << 20);
    run_iterations(6);
    json_t *sdc = expect_record("sdc"), *inputs = json_object_get(sdc, "inputs");
    assert_int_equal(json_get_integer(sdc, "iteration"), 2);
    assert_int_equal(json_array_size(inputs), 1);
    assert_int_equal(json_get_integer(json_array_get(inputs, 0), "input"), 3);
    expect_repair("sdc", "input", 3 * 3072 + 5, 3 << 20);
}

TEST(test_corrupted_golden_output_is_repaired_without_an_sdc)
{
    flip_bits(workload.scrubber.golden, 2999, 1);
    run_iterations(4);
    expect_repair("golden", "output", 2999, 1);
}

TEST(test_periodic_scrub_finds_a_masked_flip)
{
    flip_bits(get_weight_address("head.bias"), 1000, 1 << 30); /* In the padding after the tensor. */
    run_iterations(3);
    expect_record(nullptr);
    workload.scrub_due_ns = 0;
    run_iterations(2);
    expect_repair("periodic", "(padding)", 1000, 1 << 30);
}

TEST(test_sdc_severity_and_details_follow_the_logit_error)
{
    static const struct {
        float logit_error;
        bool is_critical;
        int nan_count, infinity_count;
    } cases[] = {
        {1e-3F, false, 0, 0}, {100, true, 0, 0}, {NAN, true, 1, 0}, {INFINITY, true, 0, 1}, {-INFINITY, false, 0, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        logit_error = cases[i].logit_error;
        run_iterations(1);
        logit_error = 0;
        run_iterations(1);
        json_t *sdc = expect_record("sdc");
        assert_int_equal(json_get_boolean(sdc, "critical"), cases[i].is_critical);
        assert_int_equal(json_get_integer(sdc, "wrong_values"), 1);
        assert_int_equal(json_get_integer(sdc, "nans"), cases[i].nan_count);
        assert_int_equal(json_get_integer(sdc, "infs"), cases[i].infinity_count);
        assert_true(isfinite(cases[i].logit_error)
                        ? fabs(json_get_number(sdc, "max_difference") - cases[i].logit_error) < 1e-5
                        : json_is_null(json_object_get(sdc, "max_difference")));
    }
}

/* Runs the iteration that must end the run, and checks the records of the whole streak. */
static void expect_persistent_error(int sdc_count, int first_iteration, bool has_matched_golden)
{
    assert_false(workload_run_iteration(&workload, &err));
    for (int i = 0; i < sdc_count; i++)
        expect_record("sdc");
    assert_int_equal(json_get_integer(expect_record("outlasted"), "iteration"), first_iteration);
    assert_int_equal(json_get_boolean(last_record, "ever_right"), has_matched_golden);
}

TEST(test_same_error_twice_ends_the_run_and_the_repeat_adds_no_exposure)
{
    run_iterations(2);
    logit_error = 1;
    run_iterations(1);
    int64_t busy_ns = timer.progress.busy_ns;
    expect_persistent_error(2, 3, true);
    assert_int_equal(timer.progress.busy_ns, busy_ns);
}

TEST(test_three_consecutive_different_errors_are_one_persistent_error)
{
    run_iterations(1);
    for (int i = 1; i < 3; i++) {
        logit_error = (float)i;
        run_iterations(1);
    }
    logit_error = 3;
    expect_persistent_error(3, 2, true);
}

TEST(test_two_consecutive_nan_outputs_are_two_upsets_and_both_add_exposure)
{
    run_iterations(1);
    logit_error = NAN;
    run_iterations(2);
    assert_true(timer.pending_busy_ns > 0);
    logit_error = 0;
    run_iterations(1);
    assert_int_equal(timer.pending_busy_ns, 0);
    expect_record("sdc");
    expect_record("sdc");
}

TEST(test_consecutive_different_flips_are_separate_upsets)
{
    run_iterations(1);
    for (int i = 0; i < 4; i++) {
        flip_bits(get_weight_address("head.bias"), i, 1 << 20);
        run_iterations(1);
        expect_record("sdc");
        expect_repair("sdc", "head.bias", i, 1 << 20);
    }
}

TEST(test_stuck_bit_is_one_persistent_error)
{
    run_iterations(1);
    for (int i = 0; i < 2; i++) {
        flip_bits(get_weight_address("head.bias"), 0, 1 << 20);
        assert_int_equal(workload_run_iteration(&workload, &err), i == 0);
        expect_record("sdc");
        expect_record("repair");
    }
    assert_int_equal(json_get_integer(expect_record("outlasted"), "iteration"), 2);
}

TEST(test_run_without_a_correct_iteration_has_no_exposure)
{
    logit_error = 1;
    run_iterations(1);
    expect_persistent_error(2, 1, false);
    assert_int_equal(timer.progress.busy_ns, 0);
}

TEST(test_truncated_bundle_file_is_not_used_for_a_repair)
{
    run_iterations(1);
    assert_int_equal(truncate(BUNDLE, 100000), 0);
    flip_bits(get_weight_address("head.bias"), 0, 1 << 20);
    assert_false(workload_run_iteration(&workload, &err));
    assert_non_null(strstr(err.message, BUNDLE));
    expect_record("sdc");
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, open_workload, close_workload)
    const struct CMUnitTest tests[] = {
        CASE(test_flipped_weight_causes_one_sdc_and_is_restored),
        CASE(test_flipped_input_causes_an_sdc_when_its_batch_runs),
        CASE(test_corrupted_golden_output_is_repaired_without_an_sdc),
        CASE(test_periodic_scrub_finds_a_masked_flip),
        CASE(test_sdc_severity_and_details_follow_the_logit_error),
        CASE(test_same_error_twice_ends_the_run_and_the_repeat_adds_no_exposure),
        CASE(test_three_consecutive_different_errors_are_one_persistent_error),
        CASE(test_two_consecutive_nan_outputs_are_two_upsets_and_both_add_exposure),
        CASE(test_consecutive_different_flips_are_separate_upsets),
        CASE(test_stuck_bit_is_one_persistent_error),
        CASE(test_run_without_a_correct_iteration_has_no_exposure),
        CASE(test_truncated_bundle_file_is_not_used_for_a_repair),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
