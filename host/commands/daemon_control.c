/* The commands that control a running daemon: pause, resume, next, power, note, reload and stop. Each sends one request
 * through the control socket. The daemon performs it and writes it to the journal. */
#include "common/base/text.h"
#include "host/commands/commands.h"
#include "host/control/control.h"
#include "host/store/journal.h"
#include "host/store/store.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The daemon responds to `power` and `stop` only when they are complete, which can take minutes. */
static constexpr int RESPONSE_TIMEOUT_S = 600;
static constexpr size_t MAX_NOTE_BYTES = 4000;

struct control_arguments {
    const char *database_path;
    bool prints_json;
    struct cli_operands operands;
};

/* `operands_usage` describes the operands for --help. If it is empty, the command accepts none. */
static struct control_arguments parse_arguments(int argc, char **argv, const char *operands_usage)
{
    struct control_arguments arguments = {.database_path = "campaign.db"};
    const struct cli_option options[] = {CLI_DATABASE(&arguments.database_path), CLI_JSON(&arguments.prints_json), {}};
    char usage[128];
    snprintf(usage, sizeof usage, "%s [--db FILE] %s", argv[0], operands_usage);
    cli_parse(argc, argv, usage, options, operands_usage[0] ? &arguments.operands : nullptr);
    return arguments;
}

static void print_response(const struct control_arguments *arguments, const struct control_response *response)
{
    if (arguments->prints_json) {
        json_auto_t *json = control_response_format_json(response);
        json_print(json);
    } else {
        puts(response->text);
    }
}

/* Sends `request` in the name of the current user, and prints the response. */
static bool send_request(const struct control_arguments *arguments, struct control_request request, struct error *err)
{
    struct control_response response;
    request.user = store_get_user_name();
    if (!control_send_command(arguments->database_path, &request, RESPONSE_TIMEOUT_S, &response, err))
        return false;
    print_response(arguments, &response);
    return true;
}

/* Requires `command_name` to be the name of a request type, which the command table in main.c ensures. */
static enum control_request_type get_request_type(const char *command_name)
{
    enum control_request_type type;
    [[maybe_unused]] bool is_known = control_request_type_parse(command_name, &type);
    assert(is_known);
    return type;
}

bool command_control_boards(int argc, char **argv, struct error *err)
{
    struct control_arguments arguments =
        parse_arguments(argc, argv, "[BOARD...]\n\nIf no board is specified, the command applies to all boards.");
    const struct control_request request = {
        .type = get_request_type(argv[0]),
        .board_names = (const char *const *)arguments.operands.values,
        .board_count = arguments.operands.count,
    };
    return send_request(&arguments, request, err);
}

bool command_control_campaign(int argc, char **argv, struct error *err)
{
    struct control_arguments arguments = parse_arguments(argc, argv, "");
    return send_request(&arguments, (struct control_request){.type = get_request_type(argv[0])}, err);
}

bool command_power(int argc, char **argv, struct error *err)
{
    struct control_arguments arguments = parse_arguments(argc, argv, "BOARD on|off|cycle");
    if (arguments.operands.count != 2)
        return fail(err, "expected a board and an action (on, off or cycle), as in `beamrig power board-a cycle`");
    const char *action_name = arguments.operands.values[1];
    const struct control_request request = {
        .type = CONTROL_REQUEST_POWER,
        .board_name = arguments.operands.values[0],
        .power_action = power_action_parse(action_name),
    };
    if (request.power_action == POWER_ACTION_NONE)
        return fail(err, "the action must be on, off or cycle, not '%s'", action_name);
    return send_request(&arguments, request, err);
}

/* Adds the note to the journal directly, for when no daemon is running. */
static bool store_note(const struct control_arguments *arguments, const char *text, struct error *err)
{
    struct db db;
    bool ok = store_open(&db, arguments->database_path, STORE_WRITE, err);
    if (ok) {
        db_begin_write(&db);
        journal_table_add_command(&db, JOURNAL_KIND_NOTE, "%s", text);
        ok = db_end_transaction(&db, err);
    }
    store_close(&db);
    if (ok)
        print_response(arguments, &(struct control_response){.text = "Noted."});
    return ok;
}

bool command_note(int argc, char **argv, struct error *err)
{
    struct control_arguments arguments = parse_arguments(argc, argv, "TEXT...");
    char text[MAX_NOTE_BYTES + 2] = ""; /* One extra byte, besides the terminator, reveals a note that is too long. */
    for (int i = 0; i < arguments.operands.count; i++)
        text_append(text, sizeof text, "%s%s", i > 0 ? " " : "", arguments.operands.values[i]);
    if (!text[0])
        return fail(err, "the note is empty; pass its text as arguments, as in `beamrig note moved board-a`");
    if (strlen(text) > MAX_NOTE_BYTES)
        return fail(err, "the note is longer than the limit of %zu bytes; split it into several notes", MAX_NOTE_BYTES);

    if (!control_is_daemon_listening(arguments.database_path))
        return store_note(&arguments, text, err);
    return send_request(&arguments, (struct control_request){.type = CONTROL_REQUEST_NOTE, .note_text = text}, err);
}
