#include "host/store/derived_state.h"

struct derived_state derived_state_load(struct db *db)
{
    struct derived_state state = {};
    sqlite3_stmt *row = db_query(db, "SELECT revision, stale_from_us FROM ledger");
    while (db_next_row(db, row)) {
        state.revision = sqlite3_column_int64(row, 0);
        state.is_stale = sqlite3_column_type(row, 1) != SQLITE_NULL;
        state.stale_from_us = sqlite3_column_int64(row, 1);
    }
    return state;
}

void derived_state_mark_current(struct db *db, int64_t revision, int64_t beam_until_us, double counts_per_s)
{
    db_run(db, "UPDATE ledger SET stale_from_us = NULL, revision = ?, counts_per_s = ?, beam_until_us = ?",
           db_int(revision), db_real(counts_per_s), db_int_if(beam_until_us != 0, beam_until_us));
}

void derived_state_enlarge_cache(struct db *db)
{
    /* A negative cache_size is in KiB. */
    db_run_script(db, "PRAGMA mmap_size = 4294967296; PRAGMA cache_size = -131072");
}

void derived_state_delete_beam_minutes(struct db *db, int64_t from_us)
{
    db_run(db, "DELETE FROM beam_minutes WHERE minute_us >= ?", db_int(from_us));
}

void derived_state_add_beam_minute(struct db *db, int64_t minute_us, double counts, double known_s)
{
    db_run(db, "INSERT INTO beam_minutes VALUES (?, ?, ?)", db_int(minute_us), db_real(counts), db_real(known_s));
}
