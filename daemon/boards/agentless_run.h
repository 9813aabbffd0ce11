/* One run of an external program on an agentless board. It starts the program through the remote shell, and converts
 * its libLogHelper datagrams into the records that an agent would send, from `started` to `exited`.
 *
 * All times are on the host's monotonic clock. All functions run on the event loop's thread. */
#pragma once

#include "common/external/external_run.h"
#include "daemon/boards/remote_shell.h"

/* The program's shell command has returned, or the connection to the board has broken. The program itself may still be
 * running. */
typedef void agentless_run_exit_callback(void *owner, const struct shell_result *result);

/* Zero-initialize it, and set the first three fields. It is reused for successive runs, and must not move. */
struct agentless_run {
    external_run_callback *on_record;
    agentless_run_exit_callback *on_command_exit;
    void *owner;

    struct external_run *program;     /* Owned. nullptr unless a run is active. */
    struct subprocess *shell;         /* Set while the program's shell command is running. */
    struct shell_result shell_result; /* The owner sets it to the result that the `exited` record is to report. */
    int64_t reported_step_ns;         /* The last step of the last progress record. */
};

static inline bool agentless_run_is_active(const struct agentless_run *run)
{
    return run->program != nullptr;
}

/* Emits the `started` record, and runs the command. No run may be active. */
void agentless_run_start(struct agentless_run *run, uv_loop_t *loop, const struct agentless_settings *settings,
                         const struct start_command *command);

/* The next four functions require an active run. */

/* Emits a progress record if the run has advanced by at least `min_interval_ns` since the last one. */
void agentless_run_report_progress(struct agentless_run *run, int64_t min_interval_ns);
/* Emits the records that have been held back. For a run whose board has become unreachable. */
void agentless_run_flush_records(struct agentless_run *run);
/* Returns true if `result`, from the program's shell command, shows that the program has exited. */
bool agentless_run_has_exited(const struct agentless_run *run, const struct shell_result *result);
/* Emits the `exited` record, and ends the run. `kill_reason` is KILL_REASON_NONE if the program exited by itself. */
void agentless_run_finish(struct agentless_run *run, const struct agentless_settings *settings,
                          enum kill_reason kill_reason);

/* Ends any active run without a record, and closes its shell. */
void agentless_run_discard(struct agentless_run *run);
/* The same for a run that is about to be freed. It leaves no handle on the event loop. */
void agentless_run_close(struct agentless_run *run);

/* Returns the number of the signal that ended the command, or 0 if it exited normally. */
int agentless_run_get_exit_signal(const struct shell_result *result);
