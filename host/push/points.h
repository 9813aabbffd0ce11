/* Converts the status, events and notes to time series points. docs/live.md lists the series, and points_text.h writes
 * them for InfluxDB and Prometheus. Points borrow strings from their source, which must outlive the list. */
#pragma once

#include "host/report/status.h"
#include "host/store/event_queries.h"

constexpr size_t POINT_MAX_TAG_COUNT = 5;
constexpr size_t POINT_MAX_FIELD_COUNT = 12;

struct point_tag {
    const char *key, *value;
};

/* Integers and booleans are stored as floating-point numbers too, because InfluxDB rejects a field whose type changes.
 */
struct point_field {
    const char *key;
    const char *text; /* The value of a string field; nullptr for a numeric field. */
    double number;
    const char *help; /* Describes a numeric field for Prometheus; nullptr if the field is never scraped. */
};

/* A tag or a field whose value is unknown is omitted. */
struct point {
    const char *measurement;
    int64_t time_ns; /* Since 1970, in UTC. */
    struct point_tag tags[POINT_MAX_TAG_COUNT];
    size_t tag_count;
    struct point_field fields[POINT_MAX_FIELD_COUNT];
    size_t field_count;
};

/* To create a list, zero-initialize it and set `campaign`, which supplies two tags of every point. */
struct point_list {
    const struct campaign_identity *campaign;
    struct point *items;
    size_t count;
    char **owned_strings; /* Values that were formatted for the points. */
    size_t owned_string_count;
};

void points_add_status(struct point_list *points, const struct campaign_status *status);
/* `is_final` states whether the event's fluence and exclusion reason are final. */
void points_add_event(struct point_list *points, const struct logged_event *event, bool is_final);
void points_add_note(struct point_list *points, const struct operator_note *note);
void points_free(struct point_list *points);
