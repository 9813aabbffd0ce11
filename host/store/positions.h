/* The table `positions`: where each board stood, as the factors that convert monitor counts to fluence at the board.
 * Every function works within the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

struct position {
    const char *board_name;
    struct time_span span; /* an end is meaningful only with its flag; otherwise the position is unbounded there */
    bool has_start, has_end;
    double facility_factor; /* n/cm2 per count at the facility's reference point; NaN if not stated */
    double attenuation;     /* the fraction of that fluence that reaches the board; NaN if not stated */
};

struct position_changes {
    size_t added_count, removed_count;
};

/* Where positions overlap, the row that was inserted last applies. Both functions below therefore keep a row that is
 * already stored instead of inserting it again, so that repeating an old position never overrides a newer one. */

/* Replaces all positions that were imported from the file named `origin`. */
struct position_changes positions_replace_imported(struct db *db, const char *origin, const struct position *positions,
                                                   size_t position_count);

/* Replaces the campaign file's positions of the boards that occur in `positions` or `board_names`. Other boards keep
 * theirs, so that removing a board from the campaign file does not change its results. */
void positions_replace_configured(struct db *db, const struct position *positions, size_t position_count,
                                  const char *const *board_names, size_t board_count);

/* Deletes the positions that were imported from the file named `origin`, and returns how many there were. */
size_t positions_delete_imported(struct db *db, const char *origin);

/* Returns the comma-separated names of the boards that have no position, or null if there are none. The caller frees
 * it. */
[[nodiscard]] char *positions_list_unpositioned_boards(struct db *db);
