/* The control socket, through which `beamrig` commands reach a running daemon. It is the Unix socket DATABASE-control,
 * and only the daemon's user can open it. A connection carries one request and one response, each as an unencrypted
 * frame. The client functions block. */
#pragma once

#include "host/control/control_protocol.h"

/* Returns a listening socket that the caller owns, or -1. It replaces a stale socket file, so the caller must hold the
 * database's daemon lock. */
[[nodiscard]] int control_listen(const char *database_path, struct error *err);
void control_remove_socket(const char *database_path);

/* Returns true if a daemon accepts connections on the database's socket. */
bool control_is_daemon_listening(const char *database_path);

/* Sends any request but CONTROL_REQUEST_STATUS, and waits up to `timeout_s` for the response. Also fails if the daemon
 * responds with an error, whose text is then in `err`. */
[[nodiscard]] bool control_send_command(const char *database_path, const struct control_request *request, int timeout_s,
                                        struct control_response *response, struct error *err);
/* After success, the caller must call control_status_free. After a failure, `status` is empty. */
[[nodiscard]] bool control_get_status(const char *database_path, int timeout_s, struct control_status *status,
                                      struct error *err);
