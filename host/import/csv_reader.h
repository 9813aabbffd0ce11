/* Reads tables as spreadsheets save them and as people type them: lines, cells, column headings and numbers. There is
 * no I/O and no global state; a reader belongs to one thread. */
#pragma once

#include <csv.h>
#include <stdint.h>

constexpr int CSV_MAX_CELLS = 256;
constexpr size_t CSV_MAX_LINE_LENGTH = 65536;

/* The delimiters to try on a header line, the most likely first. A space stands for any run of whitespace. */
constexpr char CSV_DELIMITERS[] = "\t;,| ";

/* Holds the cells of one line at a time. Zero-initialize it, and call csv_reader_close. */
struct csv_reader {
    const char *cells[CSV_MAX_CELLS]; /* trimmed, and valid until the next csv_reader_split_line */
    int cell_count;
    struct csv_parser parser;
    char *buffer; /* the cells' texts, one after another */
    size_t buffer_used;
};

/* Splits `line` into cells. With a space as `delimiter`, a date and its time form one cell. Cells beyond CSV_MAX_CELLS
 * are ignored, and a line longer than CSV_MAX_LINE_LENGTH has no cells. */
void csv_reader_split_line(struct csv_reader *reader, const char *line, char delimiter);
/* Returns the cell at the zero-based index `column`, or "" if the line has no such cell or `column` is negative. */
const char *csv_reader_get_cell(const struct csv_reader *reader, int column);
void csv_reader_close(struct csv_reader *reader);

/* Null-terminates the line at `*text` in place, advances `*text` to the next line, and returns the line without any
 * byte order mark. Returns null at the end of the text. A line ends with LF, with one or more CRs, or with both;
 * `is_terminated` is set to false for a last line that has no such ending. */
char *csv_consume_line(char **text, bool *is_terminated);

/* Tests whether `heading` contains any of `keywords` as a whole word, ignoring case. Keywords are separated by '|', and
 * a trailing '*' makes one a prefix: "count*|cps" matches "Neutron Counts" and "rawCPS", but not "discount". */
bool csv_heading_has_keyword(const char *heading, const char *keywords);

/* Returns the decimal separator, '.' or ',', that the number in `text` proves. Returns 0 if it proves neither, as with
 * "273" or "273,000". */
char csv_detect_decimal_separator(const char *text);

enum csv_number_status : uint8_t {
    CSV_NUMBER_VALID,
    CSV_NUMBER_INVALID,
    CSV_NUMBER_AMBIGUOUS, /* its separator could be a decimal or a thousands separator */
};

/* Parses numbers such as "2.73E+05", "0,889" and "273 000". `decimal_separator` is the file's, or 0 if that is not
 * known; it applies unless the number proves its own. `unit` receives the text after the number; if `unit` is null,
 * such text makes the number invalid. */
enum csv_number_status csv_parse_number(const char *text, char decimal_separator, double *number, const char **unit);
