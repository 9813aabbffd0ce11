/* Selects the supervisor's action while no run is open: start the workload, wait for a backoff delay, reboot, or switch
 * the power. Only supervisor.c calls these functions. They do no I/O. */
#pragma once

#include "daemon/supervision/supervisor_state.h"

/* Adds the next action, if one is due, to `actions`, which must not contain a command yet. */
void recovery_select_action(struct supervisor *supervisor, struct supervisor_actions *actions);
/* Leaves PHASE_SWITCHING when the power action has finished. */
void recovery_finish_power_action(struct supervisor *supervisor, bool has_succeeded);
/* Returns true if the agent has been silent for long enough to justify a power action. */
bool recovery_is_agent_overdue(const struct supervisor *supervisor);
