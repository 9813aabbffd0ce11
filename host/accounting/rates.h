/* Cross sections and FIT rates with their confidence intervals. docs/accounting.md gives the method.
 *
 * A value that does not exist is NaN. It and infinity become null in JSON. Rows and tables own their data, so they stay
 * valid after the dataset and the database are closed, and they can be passed to another thread. */
#pragma once

#include "common/statistics/interval.h"
#include "host/accounting/groups.h"

/* A point estimate and the limits of its two-sided confidence interval. */
struct estimate {
    double value, low, high;
};

/* Why no rate can be computed. */
enum rate_note : uint8_t {
    RATE_NOTE_NONE,
    RATE_NOTE_UNKNOWN_FLUENCE,
    RATE_NOTE_ZERO_FLUENCE,
    RATE_NOTE_ALL_ITERATIONS_WRONG,
    RATE_NOTE_ALL_TIME_EXCLUDED,
    RATE_NOTE_CRITICALITY_NOT_REPORTED,
    RATE_NOTE_KERNEL_WORKLOAD,
    RATE_NOTE_BOARD_LOGS_ONLY,
};

/* Returns the explanation that is shown to users, or nullptr for RATE_NOTE_NONE. */
const char *rate_note_get_text(enum rate_note note);

struct rate {
    int64_t event_count;
    struct interval event_limits; /* The confidence interval of the expected event count. */
    double fluence;               /* In n/cm2. */
    struct estimate cross_section_cm2;
    struct estimate fit; /* Failures in 1e9 hours at the reference flux. */
    enum rate_note note;
};

/* Converts a cross section to FIT: the failures in 1e9 hours at the reference flux. */
static inline double rate_convert_to_fit(double cross_section_cm2, struct rate_parameters parameters)
{
    return cross_section_cm2 * parameters.reference_flux * 1e9;
}

static inline bool rate_is_available(const struct rate *rate)
{
    return isfinite(rate->fit.value);
}

/* Computes cross section = event_count * pile_up_factor / fluence, and scales the exact Poisson limits of the count in
 * the same way. `fluence` is in n/cm2. It and `pile_up_factor` are NaN if they are unknown. */
struct rate rate_compute(int64_t event_count, double fluence, double pile_up_factor, struct rate_parameters parameters);
/* Returns a new object with the fields `events` to `note` of `beamrig fit --json`. */
[[nodiscard]] json_t *rate_format_json(const struct rate *rate);

/* The number of events that are excluded from a rate for one reason. */
struct excluded_count {
    enum exclusion_reason reason;
    char *reason_name; /* As stored, which tells several EXCLUSION_REASON_OTHER entries apart. */
    int64_t event_count;
};

/* The rate of one event class in one group of series. */
struct rate_row {
    json_t *labels; /* The labels of the group, then `class`, then `cause` if the query groups by cause. */
    json_t *setup;  /* The setup fields that all runs of the row have in common. */
    /* These two point into `labels`. Each is nullptr if the row sums over it. */
    const char *board_name, *workload;
    char *baseline; /* The workload that the campaign file declares as the baseline of this one, or nullptr. */
    enum event_class event_class;

    struct rate rate;
    struct estimate critical_share; /* Critical SDCs as a fraction of all SDCs. NaN in DUE rows. */
    struct estimate mebf;           /* Mean executions between failures at the reference flux. */
    double pile_up_factor;          /* Upsets per observed SDC. It is 1 in DUE rows. */
    double duty_cycle;              /* The fraction of the run time that was spent in checked iterations. */

    double beam_s;                     /* The run time with the beam on. */
    double unknown_beam_s, excluded_s; /* Run time that contributes neither events nor fluence. */
    double nominal_s;                  /* Run time whose flux an operator entered, with no monitor reading. */
    bool is_nominal;                   /* nominal_s > 0 */
    bool has_untimed_logs; /* The busy time of some imported runs is spread evenly, since their lines have no time. */

    struct excluded_count *excluded_counts;
    size_t excluded_reason_count;
    /* The DUE rate if every run without a closing log line failed. Valid only if `has_unknown_ends`. */
    struct rate rate_with_unknown_ends;
    bool has_unknown_ends;
};

/* Computes the row of one class, which must have a rate. A DUE row counts every cause that the query selects. The
 * caller must call rate_row_close. */
[[nodiscard]] struct rate_row rate_row_compute(const struct series_group *group, enum event_class event_class,
                                               const struct rate_query *query);
void rate_row_close(struct rate_row *row);
/* Returns the number of events that are excluded from the row for `reason`. */
int64_t rate_row_count_excluded(const struct rate_row *row, enum exclusion_reason reason);
/* Returns the number of events that are excluded from the row for any reason. */
int64_t rate_row_count_all_excluded(const struct rate_row *row);
/* Returns a new object with those labels of the row that the array `keys` names. */
[[nodiscard]] json_t *rate_row_select_labels(const struct rate_row *row, const json_t *keys);
/* Returns a new object: one element of `rows` in `beamrig fit --json`. */
[[nodiscard]] json_t *rate_row_format_json(const struct rate_row *row);

/* The result of a rate query. The rows are ordered by group, and within a group by enum event_class. */
struct rate_table {
    struct rate_metadata metadata;
    json_t *label_keys;           /* The names of the labels that identify a row, as an array of strings. */
    json_t *differing_setup_keys; /* Those of them that are setup fields, added to make the rows distinct. */
    struct rate_row *rows;
    size_t row_count;
};

/* Computes a row for each group and each selected class. The caller must call rate_table_close. */
[[nodiscard]] struct rate_table rate_table_compute(const struct dataset *dataset);
/* The same for one whole campaign, by board and workload. Runs in the caller's transaction. */
[[nodiscard]] struct rate_table rate_table_load_campaign(struct db *db);
/* Also accepts a zero-initialized table. */
void rate_table_close(struct rate_table *table);
/* Returns a new array of the rows, as rate_row_format_json formats them. */
[[nodiscard]] json_t *rate_table_format_rows(const struct rate_table *table);
/* Returns a new object with the metadata, `labels`, `apart_by` and `rows`. Takes ownership of `rows`. */
[[nodiscard]] json_t *rate_table_format_json(const struct rate_table *table, json_t *rows);
