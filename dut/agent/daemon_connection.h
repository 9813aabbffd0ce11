/* The agent's connection to the daemon. It reconnects after any failure, and delivers every record in order, from the
 * outbox or from the spool of a previous agent. */
#pragma once

#include "common/protocol/agent_message.h"
#include "common/protocol/connection.h"
#include "common/protocol/daemon_message.h"
#include "dut/agent/agent_options.h"
#include "dut/agent/spool.h"

/* The interval at which daemon_connection_tick must be called. */
constexpr int DAEMON_CONNECTION_TICK_MS = 100;

/* The owner sets the first four fields and zeroes the others. */
struct daemon_connection {
    const struct agent_options *options;
    uv_loop_t *loop;
    /* Receives every message but a rejection. The message is valid only during the call. */
    void (*on_message)(void *owner, const struct daemon_message *message);
    void *owner;

    /* Sequence numbers are counted for each id. An agent that finds records in its spool takes over their id. */
    char agent_id[AGENT_ID_SIZE];
    /* The RECORD_AGENT_RESTART that separates those records from this agent's: whether it has yet to be added, and
     * otherwise its sequence number, which is 0 if there were none. */
    bool is_restart_record_pending;
    int64_t restart_sequence;
    struct outbox outbox;
    struct spool spool;
    int64_t oldest_sequence_at_last_tick;

    struct addrinfo *addresses, *next_address;
    struct connection *connection; /* nullptr between attempts. */
    bool is_connected;             /* The daemon has welcomed the current connection. */
    bool has_ever_connected;       /* No record may be added before this is set. */
    int ticks_since_message;       /* Since the daemon's last message, across connections. */
    int ticks_since_activity;      /* Since that message, or since the last attempt began or failed. */
    char last_error[1200];         /* An error is logged only if it differs from this one. */
};

/* Opens the spool; the first tick starts to connect. The owner calls daemon_connection_close, also after a failure. */
[[nodiscard]] bool daemon_connection_open(struct daemon_connection *daemon, struct error *err);
/* Sends `goodbye`, closes the libuv loop, and frees everything. Fails if some records are neither committed nor
 * spooled, after printing them on standard output. */
[[nodiscard]] bool daemon_connection_close(struct daemon_connection *daemon, struct error *err);

/* Maintains the spool, enforces the timeouts, and reconnects. */
void daemon_connection_tick(struct daemon_connection *daemon);
/* Numbers and spools the record, and sends it now or after the next welcome. */
void daemon_connection_send_record(struct daemon_connection *daemon, const struct record *record,
                                   struct string_view payload);
/* Sends a message that is not a record, or drops it if the daemon is not connected. */
void daemon_connection_send_message(struct daemon_connection *daemon, const struct agent_message *message);
