#include "common/format/table.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/format/escape.h"

#include <assert.h>
#include <math.h>
#include <string.h>

const char *const table_format_names[] = {"table", "csv", "json", "markdown", "latex", nullptr};

/* Returns the text of a cell, which is borrowed from `value` or from `buffer`. */
static const char *format_cell(const json_t *value, struct number_text *buffer)
{
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_integer(value))
        snprintf(buffer->text, sizeof buffer->text, "%lld", (long long)json_integer_value(value));
    else if (json_is_real(value))
        *buffer = text_format_number(json_real_value(value));
    else if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    else
        return "-";
    return buffer->text;
}

/* Prints one aligned row, or the headings if `row` is nullptr. Spaces are written only before text, so that no line has
 * trailing spaces. */
static void print_text_row(FILE *out, const struct table_column *columns, const int *widths, const json_t *row)
{
    int pending_spaces = 0;
    for (int column = 0; columns[column].key; column++) {
        struct number_text buffer;
        const char *text =
            row ? format_cell(json_object_get(row, columns[column].key), &buffer) : columns[column].heading;
        int padding = widths[column] - text_count_characters(text);
        pending_spaces += columns[column].is_numeric ? padding : 0;
        if (text[0]) {
            fprintf(out, "%*s", pending_spaces, "");
            text_write_printable(out, text);
            pending_spaces = 0;
        }
        pending_spaces += 2 + (columns[column].is_numeric ? 0 : padding);
    }
    fputc('\n', out);
}

int table_print(FILE *out, const struct table_column *columns, const json_t *rows)
{
    int widths[TABLE_MAX_COLUMNS];
    size_t i;
    const json_t *row;
    for (int column = 0; columns[column].key; column++) {
        widths[column] = text_count_characters(columns[column].heading);
        json_array_foreach (rows, i, row) {
            struct number_text buffer;
            int width = text_count_characters(format_cell(json_object_get(row, columns[column].key), &buffer));
            widths[column] = MAX(widths[column], width);
        }
    }
    print_text_row(out, columns, widths, nullptr);
    json_array_foreach (rows, i, row)
        print_text_row(out, columns, widths, row);
    return 1 + (int)json_array_size(rows);
}

static void write_csv_cell(FILE *out, const json_t *value)
{
    if (json_is_string(value))
        escape_csv(out, json_string_value(value));
    else if (json_is_number(value) || json_is_boolean(value))
        json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

/* The markup of each format in which columns are delimited instead of aligned. */
static const struct markup {
    const char *row_start, *cell_separator, *row_end, *table_end;
    void (*escape)(FILE *out, const char *text);
    const char *exponent_start, *exponent_end; /* around a power of ten; nullptr leaves it as 1e+06 */
} markups[] = {
    [TABLE_CSV] = {"", ",", "\n", "", escape_csv, nullptr, nullptr},
    [TABLE_MARKDOWN] = {"| ", " | ", " |\n", "", escape_markdown, nullptr, nullptr},
    [TABLE_LATEX] = {"", " & ", " \\\\\n", "\\hline\n\\end{tabular}\n", escape_latex, "$\\times10^{", "}$"},
    [TABLE_HTML] = {"<tr>", "", "</tr>\n", "</table></div>\n", escape_html, "&times;10<sup>", "</sup>"},
};

/* Numeric cells never contain user text, so "e+" or "e-" in one is always an exponent. */
static const char *find_exponent(const char *text)
{
    const char *positive = strstr(text, "e+");
    return positive ? positive : strstr(text, "e-");
}

/* Writes a numeric cell, with each exponent as a power of ten if the format has markup for that. */
static void write_numeric_cell(FILE *out, const struct markup *markup, const char *text)
{
    for (const char *exponent; markup->exponent_start && (exponent = find_exponent(text));) {
        char *mantissa = text_format("%.*s", (int)(exponent - text), text), *remainder;
        markup->escape(out, mantissa);
        fprintf(out, "%s%ld%s", markup->exponent_start, strtol(exponent + 1, &remainder, 10), markup->exponent_end);
        text = remainder;
        free(mantissa);
    }
    markup->escape(out, text);
}

/* Writes the cell of `row`, or the column's heading if `row` is nullptr. */
static void write_cell(FILE *out, enum table_format format, const struct table_column *column, const json_t *row)
{
    const struct markup *markup = &markups[format];
    const json_t *value = json_object_get(row, column->key);
    struct number_text buffer;
    if (!row)
        markup->escape(out, format == TABLE_CSV ? column->key : column->heading);
    else if (format == TABLE_CSV)
        write_csv_cell(out, value);
    else if (column->is_numeric)
        write_numeric_cell(out, markup, format_cell(value, &buffer));
    else
        markup->escape(out, format_cell(value, &buffer));
}

/* Writes one row, or the headings if `row` is nullptr. */
static void write_row(FILE *out, enum table_format format, const struct table_column *columns, const json_t *row)
{
    const struct markup *markup = &markups[format];
    const char *html_tag = row ? "td" : "th";
    for (const struct table_column *column = columns; column->key; column++) {
        fputs(column == columns ? markup->row_start : markup->cell_separator, out);
        if (format == TABLE_HTML)
            fprintf(out, "<%s%s>", html_tag, column->is_numeric ? " class=\"n\"" : "");
        write_cell(out, format, column, row);
        if (format == TABLE_HTML)
            fprintf(out, "</%s>", html_tag);
    }
    fputs(markup->row_end, out);
}

/* Writes `right` for each numeric column and `left` for each other one, followed by `end`. */
static void write_alignments(FILE *out, const struct table_column *columns, const char *left, const char *right,
                             const char *end)
{
    for (; columns->key; columns++)
        fputs(columns->is_numeric ? right : left, out);
    fputs(end, out);
}

void table_write(FILE *out, enum table_format format, const struct table_column *columns, const json_t *rows)
{
    assert(format != TABLE_JSON);
    if (format == TABLE_TEXT) {
        table_print(out, columns, rows);
        return;
    }
    if (format == TABLE_HTML)
        fputs("<div class=\"scroll\"><table>\n", out);
    if (format == TABLE_LATEX) {
        fputs("\\begin{tabular}{", out);
        write_alignments(out, columns, "l", "r", "}\n\\hline\n");
    }
    write_row(out, format, columns, nullptr);
    if (format == TABLE_MARKDOWN)
        write_alignments(out, columns, "|---", "|---:", "|\n");
    if (format == TABLE_LATEX)
        fputs("\\hline\n", out);
    for (size_t i = 0; i < json_array_size(rows); i++)
        write_row(out, format, columns, json_array_get(rows, i));
    fputs(markups[format].table_end, out);
}

void table_join_columns(struct table_column columns[TABLE_MAX_COLUMNS], const json_t *label_keys,
                        const struct table_column *value_columns)
{
    size_t count = 0;
    for (; count < json_array_size(label_keys) && count < TABLE_MAX_COLUMNS / 2; count++) {
        const char *key = json_string_value(json_array_get(label_keys, count));
        columns[count] = (struct table_column){key, text_equals(key, "dut") ? "board" : key, false};
    }
    for (; value_columns->key; value_columns++) {
        assert(count + 1 < TABLE_MAX_COLUMNS);
        columns[count++] = *value_columns;
    }
    columns[count] = *value_columns;
}

void table_print_simulated_warning(FILE *out, const json_t *result)
{
    if (json_get_boolean(result, "simulated"))
        fputs(TABLE_SIMULATED_WARNING "\n", out);
}

json_t *table_format_range(const json_t *row, const char *low_key, const char *high_key)
{
    if (!json_is_number(json_object_get(row, low_key)))
        return json_null();
    return json_sprintf("%s to %s", text_format_number(json_get_number(row, low_key)).text,
                        json_is_number(json_object_get(row, high_key))
                            ? text_format_number(json_get_number(row, high_key)).text
                            : "infinity");
}

json_t *table_format_percent(const json_t *fraction)
{
    return json_is_number(fraction) ? json_sprintf("%.1f%%", 100 * json_number_value(fraction)) : json_null();
}
