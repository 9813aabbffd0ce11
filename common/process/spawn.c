#include "common/process/spawn.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The functions up to exec_child_process run between fork and exec, so they must not allocate or take locks. They
 * return false with errno set. */

static bool install_descriptors(const int *fds, int fd_count)
{
    /* Copy every source above the target range first, since a source may itself be one of the targets. */
    int copies[SPAWN_MAX_FD_COUNT];
    for (int i = 0; i < fd_count; i++) {
        int source = fds[i] == SPAWN_DEV_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : fds[i];
        copies[i] = fcntl(source, F_DUPFD_CLOEXEC, fd_count);
        if (copies[i] < 0)
            return false;
    }
    for (int i = 0; i < fd_count; i++)
        if (dup2(copies[i], i) < 0)
            return false;
    return true;
}

static bool enter_process_group(enum spawn_group group)
{
    switch (group) {
    case SPAWN_PARENT_GROUP:
        break;
    case SPAWN_NEW_GROUP:
        return setpgid(0, 0) == 0;
    case SPAWN_NEW_SESSION:
        return setsid() >= 0;
    }
    return true;
}

static bool request_parent_death_signal(int signal_number, pid_t parent_pid)
{
    if (prctl(PR_SET_PDEATHSIG, signal_number) != 0)
        return false;
    /* If the parent died before the request, the signal will never be sent. */
    errno = ESRCH;
    return getppid() == parent_pid;
}

/* Ignored signals and the signal mask would otherwise survive exec. */
static void reset_signals(void)
{
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
        signal(signal_number, SIG_DFL);
    sigset_t no_signals;
    sigemptyset(&no_signals);
    sigprocmask(SIG_SETMASK, &no_signals, nullptr);
}

/* Executes the program. On failure, writes errno to `error_fd` and exits. `parent_pid` reveals whether the parent has
 * already died. */
[[noreturn]] static void exec_child_process(const char *program, const struct spawn_options *options, pid_t parent_pid,
                                            int error_fd)
{
    error_fd = fcntl(error_fd, F_DUPFD_CLOEXEC, options->fd_count);
    bool is_ready =
        enter_process_group(options->group) && install_descriptors(options->fds, options->fd_count) &&
        (!options->directory || chdir(options->directory) == 0) &&
        (!options->parent_death_signal || request_parent_death_signal(options->parent_death_signal, parent_pid));
    if (is_ready) {
        reset_signals();
        execvp(program, (char *const *)options->argv);
    }
    int error_number = errno;
    (void)!write(error_fd, &error_number, sizeof error_number);
    _exit(127);
}

/* Returns the child's process id, or -1 with errno set. */
static pid_t fork_and_exec(const char *program, const struct spawn_options *options)
{
    /* A successful exec closes this pipe, so the parent reads either end-of-file or the child's errno. */
    int error_pipe[2];
    if (pipe2(error_pipe, O_CLOEXEC) != 0)
        return -1;

    /* Signals are blocked so that the child never runs one of the parent's handlers. */
    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    pid_t parent_pid = getpid(), child_pid = fork();
    if (child_pid == 0)
        exec_child_process(program, options, parent_pid, error_pipe[1]);
    int error_number = errno;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);

    close(error_pipe[1]);
    if (child_pid > 0 && TEMP_FAILURE_RETRY(read(error_pipe[0], &error_number, sizeof error_number)) > 0) {
        TEMP_FAILURE_RETRY(waitpid(child_pid, nullptr, 0));
        child_pid = -1;
    }
    close(error_pipe[0]);
    errno = error_number;
    return child_pid;
}

pid_t spawn_start_process(const struct spawn_options *options, struct error *err)
{
    assert(options->argv[0]);
    assert(options->fd_count >= 0 && options->fd_count <= SPAWN_MAX_FD_COUNT);
    const char *program = options->program ? options->program : options->argv[0];
    pid_t pid = fork_and_exec(program, options);
    if (pid < 0)
        error_set_errno(err, "cannot start %s", program);
    return pid;
}

/* SIGCHLD does not identify the child, so every watched process checks its own. */
static void on_child_signal(uv_signal_t *handle, [[maybe_unused]] int signal_number)
{
    struct watched_process *process = (struct watched_process *)handle;
    int status;
    if (waitpid(process->pid, &status, WNOHANG) != process->pid)
        return;
    uv_signal_stop(handle);
    process->on_exit(handle->data, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                     WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

bool spawn_start_watched_process(struct watched_process *process, uv_loop_t *loop, const struct spawn_options *options,
                                 spawn_exit_callback *on_exit, void *owner, struct error *err)
{
    *process = (struct watched_process){.handle.data = owner, .on_exit = on_exit};
    /* The watch starts before the child does, or an immediate exit would be missed. */
    uv_signal_init(loop, &process->handle);
    uv_signal_start(&process->handle, on_child_signal, SIGCHLD);
    pid_t pid = spawn_start_process(options, err);
    if (pid < 0) {
        uv_signal_stop(&process->handle);
        return false;
    }
    process->pid = pid;
    return true;
}
