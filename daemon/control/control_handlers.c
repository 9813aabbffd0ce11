#include "daemon/control/control_handlers.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "daemon/boards/agent_connection.h"
#include "daemon/boards/agentless.h"

/* Each handle_* function either returns false with `err` set, which becomes the response, or returns true. It has then
 * sent the response, or has arranged for it to be sent later. */

static void send_confirmation(const struct control_context *context, int64_t request_id, const char *text)
{
    control_server_send_text(context->server, request_id, true, text);
}

/* Returns nullptr unless the active campaign file lists the board. */
static struct board *find_listed_board(const struct control_context *context, const char *name, struct error *err)
{
    struct board *board = board_registry_find_board(context->registry, name);
    if (board && !board_is_retired(board))
        return board;
    error_set(err, "the running campaign has no board named '%s'; `beamrig status` lists the boards", name);
    return nullptr;
}

static struct board_connection_status get_connection_status(const struct board *board)
{
    const struct agent_connection *agent = agent_connection_from_board(board);
    const struct agentless *agentless = agentless_from_board(board);
    struct board_connection_status status = {
        .is_agentless = agentless != nullptr,
        .is_connected = board->supervisor.is_online,
        .can_reboot = board->supervisor.settings.can_reboot,
        .is_spooling = agent && agent->is_spooling,
    };
    snprintf(status.board_name, sizeof status.board_name, "%s", board->subject.name);
    if (agentless)
        snprintf(status.shell_error, sizeof status.shell_error, "%s", agentless_get_last_error(agentless));
    return status;
}

static bool handle_status(const struct control_context *context, int64_t request_id)
{
    struct control_status status = {.daemon = journal_get_status(context->journal)};
    for (size_t i = 0; i < context->registry->board_count; i++)
        *APPEND(status.boards, status.board_count) = get_connection_status(context->registry->boards[i]);
    control_server_send_status(context->server, request_id, &status);
    control_status_free(&status);
    return true;
}

/* Returns true if the board is running the scheduled workload of `command`, and that run has had a correct output. */
static bool is_running_correctly(const struct board *board, const struct start_command *command)
{
    const struct schedule_entry *entry = schedule_find_entry(&board->schedule, command);
    return entry && entry == schedule_find_entry(&board->schedule, board->last_run_command) &&
           board->supervisor.run_state == RUN_STATE_OPEN && board->supervisor.progress.busy_ns > 0;
}

/* Checks that a workload runs on a board, for `beamrig check`. Unless that workload is already running correctly, the
 * board's transport performs the check and sends the response. */
static bool handle_verify(const struct control_context *context, int64_t request_id,
                          const struct control_request *request, struct error *err)
{
    struct board *board = find_listed_board(context, request->board_name, err);
    if (!board)
        return false;
    if (!board->supervisor.is_online)
        return fail(err,
                    "cannot verify the workload '%s': the board '%s' is not connected; check its power, its network "
                    "and its agent (or its `agentless.shell` command), and run `beamrig check` again",
                    request->command.workload, board->subject.name);
    if (is_running_correctly(board, &request->command)) {
        send_confirmation(context, request_id, "It is running.");
        return true;
    }
    struct verify_command verify = {
        .request_id = request_id,
        .shell_command = request->command.shell_command,
        .arguments = request->command.arguments,
    };
    board->transport->send_command(board->transport, &(struct daemon_message){DAEMON_MESSAGE_VERIFY, .verify = verify});
    return true;
}

static bool handle_note(const struct control_context *context, int64_t request_id,
                        const struct control_request *request)
{
    journal_add_entry(context->journal, nullptr, JOURNAL_KIND_NOTE, request->user, "%s", request->note_text);
    send_confirmation(context, request_id, "Noted.");
    return true;
}

/* Returns true if the request names the board. A request without names selects every board in the campaign file. */
static bool is_board_selected(const struct control_request *request, const struct board *board)
{
    for (size_t i = 0; i < request->board_count; i++)
        if (text_equals(request->board_names[i], board->subject.name))
            return true;
    return request->board_count == 0 && !board_is_retired(board);
}

/* Applies a pause, resume or next request to one board. The supervisor acts on the change at its next input. */
static void apply_schedule_request(const struct control_context *context, const struct control_request *request,
                                   struct board *board)
{
    enum journal_kind kind;
    if (request->type == CONTROL_REQUEST_PAUSE) {
        kind = JOURNAL_KIND_PAUSE;
        board->is_paused = true;
    } else if (request->type == CONTROL_REQUEST_RESUME) {
        kind = JOURNAL_KIND_RESUME;
        board->is_paused = false;
        supervisor_cancel_backoff(&board->supervisor);
    } else {
        kind = JOURNAL_KIND_NEXT;
        schedule_advance(&board->schedule, timebase_get_now_us(&board->context->timebase));
    }
    journal_add_entry(context->journal, &board->subject, kind, request->user, "the turn is %s's",
                      schedule_get_current_entry(&board->schedule)->command->workload);
}

/* Handles pause, resume and next. All names are checked first, so that a mistyped one changes no board. */
static bool handle_schedule_request(const struct control_context *context, int64_t request_id,
                                    const struct control_request *request, struct error *err)
{
    bool is_resume = request->type == CONTROL_REQUEST_RESUME;
    for (size_t i = 0; i < request->board_count; i++) {
        const char *name = request->board_names[i];
        const struct board *board = find_listed_board(context, name, err);
        if (!board)
            return false;
        if (is_resume && board->supervisor.is_switched_off)
            return fail(err, "cannot resume: the board '%s' is switched off; run `beamrig power %s on`", name, name);
    }
    for (size_t i = 0; i < context->registry->board_count; i++)
        if (is_board_selected(request, context->registry->boards[i]))
            apply_schedule_request(context, request, context->registry->boards[i]);
    send_confirmation(context, request_id,
                      is_resume ? "Resumed." : "Done; each running workload finishes its iteration first.");
    return true;
}

static bool handle_power(const struct control_context *context, int64_t request_id,
                         const struct control_request *request, struct error *err)
{
    struct board *board = find_listed_board(context, request->board_name, err);
    if (!board)
        return false;
    if (!board->outlet)
        return fail(err,
                    "the board '%s' has no switch; set its `switch` in the campaign file, and run `beamrig reload`",
                    board->subject.name);
    if (board->power_request_id)
        return fail(err, "the previous power command for the board '%s' is still in progress; retry when it is done",
                    board->subject.name);
    journal_add_entry(context->journal, &board->subject, JOURNAL_KIND_POWER, request->user, "%s, by command",
                      power_action_get_name(request->power_action));
    board_request_power_action(board, request->power_action, request_id);
    return true;
}

/* Reads the campaign file again, and applies it only if all of it is valid. Either outcome is journalled. */
static bool handle_reload(const struct control_context *context, int64_t request_id,
                          const struct control_request *request, struct error *err)
{
    const char *path = context->config->reader.path;
    struct config new_config;
    if (!config_load(&new_config, path, context->config, err) ||
        !board_registry_check_config(context->registry, &new_config, err)) {
        config_close(&new_config);
        error_add_context(err, "nothing was changed");
        journal_add_entry(context->journal, nullptr, JOURNAL_KIND_RELOAD, request->user, "%s", err->message);
        return false;
    }
    journal_add_entry(context->journal, nullptr, JOURNAL_KIND_RELOAD, request->user, "%s", path);
    context->on_reload(context->owner, &new_config);
    send_confirmation(context, request_id, "Reloaded.");
    return true;
}

static bool handle_stop(const struct control_context *context, int64_t request_id,
                        const struct control_request *request, struct error *err)
{
    if (context->registry->context->is_stopping)
        return fail(err, "the campaign is already stopping; the daemon exits once every workload has stopped");
    context->on_stop(context->owner, request_id, request->user);
    return true;
}

/* Returns true for the requests that a daemon accepts with --hold: those that change no board's state. */
static bool is_allowed_when_passive(enum control_request_type type)
{
    return type == CONTROL_REQUEST_STATUS || type == CONTROL_REQUEST_VERIFY || type == CONTROL_REQUEST_NOTE;
}

static bool handle_request(const struct control_context *context, int64_t request_id,
                           const struct control_request *request, struct error *err)
{
    if (context->registry->context->is_passive && !is_allowed_when_passive(request->type))
        return fail(err, "this daemon runs with --hold, as it does for `beamrig check`, and does not control the "
                         "boards; start beamrigd without --hold");
    switch (request->type) {
    case CONTROL_REQUEST_STATUS:
        return handle_status(context, request_id);
    case CONTROL_REQUEST_VERIFY:
        return handle_verify(context, request_id, request, err);
    case CONTROL_REQUEST_NOTE:
        return handle_note(context, request_id, request);
    case CONTROL_REQUEST_PAUSE:
    case CONTROL_REQUEST_RESUME:
    case CONTROL_REQUEST_NEXT:
        return handle_schedule_request(context, request_id, request, err);
    case CONTROL_REQUEST_POWER:
        return handle_power(context, request_id, request, err);
    case CONTROL_REQUEST_RELOAD:
        return handle_reload(context, request_id, request, err);
    case CONTROL_REQUEST_STOP:
        return handle_stop(context, request_id, request, err);
    }
    unreachable();
}

void control_handlers_on_request(void *owner, int64_t request_id, const struct control_request *request)
{
    const struct control_context *context = owner;
    struct error err;
    if (!handle_request(context, request_id, request, &err))
        control_server_send_text(context->server, request_id, false, err.message);
}
