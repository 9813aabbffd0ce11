/* Writes a run as the libLogHelper log that radiation-setup's server would have written, so that a group's existing
 * analysis scripts can read it. Importing the log gives the same rates again. */
#pragma once

#include "host/store/export_queries.h"

#include <stdio.h>

/* Writes the log of `run` to `out`, with times in the selected time zone, and returns the number of #SDC lines. Works
 * within the caller's transaction. The caller checks `out` for write errors. */
int64_t log_export_write_run(FILE *out, struct db *db, const struct export_run *run);
