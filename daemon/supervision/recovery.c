#include "daemon/supervision/recovery.h"

#include "common/base/clock.h"

#include <assert.h>
#include <sys/param.h>

/* A misconfigured workload is retried after a delay that doubles from the first value to the second. */
static constexpr int64_t MIN_MISCONFIGURED_BACKOFF_US = 250 * MILLISECOND_US;
static constexpr int64_t MAX_MISCONFIGURED_BACKOFF_US = 30 * SECOND_US;

static void start_power_action(struct supervisor *supervisor, enum power_action action,
                               struct supervisor_actions *actions)
{
    assert(supervisor->phase != PHASE_SWITCHING);
    actions->power_action = action;
    supervisor->active_power_action = action;
    supervisor->is_power_state_known = true;
    if (power_action_is_interrupting(action))
        supervisor->is_going_down = true;
    supervisor_enter_phase(supervisor, PHASE_SWITCHING);
}

void recovery_finish_power_action(struct supervisor *supervisor, bool has_succeeded)
{
    enum power_action action = supervisor->active_power_action;
    assert(supervisor->phase == PHASE_SWITCHING && action != POWER_ACTION_NONE);
    supervisor->active_power_action = POWER_ACTION_NONE;
    if (action == POWER_ACTION_OFF && !has_succeeded)
        supervisor->is_switched_off = false;

    /* `is_going_down` is already false if a new agent connected while the power action was in progress. */
    if (action == POWER_ACTION_ON || !supervisor->is_going_down)
        supervisor_enter_phase(supervisor, PHASE_AWAITING_AGENT);
    else if (action == POWER_ACTION_CYCLE && has_succeeded)
        supervisor_enter_phase(supervisor, PHASE_BOOTING);
    else
        supervisor_enter_phase(supervisor, PHASE_READY);
}

/* A restart needs no action of its own, because PHASE_READY starts the workload whenever there is no run. The same
 * happens if the level has become unavailable during a backoff. */
static void apply_recovery_level(struct supervisor *supervisor, enum recovery_level level,
                                 struct supervisor_actions *actions)
{
    if (level == RECOVERY_LEVEL_POWER_CYCLE && supervisor->settings.can_power_cycle) {
        start_power_action(supervisor, POWER_ACTION_CYCLE, actions);
    } else if (level == RECOVERY_LEVEL_REBOOT && supervisor->is_online) {
        actions->command = SUPERVISOR_COMMAND_REBOOT;
        supervisor->is_going_down = true;
        supervisor_enter_phase(supervisor, PHASE_BOOTING);
    } else {
        supervisor_enter_phase(supervisor, PHASE_READY);
    }
}

/* Waits for `backoff_us` before the recovery action `next_level`. */
static void start_backoff(struct supervisor *supervisor, int64_t backoff_us, enum recovery_level next_level,
                          struct supervisor_actions *actions)
{
    actions->backoff_us = backoff_us;
    supervisor->backoff_us = backoff_us;
    supervisor->level_after_backoff = next_level;
    supervisor_enter_phase(supervisor, PHASE_BACKOFF);
}

/* Classifies the failure as a configuration error, which is retried with restarts only. */
static void mark_misconfigured(struct supervisor *supervisor, struct supervisor_actions *actions)
{
    int64_t backoff_us = MIN_MISCONFIGURED_BACKOFF_US << MIN(supervisor->misconfigured_run_count, 8);
    actions->marks_misconfigured = true;
    supervisor->escalation = (struct escalation){};
    supervisor->misconfigured_run_count++;
    start_backoff(supervisor, MIN(backoff_us, MAX_MISCONFIGURED_BACKOFF_US), RECOVERY_LEVEL_RESTART, actions);
}

/* Takes the next recovery action of at least `min_level`.
 *
 * A workload that rejects its configuration, or that has never produced a correct output on this board, may be at fault
 * itself. It gets each recovery level at most once, and is then marked as misconfigured, so that a wrong path does not
 * cycle the power all night. */
static void recover_from_failure(struct supervisor *supervisor, enum recovery_level min_level,
                                 struct supervisor_actions *actions)
{
    const struct supervisor_settings *settings = &supervisor->settings;
    enum workload_health health = settings->workload_health;
    bool may_be_misconfigured = min_level == RECOVERY_LEVEL_RESTART && !actions->proves_workload &&
                                (supervisor->was_run_rejected || health != WORKLOAD_PROVEN);
    bool was_rejected_at_first_start = supervisor->was_run_rejected && health == WORKLOAD_UNTRIED;
    supervisor->has_unhandled_failure = false;
    supervisor->needs_power_cycle = false;
    if (may_be_misconfigured && (health == WORKLOAD_MISCONFIGURED || was_rejected_at_first_start)) {
        mark_misconfigured(supervisor, actions);
        return;
    }

    bool can_reboot = settings->can_reboot && supervisor->is_online;
    struct escalation_step step =
        escalation_select_next_step(&supervisor->escalation, min_level, can_reboot, settings->can_power_cycle);
    if (step.backoff_us == 0)
        apply_recovery_level(supervisor, step.level, actions);
    else if (may_be_misconfigured)
        mark_misconfigured(supervisor, actions);
    else
        start_backoff(supervisor, step.backoff_us, step.level, actions);
}

bool recovery_is_agent_overdue(const struct supervisor *supervisor)
{
    if (supervisor->is_in_outage && supervisor->silence_us < supervisor->settings.outage_timeout_us)
        return false;
    return supervisor->silence_us >= supervisor->settings.silence_timeout_us;
}

/* Returns true for the failures that neither a restart nor a reboot can fix. */
static bool requires_power_cycle(const struct supervisor *supervisor)
{
    if (supervisor->is_online)
        return supervisor->is_unkillable || (supervisor->needs_power_cycle && supervisor->run_state == RUN_STATE_NONE);
    /* A board whose agent has never connected may not be installed yet, so its power is not cycled. */
    return recovery_is_agent_overdue(supervisor) && supervisor->has_had_agent && supervisor->settings.can_power_cycle;
}

/* Returns true if the agent is connected, and no run, command or recovery action is in progress. */
static bool can_start_workload(const struct supervisor *supervisor)
{
    return supervisor->phase == PHASE_READY && supervisor->is_online && supervisor->run_state == RUN_STATE_NONE &&
           supervisor->pending_kill_reason == KILL_REASON_NONE && !supervisor->is_start_pending;
}

/* Starts the operator's power action if there is one and it can start. Switching off waits for the run to stop. */
static bool try_start_requested_power_action(struct supervisor *supervisor, struct supervisor_actions *actions)
{
    enum power_action action = supervisor->requested_power_action;
    if (action == POWER_ACTION_NONE || (power_action_is_interrupting(action) && supervisor_has_active_run(supervisor)))
        return false;
    if (action == POWER_ACTION_CYCLE)
        supervisor->escalation.level = RECOVERY_LEVEL_POWER_CYCLE;
    supervisor->requested_power_action = POWER_ACTION_NONE;
    start_power_action(supervisor, action, actions);
    return true;
}

void recovery_select_action(struct supervisor *supervisor, struct supervisor_actions *actions)
{
    assert(actions->command == SUPERVISOR_COMMAND_NONE);
    const struct supervisor_settings *settings = &supervisor->settings;
    if (supervisor->phase == PHASE_SWITCHING || try_start_requested_power_action(supervisor, actions))
        return;

    bool is_waiting_for_agent = supervisor->phase == PHASE_AWAITING_AGENT || supervisor->phase == PHASE_BOOTING;
    if (is_waiting_for_agent && supervisor->phase_elapsed_us >= settings->boot_timeout_us)
        supervisor_enter_phase(supervisor, PHASE_READY);
    if (supervisor->run_state == RUN_STATE_OPEN || supervisor->is_switched_off)
        return;
    if (!supervisor->is_power_state_known && settings->can_power_cycle && recovery_is_agent_overdue(supervisor))
        start_power_action(supervisor, POWER_ACTION_ON, actions);
    if (settings->is_idle)
        return;

    if (supervisor->phase == PHASE_BACKOFF && supervisor->phase_elapsed_us >= supervisor->backoff_us)
        apply_recovery_level(supervisor, supervisor->level_after_backoff, actions);
    if (supervisor->phase != PHASE_READY)
        return;
    if (requires_power_cycle(supervisor))
        recover_from_failure(supervisor, RECOVERY_LEVEL_POWER_CYCLE, actions);
    else if (supervisor->is_online && supervisor->has_unhandled_failure)
        recover_from_failure(supervisor, RECOVERY_LEVEL_RESTART, actions);

    if (can_start_workload(supervisor)) {
        actions->command = SUPERVISOR_COMMAND_START;
        supervisor->is_start_pending = true;
    }
}
