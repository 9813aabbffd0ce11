#include "host/report/provenance.h"

#include "host/report/annotations.h"
#include "host/report/html.h"
#include "host/report/results.h"
#include "host/store/report_queries.h"

#include <string.h>

/* Takes ownership of `rows`. Writes nothing if the array is empty. */
static void write_section(FILE *out, const char *title, const struct table_column *columns, json_t *rows)
{
    if (json_array_size(rows) > 0) {
        html_write_template(out, "<h3>{}</h3>\n", title);
        table_write(out, TABLE_HTML, columns, rows);
    }
    json_decref(rows);
}

/* Writes a row for each group, with a column for each field that occurs in any setup. */
static void write_setups(FILE *out, const struct dataset *dataset)
{
    struct series_groups groups = groups_create(dataset);
    json_auto_t *column_keys = json_pack("[s, s]", "workload", "model");
    json_t *rows = json_array();
    for (size_t i = 0; i < groups.count; i++) {
        json_t *row = JSON_OBJECT({"workload", json_from_text(results_format_name(groups.items[i].labels).text)});
        json_object_update_missing(row, groups.items[i].setup);
        const char *key;
        json_t *value;
        json_object_foreach (row, key, value)
            if (!json_array_contains_text(column_keys, key))
                json_array_append_new(column_keys, json_from_text(key));
        json_array_append_new(rows, row);
    }
    struct table_column columns[TABLE_MAX_COLUMNS];
    table_join_columns(columns, column_keys, &(struct table_column){});
    write_section(out, "Setups", columns, rows);
    groups_close(&groups);
}

static void append_note(void *rows, const struct note_listing *note)
{
    json_array_append_new(rows, JSON_OBJECT({"time", json_from_text(note->time)}, {"user", json_from_text(note->user)},
                                            {"text", json_from_text(note->text)}));
}

static void write_operator_notes(FILE *out, struct db *db)
{
    static const struct table_column columns[] = {
        {"time", "time", false}, {"user", "by", false}, {"text", "note", false}, {}};
    json_t *rows = json_array();
    report_queries_scan_notes(db, append_note, rows);
    write_section(out, "Operators' notes", columns, rows);
}

static void append_daemon_version(void *rows, const char *version, int64_t start_count)
{
    json_array_append_new(rows,
                          JSON_OBJECT({"version", json_from_text(version)}, {"starts", json_integer(start_count)}));
}

static void write_daemon_versions(FILE *out, struct db *db)
{
    static const struct table_column columns[] = {
        {"version", "beamrigd", false}, {"starts", "starts and reloads", true}, {}};
    json_t *rows = json_array();
    report_queries_scan_daemon_versions(db, append_daemon_version, rows);
    write_section(out, "Recorded by", columns, rows);
}

void provenance_write_tables(FILE *out, const struct dataset *dataset)
{
    write_setups(out, dataset);
    for (size_t i = 0; i < dataset->campaign_count; i++) {
        struct db *db = dataset->campaigns[i].db;
        if (dataset->campaign_count > 1)
            html_write_template(out, "<h2>Provenance of {}</h2>\n", basename(dataset->campaigns[i].path));
        write_section(out, "Count log", annotations_count_source_columns, annotations_list_count_sources(db));
        write_section(out, "Imported logs", annotations_log_set_columns, annotations_list_log_sets(db));
        write_section(out, "Nominal beam", annotations_beam_mark_columns, annotations_list_beam_marks(db));
        write_section(out, "Positions", annotations_position_columns, annotations_list_positions(db));
        write_section(out, "Exclusions", annotations_exclusion_columns, annotations_list_exclusions(db));
        write_operator_notes(out, db);
        write_daemon_versions(out, db);
    }
}
