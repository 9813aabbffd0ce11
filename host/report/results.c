#include "host/report/results.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/format/escape.h"

#include <assert.h>
#include <string.h>

static void write_note(FILE *out, enum table_format format, const char *text)
{
    static const struct {
        const char *prefix, *suffix;
        void (*write_escaped)(FILE *out, const char *text);
    } styles[] = {
        [TABLE_TEXT] = {"", "\n", text_write_printable},
        [TABLE_CSV] = {"", "\n", text_write_printable},
        [TABLE_MARKDOWN] = {"- ", "\n", escape_markdown},
        [TABLE_LATEX] = {"\\par ", "\n", escape_latex},
        [TABLE_HTML] = {"<p class=\"note\">", "</p>\n", escape_html},
    };
    assert(format != TABLE_JSON);
    fputs(styles[format].prefix, out);
    styles[format].write_escaped(out, text);
    fputs(styles[format].suffix, out);
}

void results_write_warnings(FILE *out, enum table_format format, const struct audit_findings *findings)
{
    for (size_t i = 0; findings && i < findings->count; i++) {
        const struct audit_finding *finding = &findings->items[i];
        if (finding->result != AUDIT_RESULT_WARNING)
            continue;
        char *text = finding->command
                         ? text_format("WARNING: %s Suggested command: %s", finding->text, finding->command)
                         : text_format("WARNING: %s", finding->text);
        write_note(out, format, text);
        free(text);
    }
}

void results_write_table(FILE *out, enum table_format format, const struct result_table *table)
{
    struct table_column columns[TABLE_MAX_COLUMNS];
    table_join_columns(columns, table->label_keys, table->columns);
    if (format == TABLE_CSV) {
        for (size_t i = 0; i < json_array_size(table->rows); i++)
            json_object_set_new(json_array_get(table->rows, i), "simulated", json_boolean(table->is_simulated));
        table_write(out, format, columns, table->rows);
        results_write_warnings(stderr, format, table->findings);
        return;
    }

    if (format == TABLE_LATEX)
        fputs("\\begin{table*}\n\\centering\\footnotesize\n", out);
    /* The HTML report has this warning at its top. In Markdown and LaTeX, a paragraph ends with an empty line. */
    if (table->is_simulated && format != TABLE_HTML)
        fputs(format == TABLE_TEXT ? TABLE_SIMULATED_WARNING "\n" : TABLE_SIMULATED_WARNING "\n\n", out);
    table_write(out, format, columns, table->rows);
    fputs(format == TABLE_LATEX ? "\\par\\raggedright\n" : "\n", out);
    for (size_t i = 0; i < json_array_size(table->notes); i++)
        write_note(out, format, json_string_value(json_array_get(table->notes, i)));
    results_write_warnings(out, format, table->findings);
    if (format == TABLE_LATEX)
        fputs("\\end{table*}\n", out);
}

struct row_name results_format_name(json_t *labels)
{
    struct row_name name = {};
    const char *key;
    json_t *label;
    json_object_foreach (labels, key, label) {
        const char *separator = name.text[0] ? " " : "";
        if (json_is_string(label))
            text_append(name.text, sizeof name.text, "%s%s", separator, json_string_value(label));
        else if (json_is_number(label))
            text_append(name.text, sizeof name.text, "%s%s %g", separator, key, json_number_value(label));
    }
    return name;
}

struct row_name results_format_row_name(const struct rate_row *row, const json_t *label_keys)
{
    json_auto_t *labels = rate_row_select_labels(row, label_keys);
    return results_format_name(labels);
}

struct number_text results_format_interval_heading(double confidence)
{
    struct number_text heading;
    snprintf(heading.text, sizeof heading.text, "%g%% interval", 100 * confidence);
    return heading;
}

json_t *results_format_critical_share(const struct rate_row *row)
{
    struct estimate share = row->critical_share;
    if (isnan(share.value))
        return json_null();
    return json_sprintf("%.1f%% (%.1f to %.1f)", 100 * share.value, 100 * share.low, 100 * share.high);
}

/* Appends a note on why the row has no rate, and on the events and the time that it excludes, if any. */
static void add_exclusion_note(json_t *notes, const struct rate_table *table, const struct rate_row *row)
{
    char items[1024] = ""; /* Each item begins with a separator, which is skipped for the first. */
    for (size_t i = 0; i < row->excluded_reason_count; i++) {
        const struct excluded_count *excluded = &row->excluded_counts[i];
        /* The stored name of this reason is "excluded", which would explain nothing here. */
        const char *name = excluded->reason == EXCLUSION_REASON_OPERATOR ? "operator exclusion" : excluded->reason_name;
        text_append(items, sizeof items, ", %lld %s (%s)", (long long)excluded->event_count,
                    excluded->event_count == 1 ? "event" : "events", name);
    }
    if (row->unknown_beam_s > 0)
        text_append(items, sizeof items, ", %s s with an unknown beam", text_format_number(row->unknown_beam_s).text);
    if (row->excluded_s > 0)
        text_append(items, sizeof items, ", %s s in operator exclusions", text_format_number(row->excluded_s).text);

    const char *reason = rate_note_get_text(row->rate.note);
    const char *list = items[0] ? items + strlen(", ") : nullptr;
    if (!reason && !list)
        return;
    struct row_name name = results_format_row_name(row, table->label_keys);
    if (reason && list)
        json_array_append_new(notes,
                              json_from_format("%s: no rate, because %s. Excluded: %s.", name.text, reason, list));
    else if (reason)
        json_array_append_new(notes, json_from_format("%s: no rate, because %s.", name.text, reason));
    else
        json_array_append_new(notes, json_from_format("%s: the rate excludes %s.", name.text, list));
}

static void add_unknown_ends_note(json_t *notes, const struct rate_table *table, const struct rate_row *row)
{
    const struct rate *rate = &row->rate_with_unknown_ends;
    if (!row->has_unknown_ends || !rate_is_available(rate))
        return;
    json_array_append_new(
        notes, json_from_format("%s: if every run whose log has no closing line ended in a DUE, the "
                                "DUE count is %lld and the FIT is %s (%s to %s).",
                                results_format_row_name(row, table->label_keys).text, (long long)rate->event_count,
                                text_format_number(rate->fit.value).text, text_format_number(rate->fit.low).text,
                                text_format_number(rate->fit.high).text));
}

/* If `row` is the first of a numbered setup, such as "vit#2", appends a note on how it differs from `previous`. */
static void add_setup_change_note(json_t *notes, const struct rate_row *row, const struct rate_row *previous)
{
    if (!row->workload || !strchr(row->workload, '#'))
        return;
    json_auto_t *keys = json_array();
    json_add_differing_keys(keys, row->setup, previous->setup);
    if (json_array_size(keys) > 0)
        json_array_append_new(notes, json_from_format("%s %s differs from the workload above it in: %s.",
                                                      row->board_name ? row->board_name : "", row->workload,
                                                      json_join_strings(keys).text));
}

/* The exclusions of a critical SDC row are a subset of those of the SDC row above it, and are not listed again. */
static bool is_covered_by_previous_note(const struct rate_row *row, const struct rate_row *previous)
{
    return row->event_class == EVENT_CLASS_CRITICAL_SDC && previous->event_class == EVENT_CLASS_SDC &&
           row->rate.note == previous->rate.note;
}

static void add_selection_notes(json_t *notes, const struct rate_metadata *metadata)
{
    struct time_span span = metadata->span;
    bool has_start = span.from_us != 0, has_end = span.to_us < CLOCK_NEVER_US;
    struct clock_text start = clock_format_utc(span.from_us), end = clock_format_utc(span.to_us);
    if (has_start || has_end)
        json_array_append_new(notes, json_from_format("Only the time from %s to %s is included.",
                                                      has_start ? start.text : "the start of the campaign",
                                                      has_end ? end.text : "the end of the campaign"));
    if (!isnan(metadata->tolerance))
        json_array_append_new(notes, json_from_format("Tolerable SDCs are not counted if no value differs from the "
                                                      "golden output by more than %g.",
                                                      metadata->tolerance));
}

json_t *results_list_conditions(const struct rate_table *table)
{
    json_t *notes = json_array();
    bool has_untimed_logs = false;
    for (size_t i = 0; i < table->row_count; i++) {
        const struct rate_row *row = &table->rows[i], *previous = i > 0 ? &table->rows[i - 1] : nullptr;
        if (previous)
            add_setup_change_note(notes, row, previous);
        if (!previous || !is_covered_by_previous_note(row, previous))
            add_exclusion_note(notes, table, row);
        add_unknown_ends_note(notes, table, row);
        has_untimed_logs |= row->has_untimed_logs;
    }
    if (has_untimed_logs)
        json_array_append_new(notes, json_from_text("Some logs have no timestamps on their lines, so the busy time of "
                                                    "those runs is spread evenly over their duration."));
    add_selection_notes(notes, &table->metadata);
    return notes;
}

/* `subject` names the quantities that depend on the reference flux, with their verb. */
static void add_method_note(json_t *notes, const struct rate_metadata *metadata, const char *subject)
{
    char calibration[80] = "the facility's calibration uncertainty is additional";
    if (!isnan(metadata->calibration_percent))
        snprintf(calibration, sizeof calibration, "the calibration uncertainty of %g%% is additional",
                 metadata->calibration_percent);
    json_array_append_new(notes, json_from_format("%s at a reference flux of %g n/cm2/h. The intervals are exact and "
                                                  "cover counting statistics only; %s.",
                                                  subject, metadata->parameters.reference_flux, calibration));
}

/* The CSV columns that follow the labels. Scripts read them by name or by position, so the list must not change. */
static const struct table_column csv_columns[] = {
    {.key = "events"},
    {.key = "fluence"},
    {.key = "cross_section"},
    {.key = "cross_section_low"},
    {.key = "cross_section_high"},
    {.key = "fit"},
    {.key = "fit_low"},
    {.key = "fit_high"},
    {.key = "critical_share"},
    {.key = "critical_share_low"},
    {.key = "critical_share_high"},
    {.key = "mebf"},
    {.key = "mebf_low"},
    {.key = "mebf_high"},
    {.key = "pile_up_factor"},
    {.key = "duty_cycle"},
    {.key = "beam_s"},
    {.key = "unknown_beam_s"},
    {.key = "excluded_s"},
    {.key = "nominal"},
    {.key = "simulated"},
    {.key = "confidence"},
    {.key = "reference_flux"},
    {.key = "tolerance"},
    {.key = "calibration_percent"},
    {.key = "from"},
    {.key = "to"},
    {.key = "note"},
    {.key = "spread_evenly"},
    {.key = "left_out_repeat"},
    {.key = "left_out_follow_up"},
    {.key = "left_out_harness"},
    {.key = "left_out_beam_off"},
    {.key = "left_out_unknown_beam"},
    {.key = "left_out_excluded"},
    {.key = "left_out_within_tolerance"},
    {.key = "left_out_unknown_end"},
    {},
};

/* CSV has neither a header nor nested objects, so each row gets the metadata and a cell for each exclusion reason. */
static void add_csv_cells(json_t *cells, const struct rate_row *row, json_t *metadata_json)
{
    json_object_update(cells, metadata_json);
    for (enum exclusion_reason reason = EXCLUSION_REASON_REPEAT; reason <= EXCLUSION_REASON_UNKNOWN_END; reason++) {
        char key[32];
        snprintf(key, sizeof key, "left_out_%s", exclusion_reason_get_name(reason));
        json_object_set_new(cells, key, json_integer(rate_row_count_excluded(row, reason)));
    }
}

/* Adds the cells that only the formats for human readers have. */
static void add_display_cells(json_t *cells, const struct rate_row *row)
{
    json_auto_t *duty_cycle = json_from_finite(row->duty_cycle);
    json_object_set_new(cells, "interval", table_format_range(cells, "fit_low", "fit_high"));
    json_object_set_new(cells, "duty", table_format_percent(duty_cycle));
    json_object_set_new(cells, "basis", json_from_text(row->is_nominal ? "nominal" : "monitor"));
    if (row->event_class == EVENT_CLASS_CRITICAL_SDC)
        json_object_set_new(cells, "share", results_format_critical_share(row));
}

static void write_rates_as_csv(FILE *out, const struct rate_table *table, const struct audit_findings *findings)
{
    json_auto_t *rows = rate_table_format_rows(table), *metadata_json = rate_metadata_format_json(&table->metadata);
    for (size_t i = 0; i < table->row_count; i++)
        add_csv_cells(json_array_get(rows, i), &table->rows[i], metadata_json);
    struct result_table result = {
        .label_keys = table->label_keys,
        .columns = csv_columns,
        .rows = rows,
        .is_simulated = table->metadata.is_simulated,
        .findings = findings,
    };
    results_write_table(out, TABLE_CSV, &result);
}

/* Returns a new array with the conditions of the rates, followed by the notes that explain the table. */
static json_t *list_rate_notes(const struct rate_table *table, bool has_nominal_row)
{
    json_t *notes = results_list_conditions(table);
    if (json_array_size(table->differing_setup_keys) > 0)
        json_array_append_new(notes,
                              json_from_text("Runs with different setups are in separate rows; --pool combines them."));
    if (has_nominal_row)
        json_array_append_new(notes, json_from_text("In a nominal row, some or all of the fluence comes from a flux "
                                                    "that an operator entered and no monitor measured."));
    add_method_note(notes, &table->metadata, "FIT and MEBF (mean executions between failures) are");
    json_array_append_new(notes, json_from_text("The class sdc includes critical_sdc."));
    return notes;
}

void results_write_rates(FILE *out, enum table_format format, const struct rate_table *table,
                         const struct audit_findings *findings)
{
    if (format == TABLE_CSV) {
        write_rates_as_csv(out, table, findings);
        return;
    }
    json_auto_t *rows = rate_table_format_rows(table);
    bool has_nominal_row = false;
    for (size_t i = 0; i < table->row_count; i++) {
        add_display_cells(json_array_get(rows, i), &table->rows[i]);
        has_nominal_row |= table->rows[i].is_nominal;
    }
    json_auto_t *notes = list_rate_notes(table, has_nominal_row);
    struct number_text interval_heading = results_format_interval_heading(table->metadata.parameters.confidence);
    const struct table_column columns[] = {
        {"events", "events", true},
        {"fluence", "n/cm2", true},
        {"cross_section", "sigma cm2", true},
        {"fit", "FIT", true},
        {"interval", interval_heading.text, true},
        {"share", "critical share", true},
        {"mebf", "MEBF", true},
        {"pile_up_factor", "pile-up", true},
        {"duty", "duty", true},
        {has_nominal_row ? "basis" : nullptr, "fluence", false}, /* A null key ends the list. */
        {},
    };
    struct result_table result = {table->label_keys, columns, rows, table->metadata.is_simulated, notes, findings};
    results_write_table(out, format, &result);
}

void results_write_single_rate(FILE *out, enum table_format format, const struct rate *rate,
                               const struct rate_metadata *metadata)
{
    json_t *cells = rate_format_json(rate);
    json_auto_t *rows = json_pack("[o]", cells);
    if (format == TABLE_CSV) {
        json_auto_t *metadata_json = rate_metadata_format_json(metadata);
        add_csv_cells(cells, &(struct rate_row){}, metadata_json);
        results_write_table(out, format, &(struct result_table){.columns = csv_columns, .rows = rows});
        return;
    }

    json_object_set_new(cells, "interval", table_format_range(cells, "fit_low", "fit_high"));
    json_auto_t *notes = json_array();
    if (rate->note != RATE_NOTE_NONE)
        json_array_append_new(notes, json_from_format("There is no rate, because %s.", rate_note_get_text(rate->note)));
    add_method_note(notes, metadata, "FIT is");
    struct number_text interval_heading = results_format_interval_heading(metadata->parameters.confidence);
    const struct table_column columns[] = {
        {"events", "events", true},
        {"fluence", "n/cm2", true},
        {"cross_section", "sigma cm2", true},
        {"fit", "FIT", true},
        {"interval", interval_heading.text, true},
        {},
    };
    results_write_table(out, format, &(struct result_table){.columns = columns, .rows = rows, .notes = notes});
}
