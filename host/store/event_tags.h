/* The derived tables that describe events: `event_tags` (the fluence, flux and exclusion reason of each event),
 * `tallies` (event counts by time slice), `bursts` and `retags`. Every function runs in the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

/* The columns of an event that its derived rows depend on. The strings are passed on as stored, so that text entered
 * with SQL is preserved. Each is nullptr or empty if the event has no such value. */
struct event_summary {
    int64_t id, run_id, time_us;
    const char *class_name, *cause, *exclusion_name;
};

/* Calls `on_event`, in time order, for each event at or after `from_us`. The event is valid only during the callback,
 * which may call the other functions of this module. */
void event_tags_scan_events(struct db *db, int64_t from_us,
                            void (*on_event)(void *context, const struct event_summary *event), void *context);
/* Returns the id of the board that executed the run, or 0 if there is no such run. */
int64_t event_tags_get_board_id(struct db *db, int64_t run_id);

/* Stores the tag of `event`. `fluence` is in n/cm2 and `flux` in n/cm2/s; each is NaN if unknown. Returns true if this
 * replaced a different tag, and false if the tag is new or unchanged. */
bool event_tags_save_tag(struct db *db, const struct event_summary *event, double fluence, double flux);
/* Records that tags changed from `first_event_id` on, so that events that were already pushed are sent again. */
void event_tags_record_change(struct db *db, int64_t first_event_id);
/* Deletes the tags of events that no longer exist. */
void event_tags_delete_orphans(struct db *db);

/* Deletes the counts and the bursts of the slices that start at or after `from_us`. */
void event_tags_delete_slices(struct db *db, int64_t from_us);
/* Stores the number of events in a slice that have the run, class, cause and exclusion reason of `event`. None of its
 * strings may be nullptr. */
void event_tags_add_count(struct db *db, int64_t slice_us, const struct event_summary *event, int64_t event_count);

/* The densest cluster of counted SDCs of one run in one time slice. */
struct sdc_burst {
    int64_t slice_us, run_id;
    int64_t first_us, last_us; /* The times of its first and its last SDC. */
    int64_t event_count;
};

void event_tags_add_burst(struct db *db, const struct sdc_burst *burst);
/* Calls `on_burst` for each burst that lies entirely within `span`. */
void event_tags_scan_bursts(struct db *db, struct time_span span,
                            void (*on_burst)(void *context, const struct sdc_burst *burst), void *context);
