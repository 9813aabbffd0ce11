/* Polls the campaign's status on a thread and a database connection of its own, and publishes it as snapshots. The
 * status page, /metrics, the push destinations and the alert rules all share the latest snapshot, so the cost of
 * reading the database does not grow with the number of clients. */
#pragma once

#include "daemon/storage/journal.h"
#include "host/report/status.h"
#include "host/store/event_queries.h"

#include <stdatomic.h>
#include <uv.h>

/* A published snapshot is immutable and reference-counted, so any thread may read it. */
struct status_snapshot {
    struct campaign_status status;
    struct logged_event_list events; /* The latest ones, newest first. */
    struct operator_note_list notes; /* The latest ones, newest first. */
    double free_disk_gib;            /* On the file system of the database; NaN if unknown. */
    int64_t created_ns;              /* On the monotonic clock. */
    int64_t version;                 /* Increases with each snapshot, from 1. */
    /* Increases only when the beam state, an alert, a note, or a board's state, workload or event count changes. */
    int64_t change_count;
    atomic_int reference_count;
};

/* A zero-initialized poller may be stopped and closed. */
struct status_poller {
    char *database_path;
    struct journal *journal;
    uv_thread_t thread;
    atomic_bool is_stopping;
    _Atomic int64_t fast_updates_until_ns;
    /* The supervision loop sets this on every tick. If the loop hangs, no more snapshots are published, so that the
     * page, /metrics and heartbeats do not report a healthy daemon. */
    _Atomic int64_t last_loop_tick_ns;

    uv_mutex_t mutex; /* Guards `latest`. */
    uv_cond_t update_condition;
    struct status_snapshot *latest;
};

/* Starts the thread. `journal` must outlive the poller. */
void status_poller_start(struct status_poller *poller, const char *database_path, struct journal *journal);
/* Publishes a final snapshot, which stays available until status_poller_close, and joins the thread. */
void status_poller_stop(struct status_poller *poller);
/* Also stops the poller. No other thread may be using it. */
void status_poller_close(struct status_poller *poller);

/* Returns the latest snapshot, or nullptr if there is none yet. Blocks for up to `timeout_ms` while its version equals
 * `last_version`; the version is 0 while there is no snapshot. Thread-safe. The caller must call
 * status_snapshot_release. */
[[nodiscard]] struct status_snapshot *status_poller_get_snapshot(struct status_poller *poller, int64_t last_version,
                                                                 int timeout_ms);
/* Accepts nullptr. Thread-safe. */
void status_snapshot_release(struct status_snapshot *snapshot);

/* For the next five seconds, publishes a snapshot as soon as the database changes. Otherwise one is published every one
 * to three seconds. Thread-safe. */
void status_poller_request_fast_updates(struct status_poller *poller);
