/* `beamrig import positions`: stores tables of board positions. All files are parsed before the database is modified,
 * so a failed import changes nothing. */
#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/commands/database_access.h"
#include "host/commands/importers.h"
#include "host/import/position_table.h"
#include "host/store/journal.h"

#include <math.h>
#include <string.h>

struct position_file {
    char *origin; /* the file's name as valid UTF-8; importing the same name again replaces its positions */
    struct position_table table;
};

struct position_import {
    struct position_file *files;
    size_t file_count;
};

static json_t *format_position(const struct position *position)
{
    return JSON_OBJECT(
        {"dut", json_from_text(position->board_name)},
        {"from", position->has_start ? json_from_text(clock_format_utc(position->span.from_us).text) : json_null()},
        {"to", position->has_end ? json_from_text(clock_format_utc(position->span.to_us).text) : json_null()},
        {"facility_factor", json_from_finite(position->facility_factor)},
        {"attenuation", json_from_finite(position->attenuation)});
}

static bool has_position_without_factor(const struct position_import *import)
{
    for (size_t i = 0; i < import->file_count; i++) {
        const struct position_table *table = &import->files[i].table;
        for (size_t row = 0; row < table->position_count; row++)
            if (isnan(table->positions[row].facility_factor))
                return true;
    }
    return false;
}

static void add_missing_data_notes(struct db *db, const struct position_import *import, json_t *notes)
{
    char *board_names = positions_list_unpositioned_boards(db);
    if (board_names)
        json_array_append_new(
            notes, json_from_format("WARNING: these boards still have no position; names must match exactly: %s.",
                                    board_names));
    free(board_names);

    bool needs_factor = counts_get_active_source(db).kind != READINGS_FLUX;
    if (!needs_factor || !has_position_without_factor(import))
        return;
    const char *note =
        isnan(store_get_facility_value(db, "facility_factor"))
            ? "WARNING: rows with no facility factor give no fluence; add the column, or pass --facility-factor."
            : "Rows with no facility factor use the campaign file's.";
    json_array_append_new(notes, json_from_text(note));
}

static void add_unused_column_note(const struct position_import *import, json_t *notes)
{
    json_auto_t *headings = json_array();
    for (size_t i = 0; i < import->file_count; i++) {
        const struct position_table *table = &import->files[i].table;
        for (size_t column = 0; column < table->unused_heading_count; column++)
            json_array_append_new(headings, json_from_text(table->unused_headings[column]));
    }
    if (json_array_size(headings) > 0)
        json_array_append_new(notes,
                              json_from_format("These columns are not used: %s.", json_join_strings(headings).text));
}

/* Stores one file's positions, and returns how many are new. */
static size_t store_file(struct db *db, const struct position_file *file, json_t *notes)
{
    struct position_changes changes =
        positions_replace_imported(db, file->origin, file->table.positions, file->table.position_count);
    if (changes.removed_count > 0)
        json_array_append_new(notes, json_from_format("WARNING: %zu positions from an earlier file named '%s' are "
                                                      "deleted. To keep both tables, rename one of the files.",
                                                      changes.removed_count, file->origin));
    if (changes.added_count > 0)
        journal_table_add_command(db, JOURNAL_KIND_IMPORT, "%zu positions from %s", changes.added_count, file->origin);
    return changes.added_count;
}

/* Stores the positions of every parsed file, and returns the summary. `context` is a struct position_import. */
static json_t *store_files(struct db *db, void *context, struct error *)
{
    const struct position_import *import = context;
    json_t *rows = json_array(), *notes = json_array();
    size_t added_count = 0;
    for (size_t i = 0; i < import->file_count; i++) {
        const struct position_file *file = &import->files[i];
        added_count += store_file(db, file, notes);
        for (size_t row = 0; row < file->table.position_count; row++)
            json_array_append_new(rows, format_position(&file->table.positions[row]));
    }
    json_array_append_new(notes,
                          json_from_format("%zu positions, %zu of them new.", json_array_size(rows), added_count));
    add_missing_data_notes(db, import, notes);
    add_unused_column_note(import, notes);
    return JSON_OBJECT({"new", json_integer((json_int_t)added_count)}, {"positions", rows}, {"notes", notes});
}

/* Parses the table at `path`, and appends it to `import`, even if it is invalid. */
static bool read_file(struct position_import *import, const char *path, const struct position_table_options *options,
                      struct error *err)
{
    json_auto_t *origin = json_from_text(basename(path));
    struct position_file *file = APPEND(import->files, import->file_count);
    *file = (struct position_file){.origin = text_copy(json_string_value(origin))};
    char *text = file_read_text(path, POSITION_TABLE_MAX_SIZE, err);
    bool ok = text && position_table_parse(&file->table, path, text, options, err);
    free(text);
    for (const struct position_file *other = import->files; ok && other < file; other++)
        if (text_equals(other->origin, file->origin))
            return fail(err, "two files are named '%s', so one would replace the other; rename one", file->origin);
    return ok;
}

json_t *import_positions(const struct import_request *request, struct error *err)
{
    struct campaign_summary campaign;
    if (!database_read_summary(request->database_path, &campaign, err))
        return nullptr;
    const struct position_table_options options = {
        .date_order = request->date_order,
        .has_timezone = request->timezone_name != nullptr,
        .expected_span = campaign.span,
        .facility_factor = request->facility_factor,
        .facility_distance_m =
            isnan(request->facility_distance_m) ? campaign.facility_distance_m : request->facility_distance_m,
    };
    struct position_import import = {};
    bool ok = true;
    for (int i = 0; ok && i < request->paths.count; i++)
        ok = read_file(&import, request->paths.values[i], &options, err);
    json_t *summary =
        ok ? database_run_update(request->database_path, STORE_CREATE, store_files, &import, err) : nullptr;

    for (size_t i = 0; i < import.file_count; i++) {
        free(import.files[i].origin);
        position_table_free(&import.files[i].table);
    }
    free(import.files);
    return summary;
}
