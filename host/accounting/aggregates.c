#include "host/accounting/aggregates.h"

#include "common/base/memory.h"
#include "host/store/dataset_queries.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static int compare_id_with_run(const void *run_id, const void *run)
{
    return COMPARE(*(const int64_t *)run_id, ((const struct aggregated_run *)run)->id);
}

struct series *aggregates_find_run_series(const struct aggregates *aggregates, int64_t run_id)
{
    if (aggregates->run_count == 0)
        return nullptr;
    /* Run ids rarely have gaps, so the index can usually be computed without a search. */
    size_t likely_index = (size_t)run_id - (size_t)aggregates->runs[0].id;
    const struct aggregated_run *run;
    if (likely_index < aggregates->run_count && aggregates->runs[likely_index].id == run_id)
        run = &aggregates->runs[likely_index];
    else
        run = bsearch(&run_id, aggregates->runs, aggregates->run_count, sizeof *run, compare_id_with_run);
    return run ? &aggregates->series[run->series_index] : nullptr;
}

json_t *series_get_label(const struct series *series, const char *key)
{
    json_t *label = json_object_get(series->labels, key);
    return label ? label : json_object_get(json_object_get(series->labels, "setup"), key);
}

/* Creates an empty series for `first_run`. `workload` is the interned copy of its workload name. */
static struct series create_series(struct db *db, const struct dataset_run *first_run, const char *workload)
{
    struct series series = {
        .board_id = first_run->board_id,
        .first_run_us = first_run->span.from_us,
        .labels = dataset_queries_load_labels(db, first_run),
        .workload = workload,
    };
    series.board_name = json_get_text_or(series.labels, "dut", "");
    series.is_external = series_get_label(&series, "source") != nullptr;
    if (series.is_external) {
        struct external_run_traits traits = dataset_queries_load_external_traits(db, first_run);
        series.reports_criticality = traits.reports_criticality || series_get_label(&series, "critical_pattern");
        series.has_untimed_logs = traits.has_untimed_logs;
        series.has_board_logs = traits.has_board_logs;
    }
    return series;
}

struct run_loader {
    struct db *db;
    struct aggregates *aggregates;
    json_t *series_indexes; /* A hash map from the board, setup and workload to the index of their series. */
};

/* Appends a run, and creates its series if it is the first run of that series. */
static void append_run(void *context, const struct dataset_run *run)
{
    struct run_loader *loader = context;
    struct aggregates *aggregates = loader->aggregates;
    /* The address of an interned name identifies it, and keeps the key short. */
    const char *workload = string_pool_intern(&aggregates->workload_names, run->workload);
    char key[80];
    snprintf(key, sizeof key, "%" PRId64 " %" PRId64 " %p", run->board_id, run->setup_id, (const void *)workload);

    if (!json_object_get(loader->series_indexes, key)) {
        json_object_set_new(loader->series_indexes, key, json_integer((json_int_t)aggregates->series_count));
        *APPEND(aggregates->series, aggregates->series_count) = create_series(loader->db, run, workload);
    }
    size_t series_index = json_get_integer(loader->series_indexes, key);
    *APPEND(aggregates->runs, aggregates->run_count) = (struct aggregated_run){run->id, run->span, series_index};
}

static void load_runs(struct db *db, struct aggregates *aggregates)
{
    json_auto_t *series_indexes = json_object();
    dataset_queries_scan_runs(db, append_run, &(struct run_loader){db, aggregates, series_indexes});
}

/* Returns the index of the slice that starts at `start_us`, or the index at which it would be inserted. */
static size_t find_slice_index(const struct series *series, int64_t start_us)
{
    size_t low = 0, high = series->slice_count;
    for (size_t probe_count = 0; low < high; probe_count++) {
        /* Rows arrive almost in time order, so the first two probes try the last slice used and its successor. */
        size_t likely_index = series->last_slice_index + probe_count;
        bool use_likely_index = probe_count < 2 && likely_index >= low && likely_index < high;
        size_t index = use_likely_index ? likely_index : (low + high) / 2;
        if (series->slices[index].start_us == start_us)
            return index;
        if (series->slices[index].start_us < start_us)
            low = index + 1;
        else
            high = index;
    }
    return low;
}

const struct time_slice *series_find_slice(const struct series *series, int64_t start_us)
{
    size_t index = find_slice_index(series, start_us);
    bool exists = index < series->slice_count && series->slices[index].start_us == start_us;
    return exists ? &series->slices[index] : nullptr;
}

static struct time_slice *get_or_insert_slice(struct series *series, int64_t start_us)
{
    size_t index = find_slice_index(series, start_us);
    if (index == series->slice_count || series->slices[index].start_us != start_us) {
        size_t later_count = series->slice_count - index;
        (void)APPEND(series->slices, series->slice_count);
        memmove(&series->slices[index + 1], &series->slices[index], later_count * sizeof *series->slices);
        series->slices[index] = (struct time_slice){.start_us = start_us};
    }
    series->last_slice_index = index;
    return &series->slices[index];
}

static void add_exposure(void *aggregates, int64_t run_id, int64_t slice_us, const struct exposure *exposure)
{
    struct series *series = aggregates_find_run_series(aggregates, run_id);
    if (series)
        exposure_add(&get_or_insert_slice(series, slice_us)->exposure, exposure);
}

/* Adds `count` events that are not excluded to the totals of `slice`. A critical SDC also counts as an SDC. */
static void add_counted_events(struct time_slice *slice, enum event_class event_class, int64_t count)
{
    if (event_class_is_sdc(event_class))
        slice->sdc_count += count;
    if (event_class == EVENT_CLASS_CRITICAL_SDC)
        slice->critical_sdc_count += count;
    if (event_class == EVENT_CLASS_DUE)
        slice->due_count += count;
}

/* Adds `addend` to a matching entry among the trailing entries of the same slice, or else appends it. Its strings must
 * be interned, because they are compared by address. */
static void merge_event_count(struct series *series, struct event_count addend)
{
    for (size_t end = series->event_count_length; end > 0; end--) {
        struct event_count *entry = &series->event_counts[end - 1];
        if (entry->slice_us != addend.slice_us)
            break;
        if (entry->event_class == addend.event_class && entry->cause == addend.cause &&
            entry->exclusion_name == addend.exclusion_name) {
            entry->count += addend.count;
            return;
        }
    }
    *APPEND(series->event_counts, series->event_count_length) = addend;
}

/* Adds one row of event counts to the series of its run, if that run exists. `context` is the struct aggregates. */
static void add_event_count(void *context, const struct event_count_row *row)
{
    struct aggregates *aggregates = context;
    struct series *series = aggregates_find_run_series(aggregates, row->run_id);
    if (!series)
        return;
    struct event_count entry = {
        .slice_us = row->slice_us,
        .count = row->event_count,
        .cause = string_pool_intern(&aggregates->event_strings, row->cause),
        .exclusion_name = string_pool_intern(&aggregates->event_strings, row->exclusion_name),
        .event_class = row->event_class,
        .exclusion_reason = exclusion_reason_parse(row->exclusion_name),
    };
    if (entry.exclusion_reason == EXCLUSION_REASON_NONE)
        add_counted_events(get_or_insert_slice(series, entry.slice_us), entry.event_class, entry.count);
    merge_event_count(series, entry);
}

/* Adds the slices within `span` from the derived tables. Both ends of `span` must be slice boundaries. */
static void add_stored_slices(struct db *db, struct aggregates *aggregates, struct time_span span)
{
    exposure_scan_slices(db, span, (struct exposure_sink){add_exposure, aggregates});
    dataset_queries_scan_event_counts(db, span, (struct event_count_sink){add_event_count, aggregates});
}

/* Computes the slices within two spans from the progress reports and the individual events, for times that the derived
 * tables cannot supply. Either span may be empty. */
static void add_computed_slices(struct db *db, struct aggregates *aggregates, const struct time_span spans[2],
                                int64_t slice_length_us)
{
    struct beam_history beam = {};
    beam_history_load(&beam, db, 0);
    struct board_fluence_list boards = board_fluence_list_load(db, &beam);
    for (int i = 0; i < 2; i++) {
        if (spans[i].from_us >= spans[i].to_us)
            continue;
        exposure_compute_slices(db, &boards, spans[i], slice_length_us,
                                (struct exposure_sink){add_exposure, aggregates});
        dataset_queries_scan_events(db, spans[i], slice_length_us,
                                    (struct event_count_sink){add_event_count, aggregates});
    }
    board_fluence_list_close(&boards);
    beam_history_close(&beam);
}

static void count_sdc_within_tolerance(void *aggregates, const struct event_count_row *row)
{
    struct series *series = aggregates_find_run_series(aggregates, row->run_id);
    if (series)
        get_or_insert_slice(series, row->slice_us)->within_tolerance_count += row->event_count;
}

/* Moves the slice's SDCs that are within the tolerance from the counted events to the excluded ones. */
static void exclude_sdcs_within_tolerance(struct series *series, struct time_slice *slice)
{
    slice->sdc_count -= slice->within_tolerance_count;
    struct event_count entry = {
        .slice_us = slice->start_us,
        .count = -slice->within_tolerance_count,
        .cause = "",
        .exclusion_name = "",
        .event_class = EVENT_CLASS_SDC,
        .exclusion_reason = EXCLUSION_REASON_NONE,
    };
    *APPEND(series->event_counts, series->event_count_length) = entry;

    entry.count = slice->within_tolerance_count;
    entry.exclusion_reason = EXCLUSION_REASON_WITHIN_TOLERANCE;
    entry.exclusion_name = exclusion_reason_get_name(entry.exclusion_reason);
    *APPEND(series->event_counts, series->event_count_length) = entry;
}

/* Excludes from every series the tolerable SDCs whose largest difference from the golden output is at most
 * `options.tolerance`. */
static void apply_tolerance(struct db *db, struct aggregates *aggregates, struct aggregation_options options)
{
    dataset_queries_scan_sdcs_within_tolerance(db, options.span, options.slice_length_us, options.tolerance,
                                               (struct event_count_sink){count_sdc_within_tolerance, aggregates});
    for (size_t series_index = 0; series_index < aggregates->series_count; series_index++) {
        struct series *series = &aggregates->series[series_index];
        for (size_t i = 0; i < series->slice_count; i++)
            if (series->slices[i].within_tolerance_count > 0)
                exclude_sdcs_within_tolerance(series, &series->slices[i]);
    }
}

/* Returns the part of the requested span that the derived tables can supply: the whole slices within it, if the
 * requested slice length is the stored one. Otherwise returns an empty span at the end of the requested one. */
static struct time_span get_stored_span(struct aggregation_options options)
{
    struct time_span stored = {roundup(options.span.from_us, SLICE_US), options.span.to_us};
    if (stored.to_us != CLOCK_NEVER_US)
        stored.to_us = stored.to_us / SLICE_US * SLICE_US;
    if (options.slice_length_us != SLICE_US || stored.from_us >= stored.to_us)
        return (struct time_span){options.span.to_us, options.span.to_us};
    return stored;
}

struct aggregates aggregates_load(struct db *db, struct aggregation_options options)
{
    struct aggregates aggregates = {};
    load_runs(db, &aggregates);

    struct time_span requested = options.span, stored = get_stored_span(options);
    if (stored.from_us < stored.to_us)
        add_stored_slices(db, &aggregates, stored);
    if (requested.from_us < stored.from_us || stored.to_us < requested.to_us) {
        struct time_span remainders[2] = {{requested.from_us, stored.from_us}, {stored.to_us, requested.to_us}};
        add_computed_slices(db, &aggregates, remainders, options.slice_length_us);
    }
    if (!isnan(options.tolerance))
        apply_tolerance(db, &aggregates, options);
    return aggregates;
}

void aggregates_close(struct aggregates *aggregates)
{
    for (size_t i = 0; i < aggregates->series_count; i++) {
        json_decref(aggregates->series[i].labels);
        free(aggregates->series[i].slices);
        free(aggregates->series[i].event_counts);
    }
    free(aggregates->series);
    free(aggregates->runs);
    string_pool_close(&aggregates->workload_names);
    string_pool_close(&aggregates->event_strings);
}

struct time_span aggregates_get_span(const struct aggregates *aggregates, struct time_span bounds)
{
    int64_t from_us = aggregates->run_count > 0 ? CLOCK_NEVER_US : 0, to_us = 0;
    for (size_t i = 0; i < aggregates->run_count; i++) {
        from_us = MIN(from_us, aggregates->runs[i].span.from_us);
        to_us = MAX(to_us, aggregates->runs[i].span.to_us);
    }
    from_us = MAX(from_us, bounds.from_us);
    to_us = MIN(to_us, bounds.to_us);
    return (struct time_span){from_us, MAX(to_us, from_us)};
}

void time_slice_add(struct time_slice *sum, const struct time_slice *addend)
{
    exposure_add(&sum->exposure, &addend->exposure);
    sum->sdc_count += addend->sdc_count;
    sum->critical_sdc_count += addend->critical_sdc_count;
    sum->due_count += addend->due_count;
    sum->within_tolerance_count += addend->within_tolerance_count;
}

int64_t time_slice_count_events(const struct time_slice *slice, enum event_class event_class)
{
    if (event_class == EVENT_CLASS_SDC)
        return slice->sdc_count;
    if (event_class == EVENT_CLASS_DUE)
        return slice->due_count;
    assert(event_class == EVENT_CLASS_CRITICAL_SDC);
    return slice->critical_sdc_count;
}

struct time_slice series_sum_slices(const struct series *series)
{
    struct time_slice sum = {};
    for (size_t i = 0; i < series->slice_count; i++)
        time_slice_add(&sum, &series->slices[i]);
    return sum;
}
