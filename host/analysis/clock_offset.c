#include "host/analysis/clock_offset.h"

#include "common/base/memory.h"
#include "host/store/audit_queries.h"

/* Time zones differ by multiples of 15 minutes, up to 26 hours. A clock that was set wrongly is off by minutes, so
 * small shifts are tried at every minute. */
static constexpr int MAX_SHIFT_MINUTES = 26 * 60;
static constexpr int TIMEZONE_STEP_MINUTES = 15;
static constexpr int MAX_CLOCK_ERROR_MINUTES = 30;
/* The shifts that are tried if the log does not cover the runs: the offsets of time zones from UTC. */
static constexpr int COVERAGE_STEP_MINUTES = 30;
static constexpr int MAX_UTC_OFFSET_MINUTES = 14 * 60;

/* A sample of this size reveals any offset that would affect a rate. Only the last year of a campaign is used. */
static constexpr int MAX_SAMPLED_RUNS = 1500;
static constexpr int MAX_SAMPLED_EVENTS = 3000;
static constexpr int64_t MAX_SAMPLED_DURATION_US = 366 * DAY_US;

/* Thresholds on differences of log-likelihood. The first is ln(300 * 1000): with about 300 shifts tried, it limits the
 * probability of a false warning to 1 in 1,000. */
static constexpr double MIN_GAIN_OVER_NO_SHIFT = 12.6;
static constexpr double MIN_GAIN_OVER_CONSTANT_BEAM = 5;
static constexpr double MIN_GAIN_OVER_SIMPLER_SHIFT = 3;

/* The event rate with the beam off, relative to that at the mean flux. Such events are rare but do occur, and with a
 * rate of 0 a single one would rule out the correct shift. */
static constexpr double BACKGROUND_RATE = 0.02;

struct beam_minute {
    double rate;     /* The expected event rate, relative to that at the mean flux. */
    double log_rate; /* Precomputed, because every shift needs it. */
    /* Sums over all earlier minutes, so that the sum over a run needs only two lookups. */
    double cumulative_rate, cumulative_known_count;
    bool is_known;
};

/* Times are in minutes since the start of the timeline. */
struct sampled_run {
    double from_minute, to_minute;
    size_t series_index;
};

/* The beam, and a sample of the runs and events. The timeline extends MAX_SHIFT_MINUTES beyond the runs at both ends,
 * so that every shifted index is valid. */
struct timeline {
    int64_t start_us;
    struct beam_minute *minutes; /* Has one extra element, for the cumulative sums at the end. */
    size_t minute_count;
    struct sampled_run *runs;
    size_t run_count;
    int *event_minutes;
    size_t event_count;

    size_t series_count;
    double *series_event_counts;
    double *series_exposures; /* Scratch space of compute_log_likelihood. */
};

struct beam_loader {
    struct timeline *timeline;
    double count_rate_sum, known_minute_count;
};

static void add_beam_minute(void *context, int64_t minute_us, double counts_per_s)
{
    struct beam_loader *loader = context;
    int64_t index = (minute_us - loader->timeline->start_us) / MINUTE_US;
    loader->timeline->minutes[index] = (struct beam_minute){.rate = counts_per_s, .is_known = true};
    loader->count_rate_sum += counts_per_s;
    loader->known_minute_count++;
}

/* Fills in `minutes`. A minute with an unknown beam gets the mean rate, which favors no shift. Returns false if the
 * monitor counted nothing. */
static bool load_beam(struct timeline *timeline, struct db *db)
{
    struct beam_loader loader = {.timeline = timeline};
    struct time_span span = {timeline->start_us, timeline->start_us + (int64_t)timeline->minute_count * MINUTE_US};
    audit_queries_scan_beam_minutes(db, span, add_beam_minute, &loader);
    if (loader.count_rate_sum <= 0)
        return false;

    for (size_t i = 0; i < timeline->minute_count; i++) {
        struct beam_minute *minute = &timeline->minutes[i], *next = &timeline->minutes[i + 1];
        double relative_flux = minute->is_known ? minute->rate * loader.known_minute_count / loader.count_rate_sum : 1;
        minute->rate = BACKGROUND_RATE + relative_flux;
        minute->log_rate = log(minute->rate);
        next->cumulative_rate = minute->cumulative_rate + minute->rate;
        next->cumulative_known_count = minute->cumulative_known_count + minute->is_known;
    }
    return true;
}

static void add_sampled_event(void *context, int64_t time_us)
{
    struct timeline *timeline = context;
    *APPEND(timeline->event_minutes, timeline->event_count) = (int)((time_us - timeline->start_us) / MINUTE_US);
}

/* Returns the stride that samples at most `max_count` of `total_count` items. It is odd, so that it does not select
 * only one of two boards or workloads that alternate. */
static int64_t compute_stride(int64_t total_count, int64_t max_count)
{
    return howmany(total_count, max_count) | 1;
}

/* Adds evenly spaced samples of the runs, and of the events of those runs, to the timeline. */
static void sample_runs_and_events(struct timeline *timeline, struct db *db, const struct aggregates *aggregates)
{
    int64_t run_stride = compute_stride((int64_t)aggregates->run_count, MAX_SAMPLED_RUNS);
    int64_t event_stride = compute_stride(audit_queries_get_max_event_id(db) / run_stride, MAX_SAMPLED_EVENTS);
    int64_t earliest_start_us = timeline->start_us + MAX_SHIFT_MINUTES * MINUTE_US;
    for (size_t i = 0; i < aggregates->run_count; i += run_stride) {
        const struct aggregated_run *run = &aggregates->runs[i];
        if (run->span.from_us < earliest_start_us || run->span.to_us <= run->span.from_us)
            continue;
        *APPEND(timeline->runs, timeline->run_count) = (struct sampled_run){
            .from_minute = (double)(run->span.from_us - timeline->start_us) / MINUTE_US,
            .to_minute = (double)(run->span.to_us - timeline->start_us) / MINUTE_US,
            .series_index = run->series_index,
        };
        size_t previous_event_count = timeline->event_count;
        audit_queries_sample_events(db, run->id, run->span, event_stride, add_sampled_event, timeline);
        timeline->series_event_counts[run->series_index] += (double)(timeline->event_count - previous_event_count);
    }
}

/* Returns the integral of the rate from the start of the timeline to a fractional minute. */
static double integrate_rate_until(const struct timeline *timeline, double end_minute)
{
    size_t index = (size_t)end_minute;
    const struct beam_minute *minute = &timeline->minutes[index];
    return minute->cumulative_rate + minute->rate * (end_minute - (double)index);
}

/* Subtracts (event count) * ln(exposure) of each series from `log_likelihood`, and resets the exposures to 0. */
static double subtract_exposure_terms(const struct timeline *timeline, double log_likelihood)
{
    for (size_t i = 0; i < timeline->series_count; i++) {
        if (timeline->series_event_counts[i] > 0)
            log_likelihood -= timeline->series_event_counts[i] * log(timeline->series_exposures[i]);
        timeline->series_exposures[i] = 0;
    }
    return log_likelihood;
}

/* Returns the log-likelihood of the event times if the count log is shifted. Given the number of events of a series,
 * each event falls at time t with density rate(t) / exposure, where the exposure is the integral of the rate over the
 * runs of the series. The unknown cross section of each series therefore cancels. */
static double compute_log_likelihood(const struct timeline *timeline, int shift_minutes)
{
    double log_rate_sum = 0;
    for (size_t i = 0; i < timeline->event_count; i++)
        log_rate_sum += timeline->minutes[timeline->event_minutes[i] - shift_minutes].log_rate;
    for (size_t i = 0; i < timeline->run_count; i++) {
        const struct sampled_run *run = &timeline->runs[i];
        timeline->series_exposures[run->series_index] +=
            integrate_rate_until(timeline, run->to_minute - shift_minutes) -
            integrate_rate_until(timeline, run->from_minute - shift_minutes);
    }
    return subtract_exposure_terms(timeline, log_rate_sum);
}

/* Returns the log-likelihood of the event times for a rate that is always 1, which is the hypothesis that the events do
 * not depend on the beam. */
static double compute_constant_beam_log_likelihood(const struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->run_count; i++) {
        const struct sampled_run *run = &timeline->runs[i];
        timeline->series_exposures[run->series_index] += run->to_minute - run->from_minute;
    }
    return subtract_exposure_terms(timeline, 0);
}

/* Returns the fraction of the sampled run time that the shifted count log covers. */
static double compute_coverage(const struct timeline *timeline, int shift_minutes)
{
    double known_minutes = 0, total_minutes = 0;
    for (size_t i = 0; i < timeline->run_count; i++) {
        int first = (int)timeline->runs[i].from_minute - shift_minutes;
        int end = (int)timeline->runs[i].to_minute + 1 - shift_minutes;
        known_minutes +=
            timeline->minutes[end].cumulative_known_count - timeline->minutes[first].cumulative_known_count;
        total_minutes += end - first;
    }
    return known_minutes / total_minutes;
}

struct scored_shift {
    int shift_minutes;
    double score; /* The log-likelihood, less any penalty. */
};

/* Replaces `best` if this shift scores higher. A wrong time zone is the more common mistake, so a shift that is not a
 * difference between time zones is penalized. */
static void consider_shift(const struct timeline *timeline, struct scored_shift *best, int shift_minutes)
{
    double penalty = shift_minutes % TIMEZONE_STEP_MINUTES == 0 ? 0 : MIN_GAIN_OVER_SIMPLER_SHIFT;
    double score = compute_log_likelihood(timeline, shift_minutes) - penalty;
    /* The margin keeps the smaller shift if the scores differ only by rounding. */
    if (score > best->score + 1e-6)
        *best = (struct scored_shift){shift_minutes, score};
}

/* Searches on a coarse grid in order of increasing magnitude, and then at every minute around the best point. */
static struct scored_shift find_most_likely_shift(const struct timeline *timeline, double unshifted_score)
{
    struct scored_shift best = {0, unshifted_score};
    int magnitude = 1;
    while (magnitude <= MAX_SHIFT_MINUTES - TIMEZONE_STEP_MINUTES) {
        consider_shift(timeline, &best, magnitude);
        consider_shift(timeline, &best, -magnitude);
        magnitude += magnitude < MAX_CLOCK_ERROR_MINUTES ? 1 : TIMEZONE_STEP_MINUTES;
    }
    int center = best.shift_minutes;
    for (int shift = center - TIMEZONE_STEP_MINUTES + 1; shift < center + TIMEZONE_STEP_MINUTES; shift++)
        consider_shift(timeline, &best, shift);
    return best;
}

/* If the count log covers less than half of the run time, returns a shift with which it covers over 90%. Otherwise, or
 * if there is none, returns 0. The smallest such shift is preferred, unless a larger one is clearly more likely. */
static int find_covering_shift(const struct timeline *timeline)
{
    if (compute_coverage(timeline, 0) >= 0.5)
        return 0;
    struct scored_shift best = {0, -INFINITY};
    for (int magnitude = COVERAGE_STEP_MINUTES; magnitude <= MAX_UTC_OFFSET_MINUTES;
         magnitude += COVERAGE_STEP_MINUTES) {
        for (int sign = -1; sign <= 1; sign += 2) {
            int shift = sign * magnitude;
            if (compute_coverage(timeline, shift) <= 0.9)
                continue;
            double score = compute_log_likelihood(timeline, shift);
            if (best.shift_minutes == 0 || score > best.score + MIN_GAIN_OVER_SIMPLER_SHIFT)
                best = (struct scored_shift){shift, score};
        }
    }
    return best.shift_minutes;
}

/* Returns the shift of the count log that the event times support, or else one that makes the log cover the runs. If
 * there is neither, the shift is 0, and the evidence states whether the events could have revealed an offset. */
static struct clock_offset evaluate_shifts(const struct timeline *timeline)
{
    double unshifted_score = compute_log_likelihood(timeline, 0);
    double min_informative_score = compute_constant_beam_log_likelihood(timeline) + MIN_GAIN_OVER_CONSTANT_BEAM;
    struct scored_shift best = find_most_likely_shift(timeline, unshifted_score);
    if (best.score > unshifted_score + MIN_GAIN_OVER_NO_SHIFT && best.score > min_informative_score)
        return (struct clock_offset){CLOCK_OFFSET_FROM_EVENTS, best.shift_minutes};

    int covering_shift = find_covering_shift(timeline);
    if (covering_shift != 0)
        return (struct clock_offset){CLOCK_OFFSET_FROM_COVERAGE, covering_shift};
    return (struct clock_offset){unshifted_score > min_informative_score ? CLOCK_OFFSET_ABSENT : CLOCK_OFFSET_UNTESTED,
                                 0};
}

struct clock_offset clock_offset_estimate(struct db *db, const struct aggregates *aggregates)
{
    struct clock_offset offset = {.evidence = CLOCK_OFFSET_UNTESTED};
    struct time_span span = aggregates_get_span(aggregates, TIME_SPAN_ALL);
    if (span.to_us <= span.from_us)
        return offset;

    int64_t first_minute = MAX(span.from_us, span.to_us - MAX_SAMPLED_DURATION_US) / MINUTE_US - MAX_SHIFT_MINUTES;
    int64_t end_minute = span.to_us / MINUTE_US + MAX_SHIFT_MINUTES + 2;
    size_t minute_count = end_minute - first_minute;
    struct timeline timeline = {
        .start_us = first_minute * MINUTE_US,
        .minutes = memory_allocate_zeroed(minute_count + 1, sizeof(struct beam_minute)),
        .minute_count = minute_count,
        .series_count = aggregates->series_count,
        .series_event_counts = memory_allocate_zeroed(aggregates->series_count, sizeof(double)),
        .series_exposures = memory_allocate_zeroed(aggregates->series_count, sizeof(double)),
    };
    if (load_beam(&timeline, db))
        sample_runs_and_events(&timeline, db, aggregates);
    if (timeline.run_count > 0)
        offset = evaluate_shifts(&timeline);

    free(timeline.minutes);
    free(timeline.runs);
    free(timeline.event_minutes);
    free(timeline.series_event_counts);
    free(timeline.series_exposures);
    return offset;
}
