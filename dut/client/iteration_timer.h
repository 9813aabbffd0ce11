/* Times a workload's iterations, and publishes its progress to the agent. The built-in workload and libbeamrig both use
 * it, so it needs only the C library. It is used from one thread, and has nothing to free. */
#pragma once

#include "dut/client/channel.h"

/* It starts zeroed, except for `page`. */
struct iteration_timer {
    struct channel_page *page; /* Borrowed; nullptr without an agent. */
    struct progress progress;
    int64_t iteration_start_ns;
    int64_t pending_busy_ns; /* The time of the iterations that may be repeats, which is not in `busy_ns` yet. */
};

void iteration_timer_begin(struct iteration_timer *timer);
/* Counts a step within an iteration. The hang timeout follows from the longest interval between steps. */
void iteration_timer_step(struct iteration_timer *timer, const char *next_operation);
/* Counts the iteration. If `may_be_repeat`, its time is added to `busy_ns` only when a later iteration ends without
 * that flag: an iteration that repeats an earlier upset is not exposure. */
void iteration_timer_end(struct iteration_timer *timer, bool may_be_repeat);
