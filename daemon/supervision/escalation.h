/* Recovery escalation policy: selects the next action (restart, reboot or power cycle) and the backoff delay for a
 * failing board. It does no I/O. docs/recovery.md describes the policy. */
#pragma once

#include "host/store/run_types.h"

/* The actions taken since the board's last correct output. Zero-initialize it to reset the escalation. */
struct escalation {
    enum recovery_level level; /* Of the last action. */
    int restart_count;
    int backoff_count;
};

struct escalation_step {
    enum recovery_level level;
    int64_t backoff_us; /* The delay before the action. It is 0 until every available level has been tried. */
};

/* Selects the next action, and records it in `escalation`. `min_level` is the lowest level that can fix the observed
 * failure; for example, only a power cycle reaches a board that does not respond. Unavailable levels are skipped. */
struct escalation_step escalation_select_next_step(struct escalation *escalation, enum recovery_level min_level,
                                                   bool can_reboot, bool can_power_cycle);
