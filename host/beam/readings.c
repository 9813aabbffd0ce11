#include "host/beam/readings.h"

#include "common/base/memory.h"
#include "common/statistics/median.h"

#include <math.h>

const char *const reading_kind_names[] = {"auto", "total", "interval", "rate", "flux", nullptr};

/* Orders by ascending time, and within one time by descending value. */
static int compare_readings(const void *left, const void *right)
{
    const struct reading *a = left, *b = right;
    return a->time_us != b->time_us ? COMPARE(a->time_us, b->time_us) : COMPARE(b->value, a->value);
}

bool readings_are_sorted(const struct readings *readings)
{
    for (size_t i = 1; i < readings->count; i++)
        if (readings->items[i].time_us <= readings->items[i - 1].time_us)
            return false;
    return true;
}

size_t readings_sort(struct readings *readings, struct reading_conflict *first_conflict)
{
    if (readings_are_sorted(readings))
        return 0;

    struct reading *items = readings->items;
    qsort(items, readings->count, sizeof *items, compare_readings);
    size_t kept_count = 1, conflict_count = 0;
    for (size_t i = 1; i < readings->count; i++) {
        const struct reading *last_kept = &items[kept_count - 1];
        if (items[i].time_us != last_kept->time_us) {
            items[kept_count++] = items[i];
        } else if (items[i].value != last_kept->value) {
            if (conflict_count == 0)
                *first_conflict = (struct reading_conflict){items[i].time_us, last_kept->value, items[i].value};
            conflict_count++;
        }
    }
    readings->count = kept_count;
    return conflict_count;
}

struct readings_trend readings_compute_trend(const struct readings *readings)
{
    struct readings_trend trend = {.is_minute_aligned = true};
    for (size_t i = 0; i < readings->count; i++) {
        trend.is_minute_aligned = trend.is_minute_aligned && readings->items[i].time_us % MINUTE_US == 0;
        if (i == 0)
            continue;
        double value = readings->items[i].value, previous = readings->items[i - 1].value;
        trend.rise_count += value > previous;
        trend.fall_count += value < previous;
        trend.dip_count += value < previous && value > previous / 2;
    }
    return trend;
}

int64_t readings_get_median_spacing_us(const struct readings *readings)
{
    if (readings->count < 2)
        return 0;
    double *spacings_us = memory_allocate_zeroed(readings->count, sizeof *spacings_us);
    for (size_t i = 1; i < readings->count; i++)
        spacings_us[i - 1] = (double)(readings->items[i].time_us - readings->items[i - 1].time_us);
    int64_t median_us = (int64_t)median_select(spacings_us, readings->count - 1);
    free(spacings_us);
    return median_us;
}

/* In every interval, a clock stays within one count of its rate. Neutron counts are Poisson distributed, so with 16 or
 * more per interval their standard deviation is at least 4, and few intervals come that close. The counter is
 * classified as a clock if 80% of its rising intervals do. */
double readings_detect_clock_rate_hz(const struct readings *readings)
{
    constexpr size_t MIN_RISING_INTERVALS = 30;
    constexpr double MIN_COUNTS_PER_INTERVAL = 16;
    const struct reading *items = readings->items;

    double *rates_per_us = memory_allocate_zeroed(readings->count, sizeof *rates_per_us);
    size_t rising_count = 0;
    for (size_t i = 1; i < readings->count; i++) {
        double counts = items[i].value - items[i - 1].value;
        if (counts > 0)
            rates_per_us[rising_count++] = counts / (double)(items[i].time_us - items[i - 1].time_us);
    }
    double median_rate_per_us = median_select(rates_per_us, rising_count);
    free(rates_per_us);

    size_t regular_count = 0;
    for (size_t i = 1; i < readings->count; i++) {
        double counts = items[i].value - items[i - 1].value;
        double expected_counts = median_rate_per_us * (double)(items[i].time_us - items[i - 1].time_us);
        regular_count += counts >= MIN_COUNTS_PER_INTERVAL && fabs(counts - expected_counts) <= 1;
    }
    bool is_clock = rising_count >= MIN_RISING_INTERVALS && 5 * regular_count >= 4 * rising_count;
    return is_clock ? 1e6 * median_rate_per_us : 0;
}
