#include "daemon/boards/agentless_run.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <assert.h>
#include <stdlib.h>

/* An SDC is preceded by a progress record unless the last one is more recent than this. An event and its exposure are
 * thus stored or lost together. */
static constexpr int64_t SDC_PROGRESS_INTERVAL_NS = 100 * MILLISECOND_NS;

/* A shell reports the death of a command by signal N as the exit status 128 + N. */
static constexpr int SIGNAL_STATUS_BASE = 128;
static constexpr int SIGNAL_NUMBER_LIMIT = 64;

static void emit_record(struct agentless_run *run, const struct record *record)
{
    run->on_record(run->owner, record, (struct string_view){});
}

void agentless_run_report_progress(struct agentless_run *run, int64_t min_interval_ns)
{
    assert(agentless_run_is_active(run));
    struct progress progress = external_run_get_progress(run->program);
    if (progress.iteration_count == 0 || progress.last_step_ns - run->reported_step_ns < min_interval_ns)
        return;
    run->reported_step_ns = progress.last_step_ns;
    emit_record(run, &(struct record){RECORD_PROGRESS, .time_ns = clock_get_monotonic_ns(), .progress = progress});
}

void agentless_run_flush_records(struct agentless_run *run)
{
    assert(agentless_run_is_active(run));
    log_run_flush(&run->program->log);
    agentless_run_report_progress(run, 1); /* 1 ns, so that any new progress is reported. */
}

static void on_program_record(void *owner, const struct record *record, struct string_view payload)
{
    struct agentless_run *run = owner;
    if (record->type == RECORD_SDC)
        agentless_run_report_progress(run, SDC_PROGRESS_INTERVAL_NS);
    run->on_record(run->owner, record, payload);
}

static void on_shell_done(void *owner, int, const char *output)
{
    struct agentless_run *run = owner;
    struct shell_result result = remote_shell_parse_output(output);
    run->on_command_exit(run->owner, &result);
}

void agentless_run_start(struct agentless_run *run, uv_loop_t *loop, const struct agentless_settings *settings,
                         const struct start_command *command)
{
    assert(!agentless_run_is_active(run) && command->shell_command);
    int64_t now_ns = clock_get_monotonic_ns();
    run->shell_result = (struct shell_result){};
    run->reported_step_ns = 0;
    run->program = external_run_create(command, now_ns, on_program_record, run);
    emit_record(run, &(struct record){RECORD_STARTED, .time_ns = now_ns, .started.command = *command});
    remote_shell_run_commands(&run->shell, loop, settings, &command->shell_command, 1, on_shell_done, run);
}

bool agentless_run_has_exited(const struct agentless_run *run, const struct shell_result *result)
{
    assert(agentless_run_is_active(run));
    const struct external_run *program = run->program;
    /* A broken connection says nothing about a program that has sent datagrams. Only their absence shows its end. */
    if (!result->is_complete)
        return !program->has_received_datagram;
    /* A command that succeeds before the program has logged its end may have started the program in the background. */
    return result->exit_status != 0 || program->log.ending != LOG_ENDING_NONE || program->has_exit_report;
}

int agentless_run_get_exit_signal(const struct shell_result *result)
{
    int signal_number = result->exit_status - SIGNAL_STATUS_BASE;
    return signal_number > 0 && signal_number < SIGNAL_NUMBER_LIMIT ? signal_number : 0;
}

/* Returns the `output` of the `exited` record. The caller frees it. */
static char *format_exit_output(const struct agentless_run *run, const struct agentless_settings *settings)
{
    const char *shell_output = run->shell_result.output;
    if (run->program->has_received_datagram)
        return text_copy(shell_output);
    return text_format("no message came from %s to port %d%s%s", settings->address, settings->port,
                       shell_output[0] ? "; it said: " : "", shell_output);
}

void agentless_run_finish(struct agentless_run *run, const struct agentless_settings *settings,
                          enum kill_reason kill_reason)
{
    assert(agentless_run_is_active(run));
    int signal_number = agentless_run_get_exit_signal(&run->shell_result);
    char *output = format_exit_output(run, settings);
    struct record record = {.type = RECORD_EXITED, .time_ns = clock_get_monotonic_ns()};
    record.exited = (struct exited_record){
        .exit_status = signal_number ? 0 : run->shell_result.exit_status,
        .signal_number = signal_number,
        .kill_reason = kill_reason,
        .output = output,
    };
    bool was_asked_to_stop = false; /* The host can only kill the program, which `kill_reason` records. */
    external_run_finish(run->program, &record.exited, record.time_ns, was_asked_to_stop);
    emit_record(run, &record);
    agentless_run_discard(run); /* Only now, because the record borrows from the program. */
    free(output);
}

void agentless_run_discard(struct agentless_run *run)
{
    subprocess_cancel(&run->shell);
    external_run_free(run->program);
    run->program = nullptr;
}

void agentless_run_close(struct agentless_run *run)
{
    subprocess_kill(&run->shell);
    subprocess_detach(&run->shell);
    agentless_run_discard(run);
}
