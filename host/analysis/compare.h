/* Compares the rate of a baseline workload with that of a hardened one: finds the rows that belong together, computes
 * the ratio of their rates, and states what the data support. Pairs and comparisons borrow from the rate table. */
#pragma once

#include "host/accounting/rates.h"
#include "host/statistics/binomial.h"

struct comparison_side {
    const char *name; /* Borrowed. */
    int64_t event_count;
    double effective_fluence; /* The fluence in n/cm2 divided by the pile-up factor, or NaN if there is no rate. */
};

enum comparison_outcome : uint8_t {
    COMPARISON_NO_RATE,       /* At least one side has no rate. */
    COMPARISON_NO_EVENTS,     /* Neither side has an event. */
    COMPARISON_DIFFERENT,     /* The confidence interval of the ratio excludes 1. */
    COMPARISON_BORDERLINE,    /* The interval includes 1, but the p-value is below 1 - confidence. */
    COMPARISON_NOT_DIFFERENT, /* Neither the interval nor the p-value indicates a difference. */
};

struct comparison {
    struct comparison_side baseline, hardened;
    double confidence;
    struct rate_ratio ratio; /* The baseline rate divided by the hardened rate. All NaN for COMPARISON_NO_RATE. */
    enum comparison_outcome outcome;
};

struct comparison compare_sides(struct comparison_side baseline, struct comparison_side hardened, double confidence);
/* Returns the conclusion as a sentence. The caller frees it. */
[[nodiscard]] char *compare_describe_outcome(const struct comparison *comparison);
/* Returns a new object with `ratio`, `low`, `high`, `p_value` and `verdict`. */
[[nodiscard]] json_t *compare_format_json(const struct comparison *comparison);

/* Two rows of one rate table whose labels are equal, except for the workload and the hardening. */
struct rate_pair {
    const struct rate_row *baseline, *hardened;
};

struct rate_pairs {
    struct rate_pair *items;
    size_t count;
};

/* Finds the pairs whose workloads are `names[0]` (the baseline) and `names[1]`. If `names` is nullptr, pairs each
 * workload with the baseline that the campaign file declares, or else with each unhardened workload whose setup differs
 * only in the hardening. The caller frees `items`. */
[[nodiscard]] struct rate_pairs compare_find_pairs(const struct rate_table *table, const char *const names[2]);
struct comparison compare_pair(struct rate_pair pair, double confidence);

/* Returns a new array of the label keys that both rows of a pair share. */
[[nodiscard]] json_t *compare_list_shared_keys(const struct rate_table *table);
/* Returns a new array of the setup fields in which the rows differ. Fields that describe the hardening in more detail
 * are reported as `hardening`. */
[[nodiscard]] json_t *compare_list_setup_differences(struct rate_pair pair);
/* Returns a new object: one element of `rows` in `beamrig compare --json`. `comparison` is that of `pair`. */
[[nodiscard]] json_t *compare_format_pair_json(const struct rate_table *table, struct rate_pair pair,
                                               const struct comparison *comparison);
