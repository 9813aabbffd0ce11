#include "dut/workload/job_source.h"

#include "common/base/memory.h"

#include <xxhash.h>

static bool open_bundle(struct bundle *source, const struct job_options *options, struct error *err)
{
    if (options->random_weights)
        return fail(err, "--random-weights cannot replace the weights of the bundle %s; omit the option",
                    options->model);
    return bundle_open(source, options->model, err) ||
           fail_with_context(err, "--model must be a model directory or a bundle");
}

/* Opens a Hugging Face model or a model directory, and checks that it has exactly the weights that its config implies.
 */
static bool open_checkpoint(struct model *model, const struct job_options *options, struct error *err)
{
    if (!inputs_are_specified(&options->inputs) && !options->default_random_input_count)
        return fail(err, "no inputs: pass image files or a directory of them, or use --input or --random-inputs");
    if (!model_open(model, options->model, options->random_weights, options->seed, err))
        return false;
    struct plan whole_plan = {};
    bool ok = model_build_plan(model, 1, PRECISION_FP32, &whole_plan, err) &&
              model_check_weights(model, &whole_plan, true, err);
    plan_free(&whole_plan);
    return ok;
}

/* Opens into `source` what the options name: a synthetic GEMM, a bundle file or a model checkpoint. */
static bool open_model(struct bundle *source, const struct job_options *options, struct error *err)
{
    if (options->kernel == KERNEL_GEMM && !options->model)
        return model_open_gemm(&source->model, options->gemm_size ? options->gemm_size : "1024", options->seed, err);
    if (options->gemm_size)
        return fail(err, "--size %s requires --kernel gemm and no --model", options->gemm_size);
    if (!options->model)
        return fail(err, "--model is required: set it to a model, such as google/vit-base-patch16-224");
    if (path_exists(options->model) && !path_is_directory(options->model))
        return open_bundle(source, options, err);
    return open_checkpoint(&source->model, options, err);
}

/* Hashes the fp32 values of all checkpoint weights. Returns a new string of 16 hexadecimal digits, or nullptr if the
 * model has no valid plan. */
static char *compute_weights_hash(const struct model *model)
{
    struct plan plan = {};
    char *text = nullptr;
    if (model_build_plan(model, 1, PRECISION_FP32, &plan, &(struct error){})) {
        XXH3_state_t *hash = XXH3_createState();
        XXH3_128bits_reset(hash);
        for (tensor_id id = 0; (size_t)id < plan.tensor_count; id++) {
            if (plan.tensors[id].origin != TENSOR_CHECKPOINT)
                continue;
            float *values = model_read_weight(model, &plan, id);
            XXH3_128bits_update(hash, values, plan.tensors[id].element_count * sizeof *values);
            free(values);
        }
        text = text_format("%016llx", (unsigned long long)XXH3_128bits_digest(hash).high64);
        XXH3_freeState(hash);
    }
    plan_free(&plan);
    return text;
}

const char *job_source_get_weights_hash(struct bundle *source)
{
    if (!source->weights_hash)
        source->weights_hash = compute_weights_hash(&source->model);
    return source->weights_hash;
}

/* Applies --precision, --kernel and --block to `variant`; an option that is JOB_UNSET keeps the variant's value. A
 * bundle contains only what its own variant needs, which limits what it can be converted to. */
static bool apply_precision_and_kernel(struct model_variant *variant, const struct job_options *options,
                                       struct error *err)
{
    enum precision precision =
        options->precision == JOB_UNSET ? variant->precision : (enum precision)options->precision;
    enum kernel_kind kernel = options->kernel == JOB_UNSET ? variant->kernel : (enum kernel_kind)options->kernel;
    int block_index = options->block_index == JOB_UNSET ? variant->block_index : (int)options->block_index;

    if (precision_get_dtype(variant->precision) != DTYPE_F32 && precision != variant->precision)
        return fail(err,
                    "the bundle %s holds weights rounded to %s; for --precision %s, set --model to the original model",
                    options->model, precision_names[variant->precision], precision_names[precision]);
    if (variant->kernel != KERNEL_NONE && (kernel != variant->kernel || block_index != variant->block_index))
        return fail(
            err,
            "the bundle %s holds one kernel, %s; for another --kernel or --block, set --model to the original model",
            options->model, kernel_names[variant->kernel]);
    if (kernel == KERNEL_GEMM && variant->kernel == KERNEL_NONE && options->model)
        return fail(err, "--kernel gemm takes --size and no --model");
    if (options->block_index != JOB_UNSET && (kernel == KERNEL_NONE || kernel == KERNEL_GEMM))
        return fail(err, "--block requires --kernel mlp, attention, block or layernorm");
    variant->precision = precision;
    variant->kernel = kernel;
    variant->block_index = block_index;
    variant->keeps_all_results = options->keeps_all_results;
    return true;
}

/* Reads the Forget and Rewire result at `path` (--far) into `source`, which is the model or bundle that --model names.
 * The file records the hash of the weights that it was computed for; this fails if the model's weights have another. */
static bool load_rewiring(struct bundle *source, const char *path, struct error *err)
{
    struct rewiring *rewiring = &source->variant.rewiring;
    rewiring_close(rewiring);
    if (!rewiring_read_file(rewiring, path, err))
        return false;
    if (text_equals(rewiring->weights_hash, job_source_get_weights_hash(source)))
        return true;
    return fail(err,
                "--far %s: the rewiring was computed for different weights, those of the model '%s'; run `beamrig-dut "
                "far` on this model",
                path, rewiring->model_name ? rewiring->model_name : "unknown");
}

/* Validates --harden far, --guard and --far, and applies them to the variant of `source`, the opened --model.
 * `is_source_rewired` is true if that is a bundle whose stored weights already have a rewiring applied. */
static bool apply_rewiring_options(struct bundle *source, const struct job_options *options, bool is_source_rewired,
                                   struct error *err)
{
    struct rewiring *rewiring = &source->variant.rewiring;
    const bool is_applied = rewiring->is_applied;
    const size_t guarded_count =
        options->guarded_count == JOB_UNSET ? rewiring->guarded_count : (size_t)options->guarded_count;
    if (is_source_rewired && (!is_applied || options->rewiring_path))
        return fail(err,
                    "the rewired bundle %s has forgotten some weights: Forget and Rewire has set them to zero; to "
                    "change its rewiring, set --model to the original model",
                    options->model);
    if (!is_applied && !guarded_count && options->rewiring_path)
        return fail(err, "--far requires --harden far or --guard");
    if ((is_applied || guarded_count) && source->variant.kernel != KERNEL_NONE)
        return fail(err, "--harden far and --guard apply to whole models, not to --kernel %s",
                    kernel_names[source->variant.kernel]);

    bool needs_rewiring_file = (is_applied && !is_source_rewired) || (guarded_count && !rewiring->description);
    if (needs_rewiring_file && !options->rewiring_path)
        return fail(err, "--harden far and --guard require --far FILE; create the file with `beamrig-dut far`");
    if (options->rewiring_path && !load_rewiring(source, options->rewiring_path, err))
        return false;
    rewiring->is_applied = is_applied;
    rewiring->guarded_count = guarded_count;
    return true;
}

/* Validates and applies --profile and --bounds. `source_clamp_mode` is the mode that the --model had before --harden. A
 * bundle's bounds are kept, unless the mode has changed or one of the two options is present. */
static bool apply_bounds_options(struct model_variant *variant, const struct job_options *options,
                                 enum clamp_mode source_clamp_mode, struct error *err)
{
    if (options->profile_path && options->bounds)
        return fail(err, "--profile and --bounds are mutually exclusive; use only one of them");
    if (options->profile_path && variant->clamp_mode == CLAMP_MODE_NONE)
        return fail(err, "--profile requires --harden maximals or maximals-tight");
    if (options->bounds && variant->clamp_mode != CLAMP_MODE_PAPER)
        return fail(err, "--bounds requires --harden maximals");
    if (variant->clamp_mode == source_clamp_mode && !options->profile_path && !options->bounds)
        return true;

    json_decref(variant->bounds);
    json_decref(variant->bounds_source);
    variant->bounds = nullptr;
    variant->bounds_source = nullptr;
    if (!options->bounds)
        return true;
    variant->bounds = clamps_parse_bounds(options->bounds, err);
    variant->bounds_source = json_from_text("--bounds");
    return variant->bounds != nullptr;
}

bool job_source_open(struct bundle *source, const struct job_options *options, struct error *err)
{
    struct model_variant *variant = &source->variant;
    if (!open_model(source, options, err) || !apply_precision_and_kernel(variant, options, err))
        return false;
    const enum clamp_mode source_clamp_mode = variant->clamp_mode;
    const bool is_source_rewired = variant->rewiring.is_applied;
    if (options->hardening && !model_variant_parse_hardening(variant, options->hardening, err))
        return false;
    return apply_rewiring_options(source, options, is_source_rewired, err) &&
           apply_bounds_options(variant, options, source_clamp_mode, err);
}
