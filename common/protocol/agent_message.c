#include "common/protocol/agent_message.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

#include <assert.h>

static const char *const type_spellings[] = {
    [AGENT_MESSAGE_RECORD] = nullptr,        [AGENT_MESSAGE_HELLO] = "hello",
    [AGENT_MESSAGE_HEARTBEAT] = "heartbeat", [AGENT_MESSAGE_VERIFY_RESULT] = "verified",
    [AGENT_MESSAGE_GOODBYE] = "goodbye",
};

static bool parse_hello(struct hello_message *hello, const json_t *body, struct error *err)
{
    struct field_reader fields = field_reader_make(body, "'hello' message", err);
    hello->board_name = field_reader_get_string(&fields, "name");
    hello->agent_id = field_reader_get_string(&fields, "agent");
    hello->is_spooling = field_reader_get_optional_boolean(&fields, "spooling");
    hello->has_previous_records = field_reader_get_optional_boolean(&fields, "past");
    hello->injects_faults = field_reader_get_optional_boolean(&fields, "simulated");
    hello->can_reboot = field_reader_get_optional_boolean(&fields, "can_reboot");
    hello->time_ns = field_reader_get_integer(&fields, "time_ns");
    return fields.is_valid;
}

static void format_hello(json_t *body, const struct hello_message *hello)
{
    json_object_set_new(body, "name", json_from_text(hello->board_name));
    json_object_set_new(body, "agent", json_from_text(hello->agent_id));
    json_object_set_new(body, "spooling", json_boolean(hello->is_spooling));
    json_object_set_new(body, "past", json_boolean(hello->has_previous_records));
    json_object_set_new(body, "simulated", json_boolean(hello->injects_faults));
    json_object_set_new(body, "can_reboot", json_boolean(hello->can_reboot));
    json_object_set_new(body, "time_ns", json_integer(hello->time_ns));
}

static bool parse_heartbeat(struct heartbeat_message *heartbeat, const json_t *body, struct error *err)
{
    struct field_reader fields = field_reader_make(body, "'heartbeat' message", err);
    *heartbeat = (struct heartbeat_message){.time_ns = field_reader_get_integer(&fields, "time_ns")};
    heartbeat->is_throttled = field_reader_get_optional_boolean(&fields, "held");
    heartbeat->is_running = field_reader_has_field(&fields, "progress");
    if (heartbeat->is_running)
        heartbeat->progress = progress_parse_json(field_reader_get_array(&fields, "progress"));
    return fields.is_valid;
}

static void format_heartbeat(json_t *body, const struct heartbeat_message *heartbeat)
{
    json_object_set_new(body, "time_ns", json_integer(heartbeat->time_ns));
    if (heartbeat->is_throttled)
        json_object_set_new(body, "held", json_true());
    if (heartbeat->is_running)
        json_object_set_new(body, "progress", progress_format_json(&heartbeat->progress));
}

static bool parse_verify_result(struct verify_result *result, const json_t *body, struct error *err)
{
    struct field_reader fields = field_reader_make(body, "'verified' message", err);
    result->request_id = field_reader_get_integer(&fields, "id");
    result->error = field_reader_get_optional_string(&fields, "problem");
    return fields.is_valid;
}

static void format_verify_result(json_t *body, const struct verify_result *result)
{
    json_object_set_new(body, "id", json_integer(result->request_id));
    json_object_set_new(body, "problem", json_from_text(result->error));
}

bool agent_message_parse_json(struct agent_message *message, json_t *body, struct error *err)
{
    const char *type_text = json_get_text_or(body, "type", "");
    message->type = spelling_find_index(type_text, type_spellings, COUNT_OF(type_spellings), AGENT_MESSAGE_RECORD);
    switch (message->type) {
    case AGENT_MESSAGE_RECORD:
        return record_parse_json(&message->record, body, err);
    case AGENT_MESSAGE_HELLO:
        return parse_hello(&message->hello, body, err);
    case AGENT_MESSAGE_HEARTBEAT:
        return parse_heartbeat(&message->heartbeat, body, err);
    case AGENT_MESSAGE_VERIFY_RESULT:
        return parse_verify_result(&message->verify_result, body, err);
    case AGENT_MESSAGE_GOODBYE:
        break;
    }
    return true;
}

json_t *agent_message_format_json(const struct agent_message *message)
{
    assert(message->type < COUNT_OF(type_spellings));
    if (message->type == AGENT_MESSAGE_RECORD)
        return record_format_json(&message->record);
    json_t *body = JSON_OBJECT({"type", json_from_text(type_spellings[message->type])});
    switch (message->type) {
    case AGENT_MESSAGE_HELLO:
        format_hello(body, &message->hello);
        break;
    case AGENT_MESSAGE_HEARTBEAT:
        format_heartbeat(body, &message->heartbeat);
        break;
    case AGENT_MESSAGE_VERIFY_RESULT:
        format_verify_result(body, &message->verify_result);
        break;
    case AGENT_MESSAGE_RECORD:
    case AGENT_MESSAGE_GOODBYE:
        break;
    }
    return body;
}
