#include "host/control/process.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/process/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr int POLL_INTERVAL_MS = 10;
static constexpr int EXIT_TIMEOUT_MS = 20000;
static constexpr size_t MAX_LOG_SIZE = 1 << 20;

bool process_start(struct process *process, const char *const *argv, const char *log_path, bool inherits_stderr,
                   struct error *err)
{
    int log_fd = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (log_fd < 0)
        return fail_errno(err, "cannot create the log file '%s'", log_path);

    char *program = path_resolve_from_program(argv[0]);
    const int fds[] = {SPAWN_DEV_NULL, log_fd, inherits_stderr ? STDERR_FILENO : log_fd};
    struct spawn_options options = {
        .argv = argv,
        .program = program,
        .fds = fds,
        .fd_count = COUNT_OF(fds),
        .group = SPAWN_NEW_GROUP,
        .parent_death_signal = SIGTERM,
    };
    pid_t pid = spawn_start_process(&options, err);
    *process = (struct process){.pid = pid > 0 ? pid : 0};
    free(program);
    close(log_fd);
    return pid > 0;
}

bool process_is_running(struct process *process)
{
    if (process->pid && waitpid(process->pid, &process->status, WNOHANG) != 0)
        process->pid = 0;
    return process->pid != 0;
}

void process_send_signal(const struct process *process, int signal_number)
{
    if (process->pid)
        kill(process->pid, signal_number);
}

void process_wait_for_exit(struct process *process)
{
    for (int waited_ms = 0; process_is_running(process); waited_ms += POLL_INTERVAL_MS) {
        if (waited_ms == EXIT_TIMEOUT_MS)
            process_send_signal(process, SIGKILL);
        clock_sleep_ms(POLL_INTERVAL_MS);
    }
}

bool process_report_daemon_exit(const char *log_path, struct error *err)
{
    /* Only the daemon's fatal error starts with the program name. Its other log lines start with a time. */
    char *log = file_read_text(log_path, MAX_LOG_SIZE, err);
    const char *error_line = log ? strstr(log, "beamrigd: ") : nullptr;
    if (error_line)
        error_set(err, "%.*s; see %s", (int)strcspn(error_line, "\n"), error_line, log_path);
    else
        error_set(err, "the daemon exited unexpectedly; see its log file '%s'", log_path);
    free(log);
    return false;
}
