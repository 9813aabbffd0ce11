/* The progress counters of a run. The workload updates them, the agent relays them, and the daemon derives exposure and
 * detects hangs from them. This header needs only the C library, because libbeamrig includes it. */
#pragma once

#include <stdint.h>

/* A step is any sign of progress: the start or the end of an iteration, or an operation within one. Points in time are
 * on the board's monotonic clock, and are 0 until the event has happened. The wire format and the shared memory page
 * both depend on the order of the fields. */
struct progress {
    int64_t iteration_count; /* Iterations that have finished and been checked. */
    int64_t busy_ns;         /* The time spent in them, excluding those that only repeat an earlier upset. */
    int64_t step_count;
    int64_t max_step_interval_ns; /* The longest time from one step to the next. */
    int64_t start_ns;             /* The start of the first iteration. */
    int64_t first_iteration_end_ns;
    int64_t last_iteration_end_ns;
    int64_t last_step_ns;
    char operation[48]; /* The current one. On a GPU, the first that has not been seen to finish. */
};
