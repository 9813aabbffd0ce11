/* The parts of the daemon that all boards share. daemon.c owns the context, and it outlives every board. It is used on
 * the event loop's thread. */
#pragma once

#include "daemon/storage/journal.h"

/* Completes the control request `request_id`. `text` is a confirmation or, unless `has_succeeded`, the error. */
typedef void request_done_callback(void *owner, int64_t request_id, bool has_succeeded, const char *text);

struct daemon_context {
    uv_loop_t loop;
    struct timebase timebase;
    struct db_writer writer;
    struct journal journal;
    bool is_stopping; /* The campaign ends once every workload has stopped. */
    bool is_passive;  /* The option --hold: records are stored, but no workload is started and no power is switched. */

    request_done_callback *on_request_done;
    void *request_owner; /* The first argument of `on_request_done`. */
};
