/* Computes the derived data of events: a tag for each event (the fluence and flux at its time, and whether it counts in
 * the rates), and the event counts and the densest SDC burst of each run in each time slice. */
#pragma once

#include "host/accounting/exposure.h"

/* A burst is at least MIN_BURST_EVENT_COUNT counted SDCs of one run within BURST_WINDOW_US. */
constexpr int64_t BURST_WINDOW_US = 10 * SECOND_US;
constexpr int MIN_BURST_EVENT_COUNT = 3;

/* Recomputes the tags of the events at or after `from_us`, and the counts and bursts from the slice that contains
 * `from_us` on. Runs in the caller's transaction. */
void event_tags_update(struct db *db, const struct board_fluence_list *boards, int64_t from_us);
