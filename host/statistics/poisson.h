/* Statistics of event counts. Neutrons cause events independently and at a constant rate per unit of fluence, so a
 * count follows a Poisson distribution. A `confidence` is a probability between 0 and 1, such as 0.95. */
#pragma once

#include "common/statistics/interval.h"

#include <stddef.h>
#include <stdint.h>

/* Returns Garwood's exact two-sided interval for the mean of a Poisson distribution, in events. */
struct interval poisson_compute_interval(int64_t event_count, double confidence);

/* Two upsets in the same iteration appear as one SDC. Returns the estimated number of upsets per observed SDC, which
 * is at least 1, or NaN if every iteration was wrong. */
double poisson_compute_pile_up_factor(int64_t sdc_count, double iteration_count);

/* Returns the probability of at least `event_count` events if `expected_count` are expected. */
double poisson_compute_upper_tail(int64_t event_count, double expected_count);
/* Returns the probability that a chi-square variable is at least `statistic`. */
double poisson_compute_chi_square_tail(double statistic, size_t degrees_of_freedom);

/* Returns the smallest event count whose confidence limits are both within `relative_error` of the count. For example,
 * 0.2 requests limits within 20%. */
int64_t poisson_find_sample_size(double relative_error, double confidence);

/* Returns the smallest count from 1 to 2^40 for which `is_sufficient` is true, or 0 if there is none. The search is a
 * bisection, so if the predicate is not monotonic, it returns one of the counts at which the predicate becomes true. */
int64_t poisson_find_min_count(bool (*is_sufficient)(int64_t count, const void *context), const void *context);
