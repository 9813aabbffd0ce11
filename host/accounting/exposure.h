/* Computes the fluence and the time that each run was exposed for, by time slice, from its progress reports.
 * docs/accounting.md gives the rules. */
#pragma once

#include "host/accounting/board_fluence.h"
#include "host/store/exposure.h"

static inline void exposure_window_add(struct exposure_window *sum, const struct exposure_window *addend)
{
    sum->fluence += addend->fluence;
    sum->total_s += addend->total_s;
    sum->unknown_beam_s += addend->unknown_beam_s;
    sum->beam_on_s += addend->beam_on_s;
    sum->excluded_s += addend->excluded_s;
    sum->nominal_s += addend->nominal_s;
}

static inline void exposure_add(struct exposure *sum, const struct exposure *addend)
{
    exposure_window_add(&sum->sdc, &addend->sdc);
    exposure_window_add(&sum->due, &addend->due);
    sum->elapsed_s += addend->elapsed_s;
    sum->iteration_count += addend->iteration_count;
    sum->beam_on_iteration_count += addend->beam_on_iteration_count;
}

/* Returns the window that events of a class are measured against. Both SDC classes have the same one. */
static inline const struct exposure_window *exposure_get_window(const struct exposure *exposure,
                                                                enum event_class event_class)
{
    return event_class == EVENT_CLASS_DUE ? &exposure->due : &exposure->sdc;
}

/* Returns the fluence in n/cm2, or NaN if all time in the window is either excluded or has an unknown beam. */
double exposure_window_get_known_fluence(const struct exposure_window *window);

/* Computes the exposure of every run within `span`, and passes it to `sink` in slices of `slice_length_us`. A progress
 * interval that crosses the boundary of the span or of a slice is divided there. `sink` must not start a scan. Runs in
 * the caller's transaction. */
void exposure_compute_slices(struct db *db, const struct board_fluence_list *boards, struct time_span span,
                             int64_t slice_length_us, struct exposure_sink sink);
