#include "host/beam/timezone.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

static bool is_tzif_file(const char *path)
{
    struct file_map file;
    if (!file_map_open(&file, path, &(struct error){}))
        return false;
    bool has_magic = file.size > 4 && memcmp(file.bytes, "TZif", 4) == 0;
    file_map_close(&file);
    return has_magic;
}

static void set_tz_variable(const char *value)
{
    setenv("TZ", value, true);
    tzset();
}

bool timezone_select(const char *name, struct error *err)
{
    if (strcasecmp(name, "UTC") == 0) {
        set_tz_variable("UTC0");
        return true;
    }
    /* The C library silently treats an unknown zone as UTC, so the file is checked first. "localtime" is rejected
     * because it differs between machines. */
    char *directory = path_resolve_from_program(BEAMRIG_ZONEINFO);
    char *path = text_format("%s/%s", directory, name);
    bool is_known = is_tzif_file(path) && !text_equals(name, "localtime");
    if (is_known)
        set_tz_variable(path);
    free(path);
    free(directory);
    return is_known || fail(err, "unknown time zone '%s': expected an IANA name such as Europe/London, or UTC", name);
}

static long get_utc_offset_s(time_t unix_time)
{
    struct tm local;
    return localtime_r(&unix_time, &local)->tm_gmtoff;
}

int timezone_find_utc_times(const struct timestamp *timestamp, enum date_order order, int64_t utc_us[2])
{
    constexpr time_t DAY_S = 86400;
    time_t local_s;
    if (!timestamp_get_minute_start(timestamp, order, &local_s))
        return 0;
    if (timestamp->has_utc_offset) {
        utc_us[0] = (local_s - timestamp->utc_offset_s) * SECOND_US;
        return 1;
    }
    /* The offset is that of the day before or that of the day after. A candidate is valid if the zone really has that
     * offset at the UTC time that results. */
    const long candidate_offsets_s[2] = {get_utc_offset_s(local_s - DAY_S), get_utc_offset_s(local_s + DAY_S)};
    int candidate_count = candidate_offsets_s[0] == candidate_offsets_s[1] ? 1 : 2;
    int match_count = 0;
    for (int i = 0; i < candidate_count; i++) {
        time_t utc_s = local_s - candidate_offsets_s[i];
        if (get_utc_offset_s(utc_s) == candidate_offsets_s[i])
            utc_us[match_count++] = utc_s * SECOND_US;
    }
    return match_count;
}

bool timezone_convert_to_utc(const struct timestamp *timestamp, enum date_order order, const char *text,
                             bool has_timezone, int64_t *utc_us, struct error *err)
{
    if (!timestamp_get_minute_start(timestamp, order, &(time_t){}))
        return fail(err, "invalid timestamp '%s': no such date exists in the years 1971 to 2199", text);
    if (!timestamp->has_utc_offset && !has_timezone)
        return fail(err,
                    "timestamp '%s' has no time zone; append Z or a UTC offset such as +01:00, or pass --timezone (in "
                    "the campaign file, beam.timezone)",
                    text);
    int64_t minute_starts_us[2];
    int match_count = timezone_find_utc_times(timestamp, order, minute_starts_us);
    if (match_count != 1)
        return fail(err, "local time '%s' %s because the clocks changed; append its UTC offset, such as +01:00", text,
                    match_count == 0 ? "does not exist" : "occurs twice");
    *utc_us = minute_starts_us[0] + timestamp->minute_offset_us;
    return true;
}

bool timezone_parse_time(const char *text, bool has_timezone, int64_t *utc_us, struct error *err)
{
    struct timestamp timestamp;
    if (!timestamp_parse(text, &timestamp) || timestamp.has_ambiguous_order || !timestamp.has_time)
        return fail(err,
                    "invalid timestamp '%s': expected an unambiguous date and a time, such as 2023-12-07 10:36 or "
                    "2023-12-07T10:36:00Z",
                    text);
    return timezone_convert_to_utc(&timestamp, DATE_ORDER_UNKNOWN, text, has_timezone, utc_us, err);
}

bool timezone_parse_span(const char *from, const char *to, const char *timezone_name, struct time_span *span,
                         struct error *err)
{
    bool has_timezone = timezone_name != nullptr;
    if (has_timezone && !timezone_select(timezone_name, err))
        return false;
    if (from && !timezone_parse_time(from, has_timezone, &span->from_us, err))
        return false;
    if (to && !timezone_parse_time(to, has_timezone, &span->to_us, err))
        return false;
    if (span->from_us >= span->to_us)
        return fail(err, "--from must come before --to, but they are %s and %s", clock_format_utc(span->from_us).text,
                    clock_format_utc(span->to_us).text);
    return true;
}
