#include "host/accounting/rates.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/statistics/binomial_interval.h"
#include "host/statistics/poisson.h"

#include <assert.h>

static constexpr struct estimate NO_ESTIMATE = {NAN, NAN, NAN};

const char *rate_note_get_text(enum rate_note note)
{
    switch (note) {
    case RATE_NOTE_NONE:
        break;
    case RATE_NOTE_UNKNOWN_FLUENCE:
        return "no iteration ran while the fluence was known";
    case RATE_NOTE_ZERO_FLUENCE:
        return "the fluence is zero";
    case RATE_NOTE_ALL_ITERATIONS_WRONG:
        return "every iteration in the beam was wrong, so upsets cannot be counted";
    case RATE_NOTE_ALL_TIME_EXCLUDED:
        return "all of its time is excluded";
    case RATE_NOTE_CRITICALITY_NOT_REPORTED:
        return "the program did not classify any SDC as critical or tolerable";
    case RATE_NOTE_KERNEL_WORKLOAD:
        return "a kernel has no top-1 class, so critical SDCs are not applicable";
    case RATE_NOTE_BOARD_LOGS_ONLY:
        return "board-side logs alone do not show DUEs";
    }
    return nullptr;
}

static enum rate_note explain_missing_rate(double fluence, double pile_up_factor)
{
    if (isnan(fluence))
        return RATE_NOTE_UNKNOWN_FLUENCE;
    if (fluence <= 0)
        return RATE_NOTE_ZERO_FLUENCE;
    return isnan(pile_up_factor) ? RATE_NOTE_ALL_ITERATIONS_WRONG : RATE_NOTE_NONE;
}

struct rate rate_compute(int64_t event_count, double fluence, double pile_up_factor, struct rate_parameters parameters)
{
    struct interval limits = poisson_compute_interval(event_count, parameters.confidence);
    double cm2_per_event = fluence > 0 ? pile_up_factor / fluence : NAN;
    struct estimate cross_section_cm2 = {
        .value = (double)event_count * cm2_per_event,
        .low = limits.low * cm2_per_event,
        .high = limits.high * cm2_per_event,
    };
    struct estimate fit = {
        .value = rate_convert_to_fit(cross_section_cm2.value, parameters),
        .low = rate_convert_to_fit(cross_section_cm2.low, parameters),
        .high = rate_convert_to_fit(cross_section_cm2.high, parameters),
    };
    return (struct rate){
        .event_count = event_count,
        .event_limits = limits,
        .fluence = fluence,
        .cross_section_cm2 = cross_section_cm2,
        .fit = fit,
        .note = explain_missing_rate(fluence, pile_up_factor),
    };
}

/* Returns true if the events of `entry` belong in the row of `event_class`, whether or not they are excluded. For a DUE
 * row, a `cause` of nullptr stands for every cause that the query selects. */
static bool belongs_in_row(const struct event_count *entry, enum event_class event_class, const char *cause,
                           const struct rate_query *query)
{
    if (event_class == EVENT_CLASS_SDC)
        return event_class_is_sdc(entry->event_class);
    if (entry->event_class != event_class)
        return false;
    if (event_class != EVENT_CLASS_DUE)
        return true;
    return cause ? text_equals(entry->cause, cause) : rate_query_matches_filter(query, "cause", entry->cause);
}

static void add_excluded_events(struct rate_row *row, const struct event_count *entry)
{
    for (size_t i = 0; i < row->excluded_reason_count; i++) {
        if (text_equals(row->excluded_counts[i].reason_name, entry->exclusion_name)) {
            row->excluded_counts[i].event_count += entry->count;
            return;
        }
    }
    *APPEND(row->excluded_counts, row->excluded_reason_count) =
        (struct excluded_count){entry->exclusion_reason, text_copy(entry->exclusion_name), entry->count};
}

/* Returns the number of counted events of the row, and adds the others to its excluded counts. `cause` limits a DUE row
 * to one cause, and is otherwise nullptr. */
static int64_t count_row_events(struct rate_row *row, const struct series_group *group, const char *cause,
                                const struct rate_query *query)
{
    int64_t event_count = 0;
    for (size_t i = 0; i < group->event_count_length; i++) {
        const struct event_count *entry = &group->event_counts[i];
        if (!belongs_in_row(entry, row->event_class, cause, query))
            continue;
        if (entry->exclusion_reason == EXCLUSION_REASON_NONE)
            event_count += entry->count;
        else
            add_excluded_events(row, entry);
    }
    return event_count;
}

/* Returns RATE_NOTE_NONE if every member of the group distinguishes critical from tolerable SDCs. */
static enum rate_note explain_missing_criticality(const struct series_group *group)
{
    for (size_t i = 0; i < group->member_count; i++) {
        const struct series *series = group->members[i];
        if (series->is_external && !series->reports_criticality)
            return RATE_NOTE_CRITICALITY_NOT_REPORTED;
        if (!series->is_external && series_get_label(series, "kernel"))
            return RATE_NOTE_KERNEL_WORKLOAD;
    }
    return RATE_NOTE_NONE;
}

/* Each SDC is critical with some probability, so the fraction has a binomial (Clopper-Pearson) interval. */
static struct estimate compute_critical_share(const struct series_group *group, double confidence)
{
    int64_t critical_count = 0;
    for (size_t i = 0; i < group->event_count_length; i++) {
        const struct event_count *entry = &group->event_counts[i];
        if (entry->event_class == EVENT_CLASS_CRITICAL_SDC && entry->exclusion_reason == EXCLUSION_REASON_NONE)
            critical_count += entry->count;
    }
    /* The counts can be inconsistent for a moment, if a tolerance is applied while the derived tables are stale. */
    if (group->sdc_count <= 0 || critical_count < 0 || critical_count > group->sdc_count)
        return NO_ESTIMATE;
    struct interval limits = binomial_interval_compute(critical_count, group->sdc_count, confidence);
    return (struct estimate){(double)critical_count / (double)group->sdc_count, limits.low, limits.high};
}

/* Mean executions between failures: the iterations in 1e9 hours, divided by the failures in that time. */
static struct estimate compute_mebf(struct estimate fit, double iteration_s)
{
    double iteration_count = 1e9 * 3600 / iteration_s;
    return (struct estimate){
        .value = iteration_count / fit.value,
        .low = iteration_count / fit.high,
        .high = iteration_count / fit.low,
    };
}

/* Sets the fields that identify the row. `cause` is the DUE cause that the row is limited to, or nullptr. */
static void set_row_labels(struct rate_row *row, const struct series_group *group, const char *cause,
                           const struct rate_query *query)
{
    row->setup = json_incref(group->setup);
    const char *baseline = json_string_value(series_get_label(group->members[0], "baseline"));
    if (baseline && rate_query_has_group_key(query, "workload"))
        row->baseline = text_copy(baseline);

    row->labels = json_copy(group->labels);
    json_object_set_new(row->labels, "class", json_from_text(event_class_get_name(row->event_class)));
    if (rate_query_has_group_key(query, "cause"))
        json_object_set_new(row->labels, "cause", json_from_text(cause));
    /* The output has a single `baseline` field, so a label of that name must have the same value. */
    if (json_object_get(row->labels, "baseline"))
        json_object_set_new(row->labels, "baseline", json_from_text(row->baseline));
    row->board_name = json_get_text(row->labels, "dut");
    row->workload = json_get_text(row->labels, "workload");
}

static void set_row_times(struct rate_row *row, const struct exposure *exposure)
{
    const struct exposure_window *window = exposure_get_window(exposure, row->event_class);
    row->duty_cycle = exposure->sdc.total_s / exposure->elapsed_s;
    /* The DUE window covers the whole run, but logs that a board wrote have none. */
    row->beam_s = exposure->due.total_s > 0 ? exposure->due.beam_on_s : exposure->sdc.beam_on_s;
    row->unknown_beam_s = window->unknown_beam_s;
    row->excluded_s = window->excluded_s;
    row->nominal_s = window->nominal_s;
    row->is_nominal = window->nominal_s > 0;
}

/* Records the limitations of rates that are computed from imported logs: logs without timestamps, logs that cannot show
 * a DUE because the board wrote them, and runs whose log does not show how they ended. */
static void set_imported_log_caveats(struct rate_row *row, const struct series_group *group,
                                     struct rate_parameters parameters)
{
    bool has_board_logs = false;
    for (size_t i = 0; i < group->member_count; i++) {
        row->has_untimed_logs |= group->members[i]->has_untimed_logs;
        has_board_logs |= group->members[i]->has_board_logs;
    }
    if (row->event_class == EVENT_CLASS_DUE && has_board_logs && group->exposure.due.total_s == 0)
        row->rate.note = RATE_NOTE_BOARD_LOGS_ONLY;

    int64_t unknown_end_count = rate_row_count_excluded(row, EXCLUSION_REASON_UNKNOWN_END);
    row->has_unknown_ends = unknown_end_count > 0;
    if (row->has_unknown_ends) {
        double fluence = exposure_window_get_known_fluence(&group->exposure.due);
        row->rate_with_unknown_ends = rate_compute(row->rate.event_count + unknown_end_count, fluence, 1, parameters);
    }
}

/* Computes the rate of one event class in `group`, with its exposure times and caveats. `cause` limits a DUE row to one
 * cause, and is otherwise nullptr. The caller must call rate_row_close. */
static struct rate_row compute_row(const struct series_group *group, enum event_class event_class, const char *cause,
                                   const struct rate_query *query)
{
    assert(event_class < RATE_CLASS_COUNT);
    struct rate_row row = {.event_class = event_class, .critical_share = NO_ESTIMATE, .pile_up_factor = 1};
    set_row_labels(&row, group, cause, query);
    set_row_times(&row, &group->exposure);

    enum rate_note criticality_note = explain_missing_criticality(group);
    if (event_class_is_sdc(event_class) && group->sdc_count != 0) {
        /* The mean of the members' pile-up factors, weighted by their SDC counts. */
        row.pile_up_factor = group->upset_count / (double)group->sdc_count;
        if (criticality_note == RATE_NOTE_NONE)
            row.critical_share = compute_critical_share(group, query->parameters.confidence);
    }

    const struct exposure_window *window = exposure_get_window(&group->exposure, event_class);
    double fluence = exposure_window_get_known_fluence(window);
    int64_t event_count = count_row_events(&row, group, cause, query);
    row.rate = rate_compute(event_count, fluence, row.pile_up_factor, query->parameters);
    if (event_class == EVENT_CLASS_CRITICAL_SDC && criticality_note != RATE_NOTE_NONE) {
        row.rate.cross_section_cm2 = row.rate.fit = NO_ESTIMATE;
        row.rate.note = criticality_note;
    } else if (isnan(fluence) && window->excluded_s > 0 && window->unknown_beam_s == 0) {
        row.rate.note = RATE_NOTE_ALL_TIME_EXCLUDED;
    }
    row.mebf = compute_mebf(row.rate.fit, window->total_s / group->exposure.iteration_count);
    set_imported_log_caveats(&row, group, query->parameters);
    return row;
}

struct rate_row rate_row_compute(const struct series_group *group, enum event_class event_class,
                                 const struct rate_query *query)
{
    return compute_row(group, event_class, nullptr, query);
}

void rate_row_close(struct rate_row *row)
{
    json_decref(row->labels);
    json_decref(row->setup);
    free(row->baseline);
    for (size_t i = 0; i < row->excluded_reason_count; i++)
        free(row->excluded_counts[i].reason_name);
    free(row->excluded_counts);
}

int64_t rate_row_count_excluded(const struct rate_row *row, enum exclusion_reason reason)
{
    int64_t event_count = 0;
    for (size_t i = 0; i < row->excluded_reason_count; i++)
        if (row->excluded_counts[i].reason == reason)
            event_count += row->excluded_counts[i].event_count;
    return event_count;
}

int64_t rate_row_count_all_excluded(const struct rate_row *row)
{
    int64_t event_count = 0;
    for (size_t i = 0; i < row->excluded_reason_count; i++)
        event_count += row->excluded_counts[i].event_count;
    return event_count;
}

json_t *rate_row_select_labels(const struct rate_row *row, const json_t *keys)
{
    json_t *labels = json_object();
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        json_object_set(labels, key, json_object_get(row->labels, key));
    }
    return labels;
}

/* Returns a new array of the selected DUE causes that occur in any group. Every group gets a row for each of them,
 * because no DUEs of some cause is a result too. */
static json_t *list_due_causes(const struct series_groups *groups, const struct rate_query *query)
{
    json_t *causes = json_array();
    for (size_t group_index = 0; group_index < groups->count; group_index++) {
        const struct series_group *group = &groups->items[group_index];
        for (size_t i = 0; i < group->event_count_length; i++) {
            const struct event_count *entry = &group->event_counts[i];
            if (belongs_in_row(entry, EVENT_CLASS_DUE, nullptr, query) &&
                !json_array_contains_text(causes, entry->cause))
                json_array_append_new(causes, json_from_text(entry->cause));
        }
    }
    return causes;
}

static bool is_class_selected(const struct rate_query *query, enum event_class event_class)
{
    /* Only DUEs have a cause, so a filter on causes selects DUE rows only. */
    if (event_class != EVENT_CLASS_DUE && rate_query_has_filter(query, "cause"))
        return false;
    return rate_query_matches_filter(query, "class", event_class_get_name(event_class));
}

/* Appends a row for each selected class. DUEs get a row for each of `due_causes`, or a single row if there are none. */
static void append_group_rows(struct rate_table *table, const struct series_group *group, const json_t *due_causes,
                              const struct rate_query *query)
{
    for (enum event_class event_class = EVENT_CLASS_SDC; event_class < RATE_CLASS_COUNT; event_class++) {
        if (!is_class_selected(query, event_class))
            continue;
        if (event_class != EVENT_CLASS_DUE || json_array_size(due_causes) == 0) {
            *APPEND(table->rows, table->row_count) = compute_row(group, event_class, nullptr, query);
            continue;
        }
        for (size_t i = 0; i < json_array_size(due_causes); i++) {
            const char *cause = json_string_value(json_array_get(due_causes, i));
            *APPEND(table->rows, table->row_count) = compute_row(group, event_class, cause, query);
        }
    }
}

/* Returns a new array for `label_keys`. It omits `dut` and `workload` if the rows sum over them. */
static json_t *list_label_keys(const struct series_groups *groups, const struct rate_query *query)
{
    json_t *keys = json_array(), *label;
    json_t *labels = groups->count > 0 ? groups->items[0].labels : nullptr;
    const char *key;
    json_object_foreach (labels, key, label)
        if (rate_query_has_group_key(query, key) || json_array_contains_text(groups->differing_setup_keys, key))
            json_array_append_new(keys, json_from_text(key));
    json_array_append_new(keys, json_from_text("class"));
    if (rate_query_has_group_key(query, "cause"))
        json_array_append_new(keys, json_from_text("cause"));
    return keys;
}

struct rate_table rate_table_compute(const struct dataset *dataset)
{
    const struct rate_query *query = &dataset->query;
    struct series_groups groups = groups_create(dataset);
    struct rate_table table = {
        .metadata = dataset_get_metadata(dataset),
        .label_keys = list_label_keys(&groups, query),
        .differing_setup_keys = json_incref(groups.differing_setup_keys),
    };
    json_auto_t *due_causes = rate_query_has_group_key(query, "cause") ? list_due_causes(&groups, query) : nullptr;
    for (size_t i = 0; i < groups.count; i++)
        append_group_rows(&table, &groups.items[i], due_causes, query);
    groups_close(&groups);
    return table;
}

struct rate_table rate_table_load_campaign(struct db *db)
{
    struct dataset dataset = dataset_load_campaign(db);
    struct rate_table table = rate_table_compute(&dataset);
    dataset_close(&dataset);
    return table;
}

void rate_table_close(struct rate_table *table)
{
    for (size_t i = 0; i < table->row_count; i++)
        rate_row_close(&table->rows[i]);
    free(table->rows);
    json_decref(table->label_keys);
    json_decref(table->differing_setup_keys);
}
