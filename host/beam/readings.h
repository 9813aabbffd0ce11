/* The raw readings of a beam monitor, and statistics that show what kind of values they are. Nothing here does I/O or
 * keeps state, so any thread may call it. */
#pragma once

#include "common/base/clock.h"

#include <stddef.h>

struct reading {
    int64_t time_us;
    double value;
};

/* What the values of a count log measure. */
enum reading_kind : uint8_t {
    READINGS_UNKNOWN,  /* not yet determined */
    READINGS_TOTAL,    /* a cumulative counter */
    READINGS_INTERVAL, /* the counts from this reading's time to the next one's */
    READINGS_RATE,     /* counts per second */
    READINGS_FLUX,     /* n/cm2/s, which needs no facility factor */
};
/* The spellings in options, campaign files and the database, indexed by enum reading_kind. Null-terminated. */
extern const char *const reading_kind_names[];

/* A growable array. Zero-initialize it; the owner frees `items`. */
struct readings {
    struct reading *items;
    size_t count;
};

/* Tests whether the times are strictly increasing. */
bool readings_are_sorted(const struct readings *readings);

/* Two readings with the same time and different values. */
struct reading_conflict {
    int64_t time_us;
    double kept_value, removed_value;
};

/* Sorts by time and keeps one reading per time: the highest, because a truncated row can only read too low. Returns the
 * number of removed readings whose value differed from the one kept. If there are any, sets `first_conflict` to the
 * earliest. */
size_t readings_sort(struct readings *readings, struct reading_conflict *first_conflict);

/* How the value changes between consecutive readings. */
struct readings_trend {
    size_t rise_count, fall_count;
    size_t dip_count;       /* falls by less than half, which a counter reset does not explain */
    bool is_minute_aligned; /* every time is a whole minute */
};

/* The functions below require sorted readings. */

struct readings_trend readings_compute_trend(const struct readings *readings);

/* Returns the median time between consecutive readings, or 0 if there are fewer than two. */
int64_t readings_get_median_spacing_us(const struct readings *readings);

/* Detects a cumulative counter that counts clock pulses instead of neutrons, which means that the wrong column was
 * chosen. Returns the clock's rate, or 0 if the counts vary as much as neutron counts do. */
double readings_detect_clock_rate_hz(const struct readings *readings);
