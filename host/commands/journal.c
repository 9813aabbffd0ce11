/* `beamrig journal`: lists the campaign's notes, commands, alerts and recovery actions. */
#include "host/commands/commands.h"
#include "host/store/journal_queries.h"

/* `context` points to the maximum number of entries. */
static json_t *list_entries(struct db *db, void *context, struct error *)
{
    const int64_t *max_count = context;
    return JSON_OBJECT({"entries", journal_queries_list_entries(db, *max_count)});
}

bool command_journal(int argc, char **argv, struct error *err)
{
    static const struct table_column columns[] = {
        {"time", "time", false}, {"dut", "board", false}, {"kind", "kind", false},
        {"user", "by", false},   {"text", "what", false}, {},
    };
    const char *database_path = nullptr;
    int64_t max_count = -1; /* no limit */
    bool as_json = false;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&database_path),
        CLI_INTEGER("last", &max_count, 1, 1e15, "list only the last N entries"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "journal [--db FILE]", option_table, nullptr);
    json_auto_t *result = database_run_read(database_path, list_entries, &max_count, err);
    if (!result)
        return false;
    command_print_result(result, as_json, columns, "entries");
    return true;
}
