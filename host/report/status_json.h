/* The JSON form of the campaign status, for `beamrig status --json`, /status.json and push destinations. */
#pragma once

#include "host/report/status.h"

/* Returns a new object with the fields that docs/live.md lists. */
[[nodiscard]] json_t *status_format_json(const struct campaign_status *status);

/* Parses the fields that status_print shows, from the JSON of a daemon of this or an earlier release. The other fields
 * are zero. On failure, `err` names the field. After success, the caller must call status_free. */
[[nodiscard]] bool status_parse_json(struct campaign_status *status, const json_t *json, struct error *err);
