/* Tests how the supervisor detects the end of a run, and which endings it counts as DUEs. */
#include "tests/unit/daemon/supervisor_fixture.h"

static void exit_after_kill(enum kill_reason reason)
{
    exit_workload((struct exited_record){.signal_number = SIGKILL, .kill_reason = reason});
}

TEST(crash_is_due_at_exit_time_and_restarts_immediately)
{
    advance_time(BOARD_STALLED, 100);
    crash_workload();
    assert_trace("DUE:crash start");
    assert_int_equal(last_result.end_ns, 1000 * now_us);
}

TEST(hang_is_dated_half_a_step_after_last_progress)
{
    advance_time(BOARD_STALLED, 1900);
    assert_trace("");
    advance_time(BOARD_STALLED, 300);
    assert_trace("kill:hang");
    exit_after_kill(KILL_REASON_HANG);
    assert_trace("DUE:hang start");
    assert_int_equal(last_result.end_ns, progress.last_step_ns + 5 * MILLISECOND_NS);
}

TEST(slow_step_extends_hang_timeout)
{
    progress.max_step_interval_ns = 3 * SECOND_NS;
    advance_time(BOARD_STALLED, 14900);
    assert_trace("");
    advance_time(BOARD_STALLED, 200);
    assert_trace("kill:hang");
}

TEST(device_error_remains_cause_when_exit_hangs)
{
    advance_time(BOARD_STALLED, 2500);
    exit_workload((struct exited_record){
        .signal_number = SIGKILL,
        .kill_reason = KILL_REASON_HANG,
        .has_exit_report = true,
        .exit_report = make_exit_report(EXIT_REASON_DEVICE_ERROR),
    });
    assert_trace("kill:hang DUE:device_error start");
    assert_int_equal(last_result.end_ns, progress.last_step_ns + EXIT_REPORT_DELAY_NS);
}

TEST(requested_restart_and_operator_stop_are_not_dues)
{
    exit_with_report(EXIT_REASON_RESTART);
    start_workload();
    advance_time(BOARD_COMPUTING, 500);
    exit_with_report(EXIT_REASON_STOPPED);
    assert_trace("end:restart start end:stopped start");
}

TEST(load_timeout_is_separate_and_not_counted_as_due)
{
    exit_with_report(EXIT_REASON_STOPPED);
    start_workload();
    advance_time(BOARD_STALLED, 59000);
    assert_trace("end:stopped start");
    advance_time(BOARD_STALLED, 1200);
    exit_after_kill(KILL_REASON_LOAD_TIMEOUT);
    assert_trace("kill:load_timeout harness:load_timeout start");
}

TEST(lost_board_is_one_due_despite_failed_restart)
{
    advance_time(BOARD_SILENT, 600000);
    assert_trace("DUE:board_lost");
    assert_int_equal(last_result.end_ns, progress.last_step_ns + 50 * MILLISECOND_NS);
    assert_int_equal(supervisor_get_board_state(&supervisor), BOARD_STATE_LOST);
    is_workload_running = false;
    SEND_INPUT(INPUT_CONNECTED);
    advance_time(BOARD_STALLED, 100);
    start_workload();
    crash_workload();
    assert_trace("start follow_up:crash start");
}

TEST(new_agent_before_silence_timeout_is_due)
{
    advance_time(BOARD_SILENT, 3000);
    SEND_INPUT(INPUT_CONNECTED);
    assert_trace("DUE:board_lost");
}

TEST(due_is_withdrawn_when_silent_board_kept_computing)
{
    SEND_INPUT(INPUT_DISCONNECTED);
    advance_time(BOARD_SILENT, 8000);
    SEND_INPUT(INPUT_CONNECTED, .is_same_agent = true);
    advance_time(BOARD_COMPUTING, 5000);
    assert_trace("DUE:board_lost reopen");
    assert_int_equal(supervisor_get_board_state(&supervisor), BOARD_STATE_RUNNING);
}

TEST(crash_during_silence_replaces_presumed_end)
{
    advance_time(BOARD_SILENT, 8000);
    SEND_INPUT(INPUT_CONNECTED, .is_same_agent = true);
    crash_workload();
    assert_trace("DUE:board_lost reopen DUE:crash");
    advance_time(BOARD_STALLED, 100); /* Only a heartbeat shows that no further record is in transit. */
    assert_trace("start");
}

TEST(host_stall_expires_no_timeout)
{
    now_us += 3600 * SECOND_US;
    advance_time(BOARD_STALLED, 100);
    advance_time(BOARD_COMPUTING, 5000);
    assert_trace("");
}

TEST(unkillable_workload_is_one_due)
{
    advance_time(BOARD_STALLED, 5900);
    assert_trace("kill:hang DUE:unkillable backoff");
    assert_int_equal(supervisor_get_board_state(&supervisor), BOARD_STATE_UNKILLABLE);
    assert_int_equal(last_result.end_ns, progress.last_step_ns + 5 * MILLISECOND_NS);
}

TEST(hang_after_stop_command_is_due)
{
    advance_time(BOARD_STALLED, 500);
    supervisor.settings.is_idle = true;
    advance_time(BOARD_STALLED, 1600);
    assert_true(supervisor_has_active_run(&supervisor));
    exit_after_kill(KILL_REASON_HANG);
    assert_trace("stop kill:hang DUE:hang");
    assert_false(supervisor_has_active_run(&supervisor));
}

TEST(new_daemon_continues_open_run)
{
    restart_daemon(RUN_STATE_OPEN);
    SEND_INPUT(INPUT_CONNECTED, .is_same_agent = true);
    advance_time(BOARD_COMPUTING, 10000);
    assert_trace("");
}

TEST(board_lost_while_no_daemon_ran_is_not_due)
{
    restart_daemon(RUN_STATE_OPEN);
    advance_time(BOARD_SILENT, 6000);
    assert_trace("end:unknown");
}

TEST(workload_from_another_campaign_is_killed_and_replaced)
{
    restart_daemon(RUN_STATE_NONE);
    SEND_INPUT(INPUT_CONNECTED);
    advance_time(BOARD_COMPUTING, 300);
    exit_after_kill(KILL_REASON_STOP);
    assert_trace("kill:stop start");
}

TEST(unknown_exit_reason_is_due_at_report_time)
{
    exit_with_report(EXIT_REASON_UNKNOWN);
    assert_trace("DUE:crash start");
    assert_int_equal(last_result.end_ns, progress.last_step_ns + EXIT_REPORT_DELAY_NS);
}

TEST(unknown_exit_reason_before_first_iteration_is_not_counted)
{
    exit_with_report(EXIT_REASON_STOPPED);
    start_workload();
    exit_with_report(EXIT_REASON_UNKNOWN);
    assert_trace("end:stopped start harness:crash start");
}

TEST(unknown_exit_reason_during_recovery_is_follow_up)
{
    crash_workload();
    start_workload();
    exit_with_report(EXIT_REASON_UNKNOWN);
    assert_trace("DUE:crash start follow_up:crash start");
}

TEST(unknown_exit_reason_is_due_when_no_exit_follows)
{
    SEND_RECORD(RECORD_ENDING, .ending = {make_exit_report(EXIT_REASON_UNKNOWN), progress});
    advance_time(BOARD_SILENT, 5000);
    assert_trace("DUE:crash");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNNING_BOARD_TEST(crash_is_due_at_exit_time_and_restarts_immediately),
        RUNNING_BOARD_TEST(hang_is_dated_half_a_step_after_last_progress),
        RUNNING_BOARD_TEST(slow_step_extends_hang_timeout),
        RUNNING_BOARD_TEST(device_error_remains_cause_when_exit_hangs),
        RUNNING_BOARD_TEST(requested_restart_and_operator_stop_are_not_dues),
        RUNNING_BOARD_TEST(load_timeout_is_separate_and_not_counted_as_due),
        RUNNING_BOARD_TEST(lost_board_is_one_due_despite_failed_restart),
        RUNNING_BOARD_TEST(new_agent_before_silence_timeout_is_due),
        RUNNING_BOARD_TEST(due_is_withdrawn_when_silent_board_kept_computing),
        RUNNING_BOARD_TEST(crash_during_silence_replaces_presumed_end),
        RUNNING_BOARD_TEST(host_stall_expires_no_timeout),
        RUNNING_BOARD_TEST(unkillable_workload_is_one_due),
        RUNNING_BOARD_TEST(hang_after_stop_command_is_due),
        RUNNING_BOARD_TEST(new_daemon_continues_open_run),
        RUNNING_BOARD_TEST(board_lost_while_no_daemon_ran_is_not_due),
        RUNNING_BOARD_TEST(workload_from_another_campaign_is_killed_and_replaced),
        RUNNING_BOARD_TEST(unknown_exit_reason_is_due_at_report_time),
        RUNNING_BOARD_TEST(unknown_exit_reason_before_first_iteration_is_not_counted),
        RUNNING_BOARD_TEST(unknown_exit_reason_during_recovery_is_follow_up),
        RUNNING_BOARD_TEST(unknown_exit_reason_is_due_when_no_exit_follows),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
