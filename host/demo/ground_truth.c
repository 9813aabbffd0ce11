#include "host/demo/ground_truth.h"

#include "common/base/text.h"
#include "common/format/table.h"
#include "host/accounting/rates.h"
#include "host/store/demo_queries.h"
#include "host/store/store.h"

#include <stdlib.h>

/* The totals of a ground-truth file, for one workload. */
struct injected_counts {
    int64_t flipped_iteration_count; /* iterations with a bit flip, whether or not it changed the output */
    int64_t tolerable_sdc_count, critical_sdc_count, due_count;
};

/* Reads a board's ground-truth file, whose format dut/workload/fault_schedule.h defines, and counts the lines of the
 * processes that ran `workload`. With --no-faults there is no file, and all counts are 0. */
static struct injected_counts count_injected_faults(const char *path, const struct workload_process_map *processes,
                                                    const char *workload)
{
    struct injected_counts counts = {};
    FILE *file = fopen(path, "re");
    if (!file)
        return counts;
    char event[16], pid[16];
    while (fscanf(file, "%15s %*s %15s %*s", event, pid) == 2) {
        if (!text_equals(workload_process_map_find(processes, strtoll(pid, nullptr, 10)), workload))
            continue;
        counts.flipped_iteration_count += text_equals(event, "struck");
        counts.tolerable_sdc_count += text_equals(event, "tolerable");
        counts.critical_sdc_count += text_equals(event, "critical");
        counts.due_count += text_equals(event, "crash") || text_equals(event, "hang");
    }
    fclose(file);
    return counts;
}

static int64_t get_injected_event_count(const struct injected_counts *counts, enum event_class event_class)
{
    switch (event_class) {
    case EVENT_CLASS_SDC:
        return counts->tolerable_sdc_count + counts->critical_sdc_count;
    case EVENT_CLASS_CRITICAL_SDC:
        return counts->critical_sdc_count;
    case EVENT_CLASS_DUE:
        return counts->due_count;
    case EVENT_CLASS_FLIP:
    case EVENT_CLASS_UNKNOWN:
        break;
    }
    return 0;
}

/* Many bit flips are masked, so the true cross section of a class of SDCs is that of bit flips, multiplied by the
 * fraction of them that caused such an SDC. */
static double compute_true_cross_section_cm2(const struct injected_counts *counts, enum event_class event_class,
                                             struct fault_cross_sections cross_sections)
{
    if (event_class == EVENT_CLASS_DUE)
        return cross_sections.due_cm2;
    int64_t sdc_count = get_injected_event_count(counts, event_class);
    if (sdc_count == 0)
        return 0;
    return cross_sections.bit_flip_cm2 * (double)sdc_count / (double)counts->flipped_iteration_count;
}

static struct injected_counts count_faults_of_row(const struct demo_campaign *campaign,
                                                  const struct workload_process_map *processes,
                                                  const struct rate_row *row)
{
    for (int board_index = 0; board_index < campaign->options->board_count; board_index++) {
        if (text_equals(row->board_name, demo_campaign_get_board_name(board_index).text)) {
            struct demo_path path = demo_campaign_get_board_path(campaign, board_index, "strikes.truth");
            return count_injected_faults(path.text, processes, row->workload);
        }
    }
    return (struct injected_counts){};
}

static json_t *format_row(const struct rate_row *row, const struct injected_counts *counts,
                          struct fault_cross_sections cross_sections)
{
    int64_t injected_count = get_injected_event_count(counts, row->event_class);
    int64_t recorded_count = row->rate.event_count + rate_row_count_all_excluded(row);
    double cross_section_cm2 = compute_true_cross_section_cm2(counts, row->event_class, cross_sections);
    /* Some rows cannot have a rate, such as the critical SDCs of a kernel. They have no true rate either. */
    bool has_true_rate = rate_is_available(&row->rate) || injected_count > 0;
    double true_fit = has_true_rate ? rate_convert_to_fit(cross_section_cm2, DEFAULT_RATE_PARAMETERS) : NAN;

    json_t *json = rate_row_format_json(row);
    json_object_set_new(json, "injected", json_integer(injected_count));
    json_object_set_new(json, "recorded", json_integer(recorded_count));
    json_object_set_new(json, "injected_fit", json_from_finite(true_fit));
    return json;
}

static json_t *format_comparison(const struct demo_campaign *campaign, const struct rate_table *rates,
                                 const struct workload_process_map *processes)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < rates->row_count; i++) {
        struct injected_counts counts = count_faults_of_row(campaign, processes, &rates->rows[i]);
        json_array_append_new(rows, format_row(&rates->rows[i], &counts, campaign->cross_sections));
    }
    return JSON_OBJECT({"simulated", json_boolean(true)}, {"database", json_from_text(campaign->database_path)},
                       {"flip_cross_section", json_real(campaign->cross_sections.bit_flip_cm2)},
                       {"due_cross_section", json_real(campaign->cross_sections.due_cm2)}, {"rows", rows});
}

json_t *ground_truth_compare(const struct demo_campaign *campaign, struct error *err)
{
    struct db db;
    json_t *comparison = nullptr;
    if (store_open(&db, campaign->database_path, STORE_READ, err)) {
        db_begin_read(&db);
        struct rate_table rates = rate_table_load_campaign(&db);
        struct workload_process_map processes = demo_queries_load_processes(&db);
        if (db_end_transaction(&db, err))
            comparison = format_comparison(campaign, &rates, &processes);
        workload_process_map_free(&processes);
        rate_table_close(&rates);
    }
    db_close(&db);
    return comparison;
}

void ground_truth_print(json_t *comparison, bool has_workload_column)
{
    struct table_column columns[] = {
        {"dut", "board", false},
        {"workload", "workload", false},
        {"class", "class", false},
        {"injected", "injected", true},
        {"recorded", "recorded", true},
        {"events", "counted", true},
        {"injected_fit", "injected FIT", true},
        {"fit", "measured FIT", true},
        {"interval", "95% interval", true},
        {},
    };
    const struct table_column *first_column = columns;
    if (!has_workload_column) { /* the board's column replaces the workload's */
        columns[1] = columns[0];
        first_column = &columns[1];
    }
    json_t *rows = json_object_get(comparison, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        json_object_set_new(row, "interval", table_format_range(row, "fit_low", "fit_high"));
    }
    table_print_simulated_warning(stdout, comparison);
    table_print(stdout, first_column, rows);
}
