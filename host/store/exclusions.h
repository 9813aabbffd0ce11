/* The table `exclusions`: time spans that an operator has excluded from the rates. Rows are never deleted; undoing one
 * records when that happened. Every function works within the caller's transaction. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

struct exclusion {
    const char *board_name; /* null for every board */
    struct time_span span;
    const char *reason;
    const char *user_name; /* may be null */
};

void exclusions_add_span(struct db *db, const struct exclusion *exclusion);

/* Marks the exclusion `id` as undone at `time_us`. Returns false if it does not exist or is already undone. */
[[nodiscard]] bool exclusions_undo_span(struct db *db, int64_t id, int64_t time_us);
