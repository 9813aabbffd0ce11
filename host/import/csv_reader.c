#include "host/import/csv_reader.h"

#include "common/base/memory.h"
#include "host/beam/timestamp.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* Returns the size in bytes of the whitespace character at `text`, or 0 if there is none. Spreadsheets write no-break
 * spaces (U+00A0 and U+202F) as thousands separators and before AM or PM. */
static size_t get_whitespace_size(const char *text)
{
    if (*text == ' ' || *text == '\t')
        return 1;
    if (!(*text & 0x80))
        return 0;
    if (strncmp(text, "\xc2\xa0", 2) == 0)
        return 2;
    return strncmp(text, "\xe2\x80\xaf", 3) == 0 ? 3 : 0;
}

/* The libcsv callback. Appends a trimmed copy of the cell, in which each run of whitespace is one space. */
static void on_cell(void *bytes, size_t size, void *context)
{
    struct csv_reader *reader = context;
    if (reader->cell_count == CSV_MAX_CELLS)
        return;
    const char *input = bytes;
    char *cell = reader->buffer + reader->buffer_used, *end = cell;
    bool is_after_whitespace = false;
    for (size_t i = 0; i < size;) {
        size_t whitespace_size = get_whitespace_size(input + i);
        if (whitespace_size > 0) {
            i += whitespace_size;
        } else {
            if (is_after_whitespace && end > cell)
                *end++ = ' ';
            *end++ = input[i++];
        }
        is_after_whitespace = whitespace_size > 0;
    }
    *end = '\0';
    reader->buffer_used += end + 1 - cell;
    reader->cells[reader->cell_count++] = cell;
}

/* Merges the last three or two cells if together they are a timestamp, such as "7 Dec 2023" or "2023-12-07 10:36". The
 * cells are adjacent in the buffer, so merging replaces the terminators between them with spaces. */
static void merge_trailing_timestamp(struct csv_reader *reader)
{
    for (int merge_count = MIN(reader->cell_count, 3); merge_count >= 2; merge_count--) {
        size_t offset = reader->cells[reader->cell_count - merge_count] - reader->buffer;
        size_t size = reader->buffer_used - offset;
        char merged[64];
        if (size > sizeof merged)
            continue;
        memcpy(merged, reader->buffer + offset, size);
        for (size_t i = 0; i + 1 < size; i++)
            if (merged[i] == '\0')
                merged[i] = ' ';
        if (timestamp_parse(merged, &(struct timestamp){})) {
            memcpy(reader->buffer + offset, merged, size);
            reader->cell_count -= merge_count - 1;
            return;
        }
    }
}

/* The libcsv callback for space-delimited lines, in which consecutive spaces do not make empty cells. */
static void on_space_delimited_cell(void *bytes, size_t size, void *context)
{
    if (size == 0)
        return;
    on_cell(bytes, size, context);
    merge_trailing_timestamp(context);
}

void csv_reader_split_line(struct csv_reader *reader, const char *line, char delimiter)
{
    if (!reader->buffer) {
        reader->buffer = memory_allocate_zeroed(CSV_MAX_LINE_LENGTH + CSV_MAX_CELLS, 1);
        csv_init(&reader->parser, CSV_APPEND_NULL);
    }
    void (*callback)(void *, size_t, void *) = delimiter == ' ' ? on_space_delimited_cell : on_cell;
    size_t length = strlen(line);
    reader->cell_count = 0;
    reader->buffer_used = 0;
    csv_set_delim(&reader->parser, delimiter);
    csv_parse(&reader->parser, line, length <= CSV_MAX_LINE_LENGTH ? length : 0, callback, nullptr, reader);
    csv_fini(&reader->parser, callback, nullptr, reader);
}

const char *csv_reader_get_cell(const struct csv_reader *reader, int column)
{
    return column >= 0 && column < reader->cell_count ? reader->cells[column] : "";
}

void csv_reader_close(struct csv_reader *reader)
{
    csv_free(&reader->parser);
    free(reader->buffer);
}

char *csv_consume_line(char **text, bool *is_terminated)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    constexpr size_t MARK_SIZE = sizeof byte_order_mark - 1;
    char *line = *text;
    if (!*line)
        return nullptr;
    char *end = line + strcspn(line, "\r\n");
    char *next_line = end + strspn(end, "\r");
    if (*next_line == '\n')
        next_line++;
    *is_terminated = next_line > end;
    *text = next_line;
    *end = '\0';
    /* Concatenated files have a mark at the start of each part, so every line is checked. */
    return strncmp(line, byte_order_mark, MARK_SIZE) == 0 ? line + MARK_SIZE : line;
}

/* A word starts at the beginning, after a character that is not a letter, or at a capital in camelCase. */
static bool is_word_start(const char *heading, const char *position)
{
    if (position == heading || !isalpha((unsigned char)position[-1]))
        return true;
    return islower((unsigned char)position[-1]) && isupper((unsigned char)*position);
}

/* Tests one keyword, which ends at '*', '|' or the end of the string. One that starts with a symbol, such as "/s", may
 * directly follow a letter. */
static bool contains_keyword(const char *heading, const char *keyword)
{
    size_t length = strcspn(keyword, "*|");
    bool is_prefix = keyword[length] == '*', needs_word_start = isalpha((unsigned char)*keyword);
    for (const char *start = heading; *start; start++) {
        if ((needs_word_start && !is_word_start(heading, start)) || strncasecmp(start, keyword, length) != 0)
            continue;
        const char *end = start + length;
        if (is_prefix || !isalpha((unsigned char)*end) || is_word_start(heading, end))
            return true;
    }
    return false;
}

bool csv_heading_has_keyword(const char *heading, const char *keywords)
{
    for (const char *keyword = keywords; *keyword;) {
        if (contains_keyword(heading, keyword))
            return true;
        keyword += strcspn(keyword, "|");
        if (*keyword == '|')
            keyword++;
    }
    return false;
}

static size_t count_leading_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/* A thousands separator has one to three digits before it, with no leading zero, and exactly three after it, which no
 * exponent follows. */
static bool can_be_thousands_separator(const char *number, const char *separator)
{
    size_t prefix_length = separator - number;
    bool is_valid_prefix =
        prefix_length >= 1 && prefix_length <= 3 && number[0] != '0' && count_leading_digits(number) == prefix_length;
    return is_valid_prefix && count_leading_digits(separator + 1) == 3 && tolower((unsigned char)separator[4]) != 'e';
}

char csv_detect_decimal_separator(const char *text)
{
    if (*text == '-' || *text == '+')
        text++;
    const char *first = nullptr, *last = nullptr;
    for (const char *c = text; *c && strchr("0123456789.,' ", *c); c++) {
        if (*c == '.' || *c == ',') {
            first = first ? first : c;
            last = c;
        }
    }
    if (!first)
        return 0;
    if (first == last)
        return (char)(can_be_thousands_separator(text, first) ? 0 : *first);
    if (*first != *last) /* as in 1,234.5 */
        return *last;
    /* A character that repeats, as in 1,234,567, is the thousands separator. */
    return (char)(*last == '.' ? ',' : '.');
}

enum csv_number_status csv_parse_number(const char *text, char decimal_separator, double *number, const char **unit)
{
    char proven_separator = csv_detect_decimal_separator(text);
    if (proven_separator)
        decimal_separator = proven_separator;

    /* Copy the number in the form that strtod accepts: with a decimal point, and without thousands separators. */
    char normalized[64];
    size_t length = 0;
    bool is_past_integer_part = false, is_ambiguous = false;
    const char *c = text;
    for (; *c && length + 1 < sizeof normalized; c++) {
        bool is_exponent = tolower((unsigned char)*c) == 'e' && c[1] && strchr("0123456789+-", c[1]);
        if (isdigit((unsigned char)*c) || *c == '-' || *c == '+' || is_exponent)
            normalized[length++] = *c;
        else if (*c == decimal_separator)
            normalized[length++] = '.';
        else if (strchr(".,' ", *c) && length > 0 && !is_past_integer_part && count_leading_digits(c + 1) == 3)
            is_ambiguous = is_ambiguous || (!decimal_separator && (*c == '.' || *c == ','));
        else
            break;
        is_past_integer_part = is_past_integer_part || *c == decimal_separator || is_exponent;
    }
    normalized[length] = '\0';

    char *end;
    *number = strtod(normalized, &end);
    if (unit)
        *unit = c + strspn(c, " ");
    if (length == 0 || *end || !isfinite(*number) || (*c && !unit))
        return CSV_NUMBER_INVALID;
    return is_ambiguous ? CSV_NUMBER_AMBIGUOUS : CSV_NUMBER_VALID;
}
