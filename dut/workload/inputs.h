/* The inputs of a job: image files, a stored tensor, or seeded random values. They are read on demand. */
#pragma once

#include "common/cli/cli.h"
#include "dut/images/preprocess.h"
#include "dut/workload/bundle.h"

constexpr int INPUTS_MAX_COUNT = 50000;

/* At most one source may be given. If none is, the inputs are those of the bundle. */
struct input_options {
    struct cli_operands images; /* Files and directories. */
    const char *tensor_file;    /* A safetensors file with a tensor named `input`. */
    int64_t random_count;
};

static inline bool inputs_are_specified(const struct input_options *options)
{
    return options->images.count || options->tensor_file || options->random_count;
}

/* It owns its members. A zeroed one may be closed. */
struct inputs {
    int count;
    size_t values_per_input;
    json_t *names; /* The paths of the images, also if a bundle was made from them; otherwise nullptr. */

    /* The source is `files` if there are any, or else `stored` if it has bytes, or else `seed`. */
    struct file_list files;
    struct preprocess_config preprocess;
    struct safetensors file; /* Holds `stored`, unless the bundle does. */
    struct stored_tensor stored;
    uint64_t seed;
};

/* `input_tensor` is the plan's input, whose shape they must have. `source` must outlive them. The caller calls
 * inputs_close, also after a failure. */
[[nodiscard]] bool inputs_open(struct inputs *inputs, const struct input_options *options, const struct bundle *source,
                               const struct tensor *input_tensor, uint64_t seed, struct error *err);
void inputs_close(struct inputs *inputs);
/* Reads `count` inputs into `values`, starting at `first_index` and wrapping around after the last. */
[[nodiscard]] bool inputs_read(const struct inputs *inputs, int first_index, int count, float *values,
                               struct error *err);
