/* Reads the runs and the event counts that rates are computed from. Every function runs in the caller's transaction.
 * A row and its strings are valid only during its callback. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"
#include "host/store/event_types.h"

struct dataset_run {
    int64_t id, board_id;
    const char *workload;
    /* A run that failed before it reported a setup gets the latest setup of its workload on its board, or 0. It has no
     * exposure and all of its events are excluded, so it changes no rate. */
    int64_t setup_id;
    struct time_span
        span; /* From its start to its end or last report. It is empty if the run never reported progress. */
};

/* Calls `on_run` for each run, in ascending order of id. The callback may run other queries. */
void dataset_queries_scan_runs(struct db *db, void (*on_run)(void *context, const struct dataset_run *run),
                               void *context);

/* Returns a new object with the labels `campaign`, `dut`, `workload`, `baseline` and `setup` of a run, or nullptr if
 * the transaction has failed. They are JSON because users select and group by any of them, and by any setup field. */
[[nodiscard]] json_t *dataset_queries_load_labels(struct db *db, const struct dataset_run *run);

/* What the runs of an external program can show. */
struct external_run_traits {
    bool reports_criticality; /* Some run of the workload has classified an SDC as critical or tolerable. */
    bool has_untimed_logs;    /* Some imported log has no timestamps on its lines. */
    bool has_board_logs;      /* Some imported log was written by the board, and therefore cannot show a DUE. */
};

/* Returns the traits of all runs that have the board, workload and setup of `run`. */
struct external_run_traits dataset_queries_load_external_traits(struct db *db, const struct dataset_run *run);

/* A number of events of one run in one time slice that have the same class, cause and exclusion reason. */
struct event_count_row {
    int64_t slice_us, run_id, event_count;
    enum event_class event_class;
    const char *cause, *exclusion_name; /* nullptr if there is none. */
};

/* `on_count` must not start another scan. */
struct event_count_sink {
    void (*on_count)(void *context, const struct event_count_row *row);
    void *context;
};

/* Passes the stored counts of the slices that start within `span` to `sink`. */
void dataset_queries_scan_event_counts(struct db *db, struct time_span span, struct event_count_sink sink);
/* Passes each event within `span` to `sink` as a count of 1, in slices of `slice_length_us`. */
void dataset_queries_scan_events(struct db *db, struct time_span span, int64_t slice_length_us,
                                 struct event_count_sink sink);
/* The same for the SDCs that `tolerance` excludes: those that are otherwise counted, are not critical, have no NaN or
 * infinity, and have no value that differs from the golden output by more than `tolerance`. */
void dataset_queries_scan_sdcs_within_tolerance(struct db *db, struct time_span span, int64_t slice_length_us,
                                                double tolerance, struct event_count_sink sink);

/* The magnitude of one SDC. */
struct sdc_details {
    int64_t run_id;
    bool has_nonfinite_values;
    double max_difference; /* From the golden output, among finite values. It is -1 if it was not reported. */
    const char *shape;     /* The layout of the wrong values, or nullptr. */
    bool has_clamp_count;  /* The workload is hardened with clamps. */
    int64_t clamp_count;
};

/* Calls `on_sdc` for each counted SDC within `span` that `tolerance` does not exclude. A NaN excludes none. */
void dataset_queries_scan_sdc_details(struct db *db, struct time_span span, double tolerance,
                                      void (*on_sdc)(void *context, const struct sdc_details *sdc), void *context);
