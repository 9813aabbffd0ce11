#include "common/protocol/start_command.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

#include <string.h>

bool workload_arguments_parse_json(struct workload_arguments *arguments, const json_t *json, struct error *err)
{
    size_t count = json_array_size(json);
    bool is_valid = json_is_array(json) && count <= START_COMMAND_MAX_ARGUMENT_COUNT;
    for (size_t i = 0; is_valid && i < count; i++) {
        arguments->items[i] = json_string_value(json_array_get(json, i));
        is_valid = arguments->items[i] != nullptr;
    }
    arguments->count = is_valid ? count : 0;
    if (!is_valid)
        return fail(err, "invalid command: field 'arguments' must be an array of at most %zu strings",
                    START_COMMAND_MAX_ARGUMENT_COUNT);
    return true;
}

size_t workload_arguments_get_count(const struct workload_arguments *arguments)
{
    size_t count = 0;
    while (count < arguments->count && count < START_COMMAND_MAX_ARGUMENT_COUNT && arguments->items[count])
        count++;
    return count;
}

json_t *workload_arguments_format_json(const struct workload_arguments *arguments)
{
    const size_t count = workload_arguments_get_count(arguments);
    json_t *json = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(json, json_from_text(arguments->items[i]));
    return json;
}

bool start_command_parse_json(struct start_command *command, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "start command", err);
    *command = (struct start_command){.workload = field_reader_get_string(&fields, "workload")};
    const json_t *arguments = field_reader_get_array(&fields, "arguments");
    command->hang_timeout_us = field_reader_get_optional_integer(&fields, "hang_us", 0);
    command->first_batch = field_reader_get_optional_integer(&fields, "first_batch", 0);
    command->shell_command = field_reader_get_optional_string(&fields, "command");
    command->kill_command = field_reader_get_optional_string(&fields, "kill");
    command->critical_pattern = field_reader_get_optional_string(&fields, "critical");
    command->uses_log_helper = field_reader_get_optional_boolean(&fields, "log_helper");
    command->has_fixed_hang_timeout = field_reader_get_optional_boolean(&fields, "fixed_hang");
    command->load_timeout_us = field_reader_get_optional_integer(&fields, "load_us", 0);
    return fields.is_valid && workload_arguments_parse_json(&command->arguments, arguments, err);
}

json_t *start_command_format_json(const struct start_command *command)
{
    json_t *json = JSON_OBJECT({"type", json_from_text("start")}, {"workload", json_from_text(command->workload)},
                               {"arguments", workload_arguments_format_json(&command->arguments)});
    if (command->shell_command)
        json_object_update_new(json, JSON_OBJECT({"command", json_from_text(command->shell_command)},
                                                 {"log_helper", json_boolean(command->uses_log_helper)},
                                                 {"critical", json_from_text(command->critical_pattern)},
                                                 {"kill", json_from_text(command->kill_command)},
                                                 {"fixed_hang", json_boolean(command->has_fixed_hang_timeout)}));
    json_object_set_new(json, "hang_us", json_integer(command->hang_timeout_us));
    if (command->shell_command)
        json_object_set_new(json, "load_us", json_integer(command->load_timeout_us));
    json_object_set_new(json, "first_batch", json_integer(command->first_batch));
    return json;
}

static size_t get_string_size(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

/* Copies `string`, which may be nullptr, to `*cursor`, advances the cursor past it, and returns the copy. */
static const char *append_string(char **cursor, const char *string)
{
    if (!string)
        return nullptr;
    const char *copy = *cursor;
    *cursor = mempcpy(*cursor, string, get_string_size(string));
    return copy;
}

struct start_command *start_command_clone(const struct start_command *command)
{
    const size_t argument_count = workload_arguments_get_count(&command->arguments);
    size_t strings_size = get_string_size(command->workload) + get_string_size(command->shell_command) +
                          get_string_size(command->kill_command) + get_string_size(command->critical_pattern);
    for (size_t i = 0; i < argument_count; i++)
        strings_size += get_string_size(command->arguments.items[i]);

    /* The strings follow the struct. */
    struct start_command *clone = memory_resize(nullptr, sizeof *clone + strings_size);
    char *cursor = (char *)(clone + 1);
    *clone = *command;
    clone->arguments.count = argument_count;
    clone->workload = append_string(&cursor, command->workload);
    clone->shell_command = append_string(&cursor, command->shell_command);
    clone->kill_command = append_string(&cursor, command->kill_command);
    clone->critical_pattern = append_string(&cursor, command->critical_pattern);
    for (size_t i = 0; i < argument_count; i++)
        clone->arguments.items[i] = append_string(&cursor, command->arguments.items[i]);
    return clone;
}

bool start_command_is_same_workload(const struct start_command *a, const struct start_command *b)
{
    if (strcmp(a->workload, b->workload) != 0 || a->arguments.count != b->arguments.count)
        return false;
    for (size_t i = 0; i < a->arguments.count; i++)
        if (strcmp(a->arguments.items[i], b->arguments.items[i]) != 0)
            return false;
    return true;
}
