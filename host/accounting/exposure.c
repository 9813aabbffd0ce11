#include "host/accounting/exposure.h"

#include "common/base/memory.h"

#include <assert.h>
#include <math.h>

double exposure_window_get_known_fluence(const struct exposure_window *window)
{
    double known_s = window->total_s - window->unknown_beam_s - window->excluded_s;
    /* The three times are summed separately, so their difference has a rounding error even if it should be 0. */
    double rounding_error_s = 1e-7 + 1e-12 * window->total_s;
    return known_s > rounding_error_s ? window->fluence : NAN;
}

/* The arguments of exposure_compute_slices. */
struct exposure_request {
    struct db *db;
    const struct board_fluence_list *boards;
    struct time_span span;
    int64_t slice_length_us;
    struct exposure_sink sink;
};

/* Integrates the progress intervals of one run in time order, one slice at a time. */
struct run_integrator {
    struct exposure_request request;
    const struct board_fluence *board;
    int64_t run_id;
    int64_t slice_us;         /* The start of the current slice. */
    struct exposure exposure; /* Of the current slice so far. */
    /* The latest lookup. An interval normally starts where the previous one ended, so this halves the lookups. */
    int64_t cached_time_us;
    struct fluence_totals cached_totals;
};

/* Passes the current slice to the sink, unless it is empty, and resets the sums. */
static void flush_slice(struct run_integrator *integrator)
{
    const struct exposure_sink *sink = &integrator->request.sink;
    if (integrator->exposure.elapsed_s > 0 || integrator->exposure.due.total_s > 0)
        sink->on_slice(sink->context, integrator->run_id, integrator->slice_us, &integrator->exposure);
    integrator->exposure = (struct exposure){};
}

/* Equivalent to board_fluence_get_totals_between, but reuses the previous lookup if it was for `from_us`. */
static struct fluence_totals get_totals_cached(struct run_integrator *integrator, int64_t from_us, int64_t to_us)
{
    struct fluence_totals at_start = integrator->cached_totals;
    if (from_us != integrator->cached_time_us)
        at_start = board_fluence_get_totals_until(integrator->board, from_us);
    integrator->cached_time_us = to_us;
    integrator->cached_totals = board_fluence_get_totals_until(integrator->board, to_us);
    return fluence_totals_subtract(integrator->cached_totals, at_start);
}

/* Adds `fraction` of a period that lasted `duration_us` and had the given totals. */
static inline void add_to_window(struct exposure_window *window, struct fluence_totals totals, int64_t duration_us,
                                 double fraction)
{
    double weight_s_per_us = fraction / 1e6;
    /* Without this condition, a period that is entirely excluded would add the rounding error of the subtraction. */
    if (totals.beam_on_us > 0)
        window->fluence += (totals.fluence - totals.excluded_fluence) * fraction;
    window->total_s += (double)duration_us * weight_s_per_us;
    window->unknown_beam_s += totals.unknown_us * weight_s_per_us;
    window->beam_on_s += totals.beam_on_us * weight_s_per_us;
    window->excluded_s += totals.excluded_us * weight_s_per_us;
    window->nominal_s += totals.nominal_us * weight_s_per_us;
}

/* Adds one interval, divided at slice boundaries. A report states only the total busy time and iteration count of its
 * interval, so both are taken to be spread evenly over it. If `is_reported` is false, no iteration of the interval was
 * checked, and it adds DUE exposure only. */
static void integrate_interval(struct run_integrator *integrator, const struct progress_interval *interval,
                               bool is_reported)
{
    struct exposure *exposure = &integrator->exposure;
    int64_t slice_length_us = integrator->request.slice_length_us;
    double interval_us = (double)(interval->to_us - interval->from_us);
    int64_t from_us = MAX(interval->from_us, integrator->request.span.from_us);
    int64_t end_us = MIN(interval->to_us, integrator->request.span.to_us);

    while (from_us < end_us) {
        if (from_us < integrator->slice_us || from_us >= integrator->slice_us + slice_length_us) {
            flush_slice(integrator);
            integrator->slice_us = from_us / slice_length_us * slice_length_us;
        }
        int64_t to_us = MIN(end_us, integrator->slice_us + slice_length_us);
        int64_t duration_us = to_us - from_us;
        struct fluence_totals totals = get_totals_cached(integrator, from_us, to_us);

        if (is_reported) {
            add_to_window(&exposure->sdc, totals, duration_us, interval->busy_us / interval_us);
            exposure->elapsed_s += (double)duration_us / 1e6;
            exposure->iteration_count += interval->iteration_count * ((double)duration_us / interval_us);
            exposure->beam_on_iteration_count += interval->iteration_count * (totals.beam_on_us / interval_us);
        }
        if (interval->due_from_us <= from_us) {
            add_to_window(&exposure->due, totals, duration_us, 1);
        } else if (interval->due_from_us < to_us) {
            totals = board_fluence_get_totals_between(integrator->board, interval->due_from_us, to_us);
            add_to_window(&exposure->due, totals, to_us - interval->due_from_us, 1);
        }
        from_us = to_us;
    }
}

static void on_reported_interval(void *integrator, const struct progress_interval *interval)
{
    integrate_interval(integrator, interval, true);
}

/* Passes the exposure of one run to the sink, slice by slice. `context` is a struct exposure_request. */
static void integrate_run(void *context, const struct reporting_run *run)
{
    const struct exposure_request *request = context;
    const struct board_fluence_entry *board = board_fluence_list_find(request->boards, run->board_id);
    if (!board)
        return;
    struct run_integrator integrator = {
        .request = *request,
        .board = &board->fluence,
        .run_id = run->id,
        .cached_time_us = -1, /* No lookup is cached yet: no interval starts at a negative time. */
    };
    exposure_scan_reports(request->db, run->id, request->span.from_us, on_reported_interval, &integrator);

    /* The run could still fail between its last report and its end. This is empty if the run has not ended. */
    struct progress_interval final_interval = {
        .from_us = run->last_report_us,
        .to_us = run->ended_us,
        .due_from_us = run->last_report_us,
    };
    integrate_interval(&integrator, &final_interval, false);
    flush_slice(&integrator);
}

void exposure_compute_slices(struct db *db, const struct board_fluence_list *boards, struct time_span span,
                             int64_t slice_length_us, struct exposure_sink sink)
{
    assert(slice_length_us > 0);
    struct exposure_request request = {db, boards, span, slice_length_us, sink};
    exposure_scan_runs(db, span, integrate_run, &request);
}
