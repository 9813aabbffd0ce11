/* The beam of a campaign over time, loaded from the database: the curve of the monitor, and the nominal flux that an
 * operator entered for times without monitor readings. A history belongs to one thread. */
#pragma once

#include "host/beam/curve.h"
#include "host/store/counts.h"

/* Zero-initialize it before the first load, and release it with beam_history_close. It caches the readings, so that a
 * later load fetches only those that changed. */
struct beam_history {
    int64_t since_us; /* The caller may set this before the first load, to skip earlier readings. */
    struct count_source source;
    struct readings readings; /* With the clock offset of the source applied. */
    struct curve monitor;     /* In the units of the source. */
    struct curve nominal;     /* In n/cm2 at the facility's reference point. */
};

/* Reloads the readings at or after `from_us`, which is a time of the count log without its clock offset, and rebuilds
 * both curves. Returns the time until which the monitor curve is unchanged, or INT64_MAX if all of it is. Runs in the
 * caller's transaction. */
int64_t beam_history_load(struct beam_history *beam, struct db *db, int64_t from_us);
void beam_history_close(struct beam_history *beam);
