/* Converts the configuration of radiation-setup, the server that many groups have used, to the contents of a campaign
 * file. That configuration is a server file in YAML, which lists machine files in YAML, which list benchmark files in
 * JSON. */
#pragma once

#include "common/base/json.h"

/* The sections of the campaign file, as JSON with that file's keys, ready to be serialized. It owns each reference. */
struct converted_setup {
    json_t *workloads, *switches, *boards; /* arrays */
    json_t *timeouts;                      /* an object */
    json_t *todo_items;                    /* an array of sentences about what the user must check or complete */
};

/* Reads the server file and every file that it refers to. The caller calls converted_setup_free, also after a failure.
 */
[[nodiscard]] bool radiation_setup_convert(struct converted_setup *setup, const char *server_path, struct error *err);
void converted_setup_free(struct converted_setup *setup);
