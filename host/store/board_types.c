#include "host/store/board_types.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>

static const char *const board_state_names[] = {
    [BOARD_STATE_UNKNOWN] = "unknown",        [BOARD_STATE_RUNNING] = "running",
    [BOARD_STATE_LOADING] = "loading",        [BOARD_STATE_RESTARTING] = "restarting",
    [BOARD_STATE_SWITCHING] = "switching",    [BOARD_STATE_BOOTING] = "booting",
    [BOARD_STATE_SILENT] = "silent",          [BOARD_STATE_LOST] = "lost",
    [BOARD_STATE_ABSENT] = "absent",          [BOARD_STATE_UNKILLABLE] = "stuck",
    [BOARD_STATE_BACKOFF] = "resting",        [BOARD_STATE_MISCONFIGURED] = "misconfigured",
    [BOARD_STATE_PAUSED] = "paused",          [BOARD_STATE_OFF] = "off",
    [BOARD_STATE_RETIRED] = "retired",        [BOARD_STATE_CONNECTED] = "connected",
    [BOARD_STATE_UNSUPERVISED] = "unwatched", [BOARD_STATE_STOPPED] = "stopped",
};

static const char *const power_action_names[] = {
    [POWER_ACTION_NONE] = nullptr,
    [POWER_ACTION_ON] = "on",
    [POWER_ACTION_OFF] = "off",
    [POWER_ACTION_CYCLE] = "cycle",
};

static const char *const slice_metric_names[] = {
    [SLICE_METRIC_NONE] = nullptr,
    [SLICE_METRIC_TIME] = "time",
    [SLICE_METRIC_FLUENCE] = "fluence",
    [SLICE_METRIC_EVENTS] = "events",
};

/* Returns the index of `name` in `names`, or 0 if it is not there. Each enum above has its fallback value at 0. */
static size_t find_name_index(const char *name, const char *const *names, size_t name_count)
{
    for (size_t i = 0; i < name_count; i++)
        if (text_equals(name, names[i]))
            return i;
    return 0;
}

const char *board_state_get_name(enum board_state state)
{
    assert(state < COUNT_OF(board_state_names));
    return board_state_names[state];
}

enum board_state board_state_parse(const char *name)
{
    return (enum board_state)find_name_index(name, board_state_names, COUNT_OF(board_state_names));
}

const char *power_action_get_name(enum power_action action)
{
    assert(action < COUNT_OF(power_action_names));
    return power_action_names[action];
}

enum power_action power_action_parse(const char *name)
{
    return (enum power_action)find_name_index(name, power_action_names, COUNT_OF(power_action_names));
}

const char *slice_metric_get_name(enum slice_metric metric)
{
    assert(metric < COUNT_OF(slice_metric_names));
    return slice_metric_names[metric];
}

enum slice_metric slice_metric_parse(const char *name)
{
    return (enum slice_metric)find_name_index(name, slice_metric_names, COUNT_OF(slice_metric_names));
}
