/* The queries of `beamrig export logs`. They stream rows through cursors, so that memory use does not grow with the
 * campaign. Every function works within the caller's transaction, and a cursor is valid until that ends. Only one
 * cursor of each kind can be open at a time, and none needs to be closed. */
#pragma once

#include "host/store/db.h"
#include "host/store/run_types.h"

struct export_cursor {
    struct db *db;
    sqlite3_stmt *query;
};

/* The strings are valid until the cursor advances. Call export_run_free to release the JSON. */
struct export_run {
    int64_t id;
    const char *board_name, *workload;
    int64_t started_us, ended_us;
    enum run_ending ending;
    json_t *setup, *exit_report;      /* each may be null */
    int64_t unlogged_iteration_count; /* iterations that were complete before its imported log began */
    bool is_from_board_log;           /* it was imported from a log that the board wrote */
};

struct export_progress {
    int64_t to_us, due_from_us;
    int64_t iteration_count, busy_ns; /* since the previous row */
};

struct export_sdc {
    int64_t id, time_us, iteration;
    bool is_critical;
    json_t *details; /* may be null; the caller releases it */
};

struct export_due {
    enum run_ending cause; /* RUN_ENDING_NONE if the run has no DUE to export */
    enum recovery_level recovered_by;
};

int64_t export_queries_count_runs(struct db *db);

/* Each `open` function returns a cursor for the matching `next` function, which returns false after the last row. */

/* All runs, in order of their start. */
struct export_cursor export_queries_open_runs(struct db *db);
bool export_queries_next_run(struct export_cursor cursor, struct export_run *run);
void export_run_free(struct export_run *run);

/* A run's progress, in order of time. */
struct export_cursor export_queries_open_progress(struct db *db, int64_t run_id);
bool export_queries_next_progress(struct export_cursor cursor, struct export_progress *progress);

/* A run's SDCs, in order of iteration, without repeats and errors of the harness. */
struct export_cursor export_queries_open_sdcs(struct db *db, int64_t run_id);
bool export_queries_next_sdc(struct export_cursor cursor, struct export_sdc *sdc);

/* Returns what an external program sent with an SDC, with spaces for null bytes, or null if there is none. The caller
 * frees it. */
[[nodiscard]] char *export_queries_load_payload(struct db *db, int64_t event_id);

/* Returns the run's DUE, if it is counted or is a failed start during a recovery. */
struct export_due export_queries_load_due(struct db *db, int64_t run_id);
