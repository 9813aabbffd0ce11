#include "common/statistics/binomial_interval.h"

#include <assert.h>
#include <float.h>
#include <math.h>

/* Newton's method needs about six iterations; the limit only bounds the loop. */
static constexpr int MAX_NEWTON_ITERATIONS = 100;
/* From this count on, four terms of Stirling's series are exact to double precision. */
static constexpr double MIN_STIRLING_SERIES_COUNT = 30;

/* Returns log(count!) minus Stirling's approximation of it, for count >= 1. */
static double compute_stirling_error(double count)
{
    if (count < MIN_STIRLING_SERIES_COUNT)
        return log(tgamma(count + 1)) - (count * log(count) - count + 0.5 * log(2 * M_PI * count));
    double square = count * count;
    return (1.0 / 12 - (1.0 / 360 - (1.0 / 1260 - 1.0 / 1680 / square) / square) / square) / count;
}

/* Returns log(expected / observed), where `excess` is expected - observed. log1p is more precise for a ratio near 1,
 * and log for a ratio near 0. */
static double compute_log_ratio(double expected, double observed, double excess)
{
    return expected < observed / 2 ? log(expected / observed) : log1p(excess / observed);
}

/* Returns the log of the binomial probability of exactly these counts, both at least 1. `p` and `q` are the
 * probabilities of a success and of a failure. The large terms of the three factorials cancel algebraically here,
 * because subtracting them numerically would lose all precision for billions of trials. */
static double compute_log_probability(double successes, double failures, double p, double q)
{
    double trials = successes + failures;
    /* Expected minus observed successes, from whichever probability is smaller and therefore more precise. */
    double excess = p < q ? trials * p - successes : failures - trials * q;
    double stirling_errors =
        compute_stirling_error(trials) - compute_stirling_error(successes) - compute_stirling_error(failures);
    return stirling_errors + 0.5 * log(trials / (2 * M_PI * successes * failures)) +
           successes * compute_log_ratio(trials * p, successes, excess) +
           failures * compute_log_ratio(trials * q, failures, -excess);
}

/* Returns P(at least this many successes) / P(exactly this many), where `odds` is p / q. The terms decrease as long
 * as p is at most the observed proportion. */
static double compute_tail_ratio(double successes, double failures, double odds)
{
    double sum = 0, term = 1;
    for (int64_t extra = 0; term > DBL_EPSILON * sum; extra++) {
        sum += term;
        term *= odds * (failures - (double)extra) / (successes + (double)extra + 1);
    }
    return sum;
}

/* Returns the log of the probability of success at which P(at least `successes`) equals `tail`. The log of that tail
 * probability is concave in log(p), so Newton's method converges from the observed proportion. */
static double find_log_lower_limit(double successes, double failures, double tail)
{
    if (successes == 0)
        return -INFINITY;
    if (failures == 0)
        return log(tail) / successes;

    double log_p = -log1p(failures / successes);
    for (int iteration = 0; iteration < MAX_NEWTON_ITERATIONS; iteration++) {
        double p = exp(log_p), q = -expm1(log_p);
        double tail_ratio = compute_tail_ratio(successes, failures, p / q);
        double residual = compute_log_probability(successes, failures, p, q) + log(tail_ratio / tail);
        double slope = successes / tail_ratio;
        log_p -= residual / slope;
        /* Convergence is quadratic, so the step just taken has left a residual near the square of this one. */
        if (fabs(residual) < 1e-7)
            break;
    }
    return log_p;
}

struct interval binomial_interval_compute(int64_t success_count, int64_t trial_count, double confidence)
{
    assert(success_count >= 0 && success_count <= trial_count);
    assert(confidence > 0 && confidence < 1);
    double tail = (1 - confidence) / 2;
    double successes = (double)success_count, failures = (double)(trial_count - success_count);
    /* The upper limit for successes is 1 minus the lower limit for failures. */
    return (struct interval){.low = exp(find_log_lower_limit(successes, failures, tail)),
                             .high = -expm1(find_log_lower_limit(failures, successes, tail))};
}
