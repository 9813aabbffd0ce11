/* Drives one supervisor in virtual time. A test simulates what happens on the board, and compares the supervisor's
 * actions with an expected trace, such as "kill:hang DUE:hang start". */
#pragma once

#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/supervision/supervisor.h"

#include "tests/unit/unit.h"

#include <signal.h>

/* A workload's exit report is dated this long after its last step. */
constexpr int64_t EXIT_REPORT_DELAY_NS = 7;

static struct supervisor supervisor;
static int64_t now_us; /* The board's clock has the same origin. */
static bool is_workload_running;
static struct progress progress;      /* Of the simulated workload. */
static struct run_result last_result; /* Of the last run that the supervisor ended. */
static char trace[1000];              /* The actions since the last assert_trace, separated by spaces. */

/* Appends "ACTION", or "ACTION:DETAIL" if `detail` is not nullptr. */
static void append_to_trace(const char *action, const char *detail)
{
    text_append(trace, sizeof trace, "%s%s", trace[0] ? " " : "", action);
    if (detail)
        text_append(trace, sizeof trace, ":%s", detail);
}

/* Returns "end" for an intended end, "DUE" for a counted failure, and otherwise the reason for the exclusion. */
static const char *get_result_label(const struct run_result *result)
{
    if (!result->is_failure)
        return "end";
    return run_result_is_counted_due(result) ? "DUE" : exclusion_reason_get_name(result->exclusion_reason);
}

/* Passes the supervisor one input, traces its actions, and updates the workload's health as the daemon does. */
static void send_input(struct supervisor_input input)
{
    static const char *const command_names[] = {
        [SUPERVISOR_COMMAND_START] = "start",
        [SUPERVISOR_COMMAND_STOP] = "stop",
        [SUPERVISOR_COMMAND_KILL] = "kill",
        [SUPERVISOR_COMMAND_REBOOT] = "reboot",
    };
    struct supervisor_actions actions = supervisor_handle_input(&supervisor, &input, now_us);
    if (actions.reopens_run)
        append_to_trace("reopen", nullptr);
    if (actions.has_recovered)
        append_to_trace("recovered", recovery_level_get_name(actions.recovered_by));
    if (actions.proves_workload)
        supervisor.settings.workload_health = WORKLOAD_PROVEN;
    if (actions.ends_run) {
        last_result = actions.run_result;
        append_to_trace(get_result_label(&last_result), run_ending_get_name(last_result.ending));
    }
    if (actions.marks_misconfigured) {
        supervisor.settings.workload_health = WORKLOAD_MISCONFIGURED;
        append_to_trace("misconfigured", nullptr);
    } else if (actions.backoff_us) {
        append_to_trace("backoff", nullptr);
    }
    if (actions.command != SUPERVISOR_COMMAND_NONE)
        append_to_trace(command_names[actions.command], kill_reason_get_text(actions.kill_reason));
    if (actions.power_action != POWER_ACTION_NONE)
        append_to_trace("power", power_action_get_name(actions.power_action));
}

#define SEND_INPUT(...) send_input((struct supervisor_input){.type = __VA_ARGS__})
#define SEND_RECORD(...)                                                                                               \
    SEND_INPUT(INPUT_RECORD, .record = &(struct record){.time_ns = 1000 * now_us, .type = __VA_ARGS__})

/* Compares the trace with `expected`, and clears it. It is a macro so that a failure reports the test's line. */
#define assert_trace(expected)                                                                                         \
    do {                                                                                                               \
        assert_string_equal(trace, expected);                                                                          \
        trace[0] = '\0';                                                                                               \
    } while (0)

enum board_behavior : uint8_t {
    BOARD_COMPUTING, /* Each heartbeat reports ten more steps and one more correct iteration. */
    BOARD_STALLED,   /* The heartbeats report no new progress. */
    BOARD_SILENT,    /* There are no heartbeats. */
};

/* Advances the time in steps of 100 ms, each with a tick and a heartbeat. */
static void advance_time(enum board_behavior behavior, int duration_ms)
{
    for (int elapsed_ms = 0; elapsed_ms < duration_ms; elapsed_ms += 100) {
        now_us += 100 * MILLISECOND_US;
        if (behavior == BOARD_COMPUTING) {
            int64_t now_ns = 1000 * now_us;
            if (!progress.start_ns)
                progress.start_ns = now_ns - 100 * MILLISECOND_NS;
            progress.first_iteration_end_ns = progress.start_ns + 100 * MILLISECOND_NS;
            progress.last_iteration_end_ns = now_ns;
            progress.last_step_ns = now_ns;
            progress.busy_ns += 99 * MILLISECOND_NS;
            progress.iteration_count++;
            progress.step_count += 10;
        }
        SEND_INPUT(INPUT_TICK);
        struct heartbeat_message heartbeat = {.is_running = is_workload_running, .progress = progress};
        if (behavior != BOARD_SILENT)
            SEND_INPUT(INPUT_HEARTBEAT, .heartbeat = &heartbeat);
    }
}

static void start_workload(void)
{
    is_workload_running = true;
    progress = (struct progress){};
    SEND_RECORD(RECORD_STARTED);
}

/* Sends `exited` with the workload's progress. */
static void exit_workload(struct exited_record exited)
{
    is_workload_running = false;
    exited.progress = progress;
    SEND_RECORD(RECORD_EXITED, .exited = exited);
}

static void crash_workload(void)
{
    exit_workload((struct exited_record){.signal_number = SIGSEGV});
}

static struct exit_report make_exit_report(enum exit_reason reason)
{
    return (struct exit_report){.reason = reason, .time_ns = progress.last_step_ns + EXIT_REPORT_DELAY_NS};
}

static void exit_with_report(enum exit_reason reason)
{
    exit_workload((struct exited_record){.has_exit_report = true, .exit_report = make_exit_report(reason)});
}

/* Replaces the supervisor with that of a new daemon, whose database holds a run in `run_state`. */
static void restart_daemon(enum run_state run_state)
{
    supervisor = (struct supervisor){.run_state = run_state, .has_had_agent = run_state != RUN_STATE_NONE};
    supervisor.settings = (struct supervisor_settings){
        .hang_timeout_us = 2 * SECOND_US,
        .load_timeout_us = 60 * SECOND_US,
        .silence_timeout_us = 5 * SECOND_US,
        .boot_timeout_us = 180 * SECOND_US,
        .outage_timeout_us = 600 * SECOND_US,
    };
}

/* Sets up a board that has been computing for 10 s. It can neither reboot nor cycle its power. */
static int set_up_running_board(void **)
{
    restart_daemon(RUN_STATE_NONE);
    now_us = 1000 * SECOND_US;
    is_workload_running = false;
    trace[0] = '\0';
    SEND_INPUT(INPUT_CONNECTED);
    advance_time(BOARD_STALLED, 300);
    assert_trace("start");
    start_workload();
    advance_time(BOARD_COMPUTING, 10000);
    assert_trace("");
    assert_int_equal(supervisor_get_board_state(&supervisor), BOARD_STATE_RUNNING);
    return 0;
}

#define RUNNING_BOARD_TEST(name) cmocka_unit_test_setup(name, set_up_running_board)
