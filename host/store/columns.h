/* Converts columns of the current row of a query to values that are safe to display and to serialize. */
#pragma once

#include "host/store/db.h"

/* Returns NaN for NULL. */
double column_get_real(sqlite3_stmt *query, int column);

/* Returns a copy of the text, or nullptr for NULL. The caller frees it. If the text is not valid UTF-8, which JSON and
 * Prometheus require, each non-ASCII byte is replaced with '?'. */
[[nodiscard]] char *column_copy_utf8(sqlite3_stmt *query, int column);

/* Returns a new value: the parsed text, a string if the text is not a JSON object or array, or null for NULL. */
[[nodiscard]] json_t *column_parse_json(sqlite3_stmt *query, int column);
