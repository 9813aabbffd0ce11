#include "host/store/positions.h"

#include "common/base/text.h"

#include <assert.h>

/* Inserts the position unless an identical row exists, and returns the row's id. */
static int64_t find_or_insert_position(struct db *db, const char *origin, const struct position *position,
                                       size_t *added_count)
{
    static const char select_sql[] = "SELECT id FROM positions WHERE dut = ? AND from_us IS ? AND to_us IS ? "
                                     "AND facility_factor IS ? AND attenuation IS ? AND origin IS ?";
    static const char insert_sql[] = "INSERT INTO positions VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id";
    const struct db_value values[] = {
        db_text(position->board_name),
        db_int_if(position->has_start, position->span.from_us),
        db_int_if(position->has_end, position->span.to_us),
        db_real(position->facility_factor),
        db_real(position->attenuation),
        db_text(origin),
        {},
    };
    int64_t id = db_fetch_integer(db, db_query_with_values(db, select_sql, values), 0);
    if (id)
        return id;
    ++*added_count;
    return db_fetch_integer(db, db_query_with_values(db, insert_sql, values), 0);
}

/* `origin` is null for the campaign file. `board_names` is a JSON array that limits the deletion to those boards and
 * the boards in `positions`, or null for no limit. */
static struct position_changes replace_positions(struct db *db, const char *origin, const struct position *positions,
                                                 size_t position_count, const json_t *board_names)
{
    struct position_changes changes = {};
    json_auto_t *current_ids = json_array();
    for (size_t i = 0; i < position_count; i++) {
        int64_t id = find_or_insert_position(db, origin, &positions[i], &changes.added_count);
        json_array_append_new(current_ids, json_integer(id));
    }
    db_run(db,
           "DELETE FROM positions WHERE origin IS ?1 AND id NOT IN (SELECT value FROM json_each(?2)) "
           "AND (?3 IS NULL OR dut IN (SELECT value FROM json_each(?3)) "
           "OR dut IN (SELECT dut FROM positions WHERE id IN (SELECT value FROM json_each(?2))))",
           db_text(origin), db_json(current_ids), db_json(board_names));
    changes.removed_count = db_get_changed_row_count(db);
    return changes;
}

struct position_changes positions_replace_imported(struct db *db, const char *origin, const struct position *positions,
                                                   size_t position_count)
{
    assert(origin);
    return replace_positions(db, origin, positions, position_count, nullptr);
}

void positions_replace_configured(struct db *db, const struct position *positions, size_t position_count,
                                  const char *const *board_names, size_t board_count)
{
    json_auto_t *names = json_array();
    for (size_t i = 0; i < board_count; i++)
        json_array_append_new(names, json_from_text(board_names[i]));
    replace_positions(db, nullptr, positions, position_count, names);
}

size_t positions_delete_imported(struct db *db, const char *origin)
{
    db_run(db, "DELETE FROM positions WHERE origin = ?", db_text(origin));
    return db_get_changed_row_count(db);
}

char *positions_list_unpositioned_boards(struct db *db)
{
    char *names = nullptr;
    sqlite3_stmt *query =
        db_query(db, "SELECT group_concat(name, ', ') FROM duts WHERE name NOT IN (SELECT dut FROM positions)");
    if (db_next_row(db, query))
        names = db_copy_column_text(query, 0);
    sqlite3_reset(query);
    return names;
}
