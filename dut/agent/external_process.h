/* Runs an external program through the shell, and converts its reports to records. */
#pragma once

#include "dut/agent/workload_process.h"

/* Starts `command->shell_command`. `log_port` is where libLogHelper's datagrams arrive. If `rejection` is not nullptr,
 * nothing is started and the run fails with that message. After any failure, this has emitted the `started` and
 * `exited` records, and returns nullptr. */
struct workload_process *external_process_start(uv_loop_t *loop, const struct start_command *command, int log_port,
                                                const char *rejection, workload_process_callback *on_record,
                                                void *owner);
