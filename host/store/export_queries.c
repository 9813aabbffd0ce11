#include "host/store/export_queries.h"

#include "common/base/string_view.h"
#include "host/store/event_types.h"

/* Returns a new reference, or null if the column is NULL or not valid JSON. */
static json_t *parse_json_column(sqlite3_stmt *query, int column)
{
    const char *text = db_get_column_text(query, column);
    return text ? json_loads(text, 0, nullptr) : nullptr;
}

int64_t export_queries_count_runs(struct db *db)
{
    return db_query_integer(db, 0, "SELECT count(*) FROM runs");
}

/* The column `last_words` holds the program's exit report, and `side` is the writer of an imported log. */
struct export_cursor export_queries_open_runs(struct db *db)
{
    sqlite3_stmt *query =
        db_query(db, "SELECT r.id, d.name, r.workload, started_us, ended_us, ending, description, last_words, "
                     "r.iterations - (SELECT total(iterations) FROM progress WHERE run_id = r.id), "
                     "EXISTS (SELECT 1 FROM logs WHERE run_id = r.id AND side = 'board') "
                     "FROM runs r JOIN duts d ON d.id = dut_id LEFT JOIN setups s ON s.id = setup_id "
                     "ORDER BY started_us, r.id");
    return (struct export_cursor){db, query};
}

bool export_queries_next_run(struct export_cursor cursor, struct export_run *run)
{
    sqlite3_stmt *query = cursor.query;
    if (!db_next_row(cursor.db, query))
        return false;
    *run = (struct export_run){
        .id = sqlite3_column_int64(query, 0),
        .board_name = db_get_column_text(query, 1),
        .workload = db_get_column_text(query, 2),
        .started_us = sqlite3_column_int64(query, 3),
        .ended_us = sqlite3_column_int64(query, 4),
        .ending = run_ending_parse(db_get_column_text(query, 5)),
        .setup = parse_json_column(query, 6),
        .exit_report = parse_json_column(query, 7),
        .unlogged_iteration_count = sqlite3_column_int64(query, 8),
        .is_from_board_log = sqlite3_column_int(query, 9),
    };
    return true;
}

void export_run_free(struct export_run *run)
{
    json_decref(run->setup);
    json_decref(run->exit_report);
}

struct export_cursor export_queries_open_progress(struct db *db, int64_t run_id)
{
    sqlite3_stmt *query =
        db_query(db, "SELECT to_us, due_from_us, iterations, busy_ns FROM progress WHERE run_id = ? ORDER BY to_us",
                 db_int(run_id));
    return (struct export_cursor){db, query};
}

bool export_queries_next_progress(struct export_cursor cursor, struct export_progress *progress)
{
    sqlite3_stmt *query = cursor.query;
    if (!db_next_row(cursor.db, query))
        return false;
    *progress = (struct export_progress){
        .to_us = sqlite3_column_int64(query, 0),
        .due_from_us = sqlite3_column_int64(query, 1),
        .iteration_count = sqlite3_column_int64(query, 2),
        .busy_ns = sqlite3_column_int64(query, 3),
    };
    return true;
}

/* The column `set_aside` holds the reason for excluding an event regardless of the beam, or NULL if there is none. */
struct export_cursor export_queries_open_sdcs(struct db *db, int64_t run_id)
{
    sqlite3_stmt *query = db_query(db,
                                   "SELECT id, time_us, iteration, class, details FROM events "
                                   "WHERE run_id = ? AND class GLOB '*sdc' AND set_aside ISNULL ORDER BY iteration",
                                   db_int(run_id));
    return (struct export_cursor){db, query};
}

bool export_queries_next_sdc(struct export_cursor cursor, struct export_sdc *sdc)
{
    sqlite3_stmt *query = cursor.query;
    if (!db_next_row(cursor.db, query))
        return false;
    *sdc = (struct export_sdc){
        .id = sqlite3_column_int64(query, 0),
        .time_us = sqlite3_column_int64(query, 1),
        .iteration = sqlite3_column_int64(query, 2),
        .is_critical = event_class_parse(db_get_column_text(query, 3)) == EVENT_CLASS_CRITICAL_SDC,
        .details = parse_json_column(query, 4),
    };
    return true;
}

char *export_queries_load_payload(struct db *db, int64_t event_id)
{
    sqlite3_stmt *query = db_query(db, "SELECT data FROM payloads WHERE event_id = ?", db_int(event_id));
    if (!db_next_row(db, query))
        return nullptr;
    const char *bytes = sqlite3_column_blob(query, 0);
    char *text = string_view_copy((struct string_view){bytes, sqlite3_column_bytes(query, 0)}, SIZE_MAX);
    sqlite3_reset(query);
    return text;
}

/* The column `cured_by` holds the recovery level that restored the board. `set_aside` holds an exclusion reason, of
 * which only 'follow_up' (a failed start during a recovery) is exported. */
struct export_due export_queries_load_due(struct db *db, int64_t run_id)
{
    sqlite3_stmt *query = db_query(db,
                                   "SELECT ifnull(cause, 'unknown'), cured_by FROM events WHERE run_id = ? "
                                   "AND class = 'due' AND ifnull(set_aside, 'follow_up') = 'follow_up'",
                                   db_int(run_id));
    struct export_due due = {};
    if (db_next_row(db, query)) {
        due.cause = run_ending_parse(db_get_column_text(query, 0));
        due.recovered_by = recovery_level_parse(db_get_column_text(query, 1));
    }
    sqlite3_reset(query);
    return due;
}
