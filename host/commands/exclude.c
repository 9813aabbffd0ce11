/* `beamrig exclude`: excludes a time span from the rates, undoes an exclusion, or lists the exclusions. A change is
 * journalled, and alters no recorded data. */
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/report/annotations.h"
#include "host/store/exclusions.h"
#include "host/store/journal.h"

#include <string.h>

static constexpr size_t MAX_REASON_LENGTH = 1000;

struct exclude_options {
    const char *database_path, *from, *to, *timezone_name, *reason, *board_name;
    int64_t undo_id; /* 0 without --undo */
};

static json_t *list_exclusions(struct db *db, void *, struct error *)
{
    return JSON_OBJECT({"exclusions", annotations_list_exclusions(db)});
}

/* Stores and journals the struct exclusion in `context`. Returns the list of exclusions, or nullptr if its board does
 * not exist. */
static json_t *add_exclusion(struct db *db, void *context, struct error *err)
{
    const struct exclusion *exclusion = context;
    if (!database_check_board_exists(db, exclusion->board_name, err))
        return nullptr;
    exclusions_add_span(db, exclusion);
    journal_table_add_command(db, JOURNAL_KIND_EXCLUDE, "%s, from %s to %s: %s",
                              exclusion->board_name ? exclusion->board_name : "every board",
                              clock_format_utc(exclusion->span.from_us).text,
                              clock_format_utc(exclusion->span.to_us).text, exclusion->reason);
    return list_exclusions(db, nullptr, err);
}

/* Undoes the exclusion whose id `context` points to. Returns the list of exclusions, or nullptr if it is not active. */
static json_t *undo_exclusion(struct db *db, void *context, struct error *err)
{
    long long id = *(const int64_t *)context;
    if (!exclusions_undo_span(db, id, clock_get_utc_us())) {
        error_set(err, "--undo %lld: no active exclusion has this id; `beamrig exclude` lists them", id);
        return nullptr;
    }
    journal_table_add_command(db, JOURNAL_KIND_EXCLUDE, "%lld is undone", id);
    return list_exclusions(db, nullptr, err);
}

static bool parse_exclusion(const struct exclude_options *options, struct exclusion *exclusion, struct error *err)
{
    if (options->undo_id)
        return fail(err, "--undo cannot be combined with --from, --to, --reason or --dut");
    if (!options->from || !options->to || !options->reason || !options->reason[0])
        return fail(err, "an exclusion needs --from, --to and a --reason that is not empty");
    if (strlen(options->reason) > MAX_REASON_LENGTH)
        return fail(err, "--reason has %zu bytes; shorten it to at most %zu", strlen(options->reason),
                    MAX_REASON_LENGTH);
    *exclusion = (struct exclusion){
        .board_name = options->board_name, .reason = options->reason, .user_name = store_get_user_name()};
    return timezone_parse_span(options->from, options->to, options->timezone_name, &exclusion->span, err);
}

static json_t *run_exclude(struct exclude_options *options, struct error *err)
{
    if (options->from || options->to || options->reason || options->board_name) {
        struct exclusion exclusion;
        if (!parse_exclusion(options, &exclusion, err))
            return nullptr;
        return database_run_update(options->database_path, STORE_WRITE, add_exclusion, &exclusion, err);
    }
    if (options->undo_id)
        return database_run_update(options->database_path, STORE_WRITE, undo_exclusion, &options->undo_id, err);
    return database_run_read(options->database_path, list_exclusions, nullptr, err);
}

bool command_exclude(int argc, char **argv, struct error *err)
{
    struct exclude_options options = {};
    bool as_json = false;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&options.database_path),
        CLI_SPAN(&options.from, &options.to, &options.timezone_name),
        CLI_TEXT("reason", "TEXT", &options.reason, "why the span is excluded; the report shows it"),
        CLI_TEXT("dut", "NAME", &options.board_name, "exclude the span for this board only (default: every board)"),
        CLI_INTEGER("undo", &options.undo_id, 1, 1e15, "undo the exclusion with this id"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "exclude [--from TIME --to TIME --reason TEXT [--dut NAME] | --undo ID]", option_table,
              nullptr);
    json_auto_t *result = run_exclude(&options, err);
    if (!result)
        return false;
    command_print_result(result, as_json, annotations_exclusion_columns, "exclusions");
    return true;
}
