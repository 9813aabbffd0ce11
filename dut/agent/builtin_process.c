#include "dut/agent/builtin_process.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/protocol/frame.h"

#include <fcntl.h>
#include <unistd.h>

static constexpr size_t READ_SIZE = 64 << 10;

struct builtin_process {
    struct workload_process base;
    struct frame_buffer receive_buffer;
    json_t *exit_report_json; /* Owns what `exit_report` borrows; nullptr until the workload has sent one. */
    struct exit_report exit_report;
};

/* Keeps the first exit report for the `exited` record, and also emits it at once, because the exit may hang. */
static void handle_exit_report(struct builtin_process *builtin, json_t *body)
{
    struct workload_process *process = &builtin->base;
    if (builtin->exit_report_json)
        return;
    builtin->exit_report_json = json_incref(body);
    struct error err;
    if (!exit_report_parse_json(&builtin->exit_report, body, &err))
        log_warning("forwarding a damaged message from the workload: %s", err.message);
    workload_process_update_progress(process);
    const struct record record = {.type = RECORD_ENDING,
                                  .time_ns = clock_get_monotonic_ns(),
                                  .ending = {.exit_report = builtin->exit_report, .progress = process->progress}};
    process->on_record(process->owner, &record, (struct string_view){});
}

/* The other types are the agent's own, and a corrupted workload must not be able to produce them. */
static bool is_workload_record_type(enum record_type type)
{
    return type == RECORD_READY || type == RECORD_SDC || type == RECORD_REPAIR || type == RECORD_PERSISTENT_ERROR;
}

/* Passes a message from the workload to the agent as a record, unless a workload may not send its type. */
static void forward_record(struct workload_process *process, const struct message *message)
{
    struct record record;
    struct error err;
    bool is_valid = record_parse_json(&record, message->body, &err);
    if (!is_workload_record_type(record.type))
        return;
    if (!is_valid) {
        /* It may still be an event, so it is forwarded unchanged, for the daemon to store and journal. */
        log_warning("forwarding a damaged message from the workload: %s", err.message);
        record = (struct record){.type = RECORD_UNKNOWN, .time_ns = record.time_ns, .unknown_body = message->body};
    }
    workload_process_report_event_progress(process);
    process->on_record(process->owner, &record,
                       (struct string_view){(const char *)message->payload, message->payload_size});
}

/* Handles every complete frame of the receive buffer. Returns false at an invalid one. */
static bool handle_frames(struct builtin_process *builtin)
{
    while (true) {
        struct error err;
        uint8_t *content;
        size_t size;
        if (!frame_buffer_extract_frame(&builtin->receive_buffer, FRAME_MAX_SIZE, &content, &size, &err))
            return false;
        if (!content)
            return true;
        struct message message;
        if (!frame_decode(&message, content, size, &err))
            return false;
        if (message_has_type(&message, EXIT_REPORT_MESSAGE_TYPE))
            handle_exit_report(builtin, message.body);
        else
            forward_record(&builtin->base, &message);
        message_free(&message);
    }
}

static bool read_reports(struct workload_process *process)
{
    struct builtin_process *builtin = (struct builtin_process *)process;
    struct frame_buffer *buffer = &builtin->receive_buffer;
    ssize_t size = read(process->report_fd, frame_buffer_reserve(buffer, READ_SIZE), READ_SIZE);
    if (size == 0)
        workload_process_watch_reports(process, false);
    if (size > 0)
        buffer->end += size;
    if (!handle_frames(builtin)) {
        buffer->start = buffer->end;
        workload_process_kill(process, KILL_REASON_CORRUPT_MESSAGE);
        return false;
    }
    return size > 0;
}

/* Once its pipe is full, the workload blocks in its next write. */
static void set_throttled(struct workload_process *process, bool is_throttled)
{
    workload_process_watch_reports(process, !is_throttled);
}

static void finish_process(struct workload_process *process, struct exited_record *exited,
                           [[maybe_unused]] int64_t exit_ns)
{
    const struct builtin_process *builtin = (struct builtin_process *)process;
    exited->has_exit_report = builtin->exit_report_json != nullptr;
    exited->exit_report = builtin->exit_report;
}

static void close_process(struct workload_process *process)
{
    struct builtin_process *builtin = (struct builtin_process *)process;
    json_decref(builtin->exit_report_json);
    free(builtin->receive_buffer.bytes);
}

static const struct workload_process_driver driver = {.shared_file_name = "beamrig-progress",
                                                      .read_reports = read_reports,
                                                      .read_progress = workload_process_read_page,
                                                      .set_throttled = set_throttled,
                                                      .finish = finish_process,
                                                      .close = close_process};

struct workload_process *builtin_process_start(uv_loop_t *loop, const struct start_command *command,
                                               const char *const *argv, workload_process_callback *on_record,
                                               void *owner)
{
    int message_pipe[2];
    if (pipe2(message_pipe, O_CLOEXEC) != 0)
        abort();
    struct workload_process *process = &NEW(struct builtin_process)->base;
    workload_process_init(process, &driver, loop, message_pipe[0], on_record, owner);

    /* Only this child may inherit the variable: it makes `beamrig-dut run` use the channel. */
    char agent_pid[16];
    snprintf(agent_pid, sizeof agent_pid, "%d", getpid());
    setenv(CHANNEL_AGENT_PID_VARIABLE, agent_pid, true);
    process = workload_process_launch(process, command, argv, process->child_output_fd, message_pipe[1]);
    unsetenv(CHANNEL_AGENT_PID_VARIABLE);
    close(message_pipe[1]);
    return process;
}
