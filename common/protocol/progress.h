/* The wire format of a run's progress, its validation, and the hang timeout that follows from it. */
#pragma once

#include "common/base/json.h"
#include "common/protocol/progress_state.h"

/* A run is hung after this many times its longest step interval without a step. */
constexpr int64_t PROGRESS_HANG_TIMEOUT_FACTOR = 5;

/* Returns a new array of the fields in order, which is shorter than an object in ten heartbeats a second. */
[[nodiscard]] json_t *progress_format_json(const struct progress *progress);
/* Parses such an array. nullptr or implausible values give zeroed progress, that of a run which has not begun. */
struct progress progress_parse_json(const json_t *array);
/* Returns false if the fields contradict each other or lie after `now_ns`, as they may after a bit flip. */
bool progress_is_plausible(const struct progress *progress, int64_t now_ns);

/* Returns how long the run may make no step before it counts as hung, which is at least `min_timeout_us`. */
int64_t progress_get_hang_timeout_us(const struct progress *progress, int64_t min_timeout_us);
