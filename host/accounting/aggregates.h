/* The events and the exposure of one campaign in memory, summed by series and time slice. A series is the set of runs
 * that have the same board, workload and setup; such runs are always pooled. A struct aggregates owns everything that
 * its series point to, and belongs to one thread. */
#pragma once

#include "common/base/string_pool.h"
#include "host/accounting/exposure.h"

#include <math.h>

/* The number of events in one time slice that have the same class, cause and exclusion reason. A tolerance is applied
 * by adding entries with negative counts, so only the sum over all matching entries is meaningful. */
struct event_count {
    int64_t slice_us;
    int64_t count;
    const char *cause;          /* As stored. It is empty for an SDC. */
    const char *exclusion_name; /* The stored spelling of `exclusion_reason`. It is empty if the events count. */
    enum event_class event_class;
    enum exclusion_reason exclusion_reason;
};

struct time_slice {
    int64_t start_us;
    struct exposure exposure;
    int64_t sdc_count, critical_sdc_count, due_count; /* Counted events. `sdc_count` includes the critical SDCs. */
    /* SDCs that only the tolerance excludes. They are still wrong iterations, which the pile-up factor depends on. */
    int64_t within_tolerance_count;
};

struct series {
    int64_t board_id;
    int64_t first_run_us;
    json_t *labels;                    /* `campaign`, `dut`, `workload`, `baseline` and `setup`. */
    const char *board_name, *workload; /* Never nullptr. */

    struct time_slice *slices; /* In time order. A slice without exposure or counted events may be missing. */
    size_t slice_count;
    size_t last_slice_index; /* The slice that was updated last, where the next search starts. */
    struct event_count *event_counts;
    size_t event_count_length;

    bool is_external;         /* The workload is an external program. */
    bool reports_criticality; /* For an external program: its SDCs are classified as critical or tolerable. */
    bool has_untimed_logs;    /* Some imported log has no timestamps on its lines. */
    bool has_board_logs;      /* Some imported log was written by the board, and therefore cannot show a DUE. */

    /* dataset_select_series sets the remaining fields. */
    size_t campaign_index;
    size_t configuration_index; /* From 0. It is equal for series that have the same workload and setup. */
    int setup_number;           /* From 1, among the setups of this workload on this board. */
    bool is_selected;
};

struct aggregated_run {
    int64_t id;
    struct time_span span; /* From its start to its end or last report. It is empty if the run never reported. */
    size_t series_index;
};

struct aggregates {
    struct series *series;
    size_t series_count;
    struct aggregated_run *runs; /* In ascending order of id. */
    size_t run_count;
    struct string_pool workload_names;
    struct string_pool event_strings; /* Separate from the workload names, because a pool is searched linearly. */
};

struct aggregation_options {
    struct time_span span;
    int64_t slice_length_us;
    /* Excludes tolerable SDCs in which no value differs from the golden output by more than this. NaN excludes none. */
    double tolerance;
};

#define DEFAULT_AGGREGATION_OPTIONS ((struct aggregation_options){TIME_SPAN_ALL, SLICE_US, NAN})

/* Reads whole slices from the derived tables, and computes the rest from progress reports and events. Runs in the
 * caller's transaction. The caller must call aggregates_close. */
[[nodiscard]] struct aggregates aggregates_load(struct db *db, struct aggregation_options options);
void aggregates_close(struct aggregates *aggregates);

/* Returns the span from the start of the first run to the end of the last, limited to `bounds`. */
struct time_span aggregates_get_span(const struct aggregates *aggregates, struct time_span bounds);
/* Returns nullptr if there is no such run. */
struct series *aggregates_find_run_series(const struct aggregates *aggregates, int64_t run_id);

/* Returns the slice that starts at `start_us`, or nullptr. */
const struct time_slice *series_find_slice(const struct series *series, int64_t start_us);
/* Returns the sum of all slices. */
struct time_slice series_sum_slices(const struct series *series);
/* Returns the label named `key`, or else the setup field of that name, or else nullptr. The reference is borrowed. */
json_t *series_get_label(const struct series *series, const char *key);

/* Adds the exposure and the counts of `addend` to `sum`. */
void time_slice_add(struct time_slice *sum, const struct time_slice *addend);
/* Returns the number of counted events of a class, which must have a rate. SDCs include critical SDCs. */
int64_t time_slice_count_events(const struct time_slice *slice, enum event_class event_class);
