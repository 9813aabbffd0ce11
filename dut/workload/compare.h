/* Describes how a wrong output differs from the golden one. The functions have no state. */
#pragma once

#include "common/protocol/records.h"
#include "dut/engine/plan.h"

constexpr int COMPARE_MAX_LISTED_VALUES = 65536;

/* Returns the index of the largest logit, the first in a tie; or -1 if any logit is NaN. */
int compare_find_top1(const float *logits, int class_count);

/* One element of the payload of a kernel's SDC. This layout is stored in the database. */
struct wrong_value {
    uint32_t index; /* Into the flattened output. */
    float value;
};

struct output_difference {
    /* Critical if the top-1 class of any input has changed. Unknown for a kernel, which has no classes. */
    enum sdc_severity severity;
    bool has_nan;
    int listed_count; /* The number of elements written to `listed_values`. */
    json_t *details;  /* The SDC details of docs/database.md. The caller releases them. */
};

/* Compares one batch of the plan's output, in its dtype, with the golden one. `first_input_index` is the index of the
 * batch's first input in the bundle. `listed_values`, unless it is nullptr, receives the first
 * COMPARE_MAX_LISTED_VALUES wrong values. */
[[nodiscard]] struct output_difference compare_outputs(const struct plan *plan, const void *output, const void *golden,
                                                       int first_input_index, struct wrong_value *listed_values);
