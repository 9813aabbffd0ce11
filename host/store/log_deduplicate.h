/* Merges the two logs of one run: the one that the board wrote, and the one that the server wrote from the board's
 * datagrams. The merged run has the server's times and ending. It has the board's SDCs, because datagrams can be lost.
 */
#pragma once

#include "host/store/db.h"

/* Tests whether the file at `path` contains `text`. */
typedef bool file_search_function(const char *path, const char *text);

/* Finds and merges the pairs in which at least one log has an id of `first_new_id` or above, within the caller's
 * transaction. `file_contains` is needed to match a server's log whose first lines were lost. */
void log_deduplicate_merge_pairs(struct db *db, int64_t first_new_id, file_search_function *file_contains);
