#include "host/import/count_format.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/import/csv_reader.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

static constexpr size_t MAX_LINE_LENGTH = 400;
static constexpr int MAX_TOKEN_COUNT = 32;

struct count_tokens {
    char *items[MAX_TOKEN_COUNT]; /* AM or PM is part of the token of its time */
    int count;
    bool had_millisecond_comma; /* the time was written like 10:36:00,250 */
};

int count_format_parse_column_number(const char *column)
{
    double number;
    bool is_valid = column && text_parse_number(column, &number) && number >= 1 && number <= CSV_MAX_CELLS;
    return is_valid ? (int)number : 0;
}

bool count_format_parse_timestamp(const char *date, const char *time, struct timestamp *timestamp)
{
    char joined[100];
    if (strlen(date) + strlen(time) + 2 > sizeof joined)
        return false;
    /* This runs for every row, so it avoids snprintf. */
    char *end = stpcpy(joined, date);
    if (*date && *time)
        *end++ = ' ';
    stpcpy(end, time);
    return timestamp_parse(joined, timestamp) && timestamp->has_time;
}

bool count_format_add_fraction(const char *text, struct timestamp *timestamp)
{
    double fraction_s;
    if (csv_parse_number(text, '.', &fraction_s, nullptr) != CSV_NUMBER_VALID || fraction_s < 0 || fraction_s > 1)
        return false;
    timestamp->minute_offset_us += (int)lround(fraction_s * 1e6);
    return true;
}

bool count_format_parse_integer(const char *text, double *count)
{
    constexpr size_t MAX_DIGIT_COUNT = 15; /* which a double holds exactly */
    size_t digit_count = strspn(text, "0123456789");
    const char *suffix = text + digit_count;
    *count = (double)strtoll(text, nullptr, 10);
    return digit_count > 0 && digit_count <= MAX_DIGIT_COUNT && (!*suffix || text_equals(suffix, ".0"));
}

/* Parses a ChipIR row: the date, the time, a fraction of a second, four counters, and two columns that are not used.
 * `column` is the value of --column, or nullptr for the fission counter. */
static bool parse_chipir_row(const struct count_tokens *tokens, const char *column, struct count_row *row,
                             struct error *err)
{
    /* Columns are numbered from 1, as the facility numbers them. */
    constexpr int FIRST_COUNTER_COLUMN = 4;
    constexpr int FISSION_COUNTER_COLUMN = 7;
    constexpr int COLUMN_COUNT = 9;
    char *const *cells = tokens->items;
    if (tokens->count != COLUMN_COUNT)
        return fail(
            err, "expected ChipIR's %d columns, found %d; for another layout, add a header line such as 'time,count'",
            COLUMN_COUNT, tokens->count);
    if (!count_format_parse_timestamp(cells[0], cells[1], &row->timestamp) ||
        !count_format_add_fraction(cells[2], &row->timestamp))
        return fail(err, "invalid timestamp '%s %s %s': expected DD/MM/YYYY HH:MM:SS .fraction", cells[0], cells[1],
                    cells[2]);

    int column_number = column ? count_format_parse_column_number(column) : FISSION_COUNTER_COLUMN;
    if (column_number < FIRST_COUNTER_COLUMN || column_number > FISSION_COUNTER_COLUMN)
        return fail(err, "invalid --column '%s': ChipIR's counters are columns %d to %d", column, FIRST_COUNTER_COLUMN,
                    FISSION_COUNTER_COLUMN);
    const char *count_text = cells[column_number - 1];
    if (!count_format_parse_integer(count_text, &row->value))
        return fail(err, "column %d%s is '%s': expected an integer in plain digits", column_number,
                    column_number == FISSION_COUNTER_COLUMN ? " (the fission counter)" : "", count_text);
    return true;
}

/* Parses a timestamp of one or two tokens, followed by a count. `column` is the value of --column, which must be
 * nullptr because there is only one count. */
static bool parse_time_and_count_row(const struct count_tokens *tokens, const char *column, struct count_row *row,
                                     struct error *err)
{
    if (tokens->count < 2 || tokens->count > 3)
        return fail(err,
                    "expected a timestamp and a count, found %d cells; for another layout, add a header line such as "
                    "'time,count'",
                    tokens->count);
    const char *date = tokens->items[0], *time = tokens->count == 3 ? tokens->items[1] : "";
    const char *count_text = tokens->items[tokens->count - 1];
    if (!count_format_parse_timestamp(date, time, &row->timestamp))
        return fail(err, "invalid timestamp '%s%s%s': expected a date and a time, such as 2023-12-07 10:36:00", date,
                    *time ? " " : "", time);
    if (!count_format_parse_integer(count_text, &row->value))
        return fail(err, "invalid count '%s': expected an integer in plain digits", count_text);
    if (column)
        return fail(err, "--column '%s' does not apply to a log with one count and no header line; omit the option",
                    column);
    row->uses_last_cell = true;
    return true;
}

/* A LANSCE row is like "2023-12-07 10:36:00,250 5000". */
static bool parse_lansce_row(const struct count_tokens *tokens, const char *column, struct count_row *row,
                             struct error *err)
{
    if (!parse_time_and_count_row(tokens, column, row, err))
        return false;
    /* If the line is truncated after its milliseconds, those have just been parsed as the count. */
    const char *time = tokens->items[tokens->count - 2];
    if (!strchr(time, '.'))
        return fail(err, "the count is missing after '%s,%s': expected a row such as 2023-12-07 10:36:00,250 5000",
                    time, tokens->items[tokens->count - 1]);
    return true;
}

/* The last format is the fallback for any line that the others do not match. */
static const struct count_format formats[] = {
    {
        .name = "ChipIR's format",
        .min_token_count = 5,
        .max_token_count = MAX_TOKEN_COUNT,
        .parse_row = parse_chipir_row,
        .kind = READINGS_TOTAL,
        .default_date_order = DATE_ORDER_DAY_FIRST,
    },
    {
        .name = "LANSCE's format",
        .min_token_count = 1,
        .max_token_count = 4,
        .needs_millisecond_comma = true,
        .parse_row = parse_lansce_row,
        .kind = READINGS_TOTAL,
    },
    {
        .name = "a time and a count",
        .min_token_count = 1,
        .max_token_count = MAX_TOKEN_COUNT,
        .parse_row = parse_time_and_count_row,
        .is_generic = true,
    },
};

/* LANSCE's logger writes times like 10:36:00,250. Replaces that comma with a point, so that it is not taken for a
 * delimiter, and returns whether the line had one. */
static bool normalize_millisecond_separator(char *line)
{
    char *comma = strchr(line, ',');
    bool follows_seconds = comma && comma - line >= 3 && comma[-3] == ':';
    if (!follows_seconds)
        return false;
    const char *digits = comma + 1;
    size_t digit_count = strspn(digits, "0123456789");
    if (digit_count < 1 || digit_count > 3 || !strchr(" \t;\"", digits[digit_count]))
        return false;
    /* Unless a count or "Start of test" follows, the digits are themselves the count. */
    if (!strpbrk(digits + digit_count, "0123456789Ss"))
        return false;
    *comma = '.';
    return true;
}

/* Splits `line` in place at every separator. Logs without a header have no quoted text or empty cells to preserve, and
 * often mix separators. */
static struct count_tokens tokenize_line(char *line)
{
    static const char separators[] = " \t;,|\"\xc2\xa0"; /* the last two bytes are a no-break space */
    struct count_tokens tokens = {.had_millisecond_comma = normalize_millisecond_separator(line)};
    /* If semicolons or tabs separate the cells, any comma is a decimal separator. */
    if (strpbrk(line, ";\t"))
        for (char *comma = strchr(line, ','); comma; comma = strchr(comma, ','))
            *comma = '.';

    char *state = nullptr;
    for (char *token = strtok_r(line, separators, &state); token && tokens.count < MAX_TOKEN_COUNT;
         token = strtok_r(nullptr, separators, &state)) {
        if (tokens.count == 2 && (strcasecmp(token, "AM") == 0 || strcasecmp(token, "PM") == 0)) {
            char *time_end = tokens.items[1] + strlen(tokens.items[1]);
            memmove(time_end, token, sizeof "AM");
        } else {
            tokens.items[tokens.count++] = token;
        }
    }
    return tokens;
}

static const struct count_format *select_format(const struct count_tokens *tokens)
{
    constexpr size_t FALLBACK_INDEX = COUNT_OF(formats) - 1;
    for (size_t i = 0; i < FALLBACK_INDEX; i++) {
        const struct count_format *format = &formats[i];
        if (tokens->count >= format->min_token_count && tokens->count <= format->max_token_count &&
            (tokens->had_millisecond_comma || !format->needs_millisecond_comma))
            return format;
    }
    return &formats[FALLBACK_INDEX];
}

enum count_line_status count_format_parse_line(const struct count_format **format, const char *line, const char *column,
                                               struct count_row *row, struct error *err)
{
    char copy[MAX_LINE_LENGTH + 1];
    size_t length = strnlen(line, MAX_LINE_LENGTH);
    memcpy(copy, line, length);
    copy[length] = '\0';
    struct count_tokens tokens = tokenize_line(copy);
    /* LANSCE's logger begins with a timestamp and "Start of test". */
    if (tokens.count == 0 || !isdigit((unsigned char)tokens.items[0][0]) || strcasestr(line, "start of test"))
        return COUNT_LINE_NO_DATA;
    if (!*format)
        *format = select_format(&tokens);
    row->uses_last_cell = false;
    return (*format)->parse_row(&tokens, column, row, err) ? COUNT_LINE_VALID : COUNT_LINE_INVALID;
}
