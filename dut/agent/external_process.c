#include "dut/agent/external_process.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/process/event_loop.h"
#include "dut/agent/report_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

/* The shared file cannot be polled, so it is read at this interval. */
static constexpr int READ_INTERVAL_MS = 10;
/* The time from SIGTERM to SIGKILL. */
static constexpr int64_t STOP_TIMEOUT_NS = 3 * SECOND_NS;

/* Runs the command in $1, and kills its process group if the agent dies.
 *
 * Descriptor 3 is the read end of a pipe whose only write end the agent holds, so the background subshell's `read`
 * returns when the agent is gone. That subshell is forked twice, because the program may wait for all of its own
 * children. */
static const char wrapper_script[] =
    "( (trap '' TERM; read -r _ <&3; kill -KILL 0) & ) >/dev/null 2>&1; exec /bin/sh -c \"$1\" 3<&-";

static const char no_datagram_hint[] =
    "no libLogHelper datagram arrived; in radiation-benchmarks.conf, serverip must be "
    "127.0.0.1 and serverport must equal the agent's --log-port\n";

struct external_process {
    struct workload_process base; /* Its `report_fd` is the program's standard output. */
    struct external_run *run;
    struct report_reader reader;
    uv_timer_t read_timer;
    int agent_liveness_fd; /* The write end of the wrapper script's pipe. */
};

static void on_run_record(void *owner, const struct record *record, struct string_view payload)
{
    struct workload_process *process = owner;
    if (record->type == RECORD_SDC)
        workload_process_report_event_progress(process);
    process->on_record(process->owner, record, payload);
}

static void on_other_output(void *owner, struct string_view text)
{
    workload_process_append_output(owner, text);
}

static void on_shared_file_read(void *owner)
{
    workload_process_update_progress(owner);
}

static bool read_reports(struct workload_process *process)
{
    struct external_process *external = (struct external_process *)process;
    ssize_t size = report_reader_read_stdout(&external->reader, process->report_fd);
    /* A pseudoterminal signals the end of its input with EIO. */
    if (size == 0 || (size < 0 && errno == EIO))
        workload_process_watch_reports(process, false);
    return size > 0;
}

static bool read_progress(struct workload_process *process, struct progress *progress)
{
    struct external_run *run = ((struct external_process *)process)->run;
    /* Only a program that links libbeamrig writes the page. */
    struct progress page_progress;
    if (!run->command->uses_log_helper && workload_process_read_page(process, &page_progress) &&
        page_progress.step_count)
        external_run_update_progress(run, &page_progress);
    *progress = external_run_get_progress(run);
    return true;
}

/* The program never waits for the agent, so it has to be suspended. */
static void set_throttled(struct workload_process *process, bool is_throttled)
{
    kill(-process->child.pid, is_throttled ? SIGSTOP : SIGCONT);
}

static void on_poll(struct workload_process *process)
{
    report_reader_report_losses(&((struct external_process *)process)->reader, clock_get_monotonic_ns());
}

/* After the program's exit at `exit_ns`, handles its remaining reports and completes the record `exited`. */
static void finish_process(struct workload_process *process, struct exited_record *exited, int64_t exit_ns)
{
    struct external_process *external = (struct external_process *)process;
    report_reader_drain(&external->reader);
    if (external->reader.udp_receiver && !external->run->has_received_datagram)
        workload_process_append_output(process, (struct string_view){no_datagram_hint, strlen(no_datagram_hint)});
    report_reader_report_losses(&external->reader, exit_ns);
    external_run_finish(external->run, exited, exit_ns, process->stop_request_ns != 0);
}

static void close_process(struct workload_process *process)
{
    struct external_process *external = (struct external_process *)process;
    report_reader_close(&external->reader);
    external_run_free(external->run);
    close(external->agent_liveness_fd);
    workload_process_close_handle(&external->read_timer);
}

static const struct workload_process_driver driver = {.shared_file_name = CHANNEL_EXTERNAL_FILE_NAME,
                                                      .signals_process_group = true,
                                                      .read_reports = read_reports,
                                                      .read_progress = read_progress,
                                                      .set_throttled = set_throttled,
                                                      .on_poll = on_poll,
                                                      .finish = finish_process,
                                                      .close = close_process};

static void on_read_timer(uv_timer_t *timer)
{
    struct workload_process *process = timer->data;
    struct external_process *external = (struct external_process *)process;
    workload_process_update_progress(process);
    report_reader_poll(&external->reader);
    int64_t now_ns = clock_get_monotonic_ns();
    bool is_stop_overdue = process->stop_request_ns && now_ns - process->stop_request_ns > STOP_TIMEOUT_NS;
    if (is_stop_overdue || external_run_is_exit_overdue(external->run, now_ns))
        workload_process_kill(process, KILL_REASON_STOP);
}

/* Opens a raw pseudoterminal, with the master in fds[0] and the slave in fds[1]. */
static bool open_pseudoterminal(int fds[static 2])
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0)
        return false;
    char slave_path[64];
    int slave = -1;
    if (unlockpt(master) == 0 && ptsname_r(master, slave_path, sizeof slave_path) == 0)
        slave = open(slave_path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave < 0) {
        close(master);
        return false;
    }
    struct termios settings;
    if (tcgetattr(slave, &settings) == 0) {
        cfmakeraw(&settings);
        tcsetattr(slave, TCSANOW, &settings);
    }
    fds[0] = master;
    fds[1] = slave;
    return true;
}

struct workload_process *external_process_start(uv_loop_t *loop, const struct start_command *command, int log_port,
                                                const char *rejection, workload_process_callback *on_record,
                                                void *owner)
{
    /* A terminal makes C and Python flush each line. On a pipe they buffer their output, and lose it in a crash. */
    int stdout_fds[2], liveness_pipe[2];
    if (!open_pseudoterminal(stdout_fds) && pipe2(stdout_fds, O_CLOEXEC) != 0)
        abort();
    struct external_process *external = NEW(struct external_process);
    struct workload_process *process = &external->base;
    workload_process_init(process, &driver, loop, stdout_fds[0], on_record, owner);
    /* libbeamrig appends its lines to the shared file. */
    if (pipe2(liveness_pipe, O_CLOEXEC) != 0 || fcntl(process->shared_file_fd, F_SETFL, O_APPEND) != 0)
        abort();
    external->agent_liveness_fd = liveness_pipe[1];
    external->run = external_run_create(command, clock_get_monotonic_ns(), on_run_record, process);
    external->reader = (struct report_reader){.protocol.run = external->run,
                                              .shared_file_fd = process->shared_file_fd,
                                              .on_other_output = on_other_output,
                                              .on_shared_file_read = on_shared_file_read,
                                              .owner = process};
    process->open_handle_count++;
    event_loop_start_timer(loop, &external->read_timer, on_read_timer, READ_INTERVAL_MS, process);

    struct error err;
    if (!rejection && !report_reader_open(&external->reader, loop, log_port, &err))
        rejection = err.message;
    if (rejection) {
        workload_process_fail_launch(process, command, rejection);
        process = nullptr;
    } else {
        const char *argv[] = {"/bin/sh", "-c", wrapper_script, "sh", command->shell_command, nullptr};
        process = workload_process_launch(process, command, argv, stdout_fds[1], liveness_pipe[0]);
    }
    close(stdout_fds[1]);
    close(liveness_pipe[0]);
    return process;
}
