/* Aggregates fault injection trials into rows of counts and proportions, and presents those as JSON, a table or a
 * figure. The proportions are shares of simulated faults, and must never be presented as failure rates. */
#pragma once

#include "common/statistics/interval.h"
#include "dut/inject/trials.h"

/* The property by which trials are grouped. */
enum summary_key : uint8_t {
    SUMMARY_KEY_ALL, /* one group */
    SUMMARY_KEY_TARGET,
    SUMMARY_KEY_KIND,
    SUMMARY_KEY_BLOCK,
    SUMMARY_KEY_MODULE,
    SUMMARY_KEY_BIT, /* the highest flipped bit; faults that flip no bit are omitted */
};
constexpr int SUMMARY_KEY_COUNT = SUMMARY_KEY_BIT + 1;

/* The spellings in --by and in JSON, indexed by the enum. The list ends with nullptr. */
extern const char *const summary_key_names[];

/* One value of a key. Groups sort by `number` and then by `name`. */
struct trial_group {
    const char *name; /* nullptr if the group is identified by `number`, as a block or a bit is */
    int number;
};

/* A fraction from 0 to 1, with its Clopper-Pearson interval. All three numbers are NaN if the denominator is 0. */
struct proportion {
    double value;
    struct interval interval;
};

/* The trials of one hardening in one group. */
struct summary_row {
    enum summary_key key;
    struct trial_group group;
    const char *hardening_name;
    int64_t trial_count;
    int64_t clamped_trial_count; /* in which a clamp changed a value */
    int64_t outcome_counts[TRIAL_OUTCOME_COUNT];
    struct proportion outcome_shares[TRIAL_OUTCOME_COUNT]; /* of all the trials */
    struct proportion critical_share_of_sdcs;              /* of the trials that are not masked */

    /* A comparison with the baseline on the same faults. It does not apply to the baseline's own rows. */
    bool is_baseline;
    int64_t removed_count;           /* critical only in the baseline */
    int64_t added_count;             /* critical only with this hardening */
    struct proportion removed_share; /* of the faults that are critical in the baseline */
};

/* The caller sets the first three members, and frees `rows`. The rows borrow their strings from the trials. */
struct trial_summary {
    const struct trials *hardenings; /* each has the same faults; the first is the baseline */
    size_t hardening_count;
    double confidence;
    struct summary_row *rows; /* for each group, one row for each hardening, in the order of `hardenings` */
    size_t row_count;
};

/* Appends the rows for every group of `key`. */
void trial_summary_add_rows(struct trial_summary *summary, enum summary_key key);

/* Presentation, in trial_summary_output.c. */

/* Returns the rows as a new array. */
[[nodiscard]] json_t *trial_summary_format_rows(const struct trial_summary *summary);
/* Returns every trial of every hardening as a new array. */
[[nodiscard]] json_t *trial_summary_format_trials(const struct trial_summary *summary);
void trial_summary_print_table(FILE *out, const struct trial_summary *summary);
/* Writes an SVG figure of each row's critical share and its interval. */
void trial_summary_draw_figure(FILE *out, const struct trial_summary *summary);
