#include "host/store/counts.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

struct count_source counts_make_source(const char *timezone_name, const char *column, enum reading_kind kind)
{
    struct count_source source = {.kind = kind};
    bool is_default_column = !column || text_equals(column, "7");
    snprintf(source.timezone, sizeof source.timezone, "%s", timezone_name);
    snprintf(source.column, sizeof source.column, "%s", is_default_column ? "" : column);
    return source;
}

struct count_source counts_get_active_source(struct db *db)
{
    struct count_source source = {};
    sqlite3_stmt *row = db_query(db, "SELECT timezone, counter, kind, id, offset_us FROM count_sources WHERE in_force");
    while (db_next_row(db, row)) {
        int kind = text_find_choice(db_get_column_text(row, 2), reading_kind_names);
        source = counts_make_source(db_get_column_text(row, 0), db_get_column_text(row, 1),
                                    kind > READINGS_UNKNOWN ? (enum reading_kind)kind : READINGS_TOTAL);
        source.id = sqlite3_column_int64(row, 3);
        source.offset_us = sqlite3_column_int64(row, 4);
    }
    return source;
}

/* Returns the id of the matching source. Of several, the query's last row is used: the active one, or the newest. */
static int64_t find_or_insert_source(struct db *db, const struct count_source *source)
{
    const char *kind_name = source->kind == READINGS_UNKNOWN ? nullptr : reading_kind_names[source->kind];
    int64_t id = db_query_integer(db, 0,
                                  "SELECT id FROM count_sources WHERE timezone = ? AND counter = ? "
                                  "AND kind = ifnull(?, kind) ORDER BY in_force, id",
                                  db_text(source->timezone), db_text(source->column), db_text(kind_name));
    if (id)
        return id;
    return db_query_integer(
        db, 0, "INSERT INTO count_sources (timezone, counter, kind) VALUES (?, ?, ifnull(?, 'total')) RETURNING id",
        db_text(source->timezone), db_text(source->column), db_text(kind_name));
}

/* Adds a journal entry if the source `new_id` is about to replace another that has readings or a different zone. */
static void journal_source_change(struct db *db, int64_t new_id, int64_t time_us)
{
    db_run(db,
           "WITH sources AS (SELECT *, timezone || iif(counter = '', '', ', column ' || counter) || ', as ' || kind "
           "AS description FROM count_sources) "
           "INSERT INTO journal (time_us, kind, text) "
           "SELECT ?1, iif(previous.timezone = next.timezone, 'counts', 'timezone'), 'counts are now read in ' || "
           "next.description || '; those read in ' || previous.description || ' are kept, and not used' "
           "FROM sources previous, sources next WHERE previous.in_force AND next.id = ?2 AND previous.id != ?2 "
           "AND (previous.timezone != next.timezone OR EXISTS (SELECT 1 FROM readings WHERE source_id = previous.id))",
           db_int(time_us), db_int(new_id));
}

void counts_activate_source(struct db *db, const struct count_source *source, int64_t time_us)
{
    int64_t id = find_or_insert_source(db, source);
    journal_source_change(db, id, time_us);
    /* Only rows that change are updated, because any update invalidates all derived tables. */
    db_run(db, "UPDATE count_sources SET in_force = NOT in_force WHERE in_force != (id = ?)", db_int(id));
}

void counts_set_clock_offset(struct db *db, int64_t offset_us)
{
    db_run(db, "UPDATE count_sources SET offset_us = ?1 WHERE in_force AND offset_us != ?1", db_int(offset_us));
}

void counts_discard_readings(struct db *db, const struct count_source *source)
{
    int64_t old_id = find_or_insert_source(db, source);
    db_run(db,
           "UPDATE count_sources SET counter = trim(counter || ' (replaced, ' || id || ')') WHERE id = ?1 "
           "AND EXISTS (SELECT 1 FROM readings WHERE source_id = ?1)",
           db_int(old_id));
    int64_t new_id = find_or_insert_source(db, source);
    db_run(db, "UPDATE count_sources SET offset_us = (SELECT offset_us FROM count_sources WHERE id = ?) WHERE id = ?",
           db_int(old_id), db_int(new_id));
}

bool counts_has_readings(struct db *db, const struct count_source *source)
{
    return db_query_integer(db, false, "SELECT 1 FROM readings WHERE source_id = ? LIMIT 1", db_int(source->id));
}

static void on_reading_row(void *context, sqlite3_value **row)
{
    struct readings *readings = context;
    *APPEND(readings->items, readings->count) =
        (struct reading){.time_us = sqlite3_value_int64(row[0]), .value = sqlite3_value_double(row[1])};
}

void counts_load_readings(struct db *db, const struct count_source *source, struct time_span span,
                          struct readings *readings)
{
    db_scan_rows(db, on_reading_row, readings,
                 "SELECT visit(time_us, count) FROM readings WHERE source_id = ? AND time_us >= ? AND time_us < ?",
                 db_int(source->id), db_int(span.from_us), db_int(span.to_us));
}

#define REPEAT_2(text) text ", " text
#define REPEAT_64(text) REPEAT_2(REPEAT_2(REPEAT_2(REPEAT_2(REPEAT_2(REPEAT_2(text))))))

/* Inserts 64 rows per statement, which takes half the time of one row per statement. */
static void insert_readings(struct db *db, int64_t source_id, const struct readings *readings)
{
    constexpr size_t BATCH_SIZE = 64;
    static const char batch_sql[] = "INSERT OR IGNORE INTO readings VALUES " REPEAT_64("(?1, ?, ?)");
    /* The source's id, a time and a value for each row, and the terminator. */
    struct db_value values[1 + 2 * BATCH_SIZE + 1] = {db_int(source_id)};
    size_t index = 0;
    while (readings->count - index >= BATCH_SIZE) {
        for (size_t row = 0; row < BATCH_SIZE; row++, index++) {
            values[1 + 2 * row] = db_int(readings->items[index].time_us);
            values[2 + 2 * row] = db_real(readings->items[index].value);
        }
        db_next_row(db, db_query_with_values(db, batch_sql, values));
    }
    for (; index < readings->count; index++)
        db_run(db, "INSERT OR IGNORE INTO readings VALUES (?, ?, ?)", db_int(source_id),
               db_int(readings->items[index].time_us), db_real(readings->items[index].value));
}

static bool differs_only_in_kind(const struct count_source *a, const struct count_source *b)
{
    return a->kind != b->kind && strcasecmp(a->timezone, b->timezone) == 0 && strcasecmp(a->column, b->column) == 0;
}

size_t counts_add_readings(struct db *db, const struct count_source *source, const struct readings *readings,
                           int64_t time_us)
{
    struct count_source active_source = counts_get_active_source(db);
    if (differs_only_in_kind(&active_source, source))
        counts_activate_source(db, source, time_us);
    const struct count_source target = {.id = find_or_insert_source(db, source)};
    if (readings->count == 0)
        return 0;

    /* Both arrays are sorted, so one merge pass separates the new readings from those that are already stored. */
    struct readings stored = {}, added = {};
    struct time_span span = {readings->items[0].time_us, readings->items[readings->count - 1].time_us + 1};
    counts_load_readings(db, &target, span, &stored);
    size_t stored_index = 0;
    for (size_t i = 0; i < readings->count; i++) {
        const struct reading *reading = &readings->items[i];
        while (stored_index < stored.count && stored.items[stored_index].time_us < reading->time_us)
            stored_index++;
        if (stored_index == stored.count || stored.items[stored_index].time_us > reading->time_us)
            *APPEND(added.items, added.count) = *reading;
        else if (stored.items[stored_index].value < reading->value)
            db_run(db, "UPDATE readings SET count = ? WHERE source_id = ? AND time_us = ?", db_real(reading->value),
                   db_int(target.id), db_int(reading->time_us));
    }
    insert_readings(db, target.id, &added);
    free(stored.items);
    free(added.items);
    return added.count;
}
