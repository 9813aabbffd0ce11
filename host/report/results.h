/* Writes results as text, CSV, Markdown, LaTeX or HTML, together with the notes and warnings that a reader needs before
 * quoting them. No function accepts TABLE_JSON, and all arguments are borrowed. */
#pragma once

#include "common/format/table.h"
#include "host/accounting/rates.h"
#include "host/analysis/audit_finding.h"

struct result_table {
    const json_t *label_keys;           /* The keys of the leading columns, or nullptr. */
    const struct table_column *columns; /* The remaining columns. */
    json_t *rows;
    bool is_simulated;
    const json_t *notes;                   /* An array of sentences, or nullptr. */
    const struct audit_findings *findings; /* May be nullptr. Only the warnings are written. */
};

/* Writes the rows, then the notes and the warnings. CSV output has only the rows, to each of which this adds the field
 * `simulated`; the warnings then go to standard error. */
void results_write_table(FILE *out, enum table_format format, const struct result_table *table);
/* Writes the warnings among `findings`, which may be nullptr. */
void results_write_warnings(FILE *out, enum table_format format, const struct audit_findings *findings);

/* Writes the output of `beamrig fit`. `findings` may be nullptr. */
void results_write_rates(FILE *out, enum table_format format, const struct rate_table *table,
                         const struct audit_findings *findings);
/* The same for one rate that was computed from numbers on the command line. */
void results_write_single_rate(FILE *out, enum table_format format, const struct rate *rate,
                               const struct rate_metadata *metadata);

/* Returns a new array of sentences on what the rates exclude or assume. */
[[nodiscard]] json_t *results_list_conditions(const struct rate_table *table);

struct row_name {
    char text[600];
};

/* Joins the string and number values of the object `labels` into a name, such as "board-a vit batch 4". */
struct row_name results_format_name(json_t *labels);
/* The same for those labels of `row` that the array `label_keys` names. */
struct row_name results_format_row_name(const struct rate_row *row, const json_t *label_keys);
/* Returns a heading such as "95% interval". */
struct number_text results_format_interval_heading(double confidence);
/* Returns a new string such as "12.5% (8.1 to 18.2)", or JSON null if the row has no critical share. */
[[nodiscard]] json_t *results_format_critical_share(const struct rate_row *row);
