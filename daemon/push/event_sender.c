#include "daemon/push/event_sender.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "host/accounting/board_fluence.h"
#include "host/push/payload.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static constexpr int MAX_BATCH_SIZE = 256;
/* A single event is deferred after this many failures, or after one if the destination reports it as invalid. */
static constexpr int MAX_EVENT_FAILURE_COUNT = 6;
/* Beyond this, a rejected event is not deferred, and blocks the later ones. */
static constexpr size_t MAX_DEFERRED_EVENT_COUNT = 10'000;
/* More deferrals in a row than this suggest that the destination rejects every event, so the sender backs off. */
static constexpr int MAX_CONSECUTIVE_DEFERRALS = 3;
static constexpr int64_t DEFERRED_RETRY_INTERVAL_NS = 60 * SECOND_NS;
static constexpr int64_t FINAL_CHECK_INTERVAL_NS = SECOND_NS;
/* An event that is older than this is final even if the beam monitor has not covered it. */
static constexpr int64_t FINAL_TIMEOUT_US = 150 * SECOND_US;

enum event_queue : uint8_t {
    EVENT_QUEUE_FINAL,    /* Events that were sent before, and that have since become final or have been corrected. */
    EVENT_QUEUE_NEW,      /* Events that have never been sent. */
    EVENT_QUEUE_DEFERRED, /* Events that the destination has rejected. */
};

/* Describes the events of one request. */
struct event_batch {
    enum event_queue queue;
    int event_count;
    int64_t last_id;
    int64_t last_final_id; /* The new value of `last_final_event_id` if the batch is delivered; 0 if it stays. */
};

struct event_sender_state {
    /* Every event up to this one has been sent at least once. Unlike `last_final_event_id`, it is not stored. */
    int64_t last_sent_event_id;
    int64_t sent_change_count; /* The snapshot's `change_count` when the status was last sent. */
    int64_t status_due_ns, final_check_due_ns, deferred_retry_due_ns;
    bool has_begun_final_resend;

    struct event_batch batch; /* The latest one. */
    bool is_sending_events;   /* The current or latest request holds `batch`, and not the status. */
    int max_batch_size;

    /* After a batch has failed, the status is sent as a probe. If that succeeds, the batch caused the failure. */
    bool is_probing;
    bool is_batch_invalid; /* The failure had the outcome HTTP_OUTCOME_INVALID_BODY. */
    int event_failure_count, consecutive_deferral_count;
};

static void *create_state(const struct push_target *)
{
    struct event_sender_state *state = NEW(struct event_sender_state);
    state->max_batch_size = MAX_BATCH_SIZE;
    return state;
}

/* Moves `last_final_event_id` back to before the first event that a correction has changed, so that it is resent. */
static void rewind_to_corrected_events(struct push_target *target, struct db *db)
{
    struct destination_progress *progress = &target->progress;
    struct retag_summary retags = event_queries_summarize_retags(db, progress->last_retag_id);
    if (!retags.last_retag_id)
        return;
    progress->last_retag_id = retags.last_retag_id;
    progress->last_final_event_id = MIN(progress->last_final_event_id, retags.first_event_id - 1);
    target->has_unsaved_progress = true;
}

/* Selects the events to resend after a correction or at shutdown, and counts the events that have never been sent. */
static void on_tick(struct push_target *target, const struct push_context *context)
{
    struct event_sender_state *state = target->sender_state;
    state->last_sent_event_id = MAX(state->last_sent_event_id, target->progress.last_final_event_id);
    if (!target->transfer && !state->is_probing)
        rewind_to_corrected_events(target, context->db);

    /* Before the daemon exits, the status and the events that are not final are sent once more, with their latest
     * values. Deferred events are left for the next daemon. */
    if (context->is_stopping && !state->has_begun_final_resend && !target->transfer)
        *state = (struct event_sender_state){
            .last_sent_event_id = target->progress.last_final_event_id,
            .deferred_retry_due_ns = INT64_MAX,
            .has_begun_final_resend = true,
            .max_batch_size = MAX_BATCH_SIZE,
        };
    int64_t max_event_id = event_queries_get_max_id(context->db);
    target->waiting_count = MAX(max_event_id - state->last_sent_event_id, 0);
}

/* The events of a request, while it is being prepared. */
struct loaded_events {
    struct logged_event_list list;
    bool is_final[MAX_BATCH_SIZE];
    size_t leading_final_count; /* The number of events before the first one that is not final. */
};

/* Loads up to `max_count` events with `after_id < id <= max_id`. An event is final once the beam monitor has covered
 * the window after it on which its exclusion depends, or once that has timed out. */
static struct loaded_events load_events(struct db *db, int64_t after_id, int64_t max_id, int max_count)
{
    assert(max_count > 0 && max_count <= MAX_BATCH_SIZE);
    struct loaded_events events = {.list = event_queries_load_id_range(db, after_id, max_id, max_count)};
    int64_t now_us = clock_get_utc_us();
    int64_t last_reading_us = status_queries_load_latest_reading(db).time_us;
    int64_t covered_until_us = MIN(now_us, last_reading_us);
    for (size_t i = 0; i < events.list.count; i++) {
        const struct logged_event *event = &events.list.items[i];
        bool is_covered = event->time_us + BEAM_OFF_WINDOW_AFTER_S * SECOND_US < covered_until_us;
        bool has_timed_out = llabs(now_us - event->time_us) > FINAL_TIMEOUT_US;
        events.is_final[i] = !event->is_pending && (is_covered || has_timed_out);
        if (events.is_final[i] && events.leading_final_count == i)
            events.leading_final_count++;
    }
    return events;
}

/* Makes `events` the next request, and frees them. Returns false if there are none. If `advances_final_id`, delivery
 * moves `last_final_event_id` past the leading events that are final, so that those are not sent again. */
static bool prepare_batch(struct push_target *target, const struct push_context *context, enum event_queue queue,
                          struct loaded_events *events, bool advances_final_id)
{
    struct event_sender_state *state = target->sender_state;
    size_t count = events->list.count;
    if (count > 0) {
        const struct logged_event *items = events->list.items;
        state->batch = (struct event_batch){.queue = queue, .event_count = (int)count, .last_id = items[count - 1].id};
        if (advances_final_id && events->leading_final_count > 0)
            state->batch.last_final_id = items[events->leading_final_count - 1].id;
        state->is_sending_events = true;
        target->request = payload_format_events(target->destination.format, &context->snapshot->status.campaign,
                                                &events->list, events->is_final);
    }
    logged_event_list_free(&events->list);
    return count > 0;
}

/* Prepares a request that resends events whose fluence and exclusion reason have become final since they were first
 * sent. Returns false if there are none. */
static bool prepare_final_events(struct push_target *target, const struct push_context *context)
{
    struct event_sender_state *state = target->sender_state;
    int64_t last_final_id = target->progress.last_final_event_id;
    if (last_final_id >= state->last_sent_event_id || context->now_ns < state->final_check_due_ns)
        return false;
    struct loaded_events events =
        load_events(context->db, last_final_id, state->last_sent_event_id, state->max_batch_size);
    if (events.leading_final_count == 0 || events.leading_final_count < events.list.count)
        state->final_check_due_ns = context->now_ns + FINAL_CHECK_INTERVAL_NS;
    logged_event_list_truncate(&events.list, events.leading_final_count);
    return prepare_batch(target, context, EVENT_QUEUE_FINAL, &events, true);
}

/* Prepares a request with events that have never been sent. Returns false if there are none. */
static bool prepare_new_events(struct push_target *target, const struct push_context *context)
{
    const struct event_sender_state *state = target->sender_state;
    if (target->waiting_count == 0)
        return false;
    struct loaded_events events = load_events(context->db, state->last_sent_event_id, INT64_MAX, state->max_batch_size);
    /* New events that are already final need no second delivery, unless an earlier event still awaits its own. */
    bool are_earlier_events_final = target->progress.last_final_event_id == state->last_sent_event_id;
    return prepare_batch(target, context, EVENT_QUEUE_NEW, &events, are_earlier_events_final);
}

static void append_deferred_event(struct push_target *target, int64_t event_id)
{
    *APPEND(target->progress.deferred_event_ids, target->progress.deferred_event_count) = event_id;
    target->has_unsaved_progress = true;
}

static void remove_first_deferred_event(struct push_target *target)
{
    struct destination_progress *progress = &target->progress;
    assert(progress->deferred_event_count > 0);
    progress->deferred_event_count--;
    memmove(progress->deferred_event_ids, progress->deferred_event_ids + 1,
            progress->deferred_event_count * sizeof *progress->deferred_event_ids);
    target->has_unsaved_progress = true;
}

static bool is_event_deferred(const struct destination_progress *progress, int64_t event_id)
{
    for (size_t i = 0; i < progress->deferred_event_count; i++)
        if (progress->deferred_event_ids[i] == event_id)
            return true;
    return false;
}

/* Prepares a retry of the first event that the destination has rejected. Returns false if no retry is due. */
static bool prepare_deferred_event(struct push_target *target, const struct push_context *context)
{
    const struct event_sender_state *state = target->sender_state;
    if (target->progress.deferred_event_count == 0 || context->now_ns < state->deferred_retry_due_ns)
        return false;
    int64_t event_id = target->progress.deferred_event_ids[0];
    struct loaded_events events = load_events(context->db, event_id - 1, event_id, 1);
    bool is_event_deleted = events.list.count == 0 && !context->db->failed;
    if (is_event_deleted)
        remove_first_deferred_event(target);
    return prepare_batch(target, context, EVENT_QUEUE_DEFERRED, &events, false);
}

/* Final events normally go first, so that after an outage `last_final_event_id` catches up and the backlog is sent only
 * once. If a correction has left more than a batch of them, they alternate with new events instead. */
static bool prepare_events(struct push_target *target, const struct push_context *context)
{
    const struct event_sender_state *state = target->sender_state;
    bool has_final_backlog = state->last_sent_event_id - target->progress.last_final_event_id > MAX_BATCH_SIZE;
    bool yields_to_new_events =
        state->batch.queue == EVENT_QUEUE_FINAL && has_final_backlog && target->waiting_count > 0;
    if (!yields_to_new_events && prepare_final_events(target, context))
        return true;
    return prepare_new_events(target, context) || prepare_deferred_event(target, context);
}

static bool is_status_due(const struct event_sender_state *state, const struct push_context *context)
{
    if (state->is_probing)
        return true;
    bool has_changed = context->snapshot->change_count != state->sent_change_count;
    return context->is_snapshot_fresh && (has_changed || context->now_ns >= state->status_due_ns);
}

/* If both the status and events are due, they alternate, so that neither starves the other. */
static bool prepare_request(struct push_target *target, const struct push_context *context)
{
    struct event_sender_state *state = target->sender_state;
    bool is_due = is_status_due(state, context);
    bool has_status_priority = is_due && state->is_sending_events;
    if (!has_status_priority && prepare_events(target, context))
        return true;
    if (!is_due)
        return false;

    const struct status_snapshot *snapshot = context->snapshot;
    state->is_sending_events = false;
    state->sent_change_count = snapshot->change_count;
    state->status_due_ns = context->now_ns + llround(target->destination.interval_s * 1e9);
    target->request = payload_format_status(target->destination.format, &snapshot->status, &snapshot->notes);
    return true;
}

/* Advances past the latest batch, which has been delivered or deferred. */
static void advance_past_batch(struct push_target *target)
{
    struct event_sender_state *state = target->sender_state;
    state->last_sent_event_id = MAX(state->last_sent_event_id, state->batch.last_id);
    state->event_failure_count = 0;
    if (state->batch.last_final_id > target->progress.last_final_event_id) {
        target->progress.last_final_event_id = state->batch.last_final_id;
        target->has_unsaved_progress = true;
    }
}

/* Called when the destination has rejected a batch but then accepted a status, so the batch caused the failure. A batch
 * of several events is retried at half its size. A single event is retried up to a limit, and is then deferred: later
 * events are sent before it. Returns true to back off. */
static bool handle_rejected_batch(struct push_target *target)
{
    struct event_sender_state *state = target->sender_state;
    if (state->batch.event_count > 1)
        return false;
    state->event_failure_count++;
    bool should_retry = !state->is_batch_invalid && state->event_failure_count < MAX_EVENT_FAILURE_COUNT;
    if (should_retry || target->progress.deferred_event_count >= MAX_DEFERRED_EVENT_COUNT)
        return true;

    int64_t event_id = state->batch.last_id;
    if (!is_event_deferred(&target->progress, event_id)) {
        log_warning("destination '%s' rejects event %" PRId64 "; sending the later events, and retrying this one later",
                    target->destination.name, event_id);
        append_deferred_event(target, event_id);
    }
    state->deferred_retry_due_ns = clock_get_monotonic_ns() + DEFERRED_RETRY_INTERVAL_NS;
    advance_past_batch(target);
    state->consecutive_deferral_count++;
    return state->consecutive_deferral_count > MAX_CONSECUTIVE_DEFERRALS;
}

/* Handles the outcome of a status request, which may have been a probe: a test of whether the destination works after a
 * batch of events has failed. Returns true to back off. */
static bool handle_status_outcome(struct push_target *target, enum http_outcome outcome)
{
    struct event_sender_state *state = target->sender_state;
    bool was_probe = state->is_probing;
    state->is_probing = false;
    if (outcome == HTTP_OUTCOME_ACCEPTED)
        return was_probe && handle_rejected_batch(target);

    state->event_failure_count = 0;
    /* If only this status is invalid, a retry is useless, and a backoff would delay the events. */
    if (outcome == HTTP_OUTCOME_INVALID_BODY && !was_probe)
        return false;
    state->status_due_ns = 0;
    return true;
}

/* An event that is rejected again moves to the end of the queue. */
static void handle_deferred_outcome(struct push_target *target, enum http_outcome outcome)
{
    struct event_sender_state *state = target->sender_state;
    remove_first_deferred_event(target);
    if (outcome == HTTP_OUTCOME_ACCEPTED) {
        state->deferred_retry_due_ns = 0;
    } else {
        append_deferred_event(target, state->batch.last_id);
        state->deferred_retry_due_ns = clock_get_monotonic_ns() + DEFERRED_RETRY_INTERVAL_NS;
    }
}

/* The batch size grows by a quarter after a success. It is halved after any failure, since a timeout can also mean that
 * the batch was too large for a slow connection. Returns true to back off. */
static bool handle_batch_outcome(struct push_target *target, enum http_outcome outcome)
{
    struct event_sender_state *state = target->sender_state;
    if (outcome == HTTP_OUTCOME_ACCEPTED) {
        advance_past_batch(target);
        state->consecutive_deferral_count = 0;
        int increment = MAX(state->max_batch_size / 4, 1);
        state->max_batch_size = MIN(state->max_batch_size + increment, MAX_BATCH_SIZE);
        return false;
    }
    state->max_batch_size = (state->batch.event_count + 1) / 2;
    state->final_check_due_ns = 0;
    if (outcome == HTTP_OUTCOME_UNAVAILABLE)
        return true;
    state->is_batch_invalid = outcome == HTTP_OUTCOME_INVALID_BODY;
    state->is_probing = true;
    return false;
}

static bool on_request_done(struct push_target *target, enum http_outcome outcome)
{
    const struct event_sender_state *state = target->sender_state;
    if (!state->is_sending_events)
        return handle_status_outcome(target, outcome);
    if (state->batch.queue != EVENT_QUEUE_DEFERRED)
        return handle_batch_outcome(target, outcome);
    handle_deferred_outcome(target, outcome);
    return false;
}

const struct push_sender event_sender = {
    .create_state = create_state,
    .free_state = free,
    .on_tick = on_tick,
    .prepare_request = prepare_request,
    .on_request_done = on_request_done,
};
