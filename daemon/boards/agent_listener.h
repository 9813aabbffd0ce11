/* Accepts TCP connections from agents. A connection stays here until its first message, the hello, has proved that the
 * peer has the campaign key and has named its board. That board's agent_connection then takes it over.
 *
 * All functions run on the event loop's thread. */
#pragma once

#include "common/protocol/connection.h"
#include "daemon/boards/board_registry.h"

/* The limit on connections that have not sent their hello. One more evicts one of them. */
constexpr size_t MAX_PENDING_CONNECTION_COUNT = 256;

struct pending_connection {
    struct connection *connection; /* Owned. nullptr in a free slot. */
    struct in6_addr peer_address;  /* An IPv4 address occupies the first four bytes. */
    uint64_t accept_index;         /* A lower value means an older connection. */
};

/* Zero-initialize it, and set the first three fields. */
struct agent_listener {
    struct board_registry *registry;
    struct cipher_key key;
    bool is_simulated; /* Only a simulated campaign accepts agents that inject faults. */

    uv_tcp_t server;
    struct pending_connection pending[MAX_PENDING_CONNECTION_COUNT];
    uint64_t accepted_count;
};

/* Takes over the listening socket `socket_fd`, which is closed together with the event loop. */
[[nodiscard]] bool agent_listener_open(struct agent_listener *listener, int socket_fd, struct error *err);
/* Closes the pending connections. The listener need not have been opened. */
void agent_listener_close(struct agent_listener *listener);
