/* Tests of how an external program's headers, error texts and libLogHelper lines are interpreted. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/external/external_run.h"
#include "common/external/setup_header.h"

#include "tests/unit/unit.h"

static struct string_view make_view(const char *text)
{
    return (struct string_view){text, strlen(text)};
}

TEST(test_default_rule_finds_the_word_critical_unless_negated_or_zero)
{
    static const struct {
        const char *text;
        enum sdc_severity expected;
    } cases[] = {
        {"critical batch:0 imgid:1", SDC_SEVERITY_CRITICAL},
        {"imgid:0 CRITICAL", SDC_SEVERITY_CRITICAL},
        {"critical_errors=3", SDC_SEVERITY_CRITICAL},
        {"isCritical: true", SDC_SEVERITY_CRITICAL},
        {"critical:0.5", SDC_SEVERITY_CRITICAL},
        {"non-critical:2 critical:1", SDC_SEVERITY_CRITICAL},
        {"annotation critical", SDC_SEVERITY_CRITICAL},
        {"critical:0 imgid:1", SDC_SEVERITY_TOLERABLE},
        {"is_critical = False, p:3", SDC_SEVERITY_TOLERABLE},
        {"{'critical': 0}", SDC_SEVERITY_TOLERABLE},
        {"non-critical", SDC_SEVERITY_TOLERABLE},
        {"NonCritical", SDC_SEVERITY_TOLERABLE},
        {"noncritical error", SDC_SEVERITY_TOLERABLE},
        {"not critical", SDC_SEVERITY_TOLERABLE},
        {"img: /data/caltech.critical.1K/3.jpg", SDC_SEVERITY_UNKNOWN},
        {"criticality:3 hypocritical", SDC_SEVERITY_UNKNOWN},
        {"r: 1, e: 2", SDC_SEVERITY_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (severity_rule_classify(&(struct severity_rule){}, make_view(cases[i].text)) != cases[i].expected)
            fail_msg("wrong severity for '%s'", cases[i].text);
}

TEST(test_setup_header_parses_fields_and_prefixes_reserved_keys)
{
    json_auto_t *setup = setup_header_parse(
        "s", make_view("frames:8, size: 1024 empty: --model=vit id=007 ecc=1 dut:x 12:30"), "off", nullptr);
    json_object_del(setup, "header");
    json_auto_t *expected =
        json_pack("{ss, ss, si, si, ss, ss, ss, si, ss}", "source", "s", "ecc", "off", "frames", 8, "size", 1024,
                  "empty", "", "model", "vit", "id", "007", "header_ecc", 1, "header_dut", "x");
    assert_true(json_equal(setup, expected));
}

static constexpr int64_t OPENED_NS = 1000 * SECOND_NS;

static void on_record(void *records, const struct record *record, [[maybe_unused]] struct string_view payload)
{
    json_array_append_new(records, record_format_json(record));
}

/* The run appends the message body of each of its records to the array `records`. */
static struct external_run *create_run(json_t *records)
{
    const struct start_command command = {
        .workload = "w", .shell_command = "c", .uses_log_helper = true, .load_timeout_us = 120 * SECOND_US};
    return external_run_create(&command, OPENED_NS, on_record, records);
}

/* Sends the line that ends iteration number `iteration_count`. Iterations take 1 s each, after 4 s of loading. */
static void send_line(struct external_run *run, const char *tag, int iteration_count, const char *suffix)
{
    int index = text_equals(tag, "#IT ") ? iteration_count - 1 : iteration_count;
    char *line = text_format("\r%s%d KerTime:1.0 AccTime:%d.0%s\n", tag, index, iteration_count, suffix);
    external_run_handle_datagram(run, make_view(line), OPENED_NS + (4 + iteration_count) * SECOND_NS);
    free(line);
}

static int64_t get_hang_timeout_s(const struct external_run *run)
{
    struct progress progress = external_run_get_progress(run);
    assert_true(progress_is_plausible(&progress, CLOCK_MAX_MONOTONIC_NS));
    return progress_get_hang_timeout_us(&progress, 2 * SECOND_US) / SECOND_US;
}

TEST(test_hang_timeout_is_longer_before_the_second_line_and_after_an_sdc)
{
    json_auto_t *records = json_array();
    struct external_run *run = create_run(records);
    send_line(run, "#IT ", 1, "");
    assert_int_equal(get_hang_timeout_s(run), 120);
    send_line(run, "#IT ", 3, "");
    assert_int_equal(get_hang_timeout_s(run), 10);
    send_line(run, "#SDC Ite:", 4, " KerErr:1");
    assert_int_equal(get_hang_timeout_s(run), 25);
    send_line(run, "#IT ", 5, "");
    assert_int_equal(get_hang_timeout_s(run), 10);
    external_run_free(run);
}

TEST(test_persistent_error_ends_the_run_and_its_repeats_add_no_exposure)
{
    for (int correct_count = 0; correct_count < 2; correct_count++) {
        json_auto_t *records = json_array();
        struct external_run *run = create_run(records);
        if (correct_count)
            send_line(run, "#IT ", 1, "");
        for (int i = 1; i <= 11; i++) {
            assert_false(run->has_exit_report);
            send_line(run, "#SDC Ite:", correct_count + i, i % 2 ? " KerErr:1" : " KerErr:2");
        }
        assert_true(run->has_exit_report);
        assert_string_equal(exit_report_get_reason_text(&run->exit_report), correct_count ? "restart" : "refused");
        assert_int_equal(external_run_get_progress(run).busy_ns, (correct_count + 1) * SECOND_NS);
        const json_t *record_before_ending = json_array_get(records, json_array_size(records) - 2);
        assert_string_equal(json_get_text(record_before_ending, "type"), correct_count ? "sdc" : "outlasted");
        external_run_free(run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_default_rule_finds_the_word_critical_unless_negated_or_zero),
        cmocka_unit_test(test_setup_header_parses_fields_and_prefixes_reserved_keys),
        cmocka_unit_test(test_hang_timeout_is_longer_before_the_second_line_and_after_an_sdc),
        cmocka_unit_test(test_persistent_error_ends_the_run_and_its_repeats_add_no_exposure),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
