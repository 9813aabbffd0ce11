#include "host/push/payload.h"

#include "common/base/clock.h"
#include "host/push/points_text.h"
#include "host/report/event.h"
#include "host/report/status_json.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static constexpr int JSON_PAYLOAD_VERSION = 1;
/* ntfy converts a message of more than 4,096 bytes to an attachment. The margin is for prefixes and the last line. */
static constexpr size_t MAX_ALERT_MESSAGE_BYTES = 3900;

#define PLAIN_TEXT_CONTENT_TYPE "text/plain; charset=utf-8"

/* Takes ownership of `body`. */
static struct http_request create_json_request(json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(body);
    return (struct http_request){.body = text, .content_type = "application/json"};
}

/* Frees `points`. */
static struct http_request create_line_protocol_request(struct point_list *points)
{
    struct http_request request = {.content_type = PLAIN_TEXT_CONTENT_TYPE};
    size_t size;
    FILE *out = open_memstream(&request.body, &size);
    points_write_line_protocol(out, points);
    fclose(out);
    points_free(points);
    return request;
}

/* Returns a new object with the fields that begin every JSON payload. A test message has no campaign id. */
static json_t *create_envelope(const char *type, const struct campaign_identity *campaign)
{
    bool has_id = campaign->id[0] != '\0';
    return JSON_OBJECT({"version", json_integer(JSON_PAYLOAD_VERSION)}, {"type", json_from_text(type)},
                       {"campaign", json_from_text(campaign->name)},
                       {"campaign_id", has_id ? json_from_text(campaign->id) : json_null()},
                       {"simulated", has_id ? json_boolean(campaign->is_simulated) : json_null()});
}

static json_t *format_notes(const struct operator_note_list *notes)
{
    json_t *array = json_array();
    for (size_t i = 0; i < notes->count; i++) {
        const struct operator_note *note = &notes->items[i];
        json_array_append_new(array,
                              JSON_OBJECT({"id", json_integer(note->id)}, {"time_us", json_integer(note->time_us)},
                                          {"user", json_from_text(note->user)}, {"text", json_from_text(note->text)}));
    }
    return array;
}

struct http_request payload_format_status(enum destination_format format, const struct campaign_status *status,
                                          const struct operator_note_list *notes)
{
    assert(format == DESTINATION_FORMAT_JSON || format == DESTINATION_FORMAT_INFLUX);
    if (format == DESTINATION_FORMAT_INFLUX) {
        struct point_list points = {.campaign = &status->campaign};
        points_add_status(&points, status);
        for (size_t i = 0; i < notes->count; i++)
            points_add_note(&points, &notes->items[i]);
        return create_line_protocol_request(&points);
    }
    json_t *body = create_envelope("status", &status->campaign);
    json_object_set_new(body, "notes", format_notes(notes));
    json_object_update_new(body, status_format_json(status));
    return create_json_request(body);
}

struct http_request payload_format_events(enum destination_format format, const struct campaign_identity *campaign,
                                          const struct logged_event_list *events, const bool *is_final)
{
    assert(format == DESTINATION_FORMAT_JSON || format == DESTINATION_FORMAT_INFLUX);
    if (format == DESTINATION_FORMAT_INFLUX) {
        struct point_list points = {.campaign = campaign};
        for (size_t i = 0; i < events->count; i++)
            points_add_event(&points, &events->items[i], is_final[i]);
        return create_line_protocol_request(&points);
    }
    json_t *array = json_array();
    for (size_t i = 0; i < events->count; i++) {
        const struct logged_event *event = &events->items[i];
        json_t *json = event_format_json(event);
        json_object_set_new(json, "time_us", json_integer(event->time_us));
        json_object_set_new(json, "settled", json_boolean(is_final[i]));
        event_add_summary(json, event);
        json_array_append_new(array, json);
    }
    json_t *body = create_envelope("events", campaign);
    json_object_set_new(body, "events", array);
    return create_json_request(body);
}

/* Starts a new line, and writes `alert` on it. Returns false, and writes nothing, if the message would be too long. */
static bool write_alert_line(FILE *out, const char *prefix, const struct alert *alert)
{
    if ((size_t)ftell(out) + strlen(alert->text) >= MAX_ALERT_MESSAGE_BYTES)
        return false;
    fprintf(out, "\n%s%s%s", prefix, alert->board, alert->board[0] ? ": " : "");
    text_write_printable(out, alert->text);
    return true;
}

/* Writes the raised alerts and then the cleared ones, until one does not fit. Returns how many were written. */
static size_t write_alert_lines(FILE *out, const struct alert_changes *changes)
{
    for (size_t i = 0; i < changes->raised.count; i++) {
        const struct alert *alert = &changes->raised.items[i];
        if (!write_alert_line(out, alert->kind == ALERT_TARGET ? "" : "ALERT: ", alert))
            return i;
    }
    for (size_t i = 0; i < changes->cleared.count; i++)
        if (!write_alert_line(out, "Cleared: ", &changes->cleared.items[i]))
            return changes->raised.count + i;
    return changes->raised.count + changes->cleared.count;
}

/* Returns a new string, in valid UTF-8: a title line, and then one line for each change. */
static json_t *format_alert_message(const struct campaign_identity *campaign, const struct alert_changes *changes)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    json_auto_t *title =
        json_from_format("%sbeamrig %.200s", campaign->is_simulated ? "SIMULATED " : "", campaign->name);
    text_write_printable(out, json_string_value(title));
    size_t omitted_count = changes->raised.count + changes->cleared.count - write_alert_lines(out, changes);
    if (omitted_count > 0)
        fprintf(out, "\nAnd %zu more; see beamrig status.", omitted_count);
    fclose(out);
    json_t *message = json_from_text(text);
    free(text);
    return message;
}

/* Escapes the three characters that are special to Slack, so that the text cannot contain a mention or a link. */
static struct http_request create_slack_request(const char *message)
{
    char *escaped;
    size_t size;
    FILE *out = open_memstream(&escaped, &size);
    for (const char *character = message; *character; character++) {
        if (*character == '&')
            fputs("&amp;", out);
        else if (*character == '<')
            fputs("&lt;", out);
        else if (*character == '>')
            fputs("&gt;", out);
        else
            fputc(*character, out);
    }
    fclose(out);
    json_t *body = JSON_OBJECT({"text", json_from_text(escaped)}, {"mrkdwn", json_false()});
    free(escaped);
    return create_json_request(body);
}

/* An urgent notification can wake the recipient, so it is reserved for problems that an operator can fix. */
static const char *get_ntfy_priority(const struct alert_list *raised)
{
    for (size_t i = 0; i < raised->count; i++)
        if (raised->items[i].kind != ALERT_TARGET && raised->items[i].kind != ALERT_BEAM)
            return "urgent";
    return raised->count > 0 ? "default" : "low";
}

/* Appends an object for each alert to `array`. `state` is "raised" or "cleared". */
static void append_alerts_json(json_t *array, const struct alert_list *alerts, const char *state)
{
    for (size_t i = 0; i < alerts->count; i++) {
        json_t *json = alert_format_json(&alerts->items[i]);
        json_object_set_new(json, "state", json_from_text(state));
        json_array_append_new(array, json);
    }
}

struct http_request payload_format_alerts(enum destination_format format, const struct campaign_identity *campaign,
                                          const struct alert_changes *changes)
{
    json_auto_t *message = format_alert_message(campaign, changes);
    if (format == DESTINATION_FORMAT_SLACK)
        return create_slack_request(json_string_value(message));
    if (format == DESTINATION_FORMAT_NTFY) {
        struct http_request request = {.body = text_copy(json_string_value(message)),
                                       .content_type = PLAIN_TEXT_CONTENT_TYPE};
        http_request_add_header(&request, "Priority", get_ntfy_priority(&changes->raised));
        return request;
    }
    assert(format == DESTINATION_FORMAT_JSON);
    json_t *alerts = json_array();
    append_alerts_json(alerts, &changes->raised, "raised");
    append_alerts_json(alerts, &changes->cleared, "cleared");
    json_t *body = create_envelope("alerts", campaign);
    json_object_set_new(body, "alerts", alerts);
    json_object_set(body, "text", message);
    return create_json_request(body);
}

struct http_request payload_format_test(const struct destination *destination, const char *campaign_name)
{
    const struct campaign_identity campaign = {.name = (char *)campaign_name};
    if (destination->format == DESTINATION_FORMAT_HEARTBEAT)
        return (struct http_request){};
    if (destination->format == DESTINATION_FORMAT_INFLUX)
        return (struct http_request){.body = text_copy("beamrig_check ok=1\n"), .content_type = "text/plain"};
    if (!destination->receives_alerts)
        return create_json_request(create_envelope("test", &campaign));

    /* ALERT_TARGET is the one kind that is not presented as a problem. */
    char text[] = "This is a test message from beamrig check.";
    struct alert alert = {.kind = ALERT_TARGET, .key = {"test"}, .text = text, .since_us = clock_get_utc_us()};
    return payload_format_alerts(destination->format, &campaign, &(struct alert_changes){.raised = {&alert, 1}});
}
