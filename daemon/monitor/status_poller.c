#include "daemon/monitor/status_poller.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "host/store/store.h"

static constexpr int POLL_INTERVAL_MS = 50;
static constexpr int SNAPSHOT_EVENT_COUNT = 20;
static constexpr int SNAPSHOT_NOTE_COUNT = 20;
/* Without a change in the database, a snapshot is still refreshed this often, because it depends on the time. */
static constexpr int64_t REFRESH_INTERVAL_NS = SECOND_NS;
static constexpr int64_t FAST_UPDATES_DURATION_NS = 5 * SECOND_NS;
static constexpr int64_t LOOP_HANG_TIMEOUT_NS = 2 * SECOND_NS;
/* Differs from every real revision and data version, and so forces another read. */
static constexpr int64_t INVALID_VERSION = -1;

/* Limits the share of CPU time that a repeated task takes: the interval between two starts is a multiple of the
 * duration of the last execution. */
struct throttle {
    int fast_interval_factor;     /* The multiple that applies while fast updates are requested. */
    int64_t max_idle_interval_ns; /* Caps the much larger multiple that applies otherwise. */
    int64_t last_start_ns, last_duration_ns;
};

/* Returns true if the task may run again. `is_fast` is true while a client has requested fast updates. */
static bool is_throttle_open(const struct throttle *throttle, bool is_fast, int64_t now_ns)
{
    constexpr int IDLE_INTERVAL_FACTOR = 400;
    int64_t fast_interval_ns = throttle->fast_interval_factor * throttle->last_duration_ns;
    int64_t idle_interval_ns = MIN(IDLE_INTERVAL_FACTOR * throttle->last_duration_ns, throttle->max_idle_interval_ns);
    int64_t interval_ns = is_fast ? fast_interval_ns : MAX(fast_interval_ns, idle_interval_ns);
    return now_ns - throttle->last_start_ns >= interval_ns;
}

/* Records an execution that began at `start_ns` and has just ended. */
static void record_execution(struct throttle *throttle, int64_t start_ns)
{
    throttle->last_start_ns = start_ns;
    throttle->last_duration_ns = clock_get_monotonic_ns() - start_ns;
}

/* The state that only the poller's thread accesses. */
struct poller_thread {
    struct status_poller *poller;
    struct db db;
    int64_t data_version; /* Of the database, when the last snapshot was read. */
    struct throttle snapshot_throttle;

    /* The rates cost far more than the rest of the status, so they are cached and have a throttle of their own. */
    struct status_rates rates;
    int64_t rates_revision;
    struct throttle rates_throttle;
};

static bool board_has_changed(const struct board_status *before, const struct board_status *after)
{
    const char *workload_before = before->activity.workload;
    const char *workload_after = after->activity.workload;
    bool is_same_workload = (!workload_before && !workload_after) || text_equals(workload_before, workload_after);
    return !is_same_workload || before->activity.state != after->activity.state ||
           before->event_counts[EVENT_CLASS_SDC] != after->event_counts[EVENT_CLASS_SDC] ||
           before->event_counts[EVENT_CLASS_DUE] != after->event_counts[EVENT_CLASS_DUE];
}

/* The text of an alert is constant while the alert is active. */
static bool is_same_alert(const struct alert *a, const struct alert *b)
{
    return a->since_us == b->since_us && text_equals(a->key.text, b->key.text) && text_equals(a->board, b->board);
}

static int64_t get_latest_note_id(const struct status_snapshot *snapshot)
{
    return snapshot->notes.count > 0 ? snapshot->notes.items[0].id : 0;
}

/* Returns true if the snapshots differ in something that `change_count` tracks. */
static bool has_notable_change(const struct status_snapshot *previous, const struct status_snapshot *next)
{
    const struct campaign_status *before = &previous->status;
    const struct campaign_status *after = &next->status;
    if (before->beam.state != after->beam.state || get_latest_note_id(previous) != get_latest_note_id(next) ||
        before->board_count != after->board_count || before->daemon.alerts.count != after->daemon.alerts.count)
        return true;
    for (size_t i = 0; i < after->board_count; i++)
        if (board_has_changed(&before->boards[i], &after->boards[i]))
            return true;
    for (size_t i = 0; i < after->daemon.alerts.count; i++)
        if (!is_same_alert(&before->daemon.alerts.items[i], &after->daemon.alerts.items[i]))
            return true;
    return false;
}

/* Makes `snapshot` the latest, and takes the caller's reference to it. */
static void publish_snapshot(struct status_poller *poller, struct status_snapshot *snapshot)
{
    struct status_snapshot *previous = poller->latest; /* No lock is needed, because only this thread writes it. */
    snapshot->version = 1;
    snapshot->change_count = 1;
    if (previous) {
        snapshot->version = previous->version + 1;
        snapshot->change_count = previous->change_count + (has_notable_change(previous, snapshot) ? 1 : 0);
    }
    uv_mutex_lock(&poller->mutex);
    poller->latest = snapshot;
    uv_cond_broadcast(&poller->update_condition);
    uv_mutex_unlock(&poller->mutex);
    status_snapshot_release(previous);
}

/* Recomputes the cached rates if they are out of date and their throttle allows it. The first snapshot ignores the
 * throttle, and so does the last one before the daemon exits (`is_final`). Returns true if the rates are then up to
 * date. */
static bool refresh_rates(struct poller_thread *thread, bool is_final)
{
    int64_t start_ns = clock_get_monotonic_ns();
    int64_t revision = status_queries_get_rates_revision(&thread->db);
    if (revision == thread->rates_revision)
        return true;
    bool is_fast = start_ns < thread->poller->fast_updates_until_ns;
    bool is_throttled = thread->poller->latest && !is_final;
    if (is_throttled && !is_throttle_open(&thread->rates_throttle, is_fast, start_ns))
        return false;
    status_rates_free(&thread->rates);
    thread->rates = status_rates_load(&thread->db);
    thread->rates_revision = revision;
    record_execution(&thread->rates_throttle, start_ns);
    return true;
}

/* Reads a snapshot and publishes it. Nothing is published if the read fails or the campaign is not stored yet.
 * `is_final` marks the last snapshot before the daemon exits. */
static void refresh_snapshot(struct poller_thread *thread, bool is_final)
{
    struct db *db = &thread->db;
    db_begin_read(db);
    bool are_rates_current = refresh_rates(thread, is_final);
    int64_t start_ns = clock_get_monotonic_ns();
    thread->data_version = are_rates_current ? status_queries_get_data_version(db) : INVALID_VERSION;

    struct status_snapshot *snapshot = NEW(struct status_snapshot);
    snapshot->reference_count = 1;
    snapshot->created_ns = start_ns;
    snapshot->status = status_load_with_rates(db, &thread->rates);
    snapshot->events = event_queries_load_latest(db, SNAPSHOT_EVENT_COUNT);
    snapshot->notes = status_queries_load_notes(db, SNAPSHOT_NOTE_COUNT);
    if (db_end_transaction(db, &(struct error){}) && snapshot->status.campaign.name) {
        status_set_daemon_status(&snapshot->status, journal_get_status(thread->poller->journal));
        snapshot->free_disk_gib = path_get_free_space_gib(thread->poller->database_path);
        publish_snapshot(thread->poller, snapshot);
    } else {
        status_snapshot_release(snapshot);
        thread->rates_revision = INVALID_VERSION;
    }
    record_execution(&thread->snapshot_throttle, start_ns);
}

static bool is_refresh_due(struct poller_thread *thread)
{
    const struct status_poller *poller = thread->poller;
    int64_t now_ns = clock_get_monotonic_ns();
    bool is_fast = now_ns < poller->fast_updates_until_ns;
    bool is_loop_hung = now_ns - poller->last_loop_tick_ns > LOOP_HANG_TIMEOUT_NS;
    if (is_loop_hung)
        return false;
    if (!poller->latest)
        return true; /* The page and /metrics are unavailable until the first snapshot, so that one is not throttled. */
    if (!is_throttle_open(&thread->snapshot_throttle, is_fast, now_ns))
        return false;
    if (now_ns - poller->latest->created_ns >= REFRESH_INTERVAL_NS)
        return true;
    return is_fast && status_queries_get_data_version(&thread->db) != thread->data_version;
}

/* Opens the database unless it is open. After a failure, the next poll tries again. */
static bool ensure_database_open(struct poller_thread *thread)
{
    if (thread->db.handle || store_open(&thread->db, thread->poller->database_path, STORE_READ, &(struct error){}))
        return true;
    db_close(&thread->db);
    return false;
}

static void run_poller_thread(void *argument)
{
    struct poller_thread thread = {
        .poller = argument,
        .snapshot_throttle = {.fast_interval_factor = 8, .max_idle_interval_ns = 3 * SECOND_NS},
        .rates_revision = INVALID_VERSION,
        .rates_throttle = {.fast_interval_factor = 30, .max_idle_interval_ns = 10 * SECOND_NS},
    };
    while (!thread.poller->is_stopping) {
        if (ensure_database_open(&thread) && is_refresh_due(&thread))
            refresh_snapshot(&thread, false);
        clock_sleep_ms(POLL_INTERVAL_MS);
    }
    if (ensure_database_open(&thread))
        refresh_snapshot(&thread, true);
    status_rates_free(&thread.rates);
    db_close(&thread.db);
}

void status_poller_start(struct status_poller *poller, const char *database_path, struct journal *journal)
{
    *poller = (struct status_poller){.database_path = text_copy(database_path), .journal = journal};
    if (uv_mutex_init(&poller->mutex) || uv_cond_init(&poller->update_condition) ||
        uv_thread_create(&poller->thread, run_poller_thread, poller))
        abort();
}

void status_poller_stop(struct status_poller *poller)
{
    bool has_started = poller->database_path != nullptr;
    if (!has_started || poller->is_stopping)
        return;
    poller->is_stopping = true;
    uv_thread_join(&poller->thread);
}

void status_poller_close(struct status_poller *poller)
{
    status_poller_stop(poller);
    status_snapshot_release(poller->latest);
    free(poller->database_path);
}

struct status_snapshot *status_poller_get_snapshot(struct status_poller *poller, int64_t last_version, int timeout_ms)
{
    uv_mutex_lock(&poller->mutex);
    int64_t version = poller->latest ? poller->latest->version : 0;
    if (timeout_ms > 0 && version == last_version && !poller->is_stopping)
        (void)!uv_cond_timedwait(&poller->update_condition, &poller->mutex, timeout_ms * MILLISECOND_NS);
    struct status_snapshot *snapshot = poller->latest;
    if (snapshot)
        snapshot->reference_count++;
    uv_mutex_unlock(&poller->mutex);
    return snapshot;
}

void status_snapshot_release(struct status_snapshot *snapshot)
{
    if (!snapshot || --snapshot->reference_count > 0)
        return;
    status_free(&snapshot->status);
    logged_event_list_free(&snapshot->events);
    operator_note_list_free(&snapshot->notes);
    free(snapshot);
}

void status_poller_request_fast_updates(struct status_poller *poller)
{
    poller->fast_updates_until_ns = clock_get_monotonic_ns() + FAST_UPDATES_DURATION_NS;
}
