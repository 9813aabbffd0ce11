#include "host/statistics/poisson.h"

#include <assert.h>

#define MATHLIB_STANDALONE
#include <Rmath.h>

/* Values for the last two parameters of Rmath's distribution functions. */
static constexpr bool LOWER_TAIL = true;
static constexpr bool UPPER_TAIL = false;
static constexpr bool NOT_LOGARITHMIC = false;

static constexpr int64_t MAX_SEARCH_COUNT = INT64_C(1) << 40;

/* For a count n, the lower limit is the mean at which n or more events have probability (1 - confidence) / 2, and the
 * upper limit is the mean at which n or fewer have that probability. These are quantiles of the gamma distributions
 * with shapes n and n + 1. */
struct interval poisson_compute_interval(int64_t event_count, double confidence)
{
    assert(confidence > 0 && confidence < 1);
    double tail = (1 - confidence) / 2, count = (double)event_count;
    return (struct interval){
        .low = event_count ? qgamma(tail, count, 1, LOWER_TAIL, NOT_LOGARITHMIC) : 0,
        .high = qgamma(tail, count + 1, 1, UPPER_TAIL, NOT_LOGARITHMIC),
    };
}

/* With a mean of m upsets per iteration, the fraction of wrong iterations is f = 1 - exp(-m). The number of upsets per
 * wrong iteration is therefore m / f = -ln(1 - f) / f. */
double poisson_compute_pile_up_factor(int64_t sdc_count, double iteration_count)
{
    if (sdc_count == 0)
        return 1;
    double wrong_fraction = (double)sdc_count / iteration_count;
    return wrong_fraction < 1 ? -log1p(-wrong_fraction) / wrong_fraction : NAN;
}

double poisson_compute_upper_tail(int64_t event_count, double expected_count)
{
    /* Rmath's upper tail is P(X > x), hence the subtraction. */
    return ppois((double)event_count - 1, expected_count, UPPER_TAIL, NOT_LOGARITHMIC);
}

double poisson_compute_chi_square_tail(double statistic, size_t degrees_of_freedom)
{
    return pchisq(statistic, (double)degrees_of_freedom, UPPER_TAIL, NOT_LOGARITHMIC);
}

int64_t poisson_find_min_count(bool (*is_sufficient)(int64_t count, const void *context), const void *context)
{
    int64_t insufficient_count = 0, sufficient_count = 1;
    while (!is_sufficient(sufficient_count, context)) {
        if (sufficient_count >= MAX_SEARCH_COUNT)
            return 0;
        insufficient_count = sufficient_count;
        sufficient_count *= 2;
    }
    while (sufficient_count - insufficient_count > 1) {
        int64_t middle = (insufficient_count + sufficient_count) / 2;
        if (is_sufficient(middle, context))
            sufficient_count = middle;
        else
            insufficient_count = middle;
    }
    return sufficient_count;
}

struct precision_goal {
    double relative_error, confidence;
};

/* Only the upper limit is tested, because it is always farther from the count than the lower limit. */
static bool is_precise_enough(int64_t event_count, const void *context)
{
    const struct precision_goal *goal = context;
    double upper_limit = poisson_compute_interval(event_count, goal->confidence).high;
    return upper_limit <= (double)event_count * (1 + goal->relative_error);
}

int64_t poisson_find_sample_size(double relative_error, double confidence)
{
    return poisson_find_min_count(is_precise_enough, &(struct precision_goal){relative_error, confidence});
}
