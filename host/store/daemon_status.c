#include "host/store/daemon_status.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "host/beam/timezone.h"

#include <assert.h>

static const char *const destination_state_names[] = {
    [DESTINATION_STATE_READY] = "ready",
    [DESTINATION_STATE_SENDING] = "sending",
    [DESTINATION_STATE_OK] = "ok",
    [DESTINATION_STATE_FAILING] = "failing",
    nullptr,
};

const char *destination_state_get_name(enum destination_state state)
{
    assert(state <= DESTINATION_STATE_FAILING);
    return destination_state_names[state];
}

json_t *destination_status_format_json(const struct destination_status *destination)
{
    const char *last_error = destination->last_error[0] ? destination->last_error : nullptr;
    struct clock_text last_delivery = clock_format_utc(destination->last_delivery_us);
    return JSON_OBJECT({"name", json_from_text(destination->name)}, {"format", json_from_text(destination->format)},
                       {"state", json_from_text(destination_state_get_name(destination->state))},
                       {"error", json_from_text(last_error)}, {"waiting", json_integer(destination->waiting_count)},
                       {"rejected", json_integer(destination->rejected_count)},
                       {"stuck", json_boolean(destination->is_stuck)},
                       {"last_delivery", json_from_text(destination->last_delivery_us ? last_delivery.text : nullptr)});
}

static bool parse_destination(struct destination_status *destination, const json_t *json, struct error *err)
{
    const char *name, *format, *state;
    json_error_t json_error;
    if (json_unpack_ex((json_t *)json, &json_error, 0, "{s:s, s:s, s:s}", "name", &name, "format", &format, "state",
                       &state))
        return fail(err, "invalid destination status: %s", json_error.text);
    int state_index = text_find_choice(state, destination_state_names);
    if (state_index < 0)
        return fail(err, "invalid state '%s' of the destination '%s': expected %s", state, name,
                    text_join_choices(destination_state_names).text);

    *destination = (struct destination_status){
        .state = (enum destination_state)state_index,
        .waiting_count = json_get_integer(json, "waiting"),
        .rejected_count = json_get_integer(json, "rejected"),
        .is_stuck = json_get_boolean(json, "stuck"),
    };
    snprintf(destination->name, sizeof destination->name, "%s", name);
    snprintf(destination->format, sizeof destination->format, "%s", format);
    snprintf(destination->last_error, sizeof destination->last_error, "%s", json_get_text_or(json, "error", ""));
    const char *last_delivery = json_get_text(json, "last_delivery");
    return !last_delivery || timezone_parse_time(last_delivery, false, &destination->last_delivery_us, err);
}

struct daemon_status daemon_status_copy(const struct daemon_status *status)
{
    struct daemon_status copy = *status;
    copy.alerts = alert_list_copy(&status->alerts);
    copy.destinations = memory_copy(status->destinations, status->destination_count * sizeof *status->destinations);
    return copy;
}

void daemon_status_free(struct daemon_status *status)
{
    alert_list_free(&status->alerts);
    free(status->destinations);
    *status = (struct daemon_status){};
}

json_t *daemon_status_format_json(const struct daemon_status *status)
{
    json_t *destinations = json_array();
    for (size_t i = 0; i < status->destination_count; i++)
        json_array_append_new(destinations, destination_status_format_json(&status->destinations[i]));
    return JSON_OBJECT({"alerts", alert_list_format_json(&status->alerts)}, {"destinations", destinations},
                       {"rejected_connections", json_integer(status->rejected_connection_count)});
}

static bool parse_lists(struct daemon_status *status, const json_t *alerts, const json_t *destinations,
                        struct error *err)
{
    for (size_t i = 0; i < json_array_size(alerts); i++) {
        struct alert alert;
        if (!alert_parse_json(&alert, json_array_get(alerts, i), err))
            return false;
        *APPEND(status->alerts.items, status->alerts.count) = alert;
    }
    for (size_t i = 0; i < json_array_size(destinations); i++) {
        struct destination_status *destination = APPEND(status->destinations, status->destination_count);
        if (!parse_destination(destination, json_array_get(destinations, i), err))
            return false;
    }
    return true;
}

bool daemon_status_parse_json(struct daemon_status *status, const json_t *json, struct error *err)
{
    *status = (struct daemon_status){};
    json_t *alerts, *destinations = nullptr; /* Older daemons can omit `destinations`. */
    json_int_t rejected_count;
    json_error_t json_error;
    if (json_unpack_ex((json_t *)json, &json_error, 0, "{s:o, s?o, s:I}", "alerts", &alerts, "destinations",
                       &destinations, "rejected_connections", &rejected_count))
        return fail(err, "invalid daemon status: %s", json_error.text);
    status->rejected_connection_count = rejected_count;
    if (parse_lists(status, alerts, destinations, err))
        return true;
    daemon_status_free(status);
    return false;
}
