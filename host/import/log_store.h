/* Parses the lines of one libLogHelper log, and stores its run with the run's progress, SDCs and DUE.
 * docs/accounting.md gives the rules. */
#pragma once

#include "common/external/severity_rule.h"
#include "host/import/log_file.h"
#include "host/store/logs.h"

struct log_store_options {
    int64_t board_id;
    int64_t clock_offset_us; /* added to every time */
    const struct severity_rule *severity_rule;
    /* Called for each damaged or implausible line. `message` is borrowed for the call. */
    void (*on_problem)(void *context, int line_number, const char *message);
    void *context;
};

/* Works within the caller's transaction. If the log has no timestamps, the run is stored with its busy time as its
 * duration, and the caller must call log_timing_estimate_durations. */
struct log_run_summary log_store_import_run(struct db *db, const struct log_file *file,
                                            const struct log_store_options *options);
