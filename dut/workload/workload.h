/* The built-in workload's loop, which runs in the beam. Each iteration runs an inference and compares its output with
 * the golden one. After a mismatch it reports an SDC and scrubs the memory, so that one upset causes one event. It is
 * used from one thread. */
#pragma once

#include "dut/client/client.h"
#include "dut/workload/fault_schedule.h"
#include "dut/workload/output_checker.h"

struct workload_options {
    const char *bundle_path;
    const char *fault_schedule_path; /* nullptr unless faults are to be injected. */
    int64_t thread_count;            /* 0 selects one for each core. */
    int64_t first_batch;
    double scrub_period_s;
};

/* The consecutive wrong iterations that may all result from one upset. */
struct workload_streak {
    int length;
    int64_t first_iteration;
    uint64_t last_output_hash;
    json_t *last_flips; /* What the scrub after the latest of them found. */
};

/* It must not be moved once it is open, because its members point to each other. */
struct workload {
    struct client *client;         /* Borrowed. It receives the records. */
    struct iteration_timer *timer; /* Borrowed. It receives the progress. */
    struct bundle bundle;
    struct plan plan;
    struct engine engine;
    struct scrubber scrubber;
    struct output_checker checker;
    struct fault_schedule fault_schedule;

    int batch_index; /* Of the next iteration. */
    struct workload_streak streak;
    /* Consecutive iterations whose output was correct, although a checksum or a clamp indicated an error that no scrub
     * could find. */
    int false_alarm_count;
    bool has_matched_golden; /* At least one iteration was correct. */
    /* The caller sets this before the last iteration, so that no further inference is launched in advance. */
    bool is_stopping;
    int64_t scrub_period_ns, scrub_due_ns;

    int64_t sdc_count;
    int64_t checked_ns;    /* The total duration of the iterations, including their checks. */
    int64_t uncredited_ns; /* A kernel's compute time that has not been added to the busy time yet. */
};

/* Loads the bundle onto its device, sends the `ready` record, and scrubs what was loaded. The caller calls
 * workload_close, also after a failure. */
[[nodiscard]] bool workload_open(struct workload *workload, struct client *client, struct iteration_timer *timer,
                                 const struct workload_options *options, struct error *err);
void workload_close(struct workload *workload);

/* Runs and checks one batch. An SDC is not a failure; this fails on a device error, or on an error that persists after
 * a scrub, and the process must then exit. */
[[nodiscard]] bool workload_run_iteration(struct workload *workload, struct error *err);
/* Scrubs all memories, and sends a `repair` record with `trigger` if anything was restored. */
[[nodiscard]] bool workload_scrub(struct workload *workload, enum repair_trigger trigger, struct error *err);
