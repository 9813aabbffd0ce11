/* `beamrig report`: writes the HTML report, and each of its figures as an SVG file. */
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/commands/commands.h"
#include "host/commands/rate_query_options.h"
#include "host/report/html_report.h"
#include "host/report/results.h"

#include <stdlib.h>
#include <string.h>

#define REPORT_SUFFIX ".html"

struct command_line {
    char text[2000];
};

struct report_job {
    FILE *out;
    struct command_line command_line;
    struct html_report report;
};

static bool check_query_suits_report(const struct rate_query *query, struct error *err)
{
    static const char *const event_group_keys[] = {"cause", "hour", "day", nullptr};
    static const char *const event_filter_keys[] = {"class", "cause", nullptr};
    for (const char *const *key = event_group_keys; *key; key++)
        if (rate_query_has_group_key(query, *key))
            return fail(err, "a report cannot be grouped by %s; use `beamrig fit --by %s`", *key, *key);
    for (const char *const *key = event_filter_keys; *key; key++)
        if (rate_query_has_filter(query, *key))
            return fail(err, "a report cannot be filtered by %s; use `beamrig fit --%s`", *key, *key);
    return true;
}

static bool write_report(const struct dataset *dataset, void *context, struct error *err)
{
    struct report_job *job = context;
    if (!check_query_suits_report(&dataset->query, err))
        return false;
    if (dataset->selected_count == 0)
        return fail(err, "there is nothing to report: no workload has run yet, or no run matches the options");
    job->report = html_report_write(job->out, dataset, job->command_line.text);
    return true;
}

/* Replaces the file at `path` only if the whole report was written. */
static bool save_report(struct report_job *job, const struct rate_query_options *options, const char *path,
                        struct error *err)
{
    struct atomic_file file;
    if (!atomic_file_open(&file, path, err))
        return false;
    job->out = file.stream;
    bool is_written = rate_query_execute(options, write_report, job, err);
    return atomic_file_close(&file, is_written, err);
}

/* The caller frees the result. */
static char *format_figure_path(const char *directory, const struct report_figure *figure)
{
    return text_format("%s/%s", directory, figure->file_name);
}

static bool save_figures(const struct html_report *report, const char *directory, struct error *err)
{
    bool ok = path_create_directories(directory, err);
    for (size_t i = 0; ok && i < report->figure_count; i++) {
        struct atomic_file file;
        char *path = format_figure_path(directory, &report->figures[i]);
        ok = atomic_file_open(&file, path, err);
        if (ok) {
            fputs(report->figures[i].svg, file.stream);
            ok = atomic_file_close(&file, true, err);
        }
        free(path);
    }
    return ok;
}

static void print_json_summary(const struct html_report *report, const char *report_path, const char *figure_directory)
{
    json_t *figure_paths = json_array();
    for (size_t i = 0; i < report->figure_count; i++) {
        char *path = format_figure_path(figure_directory, &report->figures[i]);
        json_array_append_new(figure_paths, json_from_text(path));
        free(path);
    }
    json_auto_t *json = json_object();
    json_object_set_new(json, "simulated", json_boolean(report->is_simulated));
    json_object_set_new(json, "figures", figure_paths);
    json_object_set_new(json, "findings", audit_findings_format_warnings(&report->findings));
    json_object_set_new(json, "report", json_from_text(report_path));
    json_print(json);
}

static void print_text_summary(const struct html_report *report, const char *report_path, const char *figure_directory)
{
    if (report->is_simulated)
        puts(TABLE_SIMULATED_WARNING);
    printf("Wrote %s, and %zu figures in %s.\n", report_path, report->figure_count, figure_directory);
    results_write_warnings(stdout, TABLE_TEXT, &report->findings);
}

static bool is_path_option(const char *option)
{
    return text_find_choice(option, (const char *[]){"--db", "--output", "--figures", nullptr}) >= 0;
}

static void append_quoted_word(struct command_line *line, const char *word)
{
    char *quoted_word = text_quote_for_shell(word);
    text_append(line->text, sizeof line->text, " %s", quoted_word);
    free(quoted_word);
}

/* Returns the command as it is quoted in the report. Reports are sent to other people, so each path is reduced to its
 * file name. */
static struct command_line format_command_line(int argc, char **argv)
{
    struct command_line line = {"beamrig"};
    for (int i = 0; i < argc; i++) {
        const char *equals_sign = strchr(argv[i], '=');
        char *option = text_format("%.*s", (int)strcspn(argv[i], "="), argv[i]);
        if (equals_sign && is_path_option(option)) {
            append_quoted_word(&line, option);
            append_quoted_word(&line, basename(equals_sign + 1));
        } else if (i > 0 && is_path_option(argv[i - 1])) {
            append_quoted_word(&line, basename(argv[i]));
        } else {
            append_quoted_word(&line, argv[i]);
        }
        free(option);
    }
    return line;
}

bool command_report(int argc, char **argv, struct error *err)
{
    struct rate_query_options options = DEFAULT_RATE_QUERY_OPTIONS;
    const char *report_path = "report.html", *figures_option = nullptr;
    const struct cli_option cli_options[] = {
        CLI_TEXT("output", "FILE", &report_path, "HTML file to write (default report.html)"),
        CLI_TEXT("figures", "DIR", &figures_option,
                 "directory for the SVG figures (default: the --output path with -figures in place of .html)"),
        CLI_RATE_FILTERS(options),
        CLI_RATE_GROUPING(options),
        CLI_JSON(&options.as_json),
        {},
    };
    /* This must come first, because parsing reorders argv. */
    struct report_job job = {.command_line = format_command_line(argc, argv)};
    cli_parse(argc, argv, "report [--db FILE] [--output FILE.html]", cli_options, nullptr);
    if (!text_ends_with(report_path, REPORT_SUFFIX))
        return fail(err, "invalid --output '%s': the name must end in .html, so that no other file is overwritten",
                    report_path);
    if (options.group_keys.count == 0)
        options.group_keys = (struct cli_list){{"workload"}, 1};

    int stem_length = (int)(strlen(report_path) - strlen(REPORT_SUFFIX));
    char *figure_directory =
        figures_option ? text_copy(figures_option) : text_format("%.*s-figures", stem_length, report_path);
    bool ok = save_report(&job, &options, report_path, err) && save_figures(&job.report, figure_directory, err);
    if (ok && options.as_json)
        print_json_summary(&job.report, report_path, figure_directory);
    else if (ok)
        print_text_summary(&job.report, report_path, figure_directory);
    free(figure_directory);
    html_report_close(&job.report);
    return ok;
}
