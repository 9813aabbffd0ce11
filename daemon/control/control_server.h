/* The daemon's end of the control socket. It parses each client's request, and passes it to a callback with an id. The
 * response can be sent later, by that id; the connection is closed after it.
 *
 * All functions run on the event loop's thread. */
#pragma once

#include "host/control/control_protocol.h"

#include <uv.h>

/* `request` is valid only during the call. `request_id` is never 0. */
typedef void control_request_callback(void *owner, int64_t request_id, const struct control_request *request);

/* Zero-initialize it, and set the first two fields. */
struct control_server {
    control_request_callback *on_request;
    void *owner;
    uv_pipe_t listener;
    struct control_client *clients; /* A linked list, owned by the server. */
    int64_t last_request_id;
};

/* Takes over the listening socket `socket_fd`, which is closed together with the event loop. */
[[nodiscard]] bool control_server_open(struct control_server *server, uv_loop_t *loop, int socket_fd,
                                       struct error *err);
/* Disconnects all clients. The server need not have been opened. */
void control_server_close(struct control_server *server);

/* Both of these do nothing if the client has disconnected, or has had its response. */

/* `text` is a confirmation or, unless `has_succeeded`, the error. */
void control_server_send_text(struct control_server *server, int64_t request_id, bool has_succeeded, const char *text);
void control_server_send_status(struct control_server *server, int64_t request_id, const struct control_status *status);
