/* Repeats the bit-flip attacks over several seeds, on the plain model and optionally on a rewired one, and collects how
 * many flips each needed. Not thread-safe. */
#pragma once

#include "dut/far/attack.h"

/* The spellings in options and JSON, indexed by the enums. Each list ends with nullptr. */
extern const char *const flip_constraint_names[];
extern const char *const attack_level_names[];

struct stress_options {
    struct evaluator_options evaluator; /* has the first seed, and the path of the rewiring if there is one */
    bool constraints[FLIP_CONSTRAINT_COUNT];
    bool levels[ATTACK_LEVEL_COUNT];
    double accuracy_drop; /* that an attack must cause, as a difference of two fractions */
    int64_t seed_count;
    int64_t max_searched_flips, max_random_flips;
};

/* The results of one attack on one model, over the seeds. A series that was not run has a `seed_count` of 0. */
struct attack_series {
    size_t seed_count;
    double *required_counts;    /* for each seed; NaN if the attack did not reach the target */
    double *copy_fractions;     /* for each seed: the fraction of its flips that are in copies of rewired weights */
    size_t failed_count;        /* of seeds that did not reach the target */
    size_t min_failed_length;   /* of their sequences; below the limit if a search ran out of flips */
    int64_t *layer_flip_counts; /* for each layer, summed over the seeds */
};

struct stress_model {
    struct evaluator evaluator;
    double accuracy; /* without flips */
    struct attack_series series[FLIP_CONSTRAINT_COUNT][ATTACK_LEVEL_COUNT];
};

/* Borrows the options, and owns the rest. It must not be moved. */
struct stress_test {
    const struct stress_options *options;
    bool has_rewired_model;
    struct stress_model plain, rewired;
};

/* The caller calls stress_test_close, also after a failure. */
[[nodiscard]] bool stress_test_run(struct stress_test *test, const struct stress_options *options, struct error *err);
void stress_test_close(struct stress_test *test);

/* Returns whether there are results to report for `level`. Without a rewired model, the three search levels are
 * identical, and are reported once, as ATTACK_BASIC. */
bool stress_test_has_level(const struct stress_test *test, enum attack_level level);
/* Returns the plain model's series against which `level` is compared. */
const struct attack_series *stress_test_get_baseline(const struct stress_test *test, enum flip_constraint constraint,
                                                     enum attack_level level);
