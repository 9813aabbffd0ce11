#include "daemon/boards/agent_connection.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <inttypes.h>

static constexpr int64_t KEEPALIVE_INTERVAL_US = SECOND_US;
/* A different agent can replace the connected one only after that has been silent for this long. Otherwise, two boards
 * that were given the same name would keep ending each other's runs. */
static constexpr int64_t MIN_TAKEOVER_SILENCE_US = SECOND_US;

static int64_t get_now_us(const struct agent_connection *agent)
{
    return timebase_get_now_us(&agent->board->context->timebase);
}

static bool is_valid_monotonic_time(int64_t time_ns)
{
    return time_ns >= 0 && time_ns < CLOCK_MAX_MONOTONIC_NS;
}

/* The message is dropped if no agent is connected. */
static void send_message(struct agent_connection *agent, const struct daemon_message *message)
{
    if (agent->connection)
        connection_send_json(agent->connection, daemon_message_format_json(message));
}

void agent_connection_send_ack_if_due(struct agent_connection *agent)
{
    int64_t now_us = get_now_us(agent);
    int64_t committed_sequence = agent->board->committed_sequence;
    bool is_due =
        committed_sequence != agent->acknowledged_sequence || now_us - agent->last_ack_us >= KEEPALIVE_INTERVAL_US;
    if (!agent->connection || !is_due)
        return;
    send_message(agent, &(struct daemon_message){DAEMON_MESSAGE_ACK, .committed_sequence = committed_sequence});
    agent->acknowledged_sequence = committed_sequence;
    agent->last_ack_us = now_us;
}

/* Even an invalid heartbeat shows that the board is alive, but its time is not used. */
static void handle_heartbeat(struct agent_connection *agent, const struct heartbeat_message *heartbeat, bool is_valid)
{
    if (is_valid && is_valid_monotonic_time(heartbeat->time_ns))
        board_clock_add_sample(&agent->board->clock, heartbeat->time_ns, get_now_us(agent));
    board_handle_input(agent->board, &(struct supervisor_input){INPUT_HEARTBEAT, .heartbeat = heartbeat});
}

/* Forwards the agent's result to the `beamrig check` that requested it. `parse_error` is nullptr if it is valid. */
static void handle_verify_result(struct agent_connection *agent, const struct verify_result *result,
                                 const char *parse_error)
{
    struct daemon_context *context = agent->board->context;
    const char *error = parse_error ? parse_error : result->error;
    context->on_request_done(context->request_owner, result->request_id, !error, error ? error : "It runs.");
}

/* Passes a record to the board, even an invalid one. `parse_error` is nullptr if it is valid. */
static void handle_record(struct agent_connection *agent, struct message *message, const struct record *record,
                          const char *parse_error)
{
    bool has_sequence = record->sequence > 0;
    /* An unnumbered message of an unknown type is not a record, so it holds no event. A newer agent may send many. */
    if (!has_sequence && record->type == RECORD_UNKNOWN) {
        board_log_invalid_message(agent->board, parse_error);
        return;
    }
    if (!has_sequence && !parse_error)
        parse_error = "invalid record: field 'sequence' must be a positive integer";
    board_handle_record(agent->board, message, record, parse_error);
}

static void on_message(struct connection *connection, struct message *message)
{
    struct agent_connection *agent = connection->owner;
    struct agent_message parsed;
    struct error err;
    const char *parse_error = agent_message_parse_json(&parsed, message->body, &err) ? nullptr : err.message;
    if (parse_error && parsed.type != AGENT_MESSAGE_RECORD)
        board_log_invalid_message(agent->board, parse_error);

    switch (parsed.type) {
    case AGENT_MESSAGE_RECORD:
        handle_record(agent, message, &parsed.record, parse_error);
        break;
    case AGENT_MESSAGE_HEARTBEAT:
        handle_heartbeat(agent, &parsed.heartbeat, !parse_error);
        break;
    case AGENT_MESSAGE_VERIFY_RESULT:
        handle_verify_result(agent, &parsed.verify_result, parse_error);
        break;
    case AGENT_MESSAGE_GOODBYE:
        board_handle_input(agent->board, &(struct supervisor_input){.type = INPUT_GOODBYE});
        break;
    case AGENT_MESSAGE_HELLO: /* Only the first hello on a connection has an effect. */
        break;
    }
}

static void on_connection_lost(struct connection *connection, const char *reason)
{
    struct agent_connection *agent = connection->owner;
    struct board *board = agent->board;
    log_info("%s: connection lost: %s", board->subject.name, reason);
    if (connection->has_protocol_error)
        journal_count_rejection(&board->context->journal, board->subject.name, reason);
    agent->connection = nullptr;
    board_handle_input(board, &(struct supervisor_input){.type = INPUT_DISCONNECTED});
}

/* Returns true if `hello` has the id of the agent that most recently served the board. */
static bool is_last_agent(const struct board *board, const struct hello_message *hello)
{
    return hello->agent_id[0] && text_equals(hello->agent_id, board->agent_id.text);
}

bool agent_connection_has_unknown_spool(const struct agent_connection *agent, const struct hello_message *hello)
{
    return hello->has_previous_records && !is_last_agent(agent->board, hello);
}

/* Fails if the agent must be rejected: its spooled records may be from another campaign, another agent is active under
 * the same board name, or its clock is invalid. */
static bool check_hello(const struct agent_connection *agent, const struct hello_message *hello, struct error *err)
{
    const struct board *board = agent->board;
    if (agent_connection_has_unknown_spool(agent, hello))
        return fail(
            err, "the spool holds records of the agent '%s', which is not this campaign's last agent on the board '%s'",
            hello->agent_id, board->subject.name);
    bool is_agent_active = board->supervisor.is_online && board->supervisor.silence_us < MIN_TAKEOVER_SILENCE_US;
    if (is_agent_active && !is_last_agent(board, hello))
        return fail(err,
                    "another agent is already connected as the board '%s'; start each agent with a distinct --name",
                    board->subject.name);
    if (!is_valid_monotonic_time(hello->time_ns))
        return fail(err, "invalid 'hello' message: field 'time_ns' is %" PRId64 ", which is not a time since boot",
                    hello->time_ns);
    return true;
}

/* Responds to `hello` with the sequence numbers from which the agent must resume, and with its clock offset. */
static void send_welcome(struct agent_connection *agent, const struct hello_message *hello)
{
    struct board *board = agent->board;
    /* The spooled records of an earlier agent are on that agent's clock, so the board keeps its offset for them. The
     * new agent returns the offset of its own clock in a RECORD_AGENT_RESTART, which follows those records. */
    struct board_clock new_agent_clock = {};
    struct board_clock *clock = hello->has_previous_records ? &new_agent_clock : &board->clock;
    board_clock_add_sample(clock, hello->time_ns, get_now_us(agent));

    struct welcome_message welcome = {
        .committed_sequence = board->committed_sequence,
        .received_sequence = board->received_sequence,
        .clock_offset_us = clock->offset_us,
    };
    send_message(agent, &(struct daemon_message){DAEMON_MESSAGE_WELCOME, .welcome = welcome});
}

bool agent_connection_attach(struct agent_connection *agent, struct connection *connection,
                             const struct hello_message *hello, struct error *err)
{
    static const struct connection_callbacks callbacks = {.on_message = on_message, .on_lost = on_connection_lost};
    struct board *board = agent->board;
    if (!check_hello(agent, hello, err))
        return false;

    connection_close(agent->connection);
    agent->connection = connection;
    connection->owner = agent;
    connection->callbacks = &callbacks;
    agent->is_spooling = hello->is_spooling;
    board->supervisor.settings.can_reboot = hello->can_reboot;

    bool is_same_agent = is_last_agent(board, hello);
    if (!is_same_agent)
        agent->acknowledged_sequence = 0;
    board_register_agent(board, hello->agent_id, is_same_agent);
    send_welcome(agent, hello);

    if (hello->has_previous_records)
        log_info("%s: connected, with the previous agent's spool", board->subject.name);
    else
        log_info("%s: %s", board->subject.name, is_same_agent ? "connected again" : "connected");
    return true;
}

static void send_command(struct board_transport *transport, const struct daemon_message *command)
{
    send_message((struct agent_connection *)transport, command);
}

static void on_tick(struct board_transport *transport)
{
    agent_connection_send_ack_if_due((struct agent_connection *)transport);
}

static void close_transport(struct board_transport *transport)
{
    struct agent_connection *agent = (struct agent_connection *)transport;
    connection_close(agent->connection);
    free(agent);
}

struct agent_connection *agent_connection_create(struct board *board)
{
    struct agent_connection *agent = NEW(struct agent_connection);
    agent->board = board;
    agent->transport = (struct board_transport){
        .type = BOARD_TRANSPORT_AGENT,
        .send_command = send_command,
        .on_tick = on_tick,
        .close = close_transport,
    };
    return agent;
}

struct agent_connection *agent_connection_from_board(const struct board *board)
{
    bool has_agent = board->transport && board->transport->type == BOARD_TRANSPORT_AGENT;
    return has_agent ? (struct agent_connection *)board->transport : nullptr;
}
