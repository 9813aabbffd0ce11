/* Each consume_* function advances `*text` past the characters that it has parsed, even if it then fails. */
#include "host/beam/timestamp.h"

#include <ctype.h>
#include <string.h>

const char *const date_order_names[] = {"auto", "day-first", "month-first", nullptr};

/* Parses up to `max_digits` decimal digits into `value`, and returns how many there were. */
static int consume_digits(const char **text, int max_digits, int *value)
{
    int digit_count = 0;
    for (*value = 0; digit_count < max_digits && **text >= '0' && **text <= '9'; digit_count++, ++*text)
        *value = 10 * *value + (**text - '0');
    return digit_count;
}

static bool consume_one_of(const char **text, const char *characters)
{
    if (!**text || !strchr(characters, **text))
        return false;
    ++*text;
    return true;
}

/* Parses an optional fraction of a second, such as ".25" or ",25". Digits after the sixth are ignored. */
static int consume_fraction_us(const char **text)
{
    if ((**text != '.' && **text != ',') || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    int fraction_us;
    for (int digit_count = consume_digits(text, 6, &fraction_us); digit_count < 6; digit_count++)
        fraction_us *= 10;
    *text += strspn(*text, "0123456789");
    return fraction_us;
}

/* Parses a date such as 2023-12-07, 07/12/2023 or 7.12.23. */
static bool consume_numeric_date(const char **text, struct timestamp *timestamp)
{
    int first, second, third;
    int first_digit_count = consume_digits(text, 4, &first);
    bool has_dots = **text == '.';
    if (first_digit_count == 0 || !consume_one_of(text, "/-.") || !consume_digits(text, 2, &second) ||
        !consume_one_of(text, "/-."))
        return false;
    int third_digit_count = consume_digits(text, 4, &third);
    if (first_digit_count == 4) {
        *timestamp = (struct timestamp){.year = first, .month = second, .day = third};
    } else {
        /* No locale writes the month first in a date with dots. */
        int year = third_digit_count == 2 ? 2000 + third : third;
        *timestamp = (struct timestamp){.year = year, .month = second, .day = first, .has_ambiguous_order = !has_dots};
    }
    return third_digit_count > 0;
}

/* Parses a date such as 7 Dec 2023 or December 7, 2023. */
static bool consume_date_with_month_name(const char **text, struct timestamp *timestamp)
{
    static const char *const formats[] = {"%d %b %Y", "%b %d, %Y", "%b %d %Y", "%d-%b-%Y",
                                          "%d/%b/%Y", "%d %b, %Y", nullptr};
    for (const char *const *format = formats; *format; format++) {
        struct tm fields = {};
        const char *end = strptime(*text, *format, &fields);
        if (!end)
            continue;
        int year = fields.tm_year + 1900;
        *timestamp = (struct timestamp){
            .year = year < 100 ? 2000 + year : year, .month = fields.tm_mon + 1, .day = fields.tm_mday};
        *text = end;
        return true;
    }
    return false;
}

/* Parses a time such as 10:36, 10:36:05.250 or 10:36:05 PM, and the spaces after it. */
static bool consume_time_of_day(const char **text, struct timestamp *timestamp)
{
    int seconds = 0;
    if (!consume_digits(text, 2, &timestamp->hour) || !consume_one_of(text, ":") ||
        !consume_digits(text, 2, &timestamp->minute))
        return false;
    if (consume_one_of(text, ":")) {
        if (!consume_digits(text, 2, &seconds))
            return false;
        timestamp->minute_offset_us = seconds * (int)SECOND_US + consume_fraction_us(text);
    }
    *text += strspn(*text, " ");
    bool is_pm = strncasecmp(*text, "pm", 2) == 0;
    if (is_pm || strncasecmp(*text, "am", 2) == 0) {
        if (timestamp->hour > 12)
            return false;
        timestamp->hour = timestamp->hour % 12 + (is_pm ? 12 : 0);
        *text += 2 + strspn(*text + 2, " ");
    }
    timestamp->has_time = true;
    return timestamp->hour < 24 && timestamp->minute < 60 && seconds < 60;
}

/* Parses the whole of `text` as Z, UTC, GMT or an offset such as +01:00. */
static bool parse_utc_offset(const char *text, struct timestamp *timestamp)
{
    timestamp->has_utc_offset = true;
    if (strcasecmp(text, "z") == 0 || strcasecmp(text, "UTC") == 0 || strcasecmp(text, "GMT") == 0)
        return true;
    struct tm fields = {};
    const char *end = strptime(text, "%z", &fields);
    timestamp->utc_offset_s = (int)fields.tm_gmtoff;
    return end && !*end;
}

/* Parses the whole of `text` as a Unix time: 10 digits of seconds with an optional fraction, or 13 digits of
 * milliseconds. Shorter numbers, which would be before 2001, are more likely to be counts. */
static bool parse_unix_time(const char *text, struct timestamp *timestamp)
{
    int high_digits, low_digits, milliseconds; /* ten digits may overflow an int, so they are parsed in halves */
    if (!consume_digits(&text, 5, &high_digits) || consume_digits(&text, 5, &low_digits) < 5)
        return false;
    int millisecond_digit_count = consume_digits(&text, 3, &milliseconds);
    int fraction_us = millisecond_digit_count > 0 ? milliseconds * 1000 : consume_fraction_us(&text);

    time_t seconds = (time_t)high_digits * 100000 + low_digits;
    struct tm fields;
    gmtime_r(&seconds, &fields);
    *timestamp = (struct timestamp){
        .year = fields.tm_year + 1900,
        .month = fields.tm_mon + 1,
        .day = fields.tm_mday,
        .hour = fields.tm_hour,
        .minute = fields.tm_min,
        .minute_offset_us = fields.tm_sec * (int)SECOND_US + fraction_us,
        .has_time = true,
        .has_utc_offset = true,
    };
    return !*text && (millisecond_digit_count == 0 || millisecond_digit_count == 3);
}

bool timestamp_parse(const char *text, struct timestamp *timestamp)
{
    const char *remaining = text;
    if (!consume_numeric_date(&remaining, timestamp)) {
        remaining = text;
        if (!consume_date_with_month_name(&remaining, timestamp))
            return parse_unix_time(text, timestamp);
    }
    if (!*remaining)
        return true;

    size_t separator_length = strspn(remaining, "Tt ,_");
    remaining += separator_length;
    if (separator_length == 0 || !consume_time_of_day(&remaining, timestamp))
        return false;
    return !*remaining || parse_utc_offset(remaining, timestamp);
}

bool timestamp_get_minute_start(const struct timestamp *timestamp, enum date_order order, time_t *seconds)
{
    bool is_swapped = timestamp->has_ambiguous_order && order == DATE_ORDER_MONTH_FIRST;
    int month = is_swapped ? timestamp->day : timestamp->month;
    int day = is_swapped ? timestamp->month : timestamp->day;
    struct tm fields = {
        .tm_year = timestamp->year - 1900,
        .tm_mon = month - 1,
        .tm_mday = day,
        .tm_hour = timestamp->hour,
        .tm_min = timestamp->minute,
    };
    *seconds = timegm(&fields);
    /* timegm normalizes `fields`, so a date such as 30 February comes back changed. */
    bool date_exists = fields.tm_mon == month - 1 && fields.tm_mday == day;
    return date_exists && timestamp->year > 1970 && timestamp->year < 2200;
}

static void add_evidence(struct date_order_evidence *evidence, enum date_order order, const struct timestamp *timestamp,
                         struct time_span expected_span)
{
    /* Swapping day and month moves a date by at least 27 days, so this margin keeps the two readings apart. */
    constexpr int64_t MARGIN_US = 13 * DAY_US;
    time_t seconds;
    if (!timestamp_get_minute_start(timestamp, order, &seconds))
        return;
    int64_t time_us = seconds * SECOND_US;
    if (timestamp->day > 12 || timestamp->month > 12)
        evidence->exclusive_count++;
    if (expected_span.to_us && time_us > expected_span.from_us - MARGIN_US && time_us < expected_span.to_us + MARGIN_US)
        evidence->nearby_count++;
}

void date_order_detector_add(struct date_order_detector *detector, const struct timestamp *timestamp)
{
    if (!timestamp_depends_on_date_order(timestamp))
        return;
    /* Consecutive rows nearly always share their date, and timegm is slow. */
    const struct timestamp *last = &detector->last_ambiguous;
    if (timestamp->day == last->day && timestamp->month == last->month && timestamp->year == last->year)
        return;
    detector->last_ambiguous = *timestamp;
    detector->is_order_needed = true;
    add_evidence(&detector->day_first, DATE_ORDER_DAY_FIRST, timestamp, detector->expected_span);
    add_evidence(&detector->month_first, DATE_ORDER_MONTH_FIRST, timestamp, detector->expected_span);
}

static enum date_order select_uncontested_order(int day_first_count, int month_first_count)
{
    if (day_first_count > 0 && month_first_count == 0)
        return DATE_ORDER_DAY_FIRST;
    if (month_first_count > 0 && day_first_count == 0)
        return DATE_ORDER_MONTH_FIRST;
    return DATE_ORDER_UNKNOWN;
}

enum date_order date_order_detector_get_result(const struct date_order_detector *detector)
{
    const struct date_order_evidence *day_first = &detector->day_first, *month_first = &detector->month_first;
    if (day_first->exclusive_count > 0 || month_first->exclusive_count > 0)
        return select_uncontested_order(day_first->exclusive_count, month_first->exclusive_count);
    return select_uncontested_order(day_first->nearby_count, month_first->nearby_count);
}
