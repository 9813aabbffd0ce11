#include "daemon/storage/db_writer.h"

#include "common/base/clock.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

static constexpr int RETRY_DELAY_MS = 500;
static constexpr int BUSY_TIMEOUT_MS = 2000; /* How long to wait for another process's write lock. */
static constexpr int64_t MIN_DERIVE_INTERVAL_NS = 250 * MILLISECOND_NS;

/* A batch of more updates than this is a burst. Updating the derived tables is postponed for the end of a burst, but by
 * no more than MAX_BURST_DELAY_NS. */
static constexpr size_t BURST_UPDATE_COUNT = 50;
static constexpr int64_t MAX_BURST_DELAY_NS = 3 * SECOND_NS;

/* Moves all updates of `source` to the end of `destination`. */
static void move_updates(struct db_update_queue *destination, struct db_update_queue *source)
{
    if (!source->first)
        return;
    if (destination->first)
        destination->last->next = source->first;
    else
        destination->first = source->first;
    destination->last = source->last;
    destination->count += source->count;
    *source = (struct db_update_queue){};
}

/* Waits briefly for pending updates, and moves them to `batch`. Returns true if the writer has been asked to stop. */
static bool collect_pending_updates(struct db_writer *writer, struct db_update_queue *batch)
{
    uv_mutex_lock(&writer->mutex);
    if (!writer->pending.first && !writer->is_stopping)
        (void)!uv_cond_timedwait(&writer->work_condition, &writer->mutex, MIN_DERIVE_INTERVAL_NS);
    move_updates(batch, &writer->pending);
    bool is_stopping = writer->is_stopping;
    uv_mutex_unlock(&writer->mutex);
    return is_stopping;
}

/* After success, `batch` is empty. After a failure it is unchanged, so that it can be retried. */
static bool commit_batch(struct db_writer *writer, struct db_update_queue *batch, struct error *err)
{
    if (!batch->first)
        return true;
    db_begin_write(writer->db);
    db_update_apply_all(writer->db, batch->first);
    if (!db_end_transaction(writer->db, err))
        return false;
    uv_mutex_lock(&writer->mutex);
    move_updates(&writer->committed, batch);
    uv_mutex_unlock(&writer->mutex);
    uv_async_send(&writer->commit_signal);
    return true;
}

/* Computes each workload's fluence and event count on each board, for db_writer_take_totals. */
static bool publish_totals(struct db_writer *writer, struct error *err)
{
    db_begin_read(writer->db);
    struct workload_totals_list totals = exposure_load_workload_totals(writer->db);
    if (!db_end_transaction(writer->db, err)) {
        workload_totals_list_close(&totals);
        return false;
    }
    uv_mutex_lock(&writer->mutex);
    workload_totals_list_close(&writer->totals);
    writer->totals = totals;
    writer->has_new_totals = true;
    uv_mutex_unlock(&writer->mutex);
    return true;
}

static bool update_derived_results(struct db_writer *writer, struct error *err)
{
    if (!derived_tables_update(&writer->derived_tables, writer->db, err))
        return false;
    return !writer->computes_totals || publish_totals(writer, err);
}

/* Returns the time from the start of one update of the derived tables, which took `duration_ns`, to the next. Storing
 * records has priority, so these updates get 2% of the thread's time. They get up to 20% if the results would otherwise
 * be more than 2 s old. */
static int64_t compute_derive_interval_ns(int64_t duration_ns)
{
    int64_t preferred_ns = MIN(50 * duration_ns, 2 * SECOND_NS);
    int64_t min_ns = MAX(5 * duration_ns, MIN_DERIVE_INTERVAL_NS);
    return MAX(preferred_ns, min_ns);
}

/* Stores the result of the last write for db_writer_is_failing. `err` is nullptr after a success. */
static void publish_outcome(struct db_writer *writer, const struct error *err)
{
    uv_mutex_lock(&writer->mutex);
    writer->is_failing = err != nullptr;
    if (err)
        writer->last_error = *err;
    uv_mutex_unlock(&writer->mutex);
}

static void run_writer_thread(void *argument)
{
    struct db_writer *writer = argument;
    db_set_busy_timeout(writer->db, BUSY_TIMEOUT_MS);
    derived_tables_resume(&writer->derived_tables, writer->db);

    struct db_update_queue batch = {};
    int64_t next_derive_ns = 0;
    bool is_stopping = false, is_retry = false;
    while (!is_stopping) {
        struct error err;
        is_stopping = collect_pending_updates(writer, &batch);
        int64_t derive_delay_ns = batch.count > BURST_UPDATE_COUNT ? MAX_BURST_DELAY_NS : 0;
        bool ok = commit_batch(writer, &batch, &err);

        int64_t start_ns = clock_get_monotonic_ns();
        if (ok && (start_ns >= next_derive_ns + derive_delay_ns || is_retry || is_stopping)) {
            ok = update_derived_results(writer, &err);
            next_derive_ns = start_ns + compute_derive_interval_ns(clock_get_monotonic_ns() - start_ns);
        }
        publish_outcome(writer, ok ? nullptr : &err);
        is_retry = !ok;
        if (is_retry && !is_stopping)
            clock_sleep_ms(RETRY_DELAY_MS);
    }

    /* db_writer_stop counts and frees whatever could not be committed. */
    uv_mutex_lock(&writer->mutex);
    move_updates(&writer->pending, &batch);
    uv_mutex_unlock(&writer->mutex);
}

/* Runs on the event loop: reports the committed updates to the owner, and frees them. */
static void on_commit_signal(uv_async_t *handle)
{
    struct db_writer *writer = handle->data;
    struct db_update_queue committed = {};
    uv_mutex_lock(&writer->mutex);
    move_updates(&committed, &writer->committed);
    uv_mutex_unlock(&writer->mutex);
    for (struct db_update *update = committed.first, *next; update; update = next) {
        next = update->next;
        writer->on_committed(writer->owner, update);
        db_update_free(update);
    }
}

void db_writer_start(struct db_writer *writer, uv_loop_t *loop, struct db *db, db_writer_callback *on_committed,
                     void *owner)
{
    *writer = (struct db_writer){.db = db, .on_committed = on_committed, .owner = owner, .commit_signal.data = writer};
    if (uv_mutex_init(&writer->mutex) || uv_cond_init(&writer->work_condition) ||
        uv_async_init(loop, &writer->commit_signal, on_commit_signal) ||
        uv_thread_create(&writer->thread, run_writer_thread, writer))
        abort();
}

bool db_writer_stop(struct db_writer *writer, struct error *err)
{
    uv_mutex_lock(&writer->mutex);
    writer->is_stopping = true;
    uv_cond_signal(&writer->work_condition);
    uv_mutex_unlock(&writer->mutex);
    uv_thread_join(&writer->thread);
    on_commit_signal(&writer->commit_signal);
    derived_tables_close(&writer->derived_tables);
    workload_totals_list_close(&writer->totals);

    size_t unstored_record_count = 0;
    for (struct db_update *update = writer->pending.first, *next; update; update = next) {
        next = update->next;
        if (update->type == DB_UPDATE_BOARD && update->board.message.body)
            unstored_record_count++;
        db_update_free(update);
    }
    writer->pending = (struct db_update_queue){};
    if (unstored_record_count > 0)
        return fail(err,
                    "%zu records could not be stored in the database; leave the agents running, and they will send "
                    "those records to the next daemon",
                    unstored_record_count);
    return true;
}

void db_writer_submit(struct db_writer *writer, struct db_update *update)
{
    assert(!update->next);
    uv_mutex_lock(&writer->mutex);
    move_updates(&writer->pending, &(struct db_update_queue){.first = update, .last = update, .count = 1});
    uv_cond_signal(&writer->work_condition);
    uv_mutex_unlock(&writer->mutex);
}

bool db_writer_is_failing(struct db_writer *writer, struct error *last_error)
{
    uv_mutex_lock(&writer->mutex);
    bool is_failing = writer->is_failing;
    if (is_failing)
        *last_error = writer->last_error;
    uv_mutex_unlock(&writer->mutex);
    return is_failing;
}

void db_writer_enable_totals(struct db_writer *writer, bool is_enabled)
{
    writer->computes_totals = is_enabled;
}

bool db_writer_take_totals(struct db_writer *writer, struct workload_totals_list *totals)
{
    uv_mutex_lock(&writer->mutex);
    bool has_new_totals = writer->has_new_totals;
    *totals = writer->totals;
    writer->totals = (struct workload_totals_list){};
    writer->has_new_totals = false;
    uv_mutex_unlock(&writer->mutex);
    return has_new_totals;
}
