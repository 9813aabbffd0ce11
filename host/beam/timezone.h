/* Converts local times to UTC. The time zone is never guessed: it is selected explicitly, and applies to the whole
 * process. After timezone_select, the other functions are thread-safe. */
#pragma once

#include "common/base/error.h"
#include "host/beam/timestamp.h"

/* Selects an IANA time zone such as Europe/London, or UTC. It sets the TZ environment variable, so call it before any
 * other thread starts. */
bool timezone_select(const char *name, struct error *err);

/* Finds the UTC times at which the timestamp's minute starts, earliest first, and returns how many there are. That is
 * normally 1. It is 2 in the hour that repeats when daylight saving time ends, and 0 in the hour that is skipped when
 * it begins, or if the date does not exist. */
int timezone_find_utc_times(const struct timestamp *timestamp, enum date_order order, int64_t utc_us[2]);

/* Converts a timestamp that denotes exactly one instant. `text` is its original spelling, for error messages. A
 * timestamp without a UTC offset is an error unless `has_timezone`, which says that the user chose the selected zone.
 */
bool timezone_convert_to_utc(const struct timestamp *timestamp, enum date_order order, const char *text,
                             bool has_timezone, int64_t *utc_us, struct error *err);

/* Parses and converts `text`, which must have a time of day and a date whose order is unambiguous. */
bool timezone_parse_time(const char *text, bool has_timezone, int64_t *utc_us, struct error *err);

/* Handles the options --from, --to and --timezone, each of which may be null. Selects `timezone_name`, and overwrites
 * the ends of `span` that are given. Fails if the resulting span is empty. */
bool timezone_parse_span(const char *from, const char *to, const char *timezone_name, struct time_span *span,
                         struct error *err);
