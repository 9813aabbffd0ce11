/* Writes the rows of `runs` and `progress` for imported logs. A log states its run's times and totals outright, whereas
 * runs.h derives them from a live board's reports. Every function works within the caller's transaction. */
#pragma once

#include "host/store/db.h"
#include "host/store/run_types.h"

/* A row of `progress`: the iterations that a run completed from `from_us` to `to_us`. */
struct log_progress {
    int64_t from_us, to_us;
    int64_t due_from_us; /* when exposure to DUEs starts; `to_us` if there is none */
    int64_t iteration_count, busy_ns;
};

struct log_run_end {
    int64_t ended_us;
    enum run_ending ending;
    const json_t *exit_report; /* may be null */
    int64_t iteration_count, busy_ns;
    bool has_progress; /* the log shows at least one iteration */
    int64_t last_iteration_us;
};

/* Returns the id of the new run. */
int64_t log_runs_add_run(struct db *db, int64_t board_id, const char *workload, int64_t started_us);
void log_runs_add_progress(struct db *db, int64_t run_id, const struct log_progress *progress);
void log_runs_set_end(struct db *db, int64_t run_id, const struct log_run_end *end);
