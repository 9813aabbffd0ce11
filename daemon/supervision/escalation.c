#include "daemon/supervision/escalation.h"

#include "common/base/clock.h"

#include <assert.h>
#include <sys/param.h>

/* More than one, because a neutron can also hit the restart itself. */
static constexpr int MAX_RESTART_COUNT = 2;
/* The backoff delay doubles up to this multiple of its initial value. */
static constexpr int MAX_BACKOFF_FACTOR = 30;

static enum recovery_level get_max_level(bool can_reboot, bool can_power_cycle)
{
    if (can_power_cycle)
        return RECOVERY_LEVEL_POWER_CYCLE;
    return can_reboot ? RECOVERY_LEVEL_REBOOT : RECOVERY_LEVEL_RESTART;
}

/* Returns the delay before a retry of `level`. It doubles with each of the `backoff_count` earlier delays. */
static int64_t compute_backoff_us(enum recovery_level level, int backoff_count)
{
    /* A restart is harmless, so it is retried sooner than a reboot or a power cycle, which wear the board. */
    int64_t initial_us = level == RECOVERY_LEVEL_RESTART ? SECOND_US : MINUTE_US;
    int factor = 1 << MIN(backoff_count, 5);
    return initial_us * MIN(factor, MAX_BACKOFF_FACTOR);
}

struct escalation_step escalation_select_next_step(struct escalation *escalation, enum recovery_level min_level,
                                                   bool can_reboot, bool can_power_cycle)
{
    assert(min_level != RECOVERY_LEVEL_NONE);
    enum recovery_level max_level = get_max_level(can_reboot, can_power_cycle);

    /* An int, because it exceeds the highest level once that has been tried. */
    bool has_restart_left =
        escalation->level == RECOVERY_LEVEL_RESTART && escalation->restart_count < MAX_RESTART_COUNT;
    int next_level = has_restart_left ? RECOVERY_LEVEL_RESTART : escalation->level + 1;
    int min_available_level = MIN(min_level, max_level);
    next_level = MAX(next_level, min_available_level);
    if (next_level == RECOVERY_LEVEL_REBOOT && !can_reboot)
        next_level = RECOVERY_LEVEL_POWER_CYCLE;

    struct escalation_step step = {.level = max_level};
    bool is_exhausted = next_level > max_level || escalation->backoff_count > 0;
    if (is_exhausted) {
        step.backoff_us = compute_backoff_us(max_level, escalation->backoff_count);
        escalation->backoff_count++;
    } else {
        step.level = (enum recovery_level)next_level;
    }

    if (step.level == RECOVERY_LEVEL_RESTART)
        escalation->restart_count++;
    escalation->level = step.level;
    return step;
}
