#include "daemon/boards/agentless.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/net/udp_receiver.h"
#include "daemon/boards/agentless_run.h"

#include <arpa/inet.h>
#include <assert.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

static constexpr int64_t TASK_TIMEOUT_NS = 20 * SECOND_NS;
static constexpr int64_t RETRY_DELAY_NS = 500 * MILLISECOND_NS;
static constexpr int64_t PROGRESS_INTERVAL_NS = SECOND_NS;
static constexpr int64_t MAINTENANCE_INTERVAL_NS = SECOND_NS;

/* Receiving pauses once the uncommitted records take MAX_BACKLOG_BYTES, and resumes when fewer than
 * DRAINED_RECORD_COUNT are left. The overhead is an estimate of the memory for a queued record's parsed JSON. */
static constexpr int64_t MAX_BACKLOG_BYTES = 256 << 20;
static constexpr int64_t DRAINED_RECORD_COUNT = 16;
static constexpr int64_t RECORD_OVERHEAD_BYTES = 2000;

static const char survived_kill_text[] =
    "its benchmark is still running after the workload's `kill` command; correct that command in the campaign file";

enum agentless_state : uint8_t {
    AGENTLESS_UNREACHABLE, /* The shell does not respond, and is probed periodically. */
    AGENTLESS_IDLE,
    AGENTLESS_CLEARING, /* Before a start, every kill command runs, to end any program left from an earlier run. */
    AGENTLESS_RUNNING,
    AGENTLESS_KILLING,         /* A kill command is in progress. */
    AGENTLESS_CONFIRMING_KILL, /* The kill command has returned, and further datagrams would show that it failed. */
};

struct agentless {
    struct board_transport transport;
    struct board *board;
    struct agentless_settings *settings;
    struct udp_receiver *receiver; /* nullptr until the port has been opened. */
    struct agentless_run run;
    enum agentless_state state;
    struct error last_error;

    struct subprocess *task; /* A short use of the shell: a probe, a kill or a reboot. */
    /* When the task times out. Without a task, when the next probe is due or the confirmation of a kill ends. */
    int64_t deadline_ns;
    char boot_id[BOOT_ID_SIZE];
    bool is_rebooting;    /* A reboot command has been sent, and the board has not been seen to go down. */
    bool is_board_clear;  /* No program can be running on the board. */
    int64_t kill_step_ns; /* The time of the run's last step when its kill command returned. */
    bool has_survived_kill;

    /* Commands are executed on the next tick, so that the board never gets an input while it is handling one. */
    struct start_command *start_command; /* Owned. The last one that the board sent. */
    enum kill_reason pending_kill_reason;
    bool is_start_pending, is_reboot_pending, is_power_cut_pending;

    int64_t backlog_bytes;
    int64_t last_maintenance_ns;
};

/* Numbers a record of the run, and passes it to the board. The record makes a round trip through a frame, which gives
 * it the stored text of an agent's record, and a copy that the writer's thread can own. */
static void on_run_record(void *owner, const struct record *run_record, struct string_view payload)
{
    struct agentless *agentless = owner;
    struct record record = *run_record;
    record.sequence = agentless->board->received_sequence + 1;
    json_auto_t *body = record_format_json(&record);
    size_t frame_size;
    uint8_t *frame = frame_encode(
        &(struct message){.body = body, .payload = (uint8_t *)payload.data, .payload_size = payload.size}, &frame_size);
    agentless->backlog_bytes += (int64_t)frame_size + RECORD_OVERHEAD_BYTES;

    struct message message;
    struct error err;
    if (frame_decode(&message, frame + FRAME_LENGTH_SIZE, frame_size - FRAME_LENGTH_SIZE, &err)) {
        bool is_valid = record_parse_json(&record, message.body, &err);
        board_handle_record(agentless->board, &message, &record, is_valid ? nullptr : err.message);
        message_free(&message);
    } else {
        board_log_invalid_message(agentless->board, err.message);
    }
    free(frame);
}

/* Emits the `exited` record of the active run. `kill_reason` is KILL_REASON_NONE if the program exited by itself. */
static void finish_run(struct agentless *agentless, enum kill_reason kill_reason)
{
    agentless->pending_kill_reason = KILL_REASON_NONE;
    agentless->has_survived_kill = false;
    agentless_run_finish(&agentless->run, agentless->settings, kill_reason);
}

/* Assumes that the kill commands have worked, and ends any run. */
static void mark_board_clear(struct agentless *agentless)
{
    udp_receiver_drain(agentless->receiver);
    agentless->is_board_clear = true;
    agentless->state = AGENTLESS_IDLE;
    if (agentless_run_is_active(&agentless->run))
        finish_run(agentless, agentless->pending_kill_reason);
}

/* Enters AGENTLESS_UNREACHABLE, and drops the pending commands. The last line of `reason` is kept as the error. */
static void mark_unreachable(struct agentless *agentless, const char *reason)
{
    bool was_reachable = agentless->state != AGENTLESS_UNREACHABLE;
    const char *last_newline = strrchr(reason, '\n');
    const char *last_line = last_newline ? last_newline + 1 : reason;
    error_set(&agentless->last_error, "its `shell` command does not reach it: %s",
              last_line[0] ? last_line : "it timed out");

    /* A run that was being stopped on purpose was healthy until then, so its end is no DUE. Any other run stays open,
     * until the supervisor presumes that it has failed. */
    if (agentless_run_is_active(&agentless->run)) {
        if (agentless->pending_kill_reason == KILL_REASON_STOP)
            finish_run(agentless, KILL_REASON_STOP);
        else if (was_reachable)
            agentless_run_flush_records(&agentless->run);
    }

    agentless->state = AGENTLESS_UNREACHABLE;
    agentless->deadline_ns = clock_get_monotonic_ns() + RETRY_DELAY_NS;
    agentless->is_board_clear = false;
    agentless->is_start_pending = false;
    agentless->is_reboot_pending = false;
    agentless->pending_kill_reason = KILL_REASON_NONE;
    if (was_reachable)
        board_handle_input(agentless->board, &(struct supervisor_input){.type = INPUT_DISCONNECTED});
}

/* Registers the board as if a new agent had connected. */
static void on_probe_succeeded(struct agentless *agentless, const struct shell_result *result)
{
    struct board *board = agentless->board;
    const struct timebase *timebase = &board->context->timebase;
    agentless->deadline_ns = clock_get_monotonic_ns() + RETRY_DELAY_NS;
    /* A board keeps responding for a while after a reboot command. Its boot id shows whether it has rebooted yet. */
    if (agentless->is_rebooting && board->supervisor.phase == PHASE_BOOTING &&
        text_equals(result->boot_id, agentless->boot_id))
        return;

    memcpy(agentless->boot_id, result->boot_id, sizeof agentless->boot_id);
    agentless->is_rebooting = false;
    agentless->state = AGENTLESS_IDLE;
    agentless_run_discard(&agentless->run);

    struct agent_id agent_id;
    snprintf(agent_id.text, sizeof agent_id.text, "none-%" PRId64, timebase_get_now_us(timebase));
    board_register_agent(board, agent_id.text, false);
    board->clock.offset_us = timebase->offset_us; /* The records have times of the host's monotonic clock. */
    log_info("%s: connected through its shell", board->subject.name);
}

/* Waits for two of the program's report intervals, in which a program that has survived would send a datagram. */
static void start_kill_confirmation(struct agentless *agentless)
{
    udp_receiver_drain(agentless->receiver);
    const struct log_run *log = &agentless->run.program->log;
    agentless->state = AGENTLESS_CONFIRMING_KILL;
    agentless->kill_step_ns = log->progress.last_step_ns;
    agentless->deadline_ns = clock_get_monotonic_ns() + RETRY_DELAY_NS + 2 * log_run_get_report_interval_ns(log);
}

/* A probe or a kill has finished. */
static void on_task_done(void *owner, int, const char *output)
{
    struct agentless *agentless = owner;
    const struct agentless_run *run = &agentless->run;
    struct shell_result result = remote_shell_parse_output(output);
    /* Only a healthy program would show by its datagrams that it has survived the kill. */
    bool needs_confirmation =
        run->shell && agentless->pending_kill_reason == KILL_REASON_STOP && !run->program->has_exit_report;

    if (!result.is_complete) {
        agentless->is_rebooting = false;
        mark_unreachable(agentless, result.output);
    } else if (agentless->state == AGENTLESS_UNREACHABLE) {
        on_probe_succeeded(agentless, &result);
    } else if (needs_confirmation) {
        start_kill_confirmation(agentless);
    } else {
        mark_board_clear(agentless);
    }
}

static void on_reboot_done(void *owner, int, const char *output)
{
    struct agentless *agentless = owner;
    struct shell_result result = remote_shell_parse_output(output);
    agentless->deadline_ns = clock_get_monotonic_ns() + RETRY_DELAY_NS;
    if (result.exit_status != 0)
        log_warning("%s: its `reboot` command failed with exit status %d: %s", agentless->board->subject.name,
                    result.exit_status, result.output);
}

/* Runs `commands` in the board's shell, with a timeout of TASK_TIMEOUT_NS. With no commands, it is a probe: it only
 * checks that the shell responds. */
static void start_task(struct agentless *agentless, const char *const *commands, size_t command_count,
                       subprocess_callback *on_done)
{
    assert(!agentless->task);
    agentless->deadline_ns = clock_get_monotonic_ns() + TASK_TIMEOUT_NS;
    remote_shell_run_commands(&agentless->task, &agentless->board->context->loop, agentless->settings, commands,
                              command_count, on_done, agentless);
}

/* Enters `state`, and runs the kill commands of all of the board's workloads. */
static void start_killing_all_programs(struct agentless *agentless, enum agentless_state state)
{
    agentless->state = state;
    start_task(agentless, (const char *const *)agentless->settings->kill_commands,
               agentless->settings->kill_command_count, on_task_done);
}

static void start_reboot(struct agentless *agentless)
{
    /* A reload may have removed the command during a backoff. */
    const char *reboot_command = agentless->settings->reboot_command;
    mark_unreachable(agentless, "it is rebooting");
    agentless->is_rebooting = true;
    start_task(agentless, &reboot_command, reboot_command ? 1 : 0, on_reboot_done);
}

/* Determines whether the kill has worked. The exit status of a kill command does not show that, and a broken connection
 * hides the program's exit, so only the datagrams can. */
static void finish_kill_confirmation(struct agentless *agentless)
{
    const struct board *board = agentless->board;
    agentless->has_survived_kill = agentless->run.program->log.progress.last_step_ns > agentless->kill_step_ns;
    /* A surviving program's datagrams would be attributed to the next run. So its run stays open, and the kill is
     * repeated, unless no run is to follow. */
    bool is_next_run_expected =
        !board->context->is_stopping && !power_action_is_interrupting(board->supervisor.requested_power_action);
    if (agentless->has_survived_kill && is_next_run_expected) {
        start_killing_all_programs(agentless, AGENTLESS_KILLING);
        return;
    }
    if (agentless->has_survived_kill)
        log_warning("%s: %s", board->subject.name, survived_kill_text);
    mark_board_clear(agentless);
}

/* Returns true if the exit status shows a failure that none of the repeated kill commands can have caused. */
static bool is_spontaneous_failure(const struct shell_result *result)
{
    int signal_number = agentless_run_get_exit_signal(result);
    return result->exit_status != 0 && signal_number != SIGKILL && signal_number != SIGTERM &&
           signal_number != SIGINT && signal_number != SIGHUP;
}

/* Called when the program's shell command returns or its connection breaks. Ends the run if the program has exited. */
static void on_run_command_exit(void *owner, const struct shell_result *result)
{
    struct agentless *agentless = owner;
    /* A program that has survived its kill is still exposed, so it can still have a DUE. */
    if (agentless->has_survived_kill && is_spontaneous_failure(result) && agentless->state != AGENTLESS_UNREACHABLE) {
        agentless->run.shell_result = *result;
        agentless->pending_kill_reason = KILL_REASON_NONE;
    }

    if (agentless->state == AGENTLESS_CONFIRMING_KILL) {
        mark_board_clear(agentless);
    } else if (agentless->state == AGENTLESS_RUNNING) {
        udp_receiver_drain(agentless->receiver);
        agentless->run.shell_result = *result;
        if (agentless_run_has_exited(&agentless->run, result)) {
            agentless->state = AGENTLESS_IDLE;
            finish_run(agentless, KILL_REASON_NONE);
        }
    }
}

static void start_run(struct agentless *agentless)
{
    udp_receiver_drain(agentless->receiver); /* Discards any late datagrams of the previous run. */
    agentless->state = AGENTLESS_RUNNING;
    agentless->is_start_pending = false;
    agentless->is_board_clear = false;
    agentless_run_start(&agentless->run, &agentless->board->context->loop, agentless->settings,
                        agentless->start_command);
}

/* Returns true if a check of the unreachable board's shell is due. A board is not probed while its outlet is off or
 * being switched, or if the campaign file no longer lists it. */
static bool should_probe(const struct agentless *agentless, int64_t now_ns)
{
    const struct board *board = agentless->board;
    return now_ns >= agentless->deadline_ns && board->supervisor.phase != PHASE_SWITCHING &&
           !board->supervisor.is_switched_off && !board_is_retired(board);
}

/* Takes the next step that the state and the pending commands call for. No task may be in progress. */
static void advance_state(struct agentless *agentless, int64_t now_ns)
{
    const struct external_run *program = agentless->run.program;
    if (agentless->state == AGENTLESS_RUNNING && agentless->pending_kill_reason == KILL_REASON_NONE &&
        external_run_is_exit_overdue(program, now_ns))
        agentless->pending_kill_reason = KILL_REASON_STOP;
    if (agentless->is_reboot_pending && agentless->state != AGENTLESS_UNREACHABLE) {
        start_reboot(agentless);
        return;
    }

    switch (agentless->state) {
    case AGENTLESS_UNREACHABLE:
        if (should_probe(agentless, now_ns))
            start_task(agentless, nullptr, 0, on_task_done);
        break;
    case AGENTLESS_IDLE:
        if (agentless->is_start_pending && agentless->is_board_clear)
            start_run(agentless);
        else if (agentless->is_start_pending)
            start_killing_all_programs(agentless, AGENTLESS_CLEARING);
        break;
    case AGENTLESS_RUNNING:
        if (agentless->pending_kill_reason != KILL_REASON_NONE) {
            agentless->state = AGENTLESS_KILLING;
            start_task(agentless, &agentless->start_command->kill_command, 1, on_task_done);
        }
        break;
    case AGENTLESS_CONFIRMING_KILL:
        /* The supervisor's own kill means that the datagrams have stopped for as long as the hang timeout. */
        if (now_ns >= agentless->deadline_ns || agentless->board->supervisor.pending_kill_reason != KILL_REASON_NONE)
            finish_kill_confirmation(agentless);
        break;
    case AGENTLESS_CLEARING:
    case AGENTLESS_KILLING:
        break;
    }
}

/* Returns true if the datagram begins with libLogHelper's #IT line, which reports a finished iteration. */
static bool is_iteration_report(struct string_view datagram)
{
    struct log_line line;
    return log_line_parse_next(&datagram, &line) && line.kind == LOG_IT;
}

static void on_datagram(void *owner, struct string_view datagram, int64_t time_ns)
{
    struct agentless *agentless = owner;
    if (!agentless_run_is_active(&agentless->run))
        return;
    bool is_unreachable = agentless->state == AGENTLESS_UNREACHABLE;
    bool is_presumed_hung = agentless->state == AGENTLESS_KILLING && agentless->pending_kill_reason == KILL_REASON_HANG;

    /* An iteration from a program that seemed lost or hung shows that the network had failed, and not the board. The
     * run then ends as stopped, at its last known progress, which withdraws any DUE. */
    if ((is_unreachable || is_presumed_hung) && is_iteration_report(datagram))
        finish_run(agentless, KILL_REASON_STOP);
    else if (!is_unreachable)
        external_run_handle_datagram(agentless->run.program, datagram, time_ns);
}

/* Opens the UDP port for the board's datagrams. After a failure, `receiver` stays nullptr and `last_error` is set. */
static void open_receiver(struct agentless *agentless)
{
    const struct agentless_settings *settings = agentless->settings;
    struct sockaddr_in local_address = {.sin_family = AF_INET, .sin_port = htons(settings->port)};
    struct in_addr board_address = {};
    /* If `listen_host` is not an IPv4 address, the local address stays INADDR_ANY. */
    inet_pton(AF_INET, settings->listen_host, &local_address.sin_addr);
    inet_pton(AF_INET, settings->address, &board_address);
    agentless->receiver = udp_receiver_open(&agentless->board->context->loop, local_address, board_address, on_datagram,
                                            agentless, &agentless->last_error);
}

static void report_lost_datagrams(struct agentless *agentless, int64_t now_ns)
{
    struct board *board = agentless->board;
    struct udp_receiver_losses losses = udp_receiver_take_losses(agentless->receiver);
    if (losses.foreign_count > 0)
        journal_count_rejection(&board->context->journal, board->subject.name,
                                "datagrams on its port came from an address other than its `agentless.address`");
    if (agentless_run_is_active(&agentless->run) && agentless->state != AGENTLESS_UNREACHABLE)
        external_run_report_dropped_datagrams(agentless->run.program, losses.dropped_count, now_ns);
}

static void update_alerts(struct agentless *agentless)
{
    struct board *board = agentless->board;
    /* An unreachable shell is normal during a recovery. Its error is worth an alert only once the recovery has failed.
     */
    bool has_shell_failed = agentless->state == AGENTLESS_UNREACHABLE && board->active_alert != SUPERVISOR_ALERT_NONE &&
                            agentless->last_error.message[0];
    journal_set_alert(&board->context->journal, &board->subject, ALERT_AGENTLESS, nullptr,
                      has_shell_failed || !agentless->receiver ? agentless->last_error.message : nullptr);
    journal_set_alert(&board->context->journal, &board->subject, ALERT_SURVIVOR, nullptr,
                      agentless->has_survived_kill ? survived_kill_text : nullptr);
}

/* The work that is not needed on every tick. */
static void run_maintenance(struct agentless *agentless, int64_t now_ns)
{
    agentless->last_maintenance_ns = now_ns;
    if (!agentless->receiver)
        open_receiver(agentless);
    if (agentless->receiver)
        report_lost_datagrams(agentless, now_ns);
    if (agentless->run.shell)
        subprocess_trim_output(agentless->run.shell);
    update_alerts(agentless);
}

/* Pauses the receiver while the database is far behind, and returns true if it is paused. Datagrams then wait in the
 * kernel's buffer, and the kernel counts those that do not fit. */
static bool apply_backpressure(struct agentless *agentless)
{
    const struct board *board = agentless->board;
    if (board->received_sequence - board->committed_sequence < DRAINED_RECORD_COUNT)
        agentless->backlog_bytes = 0;
    bool is_paused = agentless->backlog_bytes > MAX_BACKLOG_BYTES;
    udp_receiver_set_paused(agentless->receiver, is_paused);
    return is_paused;
}

/* Passes the supervisor the heartbeat that an agent would send. `is_throttled` means that receiving is paused, so a
 * lack of progress is not a hang. */
static void emit_heartbeat(struct agentless *agentless, bool is_throttled)
{
    struct heartbeat_message heartbeat = {.is_throttled = is_throttled};
    if (agentless_run_is_active(&agentless->run)) {
        agentless_run_report_progress(&agentless->run, PROGRESS_INTERVAL_NS);
        heartbeat.is_running = true;
        heartbeat.progress = external_run_get_progress(agentless->run.program);
    }
    board_handle_input(agentless->board, &(struct supervisor_input){INPUT_HEARTBEAT, .heartbeat = &heartbeat});
}

static void on_tick(struct board_transport *transport)
{
    struct agentless *agentless = (struct agentless *)transport;
    int64_t now_ns = clock_get_monotonic_ns();
    if (now_ns - agentless->last_maintenance_ns >= MAINTENANCE_INTERVAL_NS)
        run_maintenance(agentless, now_ns);
    if (!agentless->receiver)
        return;
    if (agentless->is_power_cut_pending) {
        subprocess_cancel(&agentless->task);
        agentless->is_power_cut_pending = false;
        agentless->is_rebooting = false;
        mark_unreachable(agentless, "its power has been cut");
    }

    bool is_throttled = apply_backpressure(agentless);
    if (!is_throttled)
        udp_receiver_drain(agentless->receiver);
    if (!agentless->task)
        advance_state(agentless, now_ns);
    else if (now_ns >= agentless->deadline_ns)
        subprocess_kill(&agentless->task);

    /* Until a kill command has returned, nothing shows that the board is alive. */
    if (agentless->state != AGENTLESS_UNREACHABLE && agentless->state != AGENTLESS_KILLING)
        emit_heartbeat(agentless, is_throttled);
}

static void send_command(struct board_transport *transport, const struct daemon_message *command)
{
    struct agentless *agentless = (struct agentless *)transport;
    struct daemon_context *context = agentless->board->context;
    switch (command->type) {
    case DAEMON_MESSAGE_START:
        assert(command->start.shell_command && command->start.kill_command); /* Loading the config has checked this. */
        free(agentless->start_command);
        agentless->start_command = start_command_clone(&command->start);
        agentless->is_start_pending = true;
        break;
    case DAEMON_MESSAGE_STOP: /* The program cannot be asked to finish its iteration, so it is killed. */
    case DAEMON_MESSAGE_KILL:
        if (agentless->pending_kill_reason == KILL_REASON_NONE)
            agentless->pending_kill_reason =
                command->type == DAEMON_MESSAGE_KILL ? command->kill_reason : KILL_REASON_STOP;
        break;
    case DAEMON_MESSAGE_REBOOT:
        agentless->is_reboot_pending = true;
        break;
    case DAEMON_MESSAGE_VERIFY: /* The program cannot be tried without starting a run. */
        context->on_request_done(context->request_owner, command->verify.request_id, true, "Its shell answers.");
        break;
    case DAEMON_MESSAGE_WELCOME:
    case DAEMON_MESSAGE_ACK:
    case DAEMON_MESSAGE_REJECTION:
        assert(!"only commands are sent through a transport");
    }
}

static void on_power_cut(struct board_transport *transport)
{
    ((struct agentless *)transport)->is_power_cut_pending = true;
}

static void close_transport(struct board_transport *transport)
{
    struct agentless *agentless = (struct agentless *)transport;
    subprocess_kill(&agentless->task);
    subprocess_detach(&agentless->task);
    agentless_run_close(&agentless->run);
    udp_receiver_close(agentless->receiver);
    agentless_settings_free(agentless->settings);
    free(agentless->start_command);
    free(agentless);
}

struct board_transport *agentless_create(struct board *board)
{
    struct agentless *agentless = NEW(struct agentless);
    agentless->board = board;
    agentless->transport = (struct board_transport){
        .type = BOARD_TRANSPORT_AGENTLESS,
        .send_command = send_command,
        .on_power_cut = on_power_cut,
        .on_tick = on_tick,
        .close = close_transport,
    };
    agentless->run =
        (struct agentless_run){.on_record = on_run_record, .on_command_exit = on_run_command_exit, .owner = agentless};
    return &agentless->transport;
}

struct agentless *agentless_from_board(const struct board *board)
{
    bool is_agentless = board->transport && board->transport->type == BOARD_TRANSPORT_AGENTLESS;
    return is_agentless ? (struct agentless *)board->transport : nullptr;
}

void agentless_abandon_run(struct agentless *agentless)
{
    subprocess_cancel(&agentless->task);
    if (!agentless_run_is_active(&agentless->run) || agentless->state == AGENTLESS_UNREACHABLE)
        return;
    udp_receiver_drain(agentless->receiver);
    /* One of those datagrams can have ended the run. */
    if (agentless_run_is_active(&agentless->run)) {
        enum kill_reason reason = agentless->pending_kill_reason;
        finish_run(agentless, reason == KILL_REASON_NONE ? KILL_REASON_STOP : reason);
    }
    agentless->state = AGENTLESS_IDLE;
}

void agentless_configure(struct agentless *agentless, struct agentless_settings *settings)
{
    const struct agentless_settings *previous = agentless->settings;
    if (agentless->receiver &&
        (settings->port != previous->port || !text_equals(settings->address, previous->address))) {
        agentless_abandon_run(agentless);
        mark_unreachable(agentless, "its address or port has changed");
        udp_receiver_close(agentless->receiver);
        agentless->receiver = nullptr;
    }
    agentless_settings_free(agentless->settings);
    agentless->settings = settings;
    agentless->board->supervisor.settings.can_reboot = settings->reboot_command != nullptr;
}

const char *agentless_get_last_error(const struct agentless *agentless)
{
    return agentless->last_error.message;
}
