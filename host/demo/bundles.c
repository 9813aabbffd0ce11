#include "host/demo/bundles.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/memory.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#define BASELINE_BUNDLE_NAME "demo.bundle"
#define REWIRING_FILE_NAME "demo.far"
/* Appended to an output's path for the JSON that beamrig-dut prints about it. */
#define SUMMARY_SUFFIX ".json"

struct bundle_builder {
    struct demo_campaign *campaign;
    const volatile sig_atomic_t *interrupt_count;
};

enum variant_kind : uint8_t { VARIANT_HARDENING, VARIANT_KERNEL };

/* Runs `beamrig-dut COMMAND --output FILE ARGUMENTS...` to completion, where FILE is `output_name` in the campaign's
 * directory. `arguments` ends at its first null. The program's errors go to our standard error. */
static bool run_dut_command(const struct bundle_builder *builder, const char *command, const char *output_name,
                            const char *const *arguments, struct error *err)
{
    struct demo_campaign *campaign = builder->campaign;
    struct demo_path output_path = demo_campaign_get_path(campaign, output_name), summary_path = output_path;
    text_append(summary_path.text, sizeof summary_path.text, SUMMARY_SUFFIX);
    char threads_option[32];
    snprintf(threads_option, sizeof threads_option, "--threads=%d", campaign->threads_per_board);
    const char *argv[24] = {"beamrig-dut", command, "--json", threads_option, "--output", output_path.text};
    for (size_t index = 6; *arguments; index++, arguments++) {
        assert(index + 1 < COUNT_OF(argv));
        argv[index] = *arguments;
    }

    if (!process_start(&campaign->bundle_builder, argv, summary_path.text, true, err))
        return false;
    while (*builder->interrupt_count == 0 && process_is_running(&campaign->bundle_builder))
        clock_sleep_ms(DEMO_POLL_INTERVAL_MS);
    if (*builder->interrupt_count != 0)
        return fail(err, "interrupted while creating %s", output_name);
    if (campaign->bundle_builder.status != 0)
        return fail(err, "cannot create %s: `beamrig-dut %s` failed; see its error above", output_name, command);
    return true;
}

static bool create_baseline_bundle(const struct bundle_builder *builder, struct error *err)
{
    struct demo_campaign *campaign = builder->campaign;
    const struct demo_options *options = campaign->options;
    campaign->workloads[campaign->workload_count++] =
        (struct demo_workload){.name = DEMO_BASELINE_WORKLOAD, .bundle_name = BASELINE_BUNDLE_NAME};
    const char *const arguments[] = {
        "--device",
        options->device,
        "--model",
        options->model ? options->model : "vit_demo_patch8_32",
        options->model ? "--batch=1" : "--random-weights",
        options->image_directory ? "--" : "--random-inputs=4",
        options->image_directory,
        nullptr,
    };
    return run_dut_command(builder, "golden", BASELINE_BUNDLE_NAME, arguments, err);
}

/* Adds a workload named `prefix` and `variant`, with '-' for each character that is not a lower-case letter. Returns
 * null if there are too many. */
static const struct demo_workload *add_workload(struct demo_campaign *campaign, const char *prefix, const char *variant,
                                                bool is_hardened, struct error *err)
{
    if (campaign->workload_count == DEMO_MAX_WORKLOADS) {
        error_set(err, "cannot add '%s': --harden and --kernel together accept at most %zu entries", variant,
                  DEMO_MAX_WORKLOADS - 1);
        return nullptr;
    }
    struct demo_workload workload = {.is_hardened = is_hardened};
    snprintf(workload.name, sizeof workload.name, "%s%s", prefix, variant);
    for (char *c = workload.name; *c; c++)
        if (*c < 'a' || *c > 'z')
            *c = '-';
    snprintf(workload.bundle_name, sizeof workload.bundle_name, "%s.bundle", workload.name);
    campaign->workloads[campaign->workload_count] = workload;
    return &campaign->workloads[campaign->workload_count++];
}

/* Forget and Rewire (far) needs a rewiring file, which is computed once from the baseline bundle. */
static bool create_hardened_bundle(const struct bundle_builder *builder, const char *hardening, struct error *err)
{
    struct demo_campaign *campaign = builder->campaign;
    const struct demo_workload *workload = add_workload(campaign, DEMO_BASELINE_WORKLOAD "-", hardening, true, err);
    if (!workload)
        return false;
    struct demo_path baseline_path = demo_campaign_get_path(campaign, BASELINE_BUNDLE_NAME);
    struct demo_path rewiring_path = demo_campaign_get_path(campaign, REWIRING_FILE_NAME);
    bool needs_rewiring = strcasestr(hardening, "far");
    if (needs_rewiring && !path_exists(rewiring_path.text)) {
        const char *const far_arguments[] = {"--model", baseline_path.text, nullptr};
        if (!run_dut_command(builder, "far", REWIRING_FILE_NAME, far_arguments, err))
            return false;
    }
    const char *const arguments[] = {
        "--device",         campaign->options->device,          "--harden",         hardening, "--model",
        baseline_path.text, needs_rewiring ? "--far" : nullptr, rewiring_path.text, nullptr,
    };
    return run_dut_command(builder, "golden", workload->bundle_name, arguments, err);
}

/* Every kernel but the stand-alone gemm is extracted from the baseline model. */
static bool create_kernel_bundle(const struct bundle_builder *builder, const char *kernel, struct error *err)
{
    struct demo_campaign *campaign = builder->campaign;
    bool is_gemm = strcasecmp(kernel, "gemm") == 0;
    const struct demo_workload *workload =
        add_workload(campaign, is_gemm ? "" : DEMO_BASELINE_WORKLOAD "-", kernel, false, err);
    if (!workload)
        return false;
    struct demo_path baseline_path = demo_campaign_get_path(campaign, BASELINE_BUNDLE_NAME);
    const char *const arguments[] = {
        "--device", campaign->options->device,      "--kernel",
        kernel,     is_gemm ? "--size" : "--model", is_gemm ? "256" : baseline_path.text,
        nullptr,
    };
    return run_dut_command(builder, "golden", workload->bundle_name, arguments, err);
}

/* Creates a bundle for each entry of the comma-separated `list`, which may be null. The entry "none" is the baseline,
 * which already exists. */
static bool create_variant_bundles(const struct bundle_builder *builder, enum variant_kind kind, const char *list,
                                   struct error *err)
{
    char *entries = text_copy(list ? list : ""), *state = nullptr;
    bool ok = true;
    for (char *entry = strtok_r(entries, ",", &state); ok && entry; entry = strtok_r(nullptr, ",", &state)) {
        if (text_equals(entry, "none"))
            continue;
        ok = kind == VARIANT_HARDENING ? create_hardened_bundle(builder, entry, err)
                                       : create_kernel_bundle(builder, entry, err);
    }
    free(entries);
    return ok;
}

static double round_to_two_significant_digits(double value)
{
    double unit = pow(10, floor(log10(value)) - 1);
    return round(value / unit) * unit;
}

/* Chooses fault rates that are high enough to show every event class in half a minute, and low enough that two faults
 * rarely occur in one iteration, and converts them to cross sections. */
static bool choose_cross_sections(struct demo_campaign *campaign, struct error *err)
{
    constexpr double MAX_FLIPS_PER_S = 3;
    constexpr double MAX_FLIPS_PER_ITERATION = 0.15;
    constexpr double MAX_DUES_PER_S = 0.15;
    constexpr double MAX_DUES_PER_FLIP = 0.3;
    struct demo_path summary_path = demo_campaign_get_path(campaign, BASELINE_BUNDLE_NAME SUMMARY_SUFFIX);
    json_auto_t *summary = json_read_object(summary_path.text, err);
    if (!summary)
        return false;
    double iteration_ms;
    json_error_t json_error;
    if (json_unpack_ex(summary, &json_error, 0, "{s:{s:F}}", "checks", "iteration_ms", &iteration_ms) != 0)
        return fail(err, "%s: expected the number checks.iteration_ms: %s", summary_path.text, json_error.text);

    double flips_per_s = fmin(MAX_FLIPS_PER_S, MAX_FLIPS_PER_ITERATION / (iteration_ms / 1000));
    double dues_per_s = fmin(MAX_DUES_PER_S, MAX_DUES_PER_FLIP * flips_per_s);
    double flux = beam_simulator_get_flux(&campaign->beam);
    campaign->cross_sections = (struct fault_cross_sections){
        .bit_flip_cm2 = round_to_two_significant_digits(flips_per_s / flux),
        .due_cm2 = round_to_two_significant_digits(dues_per_s / flux),
    };
    return true;
}

bool bundles_create_all(struct demo_campaign *campaign, const volatile sig_atomic_t *interrupt_count, struct error *err)
{
    const struct bundle_builder builder = {campaign, interrupt_count};
    const struct demo_options *options = campaign->options;
    return create_baseline_bundle(&builder, err) &&
           create_variant_bundles(&builder, VARIANT_HARDENING, options->hardening_list, err) &&
           create_variant_bundles(&builder, VARIANT_KERNEL, options->kernel_list, err) &&
           (options->no_faults || choose_cross_sections(campaign, err));
}
