/* Carries out the requests that arrive on the control socket, and journals the operator's commands. The handlers run on
 * the event loop's thread. */
#pragma once

#include "daemon/boards/board_registry.h"
#include "daemon/control/control_server.h"

/* What the handlers work on. All of it is borrowed. */
struct control_context {
    struct control_server *server;
    struct board_registry *registry;
    struct journal *journal;
    const struct config *config; /* The active campaign file. */

    /* Makes `new_config`, which has been validated, the active one, and takes over its contents. */
    void (*on_reload)(void *owner, struct config *new_config);
    /* Ends the campaign, and responds to the request when the daemon exits. `user` may be nullptr. */
    void (*on_stop)(void *owner, int64_t request_id, const char *user);
    void *owner;
};

/* The control server's callback. `owner` is a struct control_context. */
void control_handlers_on_request(void *owner, int64_t request_id, const struct control_request *request);
