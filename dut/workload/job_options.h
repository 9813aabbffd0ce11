/* The command-line options that select a model, its variant, its inputs and a device. */
#pragma once

#include "dut/workload/inputs.h"

/* An option that is not given is 0, nullptr or JOB_UNSET. If the model is a bundle, the bundle then supplies it.
 * Everything is borrowed. */
struct job_options {
    const char *model;  /* A Hugging Face name, a directory or a bundle. */
    const char *device; /* "cpu" or "cuda". */
    struct input_options inputs;
    int64_t seed, thread_count, batch_size;
    int precision; /* An enum precision. */
    int kernel;    /* An enum kernel_kind. */
    int64_t block_index, guarded_count;
    const char *gemm_size, *hardening, *profile_path, *bounds, *rewiring_path;
    bool random_weights;

    /* Commands set these; they have no option. */
    bool streams_inputs;                /* Only one batch is in memory at a time, so the total size is not limited. */
    bool keeps_all_results;             /* Sets the plan's `keeps_activations`. */
    int64_t default_random_input_count; /* Applies if no input is specified and the model is not a bundle. */
    const double *known_range;          /* A {low, high} that widens the profiled range of MaxiMals, or nullptr. */
};

/* For the options whose value may be 0. */
constexpr int JOB_UNSET = -1;
#define JOB_DEFAULTS .precision = JOB_UNSET, .kernel = JOB_UNSET, .block_index = JOB_UNSET, .guarded_count = JOB_UNSET

/* Each macro expands to entries of a cli_option array, which store into the job_options `options`. */

#define JOB_MODEL_OPTIONS(options)                                                                                     \
    CLI_TEXT("model", "M", &(options).model, "a Hugging Face name, a model directory or a bundle"),                    \
        CLI_FLAG("random-weights", &(options).random_weights,                                                          \
                 "use seeded random weights; M may then be a timm architecture"),                                      \
        CLI_TEXT("input", "FILE", &(options).inputs.tensor_file,                                                       \
                 "use the tensor `input` of a safetensors file instead of images"),                                    \
        CLI_INTEGER("random-inputs", &(options).inputs.random_count, 1, INPUTS_MAX_COUNT,                              \
                    "use N seeded random inputs instead of images"),                                                   \
        CLI_INTEGER("seed", &(options).seed, 0, 1e15, "the seed of all random values (default 0)"),                    \
        CLI_INTEGER("threads", &(options).thread_count, 1, 32, "CPU threads (default: one for each core)")

#define JOB_DEVICE_OPTIONS(options)                                                                                    \
    CLI_TEXT("device", "NAME", &(options).device, "cpu or cuda"),                                                      \
        CLI_CHOICE("precision", &(options).precision, precision_names,                                                 \
                   "fp32 (the default); on a GPU also tf32, fp16 or bf16")

#define JOB_BATCH_OPTION(options)                                                                                      \
    CLI_INTEGER("batch", &(options).batch_size, 1, 256, "inputs in each inference (default 1)")

#define JOB_HARDENING_OPTIONS(options)                                                                                 \
    CLI_TEXT("profile", "FILE", &(options).profile_path,                                                               \
             "value ranges for MaxiMals, from `beamrig-dut profile` (default: profile these inputs)"),                 \
        CLI_TEXT("bounds", "LOW,HIGH", &(options).bounds, "clamp bounds for --harden maximals, instead of a profile"), \
        CLI_TEXT("far", "FILE", &(options).rewiring_path, "the rewiring file, from `beamrig-dut far`")

#define JOB_CLI_OPTIONS(options)                                                                                       \
    JOB_MODEL_OPTIONS(options), JOB_DEVICE_OPTIONS(options), JOB_BATCH_OPTION(options),                                \
        CLI_CHOICE("kernel", &(options).kernel, kernel_names,                                                          \
                   "run only the model's mlp, attention, block or layernorm; or gemm, without --model"),               \
        CLI_INTEGER("block", &(options).block_index, 0, 1000,                                                          \
                    "index of the block that has the kernel, counted over all stages (default 0)"),                    \
        CLI_TEXT("size", "MxNxK", &(options).gemm_size,                                                                \
                 "rows, columns and depth of --kernel gemm, or one number for all (default 1024)"),                    \
        CLI_TEXT("harden", "NAMES", &(options).hardening,                                                              \
                 "maximals, maximals-tight, far, or a combination such as maximals+far"),                              \
        JOB_HARDENING_OPTIONS(options),                                                                                \
        CLI_INTEGER("guard", &(options).guarded_count, 0, 1e9,                                                         \
                    "check and repair the N top-ranked weights of the --far file in each iteration")
