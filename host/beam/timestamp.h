/* Parses dates and times in the formats that people and spreadsheets write, before a time zone is applied. Nothing here
 * allocates or keeps global state. */
#pragma once

#include "common/base/clock.h"

#include <time.h>

/* How to interpret a date such as 07/12/2023. */
enum date_order : uint8_t { DATE_ORDER_UNKNOWN, DATE_ORDER_DAY_FIRST, DATE_ORDER_MONTH_FIRST };
/* The spellings in options and campaign files, indexed by enum date_order. Null-terminated. */
extern const char *const date_order_names[];

/* A date and time as written. The date may not exist; timestamp_get_minute_start checks that. */
struct timestamp {
    int year, month, day, hour, minute;
    int minute_offset_us;     /* the seconds and their fraction */
    int utc_offset_s;         /* east of UTC; meaningful only with `has_utc_offset` */
    bool has_ambiguous_order; /* written like 07/12/2023; `day` holds the first number and `month` the second */
    bool has_time, has_utc_offset;
};

/* Parses a date with an optional time and UTC offset, or a Unix time in seconds or milliseconds. Returns false unless
 * the whole of `text` matches. */
[[nodiscard]] bool timestamp_parse(const char *text, struct timestamp *timestamp);

/* Tests whether day first and month first give different dates. */
static inline bool timestamp_depends_on_date_order(const struct timestamp *timestamp)
{
    return timestamp->has_ambiguous_order && timestamp->day != timestamp->month;
}

/* Sets `seconds` to the Unix time at which the timestamp's minute starts, treating it as UTC. `order` matters only for
 * an ambiguous date, and defaults to day first. Returns false if the date does not exist, or its year is not from 1971
 * to 2199. */
[[nodiscard]] bool timestamp_get_minute_start(const struct timestamp *timestamp, enum date_order order,
                                              time_t *seconds);

/* The dates of a file that support one date order. */
struct date_order_evidence {
    int exclusive_count; /* dates that exist only in this order, such as 25/12/2023 */
    int nearby_count;    /* dates that this order puts near the expected span */
};

/* Infers the date order of a file from all of its dates. Zero-initialize it, and optionally set `expected_span`. */
struct date_order_detector {
    struct time_span expected_span; /* when the dates are expected to lie; zero if that is not known */
    struct date_order_evidence day_first, month_first;
    bool is_order_needed;            /* at least one date depends on the order */
    struct timestamp last_ambiguous; /* the latest such date */
};

void date_order_detector_add(struct date_order_detector *detector, const struct timestamp *timestamp);

/* Returns the one order that the evidence supports, or DATE_ORDER_UNKNOWN if it supports both or neither. Dates that
 * exist in only one order take precedence over the expected span. */
enum date_order date_order_detector_get_result(const struct date_order_detector *detector);
