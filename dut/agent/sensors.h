/* Reports the state of the board's GPUs independently of the workload: the Xid errors in the kernel log, and NVML's
 * readings. */
#pragma once

#include "common/process/subprocess.h"
#include "common/protocol/records.h"

/* The owner sets the first four fields and zeroes the others. */
struct sensors {
    uv_loop_t *loop;
    const char *dut_program; /* The path of beamrig-dut. Borrowed. */
    /* Receives each Xid and telemetry record, which is valid only during the call. */
    void (*on_record)(void *owner, const struct record *record);
    void *owner;

    int kernel_log_fd;        /* -1 if the log cannot be read. */
    struct subprocess *probe; /* The `beamrig-dut telemetry` that is running, or nullptr. */
    int ticks_until_probe;
    bool is_nvml_missing;
};

/* Opens the kernel log at its end, so that earlier errors are not reported. A failure is only logged. */
void sensors_open(struct sensors *sensors, const char *kernel_log_path);
void sensors_close(struct sensors *sensors);

/* Reads the kernel log, and probes NVML on every hundredth call. */
void sensors_tick(struct sensors *sensors);
/* Reads the kernel log now, and makes the next tick probe NVML. */
void sensors_read_now(struct sensors *sensors);
