/* The row that records how current the derived tables are (the SQL table `ledger`), and the derived table
 * `beam_minutes`. Every function but derived_state_enlarge_cache runs in the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

struct derived_state {
    int64_t revision; /* Incremented by each update of the derived tables. It is 0 before the first. */
    bool is_stale;    /* Triggers set this whenever a source table changes. */
    int64_t stale_from_us;
};

struct derived_state derived_state_load(struct db *db);
/* Marks the derived tables as current. `beam_until_us` is the end of the time that the monitor covers, or 0 if there
 * are no readings, and `counts_per_s` is the count rate at that time, or NaN. */
void derived_state_mark_current(struct db *db, int64_t revision, int64_t beam_until_us, double counts_per_s);
/* Gives the connection a 128 MiB page cache and memory-maps up to 4 GiB of the file. */
void derived_state_enlarge_cache(struct db *db);

/* Deletes the rows of the minutes that start at or after `from_us`. */
void derived_state_delete_beam_minutes(struct db *db, int64_t from_us);
/* Records the monitor counts of one minute, of which `known_s` seconds are covered by readings. */
void derived_state_add_beam_minute(struct db *db, int64_t minute_us, double counts, double known_s);
