#include "host/report/html_report.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/analysis/audit.h"
#include "host/analysis/beam_time.h"
#include "host/report/figures.h"
#include "host/report/html.h"
#include "host/report/provenance.h"
#include "host/report/results.h"
#include "host/report/summary_tables.h"
#include "host/store/report_queries.h"

#include <assert.h>

static const char method_html[] = {
#embed "method.html" suffix(, 0)
};

struct report_writer {
    FILE *out;
    const struct dataset *dataset;
    struct rate_table rates;
    struct html_report report;
    /* The figure that is being drawn, between begin_figure and end_figure. */
    FILE *figure_stream;
    char *figure_svg;
    size_t figure_size;
};

/* Returns the stream to draw the next figure in. */
static FILE *begin_figure(struct report_writer *writer)
{
    writer->figure_stream = open_memstream(&writer->figure_svg, &writer->figure_size);
    return writer->figure_stream;
}

/* Embeds the figure in the report, and keeps it so that the caller can also save it as `file_name`. */
static void end_figure(struct report_writer *writer, const char *file_name, const char *caption)
{
    fclose(writer->figure_stream);
    fprintf(writer->out, "<figure>%s", writer->figure_svg);
    html_write_template(writer->out, "<figcaption>{}</figcaption></figure>\n", caption);
    *APPEND(writer->report.figures, writer->report.figure_count) =
        (struct report_figure){text_copy(file_name), writer->figure_svg};
}

/* Writes the row of totals below the title. */
static void write_totals(FILE *out, const struct dataset *dataset)
{
    json_auto_t *board_names = json_object(); /* Used as a set. */
    struct time_slice total = {};
    for (size_t i = 0; i < dataset->selected_count; i++) {
        struct time_slice series_total = series_sum_slices(dataset->selected[i]);
        json_object_set_new(board_names, dataset->selected[i]->board_name, json_null());
        time_slice_add(&total, &series_total);
    }
    double fluence = total.exposure.due.fluence;
    double exponent = floor(log10(fmax(fluence, 1))), mantissa = fluence / pow(10, exponent);
    fprintf(out, "<div class=\"tiles\"><div><b>%zu</b>boards</div>", json_object_size(board_names));
    fprintf(out, "<div><b>%s</b>board-hours in the beam</div>",
            text_format_number(total.exposure.due.beam_on_s / 3600).text);
    fprintf(out, "<div><b>%.2f&times;10<sup>%.0f</sup></b>n/cm² over all boards</div>", mantissa, exponent);
    fprintf(out, "<div><b>%lld</b>SDCs</div>", (long long)total.sdc_count);
    fprintf(out, "<div><b>%lld</b>of them critical</div>", (long long)total.critical_sdc_count);
    fprintf(out, "<div><b>%lld</b>DUEs</div></div>\n", (long long)total.due_count);
}

static struct text_line join_campaign_names(const struct dataset *dataset)
{
    struct text_line title = {};
    for (size_t i = 0; i < dataset->campaign_count; i++) {
        char *name = report_queries_get_campaign_name(dataset->campaigns[i].db);
        text_append(title.text, sizeof title.text, "%s%s", i > 0 ? ", " : "", name ? name : "Beam campaign");
        free(name);
    }
    return title;
}

static void write_warnings(FILE *out, const struct audit_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        const struct audit_finding *finding = &findings->items[i];
        if (finding->result != AUDIT_RESULT_WARNING)
            continue;
        html_write_template(out, "<p class=\"warning\"><b>Warning.</b> {}", finding->text);
        if (finding->command)
            html_write_template(out, "<br><code>{}</code>", finding->command);
        fputs("</p>\n", out);
    }
}

static void write_header(const struct report_writer *writer)
{
    FILE *out = writer->out;
    struct text_line title = join_campaign_names(writer->dataset);
    struct time_span span = dataset_get_span(writer->dataset);
    fputs(HTML_PREAMBLE
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
          out);
    html_write_template(out, "<title>{}: neutron beam results</title>\n", title.text);
    fprintf(out, "<style>\n%s</style>\n<body>\n", html_stylesheet);
    html_write_template(out, "<h1>{}</h1>\n<p class=\"faint\">Neutron beam results, {} to {}</p>\n", title.text,
                        clock_format_local("%e %B %Y, %R", span.from_us).text,
                        clock_format_local("%e %B %Y, %R %Z", span.to_us).text);
    if (writer->report.is_simulated)
        fputs("<p class=\"alarm\"><b>" TABLE_SIMULATED_WARNING "</b></p>\n", out);
    write_totals(out, writer->dataset);
    write_warnings(out, &writer->report.findings);
}

static void write_rate_sections(struct report_writer *writer)
{
    FILE *out = writer->out;
    fputs("<h2>Failure rates</h2>\n", out);
    figure_write_rates(begin_figure(writer), &writer->rates);
    end_figure(writer, "fit.svg",
               "FIT is the number of failures in 10⁹ hours. Boards that ran the same setup are pooled. An open square "
               "marks a hardened workload, and an arrow marks the upper limit of a rate with no events.");
    results_write_rates(out, TABLE_HTML, &writer->rates, nullptr);

    fputs("<h2>Size of the errors</h2>\n", out);
    summary_tables_write_severity(out, writer->dataset);
    fputs("<h2>Critical SDCs, baseline and hardened</h2>\n", out);
    summary_tables_write_hardening(out, &writer->rates);
}

static void write_cumulative_section(struct report_writer *writer)
{
    struct dataset fine_dataset = figure_load_fine_dataset(writer->dataset);
    const struct dataset *dataset = fine_dataset.campaign_count > 0 ? &fine_dataset : writer->dataset;
    fputs("<h2>Events against fluence</h2>\n<div class=\"figures\">\n", writer->out);
    figure_write_cumulative(begin_figure(writer), dataset, EVENT_CLASS_SDC);
    end_figure(writer, "sdc-fluence.svg",
               "Cumulative SDCs. The slope is the cross section, so a straight line means that it is constant.");
    figure_write_cumulative(begin_figure(writer), dataset, EVENT_CLASS_DUE);
    end_figure(writer, "due-fluence.svg", "Cumulative DUEs.");
    fputs("</div>\n", writer->out);
    dataset_close(&fine_dataset);
}

struct cause_count {
    const char *cause; /* Borrowed from the dataset. */
    double due_count;
    size_t first_seen_index; /* Orders causes that have equal counts. */
    char annotation[48];
};

struct cause_counts {
    struct cause_count *items;
    size_t count;
    double total_due_count;
};

static void add_dues(struct cause_counts *causes, const char *cause, int64_t due_count)
{
    size_t index = 0;
    while (index < causes->count && !text_equals(causes->items[index].cause, cause))
        index++;
    if (index == causes->count)
        *APPEND(causes->items, causes->count) = (struct cause_count){.cause = cause, .first_seen_index = index};
    causes->items[index].due_count += (double)due_count;
    causes->total_due_count += (double)due_count;
}

static int compare_by_descending_count(const void *left, const void *right)
{
    const struct cause_count *a = left, *b = right;
    if (a->due_count != b->due_count)
        return COMPARE(b->due_count, a->due_count);
    return COMPARE(b->first_seen_index, a->first_seen_index);
}

/* Returns the number of counted DUEs of each cause, most frequent first. The caller frees `items`. */
static struct cause_counts count_due_causes(const struct dataset *dataset)
{
    struct cause_counts causes = {};
    for (size_t series_index = 0; series_index < dataset->selected_count; series_index++) {
        const struct series *series = dataset->selected[series_index];
        for (size_t i = 0; i < series->event_count_length; i++) {
            const struct event_count *entry = &series->event_counts[i];
            if (entry->event_class == EVENT_CLASS_DUE && entry->exclusion_reason == EXCLUSION_REASON_NONE)
                add_dues(&causes, entry->cause, entry->count);
        }
    }
    if (causes.count > 0)
        qsort(causes.items, causes.count, sizeof *causes.items, compare_by_descending_count);
    return causes;
}

static void write_due_cause_section(struct report_writer *writer)
{
    fputs("<h2>Causes of DUEs</h2>\n", writer->out);
    struct cause_counts causes = count_due_causes(writer->dataset);
    if (causes.count == 0) {
        fputs("<p class=\"note\">No DUEs were counted.</p>\n", writer->out);
        return;
    }
    struct bar *bars = memory_allocate_zeroed(causes.count, sizeof *bars);
    for (size_t i = 0; i < causes.count; i++) {
        struct cause_count *item = &causes.items[i];
        snprintf(item->annotation, sizeof item->annotation, "%.0f (%.0f%%)", item->due_count,
                 100 * item->due_count / causes.total_due_count);
        bars[i] = (struct bar){item->cause, &item->due_count, item->annotation};
    }
    struct bar_chart chart = {
        .bars = bars,
        .bar_count = causes.count,
        .segment_count = 1,
        .axis_name = "DUEs",
        .is_simulated = writer->report.is_simulated,
    };
    figure_write_bars(begin_figure(writer), &chart);
    end_figure(writer, "due-causes.svg",
               "Counted DUEs by cause. A failed restart is part of the preceding DUE and is not counted again.");
    free(bars);
    free(causes.items);
}

static const char *const beam_time_names[BEAM_TIME_CATEGORY_COUNT] = {
    [BEAM_TIME_CHECKED] = "checked iterations",
    [BEAM_TIME_UNCHECKED] = "between iterations",
    [BEAM_TIME_RECOVERING] = "recovering from a failure",
    [BEAM_TIME_IDLE] = "loading, stopped or other work",
    [BEAM_TIME_EXCLUDED] = "excluded",
    [BEAM_TIME_UNKNOWN_BEAM] = "beam unknown",
    [BEAM_TIME_BEAM_OFF] = "beam off",
};

struct time_unit {
    const char *name;
    double duration_s;
};

/* Rounds to two decimals. A duration is a difference of sums and can be negative, in which case this returns 0. */
static double convert_duration(double duration_s, struct time_unit unit)
{
    return fmax(round(100 * duration_s / unit.duration_s) / 100, 0);
}

static void write_beam_time_figure(struct report_writer *writer, struct beam_time_list boards, struct time_unit unit)
{
    struct bar *bars = memory_allocate_zeroed(boards.count, sizeof *bars);
    double (*durations)[BEAM_TIME_CATEGORY_COUNT] = memory_allocate_zeroed(boards.count, sizeof *durations);
    for (size_t i = 0; i < boards.count; i++) {
        for (size_t category = 0; category < BEAM_TIME_CATEGORY_COUNT; category++)
            durations[i][category] = convert_duration(boards.items[i].durations_s[category], unit);
        bars[i] = (struct bar){.name = boards.items[i].board_name, .values = durations[i]};
    }
    struct bar_chart chart = {
        .bars = bars,
        .bar_count = boards.count,
        .segment_names = beam_time_names,
        .segment_count = BEAM_TIME_CATEGORY_COUNT,
        .axis_name = unit.name,
        .is_simulated = writer->report.is_simulated,
    };
    figure_write_bars(begin_figure(writer), &chart);
    end_figure(writer, "beam-time.svg",
               "The time of each board from the first run of the campaign to the last. The beam was on in the first "
               "four categories.");
    free(durations);
    free(bars);
}

static void write_flux_figures(struct report_writer *writer)
{
    const struct dataset *dataset = writer->dataset;
    for (size_t i = 0; i < dataset->campaign_count; i++) {
        const struct dataset_campaign *campaign = &dataset->campaigns[i];
        char file_name[32] = "flux.svg";
        if (i > 0)
            snprintf(file_name, sizeof file_name, "flux-%zu.svg", i + 1);
        struct time_span span = aggregates_get_span(&campaign->aggregates, dataset->query.aggregation.span);
        figure_write_timeline(begin_figure(writer), campaign->db, span);
        end_figure(writer, file_name,
                   "The flux at the facility's reference point, and the times of the events of all boards. Grey areas "
                   "mark an unknown beam.");
    }
}

static void write_beam_time_table(FILE *out, struct beam_time_list boards, struct time_unit unit)
{
    struct table_column columns[TABLE_MAX_COLUMNS] = {{"board", "board", false}, {"used", "beam used", true}};
    for (size_t category = 0; category < BEAM_TIME_CATEGORY_COUNT; category++)
        columns[2 + category] = (struct table_column){beam_time_names[category], beam_time_names[category], true};

    json_auto_t *rows = json_array();
    for (size_t i = 0; i < boards.count; i++) {
        const struct board_beam_time *board = &boards.items[i];
        json_auto_t *used_fraction = json_from_finite(board->used_fraction);
        json_t *row =
            JSON_OBJECT({"board", json_from_text(board->board_name)}, {"used", table_format_percent(used_fraction)});
        for (size_t category = 0; category < BEAM_TIME_CATEGORY_COUNT; category++)
            json_object_set_new(row, beam_time_names[category],
                                json_real(convert_duration(board->durations_s[category], unit)));
        json_array_append_new(rows, row);
    }
    table_write(out, TABLE_HTML, columns, rows);
    html_write_template(out,
                        "<p class=\"note\">Times are in {}. Beam used is the percentage of the time with the beam on "
                        "that was spent in checked iterations.</p>\n",
                        unit.name);
}

static void write_beam_time_section(struct report_writer *writer)
{
    struct time_span span = dataset_get_span(writer->dataset);
    bool is_long_campaign = span.to_us - span.from_us >= 2 * HOUR_US;
    struct time_unit unit = is_long_campaign ? (struct time_unit){"hours", 3600} : (struct time_unit){"minutes", 60};
    struct beam_time_list boards = beam_time_compute(writer->dataset);
    fputs("<h2>Use of the beam time</h2>\n<div class=\"figures\">\n", writer->out);
    write_beam_time_figure(writer, boards, unit);
    write_flux_figures(writer);
    fputs("</div>\n", writer->out);
    write_beam_time_table(writer->out, boards, unit);
    free(boards.items);
}

static void write_board_rate_section(FILE *out, const struct dataset *dataset)
{
    struct dataset by_board = *dataset; /* A shallow copy, which must not be closed. */
    by_board.query.group_keys = group_by_board_and_workload;
    struct rate_table rates = rate_table_compute(&by_board);
    fputs("<h2>Failure rates by board</h2>\n", out);
    results_write_rates(out, TABLE_HTML, &rates, nullptr);
    rate_table_close(&rates);
}

static void write_audit_section(FILE *out, const struct audit_findings *findings)
{
    static const struct table_column columns[] = {
        {"check", "check", false}, {"result", "result", false}, {"text", "finding", false}, {}};
    json_auto_t *rows = audit_findings_format_all(findings);
    fputs("<h2>Checks on the data</h2>\n", out);
    table_write(out, TABLE_HTML, columns, rows);
}

struct html_report html_report_write(FILE *out, const struct dataset *dataset, const char *command_line)
{
    assert(dataset->selected_count > 0);
    struct report_writer writer = {.out = out, .dataset = dataset, .rates = rate_table_compute(dataset)};
    writer.report.findings = audit_run_checks(dataset);
    writer.report.is_simulated = writer.rates.metadata.is_simulated;

    write_header(&writer);
    write_rate_sections(&writer);
    write_cumulative_section(&writer);
    write_due_cause_section(&writer);
    write_beam_time_section(&writer);
    write_board_rate_section(out, dataset);
    write_audit_section(out, &writer.report.findings);
    fprintf(out, "<h2>Method</h2>\n%s<h2>Provenance</h2>\n", method_html);
    html_write_template(out, "<p>Generated on {} by beamrig " BEAMRIG_VERSION " with the command <code>{}</code></p>\n",
                        clock_format_local("%e %B %Y", clock_get_utc_us()).text, command_line);
    provenance_write_tables(out, dataset);
    fputs("</body></html>\n", out);

    rate_table_close(&writer.rates);
    return writer.report;
}

void html_report_close(struct html_report *report)
{
    for (size_t i = 0; i < report->figure_count; i++) {
        free(report->figures[i].file_name);
        free(report->figures[i].svg);
    }
    free(report->figures);
    audit_findings_close(&report->findings);
}
