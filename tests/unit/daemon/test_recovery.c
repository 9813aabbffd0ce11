/* Tests the recovery actions between runs: restarts, reboots, power cycles and backoff delays. */
#include "tests/unit/daemon/supervisor_fixture.h"

#include <sys/param.h>

static void enable_reboot_and_power_cycle(void)
{
    supervisor.settings.can_reboot = supervisor.settings.can_power_cycle = true;
}

static void crash_while_loading(void)
{
    start_workload();
    crash_workload();
}

static void reject_configuration(void)
{
    start_workload();
    exit_with_report(EXIT_REASON_START_FAILED);
}

/* Completes any power action, and connects a new agent a minute later. */
static void boot_board(void)
{
    advance_time(BOARD_SILENT, 4000);
    if (supervisor.phase == PHASE_SWITCHING)
        SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = true);
    advance_time(BOARD_SILENT, 60000);
    is_workload_running = false;
    SEND_INPUT(INPUT_CONNECTED);
    advance_time(BOARD_STALLED, 100);
}

TEST(full_escalation_is_one_due_and_correct_output_resets_it)
{
    enable_reboot_and_power_cycle();
    crash_workload();
    crash_while_loading();
    crash_while_loading();
    assert_trace("DUE:crash start follow_up:crash start follow_up:crash reboot");
    boot_board();
    crash_while_loading();
    assert_trace("start follow_up:crash power:cycle");
    for (int backoff_s = 60; backoff_s < 8000; backoff_s *= 2) {
        boot_board();
        crash_while_loading();
        advance_time(BOARD_STALLED, 1000 * MIN(backoff_s, 1800) - 100);
        assert_trace("start follow_up:crash backoff");
        assert_int_equal(supervisor_get_alert(&supervisor), SUPERVISOR_ALERT_RECOVERY_FAILED);
        advance_time(BOARD_STALLED, 100);
        assert_trace("power:cycle");
    }
    boot_board();
    start_workload();
    advance_time(BOARD_COMPUTING, 100);
    assert_int_equal(supervisor_get_alert(&supervisor), SUPERVISOR_ALERT_NONE);
    exit_workload((struct exited_record){.signal_number = SIGBUS});
    assert_trace("start recovered:power_cycle DUE:crash start");
}

TEST(silent_agent_causes_immediate_power_cycle)
{
    enable_reboot_and_power_cycle();
    advance_time(BOARD_SILENT, 5000);
    assert_trace("DUE:board_lost power:cycle");
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = true);
    advance_time(BOARD_SILENT, 179900);
    assert_trace("");
    advance_time(BOARD_SILENT, 100);
    assert_trace("backoff");
}

TEST(unkillable_workload_causes_immediate_power_cycle)
{
    enable_reboot_and_power_cycle();
    advance_time(BOARD_STALLED, 5500);
    assert_trace("kill:hang DUE:unkillable power:cycle");
}

TEST(only_xid_79_causes_immediate_power_cycle)
{
    enable_reboot_and_power_cycle();
    SEND_RECORD(RECORD_XID, .xid.code = 31);
    exit_with_report(EXIT_REASON_DEVICE_ERROR);
    start_workload();
    advance_time(BOARD_COMPUTING, 100);
    SEND_RECORD(RECORD_XID, .xid.code = 79);
    exit_with_report(EXIT_REASON_DEVICE_ERROR);
    assert_trace("DUE:device_error start recovered:restart DUE:device_error power:cycle");
}

TEST(untried_workload_that_is_rejected_causes_no_power_cycle)
{
    enable_reboot_and_power_cycle();
    exit_with_report(EXIT_REASON_STOPPED);
    supervisor.settings.workload_health = WORKLOAD_UNTRIED;
    assert_trace("end:stopped start");
    for (int attempt = 0; attempt < 50; attempt++) {
        reject_configuration();
        assert_int_equal(supervisor_get_board_state(&supervisor), BOARD_STATE_MISCONFIGURED);
        advance_time(BOARD_STALLED, 30000);
        assert_trace("harness:refused misconfigured start");
    }
}

TEST(proven_workload_that_is_rejected_escalates_once)
{
    supervisor.settings.can_power_cycle = true;
    exit_with_report(EXIT_REASON_STOPPED);
    for (int attempt = 0; attempt < 3; attempt++)
        reject_configuration();
    boot_board();
    assert_trace("end:stopped start harness:refused start harness:refused start harness:refused power:cycle start");
    for (int attempt = 0; attempt < 50; attempt++) {
        reject_configuration();
        advance_time(BOARD_STALLED, 30000);
        assert_trace("harness:refused misconfigured start");
    }
}

TEST(due_is_withdrawn_when_spool_shows_progress_until_power_cut)
{
    enable_reboot_and_power_cycle();
    advance_time(BOARD_SILENT, 9000);
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = true);
    SEND_INPUT(INPUT_CONNECTED, .is_same_agent = true);
    progress.last_step_ns += 3 * SECOND_NS;
    SEND_RECORD(RECORD_PROGRESS, .progress = progress);
    SEND_INPUT(INPUT_CONNECTED);
    assert_trace("DUE:board_lost power:cycle reopen end:power_cut");
}

TEST(simultaneous_silence_is_outage_and_postpones_power_cycle)
{
    enable_reboot_and_power_cycle();
    struct supervisor simultaneous = supervisor, unrelated = supervisor;
    struct supervisor *const all[] = {&supervisor, &simultaneous, &unrelated};
    advance_time(BOARD_SILENT, 1000);
    simultaneous.silence_us = supervisor.silence_us + 100 * MILLISECOND_US;
    unrelated.silence_us = 3 * SECOND_US;
    supervisor_detect_outage(all, 3);
    assert_true(simultaneous.is_in_outage && !unrelated.is_in_outage);
    advance_time(BOARD_SILENT, 598000);
    assert_trace("harness:link_outage");
    advance_time(BOARD_SILENT, 1000);
    assert_trace("power:cycle");
}

TEST(goodbye_postpones_power_cycle_by_boot_timeout)
{
    enable_reboot_and_power_cycle();
    exit_with_report(EXIT_REASON_STOPPED);
    SEND_INPUT(INPUT_GOODBYE);
    advance_time(BOARD_SILENT, 179000);
    assert_trace("end:stopped start");
    advance_time(BOARD_SILENT, 1000);
    assert_trace("power:cycle");
}

TEST(requested_power_cycle_stops_run_first)
{
    enable_reboot_and_power_cycle();
    SEND_INPUT(INPUT_POWER_REQUEST, .power_action = POWER_ACTION_CYCLE);
    advance_time(BOARD_COMPUTING, 100);
    exit_with_report(EXIT_REASON_STOPPED);
    boot_board();
    assert_trace("stop end:stopped power:cycle start");
}

TEST(new_daemon_switches_on_absent_board_once)
{
    restart_daemon(RUN_STATE_NONE);
    enable_reboot_and_power_cycle();
    advance_time(BOARD_SILENT, 6000);
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = true);
    advance_time(BOARD_SILENT, 3600000);
    assert_trace("power:on"); /* Its agent has never connected, so its power is not cycled. */
    assert_int_equal(supervisor_get_alert(&supervisor), SUPERVISOR_ALERT_NEVER_CONNECTED);
}

TEST(reconnection_after_failed_power_cycle_resets_escalation)
{
    enable_reboot_and_power_cycle();
    advance_time(BOARD_SILENT, 6000);
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = false);
    SEND_INPUT(INPUT_CONNECTED, .is_same_agent = true);
    advance_time(BOARD_COMPUTING, 1000);
    assert_trace("DUE:board_lost power:cycle backoff reopen");
    assert_int_equal(supervisor_get_alert(&supervisor), SUPERVISOR_ALERT_NONE);
    advance_time(BOARD_SILENT, 5000);
    assert_trace("DUE:board_lost power:cycle");
}

TEST(failed_restart_without_correct_output_is_follow_up)
{
    crash_workload();
    start_workload();
    progress = (struct progress){
        .iteration_count = 1,
        .busy_ns = 0, /* The output was wrong. */
        .step_count = 10,
        .max_step_interval_ns = 1,
        .start_ns = 5,
        .first_iteration_end_ns = 9,
        .last_iteration_end_ns = 9,
        .last_step_ns = 9,
    };
    exit_with_report(EXIT_REASON_DEVICE_ERROR);
    assert_trace("DUE:crash start follow_up:device_error start");
}

TEST(exit_report_classifies_run_when_no_exit_follows)
{
    enable_reboot_and_power_cycle();
    SEND_RECORD(RECORD_ENDING, .ending = {make_exit_report(EXIT_REASON_RESTART), progress});
    advance_time(BOARD_STALLED, 5500);
    assert_trace("kill:hang end:restart power:cycle");
}

TEST(cancelling_backoff_of_silent_board_cycles_power_immediately)
{
    enable_reboot_and_power_cycle();
    advance_time(BOARD_SILENT, 5000);
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = false);
    assert_trace("DUE:board_lost power:cycle backoff");
    supervisor_cancel_backoff(&supervisor);
    advance_time(BOARD_SILENT, 100);
    assert_trace("power:cycle");
}

TEST(board_switched_off_and_on_gets_boot_timeout)
{
    enable_reboot_and_power_cycle();
    SEND_INPUT(INPUT_POWER_REQUEST, .power_action = POWER_ACTION_OFF);
    exit_with_report(EXIT_REASON_STOPPED);
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = true);
    SEND_INPUT(INPUT_POWER_REQUEST, .power_action = POWER_ACTION_ON);
    SEND_INPUT(INPUT_POWER_ACTION_DONE, .has_succeeded = true);
    advance_time(BOARD_SILENT, 100000);
    assert_trace("end:stopped power:off power:on");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNNING_BOARD_TEST(full_escalation_is_one_due_and_correct_output_resets_it),
        RUNNING_BOARD_TEST(silent_agent_causes_immediate_power_cycle),
        RUNNING_BOARD_TEST(unkillable_workload_causes_immediate_power_cycle),
        RUNNING_BOARD_TEST(only_xid_79_causes_immediate_power_cycle),
        RUNNING_BOARD_TEST(untried_workload_that_is_rejected_causes_no_power_cycle),
        RUNNING_BOARD_TEST(proven_workload_that_is_rejected_escalates_once),
        RUNNING_BOARD_TEST(due_is_withdrawn_when_spool_shows_progress_until_power_cut),
        RUNNING_BOARD_TEST(simultaneous_silence_is_outage_and_postpones_power_cycle),
        RUNNING_BOARD_TEST(goodbye_postpones_power_cycle_by_boot_timeout),
        RUNNING_BOARD_TEST(requested_power_cycle_stops_run_first),
        RUNNING_BOARD_TEST(new_daemon_switches_on_absent_board_once),
        RUNNING_BOARD_TEST(reconnection_after_failed_power_cycle_resets_escalation),
        RUNNING_BOARD_TEST(failed_restart_without_correct_output_is_follow_up),
        RUNNING_BOARD_TEST(exit_report_classifies_run_when_no_exit_follows),
        RUNNING_BOARD_TEST(cancelling_backoff_of_silent_board_cycles_power_immediately),
        RUNNING_BOARD_TEST(board_switched_off_and_on_gets_boot_timeout),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
