/* Tests the schedule's time slices over one day of virtual time, under a beam that switches on and off at random. */
#include "common/base/clock.h"
#include "common/base/random.h"
#include "daemon/supervision/schedule.h"

#include "tests/unit/unit.h"

#include <math.h>

/* Indices into `workloads`. PLAIN is the baseline of HARDENED. */
enum { PLAIN, HARDENED, KERNEL, WORKLOAD_COUNT };

static constexpr double FLUX = 5e6; /* In n/cm2/s. */
static constexpr int STEP_S = 5;

static struct config_workload workloads[] = {
    {.name = "plain", .bundle = "p", .thread_count = NAN, .scrub_interval_s = NAN},
    {.name = "hardened", .bundle = "h", .baseline = "plain", .thread_count = NAN, .scrub_interval_s = NAN},
    {.name = "kernel", .bundle = "k", .thread_count = NAN, .scrub_interval_s = NAN},
};
static const char *workload_names[] = {"plain", "hardened", "kernel"};
static const struct config config = {.workloads = {workloads, WORKLOAD_COUNT}};

struct day_totals {
    double fluence[WORKLOAD_COUNT], duration_s[WORKLOAD_COUNT], event_count[WORKLOAD_COUNT];
    int slice_count[WORKLOAD_COUNT]; /* Completed time slices. */
    double max_fluence_difference;   /* Between HARDENED and PLAIN, at the end of each slice of HARDENED. */
};

/* Passes the schedule the totals that the database would hold. Without a monitor, all of the beam is unknown. */
static void update_totals(struct schedule *schedule, const struct day_totals *day, bool has_monitor)
{
    struct workload_totals totals[WORKLOAD_COUNT];
    for (int i = 0; i < WORKLOAD_COUNT; i++)
        totals[i] = (struct workload_totals){
            .board_name = "a",
            .workload = (char *)workload_names[i],
            .fluence = has_monitor ? day->fluence[i] : 0,
            .known_s = has_monitor ? day->duration_s[i] : 0,
            .unknown_s = has_monitor ? 0 : day->duration_s[i],
            .event_count = day->event_count[i],
        };
    schedule_update_totals(schedule, &(struct workload_totals_list){totals, WORKLOAD_COUNT}, "a");
}

/* The daemon restarts at random times, and the hardened workload has a tenth of the others' event rate. */
static struct day_totals simulate_day(enum slice_metric metric, double quota, bool has_monitor)
{
    const struct config_board board = {
        .workloads = {(void *)workload_names, WORKLOAD_COUNT},
        .time_slice_s = metric == SLICE_METRIC_TIME ? quota : NAN,
        .time_slice_fluence = metric == SLICE_METRIC_FLUENCE ? quota : NAN,
        .time_slice_events = metric == SLICE_METRIC_EVENTS ? quota : NAN,
    };
    struct schedule schedule = schedule_create(&config, &board, &(struct schedule_cursor){});
    struct day_totals day = {};
    uint64_t random_state = 5;
    bool is_beam_on = true;
    for (int time_s = 0; time_s < 86400; time_s += STEP_S) {
        size_t index = schedule.current_index;
        if (random_next_uniform(&random_state) < (is_beam_on ? 0.004 : 0.01))
            is_beam_on = !is_beam_on;
        day.duration_s[index] += STEP_S;
        if (is_beam_on) {
            day.fluence[index] += STEP_S * FLUX;
            day.event_count[index] += random_next_uniform(&random_state) < (index == HARDENED ? 0.005 : 0.05);
        }
        bool is_daemon_restart = random_next_uniform(&random_state) < 0.01;
        if (is_daemon_restart) {
            struct schedule_cursor cursor = schedule_get_cursor(&schedule);
            schedule_free(&schedule);
            schedule = schedule_create(&config, &board, &cursor);
        }

        update_totals(&schedule, &day, has_monitor);
        schedule_advance_if_due(&schedule, time_s * SECOND_US);
        if (schedule.current_index == index)
            continue;
        day.slice_count[index]++;
        if (index == HARDENED)
            day.max_fluence_difference =
                fmax(day.max_fluence_difference, fabs(day.fluence[HARDENED] - day.fluence[PLAIN]));
    }
    schedule_free(&schedule);
    return day;
}

/* HARDENED matches its baseline's fluence to within one step, and the other two workloads alternate. */
static void assert_fluence_matches_baseline(const struct day_totals *day)
{
    assert_true(day->max_fluence_difference <= STEP_S * FLUX);
    assert_true(day->slice_count[HARDENED] >= 10);
    assert_in_range(day->slice_count[PLAIN] - day->slice_count[KERNEL], 0, 1);
}

TEST(slices_end_at_time_quota)
{
    struct day_totals day = simulate_day(SLICE_METRIC_TIME, 1800, true);
    assert_fluence_matches_baseline(&day);
    assert_int_equal(day.duration_s[KERNEL] / 1800, day.slice_count[KERNEL]);
}

TEST(slices_end_at_fluence_quota)
{
    struct day_totals day = simulate_day(SLICE_METRIC_FLUENCE, 5e9, true);
    assert_fluence_matches_baseline(&day);
    assert_int_equal(day.fluence[KERNEL] / 5e9, day.slice_count[KERNEL]);
}

TEST(slices_end_at_event_quota)
{
    struct day_totals day = simulate_day(SLICE_METRIC_EVENTS, 10, true);
    assert_fluence_matches_baseline(&day);
    assert_int_equal(day.event_count[KERNEL] / 10, day.slice_count[KERNEL]);
}

TEST(fluence_slices_end_without_beam_monitor)
{
    struct day_totals day = simulate_day(SLICE_METRIC_FLUENCE, 5e9, false);
    assert_true(day.slice_count[HARDENED] > 20);
    assert_true(fabs(day.duration_s[HARDENED] - day.duration_s[PLAIN]) <= 1005);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_end_at_time_quota),
        cmocka_unit_test(slices_end_at_fluence_quota),
        cmocka_unit_test(slices_end_at_event_quota),
        cmocka_unit_test(fluence_slices_end_without_beam_monitor),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
