#include "host/store/exposure.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#define EXPOSURE_COLUMNS                                                                                               \
    "run_id, slice_us, sdc_fluence, sdc_s, sdc_unknown_s, sdc_on_s, sdc_excluded_s, sdc_nominal_s, "                   \
    "due_fluence, due_s, due_unknown_s, due_on_s, due_excluded_s, due_nominal_s, "                                     \
    "elapsed_s, iterations, beam_iterations"

void exposure_save_slice(struct db *db, int64_t run_id, int64_t slice_us, const struct exposure *exposure)
{
    const struct exposure_window *sdc = &exposure->sdc, *due = &exposure->due;
    db_run(db,
           "INSERT OR REPLACE INTO exposure (" EXPOSURE_COLUMNS ") "
           "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
           db_int(run_id), db_int(slice_us), db_real(sdc->fluence), db_real(sdc->total_s), db_real(sdc->unknown_beam_s),
           db_real(sdc->beam_on_s), db_real(sdc->excluded_s), db_real(sdc->nominal_s), db_real(due->fluence),
           db_real(due->total_s), db_real(due->unknown_beam_s), db_real(due->beam_on_s), db_real(due->excluded_s),
           db_real(due->nominal_s), db_real(exposure->elapsed_s), db_real(exposure->iteration_count),
           db_real(exposure->beam_on_iteration_count));
}

void exposure_delete_slices(struct db *db, int64_t from_us)
{
    if (from_us == 0) {
        db_run(db, "DELETE FROM exposure");
        return;
    }
    /* The primary key starts with run_id, so the condition on runs avoids a scan of the whole table. */
    db_run(db,
           "DELETE FROM exposure WHERE slice_us >= ?1 AND run_id IN "
           "(SELECT id FROM runs WHERE ended_us IS NULL OR ended_us >= ?1 - ?2)",
           db_int(from_us), db_int(SLICE_US));
}

/* Reads six consecutive columns in the order of EXPOSURE_COLUMNS. */
static struct exposure_window read_window(sqlite3_value **columns)
{
    return (struct exposure_window){
        .fluence = sqlite3_value_double(columns[0]),
        .total_s = sqlite3_value_double(columns[1]),
        .unknown_beam_s = sqlite3_value_double(columns[2]),
        .beam_on_s = sqlite3_value_double(columns[3]),
        .excluded_s = sqlite3_value_double(columns[4]),
        .nominal_s = sqlite3_value_double(columns[5]),
    };
}

static void on_exposure_row(void *context, sqlite3_value **columns)
{
    const struct exposure_sink *sink = context;
    struct exposure exposure = {
        .sdc = read_window(&columns[2]),
        .due = read_window(&columns[8]),
        .elapsed_s = sqlite3_value_double(columns[14]),
        .iteration_count = sqlite3_value_double(columns[15]),
        .beam_on_iteration_count = sqlite3_value_double(columns[16]),
    };
    sink->on_slice(sink->context, sqlite3_value_int64(columns[0]), sqlite3_value_int64(columns[1]), &exposure);
}

void exposure_scan_slices(struct db *db, struct time_span span, struct exposure_sink sink)
{
    db_scan_rows(db, on_exposure_row, &sink,
                 "SELECT visit(" EXPOSURE_COLUMNS ") FROM exposure WHERE slice_us >= ? AND slice_us < ?",
                 db_int(span.from_us), db_int(span.to_us));
}

void exposure_scan_runs(struct db *db, struct time_span span,
                        void (*on_run)(void *context, const struct reporting_run *run), void *context)
{
    /* The span is widened by one slice, because reports can lie slightly outside the recorded start and end. */
    sqlite3_stmt *row = db_query(db,
                                 "SELECT id, dut_id, reported_us, ended_us FROM runs WHERE reported_us IS NOT NULL "
                                 "AND (ended_us IS NULL OR ended_us >= ?1 - ?3) AND started_us < ?2 + ?3",
                                 db_int(span.from_us), db_int(span.to_us), db_int(SLICE_US));
    while (db_next_row(db, row)) {
        struct reporting_run run = {
            .id = sqlite3_column_int64(row, 0),
            .board_id = sqlite3_column_int64(row, 1),
            .last_report_us = sqlite3_column_int64(row, 2),
            .ended_us = sqlite3_column_int64(row, 3),
        };
        on_run(context, &run);
    }
}

struct report_scan {
    void (*on_interval)(void *context, const struct progress_interval *interval);
    void *context;
};

static void on_progress_row(void *context, sqlite3_value **columns)
{
    const struct report_scan *scan = context;
    struct progress_interval interval = {
        .to_us = sqlite3_value_int64(columns[0]),
        .from_us = sqlite3_value_int64(columns[1]),
        .due_from_us = sqlite3_value_int64(columns[2]),
        .iteration_count = (double)sqlite3_value_int64(columns[3]),
        .busy_us = (double)sqlite3_value_int64(columns[4]) / 1e3,
    };
    scan->on_interval(scan->context, &interval);
}

void exposure_scan_reports(struct db *db, int64_t run_id, int64_t from_us,
                           void (*on_interval)(void *context, const struct progress_interval *interval), void *context)
{
    struct report_scan scan = {on_interval, context};
    db_scan_rows(
        db, on_progress_row, &scan,
        "SELECT visit(to_us, from_us, due_from_us, iterations, busy_ns) FROM progress WHERE run_id = ? AND to_us > ?",
        db_int(run_id), db_int(from_us));
}

struct workload_totals_list exposure_load_workload_totals(struct db *db)
{
    struct workload_totals_list list = {};
    sqlite3_stmt *row = db_query(
        db,
        "SELECT d.name, r.workload, total(fluence), total(known_s), total(unknown_s), total(events) FROM ("
        "SELECT run_id, total(sdc_fluence) AS fluence, total(sdc_s - sdc_unknown_s - sdc_excluded_s) AS known_s, "
        "total(sdc_unknown_s) AS unknown_s, 0 AS events FROM exposure GROUP BY run_id UNION ALL "
        "SELECT run_id, 0, 0, 0, total(events) FROM tallies WHERE left_out IN ('', 'unknown_beam') GROUP BY run_id) x "
        "JOIN runs r ON r.id = x.run_id JOIN duts d ON d.id = r.dut_id GROUP BY 1, 2");
    while (db_next_row(db, row)) {
        *APPEND(list.items, list.count) = (struct workload_totals){
            .board_name = text_copy(db_get_column_text(row, 0)),
            .workload = text_copy(db_get_column_text(row, 1)),
            .fluence = sqlite3_column_double(row, 2),
            .known_s = sqlite3_column_double(row, 3),
            .unknown_s = sqlite3_column_double(row, 4),
            .event_count = sqlite3_column_double(row, 5),
        };
    }
    return list;
}

void workload_totals_list_close(struct workload_totals_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].board_name);
        free(list->items[i].workload);
    }
    free(list->items);
    *list = (struct workload_totals_list){};
}
