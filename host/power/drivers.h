/* The built-in power switch types. Each is a table entry in drivers.c: HTTP request templates and a response parser. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

enum outlet_state : uint8_t { OUTLET_OFF, OUTLET_ON, OUTLET_UNKNOWN };

/* The two types that have no driver: the campaign file supplies their HTTP requests or shell commands. */
#define SWITCH_TYPE_HTTP "http"
#define SWITCH_TYPE_COMMAND "command"

/* The length of {mask}, and therefore the highest outlet number of a switch whose requests use it. */
constexpr int SWITCH_MASK_LENGTH = 24;

/* A request template has the form "METHOD /PATH [BODY]". It, and the header, may contain these placeholders:
 *   {outlet}            the outlet number, from 1
 *   {index}             the outlet number, from 0
 *   {mask}              one binary digit for each outlet, starting with outlet 1
 *   {user}, {password}  the credentials, percent-encoded */
struct switch_driver {
    const char *type;
    const char *on_request, *off_request;
    const char *state_request; /* nullptr if the switch cannot report its state. */
    const char *header;        /* An additional request header, or nullptr. */
    /* Returns OUTLET_UNKNOWN if `response`, the body of the response to `state_request`, lacks the outlet's state. */
    enum outlet_state (*parse_state)(const char *response, int outlet_number);
    bool uses_digest_auth;  /* Otherwise it uses Basic authentication. */
    bool is_state_optional; /* Some models of this type do not support `state_request`. */
};

/* Returns the driver for `type`, or nullptr if `type` is SWITCH_TYPE_HTTP, SWITCH_TYPE_COMMAND or unknown. */
const struct switch_driver *switch_driver_find(const char *type);

/* Fails, and lists the valid types in `err`, if `type` is unknown. */
[[nodiscard]] bool switch_driver_check_type(const char *type, struct error *err);
