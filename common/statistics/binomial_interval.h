/* The exact confidence interval of a proportion. It uses only the C library, so boards can link it too. */
#pragma once

#include "common/statistics/interval.h"

#include <stdint.h>

/* Returns the two-sided Clopper-Pearson limits on the probability of success. Requires
 * 0 <= success_count <= trial_count and 0 < confidence < 1. With no trials the interval is [0, 1]. */
[[nodiscard]] struct interval binomial_interval_compute(int64_t success_count, int64_t trial_count, double confidence);
