/* `beamrig export logs`: writes each run as a libLogHelper log file, in a directory for each board. */
#include "common/base/file.h"
#include "common/cli/progress_bar.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/report/log_export.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Returns a new string that is safe as a path component. A name from an imported log may contain any character. */
static char *sanitize_path_component(const char *name)
{
    char *component = text_format("%.100s", name[0] ? name : "_");
    for (char *c = component; *c; c++) {
        bool is_allowed = isalnum((unsigned char)*c) || *c == '-' || (*c == '.' && c > component);
        if (!is_allowed)
            *c = '_';
    }
    return component;
}

/* Returns a new string: an unused path for the run's log in `directory`. A file name has only whole seconds, so if that
 * of the run's start is taken, the next free second is used. */
static char *choose_log_path(const char *directory, const char *board_name, const struct export_run *run)
{
    char *workload = sanitize_path_component(run->workload);
    bool has_ecc = text_equals(json_get_text(run->setup, "ecc"), "on");
    char *path = nullptr;
    for (int64_t time_us = run->started_us; !path || path_exists(path); time_us += SECOND_US) {
        free(path);
        path = text_format("%s/%s_%s_ECC_%s_%s.log", directory, clock_format_local("%Y_%m_%d_%H_%M_%S", time_us).text,
                           workload, has_ecc ? "ON" : "OFF", board_name);
    }
    free(workload);
    return path;
}

/* Creates the file at `path`, and adds the number of SDCs in it to `sdc_count`. */
static bool write_log_file(struct db *db, const char *path, const struct export_run *run, int64_t *sdc_count,
                           struct error *err)
{
    FILE *out = fopen(path, "wxe");
    if (!out)
        return fail_errno(err, "cannot write the log file '%s'", path);
    *sdc_count += log_export_write_run(out, db, run);
    bool has_write_error = ferror(out);
    if (fclose(out) != 0 || has_write_error)
        return fail_errno(err, "cannot write the log file '%s'", path);
    return true;
}

static bool export_one_run(struct db *db, const char *output_directory, const struct export_run *run,
                           int64_t *sdc_count, struct error *err)
{
    char *board_name = sanitize_path_component(run->board_name);
    char *board_directory = text_format("%s/%s", output_directory, board_name);
    char *path = choose_log_path(board_directory, board_name, run);
    bool ok = path_create_directories(board_directory, err) && write_log_file(db, path, run, sdc_count, err);
    free(path);
    free(board_directory);
    free(board_name);
    return ok;
}

/* Writes a log file for each run, and returns the summary, or nullptr on failure. `context` is the output directory. */
static json_t *export_all_runs(struct db *db, void *context, struct error *err)
{
    const char *output_directory = context;
    int64_t run_count = 0, sdc_count = 0, total_run_count = export_queries_count_runs(db);
    struct export_cursor cursor = export_queries_open_runs(db);
    struct export_run run;
    bool ok = true;
    for (; ok && export_queries_next_run(cursor, &run); run_count++) {
        progress_bar_update("Writing logs", (double)run_count, (double)total_run_count);
        ok = export_one_run(db, output_directory, &run, &sdc_count, err);
        export_run_free(&run);
    }
    progress_bar_update("", 1, 1); /* a full bar erases itself */
    if (!ok)
        return nullptr;
    json_t *note = json_from_format("Wrote %lld logs with %lld SDCs to %s.", (long long)run_count, (long long)sdc_count,
                                    output_directory);
    return JSON_OBJECT({"runs", json_integer(run_count)}, {"sdcs", json_integer(sdc_count)},
                       {"folder", json_from_text(output_directory)}, {"notes", json_pack("[o]", note)});
}

static bool is_log_file_name(const char *name)
{
    return text_ends_with(name, ".log");
}

/* Analysis scripts read every log in a directory, so an earlier export there would make them count runs twice. */
static bool check_output_directory(const char *directory, struct error *err)
{
    if (!directory[0])
        return fail(err, "the output directory's name is empty; give a name such as logs");
    if (!path_exists(directory))
        return true;
    struct file_list existing = {};
    bool ok = file_list_add(&existing, directory, is_log_file_name, err);
    if (ok && existing.count > 0)
        ok = fail(err,
                  "the log file '%s' already exists, so analysis scripts could count a run twice; give a new output "
                  "directory",
                  existing.paths[0]);
    file_list_free(&existing);
    return ok;
}

bool command_export(int argc, char **argv, struct error *err)
{
    const char *database_path = nullptr, *timezone_name = "UTC", *output_directory = nullptr;
    struct cli_operands operands;
    bool as_json = false;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&database_path),
        CLI_TEXT("output", "DIR", &output_directory,
                 "the output directory, which gets a subdirectory for each board (default logs)"),
        CLI_TEXT("timezone", "ZONE", &timezone_name,
                 "the time zone of the logs (default UTC); radiation-setup's scripts expect that of the count log"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "export logs [DIR] [--timezone ZONE]", option_table, &operands);
    int max_operand_count = output_directory ? 1 : 2;
    if (operands.count == 0 || operands.count > max_operand_count || !text_equals(operands.values[0], "logs"))
        return fail(err, "expected 'logs' and at most one output directory, as in `beamrig export logs logs/`");
    if (!output_directory)
        output_directory = operands.count > 1 ? operands.values[1] : "logs";
    if (!timezone_select(timezone_name, err) || !check_output_directory(output_directory, err))
        return false;

    json_auto_t *summary = database_run_read(database_path, export_all_runs, (void *)output_directory, err);
    if (!summary)
        return false;
    command_print_result(summary, as_json, nullptr, "logs");
    return true;
}
