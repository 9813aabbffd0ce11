#include "dut/far/evaluator.h"

#include "common/base/memory.h"
#include "common/base/random.h"
#include "common/cli/progress_bar.h"
#include "dut/far/labels.h"
#include "dut/workload/compare.h"

#include <assert.h>

/* The backward pass needs every activation of a batch. The batch size is chosen so that they take about this much. */
static constexpr size_t ACTIVATION_BUDGET_BYTES = 512 << 20;

static constexpr int NO_LABEL = -1;

/* Sets the options' batch size, from the size of the model's activations for one input. */
static bool choose_batch_size(struct job_options *options, int64_t sample_count, struct error *err)
{
    struct job job = {};
    const bool ok =
        job_open_source(&job, options, err) && model_build_plan(&job.source.model, 1, PRECISION_FP32, &job.plan, err);
    if (ok) {
        size_t bytes_per_input = 1; /* not 0, because it is a divisor */
        for (size_t op_index = 0; op_index < job.plan.op_count; op_index++)
            bytes_per_input += tensor_get_byte_size(plan_get_result(&job.plan, op_index));
        const int64_t affordable_count = (int64_t)howmany(ACTIVATION_BUDGET_BYTES, bytes_per_input);
        options->batch_size = MIN(MIN(EVALUATOR_MAX_BATCH_SIZE, sample_count), affordable_count);
    }
    job_close(&job);
    return ok;
}

/* Opens the job and the gradients. The model is rewired if `rewiring_path` is not nullptr. */
static bool open_model(struct evaluator *evaluator, const struct evaluator_options *options, const char *rewiring_path,
                       struct error *err)
{
    struct job_options job_options = options->job;
    job_options.device = "cpu";
    job_options.precision = PRECISION_FP32;
    job_options.streams_inputs = true;
    job_options.keeps_all_results = true;
    job_options.guarded_count = 0;
    job_options.hardening = rewiring_path ? "far" : "none";
    job_options.rewiring_path = rewiring_path;
    return choose_batch_size(&job_options, options->sample_count, err) &&
           job_open(&evaluator->job, &job_options, err) &&
           gradient_open(&evaluator->gradients, &evaluator->job.engine, err);
}

/* Returns a random permutation of 0 to count - 1, by the inside-out Fisher-Yates shuffle. The caller frees it. */
static int *create_permutation(int count, uint64_t random_state)
{
    int *permutation = memory_allocate_zeroed(count, sizeof *permutation);
    for (int i = 0; i < count; i++) {
        const int other = (int)(random_next_uniform(&random_state) * (i + 1));
        permutation[i] = permutation[other];
        permutation[other] = i;
    }
    return permutation;
}

static bool split_inputs(struct input_split *split, const struct job *job, const struct evaluator_options *options,
                         struct error *err)
{
    const int input_count = job->inputs.count;
    if (input_count < 2)
        return fail(err, "at least 2 inputs are required, because some are held out to measure accuracy; got %d",
                    input_count);
    split->labels = memory_allocate_zeroed(input_count, sizeof *split->labels);
    for (int i = 0; i < input_count; i++)
        split->labels[i] = NO_LABEL;
    if (!options->ignores_true_labels && !labels_read_classes(job, split->labels, &split->has_true_labels, err))
        return false;

    /* The complement makes this random stream differ from others that start from the same seed. */
    split->held_out = create_permutation(input_count, ~(uint64_t)options->job.seed);
    split->held_out_count = (int)MIN(options->held_out_count, input_count / 2);
    split->pool = split->held_out + split->held_out_count;
    split->pool_count = input_count - split->held_out_count;
    split->sample_count = (int)MIN(options->sample_count, split->pool_count);
    return true;
}

bool evaluator_open_plain(struct evaluator *evaluator, const struct evaluator_options *options, struct error *err)
{
    *evaluator = (struct evaluator){.split = NEW(struct input_split), .owns_split = true};
    return open_model(evaluator, options, nullptr, err) &&
           split_inputs(evaluator->split, &evaluator->job, options, err);
}

bool evaluator_open_rewired(struct evaluator *evaluator, const struct evaluator_options *options,
                            const struct evaluator *plain, struct error *err)
{
    assert(options->job.rewiring_path && plain->owns_split);
    *evaluator = (struct evaluator){.split = plain->split};
    return open_model(evaluator, options, options->job.rewiring_path, err);
}

void evaluator_close(struct evaluator *evaluator)
{
    gradient_close(&evaluator->gradients);
    job_close(&evaluator->job);
    if (evaluator->owns_split) {
        free(evaluator->split->labels);
        free(evaluator->split->held_out);
        free(evaluator->split);
    }
}

const float *evaluator_run_batch(struct evaluator *evaluator, const int *input_indices, int count, struct error *err)
{
    struct job *job = &evaluator->job;
    assert(count > 0 && count <= plan_get_batch_size(&job->plan));
    for (int i = 0; i < count; i++) {
        evaluator->batch_labels[i] = evaluator->split->labels[input_indices[i]];
        float *values = job->input_values + i * job->inputs.values_per_input;
        if (!inputs_read(&job->inputs, input_indices[i], 1, values, err))
            return nullptr;
    }
    if (!engine_write_input(&job->engine, 0, job->input_values, err) || !engine_select_batch(&job->engine, 0, err))
        return nullptr;
    return gradient_run_forward(&evaluator->gradients, 0);
}

/* Returns the top class of the input at `batch_position`, or -1 if one of its logits is NaN. */
static int find_top_class(const struct evaluator *evaluator, const float *batch_logits, size_t batch_position)
{
    const int class_count = evaluator_get_class_count(evaluator);
    return compare_find_top1(batch_logits + batch_position * class_count, class_count);
}

/* Sets the label of each listed input to the model's top class. */
static bool predict_labels(struct evaluator *evaluator, const int *input_indices, int input_count, struct error *err)
{
    const int batch_size = plan_get_batch_size(&evaluator->job.plan);
    for (int first = 0; first < input_count; first += batch_size) {
        progress_bar_update("labelling", first, input_count);
        const int count = MIN(batch_size, input_count - first);
        const float *logits = evaluator_run_batch(evaluator, input_indices + first, count, err);
        if (!logits)
            return false;
        for (int i = 0; i < count; i++) {
            const int input_index = input_indices[first + i];
            const int top_class = find_top_class(evaluator, logits, i);
            if (top_class < 0)
                return fail(err, "the output for input %d contains NaN; check the weights and that input", input_index);
            evaluator->split->labels[input_index] = top_class;
        }
    }
    progress_bar_clear();
    return true;
}

bool evaluator_prepare_labels(struct evaluator *evaluator, int max_pool_count, struct error *err)
{
    assert(evaluator->owns_split);
    struct input_split *split = evaluator->split;
    split->pool_count = MIN(split->pool_count, max_pool_count);
    /* The pool follows the held-out inputs in the same array. */
    return split->has_true_labels ||
           predict_labels(evaluator, split->held_out, split->held_out_count + split->pool_count, err);
}

bool evaluator_compute_gradients(struct evaluator *evaluator, int *sample_indices, const char *progress_label,
                                 struct error *err)
{
    const struct input_split *split = evaluator->split;
    for (int i = 0; i < split->sample_count; i++) {
        sample_indices[i] = split->pool[evaluator->next_pool_position];
        evaluator->next_pool_position = (evaluator->next_pool_position + 1) % split->pool_count;
    }

    struct gradients *gradients = &evaluator->gradients;
    const int batch_size = plan_get_batch_size(&evaluator->job.plan);
    gradient_reset_sums(gradients);
    for (int first = 0; first < split->sample_count; first += batch_size) {
        progress_bar_update(progress_label, first, split->sample_count);
        const int count = MIN(batch_size, split->sample_count - first);
        if (!evaluator_run_batch(evaluator, sample_indices + first, count, err))
            return false;
        if (!isfinite(gradient_compute_loss(gradients, evaluator->batch_labels, count)))
            return fail(err,
                        "cannot compute gradients, because the loss is not finite; check the weights and the inputs");
        gradient_run_backward(gradients, evaluator->batch_labels, count);
    }
    progress_bar_clear();

    for (size_t layer_index = 0; layer_index < gradients->layer_count; layer_index++) {
        const struct gradient_layer *layer = &gradients->layers[layer_index];
        for (size_t i = 0; i < layer->weight_count; i++)
            layer->gradient[i] /= (float)split->sample_count;
    }
    return true;
}

bool evaluator_measure_accuracy(struct evaluator *evaluator, double *accuracy, const char *progress_label,
                                struct error *err)
{
    const struct input_split *split = evaluator->split;
    const int batch_size = plan_get_batch_size(&evaluator->job.plan);
    int correct_count = 0;
    for (int first = 0; first < split->held_out_count; first += batch_size) {
        progress_bar_update(progress_label, first, split->held_out_count);
        const int count = MIN(batch_size, split->held_out_count - first);
        const float *logits = evaluator_run_batch(evaluator, split->held_out + first, count, err);
        if (!logits)
            return false;
        for (int i = 0; i < count; i++)
            correct_count += find_top_class(evaluator, logits, i) == evaluator->batch_labels[i];
    }
    progress_bar_clear();
    *accuracy = (double)correct_count / split->held_out_count;
    return true;
}
