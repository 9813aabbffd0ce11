#include "host/store/log_timing.h"

#include "common/base/memory.h"

/* Maps a time t to new_start_us + (t - old_start_us) * scale. */
struct time_transform {
    int64_t old_start_us, new_start_us;
    double scale;
};

/* An SQL assignment that applies the transform in parameters 2 to 4 to `column`. */
#define TRANSFORM(column) column " = ?3 + CAST(round((" column " - ?2) * ?4) AS INTEGER)"

static void transform_run_times(struct db *db, int64_t run_id, struct time_transform transform)
{
    // clang-format off
    static const char *const statements[] = {
        "UPDATE runs SET " TRANSFORM("started_us") ", " TRANSFORM("ended_us") ", " TRANSFORM("reported_us")
        " WHERE id = ?1",
        "UPDATE events SET " TRANSFORM("time_us") " WHERE run_id = ?1",
        /* The times are part of the primary key. Negating run_id keeps updated rows from colliding with the others. */
        "UPDATE progress SET run_id = -?1, " TRANSFORM("to_us") ", " TRANSFORM("from_us") ", " TRANSFORM("due_from_us")
        " WHERE run_id = ?1",
    };
    // clang-format on
    const struct db_value values[] = {
        db_int(run_id), db_int(transform.old_start_us), db_int(transform.new_start_us), db_real(transform.scale), {},
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        db_next_row(db, db_query_with_values(db, statements[i], values));
    db_run(db, "UPDATE progress SET run_id = ?1 WHERE run_id = -?1", db_int(run_id));
}

/* In `logs`, `timed` is true if the lines have timestamps, `total_ns` is the busy time, `closed_us` is the time from
 * the start to the server's closing line, and `normal` is true if the program was still working at that line. */
void log_timing_estimate_durations(struct db *db)
{
    /* The duty cycle is busy time over elapsed time, summed over the runs that ended normally with the same workload
     * and setup. It is taken from the same board if possible, else from all boards, and else it is 1. The estimates go
     * into a temporary table, because the loop below modifies `runs`. */
    db_run_script(
        db, "CREATE TEMP TABLE durations AS "
            "WITH logged AS (SELECT r.*, l.timed, l.total_ns / 1e3 AS busy_us, l.closed_us, l.normal, "
            "  iif(l.normal, l.total_ns / 1e3, 0) AS normal_busy_us, "
            "  iif(l.normal AND l.total_ns, l.closed_us, 0) AS normal_elapsed_us "
            "  FROM logs l JOIN runs r ON r.id = l.run_id), "
            "with_duty_cycle AS (SELECT *, coalesce("
            "  total(normal_busy_us) OVER same_board / total(normal_elapsed_us) OVER same_board, "
            "  total(normal_busy_us) OVER all_boards / total(normal_elapsed_us) OVER all_boards, 1) AS duty_cycle "
            "  FROM logged WINDOW same_board AS (PARTITION BY workload, setup_id, dut_id), "
            "  all_boards AS (PARTITION BY workload, setup_id)) "
            "SELECT id, started_us, ended_us - started_us AS stored_us, "
            "  CAST(max(busy_us, iif(normal, closed_us, min(busy_us / duty_cycle, ifnull(closed_us, 1e15)))) "
            "  AS INTEGER) AS estimated_us "
            "FROM with_duty_cycle WHERE NOT timed AND ended_us > started_us");
    sqlite3_stmt *query = db_query(
        db, "SELECT id, started_us, stored_us, estimated_us FROM durations WHERE abs(estimated_us - stored_us) > 1");
    while (db_next_row(db, query)) {
        int64_t run_id = sqlite3_column_int64(query, 0), started_us = sqlite3_column_int64(query, 1);
        double stored_us = sqlite3_column_double(query, 2), estimated_us = sqlite3_column_double(query, 3);
        transform_run_times(db, run_id, (struct time_transform){started_us, started_us, estimated_us / stored_us});
    }
    db_run_script(db, "DROP TABLE durations");
}

void log_timing_set_clock_offset(struct db *db, int64_t set_id, int64_t offset_us)
{
    int64_t old_offset_us = db_query_integer(db, 0, "SELECT offset_us FROM log_sets WHERE id = ?", db_int(set_id));
    int64_t shift_us = offset_us - old_offset_us;
    if (shift_us == 0)
        return;
    sqlite3_stmt *query = db_query(
        db, "SELECT r.id, started_us FROM logs CROSS JOIN runs r ON r.id = run_id WHERE set_id = ?", db_int(set_id));
    while (db_next_row(db, query)) {
        int64_t run_id = sqlite3_column_int64(query, 0), started_us = sqlite3_column_int64(query, 1);
        transform_run_times(db, run_id, (struct time_transform){started_us, started_us + shift_us, 1});
    }
    db_run(db, "UPDATE log_sets SET offset_us = ? WHERE id = ?", db_int(offset_us), db_int(set_id));
    /* An event's fluence is counted from its board's first run, and no trigger watches `started_us`. */
    db_run(db, "UPDATE ledger SET stale_from_us = 0");
}
