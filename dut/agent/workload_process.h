/* The child process of one run. This module holds what all workloads share: starting, signalling and reaping the
 * process, capturing its output, and making its `started`, `progress` and `exited` records. builtin_process and
 * external_process supply the rest, through a workload_process_driver.
 *
 * A process frees itself after its `exited` record. */
#pragma once

#include "common/base/string_view.h"
#include "common/process/spawn.h"
#include "common/protocol/records.h"
#include "dut/client/channel.h"

/* Receives each record, with its time set. The first is RECORD_STARTED and the last is RECORD_EXITED, after which the
 * process must not be used. The arguments are valid only during the call. */
typedef void workload_process_callback(void *owner, const struct record *record, struct string_view payload);

struct workload_process;

/* The operations that depend on the kind of workload. */
struct workload_process_driver {
    const char *shared_file_name; /* Of the memfd that holds the progress page. */
    bool signals_process_group;   /* A stop, and the cleanup after the exit, apply to its descendants too. */
    /* Reads `report_fd` once. Returns true if more data may be available. */
    bool (*read_reports)(struct workload_process *process);
    /* Stores the current progress in `progress`. Returns false if it cannot be determined. */
    bool (*read_progress)(struct workload_process *process, struct progress *progress);
    /* Blocks or unblocks the workload, so that it produces no further records. */
    void (*set_throttled)(struct workload_process *process, bool is_throttled);
    /* Optional: called by workload_process_poll. */
    void (*on_poll)(struct workload_process *process);
    /* Emits any remaining records after the exit, and completes `exited`. */
    void (*finish)(struct workload_process *process, struct exited_record *exited, int64_t exit_ns);
    /* Releases the driver's resources, after the `exited` record. */
    void (*close)(struct workload_process *process);
};

/* It is the first member of the driver's own heap-allocated struct. */
struct workload_process {
    const struct workload_process_driver *driver;
    workload_process_callback *on_record;
    void *owner;

    struct watched_process child;
    uv_poll_t report_watcher, output_watcher;
    int open_handle_count; /* The struct is freed when the last of its libuv handles has closed. */
    int report_fd;         /* Where its reports arrive. */
    int output_fd;         /* Where its other output arrives. */
    int child_output_fd;   /* The write end of that pipe, until the process has been started. */
    int shared_file_fd;
    struct channel_page *page; /* The start of the shared file, mapped read-only. */

    struct progress progress;      /* The latest plausible one. */
    int64_t last_reported_step_ns; /* The `last_step_ns` of the latest progress record. */
    int64_t stalled_poll_count;    /* Consecutive polls without a new step. */
    bool is_throttled;
    int64_t stop_request_ns; /* 0 until workload_process_stop. */
    enum kill_reason kill_reason;
    char output_tail[2048];
};

/* Updates the progress, and emits it every 5 s; every second if `reports_frequently`, or in the run's first 30 s.
 * While `should_throttle` is set, the workload is blocked. */
void workload_process_poll(struct workload_process *process, bool should_throttle, bool reports_frequently);
/* Sends SIGTERM, which asks the workload to exit after its current iteration. */
void workload_process_stop(struct workload_process *process);
/* Sends SIGKILL to its process group. The first `reason` is reported in the `exited` record. */
void workload_process_kill(struct workload_process *process, enum kill_reason reason);

/* The functions below are for drivers. */

/* Creates the output pipe and the shared file, and takes ownership of `report_fd`. */
void workload_process_init(struct workload_process *process, const struct workload_process_driver *driver,
                           uv_loop_t *loop, int report_fd, workload_process_callback *on_record, void *owner);
/* Starts `argv` with the given standard output and descriptor 3, and emits the `started` record. Returns `process`. If
 * the program cannot be started, this also emits the `exited` record, and returns nullptr. */
struct workload_process *workload_process_launch(struct workload_process *process, const struct start_command *command,
                                                 const char *const *argv, int stdout_fd, int extra_fd);
/* In place of workload_process_launch: emits the records of a run that cannot be started because of `error`. */
void workload_process_fail_launch(struct workload_process *process, const struct start_command *command,
                                  const char *error);
/* Closes a libuv handle whose `data` is the process, and which the driver has counted in `open_handle_count`. */
void workload_process_close_handle(void *handle);

/* Reads the progress page. Returns false if its content is not plausible. */
bool workload_process_read_page(struct workload_process *process, struct progress *progress);
/* Refreshes `process->progress` through the driver. */
void workload_process_update_progress(struct workload_process *process);
/* Emits the progress before an event, so that the event and its exposure are kept or lost together. */
void workload_process_report_event_progress(struct workload_process *process);
/* Starts or stops reading `report_fd` from the loop. */
void workload_process_watch_reports(struct workload_process *process, bool is_watched);
/* Copies `text` to the agent's standard error, and appends it to `output_tail`. */
void workload_process_append_output(struct workload_process *process, struct string_view text);
