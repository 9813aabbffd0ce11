#include "host/store/runs.h"

#include <assert.h>

int64_t runs_add_run(struct db *db, const struct run_start *start)
{
    assert(start->workload);
    db_run(db, "INSERT INTO runs (dut_id, workload, arguments, pid, started_us) VALUES (?, ?, ?, ?, ?)",
           db_int(start->board_id), db_text(start->workload), db_json(start->arguments),
           db_int_if(start->pid, start->pid), db_int(start->time_us));
    return sqlite3_last_insert_rowid(db->handle);
}

void runs_delete_run(struct db *db, int64_t run_id)
{
    db_run(db, "DELETE FROM payloads WHERE event_id IN (SELECT id FROM events WHERE run_id = ?)", db_int(run_id));
    db_run(db, "DELETE FROM event_tags WHERE event_id IN (SELECT id FROM events WHERE run_id = ?)", db_int(run_id));
    db_run(db, "DELETE FROM events WHERE run_id = ?", db_int(run_id));
    db_run(db, "DELETE FROM progress WHERE run_id = ?", db_int(run_id));
    db_run(db, "DELETE FROM judged_runs WHERE run_id = ?", db_int(run_id));
    db_run(db, "DELETE FROM runs WHERE id = ?", db_int(run_id));
}

void runs_set_setup(struct db *db, int64_t run_id, const json_t *setup)
{
    db_run(db, "INSERT OR IGNORE INTO setups (description) VALUES (?)", db_json(setup));
    db_run(db, "UPDATE runs SET setup_id = (SELECT id FROM setups WHERE description = ?) WHERE id = ?", db_json(setup),
           db_int(run_id));
}

void runs_add_progress(struct db *db, int64_t run_id, const struct progress *progress, int64_t clock_offset_us)
{
    if (progress->iteration_count <= 0)
        return;
    int64_t end_us = progress->last_iteration_end_ns / 1000 + clock_offset_us;
    /* The interval starts at the previous report, converted with the current offset. Both of its ends thus come from
     * the board's clock, and it has its true length even if the host's clock was stepped in between. In the first
     * interval, SDC exposure starts with the first iteration, and DUE exposure at the end of that iteration. */
    db_run(db,
           "INSERT OR IGNORE INTO progress (run_id, to_us, from_us, due_from_us, iterations, busy_ns) "
           "SELECT id, ?2, ifnull(reported_ns, ?3) / 1000 + ?5, ifnull(reported_ns, ?4) / 1000 + ?5, "
           "?6 - iterations, ?7 - busy_ns FROM runs WHERE id = ?1 AND iterations < ?6",
           db_int(run_id), db_int(end_us), db_int(progress->start_ns), db_int(progress->first_iteration_end_ns),
           db_int(clock_offset_us), db_int(progress->iteration_count), db_int(progress->busy_ns));
    db_run(db,
           "UPDATE runs SET iterations = ?2, busy_ns = ?3, reported_ns = ?4, reported_us = ?5 "
           "WHERE id = ?1 AND iterations < ?2",
           db_int(run_id), db_int(progress->iteration_count), db_int(progress->busy_ns),
           db_int(progress->last_iteration_end_ns), db_int(end_us));
}

int64_t runs_get_last_report_us(struct db *db, int64_t run_id)
{
    return db_query_integer(db, 0, "SELECT ifnull(reported_us, started_us) FROM runs WHERE id = ?", db_int(run_id));
}

/* The column `last_words` holds the exit report: the workload's own statement of why it exits. */
void runs_set_exit_report(struct db *db, int64_t run_id, const json_t *exit_report)
{
    db_run(db, "UPDATE runs SET last_words = ? WHERE id = ?", db_json(exit_report), db_int(run_id));
}

/* The column `last_words` holds the exit report. The alias's suffix ":json" makes the query parse it. */
json_t *runs_load_exit_report(struct db *db, int64_t run_id)
{
    json_auto_t *row = db_query_json_row(
        db, "SELECT last_words AS 'exit_report:json' FROM runs WHERE id = ? AND last_words NOTNULL", db_int(run_id));
    return json_incref(json_object_get(row, "exit_report"));
}

void runs_set_ending(struct db *db, int64_t run_id, enum run_ending ending, int64_t ended_us)
{
    assert(ending != RUN_ENDING_NONE);
    db_run(db, "UPDATE runs SET ended_us = ?, ending = ? WHERE id = ?", db_int(ended_us),
           db_text(run_ending_get_name(ending)), db_int(run_id));
}

void runs_clear_ending(struct db *db, int64_t run_id)
{
    db_run(db, "UPDATE runs SET ended_us = NULL, ending = NULL WHERE id = ?", db_int(run_id));
}
