/* The beam curve: cumulative monitor counts as a piecewise linear function of time, built from raw readings by the
 * rules in docs/accounting.md. A curve owns its arrays. Any number of threads may query one that is not changing. */
#pragma once

#include "host/beam/readings.h"

/* Totals over a time span. Only time in which the beam is known contributes. */
struct beam_totals {
    /* One value, with a name for each unit that a curve can have. Code that serves both units uses `counts`. */
    union {
        double counts;  /* monitor counts */
        double fluence; /* in n/cm2, if the curve integrates a flux */
    };
    double known_us;   /* time that valid readings cover */
    double beam_on_us; /* the part of `known_us` in which the counter was rising, or the flux was above 0 */
};

struct curve_point {
    int64_t time_us;
    struct beam_totals cumulative; /* from the curve's first point to this one */
};

enum curve_anomaly_kind : uint8_t {
    CURVE_RESET,   /* the counter restarted from zero */
    CURVE_GAP,     /* readings are missing, so the beam is unknown */
    CURVE_SPIKE,   /* the rate is implausibly high, so the beam is unknown */
    CURVE_DROPPED, /* an outlier was discarded */
};

/* A span in which the readings could not be used as they were. */
struct curve_anomaly {
    enum curve_anomaly_kind kind;
    struct time_span span;
};

/* A zero-initialized curve is valid, and has an unknown beam at all times. */
struct curve {
    struct curve_point *points; /* in strictly increasing order of time */
    size_t point_count;
    struct curve_anomaly *anomalies;
    size_t anomaly_count;
};

/* Builds the curve of sorted `readings`. The caller calls curve_free. */
[[nodiscard]] struct curve curve_build(const struct readings *readings, enum reading_kind kind);
/* Frees the arrays and leaves an empty curve. */
void curve_free(struct curve *curve);

/* Returns the index of the first point at or after `time_us`, or `point_count` if there is none. */
size_t curve_find_point_index(const struct curve *curve, int64_t time_us);
/* Returns the totals from the start of the curve to `time_us`, interpolated linearly between points. */
struct beam_totals curve_get_totals_at(const struct curve *curve, int64_t time_us);
/* Returns the totals from `from_us` to `to_us`, which are zero for an empty span. */
struct beam_totals curve_get_totals_between(const struct curve *curve, int64_t from_us, int64_t to_us);
/* Returns the counts per second just before `time_us`, or NaN if the beam is unknown there. */
double curve_get_rate_at(const struct curve *curve, int64_t time_us);
/* Returns the time up to which two curves are identical: INT64_MAX if they are equal, and 0 if they share no point. */
int64_t curve_find_divergence_us(const struct curve *a, const struct curve *b);
