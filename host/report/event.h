/* Formats events as JSON and as text, and exports their outputs for NumPy. */
#pragma once

#include "host/store/event_queries.h"

#include <stdio.h>

/* Returns a new object: one element of `events` in `beamrig events --json`. */
[[nodiscard]] json_t *event_format_json(const struct logged_event *event);

/* Returns a one-line description of what happened. The caller frees it. */
[[nodiscard]] char *event_format_summary(const struct logged_event *event);
/* Adds that description to `json`, a result of event_format_json, as `summary`. */
void event_add_summary(json_t *json, const struct logged_event *event);

/* Prints each field of `json` that is not null, one per line. */
void event_print_fields(FILE *out, json_t *json);

/* The remaining functions run in the caller's transaction. */

/* Adds to `json` the `setup` of the event's run, and in `output_values` the length of its stored output. */
void event_add_run_context(json_t *json, const struct logged_event *event, struct db *db);

/* Writes the event's output, if one is stored, to `directory`: as event-ID.npy, or as event-ID.bin if it comes from an
 * external program. `batch_size` is the number of rows of the output, or 0 if unknown. Sets `*file_name` to the name of
 * the file, which the caller frees, or to nullptr if no file was written. */
[[nodiscard]] bool event_export_output(const struct logged_event *event, struct db *db, int64_t batch_size,
                                       const char *directory, char **file_name, struct error *err);
