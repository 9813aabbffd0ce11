#include "daemon/supervision/supervisor.h"

#include "common/base/clock.h"
#include "daemon/supervision/recovery.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

static constexpr int64_t MAX_TIMER_INCREMENT_US = 500 * MILLISECOND_US;
static constexpr int64_t HEARTBEAT_INTERVAL_NS = 100 * MILLISECOND_NS;
/* The time that a workload has to exit after a kill command, or after a stop command while it is loading. */
static constexpr int64_t COMMAND_TIMEOUT_US = 3 * SECOND_US;

/* A network failure silences all boards within a few heartbeats of each other, which neutrons rarely do. Two boards are
 * in an outage if both have been silent for the first time, and their silences differ by at most the second. */
static constexpr int64_t MIN_OUTAGE_SILENCE_US = 800 * MILLISECOND_US;
static constexpr int64_t MAX_OUTAGE_SKEW_US = 400 * MILLISECOND_US;

/* The NVIDIA driver's error "GPU has fallen off the bus". Only a power cycle brings that GPU back. */
static constexpr int XID_FALLEN_OFF_THE_BUS = 79;

/* Sets `*last_us` to `now_us`, and returns the time between them, limited to MAX_TIMER_INCREMENT_US. Returns 0 if
 * `*last_us` was 0. */
static int64_t measure_timer_increment_us(int64_t *last_us, int64_t now_us)
{
    int64_t elapsed_us = *last_us ? now_us - *last_us : 0;
    *last_us = now_us;
    return MIN(elapsed_us, MAX_TIMER_INCREMENT_US);
}

/* Clears the pending commands, and the timers that advance with heartbeats. */
static void reset_command_state(struct supervisor *supervisor)
{
    supervisor->is_start_pending = false;
    supervisor->is_stop_pending = false;
    supervisor->pending_kill_reason = KILL_REASON_NONE;
    supervisor->is_unkillable = false;
    supervisor->stall_us = 0;
    supervisor->command_elapsed_us = 0;
    supervisor->last_heartbeat_us = 0;
}

/* Stores the run's progress. A new iteration of a run that has had a correct output ends any recovery. */
static void update_progress(struct supervisor *supervisor, const struct progress *progress,
                            struct supervisor_actions *actions)
{
    bool has_new_iteration = progress->last_iteration_end_ns > supervisor->progress.last_iteration_end_ns;
    bool has_correct_output = progress->busy_ns > 0; /* Only correct outputs earn busy time. */
    supervisor->progress = *progress;
    if (!has_new_iteration || !has_correct_output || supervisor->run_state != RUN_STATE_OPEN ||
        supervisor->is_going_down)
        return;

    actions->proves_workload = true;
    if (supervisor->is_recovering) {
        actions->has_recovered = true;
        actions->recovered_by = supervisor->escalation.level;
    }
    supervisor->is_recovering = false;
    supervisor->escalation = (struct escalation){};
    supervisor->misconfigured_run_count = 0;
    if (supervisor->phase == PHASE_BACKOFF)
        supervisor_enter_phase(supervisor, PHASE_READY);
}

/* Ends the open run with `result`. A presumed end, for which no exit was observed, can be withdrawn later. */
static void end_run(struct supervisor *supervisor, struct run_result result, struct supervisor_actions *actions)
{
    assert(supervisor->run_state == RUN_STATE_OPEN);
    /* If no exit was observed, the workload's own exit report is better evidence than a presumption. */
    if (result.is_presumed && supervisor->reported_result.ending != RUN_ENDING_NONE) {
        result = supervisor->reported_result;
        result.is_presumed = true;
    }
    actions->ends_run = true;
    actions->run_result = result;
    supervisor->run_state = result.is_presumed ? RUN_STATE_PRESUMED_ENDED : RUN_STATE_NONE;
    if (run_result_is_counted_due(&result))
        supervisor->is_recovering = true;
}

/* Ends the open run of an agent that has stopped responding, or that a new agent has replaced. */
static void end_lost_run(struct supervisor *supervisor, struct supervisor_actions *actions)
{
    struct run_result result = {.is_presumed = true, .progress = supervisor->progress};
    if (supervisor->is_going_down) {
        /* The power is cut only after a run has ended. So this run was reopened because it proved to be alive, and it
         * was the daemon that ended it. */
        result.ending = RUN_ENDING_POWER_CUT;
    } else if (!supervisor->is_run_observed) {
        /* The board went away while no daemon was running, so someone may have switched it off. */
        result.ending = RUN_ENDING_UNKNOWN;
    } else {
        enum run_ending cause = supervisor->is_in_outage ? RUN_ENDING_LINK_OUTAGE : RUN_ENDING_BOARD_LOST;
        result =
            run_result_presume_failure(cause, &supervisor->progress, HEARTBEAT_INTERVAL_NS, supervisor->is_recovering);
    }
    end_run(supervisor, result, actions);
}

/* Withdraws the run's end if that was only presumed. The caller has evidence against it: an exit, or new progress. */
static void reopen_presumed_run(struct supervisor *supervisor, struct supervisor_actions *actions)
{
    if (supervisor->run_state != RUN_STATE_PRESUMED_ENDED)
        return;
    actions->reopens_run = true;
    supervisor->run_state = RUN_STATE_OPEN;
    /* The presumed end of a run with iterations was the DUE that began the recovery. */
    if (supervisor->progress.iteration_count != 0)
        supervisor->is_recovering = false;
}

/* Handles a new connection. `is_same_agent` is false if the agent process has been replaced, which ends its run. */
static void on_connected(struct supervisor *supervisor, bool is_same_agent, struct supervisor_actions *actions)
{
    if (!is_same_agent) {
        if (supervisor->run_state == RUN_STATE_OPEN)
            end_lost_run(supervisor, actions);
        supervisor->run_state = RUN_STATE_NONE;
        supervisor->is_going_down = false;
        supervisor->needs_power_cycle = false;
        supervisor->has_unhandled_failure = false;
    }
    if (supervisor->phase == PHASE_AWAITING_AGENT || (!is_same_agent && supervisor->phase != PHASE_SWITCHING))
        supervisor_enter_phase(supervisor, PHASE_READY);
    supervisor->has_had_agent = true;
    supervisor->is_power_state_known = true;
    supervisor->is_online = false;
    supervisor->silence_us = 0;
    reset_command_state(supervisor);
}

static void on_disconnected(struct supervisor *supervisor)
{
    supervisor->is_online = false;
    supervisor->is_start_pending = false;
}

/* An agent that was stopped on purpose gets the boot timeout to return, before its board's power is cycled. */
static void on_goodbye(struct supervisor *supervisor)
{
    if (supervisor->phase == PHASE_READY)
        supervisor_enter_phase(supervisor, PHASE_AWAITING_AGENT);
    on_disconnected(supervisor);
}

/* Requests a kill command, unless one is pending or the daemon is passive (--hold). */
static void kill_workload(struct supervisor *supervisor, enum kill_reason reason, struct supervisor_actions *actions)
{
    if (supervisor->pending_kill_reason != KILL_REASON_NONE || supervisor->settings.is_passive)
        return;
    actions->command = SUPERVISOR_COMMAND_KILL;
    actions->kill_reason = reason;
    supervisor->pending_kill_reason = reason;
    supervisor->command_elapsed_us = 0;
}

/* Returns true if a healthy workload must be stopped: for a pause, for another workload or for a power action. */
static bool should_stop_workload(const struct supervisor *supervisor)
{
    return supervisor->settings.is_idle || supervisor->settings.is_wrong_workload || supervisor->is_switched_off ||
           power_action_is_interrupting(supervisor->requested_power_action);
}

/* Checks the timeouts of a running workload, and stops or kills it if necessary. */
static void supervise_workload(struct supervisor *supervisor, struct supervisor_actions *actions)
{
    const struct supervisor_settings *settings = &supervisor->settings;
    const struct progress *progress = &supervisor->progress;
    bool is_loading = progress->iteration_count == 0;
    bool has_command_timed_out = supervisor->command_elapsed_us >= COMMAND_TIMEOUT_US;
    int64_t stall_timeout_us =
        is_loading ? settings->load_timeout_us : progress_get_hang_timeout_us(progress, settings->hang_timeout_us);

    if (supervisor->pending_kill_reason != KILL_REASON_NONE) {
        supervisor->is_unkillable = has_command_timed_out;
        if (supervisor->is_unkillable && supervisor->run_state == RUN_STATE_OPEN)
            end_run(supervisor,
                    run_result_presume_failure(RUN_ENDING_UNKILLABLE, progress, 0, supervisor->is_recovering), actions);
    } else if (supervisor->stall_us >= stall_timeout_us) {
        kill_workload(supervisor, is_loading ? KILL_REASON_LOAD_TIMEOUT : KILL_REASON_HANG, actions);
    } else if (is_loading && supervisor->is_stop_pending && has_command_timed_out) {
        kill_workload(supervisor, KILL_REASON_STOP, actions);
    } else if (should_stop_workload(supervisor) && !supervisor->is_stop_pending && !settings->is_passive) {
        /* The workload finishes its iteration first. If it hangs instead, the hang timeout still finds that DUE. */
        actions->command = SUPERVISOR_COMMAND_STOP;
        supervisor->is_stop_pending = true;
        supervisor->command_elapsed_us = 0;
    }
}

static void on_heartbeat(struct supervisor *supervisor, const struct heartbeat_message *heartbeat, int64_t now_us,
                         struct supervisor_actions *actions)
{
    int64_t elapsed_us = measure_timer_increment_us(&supervisor->last_heartbeat_us, now_us);
    supervisor->silence_us = 0;
    supervisor->is_online = true;
    supervisor->is_in_outage = false;
    if (supervisor->phase != PHASE_SWITCHING && supervisor->phase != PHASE_BOOTING)
        supervisor->is_going_down = false;
    if (supervisor->phase == PHASE_AWAITING_AGENT)
        supervisor_enter_phase(supervisor, PHASE_READY);

    if (!heartbeat->is_running) {
        /* If the run is still open, a daemon with another database has received its `exited` record. */
        if (supervisor->run_state == RUN_STATE_OPEN)
            end_run(supervisor, (struct run_result){.ending = RUN_ENDING_UNKNOWN}, actions);
        supervisor->run_state = RUN_STATE_NONE;
        return;
    }
    if (supervisor->run_state == RUN_STATE_NONE) {
        /* Another campaign started this workload. */
        kill_workload(supervisor, KILL_REASON_STOP, actions);
        return;
    }

    /* Steps before the end of the first iteration do not extend the load timeout. */
    const struct progress *progress = &heartbeat->progress;
    bool has_advanced = progress->iteration_count > 0 && progress->last_step_ns > supervisor->progress.last_step_ns;
    if (has_advanced)
        reopen_presumed_run(supervisor, actions);
    if (has_advanced || heartbeat->is_throttled)
        supervisor->stall_us = 0;
    else
        supervisor->stall_us += elapsed_us;
    supervisor->command_elapsed_us += elapsed_us;
    supervisor->is_run_observed = true;
    update_progress(supervisor, progress, actions);
    supervise_workload(supervisor, actions);
}

static void on_progress(struct supervisor *supervisor, const struct progress *progress,
                        struct supervisor_actions *actions)
{
    /* A board that dies can have spooled a report from just after its last heartbeat. Only progress from over a second
     * later shows that it kept computing. */
    if (progress->last_step_ns > supervisor->progress.last_step_ns + SECOND_NS)
        reopen_presumed_run(supervisor, actions);
    if (supervisor->run_state == RUN_STATE_OPEN && progress->last_step_ns > supervisor->progress.last_step_ns) {
        supervisor->stall_us = 0;
        update_progress(supervisor, progress, actions);
    }
}

static void on_started(struct supervisor *supervisor)
{
    reset_command_state(supervisor);
    supervisor->run_state = RUN_STATE_OPEN;
    supervisor->progress = (struct progress){};
    supervisor->reported_result = (struct run_result){};
    supervisor->is_run_observed = supervisor->is_online;
    /* A start after an unhandled failure means that the agent restarted the workload while it was disconnected. */
    if (supervisor->has_unhandled_failure && supervisor->escalation.level == RECOVERY_LEVEL_NONE)
        supervisor->escalation.level = RECOVERY_LEVEL_RESTART;
    supervisor->has_unhandled_failure = false;
}

/* Keeps the workload's own statement of why it exits, which classifies the run if the exit is never observed. */
static void on_exit_report(struct supervisor *supervisor, const struct ending_record *ending)
{
    supervisor->reported_result =
        run_result_classify_report(&ending->exit_report, &ending->progress, supervisor->is_recovering);
    if (ending->exit_report.requests_power_cycle)
        supervisor->needs_power_cycle = true;
}

static void on_exited(struct supervisor *supervisor, const struct exited_record *exited, int64_t exit_ns,
                      struct supervisor_actions *actions)
{
    reset_command_state(supervisor);
    if (supervisor->run_state == RUN_STATE_NONE)
        return;
    reopen_presumed_run(supervisor, actions);
    update_progress(supervisor, &exited->progress, actions);
    struct run_result result = run_result_classify_exit(exited, exit_ns, supervisor->is_recovering);
    end_run(supervisor, result, actions);
    supervisor->has_unhandled_failure = result.is_failure;
    supervisor->was_run_rejected = result.ending == RUN_ENDING_REJECTED;
}

static void on_record(struct supervisor *supervisor, const struct record *record, struct supervisor_actions *actions)
{
    supervisor->silence_us = 0;
    switch (record->type) {
    case RECORD_STARTED:
        on_started(supervisor);
        break;
    case RECORD_PROGRESS:
        on_progress(supervisor, &record->progress, actions);
        break;
    case RECORD_ENDING:
        on_exit_report(supervisor, &record->ending);
        break;
    case RECORD_EXITED:
        on_exited(supervisor, &record->exited, record->time_ns, actions);
        break;
    case RECORD_XID:
        if (record->xid.code == XID_FALLEN_OFF_THE_BUS)
            supervisor->needs_power_cycle = true;
        break;
    case RECORD_AGENT_RESTART:
        on_connected(supervisor, false, actions);
        break;
    case RECORD_UNKNOWN:
    case RECORD_SDC:
    case RECORD_READY:
    case RECORD_NOTE:
    case RECORD_REPAIR:
    case RECORD_PERSISTENT_ERROR:
    case RECORD_TELEMETRY:
        break;
    }
}

/* Advances the timers. After the silence timeout, the board is offline and its open run is presumed to have ended. */
static void on_tick(struct supervisor *supervisor, int64_t now_us, struct supervisor_actions *actions)
{
    int64_t elapsed_us = measure_timer_increment_us(&supervisor->last_tick_us, now_us);
    supervisor->silence_us += elapsed_us;
    supervisor->phase_elapsed_us += elapsed_us;
    if (supervisor->silence_us < supervisor->settings.silence_timeout_us)
        return;
    supervisor->is_online = false;
    reset_command_state(supervisor);
    if (supervisor->run_state == RUN_STATE_OPEN)
        end_lost_run(supervisor, actions);
}

struct supervisor_actions supervisor_handle_input(struct supervisor *supervisor, const struct supervisor_input *input,
                                                  int64_t now_us)
{
    struct supervisor_actions actions = {};
    switch (input->type) {
    case INPUT_TICK:
        on_tick(supervisor, now_us, &actions);
        break;
    case INPUT_CONNECTED:
        on_connected(supervisor, input->is_same_agent, &actions);
        break;
    case INPUT_DISCONNECTED:
        on_disconnected(supervisor);
        break;
    case INPUT_GOODBYE:
        on_goodbye(supervisor);
        break;
    case INPUT_HEARTBEAT:
        on_heartbeat(supervisor, input->heartbeat, now_us, &actions);
        break;
    case INPUT_RECORD:
        on_record(supervisor, input->record, &actions);
        break;
    case INPUT_POWER_REQUEST:
        assert(input->power_action != POWER_ACTION_NONE);
        supervisor->requested_power_action = input->power_action;
        supervisor->is_switched_off = input->power_action == POWER_ACTION_OFF;
        break;
    case INPUT_POWER_ACTION_DONE:
        recovery_finish_power_action(supervisor, input->has_succeeded);
        break;
    }
    if (actions.command == SUPERVISOR_COMMAND_NONE && !supervisor->settings.is_passive)
        recovery_select_action(supervisor, &actions);
    return actions;
}

/* Returns true if a known agent has stopped sending, and no reboot or power action explains that. */
static bool is_unexpectedly_silent(const struct supervisor *supervisor)
{
    return supervisor->has_had_agent && supervisor->phase == PHASE_READY && !supervisor->is_switched_off &&
           supervisor->silence_us >= MIN_OUTAGE_SILENCE_US;
}

/* Returns true if `supervisor` and another one of `supervisors` became silent at about the same time. */
static bool is_silent_with_another(const struct supervisor *supervisor, struct supervisor *const *supervisors,
                                   size_t supervisor_count)
{
    if (!is_unexpectedly_silent(supervisor))
        return false;
    for (size_t i = 0; i < supervisor_count; i++) {
        const struct supervisor *other = supervisors[i];
        if (other != supervisor && is_unexpectedly_silent(other) &&
            llabs(supervisor->silence_us - other->silence_us) <= MAX_OUTAGE_SKEW_US)
            return true;
    }
    return false;
}

size_t supervisor_detect_outage(struct supervisor *const *supervisors, size_t supervisor_count)
{
    size_t timed_out_count = 0;
    for (size_t i = 0; i < supervisor_count; i++) {
        struct supervisor *supervisor = supervisors[i];
        /* The mark stays until the board's next heartbeat. */
        if (!supervisor->is_in_outage)
            supervisor->is_in_outage = is_silent_with_another(supervisor, supervisors, supervisor_count);
        if (supervisor->is_in_outage && supervisor->silence_us >= supervisor->settings.silence_timeout_us)
            timed_out_count++;
    }
    return timed_out_count;
}

void supervisor_cancel_backoff(struct supervisor *supervisor)
{
    supervisor->backoff_us = 0;
    /* The operator has probably just repaired the board. If it responds, try a plain start before the delayed action.
     */
    if (supervisor->phase == PHASE_BACKOFF && supervisor->is_online)
        supervisor_enter_phase(supervisor, PHASE_READY);
}

static enum board_state get_offline_state(enum run_state run_state)
{
    switch (run_state) {
    case RUN_STATE_OPEN:
        return BOARD_STATE_SILENT;
    case RUN_STATE_PRESUMED_ENDED:
        return BOARD_STATE_LOST;
    case RUN_STATE_NONE:
        break;
    }
    return BOARD_STATE_ABSENT;
}

/* Several conditions can hold at once, so the order of the checks is their priority. */
enum board_state supervisor_get_board_state(const struct supervisor *supervisor)
{
    bool has_live_run = supervisor->is_online && supervisor->run_state == RUN_STATE_OPEN &&
                        supervisor->pending_kill_reason == KILL_REASON_NONE;
    bool is_misconfigured = supervisor->misconfigured_run_count > 0;
    if (has_live_run && supervisor->progress.iteration_count > 0)
        return BOARD_STATE_RUNNING;
    if (has_live_run && !is_misconfigured)
        return BOARD_STATE_LOADING;
    if (supervisor->phase == PHASE_SWITCHING)
        return BOARD_STATE_SWITCHING;
    if (supervisor->is_switched_off)
        return BOARD_STATE_OFF;
    if (supervisor->phase == PHASE_BOOTING)
        return BOARD_STATE_BOOTING;
    if (supervisor->settings.is_idle && supervisor->run_state != RUN_STATE_OPEN)
        return BOARD_STATE_PAUSED;
    if (is_misconfigured && supervisor->is_online)
        return BOARD_STATE_MISCONFIGURED;
    if (supervisor->is_unkillable)
        return BOARD_STATE_UNKILLABLE;
    if (supervisor->phase == PHASE_BACKOFF)
        return BOARD_STATE_BACKOFF;
    if (!supervisor->is_online)
        return get_offline_state(supervisor->run_state);
    return supervisor->settings.is_passive ? BOARD_STATE_CONNECTED : BOARD_STATE_RESTARTING;
}

enum supervisor_alert supervisor_get_alert(const struct supervisor *supervisor)
{
    if (supervisor->settings.is_idle || supervisor->settings.is_passive || supervisor->is_switched_off)
        return SUPERVISOR_ALERT_NONE;
    if (supervisor->escalation.backoff_count > 0)
        return SUPERVISOR_ALERT_RECOVERY_FAILED;
    if (supervisor->phase != PHASE_READY || supervisor->is_online || !recovery_is_agent_overdue(supervisor))
        return SUPERVISOR_ALERT_NONE;
    if (!supervisor->has_had_agent)
        return SUPERVISOR_ALERT_NEVER_CONNECTED;
    return supervisor->settings.can_power_cycle ? SUPERVISOR_ALERT_NONE : SUPERVISOR_ALERT_NO_POWER_SWITCH;
}
