#include "host/store/log_runs.h"

int64_t log_runs_add_run(struct db *db, int64_t board_id, const char *workload, int64_t started_us)
{
    return db_query_integer(db, 0, "INSERT INTO runs (dut_id, workload, started_us) VALUES (?, ?, ?) RETURNING id",
                            db_int(board_id), db_text(workload), db_int(started_us));
}

void log_runs_add_progress(struct db *db, int64_t run_id, const struct log_progress *progress)
{
    db_run(db,
           "INSERT INTO progress (run_id, to_us, from_us, due_from_us, iterations, busy_ns) VALUES (?, ?, ?, ?, ?, ?)",
           db_int(run_id), db_int(progress->to_us), db_int(progress->from_us), db_int(progress->due_from_us),
           db_int(progress->iteration_count), db_int(progress->busy_ns));
}

/* The column `last_words` holds the program's exit report, and `reported_us` the end of its last iteration. */
void log_runs_set_end(struct db *db, int64_t run_id, const struct log_run_end *end)
{
    db_run(db,
           "UPDATE runs SET ended_us = ?, ending = ?, last_words = ?, iterations = ?, busy_ns = ?, reported_us = ? "
           "WHERE id = ?",
           db_int(end->ended_us), db_text(run_ending_get_name(end->ending)), db_json(end->exit_report),
           db_int(end->iteration_count), db_int(end->busy_ns), db_int_if(end->has_progress, end->last_iteration_us),
           db_int(run_id));
}
