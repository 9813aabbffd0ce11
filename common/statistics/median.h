/* The median of an array, in linear time. */
#pragma once

#include <stddef.h>

/* Returns the middle value: the upper of the two for an even `count`, and 0 if `count` is 0. Reorders `values`, but
 * does not sort them. No value may be NaN. */
[[nodiscard]] double median_select(double *values, size_t count);
