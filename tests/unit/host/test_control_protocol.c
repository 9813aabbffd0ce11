/* Tests that control requests and the daemon's status survive their JSON form, and that invalid requests are rejected.
 */
#include "common/base/clock.h"
#include "host/control/control_protocol.h"

#include "tests/unit/unit.h"

#include <string.h>

static struct error err;

TEST(pause_request_keeps_user_and_board_names)
{
    const char *const names[] = {"a", "b"};
    struct control_request sent = {
        .type = CONTROL_REQUEST_PAUSE, .user = "ada", .board_names = names, .board_count = 2};
    json_auto_t *json = control_request_format_json(&sent);
    struct control_request received;
    assert_true(control_request_parse_json(&received, json, &err));
    assert_int_equal(received.type, CONTROL_REQUEST_PAUSE);
    assert_string_equal(received.user, "ada");
    assert_int_equal(received.board_count, 2);
    assert_string_equal(received.board_names[1], "b");
    control_request_close(&received);
}

TEST(invalid_request_is_rejected_with_field_name)
{
    static const struct {
        const char *json_text, *expected_error;
    } cases[] = {
        /* Read as an empty list, this would pause every board. */
        {"{\"type\": \"pause\"}", "field 'boards' is missing"},
        {"{\"type\": \"next\", \"boards\": [\"a\", 7]}", "field 'boards' must be an array of strings"},
        {"{\"type\": \"power\", \"board\": \"a\", \"action\": \"toggle\"}", "field 'action' must be on, off or cycle"},
        {"{\"type\": \"verify\", \"board\": \"a\"}", "field 'order' is missing"},
        {"{\"type\": \"note\"}", "field 'text' is missing"},
        {"{\"type\": \"calibrate\"}", "unknown control request 'calibrate'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        json_auto_t *json = json_loads(cases[i].json_text, 0, nullptr);
        struct control_request request;
        assert_false(control_request_parse_json(&request, json, &err));
        assert_non_null(strstr(err.message, cases[i].expected_error));
        control_request_close(&request);
    }
}

TEST(status_is_unchanged_by_formatting_and_parsing)
{
    constexpr int64_t time_us = 1700000000 * SECOND_US + 123 * MILLISECOND_US;
    struct alert alert = {ALERT_RATE, alert_key_format(ALERT_RATE, "vit:sdc"), "a", "the rate has changed", time_us};
    struct destination_status destination = {
        .name = "influx",
        .format = "influxdb",
        .state = DESTINATION_STATE_FAILING,
        .last_error = "HTTP 503",
        .waiting_count = 4,
        .last_delivery_us = time_us,
    };
    struct board_connection_status boards[] = {
        {.board_name = "a", .is_connected = true, .is_spooling = true},
        {.board_name = "b", .is_agentless = true, .shell_error = "no route to host"},
    };
    struct control_status sent = {{{&alert, 1}, &destination, 1, 3}, boards, 2};

    json_auto_t *sent_json = control_status_format_json(&sent);
    struct control_status received;
    assert_true(control_status_parse_json(&received, sent_json, &err));
    json_auto_t *received_json = control_status_format_json(&received);
    assert_true(json_equal(sent_json, received_json));
    assert_int_equal(received.daemon.alerts.items[0].kind, ALERT_RATE);
    assert_int_equal(received.daemon.alerts.items[0].since_us, time_us);
    assert_string_equal(control_status_find_board(&received, "b")->shell_error, "no route to host");
    control_status_free(&received);
}

TEST(status_of_version_0_1_daemon_parses_without_later_fields)
{
    json_auto_t *json =
        json_loads("{\"alerts\": [{\"key\": \"database\", \"dut\": null, \"text\": \"locked\", "
                   "\"since\": \"2023-12-07T10:36:00.000Z\"}], \"rejected_connections\": 0, "
                   "\"agents\": {\"a\": {\"can_reboot\": true, \"spooling\": true}}, \"type\": \"answer\"}",
                   0, nullptr);
    struct control_status status;
    assert_true(control_status_parse_json(&status, json, &err));
    assert_int_equal(status.daemon.alerts.items[0].kind, ALERT_DATABASE);
    assert_true(control_status_find_board(&status, "a")->is_connected);
    control_status_free(&status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pause_request_keeps_user_and_board_names),
        cmocka_unit_test(invalid_request_is_rejected_with_field_name),
        cmocka_unit_test(status_is_unchanged_by_formatting_and_parsing),
        cmocka_unit_test(status_of_version_0_1_daemon_parses_without_later_fields),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
