#include "common/base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

static int64_t read_clock_ns(clockid_t clock_id)
{
    struct timespec now;
    clock_gettime(clock_id, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

int64_t clock_get_monotonic_ns(void)
{
    return read_clock_ns(CLOCK_BOOTTIME);
}

int64_t clock_get_utc_us(void)
{
    return read_clock_ns(CLOCK_REALTIME) / 1000;
}

void clock_sleep_ms(int duration_ms)
{
    struct timespec remaining = {duration_ms / 1000, duration_ms % 1000 * MILLISECOND_NS};
    while (nanosleep(&remaining, &remaining) != 0 && errno == EINTR)
        continue;
}

struct clock_text clock_format_utc(int64_t utc_us)
{
    struct clock_text formatted;
    struct tm fields;
    time_t seconds = utc_us / SECOND_US;
    size_t length = strftime(formatted.text, sizeof formatted.text, "%FT%T", gmtime_r(&seconds, &fields));
    snprintf(formatted.text + length, sizeof formatted.text - length, ".%03dZ", (int)(utc_us % SECOND_US / 1000));
    return formatted;
}

struct clock_text clock_format_local(const char *format, int64_t utc_us)
{
    struct clock_text formatted = {0};
    struct tm local;
    strftime(formatted.text, sizeof formatted.text, format, localtime_r(&(time_t){utc_us / SECOND_US}, &local));
    return formatted;
}
