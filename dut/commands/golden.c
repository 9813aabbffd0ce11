/* `beamrig-dut golden` creates a bundle, and `beamrig-dut inspect` verifies one. Both then print its summary. */
#include "dut/workload/golden.h"
#include "common/base/text.h"
#include "dut/commands/commands.h"
#include "dut/commands/option_checks.h"

/* Prints a string of the manifest. A bundle may come from anyone, so control characters are replaced. */
static void print_manifest_text(const json_t *manifest, const char *key)
{
    text_write_printable(stdout, json_get_text_or(manifest, key, ""));
}

static void print_hardening(const json_t *manifest)
{
    if (!json_get_text(manifest, "hardening_hash"))
        return;
    fputs("  hardening   ", stdout);
    print_manifest_text(manifest, "hardening");
    const json_t *bounds = json_object_get(manifest, "bounds");
    if (bounds) {
        if (json_is_array(bounds))
            printf(", from %g to %g", json_number_value(json_array_get(bounds, 0)),
                   json_number_value(json_array_get(bounds, 1)));
        else
            printf(", at %zu sites", json_object_size(bounds));
        fputs(", by ", stdout);
        print_manifest_text(manifest, "bounds_from");
    }
    int64_t guarded_count = json_get_integer(manifest, "guarded");
    if (guarded_count)
        printf(", with %lld weights guarded", (long long)guarded_count);
    putchar('\n');
}

static void print_summary_table(const char *path, const json_t *manifest)
{
    const json_t *checks = json_object_get(manifest, "checks");
    const char *precision = json_get_text(manifest, "precision");
    printf("%s\n  model       ", path);
    print_manifest_text(manifest, "model");
    printf("%s, %s\n", json_get_boolean(manifest, "seeded_weights") ? " with seeded weights" : "", precision);
    if (json_get_text(manifest, "kernel"))
        printf("  kernel      %s\n", json_get_text(manifest, "kernel"));
    print_hardening(manifest);
    printf("  inputs      %d batches of %d, %.1f ms each\n", (int)json_get_integer(manifest, "batches"),
           (int)json_get_integer(manifest, "batch"), json_get_number(checks, "iteration_ms"));
    printf("  device      %s\n", json_get_text(manifest, "device"));
    printf("  libraries   %s\n", json_get_text(manifest, "libraries"));
    const json_t *cpu_disagreement = json_object_get(checks, "cpu_disagreement");
    if (json_is_number(cpu_disagreement))
        printf("  against CPU %.2g at worst, of %g allowed\n", json_number_value(cpu_disagreement),
               golden_get_tolerance(text_find_choice(precision, precision_names)));
    printf("  made        %s by %s\n", json_get_text_or(manifest, "made_at", ""),
           json_get_text_or(manifest, "made_by", ""));
}

void command_print_bundle_summary(const char *path, json_t *manifest, bool as_json)
{
    if (as_json) {
        json_auto_t *summary = bundle_summarize_manifest(manifest);
        json_print(summary);
    } else {
        print_summary_table(path, manifest);
    }
}

bool command_golden(int argc, char **argv, struct error *err)
{
    struct job_options options = {JOB_DEFAULTS};
    const char *output_path = nullptr;
    bool as_json = false;
    const struct cli_option cli_options[] = {
        JOB_CLI_OPTIONS(options),
        CLI_TEXT("output", "FILE", &output_path, "the bundle to write"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "golden --model M --device cpu|cuda --output FILE [--batch N] IMAGE_OR_DIR...", cli_options,
              &options.inputs.images);
    /* There is no default, because a bundle that is made for the CPU by mistake leaves the GPU idle in the beam. */
    if (!options.device)
        return fail(err, "--device is required: use --device cuda or --device cpu, whichever is to be tested");
    if (!output_path)
        return fail(err, "--output is required: set it to the path of the bundle to write");
    if (!option_check_output_path(output_path, err))
        return false;

    json_auto_t *manifest = golden_create_bundle(&options, output_path, err);
    if (!manifest)
        return false;
    command_print_bundle_summary(output_path, manifest, as_json);
    return true;
}

bool command_inspect(int argc, char **argv, struct error *err)
{
    struct cli_operands paths;
    bool as_json = false;
    const struct cli_option cli_options[] = {CLI_JSON(&as_json), {}};
    cli_parse(argc, argv, "inspect BUNDLE", cli_options, &paths);
    if (paths.count != 1)
        return fail(err, "expected the path of one bundle, but got %d arguments", paths.count);

    struct bundle bundle;
    bool ok = bundle_open(&bundle, paths.values[0], err);
    if (ok)
        command_print_bundle_summary(paths.values[0], bundle.manifest, as_json);
    bundle_close(&bundle);
    return ok;
}
