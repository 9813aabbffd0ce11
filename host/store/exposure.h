/* The derived table `exposure`, and the progress reports that it is computed from.
 * Every function runs in the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

/* The derived tables hold sums over time slices of this length, so that an update recomputes only the latest slice and
 * a query reads few rows. */
constexpr int64_t SLICE_US = 10 * MINUTE_US;

/* The fluence and the time that one kind of event is measured against. */
struct exposure_window {
    double fluence; /* In n/cm2. Excluded time adds nothing to it. */
    double total_s;
    /* Parts of `total_s`. Nominal time is time whose flux an operator entered, and can overlap `beam_on_s`. */
    double unknown_beam_s, beam_on_s, excluded_s, nominal_s;
};

struct exposure {
    struct exposure_window sdc; /* During checked iterations, since only those can reveal an SDC. */
    struct exposure_window due; /* From the end of the first iteration of a run to the end of the run. */
    double elapsed_s;           /* The time that progress reports cover, including the time between iterations. */
    /* These are fractional, because a report that crosses a slice boundary is divided in proportion to time. */
    double iteration_count, beam_on_iteration_count;
};

/* Receives the exposure of one run in the time slice that starts at `slice_us`. */
struct exposure_sink {
    void (*on_slice)(void *context, int64_t run_id, int64_t slice_us, const struct exposure *exposure);
    void *context;
};

/* Inserts the row of one run and slice, or replaces it. */
void exposure_save_slice(struct db *db, int64_t run_id, int64_t slice_us, const struct exposure *exposure);
/* Deletes the rows of the slices that start at or after `from_us`. */
void exposure_delete_slices(struct db *db, int64_t from_us);
/* Passes each stored row whose slice starts within `span` to `sink`, which must not start another scan. */
void exposure_scan_slices(struct db *db, struct time_span span, struct exposure_sink sink);

/* A run that has reported progress at least once. */
struct reporting_run {
    int64_t id, board_id;
    int64_t last_report_us;
    int64_t ended_us; /* 0 if the run has not ended. */
};

/* Calls `on_run` for each such run that may overlap `span`. The callback may call exposure_scan_reports. */
void exposure_scan_runs(struct db *db, struct time_span span,
                        void (*on_run)(void *context, const struct reporting_run *run), void *context);

/* The work that a run did between two consecutive progress reports. */
struct progress_interval {
    int64_t from_us, to_us;
    int64_t due_from_us; /* The start of DUE exposure. It is after `from_us` in the interval of the first iteration. */
    double iteration_count;
    double busy_us; /* The time spent in checked iterations. */
};

/* Calls `on_interval`, in time order, for each interval of the run that ends after `from_us`. The callback must not
 * start another scan. */
void exposure_scan_reports(struct db *db, int64_t run_id, int64_t from_us,
                           void (*on_interval)(void *context, const struct progress_interval *interval), void *context);

/* The SDC exposure and the events of one workload on one board, by which the schedule balances beam time. */
struct workload_totals {
    char *board_name, *workload;
    double fluence;            /* In n/cm2. */
    double known_s, unknown_s; /* The time in checked iterations with a known and with an unknown beam. */
    double event_count;        /* Includes events with an unknown beam, which normally count once readings arrive. */
};

struct workload_totals_list {
    struct workload_totals *items;
    size_t count;
};

/* The caller must call workload_totals_list_close. The list can be passed to another thread. */
[[nodiscard]] struct workload_totals_list exposure_load_workload_totals(struct db *db);
/* Also accepts a zero-initialized list. */
void workload_totals_list_close(struct workload_totals_list *list);
