/* Runs fault injection trials: each trial is one inference with one fault, whose output is compared with the fault-free
 * output for the same input. Not thread-safe. */
#pragma once

#include "common/base/string_pool.h"
#include "dut/inject/fault_sampler.h"
#include "dut/workload/job.h"

enum trial_outcome : uint8_t {
    TRIAL_OUTCOME_MASKED,    /* the output is identical, bit for bit */
    TRIAL_OUTCOME_TOLERABLE, /* the output differs, but the top class is the same */
    TRIAL_OUTCOME_CRITICAL,  /* the top class differs, or the output contains NaN */
};
constexpr int TRIAL_OUTCOME_COUNT = TRIAL_OUTCOME_CRITICAL + 1;

/* A trial stays valid after its job is closed. */
struct trial {
    struct fault fault;
    int input_index;
    int block_index;                       /* of the fault's operation; -1 outside the blocks */
    const char *module_name, *tensor_name; /* owned by the trials' `names` */
    enum trial_outcome outcome;
    int64_t clamped_count; /* of values that clamps changed */
};

/* All the trials of one hardening, in the order of their fault indices. Owns its members. A zeroed struct may be
 * closed. */
struct trials {
    struct text_line hardening_name;
    struct trial *items;
    size_t count;
    struct string_pool names;
    int class_count;
    float *logits; /* shape (count, class_count); nullptr unless `keeps_logits` */
};

struct trial_options {
    const struct fault_filter *filter;
    size_t count;
    uint64_t seed;
    bool keeps_logits;
};

/* Generates the faults and runs them on `job`, whose batch size must be 1. Leaves the weights as they were. The caller
 * calls trials_close, also after a failure. */
[[nodiscard]] bool trials_run(struct trials *trials, struct job *job, const struct trial_options *options,
                              struct error *err);
void trials_close(struct trials *trials);
