/* Reads the journal for `beamrig journal`, within the caller's transaction. */
#pragma once

#include "host/store/db.h"

/* Returns a new array of the last `max_count` rows of the view `journal_log`, oldest first, with the view's column
 * names as keys. A negative `max_count` selects all rows. */
[[nodiscard]] json_t *journal_queries_list_entries(struct db *db, int64_t max_count);
