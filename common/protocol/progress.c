#include "common/protocol/progress.h"

#include "common/base/clock.h"

#include <stddef.h>
#include <string.h>
#include <sys/param.h>

/* Every field before `operation` is an int64_t. */
static constexpr size_t INTEGER_FIELD_COUNT = offsetof(struct progress, operation) / sizeof(int64_t);
static_assert(INTEGER_FIELD_COUNT == 8, "the wire format has eight integers");

json_t *progress_format_json(const struct progress *progress)
{
    int64_t fields[INTEGER_FIELD_COUNT];
    memcpy(fields, progress, sizeof fields);
    json_t *array = json_array();
    for (size_t i = 0; i < INTEGER_FIELD_COUNT; i++)
        json_array_append_new(array, json_integer(fields[i]));
    json_array_append_new(array, json_from_text(progress->operation));
    return array;
}

struct progress progress_parse_json(const json_t *array)
{
    int64_t fields[INTEGER_FIELD_COUNT];
    for (size_t i = 0; i < INTEGER_FIELD_COUNT; i++)
        fields[i] = json_integer_value(json_array_get(array, i));
    struct progress progress = {};
    memcpy(&progress, fields, sizeof fields);
    const char *operation = json_string_value(json_array_get(array, INTEGER_FIELD_COUNT));
    snprintf(progress.operation, sizeof progress.operation, "%s", operation ? operation : "");
    return progress_is_plausible(&progress, CLOCK_MAX_MONOTONIC_NS) ? progress : (struct progress){};
}

static bool is_in_range(int64_t value, int64_t min, int64_t max)
{
    return value >= min && value <= max;
}

bool progress_is_plausible(const struct progress *progress, int64_t now_ns)
{
    /* A step takes at least a nanosecond, which bounds their number by the time since boot. */
    bool are_steps_plausible =
        is_in_range(progress->last_step_ns, 0, now_ns) && is_in_range(progress->start_ns, 0, progress->last_step_ns) &&
        is_in_range(progress->max_step_interval_ns, 0, progress->last_step_ns) &&
        is_in_range(progress->step_count, 0, now_ns) && is_in_range(progress->iteration_count, 0, progress->step_count);
    if (!are_steps_plausible)
        return false;
    if (progress->iteration_count == 0)
        return progress->busy_ns == 0 && progress->first_iteration_end_ns == 0 && progress->last_iteration_end_ns == 0;
    return is_in_range(progress->last_iteration_end_ns, progress->start_ns, progress->last_step_ns) &&
           is_in_range(progress->first_iteration_end_ns, progress->start_ns, progress->last_iteration_end_ns) &&
           is_in_range(progress->busy_ns, 0, progress->last_iteration_end_ns - progress->start_ns);
}

int64_t progress_get_hang_timeout_us(const struct progress *progress, int64_t min_timeout_us)
{
    return MAX(min_timeout_us, progress->max_step_interval_ns / 1000 * PROGRESS_HANG_TIMEOUT_FACTOR);
}
