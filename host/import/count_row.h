/* Parses one line of a count log, and detects the file's layout as it does so: either columns under a header line, or
 * one of the headerless formats of count_format.h. docs/fluence.md describes each. No I/O. */
#pragma once

#include "common/base/error.h"
#include "host/import/count_format.h"
#include "host/import/csv_reader.h"

/* What a header line says about the rows under it. */
struct count_header {
    char delimiter; /* 0 if the file has no header */
    int column_count;
    int date_column, time_column, fraction_column, value_column; /* zero-based, or -1 if absent */
    char value_heading[80];
    bool is_utc; /* the heading of the date or the time says so */
};

/* What the earlier lines of one file have determined. Zero-initialize it. It owns no memory, and may be copied. */
struct count_layout {
    const struct count_format *format; /* null until the first valid row */
    struct count_header header;
    char decimal_separator;    /* 0 until a value proves one */
    struct error header_error; /* why a line that looked like a header could not be used */
};

/* The `format` of a file whose rows follow its header. All of its fields are zero. */
extern const struct count_format count_format_with_header;

/* Parses `line` into `row`, and updates `layout`. `reader` is scratch space. `column` is the value of --column, which
 * is a heading or a number, or null. Sets `err` if the result is COUNT_LINE_INVALID. */
enum count_line_status count_row_parse(struct count_layout *layout, struct csv_reader *reader, const char *line,
                                       const char *column, struct count_row *row, struct error *err);
