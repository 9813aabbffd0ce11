/* `beamrig-dut infer`: runs a model once on each input, and prints the top classes or saves the outputs. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "dut/commands/commands.h"
#include "dut/workload/job.h"

#include <math.h>

struct prediction {
    int class_index;
    float logit;
    double probability;
};

/* Writes `output`, and also `input` if the user does not have that tensor: it came from images, or is a kernel's. */
static bool save_tensors(const char *path, const struct job *job, const float *outputs, struct error *err)
{
    struct shape input_shape = plan_get_input(&job->plan)->shape;
    struct shape output_shape = plan_get_output(&job->plan)->shape;
    input_shape.dims[0] = output_shape.dims[0] = job->inputs.count;
    struct safetensors_list list = {};
    safetensors_list_add(&list, outputs, DTYPE_F32, output_shape, "output");
    if (job->inputs.names || job->plan.has_output_checksums)
        safetensors_list_add(&list, job->input_values, DTYPE_F32, input_shape, "input");
    return safetensors_list_save(&list, nullptr, path, err);
}

static int compare_by_decreasing_logit(const void *a, const void *b)
{
    const struct prediction *left = a, *right = b;
    const int order = COMPARE(right->logit, left->logit);
    return order ? order : COMPARE(left->class_index, right->class_index);
}

/* Returns all classes with their softmax probabilities, the most probable first. The caller frees them. */
static struct prediction *rank_classes(const float *logits, int class_count)
{
    struct prediction *predictions = memory_allocate_zeroed(class_count, sizeof *predictions);
    for (int i = 0; i < class_count; i++)
        predictions[i] = (struct prediction){.class_index = i, .logit = logits[i]};
    qsort(predictions, class_count, sizeof *predictions, compare_by_decreasing_logit);

    const double max_logit = predictions[0].logit;
    double exp_sum = 0;
    for (int i = 0; i < class_count; i++)
        exp_sum += exp(logits[i] - max_logit);
    for (int i = 0; i < class_count; i++)
        predictions[i].probability = exp(predictions[i].logit - max_logit) / exp_sum;
    return predictions;
}

/* Returns the image's name, or "input N" for an input that is not an image. The caller frees it. */
static char *format_input_name(const struct inputs *inputs, int input_index)
{
    const char *name = json_string_value(json_array_get(inputs->names, input_index));
    return name ? text_copy(name) : text_format("input %d", input_index);
}

static json_t *format_predictions(const struct model *model, const char *input_name,
                                  const struct prediction *predictions, int count)
{
    json_t *top = json_array();
    for (int i = 0; i < count; i++) {
        const struct prediction *prediction = &predictions[i];
        json_array_append_new(
            top, JSON_OBJECT({"class", json_integer(prediction->class_index)},
                             {"label", json_from_text(model_get_class_label(model, prediction->class_index))},
                             {"logit", json_from_finite(prediction->logit)},
                             {"probability", json_from_finite(prediction->probability)}));
    }
    return JSON_OBJECT({"input", json_from_text(input_name)}, {"top", top});
}

static void print_predictions(const struct model *model, const char *input_name, const struct prediction *predictions,
                              int count)
{
    text_write_printable(stdout, input_name);
    for (int i = 0; i < count; i++) {
        const struct prediction *prediction = &predictions[i];
        const char *label = model_get_class_label(model, prediction->class_index);
        const double percent = isfinite(prediction->probability) ? 100 * prediction->probability : NAN;
        printf("\n  %6.2f%%  %5d  ", percent, prediction->class_index);
        text_write_printable(stdout, label ? label : "");
    }
    putchar('\n');
}

/* Prints the `top_count` most probable classes of each input. A kernel has no classes, so its JSON lists no results. */
static void print_results(const struct job *job, const float *outputs, int top_count, bool as_json)
{
    const struct model *model = &job->source.model;
    const int class_count = tensor_get_dim(plan_get_output(&job->plan), -1);
    const int shown_count = MIN(top_count, class_count);
    const int input_count = job->plan.has_output_checksums ? 0 : job->inputs.count;
    if (model->has_random_weights && !as_json)
        puts("The weights are random, not trained, so these predictions are meaningless.");

    json_t *results = json_array();
    for (int i = 0; i < input_count; i++) {
        char *input_name = format_input_name(&job->inputs, i);
        struct prediction *predictions = rank_classes(outputs + (size_t)i * class_count, class_count);
        if (as_json)
            json_array_append_new(results, format_predictions(model, input_name, predictions, shown_count));
        else
            print_predictions(model, input_name, predictions, shown_count);
        free(predictions);
        free(input_name);
    }
    json_auto_t *json = JSON_OBJECT({"model", json_from_text(model->name)},
                                    {"seeded_weights", json_boolean(model->has_random_weights)}, {"results", results});
    if (as_json)
        json_print(json);
}

static bool run_inference(struct job *job, const char *output_path, int top_count, bool as_json, struct error *err)
{
    const bool is_kernel = job->plan.has_output_checksums;
    if (is_kernel && !output_path)
        return fail(err, "a kernel has no classes to print; save its output with --output FILE");
    float *outputs = job_infer_all(job, err);
    const bool ok = outputs && (!output_path || save_tensors(output_path, job, outputs, err));
    if (ok && (as_json || !is_kernel))
        print_results(job, outputs, top_count, as_json);
    free(outputs);
    return ok;
}

bool command_infer(int argc, char **argv, struct error *err)
{
    struct job_options job_options = {JOB_DEFAULTS, .device = "cpu"};
    const char *output_path = nullptr;
    int64_t top_count = 5;
    bool as_json = false;
    const struct cli_option cli_options[] = {
        JOB_CLI_OPTIONS(job_options),
        CLI_TEXT("output", "FILE", &output_path,
                 "safetensors file to write, with the logits as `output` and preprocessed images as `input`"),
        CLI_INTEGER("top", &top_count, 1, 65536, "number of classes to print for each input (default 5)"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "infer --model M (IMAGE... | --input X.safetensors --output Y.safetensors)", cli_options,
              &job_options.inputs.images);

    struct job job;
    const bool ok = job_open(&job, &job_options, err) && run_inference(&job, output_path, (int)top_count, as_json, err);
    job_close(&job);
    return ok;
}
