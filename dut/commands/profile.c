/* `beamrig-dut profile`: measures a model's activation ranges on a set of inputs, and saves them for MaxiMals. */
#include "dut/harden/profile.h"
#include "dut/commands/commands.h"
#include "dut/commands/option_checks.h"
#include "dut/workload/job.h"

static void print_profile(const char *path, const struct profile *profile, bool as_json)
{
    if (as_json) {
        json_auto_t *json = profile_format_json(profile);
        json_print(json);
        return;
    }
    const struct profile_range bounds = profile_get_paper_bounds(profile);
    text_write_printable(stdout, path);
    printf(": profiled %zu clamp sites on %d inputs.\n", profile->site_count, profile->input_count);
    printf("Values at the paper's sites range from %g to %g, so --harden maximals will use the bounds %g and %g.\n",
           profile->paper_range.low, profile->paper_range.high, bounds.low, bounds.high);
}

bool command_profile(int argc, char **argv, struct error *err)
{
    struct job_options job_options = {JOB_DEFAULTS, .device = "cpu", .streams_inputs = true};
    const char *output_path = nullptr;
    bool as_json = false;
    const struct cli_option cli_options[] = {
        JOB_MODEL_OPTIONS(job_options),
        JOB_DEVICE_OPTIONS(job_options),
        JOB_BATCH_OPTION(job_options),
        CLI_TEXT("output", "FILE", &output_path, "JSON file to write the profile to (required)"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "profile --model M --output FILE IMAGE_OR_DIRECTORY...", cli_options,
              &job_options.inputs.images);
    if (!output_path)
        return fail(err, "missing --output FILE: specify where to write the profile");

    struct job job = {};
    struct profile profile = {};
    bool ok = option_check_output_path(output_path, err) && job_open(&job, &job_options, err) &&
              job_measure_profile(&job, &profile, err);
    if (ok) {
        profile_set_origin(&profile, job.source.model.name, job_get_weights_hash(&job), job.inputs.count);
        ok = profile_write_file(&profile, output_path, err);
    }
    if (ok)
        print_profile(output_path, &profile, as_json);
    profile_free(&profile);
    job_close(&job);
    return ok;
}
