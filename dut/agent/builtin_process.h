/* Runs the built-in workload, `beamrig-dut run`, which sends its records as frames on a pipe. */
#pragma once

#include "dut/agent/workload_process.h"

/* Starts `argv`, whose first element is the path of the program. `command` is only echoed in the `started` record. If
 * the program cannot be started, this emits the `started` and `exited` records, and returns nullptr. */
struct workload_process *builtin_process_start(uv_loop_t *loop, const struct start_command *command,
                                               const char *const *argv, workload_process_callback *on_record,
                                               void *owner);
