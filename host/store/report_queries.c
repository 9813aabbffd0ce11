#include "host/store/report_queries.h"

#include "common/base/text.h"

#include <math.h>

/* An SQL expression that formats a time in microseconds as ISO 8601, truncated to milliseconds. */
#define ISO_TIME(time_us) "strftime('%Y-%m-%dT%H:%M:%fZ', (" time_us ") / 1000 / 1e3, 'unixepoch')"

/* Returns a copy of the first column of the first row, or nullptr if there is no row. The column must not be NULL. */
static char *fetch_text(struct db *db, sqlite3_stmt *query)
{
    char *text = db_next_row(db, query) ? text_copy(db_get_column_text(query, 0)) : nullptr;
    sqlite3_reset(query);
    return text;
}

char *report_queries_get_campaign_name(struct db *db)
{
    return fetch_text(db, db_query(db, "SELECT name FROM campaign"));
}

void report_queries_scan_event_times(struct db *db, struct time_span span,
                                     void (*on_event)(void *context, int64_t time_us, enum event_class event_class),
                                     void *context)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT time_us, class FROM events WHERE time_us >= ? AND time_us < ? AND set_aside IS NULL",
                 db_int(span.from_us), db_int(span.to_us));
    while (db_next_row(db, row))
        on_event(context, sqlite3_column_int64(row, 0), event_class_parse(db_get_column_text(row, 1)));
}

void report_queries_scan_availability(struct db *db, int64_t board_id,
                                      void (*on_run)(void *context, const struct run_availability *run), void *context)
{
    sqlite3_stmt *row = db_query(
        db,
        "SELECT (SELECT due_from_us FROM progress WHERE run_id = r.id ORDER BY to_us LIMIT 1), "
        "iif(ending IN ('stopped', 'unknown'), NULL, ended_us) FROM runs r WHERE dut_id = ? ORDER BY started_us",
        db_int(board_id));
    while (db_next_row(db, row)) {
        struct run_availability run = {
            .first_iteration_end_us = sqlite3_column_int64(row, 0),
            .failure_us = sqlite3_column_int64(row, 1),
        };
        on_run(context, &run);
    }
}

void report_queries_scan_positioned_boards(struct db *db, void (*on_board)(void *context, const char *board_name),
                                           void *context)
{
    sqlite3_stmt *row = db_query(db, "SELECT DISTINCT dut FROM positions ORDER BY 1");
    while (db_next_row(db, row))
        on_board(context, db_get_column_text(row, 0));
}

char *report_queries_get_position_origin(struct db *db, int64_t position_id)
{
    return fetch_text(db, db_query(db, "SELECT ifnull(origin, 'the campaign file') FROM positions WHERE id = ?",
                                   db_int(position_id)));
}

void report_queries_scan_exclusions(struct db *db, void (*on_row)(void *context, const struct exclusion_listing *row),
                                    void *context)
{
    // clang-format off
    sqlite3_stmt *row = db_query(db,
        "SELECT id, dut, reason, user, " ISO_TIME("from_us") ", " ISO_TIME("to_us") ", " ISO_TIME("undone_us")
        " FROM exclusions ORDER BY id");
    // clang-format on
    while (db_next_row(db, row)) {
        struct exclusion_listing exclusion = {
            .id = sqlite3_column_int64(row, 0),
            .board_name = db_get_column_text(row, 1),
            .reason = db_get_column_text(row, 2),
            .user = db_get_column_text(row, 3),
            .from_time = db_get_column_text(row, 4),
            .to_time = db_get_column_text(row, 5),
            .undone_time = db_get_column_text(row, 6),
        };
        on_row(context, &exclusion);
    }
}

void report_queries_scan_beam_marks(struct db *db, void (*on_row)(void *context, const struct beam_mark_listing *row),
                                    void *context)
{
    // clang-format off
    sqlite3_stmt *row = db_query(db,
        "SELECT id, flux, " ISO_TIME("time_us") ", " ISO_TIME("undone_us") " FROM beam_marks ORDER BY time_us, id");
    // clang-format on
    while (db_next_row(db, row)) {
        struct beam_mark_listing mark = {
            .id = sqlite3_column_int64(row, 0),
            .flux = sqlite3_column_type(row, 1) == SQLITE_NULL ? NAN : sqlite3_column_double(row, 1),
            .time = db_get_column_text(row, 2),
            .undone_time = db_get_column_text(row, 3),
        };
        on_row(context, &mark);
    }
}

void report_queries_scan_count_sources(struct db *db,
                                       void (*on_row)(void *context, const struct count_source_listing *row),
                                       void *context)
{
    // clang-format off
    sqlite3_stmt *row = db_query(db,
        "SELECT timezone, nullif(counter, ''), kind, offset_us / 1e6, "
        ISO_TIME("(SELECT min(time_us) FROM readings WHERE source_id = id) + offset_us") ", "
        ISO_TIME("(SELECT max(time_us) FROM readings WHERE source_id = id) + offset_us")
        " FROM count_sources WHERE in_force");
    // clang-format on
    while (db_next_row(db, row)) {
        struct count_source_listing source = {
            .timezone = db_get_column_text(row, 0),
            .column = db_get_column_text(row, 1),
            .kind_name = db_get_column_text(row, 2),
            .offset_s = sqlite3_column_double(row, 3),
            .first_reading_time = db_get_column_text(row, 4),
            .last_reading_time = db_get_column_text(row, 5),
        };
        on_row(context, &source);
    }
}

void report_queries_scan_log_sets(struct db *db, void (*on_row)(void *context, const struct log_set_listing *row),
                                  void *context)
{
    // clang-format off
    sqlite3_stmt *row = db_query(db,
        "SELECT s.id, d.name, s.side, timezone, offset_us / 1e6, count(r.id), "
        ISO_TIME("min(started_us)") ", " ISO_TIME("max(ended_us)") ", folder "
        "FROM logs l JOIN log_sets s ON s.id = l.set_id JOIN duts d ON d.id = s.dut_id "
        "LEFT JOIN runs r ON r.id = l.run_id GROUP BY s.id");
    // clang-format on
    while (db_next_row(db, row)) {
        struct log_set_listing log_set = {
            .id = sqlite3_column_int64(row, 0),
            .board_name = db_get_column_text(row, 1),
            .writer = db_get_column_text(row, 2),
            .timezone = db_get_column_text(row, 3),
            .offset_s = sqlite3_column_double(row, 4),
            .run_count = sqlite3_column_int64(row, 5),
            .from_time = db_get_column_text(row, 6),
            .to_time = db_get_column_text(row, 7),
            .directory = db_get_column_text(row, 8),
        };
        on_row(context, &log_set);
    }
}

void report_queries_scan_notes(struct db *db, void (*on_row)(void *context, const struct note_listing *row),
                               void *context)
{
    sqlite3_stmt *row = db_query(db, "SELECT time, user, text FROM journal_log WHERE kind = 'note' ORDER BY id");
    while (db_next_row(db, row)) {
        struct note_listing note = {
            .time = db_get_column_text(row, 0),
            .user = db_get_column_text(row, 1),
            .text = db_get_column_text(row, 2),
        };
        on_row(context, &note);
    }
}

void report_queries_scan_daemon_versions(struct db *db,
                                         void (*on_version)(void *context, const char *version, int64_t start_count),
                                         void *context)
{
    sqlite3_stmt *row = db_query(db, "SELECT version, count(*) FROM configs GROUP BY 1 ORDER BY min(id)");
    while (db_next_row(db, row))
        on_version(context, db_get_column_text(row, 0), sqlite3_column_int64(row, 1));
}
