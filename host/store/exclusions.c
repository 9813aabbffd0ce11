#include "host/store/exclusions.h"

#include <assert.h>

void exclusions_add_span(struct db *db, const struct exclusion *exclusion)
{
    assert(exclusion->reason && exclusion->span.from_us < exclusion->span.to_us);
    db_run(db, "INSERT INTO exclusions VALUES (NULL, ?, ?, ?, ?, ?, NULL)", db_text(exclusion->board_name),
           db_int(exclusion->span.from_us), db_int(exclusion->span.to_us), db_text(exclusion->reason),
           db_text(exclusion->user_name));
}

bool exclusions_undo_span(struct db *db, int64_t id, int64_t time_us)
{
    db_run(db, "UPDATE exclusions SET undone_us = ? WHERE id = ? AND undone_us IS NULL", db_int(time_us), db_int(id));
    return db_get_changed_row_count(db) > 0;
}
