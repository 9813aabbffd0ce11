#include "host/demo/beam_simulator.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "host/import/count_log.h"

#include <assert.h>
#include <math.h>

/* The beam lasts this much longer than the campaign, so that it covers the boards' last iterations. */
static constexpr double EXTRA_DURATION_S = 120;

void beam_simulator_generate(struct beam_simulator *beam, double duration_s, uint64_t seed)
{
    /* The count rate is ChipIR's. Its readings come every 3 s and its interruptions last minutes; both are shortened
     * here, so that a demo of half a minute shows them. */
    constexpr double COUNTS_PER_S = 20;
    constexpr double READING_INTERVAL_S = 0.5;
    constexpr double MEAN_ON_S = 9;
    constexpr double MEAN_OFF_S = 2;
    constexpr double INITIAL_COUNT = 100000;
    double count = INITIAL_COUNT, next_change_s = MEAN_ON_S;
    bool is_on = true;
    /* The first reading precedes the start, so that the beam is known from the start on. */
    for (int index = -1; index * READING_INTERVAL_S < duration_s + EXTRA_DURATION_S; index++) {
        double time_s = index * READING_INTERVAL_S;
        if (time_s >= next_change_s) {
            is_on = !is_on;
            next_change_s += (is_on ? MEAN_ON_S : MEAN_OFF_S) * (0.5 + random_next_uniform(&seed));
        }
        if (is_on)
            count += COUNTS_PER_S * READING_INTERVAL_S * (0.8 + 0.4 * random_next_uniform(&seed));
        *APPEND(beam->readings.items, beam->readings.count) = (struct reading){llround(time_s * 1e6), floor(count)};
    }
    beam->curve = curve_build(&beam->readings, READINGS_TOTAL);
}

/* Returns the start of the first minute in which the beam is always on, or the curve's start if there is none. */
static int64_t find_uninterrupted_minute_us(const struct curve *curve)
{
    for (size_t i = 0; i < curve->point_count; i++) {
        int64_t time_us = curve->points[i].time_us;
        if (curve_get_totals_between(curve, time_us, time_us + MINUTE_US).beam_on_us >= (double)MINUTE_US)
            return time_us;
    }
    return curve->point_count > 0 ? curve->points[0].time_us : 0;
}

/* Converts the part of `log` that the demo replays to a cumulative counter, whatever its own kind. */
static void copy_replayed_readings(struct beam_simulator *beam, const struct count_batch *log, double duration_s)
{
    struct curve curve = curve_build(&log->readings, log->kind);
    double units_per_count = log->kind == READINGS_FLUX ? DEMO_FACILITY_FACTOR : 1;
    beam->replay_start_us = find_uninterrupted_minute_us(&curve);
    for (size_t i = 0; i < curve.point_count; i++) {
        int64_t time_us = curve.points[i].time_us - beam->replay_start_us;
        if (time_us >= 0 && (double)time_us < (duration_s + EXTRA_DURATION_S) * 1e6)
            *APPEND(beam->readings.items, beam->readings.count) =
                (struct reading){time_us, floor(curve.points[i].cumulative.counts / units_per_count)};
    }
    curve_free(&curve);
    beam->curve = curve_build(&beam->readings, READINGS_TOTAL);
}

bool beam_simulator_load_log(struct beam_simulator *beam, double duration_s, const char *path, struct error *err)
{
    /* Only differences between times are used, so the log's real time zone does not matter. */
    const struct count_options options = {.has_timezone = true};
    struct count_batch log = {};
    bool ok =
        count_log_read_all(path, &options, &log, err) && count_batch_finalize(&log, &options, READINGS_UNKNOWN, err);
    if (ok)
        copy_replayed_readings(beam, &log, duration_s);
    free(log.readings.items);
    if (ok && beam_simulator_get_flux(beam) <= 0)
        return fail(err, "%s: the counter never rises, so there is no beam to replay; pass --counts another log", path);
    return ok;
}

void beam_simulator_close(struct beam_simulator *beam)
{
    free(beam->log_directory);
    free(beam->readings.items);
    curve_free(&beam->curve);
}

double beam_simulator_get_flux(const struct beam_simulator *beam)
{
    struct beam_totals totals = curve_get_totals_between(&beam->curve, 0, INT64_MAX);
    return totals.beam_on_us > 0 ? DEMO_FACILITY_FACTOR * totals.counts / (totals.beam_on_us / 1e6) : 0;
}

/* Appends the next reading to its day's log, in ChipIR's format with N/A in the columns that nothing reads. The demo
 * has selected UTC as the time zone. */
static bool write_next_reading(struct beam_simulator *beam, struct error *err)
{
    const struct reading *reading = &beam->readings.items[beam->written_count++];
    int64_t time_us = beam->start_utc_us + reading->time_us;
    char *path = text_format("%s/countlog-%s.txt", beam->log_directory, clock_format_local("%F", time_us).text);
    const char *title = path_exists(path) ? "" : "Data From a SIMULATED beam\r\n";
    FILE *log = fopen(path, "ae");
    if (log)
        fprintf(log, "%s%s .%03d  N/A N/A N/A %011lld N/A N/A\r\n", title,
                clock_format_local("%d/%m/%Y %T", time_us).text, (int)(time_us % SECOND_US / MILLISECOND_US),
                (long long)reading->value);
    bool ok = (log && fclose(log) == 0) || fail_errno(err, "cannot write the simulated count log '%s'", path);
    free(path);
    return ok;
}

bool beam_simulator_start_log(struct beam_simulator *beam, const char *directory, struct error *err)
{
    beam->log_directory = text_copy(directory);
    beam->start_monotonic_ns = clock_get_monotonic_ns();
    beam->start_utc_us = clock_get_utc_us() / MILLISECOND_US * MILLISECOND_US; /* the log's resolution is 1 ms */
    return path_create_directories(directory, err) && beam_simulator_update_log(beam, err);
}

bool beam_simulator_update_log(struct beam_simulator *beam, struct error *err)
{
    assert(beam->log_directory);
    int64_t elapsed_us = (clock_get_monotonic_ns() - beam->start_monotonic_ns) / 1000;
    while (beam->written_count < beam->readings.count &&
           beam->readings.items[beam->written_count].time_us <= elapsed_us)
        if (!write_next_reading(beam, err))
            return false;
    return true;
}

bool beam_simulator_finish_log(struct beam_simulator *beam, struct error *err)
{
    if (!beam_simulator_update_log(beam, err))
        return false;
    return beam->written_count == beam->readings.count || write_next_reading(beam, err);
}

/* Draws a fault's kind, position and bit, and writes it as one line of the schedule. */
static void write_random_fault(FILE *out, int64_t time_ns, struct fault_cross_sections cross_sections,
                               uint64_t *random_state)
{
    static const char *const bit_flip_kinds[] = {"weight", "activation"}, *const due_kinds[] = {"crash", "hang"};
    /* Few bits of a float32 other than the exponent's highest can change a class, so a third of the flips are put
     * there. A short demo would otherwise show no critical SDC. */
    constexpr int HIGHEST_EXPONENT_BIT = 30;
    double total_cm2 = cross_sections.bit_flip_cm2 + cross_sections.due_cm2;
    bool is_due = random_next_uniform(random_state) * total_cm2 < cross_sections.due_cm2;
    const char *kind = (is_due ? due_kinds : bit_flip_kinds)[random_next(random_state) % 2];
    double position = random_next_uniform(random_state);
    int bit_index = HIGHEST_EXPONENT_BIT;
    if (random_next_uniform(random_state) >= 1 / 3.0)
        bit_index = (int)(random_next(random_state) % 32);
    fprintf(out, "%lld %s %.12f %d\n", (long long)time_ns, kind, position, bit_index);
}

static double draw_exponential(uint64_t *random_state, double mean)
{
    return -log1p(-random_next_uniform(random_state)) * mean;
}

/* The monitor counts between faults are exponentially distributed. Each fault's time is found by inverting the curve at
 * the fault's cumulative count. */
bool beam_simulator_write_fault_schedule(const struct beam_simulator *beam, const char *path,
                                         struct fault_cross_sections cross_sections, double attenuation, uint64_t seed,
                                         struct error *err)
{
    assert(beam->log_directory);
    struct atomic_file file;
    if (!atomic_file_open(&file, path, err))
        return false;
    double total_cm2 = cross_sections.bit_flip_cm2 + cross_sections.due_cm2;
    double counts_per_fault = 1 / (total_cm2 * DEMO_FACILITY_FACTOR * attenuation);
    double next_fault_counts = draw_exponential(&seed, counts_per_fault); /* cumulative */
    for (size_t i = 1; i < beam->curve.point_count; i++) {
        const struct curve_point *from = &beam->curve.points[i - 1], *to = &beam->curve.points[i];
        while (next_fault_counts < to->cumulative.counts) {
            double fraction =
                (next_fault_counts - from->cumulative.counts) / (to->cumulative.counts - from->cumulative.counts);
            double elapsed_us = (double)from->time_us + fraction * (double)(to->time_us - from->time_us);
            write_random_fault(file.stream, beam->start_monotonic_ns + llround(1000 * elapsed_us), cross_sections,
                               &seed);
            next_fault_counts += draw_exponential(&seed, counts_per_fault);
        }
    }
    return atomic_file_close(&file, true, err);
}
