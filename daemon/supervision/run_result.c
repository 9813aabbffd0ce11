#include "daemon/supervision/run_result.h"

#include "common/base/clock.h"

#include <assert.h>
#include <signal.h>
#include <sys/param.h>

static constexpr int EXIT_STATUS_USAGE_ERROR = 2;
static constexpr int EXIT_STATUS_COMMAND_NOT_FOUND = 127;

/* Estimates when a run stopped making progress. The failure lies between its last observed step and the next one that
 * would have been observed, so the estimate is the midpoint. `report_interval_ns` is the interval at which steps
 * were reported, or 0 if every step was. Returns 0 if the run made no step. */
static int64_t estimate_stall_time_ns(const struct progress *progress, int64_t report_interval_ns)
{
    if (progress->step_count <= 0)
        return 0;
    int64_t mean_step_interval_ns = (progress->last_step_ns - progress->start_ns) / progress->step_count;
    return progress->last_step_ns + MAX(mean_step_interval_ns, report_interval_ns) / 2;
}

/* Returns true if the run had DUE exposure when it failed, so that the failure counts. */
static bool has_due_exposure(enum run_ending cause, const struct progress *progress, bool is_recovering)
{
    /* A rejected configuration is not a radiation effect. After a load timeout, the first iteration may have finished
     * while the kill command was in transit, but it was still the daemon that ended the run. */
    if (cause == RUN_ENDING_REJECTED || cause == RUN_ENDING_LOAD_TIMEOUT)
        return false;
    /* Only a correct output, which earns busy time, shows that the board had recovered from the previous DUE. */
    return is_recovering ? progress->busy_ns > 0 : progress->iteration_count > 0;
}

/* Returns the result of a failed run. A failure without DUE exposure is excluded from the rates: as a follow-up of the
 * previous DUE if the board `is_recovering` from one, and otherwise as a fault of the test setup. */
static struct run_result make_failure(enum run_ending cause, int64_t end_ns, const struct progress *progress,
                                      bool is_recovering)
{
    struct run_result result = {.ending = cause, .is_failure = true, .end_ns = end_ns, .progress = *progress};
    if (!has_due_exposure(cause, progress, is_recovering))
        result.exclusion_reason = is_recovering ? EXCLUSION_REASON_FOLLOW_UP : EXCLUSION_REASON_HARNESS;
    return result;
}

static struct run_result make_intended_end(enum run_ending ending, int64_t end_ns, const struct progress *progress)
{
    return (struct run_result){.ending = ending, .end_ns = end_ns, .progress = *progress};
}

struct run_result run_result_classify_report(const struct exit_report *report, const struct progress *progress,
                                             bool is_recovering)
{
    switch (report->reason) {
    case EXIT_REASON_STOPPED:
        return make_intended_end(RUN_ENDING_STOPPED, report->time_ns, progress);
    case EXIT_REASON_RESTART:
        return make_intended_end(RUN_ENDING_RESTART, report->time_ns, progress);
    case EXIT_REASON_FINISHED:
        return make_intended_end(RUN_ENDING_FINISHED, report->time_ns, progress);
    case EXIT_REASON_ABORTED:
        return make_intended_end(RUN_ENDING_ABORTED, report->time_ns, progress);
    case EXIT_REASON_DEVICE_ERROR:
        return make_failure(RUN_ENDING_DEVICE_ERROR, report->time_ns, progress, is_recovering);
    case EXIT_REASON_START_FAILED:
        return make_failure(RUN_ENDING_REJECTED, report->time_ns, progress, is_recovering);
    case EXIT_REASON_UNKNOWN:
        break;
    }
    return make_failure(RUN_ENDING_CRASH, report->time_ns, progress, is_recovering);
}

static bool was_stopped_on_request(const struct exited_record *exited)
{
    return exited->kill_reason == KILL_REASON_STOP || exited->signal_number == SIGTERM ||
           exited->signal_number == SIGINT;
}

/* Returns true if the exit status shows that the program never got as far as using the device. */
static bool has_invalid_command_line(const struct exited_record *exited)
{
    return exited->progress.step_count == 0 && exited->signal_number == 0 &&
           (exited->exit_status == EXIT_STATUS_COMMAND_NOT_FOUND || exited->exit_status == EXIT_STATUS_USAGE_ERROR);
}

struct run_result run_result_classify_exit(const struct exited_record *exited, int64_t exit_ns, bool is_recovering)
{
    const struct progress *progress = &exited->progress;
    /* The exit report takes precedence, because after a device error the exit itself often hangs or crashes. */
    if (exited->has_exit_report)
        return run_result_classify_report(&exited->exit_report, progress, is_recovering);

    if (exited->kill_reason == KILL_REASON_HANG) {
        /* The limit keeps a corrupted interval from overflowing the estimate. */
        int64_t stall_ns = estimate_stall_time_ns(progress, MIN(exited->report_interval_ns, CLOCK_MAX_MONOTONIC_NS));
        return make_failure(RUN_ENDING_HANG, stall_ns, progress, is_recovering);
    }
    if (exited->kill_reason == KILL_REASON_LOAD_TIMEOUT)
        return make_failure(RUN_ENDING_LOAD_TIMEOUT, exit_ns, progress, is_recovering);
    if (was_stopped_on_request(exited))
        return make_intended_end(RUN_ENDING_STOPPED, progress->last_step_ns ? progress->last_step_ns : exit_ns,
                                 progress);
    if (has_invalid_command_line(exited))
        return make_failure(RUN_ENDING_REJECTED, exit_ns, progress, is_recovering);
    return make_failure(RUN_ENDING_CRASH, exit_ns, progress, is_recovering);
}

struct run_result run_result_presume_failure(enum run_ending cause, const struct progress *progress,
                                             int64_t report_interval_ns, bool is_recovering)
{
    assert(cause == RUN_ENDING_BOARD_LOST || cause == RUN_ENDING_LINK_OUTAGE || cause == RUN_ENDING_UNKILLABLE);
    int64_t stall_ns = estimate_stall_time_ns(progress, report_interval_ns);
    struct run_result result = make_failure(cause, stall_ns, progress, is_recovering);
    result.is_presumed = true;
    if (cause == RUN_ENDING_LINK_OUTAGE)
        result.exclusion_reason = EXCLUSION_REASON_HARNESS;
    return result;
}
