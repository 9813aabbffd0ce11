/* Tests that the delivery progress that release 0.3.0 stored is still understood, so that an upgrade neither skips nor
 * repeats an event or an alert. */
#include "host/store/destinations.h"

#include "tests/unit/unit.h"

static struct destination_progress parse_progress(const char *text)
{
    json_auto_t *json = json_loads(text, 0, nullptr);
    assert_non_null(json);
    return destination_progress_parse_json(json);
}

TEST(released_event_progress_is_parsed)
{
    struct destination_progress progress =
        parse_progress("{\"url\": 9191974, \"cursor\": 9, \"retag\": 2, \"parked\": [7, 4]}");
    assert_int_equal(progress.url_hash, 9191974);
    assert_int_equal(progress.last_final_event_id, 9);
    assert_int_equal(progress.last_retag_id, 2);
    assert_int_equal(progress.deferred_event_count, 2);
    assert_int_equal(progress.deferred_event_ids[0], 7);
    assert_int_equal(progress.deferred_event_ids[1], 4);
    destination_progress_free(&progress);
}

TEST(released_alert_progress_is_parsed)
{
    struct destination_progress progress = parse_progress(
        "{\"url\": 1, \"told\": {"
        "\"/disk\": {\"key\": \"disk\", \"dut\": null, \"text\": \"x\", \"good\": false, "
        "\"since\": \"2027-01-04T15:36:44.500Z\"}, "
        "\"a/target:w:sdc\": {\"key\": \"target:w:sdc\", \"dut\": \"a\", \"text\": \"y\", \"good\": true, "
        "\"since\": \"2027-01-04T15:36:45.000Z\"}}}");
    const struct alert *disk_alert = alert_list_find(&progress.notified_alerts, "", "disk");
    const struct alert *target_alert = alert_list_find(&progress.notified_alerts, "a", "target:w:sdc");
    assert_int_equal(progress.notified_alerts.count, 2);
    assert_true(disk_alert && disk_alert->kind == ALERT_DISK);
    assert_true(target_alert && target_alert->kind == ALERT_TARGET);
    destination_progress_free(&progress);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(released_event_progress_is_parsed),
        cmocka_unit_test(released_alert_progress_is_parsed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
