/* The alerts that follow from the campaign's status over time: a lost beam, a stale count log, an idle board, a missing
 * position, a changed rate, a reached target, a failing destination and low disk space. docs/live.md lists them. The
 * rules perform no I/O and read no clock. They run on the daemon's event loop. */
#pragma once

#include "daemon/monitor/status_poller.h"
#include "host/config/config.h"

/* Raises an alert, or clears it if `text` is nullptr. `board_name` is nullptr for an alert about the whole campaign,
 * and `qualifier` is nullptr for a kind that has none. It is also called if the alert is already in that state. */
typedef void alert_rules_callback(void *owner, const char *board_name, enum alert_kind kind, const char *qualifier,
                                  const char *text);

/* To create the rules, zero-initialize the struct and set its first two members. */
struct alert_rules {
    alert_rules_callback *on_alert;
    void *owner;
    int64_t first_snapshot_ns, last_snapshot_ns; /* 0 before the first evaluation. */
    double beam_off_s;                           /* How long the beam has been off. */
    struct idle_timer *idle_timers;              /* One for each board. */
    size_t idle_timer_count;
    struct string_pool stuck_destinations; /* The names of those that have an active alert. */
};

/* Raises and clears alerts. Does nothing if `snapshot` is nullptr or is the one from the previous call. */
void alert_rules_evaluate(struct alert_rules *rules, const struct config *config,
                          const struct status_snapshot *snapshot);
void alert_rules_close(struct alert_rules *rules);
