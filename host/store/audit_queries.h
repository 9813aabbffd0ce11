/* Reads the monitor counts and the event times that the audit compares.
 * Every function runs in the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

/* Returns the start of the latest minute in which the monitor counted anything, or 0 if there is none. */
int64_t audit_queries_get_last_beam_minute_us(struct db *db);
/* Calls `on_minute` for each minute that starts within `span` and that monitor readings cover at least in part. */
void audit_queries_scan_beam_minutes(struct db *db, struct time_span span,
                                     void (*on_minute)(void *context, int64_t minute_us, double counts_per_s),
                                     void *context);

/* Returns the highest event id, or 1 if there are no events. It is a cheap estimate of the number of events. */
int64_t audit_queries_get_max_event_id(struct db *db);
/* Calls `on_event` for each event of the run whose id is a multiple of `id_stride` and whose time is within `span`,
 * including both ends. It skips events that an operator excluded or that are excluded regardless of the beam, but not
 * those with the beam off or unknown, since a wrong clock would produce them. */
void audit_queries_sample_events(struct db *db, int64_t run_id, struct time_span span, int64_t id_stride,
                                 void (*on_event)(void *context, int64_t time_us), void *context);
