/* Switches one outlet of a power switch and reads its state. These calls block for up to several minutes, so the daemon
 * makes them in a subprocess, to which it passes the outlet as JSON. */
#pragma once

#include "host/power/outlet.h"
#include "host/store/board_types.h"

/* Queries the switch. Succeeds with `*state` set to OUTLET_UNKNOWN if the switch does not support the query. */
[[nodiscard]] bool outlet_read_state(const struct outlet *outlet, enum outlet_state *state, struct error *err);

/* Performs `action`, which must not be POWER_ACTION_NONE. Each state change is retried with a backoff delay, and is
 * verified if the switch reports its state. A power cycle switches the outlet on even if switching it off has failed.
 */
[[nodiscard]] bool outlet_run_action(const struct outlet *outlet, enum power_action action, struct error *err);
