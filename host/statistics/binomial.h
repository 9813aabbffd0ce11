/* Compares two Poisson rates. Given the total of two counts, the first count follows a binomial distribution whose
 * probability depends only on the two exposures and on the ratio of the rates. Exact binomial methods therefore apply
 * to that ratio. */
#pragma once

#include "common/statistics/interval.h"

#include <stdint.h>

/* The first rate divided by the second. */
struct rate_ratio {
    double ratio;           /* NaN if both counts are 0, and infinite if only the second is. */
    struct interval limits; /* The upper limit is infinite if the second count is 0. */
    double p_value;         /* Two-sided, for the hypothesis that the rates are equal. */
};

/* Performs the exact conditional test, as R's poisson.test does. Both exposures must be positive and have the same
 * unit, which is normally n/cm2. All results are NaN if a count is negative, which can happen when a tolerance is
 * applied to derived tables that no longer match the events. */
struct rate_ratio binomial_compare_rates(const int64_t event_counts[2], const double exposures[2], double confidence);

/* Returns the total number of events that two workloads with equal exposure need, so that the confidence interval of
 * their rate ratio excludes 1 with probability `power` if the true ratio is `ratio`. Returns 0 if no number of events
 * is sufficient, which is the case for a ratio of 1. */
int64_t binomial_find_sample_size(double ratio, double confidence, double power);
