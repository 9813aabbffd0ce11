/* Applies one simulated fault to a tensor of a running engine, on any backend. Call these functions on the thread that
 * runs the engine. */
#pragma once

#include "dut/engine/engine.h"

enum fault_target : uint8_t {
    FAULT_IN_ACTIVATIONS, /* an operation's result before its epilogue (activation function, residual and clamps) */
    FAULT_IN_MEMORY,      /* an operation's finished result, before the next operation reads it */
    FAULT_IN_WEIGHTS,
};
constexpr int FAULT_TARGET_COUNT = FAULT_IN_WEIGHTS + 1;

enum fault_kind : uint8_t {
    FAULT_BIT,   /* flips one bit of one element */
    FAULT_BITS,  /* flips 2 to 4 adjacent bits of one element */
    FAULT_ROW,   /* flips the same bit in every element of a row */
    FAULT_NAN,   /* overwrites one element with NaN */
    FAULT_LARGE, /* overwrites one element with a value of large magnitude */
};
constexpr int FAULT_KIND_COUNT = FAULT_LARGE + 1;

/* The spellings in options and JSON, indexed by the enums. Each list ends with nullptr. */
extern const char *const fault_target_names[];
extern const char *const fault_kind_names[];

struct fault {
    enum fault_target target;
    enum fault_kind kind; /* for reports only; `bit_mask` and `value` define the effect */
    size_t op_index;      /* the operation that computes the tensor or, for a weight, first reads it */
    tensor_id tensor;
    size_t index, count; /* the range of elements that change */
    uint32_t bit_mask;   /* XORed into each of those elements; if it is 0, the first is overwritten with `value` */
    float value;
};

/* Modifies the tensor in the device's memory. Unless `original_bits` is nullptr, it receives the previous encoding of
 * the first element, for fault_undo. */
[[nodiscard]] bool fault_apply(struct engine *engine, const struct fault *fault, uint32_t *original_bits,
                               struct error *err);
/* Restores what fault_apply changed. */
[[nodiscard]] bool fault_undo(struct engine *engine, const struct fault *fault, uint32_t original_bits,
                              struct error *err);
/* Runs the operation `fault->op_index`, and applies the fault at the point that its target specifies. A fault in a
 * weight persists until fault_undo. */
[[nodiscard]] bool fault_run_op(struct engine *engine, const struct fault *fault, uint32_t *original_bits,
                                struct error *err);
