/* Reads events from the view `event_log`, for `beamrig events`, the status page and push destinations. Every function
 * that takes a database runs in the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"
#include "host/store/event_types.h"

/* One event. It owns its strings and JSON values. A string is nullptr, a number NaN and a JSON value null where the
 * column is NULL. docs/database.md describes the columns. */
struct logged_event {
    int64_t id, run_id, time_us;
    int64_t iteration;
    bool has_iteration;
    char *board_name, *workload;
    enum event_class event_class;
    enum exclusion_reason exclusion_reason;
    bool is_pending; /* Its fluence, flux and exclusion reason have not been computed yet. */
    /* The stored spellings. Output uses these, so that a value that this version does not know is preserved. */
    char *class_name, *cause, *exclusion_name, *recovery_name;
    double fluence; /* The board's cumulative fluence at the time of the event, in n/cm2. */
    double flux;    /* In n/cm2/s. */
    json_t *xids, *telemetry, *details, *flips;
};

struct logged_event_list {
    struct logged_event *items;
    size_t count;
};

/* Frees the events from index `count` on. Requires `count <= list->count`. */
void logged_event_list_truncate(struct logged_event_list *list, size_t count);
/* Frees every event, and leaves the list empty. */
void logged_event_list_free(struct logged_event_list *list);

/* Returns the events with the highest ids, newest first. The caller calls logged_event_list_free. */
[[nodiscard]] struct logged_event_list event_queries_load_latest(struct db *db, int max_count);
/* Returns the first events with `after_id < id <= max_id`, in order of id. The caller calls logged_event_list_free. */
[[nodiscard]] struct logged_event_list event_queries_load_id_range(struct db *db, int64_t after_id, int64_t max_id,
                                                                   int max_count);
/* Returns the highest event id, or 0 if there is no event. */
int64_t event_queries_get_max_id(struct db *db);

/* Selects events. A string that is nullptr, or an id of 0, matches every event. */
struct event_filter {
    int64_t id;
    const char *board_name, *workload, *cause;
    const char *class_name; /* "sdc" also matches critical SDCs. */
    struct time_span span;
};

/* `event` is valid only during the call. Returning false ends the scan. */
typedef bool event_queries_callback(void *context, const struct logged_event *event);

/* Calls `on_event` in time order for the latest `max_count` events that match, or for all of them if `max_count` is 0.
 * Only one event is in memory at a time. Returns false if the callback did. */
bool event_queries_scan_matching(struct db *db, const struct event_filter *filter, int64_t max_count,
                                 event_queries_callback *on_event, void *context);
int64_t event_queries_count_matching(struct db *db, const struct event_filter *filter);

/* Returns the setup of a run as a new value, which is null if the run has none. */
[[nodiscard]] json_t *event_queries_load_run_setup(struct db *db, int64_t run_id);
/* Returns the number of 32-bit values in the stored output of an event, or -1 if none is stored. */
int64_t event_queries_count_output_values(struct db *db, int64_t event_id);

/* The incorrect output of an SDC. */
struct event_output {
    const void *data; /* Valid until the next event_queries_load_output, or the end of the transaction. */
    size_t size;
    bool is_tensor; /* It holds 32-bit values from beamrig's own workload, not bytes from an external program. */
};

/* Returns false if no output is stored for the event. */
[[nodiscard]] bool event_queries_load_output(struct db *db, int64_t event_id, struct event_output *output);

/* A retag is an update of the derived tables that changed the fluence or the exclusion reason of existing events. */
struct retag_summary {
    int64_t last_retag_id;  /* 0 if there is no retag. */
    int64_t first_event_id; /* The lowest id of an event that any of the retags changed. */
};

/* Summarizes the retags whose id is greater than `after_retag_id`. */
struct retag_summary event_queries_summarize_retags(struct db *db, int64_t after_retag_id);
