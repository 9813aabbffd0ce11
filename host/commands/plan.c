/* `beamrig plan`: estimates the beam time that is needed to reach a precision or to distinguish two rates, from
 * campaign databases or from an expected FIT. */
#include "host/analysis/plan.h"
#include "host/analysis/audit.h"
#include "host/commands/commands.h"
#include "host/commands/rate_query_options.h"
#include "host/report/results.h"
#include "host/statistics/poisson.h"

#include <stdlib.h>

static constexpr double DEFAULT_PRECISION_PERCENT = 20;
static constexpr double DEFAULT_POWER = 0.8;

/* A number that was not given is NaN. */
struct plan_options {
    struct rate_query_options query;
    double precision_percent;
    bool is_separation; /* The goal is to distinguish two rates, not to reach `precision_percent`. */
    double ratio, power;
    struct cli_operands workload_names;
    double expected_fit; /* For a plan without a database. With `ratio`, it is that of the baseline. */
    double beam_flux;    /* In n/cm2/s at the board. */
};

static int64_t find_event_count_for_precision(const struct plan_options *options)
{
    return poisson_find_sample_size(options->precision_percent / 100, options->query.parameters.confidence);
}

/* Appends the sentences that explain the goal and the hours. */
static void add_goal_notes(json_t *notes, const struct plan_options *options)
{
    double confidence_percent = 100 * options->query.parameters.confidence;
    if (options->is_separation)
        json_array_append_new(notes,
                              json_from_format("With both workloads at the same fluence, the %g%% interval of the "
                                               "ratio then excludes 1 with a probability of %g%%.",
                                               confidence_percent, 100 * options->power));
    else
        json_array_append_new(notes,
                              json_from_format("This brings both %g%% confidence limits within %g%% of the rate.",
                                               confidence_percent, options->precision_percent));
    json_array_append_new(notes, json_from_text("Hours count only time with the beam on and the workload running; add "
                                                "time for beam interruptions and restarts."));
    if (options->is_separation && isnan(options->ratio))
        json_array_append_new(notes, json_from_text("The assumed ratio is the one observed so far, which requires "
                                                    "events in both workloads. Use --ratio to plan for another."));
}

/* Writes plans in any format but JSON. This sets the columns of `table`. */
static void write_plan_table(struct result_table table, const struct plan_options *options)
{
    enum table_format format = rate_query_options_get_format(&options->query);
    /* A null key ends a list of columns, so each conditional column also omits those after it. */
    bool has_campaign = table.label_keys != nullptr;
    const char *simulated_key = format == TABLE_CSV ? "simulated" : nullptr;
    const struct table_column precision_columns[] = {
        {"events_needed", "events needed", true},
        {"hours", "hours remaining", true},
        {has_campaign ? "events" : nullptr, "events so far", true},
        {"hours_low", "min hours", true},
        {"hours_high", "max hours", true},
        {.key = simulated_key},
        {},
    };
    const struct table_column separation_columns[] = {
        {"assumed_ratio", "assumed ratio", true},
        {"events_needed", "events needed", true},
        {"hours", "hours remaining", true},
        {"baseline_hours", "baseline hours", true},
        {"hardened_hours", "hardened hours", true},
        {has_campaign ? "baseline" : nullptr, "baseline", false},
        {"hardened", "hardened", false},
        {.key = simulated_key},
        {},
    };
    table.columns = options->is_separation ? separation_columns : precision_columns;
    results_write_table(stdout, format, &table);
}

struct campaign_plan {
    const struct plan_options *options;
    struct rate_table rates;
    struct rate_pairs pairs; /* Empty unless the goal is a separation. */
    struct audit_findings findings;
};

static bool load_campaign_rates(const struct dataset *dataset, void *context, struct error *err)
{
    struct campaign_plan *plan = context;
    plan->rates = rate_table_compute(dataset);
    if (plan->options->is_separation &&
        !rate_query_select_pairs(&plan->pairs, &plan->rates, plan->options->workload_names, err))
        return false;
    plan->findings = audit_run_checks(dataset);
    return true;
}

/* Returns a new array with each rate row and the time that it needs to reach the precision. */
static json_t *format_precision_rows(const struct campaign_plan *campaign)
{
    int64_t required_event_count = find_event_count_for_precision(campaign->options);
    json_t *rows = rate_table_format_rows(&campaign->rates);
    for (size_t i = 0; i < campaign->rates.row_count; i++) {
        struct event_count_plan plan = plan_estimate_time_to_count(&campaign->rates.rows[i], required_event_count);
        json_object_update_new(json_array_get(rows, i), plan_format_event_count_json(&plan));
    }
    return rows;
}

/* Returns a new array with the comparison of each pair and the time that is needed to distinguish its rates. */
static json_t *format_separation_rows(const struct campaign_plan *campaign)
{
    const struct plan_options *options = campaign->options;
    struct separation_goal goal = {options->ratio, options->query.parameters.confidence, options->power};
    json_t *rows = json_array();
    for (size_t i = 0; i < campaign->pairs.count; i++) {
        struct rate_pair pair = campaign->pairs.items[i];
        struct comparison comparison = compare_pair(pair, goal.confidence);
        struct separation_plan plan = plan_estimate_time_to_separate(pair, goal);
        json_t *row = compare_format_pair_json(&campaign->rates, pair, &comparison);
        json_object_update_new(row, plan_format_separation_json(&plan));
        json_array_append_new(rows, row);
    }
    return rows;
}

/* Returns true if any rate that the plan is based on has a nominal fluence. */
static bool uses_nominal_fluence(const struct campaign_plan *campaign)
{
    bool is_nominal = false;
    if (campaign->options->is_separation) {
        for (size_t i = 0; i < campaign->pairs.count; i++)
            is_nominal |=
                campaign->pairs.items[i].baseline->is_nominal || campaign->pairs.items[i].hardened->is_nominal;
    } else {
        for (size_t i = 0; i < campaign->rates.row_count; i++)
            is_nominal |= campaign->rates.rows[i].is_nominal;
    }
    return is_nominal;
}

static void print_campaign_plan(const struct campaign_plan *campaign)
{
    const struct plan_options *options = campaign->options;
    const struct rate_table *rates = &campaign->rates;
    json_auto_t *rows = options->is_separation ? format_separation_rows(campaign) : format_precision_rows(campaign);
    json_auto_t *label_keys = options->is_separation ? compare_list_shared_keys(rates) : json_incref(rates->label_keys);
    json_auto_t *notes = results_list_conditions(rates);

    if (rate_query_options_get_format(&options->query) == TABLE_JSON) {
        json_auto_t *json = rate_table_format_json(rates, json_incref(rows));
        json_object_set(json, "labels", label_keys);
        json_object_set(json, "conditions", notes);
        json_object_set_new(json, "findings", audit_findings_format_warnings(&campaign->findings));
        json_print(json);
        return;
    }
    add_goal_notes(notes, options);
    if (uses_nominal_fluence(campaign))
        json_array_append_new(notes, json_from_text("Some of the fluence is nominal."));
    struct result_table table = {
        .label_keys = label_keys,
        .rows = rows,
        .is_simulated = rates->metadata.is_simulated,
        .notes = notes,
        .findings = &campaign->findings,
    };
    write_plan_table(table, options);
}

static bool plan_from_campaigns(const struct plan_options *options, struct error *err)
{
    struct campaign_plan plan = {.options = options};
    bool ok = rate_query_execute(&options->query, load_campaign_rates, &plan, err);
    if (ok)
        print_campaign_plan(&plan);
    audit_findings_close(&plan.findings);
    free(plan.pairs.items);
    rate_table_close(&plan.rates);
    return ok;
}

/* Returns a new object with the plan for a campaign that has not started. */
static json_t *format_expected_fit_row(const struct plan_options *options)
{
    struct rate_parameters parameters = options->query.parameters;
    double events_per_hour = plan_predict_events_per_hour(options->expected_fit, options->beam_flux, parameters);
    if (!options->is_separation) {
        int64_t event_count = find_event_count_for_precision(options);
        return JSON_OBJECT({"events_needed", json_integer(event_count)},
                           {"hours", json_from_finite((double)event_count / events_per_hour)});
    }
    /* Both workloads run equally long, and the hardened one has 1 / ratio times the events of the baseline. */
    int64_t event_count = binomial_find_sample_size(options->ratio, parameters.confidence, options->power);
    double hours_each = event_count > 0 ? (double)event_count / (events_per_hour * (1 + 1 / options->ratio)) : NAN;
    json_t *row = json_object();
    json_object_set_new(row, "events_needed", event_count > 0 ? json_integer(event_count) : json_null());
    json_object_set_new(row, "hours", json_from_finite(2 * hours_each));
    json_object_set_new(row, "assumed_ratio", json_real(options->ratio));
    json_object_set_new(row, "baseline_hours", json_from_finite(hours_each));
    json_object_set_new(row, "hardened_hours", json_from_finite(hours_each));
    return row;
}

static bool plan_from_expected_fit(const struct plan_options *options, struct error *err)
{
    if (isnan(options->expected_fit) || isnan(options->beam_flux))
        return fail(err, "%s is missing; pass both, as in --fit 20 --beam-flux 5.4e6",
                    isnan(options->expected_fit) ? "--fit" : "--beam-flux");
    if (options->workload_names.count > 0 || rate_query_options_use_database(&options->query))
        return fail(err, "--fit and --beam-flux cannot be combined with workload names, --db, or options that select "
                         "or group runs; remove one or the other");
    if (options->is_separation && isnan(options->ratio))
        return fail(err, "--apart with --fit requires --ratio, because there is no observed ratio without a database");

    json_auto_t *rows = json_pack("[o]", format_expected_fit_row(options));
    if (rate_query_options_get_format(&options->query) == TABLE_JSON) {
        json_auto_t *json = json_pack("{s:f, s:O}", "confidence", options->query.parameters.confidence, "rows", rows);
        json_print(json);
    } else {
        json_auto_t *notes = json_array();
        add_goal_notes(notes, options);
        write_plan_table((struct result_table){.rows = rows, .notes = notes}, options);
    }
    return true;
}

bool command_plan(int argc, char **argv, struct error *err)
{
    struct plan_options options = {
        .query = DEFAULT_RATE_QUERY_OPTIONS,
        .precision_percent = NAN,
        .ratio = NAN,
        .power = DEFAULT_POWER,
        .expected_fit = NAN,
        .beam_flux = NAN,
    };
    const struct cli_option cli_options[] = {
        CLI_NUMBER("within", &options.precision_percent, 0.01, 1000,
                   "plan until both confidence limits are within X percent of the rate (default 20)"),
        CLI_FLAG("apart", &options.is_separation,
                 "plan until each workload can be distinguished from its baseline, or HARDENED from BASELINE"),
        CLI_NUMBER("ratio", &options.ratio, 1e-6, 1e6,
                   "assumed baseline rate divided by hardened rate (default: as observed); implies --apart"),
        CLI_NUMBER("power", &options.power, 0.5, 0.999,
                   "required probability of distinguishing the two rates (default 0.8)"),
        CLI_NUMBER("fit", &options.expected_fit, 1e-9, 1e15, "plan from this expected FIT, without a database"),
        CLI_NUMBER("beam-flux", &options.beam_flux, 1e-9, 1e20,
                   "flux at the board for --fit, in n/cm2/s, such as 5.4e6"),
        CLI_RATE_FILTERS(options.query),
        CLI_RATE_GROUPING(options.query),
        CLI_RATE_OUTPUT(options.query),
        {},
    };
    cli_parse(argc, argv, "plan [--db FILE] [--within PERCENT | --apart [--ratio R] | BASELINE HARDENED]", cli_options,
              &options.workload_names);

    options.is_separation |= options.workload_names.count > 0 || !isnan(options.ratio);
    if (options.is_separation && !isnan(options.precision_percent))
        return fail(err,
                    "--within cannot be combined with --apart, --ratio or workload names; plan one goal at a time");
    if (isnan(options.precision_percent))
        options.precision_percent = DEFAULT_PRECISION_PERCENT;
    if (isnan(options.expected_fit) && isnan(options.beam_flux))
        return plan_from_campaigns(&options, err);
    return plan_from_expected_fit(&options, err);
}
