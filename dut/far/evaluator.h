/* A model on the CPU with labelled inputs, for measuring gradients and accuracy while its weights are modified.
 *
 * The inputs are shuffled and split in two. The "pool" supplies the samples from which gradients are computed. The
 * "held-out" inputs only measure accuracy, so that a search is not judged on the inputs that guided it. If the inputs
 * have no true labels, the unmodified model's predictions serve as labels, and accuracy means agreement with it.
 * Not thread-safe. */
#pragma once

#include "dut/far/gradient.h"
#include "dut/workload/job.h"

constexpr int EVALUATOR_MAX_BATCH_SIZE = 64;

struct evaluator_options {
    struct job_options job;
    int64_t sample_count;   /* for each gradient; limited to the size of the pool */
    int64_t held_out_count; /* limited to half of the inputs */
    bool ignores_true_labels;
};

#define EVALUATOR_DEFAULTS .job = {JOB_DEFAULTS}, .held_out_count = 512

#define EVALUATOR_CLI_OPTIONS(options)                                                                                 \
    JOB_MODEL_OPTIONS((options).job),                                                                                  \
        CLI_INTEGER("samples", &(options).sample_count, 1, INPUTS_MAX_COUNT,                                           \
                    "number of inputs for each gradient computation (default 128 for far, 64 for stress)"),            \
        CLI_INTEGER("held-out", &(options).held_out_count, 1, INPUTS_MAX_COUNT,                                        \
                    "number of inputs reserved for measuring accuracy, at most half of all (default 512)"),            \
        CLI_FLAG("own-labels", &(options).ignores_true_labels,                                                         \
                 "use the unhardened model's predictions as labels, even if the inputs have labels")

/* The labels and the split of the inputs. */
struct input_split {
    int *labels; /* by input index; without true labels, -1 until evaluator_prepare_labels */
    bool has_true_labels;
    int *held_out, held_out_count; /* input indices; `held_out` starts the one allocation that holds both lists */
    int *pool, pool_count;
    int sample_count;
};

/* Must not be moved once it is open. A zeroed evaluator, or one that failed to open, may be closed. */
struct evaluator {
    struct job job;
    struct gradients gradients;
    struct input_split *split; /* owned by a plain model's evaluator, and shared with a rewired model's */
    bool owns_split;
    int next_pool_position;
    int batch_labels[EVALUATOR_MAX_BATCH_SIZE]; /* of the inputs of the last forward pass */
};

/* Opens the unhardened model, and splits the inputs. */
[[nodiscard]] bool evaluator_open_plain(struct evaluator *evaluator, const struct evaluator_options *options,
                                        struct error *err);
/* Opens the model with the rewiring that the options name. It shares the split of `plain`, which must outlive it. */
[[nodiscard]] bool evaluator_open_rewired(struct evaluator *evaluator, const struct evaluator_options *options,
                                          const struct evaluator *plain, struct error *err);
void evaluator_close(struct evaluator *evaluator);

/* Limits the pool to `max_pool_count` inputs. Then, if there are no true labels, predicts those of the pool and of the
 * held-out inputs. Call it once, on the plain model's evaluator, before any weight is modified. */
[[nodiscard]] bool evaluator_prepare_labels(struct evaluator *evaluator, int max_pool_count, struct error *err);
/* Runs a forward pass over at most one batch of inputs, and sets `batch_labels`. Returns the logits, which are valid
 * until the next pass, or nullptr if an input cannot be read. */
[[nodiscard]] const float *evaluator_run_batch(struct evaluator *evaluator, const int *input_indices, int count,
                                               struct error *err);
/* Sets each layer's gradient to that of the mean loss over the next `sample_count` inputs of the pool, which is used
 * cyclically. `sample_indices` receives the indices of those inputs. */
[[nodiscard]] bool evaluator_compute_gradients(struct evaluator *evaluator, int *sample_indices,
                                               const char *progress_label, struct error *err);
/* Measures the fraction of held-out inputs whose top class equals their label. */
[[nodiscard]] bool evaluator_measure_accuracy(struct evaluator *evaluator, double *accuracy, const char *progress_label,
                                              struct error *err);

static inline const char *evaluator_get_layer_name(const struct evaluator *evaluator, size_t layer_index)
{
    return plan_get_op_name(&evaluator->job.plan, evaluator->gradients.layers[layer_index].op_index);
}

static inline int evaluator_get_class_count(const struct evaluator *evaluator)
{
    return tensor_get_dim(plan_get_output(&evaluator->job.plan), -1);
}

/* Returns what evaluator_measure_accuracy measures, for messages. */
static inline const char *evaluator_get_accuracy_name(const struct evaluator *evaluator)
{
    return evaluator->split->has_true_labels ? "accuracy" : "agreement with the unhardened model";
}
