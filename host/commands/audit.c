/* `beamrig audit`: prints the result of every check on the data. Warnings do not change the exit status. */
#include "host/analysis/audit.h"
#include "common/base/text.h"
#include "host/commands/commands.h"
#include "host/commands/rate_query_options.h"

static constexpr int RESULT_COLUMN_WIDTH = 10;
static constexpr int CHECK_COLUMN_WIDTH = 12;

struct audit_output {
    struct rate_metadata metadata;
    struct audit_findings findings;
};

static bool run_audit(const struct dataset *dataset, void *context, [[maybe_unused]] struct error *err)
{
    struct audit_output *output = context;
    output->metadata = dataset_get_metadata(dataset);
    output->findings = audit_run_checks(dataset);
    return true;
}

static void print_json(const struct audit_output *output)
{
    json_auto_t *json = rate_metadata_format_json(&output->metadata);
    /* `sound` is true if no check reported a warning. */
    json_object_set_new(json, "sound", json_boolean(!audit_findings_has_warning(&output->findings)));
    json_object_set_new(json, "checks", audit_findings_format_all(&output->findings));
    json_print(json);
}

static void print_text(const struct audit_output *output)
{
    if (output->metadata.is_simulated)
        puts(TABLE_SIMULATED_WARNING);
    for (size_t i = 0; i < output->findings.count; i++) {
        const struct audit_finding *finding = &output->findings.items[i];
        bool is_warning = finding->result == AUDIT_RESULT_WARNING;
        printf("%-*s%-*s", RESULT_COLUMN_WIDTH, is_warning ? "WARNING" : audit_result_get_name(finding->result),
               CHECK_COLUMN_WIDTH, audit_check_get_name(finding->check_id));
        text_write_printable(stdout, finding->text);
        if (finding->command) {
            printf("\n%*s", RESULT_COLUMN_WIDTH + CHECK_COLUMN_WIDTH, "");
            text_write_printable(stdout, finding->command);
        }
        putchar('\n');
    }
}

bool command_audit(int argc, char **argv, struct error *err)
{
    struct rate_query_options options = DEFAULT_RATE_QUERY_OPTIONS;
    const struct cli_option cli_options[] = {CLI_RATE_FILTERS(options), CLI_JSON(&options.as_json), {}};
    cli_parse(argc, argv, "audit [--db FILE]", cli_options, nullptr);

    struct audit_output output = {};
    bool ok = rate_query_execute(&options, run_audit, &output, err);
    if (ok && options.as_json)
        print_json(&output);
    else if (ok)
        print_text(&output);
    audit_findings_close(&output.findings);
    return ok;
}
