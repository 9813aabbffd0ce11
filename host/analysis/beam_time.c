#include "host/analysis/beam_time.h"

#include "common/base/memory.h"
#include "host/store/report_queries.h"

/* Sums the beam-on time of one board from each failure to the end of the next first iteration. */
struct recovery_timer {
    const struct board_fluence *board;
    struct time_span bounds;
    int64_t failure_us; /* The start of the current recovery, or 0 if the board is not recovering. */
    double beam_on_us;
};

/* Adds the beam-on time from the pending failure, if there is one, to `recovered_us`, within the bounds of the timer.
 */
static void end_recovery(struct recovery_timer *timer, int64_t recovered_us)
{
    if (timer->failure_us == 0)
        return;
    int64_t from_us = MAX(timer->failure_us, timer->bounds.from_us), to_us = MIN(recovered_us, timer->bounds.to_us);
    timer->beam_on_us += board_fluence_get_totals_between(timer->board, from_us, to_us).beam_on_us;
    timer->failure_us = 0;
}

/* Ends the pending recovery if `run` completed an iteration, and starts one if it failed. `context` is a struct
 * recovery_timer. */
static void on_run(void *context, const struct run_availability *run)
{
    struct recovery_timer *timer = context;
    if (run->first_iteration_end_us != 0)
        end_recovery(timer, run->first_iteration_end_us);
    /* A start that fails during a recovery extends that recovery. */
    if (timer->failure_us == 0)
        timer->failure_us = run->failure_us;
}

static double compute_recovery_time_s(struct db *db, const struct board_fluence_entry *board, struct time_span span)
{
    struct recovery_timer timer = {.board = &board->fluence, .bounds = span};
    report_queries_scan_availability(db, board->board_id, on_run, &timer);
    end_recovery(&timer, span.to_us);
    return timer.beam_on_us / 1e6;
}

/* Appends an item for the board, unless none of its series is selected. */
static void append_board(struct beam_time_list *list, const struct dataset_campaign *campaign,
                         const struct board_fluence_entry *board, struct time_span span)
{
    struct board_beam_time item = {};
    struct exposure exposure = {};
    for (size_t i = 0; i < campaign->aggregates.series_count; i++) {
        const struct series *series = &campaign->aggregates.series[i];
        if (series->is_selected && series->board_id == board->board_id) {
            struct time_slice total = series_sum_slices(series);
            exposure_add(&exposure, &total.exposure);
            item.board_name = series->board_name;
        }
    }
    if (!item.board_name)
        return;

    struct fluence_totals beam = board_fluence_get_totals_between(&board->fluence, span.from_us, span.to_us);
    double beam_off_us = (double)(span.to_us - span.from_us) - beam.beam_on_us - beam.unknown_us - beam.excluded_us;
    double recovery_s = compute_recovery_time_s(campaign->db, board, span);
    item.durations_s[BEAM_TIME_CHECKED] = exposure.sdc.beam_on_s;
    item.durations_s[BEAM_TIME_UNCHECKED] = exposure.due.beam_on_s - exposure.sdc.beam_on_s;
    item.durations_s[BEAM_TIME_RECOVERING] = recovery_s;
    item.durations_s[BEAM_TIME_IDLE] = beam.beam_on_us / 1e6 - exposure.due.beam_on_s - recovery_s;
    item.durations_s[BEAM_TIME_EXCLUDED] = beam.excluded_us / 1e6;
    item.durations_s[BEAM_TIME_UNKNOWN_BEAM] = beam.unknown_us / 1e6;
    item.durations_s[BEAM_TIME_BEAM_OFF] = beam_off_us / 1e6;
    item.used_fraction = 1e6 * exposure.sdc.beam_on_s / beam.beam_on_us;
    *APPEND(list->items, list->count) = item;
}

struct beam_time_list beam_time_compute(const struct dataset *dataset)
{
    struct beam_time_list list = {};
    for (size_t campaign_index = 0; campaign_index < dataset->campaign_count; campaign_index++) {
        const struct dataset_campaign *campaign = &dataset->campaigns[campaign_index];
        struct time_span span = aggregates_get_span(&campaign->aggregates, dataset->query.aggregation.span);
        struct beam_history beam = {};
        beam_history_load(&beam, campaign->db, 0);
        struct board_fluence_list boards = board_fluence_list_load(campaign->db, &beam);
        for (size_t i = 0; i < boards.count; i++)
            append_board(&list, campaign, &boards.items[i], span);
        board_fluence_list_close(&boards);
        beam_history_close(&beam);
    }
    return list;
}
