/* `beamrig fit`: prints cross sections and FIT rates, from campaign databases or from a count and a fluence. */
#include "host/analysis/audit.h"
#include "host/commands/commands.h"
#include "host/commands/rate_query_options.h"
#include "host/report/results.h"

struct fit_result {
    struct rate_table rates;
    struct audit_findings findings;
};

static bool compute_rates(const struct dataset *dataset, void *context, [[maybe_unused]] struct error *err)
{
    struct fit_result *result = context;
    result->rates = rate_table_compute(dataset);
    result->findings = audit_run_checks(dataset);
    return true;
}

static void print_rates(const struct fit_result *result, enum table_format format)
{
    if (format == TABLE_JSON) {
        json_auto_t *json = rate_table_format_json(&result->rates, rate_table_format_rows(&result->rates));
        json_object_set_new(json, "findings", audit_findings_format_warnings(&result->findings));
        json_print(json);
    } else if (format == TABLE_TEXT && result->rates.row_count == 0) {
        if (result->rates.metadata.is_simulated)
            puts(TABLE_SIMULATED_WARNING);
        puts("No workload has run yet, or no run matches the options.");
    } else {
        results_write_rates(stdout, format, &result->rates, &result->findings);
    }
}

static bool print_campaign_rates(const struct rate_query_options *options, struct error *err)
{
    struct fit_result result = {};
    bool ok = rate_query_execute(options, compute_rates, &result, err);
    if (ok)
        print_rates(&result, rate_query_options_get_format(options));
    rate_table_close(&result.rates);
    audit_findings_close(&result.findings);
    return ok;
}

/* `fluence` is in n/cm2. No pile-up correction is applied, since the number of iterations is unknown. */
static void print_single_rate(const struct rate_query_options *options, int64_t event_count, double fluence)
{
    struct rate rate = rate_compute(event_count, fluence, 1, options->parameters);
    struct rate_metadata metadata = {
        .parameters = options->parameters,
        .calibration_percent = options->calibration_percent,
        .tolerance = NAN,
        .span = TIME_SPAN_ALL,
    };
    enum table_format format = rate_query_options_get_format(options);
    if (format != TABLE_JSON) {
        results_write_single_rate(stdout, format, &rate, &metadata);
        return;
    }
    json_t *row = JSON_OBJECT({"dut", json_null()}, {"workload", json_null()}, {"class", json_null()});
    json_object_update_new(row, rate_format_json(&rate));
    json_auto_t *json = rate_metadata_format_json(&metadata);
    json_object_set_new(json, "rows", json_pack("[o]", row));
    json_print(json);
}

bool command_fit(int argc, char **argv, struct error *err)
{
    struct rate_query_options options = DEFAULT_RATE_QUERY_OPTIONS;
    int64_t event_count = -1; /* It stays negative without --events. */
    double fluence = NAN;
    const struct cli_option cli_options[] = {
        CLI_RATE_FILTERS(options),
        CLI_RATE_GROUPING(options),
        CLI_RATE_OUTPUT(options),
        CLI_INTEGER("events", &event_count, 0, 1e12, "compute one rate from this event count, without a database"),
        CLI_NUMBER("fluence", &fluence, 0, 1e30, "fluence for --events, in n/cm2"),
        {},
    };
    cli_parse(argc, argv, "fit [--db FILE | --events N --fluence X]", cli_options, nullptr);

    bool has_events = event_count >= 0, has_fluence = !isnan(fluence);
    if (!has_events && !has_fluence)
        return print_campaign_rates(&options, err);
    if (!has_events || !has_fluence)
        return fail(err, "%s is missing; pass both, as in --events 24 --fluence 1.6e10",
                    has_events ? "--fluence" : "--events");
    if (rate_query_options_use_database(&options))
        return fail(err, "--events and --fluence cannot be combined with --db or with options that select or group "
                         "runs; remove one or the other");
    print_single_rate(&options, event_count, fluence);
    return true;
}
