#include "host/control/control_protocol.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

#include <assert.h>

static const char *const request_type_names[] = {
    [CONTROL_REQUEST_STATUS] = "live", [CONTROL_REQUEST_VERIFY] = "verify", [CONTROL_REQUEST_NOTE] = "note",
    [CONTROL_REQUEST_PAUSE] = "pause", [CONTROL_REQUEST_RESUME] = "resume", [CONTROL_REQUEST_NEXT] = "next",
    [CONTROL_REQUEST_POWER] = "power", [CONTROL_REQUEST_RELOAD] = "reload", [CONTROL_REQUEST_STOP] = "stop",
};

/* Every frame must have a `type`. */
static const char response_type_name[] = "answer";

bool control_request_type_parse(const char *name, enum control_request_type *type)
{
    int index = spelling_find_index(name, request_type_names, COUNT_OF(request_type_names), -1);
    if (index < 0)
        return false;
    *type = (enum control_request_type)index;
    return true;
}

static json_t *format_board_names(const struct control_request *request)
{
    json_t *names = json_array();
    for (size_t i = 0; i < request->board_count; i++)
        json_array_append_new(names, json_from_text(request->board_names[i]));
    return names;
}

json_t *control_request_format_json(const struct control_request *request)
{
    assert(request->type < COUNT_OF(request_type_names));
    json_t *json = JSON_OBJECT({"type", json_from_text(request_type_names[request->type])},
                               {"user", json_from_text(request->user)});
    switch (request->type) {
    case CONTROL_REQUEST_VERIFY:
        json_object_set_new(json, "board", json_from_text(request->board_name));
        json_object_set_new(json, "order", start_command_format_json(&request->command));
        break;
    case CONTROL_REQUEST_NOTE:
        json_object_set_new(json, "text", json_from_text(request->note_text));
        break;
    case CONTROL_REQUEST_PAUSE:
    case CONTROL_REQUEST_RESUME:
    case CONTROL_REQUEST_NEXT:
        json_object_set_new(json, "boards", format_board_names(request));
        break;
    case CONTROL_REQUEST_POWER:
        json_object_set_new(json, "board", json_from_text(request->board_name));
        json_object_set_new(json, "action", json_from_text(power_action_get_name(request->power_action)));
        break;
    case CONTROL_REQUEST_STATUS:
    case CONTROL_REQUEST_RELOAD:
    case CONTROL_REQUEST_STOP:
        break;
    }
    return json;
}

static void parse_board_names(struct control_request *request, struct field_reader *fields)
{
    const json_t *array = field_reader_get_array(fields, "boards");
    request->board_count = json_array_size(array);
    const char **names = (const char **)memory_allocate_zeroed(request->board_count, sizeof(const char *));
    for (size_t i = 0; i < request->board_count; i++) {
        names[i] = json_string_value(json_array_get(array, i));
        if (!names[i])
            field_reader_reject_field(fields, "boards", "an array of strings");
    }
    request->board_names = names;
}

static void parse_verify_fields(struct control_request *request, struct field_reader *fields)
{
    request->board_name = field_reader_get_string(fields, "board");
    struct error err;
    if (!start_command_parse_json(&request->command, field_reader_get_object(fields, "order"), &err))
        field_reader_add_error(fields, &err);
}

static void parse_power_fields(struct control_request *request, struct field_reader *fields)
{
    request->board_name = field_reader_get_string(fields, "board");
    request->power_action = power_action_parse(json_get_text(fields->object, "action"));
    if (request->power_action == POWER_ACTION_NONE)
        field_reader_reject_field(fields, "action", "on, off or cycle");
}

bool control_request_parse_json(struct control_request *request, const json_t *json, struct error *err)
{
    *request = (struct control_request){};
    struct field_reader fields = field_reader_make(json, "control request", err);
    const char *type_name = field_reader_get_string(&fields, "type");
    request->user = field_reader_get_optional_string(&fields, "user");
    if (!fields.is_valid)
        return false;
    if (!control_request_type_parse(type_name, &request->type))
        return fail(err, "unknown control request '%s': use the same version of beamrig as the daemon, which is %s",
                    type_name, BEAMRIG_VERSION);

    switch (request->type) {
    case CONTROL_REQUEST_VERIFY:
        parse_verify_fields(request, &fields);
        break;
    case CONTROL_REQUEST_NOTE:
        request->note_text = field_reader_get_string(&fields, "text");
        break;
    case CONTROL_REQUEST_PAUSE:
    case CONTROL_REQUEST_RESUME:
    case CONTROL_REQUEST_NEXT:
        parse_board_names(request, &fields);
        break;
    case CONTROL_REQUEST_POWER:
        parse_power_fields(request, &fields);
        break;
    case CONTROL_REQUEST_STATUS:
    case CONTROL_REQUEST_RELOAD:
    case CONTROL_REQUEST_STOP:
        break;
    }
    return fields.is_valid;
}

void control_request_close(struct control_request *request)
{
    free((void *)request->board_names);
    *request = (struct control_request){};
}

json_t *control_response_format_json(const struct control_response *response)
{
    return JSON_OBJECT({response->is_error ? "error" : "text", json_from_text(response->text)},
                       {"type", json_from_text(response_type_name)});
}

bool control_response_parse_json(struct control_response *response, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "response from the daemon", err);
    response->is_error = field_reader_has_field(&fields, "error");
    const char *text = field_reader_get_string(&fields, response->is_error ? "error" : "text");
    snprintf(response->text, sizeof response->text, "%s", text);
    return fields.is_valid;
}

const struct board_connection_status *control_status_find_board(const struct control_status *status,
                                                                const char *board_name)
{
    for (size_t i = 0; i < status->board_count; i++)
        if (text_equals(status->boards[i].board_name, board_name))
            return &status->boards[i];
    return nullptr;
}

void control_status_free(struct control_status *status)
{
    daemon_status_free(&status->daemon);
    free(status->boards);
    *status = (struct control_status){};
}

/* In JSON, `agents` has an entry for each connected board, and `unreached` one for each agentless board. */
json_t *control_status_format_json(const struct control_status *status)
{
    json_t *connected_boards = json_object();
    json_t *shell_errors = json_object();
    for (size_t i = 0; i < status->board_count; i++) {
        const struct board_connection_status *board = &status->boards[i];
        if (board->is_agentless)
            json_object_set_new(shell_errors, board->board_name, json_from_text(board->shell_error));
        if (board->is_connected)
            json_object_set_new(connected_boards, board->board_name,
                                JSON_OBJECT({"can_reboot", json_boolean(board->can_reboot)},
                                            {"spooling", json_boolean(board->is_spooling)},
                                            {"agentless", json_boolean(board->is_agentless)}));
    }
    json_t *json = daemon_status_format_json(&status->daemon);
    json_object_update_new(json, JSON_OBJECT({"unreached", shell_errors}, {"agents", connected_boards},
                                             {"type", json_from_text(response_type_name)}));
    return json;
}

static struct board_connection_status *find_or_add_board(struct control_status *status, const char *board_name)
{
    const struct board_connection_status *existing = control_status_find_board(status, board_name);
    if (existing)
        return &status->boards[existing - status->boards];
    struct board_connection_status *board = APPEND(status->boards, status->board_count);
    *board = (struct board_connection_status){};
    snprintf(board->board_name, sizeof board->board_name, "%s", board_name);
    return board;
}

bool control_status_parse_json(struct control_status *status, json_t *json, struct error *err)
{
    *status = (struct control_status){};
    struct field_reader fields = field_reader_make(json, "daemon status", err);
    json_t *connected_boards = field_reader_get_object(&fields, "agents");
    if (!fields.is_valid || !daemon_status_parse_json(&status->daemon, json, err))
        return false;

    const char *board_name;
    json_t *value;
    json_object_foreach (connected_boards, board_name, value) {
        struct board_connection_status *board = find_or_add_board(status, board_name);
        board->is_connected = true;
        board->can_reboot = json_get_boolean(value, "can_reboot");
        board->is_spooling = json_get_boolean(value, "spooling");
    }
    json_t *shell_errors = json_object_get(json, "unreached"); /* Older daemons omit it. */
    json_object_foreach (shell_errors, board_name, value) {
        struct board_connection_status *board = find_or_add_board(status, board_name);
        board->is_agentless = true;
        snprintf(board->shell_error, sizeof board->shell_error, "%s", json_get_text_or(shell_errors, board_name, ""));
    }
    return true;
}
