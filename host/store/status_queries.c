#include "host/store/status_queries.h"

#include "common/base/memory.h"
#include "host/store/columns.h"
#include "host/store/store.h"

#include <math.h>

struct campaign_identity status_queries_load_identity(struct db *db)
{
    struct campaign_identity identity = {.is_simulated = store_is_simulated(db)};
    sqlite3_stmt *query = db_query(db, "SELECT name, created_us FROM campaign");
    if (db_next_row(db, query)) {
        identity.name = column_copy_utf8(query, 0);
        snprintf(identity.id, sizeof identity.id, "%llx", (unsigned long long)sqlite3_column_int64(query, 1));
    }
    return identity;
}

struct latest_beam_reading status_queries_load_latest_reading(struct db *db)
{
    /* `ledger` has one row, with the state of the derived tables. */
    sqlite3_stmt *query = db_query(db, "SELECT beam_until_us, counts_per_s FROM ledger");
    if (!db_next_row(db, query))
        return (struct latest_beam_reading){.rate = NAN};
    return (struct latest_beam_reading){.time_us = sqlite3_column_int64(query, 0), .rate = column_get_real(query, 1)};
}

/* `beam_marks` holds the flux values that operators entered. `undone_us` is set if one has been withdrawn. */
double status_queries_load_nominal_flux(struct db *db, int64_t time_us)
{
    sqlite3_stmt *query = db_query(db,
                                   "SELECT flux FROM beam_marks WHERE undone_us IS NULL AND time_us <= ? "
                                   "ORDER BY time_us DESC, id DESC LIMIT 1",
                                   db_int(time_us));
    return db_next_row(db, query) ? column_get_real(query, 0) : NAN;
}

struct board_activity *status_queries_load_boards(struct db *db, bool is_daemon_running, int64_t telemetry_after_us,
                                                  size_t *count)
{
    enum { NAME, STATE, HAS_RUN, WORKLOAD, ITERATION_COUNT, PID, TELEMETRY };
    /* `duts.run_iterations` comes from the agent's heartbeats, so it can be ahead of the run's stored progress. */
    sqlite3_stmt *query = db_query(
        db,
        "SELECT d.name, d.state, d.run_id IS NOT NULL, ifnull(run.workload, d.workload), "
        "(SELECT total(max(iterations, iif(id = d.run_id, d.run_iterations, 0))) FROM runs WHERE dut_id = d.id), "
        "run.pid, "
        "(SELECT readings FROM telemetry WHERE dut_id = d.id AND time_us > ? ORDER BY time_us DESC LIMIT 1) "
        "FROM duts d LEFT JOIN runs run ON run.id = d.run_id AND run.ended_us IS NULL ORDER BY d.name",
        db_int(telemetry_after_us));
    struct board_activity *boards = nullptr;
    *count = 0;
    while (db_next_row(db, query)) {
        struct board_activity *board = APPEND(boards, *count);
        *board = (struct board_activity){
            .name = column_copy_utf8(query, NAME),
            .state = board_state_parse(db_get_column_text(query, STATE)),
            .workload = column_copy_utf8(query, WORKLOAD),
            .iteration_count = sqlite3_column_int64(query, ITERATION_COUNT),
            .pid = sqlite3_column_int64(query, PID),
            .telemetry_json = column_parse_json(query, TELEMETRY),
        };
        if (!is_daemon_running)
            board->state = sqlite3_column_int(query, HAS_RUN) ? BOARD_STATE_UNSUPERVISED : BOARD_STATE_STOPPED;
        if (json_is_object(board->telemetry_json) &&
            !telemetry_parse_json(&board->telemetry, board->telemetry_json, &(struct error){}))
            board->telemetry = (struct telemetry){};
    }
    return boards;
}

void board_activity_free(struct board_activity *activity)
{
    free(activity->name);
    free(activity->workload);
    json_decref(activity->telemetry_json);
}

int64_t status_queries_find_last_run(struct db *db, int64_t board_id)
{
    return db_query_integer(db, 0, "SELECT id FROM runs WHERE dut_id = ? ORDER BY started_us DESC LIMIT 1",
                            db_int(board_id));
}

struct event_target status_queries_load_target(struct db *db)
{
    sqlite3_stmt *query = db_query(db, "SELECT class, events FROM target");
    if (!db_next_row(db, query))
        return (struct event_target){};
    return (struct event_target){
        .event_class = event_class_parse(db_get_column_text(query, 0)),
        .event_count = sqlite3_column_int64(query, 1),
        .is_configured = true,
    };
}

struct operator_note_list status_queries_load_notes(struct db *db, int max_count)
{
    /* The kind is a literal so that SQLite can use the partial index `journal_notes`. */
    sqlite3_stmt *query =
        db_query(db, "SELECT id, time_us, user, text FROM journal WHERE kind = 'note' ORDER BY id DESC LIMIT ?",
                 db_int(max_count));
    struct operator_note_list list = {};
    while (db_next_row(db, query))
        *APPEND(list.items, list.count) = (struct operator_note){
            .id = sqlite3_column_int64(query, 0),
            .time_us = sqlite3_column_int64(query, 1),
            .user = column_copy_utf8(query, 2),
            .text = column_copy_utf8(query, 3),
        };
    return list;
}

void operator_note_list_free(struct operator_note_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].user);
        free(list->items[i].text);
    }
    free(list->items);
    *list = (struct operator_note_list){};
}

int64_t status_queries_get_rates_revision(struct db *db)
{
    return db_query_integer(db, 0, "SELECT revision + (SELECT max(id) FROM configs) FROM ledger");
}

int64_t status_queries_get_data_version(struct db *db)
{
    return db_query_integer(db, 0, "PRAGMA data_version");
}
