/* Runs beamrig's own programs as children of a command, such as `beamrig demo`. Each child has its own process group,
 * so Ctrl-C reaches only the command, which then stops the children in order. If the command dies, each child gets
 * SIGTERM. Use these functions from the main thread only. */
#pragma once

#include "common/base/error.h"

#include <sys/types.h>

/* A zero-initialized process is not running. */
struct process {
    pid_t pid;  /* 0 once it has been reaped. */
    int status; /* From waitpid. Valid once it has been reaped. */
};

/* Starts the program `argv[0]` from the directory of the running program. Its standard output goes to the file
 * `log_path`. So does its standard error, unless `inherits_stderr`. */
bool process_start(struct process *process, const char *const *argv, const char *log_path, bool inherits_stderr,
                   struct error *err);
/* Reaps the process if it has exited. */
bool process_is_running(struct process *process);
/* Does nothing if the process has been reaped. */
void process_send_signal(const struct process *process, int signal_number);
/* Blocks until the process has exited, and sends it SIGKILL after 20 s. */
void process_wait_for_exit(struct process *process);
/* For a daemon that exited unexpectedly: sets `err` to the error message in its log file, and returns false. */
bool process_report_daemon_exit(const char *log_path, struct error *err);
