/* Corrects the times of runs from imported logs, together with those of their progress and events. Both functions work
 * within the caller's transaction. */
#pragma once

#include "host/store/db.h"

/* A log without timestamps gives only its run's busy time, so the run is first stored with that duration. This scales
 * every such run to its estimated real duration. A run that was working until the server's closing line lasted until
 * that line. Any other lasted its busy time divided by the workload's duty cycle, but not beyond its closing line. The
 * duty cycle comes from the runs of the first kind, so each import can change it. */
void log_timing_estimate_durations(struct db *db);

/* Sets the clock correction of a log set to `offset_us`, and shifts its runs by the change. */
void log_timing_set_clock_offset(struct db *db, int64_t set_id, int64_t offset_us);
