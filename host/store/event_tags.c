#include "host/store/event_tags.h"

#include <assert.h>

/* The column `set_aside` holds the reason for excluding the event regardless of the beam, or NULL if there is none. */
void event_tags_scan_events(struct db *db, int64_t from_us,
                            void (*on_event)(void *context, const struct event_summary *event), void *context)
{
    sqlite3_stmt *row = db_query(
        db, "SELECT id, run_id, time_us, class, cause, set_aside FROM events WHERE time_us >= ? ORDER BY time_us",
        db_int(from_us));
    while (db_next_row(db, row)) {
        struct event_summary event = {
            .id = sqlite3_column_int64(row, 0),
            .run_id = sqlite3_column_int64(row, 1),
            .time_us = sqlite3_column_int64(row, 2),
            .class_name = db_get_column_text(row, 3),
            .cause = db_get_column_text(row, 4),
            .exclusion_name = db_get_column_text(row, 5),
        };
        on_event(context, &event);
    }
}

int64_t event_tags_get_board_id(struct db *db, int64_t run_id)
{
    return db_query_integer(db, 0, "SELECT dut_id FROM runs WHERE id = ?", db_int(run_id));
}

/* The column `left_out` holds the final exclusion reason, which also depends on the beam, or NULL if the event counts.
 */
bool event_tags_save_tag(struct db *db, const struct event_summary *event, double fluence, double flux)
{
    bool is_excluded = event->exclusion_name && *event->exclusion_name;
    /* An upsert sets the last rowid only if it inserts, so a change that leaves the rowid at 0 is an update. */
    sqlite3_set_last_insert_rowid(db->handle, 0);
    db_run(db,
           "INSERT INTO event_tags VALUES (?1, ?2, ?3, ?4) "
           "ON CONFLICT DO UPDATE SET fluence = ?2, flux = ?3, left_out = ?4 "
           "WHERE fluence IS NOT ?2 OR flux IS NOT ?3 OR left_out IS NOT ?4",
           db_int(event->id), db_real(fluence), db_real(flux), db_text(is_excluded ? event->exclusion_name : nullptr));
    return sqlite3_changes(db->handle) > 0 && sqlite3_last_insert_rowid(db->handle) == 0;
}

void event_tags_record_change(struct db *db, int64_t first_event_id)
{
    db_run(db, "INSERT INTO retags VALUES (NULL, ?)", db_int(first_event_id));
}

void event_tags_delete_orphans(struct db *db)
{
    /* Counting the rows is much cheaper than the DELETE, and there are rarely any orphans. */
    if (db_query_integer(db, false, "SELECT (SELECT count(*) FROM event_tags) > (SELECT count(*) FROM events)"))
        db_run(db, "DELETE FROM event_tags WHERE event_id NOT IN (SELECT id FROM events)");
}

void event_tags_delete_slices(struct db *db, int64_t from_us)
{
    db_run(db, "DELETE FROM tallies WHERE slice_us >= ?", db_int(from_us));
    db_run(db, "DELETE FROM bursts WHERE slice_us >= ?", db_int(from_us));
}

/* A row of the table `tallies` is the event count of one slice, run, class, exclusion reason and cause. */
void event_tags_add_count(struct db *db, int64_t slice_us, const struct event_summary *event, int64_t event_count)
{
    assert(event->class_name && event->cause && event->exclusion_name);
    db_run(db, "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?)", db_int(slice_us), db_int(event->run_id),
           db_text(event->class_name), db_text(event->exclusion_name), db_text(event->cause), db_int(event_count));
}

void event_tags_add_burst(struct db *db, const struct sdc_burst *burst)
{
    db_run(db, "INSERT INTO bursts VALUES (?, ?, ?, ?, ?)", db_int(burst->slice_us), db_int(burst->run_id),
           db_int(burst->first_us), db_int(burst->last_us), db_int(burst->event_count));
}

void event_tags_scan_bursts(struct db *db, struct time_span span,
                            void (*on_burst)(void *context, const struct sdc_burst *burst), void *context)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT slice_us, run_id, from_us, to_us, events FROM bursts WHERE from_us >= ? AND to_us < ?",
                 db_int(span.from_us), db_int(span.to_us));
    while (db_next_row(db, row)) {
        struct sdc_burst burst = {
            .slice_us = sqlite3_column_int64(row, 0),
            .run_id = sqlite3_column_int64(row, 1),
            .first_us = sqlite3_column_int64(row, 2),
            .last_us = sqlite3_column_int64(row, 3),
            .event_count = sqlite3_column_int64(row, 4),
        };
        on_burst(context, &burst);
    }
}
