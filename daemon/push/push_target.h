/* A push target is one destination together with its delivery state. Its sender decides what to send next, and the push
 * worker performs the transfers, one at a time for each target. Only the push worker's thread accesses a target. */
#pragma once

#include "daemon/monitor/status_poller.h"
#include "host/push/destination.h"
#include "host/store/destinations.h"

struct push_target {
    struct destination destination;
    const struct push_sender *sender;
    void *sender_state; /* Created and freed by the sender. */

    /* The sender maintains these. */
    struct destination_progress progress;
    bool has_unsaved_progress;
    int64_t waiting_count; /* Events or alert changes that have not been delivered. */

    /* The push worker maintains these. */
    struct push_worker *worker;
    CURL *transfer;              /* nullptr unless a request is in progress. */
    struct http_request request; /* The content of that request. */
    int failure_count;           /* Consecutive failures, which determine the backoff delay. */
    int64_t retry_at_ns;         /* No request starts before this time. */
    int64_t failing_since_ns;    /* 0 unless the target has been backing off since its last success. */
    int64_t last_delivery_us;    /* 0 if no request has succeeded. */
    struct error last_error;     /* Its message is empty unless the target is failing. */
};

/* What a sender reads during one tick of the push worker. */
struct push_context {
    struct db *db; /* In a read transaction. */
    const struct status_snapshot *snapshot;
    const struct alert_list *active_alerts; /* Current, whereas those in the snapshot can be seconds old. */
    int64_t now_ns;
    bool is_snapshot_fresh;       /* It is recent, which shows that the supervision loop is running. */
    bool is_alert_delivery_stuck; /* Some alert destination has been failing for minutes. */
    bool is_stopping;             /* The daemon is about to exit. */
};

/* The policy for one kind of destination. */
struct push_sender {
    /* Returns the initial `sender_state`. The target's `destination` and `progress` are set. */
    void *(*create_state)(const struct push_target *target);
    void (*free_state)(void *state);
    /* Updates `waiting_count`. It is called on every tick, even during a request or a backoff delay. May be nullptr. */
    void (*on_tick)(struct push_target *target, const struct push_context *context);
    /* Fills `target->request` and returns true if there is something to send. */
    bool (*prepare_request)(struct push_target *target, const struct push_context *context);
    /* Handles the outcome of that request. Returns true if the worker must back off before the next one. */
    bool (*on_request_done)(struct push_target *target, enum http_outcome outcome);
};
