#include "host/analysis/audit.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/analysis/audit_check.h"
#include "host/analysis/clock_offset.h"
#include "host/analysis/dispersion.h"
#include "host/statistics/poisson.h"
#include "host/store/audit_queries.h"

static constexpr double MAX_PILE_UP_FACTOR = 1.05;
static constexpr double MAX_UNKNOWN_BEAM_FRACTION = 0.05;
/* The latest readings of a running campaign are always still missing, so a short unknown time is normal. */
static constexpr double MAX_IGNORED_UNKNOWN_BEAM_S = 120;
static constexpr int64_t COUNTER_CHECK_DURATION_US = 2 * HOUR_US;

static int64_t count_beam_off_events(const struct series *series)
{
    int64_t event_count = 0;
    for (size_t i = 0; i < series->event_count_length; i++)
        if (series->event_counts[i].exclusion_reason == EXCLUSION_REASON_BEAM_OFF)
            event_count += series->event_counts[i].count;
    return event_count;
}

/* An event with the beam off has a cause other than neutrons, which presumably also acts while the beam is on. */
static void check_beam_off_events(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->selected_count; i++) {
        const struct series *series = check->dataset->selected[i];
        struct time_slice total = series_sum_slices(series);
        const struct exposure_window *run_time = &total.exposure.due;
        double beam_off_s = run_time->total_s - run_time->beam_on_s - run_time->unknown_beam_s - run_time->excluded_s;
        check->is_tested |= beam_off_s > BEAM_OFF_WINDOW_BEFORE_S + BEAM_OFF_WINDOW_AFTER_S;

        int64_t beam_off_count = count_beam_off_events(series);
        if (beam_off_count == 0)
            continue;
        double background_count = (double)beam_off_count / fmax(beam_off_s, 1) * run_time->beam_on_s;
        audit_check_add_warning(check, series,
                                "%lld %s occurred during %s s of run time with the beam off. Such events are "
                                "excluded, but at the same rate their cause would also account for %s of the %lld "
                                "counted events.",
                                (long long)beam_off_count, beam_off_count == 1 ? "event" : "events",
                                text_format_number(beam_off_s).text, text_format_number(background_count).text,
                                (long long)total.sdc_count + total.due_count);
    }
}

static void check_pile_up(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->selected_count; i++) {
        const struct series *series = check->dataset->selected[i];
        struct time_slice total = series_sum_slices(series);
        int64_t wrong_iteration_count = total.sdc_count + total.within_tolerance_count;
        double iteration_count = total.exposure.beam_on_iteration_count;
        double factor = poisson_compute_pile_up_factor(wrong_iteration_count, iteration_count);
        check->is_tested |= iteration_count > 0;
        if (isnan(factor) || factor > MAX_PILE_UP_FACTOR)
            audit_check_add_warning(check, series,
                                    "%lld of %.0f iterations in the beam were wrong, so several upsets often occurred "
                                    "in one iteration, and the SDC rates depend on the pile-up correction. Use a "
                                    "smaller batch or a lower flux.",
                                    (long long)wrong_iteration_count, iteration_count);
    }
}

static void check_beam_coverage(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->selected_count; i++) {
        const struct series *series = check->dataset->selected[i];
        struct exposure_window run_time = series_sum_slices(series).exposure.due;
        check->is_tested |= run_time.total_s > 0;
        bool is_large_fraction = run_time.unknown_beam_s > MAX_UNKNOWN_BEAM_FRACTION * run_time.total_s;
        bool is_long = run_time.unknown_beam_s > MAX_IGNORED_UNKNOWN_BEAM_S;
        bool is_entire_run_time = run_time.unknown_beam_s > 0.99 * run_time.total_s;
        if (is_large_fraction && (is_long || is_entire_run_time))
            audit_check_add_warning(check, series,
                                    "the beam is unknown for %.0f%% of the run time, which is therefore excluded. "
                                    "Provide monitor counts, a board position and a facility factor for that time.",
                                    100 * run_time.unknown_beam_s / run_time.total_s);
    }
}

static void report_clock_offset(struct audit_check *check, const struct dataset_campaign *campaign,
                                struct clock_offset offset)
{
    struct number_text duration = text_format_duration(60.0 * abs(offset.shift_minutes));
    const char *direction = offset.shift_minutes > 0 ? "later" : "earlier";
    if (offset.evidence == CLOCK_OFFSET_FROM_EVENTS)
        audit_check_add_warning(check, nullptr,
                                "The events follow the beam much more closely if the times in the count log are %s %s. "
                                "Its time zone or a clock is probably wrong, which would affect every rate.",
                                duration.text, direction);
    else
        audit_check_add_warning(check, nullptr,
                                "The count log does not cover the runs, but would if its times were %s %s. Either its "
                                "time zone is wrong, or some counts have not been imported yet.",
                                duration.text, direction);

    double current_offset_s = (double)counts_get_active_source(campaign->db).offset_us / 1e6;
    audit_check_suggest_command(check, campaign, "offset counts --set %s",
                                text_format_duration(current_offset_s + 60.0 * offset.shift_minutes).text);
}

static void check_count_log_clock(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->campaign_count; i++) {
        const struct dataset_campaign *campaign = &check->dataset->campaigns[i];
        struct clock_offset offset = clock_offset_estimate(campaign->db, &campaign->aggregates);
        check->is_tested |= offset.evidence != CLOCK_OFFSET_UNTESTED;
        if (offset.shift_minutes != 0)
            report_clock_offset(check, campaign, offset);
    }
}

/* Neutron counts fluctuate, so a counter that increases at a constant rate measures something else. The check reads
 * only the end of the time with beam, so that it stays fast in a long campaign. */
static void check_counter_type(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->campaign_count; i++) {
        struct db *db = check->dataset->campaigns[i].db;
        struct count_source source = counts_get_active_source(db);
        if (source.kind != READINGS_TOTAL)
            continue;
        int64_t end_us = audit_queries_get_last_beam_minute_us(db) + MINUTE_US - source.offset_us;
        struct readings readings = {};
        counts_load_readings(db, &source, (struct time_span){end_us - COUNTER_CHECK_DURATION_US, end_us}, &readings);
        double constant_rate_hz = readings_detect_clock_rate_hz(&readings);
        check->is_tested |= readings.count > 0;
        if (constant_rate_hz > 0)
            audit_check_add_warning(check, nullptr, AUDIT_PULSE_COUNTER_FORMAT, constant_rate_hz);
        free(readings.items);
    }
}

static const struct check_definition {
    enum audit_check_id id;
    void (*run)(struct audit_check *check);
    const char *ok_text, *untested_text;
} check_definitions[] = {
    {AUDIT_CHECK_CLOCK, check_count_log_clock, "The event times are consistent with the clock of the count log.",
     "There are too few events or too few beam interruptions to test the clock of the count log."},
    {AUDIT_CHECK_COUNTER, check_counter_type, "The count rate varies, as expected of a neutron counter.",
     "There are no readings of a cumulative counter to test."},
    {AUDIT_CHECK_COVERAGE, check_beam_coverage, "The beam is known for almost all of the run time.",
     "No workload has run."},
    {AUDIT_CHECK_STEADINESS, dispersion_check_steadiness, "No rate varies over fluence more than expected by chance.",
     "Testing whether a rate is constant requires at least 20 events over at least 20 minutes."},
    {AUDIT_CHECK_BURSTS, dispersion_check_bursts, "Events do not cluster in time more than expected by chance.",
     "There are too few events to form a burst."},
    {AUDIT_CHECK_AGREEMENT, dispersion_check_board_agreement, "Boards with the same setup have consistent SDC rates.",
     "No two boards have the same setup and enough SDCs to compare."},
    {AUDIT_CHECK_BEAM_OFF, check_beam_off_events, "No event occurred while the beam was off.",
     "No workload ran long enough with the beam off."},
    {AUDIT_CHECK_PILE_UP, check_pile_up, "Iterations with more than one upset were rare.",
     "No iteration ran in the beam."},
};

struct audit_findings audit_run_checks(const struct dataset *dataset)
{
    struct audit_findings findings = {};
    for (size_t i = 0; i < COUNT_OF(check_definitions); i++) {
        const struct check_definition *definition = &check_definitions[i];
        struct audit_check check = {.id = definition->id, .dataset = dataset, .findings = &findings};
        size_t previous_count = findings.count;
        definition->run(&check);
        if (findings.count > previous_count)
            continue;
        *APPEND(findings.items, findings.count) = (struct audit_finding){
            .check_id = check.id,
            .result = check.is_tested ? AUDIT_RESULT_OK : AUDIT_RESULT_UNTESTED,
            .text = text_copy(check.is_tested ? definition->ok_text : definition->untested_text),
        };
    }
    return findings;
}
