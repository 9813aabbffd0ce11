#include "host/store/run_types.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>

static const char *const run_ending_names[] = {
    [RUN_ENDING_NONE] = nullptr,
    [RUN_ENDING_STOPPED] = "stopped",
    [RUN_ENDING_RESTART] = "restart",
    [RUN_ENDING_FINISHED] = "finished",
    [RUN_ENDING_ABORTED] = "aborted",
    [RUN_ENDING_POWER_CUT] = "power_cut",
    [RUN_ENDING_DEVICE_ERROR] = "device_error",
    [RUN_ENDING_CRASH] = "crash",
    [RUN_ENDING_HANG] = "hang",
    [RUN_ENDING_UNKILLABLE] = "unkillable",
    [RUN_ENDING_BOARD_LOST] = "board_lost",
    [RUN_ENDING_LINK_OUTAGE] = "link_outage",
    [RUN_ENDING_REJECTED] = "refused",
    [RUN_ENDING_LOAD_TIMEOUT] = "load_timeout",
    [RUN_ENDING_SILENCE] = "silence",
    [RUN_ENDING_UNKNOWN] = "unknown",
    nullptr, /* Terminates due_cause_names. */
};

/* The DUE causes are the last values of enum run_ending, so their names are the tail of the same table. */
const char *const *const due_cause_names = &run_ending_names[RUN_ENDING_DEVICE_ERROR];

static const char *const recovery_level_names[] = {
    [RECOVERY_LEVEL_NONE] = "itself",
    [RECOVERY_LEVEL_RESTART] = "restart",
    [RECOVERY_LEVEL_REBOOT] = "reboot",
    [RECOVERY_LEVEL_POWER_CYCLE] = "power_cycle",
};

const char *run_ending_get_name(enum run_ending ending)
{
    assert(ending <= RUN_ENDING_UNKNOWN);
    return run_ending_names[ending];
}

enum run_ending run_ending_parse(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(run_ending_names); i++)
        if (text_equals(name, run_ending_names[i]))
            return (enum run_ending)i;
    return name ? RUN_ENDING_UNKNOWN : RUN_ENDING_NONE;
}

const char *recovery_level_get_name(enum recovery_level level)
{
    assert(level < COUNT_OF(recovery_level_names));
    return recovery_level_names[level];
}

enum recovery_level recovery_level_parse(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(recovery_level_names); i++)
        if (text_equals(name, recovery_level_names[i]))
            return (enum recovery_level)i;
    return RECOVERY_LEVEL_NONE;
}
