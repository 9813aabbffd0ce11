/* A curve is built in two passes over one array. The first pass converts readings to steps: each point's
 * `cumulative.counts` temporarily holds the counts since the previous point, or NaN if they are unknown. The second
 * pass, accumulate_steps, replaces the steps with running totals. */
#include "host/beam/curve.h"

#include "common/base/memory.h"
#include "common/statistics/median.h"

#include <math.h>
#include <string.h>

/* A longer step is a gap. */
static constexpr int64_t MAX_STEP_US = 60 * SECOND_US;
/* A step whose rate exceeds the beam-on rate by more than this factor is a spike. */
static constexpr double SPIKE_FACTOR = 100;

/* Appends an anomaly, or extends the previous one if it is adjacent and of the same kind. Resets are never merged,
 * because each is a separate occurrence. */
static void add_anomaly(struct curve *curve, enum curve_anomaly_kind kind, int64_t from_us, int64_t to_us)
{
    struct curve_anomaly *last = curve->anomaly_count ? &curve->anomalies[curve->anomaly_count - 1] : nullptr;
    if (last && last->kind == kind && kind != CURVE_RESET && last->span.to_us == from_us)
        last->span.to_us = to_us;
    else
        *APPEND(curve->anomalies, curve->anomaly_count) = (struct curve_anomaly){kind, {from_us, to_us}};
}

/* Appends a point with the `counts` since the previous point, or NaN if they are unknown. curve_build has allocated the
 * capacity. */
static void add_step(struct curve *curve, int64_t time_us, double counts)
{
    curve->points[curve->point_count++] = (struct curve_point){time_us, {.counts = counts}};
}

/* Tests whether a reading of a cumulative counter is inconsistent with both the last accepted value and the next
 * reading. A low value that repeats a few times, as when a monitor briefly writes zeros, counts as one reading. A fall
 * at the very end is an outlier until a later reading confirms it as a reset. */
static bool is_outlier(double previous_value, const struct reading *reading, const struct reading *end)
{
    constexpr int MAX_REPEAT_COUNT = 5;
    bool has_fallen = reading->value < previous_value;
    const struct reading *next = reading + 1;
    while (has_fallen && next + 1 < end && next - reading < MAX_REPEAT_COUNT && next->value == reading->value)
        next++;
    if (next == end)
        return has_fallen;
    bool are_neighbours_consistent = previous_value <= next->value;
    return are_neighbours_consistent && (has_fallen || reading->value > next->value);
}

/* A fall that is not an outlier is a reset, after which the counter has counted from zero. */
static void add_steps_from_totals(struct curve *curve, const struct reading *readings, size_t reading_count)
{
    const struct reading *previous = readings; /* the last one that was accepted */
    for (size_t i = 0; i < reading_count; i++) {
        const struct reading *reading = &readings[i];
        if (is_outlier(previous->value, reading, readings + reading_count)) {
            add_anomaly(curve, CURVE_DROPPED, reading->time_us, reading->time_us);
            continue;
        }
        bool was_reset = reading->value < previous->value;
        if (was_reset)
            add_anomaly(curve, CURVE_RESET, previous->time_us, reading->time_us);
        add_step(curve, reading->time_us, was_reset ? reading->value : reading->value - previous->value);
        previous = reading;
    }
}

/* Each reading covers the time until the next one. If rows are missing after it, it covers only the median spacing, and
 * the rest is a step of unknown counts. */
static void add_steps_from_intervals(struct curve *curve, const struct readings *readings)
{
    int64_t spacing_us = readings_get_median_spacing_us(readings);
    if (spacing_us == 0)
        return;
    int64_t max_spacing_us = spacing_us + spacing_us / 2;
    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->items[i], *next = reading + 1;
        bool is_next_adjacent = i + 1 < readings->count && next->time_us - reading->time_us <= max_spacing_us;
        if (curve->point_count == 0 || curve->points[curve->point_count - 1].time_us < reading->time_us)
            add_step(curve, reading->time_us, NAN);
        add_step(curve, is_next_adjacent ? next->time_us : reading->time_us + spacing_us, reading->value);
    }
}

/* Integrates rates by the trapezoidal rule. */
static void add_steps_from_rates(struct curve *curve, const struct reading *readings, size_t reading_count)
{
    for (size_t i = 0; i < reading_count; i++) {
        const struct reading *from = &readings[i > 0 ? i - 1 : 0], *to = &readings[i];
        double duration_s = (double)(to->time_us - from->time_us) / 1e6;
        add_step(curve, to->time_us, (from->value + to->value) / 2 * duration_s);
    }
}

/* Returns the counts per microsecond of the step that ends at point `index`, which must be above 0. It is 0 for a gap.
 */
static double get_step_rate(const struct curve *curve, size_t index)
{
    const struct curve_point *point = &curve->points[index];
    int64_t duration_us = point->time_us - point[-1].time_us;
    double counts = point->cumulative.counts;
    return counts > 0 && duration_us <= MAX_STEP_US ? counts / (double)duration_us : 0;
}

/* Returns the median of the step rates above `threshold_rate`, or 0 if there are none. Only sequences of at least
 * `min_sequence_length` consecutive such steps are included. */
static double compute_median_rate(const struct curve *curve, double threshold_rate, size_t min_sequence_length)
{
    double *rates = memory_allocate_zeroed(curve->point_count, sizeof *rates);
    size_t accepted_count = 0, sequence_length = 0;
    for (size_t i = 1; i < curve->point_count; i++) {
        double rate = get_step_rate(curve, i);
        if (rate > threshold_rate)
            rates[accepted_count + sequence_length++] = rate;
        bool does_sequence_continue = rate > threshold_rate && i + 1 < curve->point_count;
        if (does_sequence_continue)
            continue;
        if (sequence_length >= min_sequence_length)
            accepted_count += sequence_length;
        sequence_length = 0;
    }
    double median_rate = median_select(rates, accepted_count);
    free(rates);
    return median_rate;
}

/* Estimates the counts per microsecond while the beam is on. That is normally the median of the rising steps. If most
 * of those have only a few counts, their median is the background rate, and the beam consists of the steps that lie far
 * above it for longer than a spike lasts. */
static double estimate_beam_on_rate(const struct curve *curve)
{
    constexpr double MAX_BACKGROUND_COUNTS = 3;
    constexpr size_t MIN_BEAM_STEPS = 20;
    size_t rising_count = 0, background_count = 0;
    for (size_t i = 1; i < curve->point_count; i++) {
        double counts = curve->points[i].cumulative.counts;
        rising_count += counts > 0;
        background_count += counts > 0 && counts <= MAX_BACKGROUND_COUNTS;
    }
    double median_rate = compute_median_rate(curve, 0, 1);
    if (2 * background_count <= rising_count)
        return median_rate;
    return fmax(median_rate, compute_median_rate(curve, SPIKE_FACTOR * median_rate, MIN_BEAM_STEPS));
}

/* The first reading of a cumulative counter has no predecessor, so is_outlier cannot test it. If it is too low, as from
 * a monitor that starts by writing zeros, the first rise is much steeper than those that follow. The curve then starts
 * after that rise. A rise that is steep enough to be a spike is left for accumulate_steps to report. */
static void drop_low_first_readings(struct curve *curve, double beam_on_rate)
{
    constexpr double MAX_RATE_FACTOR = 3;
    constexpr double POISSON_MARGIN_COUNTS = 30;
    size_t rise_index = 1;
    while (rise_index < curve->point_count && curve->points[rise_index].cumulative.counts == 0)
        rise_index++;
    if (rise_index + 1 >= curve->point_count)
        return;

    const struct curve_point *rise = &curve->points[rise_index];
    double rate = get_step_rate(curve, rise_index);
    double expected_rate = fmax(beam_on_rate, get_step_rate(curve, rise_index + 1));
    double margin_rate = POISSON_MARGIN_COUNTS / (double)(rise->time_us - rise[-1].time_us);
    bool is_plausible = rate <= MAX_RATE_FACTOR * expected_rate + margin_rate;
    if (is_plausible || rate > SPIKE_FACTOR * beam_on_rate)
        return;

    add_anomaly(curve, CURVE_DROPPED, curve->points[0].time_us, rise[-1].time_us);
    curve->point_count -= rise_index;
    memmove(curve->points, rise, curve->point_count * sizeof *rise);
}

/* Replaces steps with running totals. Gaps, and steps above `max_rate` counts per microsecond, add nothing. */
static void accumulate_steps(struct curve *curve, double max_rate)
{
    struct beam_totals totals = {};
    for (size_t i = 0; i < curve->point_count; i++) {
        struct curve_point *point = &curve->points[i];
        int64_t duration_us = i > 0 ? point->time_us - point[-1].time_us : 0;
        double counts = i > 0 ? point->cumulative.counts : 0;
        if (duration_us > MAX_STEP_US || isnan(counts)) {
            add_anomaly(curve, CURVE_GAP, point->time_us - duration_us, point->time_us);
        } else if (counts > max_rate * (double)duration_us) {
            add_anomaly(curve, CURVE_SPIKE, point->time_us - duration_us, point->time_us);
        } else {
            totals.counts += counts;
            totals.known_us += (double)duration_us;
            totals.beam_on_us += counts > 0 ? (double)duration_us : 0;
        }
        point->cumulative = totals;
    }
}

struct curve curve_build(const struct readings *readings, enum reading_kind kind)
{
    /* An interval after missing rows needs a point at its start as well as at its end. */
    size_t max_point_count = readings->count * (kind == READINGS_INTERVAL ? 2 : 1);
    struct curve curve = {.points = memory_allocate_zeroed(max_point_count, sizeof *curve.points)};
    switch (kind) {
    case READINGS_TOTAL:
        add_steps_from_totals(&curve, readings->items, readings->count);
        break;
    case READINGS_INTERVAL:
        add_steps_from_intervals(&curve, readings);
        break;
    case READINGS_RATE:
    case READINGS_FLUX:
    case READINGS_UNKNOWN: /* a campaign without a count source, which has no readings */
        add_steps_from_rates(&curve, readings->items, readings->count);
        break;
    }
    double beam_on_rate = estimate_beam_on_rate(&curve);
    if (kind == READINGS_TOTAL)
        drop_low_first_readings(&curve, beam_on_rate);
    accumulate_steps(&curve, SPIKE_FACTOR * beam_on_rate);
    return curve;
}

void curve_free(struct curve *curve)
{
    free(curve->points);
    free(curve->anomalies);
    *curve = (struct curve){};
}

/* Readings are almost evenly spaced, so a few steps of interpolation search do most of the work. Bisection takes over
 * after those, which keeps the worst case logarithmic. */
size_t curve_find_point_index(const struct curve *curve, int64_t time_us)
{
    constexpr int INTERPOLATION_STEPS = 4;
    size_t low = 0, high = curve->point_count;
    for (int step = 0; low < high; step++) {
        int64_t first_us = curve->points[low].time_us, last_us = curve->points[high - 1].time_us;
        if (time_us <= first_us)
            return low;
        if (time_us > last_us)
            return high;
        double fraction =
            step < INTERPOLATION_STEPS ? (double)(time_us - first_us) / (double)(last_us - first_us) : 0.5;
        size_t middle = low + (size_t)(fraction * (double)(high - 1 - low));
        if (curve->points[middle].time_us < time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct beam_totals curve_get_totals_at(const struct curve *curve, int64_t time_us)
{
    size_t next_index = curve_find_point_index(curve, time_us);
    if (next_index == 0)
        return (struct beam_totals){};
    const struct curve_point *previous = &curve->points[next_index - 1], *next = previous + 1;
    struct beam_totals totals = previous->cumulative;
    bool is_beam_unknown = next_index == curve->point_count || next->cumulative.known_us == totals.known_us;
    if (is_beam_unknown)
        return totals;

    double elapsed_us = (double)(time_us - previous->time_us);
    double step_counts = next->cumulative.counts - totals.counts;
    totals.counts += step_counts * (elapsed_us / (double)(next->time_us - previous->time_us));
    totals.known_us += elapsed_us;
    totals.beam_on_us += step_counts > 0 ? elapsed_us : 0;
    return totals;
}

struct beam_totals curve_get_totals_between(const struct curve *curve, int64_t from_us, int64_t to_us)
{
    if (from_us >= to_us)
        return (struct beam_totals){};
    struct beam_totals from = curve_get_totals_at(curve, from_us), to = curve_get_totals_at(curve, to_us);
    return (struct beam_totals){
        .counts = to.counts - from.counts,
        .known_us = to.known_us - from.known_us,
        .beam_on_us = to.beam_on_us - from.beam_on_us,
    };
}

double curve_get_rate_at(const struct curve *curve, int64_t time_us)
{
    size_t next_index = curve_find_point_index(curve, time_us);
    if (next_index == 0 || next_index == curve->point_count)
        return NAN;
    const struct beam_totals *from = &curve->points[next_index - 1].cumulative;
    const struct beam_totals *to = &curve->points[next_index].cumulative;
    return to->known_us > from->known_us ? 1e6 * (to->counts - from->counts) / (to->known_us - from->known_us) : NAN;
}

static bool is_same_point(const struct curve_point *a, const struct curve_point *b)
{
    return a->time_us == b->time_us && a->cumulative.counts == b->cumulative.counts &&
           a->cumulative.known_us == b->cumulative.known_us;
}

int64_t curve_find_divergence_us(const struct curve *a, const struct curve *b)
{
    size_t shared_count = 0, max_shared_count = MIN(a->point_count, b->point_count);
    while (shared_count < max_shared_count && is_same_point(&a->points[shared_count], &b->points[shared_count]))
        shared_count++;
    if (shared_count == a->point_count && shared_count == b->point_count)
        return INT64_MAX;
    return shared_count > 0 ? a->points[shared_count - 1].time_us : 0;
}
