/* The settings of one outlet of a power switch, and their JSON form. outlet_control.h switches the outlet. */
#pragma once

#include "common/base/json.h"
#include "common/base/string_pool.h"
#include "host/power/drivers.h"

/* Everything that is needed to control one outlet. Optional strings are nullptr. */
struct outlet {
    const char *switch_name, *switch_type;
    int number;      /* From 1. */
    const char *url; /* nullptr for SWITCH_TYPE_COMMAND. */
    const char *user, *password_path;
    double timeout_s;      /* For each request. */
    double off_duration_s; /* How long a power cycle leaves the outlet off. */

    /* These apply only to the types that have no driver. A request is a template (see drivers.h) or a shell command. */
    const char *on_request, *off_request, *state_request;
    const char *on_text; /* The outlet is on if the response to `state_request` contains this. */
    const char *header;
    bool uses_digest_auth;
    const char *working_directory; /* For shell commands. */

    struct string_pool strings; /* Owns the strings of a result of outlet_copy. */
};

/* Returns a copy that owns its strings. The caller calls outlet_free. */
[[nodiscard]] struct outlet *outlet_copy(const struct outlet *outlet);
/* Frees the result of outlet_copy or outlet_parse_json. Accepts nullptr. */
void outlet_free(struct outlet *outlet);

/* Returns a new object, which does not contain the password. */
[[nodiscard]] json_t *outlet_format_json(const struct outlet *outlet);
/* Parses the result of outlet_format_json. Returns nullptr on failure; otherwise the caller calls outlet_free. */
[[nodiscard]] struct outlet *outlet_parse_json(json_t *json, struct error *err);
