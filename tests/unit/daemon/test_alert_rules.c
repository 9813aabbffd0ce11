/* Tests the alert rules in virtual time, because their thresholds are minutes or hours. */
#include "daemon/monitor/alert_rules.h"

#include "tests/unit/unit.h"

/* The keys of the active alerts. */
static json_t *active_alerts;

static void on_alert(void *, const char *, enum alert_kind kind, const char *qualifier, const char *text)
{
    struct alert_key key = alert_key_format(kind, qualifier);
    if (text)
        json_object_set_new(active_alerts, key.text, json_true());
    else
        json_object_del(active_alerts, key.text);
}

static struct config_board configured_board = {.name = "a"};
static const struct config config = {
    .alert_thresholds = {.idle_s = 300, .beam_off_s = 300, .disk_gib = 2},
    .counts_path = "counts",
    .boards = {&configured_board, 1},
};

/* Evaluates the same status once per second for `duration_s`. Returns whether the alert `key` is then active. */
static bool is_active_after(struct alert_rules *rules, int duration_s, struct campaign_status status, const char *key)
{
    for (int i = 0; i < duration_s; i++) {
        const struct status_snapshot snapshot = {
            .status = status,
            .created_ns = rules->last_snapshot_ns + SECOND_NS,
            .free_disk_gib = 9,
        };
        alert_rules_evaluate(rules, &config, &snapshot);
    }
    return json_object_get(active_alerts, key) != nullptr;
}

TEST(stale_count_log_raises_counts_alert_after_one_minute_but_no_beam_alert)
{
    struct alert_rules rules = {.on_alert = on_alert};
    const struct campaign_status stale = {.beam = {.state = BEAM_STATE_UNKNOWN, .is_stale = true}};
    const struct campaign_status beam_on = {.beam.state = BEAM_STATE_ON};
    assert_false(is_active_after(&rules, 59, stale, "counts"));
    assert_true(is_active_after(&rules, 3, stale, "counts"));
    assert_false(is_active_after(&rules, 900, stale, "beam"));
    assert_false(is_active_after(&rules, 1, beam_on, "counts"));
    alert_rules_close(&rules);
}

TEST(idle_alert_counts_only_beam_time_and_yields_to_recovery_alert)
{
    struct alert_rules rules = {.on_alert = on_alert};
    struct board_status board = {.activity.name = "a"};
    const struct campaign_status beam_off = {.beam.state = BEAM_STATE_OFF, .boards = &board, .board_count = 1};
    const struct campaign_status beam_on = {.beam.state = BEAM_STATE_ON, .boards = &board, .board_count = 1};
    struct campaign_status recovering = beam_on;
    recovering.daemon.alerts = (struct alert_list){&(struct alert){.kind = ALERT_RECOVERY, .board = "a"}, 1};

    assert_false(is_active_after(&rules, 900, beam_off, "idle"));
    assert_false(is_active_after(&rules, 290, beam_on, "idle"));
    assert_false(is_active_after(&rules, 20, recovering, "idle"));
    assert_true(is_active_after(&rules, 1, beam_on, "idle"));
    assert_true(is_active_after(&rules, 900, beam_off, "idle"));
    alert_rules_close(&rules);
}

/* Evaluates one SDC rate with the given last-hour ratio. Returns whether its alert is then active. */
static bool is_rate_alert_active(struct alert_rules *rules, double ratio, double low, double high)
{
    struct status_rate rate = {
        .board_name = "a",
        .workload = "w",
        .event_class = EVENT_CLASS_SDC,
        .last_hour_ratio = {ratio, low, high},
        .has_last_hour_ratio = true,
    };
    return is_active_after(rules, 1, (struct campaign_status){.rates = {.items = &rate, .count = 1}}, "rate:w:sdc");
}

TEST(rate_alert_is_raised_by_confidence_limits_and_cleared_by_estimate)
{
    struct alert_rules rules = {.on_alert = on_alert};
    assert_false(is_rate_alert_active(&rules, 5, 1.5, INFINITY));
    assert_true(is_rate_alert_active(&rules, 5, 2.1, 9));
    assert_true(is_rate_alert_active(&rules, 1.8, 0.9, 3));
    assert_false(is_rate_alert_active(&rules, 1.2, 0.6, 2));
    assert_true(is_rate_alert_active(&rules, 0, 0, 0.3));
    alert_rules_close(&rules);
}

TEST(destination_alert_is_cleared_when_destination_recovers_or_is_removed)
{
    struct alert_rules rules = {.on_alert = on_alert};
    struct destination_status destination = {.name = "d", .is_stuck = true};
    const struct campaign_status status = {.daemon = {.destinations = &destination, .destination_count = 1}};
    assert_true(is_active_after(&rules, 1, status, "destination:d"));
    assert_false(is_active_after(&rules, 1, (struct campaign_status){}, "destination:d"));

    assert_true(is_active_after(&rules, 1, status, "destination:d"));
    destination.is_stuck = false;
    assert_false(is_active_after(&rules, 1, status, "destination:d"));
    alert_rules_close(&rules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stale_count_log_raises_counts_alert_after_one_minute_but_no_beam_alert),
        cmocka_unit_test(idle_alert_counts_only_beam_time_and_yields_to_recovery_alert),
        cmocka_unit_test(destination_alert_is_cleared_when_destination_recovers_or_is_removed),
        cmocka_unit_test(rate_alert_is_raised_by_confidence_limits_and_cleared_by_estimate),
    };
    active_alerts = json_object();
    int failure_count = cmocka_run_group_tests(tests, nullptr, nullptr);
    json_decref(active_alerts);
    return failure_count;
}
