/* The result type of the functions that compute confidence intervals. */
#pragma once

/* The lower and upper limit of a two-sided confidence interval. */
struct interval {
    double low, high;
};
