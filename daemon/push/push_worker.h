/* Sends the status, events and alerts to the campaign's destinations. The worker has a thread, an event loop and a
 * database connection of its own, so that no network operation, not even a TLS handshake, delays supervision. Call its
 * functions from the daemon's main thread. */
#pragma once

#include "daemon/push/http_multi.h"
#include "daemon/push/push_target.h"
#include "host/config/config.h"

/* A zero-initialized worker is valid, and has no thread. */
struct push_worker {
    struct status_poller *poller; /* nullptr until the thread starts. */
    uv_thread_t thread;
    atomic_bool is_stopping;

    uv_mutex_t mutex; /* Guards the next three members. */
    struct destination_list new_destinations;
    bool has_new_destinations;
    json_t *unsaved_progress; /* The next result of push_worker_take_progress. */

    /* Only the worker's thread accesses the remaining members. */
    uv_loop_t loop;
    uv_timer_t timer;
    struct http_multi http;
    struct db db;
    struct push_target **targets;
    size_t target_count;
    json_t *latest_progress;  /* The serialized progress of each destination. It can be ahead of the database. */
    int64_t stop_deadline_ns; /* 0 until the thread has seen `is_stopping`. */
};

/* Applies the destinations of `config`, at startup and after a reload. The thread starts with the first config that has
 * a destination. `poller` must outlive the worker. */
void push_worker_configure(struct push_worker *worker, struct status_poller *poller, const struct config *config);

/* Returns the delivery progress that has changed since the last call, as a new object for destinations_save_progress,
 * or nullptr if there is none. It may be called after push_worker_stop. */
[[nodiscard]] json_t *push_worker_take_progress(struct push_worker *worker);

/* Allows up to two seconds for the destinations that are not failing to receive what remains, and joins the thread. */
void push_worker_stop(struct push_worker *worker);
