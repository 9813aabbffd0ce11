#include "daemon/push/push_worker.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/process/event_loop.h"
#include "daemon/push/alert_sender.h"
#include "daemon/push/event_sender.h"
#include "host/store/store.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

static constexpr int TICK_INTERVAL_MS = 50;
static constexpr double INITIAL_BACKOFF_S = 0.5;
static constexpr double MAX_BACKOFF_S = 30;
static constexpr double MAX_RETRY_AFTER_S = 86400;
/* A target that has been failing for this long is stuck, which raises an alert. */
static constexpr int64_t STUCK_THRESHOLD_NS = 300 * SECOND_NS;
static constexpr int64_t MAX_FRESH_SNAPSHOT_AGE_NS = 10 * SECOND_NS;
static constexpr int64_t STOP_TIMEOUT_NS = 2 * SECOND_NS;

static void free_request(struct push_target *target)
{
    curl_easy_cleanup(target->transfer);
    target->transfer = nullptr;
    http_request_free(&target->request);
}

/* The delay doubles with each consecutive failure. */
static double get_backoff_delay_s(int failure_count)
{
    constexpr int MAX_EXPONENT = 19; /* Far beyond MAX_BACKOFF_S. It only prevents an overflow. */
    return fmin(ldexp(INITIAL_BACKOFF_S, MIN(failure_count - 1, MAX_EXPONENT)), MAX_BACKOFF_S);
}

/* Passes the result of the target's request to its sender, and schedules the next request. The sender decides whether
 * to back off. While it isolates a rejected event, it may do so after a success, and not after a failure. */
static void finish_request(struct push_target *target, const struct http_result *result)
{
    bool is_accepted = result->outcome == HTTP_OUTCOME_ACCEPTED;
    bool should_back_off = target->sender->on_request_done(target, result->outcome);
    double delay_s = fmin(result->retry_after_s, MAX_RETRY_AFTER_S);
    if (is_accepted)
        target->last_delivery_us = clock_get_utc_us();
    else
        target->last_error = result->error;

    if (should_back_off) {
        if (!target->failing_since_ns) {
            target->failing_since_ns = clock_get_monotonic_ns();
            if (!is_accepted)
                log_warning("cannot send to destination '%s': %s; retrying with increasing delays",
                            target->destination.name, result->error.message);
        }
        target->failure_count++;
        delay_s = fmax(delay_s, get_backoff_delay_s(target->failure_count));
    } else if (is_accepted) {
        target->failure_count = 0;
        target->failing_since_ns = 0;
        target->last_error = (struct error){};
    }
    target->retry_at_ns = clock_get_monotonic_ns() + llround(delay_s * 1e9);
    free_request(target);
}

static void on_tick(uv_timer_t *timer);

static void on_transfer_done(void *owner, CURLcode code)
{
    struct push_target *target = owner;
    struct http_result result = destination_get_transfer_result(target->transfer, code);
    finish_request(target, &result);
    /* An immediate tick sends the next part of a backlog without waiting for the interval. */
    uv_timer_start(&target->worker->timer, on_tick, 0, TICK_INTERVAL_MS);
}

/* Starts the target's next request, if it is idle and has something to send. */
static void service_target(struct push_target *target, const struct push_context *context)
{
    if (target->sender->on_tick)
        target->sender->on_tick(target, context);
    if (target->transfer || context->now_ns < target->retry_at_ns || !target->sender->prepare_request(target, context))
        return;
    struct http_result failure = {.outcome = HTTP_OUTCOME_UNAVAILABLE};
    target->transfer = curl_easy_init();
    if (destination_prepare_transfer(&target->destination, &target->request, target->transfer, &failure.error))
        http_multi_start_transfer(&target->worker->http, target->transfer, target);
    else
        finish_request(target, &failure);
}

/* The hash has only 24 bits, so that the database does not reveal a secret URL. */
static int64_t hash_url(const char *url)
{
    uint32_t digest[crypto_generichash_BYTES / sizeof(uint32_t)];
    crypto_generichash((uint8_t *)digest, sizeof digest, (const uint8_t *)url, strlen(url), nullptr, 0);
    return digest[0] >> 8;
}

/* Returns the progress from which a destination resumes. A changed URL is a new receiver, which starts from zero. */
static struct destination_progress load_progress(struct push_worker *worker, const struct destination *destination)
{
    const json_t *latest = json_object_get(worker->latest_progress, destination->name);
    struct destination_progress progress =
        latest ? destination_progress_parse_json(latest) : destinations_load_progress(&worker->db, destination->name);
    int64_t url_hash = hash_url(destination->url);
    if (progress.url_hash != url_hash) {
        destination_progress_free(&progress);
        progress = (struct destination_progress){.url_hash = url_hash};
    }
    return progress;
}

static const struct push_sender *select_sender(const struct destination *destination)
{
    if (!destination->receives_alerts)
        return &event_sender;
    return destination->format == DESTINATION_FORMAT_HEARTBEAT ? &heartbeat_sender : &alert_sender;
}

static struct push_target *create_target(struct push_worker *worker, const struct destination *destination)
{
    struct push_target *target = NEW(struct push_target);
    *target = (struct push_target){
        .destination = destination_copy(destination),
        .sender = select_sender(destination),
        .progress = load_progress(worker, destination),
        .has_unsaved_progress = true,
        .worker = worker,
    };
    target->sender_state = target->sender->create_state(target);
    return target;
}

/* Cancels the target's request, if it has one. Accepts nullptr. */
static void free_target(struct push_target *target)
{
    if (!target)
        return;
    if (target->transfer)
        http_multi_cancel_transfer(&target->worker->http, target->transfer);
    free_request(target);
    target->sender->free_state(target->sender_state);
    destination_progress_free(&target->progress);
    destination_free(&target->destination);
    free(target);
}

static void free_all_targets(struct push_worker *worker)
{
    for (size_t i = 0; i < worker->target_count; i++)
        free_target(worker->targets[i]);
    free(worker->targets);
}

/* Returns the target that has exactly these settings, and sets its slot to nullptr. Returns nullptr if there is none.
 */
static struct push_target *take_matching_target(struct push_worker *worker, const struct destination *destination)
{
    for (size_t i = 0; i < worker->target_count; i++) {
        struct push_target *target = worker->targets[i];
        if (target && destination_equals(&target->destination, destination)) {
            worker->targets[i] = nullptr;
            return target;
        }
    }
    return nullptr;
}

/* Applies the destinations from push_worker_configure, if it has been called since the last tick. A target whose
 * settings are unchanged continues without interruption. */
static void apply_new_destinations(struct push_worker *worker)
{
    uv_mutex_lock(&worker->mutex);
    bool has_new_destinations = worker->has_new_destinations;
    struct destination_list destinations = worker->new_destinations;
    worker->has_new_destinations = false;
    worker->new_destinations = (struct destination_list){};
    uv_mutex_unlock(&worker->mutex);
    if (!has_new_destinations)
        return;

    struct push_target **targets = memory_allocate_zeroed(destinations.count, sizeof(struct push_target *));
    for (size_t i = 0; i < destinations.count; i++) {
        targets[i] = take_matching_target(worker, &destinations.items[i]);
        if (!targets[i])
            targets[i] = create_target(worker, &destinations.items[i]);
    }
    free_all_targets(worker);
    worker->targets = targets;
    worker->target_count = destinations.count;
    destination_list_free(&destinations);
}

static bool is_target_stuck(const struct push_target *target)
{
    return target->failing_since_ns && clock_get_monotonic_ns() - target->failing_since_ns > STUCK_THRESHOLD_NS;
}

static enum destination_state get_target_state(const struct push_target *target)
{
    if (target->last_error.message[0])
        return DESTINATION_STATE_FAILING;
    if (target->last_delivery_us)
        return DESTINATION_STATE_OK;
    return target->transfer ? DESTINATION_STATE_SENDING : DESTINATION_STATE_READY;
}

/* Makes the state of each target available to `beamrig status` and the status page. */
static void publish_target_statuses(struct push_worker *worker)
{
    struct destination_status *statuses = memory_allocate_zeroed(worker->target_count, sizeof *statuses);
    for (size_t i = 0; i < worker->target_count; i++) {
        const struct push_target *target = worker->targets[i];
        struct destination_status *status = &statuses[i];
        snprintf(status->name, sizeof status->name, "%s", target->destination.name);
        snprintf(status->format, sizeof status->format, "%s", destination_format_get_name(target->destination.format));
        snprintf(status->last_error, sizeof status->last_error, "%s", target->last_error.message);
        status->state = get_target_state(target);
        status->waiting_count = target->waiting_count;
        status->rejected_count = (int64_t)target->progress.deferred_event_count;
        status->is_stuck = is_target_stuck(target);
        status->last_delivery_us = target->last_delivery_us;
    }
    journal_set_destination_statuses(worker->poller->journal, statuses, worker->target_count);
    free(statuses);
}

/* Serializes the progress that has changed, for push_worker_take_progress. */
static void publish_unsaved_progress(struct push_worker *worker)
{
    for (size_t i = 0; i < worker->target_count; i++) {
        struct push_target *target = worker->targets[i];
        if (!target->has_unsaved_progress)
            continue;
        target->has_unsaved_progress = false;
        /* The threads share this value, so neither modifies it. */
        json_t *progress = destination_progress_format_json(&target->progress);
        json_object_set_new(worker->latest_progress, target->destination.name, progress);
        uv_mutex_lock(&worker->mutex);
        if (!worker->unsaved_progress)
            worker->unsaved_progress = json_object();
        json_object_set(worker->unsaved_progress, target->destination.name, progress);
        uv_mutex_unlock(&worker->mutex);
    }
}

static bool is_alert_delivery_stuck(const struct push_worker *worker)
{
    for (size_t i = 0; i < worker->target_count; i++)
        if (worker->targets[i]->sender == &alert_sender && is_target_stuck(worker->targets[i]))
            return true;
    return false;
}

/* Does nothing until the poller has published its first snapshot. */
static void service_all_targets(struct push_worker *worker)
{
    struct status_snapshot *snapshot = status_poller_get_snapshot(worker->poller, 0, 0);
    if (!snapshot)
        return;
    struct daemon_status daemon_status = journal_get_status(worker->poller->journal);
    int64_t now_ns = clock_get_monotonic_ns();
    const struct push_context context = {
        .db = &worker->db,
        .snapshot = snapshot,
        .active_alerts = &daemon_status.alerts,
        .now_ns = now_ns,
        .is_snapshot_fresh = now_ns - snapshot->created_ns < MAX_FRESH_SNAPSHOT_AGE_NS,
        .is_alert_delivery_stuck = is_alert_delivery_stuck(worker),
        .is_stopping = worker->stop_deadline_ns != 0,
    };
    for (size_t i = 0; i < worker->target_count; i++) {
        if (worker->targets[i]->sender == &event_sender)
            status_poller_request_fast_updates(worker->poller);
        service_target(worker->targets[i], &context);
    }
    daemon_status_free(&daemon_status);
    status_snapshot_release(snapshot);
}

/* Returns true if a target whose last request succeeded has another in progress. */
static bool has_healthy_transfer(const struct push_worker *worker)
{
    for (size_t i = 0; i < worker->target_count; i++)
        if (worker->targets[i]->transfer && worker->targets[i]->failure_count == 0)
            return true;
    return false;
}

static void on_tick(uv_timer_t *timer)
{
    struct push_worker *worker = timer->data;
    if (worker->is_stopping && !worker->stop_deadline_ns)
        worker->stop_deadline_ns = clock_get_monotonic_ns() + STOP_TIMEOUT_NS;

    db_begin_read(&worker->db);
    apply_new_destinations(worker);
    service_all_targets(worker);
    db_end_transaction(&worker->db, &(struct error){}); /* The next tick repeats a read that has failed. */
    publish_unsaved_progress(worker);
    publish_target_statuses(worker);

    if (worker->stop_deadline_ns &&
        (!has_healthy_transfer(worker) || clock_get_monotonic_ns() > worker->stop_deadline_ns))
        uv_stop(&worker->loop);
}

static void run_worker_thread(void *argument)
{
    struct push_worker *worker = argument;
    struct error err;
    uv_loop_init(&worker->loop);
    http_multi_open(&worker->http, &worker->loop, on_transfer_done);
    if (store_open(&worker->db, worker->poller->database_path, STORE_READ, &err)) {
        event_loop_start_timer(&worker->loop, &worker->timer, on_tick, TICK_INTERVAL_MS, worker);
        uv_run(&worker->loop, UV_RUN_DEFAULT);
    } else {
        log_warning("no data or alerts will be sent to any destination until the daemon is restarted: %s", err.message);
    }
    free_all_targets(worker);
    http_multi_close(&worker->http);
    event_loop_close(&worker->loop);
    db_close(&worker->db);
}

void push_worker_configure(struct push_worker *worker, struct status_poller *poller, const struct config *config)
{
    struct destination_list destinations = config_create_destinations(config);
    bool is_running = worker->poller != nullptr;
    if (is_running) {
        uv_mutex_lock(&worker->mutex);
        destination_list_free(&worker->new_destinations);
        worker->new_destinations = destinations;
        worker->has_new_destinations = true;
        uv_mutex_unlock(&worker->mutex);
    } else if (destinations.count > 0) {
        *worker = (struct push_worker){
            .poller = poller,
            .new_destinations = destinations,
            .has_new_destinations = true,
            .latest_progress = json_object(),
        };
        if (uv_mutex_init(&worker->mutex) || uv_thread_create(&worker->thread, run_worker_thread, worker))
            abort();
    } else {
        destination_list_free(&destinations);
    }
}

json_t *push_worker_take_progress(struct push_worker *worker)
{
    if (!worker->poller)
        return nullptr;
    uv_mutex_lock(&worker->mutex);
    json_t *progress = worker->unsaved_progress;
    worker->unsaved_progress = nullptr;
    uv_mutex_unlock(&worker->mutex);
    return progress;
}

void push_worker_stop(struct push_worker *worker)
{
    if (!worker->poller)
        return;
    worker->is_stopping = true;
    uv_thread_join(&worker->thread);
    destination_list_free(&worker->new_destinations);
    json_decref(worker->latest_progress);
}
