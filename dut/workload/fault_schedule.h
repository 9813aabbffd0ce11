/* Injects faults into the built-in workload at listed times, for simulated campaigns: real bit flips, crashes and hangs
 * in this process. Their effects are appended to a ground-truth file, which neither the agent nor the daemon reads, so
 * that a campaign's results can be checked against it.
 *
 * The schedule has lines `TIME_NS weight|activation|crash|hang POSITION BIT`, in order of the monotonic clock. The
 * ground truth has lines `EVENT TIME_NS PID ITERATION`, where EVENT is `struck` for an iteration with a bit flip,
 * `tolerable` or `critical` for a wrong output, `crash` or `hang`. */
#pragma once

#include "dut/client/iteration_timer.h"
#include "dut/workload/output_checker.h"

#include <stdio.h>

enum scheduled_fault_kind : uint8_t {
    SCHEDULED_FAULT_ACTIVATION,
    SCHEDULED_FAULT_WEIGHT,
    SCHEDULED_FAULT_CRASH,
    SCHEDULED_FAULT_HANG,
};

struct scheduled_fault {
    int64_t time_ns; /* INT64_MAX after the last line. */
    enum scheduled_fault_kind kind;
    double position; /* From 0 to 1: selects an element among all weights, or of the current operation's result. */
    int bit_index;
};

/* A zeroed schedule is not in use, and may be closed. */
struct fault_schedule {
    FILE *schedule_file, *truth_file;
    struct scheduled_fault next_fault;
};

/* Opens the schedule at `path`, and the ground truth at `path`.truth. The caller calls fault_schedule_close, also after
 * a failure. */
[[nodiscard]] bool fault_schedule_open(struct fault_schedule *schedule, const char *path, struct error *err);
void fault_schedule_close(struct fault_schedule *schedule);

/* Replaces engine_run_inference: runs one inference an operation at a time, injects the faults that become due, and
 * leaves the output in `checker`. It does not return from a crash or a hang. */
[[nodiscard]] bool fault_schedule_run_inference(struct fault_schedule *schedule, struct output_checker *checker,
                                                struct iteration_timer *timer, int batch_index, struct error *err);
