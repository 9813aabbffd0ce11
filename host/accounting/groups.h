/* Sums the selected series of a dataset into groups, one for each combination of the query's group keys. Groups point
 * into the dataset, so they must be closed before it. */
#pragma once

#include "host/accounting/dataset.h"

struct series_group {
    json_t *labels; /* `dut` and `workload`, each null if the group sums over it, and then the other group keys. */
    json_t *setup;  /* The setup fields that all members have in common. */
    struct series **members; /* At least one, in the order of their first runs. */
    size_t member_count;
    int64_t period_start_us; /* If the query groups by hour or day: the first slice of the group. Otherwise 0. */

    struct exposure exposure;
    struct event_count *event_counts; /* Summed over time, so their `slice_us` has no meaning. */
    size_t event_count_length;
    int64_t sdc_count;
    double upset_count; /* The sum over the members of their SDC count times their own pile-up factor. */
};

struct series_groups {
    struct series_group *items; /* Sorted by their labels. */
    size_t count;
    /* The names of the setup fields that were added to the labels, because some groups differ in nothing else. */
    json_t *differing_setup_keys;
};

/* Hours and days are those of the selected time zone. The caller must call groups_close. */
[[nodiscard]] struct series_groups groups_create(const struct dataset *dataset);
void groups_close(struct series_groups *groups);
