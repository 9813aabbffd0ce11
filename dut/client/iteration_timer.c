#include "dut/client/iteration_timer.h"

#include "common/base/clock.h"

#include <string.h>
#include <sys/param.h>

static void publish_step(struct iteration_timer *timer, int64_t now_ns, const char *operation)
{
    struct progress *progress = &timer->progress;
    strncpy(progress->operation, operation, sizeof progress->operation - 1);
    progress->step_count++;
    progress->max_step_interval_ns = MAX(progress->max_step_interval_ns, now_ns - progress->last_step_ns);
    progress->last_step_ns = now_ns;
    if (timer->page)
        channel_publish_progress(timer->page, progress);
}

void iteration_timer_begin(struct iteration_timer *timer)
{
    struct progress *progress = &timer->progress;
    timer->iteration_start_ns = clock_get_monotonic_ns();
    if (progress->start_ns == 0) {
        progress->start_ns = timer->iteration_start_ns;
        progress->last_step_ns = timer->iteration_start_ns;
    }
    publish_step(timer, timer->iteration_start_ns, "(start)");
}

void iteration_timer_step(struct iteration_timer *timer, const char *next_operation)
{
    publish_step(timer, clock_get_monotonic_ns(), next_operation);
}

void iteration_timer_end(struct iteration_timer *timer, bool may_be_repeat)
{
    struct progress *progress = &timer->progress;
    int64_t now_ns = clock_get_monotonic_ns();
    progress->iteration_count++;
    progress->last_iteration_end_ns = now_ns;
    if (progress->iteration_count == 1)
        progress->first_iteration_end_ns = now_ns;
    timer->pending_busy_ns += now_ns - timer->iteration_start_ns;
    if (!may_be_repeat) {
        progress->busy_ns += timer->pending_busy_ns;
        timer->pending_busy_ns = 0;
    }
    publish_step(timer, now_ns, "(between iterations)");
}
