#include "dut/workload/inputs.h"

#include "common/base/random.h"
#include "dut/images/image.h"

/* Sets the number of inputs, which must be from 1 to INPUTS_MAX_COUNT. */
static bool set_count(struct inputs *inputs, size_t count, struct error *err)
{
    if (count < 1 || count > INPUTS_MAX_COUNT)
        return fail(err, "the number of images or input tensors is %zu; expected 1 to %d", count, INPUTS_MAX_COUNT);
    inputs->count = (int)count;
    return true;
}

static bool list_images(struct file_list *files, struct cli_operands paths, struct error *err)
{
    for (int i = 0; i < paths.count; i++) {
        size_t previous_count = files->count;
        if (!file_list_add(files, paths.values[i], image_has_known_suffix, err))
            return false;
        if (files->count == previous_count)
            return fail(err, "%s: the directory holds no .jpg, .jpeg or .png file", paths.values[i]);
    }
    return true;
}

static bool open_images(struct inputs *inputs, struct cli_operands paths, const struct model *model,
                        const struct tensor *input_tensor, struct error *err)
{
    /* An image input has the shape (batch, 3, height, width). */
    if (input_tensor->shape.rank != 4 || tensor_get_dim(input_tensor, 1) != 3)
        return fail(err, "model %s does not take RGB images; use --input or --random-inputs", model->name);
    if (!preprocess_parse_config(&inputs->preprocess, model->config, model->preprocessor_config,
                                 tensor_get_dim(input_tensor, 2), tensor_get_dim(input_tensor, 3), err))
        return fail_with_context(err, "%s", model->name);
    if (!list_images(&inputs->files, paths, err))
        return false;
    inputs->names = json_array();
    for (size_t i = 0; i < inputs->files.count; i++)
        json_array_append_new(inputs->names, json_from_text(inputs->files.paths[i]));
    return set_count(inputs, inputs->files.count, err);
}

/* Uses the tensor `input` of `file` as the inputs. It must have the plan's input `shape`, except that its first axis
 * may have any size. */
static bool open_tensor(struct inputs *inputs, const struct safetensors *file, struct shape shape, struct error *err)
{
    if (!safetensors_find_tensor(file, "input", &inputs->stored, err))
        return false;
    shape.dims[0] = inputs->stored.shape.rank == shape.rank ? inputs->stored.shape.dims[0] : 1;
    return safetensors_require_tensor(file, "input", shape, false, &inputs->stored, err) &&
           set_count(inputs, shape.dims[0], err);
}

bool inputs_open(struct inputs *inputs, const struct input_options *options, const struct bundle *source,
                 const struct tensor *input_tensor, uint64_t seed, struct error *err)
{
    *inputs = (struct inputs){.values_per_input = input_tensor->element_count / tensor_get_dim(input_tensor, 0),
                              .seed = seed};
    int source_count = (options->images.count > 0) + (options->tensor_file != nullptr) + (options->random_count > 0);
    if (source_count > 1)
        return fail(err, "use only one of image paths, --input and --random-inputs");
    if (options->images.count)
        return open_images(inputs, options->images, &source->model, input_tensor, err);
    if (options->random_count)
        return set_count(inputs, options->random_count, err);
    if (options->tensor_file)
        return safetensors_open(&inputs->file, options->tensor_file, err) &&
               open_tensor(inputs, &inputs->file, input_tensor->shape, err);
    inputs->names = json_incref(source->input_names);
    return open_tensor(inputs, &source->model.weights, input_tensor->shape, err);
}

void inputs_close(struct inputs *inputs)
{
    json_decref(inputs->names);
    file_list_free(&inputs->files);
    safetensors_close(&inputs->file);
}

/* Generates values that are uniform in [-1, 1), and depend only on the seed and the index. */
static void generate_input(const struct inputs *inputs, size_t index, float *values)
{
    uint64_t state = random_skip(inputs->seed, index * inputs->values_per_input);
    for (size_t i = 0; i < inputs->values_per_input; i++)
        values[i] = (float)(2 * random_next_uniform(&state) - 1);
}

static bool read_input(const struct inputs *inputs, size_t index, float *values, struct error *err)
{
    if (inputs->files.count)
        return preprocess_load_image(&inputs->preprocess, inputs->files.paths[index], values, err);
    if (inputs->stored.bytes)
        safetensors_read_values(&inputs->stored, index * inputs->values_per_input, inputs->values_per_input, values);
    else
        generate_input(inputs, index, values);
    return true;
}

bool inputs_read(const struct inputs *inputs, int first_index, int count, float *values, struct error *err)
{
    for (int i = 0; i < count; i++)
        if (!read_input(inputs, (first_index + i) % inputs->count, values + i * inputs->values_per_input, err))
            return false;
    return true;
}
