#include "host/store/audit_queries.h"

#include <assert.h>

int64_t audit_queries_get_last_beam_minute_us(struct db *db)
{
    return db_query_integer(db, 0, "SELECT minute_us FROM beam_minutes WHERE counts > 0 ORDER BY 1 DESC LIMIT 1");
}

void audit_queries_scan_beam_minutes(struct db *db, struct time_span span,
                                     void (*on_minute)(void *context, int64_t minute_us, double counts_per_s),
                                     void *context)
{
    sqlite3_stmt *row =
        db_query(db, "SELECT minute_us, counts / known_s FROM beam_minutes WHERE minute_us >= ? AND minute_us < ?",
                 db_int(span.from_us), db_int(span.to_us));
    while (db_next_row(db, row))
        on_minute(context, sqlite3_column_int64(row, 0), sqlite3_column_double(row, 1));
}

int64_t audit_queries_get_max_event_id(struct db *db)
{
    return db_query_integer(db, 1, "SELECT max(id) FROM events");
}

/* `set_aside` is the reason for excluding an event regardless of the beam. `left_out` is its final exclusion reason,
 * which is 'excluded' if an operator excluded its time. */
void audit_queries_sample_events(struct db *db, int64_t run_id, struct time_span span, int64_t id_stride,
                                 void (*on_event)(void *context, int64_t time_us), void *context)
{
    assert(id_stride != 0);
    sqlite3_stmt *row = db_query(db,
                                 "SELECT time_us FROM events e INDEXED BY events_by_run WHERE run_id = ? "
                                 "AND id % ? = 0 AND set_aside IS NULL AND time_us BETWEEN ? AND ? AND NOT EXISTS "
                                 "(SELECT 1 FROM event_tags WHERE event_id = e.id AND left_out = 'excluded')",
                                 db_int(run_id), db_int(id_stride), db_int(span.from_us), db_int(span.to_us));
    while (db_next_row(db, row))
        on_event(context, sqlite3_column_int64(row, 0));
}
