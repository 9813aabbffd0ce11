/* Prints a command's result on standard output, for people or as JSON. */
#pragma once

#include "common/format/table.h"

/* With `as_json`, prints `result` as it is. Otherwise prints the array `result[rows_key]` as a table with `columns`,
 * and then each string of the array `result["notes"]`. Either array may be absent, and `columns` may be null if the
 * first always is. */
void command_print_result(const json_t *result, bool as_json, const struct table_column *columns, const char *rows_key);
