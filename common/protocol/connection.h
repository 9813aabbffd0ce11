/* An encrypted and authenticated TCP connection between an agent and the daemon. All functions and callbacks run on the
 * thread of its libuv loop. A connection frees itself after connection_close or `on_lost`. */
#pragma once

#include "common/protocol/codec.h"

#include <uv.h>

struct connection;

struct connection_callbacks {
    /* The handshakes have been exchanged, so messages may be sent. May be nullptr. */
    void (*on_open)(struct connection *connection);
    /* The message is freed afterwards. To keep it, copy the struct and zero the original. */
    void (*on_message)(struct connection *connection, struct message *message);
    /* The connection has failed, and is about to be freed. Not called after connection_close. */
    void (*on_lost)(struct connection *connection, const char *reason);
};

struct connection {
    /* A callback may replace these two, to hand the connection to another owner. */
    void *owner;
    const struct connection_callbacks *callbacks;

    uv_tcp_t tcp;
    uv_connect_t connect_request;
    struct codec codec;
    bool is_closed;
    bool has_protocol_error; /* It was lost because of invalid bytes, and not because of the network. */
};

/* Starts to connect as an agent. Returns nullptr if that fails at once; a later failure calls `on_lost`. */
[[nodiscard]] struct connection *connection_connect(uv_loop_t *loop, const struct sockaddr *address,
                                                    const struct cipher_key *key,
                                                    const struct connection_callbacks *callbacks, void *owner,
                                                    struct error *err);
/* Accepts a pending connection of `server` as the daemon. Returns nullptr on failure. */
[[nodiscard]] struct connection *connection_accept(uv_stream_t *server, const struct cipher_key *key,
                                                   const struct connection_callbacks *callbacks, void *owner);

/* Sends an encrypted copy of a plain frame. A failure is reported later, through `on_lost`. */
void connection_send_frame(struct connection *connection, const uint8_t *frame, size_t size);
/* Sends a message without a payload, and releases the caller's reference to `body`. */
void connection_send_json(struct connection *connection, json_t *body);
/* Closes the connection, which is freed in a later iteration of the loop. `connection` may be nullptr. */
void connection_close(struct connection *connection);
