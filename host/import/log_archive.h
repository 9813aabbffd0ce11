/* Imports libLogHelper log files into a campaign so that each run is stored exactly once, however often its logs are
 * imported. All calls work within one write transaction of the caller, on the caller's thread. */
#pragma once

#include "common/base/file.h"
#include "common/external/severity_rule.h"
#include "host/store/db.h"

struct log_archive_options {
    const char *timezone_name; /* the selected zone */
    const struct severity_rule *severity_rule;
    bool replaces_stored_logs; /* read a log again even if the stored copy is identical or longer */
    /* Called for each damaged line and each rejected file. `line_number` is 0 for a file as a whole. */
    void (*on_problem)(void *context, const char *path, int line_number, const char *message);
    void *context;
};

/* How many files had each outcome. */
struct log_archive_counts {
    int64_t added, replaced, unchanged, rejected;
};

struct log_archive {
    struct db *db;
    struct log_archive_options options;
    struct log_archive_counts file_counts;
    int64_t first_new_id;            /* logs with this id or above are from this import */
    struct file_list reimport_paths; /* boards' logs that were deleted with the server's log they were merged into */
    const char *current_path;
};

/* Starts an import, and creates the selection of host/store/logs.h. The archive borrows what `options` points to. */
void log_archive_begin(struct log_archive *archive, struct db *db, const struct log_archive_options *options);
/* Imports one file, and adds its log to the selection. `set_directory` identifies its log set. A file that cannot be
 * imported is reported to `on_problem`, and does not stop the import. */
void log_archive_add_file(struct log_archive *archive, const char *set_directory, const char *path);
/* Merges the logs of the same run, estimates the durations of runs without timestamps, and frees the archive's memory.
 * `file_counts` stays valid. */
void log_archive_finish(struct log_archive *archive);
