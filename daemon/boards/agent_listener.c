#include "daemon/boards/agent_listener.h"

#include "daemon/boards/agent_connection.h"

#include <assert.h>
#include <string.h>

static void count_rejection(struct agent_listener *listener, const char *peer_name, const char *reason)
{
    journal_count_rejection(&listener->registry->context->journal, peer_name, reason);
}

/* Removes `connection` from the pending connections, without closing it. */
static void release_slot(struct agent_listener *listener, const struct connection *connection)
{
    for (size_t i = 0; i < MAX_PENDING_CONNECTION_COUNT; i++)
        if (listener->pending[i].connection == connection)
            listener->pending[i].connection = nullptr;
}

/* Returns the transport of the board that `hello` names, or nullptr if the campaign does not accept that agent. */
static struct agent_connection *find_agent_connection(const struct agent_listener *listener,
                                                      const struct hello_message *hello, struct error *err)
{
    if (hello->injects_faults && !listener->is_simulated) {
        error_set(err, "this agent injects faults, which only a campaign with `simulated: true` accepts");
        return nullptr;
    }
    const struct board *board = board_registry_find_board(listener->registry, hello->board_name);
    if (!board) {
        error_set(err, "invalid agent name '%s': the campaign file has no board of that name; set it with --name",
                  hello->board_name);
        return nullptr;
    }
    struct agent_connection *agent = agent_connection_from_board(board);
    if (!agent)
        error_set(err, "the campaign file lists the board '%s' as `agentless`; remove that key to use an agent",
                  hello->board_name);
    return agent;
}

/* Sends the reason to the peer, and closes the connection. */
static void reject_connection(struct agent_listener *listener, struct connection *connection, const char *peer_name,
                              struct rejection_message rejection)
{
    count_rejection(listener, peer_name, rejection.reason);
    struct daemon_message message = {.type = DAEMON_MESSAGE_REJECTION, .rejection = rejection};
    connection_send_json(connection, daemon_message_format_json(&message));
    connection_close(connection);
}

static bool parse_hello(struct agent_message *parsed, const struct message *message, struct error *err)
{
    bool is_valid = agent_message_parse_json(parsed, message->body, err);
    if (parsed->type != AGENT_MESSAGE_HELLO)
        return fail(err, "the first message has the type '%s': expected 'hello'", json_get_text(message->body, "type"));
    return is_valid;
}

/* Transfers the connection to the board that its hello names, or rejects it. */
static void on_first_message(struct connection *connection, struct message *message)
{
    struct agent_listener *listener = connection->owner;
    release_slot(listener, connection);

    struct agent_message parsed;
    struct error err;
    struct rejection_message rejection = {.reason = err.message};
    if (!parse_hello(&parsed, message, &err)) {
        reject_connection(listener, connection, "an agent", rejection);
        return;
    }
    struct agent_connection *agent = find_agent_connection(listener, &parsed.hello, &err);
    if (agent && agent_connection_attach(agent, connection, &parsed.hello, &err))
        return;
    rejection.is_spool_unknown = agent && agent_connection_has_unknown_spool(agent, &parsed.hello);
    reject_connection(listener, connection, parsed.hello.board_name, rejection);
}

static void on_connection_lost(struct connection *connection, const char *reason)
{
    struct agent_listener *listener = connection->owner;
    release_slot(listener, connection);
    count_rejection(listener, "a connection", reason);
}

/* Returns zeros if the address is not known. */
static struct in6_addr get_peer_address(const struct connection *connection)
{
    union {
        struct sockaddr_in6 ipv6;
        struct sockaddr_in ipv4;
        struct sockaddr generic;
    } peer = {};
    int size = sizeof peer;
    uv_tcp_getpeername(&connection->tcp, &peer.generic, &size);
    if (peer.generic.sa_family == AF_INET6)
        return peer.ipv6.sin6_addr;
    struct in6_addr address = {};
    memcpy(&address, &peer.ipv4.sin_addr, sizeof peer.ipv4.sin_addr);
    return address;
}

/* Returns a free slot if there is one. Otherwise it returns the oldest connection from `peer_address`, so that a peer
 * that floods the port evicts only its own connections; or, failing that, the oldest of all. */
static struct pending_connection *select_slot(struct agent_listener *listener, const struct in6_addr *peer_address)
{
    struct pending_connection *oldest = &listener->pending[0];
    struct pending_connection *oldest_from_peer = nullptr;
    for (size_t i = 0; i < MAX_PENDING_CONNECTION_COUNT; i++) {
        struct pending_connection *slot = &listener->pending[i];
        if (!slot->connection)
            return slot;
        if (slot->accept_index < oldest->accept_index)
            oldest = slot;
        bool is_from_peer = IN6_ARE_ADDR_EQUAL(&slot->peer_address, peer_address);
        if (is_from_peer && (!oldest_from_peer || slot->accept_index < oldest_from_peer->accept_index))
            oldest_from_peer = slot;
    }
    return oldest_from_peer ? oldest_from_peer : oldest;
}

static void on_connection(uv_stream_t *server, int status)
{
    static const struct connection_callbacks callbacks = {.on_message = on_first_message,
                                                          .on_lost = on_connection_lost};
    struct agent_listener *listener = server->data;
    if (status != 0)
        return;
    struct connection *connection = connection_accept(server, &listener->key, &callbacks, listener);
    if (!connection)
        return;

    struct in6_addr peer_address = get_peer_address(connection);
    struct pending_connection *slot = select_slot(listener, &peer_address);
    if (slot->connection) {
        count_rejection(listener, "a connection", "it has sent no hello, and too many connections are pending");
        connection_close(slot->connection);
    }
    *slot = (struct pending_connection){connection, peer_address, listener->accepted_count++};
}

bool agent_listener_open(struct agent_listener *listener, int socket_fd, struct error *err)
{
    assert(listener->registry);
    uv_tcp_init(&listener->registry->context->loop, &listener->server);
    listener->server.data = listener;
    int status = uv_tcp_open(&listener->server, socket_fd);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&listener->server, SOMAXCONN, on_connection);
    return status == 0 || fail(err, "cannot listen on the campaign's `agents` address: %s", uv_strerror(status));
}

void agent_listener_close(struct agent_listener *listener)
{
    for (size_t i = 0; i < MAX_PENDING_CONNECTION_COUNT; i++) {
        connection_close(listener->pending[i].connection);
        listener->pending[i].connection = nullptr;
    }
}
