#include "common/protocol/daemon_message.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

#include <assert.h>

static const char *const type_spellings[] = {
    [DAEMON_MESSAGE_WELCOME] = "welcome", [DAEMON_MESSAGE_ACK] = "ack",       [DAEMON_MESSAGE_REJECTION] = "refused",
    [DAEMON_MESSAGE_START] = "start",     [DAEMON_MESSAGE_VERIFY] = "verify", [DAEMON_MESSAGE_REBOOT] = "reboot",
    [DAEMON_MESSAGE_STOP] = "stop",       [DAEMON_MESSAGE_KILL] = "kill",
};

static void parse_welcome(struct welcome_message *welcome, struct field_reader *fields)
{
    welcome->committed_sequence = field_reader_get_integer(fields, "committed");
    welcome->received_sequence = field_reader_get_integer(fields, "received");
    welcome->clock_offset_us = field_reader_get_integer(fields, "offset_us");
}

static void format_welcome(json_t *body, const struct welcome_message *welcome)
{
    json_object_set_new(body, "committed", json_integer(welcome->committed_sequence));
    json_object_set_new(body, "received", json_integer(welcome->received_sequence));
    json_object_set_new(body, "offset_us", json_integer(welcome->clock_offset_us));
}

static void parse_rejection(struct rejection_message *rejection, struct field_reader *fields)
{
    rejection->reason = field_reader_get_string(fields, "reason");
    rejection->is_spool_unknown = field_reader_get_optional_boolean(fields, "unknown_past");
}

static void format_rejection(json_t *body, const struct rejection_message *rejection)
{
    json_object_set_new(body, "reason", json_from_text(rejection->reason));
    json_object_set_new(body, "unknown_past", json_boolean(rejection->is_spool_unknown));
}

static void parse_verify(struct verify_command *verify, struct field_reader *fields)
{
    verify->request_id = field_reader_get_integer(fields, "id");
    verify->shell_command = field_reader_get_optional_string(fields, "command");
    const json_t *arguments = field_reader_get_array(fields, "arguments");
    struct error err;
    if (!workload_arguments_parse_json(&verify->arguments, arguments, &err))
        field_reader_add_error(fields, &err);
}

static void format_verify(json_t *body, const struct verify_command *verify)
{
    json_object_set_new(body, "id", json_integer(verify->request_id));
    if (verify->shell_command)
        json_object_set_new(body, "command", json_from_text(verify->shell_command));
    json_object_set_new(body, "arguments", workload_arguments_format_json(&verify->arguments));
}

bool daemon_message_parse_json(struct daemon_message *message, const json_t *body, struct error *err)
{
    struct field_reader fields = field_reader_make(body, "daemon message", err);
    const char *type_text = field_reader_get_string(&fields, "type");
    if (!fields.is_valid)
        return false;
    int type = spelling_find_index(type_text, type_spellings, COUNT_OF(type_spellings), -1);
    if (type < 0)
        return fail(err, "invalid daemon message: field 'type' has the unknown value '%s'", type_text);

    *message = (struct daemon_message){.type = type};
    switch (message->type) {
    case DAEMON_MESSAGE_WELCOME:
        parse_welcome(&message->welcome, &fields);
        break;
    case DAEMON_MESSAGE_ACK:
        message->committed_sequence = field_reader_get_integer(&fields, "committed");
        break;
    case DAEMON_MESSAGE_REJECTION:
        parse_rejection(&message->rejection, &fields);
        break;
    case DAEMON_MESSAGE_START:
        return start_command_parse_json(&message->start, body, err);
    case DAEMON_MESSAGE_VERIFY:
        parse_verify(&message->verify, &fields);
        break;
    case DAEMON_MESSAGE_KILL:
        message->kill_reason = kill_reason_parse(field_reader_get_string(&fields, "reason"));
        break;
    case DAEMON_MESSAGE_REBOOT:
    case DAEMON_MESSAGE_STOP:
        break;
    }
    return fields.is_valid;
}

json_t *daemon_message_format_json(const struct daemon_message *message)
{
    assert(message->type < COUNT_OF(type_spellings));
    json_t *body = JSON_OBJECT({"type", json_from_text(type_spellings[message->type])});
    switch (message->type) {
    case DAEMON_MESSAGE_WELCOME:
        format_welcome(body, &message->welcome);
        break;
    case DAEMON_MESSAGE_ACK:
        json_object_set_new(body, "committed", json_integer(message->committed_sequence));
        break;
    case DAEMON_MESSAGE_REJECTION:
        format_rejection(body, &message->rejection);
        break;
    case DAEMON_MESSAGE_START:
        json_object_update_new(body, start_command_format_json(&message->start));
        break;
    case DAEMON_MESSAGE_VERIFY:
        format_verify(body, &message->verify);
        break;
    case DAEMON_MESSAGE_KILL:
        assert(message->kill_reason != KILL_REASON_NONE);
        json_object_set_new(body, "reason", json_from_text(kill_reason_get_text(message->kill_reason)));
        break;
    case DAEMON_MESSAGE_REBOOT:
    case DAEMON_MESSAGE_STOP:
        json_object_set_new(body, "reason", json_null());
        break;
    }
    return body;
}
