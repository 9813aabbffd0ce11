/* Detects a wrong clock or time zone in the count log. Events occur in proportion to the flux, so the shift of the log
 * under which the event times are most likely is an estimate of its clock offset. docs/analysis.md has the method. */
#pragma once

#include "host/accounting/aggregates.h"

enum clock_offset_evidence : uint8_t {
    CLOCK_OFFSET_UNTESTED,      /* There are too few events, or the beam is too constant, to show an offset. */
    CLOCK_OFFSET_ABSENT,        /* The events follow the beam without a shift. */
    CLOCK_OFFSET_FROM_EVENTS,   /* The events follow the beam much more closely with the shift. */
    CLOCK_OFFSET_FROM_COVERAGE, /* The log does not cover the runs, but would with the shift. */
};

struct clock_offset {
    enum clock_offset_evidence evidence;
    int shift_minutes; /* To be added to the times of the count log. It is 0 if no offset was found. */
};

/* Runs in the caller's transaction. */
struct clock_offset clock_offset_estimate(struct db *db, const struct aggregates *aggregates);
