/* The daemon's clock, and the mapping from each board's monotonic clock to it. A board's wall clock is never used. */
#pragma once

#include "common/base/clock.h"

#include <sys/param.h>

/* UTC as it was when the daemon started, advanced by the monotonic clock. A later step of the system clock therefore
 * neither fires a timeout nor stretches an interval. It is immutable, so any thread may read it. */
struct timebase {
    int64_t offset_us; /* UTC minus the host's monotonic clock. */
};

/* Returns a timebase that agrees with the system clock now. */
static inline struct timebase timebase_create(void)
{
    return (struct timebase){.offset_us = clock_get_utc_us() - clock_get_monotonic_ns() / 1000};
}

static inline int64_t timebase_get_now_us(const struct timebase *timebase)
{
    return clock_get_monotonic_ns() / 1000 + timebase->offset_us;
}

/* An estimate of the offset of one agent's clock. Zero-initialize it for each new agent. */
struct board_clock {
    bool has_sample;
    int64_t offset_us; /* The daemon's time minus the board's. */
    int64_t last_sample_us;
};

/* Updates the estimate with a message that was sent at `sent_ns` on the board's clock, and arrived at `received_us`.
 *
 * Network delay can only make the measured offset larger, so the estimate is the minimum of the samples. That minimum
 * is allowed to rise by 200 ppm of the elapsed time, so that it follows a board whose clock runs slow. */
static inline void board_clock_add_sample(struct board_clock *clock, int64_t sent_ns, int64_t received_us)
{
    int64_t measured_offset_us = received_us - sent_ns / 1000;
    int64_t max_drift_us = (received_us - clock->last_sample_us) / 5000;
    clock->offset_us =
        clock->has_sample ? MIN(measured_offset_us, clock->offset_us + max_drift_us) : measured_offset_us;
    clock->last_sample_us = received_us;
    clock->has_sample = true;
}
