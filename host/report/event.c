#include "host/report/event.h"

#include "common/base/text.h"
#include "host/store/run_types.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* `left_out` is the reason why the event is excluded from the rates, and `cured_by` is the recovery action that worked.
 */
json_t *event_format_json(const struct logged_event *event)
{
    return JSON_OBJECT({"id", json_integer(event->id)}, {"time", json_from_text(clock_format_utc(event->time_us).text)},
                       {"dut", json_from_text(event->board_name)}, {"workload", json_from_text(event->workload)},
                       {"class", json_from_text(event->class_name)}, {"cause", json_from_text(event->cause)},
                       {"fluence", json_from_finite(event->fluence)}, {"flux", json_from_finite(event->flux)},
                       {"left_out", json_from_text(event->exclusion_name)}, {"run_id", json_integer(event->run_id)},
                       {"iteration", event->has_iteration ? json_integer(event->iteration) : json_null()},
                       {"cured_by", json_from_text(event->recovery_name)}, {"xids", json_incref(event->xids)},
                       {"telemetry", json_incref(event->telemetry)}, {"details", json_incref(event->details)},
                       {"flips", json_incref(event->flips)});
}

/* Describes the values that range clamps changed. `details` is those of an SDC, or one element of `flips`. */
static void describe_clamps(FILE *out, const json_t *details)
{
    int64_t clamp_count = json_get_integer(details, "clamps");
    if (clamp_count)
        fprintf(out, "; %" PRId64 " clamped, first at %s", clamp_count, json_get_text_or(details, "clamped_at", ""));
}

/* Describes the first input of the batch whose top-1 class changed, if there is one. */
static void describe_class_change(FILE *out, const json_t *details)
{
    size_t i;
    const json_t *input;
    json_array_foreach (json_object_get(details, "inputs"), i, input) {
        const json_t *golden_class = json_object_get(input, "class_before");
        const json_t *actual_class = json_object_get(input, "class_after");
        if (json_is_integer(actual_class) && !json_equal(golden_class, actual_class)) {
            fprintf(out, "class %d became %d; ", (int)json_integer_value(golden_class),
                    (int)json_integer_value(actual_class));
            return;
        }
    }
}

/* Every field of `details` is optional, because an external program reports only what it knows. */
static void describe_sdc(FILE *out, const json_t *details)
{
    describe_class_change(out, details);
    const char *message = json_get_text_or(details, "message", "");
    if (json_object_get(details, "wrong_values"))
        fprintf(out, "%s%s%" PRId64 " wrong", message, message[0] ? "; " : "",
                json_get_integer(details, "wrong_values"));
    else
        fputs(message[0] ? message : "a wrong output", out);

    if (json_is_number(json_object_get(details, "max_difference")))
        fprintf(out, ", by up to %.2g", json_get_number(details, "max_difference"));
    int64_t nan_count = json_get_integer(details, "nans");
    int64_t infinity_count = json_get_integer(details, "infs");
    if (nan_count || infinity_count)
        fprintf(out, ", %" PRId64 " NaN, %" PRId64 " Inf", nan_count, infinity_count);
    if (json_object_get(details, "listed"))
        fprintf(out, "; shape: %s", json_get_text_or(details, "shape", "unknown"));
    describe_clamps(out, details);
}

/* Writes `cause`, and then the most specific detail that is stored. `last_words` is the workload's exit report. */
static void describe_due(FILE *out, const char *cause, const json_t *details)
{
    const json_t *exit_report = json_object_get(details, "last_words");
    const json_t *device_error = json_object_get(exit_report, "error");
    const char *message = json_get_text(exit_report, "message");
    int signal_number = (int)json_get_integer(details, "signal");
    bool is_crash = run_ending_parse(cause) == RUN_ENDING_CRASH;
    fputs(cause, out);
    if (device_error)
        fprintf(out, ": %s (%d)", json_get_text_or(device_error, "name", ""),
                (int)json_get_integer(device_error, "code"));
    else if (message)
        fprintf(out, ": %s", message);
    else if (is_crash && signal_number)
        fprintf(out, ": %s", strsignal(signal_number));
    else if (is_crash)
        fprintf(out, ": exit status %d", (int)json_get_integer(details, "status"));
}

/* Describes the first corrupted word that a scrub restored, as TENSOR[OFFSET] ^ FLIPPED_BITS. */
static void describe_flips(FILE *out, const json_t *flips)
{
    const json_t *first_flip = json_array_get(flips, 0);
    const char *tensor_name = json_get_text(first_flip, "tensor");
    describe_clamps(out, first_flip);
    if (tensor_name)
        fprintf(out, "; %s[%" PRId64 "] ^ 0x%08" PRIx64 "%s", tensor_name, json_get_integer(first_flip, "offset"),
                (uint64_t)json_get_integer(first_flip, "bits"), json_array_size(flips) > 1 ? " and more" : "");
}

char *event_format_summary(const struct logged_event *event)
{
    char *summary = nullptr;
    size_t size = 0;
    FILE *out = open_memstream(&summary, &size);
    const char *cause = event->cause ? event->cause : "";
    switch (event->event_class) {
    case EVENT_CLASS_DUE:
        describe_due(out, cause, event->details);
        break;
    case EVENT_CLASS_FLIP:
        fprintf(out, "found by the %s check", cause);
        break;
    case EVENT_CLASS_SDC:
    case EVENT_CLASS_CRITICAL_SDC:
    case EVENT_CLASS_UNKNOWN:
        describe_sdc(out, event->details);
        break;
    }
    if (event->recovery_name)
        fprintf(out, "; recovered by %s", event->recovery_name);
    describe_flips(out, event->flips);
    fclose(out);
    return summary;
}

void event_add_summary(json_t *json, const struct logged_event *event)
{
    char *summary = event_format_summary(event);
    json_object_set_new(json, "summary", json_from_text(summary));
    free(summary);
}

void event_add_run_context(json_t *json, const struct logged_event *event, struct db *db)
{
    int64_t value_count = event_queries_count_output_values(db, event->id);
    json_object_set_new(json, "setup", event_queries_load_run_setup(db, event->run_id));
    json_object_set_new(json, "output_values", value_count >= 0 ? json_integer(value_count) : json_null());
}

/* Prints `key` and `value` in two columns. A multi-line string, such as a program's output, keeps its lines. */
static void print_value(FILE *out, int indent, const char *key, const json_t *value)
{
    constexpr int KEY_COLUMN_WIDTH = 19;
    char *text = json_is_string(value) ? text_copy(json_string_value(value))
                                       : json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(7));
    char *tokenizer_state = nullptr;
    for (char *line = strtok_r(text, "\n", &tokenizer_state); line; line = strtok_r(nullptr, "\n", &tokenizer_state)) {
        char *row = text_format("%*s%-*s %s", indent, "", KEY_COLUMN_WIDTH - indent, key, line);
        text_write_printable(out, row);
        fputc('\n', out);
        free(row);
        key = "";
    }
    free(text);
}

/* Prints one field, unless it is null. An array has one row for each item. */
static void print_field(FILE *out, int indent, const char *key, const json_t *value)
{
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            print_value(out, indent, i == 0 ? key : "", json_array_get(value, i));
    } else if (!json_is_null(value)) {
        print_value(out, indent, key, value);
    }
}

void event_print_fields(FILE *out, json_t *json)
{
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        if (json_object_size(value) == 0) {
            print_field(out, 0, key, value);
            continue;
        }
        /* An object, such as `details`, becomes a heading with its fields indented below it. */
        fprintf(out, "%s\n", key);
        const char *nested_key;
        json_t *nested_value;
        json_object_foreach (value, nested_key, nested_value)
            print_field(out, 2, nested_key, nested_value);
    }
}

/* Writes the output in NumPy's format 1.0: a magic string, the version, the length of the header, the header (a Python
 * dictionary, padded so that the data starts at byte 128) and the data. A sparse output holds (index, value) pairs for
 * the wrong values only. A dense one holds every value. */
static void write_npy(FILE *out, const struct event_output *output, int64_t batch_size, bool is_sparse)
{
    constexpr int HEADER_SIZE = 118;
    char header[HEADER_SIZE];
    int64_t value_count = (int64_t)(output->size / sizeof(float));
    if (is_sparse) {
        snprintf(header, sizeof header,
                 "{'descr': [('index', '<u4'), ('value', '<f4')], 'fortran_order': False, 'shape': (%" PRId64 ",), }",
                 value_count / 2);
    } else {
        int64_t row_count = batch_size > 0 && value_count % batch_size == 0 ? batch_size : 1;
        snprintf(header, sizeof header,
                 "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRId64 ", %" PRId64 "), }", row_count,
                 value_count / row_count);
    }
    fprintf(out, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, HEADER_SIZE, 0, HEADER_SIZE - 1, header);
    fwrite(output->data, sizeof(float), value_count, out);
}

static bool write_output_file(const char *path, const struct event_output *output, int64_t batch_size, bool is_sparse,
                              struct error *err)
{
    FILE *file = fopen(path, "wbe");
    if (!file)
        return fail_errno(err, "cannot create %s", path);
    if (output->is_tensor)
        write_npy(file, output, batch_size, is_sparse);
    else if (output->size > 0)
        fwrite(output->data, 1, output->size, file);
    bool has_write_error = ferror(file);
    return (fclose(file) == 0 && !has_write_error) || fail_errno(err, "cannot write %s", path);
}

bool event_export_output(const struct logged_event *event, struct db *db, int64_t batch_size, const char *directory,
                         char **file_name, struct error *err)
{
    struct event_output output;
    *file_name = nullptr;
    if (!event_queries_load_output(db, event->id, &output))
        return true;
    bool is_sparse = json_object_get(event->details, "listed") != nullptr;
    char *path = text_format("%s/event-%" PRId64 ".%s", directory, event->id, output.is_tensor ? "npy" : "bin");
    bool ok = write_output_file(path, &output, batch_size, is_sparse, err);
    if (ok)
        *file_name = text_copy(basename(path));
    free(path);
    return ok;
}
