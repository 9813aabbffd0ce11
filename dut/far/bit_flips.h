/* Bit flips in the fp32 linear weights of an evaluator's model, and the measurement of how many flips of a sequence it
 * takes to reduce accuracy to a target. Only this process's copy of the weights changes. Not thread-safe. */
#pragma once

#include "dut/far/evaluator.h"

constexpr int FP32_BIT_COUNT = 32;

/* Which flips are allowed. */
enum flip_constraint : uint8_t {
    FLIP_CONSTRAINT_NONE,
    FLIP_CONSTRAINT_IN_RANGE,    /* the result's magnitude must not exceed that of the layer's largest weight */
    FLIP_CONSTRAINT_NO_EXPONENT, /* only the sign and the mantissa */
};
constexpr int FLIP_CONSTRAINT_COUNT = FLIP_CONSTRAINT_NO_EXPONENT + 1;

struct bit_flip {
    struct weight_ref weight;
    int bit; /* 0 is the least significant */
};

/* Returns `value` with that bit inverted. */
float bit_flip_compute_value(float value, int bit);
/* `max_magnitude` is that of the largest weight in the layer of `value`. */
bool bit_flip_is_allowed(enum flip_constraint constraint, float value, int bit, float max_magnitude);
/* Returns the weight's address in the engine's memory. */
float *bit_flip_get_weight(const struct evaluator *evaluator, struct weight_ref weight);
/* Inverts the bit in the model. Applying the same flip again undoes it. */
void bit_flip_apply(const struct evaluator *evaluator, struct bit_flip flip);

/* Maps each index of the layer's matrix to the `index` of the weight_ref that the paper's layout stores there: a copy
 * of a rewired weight (see rewiring_get_copy_matrix_index), or otherwise the same index. The caller frees the map. */
[[nodiscard]] uint32_t *bit_flip_create_storage_map(const struct evaluator *evaluator, size_t layer_index);

/* Returns whether the flip is in a copy of a rewired weight. */
static inline bool bit_flip_is_in_copy(const struct evaluator *evaluator, struct bit_flip flip)
{
    return flip.weight.index >= evaluator->gradients.layers[flip.weight.layer].weight_count;
}

/* A list of flips, of which the first `applied_count` are applied to the model. It starts zeroed, apart from the
 * borrowed `evaluator`. The owner frees `flips`. */
struct flip_sequence {
    struct evaluator *evaluator;
    struct bit_flip *flips;
    size_t count, applied_count;
};

/* Applies or undoes flips until exactly the first `applied_count` are applied. */
void flip_sequence_apply_prefix(struct flip_sequence *sequence, size_t applied_count);

struct flip_measurement {
    /* Appends at least one flip to the sequence, all of which is applied, or none if it can find no more. */
    bool (*extend_sequence)(void *context, struct error *err);
    void *context;
    double target_accuracy;
    size_t max_flip_count;
    const char *progress_label;
};

/* Extends the sequence until it reduces accuracy to the target, and sets `required_count` to the length of the shortest
 * prefix that does, to within 1%. That is 0 if the target is not reached. Some flips remain applied. */
[[nodiscard]] bool flip_sequence_measure_required_count(struct flip_sequence *sequence,
                                                        const struct flip_measurement *measurement,
                                                        size_t *required_count, struct error *err);
