#include "host/store/beam_marks.h"

#include <math.h>

void beam_marks_add_mark(struct db *db, int64_t time_us, double flux)
{
    db_run(db, "INSERT INTO beam_marks VALUES (NULL, ?, ?, NULL)", db_int(time_us), db_real(flux));
}

bool beam_marks_undo_mark(struct db *db, int64_t id, int64_t time_us)
{
    db_run(db, "UPDATE beam_marks SET undone_us = ? WHERE id = ? AND undone_us IS NULL", db_int(time_us), db_int(id));
    return db_get_changed_row_count(db) > 0;
}

double beam_marks_get_last_flux(struct db *db, int64_t time_us)
{
    sqlite3_stmt *query = db_query(db,
                                   "SELECT flux FROM beam_marks WHERE flux > 0 AND undone_us IS NULL AND time_us <= ? "
                                   "ORDER BY time_us DESC, id DESC",
                                   db_int(time_us));
    double flux = db_next_row(db, query) ? sqlite3_column_double(query, 0) : NAN;
    sqlite3_reset(query);
    return flux;
}
