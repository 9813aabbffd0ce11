/* The tables `logs` and `log_sets`, which record the imported libLogHelper logs. A log set is the logs of one board and
 * one writer from one directory; their times come from one clock, so they share a clock correction. Every function
 * works within the caller's transaction, and only borrows its arguments. */
#pragma once

#include "host/store/db.h"

/* Who wrote a log: the column `side`. */
enum log_writer : uint8_t { LOG_WRITER_BOARD, LOG_WRITER_SERVER };

struct log_set {
    int64_t id;
    int64_t offset_us; /* the clock correction that has been added to the times of its runs */
};

/* What identifies a log file, and how it is interpreted. */
struct log_identity {
    const char *file_name, *path;
    enum log_writer writer;
    int64_t size, hash; /* of the content */
    const char *timezone_name;
    const char *critical_pattern; /* the value of --critical, or null */
    const char *first_iteration;  /* the text of the first #IT line, or null */
};

/* What log_deduplicate.h and log_timing.h need to know about the run in a log. */
struct log_run_summary {
    int64_t run_id;
    int64_t busy_ns;            /* the total time in iterations, including those with repeated SDCs */
    int64_t closing_elapsed_us; /* from the start to the server's closing line; -1 if there is none */
    bool has_normal_end;        /* the program was still working at that line */
};

/* A row of `logs`. */
struct log_record {
    int64_t set_id;
    struct log_identity identity;
    const char *board_file_name;   /* from the #LOGFILE line, or null */
    const char *begin_text;        /* the text of the #BEGIN line, or null */
    int64_t first_iteration_index; /* the number in `identity.first_iteration` */
    bool has_timestamps;           /* each line starts with a time */
    struct log_run_summary run;
};

/* An earlier import of the same log. */
struct stored_log {
    int64_t id;     /* 0 if there is none */
    int64_t run_id; /* 0 if it was merged into the server's log of the same run */
    int64_t size;
    bool is_identical; /* the same content, read with the same time zone and, if one is given, the same pattern */
};

/* Creates the row of `campaign` for a database that no daemon has used. Does nothing if the row exists. */
void logs_ensure_campaign(struct db *db, bool is_simulated, int64_t time_us);

/* Returns the id of the board, or 0 if there is none. */
int64_t logs_find_board(struct db *db, const char *board_name);
/* Adds a board that is known only from logs, in the state `retired`, and returns its id. */
int64_t logs_add_board(struct db *db, const char *board_name);
/* Tests whether a run that the daemon recorded on the board covers `time_us`, or starts within a second after it. */
bool logs_has_daemon_run_at(struct db *db, int64_t board_id, int64_t time_us);

struct log_set logs_find_or_add_set(struct db *db, const char *directory, int64_t board_id, enum log_writer writer,
                                    const char *timezone_name);
/* Returns a new array of the ids of the sets that `selector` denotes: one id in decimal, or "all". The caller frees it.
 */
[[nodiscard]] int64_t *logs_select_sets(struct db *db, const char *selector, size_t *set_count);

/* Finds a log with the same file name and writer. A board without a real-time clock gives many runs the same name, so
 * the log must also have the same path or the same first #IT line. */
struct stored_log logs_find_copy(struct db *db, const struct log_identity *identity);
bool logs_has_file(struct db *db, const char *file_name, const char *path);

/* Returns an id above those of all stored logs. */
int64_t logs_get_next_id(struct db *db);
/* Stores a log and returns its id. That is at least `min_id`, even if the logs with the highest ids were deleted. */
int64_t logs_add_log(struct db *db, const struct log_record *record, int64_t min_id);
/* Deletes a log with its run, and any board's log that was merged into it. */
void logs_delete_log(struct db *db, const struct stored_log *log);
/* Returns the path of the board's log that was merged into the log `log_id`, or null. The caller frees it. */
[[nodiscard]] char *logs_get_merged_path(struct db *db, int64_t log_id);

/* The selection is the set of logs that one import was given, whether they are new or not. It is a temporary table, so
 * it lasts as long as the connection. */
void logs_create_selection(struct db *db);
void logs_add_to_selection(struct db *db, int64_t log_id);

/* Totals over the runs of the selected logs. */
struct log_selection_totals {
    int64_t run_count;
    int64_t sdc_count;             /* including excluded ones */
    int64_t unconfirmed_sdc_count; /* #ERR lines that no #SDC line followed */
    int64_t due_count;
    int64_t merged_log_count; /* boards' logs that were merged into servers' logs */
};

struct log_selection_totals logs_get_selection_totals(struct db *db);
/* Returns a new object that maps each exclusion reason, in alphabetical order, to the number of SDCs in those runs that
 * it excludes. */
[[nodiscard]] json_t *logs_count_excluded_sdcs(struct db *db);
