#include "host/accounting/beam_history.h"

#include "common/base/memory.h"
#include "host/store/fluence_queries.h"

#include <string.h>

/* Extends the nominal curve, which integrates the flux that an operator entered, by a span of constant `flux` in
 * n/cm2/s. A flux of 0 means that the beam is known to be off. Spans must be appended in time order; an empty one is
 * ignored. */
static void append_nominal_span(struct curve *nominal, int64_t from_us, int64_t to_us, double flux)
{
    if (from_us >= to_us)
        return;
    struct beam_totals totals = {};
    bool continues_previous_span = false;
    if (nominal->point_count > 0) {
        const struct curve_point *last = &nominal->points[nominal->point_count - 1];
        totals = last->cumulative;
        continues_previous_span = last->time_us >= from_us;
    }
    /* The span needs a point at its start. Its totals are unchanged, which marks any preceding gap as unknown. */
    if (!continues_previous_span)
        *APPEND(nominal->points, nominal->point_count) = (struct curve_point){from_us, totals};

    double duration_us = (double)(to_us - from_us);
    totals.fluence += flux * (duration_us / 1e6);
    totals.known_us += duration_us;
    if (flux > 0)
        totals.beam_on_us += duration_us;
    *APPEND(nominal->points, nominal->point_count) = (struct curve_point){to_us, totals};
}

/* Adds to the nominal curve the parts of `span` that no monitor reading covers. `flux` is the value that an operator
 * entered for the span, in n/cm2/s. `context` is the struct beam_history. */
static void on_nominal_span(void *context, struct time_span span, double flux)
{
    struct beam_history *beam = context;
    const struct curve_point *points = beam->monitor.points;
    size_t first_index = curve_find_point_index(&beam->monitor, span.from_us);
    for (size_t i = MAX(first_index, 1); i < beam->monitor.point_count && points[i - 1].time_us < span.to_us; i++) {
        bool is_monitored = points[i].cumulative.known_us > points[i - 1].cumulative.known_us;
        if (is_monitored) {
            append_nominal_span(&beam->nominal, span.from_us, points[i - 1].time_us, flux);
            span.from_us = points[i].time_us;
        }
    }
    append_nominal_span(&beam->nominal, span.from_us, span.to_us, flux);
}

static bool is_same_source(const struct count_source *a, const struct count_source *b)
{
    return a->id == b->id && a->offset_us == b->offset_us && a->kind == b->kind;
}

/* Returns true if the readings from `first_index` on are equal to `tail`. */
static bool has_same_tail(const struct readings *readings, size_t first_index, const struct readings *tail)
{
    if (first_index + tail->count != readings->count)
        return false;
    return tail->count == 0 ||
           memcmp(readings->items + first_index, tail->items, tail->count * sizeof *tail->items) == 0;
}

/* Replaces the readings from `first_index` on with `tail`, and takes ownership of its array. */
static void replace_tail(struct readings *readings, size_t first_index, struct readings tail)
{
    if (first_index == 0) {
        free(readings->items);
        *readings = tail;
        return;
    }
    readings->count = first_index;
    for (size_t i = 0; i < tail.count; i++)
        *APPEND(readings->items, readings->count) = tail.items[i];
    free(tail.items);
}

/* Reloads the cached readings at or after `from_us`, or all if the source changed. Returns true if they differ. */
static bool reload_readings(struct beam_history *beam, struct db *db, int64_t from_us)
{
    struct count_source source = counts_get_active_source(db);
    bool has_source_changed = !is_same_source(&source, &beam->source);
    beam->source = source;
    size_t kept_count = beam->readings.count;
    if (has_source_changed) {
        kept_count = 0;
        from_us = 0;
    }
    while (kept_count > 0 && beam->readings.items[kept_count - 1].time_us >= from_us + source.offset_us)
        kept_count--;

    struct readings loaded = {};
    int64_t earliest_us = beam->since_us - MAX(source.offset_us, 0);
    counts_load_readings(db, &source, (struct time_span){MAX(from_us, earliest_us), CLOCK_NEVER_US}, &loaded);
    for (size_t i = 0; i < loaded.count; i++)
        loaded.items[i].time_us += source.offset_us;

    bool has_changed = has_source_changed || !has_same_tail(&beam->readings, kept_count, &loaded);
    replace_tail(&beam->readings, kept_count, loaded);
    return has_changed;
}

int64_t beam_history_load(struct beam_history *beam, struct db *db, int64_t from_us)
{
    int64_t unchanged_until_us = INT64_MAX;
    if (reload_readings(beam, db, from_us)) {
        /* A new reading can show that an earlier one was an outlier, so the whole curve is rebuilt and compared. */
        struct curve curve = curve_build(&beam->readings, beam->source.kind);
        unchanged_until_us = curve_find_divergence_us(&beam->monitor, &curve);
        curve_free(&beam->monitor);
        beam->monitor = curve;
    }
    curve_free(&beam->nominal);
    fluence_queries_scan_nominal_spans(db, on_nominal_span, beam);
    return unchanged_until_us;
}

void beam_history_close(struct beam_history *beam)
{
    free(beam->readings.items);
    curve_free(&beam->monitor);
    curve_free(&beam->nominal);
}
