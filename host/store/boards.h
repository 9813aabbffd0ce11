/* Reads and writes the table `duts`, which holds what a daemon needs to take over each board from its predecessor, and
 * writes the boards' sensor data. The functions run in the caller's transaction, and only borrow their arguments. */
#pragma once

#include "common/protocol/start_command.h"
#include "host/store/board_types.h"
#include "host/store/db.h"
#include "host/store/run_types.h"

/* The random identifier of one agent process. Sequence numbers count from 1 for each identifier. */
struct agent_id {
    char text[32];
};

/* The supervision state that is saved whenever it changes. */
struct board_checkpoint {
    enum board_state state;
    enum recovery_level recovery_level; /* The last recovery action since the last correct output. */
    bool is_paused, is_switched_off;
    int64_t iteration_count; /* Of the current run. */
    struct schedule_cursor schedule_cursor;
};

/* Everything that the database holds about the supervision of one board. Its start commands have only the fields
 * `workload` and `arguments`, which together identify a workload. */
struct stored_board {
    int64_t id;
    char name[NAME_SIZE];
    struct board_checkpoint checkpoint;

    bool has_had_agent;
    struct agent_id agent_id;   /* Of the last agent. */
    int64_t committed_sequence; /* The sequence number of that agent's last stored record. */
    int64_t clock_offset_us;    /* The host's time minus that agent's. */

    enum run_state run_state;
    struct start_command *run_command; /* nullptr if `run_state` is RUN_STATE_NONE. */
    int64_t last_report_ns;            /* The end of that run's last stored iteration, on the board's clock. */
    bool is_recovering;                /* There has been no correct output since the last counted DUE. */

    struct start_command **proven_commands; /* The workloads that have produced a correct output on this board. */
    size_t proven_command_count;
};

struct stored_board_list {
    struct stored_board *items; /* In ascending order of id. */
    size_t count;
};

/* Loads every board. The caller must call stored_board_list_free. */
[[nodiscard]] struct stored_board_list boards_load_all(struct db *db);
void stored_board_list_free(struct stored_board_list *list);

/* Does nothing if the board is already stored. */
void boards_add_board(struct db *db, int64_t board_id, const char *name);
void boards_save_checkpoint(struct db *db, int64_t board_id, const struct board_checkpoint *checkpoint);

/* Stores that a new agent serves the board, which then has no committed record and no current run. */
void boards_set_agent(struct db *db, int64_t board_id, const struct agent_id *agent_id);
void boards_set_committed_sequence(struct db *db, int64_t board_id, int64_t sequence, int64_t clock_offset_us);

/* The current run is open, or only presumed to have ended. The first function returns 0 if there is none. */
int64_t boards_get_current_run(struct db *db, int64_t board_id);
void boards_set_current_run(struct db *db, int64_t board_id, int64_t run_id);
void boards_clear_current_run(struct db *db, int64_t board_id);

void boards_add_telemetry(struct db *db, int64_t board_id, int64_t time_us, const json_t *readings);
/* Stores an NVIDIA driver error with the board's most recently started run, even if that run has ended. */
void boards_add_xid(struct db *db, int64_t board_id, int64_t time_us, int64_t code, const char *log_line);
