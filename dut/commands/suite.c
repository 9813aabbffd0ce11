/* `beamrig-dut suite`: creates the bundles that campaigns/maximals.yaml runs. Each of the MaxiMals paper's five models
 * gets a plain and a hardened bundle, and ViT-L also gets three kernels. */
#include "common/base/memory.h"
#include "dut/commands/commands.h"
#include "dut/workload/backend_loader.h"
#include "dut/workload/golden.h"

/* The checkpoints are those that the paper's authors list. */
static const struct suite_model {
    const char *name;                       /* in --only and in the bundles' file names */
    const char *architecture, *weights_tag; /* the checkpoint is timm/ARCHITECTURE.TAG */
    const char *small_architecture;         /* of the same family, for --small */
    double published_range[2];              /* of the activations, as the authors measured it over ImageNet */
    bool has_kernels;
} suite_models[] = {
    {"vit-l",
     "vit_large_patch14_clip_224",
     "laion2b_ft_in12k_in1k",
     "vit_base_patch32_clip_224",
     {-231.33, 124.65},
     true},
    {"vit-h",
     "vit_huge_patch14_clip_224",
     "laion2b_ft_in12k_in1k",
     "vit_base_patch16_clip_224",
     {-83.43, 90.82},
     false},
    {"eva02", "eva02_large_patch14_448", "mim_in22k_ft_in22k_in1k", "eva02_tiny_patch14_224", {-904.22, 483.67}, false},
    {"swinv2",
     "swinv2_large_window12to16_192to256",
     "ms_in22k_ft_in1k",
     "swinv2_tiny_window8_256",
     {-22.54, 22.75},
     false},
    {"maxvit", "maxvit_large_tf_384", "in21k_ft_in1k", "maxvit_tiny_tf_224", {-66806.85, 35259.45}, false},
};
static constexpr size_t SUITE_MODEL_COUNT = COUNT_OF(suite_models);

struct suite {
    struct job_options job_options; /* the ones that all bundles share */
    const char *output_directory;
    const char *models_directory;   /* nullptr to download the models */
    struct cli_list selected_names; /* empty selects all models */
    bool uses_small_models, as_json;
    json_t *summaries; /* of the bundles so far, by path, for --json */
};

/* Returns the first option in which the bundle differs from `options` and their `inputs`, or nullptr. */
static const char *find_differing_option(const struct bundle *bundle, const struct job_options *options,
                                         const struct inputs *inputs)
{
    const json_t *input_names = bundle->input_names;
    if (!text_equals(bundle->backend, options->device))
        return "--device";
    if ((int)bundle->variant.precision != options->precision)
        return "--precision";
    if (!text_equals(bundle->model.name, options->model) || bundle->model.has_random_weights != options->random_weights)
        return "the model";
    if (bundle->batch_size != options->batch_size)
        return "--batch";
    const bool has_same_names = input_names == inputs->names || json_equal(input_names, inputs->names);
    if (bundle->batch_count != howmany(inputs->count, bundle->batch_size) || !has_same_names)
        return "the list of inputs";
    return nullptr;
}

static bool check_bundle_options(const struct bundle *bundle, const struct job_options *options, struct error *err)
{
    struct plan model_plan = {};
    struct inputs inputs = {};
    bool ok = model_build_plan(&bundle->model, 1, PRECISION_FP32, &model_plan, err) &&
              inputs_open(&inputs, &options->inputs, bundle, plan_get_input(&model_plan), 0, err);
    const char *differing_option = ok ? find_differing_option(bundle, options, &inputs) : nullptr;
    if (differing_option)
        ok = fail(err,
                  "the existing bundle '%s' was made with other options: %s differs; delete it, or choose another "
                  "--output",
                  bundle->model.weights.path, differing_option);
    inputs_close(&inputs);
    plan_free(&model_plan);
    return ok;
}

/* Fails unless the bundle's golden outputs are valid for this machine's device and libraries. */
static bool check_bundle_device(const struct bundle *bundle, const char *device, struct error *err)
{
    const struct backend *backend = backend_load(device, err);
    struct plan plan = {};
    struct engine engine = {};
    const bool ok = backend &&
                    model_variant_build_plan(&bundle->variant, &bundle->model, bundle->batch_size, &plan, err) &&
                    engine_open(&engine, &plan, backend, 1, 1, err) && bundle_check_engine(bundle, &engine, err);
    engine_close(&engine);
    plan_free(&plan);
    return ok;
}

/* Returns the manifest of an existing bundle as a new reference, or nullptr if it is not what `options` would create.
 */
static json_t *verify_existing_bundle(const char *path, const struct job_options *options, struct error *err)
{
    struct bundle bundle = {};
    const bool ok = bundle_open(&bundle, path, err) && check_bundle_options(&bundle, options, err) &&
                    check_bundle_device(&bundle, options->device, err);
    json_t *manifest = ok ? json_incref(bundle.manifest) : nullptr;
    bundle_close(&bundle);
    return manifest;
}

/* Creates MODEL-VARIANT.bundle, or keeps it if it exists, so that an interrupted command can be run again. */
static bool ensure_bundle(struct suite *suite, const struct job_options *options, const char *model_name,
                          const char *variant_name, struct error *err)
{
    char *path = text_format("%s/%s-%s.bundle", suite->output_directory, model_name, variant_name);
    const bool exists = path_exists(path);
    json_auto_t *manifest =
        exists ? verify_existing_bundle(path, options, err) : golden_create_bundle(options, path, err);
    if (manifest && suite->as_json) {
        json_object_set_new(suite->summaries, path, bundle_summarize_manifest(manifest));
    } else if (manifest) {
        fputs(exists ? "Kept the existing bundle " : "", stdout);
        command_print_bundle_summary(path, manifest, false);
        fflush(stdout);
    }
    free(path);
    return manifest || fail_with_context(err, "%s-%s", model_name, variant_name);
}

/* Returns the value of --model for `model`. The caller frees it. */
static char *format_model_source(const struct suite *suite, const struct suite_model *model)
{
    if (suite->models_directory)
        return text_format("%s/%s", suite->models_directory, model->name);
    if (suite->job_options.random_weights)
        return text_copy(suite->uses_small_models ? model->small_architecture : model->architecture);
    return text_format("timm/%s.%s", model->architecture, model->weights_tag);
}

static bool ensure_kernel_bundles(struct suite *suite, struct job_options options, const char *model_name,
                                  struct error *err)
{
    static const enum kernel_kind kernels[] = {KERNEL_MLP, KERNEL_ATTENTION, KERNEL_BLOCK};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        options.kernel = kernels[i];
        if (!ensure_bundle(suite, &options, model_name, kernel_names[kernels[i]], err))
            return false;
    }
    return true;
}

static bool ensure_model_bundles(struct suite *suite, const struct suite_model *model, struct error *err)
{
    char *source = format_model_source(suite, model);
    struct job_options plain = suite->job_options;
    plain.model = source;
    const bool overflows_fp16 = model->published_range[0] < -dtype_get_max_value(DTYPE_F16);
    if (plain.precision == PRECISION_FP16 && overflows_fp16)
        plain.precision = PRECISION_BF16;

    struct job_options hardened = plain;
    hardened.hardening = "maximals";
    const bool has_published_weights = !plain.random_weights && !suite->models_directory;
    hardened.known_range = has_published_weights ? model->published_range : nullptr;

    const bool ok = ensure_bundle(suite, &plain, model->name, "plain", err) &&
                    ensure_bundle(suite, &hardened, model->name, "maximals", err) &&
                    (!model->has_kernels || ensure_kernel_bundles(suite, plain, model->name, err));
    free(source);
    return ok;
}

/* Sets `is_selected`, which is parallel to `suite_models`, from --only. */
static bool select_models(const struct cli_list *selected_names, bool is_selected[SUITE_MODEL_COUNT], struct error *err)
{
    const char *model_names[SUITE_MODEL_COUNT + 1] = {};
    for (size_t i = 0; i < SUITE_MODEL_COUNT; i++) {
        model_names[i] = suite_models[i].name;
        is_selected[i] = selected_names->count == 0;
    }
    for (int i = 0; i < selected_names->count; i++) {
        const int index = text_find_choice(selected_names->values[i], model_names);
        if (index < 0)
            return fail(err, "--only must be %s, not '%s'", text_join_choices(model_names).text,
                        selected_names->values[i]);
        is_selected[index] = true;
    }
    return true;
}

static bool validate_options(const struct suite *suite, struct error *err)
{
    if (!suite->job_options.device)
        return fail(err, "missing --device: specify the device to test, with --device cuda or --device cpu");
    if (!inputs_are_specified(&suite->job_options.inputs))
        return fail(err, "no inputs: specify image files or a directory of images, or use --random-inputs N");
    if (suite->uses_small_models && !suite->job_options.random_weights)
        return fail(err, "--small requires --random-weights");
    return true;
}

bool command_suite(int argc, char **argv, struct error *err)
{
    struct suite suite = {.job_options = {JOB_DEFAULTS, .batch_size = 4}, .output_directory = "."};
    struct job_options *options = &suite.job_options;
    const struct cli_option cli_options[] = {
        JOB_DEVICE_OPTIONS(*options),
        CLI_TEXT("output", "DIR", &suite.output_directory,
                 "directory to write the bundles to, normally the agent's (default: the current directory)"),
        CLI_INTEGER("batch", &options->batch_size, 1, 256,
                    "number of inputs per inference (default 4, as in the paper)"),
        CLI_LIST("only", "NAME", &suite.selected_names,
                 "create only this model's bundles: vit-l, vit-h, eva02, swinv2 or maxvit; may be repeated"),
        CLI_TEXT("models", "DIR", &suite.models_directory,
                 "read each model from DIR/NAME, with NAME as in --only, instead of from Hugging Face"),
        CLI_FLAG("random-weights", &options->random_weights,
                 "generate random weights instead of downloading the models"),
        CLI_FLAG("small", &suite.uses_small_models,
                 "use a small model of each family, for a quick test; requires --random-weights"),
        CLI_INTEGER("random-inputs", &options->inputs.random_count, 1, INPUTS_MAX_COUNT,
                    "generate N random inputs instead of reading images"),
        CLI_INTEGER("threads", &options->thread_count, 1, 32, "number of CPU threads (default: one for each core)"),
        CLI_JSON(&suite.as_json),
        {},
    };
    cli_parse(argc, argv, "suite --device cpu|cuda IMAGE_OR_DIRECTORY...", cli_options, &options->inputs.images);
    if (options->precision == JOB_UNSET)
        options->precision = PRECISION_FP32;
    bool is_selected[SUITE_MODEL_COUNT];
    if (!validate_options(&suite, err) || !select_models(&suite.selected_names, is_selected, err) ||
        !path_create_directories(suite.output_directory, err))
        return false;

    json_auto_t *summaries = json_object();
    suite.summaries = summaries;
    for (size_t i = 0; i < SUITE_MODEL_COUNT; i++)
        if (is_selected[i] && !ensure_model_bundles(&suite, &suite_models[i], err))
            return false;
    if (suite.as_json)
        json_print(summaries);
    return true;
}
