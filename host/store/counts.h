/* The tables `count_sources` and `readings`, which hold the beam monitor's readings. Every function that takes a
 * connection works within the caller's transaction. */
#pragma once

#include "host/beam/readings.h"
#include "host/store/db.h"

/* One interpretation of the count logs: a time zone, a column and a kind of value. The same log read in two ways would
 * look like two beams, so each source has its own readings, and only the active source's are used. */
struct count_source {
    char timezone[64];
    char column[80]; /* a heading or a number; empty for the log's default column */
    enum reading_kind kind;
    /* Only counts_get_active_source sets these. */
    int64_t id;
    int64_t offset_us; /* the clock correction, which is added to the stored times */
};

/* `column` may be null. Column "7" is ChipIR's default, so it is normalized to the empty string. */
struct count_source counts_make_source(const char *timezone_name, const char *column, enum reading_kind kind);

/* Returns the active source, or a zeroed struct if there is none. */
struct count_source counts_get_active_source(struct db *db);

/* Makes `source` the active one, and creates it if necessary. READINGS_UNKNOWN matches any kind, preferring the active
 * source and then the newest. The previous source keeps its readings, and a change is journalled at `time_us`. */
void counts_activate_source(struct db *db, const struct count_source *source, int64_t time_us);

/* Sets the clock correction of the active source. */
void counts_set_clock_offset(struct db *db, int64_t offset_us);

/* Empties `source`, which keeps its clock correction. Its readings stay in the database, under a renamed source that
 * nothing will match again. */
void counts_discard_readings(struct db *db, const struct count_source *source);

/* `source` must come from counts_get_active_source in the next two functions. */

bool counts_has_readings(struct db *db, const struct count_source *source);

/* Appends the source's readings within `span` to `readings`. Times are as stored, without the clock correction. */
void counts_load_readings(struct db *db, const struct count_source *source, struct time_span span,
                          struct readings *readings);

/* Stores sorted `readings`, and returns how many have a time that was not stored yet. Of two values for one time, the
 * higher is kept. The kind is known only after a log has been read, so if `source` differs from the active source only
 * in its kind, it is activated at `time_us`. */
size_t counts_add_readings(struct db *db, const struct count_source *source, const struct readings *readings,
                           int64_t time_us);
