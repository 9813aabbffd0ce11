/* The process launcher: every other program that beamrig runs is started here. libuv's uv_spawn and posix_spawn are
 * not used, because neither can set a parent-death signal. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>
#include <sys/types.h>
#include <uv.h>

constexpr int SPAWN_MAX_FD_COUNT = 8;
/* In `spawn_options.fds`: the child gets /dev/null as that descriptor. */
constexpr int SPAWN_DEV_NULL = -1;

/* A child in a group or session of its own does not receive the Ctrl-C that is meant for its parent, and
 * kill(-pid, ...) reaches its descendants too. */
enum spawn_group : uint8_t { SPAWN_PARENT_GROUP, SPAWN_NEW_GROUP, SPAWN_NEW_SESSION };

/* All pointers are borrowed for the duration of the call. The child starts with default signal handling. */
struct spawn_options {
    const char *const *argv; /* ends with nullptr */
    const char *program;     /* searched in PATH unless it has a slash; nullptr means argv[0] */
    const int *fds;          /* become the child's descriptors 0 to fd_count - 1; the caller still closes them */
    int fd_count;
    const char *directory; /* the child's working directory; nullptr inherits the parent's */
    enum spawn_group group;
    int parent_death_signal; /* sent to the child when the calling thread ends; 0 for none */
};

/* Starts the program, and returns its process id, which the caller must reap with waitpid. Returns -1 if the program
 * could not be executed; `err` then reads "cannot start PROGRAM: REASON". */
[[nodiscard]] pid_t spawn_start_process(const struct spawn_options *options, struct error *err);

/* `signal_number` is the signal that ended the process, or 0 if it exited with `exit_status`. */
typedef void spawn_exit_callback(void *owner, int exit_status, int signal_number);

/* A child process that a libuv loop reaps. */
struct watched_process {
    uv_signal_t handle; /* watches SIGCHLD; its `data` is the owner */
    pid_t pid;          /* 0 if the program could not be started */
    spawn_exit_callback *on_exit;
};

/* Starts the program like spawn_start_process, and calls `on_exit` once from `loop` when it has ended. Whether or not
 * this succeeds, the caller must close `process->handle` with uv_close before freeing `process`. */
[[nodiscard]] bool spawn_start_watched_process(struct watched_process *process, uv_loop_t *loop,
                                               const struct spawn_options *options, spawn_exit_callback *on_exit,
                                               void *owner, struct error *err);
