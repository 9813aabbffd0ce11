#include "dut/agent/agent.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/process/event_loop.h"
#include "dut/agent/builtin_process.h"
#include "dut/agent/daemon_connection.h"
#include "dut/agent/external_process.h"
#include "dut/agent/sensors.h"

#include <assert.h>
#include <systemd/sd-daemon.h>

/* Each tick also sends a heartbeat. */
static constexpr int TICK_MS = DAEMON_CONNECTION_TICK_MS;
/* After a signal, the workload has this long to finish its iteration... */
static constexpr int SHUTDOWN_KILL_TICKS = 10'000 / TICK_MS;
/* ...and the daemon then has this long to commit the last records. */
static constexpr int SHUTDOWN_FLUSH_TICKS = 2000 / TICK_MS;
/* Progress is recorded more often while the daemon's last message is between these ages. If the daemon cuts the board's
 * power because of a network outage, the spooled records prove that the board was still working. */
static constexpr int RECENT_SILENCE_MIN_TICKS = 1200 / TICK_MS;
static constexpr int RECENT_SILENCE_MAX_TICKS = 60'000 / TICK_MS;
/* Without the daemon, a workload is restarted until this many consecutive runs have had no correct iteration. */
static constexpr int MAX_FAILED_START_COUNT = 3;

static const char commands_disabled_error[] =
    "this board's agent does not run a workload's command; restart the agent with --allow-commands to permit that";

struct agent {
    const struct agent_options *options;
    char *dut_program; /* The path of beamrig-dut. */
    uv_loop_t loop;
    uv_timer_t timer;
    struct event_loop_signals signals;
    struct daemon_connection daemon;
    struct sensors sensors;

    struct workload_process *workload; /* nullptr between runs. */
    /* The workload to keep running while the daemon is unreachable, or nullptr. Owned. */
    struct start_command *active_command;
    int failed_start_count;

    struct subprocess *verification, *reboot; /* nullptr unless they are running. */
    int64_t verify_request_id;
    bool is_shutting_down;
    int shutdown_ticks; /* Since the signal, or since the workload's exit after it. */
};

static void send_heartbeat(struct agent *agent)
{
    struct agent_message message = {.type = AGENT_MESSAGE_HEARTBEAT, .heartbeat.time_ns = clock_get_monotonic_ns()};
    if (agent->workload) {
        message.heartbeat.is_running = true;
        message.heartbeat.is_throttled = agent->workload->is_throttled;
        message.heartbeat.progress = agent->workload->progress;
    }
    daemon_connection_send_message(&agent->daemon, &message);
}

static void on_sensor_record(void *owner, const struct record *record)
{
    struct agent *agent = owner;
    daemon_connection_send_record(&agent->daemon, record, (struct string_view){});
}

static void on_workload_record(void *owner, const struct record *record, struct string_view payload)
{
    struct agent *agent = owner;
    /* The next run starts at the failing batch, so that an error which survives the restart is not counted again. */
    if (record->type == RECORD_PERSISTENT_ERROR && agent->active_command)
        agent->active_command->first_batch = record->persistent_error.batch_index;
    if (record->type == RECORD_EXITED) {
        sensors_read_now(&agent->sensors); /* An Xid must precede the exit that it caused. */
        bool had_correct_iteration = record->exited.progress.busy_ns > 0;
        agent->failed_start_count = had_correct_iteration ? 0 : agent->failed_start_count + 1;
        agent->workload = nullptr;
        agent->shutdown_ticks = 0;
    }
    daemon_connection_send_record(&agent->daemon, record, payload);
}

/* The arguments of `beamrig-dut run`, with a terminating nullptr. The strings are borrowed. */
struct run_command_line {
    const char *argv[START_COMMAND_MAX_ARGUMENT_COUNT + 8];
    size_t count;
};

static void append_argument(struct run_command_line *line, const char *argument)
{
    assert(line->count + 1 < COUNT_OF(line->argv));
    line->argv[line->count++] = argument;
}

/* The program and its subcommand are fixed, so without --allow-commands the daemon controls only their options. */
static struct run_command_line make_run_command_line(const struct agent *agent,
                                                     const struct workload_arguments *arguments)
{
    struct run_command_line line = {};
    append_argument(&line, agent->dut_program);
    append_argument(&line, "run");
    const size_t count = workload_arguments_get_count(arguments);
    for (size_t i = 0; i < count; i++)
        append_argument(&line, arguments->items[i]);
    return line;
}

static void start_workload(struct agent *agent)
{
    assert(agent->active_command && !agent->workload);
    const struct start_command *command = agent->active_command;
    const struct agent_options *options = agent->options;
    log_info("starting %s", command->workload);
    if (command->shell_command) {
        const char *rejection = options->allows_commands ? nullptr : commands_disabled_error;
        agent->workload =
            external_process_start(&agent->loop, command, (int)options->log_port, rejection, on_workload_record, agent);
        return;
    }
    char first_batch_option[48];
    snprintf(first_batch_option, sizeof first_batch_option, "--first-batch=%lld", (long long)command->first_batch);
    struct run_command_line line = make_run_command_line(agent, &command->arguments);
    append_argument(&line, first_batch_option);
    if (options->fault_schedule_path) {
        append_argument(&line, "--strikes");
        append_argument(&line, options->fault_schedule_path);
    }
    agent->workload = builtin_process_start(&agent->loop, command, line.argv, on_workload_record, agent);
}

/* Keeps a copy of `command` as the workload to restart while the daemon is unreachable. nullptr means none. */
static void set_active_command(struct agent *agent, const struct start_command *command)
{
    free(agent->active_command);
    agent->active_command = command ? start_command_clone(command) : nullptr;
}

/* Responds to the verify command `request_id`. `error` is why the workload does not run, or nullptr if it does. */
static void send_verify_result(struct agent *agent, int64_t request_id, const char *error)
{
    const struct agent_message message = {.type = AGENT_MESSAGE_VERIFY_RESULT,
                                          .verify_result = {.request_id = request_id, .error = error}};
    daemon_connection_send_message(&agent->daemon, &message);
}

static void on_verification_done(void *owner, int exit_status, const char *output)
{
    struct agent *agent = owner;
    if (exit_status == 0) {
        send_verify_result(agent, agent->verify_request_id, nullptr);
        return;
    }
    /* The error message is the last line of the output. */
    const char *last_newline = strrchr(output, '\n');
    const char *error = last_newline ? last_newline + 1 : output;
    char fallback[80];
    snprintf(fallback, sizeof fallback, "the workload failed with status %d and printed no error", exit_status);
    send_verify_result(agent, agent->verify_request_id, error[0] ? error : fallback);
}

/* Starts the daemon's check that a workload runs: three iterations of a bundle, or a syntax check of a shell command.
 */
static void start_verification(struct agent *agent, const struct verify_command *command)
{
    if (agent->verification) {
        send_verify_result(agent, command->request_id, "an earlier check is still running on this board; retry later");
        return;
    }
    if (command->shell_command && !agent->options->allows_commands) {
        send_verify_result(agent, command->request_id, commands_disabled_error);
        return;
    }
    agent->verify_request_id = command->request_id;
    if (command->shell_command) {
        /* An external program may never exit, so only the syntax of its command is checked. */
        const char *argv[] = {"/bin/sh", "-n", "-c", command->shell_command, nullptr};
        subprocess_start(&agent->verification, &agent->loop, argv, nullptr, on_verification_done, agent);
        return;
    }
    struct run_command_line line = make_run_command_line(agent, &command->arguments);
    append_argument(&line, "--iterations=3");
    subprocess_start(&agent->verification, &agent->loop, line.argv, nullptr, on_verification_done, agent);
}

static void on_reboot_done(void *owner, int exit_status, const char *output)
{
    const struct agent *agent = owner;
    if (exit_status != 0)
        log_warning("the --reboot-with program %s failed with status %d: %s", agent->options->reboot_program,
                    exit_status, output);
}

static void start_reboot(struct agent *agent)
{
    if (!agent->options->reboot_program || agent->reboot)
        return;
    log_info("rebooting");
    const char *argv[] = {agent->options->reboot_program, nullptr};
    subprocess_start(&agent->reboot, &agent->loop, argv, nullptr, on_reboot_done, agent);
}

static void on_daemon_message(void *owner, const struct daemon_message *message)
{
    struct agent *agent = owner;
    switch (message->type) {
    case DAEMON_MESSAGE_WELCOME:
        send_heartbeat(agent);
        break;
    case DAEMON_MESSAGE_ACK:
        /* A daemon that has committed the exit, and has started nothing since, intends the board to be idle. */
        if (!agent->workload && outbox_is_empty(&agent->daemon.outbox))
            set_active_command(agent, nullptr);
        break;
    case DAEMON_MESSAGE_START:
        if (!agent->workload && !agent->is_shutting_down) {
            set_active_command(agent, &message->start);
            start_workload(agent);
        }
        break;
    case DAEMON_MESSAGE_STOP:
        set_active_command(agent, nullptr);
        if (agent->workload)
            workload_process_stop(agent->workload);
        break;
    case DAEMON_MESSAGE_KILL:
        if (message->kill_reason == KILL_REASON_STOP)
            set_active_command(agent, nullptr);
        if (agent->workload)
            workload_process_kill(agent->workload, message->kill_reason);
        break;
    case DAEMON_MESSAGE_VERIFY:
        start_verification(agent, &message->verify);
        break;
    case DAEMON_MESSAGE_REBOOT:
        set_active_command(agent, nullptr);
        start_reboot(agent);
        break;
    case DAEMON_MESSAGE_REJECTION: /* daemon_connection handles it. */
        break;
    }
}

/* Kills a hung workload and restarts one that has exited. Any higher recovery level needs the daemon. */
static void supervise_without_daemon(struct agent *agent)
{
    struct workload_process *workload = agent->workload;
    if (!workload) {
        if (agent->failed_start_count < MAX_FAILED_START_COUNT)
            start_workload(agent);
        return;
    }
    int64_t stalled_us = workload->stalled_poll_count * TICK_MS * MILLISECOND_US;
    int64_t timeout_us = progress_get_hang_timeout_us(&workload->progress, agent->active_command->hang_timeout_us);
    if (workload->progress.iteration_count && stalled_us >= timeout_us)
        workload_process_kill(workload, KILL_REASON_HANG);
}

/* Stops the loop once the workload has exited and its records are committed, or the timeouts for both have expired. */
static void continue_shutdown(struct agent *agent)
{
    agent->shutdown_ticks++;
    if (!agent->workload) {
        if (outbox_is_empty(&agent->daemon.outbox) || agent->shutdown_ticks > SHUTDOWN_FLUSH_TICKS)
            uv_stop(&agent->loop);
    } else if (agent->shutdown_ticks == SHUTDOWN_KILL_TICKS) {
        workload_process_kill(agent->workload, KILL_REASON_STOP);
    } else if (agent->shutdown_ticks > SHUTDOWN_KILL_TICKS + SHUTDOWN_FLUSH_TICKS) {
        uv_stop(&agent->loop); /* The workload is unkillable. */
    }
}

static void on_tick(uv_timer_t *timer)
{
    struct agent *agent = timer->data;
    struct daemon_connection *daemon = &agent->daemon;
    bool is_silence_recent = daemon->ticks_since_message > RECENT_SILENCE_MIN_TICKS &&
                             daemon->ticks_since_message < RECENT_SILENCE_MAX_TICKS;
    if (agent->workload)
        workload_process_poll(agent->workload, outbox_is_full(&daemon->outbox), is_silence_recent);
    if (daemon->has_ever_connected && !outbox_is_full(&daemon->outbox))
        sensors_tick(&agent->sensors);
    send_heartbeat(agent);
    daemon_connection_tick(daemon);
    if (agent->is_shutting_down)
        continue_shutdown(agent);
    else if (!daemon->is_connected && agent->active_command)
        supervise_without_daemon(agent);
    sd_notify(false, "WATCHDOG=1");
}

static void on_signal(uv_signal_t *handle, [[maybe_unused]] int signal_number)
{
    struct agent *agent = handle->data;
    agent->is_shutting_down = true;
    if (agent->workload)
        workload_process_stop(agent->workload);
}

bool agent_run(const struct agent_options *options, struct error *err)
{
    struct agent agent = {.options = options, .dut_program = path_resolve_from_program("beamrig-dut")};
    agent.daemon = (struct daemon_connection){
        .options = options, .loop = &agent.loop, .on_message = on_daemon_message, .owner = &agent};
    agent.sensors = (struct sensors){
        .loop = &agent.loop, .dut_program = agent.dut_program, .on_record = on_sensor_record, .owner = &agent};
    uv_loop_init(&agent.loop);
    event_loop_catch_signals(&agent.loop, &agent.signals, on_signal, &agent);
    bool ok = daemon_connection_open(&agent.daemon, err);
    if (ok) {
        sensors_open(&agent.sensors, options->kernel_log_path);
        event_loop_start_timer(&agent.loop, &agent.timer, on_tick, TICK_MS, &agent);
        sd_notify(false, "READY=1");
        uv_run(&agent.loop, UV_RUN_DEFAULT);
        sensors_close(&agent.sensors);
    }
    subprocess_detach(&agent.verification);
    subprocess_detach(&agent.reboot);
    free(agent.active_command);
    free(agent.dut_program);
    return daemon_connection_close(&agent.daemon, err) && ok;
}
