/* `beamrig events`: lists events as a table or as JSON, shows one in full, or exports their outputs. */
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/report/event.h"

#include <inttypes.h>
#include <stdlib.h>

static constexpr int64_t DEFAULT_TABLE_ROW_COUNT = 50;

struct events_options {
    struct event_filter filter;
    int64_t max_count; /* 0 unless --last is given. */
    const char *export_directory;
    bool prints_json;
};

static const struct table_column event_columns[] = {
    {"id", "id", true},
    {"time", "time", false},
    {"dut", "board", false},
    {"workload", "workload", false},
    {"class", "class", false},
    {"fluence", "n/cm2", true},
    {"left_out", "excluded", false},
    {"summary", "summary", false},
    {},
};

struct row_collector {
    struct db *db;
    json_t *rows;
    bool adds_run_context;
};

static bool on_table_event(void *context, const struct logged_event *event)
{
    struct row_collector *collector = context;
    json_t *row = event_format_json(event);
    event_add_summary(row, event);
    if (collector->adds_run_context)
        event_add_run_context(row, event, collector->db);
    json_array_append_new(collector->rows, row);
    return true;
}

/* Prints a table of the matching events, or every field of the event that --id selects. */
static void print_events_text(struct db *db, const struct events_options *options)
{
    if (store_is_simulated(db))
        puts(TABLE_SIMULATED_WARNING);
    bool is_single_event = options->filter.id != 0;
    int64_t max_count = options->max_count ? options->max_count : DEFAULT_TABLE_ROW_COUNT;
    json_auto_t *rows = json_array();
    event_queries_scan_matching(db, &options->filter, max_count, on_table_event,
                                &(struct row_collector){db, rows, is_single_event});
    int64_t total_count = event_queries_count_matching(db, &options->filter);
    if (db->failed)
        return;

    if (total_count == 0)
        puts("No events.");
    else if (is_single_event)
        event_print_fields(stdout, json_array_get(rows, 0));
    else
        table_print(stdout, event_columns, rows);
    if (total_count > max_count)
        printf("These are the last %" PRId64 " of %" PRId64 " events. Use --last N for more, --id N for the details of "
               "one, or --json for all.\n",
               max_count, total_count);
}

struct json_writer {
    FILE *out;
    struct db *db;
    const struct events_options *options;
    int64_t event_count, exported_file_count;
    struct error *err;
};

/* Exports the event's output, if it has one, and adds the name of the file to `json`, which has the run's context. */
static bool export_output(struct json_writer *writer, const struct logged_event *event, json_t *json)
{
    int64_t batch_size = json_get_integer(json_object_get(json, "setup"), "batch");
    char *file_name;
    if (!event_export_output(event, writer->db, batch_size, writer->options->export_directory, &file_name, writer->err))
        return false;
    if (file_name) {
        json_object_set_new(json, "file", json_from_text(file_name));
        writer->exported_file_count++;
    }
    free(file_name);
    return true;
}

static bool on_json_event(void *context, const struct logged_event *event)
{
    struct json_writer *writer = context;
    const struct events_options *options = writer->options;
    json_auto_t *json = event_format_json(event);
    if (options->filter.id || options->export_directory)
        event_add_run_context(json, event, writer->db);
    if (options->export_directory && !export_output(writer, event, json))
        return false;
    char *text = json_dumps(json, JSON_REAL_PRECISION(15));
    fprintf(writer->out, "%s\n%s", writer->event_count > 0 ? "," : "", text);
    free(text);
    writer->event_count++;
    return true;
}

/* Writes one event per line as it is read, so that memory use does not depend on their number. After a failure the
 * document is left unterminated, so that it cannot be mistaken for a complete one. Returns false if an export failed.
 */
static bool write_events_json(struct json_writer *writer)
{
    const struct events_options *options = writer->options;
    fprintf(writer->out, "{\"simulated\": %s, \"events\": [", store_is_simulated(writer->db) ? "true" : "false");
    bool ok = event_queries_scan_matching(writer->db, &options->filter, options->max_count, on_json_event, writer);
    if (ok && !writer->db->failed)
        fputs("\n]}\n", writer->out);
    return ok;
}

static void print_export_summary(struct db *db, const struct events_options *options, int64_t file_count,
                                 const char *index_path)
{
    json_t *note =
        json_from_format("Exported %" PRId64 " wrong outputs, and listed the events in %s.", file_count, index_path);
    json_auto_t *result =
        JSON_OBJECT({"outputs", json_integer(file_count)}, {"index", json_from_text(index_path)},
                    {"simulated", json_boolean(store_is_simulated(db))}, {"notes", json_pack("[o]", note)});
    command_print_result(result, options->prints_json, nullptr, "events");
}

/* Writes one file for each stored output, and the index events.json. */
static bool export_events(struct db *db, const struct events_options *options, struct error *err)
{
    struct atomic_file index_file;
    char *index_path = text_format("%s/events.json", options->export_directory);
    bool ok = path_create_directories(options->export_directory, err) && atomic_file_open(&index_file, index_path, err);
    if (ok) {
        struct json_writer writer = {.out = index_file.stream, .db = db, .options = options, .err = err};
        bool is_complete = write_events_json(&writer) && !db->failed;
        ok = atomic_file_close(&index_file, is_complete, err);
        if (ok)
            print_export_summary(db, options, writer.exported_file_count, index_path);
    }
    free(index_path);
    return ok;
}

/* Runs in the caller's transaction, which reports any database error. */
static bool output_events(struct db *db, const struct events_options *options, struct error *err)
{
    if (!database_check_board_exists(db, options->filter.board_name, err))
        return false;
    if (options->export_directory)
        return export_events(db, options, err);
    if (options->prints_json)
        return write_events_json(&(struct json_writer){.out = stdout, .db = db, .options = options, .err = err});
    print_events_text(db, options);
    return true;
}

bool command_events(int argc, char **argv, struct error *err)
{
    static const char *const class_names[] = {"sdc", "critical_sdc", "due", "flip", nullptr};
    struct events_options options = {.filter.span = TIME_SPAN_ALL};
    struct event_filter *filter = &options.filter;
    const char *database_path = nullptr, *from = nullptr, *to = nullptr, *timezone_name = nullptr;
    int class_index = -1;
    const struct cli_option cli_options[] = {
        CLI_DATABASE(&database_path),
        CLI_INTEGER("id", &filter->id, 1, 1e15, "show every field of the event with this id"),
        CLI_TEXT("dut", "NAME", &filter->board_name, "only events of this board"),
        CLI_TEXT("workload", "NAME", &filter->workload, "only events of this workload"),
        CLI_CHOICE("class", &class_index, class_names, "only events of this class: sdc, critical_sdc, due or flip"),
        CLI_TEXT("cause", "CAUSE", &filter->cause, "only events with this cause, such as hang or crash"),
        CLI_SPAN(&from, &to, &timezone_name),
        CLI_INTEGER("last", &options.max_count, 1, 1e15,
                    "only the latest N events (default: 50 in a table, otherwise all)"),
        CLI_TEXT("export", "DIR", &options.export_directory,
                 "write the wrong outputs to this directory, for numpy.load"),
        CLI_JSON(&options.prints_json),
        {},
    };
    cli_parse(argc, argv, "events [--db FILE] [--id N] [--export DIR]", cli_options, nullptr);
    filter->class_name = class_index >= 0 ? class_names[class_index] : nullptr;
    if (!timezone_parse_span(from, to, timezone_name, &filter->span, err))
        return false;

    struct db db;
    bool ok = database_open_for_query(&db, database_path, err);
    if (ok) {
        db_begin_read(&db);
        bool has_output = output_events(&db, &options, err);
        ok = db_end_transaction(&db, err) && has_output;
    }
    db_close(&db);
    return ok;
}
