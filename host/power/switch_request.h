/* Sends one request to a power switch, over HTTP or by running a shell command, and waits for the response. */
#pragma once

#include "host/power/outlet.h"

struct switch_response {
    long http_status;    /* 0 for a shell command, or if no response arrived. */
    char body[16 << 10]; /* The start of the response body or of the command's output. Null-terminated. */
};

/* `request` is a template (see drivers.h) if the outlet has a URL, and otherwise a shell command. A shell command is
 * run with OUTLET and PASSWORD set in this process's environment, so no other thread may be using the environment. */
[[nodiscard]] bool switch_request_send(const struct outlet *outlet, const char *request,
                                       struct switch_response *response, struct error *err);
