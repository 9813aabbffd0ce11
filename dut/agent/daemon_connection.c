#include "dut/agent/daemon_connection.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/process/event_loop.h"

#include <assert.h>
#include <sodium.h>
#include <sys/param.h>

static constexpr int RETRY_DELAY_TICKS = 200 / DAEMON_CONNECTION_TICK_MS;
/* A new attempt reaches a daemon that has come back sooner than TCP's own exponential backoff would. */
static constexpr int CONNECT_TIMEOUT_TICKS = 1500 / DAEMON_CONNECTION_TICK_MS;
/* The daemon sends an ack at least once a second. */
static constexpr int SILENCE_TIMEOUT_TICKS = 5000 / DAEMON_CONNECTION_TICK_MS;

/* Discards all records, and starts again with a new random agent id. */
static void start_new_identity(struct daemon_connection *daemon)
{
    uint8_t id[AGENT_ID_SIZE / 2];
    randombytes_buf(id, sizeof id);
    sodium_bin2hex(daemon->agent_id, sizeof daemon->agent_id, id, sizeof id);
    outbox_clear(&daemon->outbox);
    daemon->is_restart_record_pending = false;
    daemon->restart_sequence = 0;
    spool_reset(&daemon->spool, daemon->agent_id);
}

bool daemon_connection_open(struct daemon_connection *daemon, struct error *err)
{
    const struct agent_options *options = daemon->options;
    daemon->ticks_since_activity = RETRY_DELAY_TICKS;
    if (!spool_open(&daemon->spool, options->spool_directory, options->board_name, daemon->agent_id, &daemon->outbox,
                    err))
        return false;
    if (outbox_is_empty(&daemon->outbox))
        start_new_identity(daemon);
    else
        daemon->is_restart_record_pending = true;
    return true;
}

void daemon_connection_send_message(struct daemon_connection *daemon, const struct agent_message *message)
{
    assert(message->type != AGENT_MESSAGE_RECORD);
    if (daemon->is_connected)
        connection_send_json(daemon->connection, agent_message_format_json(message));
}

void daemon_connection_send_record(struct daemon_connection *daemon, const struct record *record,
                                   struct string_view payload)
{
    const struct outbox_entry *entry = outbox_add_record(&daemon->outbox, record, payload);
    spool_append(&daemon->spool, entry);
    if (daemon->is_connected)
        connection_send_frame(daemon->connection, entry->frame, entry->frame_size);
}

static void disconnect(struct daemon_connection *daemon)
{
    connection_close(daemon->connection);
    daemon->connection = nullptr;
    daemon->is_connected = false;
    daemon->ticks_since_activity = 0;
}

/* Logs `error`, unless it equals the previous one, and closes the connection. A later tick reconnects. */
static void disconnect_after_error(struct daemon_connection *daemon, const char *error)
{
    const struct address *address = &daemon->options->daemon_address;
    if (!text_equals(error, daemon->last_error))
        log_warning("no connection to the daemon at %s:%s: %s; retrying", address->host, address->port, error);
    snprintf(daemon->last_error, sizeof daemon->last_error, "%s", error);
    disconnect(daemon);
}

/* Returns true until the previous agent's records, and the restart record after them, have been committed. */
static bool has_previous_records(const struct daemon_connection *daemon)
{
    const struct outbox_entry *oldest = daemon->outbox.oldest;
    return daemon->is_restart_record_pending || (oldest && oldest->sequence <= daemon->restart_sequence);
}

static void on_open(struct connection *connection)
{
    const struct daemon_connection *daemon = connection->owner;
    const struct agent_options *options = daemon->options;
    const struct agent_message message = {.type = AGENT_MESSAGE_HELLO,
                                          .hello = {.board_name = options->board_name,
                                                    .agent_id = daemon->agent_id,
                                                    .is_spooling = daemon->spool.is_complete,
                                                    .has_previous_records = has_previous_records(daemon),
                                                    .injects_faults = options->fault_schedule_path != nullptr,
                                                    .can_reboot = options->reboot_program != nullptr,
                                                    .time_ns = clock_get_monotonic_ns()}};
    connection_send_json(connection, agent_message_format_json(&message));
}

/* Marks the end of the previous agent's records. */
static void send_restart_record(struct daemon_connection *daemon, const struct welcome_message *welcome)
{
    /* Records that reached the daemon, but not the disk before a power cut, have used up their numbers. */
    daemon->outbox.last_sequence = MAX(daemon->outbox.last_sequence, welcome->received_sequence);
    /* The board's clock may have restarted. The new offset is in the record, because a later daemon may be the one that
     * commits it. */
    const struct record record = {
        .type = RECORD_AGENT_RESTART, .time_ns = clock_get_monotonic_ns(), .clock_offset_us = welcome->clock_offset_us};
    daemon_connection_send_record(daemon, &record, (struct string_view){});
    daemon->is_restart_record_pending = false;
    daemon->restart_sequence = daemon->outbox.last_sequence;
}

/* The daemon has accepted the hello: frees the records that it has committed, and resends those that it has not
 * received. */
static void handle_welcome(struct daemon_connection *daemon, const struct welcome_message *welcome)
{
    log_info("connected as %s", daemon->options->board_name);
    daemon->last_error[0] = '\0';
    daemon->is_connected = true;
    daemon->has_ever_connected = true;
    outbox_acknowledge(&daemon->outbox, welcome->committed_sequence);
    for (const struct outbox_entry *entry = daemon->outbox.oldest; entry; entry = entry->next)
        if (entry->sequence > welcome->received_sequence)
            connection_send_frame(daemon->connection, entry->frame, entry->frame_size);
    if (daemon->is_restart_record_pending)
        send_restart_record(daemon, welcome);
}

/* The daemon has rejected the hello. If it does not recognize the spooled records, they are archived and not sent. */
static void handle_rejection(struct daemon_connection *daemon, const struct rejection_message *rejection)
{
    disconnect_after_error(daemon, rejection->reason);
    if (rejection->is_spool_unknown) {
        spool_archive(&daemon->spool);
        start_new_identity(daemon);
    }
}

static void on_message(struct connection *connection, struct message *received)
{
    struct daemon_connection *daemon = connection->owner;
    struct daemon_message message;
    struct error err;
    if (!daemon_message_parse_json(&message, received->body, &err)) {
        log_warning("ignored a message from the daemon: %s", err.message);
        return;
    }
    if (message.type == DAEMON_MESSAGE_REJECTION) {
        handle_rejection(daemon, &message.rejection);
        return;
    }
    if (!daemon->is_connected && message.type != DAEMON_MESSAGE_WELCOME) {
        disconnect_after_error(daemon, "the daemon's first message is not a welcome");
        return;
    }
    daemon->ticks_since_message = 0;
    daemon->ticks_since_activity = 0;
    if (message.type == DAEMON_MESSAGE_WELCOME)
        handle_welcome(daemon, &message.welcome);
    else if (message.type == DAEMON_MESSAGE_ACK)
        outbox_acknowledge(&daemon->outbox, message.committed_sequence);
    daemon->on_message(daemon->owner, &message);
}

static void on_lost(struct connection *connection, const char *reason)
{
    /* A daemon with another key cannot decrypt the hello, and closes the connection without a reply. */
    if (connection->codec.has_peer_handshake && !connection->codec.is_peer_authenticated)
        reason = "the daemon closed the connection after the hello; check that --key is this campaign's key";
    disconnect_after_error(connection->owner, reason);
}

/* Starts an attempt on the next of the daemon's addresses. */
static void start_connecting(struct daemon_connection *daemon)
{
    static const struct connection_callbacks callbacks = {
        .on_open = on_open, .on_message = on_message, .on_lost = on_lost};
    struct error err;
    daemon->ticks_since_activity = 0;
    /* The name lookup blocks, so its first result is kept. No workload is running before that. */
    if (!daemon->addresses)
        daemon->addresses = address_resolve(&daemon->options->daemon_address, &err);
    if (daemon->addresses) {
        const struct addrinfo *address = daemon->next_address ? daemon->next_address : daemon->addresses;
        daemon->next_address = address->ai_next;
        daemon->connection =
            connection_connect(daemon->loop, address->ai_addr, &daemon->options->key, &callbacks, daemon, &err);
    }
    if (!daemon->connection)
        disconnect_after_error(daemon, err.message);
}

static void reset_spool_if_committed(struct daemon_connection *daemon)
{
    if (outbox_is_empty(&daemon->outbox) && daemon->spool.has_records)
        spool_reset(&daemon->spool, daemon->agent_id);
}

/* A record that is acknowledged within one tick is never synced, which reduces the wear of a memory card. */
static void sync_spool_if_stalled(struct daemon_connection *daemon)
{
    int64_t oldest_sequence = daemon->outbox.oldest ? daemon->outbox.oldest->sequence : 0;
    if (oldest_sequence && oldest_sequence == daemon->oldest_sequence_at_last_tick)
        spool_start_sync(&daemon->spool, daemon->loop);
    daemon->oldest_sequence_at_last_tick = oldest_sequence;
}

void daemon_connection_tick(struct daemon_connection *daemon)
{
    reset_spool_if_committed(daemon);
    sync_spool_if_stalled(daemon);
    daemon->ticks_since_message++;
    daemon->ticks_since_activity++;
    if (!daemon->connection) {
        if (daemon->ticks_since_activity >= RETRY_DELAY_TICKS)
            start_connecting(daemon);
        return;
    }
    int timeout_ticks = daemon->connection->codec.is_peer_authenticated ? SILENCE_TIMEOUT_TICKS : CONNECT_TIMEOUT_TICKS;
    if (daemon->ticks_since_activity > timeout_ticks)
        disconnect_after_error(daemon, "the daemon does not respond");
}

/* Prints the JSON body of each record, one a line. */
static void print_records(const struct outbox *outbox)
{
    for (const struct outbox_entry *entry = outbox->oldest; entry; entry = entry->next)
        puts((const char *)entry->frame + FRAME_LENGTH_SIZE);
}

bool daemon_connection_close(struct daemon_connection *daemon, struct error *err)
{
    daemon_connection_send_message(daemon, &(struct agent_message){.type = AGENT_MESSAGE_GOODBYE});
    disconnect(daemon);
    if (daemon->addresses)
        freeaddrinfo(daemon->addresses);
    event_loop_close(daemon->loop);

    reset_spool_if_committed(daemon);
    bool has_uncommitted_records = !outbox_is_empty(&daemon->outbox);
    bool ok = !has_uncommitted_records || daemon->spool.is_complete;
    if (!ok) {
        print_records(&daemon->outbox);
        error_set(err,
                  "some records are neither committed by the daemon nor spooled; they are printed on standard output");
    } else if (has_uncommitted_records) {
        log_warning("the records that the daemon has not committed remain in %s, for the next agent to send",
                    daemon->spool.path);
    }
    outbox_clear(&daemon->outbox);
    spool_close(&daemon->spool);
    return ok;
}
