/* Connects one board's supervisor to the rest of the daemon. It passes inputs to the supervisor, and carries out the
 * resulting actions: database updates, journal entries, commands to the board and power actions. It reaches the board
 * only through a struct board_transport.
 *
 * The board registry owns each board. All functions run on the event loop's thread. */
#pragma once

#include "common/process/subprocess.h"
#include "common/protocol/daemon_message.h"
#include "daemon/boards/daemon_context.h"
#include "daemon/supervision/schedule.h"
#include "daemon/supervision/supervisor.h"

enum board_transport_type : uint8_t { BOARD_TRANSPORT_AGENT, BOARD_TRANSPORT_AGENTLESS };

/* The way in which a board is reached. It is the first member of the struct that implements it, which reports back
 * through the board_handle_* functions. */
struct board_transport {
    enum board_transport_type type;
    /* Sends a start, stop, kill, reboot or verify command. It must not pass an input to the board before it returns,
     * because the board may be in the middle of handling one. */
    void (*send_command)(struct board_transport *transport, const struct daemon_message *command);
    /* The outlet is about to be switched off. The same restriction applies. May be nullptr. */
    void (*on_power_cut)(struct board_transport *transport);
    void (*on_tick)(struct board_transport *transport);
    /* Frees the transport. */
    void (*close)(struct board_transport *transport);
};

struct board {
    struct daemon_context *context;
    struct journal_subject subject;    /* The board's id and name. */
    struct board_transport *transport; /* Owned. The registry sets it before the board gets any input. */
    struct supervisor supervisor;
    enum supervisor_alert active_alert;
    bool is_paused;

    struct schedule schedule;               /* Empty if the board is retired: the campaign file no longer lists it. */
    struct start_command *last_run_command; /* Owned. nullptr if there has been no run. */
    /* The workloads that have produced a correct output here. Unlike the schedule, this list survives a reload. */
    struct start_command **proven_commands;
    size_t proven_command_count;
    int64_t first_batch;             /* The batch in which an error last outlasted a repair. Runs start from it. */
    int64_t default_hang_timeout_us; /* For a run whose workload is not in the schedule. */

    struct outlet *outlet;               /* Owned. nullptr if the board has no power switch. */
    struct subprocess *power_subprocess; /* Set while a power action is in progress. */
    int64_t power_request_id;            /* The control request that waits for a power action, or 0. */

    struct board_checkpoint checkpoint; /* As last submitted to the database. */
    int64_t checkpoint_time_us;

    /* The current agent, or else the last one. */
    struct agent_id agent_id;
    struct board_clock clock;
    int64_t received_sequence, committed_sequence; /* Of its last record that has arrived, and that is on disk. */
    int64_t last_record_ns;                        /* The time of that received record, or 0 if it is not known. */
    int64_t invalid_message_count;
};

/* Copies what it needs from `stored`. For a new board, only its `id` and `name` are set. Call board_configure next. */
[[nodiscard]] struct board *board_create(struct daemon_context *context, const struct stored_board *stored);
/* Also closes the transport. A power action in progress runs to its end. */
void board_free(struct board *board);
/* Applies the campaign file, at startup and on each reload. `board_config` is nullptr for a retired board. */
void board_configure(struct board *board, const struct config *config, const struct config_board *board_config);

/* Returns true if the board is known only from the database, because the campaign file does not list it. */
static inline bool board_is_retired(const struct board *board)
{
    return board->schedule.entry_count == 0;
}

/* Advances the transport, the schedule and the supervisor's timers. Call it at least four times a second. */
void board_tick(struct board *board);

/* Reports that an agent has connected. A new agent ends any open run, and resets the clock and the sequence numbers. */
void board_register_agent(struct board *board, const char *agent_id, bool is_same_agent);
/* Passes the supervisor any input but a connection or a record, and executes the resulting actions. */
void board_handle_input(struct board *board, const struct supervisor_input *input);
/* Handles and stores `record`, which was parsed from `message`. Unless the record is a duplicate, this takes over the
 * contents of `message` and zeroes it. `parse_error` is nullptr if the record is valid. An invalid record is journalled
 * verbatim, and is otherwise handled with the fields that it has. */
void board_handle_record(struct board *board, struct message *message, const struct record *record,
                         const char *parse_error);
/* Logs a warning about a message from the board that failed to parse. Repeated warnings are rate-limited. */
void board_log_invalid_message(struct board *board, const char *parse_error);
/* Reports that one of the board's updates is on disk. */
void board_handle_commit(struct board *board, const struct board_update *update);

/* Starts a power action for the operator, after stopping the run if the action cuts the power. The control request
 * `request_id` is completed when the action is. The board must have an outlet and no pending request. */
void board_request_power_action(struct board *board, enum power_action action, int64_t request_id);
