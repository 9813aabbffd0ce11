/* Generates seeded random faults for a plan. Every tensor element that the filter admits is equally likely to be
 * chosen. An open sampler is not modified, so any thread may use it. */
#pragma once

#include "dut/engine/fault.h"

constexpr int FAULT_FILTER_ANY_BIT = -1;

/* Ranges include both ends. At least one target and one kind must be enabled. */
struct fault_filter {
    bool targets[FAULT_TARGET_COUNT];
    bool kinds[FAULT_KIND_COUNT];
    int first_block, last_block; /* operations outside the blocks have the index -1 */
    const char *module;          /* a substring of the operation's module name, or nullptr for any */
    int first_bit, last_bit;     /* 0 is the least significant; or both FAULT_FILTER_ANY_BIT */
};

/* A tensor that the filter admits. The candidates of one target are numbered as one sequence of elements. */
struct fault_candidate {
    size_t op_index;
    tensor_id tensor;
    size_t end_position; /* in that sequence, one past this tensor's last element */
};

struct fault_candidate_list {
    struct fault_candidate *items;
    size_t count;
};

/* Borrows the plan and the filter. A zeroed sampler, or one that failed to open, may be closed. */
struct fault_sampler {
    const struct plan *plan;
    const struct fault_filter *filter;
    struct fault_candidate_list candidates[FAULT_TARGET_COUNT];
};

/* Fails if the filter admits no tensor for an enabled target, or names a bit that the plan's precision lacks. */
[[nodiscard]] bool fault_sampler_open(struct fault_sampler *sampler, const struct plan *plan,
                                      const struct fault_filter *filter, struct error *err);
void fault_sampler_close(struct fault_sampler *sampler);

/* Returns fault number `fault_index` of the sequence that `seed` selects, and sets `input_index` to the input, below
 * `input_count`, on which to run it. Consecutive indices cycle through the enabled kinds and then the enabled targets,
 * so each combination gets an equal number. The result does not depend on the plan's hardening, so that hardenings are
 * compared on identical faults. */
struct fault fault_sampler_generate_fault(const struct fault_sampler *sampler, uint64_t seed, size_t fault_index,
                                          int input_count, int *input_index);
