/* `beamrig import radiation-setup`: writes a campaign file, and its key, from radiation-setup's configuration. */
#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/protocol/cipher.h"
#include "host/commands/importers.h"
#include "host/config/config.h"
#include "host/import/radiation_setup.h"

#include <string.h>

/* Writes a JSON object as a YAML block mapping, with its keys in column `indent`. A list item has "- " before its first
 * key. JSON strings and arrays are valid YAML, and the only real numbers are durations. */
static void write_yaml_mapping(FILE *out, json_t *object, int indent, bool is_list_item)
{
    const char *key, *prefix = is_list_item ? "- " : "";
    json_t *value;
    json_object_foreach (object, key, value) {
        fprintf(out, "%*s%s:", indent, prefix, key);
        prefix = "";
        if (json_is_object(value)) {
            fputc('\n', out);
            write_yaml_mapping(out, value, indent + 2, false);
        } else if (json_is_real(value)) {
            fprintf(out, " %s\n", text_format_duration(json_real_value(value)).text);
        } else {
            fputc(' ', out);
            json_dumpf(value, out, JSON_ENCODE_ANY);
            fputc('\n', out);
        }
    }
}

static void write_yaml_list(FILE *out, const char *key, const json_t *objects)
{
    fprintf(out, "\n%s:\n", key);
    for (size_t i = 0; i < json_array_size(objects); i++)
        write_yaml_mapping(out, json_array_get(objects, i), 4, true);
}

/* Writes `text` as one comment line. It may quote the input, so anything that would end the comment becomes spaces. */
static void write_yaml_comment(FILE *out, const char *text)
{
    /* Besides control characters, YAML treats U+0085, U+2028 and U+2029 as line breaks. */
    static const char *const line_breaks[] = {"\xc2\x85", "\xe2\x80\xa8", "\xe2\x80\xa9"};
    char *line = text_copy(text);
    for (size_t i = 0; i < COUNT_OF(line_breaks); i++)
        for (char *match = strstr(line, line_breaks[i]); match; match = strstr(match, line_breaks[i]))
            memset(match, ' ', strlen(line_breaks[i]));
    fputs("# - ", out);
    text_write_printable(out, line);
    fputc('\n', out);
    free(line);
}

/* Returns the text of the campaign file. The caller frees it. */
static char *format_campaign_file(const struct converted_setup *setup)
{
    char *text = nullptr;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs("# Converted from radiation-setup's files. docs/campaign.md describes every key. To do:\n", out);
    for (size_t i = 0; i < json_array_size(setup->todo_items); i++)
        write_yaml_comment(out, json_string_value(json_array_get(setup->todo_items, i)));
    fputs("\n"
          "name: radiation-setup\n"
          "\n"
          "beam:\n"
          "  # counts: countlogs/\n"
          "  # timezone: Europe/London\n"
          "  # facility_factor: 2.73e5\n"
          "  # facility_distance_m: 13.9\n"
          "\n"
          "positions:\n"
          "  # - {board: NAME, distance_cm: 138}\n",
          out);
    write_yaml_list(out, "workloads", setup->workloads);
    write_yaml_list(out, "switches", setup->switches);
    write_yaml_list(out, "boards", setup->boards);
    fputs("\ntimeouts:\n", out);
    write_yaml_mapping(out, setup->timeouts, 2, false);
    fclose(out);
    return text;
}

/* Creates the campaign file at `path`, and campaign.key beside it unless that exists. */
static bool write_campaign_files(const struct converted_setup *setup, const char *path, struct error *err)
{
    if (path_exists(path))
        return fail(err, "%s already exists and was not overwritten; give another file with --output", path);
    char *text = format_campaign_file(setup), *key_path = path_resolve_sibling(path, "campaign.key");
    bool ok = file_create(path, 0666, text, err) && (path_exists(key_path) || cipher_create_key_file(key_path, err));
    free(key_path);
    free(text);
    return ok;
}

/* Loads the file at `path` as the daemon would. radiation-setup accepts configurations that beamrig does not, such as
 * two boards on one outlet. The file is still worth editing, so an error is appended to `todo_items` and does not fail
 * the import. */
static void validate_campaign_file(const char *path, json_t *todo_items)
{
    struct config config;
    struct error reason;
    if (!config_load(&config, path, nullptr, &reason))
        json_array_append_new(
            todo_items,
            json_from_format("The daemon will reject the file until this is corrected: %s.", reason.message));
    config_close(&config);
}

static json_t *format_summary(const struct converted_setup *setup, const char *path)
{
    json_t *notes = json_array();
    json_array_append_new(
        notes, json_from_format("Wrote %s, with %zu boards and %zu workloads. Resolve these items, and then run "
                                "`beamrig check`:",
                                path, json_array_size(setup->boards), json_array_size(setup->workloads)));
    for (size_t i = 0; i < json_array_size(setup->todo_items); i++)
        json_array_append_new(
            notes, json_from_format("%3zu. %s", i + 1, json_string_value(json_array_get(setup->todo_items, i))));
    /* `decisions` is the released key of the to-do items. */
    return JSON_OBJECT({"workloads", json_incref(setup->workloads)}, {"switches", json_incref(setup->switches)},
                       {"boards", json_incref(setup->boards)}, {"decisions", json_incref(setup->todo_items)},
                       {"timeouts", json_incref(setup->timeouts)}, {"file", json_from_text(path)}, {"notes", notes});
}

json_t *import_radiation_setup(const struct import_request *request, struct error *err)
{
    if (request->paths.count != 1) {
        error_set(err, "expected one path, found %d; give only the server's parameter file, which lists the machines",
                  request->paths.count);
        return nullptr;
    }
    const char *output_path = request->output_path ? request->output_path : "campaign.yaml";
    struct converted_setup setup;
    json_t *summary = nullptr;
    if (radiation_setup_convert(&setup, request->paths.values[0], err) &&
        write_campaign_files(&setup, output_path, err)) {
        validate_campaign_file(output_path, setup.todo_items);
        summary = format_summary(&setup, output_path);
    }
    converted_setup_free(&setup);
    return summary;
}
