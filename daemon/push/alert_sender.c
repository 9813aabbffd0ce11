#include "daemon/push/alert_sender.h"

#include "common/base/memory.h"
#include "host/push/payload.h"

#include <math.h>

/* How long a new daemon may need to raise an alert again whose condition still holds. The first exceeds the default
 * thresholds and timeouts of the rules. The second is twice the default interval between backups. */
static constexpr int64_t REDETECTION_TIMEOUT_NS = 400 * SECOND_NS;
static constexpr int64_t BACKUP_REDETECTION_TIMEOUT_NS = 7200 * SECOND_NS;

/* A rate limit. Each message takes one token. */
struct token_bucket {
    double capacity, refill_interval_s; /* One token is added in each interval. */
    double token_count;
    int64_t last_refill_ns;
};

struct alert_sender_state {
    struct token_bucket rate_limit;
    struct alert_changes sent_changes; /* Those of the current or latest request. */
    /* Alerts that an earlier daemon notified, and that this one has not raised. They may still apply. */
    struct alert_list inherited_alerts;
    int64_t created_ns;
};

static void *create_alert_state(const struct push_target *target)
{
    /* ntfy's public server accepts 250 messages per day, and Slack accepts one per second. */
    bool is_ntfy = target->destination.format == DESTINATION_FORMAT_NTFY;
    double capacity = is_ntfy ? 30 : 1;
    int64_t now_ns = clock_get_monotonic_ns();
    struct alert_sender_state *state = NEW(struct alert_sender_state);
    *state = (struct alert_sender_state){
        .rate_limit = {.capacity = capacity,
                       .refill_interval_s = is_ntfy ? 400 : 1.1,
                       .token_count = capacity,
                       .last_refill_ns = now_ns},
        .inherited_alerts = alert_list_copy(&target->progress.notified_alerts),
        .created_ns = now_ns,
    };
    return state;
}

static void free_changes(struct alert_changes *changes)
{
    alert_list_free(&changes->raised);
    alert_list_free(&changes->cleared);
}

static void free_alert_state(void *sender_state)
{
    struct alert_sender_state *state = sender_state;
    free_changes(&state->sent_changes);
    alert_list_free(&state->inherited_alerts);
    free(state);
}

static bool contains_alert(const struct alert_list *list, const struct alert *alert)
{
    return alert_list_find(list, alert->board, alert->key.text) != nullptr;
}

/* Removes the entry with the board and the key of `alert`, if there is one. */
static void remove_alert(struct alert_list *list, const struct alert *alert)
{
    const struct alert *entry = alert_list_find(list, alert->board, alert->key.text);
    if (entry)
        alert_list_remove(list, entry);
}

static bool is_subscribed_to(const struct destination *destination, const struct alert *alert)
{
    if (destination->board_count == 0 || !alert->board[0])
        return true;
    for (size_t i = 0; i < destination->board_count; i++)
        if (text_equals(destination->board_names[i], alert->board))
            return true;
    return false;
}

/* Returns true if the condition of an inherited alert, which is one that was sent before the daemon restarted, has
 * ended. That the alert is not active does not show this, because the timers of the alert rules restart too. */
static bool is_inherited_alert_resolved(const struct alert_sender_state *state, const struct push_context *context,
                                        const struct alert *alert)
{
    const struct campaign_status *status = &context->snapshot->status;
    if (alert->kind == ALERT_BEAM)
        return status->beam.state == BEAM_STATE_ON;
    const struct board_status *board = alert->kind == ALERT_IDLE ? status_find_board(status, alert->board) : nullptr;
    if (board)
        return board->activity.state == BOARD_STATE_RUNNING || board->activity.state == BOARD_STATE_RETIRED;
    int64_t timeout_ns = alert->kind == ALERT_BACKUP ? BACKUP_REDETECTION_TIMEOUT_NS : REDETECTION_TIMEOUT_NS;
    return context->now_ns > state->created_ns + timeout_ns;
}

/* Returns true if a notified alert no longer applies to the destination. */
static bool has_alert_ended(const struct push_target *target, const struct push_context *context,
                            const struct alert *alert)
{
    const struct alert_sender_state *state = target->sender_state;
    if (contains_alert(context->active_alerts, alert) && is_subscribed_to(&target->destination, alert))
        return false;
    return !contains_alert(&state->inherited_alerts, alert) || is_inherited_alert_resolved(state, context, alert);
}

/* Returns the changes that the destination has not been notified of. The caller calls free_changes. */
static struct alert_changes find_changes(const struct push_target *target, const struct push_context *context)
{
    const struct alert_list *notified = &target->progress.notified_alerts;
    struct alert_changes changes = {};
    for (size_t i = 0; i < context->active_alerts->count; i++) {
        const struct alert *alert = &context->active_alerts->items[i];
        if (is_subscribed_to(&target->destination, alert) && !contains_alert(notified, alert))
            alert_list_append(&changes.raised, alert);
    }
    for (size_t i = 0; i < notified->count; i++)
        if (has_alert_ended(target, context, &notified->items[i]))
            alert_list_append(&changes.cleared, &notified->items[i]);
    return changes;
}

/* A target alert reports a success, so its end needs no message. Removing it lets it be notified again. */
static void remove_ended_target_alerts(struct push_target *target, const struct push_context *context)
{
    struct alert_list *notified = &target->progress.notified_alerts;
    for (size_t i = notified->count; i-- > 0;) {
        if (notified->items[i].kind == ALERT_TARGET && has_alert_ended(target, context, &notified->items[i])) {
            alert_list_remove(notified, &notified->items[i]);
            target->has_unsaved_progress = true;
        }
    }
}

static void on_alert_tick(struct push_target *target, const struct push_context *context)
{
    struct alert_sender_state *state = target->sender_state;
    for (size_t i = 0; i < context->active_alerts->count; i++)
        if (is_subscribed_to(&target->destination, &context->active_alerts->items[i]))
            remove_alert(&state->inherited_alerts, &context->active_alerts->items[i]);
    remove_ended_target_alerts(target, context);

    struct alert_changes changes = find_changes(target, context);
    target->waiting_count = (int64_t)(changes.raised.count + changes.cleared.count);
    free_changes(&changes);
}

static void refill_bucket(struct token_bucket *bucket, int64_t now_ns)
{
    double elapsed_s = (double)(now_ns - bucket->last_refill_ns) / 1e9;
    bucket->token_count = fmin(bucket->capacity, bucket->token_count + elapsed_s / bucket->refill_interval_s);
    bucket->last_refill_ns = now_ns;
}

static bool prepare_alert_request(struct push_target *target, const struct push_context *context)
{
    struct alert_sender_state *state = target->sender_state;
    refill_bucket(&state->rate_limit, context->now_ns);
    if (target->waiting_count == 0 || state->rate_limit.token_count < 1)
        return false;
    free_changes(&state->sent_changes);
    state->sent_changes = find_changes(target, context);
    target->request =
        payload_format_alerts(target->destination.format, &context->snapshot->status.campaign, &state->sent_changes);
    return true;
}

/* Records the changes that an accepted message has delivered. Returns true to back off. */
static bool on_alert_request_done(struct push_target *target, enum http_outcome outcome)
{
    if (outcome != HTTP_OUTCOME_ACCEPTED)
        return true;
    struct alert_sender_state *state = target->sender_state;
    /* The interval starts now, so that the messages also arrive at least that far apart. */
    state->rate_limit.token_count--;
    state->rate_limit.last_refill_ns = clock_get_monotonic_ns();

    const struct alert_changes *changes = &state->sent_changes;
    for (size_t i = 0; i < changes->raised.count; i++)
        alert_list_append(&target->progress.notified_alerts, &changes->raised.items[i]);
    for (size_t i = 0; i < changes->cleared.count; i++)
        remove_alert(&target->progress.notified_alerts, &changes->cleared.items[i]);
    target->has_unsaved_progress = true;
    return false;
}

const struct push_sender alert_sender = {
    .create_state = create_alert_state,
    .free_state = free_alert_state,
    .on_tick = on_alert_tick,
    .prepare_request = prepare_alert_request,
    .on_request_done = on_alert_request_done,
};

struct heartbeat_state {
    int64_t due_ns;
};

static void *create_heartbeat_state(const struct push_target *)
{
    return NEW(struct heartbeat_state);
}

/* The request stays zeroed, which makes it a GET. */
static bool prepare_heartbeat_request(struct push_target *target, const struct push_context *context)
{
    const struct heartbeat_state *state = target->sender_state;
    return context->is_snapshot_fresh && !context->is_alert_delivery_stuck && context->now_ns >= state->due_ns;
}

/* Schedules the next heartbeat after an accepted one. Returns true to back off. */
static bool on_heartbeat_request_done(struct push_target *target, enum http_outcome outcome)
{
    if (outcome != HTTP_OUTCOME_ACCEPTED)
        return true;
    struct heartbeat_state *state = target->sender_state;
    state->due_ns = clock_get_monotonic_ns() + llround(target->destination.interval_s * 1e9);
    return false;
}

const struct push_sender heartbeat_sender = {
    .create_state = create_heartbeat_state,
    .free_state = free,
    .prepare_request = prepare_heartbeat_request,
    .on_request_done = on_heartbeat_request_done,
};
