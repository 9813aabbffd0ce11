/* Released column names in these statements: `events.set_aside` is the reason for excluding an event. In `logs`, `side`
 * is the writer, `began` is the text of the #BEGIN line, `mark` and `mark_index` are the text and the number of the
 * first #IT line, and `twin_id` is the server's log that a board's log was merged into. The table `judged_runs` lists
 * the runs that classified an SDC as critical or tolerable. */
#include "host/store/log_deduplicate.h"

#include "common/base/memory.h"
#include "host/store/runs.h"

/* In these fragments and in merge_statements, ?1 is the server's run and ?2 is the board's. */
#define FROM_SERVER_SDCS "FROM events s WHERE s.run_id = ?1 AND s.class GLOB '*sdc' "
/* The server's SDCs that the board's log replaces: those in the same iteration, and unconfirmed ones in iterations that
 * both logs cover. */
#define SUPERSEDED_EVENT_IDS                                                                                           \
    "SELECT id " FROM_SERVER_SDCS "AND (iteration IN (SELECT iteration FROM events WHERE run_id = ?2) OR "             \
    "(json_extract(details, '$.unconfirmed') AND "                                                                     \
    "iteration < (SELECT min(iterations) FROM runs WHERE id IN (?1, ?2))))"

static const char *const merge_statements[] = {
    /* Exclude the board's SDCs in iterations for which the server's run has no exposure. Until a later statement finds
     * a better time, each SDC gets the end of the server's run. */
    "UPDATE events SET set_aside = iif(iteration > r.iterations OR iteration <= r.iterations - "
    "(SELECT total(iterations) FROM progress WHERE run_id = ?1), 'harness', set_aside), time_us = r.ended_us "
    "FROM runs r WHERE r.id = ?1 AND run_id = ?2",
    /* Interpolate each SDC's time within the server's progress row that contains its iteration. */
    "UPDATE events SET time_us = p.to_us - "
    "CAST(1.0 * (p.to_us - p.from_us) * (p.last_iteration - iteration) / p.iterations AS INTEGER) "
    "FROM (SELECT *, (SELECT iterations FROM runs WHERE id = ?1) + iterations - sum(iterations) "
    "OVER (ORDER BY to_us DESC) AS last_iteration FROM progress WHERE run_id = ?1) p "
    "WHERE events.run_id = ?2 AND iteration > p.last_iteration - p.iterations AND iteration <= p.last_iteration",
    /* If the server logged the same SDC, use its exact time instead. */
    "UPDATE events SET time_us = ifnull((SELECT min(time_us) " FROM_SERVER_SDCS "AND s.iteration = events.iteration), "
    "time_us) WHERE run_id = ?2",
    /* Replace the server's SDCs with the board's. */
    "DELETE FROM payloads WHERE event_id IN (" SUPERSEDED_EVENT_IDS ")",
    "DELETE FROM event_tags WHERE event_id IN (" SUPERSEDED_EVENT_IDS ")",
    "DELETE FROM events WHERE id IN (" SUPERSEDED_EVENT_IDS ")",
    "UPDATE events SET run_id = ?1 WHERE run_id = ?2",
    "INSERT OR IGNORE INTO judged_runs SELECT id, workload FROM runs WHERE id = ?1 AND EXISTS "
    "(SELECT 1 FROM judged_runs WHERE run_id = ?2)",
    /* Use the board's setup if the server did not receive the #HEADER line. */
    "UPDATE runs SET setup_id = iif(EXISTS (SELECT 1 FROM setups "
    "WHERE id = runs.setup_id AND json_extract(description, '$.header') NOTNULL), runs.setup_id, b.setup_id) "
    "FROM runs b WHERE runs.id = ?1 AND b.id = ?2",
    /* Link the board's log to the server's. */
    "UPDATE logs SET twin_id = (SELECT id FROM logs WHERE run_id = ?1), run_id = NULL WHERE run_id = ?2",
};

/* Moves the board's SDCs into the server's run, and deletes the board's run. Does nothing if either log has already
 * been merged with another. */
static void merge_runs(struct db *db, int64_t server_run_id, int64_t board_run_id)
{
    bool are_both_unmerged = db_query_integer(db, false,
                                              "SELECT 1 FROM logs s, logs b WHERE s.run_id = ? AND b.run_id = ? "
                                              "AND NOT EXISTS (SELECT 1 FROM logs WHERE twin_id = s.id)",
                                              db_int(server_run_id), db_int(board_run_id));
    if (!are_both_unmerged)
        return;
    const struct db_value values[] = {db_int(server_run_id), db_int(board_run_id), {}};
    for (size_t i = 0; i < COUNT_OF(merge_statements); i++)
        db_next_row(db, db_query_with_values(db, merge_statements[i], values));
    runs_delete_run(db, board_run_id);
}

/* Collects candidates: a server's log `s` and an unmerged board's log `b`, of which one has an id of at least ?1. A
 * condition must follow. Candidates go into a temporary table, because merging modifies `logs`. */
#define INSERT_CANDIDATES_WHERE                                                                                        \
    "INSERT INTO candidates SELECT s.run_id, b.run_id, b.path, s.mark FROM logs s CROSS JOIN logs b "                  \
    "WHERE s.side = 'server' AND b.side = 'board' AND b.run_id NOTNULL AND max(s.id, b.id) >= ?1 AND "
#define SAME_BOARD "(SELECT count(DISTINCT dut_id) FROM log_sets WHERE id IN (s.set_id, b.set_id)) = 1 "
/* A board without a real-time clock starts every run at the same time, so names and #BEGIN lines can repeat. If the
 * first #IT lines of both logs are of the same iteration, they must therefore be equal. */
#define COMPATIBLE_FIRST_ITERATION "(s.mark_index IS NOT b.mark_index OR s.mark IS b.mark) "

/* Merges the logs that match by the server's #LOGFILE line (`board_file`), which names the board's file, and then those
 * that match by the #BEGIN line (`began`). The best candidates come first. One log of a pair must have an id of at
 * least `first_new_id`. `mark` is the text of a log's first #IT line. */
static void merge_pairs_by_start_lines(struct db *db, int64_t first_new_id)
{
    db_run(db, INSERT_CANDIDATES_WHERE "b.name = s.board_file AND " COMPATIBLE_FIRST_ITERATION, db_int(first_new_id));
    db_run(db,
           INSERT_CANDIDATES_WHERE "b.began = s.began AND ((s.mark = b.mark AND s.board_file ISNULL) "
                                   "OR (" SAME_BOARD "AND " COMPATIBLE_FIRST_ITERATION ")) "
                                   "ORDER BY NOT " SAME_BOARD ", s.mark IS NOT b.mark",
           db_int(first_new_id));
    sqlite3_stmt *query = db_query(db, "SELECT server_run_id, board_run_id FROM candidates");
    while (db_next_row(db, query))
        merge_runs(db, sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1));
}

/* Merges a server's log that has neither a #LOGFILE line (`board_file`) nor a #BEGIN line (`began`) with the board's
 * log that contains its first #IT line (`mark`). One of the two must have an id of at least `first_new_id`. */
static void merge_pairs_by_first_iteration(struct db *db, int64_t first_new_id, file_search_function *file_contains)
{
    db_run(db,
           INSERT_CANDIDATES_WHERE "s.began ISNULL AND s.board_file ISNULL AND s.mark NOTNULL AND " SAME_BOARD
                                   "AND s.mark_index < (SELECT iterations FROM runs WHERE id = b.run_id)",
           db_int(first_new_id));
    sqlite3_stmt *query =
        db_query(db, "SELECT server_run_id, board_run_id, board_path, server_first_iteration FROM candidates");
    while (db_next_row(db, query))
        if (file_contains(db_get_column_text(query, 2), db_get_column_text(query, 3)))
            merge_runs(db, sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1));
}

void log_deduplicate_merge_pairs(struct db *db, int64_t first_new_id, file_search_function *file_contains)
{
    db_run_script(db, "CREATE TEMP TABLE candidates (server_run_id, board_run_id, board_path, server_first_iteration)");
    merge_pairs_by_start_lines(db, first_new_id);
    db_run_script(db, "DELETE FROM candidates");
    merge_pairs_by_first_iteration(db, first_new_id, file_contains);
    db_run_script(db, "DROP TABLE candidates");
}
