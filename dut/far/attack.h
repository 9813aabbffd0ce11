/* Simulated bit-flip attacks, with which `beamrig-dut stress` evaluates a rewiring. An attack chooses a sequence of
 * flips in the linear weights, and counts how many it takes to reduce accuracy to a target. Only this process's copy of
 * the weights changes. Not thread-safe. */
#pragma once

#include "dut/far/bit_flips.h"

/* How much the attack knows about the rewiring. On a plain model, the last three levels are the same search. */
enum attack_level : uint8_t {
    ATTACK_RANDOM, /* flips uniformly random bits */
    ATTACK_BASIC,  /* searches the plain model, and flips the same addresses in the rewired one */
    ATTACK_EXPERT, /* searches the rewired model by its gradients, one stored value at a time */
    ATTACK_ORACLE, /* also knows which values are copies of one weight, and may flip all of them in one step */
};
constexpr int ATTACK_LEVEL_COUNT = ATTACK_ORACLE + 1;

struct attack_options {
    enum attack_level level;
    enum flip_constraint constraint;
    uint64_t seed;
    double target_accuracy;
    size_t max_flip_count;
    /* For ATTACK_BASIC on a rewired model: the finished attack on the plain model, whose flips are replayed. It is
     * extended if more flips are needed. Otherwise nullptr. */
    struct attack *plain_attack;
    const char *progress_label;
};

/* The attack's data for the evaluator's layer with the same index. */
struct attack_layer {
    float max_magnitude;   /* of the layer's weights, before any flip */
    uint32_t *storage_map; /* from bit_flip_create_storage_map */
};

/* Borrows the evaluator and `plain_attack`, and owns the rest. A zeroed attack may be closed. */
struct attack {
    struct evaluator *evaluator;
    enum attack_level level;
    enum flip_constraint constraint;
    struct attack *plain_attack;
    uint64_t random_state;
    struct attack_layer *layers;
    size_t first_layer, end_layer; /* the range of layers that the search considers; `end_layer` is exclusive */
    int *input_indices;            /* a permutation of the pool; the first `sample_count` guide the search */
    int sample_count;

    /* The results. */
    struct flip_sequence sequence;
    size_t required_count; /* of the sequence's flips, to reach the target; 0 if it was not reached */
};

/* Runs an attack, and then restores the weights. No flip may be applied on entry. The caller calls attack_close, also
 * after a failure. */
[[nodiscard]] bool attack_run(struct attack *attack, struct evaluator *evaluator, const struct attack_options *options,
                              struct error *err);
void attack_close(struct attack *attack);
