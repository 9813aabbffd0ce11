#include "dut/far/bit_flips.h"

#include "common/base/memory.h"
#include "common/cli/progress_bar.h"

#include <assert.h>
#include <string.h>

static constexpr int FP32_MANTISSA_BIT_COUNT = 23;
static constexpr int FP32_SIGN_BIT = 31;

/* Works on the encoding, so that a NaN keeps its payload and a second flip restores the original. */
static void invert_bit(float *value, int bit)
{
    uint32_t encoding;
    memcpy(&encoding, value, sizeof encoding);
    encoding ^= 1U << bit;
    memcpy(value, &encoding, sizeof encoding);
}

float bit_flip_compute_value(float value, int bit)
{
    invert_bit(&value, bit);
    return value;
}

bool bit_flip_is_allowed(enum flip_constraint constraint, float value, int bit, float max_magnitude)
{
    switch (constraint) {
    case FLIP_CONSTRAINT_IN_RANGE:
        return fabsf(bit_flip_compute_value(value, bit)) <= max_magnitude;
    case FLIP_CONSTRAINT_NO_EXPONENT:
        return bit < FP32_MANTISSA_BIT_COUNT || bit == FP32_SIGN_BIT;
    case FLIP_CONSTRAINT_NONE:
        break;
    }
    return true;
}

float *bit_flip_get_weight(const struct evaluator *evaluator, struct weight_ref weight)
{
    const struct gradient_layer *layer = &evaluator->gradients.layers[weight.layer];
    if (weight.index < layer->weight_count)
        return &layer->matrix[weight.index];
    return &layer->copies[weight.index - layer->weight_count];
}

void bit_flip_apply(const struct evaluator *evaluator, struct bit_flip flip)
{
    invert_bit(bit_flip_get_weight(evaluator, flip.weight), flip.bit);
}

uint32_t *bit_flip_create_storage_map(const struct evaluator *evaluator, size_t layer_index)
{
    const size_t weight_count = evaluator->gradients.layers[layer_index].weight_count;
    uint32_t *map = memory_allocate_zeroed(weight_count, sizeof *map);
    for (size_t i = 0; i < weight_count; i++)
        map[i] = (uint32_t)i;

    const struct rewiring *rewiring = &evaluator->job.source.variant.rewiring;
    if (!rewiring->is_applied)
        return map;
    for (size_t i = 0; i < rewiring->layer_count; i++) {
        const struct rewired_layer *layer = &rewiring->layers[i];
        if (!text_equals(layer->name, evaluator_get_layer_name(evaluator, layer_index)))
            continue;
        for (size_t copy_index = 0; copy_index < layer->rewired_count * rewiring->copy_count; copy_index++)
            map[rewiring_get_copy_matrix_index(rewiring, layer, copy_index)] = (uint32_t)(weight_count + copy_index);
    }
    return map;
}

void flip_sequence_apply_prefix(struct flip_sequence *sequence, size_t applied_count)
{
    assert(applied_count <= sequence->count);
    while (sequence->applied_count < applied_count)
        bit_flip_apply(sequence->evaluator, sequence->flips[sequence->applied_count++]);
    while (sequence->applied_count > applied_count)
        bit_flip_apply(sequence->evaluator, sequence->flips[--sequence->applied_count]);
}

/* Sets `reaches_target` to whether the first `flip_count` flips reduce accuracy to the target. */
static bool test_prefix(struct flip_sequence *sequence, const struct flip_measurement *measurement, size_t flip_count,
                        bool *reaches_target, struct error *err)
{
    constexpr double rounding_tolerance = 1e-9;
    flip_sequence_apply_prefix(sequence, flip_count);
    double accuracy;
    if (!evaluator_measure_accuracy(sequence->evaluator, &accuracy, measurement->progress_label, err))
        return false;
    *reaches_target = accuracy <= measurement->target_accuracy + rounding_tolerance;
    return true;
}

/* Extends the sequence until it has at least `flip_count` flips, or until no more can be found. */
static bool extend_to_length(struct flip_sequence *sequence, const struct flip_measurement *measurement,
                             size_t flip_count, struct error *err)
{
    while (sequence->count < flip_count) {
        const size_t previous_count = sequence->count;
        progress_bar_update(measurement->progress_label, (double)previous_count, (double)flip_count);
        flip_sequence_apply_prefix(sequence, previous_count);
        if (!measurement->extend_sequence(measurement->context, err))
            return false;
        if (sequence->count == previous_count)
            break;
    }
    return true;
}

/* Measuring accuracy is expensive, so this is an exponential search: it tests lengths that grow by half until one
 * reaches the target, and then bisects the last interval. */
bool flip_sequence_measure_required_count(struct flip_sequence *sequence, const struct flip_measurement *measurement,
                                          size_t *required_count, struct error *err)
{
    *required_count = 0;
    size_t low = 0;  /* a length that does not reach the target */
    size_t high = 0; /* after the first loop, one that does */
    bool reaches_target = false;
    while (!reaches_target) {
        low = high;
        const size_t next_length = MIN(low + low / 2 + 1, measurement->max_flip_count);
        if (!extend_to_length(sequence, measurement, next_length, err))
            return false;
        high = MIN(sequence->count, next_length);
        if (high == low)
            return true; /* the limit is reached, or there are no more flips */
        if (!test_prefix(sequence, measurement, high, &reaches_target, err))
            return false;
    }

    /* A tolerance of 1% gives the exact length below 200 flips. */
    while (high - low > MAX(high / 100, 1)) {
        const size_t middle = (low + high) / 2;
        if (!test_prefix(sequence, measurement, middle, &reaches_target, err))
            return false;
        if (reaches_target)
            high = middle;
        else
            low = middle;
    }
    *required_count = high;
    return true;
}
