/* Extracts the metadata of a libLogHelper log from its file name, its first lines and its last lines, and converts its
 * local times to UTC in the selected time zone. No I/O and no allocation. */
#pragma once

#include "common/external/log_line.h"

/* `beamrig export logs` writes these markers into the #SERVER_HEADER line, so that importing the export gives the same
 * campaign. They are a stored format. */
#define LOG_SIMULATED_MARKER "SIMULATED"
#define LOG_BOARD_MARKER " from a board's own log"
/* A JSON object follows, with the setup's `command` and `critical_pattern`, which the #HEADER line lacks. */
#define LOG_SETUP_MARKER ", with "

/* The views point into the file's name and content, and are empty for whatever the log lacks. */
struct log_file {
    struct string_view content;
    /* From the file name. */
    struct string_view board_name, benchmark_name;
    const char *ecc; /* "on", "off" or null */

    struct string_view header;          /* the text of the #HEADER line */
    struct string_view exported_setup;  /* the JSON after LOG_SETUP_MARKER */
    struct string_view board_file_name; /* the last path component in the #LOGFILE line */
    struct string_view begin_text;      /* the text of the #BEGIN line */
    struct string_view first_iteration; /* the text of the first #IT line */
    int64_t first_iteration_index;

    bool is_from_server; /* the server wrote it from the board's datagrams; otherwise the board itself did */
    bool has_timestamps; /* each line starts with the server's time */
    bool is_simulated;

    int64_t started_us;
    /* The line with the preferred start time, or 0 for the file name, and the time that it gives. */
    int start_line_number;
    struct log_date start_date;
    bool is_start_invalid;   /* `start_date` does not exist, so `started_us` is from another line or the file name */
    bool is_start_ambiguous; /* it is in the hour that repeats after daylight saving time; the earlier one is used */
};

/* Fills `file`, which borrows `file_name` and `content`. Fails if they are not those of a libLogHelper log. */
[[nodiscard]] bool log_file_parse_metadata(struct log_file *file, const char *file_name, struct string_view content,
                                           struct error *err);

/* Caches the time zone lookup of one minute, which consecutive lines share. Zero-initialize it. */
struct log_time_cache {
    struct log_date minute;
    int64_t minute_starts_us[2];
    int match_count; /* as timezone_find_utc_times returns it */
};

/* Converts `date` to UTC, or returns false if it does not exist. In the hour that repeats after daylight saving time,
 * the result is the occurrence that is closer to `expected_us`. */
bool log_file_convert_time(struct log_time_cache *cache, struct log_date date, int64_t expected_us, int64_t *utc_us);

struct log_date_text {
    char text[80];
};

/* Formats `date` like 2023-12-07 10:36:00, even if it does not exist. */
struct log_date_text log_file_format_date(struct log_date date);
