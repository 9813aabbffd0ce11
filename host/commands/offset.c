/* `beamrig offset`: shows or sets the clock correction of the count log, or of sets of imported logs. */
#include "common/base/text.h"
#include "host/commands/commands.h"
#include "host/report/annotations.h"
#include "host/store/journal.h"
#include "host/store/log_timing.h"
#include "host/store/logs.h"

#include <math.h>
#include <stdlib.h>

static constexpr double MAX_COUNTS_OFFSET_DAYS = 31;

struct offset_options {
    const char *database_path;
    double offset_s;                   /* NaN without --set */
    struct cli_operands set_selectors; /* the operands after the clock's name: ids of log sets, or "all" */
    bool as_json;
};

static json_t *list_count_sources(struct db *db, void *, struct error *)
{
    return JSON_OBJECT({"counts", annotations_list_count_sources(db)});
}

static json_t *set_counts_offset(struct db *db, void *context, struct error *err)
{
    const struct offset_options *options = context;
    if (!counts_get_active_source(db).id) {
        error_set(err, "the campaign has no counts yet; import them with `beamrig import counts` first");
        return nullptr;
    }
    counts_set_clock_offset(db, llround(options->offset_s * 1e6));
    journal_table_add_command(db, JOURNAL_KIND_OFFSET, "%s is added to the count log's times",
                              text_format_duration(options->offset_s).text);
    return list_count_sources(db, nullptr, err);
}

static json_t *list_log_sets(struct db *db, void *, struct error *)
{
    return JSON_OBJECT({"logs", annotations_list_log_sets(db)});
}

/* Sets the clock correction of each selected log set, which is the logs of one board and writer from one directory.
 * `context` is a struct offset_options. Returns the list of sets, or nullptr if a selector matches none. */
static json_t *set_log_offsets(struct db *db, void *context, struct error *err)
{
    const struct offset_options *options = context;
    for (int i = 0; i < options->set_selectors.count; i++) {
        const char *selector = options->set_selectors.values[i];
        size_t set_count;
        int64_t *set_ids = logs_select_sets(db, selector, &set_count);
        for (size_t j = 0; j < set_count; j++)
            log_timing_set_clock_offset(db, set_ids[j], llround(options->offset_s * 1e6));
        free(set_ids);
        if (set_count == 0) {
            error_set(err, "no set of logs has the id '%s'; `beamrig offset logs` lists them", selector);
            return nullptr;
        }
        journal_table_add_command(db, JOURNAL_KIND_OFFSET, "%s is added to the times of the set of logs '%s'",
                                  text_format_duration(options->offset_s).text, selector);
    }
    return list_log_sets(db, nullptr, err);
}

static bool run_for_counts(struct offset_options *options, struct error *err)
{
    if (options->set_selectors.count > 0)
        return fail(err, "unexpected argument '%s': only `beamrig offset logs` takes ids",
                    options->set_selectors.values[0]);
    if (fabs(options->offset_s) > MAX_COUNTS_OFFSET_DAYS * 86400)
        return fail(err, "--set %s is out of range: the count log's offset must be within %g days",
                    text_format_duration(options->offset_s).text, MAX_COUNTS_OFFSET_DAYS);
    json_auto_t *result =
        isnan(options->offset_s)
            ? database_run_read(options->database_path, list_count_sources, nullptr, err)
            : database_run_update(options->database_path, STORE_WRITE, set_counts_offset, options, err);
    if (!result)
        return false;
    command_print_result(result, options->as_json, annotations_count_source_columns, "counts");
    return true;
}

static bool run_for_logs(struct offset_options *options, struct error *err)
{
    bool has_offset = !isnan(options->offset_s), has_selectors = options->set_selectors.count > 0;
    if (has_offset != has_selectors)
        return fail(err, "a clock correction needs both the ids of the imported log sets (or 'all') and --set, as in "
                         "`beamrig offset logs 2 --set 7h`; `beamrig offset logs` lists the ids");
    json_auto_t *result = has_offset
                              ? database_run_update(options->database_path, STORE_WRITE, set_log_offsets, options, err)
                              : database_run_read(options->database_path, list_log_sets, nullptr, err);
    if (!result)
        return false;
    command_print_result(result, options->as_json, annotations_log_set_columns, "logs");
    return true;
}

bool command_offset(int argc, char **argv, struct error *err)
{
    struct offset_options options = {.offset_s = NAN};
    struct cli_operands operands;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&options.database_path),
        CLI_SECONDS("set", &options.offset_s, -4e9, 4e9,
                    "the offset to add to the logged times, such as -1h or 90s; 0 removes it"),
        CLI_JSON(&options.as_json),
        {},
    };
    cli_parse(argc, argv, "offset counts [--set TIME] | logs [ID... | all --set TIME]", option_table, &operands);
    if (operands.count == 0) {
        if (isnan(options.offset_s))
            return run_for_counts(&options, err);
        return fail(err, "--set needs the clock to correct, as in `beamrig offset counts --set -1h` or `beamrig offset "
                         "logs 2 --set 7h`");
    }
    const char *clock_name = operands.values[0];
    options.set_selectors = (struct cli_operands){operands.values + 1, operands.count - 1};
    if (text_equals(clock_name, "counts"))
        return run_for_counts(&options, err);
    if (text_equals(clock_name, "logs"))
        return run_for_logs(&options, err);
    return fail(err, "unknown clock '%s': expected counts or logs", clock_name);
}
