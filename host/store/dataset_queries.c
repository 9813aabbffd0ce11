#include "host/store/dataset_queries.h"

#include <assert.h>

/* A condition on `events e` that is true for an SDC within the tolerance ?3, and otherwise false or NULL. */
#define IS_WITHIN_TOLERANCE                                                                                            \
    "(?3 IS NOT NULL AND e.class = 'sdc' AND json_extract(e.details, '$.max_difference') <= ?3 "                       \
    "AND NOT ifnull(json_extract(e.details, '$.nans') + json_extract(e.details, '$.infs'), 0))"

void dataset_queries_scan_runs(struct db *db, void (*on_run)(void *context, const struct dataset_run *run),
                               void *context)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT id, dut_id, workload, ifnull(setup_id, (SELECT max(setup_id) FROM runs o "
                     "WHERE o.dut_id = r.dut_id AND o.workload = r.workload)), started_us, "
                     "ifnull(max(reported_us, ifnull(ended_us, 0)), started_us) FROM runs r ORDER BY id");
    while (db_next_row(db, row)) {
        struct dataset_run run = {
            .id = sqlite3_column_int64(row, 0),
            .board_id = sqlite3_column_int64(row, 1),
            .workload = db_get_column_text(row, 2),
            .setup_id = sqlite3_column_int64(row, 3),
            .span = {sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5)},
        };
        on_run(context, &run);
    }
}

json_t *dataset_queries_load_labels(struct db *db, const struct dataset_run *run)
{
    return db_query_json_row(db,
                             "SELECT (SELECT name FROM campaign) AS campaign, "
                             "(SELECT name FROM duts WHERE id = ?1) AS dut, ?2 AS workload, "
                             "(SELECT baseline FROM baselines WHERE workload = ?2) AS baseline, "
                             "(SELECT description FROM setups WHERE id = ?3) AS 'setup:json'",
                             db_int(run->board_id), db_text(run->workload), db_int(run->setup_id));
}

/* The table `judged_runs` lists the runs that classified an SDC as critical or tolerable. In `logs`, `timed` is true if
 * the lines have timestamps, `total_ns` is the busy time, and `side` is the writer of the log. */
struct external_run_traits dataset_queries_load_external_traits(struct db *db, const struct dataset_run *run)
{
    struct external_run_traits traits = {};
    sqlite3_stmt *row = db_query(db,
                                 "SELECT EXISTS (SELECT 1 FROM judged_runs WHERE workload = ?2), "
                                 "max(NOT timed AND total_ns > 0), max(side = 'board') FROM runs r "
                                 "JOIN logs l ON l.run_id = r.id WHERE dut_id = ?1 AND workload = ?2 AND setup_id = ?3",
                                 db_int(run->board_id), db_text(run->workload), db_int(run->setup_id));
    while (db_next_row(db, row)) {
        traits.reports_criticality = sqlite3_column_int(row, 0);
        traits.has_untimed_logs = sqlite3_column_int(row, 1);
        traits.has_board_logs = sqlite3_column_int(row, 2);
    }
    return traits;
}

/* Returns nullptr for both NULL and the empty string. */
static const char *read_optional_text(sqlite3_value *value)
{
    return sqlite3_value_bytes(value) > 0 ? (const char *)sqlite3_value_text(value) : nullptr;
}

static void on_count_row(void *context, sqlite3_value **columns)
{
    const struct event_count_sink *sink = context;
    struct event_count_row row = {
        .slice_us = sqlite3_value_int64(columns[0]),
        .run_id = sqlite3_value_int64(columns[1]),
        .event_class = event_class_parse(read_optional_text(columns[2])),
        .cause = read_optional_text(columns[3]),
        .exclusion_name = read_optional_text(columns[4]),
        .event_count = sqlite3_value_int64(columns[5]),
    };
    sink->on_count(sink->context, &row);
}

/* The table `tallies` holds the event counts by slice. Its `left_out` is the exclusion reason, or '' for counted
 * events. */
void dataset_queries_scan_event_counts(struct db *db, struct time_span span, struct event_count_sink sink)
{
    db_scan_rows(db, on_count_row, &sink,
                 "SELECT visit(slice_us, run_id, class, cause, left_out, events) FROM tallies "
                 "WHERE slice_us >= ? AND slice_us < ?",
                 db_int(span.from_us), db_int(span.to_us));
}

/* The column `left_out` holds the event's exclusion reason, or NULL if it counts. */
void dataset_queries_scan_events(struct db *db, struct time_span span, int64_t slice_length_us,
                                 struct event_count_sink sink)
{
    assert(slice_length_us > 0);
    db_scan_rows(db, on_count_row, &sink,
                 "SELECT visit(e.time_us / ?3 * ?3, e.run_id, e.class, e.cause, t.left_out, 1) FROM events e "
                 "CROSS JOIN event_tags t ON t.event_id = e.id WHERE e.time_us >= ?1 AND e.time_us < ?2",
                 db_int(span.from_us), db_int(span.to_us), db_int(slice_length_us));
}

static void on_sdc_within_tolerance(void *context, sqlite3_value **columns)
{
    const struct event_count_sink *sink = context;
    struct event_count_row row = {
        .slice_us = sqlite3_value_int64(columns[0]),
        .run_id = sqlite3_value_int64(columns[1]),
        .event_count = 1,
        .event_class = EVENT_CLASS_SDC,
    };
    sink->on_count(sink->context, &row);
}

/* The column `left_out` holds the event's exclusion reason, so NULL selects the events that count. */
void dataset_queries_scan_sdcs_within_tolerance(struct db *db, struct time_span span, int64_t slice_length_us,
                                                double tolerance, struct event_count_sink sink)
{
    assert(slice_length_us > 0 && tolerance >= 0);
    /* The query reads the details of most events, for which a sequential scan is faster than an index. */
    db_scan_rows(db, on_sdc_within_tolerance, &sink,
                 "SELECT visit(e.time_us / ?4 * ?4, e.run_id) FROM events e NOT INDEXED "
                 "CROSS JOIN event_tags t ON t.event_id = e.id "
                 "WHERE e.time_us >= ?1 AND e.time_us < ?2 AND " IS_WITHIN_TOLERANCE " AND t.left_out IS NULL",
                 db_int(span.from_us), db_int(span.to_us), db_real(tolerance), db_int(slice_length_us));
}

/* The column `left_out` holds the event's exclusion reason, so NULL selects the events that count. */
void dataset_queries_scan_sdc_details(struct db *db, struct time_span span, double tolerance,
                                      void (*on_sdc)(void *context, const struct sdc_details *sdc), void *context)
{
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT e.run_id, json_extract(e.details, '$.nans') OR json_extract(e.details, '$.infs'), "
                 "ifnull(json_extract(e.details, '$.max_difference'), -1), json_extract(e.details, '$.shape'), "
                 "json_extract(e.details, '$.clamps') FROM events e NOT INDEXED "
                 "CROSS JOIN event_tags t ON t.event_id = e.id WHERE e.time_us >= ?1 AND e.time_us < ?2 "
                 "AND e.class GLOB '*sdc' AND t.left_out IS NULL AND " IS_WITHIN_TOLERANCE " IS NOT TRUE",
                 db_int(span.from_us), db_int(span.to_us), db_real(tolerance));
    while (db_next_row(db, row)) {
        struct sdc_details sdc = {
            .run_id = sqlite3_column_int64(row, 0),
            .has_nonfinite_values = sqlite3_column_int(row, 1),
            .max_difference = sqlite3_column_double(row, 2),
            .shape = db_get_column_text(row, 3),
            .has_clamp_count = sqlite3_column_type(row, 4) != SQLITE_NULL,
            .clamp_count = sqlite3_column_int64(row, 4),
        };
        on_sdc(context, &sdc);
    }
}
