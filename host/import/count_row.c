#include "host/import/count_row.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <ctype.h>
#include <string.h>

const struct count_format count_format_with_header = {};

/* Returns the first column whose heading has one of `keywords`, or -1 if there is none. `excluded_column` is skipped;
 * pass -1 to skip none. Headings such as "time zone", "dead time" and "counts per day" do not denote a timestamp. */
static int find_timestamp_column(const struct csv_reader *reader, const char *keywords, int excluded_column)
{
    for (int column = 0; column < reader->cell_count; column++) {
        const char *heading = reader->cells[column];
        if (column != excluded_column && csv_heading_has_keyword(heading, keywords) &&
            !csv_heading_has_keyword(heading, "zone|elapsed|live|dead|end|stop|per|count*|flux"))
            return column;
    }
    return -1;
}

static bool is_timestamp_column(const struct count_header *header, int column)
{
    return column == header->date_column || column == header->time_column || column == header->fraction_column;
}

/* Sets `value_column` to the column that --column names, by heading or number. Returns how many columns match. */
static int find_requested_value_column(const struct csv_reader *reader, const char *requested,
                                       struct count_header *header)
{
    int match_count = 0, requested_number = count_format_parse_column_number(requested);
    for (int column = 0; column < reader->cell_count; column++) {
        bool matches = strcasecmp(reader->cells[column], requested) == 0 || requested_number == column + 1;
        if (matches && !is_timestamp_column(header, column)) {
            header->value_column = column;
            match_count++;
        }
    }
    return match_count;
}

/* Sets `value_column` to the column whose heading is most likely to denote neutron counts. Returns how many columns are
 * equally likely. */
static int find_default_value_column(const struct csv_reader *reader, struct count_header *header)
{
    static const char *const keywords_by_priority[] = {"fission*", "count*|cps|cpm", "flux", "neutron*|monitor", "*"};
    int match_count = 0;
    for (size_t priority = 0; match_count == 0 && priority < COUNT_OF(keywords_by_priority); priority++) {
        for (int column = 0; column < reader->cell_count; column++) {
            const char *heading = reader->cells[column];
            if (csv_heading_has_keyword(heading, keywords_by_priority[priority]) &&
                !csv_heading_has_keyword(heading, "err*|uncert*|sigma|std") && !is_timestamp_column(header, column)) {
                header->value_column = column;
                match_count++;
            }
        }
    }
    return match_count;
}

static void describe_value_column_error(const struct csv_reader *reader, const char *requested_column,
                                        struct error *err)
{
    if (requested_column)
        error_set(err, "--column '%s' does not match exactly one column", requested_column);
    else
        error_set(err, "cannot determine which column holds the counts");
    text_append(err->message, sizeof err->message, "; pass --column with a column number or one of these headings:");
    for (int column = 0; column < reader->cell_count; column++)
        text_append(err->message, sizeof err->message, "%s %s", column > 0 ? "," : "", reader->cells[column]);
}

/* Splits `line` at the first delimiter that yields several cells, and returns that delimiter, or 0 if none does. */
static char split_at_any_delimiter(struct csv_reader *reader, const char *line)
{
    for (const char *delimiter = CSV_DELIMITERS; *delimiter; delimiter++) {
        csv_reader_split_line(reader, line, *delimiter);
        if (reader->cell_count > 1)
            return *delimiter;
    }
    return 0;
}

/* Stores `line` as the header of `layout` if it names a date or time column and exactly one value column.
 * `requested_column` is the value of --column, or nullptr to choose the value column by its heading. */
static bool parse_header(struct count_layout *layout, struct csv_reader *reader, const char *line,
                         const char *requested_column)
{
    struct count_header header = {.delimiter = split_at_any_delimiter(reader, line)};
    if (!header.delimiter)
        return false;
    header.column_count = reader->cell_count;
    header.date_column = find_timestamp_column(reader, "date|day", -1);
    header.time_column = find_timestamp_column(reader, "time|timestamp|datetime|utc|epoch|unix", header.date_column);
    header.fraction_column = find_timestamp_column(reader, "frac*", -1);
    if (header.date_column < 0 && header.time_column < 0)
        return false;
    header.is_utc = csv_heading_has_keyword(csv_reader_get_cell(reader, header.date_column), "utc|gmt") ||
                    csv_heading_has_keyword(csv_reader_get_cell(reader, header.time_column), "utc|gmt");

    int match_count = requested_column ? find_requested_value_column(reader, requested_column, &header)
                                       : find_default_value_column(reader, &header);
    if (match_count != 1) {
        describe_value_column_error(reader, requested_column, &layout->header_error);
        return false;
    }
    snprintf(header.value_heading, sizeof header.value_heading, "%s", reader->cells[header.value_column]);
    layout->header = header;
    layout->header_error.message[0] = '\0';
    return true;
}

/* A spreadsheet shows large numbers like 1.69E+06 and saves what it shows. That precision is enough for a rate or a
 * flux, but not for counts, whose differences matter. */
static bool is_rounded_count(const char *heading, const char *text)
{
    constexpr size_t MIN_EXACT_MANTISSA_LENGTH = 8;
    size_t mantissa_length = strcspn(text, "eE");
    return text[mantissa_length] && mantissa_length < MIN_EXACT_MANTISSA_LENGTH &&
           !csv_heading_has_keyword(heading, "flux|rate|cps|hz|/s*|per");
}

/* Parses the cell `text` of the value column. The first number that proves a decimal separator sets that of `layout`.
 */
static bool parse_value(struct count_layout *layout, const char *text, double *value, struct error *err)
{
    constexpr double MAX_VALUE = 1e15;
    const char *heading = layout->header.value_heading;
    if (!layout->decimal_separator)
        layout->decimal_separator = csv_detect_decimal_separator(text);
    if (count_format_parse_integer(text, value))
        return true;

    /* A comma-separated file comes from a locale with a decimal point. */
    char decimal_separator = layout->decimal_separator;
    if (!decimal_separator && layout->header.delimiter == ',')
        decimal_separator = '.';
    enum csv_number_status status = csv_parse_number(text, decimal_separator, value, nullptr);
    if (status == CSV_NUMBER_AMBIGUOUS)
        return fail(err,
                    "the value '%.40s' in column '%s' is ambiguous: it may have a decimal or a thousands separator; "
                    "save the column without thousands separators",
                    text, heading);
    if (status == CSV_NUMBER_INVALID || *value < 0 || *value > MAX_VALUE)
        return fail(err, "invalid value '%.40s' in column '%s': expected a number from 0 to 1e15", text, heading);
    if (is_rounded_count(heading, text))
        return fail(err, "the count '%.40s' in column '%s' may have been rounded; save the column as plain integers",
                    text, heading);
    return true;
}

/* Parses `line` with the columns of the layout's header. `reader` is scratch space. A line whose date and time have no
 * digit is COUNT_LINE_NO_DATA. Sets `err` if the result is COUNT_LINE_INVALID. */
static enum count_line_status parse_row_under_header(struct count_layout *layout, struct csv_reader *reader,
                                                     const char *line, struct count_row *row, struct error *err)
{
    const struct count_header *header = &layout->header;
    csv_reader_split_line(reader, line, header->delimiter);
    /* In a space-delimited row, a date and its time are one cell even if each has a heading. The later cells are then
     * one position to the left of their headings. */
    bool is_merged =
        header->delimiter == ' ' && header->date_column >= 0 && header->time_column == header->date_column + 1;
    int shift = is_merged ? 1 : 0;
    int value_index = header->value_column - (header->value_column > header->time_column ? shift : 0);
    const char *date = csv_reader_get_cell(reader, header->date_column);
    const char *time = is_merged ? "" : csv_reader_get_cell(reader, header->time_column);
    const char *fraction = csv_reader_get_cell(reader, header->fraction_column - shift);

    /* The time column may hold the date too, with something else in the date column. */
    if (!count_format_parse_timestamp(date, time, &row->timestamp) &&
        !count_format_parse_timestamp(time, "", &row->timestamp)) {
        if (!strpbrk(date, "0123456789") && !strpbrk(time, "0123456789"))
            return COUNT_LINE_NO_DATA;
        error_set(err, "invalid timestamp '%.40s%s%.40s': expected a date and a time, such as 2023-12-07 10:36:00",
                  date, *date && *time ? " " : "", time);
        return COUNT_LINE_INVALID;
    }
    if (header->fraction_column >= 0 && !count_format_add_fraction(fraction, &row->timestamp)) {
        error_set(err, "invalid fraction of a second '%.40s': expected a number from 0 to 1", fraction);
        return COUNT_LINE_INVALID;
    }
    const char *extra_cell = csv_reader_get_cell(reader, header->column_count - shift);
    if (*extra_cell) {
        error_set(err, "the cell '%.40s' is beyond the header's %d columns; quote any number that contains a delimiter",
                  extra_cell, header->column_count);
        return COUNT_LINE_INVALID;
    }
    if (!parse_value(layout, csv_reader_get_cell(reader, value_index), &row->value, err))
        return COUNT_LINE_INVALID;

    int last_used_index = MAX(MAX(value_index, header->fraction_column), MAX(header->date_column, header->time_column));
    row->uses_last_cell = last_used_index + 1 >= reader->cell_count;
    row->timestamp.has_utc_offset = row->timestamp.has_utc_offset || header->is_utc;
    layout->format = &count_format_with_header;
    return COUNT_LINE_VALID;
}

/* Parses a line in a headerless format. `header_status` is the result of parsing it under the header, or
 * COUNT_LINE_NO_DATA if there is none. A line that is invalid under the header keeps that error, unless it is valid in
 * a facility's format. */
static enum count_line_status parse_headerless_row(struct count_layout *layout, const char *line, const char *column,
                                                   enum count_line_status header_status, struct count_row *row,
                                                   struct error *err)
{
    bool has_header_error = header_status == COUNT_LINE_INVALID;
    const struct count_format *format = layout->format;
    struct error ignored;
    enum count_line_status status =
        count_format_parse_line(&format, line, column, row, has_header_error ? &ignored : err);
    if (has_header_error && (status != COUNT_LINE_VALID || format->is_generic))
        return COUNT_LINE_INVALID;
    if (status == COUNT_LINE_VALID) {
        layout->format = format;
        layout->header.delimiter = '\0';
        layout->header.value_heading[0] = '\0';
    }
    return status;
}

enum count_line_status count_row_parse(struct count_layout *layout, struct csv_reader *reader, const char *line,
                                       const char *column, struct count_row *row, struct error *err)
{
    enum count_line_status status = COUNT_LINE_NO_DATA;
    if (layout->header.delimiter)
        status = parse_row_under_header(layout, reader, line, row, err);
    /* Until a row has matched the header, that line may have been only a title. */
    if (status != COUNT_LINE_VALID && layout->format != &count_format_with_header)
        status = parse_headerless_row(layout, line, column, status, row, err);
    if (status == COUNT_LINE_VALID)
        return status;

    /* A header may appear again, with other columns, where files were concatenated. */
    bool is_headerless = layout->format && layout->format != &count_format_with_header;
    if (!is_headerless && !isdigit((unsigned char)*line) && parse_header(layout, reader, line, column))
        return COUNT_LINE_NO_DATA;
    return status;
}
