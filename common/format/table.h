/* Writes an array of JSON objects as a table: plain text, CSV, Markdown, LaTeX or HTML. */
#pragma once

#include "common/base/json.h"

#include <stdio.h>

/* An array of columns ends with a zeroed entry. */
struct table_column {
    const char *key; /* the member of each row that this column shows */
    const char *heading;
    bool is_numeric; /* aligned right */
};

constexpr size_t TABLE_MAX_COLUMNS = 80;
enum table_format { TABLE_TEXT, TABLE_CSV, TABLE_JSON, TABLE_MARKDOWN, TABLE_LATEX, TABLE_HTML };
/* The values of --format, indexed by enum table_format and followed by nullptr. HTML is not among them. */
extern const char *const table_format_names[];

/* Writes the table in any format but TABLE_JSON. A null or missing value is a dash, or an empty cell in CSV. CSV has
 * the keys as its headings, and numbers with 15 significant digits. */
void table_write(FILE *out, enum table_format format, const struct table_column *columns, const json_t *rows);
/* Writes the table as aligned plain text. Returns the number of lines. */
int table_print(FILE *out, const struct table_column *columns, const json_t *rows);

/* Fills `columns` with one text column for each key in the array `label_keys`, followed by `value_columns`. The result
 * borrows strings from both. */
void table_join_columns(struct table_column columns[TABLE_MAX_COLUMNS], const json_t *label_keys,
                        const struct table_column *value_columns);

#define TABLE_SIMULATED_WARNING                                                                                        \
    "SIMULATED campaign: faults were injected, and nothing here is a measurement of hardware."
/* Prints TABLE_SIMULATED_WARNING if the member "simulated" of `result` is true. */
void table_print_simulated_warning(FILE *out, const json_t *result);

/* Returns the new string "LOW to HIGH" from two members of `row`. The result is JSON null if the lower limit is not a
 * number, and a missing upper limit is "infinity". */
json_t *table_format_range(const json_t *row, const char *low_key, const char *high_key);
/* Returns a new string such as "12.5%" for 0.125, or JSON null if `fraction` is not a number. */
json_t *table_format_percent(const json_t *fraction);
