#include "common/protocol/connection.h"

#include "common/base/memory.h"

static constexpr size_t READ_SIZE = 8 << 10;

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    free(connection->codec.receive_buffer.bytes);
    free(connection);
}

void connection_close(struct connection *connection)
{
    if (!connection || connection->is_closed)
        return;
    connection->is_closed = true;
    uv_close((uv_handle_t *)&connection->tcp, on_closed);
}

/* Closes the connection and notifies its owner, unless the owner has already closed it. */
static void close_after_failure(struct connection *connection, const char *reason)
{
    if (connection->is_closed)
        return;
    connection_close(connection);
    connection->callbacks->on_lost(connection, reason);
}

struct pending_write {
    uv_write_t request;
    uint8_t *bytes;
};

/* The status is ignored: a write fails only if the connection has failed, which on_read reports. */
static void on_written(uv_write_t *request, [[maybe_unused]] int status)
{
    struct pending_write *pending = (struct pending_write *)request;
    free(pending->bytes);
    free(pending);
}

/* Queues `bytes` for writing, and frees them afterwards. */
static void write_and_free(struct connection *connection, uint8_t *bytes, size_t size)
{
    struct pending_write *pending = NEW(struct pending_write);
    pending->bytes = bytes;
    uv_buf_t buffer = uv_buf_init((char *)bytes, size);
    int status = uv_write(&pending->request, (uv_stream_t *)&connection->tcp, &buffer, 1, on_written);
    if (status != 0)
        on_written(&pending->request, status);
}

void connection_send_frame(struct connection *connection, const uint8_t *frame, size_t size)
{
    uint8_t *encrypted = codec_encrypt_frame(&connection->codec, frame, &size);
    write_and_free(connection, encrypted, size);
}

void connection_send_json(struct connection *connection, json_t *body)
{
    size_t size;
    uint8_t *frame = frame_encode(&(struct message){.body = body}, &size);
    connection_send_frame(connection, frame, size);
    free(frame);
    json_decref(body);
}

/* Calls the owner for everything complete in the receive buffer, or until a callback closes the connection. */
static void dispatch_received_data(struct connection *connection)
{
    while (!connection->is_closed) {
        struct error err;
        struct message message;
        switch (codec_decode_next(&connection->codec, &message, &err)) {
        case CODEC_NEED_MORE_DATA:
            return;
        case CODEC_HANDSHAKE:
            if (connection->callbacks->on_open)
                connection->callbacks->on_open(connection);
            break;
        case CODEC_MESSAGE:
            connection->callbacks->on_message(connection, &message);
            message_free(&message);
            break;
        case CODEC_ERROR:
            connection->has_protocol_error = true;
            close_after_failure(connection, err.message);
            break;
        }
    }
}

/* Makes libuv read directly into the receive buffer. */
static void on_allocate(uv_handle_t *handle, [[maybe_unused]] size_t suggested_size, uv_buf_t *buffer)
{
    struct connection *connection = handle->data;
    *buffer = uv_buf_init((char *)frame_buffer_reserve(&connection->codec.receive_buffer, READ_SIZE), READ_SIZE);
}

static void on_read(uv_stream_t *stream, ssize_t size, [[maybe_unused]] const uv_buf_t *buffer)
{
    struct connection *connection = stream->data;
    if (size < 0) {
        close_after_failure(connection, size == UV_EOF ? "the peer closed the connection" : uv_strerror((int)size));
        return;
    }
    connection->codec.receive_buffer.end += size;
    dispatch_received_data(connection);
}

static void start_handshake(struct connection *connection)
{
    uv_tcp_nodelay(&connection->tcp, 1);
    uv_read_start((uv_stream_t *)&connection->tcp, on_allocate, on_read);
    write_and_free(connection, memory_copy(connection->codec.cipher.handshake, CIPHER_HANDSHAKE_SIZE),
                   CIPHER_HANDSHAKE_SIZE);
}

static struct connection *create_connection(uv_loop_t *loop, enum cipher_role role, const struct cipher_key *key,
                                            const struct connection_callbacks *callbacks, void *owner)
{
    struct connection *connection = NEW(struct connection);
    connection->owner = owner;
    connection->callbacks = callbacks;
    cipher_init(&connection->codec.cipher, role, key);
    uv_tcp_init(loop, &connection->tcp);
    connection->tcp.data = connection;
    return connection;
}

static void on_connected(uv_connect_t *request, int status)
{
    struct connection *connection = request->handle->data;
    if (status != 0)
        close_after_failure(connection, uv_strerror(status));
    else
        start_handshake(connection);
}

struct connection *connection_connect(uv_loop_t *loop, const struct sockaddr *address, const struct cipher_key *key,
                                      const struct connection_callbacks *callbacks, void *owner, struct error *err)
{
    struct connection *connection = create_connection(loop, CIPHER_ROLE_AGENT, key, callbacks, owner);
    int status = uv_tcp_connect(&connection->connect_request, &connection->tcp, address, on_connected);
    if (status != 0) {
        error_set(err, "%s", uv_strerror(status));
        connection_close(connection);
        return nullptr;
    }
    return connection;
}

struct connection *connection_accept(uv_stream_t *server, const struct cipher_key *key,
                                     const struct connection_callbacks *callbacks, void *owner)
{
    struct connection *connection = create_connection(server->loop, CIPHER_ROLE_DAEMON, key, callbacks, owner);
    if (uv_accept(server, (uv_stream_t *)&connection->tcp) != 0) {
        connection_close(connection);
        return nullptr;
    }
    start_handshake(connection);
    return connection;
}
