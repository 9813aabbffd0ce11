#include "host/store/logs.h"

#include "common/base/memory.h"
#include "host/store/runs.h"

static const char *const log_writer_names[] = {[LOG_WRITER_BOARD] = "board", [LOG_WRITER_SERVER] = "server"};

void logs_ensure_campaign(struct db *db, bool is_simulated, int64_t time_us)
{
    db_run(db, "INSERT OR IGNORE INTO campaign VALUES (1, 'imported logs', ?, ?)", db_int(is_simulated),
           db_int(time_us));
}

int64_t logs_find_board(struct db *db, const char *board_name)
{
    return db_query_integer(db, 0, "SELECT id FROM duts WHERE name = ?", db_text(board_name));
}

/* The state 'retired' marks a board that is not in the campaign file, so that the daemon does not supervise it. */
int64_t logs_add_board(struct db *db, const char *board_name)
{
    return db_query_integer(db, 0, "INSERT INTO duts (name, state) VALUES (?, 'retired') RETURNING id",
                            db_text(board_name));
}

bool logs_has_daemon_run_at(struct db *db, int64_t board_id, int64_t time_us)
{
    /* Only the daemon's runs have `arguments`. */
    return db_query_integer(db, false,
                            "SELECT ifnull(ended_us, reported_us) >= ?2 AND arguments NOTNULL FROM runs "
                            "WHERE dut_id = ?1 AND started_us < ?2 + 1000000 ORDER BY started_us DESC LIMIT 1",
                            db_int(board_id), db_int(time_us));
}

struct log_set logs_find_or_add_set(struct db *db, const char *directory, int64_t board_id, enum log_writer writer,
                                    const char *timezone_name)
{
    /* The update changes nothing, but makes RETURNING yield the existing row. */
    sqlite3_stmt *query =
        db_query(db,
                 "INSERT INTO log_sets (folder, dut_id, side, timezone) VALUES (?, ?, ?, ?) "
                 "ON CONFLICT DO UPDATE SET side = side RETURNING id, offset_us",
                 db_text(directory), db_int(board_id), db_text(log_writer_names[writer]), db_text(timezone_name));
    struct log_set set = {};
    while (db_next_row(db, query))
        set = (struct log_set){.id = sqlite3_column_int64(query, 0), .offset_us = sqlite3_column_int64(query, 1)};
    return set;
}

int64_t *logs_select_sets(struct db *db, const char *selector, size_t *set_count)
{
    int64_t *ids = nullptr;
    *set_count = 0;
    sqlite3_stmt *query =
        db_query(db, "SELECT id FROM log_sets WHERE ?1 IN ('all', CAST(id AS TEXT))", db_text(selector));
    while (db_next_row(db, query))
        *APPEND(ids, *set_count) = sqlite3_column_int64(query, 0);
    return ids;
}

/* In `logs`, `side` is the writer of the log, `mark` is the text of its first #IT line, and `pattern` is the value of
 * --critical. */
struct stored_log logs_find_copy(struct db *db, const struct log_identity *identity)
{
    /* Of several candidates, one with the same content is preferred, and then one with the same path. */
    sqlite3_stmt *query =
        db_query(db,
                 "SELECT l.id, l.run_id, l.size, hash = ?7 AND timezone = ?3 AND ifnull(?4 = ifnull(pattern, ''), 1) "
                 "FROM logs l CROSS JOIN log_sets s ON s.id = set_id WHERE name = ?1 AND l.side = ?2 "
                 "AND (path = ?5 OR ifnull(mark = ?6, 1)) ORDER BY hash != ?7, path != ?5",
                 db_text(identity->file_name), db_text(log_writer_names[identity->writer]),
                 db_text(identity->timezone_name), db_text(identity->critical_pattern), db_text(identity->path),
                 db_text(identity->first_iteration), db_int(identity->hash));
    struct stored_log log = {};
    if (db_next_row(db, query)) {
        log.id = sqlite3_column_int64(query, 0);
        log.run_id = sqlite3_column_int64(query, 1);
        log.size = sqlite3_column_int64(query, 2);
        log.is_identical = sqlite3_column_int(query, 3);
    }
    sqlite3_reset(query);
    return log;
}

bool logs_has_file(struct db *db, const char *file_name, const char *path)
{
    return db_query_integer(db, false, "SELECT 1 FROM logs WHERE name = ? AND path = ?", db_text(file_name),
                            db_text(path));
}

int64_t logs_get_next_id(struct db *db)
{
    return db_query_integer(db, 0, "SELECT max(id) FROM logs") + 1;
}

/* Among the released columns, `side` is the writer of the log, `began` the text of its #BEGIN line, `mark` and
 * `mark_index` the text and number of its first #IT line, `total_ns` its busy time, and `closed_us` the time from its
 * start to its closing line. */
int64_t logs_add_log(struct db *db, const struct log_record *record, int64_t min_id)
{
    const struct log_identity *identity = &record->identity;
    const struct log_run_summary *run = &record->run;
    return db_query_integer(
        db, 0,
        "INSERT INTO logs (id, set_id, name, side, path, size, hash, pattern, run_id, board_file, began, mark, "
        "mark_index, timed, total_ns, closed_us, normal) "
        "VALUES (max(?, (SELECT ifnull(max(id), 0) + 1 FROM logs)), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
        "RETURNING id",
        db_int(min_id), db_int(record->set_id), db_text(identity->file_name),
        db_text(log_writer_names[identity->writer]), db_text(identity->path), db_int(identity->size),
        db_int(identity->hash), db_text(identity->critical_pattern), db_int(run->run_id),
        db_text(record->board_file_name), db_text(record->begin_text), db_text(identity->first_iteration),
        db_int_if(identity->first_iteration, record->first_iteration_index), db_int(record->has_timestamps),
        db_int(run->busy_ns), db_int_if(run->closing_elapsed_us >= 0, run->closing_elapsed_us),
        db_int(run->has_normal_end));
}

/* In a board's log, `twin_id` is the id of the server's log that it was merged into. */
void logs_delete_log(struct db *db, const struct stored_log *log)
{
    runs_delete_run(db, log->run_id);
    db_run(db, "DELETE FROM logs WHERE id = ?1 OR twin_id = ?1", db_int(log->id));
}

/* In a board's log, `twin_id` is the id of the server's log that it was merged into. */
char *logs_get_merged_path(struct db *db, int64_t log_id)
{
    sqlite3_stmt *query = db_query(db, "SELECT path FROM logs WHERE twin_id = ?", db_int(log_id));
    char *path = db_next_row(db, query) ? db_copy_column_text(query, 0) : nullptr;
    sqlite3_reset(query);
    return path;
}

void logs_create_selection(struct db *db)
{
    db_run_script(db, "CREATE TEMP TABLE selected_logs (id INTEGER PRIMARY KEY)");
}

void logs_add_to_selection(struct db *db, int64_t log_id)
{
    db_run(db, "INSERT OR IGNORE INTO selected_logs VALUES (?)", db_int(log_id));
}

/* The runs of the selected logs. A board's log that was merged has the run of the server's log. */
#define SELECTED_RUN_IDS                                                                                               \
    "(SELECT ifnull(log.run_id, server.run_id) FROM selected_logs JOIN logs log USING (id) "                           \
    "LEFT JOIN logs server ON server.id = log.twin_id) "

/* `set_aside` is the reason for excluding an event regardless of the beam, or NULL. `twin_id` is set in a board's log
 * that was merged into a server's log. */
struct log_selection_totals logs_get_selection_totals(struct db *db)
{
    sqlite3_stmt *query = db_query(db, "SELECT (SELECT count(*) FROM runs WHERE id IN " SELECTED_RUN_IDS "), "
                                       "count(*) FILTER (WHERE class GLOB '*sdc'), "
                                       "count(*) FILTER (WHERE json_extract(details, '$.unconfirmed')), "
                                       "count(*) FILTER (WHERE class = 'due' AND set_aside ISNULL), "
                                       "(SELECT count(twin_id) FROM selected_logs JOIN logs USING (id)) "
                                       "FROM events WHERE run_id IN " SELECTED_RUN_IDS);
    struct log_selection_totals totals = {};
    while (db_next_row(db, query)) {
        totals.run_count = sqlite3_column_int64(query, 0);
        totals.sdc_count = sqlite3_column_int64(query, 1);
        totals.unconfirmed_sdc_count = sqlite3_column_int64(query, 2);
        totals.due_count = sqlite3_column_int64(query, 3);
        totals.merged_log_count = sqlite3_column_int64(query, 4);
    }
    return totals;
}

/* `left_out` is the final exclusion reason of an event. Until the event has a tag, only `set_aside` is available, which
 * is the reason that does not depend on the beam. */
json_t *logs_count_excluded_sdcs(struct db *db)
{
    json_t *counts = json_object();
    sqlite3_stmt *query = db_query(db, "SELECT ifnull(left_out, set_aside) AS reason, count(*) FROM events e "
                                       "LEFT JOIN event_tags t ON t.event_id = e.id WHERE run_id IN " SELECTED_RUN_IDS
                                       "AND class GLOB '*sdc' AND reason NOTNULL GROUP BY 1");
    while (db_next_row(db, query))
        json_object_set_new(counts, db_get_column_text(query, 0), json_integer(sqlite3_column_int64(query, 1)));
    return counts;
}
