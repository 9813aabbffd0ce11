#include "host/store/boards.h"

#include "common/base/memory.h"

#include <assert.h>
#include <math.h>

/* Copies a text column into `buffer`. NULL becomes an empty string. */
static void copy_column_text(char *buffer, size_t buffer_size, sqlite3_stmt *query, int column)
{
    const char *text = db_get_column_text(query, column);
    snprintf(buffer, buffer_size, "%s", text ? text : "");
}

static bool is_column_null(sqlite3_stmt *query, int column)
{
    return sqlite3_column_type(query, column) == SQLITE_NULL;
}

/* Reads the adjacent columns `workload` and `arguments` of a run. The caller frees the result. */
static struct start_command *read_start_command(sqlite3_stmt *query, int workload_column)
{
    const char *arguments_text = db_get_column_text(query, workload_column + 1);
    json_auto_t *arguments = arguments_text ? json_loads(arguments_text, 0, nullptr) : nullptr;
    struct start_command command = {.workload = db_get_column_text(query, workload_column)};
    /* An imported run has no arguments. Its list stays empty, and so matches no configured workload. */
    struct error ignored;
    (void)workload_arguments_parse_json(&command.arguments, arguments, &ignored);
    return start_command_clone(&command);
}

/* Sets `board->checkpoint`. The column `rung` holds the recovery level, and `turn_measure` and `turn_start` hold the
 * metric of the current time slice and its value when the slice began. */
static void load_checkpoint(struct db *db, struct stored_board *board)
{
    enum { STATE, RECOVERY_LEVEL, IS_PAUSED, IS_SWITCHED_OFF, ITERATION_COUNT, WORKLOAD, SLICE_METRIC, SLICE_START };
    sqlite3_stmt *query = db_query(db,
                                   "SELECT state, rung, paused, switched_off, run_iterations, workload, turn_measure, "
                                   "turn_start FROM duts WHERE id = ?",
                                   db_int(board->id));
    while (db_next_row(db, query)) {
        board->checkpoint = (struct board_checkpoint){
            .state = board_state_parse(db_get_column_text(query, STATE)),
            .recovery_level = recovery_level_parse(db_get_column_text(query, RECOVERY_LEVEL)),
            .is_paused = sqlite3_column_int(query, IS_PAUSED),
            .is_switched_off = sqlite3_column_int(query, IS_SWITCHED_OFF),
            .iteration_count = sqlite3_column_int64(query, ITERATION_COUNT),
        };
        struct schedule_cursor *cursor = &board->checkpoint.schedule_cursor;
        copy_column_text(cursor->workload, sizeof cursor->workload, query, WORKLOAD);
        cursor->metric = slice_metric_parse(db_get_column_text(query, SLICE_METRIC));
        cursor->slice_start = is_column_null(query, SLICE_START) ? NAN : sqlite3_column_double(query, SLICE_START);
    }
}

/* Sets the fields of `board` that describe its current run. A current run with an end time is only presumed to have
 * ended. */
static void load_current_run(struct db *db, struct stored_board *board)
{
    enum { ENDED_US, REPORTED_NS, WORKLOAD };
    sqlite3_stmt *query = db_query(db,
                                   "SELECT r.ended_us, r.reported_ns, r.workload, r.arguments "
                                   "FROM duts d JOIN runs r ON r.id = d.run_id WHERE d.id = ?",
                                   db_int(board->id));
    while (db_next_row(db, query)) {
        board->run_state = is_column_null(query, ENDED_US) ? RUN_STATE_OPEN : RUN_STATE_PRESUMED_ENDED;
        board->last_report_ns = sqlite3_column_int64(query, REPORTED_NS);
        board->run_command = read_start_command(query, WORKLOAD);
    }
}

/* Loads the workloads that have produced a correct output on the board, and whether it is still recovering from a DUE.
 * Only correct outputs add to `busy_ns`. A DUE is counted if `set_aside`, its exclusion reason, is NULL, and is
 * unrecovered while `cured_by`, its recovery level, is NULL. */
static void load_run_history(struct db *db, struct stored_board *board)
{
    sqlite3_stmt *query = db_query(db, "SELECT DISTINCT workload, arguments FROM runs WHERE dut_id = ? AND busy_ns > 0",
                                   db_int(board->id));
    while (db_next_row(db, query))
        *APPEND(board->proven_commands, board->proven_command_count) = read_start_command(query, 0);

    board->is_recovering =
        db_query_integer(db, 0,
                         "SELECT EXISTS (SELECT 1 FROM events WHERE class = 'due' AND set_aside IS NULL AND cured_by "
                         "IS NULL AND run_id = (SELECT max(id) FROM runs WHERE dut_id = ? AND busy_ns > 0))",
                         db_int(board->id));
}

struct stored_board_list boards_load_all(struct db *db)
{
    enum { ID, NAME, AGENT_ID, COMMITTED_SEQUENCE, CLOCK_OFFSET_US };
    struct stored_board_list list = {};
    sqlite3_stmt *query = db_query(db, "SELECT id, name, agent, committed, clock_offset_us FROM duts ORDER BY id");
    while (db_next_row(db, query)) {
        struct stored_board *board = APPEND(list.items, list.count);
        *board = (struct stored_board){
            .id = sqlite3_column_int64(query, ID),
            .has_had_agent = !is_column_null(query, AGENT_ID),
            .committed_sequence = sqlite3_column_int64(query, COMMITTED_SEQUENCE),
            .clock_offset_us = sqlite3_column_int64(query, CLOCK_OFFSET_US),
        };
        copy_column_text(board->name, sizeof board->name, query, NAME);
        copy_column_text(board->agent_id.text, sizeof board->agent_id.text, query, AGENT_ID);
    }
    for (size_t i = 0; i < list.count; i++) {
        load_checkpoint(db, &list.items[i]);
        load_current_run(db, &list.items[i]);
        load_run_history(db, &list.items[i]);
    }
    return list;
}

void stored_board_list_free(struct stored_board_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct stored_board *board = &list->items[i];
        free(board->run_command);
        for (size_t j = 0; j < board->proven_command_count; j++)
            free(board->proven_commands[j]);
        free((void *)board->proven_commands);
    }
    free(list->items);
    *list = (struct stored_board_list){};
}

void boards_add_board(struct db *db, int64_t board_id, const char *name)
{
    db_run(db, "INSERT OR IGNORE INTO duts (id, name) VALUES (?, ?)", db_int(board_id), db_text(name));
}

/* The column `rung` holds the recovery level, and `turn_measure` and `turn_start` hold the metric of the current time
 * slice and its value when the slice began. */
void boards_save_checkpoint(struct db *db, int64_t board_id, const struct board_checkpoint *checkpoint)
{
    assert(checkpoint->state != BOARD_STATE_UNKNOWN);
    const struct schedule_cursor *cursor = &checkpoint->schedule_cursor;
    db_run(db,
           "UPDATE duts SET state = ?, rung = ?, paused = ?, switched_off = ?, run_iterations = ?, "
           "workload = nullif(?, ''), turn_measure = ?, turn_start = ? WHERE id = ?",
           db_text(board_state_get_name(checkpoint->state)),
           db_text(recovery_level_get_name(checkpoint->recovery_level)), db_int(checkpoint->is_paused),
           db_int(checkpoint->is_switched_off), db_int(checkpoint->iteration_count), db_text(cursor->workload),
           db_text(slice_metric_get_name(cursor->metric)), db_real(cursor->slice_start), db_int(board_id));
}

void boards_set_agent(struct db *db, int64_t board_id, const struct agent_id *agent_id)
{
    db_run(db, "UPDATE duts SET agent = ?, committed = 0, run_id = NULL WHERE id = ?", db_text(agent_id->text),
           db_int(board_id));
}

/* Stores the sequence number of the agent's last stored record, and the host's time minus the agent's. */
void boards_set_committed_sequence(struct db *db, int64_t board_id, int64_t sequence, int64_t clock_offset_us)
{
    db_run(db, "UPDATE duts SET committed = ?, clock_offset_us = ? WHERE id = ?", db_int(sequence),
           db_int(clock_offset_us), db_int(board_id));
}

int64_t boards_get_current_run(struct db *db, int64_t board_id)
{
    return db_query_integer(db, 0, "SELECT run_id FROM duts WHERE id = ?", db_int(board_id));
}

void boards_set_current_run(struct db *db, int64_t board_id, int64_t run_id)
{
    db_run(db, "UPDATE duts SET run_id = ?, run_iterations = 0 WHERE id = ?", db_int(run_id), db_int(board_id));
}

void boards_clear_current_run(struct db *db, int64_t board_id)
{
    db_run(db, "UPDATE duts SET run_id = NULL WHERE id = ?", db_int(board_id));
}

void boards_add_telemetry(struct db *db, int64_t board_id, int64_t time_us, const json_t *readings)
{
    db_run(db, "INSERT OR IGNORE INTO telemetry VALUES (?, ?, ?)", db_int(board_id), db_int(time_us),
           db_json(readings));
}

void boards_add_xid(struct db *db, int64_t board_id, int64_t time_us, int64_t code, const char *log_line)
{
    db_run(db,
           "INSERT INTO xids VALUES "
           "(NULL, ?1, (SELECT id FROM runs WHERE dut_id = ?1 ORDER BY started_us DESC LIMIT 1), ?2, ?3, ?4)",
           db_int(board_id), db_int(time_us), db_int(code), db_text(log_line));
}
