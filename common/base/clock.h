/* Clocks and time units. Intervals are measured on a monotonic clock, which nobody can set. Stored times are
 * microseconds since the Unix epoch, in UTC. */
#pragma once

#include <stdint.h>

/* UNIT_US is the number of microseconds in one UNIT, and UNIT_NS the number of nanoseconds. */
constexpr int64_t MILLISECOND_US = 1000;
constexpr int64_t SECOND_US = 1000 * MILLISECOND_US;
constexpr int64_t MINUTE_US = 60 * SECOND_US;
constexpr int64_t HOUR_US = 60 * MINUTE_US;
constexpr int64_t DAY_US = 24 * HOUR_US;
constexpr int64_t MILLISECOND_NS = 1000 * MILLISECOND_US;
constexpr int64_t SECOND_NS = 1000 * SECOND_US;

/* 36 years of uptime. A monotonic time above this is corrupt. */
constexpr int64_t CLOCK_MAX_MONOTONIC_NS = INT64_C(1) << 60;
/* The year 2223, which is later than any accepted time. A double holds every microsecond up to it exactly. */
constexpr int64_t CLOCK_NEVER_US = 8'000'000'000'000'000;

/* The half-open interval [from_us, to_us). */
struct time_span {
    int64_t from_us, to_us;
};

#define TIME_SPAN_ALL ((struct time_span){0, CLOCK_NEVER_US})

/* Returns the time since boot, including time spent suspended. All processes of a machine share this clock. */
int64_t clock_get_monotonic_ns(void);
/* Returns the wall clock's time, which can jump when the clock is set. */
int64_t clock_get_utc_us(void);
/* Sleeps for the whole duration, even if signals arrive. */
void clock_sleep_ms(int duration_ms);

/* A formatted time, returned by value so that nothing has to be freed. */
struct clock_text {
    char text[48];
};

/* Formats as ISO 8601 with milliseconds: 2023-12-07T10:36:00.000Z */
struct clock_text clock_format_utc(int64_t utc_us);
/* Formats with the strftime `format`, in the process's time zone. */
struct clock_text clock_format_local(const char *format, int64_t utc_us);
