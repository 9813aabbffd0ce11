/* `beamrig-dut inject`: injects the same simulated faults into the plain model and into each hardened variant, and
 * reports the outcomes. */
#include "common/base/memory.h"
#include "dut/commands/commands.h"
#include "dut/commands/option_checks.h"
#include "dut/inject/trial_summary.h"

#include <limits.h>
#include <string.h>

static constexpr size_t MAX_HARDENINGS = 6; /* each of three clamp modes, with and without a rewiring */

struct inject_options {
    /* As given on the command line. */
    struct job_options job;
    const char *hardening_list, *target_list, *kind_list, *key_list;
    const char *block_range, *bit_range;
    const char *figure_path, *logits_path;
    int64_t trial_count;
    double confidence;
    bool lists_trials, as_json;

    /* Parsed from those. */
    struct fault_filter filter;
    bool summary_keys[SUMMARY_KEY_COUNT];
};

/* The hardenings to compare. The arrays are parallel, and index 0 is the plain model. Owns its strings. */
struct experiment {
    size_t hardening_count;
    char *hardening_list; /* a copy of --harden, into which the job options point */
    struct job_options job_options[MAX_HARDENINGS];
    struct trials trials[MAX_HARDENINGS];
    char *bounds_sources[MAX_HARDENINGS]; /* where the clamp bounds came from; nullptr without clamps */

    /* These are the same for every hardening. */
    char *model_name;
    bool has_random_weights;
    enum precision precision;
    int input_count;
};

/* Parses N or N-M. Leaves `first` and `last` unchanged if `text` is nullptr. */
static bool parse_range(const char *option_name, const char *text, int *first, int *last, struct error *err)
{
    if (!text)
        return true;
    char *end;
    const long low = strtol(text, &end, 10);
    const long high = *end == '-' ? strtol(end + 1, &end, 10) : low;
    if (end == text || *end != '\0' || low < 0 || high < low || high > INT_MAX)
        return fail(err, "invalid --%s '%s': expected a non-negative integer, or an ascending range such as 3-5",
                    option_name, text);
    *first = (int)low;
    *last = (int)high;
    return true;
}

static bool parse_filter(struct inject_options *options, struct error *err)
{
    const char *default_kind_list = options->bit_range ? "bit" : "bit,bits,row,nan,large";
    const char *kind_list = options->kind_list ? options->kind_list : default_kind_list;
    struct fault_filter *filter = &options->filter;
    if (!option_parse_choices("in", options->target_list, fault_target_names, filter->targets, err) ||
        !option_parse_choices("fault", kind_list, fault_kind_names, filter->kinds, err) ||
        !parse_range("layer", options->block_range, &filter->first_block, &filter->last_block, err) ||
        !parse_range("bit", options->bit_range, &filter->first_bit, &filter->last_bit, err))
        return false;
    if (options->bit_range && (filter->kinds[FAULT_NAN] || filter->kinds[FAULT_LARGE]))
        return fail(err, "--bit applies only to the faults bit, bits and row; remove nan and large from --fault '%s'",
                    kind_list);
    return true;
}

static bool validate_options(struct inject_options *options, struct error *err)
{
    options->summary_keys[SUMMARY_KEY_ALL] = true;
    return parse_filter(options, err) &&
           option_parse_choices("by", options->key_list, summary_key_names, options->summary_keys, err) &&
           (!options->figure_path || option_check_output_path(options->figure_path, err)) &&
           (!options->logits_path || option_check_output_path(options->logits_path, err));
}

/* Returns `options` for the hardening `name`, which `variant` describes. A job rejects --bounds, --profile and --far if
 * its hardening does not use them, so those are removed. */
static struct job_options specialize_job_options(struct job_options options, const char *name,
                                                 const struct model_variant *variant)
{
    options.hardening = name;
    if (variant->clamp_mode != CLAMP_MODE_PAPER)
        options.bounds = nullptr;
    if (variant->clamp_mode == CLAMP_MODE_NONE || options.bounds)
        options.profile_path = nullptr;
    if (!variant->rewiring.is_applied)
        options.rewiring_path = nullptr;
    return options;
}

/* Fails if --bounds, --profile or --far was given, but no hardening uses it. */
static bool check_unused_options(const struct experiment *experiment, const struct inject_options *options,
                                 struct error *err)
{
    bool uses_bounds = false, uses_profile = false, uses_rewiring = false;
    for (size_t i = 0; i < experiment->hardening_count; i++) {
        uses_bounds |= experiment->job_options[i].bounds != nullptr;
        uses_profile |= experiment->job_options[i].profile_path != nullptr;
        uses_rewiring |= experiment->job_options[i].rewiring_path != nullptr;
    }
    const char *list = options->hardening_list;
    if (options->job.bounds && !uses_bounds)
        return fail(err, "no hardening in --harden '%s' uses --bounds; add maximals, or remove --bounds", list);
    if (options->job.profile_path && !uses_profile)
        return fail(
            err,
            "no hardening in --harden '%s' uses --profile; add maximals-tight, or maximals without --bounds, or "
            "remove --profile",
            list);
    if (options->job.rewiring_path && !uses_rewiring)
        return fail(err, "no hardening in --harden '%s' uses --far; add far, or remove --far", list);
    return true;
}

/* Lists the plain model, and then each distinct hardening of --harden. */
static bool list_hardenings(struct experiment *experiment, const struct inject_options *options, struct error *err)
{
    experiment->hardening_list = text_copy(options->hardening_list);
    char *remaining = experiment->hardening_list;
    bool is_listed[CLAMP_MODE_TIGHT + 1][2] = {}; /* by clamp mode, and by whether the model is rewired */
    static_assert(sizeof is_listed == MAX_HARDENINGS * sizeof(bool));
    for (const char *name = "none"; name; name = strsep(&remaining, ",")) {
        struct model_variant variant = {};
        if (!model_variant_parse_hardening(&variant, name, err))
            return false;
        if (is_listed[variant.clamp_mode][variant.rewiring.is_applied])
            continue;
        is_listed[variant.clamp_mode][variant.rewiring.is_applied] = true;
        experiment->job_options[experiment->hardening_count++] = specialize_job_options(options->job, name, &variant);
    }
    return check_unused_options(experiment, options, err);
}

/* Opens each hardening's model and rewiring, so that an error in one is reported before any trial has run. */
static bool check_sources(const struct experiment *experiment, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < experiment->hardening_count; i++) {
        struct job job = {};
        ok = job_open_source(&job, &experiment->job_options[i], err);
        job_close(&job);
    }
    return ok;
}

/* Copies what the report needs from a job, which is about to be closed. */
static void record_job(struct experiment *experiment, size_t hardening_index, const struct job *job)
{
    const char *bounds_source = json_string_value(job->source.variant.bounds_source);
    experiment->bounds_sources[hardening_index] = bounds_source ? text_copy(bounds_source) : nullptr;
    free(experiment->model_name);
    experiment->model_name = text_copy(job->source.model.name);
    experiment->has_random_weights = job->source.model.has_random_weights;
    experiment->precision = job->plan.precision;
    experiment->input_count = job->inputs.count;
}

/* Runs one hardening at a time, so that only one model is in memory. The plain model runs last, because a hardened one
 * can still fail, for example if its bounds are too tight. */
static bool run_experiment(struct experiment *experiment, const struct inject_options *options, struct error *err)
{
    const struct trial_options trial_options = {
        .filter = &options->filter,
        .count = options->trial_count,
        .seed = options->job.seed,
        .keeps_logits = options->logits_path != nullptr,
    };
    bool ok = true;
    for (size_t i = experiment->hardening_count; ok && i-- > 0;) {
        struct job job;
        ok = job_open(&job, &experiment->job_options[i], err) &&
             trials_run(&experiment->trials[i], &job, &trial_options, err);
        if (ok)
            record_job(experiment, i, &job);
        job_close(&job);
    }
    return ok;
}

static void close_experiment(struct experiment *experiment)
{
    for (size_t i = 0; i < experiment->hardening_count; i++) {
        trials_close(&experiment->trials[i]);
        free(experiment->bounds_sources[i]);
    }
    free(experiment->model_name);
    free(experiment->hardening_list);
}

static void print_json(const struct experiment *experiment, const struct trial_summary *summary,
                       const struct inject_options *options)
{
    json_t *bounds_sources = json_object();
    for (size_t i = experiment->hardening_count; i-- > 0;)
        if (experiment->bounds_sources[i])
            json_object_set_new(bounds_sources, experiment->trials[i].hardening_name.text,
                                json_from_text(experiment->bounds_sources[i]));
    json_auto_t *json =
        JSON_OBJECT({"simulated", json_boolean(true)}, {"seed", json_integer(options->job.seed)},
                    {"confidence", json_real(options->confidence)}, {"bounds_from", bounds_sources},
                    {"model", json_from_text(experiment->model_name)},
                    {"seeded_weights", json_boolean(experiment->has_random_weights)},
                    {"precision", json_from_text(precision_names[experiment->precision])},
                    {"inputs", json_integer(experiment->input_count)}, {"rows", trial_summary_format_rows(summary)},
                    {"faults", options->lists_trials ? trial_summary_format_trials(summary) : nullptr});
    json_print(json);
}

static void print_text(const struct experiment *experiment, const struct trial_summary *summary,
                       const struct inject_options *options)
{
    text_write_printable(stdout, experiment->model_name);
    printf("%s, %s, %d inputs: faults in %s\n", experiment->has_random_weights ? " with random weights" : "",
           precision_names[experiment->precision], experiment->input_count, options->target_list);
    const bool has_given_bounds = options->job.profile_path || options->job.bounds;
    for (size_t i = experiment->hardening_count; i-- > 0;) {
        if (!experiment->bounds_sources[i])
            continue;
        printf("The bounds of %s are from ", experiment->trials[i].hardening_name.text);
        text_write_printable(stdout, experiment->bounds_sources[i]);
        puts(has_given_bounds ? "." : ", which overstates its benefit; use --profile for realistic bounds.");
    }
    putchar('\n');
    trial_summary_print_table(stdout, summary);
}

static bool save_figure(const char *path, const struct trial_summary *summary, struct error *err)
{
    struct atomic_file file;
    if (!atomic_file_open(&file, path, err))
        return false;
    trial_summary_draw_figure(file.stream, summary);
    return atomic_file_close(&file, true, err);
}

/* Writes one tensor of shape (trials, classes) for each hardening. */
static bool save_logits(const char *path, const struct experiment *experiment, struct error *err)
{
    struct safetensors_list list = {};
    for (size_t i = 0; i < experiment->hardening_count; i++) {
        const struct trials *trials = &experiment->trials[i];
        safetensors_list_add(&list, trials->logits, DTYPE_F32, SHAPE((int64_t)trials->count, trials->class_count), "%s",
                             trials->hardening_name.text);
    }
    return safetensors_list_save(&list, nullptr, path, err);
}

static bool report_results(const struct experiment *experiment, const struct inject_options *options, struct error *err)
{
    struct trial_summary summary = {
        .hardenings = experiment->trials,
        .hardening_count = experiment->hardening_count,
        .confidence = options->confidence,
    };
    for (int key = 0; key < SUMMARY_KEY_COUNT; key++)
        if (options->summary_keys[key])
            trial_summary_add_rows(&summary, key);
    if (options->as_json || options->lists_trials)
        print_json(experiment, &summary, options);
    else
        print_text(experiment, &summary, options);
    const bool ok = (!options->figure_path || save_figure(options->figure_path, &summary, err)) &&
                    (!options->logits_path || save_logits(options->logits_path, experiment, err));
    free(summary.rows);
    return ok;
}

static struct inject_options parse_options(int argc, char **argv)
{
    struct inject_options options = {
        .job = {JOB_DEFAULTS, .device = "cpu", .batch_size = 1, .streams_inputs = true},
        .hardening_list = "maximals,maximals-tight",
        .target_list = "activations",
        .key_list = "fault",
        .trial_count = 1000,
        .confidence = 0.95,
        .filter = {.first_block = -1,
                   .last_block = INT_MAX,
                   .first_bit = FAULT_FILTER_ANY_BIT,
                   .last_bit = FAULT_FILTER_ANY_BIT},
    };
    options.job.guarded_count = 0; /* even if the model is a bundle with a guard */
    const struct cli_option cli_options[] = {
        JOB_MODEL_OPTIONS(options.job),
        JOB_DEVICE_OPTIONS(options.job),
        CLI_TEXT("harden", "LIST", &options.hardening_list,
                 "comma-separated hardenings to compare with the unhardened model, or none (default "
                 "maximals,maximals-tight)"),
        JOB_HARDENING_OPTIONS(options.job),
        CLI_INTEGER("count", &options.trial_count, 1, 1e6, "number of faults to inject into each model (default 1000)"),
        CLI_TEXT("in", "LIST", &options.target_list,
                 "fault targets: activations (during computation; default), memory (stored activations) or weights"),
        CLI_TEXT("fault", "LIST", &options.kind_list,
                 "fault types: bit, bits, row, nan or large (default: all, in equal numbers; with --bit, only bit)"),
        CLI_TEXT("layer", "N[-M]", &options.block_range,
                 "inject only into this block or range of blocks, counting from 0"),
        CLI_TEXT("module", "TEXT", &options.filter.module,
                 "inject only into modules whose name contains TEXT, such as mlp or attn.qkv"),
        CLI_TEXT("bit", "N[-M]", &options.bit_range, "flip only this bit or range of bits; 0 is the least significant"),
        CLI_TEXT("by", "LIST", &options.key_list,
                 "properties to group the results by: in, fault, layer, module or bit (default fault)"),
        CLI_NUMBER("confidence", &options.confidence, 0.5, 0.999999,
                   "confidence level of the intervals (default 0.95)"),
        CLI_TEXT("figure", "FILE", &options.figure_path, "SVG file to write a plot of the critical shares to"),
        CLI_FLAG("list", &options.lists_trials, "print JSON that also lists every fault and its outcome"),
        CLI_TEXT("output", "FILE", &options.logits_path,
                 "safetensors file to write every injection's logits to, with one tensor for each hardening"),
        CLI_JSON(&options.as_json),
        {},
    };
    cli_parse(argc, argv, "inject --model M [--harden LIST] [--count N] IMAGE_OR_DIRECTORY...", cli_options,
              &options.job.inputs.images);
    return options;
}

bool command_inject(int argc, char **argv, struct error *err)
{
    struct inject_options options = parse_options(argc, argv);
    struct experiment experiment = {};
    const bool ok = validate_options(&options, err) && list_hardenings(&experiment, &options, err) &&
                    check_sources(&experiment, err) && run_experiment(&experiment, &options, err) &&
                    report_results(&experiment, &options, err);
    close_experiment(&experiment);
    return ok;
}
