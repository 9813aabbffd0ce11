/* Writes the tables `runs`, `progress` and `setups`. A run is one execution of a workload on a board. The functions run
 * in the caller's write transaction, and only borrow their arguments. */
#pragma once

#include "common/protocol/progress_state.h"
#include "host/store/db.h"
#include "host/store/run_types.h"

struct run_start {
    int64_t board_id;
    const char *workload;
    const json_t *arguments; /* The workload's command-line arguments, as an array of strings. */
    int64_t pid;             /* 0 if it is not known. */
    int64_t time_us;
};

/* Returns the id of the new run. */
int64_t runs_add_run(struct db *db, const struct run_start *start);
/* Deletes a run with its progress and its events. */
void runs_delete_run(struct db *db, int64_t run_id);

/* `setup` describes the model, precision, device and so on. Runs with equal setups share one row of `setups`. */
void runs_set_setup(struct db *db, int64_t run_id, const json_t *setup);

/* Stores the iterations and the busy time that the run has gained since its last stored report. A report without new
 * iterations is ignored. `clock_offset_us` is the host's time minus the board's. */
void runs_add_progress(struct db *db, int64_t run_id, const struct progress *progress, int64_t clock_offset_us);
/* Returns the end of the run's last stored iteration, or the start of the run if there is none. */
int64_t runs_get_last_report_us(struct db *db, int64_t run_id);

/* The exit report is the workload's own statement of why it ends. */
void runs_set_exit_report(struct db *db, int64_t run_id, const json_t *exit_report);
/* Returns a new reference, or nullptr if the run has no exit report. */
[[nodiscard]] json_t *runs_load_exit_report(struct db *db, int64_t run_id);

void runs_set_ending(struct db *db, int64_t run_id, enum run_ending ending, int64_t ended_us);
/* Marks the run as still in progress. */
void runs_clear_ending(struct db *db, int64_t run_id);
