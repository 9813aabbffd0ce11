/* `beamrig positions`: lists the boards' effective positions, or deletes those of one imported table. */
#include "host/store/positions.h"
#include "host/commands/commands.h"
#include "host/report/annotations.h"
#include "host/store/journal.h"

#include <string.h>

static json_t *list_positions(struct db *db, void *, struct error *)
{
    return JSON_OBJECT({"positions", annotations_list_positions(db)});
}

/* `context` is the table's path. Only its file name identifies the table. */
static json_t *drop_table(struct db *db, void *context, struct error *err)
{
    const char *origin = basename(context);
    if (positions_delete_imported(db, origin) == 0) {
        error_set(err, "--drop: no positions were imported from '%s'; `beamrig positions` lists each position's file",
                  origin);
        return nullptr;
    }
    journal_table_add_command(db, JOURNAL_KIND_IMPORT, "the positions from %s are dropped", origin);
    return list_positions(db, nullptr, err);
}

bool command_positions(int argc, char **argv, struct error *err)
{
    const char *database_path = nullptr, *table_path = nullptr;
    bool as_json = false;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&database_path),
        CLI_TEXT("drop", "TABLE", &table_path,
                 "delete the positions that were imported from this file, so that earlier ones apply again"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "positions [--db FILE]", option_table, nullptr);
    json_auto_t *result = table_path
                              ? database_run_update(database_path, STORE_WRITE, drop_table, (void *)table_path, err)
                              : database_run_read(database_path, list_positions, nullptr, err);
    if (!result)
        return false;
    command_print_result(result, as_json, annotations_position_columns, "positions");
    return true;
}
