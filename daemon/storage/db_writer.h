/* The one thread that writes the database, so that the event loop never waits for the disk. It commits all queued
 * updates in one transaction, retries for as long as that fails, and keeps the derived tables up to date.
 *
 * db_writer_start and db_writer_stop run on the event loop's thread. The other functions are thread-safe. */
#pragma once

#include "daemon/storage/db_update.h"
#include "host/accounting/derived_tables.h"
#include "host/store/exposure.h"

#include <stdatomic.h>
#include <uv.h>

/* Called on the event loop for each update, in order, once it is on disk. The update is freed afterwards. */
typedef void db_writer_callback(void *owner, const struct db_update *update);

/* A linked list, which owns its updates. */
struct db_update_queue {
    struct db_update *first, *last;
    size_t count;
};

struct db_writer {
    struct db *db; /* Borrowed. Only the writer thread may use it until db_writer_stop. */
    struct derived_tables derived_tables;
    db_writer_callback *on_committed;
    void *owner;
    uv_thread_t thread;
    uv_async_t commit_signal; /* Wakes the event loop after a commit. */
    atomic_bool computes_totals;

    uv_mutex_t mutex;         /* Guards the remaining fields. */
    uv_cond_t work_condition; /* Signalled when an update is queued or `is_stopping` is set. */
    struct db_update_queue pending, committed;
    struct workload_totals_list totals;
    bool has_new_totals;
    bool is_stopping;
    bool is_failing;
    struct error last_error; /* Valid if `is_failing`. */
};

void db_writer_start(struct db_writer *writer, uv_loop_t *loop, struct db *db, db_writer_callback *on_committed,
                     void *owner);
/* Makes one last attempt to commit the queued updates, and joins the thread. Fails if that leaves records unstored.
 * They have not been acknowledged, so their agents still hold them. */
[[nodiscard]] bool db_writer_stop(struct db_writer *writer, struct error *err);

/* Queues `update`, which must come from db_update_create. The writer frees it. */
void db_writer_submit(struct db_writer *writer, struct db_update *update);
/* Returns true, and sets `last_error`, if the last attempt to write failed. */
bool db_writer_is_failing(struct db_writer *writer, struct error *last_error);

/* Sets whether each update of the derived tables also computes the workload totals, which only a board with several
 * workloads needs. */
void db_writer_enable_totals(struct db_writer *writer, bool is_enabled);
/* Returns true if totals have been computed since the last call. The caller then owns `totals`, and must call
 * workload_totals_list_close. */
[[nodiscard]] bool db_writer_take_totals(struct db_writer *writer, struct workload_totals_list *totals);
