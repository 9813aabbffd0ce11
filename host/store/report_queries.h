/* Reads what reports and listings show in addition to rates. Every function runs in the caller's transaction.
 *
 * A row and its strings are valid only during its callback. A string is nullptr where its column is NULL. Times that
 * are only displayed are strings in ISO 8601 format, in UTC with milliseconds. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"
#include "host/store/event_types.h"

/* Returns the campaign's name, or nullptr if it has none. The caller frees it. */
[[nodiscard]] char *report_queries_get_campaign_name(struct db *db);

/* Calls `on_event` for each event within `span`, except those that are excluded regardless of the beam. */
void report_queries_scan_event_times(struct db *db, struct time_span span,
                                     void (*on_event)(void *context, int64_t time_us, enum event_class event_class),
                                     void *context);

/* The times that delimit a board's downtime. Each is 0 if the run has none. */
struct run_availability {
    int64_t first_iteration_end_us;
    int64_t failure_us; /* The end of the run, unless it was stopped or its ending is unknown. */
};

/* Calls `on_run` for each run of the board, in the order of their start times. */
void report_queries_scan_availability(struct db *db, int64_t board_id,
                                      void (*on_run)(void *context, const struct run_availability *run), void *context);

/* Calls `on_board` for each board that has a position, in name order. The callback may run other queries. */
void report_queries_scan_positioned_boards(struct db *db, void (*on_board)(void *context, const char *board_name),
                                           void *context);
/* Returns the name of the file that defined the position, or nullptr if there is no such position. The caller frees
 * it. */
[[nodiscard]] char *report_queries_get_position_origin(struct db *db, int64_t position_id);

struct exclusion_listing {
    int64_t id;
    const char *board_name; /* nullptr if the exclusion applies to all boards. */
    const char *reason, *user;
    const char *from_time, *to_time, *undone_time;
};

void report_queries_scan_exclusions(struct db *db, void (*on_row)(void *context, const struct exclusion_listing *row),
                                    void *context);

struct beam_mark_listing {
    int64_t id;
    double flux; /* In n/cm2/s. It is 0 if the beam was marked as off, and NaN if it was marked as unknown. */
    const char *time, *undone_time;
};

void report_queries_scan_beam_marks(struct db *db, void (*on_row)(void *context, const struct beam_mark_listing *row),
                                    void *context);

struct count_source_listing {
    const char *timezone, *column, *kind_name;
    double offset_s;
    const char *first_reading_time, *last_reading_time; /* With the offset applied. */
};

/* Calls `on_row` for the active count source, if there is one. */
void report_queries_scan_count_sources(struct db *db,
                                       void (*on_row)(void *context, const struct count_source_listing *row),
                                       void *context);

struct log_set_listing {
    int64_t id, run_count;
    const char *board_name, *timezone, *directory;
    const char *writer; /* "server" or "board" */
    double offset_s;
    const char *from_time, *to_time;
};

void report_queries_scan_log_sets(struct db *db, void (*on_row)(void *context, const struct log_set_listing *row),
                                  void *context);

struct note_listing {
    const char *time, *user, *text;
};

/* Calls `on_row` for each operator note, oldest first. */
void report_queries_scan_notes(struct db *db, void (*on_row)(void *context, const struct note_listing *row),
                               void *context);
/* Calls `on_version` for each version of beamrigd that ran the campaign, with its number of starts and reloads. */
void report_queries_scan_daemon_versions(struct db *db,
                                         void (*on_version)(void *context, const char *version, int64_t start_count),
                                         void *context);
