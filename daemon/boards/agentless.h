/* The transport of a board that runs no agent. It does an agent's work from the host: it receives the libLogHelper
 * datagrams of the board's program, carries out commands through a remote shell, and generates the heartbeats and the
 * records. The board counts as connected for as long as its shell responds.
 *
 * The board owns the transport. All functions run on the event loop's thread. */
#pragma once

#include "daemon/boards/board.h"

struct agentless;

/* Returns a transport for `board`, which the caller installs as `board->transport` and then configures. */
[[nodiscard]] struct board_transport *agentless_create(struct board *board);
/* Returns the board's transport, or nullptr if it is not agentless. */
struct agentless *agentless_from_board(const struct board *board);

/* Takes over `settings`. A change of the address or the port ends the current run. */
void agentless_configure(struct agentless *agentless, struct agentless_settings *settings);
/* Records the end of the current run, because its datagrams are about to go unreceived. The program itself keeps
 * running until a daemon next starts one on the board. */
void agentless_abandon_run(struct agentless *agentless);

/* Returns why the board's shell or UDP port was last unavailable, or an empty string. */
const char *agentless_get_last_error(const struct agentless *agentless);
