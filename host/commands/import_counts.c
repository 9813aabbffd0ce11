/* `beamrig import counts`: stores the readings of count logs, and summarizes their anomalies. All files are parsed
 * before the database is modified, so a failed import changes nothing. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/analysis/audit.h"
#include "host/beam/curve.h"
#include "host/commands/database_access.h"
#include "host/commands/importers.h"
#include "host/import/count_log.h"
#include "host/store/journal.h"

#include <string.h>

struct count_import {
    const struct import_request *request;
    struct count_batch batch; /* finalized, with at least one reading */
    struct count_source source;
};

/* What storing the batch did. */
struct import_outcome {
    size_t added_count;
    size_t conflict_count;   /* within the batch, and between it and the stored readings */
    int64_t clock_offset_us; /* of the source */
};

static const struct {
    const char *json_key, *description;
    bool has_duration; /* otherwise only its end is of interest */
} anomaly_kinds[] = {
    [CURVE_RESET] = {"resets", "Counter resets", false},
    [CURVE_GAP] = {"gaps", "Gaps, in which the beam is unknown", true},
    [CURVE_SPIKE] = {"spikes", "Rates over 100 times the median, where the beam is unknown", true},
    [CURVE_DROPPED] = {"dropped", "Outliers, which are dropped", false},
};

/* Adds the array of the curve's anomalies of one kind to `summary`, and a note with the first few to `notes`. */
static void summarize_anomalies(json_t *summary, json_t *notes, const struct curve *curve, enum curve_anomaly_kind kind,
                                int64_t clock_offset_us)
{
    constexpr size_t MAX_EXAMPLE_COUNT = 5;
    json_t *spans = json_array();
    char examples[600] = "";
    for (size_t i = 0; i < curve->anomaly_count; i++) {
        const struct curve_anomaly *anomaly = &curve->anomalies[i];
        if (anomaly->kind != kind)
            continue;
        struct clock_text from = clock_format_utc(anomaly->span.from_us + clock_offset_us);
        struct clock_text to = clock_format_utc(anomaly->span.to_us + clock_offset_us);
        json_array_append_new(spans, JSON_OBJECT({"from", json_from_text(from.text)}, {"to", json_from_text(to.text)}));
        if (json_array_size(spans) > MAX_EXAMPLE_COUNT)
            continue;
        const char *separator = examples[0] ? "; " : "";
        if (anomaly_kinds[kind].has_duration)
            text_append(examples, sizeof examples, "%s%s to %s", separator, from.text, to.text);
        else
            text_append(examples, sizeof examples, "%s%s", separator, to.text);
    }
    size_t count = json_array_size(spans);
    if (count > 0)
        json_array_append_new(notes, json_from_format("%s (%zu): %s%s.", anomaly_kinds[kind].description, count,
                                                      examples, count > MAX_EXAMPLE_COUNT ? "; --json lists all" : ""));
    json_object_set_new(summary, anomaly_kinds[kind].json_key, spans);
}

/* Appends notes on the clock offset, skipped lines, a pulse counter and conflicting rows. `clock_rate_hz` is the
 * constant rate of a counter that counts pulses instead of neutrons, or 0 for a neutron counter. */
static void add_warnings(json_t *notes, const struct count_batch *batch, const struct import_outcome *outcome,
                         double clock_rate_hz)
{
    if (outcome->clock_offset_us)
        json_array_append_new(notes,
                              json_from_format("These times include the clock offset of %s.",
                                               text_format_duration((double)outcome->clock_offset_us / 1e6).text));
    if (batch->skipped_line_count > 0)
        json_array_append_new(notes, json_from_format("%zu invalid lines were skipped. The first is %s.",
                                                      batch->skipped_line_count, batch->first_skip_reason.message));
    if (clock_rate_hz > 0)
        json_array_append_new(notes, json_from_format("WARNING: " AUDIT_PULSE_COUNTER_FORMAT, clock_rate_hz));
    if (outcome->conflict_count > 0)
        json_array_append_new(
            notes, json_from_format("WARNING: %zu rows repeat a timestamp with a different value; the higher "
                                    "value is kept. To correct counts, import all of them again with "
                                    "--replace.",
                                    outcome->conflict_count));
}

static json_t *format_summary(const struct count_batch *batch, const struct import_outcome *outcome)
{
    static const char *const kind_descriptions[] = {
        [READINGS_TOTAL] = "a running total",
        [READINGS_INTERVAL] = "the counts from each time to the next",
        [READINGS_RATE] = "counts per second",
        [READINGS_FLUX] = "flux in n/cm2/s",
    };
    const struct readings *readings = &batch->readings;
    struct clock_text from = clock_format_utc(readings->items[0].time_us + outcome->clock_offset_us);
    struct clock_text to = clock_format_utc(readings->items[readings->count - 1].time_us + outcome->clock_offset_us);
    double clock_rate_hz = batch->kind == READINGS_TOTAL ? readings_detect_clock_rate_hz(readings) : 0;

    json_t *notes = json_array();
    json_array_append_new(notes, json_from_format("%zu readings, %zu of them new, from %s to %s.", readings->count,
                                                  outcome->added_count, from.text, to.text));
    json_array_append_new(notes,
                          json_from_format("Read %s as %s.", batch->format_name, kind_descriptions[batch->kind]));
    json_t *summary = JSON_OBJECT(
        {"readings", json_integer((json_int_t)readings->count)},
        {"new", json_integer((json_int_t)outcome->added_count)}, {"from", json_from_text(from.text)},
        {"to", json_from_text(to.text)}, {"values", json_from_text(reading_kind_names[batch->kind])},
        {"skipped_lines", json_integer((json_int_t)batch->skipped_line_count)},
        {"first_skipped", json_from_text(batch->skipped_line_count > 0 ? batch->first_skip_reason.message : nullptr)},
        {"pulse_hz", clock_rate_hz > 0 ? json_real(clock_rate_hz) : json_null()}, {"notes", notes});

    struct curve curve = curve_build(readings, batch->kind);
    for (size_t kind = 0; kind < COUNT_OF(anomaly_kinds); kind++)
        summarize_anomalies(summary, notes, &curve, (enum curve_anomaly_kind)kind, outcome->clock_offset_us);
    curve_free(&curve);
    /* `disputed` is the number of rows that repeat a timestamp with a different value. */
    json_object_set_new(summary, "disputed", json_integer((json_int_t)outcome->conflict_count));
    add_warnings(notes, batch, outcome, clock_rate_hz);
    return summary;
}

#define REPLACE_ADVICE "; if the earlier import was wrong, import all of the counts again with --replace"

/* Fails unless `source` interprets count logs as the campaign's active source does. */
static bool check_source_is_active(struct db *db, const struct count_source *source, struct error *err)
{
    struct count_source active = counts_get_active_source(db);
    if (!active.id)
        return true;
    if (strcasecmp(active.timezone, source->timezone) != 0)
        return fail(err, "this campaign's counts are in the time zone %s, not %s" REPLACE_ADVICE, active.timezone,
                    source->timezone);
    if (strcasecmp(active.column, source->column) != 0)
        return fail(err, "this campaign's counts are from column '%s', not '%s'" REPLACE_ADVICE,
                    active.column[0] ? active.column : "(default)", source->column[0] ? source->column : "(default)");
    if (active.kind != source->kind && counts_has_readings(db, &active))
        return fail(err, "this campaign's counts are of the kind '%s' (--values), not '%s'" REPLACE_ADVICE,
                    reading_kind_names[active.kind], reading_kind_names[source->kind]);
    return true;
}

/* Checks that the batch and the stored readings of the same time span together are still a valid log. Two different
 * counters, merged by time, would look like one that is reset all the time. Sets `conflict_count` to the number of
 * readings whose time is stored with another value. */
static bool check_consistent_with_stored(struct db *db, const struct count_batch *batch, size_t *conflict_count,
                                         struct error *err)
{
    const struct readings *readings = &batch->readings;
    struct count_source active = counts_get_active_source(db);
    struct time_span span = {readings->items[0].time_us, readings->items[readings->count - 1].time_us + 1};
    struct count_batch merged = {.kind = batch->kind};
    counts_load_readings(db, &active, span, &merged.readings);
    *conflict_count = 0;
    if (merged.readings.count == 0)
        return true;

    for (size_t i = 0; i < readings->count; i++)
        *APPEND(merged.readings.items, merged.readings.count) = readings->items[i];
    bool is_consistent = count_batch_finalize(&merged, &(struct count_options){}, batch->kind, err);
    *conflict_count = merged.conflict_count;
    free(merged.readings.items);
    return is_consistent ||
           fail(err, "these counts contradict those stored from %s to %s, so none were added" REPLACE_ADVICE,
                clock_format_utc(span.from_us).text, clock_format_utc(span.to_us).text);
}

/* Stores the parsed readings under their source (time zone, column and kind), which becomes the campaign's active one.
 * `context` is a struct count_import. Returns the summary, or nullptr if the readings contradict the stored ones. */
static json_t *store_batch(struct db *db, void *context, struct error *err)
{
    const struct count_import *import = context;
    const struct import_request *request = import->request;
    if (request->replace)
        counts_discard_readings(db, &import->source);
    else if (!request->correct_timezone && !check_source_is_active(db, &import->source, err))
        return nullptr;
    counts_activate_source(db, &import->source, clock_get_utc_us());

    struct import_outcome outcome = {};
    if (!check_consistent_with_stored(db, &import->batch, &outcome.conflict_count, err))
        return nullptr;
    outcome.conflict_count += import->batch.conflict_count;
    outcome.added_count = counts_add_readings(db, &import->source, &import->batch.readings, clock_get_utc_us());
    outcome.clock_offset_us = counts_get_active_source(db).offset_us;
    if (outcome.added_count > 0)
        journal_table_add_command(db, JOURNAL_KIND_IMPORT, "%zu readings from %s%s", outcome.added_count,
                                  request->paths.values[0], request->paths.count > 1 ? " and others" : "");
    return format_summary(&import->batch, &outcome);
}

static bool read_batch(const struct import_request *request, const struct campaign_summary *campaign,
                       struct count_batch *batch, struct error *err)
{
    const struct count_options options = {
        .column = request->column,
        .kind = request->reading_kind,
        .date_order = request->date_order,
        .has_timezone = request->timezone_name != nullptr,
        .expected_span = campaign->span,
    };
    for (int i = 0; i < request->paths.count; i++)
        if (!count_log_read_all(request->paths.values[i], &options, batch, err))
            return false;
    /* Values are never assumed to be a flux unless their heading or --values says so. */
    bool has_stored_counts = campaign->has_readings && campaign->source.kind != READINGS_FLUX;
    return count_batch_finalize(batch, &options, has_stored_counts ? campaign->source.kind : READINGS_UNKNOWN, err);
}

/* Without --timezone, every time in the logs has a UTC offset, so the readings fit a source in any zone. */
static const char *select_source_timezone(const struct import_request *request, const struct campaign_summary *campaign)
{
    if (request->timezone_name)
        return request->timezone_name;
    return campaign->source.id ? campaign->source.timezone : "UTC";
}

json_t *import_counts(const struct import_request *request, struct error *err)
{
    struct count_import import = {.request = request};
    struct campaign_summary campaign;
    json_t *summary = nullptr;
    if (database_read_summary(request->database_path, &campaign, err) &&
        read_batch(request, &campaign, &import.batch, err)) {
        import.source =
            counts_make_source(select_source_timezone(request, &campaign), request->column, import.batch.kind);
        summary = database_run_update(request->database_path, STORE_CREATE, store_batch, &import, err);
    }
    free(import.batch.readings.items);
    return summary;
}
