/* A job is a model variant and its inputs, loaded on a device. Every command that takes --model starts from one. A job
 * is used from one thread. */
#pragma once

#include "dut/harden/profile.h"
#include "dut/workload/job_options.h"

/* It owns its members. It must not be moved once it is open, because its engine points to its plan. */
struct job {
    struct bundle source; /* If the model is not a bundle, it has no manifest. */
    struct inputs inputs;
    struct plan plan;
    struct engine engine;
    bool streams_inputs;
    int batch_count;     /* The last batch is filled by wrapping around to the first inputs. */
    float *input_values; /* Of every batch; or only of the latest, if `streams_inputs`. */
};

/* Prepares the job for inference. The caller calls job_close, also after a failure. */
[[nodiscard]] bool job_open(struct job *job, const struct job_options *options, struct error *err);
/* The first step of job_open alone: sets `source` of a zeroed job, without any bounds that need a profile. */
[[nodiscard]] bool job_open_source(struct job *job, const struct job_options *options, struct error *err);
void job_close(struct job *job);

/* Returns the hash of the whole original model's weights, whatever the variant. The job owns the string. */
const char *job_get_weights_hash(struct job *job);

/* Makes sure that a batch is in the engine's inputs arena, and stores its index there in `engine_batch_index`. */
[[nodiscard]] bool job_stage_batch(struct job *job, int batch_index, int *engine_batch_index, struct error *err);
/* Runs one batch, and converts its output to fp32. */
[[nodiscard]] bool job_infer_batch(struct job *job, int batch_index, float *output, struct error *err);
/* Runs every batch. Returns the outputs, which the caller frees, or nullptr on failure. */
[[nodiscard]] float *job_infer_all(struct job *job, struct error *err);
/* Measures the range of every clamp site over all batches. The caller calls profile_free, also after a failure. */
[[nodiscard]] bool job_measure_profile(struct job *job, struct profile *profile, struct error *err);
/* Fails if a clamp changed a value in the last inference, which had no fault. The error states the range that is
 * needed. */
[[nodiscard]] bool job_check_bounds(struct job *job, struct error *err);

/* Opens a CPU engine with an fp32 plan, and loads the job's weights and inputs into it, rounded as the job has them.
 * The caller passes both zeroed, and releases both, also after a failure. */
[[nodiscard]] bool job_open_reference(const struct job *job, struct plan *plan, struct engine *engine,
                                      struct error *err);
