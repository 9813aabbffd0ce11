#include "daemon/control/control_server.h"

#include "common/base/memory.h"
#include "common/protocol/frame.h"

#include <assert.h>

static constexpr size_t READ_SIZE = 4096;
static constexpr size_t MAX_REQUEST_SIZE = 1 << 20;

struct control_client {
    struct control_client *next;
    struct control_server *server;
    int64_t request_id;
    uv_pipe_t pipe;
    uv_write_t write_request;
    struct frame_buffer receive_buffer;
    uint8_t *response_frame; /* nullptr until the response is being sent. */
};

static void on_client_closed(uv_handle_t *handle)
{
    struct control_client *client = handle->data;
    free(client->receive_buffer.bytes);
    free(client->response_frame);
    free(client);
}

/* Removes the client from the list. It is freed on a later iteration of the loop. A second call does nothing. */
static void close_client(struct control_client *client)
{
    if (uv_is_closing((uv_handle_t *)&client->pipe))
        return;
    struct control_client **link = &client->server->clients;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    uv_close((uv_handle_t *)&client->pipe, on_client_closed);
}

static void on_response_written(uv_write_t *request, int)
{
    close_client(request->handle->data);
}

static void send_response(struct control_server *server, int64_t request_id, json_t *body)
{
    struct control_client *client = server->clients;
    while (client && client->request_id != request_id)
        client = client->next;
    if (!client || client->response_frame)
        return;

    size_t frame_size;
    client->response_frame = frame_encode(&(struct message){.body = body}, &frame_size);
    uv_buf_t buffer = {.base = (char *)client->response_frame, .len = frame_size};
    if (uv_write(&client->write_request, (uv_stream_t *)&client->pipe, &buffer, 1, on_response_written) != 0)
        close_client(client);
}

void control_server_send_text(struct control_server *server, int64_t request_id, bool has_succeeded, const char *text)
{
    struct control_response response = {.is_error = !has_succeeded};
    snprintf(response.text, sizeof response.text, "%s", text);
    json_auto_t *body = control_response_format_json(&response);
    send_response(server, request_id, body);
}

void control_server_send_status(struct control_server *server, int64_t request_id, const struct control_status *status)
{
    json_auto_t *body = control_status_format_json(status);
    send_response(server, request_id, body);
}

static void dispatch_request(struct control_client *client, const json_t *body)
{
    struct control_server *server = client->server;
    struct control_request request;
    struct error err;
    if (control_request_parse_json(&request, body, &err))
        server->on_request(server->owner, client->request_id, &request);
    else
        control_server_send_text(server, client->request_id, false, err.message);
    control_request_close(&request);
}

/* Dispatches the request if all of it has arrived. Returns false if the received bytes are not a valid frame. */
static bool process_received_bytes(struct control_client *client)
{
    struct error err;
    uint8_t *content;
    size_t content_size;
    if (!frame_buffer_extract_frame(&client->receive_buffer, MAX_REQUEST_SIZE, &content, &content_size, &err))
        return false;
    if (!content)
        return true;
    struct message message;
    if (!frame_decode(&message, content, content_size, &err))
        return false;
    dispatch_request(client, message.body);
    message_free(&message);
    return true;
}

static void on_allocate(uv_handle_t *handle, size_t, uv_buf_t *buffer)
{
    struct control_client *client = handle->data;
    *buffer = uv_buf_init((char *)frame_buffer_reserve(&client->receive_buffer, READ_SIZE), READ_SIZE);
}

/* `read_size` is negative after an error or at the end of the stream. */
static void on_read(uv_stream_t *stream, ssize_t read_size, const uv_buf_t *)
{
    struct control_client *client = stream->data;
    if (read_size > 0)
        client->receive_buffer.end += read_size;
    if (read_size < 0 || !process_received_bytes(client))
        close_client(client);
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct control_server *server = listener->data;
    if (status != 0)
        return;
    struct control_client *client = NEW(struct control_client);
    *client = (struct control_client){
        .next = server->clients,
        .server = server,
        .request_id = ++server->last_request_id,
        .pipe.data = client,
    };
    server->clients = client;
    uv_pipe_init(listener->loop, &client->pipe, false);
    if (uv_accept(listener, (uv_stream_t *)&client->pipe) != 0 ||
        uv_read_start((uv_stream_t *)&client->pipe, on_allocate, on_read) != 0)
        close_client(client);
}

bool control_server_open(struct control_server *server, uv_loop_t *loop, int socket_fd, struct error *err)
{
    assert(server->on_request);
    uv_pipe_init(loop, &server->listener, false);
    server->listener.data = server;
    int status = uv_pipe_open(&server->listener, socket_fd);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_connection);
    return status == 0 || fail(err, "cannot listen on the control socket: %s", uv_strerror(status));
}

void control_server_close(struct control_server *server)
{
    while (server->clients)
        close_client(server->clients);
}
