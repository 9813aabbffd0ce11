/* Keeps the derived tables (event tags, event counts, exposure and beam minutes) consistent with the recorded data.
 * The daemon, imports and queries all use this module, so a count log that is imported later gives the same results as
 * one that was followed live. A struct derived_tables belongs to the thread that owns its connection. */
#pragma once

#include "host/accounting/beam_history.h"

/* Zero-initialize it, and release it with derived_tables_close. It caches the beam between updates, so that each update
 * recomputes only what changed. */
struct derived_tables {
    struct beam_history beam;
    int64_t revision; /* The revision of the tables that `beam` corresponds to, or 0 if there is none. */
};

/* If the tables are current, loads the beam that they were computed from, so that the first update can be incremental.
 * Runs its own transaction. After a failure, the first update recomputes everything. */
void derived_tables_resume(struct derived_tables *tables, struct db *db);
/* Recomputes whatever is stale, in its own transaction. Writes nothing if the tables are current. */
bool derived_tables_update(struct derived_tables *tables, struct db *db, struct error *err);
void derived_tables_close(struct derived_tables *tables);

/* Lets the connection use more memory. For commands, whose update may have to read the whole campaign. */
void derived_tables_enlarge_cache(struct db *db);
/* Enlarges the cache and performs one update without any cached state. */
bool derived_tables_update_once(struct db *db, struct error *err);
