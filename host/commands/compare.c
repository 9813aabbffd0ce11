/* `beamrig compare`: prints the ratio of two rates, from campaign databases or from two counts and two fluences. */
#include "host/analysis/compare.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/analysis/audit.h"
#include "host/commands/commands.h"
#include "host/commands/rate_query_options.h"
#include "host/report/results.h"

#include <string.h>

static constexpr double MAX_EVENT_COUNT = 1e12;
static constexpr double MIN_FLUENCE = 1e-30;
static constexpr double MAX_FLUENCE = 1e30;

#define NUMBERS_EXAMPLE "--events 283,3 --fluence 3.2e10,3.5e10"
#define RATIO_NOTE                                                                                                     \
    "The ratio is the baseline rate divided by the hardened rate. The facility's calibration uncertainty cancels in "  \
    "it."

/* Writes comparisons in any format but JSON. This sets the columns of `table`, and adds a cell to each of its rows. */
static void write_comparison_table(struct result_table table, enum table_format format, double confidence)
{
    static const struct table_column csv_columns[] = {
        {.key = "baseline"},
        {.key = "hardened"},
        {.key = "baseline_events"},
        {.key = "hardened_events"},
        {.key = "baseline_fluence"},
        {.key = "hardened_fluence"},
        {.key = "baseline_fit"},
        {.key = "hardened_fit"},
        {.key = "ratio"},
        {.key = "low"},
        {.key = "high"},
        {.key = "p_value"},
        {.key = "nominal"},
        {.key = "simulated"},
        {.key = "verdict"},
        {},
    };
    struct number_text interval_heading = results_format_interval_heading(confidence);
    const struct table_column display_columns[] = {
        {"baseline", "baseline", false},
        {"baseline_events", "events", true},
        {"baseline_fit", "FIT", true},
        {"hardened", "hardened", false},
        {"hardened_events", "events", true},
        {"hardened_fit", "FIT", true},
        {"ratio", "ratio", true},
        {"interval", interval_heading.text, true},
        {"p_value", "p", true},
        {},
    };
    for (size_t i = 0; i < json_array_size(table.rows); i++) {
        json_t *row = json_array_get(table.rows, i);
        json_object_set_new(row, "interval", table_format_range(row, "low", "high"));
    }
    table.columns = format == TABLE_CSV ? csv_columns : display_columns;
    results_write_table(stdout, format, &table);
}

struct campaign_comparison {
    struct cli_operands workload_names;
    struct rate_table rates;
    struct rate_pairs pairs;
    struct comparison *comparisons; /* One for each pair. */
    struct audit_findings findings;
};

static bool compare_workloads(const struct dataset *dataset, void *context, struct error *err)
{
    struct campaign_comparison *result = context;
    result->rates = rate_table_compute(dataset);
    if (!rate_query_select_pairs(&result->pairs, &result->rates, result->workload_names, err))
        return false;
    result->comparisons = memory_allocate_zeroed(result->pairs.count, sizeof *result->comparisons);
    for (size_t i = 0; i < result->pairs.count; i++)
        result->comparisons[i] = compare_pair(result->pairs.items[i], dataset->query.parameters.confidence);
    result->findings = audit_run_checks(dataset);
    return true;
}

/* Returns a new string with the conclusion for one pair, and anything besides the hardening that may affect it. */
static json_t *describe_pair(struct rate_pair pair, const struct comparison *comparison, const json_t *shared_keys)
{
    char caveats[400] = "";
    json_auto_t *differences = compare_list_setup_differences(pair);
    size_t expected_difference_count = json_array_contains_text(differences, "hardening") ? 1 : 0;
    if (json_array_size(differences) > expected_difference_count)
        text_append(caveats, sizeof caveats, " Their setups differ in: %s.", json_join_strings(differences).text);
    if (pair.baseline->is_nominal || pair.hardened->is_nominal)
        text_append(caveats, sizeof caveats, " Some of the fluence is nominal.");

    char *conclusion = compare_describe_outcome(comparison);
    json_t *note =
        json_from_format("%s: %s%s", results_format_row_name(pair.baseline, shared_keys).text, conclusion, caveats);
    free(conclusion);
    return note;
}

static void print_comparisons(const struct campaign_comparison *result, enum table_format format)
{
    const struct rate_metadata *metadata = &result->rates.metadata;
    json_auto_t *shared_keys = compare_list_shared_keys(&result->rates);
    json_auto_t *notes = results_list_conditions(&result->rates);
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < result->pairs.count; i++)
        json_array_append_new(
            rows, compare_format_pair_json(&result->rates, result->pairs.items[i], &result->comparisons[i]));

    if (format == TABLE_JSON) {
        json_auto_t *json = rate_metadata_format_json(metadata);
        json_object_set(json, "labels", shared_keys);
        json_object_set(json, "rows", rows);
        json_object_set(json, "conditions", notes);
        json_object_set_new(json, "findings", audit_findings_format_warnings(&result->findings));
        json_print(json);
        return;
    }
    for (size_t i = 0; i < result->pairs.count; i++)
        json_array_append_new(notes, describe_pair(result->pairs.items[i], &result->comparisons[i], shared_keys));
    json_array_append_new(
        notes, json_from_format("FIT is at a reference flux of %g n/cm2/h.", metadata->parameters.reference_flux));
    json_array_append_new(notes, json_from_text(RATIO_NOTE));
    struct result_table table = {
        .label_keys = shared_keys,
        .rows = rows,
        .is_simulated = metadata->is_simulated,
        .notes = notes,
        .findings = &result->findings,
    };
    write_comparison_table(table, format, metadata->parameters.confidence);
}

static bool compare_campaign_rates(const struct rate_query_options *options, struct cli_operands workload_names,
                                   struct error *err)
{
    struct campaign_comparison result = {.workload_names = workload_names};
    bool ok = rate_query_execute(options, compare_workloads, &result, err);
    if (ok)
        print_comparisons(&result, rate_query_options_get_format(options));
    audit_findings_close(&result.findings);
    free(result.comparisons);
    free(result.pairs.items);
    rate_table_close(&result.rates);
    return ok;
}

/* Parses "A,B". Returns false unless both are numbers from `min` to `max`. */
static bool parse_number_pair(const char *text, double min, double max, double numbers[2])
{
    const char *comma = strchr(text, ',');
    if (!comma)
        return false;
    char *first_text = text_format("%.*s", (int)(comma - text), text);
    bool is_parsed = text_parse_number(first_text, &numbers[0]) && text_parse_number(comma + 1, &numbers[1]);
    free(first_text);
    return is_parsed && fmin(numbers[0], numbers[1]) >= min && fmax(numbers[0], numbers[1]) <= max;
}

static void print_single_comparison(const struct comparison *comparison, enum table_format format)
{
    json_t *row = compare_format_json(comparison);
    json_object_set_new(row, "baseline", json_from_text(comparison->baseline.name));
    json_object_set_new(row, "hardened", json_from_text(comparison->hardened.name));
    json_object_set_new(row, "baseline_events", json_integer(comparison->baseline.event_count));
    json_object_set_new(row, "hardened_events", json_integer(comparison->hardened.event_count));
    json_object_set_new(row, "baseline_fluence", json_real(comparison->baseline.effective_fluence));
    json_object_set_new(row, "hardened_fluence", json_real(comparison->hardened.effective_fluence));
    json_auto_t *rows = json_pack("[o]", row);

    if (format == TABLE_JSON) {
        /* The fields of the only row are repeated at the top level, where scripts read them. */
        json_auto_t *json = json_copy(row);
        json_object_set_new(json, "confidence", json_real(comparison->confidence));
        json_object_set(json, "rows", rows);
        json_print(json);
        return;
    }
    char *conclusion = compare_describe_outcome(comparison);
    json_auto_t *notes = json_pack("[s, s]", conclusion, RATIO_NOTE);
    free(conclusion);
    write_comparison_table((struct result_table){.rows = rows, .notes = notes}, format, comparison->confidence);
}

static bool compare_numbers(const struct rate_query_options *options, const char *events_text, const char *fluence_text,
                            struct error *err)
{
    if (!events_text || !fluence_text)
        return fail(err, "%s is missing; pass both, as in " NUMBERS_EXAMPLE, events_text ? "--fluence" : "--events");
    double counts[2], fluences[2];
    if (!parse_number_pair(events_text, 0, MAX_EVENT_COUNT, counts) || counts[0] != floor(counts[0]) ||
        counts[1] != floor(counts[1]))
        return fail(err, "invalid --events '%s': expected two integers from 0 to %g, as in " NUMBERS_EXAMPLE,
                    events_text, MAX_EVENT_COUNT);
    if (!parse_number_pair(fluence_text, MIN_FLUENCE, MAX_FLUENCE, fluences))
        return fail(err, "invalid --fluence '%s': expected two numbers from %g to %g, as in " NUMBERS_EXAMPLE,
                    fluence_text, MIN_FLUENCE, MAX_FLUENCE);

    struct comparison_side baseline = {"A", (int64_t)counts[0], fluences[0]};
    struct comparison_side hardened = {"B", (int64_t)counts[1], fluences[1]};
    struct comparison comparison = compare_sides(baseline, hardened, options->parameters.confidence);
    print_single_comparison(&comparison, rate_query_options_get_format(options));
    return true;
}

bool command_compare(int argc, char **argv, struct error *err)
{
    struct rate_query_options options = DEFAULT_RATE_QUERY_OPTIONS;
    const char *events_text = nullptr, *fluence_text = nullptr;
    struct cli_operands workload_names;
    const struct cli_option cli_options[] = {
        CLI_RATE_FILTERS(options),
        CLI_RATE_GROUPING(options),
        CLI_RATE_OUTPUT(options),
        CLI_TEXT("events", "A,B", &events_text, "compare two event counts, without a database"),
        CLI_TEXT("fluence", "X,Y", &fluence_text, "the two fluences for --events, in n/cm2"),
        {},
    };
    cli_parse(argc, argv, "compare [--db FILE] [BASELINE HARDENED] | --events A,B --fluence X,Y", cli_options,
              &workload_names);
    if (!events_text && !fluence_text)
        return compare_campaign_rates(&options, workload_names, err);
    if (workload_names.count > 0 || rate_query_options_use_database(&options))
        return fail(err, "--events and --fluence cannot be combined with workload names, --db, or options that select "
                         "or group runs; remove one or the other");
    return compare_numbers(&options, events_text, fluence_text, err);
}
