#include "host/store/fluence_queries.h"

/* Defines the table `rules`: the positions and the active exclusions of the board ?1. An exclusion has no position_id.
 * A position with no end lasts until ?2. */
#define WITH_RULES                                                                                                     \
    "WITH rules AS (SELECT max(ifnull(from_us, 0), 0) AS start_us, ifnull(to_us, ?2) AS end_us, id AS position_id, "   \
    "facility_factor, attenuation FROM positions WHERE dut = ?1 OR (?1 IS NULL AND facility_factor > 0) UNION ALL "    \
    "SELECT max(from_us, 0), to_us, NULL, NULL, NULL FROM exclusions "                                                 \
    "WHERE undone_us IS NULL AND (dut IS NULL OR dut = ?1)) "

void fluence_queries_scan_nominal_spans(struct db *db,
                                        void (*on_span)(void *context, struct time_span span, double flux),
                                        void *context)
{
    /* A mark lasts until the next one. A mark with a NULL flux ends the previous span and starts none. */
    sqlite3_stmt *row = db_query(db,
                                 "SELECT * FROM (SELECT time_us, lead(time_us, 1, ?) OVER (ORDER BY time_us, id), "
                                 "flux FROM beam_marks WHERE undone_us IS NULL) WHERE flux >= 0 ORDER BY 1, 2",
                                 db_int(CLOCK_NEVER_US));
    while (db_next_row(db, row)) {
        struct time_span span = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
        on_span(context, span, sqlite3_column_double(row, 2));
    }
}

void fluence_queries_scan_rule_boundaries(struct db *db, const char *board_name,
                                          void (*on_boundary)(void *context, int64_t time_us), void *context)
{
    sqlite3_stmt *row = db_query(db,
                                 WITH_RULES "SELECT start_us FROM rules WHERE start_us > 0 AND start_us < ?2 UNION "
                                            "SELECT end_us FROM rules WHERE end_us > 0 AND end_us < ?2 ORDER BY 1",
                                 db_text(board_name), db_int(CLOCK_NEVER_US));
    while (db_next_row(db, row))
        on_boundary(context, sqlite3_column_int64(row, 0));
}

void fluence_queries_scan_rules(struct db *db, const char *board_name,
                                void (*on_rule)(void *context, const struct fluence_rule *rule), void *context)
{
    sqlite3_stmt *row = db_query(db, WITH_RULES "SELECT * FROM rules WHERE start_us < ?2 ORDER BY position_id",
                                 db_text(board_name), db_int(CLOCK_NEVER_US));
    while (db_next_row(db, row)) {
        struct fluence_rule rule = {
            .span = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)},
            .is_exclusion = sqlite3_column_type(row, 2) == SQLITE_NULL,
            .position_id = sqlite3_column_int64(row, 2),
            .facility_factor = sqlite3_column_double(row, 3),
            .attenuation = sqlite3_column_double(row, 4),
        };
        on_rule(context, &rule);
    }
}

void fluence_queries_scan_boards(struct db *db, void (*on_board)(void *context, const struct board_start *board),
                                 void *context)
{
    sqlite3_stmt *row = db_query(
        db, "SELECT id, name, (SELECT min(started_us) FROM runs WHERE dut_id = duts.id) FROM duts ORDER BY id");
    while (db_next_row(db, row)) {
        struct board_start board = {
            .board_id = sqlite3_column_int64(row, 0),
            .board_name = db_get_column_text(row, 1),
            .first_run_us = sqlite3_column_int64(row, 2),
        };
        on_board(context, &board);
    }
}
