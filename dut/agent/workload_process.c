#include "dut/agent/workload_process.h"

#include "common/base/clock.h"
#include "common/base/memory.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The shell's exit status for a command that cannot be run. */
static constexpr int STATUS_CANNOT_START = 127;
/* After the exit, each pipe is read at most this often, because a surviving descendant may keep writing to it. */
static constexpr int MAX_DRAIN_READ_COUNT = 128;
/* A read of the progress page fails if the workload writes it at the same moment. */
static constexpr int MAX_PAGE_READ_ATTEMPTS = 1000;

/* The minimum intervals between progress records. */
static constexpr int64_t DEFAULT_PROGRESS_INTERVAL_NS = 5 * SECOND_NS;
static constexpr int64_t FREQUENT_PROGRESS_INTERVAL_NS = SECOND_NS;
static constexpr int64_t EVENT_PROGRESS_INTERVAL_NS = 100 * MILLISECOND_NS;
/* The frequent interval applies for this long after the start of the first iteration. */
static constexpr int64_t STARTUP_PHASE_NS = 30 * SECOND_NS;

static void emit_record(struct workload_process *process, struct record record)
{
    record.time_ns = clock_get_monotonic_ns();
    process->on_record(process->owner, &record, (struct string_view){});
}

bool workload_process_read_page(struct workload_process *process, struct progress *progress)
{
    for (int attempt = 0; attempt < MAX_PAGE_READ_ATTEMPTS; attempt++)
        if (channel_read_progress(process->page, progress) && progress_is_plausible(progress, clock_get_monotonic_ns()))
            return true;
    return false;
}

void workload_process_update_progress(struct workload_process *process)
{
    struct progress progress;
    if (!process->driver->read_progress(process, &progress))
        return;
    if (progress.step_count != process->progress.step_count)
        process->stalled_poll_count = 0;
    process->progress = progress;
}

/* Emits a progress record if an iteration has finished, and the run is `min_interval_ns` past the previous record. */
static void report_progress(struct workload_process *process, int64_t min_interval_ns)
{
    workload_process_update_progress(process);
    const struct progress *progress = &process->progress;
    bool is_due = process->last_reported_step_ns == 0 ||
                  progress->last_step_ns - process->last_reported_step_ns >= min_interval_ns;
    if (progress->iteration_count == 0 || !is_due)
        return;
    process->last_reported_step_ns = progress->last_step_ns;
    emit_record(process, (struct record){.type = RECORD_PROGRESS, .progress = *progress});
}

void workload_process_report_event_progress(struct workload_process *process)
{
    report_progress(process, EVENT_PROGRESS_INTERVAL_NS);
}

void workload_process_append_output(struct workload_process *process, struct string_view text)
{
    fwrite(text.data, 1, text.size, stderr);
    char *tail = process->output_tail;
    size_t max_length = sizeof process->output_tail - 1;
    size_t old_length = strlen(tail);
    size_t added_length = MIN(text.size, max_length);
    size_t kept_length = MIN(old_length, max_length - added_length);
    memmove(tail, tail + old_length - kept_length, kept_length);
    memcpy(tail + kept_length, text.data + text.size - added_length, added_length);
    tail[kept_length + added_length] = '\0';
}

/* Reads the output pipe once. Returns true if more data may be available. */
static bool read_output(struct workload_process *process)
{
    char chunk[sizeof process->output_tail / 2];
    ssize_t size = read(process->output_fd, chunk, sizeof chunk);
    if (size == 0)
        uv_poll_stop(&process->output_watcher);
    if (size > 0)
        workload_process_append_output(process, (struct string_view){chunk, size});
    return size > 0;
}

static void on_output_readable(uv_poll_t *watcher, [[maybe_unused]] int status, [[maybe_unused]] int events)
{
    read_output(watcher->data);
}

static void on_reports_readable(uv_poll_t *watcher, [[maybe_unused]] int status, [[maybe_unused]] int events)
{
    struct workload_process *process = watcher->data;
    process->driver->read_reports(process);
}

void workload_process_watch_reports(struct workload_process *process, bool is_watched)
{
    if (is_watched)
        uv_poll_start(&process->report_watcher, UV_READABLE, on_reports_readable);
    else
        uv_poll_stop(&process->report_watcher);
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct workload_process *process = handle->data;
    process->open_handle_count--;
    if (process->open_handle_count > 0)
        return;
    close(process->report_fd);
    close(process->output_fd);
    close(process->shared_file_fd);
    munmap(process->page, sizeof *process->page);
    free(process);
}

void workload_process_close_handle(void *handle)
{
    uv_close(handle, on_handle_closed);
}

/* Reads what the process has left in its pipes, emits the `exited` record, and starts to free the process. */
static void finish_run(struct workload_process *process, int exit_status, int signal_number)
{
    const struct workload_process_driver *driver = process->driver;
    int64_t exit_ns = clock_get_monotonic_ns();
    /* A descendant that survives may keep the device busy. */
    if (driver->signals_process_group && process->child.pid > 0)
        kill(-process->child.pid, SIGKILL);
    for (int i = 0; i < MAX_DRAIN_READ_COUNT && driver->read_reports(process); i++)
        continue;
    for (int i = 0; i < MAX_DRAIN_READ_COUNT && read_output(process); i++)
        continue;
    workload_process_update_progress(process);

    struct record record = {.type = RECORD_EXITED,
                            .time_ns = exit_ns,
                            .exited = {.exit_status = exit_status,
                                       .signal_number = signal_number,
                                       .kill_reason = process->kill_reason,
                                       .output = process->output_tail,
                                       .progress = process->progress}};
    driver->finish(process, &record.exited, exit_ns);
    process->on_record(process->owner, &record, (struct string_view){});

    driver->close(process);
    workload_process_close_handle(&process->report_watcher);
    workload_process_close_handle(&process->output_watcher);
}

static void on_child_exit(void *owner, int exit_status, int signal_number)
{
    struct workload_process *process = owner;
    finish_run(process, exit_status, signal_number);
    workload_process_close_handle(&process->child.handle);
}

static void init_watcher(struct workload_process *process, uv_loop_t *loop, uv_poll_t *watcher, int fd)
{
    if (uv_poll_init(loop, watcher, fd) != 0)
        abort();
    watcher->data = process;
    process->open_handle_count++;
}

/* An agent that is out of descriptors or memory cannot do its job. It aborts, and its service manager restarts it. */
void workload_process_init(struct workload_process *process, const struct workload_process_driver *driver,
                           uv_loop_t *loop, int report_fd, workload_process_callback *on_record, void *owner)
{
    int output_pipe[2];
    int shared_file_fd = memfd_create(driver->shared_file_name, MFD_CLOEXEC);
    if (shared_file_fd < 0 || ftruncate(shared_file_fd, CHANNEL_LINES_OFFSET) != 0 ||
        pipe2(output_pipe, O_CLOEXEC) != 0)
        abort();
    struct channel_page *page = mmap(nullptr, sizeof *page, PROT_READ, MAP_SHARED, shared_file_fd, 0);
    if (page == MAP_FAILED)
        abort();
    *process = (struct workload_process){.driver = driver,
                                         .on_record = on_record,
                                         .owner = owner,
                                         .report_fd = report_fd,
                                         .output_fd = output_pipe[0],
                                         .child_output_fd = output_pipe[1],
                                         .shared_file_fd = shared_file_fd,
                                         .page = page};
    init_watcher(process, loop, &process->report_watcher, process->report_fd);
    init_watcher(process, loop, &process->output_watcher, process->output_fd);
    workload_process_watch_reports(process, true);
    uv_poll_start(&process->output_watcher, UV_READABLE, on_output_readable);
}

static void report_start(struct workload_process *process, const struct start_command *command)
{
    close(process->child_output_fd);
    process->child_output_fd = -1;
    emit_record(process,
                (struct record){.type = RECORD_STARTED, .started = {.command = *command, .pid = process->child.pid}});
}

void workload_process_fail_launch(struct workload_process *process, const struct start_command *command,
                                  const char *error)
{
    workload_process_append_output(process, (struct string_view){error, strlen(error)});
    report_start(process, command);
    finish_run(process, STATUS_CANNOT_START, 0);
}

struct workload_process *workload_process_launch(struct workload_process *process, const struct start_command *command,
                                                 const char *const *argv, int stdout_fd, int extra_fd)
{
    const int fds[] = {[STDIN_FILENO] = SPAWN_DEV_NULL,
                       [STDOUT_FILENO] = stdout_fd,
                       [STDERR_FILENO] = process->child_output_fd,
                       [CHANNEL_MESSAGE_FD] = extra_fd,
                       [CHANNEL_PAGE_FD] = process->shared_file_fd};
    const struct spawn_options options = {
        .argv = argv, .fds = fds, .fd_count = COUNT_OF(fds), .group = SPAWN_NEW_SESSION};
    struct error err;
    process->open_handle_count++;
    if (!spawn_start_watched_process(&process->child, process->output_watcher.loop, &options, on_child_exit, process,
                                     &err)) {
        workload_process_fail_launch(process, command, err.message);
        workload_process_close_handle(&process->child.handle);
        return nullptr;
    }
    report_start(process, command);
    return process;
}

void workload_process_poll(struct workload_process *process, bool should_throttle, bool reports_frequently)
{
    /* A workload that the agent blocks is not hung. */
    process->stalled_poll_count = should_throttle ? 0 : process->stalled_poll_count + 1;
    bool is_starting_up = process->progress.last_step_ns - process->progress.start_ns < STARTUP_PHASE_NS;
    report_progress(process, reports_frequently || is_starting_up ? FREQUENT_PROGRESS_INTERVAL_NS
                                                                  : DEFAULT_PROGRESS_INTERVAL_NS);
    if (process->driver->on_poll)
        process->driver->on_poll(process);
    if (should_throttle != process->is_throttled)
        process->driver->set_throttled(process, should_throttle);
    process->is_throttled = should_throttle;
}

void workload_process_stop(struct workload_process *process)
{
    pid_t pid = process->child.pid;
    if (pid <= 0) /* Only after a bit flip. kill() would then signal other processes. */
        return;
    if (process->stop_request_ns == 0)
        process->stop_request_ns = clock_get_monotonic_ns();
    kill(process->driver->signals_process_group ? -pid : pid, SIGTERM);
}

void workload_process_kill(struct workload_process *process, enum kill_reason reason)
{
    assert(reason != KILL_REASON_NONE);
    if (process->kill_reason == KILL_REASON_NONE)
        process->kill_reason = reason;
    /* The handle is inactive once the process has been reaped, after which its id may be reused. */
    if (process->child.pid > 0 && uv_is_active((uv_handle_t *)&process->child.handle))
        kill(-process->child.pid, SIGKILL);
}
