/* The table `beam_marks`: the nominal flux that an operator has stated for times without monitor readings. Each mark
 * applies until the next. Rows are never deleted; undoing one records when that happened. Every function works within
 * the caller's transaction, and every flux is in n/cm2/s at the facility's reference point. */
#pragma once

#include "host/store/db.h"

/* `flux` is 0 if the beam is off from `time_us` on, and NaN if it is unknown. */
void beam_marks_add_mark(struct db *db, int64_t time_us, double flux);

/* Marks the row `id` as undone at `time_us`. Returns false if it does not exist or is already undone. */
[[nodiscard]] bool beam_marks_undo_mark(struct db *db, int64_t id, int64_t time_us);

/* Returns the last positive flux that was stated for `time_us` or earlier and not undone, or NaN if there is none. */
double beam_marks_get_last_flux(struct db *db, int64_t time_us);
