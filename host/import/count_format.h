/* The count log formats that have no header line, and the parsers for single cells that logs with a header share with
 * them. To add a format, add a function and a row of the table in count_format.c. No I/O and no allocation. */
#pragma once

#include "common/base/error.h"
#include "host/beam/readings.h"
#include "host/beam/timestamp.h"

/* The data of one line, before a time zone is applied. */
struct count_row {
    struct timestamp timestamp;
    double value;
    bool uses_last_cell; /* so a partially written line would produce a wrong row, instead of an error */
};

/* A line that has been split at every separator; private to count_format.c. */
struct count_tokens;

struct count_format {
    const char *name; /* for messages */
    /* A file has the first format whose conditions its first row meets. */
    int min_token_count, max_token_count;
    bool needs_millisecond_comma;
    /* `column` is the value of --column, or null. */
    bool (*parse_row)(const struct count_tokens *tokens, const char *column, struct count_row *row, struct error *err);
    enum reading_kind kind;             /* READINGS_UNKNOWN if it must be inferred from the values */
    enum date_order default_date_order; /* applies if neither an option nor the dates determine the order */
    bool is_generic;                    /* a malformed row under a header may match this format too */
};

enum count_line_status : uint8_t {
    COUNT_LINE_VALID,
    COUNT_LINE_NO_DATA, /* a blank line, a title or a header */
    COUNT_LINE_INVALID,
};

/* Parses `line` in `*format`, or, if that is null, selects a format and stores it there. Only a line that starts with a
 * digit has data. `column` is the value of --column, or null. Sets `err` if the result is COUNT_LINE_INVALID. */
enum count_line_status count_format_parse_line(const struct count_format **format, const char *line, const char *column,
                                               struct count_row *row, struct error *err);

/* Returns the one-based column number that `column` spells, or 0 if it is null or not a valid number. */
int count_format_parse_column_number(const char *column);

/* Parses a date and a time of day from two cells. Either may be empty if the other holds both. */
bool count_format_parse_timestamp(const char *date, const char *time, struct timestamp *timestamp);

/* Adds a fraction of a second, such as ".123", to `timestamp`. Returns false unless it is a number from 0 to 1. */
bool count_format_add_fraction(const char *text, struct timestamp *timestamp);

/* Parses a count of up to 15 digits, optionally followed by ".0". Other notations are rejected, because 1.69E+06 has
 * been rounded, and 322.172 may contain a thousands separator. */
bool count_format_parse_integer(const char *text, double *count);
