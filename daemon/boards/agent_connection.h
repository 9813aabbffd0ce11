/* The transport of a board that runs an agent. It parses the agent's messages and passes them to the board, sends the
 * board's commands, and acknowledges records once they are on disk. docs/protocol.md describes the messages.
 *
 * It exists whether or not an agent is connected. The board owns it. All functions run on the event loop's thread. */
#pragma once

#include "common/protocol/connection.h"
#include "daemon/boards/board.h"

struct agent_connection {
    struct board_transport transport;
    struct board *board;
    struct connection *connection; /* Owned. nullptr while no agent is connected. */
    bool is_spooling;              /* The agent keeps its uncommitted records on disk. */
    int64_t acknowledged_sequence;
    int64_t last_ack_us;
};

/* Returns a transport for `board`, which the caller installs as `board->transport`. */
[[nodiscard]] struct agent_connection *agent_connection_create(struct board *board);
/* Returns the board's transport, or nullptr if it is not an agent connection. */
struct agent_connection *agent_connection_from_board(const struct board *board);

/* Returns true if the agent offers spooled records of an agent other than the board's last one. Such records may belong
 * to another campaign, so the hello must be rejected. */
bool agent_connection_has_unknown_spool(const struct agent_connection *agent, const struct hello_message *hello);
/* Takes over `connection`, on which `hello` has arrived, and welcomes the agent. It replaces any earlier connection.
 * After a failure, `err` holds the reason to send to the agent, and the caller still owns the connection. */
[[nodiscard]] bool agent_connection_attach(struct agent_connection *agent, struct connection *connection,
                                           const struct hello_message *hello, struct error *err);

/* Tells the agent which records are on disk, if there are new ones. It also does so once a second, which shows the
 * agent that the daemon is alive. */
void agent_connection_send_ack_if_due(struct agent_connection *agent);
