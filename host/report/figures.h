/* The figures that the HTML report and the status page share. Each function writes one SVG element to `out`, with a
 * warning in it if the campaign is simulated or the fluence is nominal. */
#pragma once

#include "host/accounting/rates.h"

#include <stdio.h>

/* Plots the FIT and its confidence interval for each class, with each hardened workload next to its baseline. The table
 * must have exactly one row for each class of each group. */
void figure_write_rates(FILE *out, const struct rate_table *table);

/* Plots the cumulative number of events against fluence, with one line for each group of the dataset. `event_class` is
 * EVENT_CLASS_SDC or EVENT_CLASS_DUE. */
void figure_write_cumulative(FILE *out, const struct dataset *dataset, enum event_class event_class);
/* The stored time slices are too coarse for that figure in a short campaign. Returns the dataset with shorter slices in
 * that case, and otherwise a zero-initialized one. The caller must call dataset_close in both cases. */
[[nodiscard]] struct dataset figure_load_fine_dataset(const struct dataset *dataset);

/* Plots the flux at the facility's reference point during `span`, with the events of all boards below it. Runs in the
 * caller's transaction. */
void figure_write_timeline(FILE *out, struct db *db, struct time_span span);

struct bar {
    const char *name;
    const double *values;   /* The length of each segment. */
    const char *annotation; /* Written after the bar, or nullptr. */
};

/* A chart of horizontal bars, each a stack of `segment_count` segments. It borrows its arrays and strings. */
struct bar_chart {
    const struct bar *bars;
    size_t bar_count;
    const char *const *segment_names; /* For the legend, which is drawn only if there are several segments. */
    size_t segment_count;
    const char *axis_name;
    bool is_simulated;
};

void figure_write_bars(FILE *out, const struct bar_chart *chart);

/* Returns the warning that a figure of such data must carry, or nullptr if it needs none. */
static inline const char *figure_get_warning(bool is_simulated, bool is_nominal)
{
    if (is_simulated)
        return is_nominal ? "SIMULATED, with nominal fluence" : "SIMULATED";
    return is_nominal ? "Nominal fluence" : nullptr;
}
