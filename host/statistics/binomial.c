#include "host/statistics/binomial.h"

#include "common/statistics/binomial_interval.h"
#include "host/statistics/poisson.h"

#define MATHLIB_STANDALONE
#include <Rmath.h>

/* R's binom.test allows the same relative error, so that rounding does not decide between equally likely outcomes. */
static constexpr double LOG_PROBABILITY_TOLERANCE = 1e-7;

/* Returns log P(X = successes). */
static double compute_log_probability(double successes, double trials, double probability)
{
    return dbinom(successes, trials, probability, true);
}

/* Returns P(X <= successes). */
static double compute_lower_tail(double successes, double trials, double probability)
{
    return pbinom(successes, trials, probability, true, false);
}

/* Returns the total probability of all outcomes that are no more likely than `successes`, which must be below the
 * mean. `complement` is 1 - `probability`; the caller computes it without a subtraction, which would lose digits. */
static double compute_two_sided_p_value(double successes, double trials, double probability, double complement)
{
    double max_log_probability = compute_log_probability(successes, trials, probability) + LOG_PROBABILITY_TOLERANCE;
    /* Probabilities decrease above the mean, so bisection finds the first outcome of the upper tail. */
    double last_likelier = ceil(trials * probability) - 1, first_rarer = trials + 1;
    while (first_rarer - last_likelier > 1) {
        double middle = floor((last_likelier + first_rarer) / 2);
        if (compute_log_probability(middle, trials, probability) <= max_log_probability)
            first_rarer = middle;
        else
            last_likelier = middle;
    }
    double lower_tail = compute_lower_tail(successes, trials, probability);
    double upper_tail = compute_lower_tail(trials - first_rarer, trials, complement);
    return fmin(lower_tail + upper_tail, 1);
}

/* Returns the two-sided p-value for the hypothesis that two rates are equal. Under it, each event belongs to one of the
 * two counts with a probability proportional to that count's exposure. */
static double test_equal_rates(const int64_t event_counts[2], const double exposures[2])
{
    double total_count = (double)event_counts[0] + (double)event_counts[1];
    double total_exposure = exposures[0] + exposures[1];
    for (int side = 0; side < 2; side++) {
        double count = (double)event_counts[side], probability = exposures[side] / total_exposure;
        if (count < total_count * probability)
            return compute_two_sided_p_value(count, total_count, probability, exposures[1 - side] / total_exposure);
    }
    return 1; /* Both counts equal their expected values. */
}

/* If a fraction p of the events is expected on the first side, the rate ratio is p / (1 - p) times the inverse ratio of
 * the exposures. The limits of the ratio follow from the Clopper-Pearson limits of p. */
struct rate_ratio binomial_compare_rates(const int64_t event_counts[2], const double exposures[2], double confidence)
{
    if (event_counts[0] < 0 || event_counts[1] < 0)
        return (struct rate_ratio){.ratio = NAN, .limits = {NAN, NAN}, .p_value = NAN};
    int64_t total_count = event_counts[0] + event_counts[1];
    double exposure_ratio = exposures[1] / exposures[0];
    /* The limits of 1 - p are computed from the second count, because a subtraction would lose digits. */
    struct interval first = binomial_interval_compute(event_counts[0], total_count, confidence);
    struct interval second = binomial_interval_compute(event_counts[1], total_count, confidence);
    return (struct rate_ratio){
        .ratio = (double)event_counts[0] / (double)event_counts[1] * exposure_ratio,
        .limits = {first.low / second.high * exposure_ratio, first.high / second.low * exposure_ratio},
        .p_value = test_equal_rates(event_counts, exposures),
    };
}

struct power_goal {
    double ratio, confidence, power;
};

/* The interval excludes 1 if the side with the lower rate has at most a critical number of the events. The power is the
 * probability of that outcome under the assumed ratio. */
static bool has_enough_power(int64_t event_count, const void *context)
{
    const struct power_goal *goal = context;
    double trials = (double)event_count, tail = (1 - goal->confidence) / 2;
    double critical_count = qbinom(tail, trials, 0.5, true, false);
    if (compute_lower_tail(critical_count, trials, 0.5) > tail)
        critical_count--;
    double lower_side_probability = 1 / (1 + fmax(goal->ratio, 1 / goal->ratio));
    return compute_lower_tail(critical_count, trials, lower_side_probability) >= goal->power;
}

int64_t binomial_find_sample_size(double ratio, double confidence, double power)
{
    return poisson_find_min_count(has_enough_power, &(struct power_goal){ratio, confidence, power});
}
