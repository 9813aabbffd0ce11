/* Treats the input as a count log, and parses it both at once and in two parts, as a growing log arrives. Both must
 * give the same readings, and their curve must never decrease. The first byte selects the options, and the second
 * selects where the log is split. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/beam/curve.h"
#include "host/beam/timezone.h"
#include "host/import/count_text.h"

#include <math.h>
#include <string.h>

/* Parses a copy of the first `size` bytes of `text`. */
static bool parse_part(struct count_cursor *cursor, const char *text, size_t size, const struct count_options *options,
                       struct count_batch *batch, size_t *consumed_size)
{
    char *part = text_format("%.*s", (int)size, text);
    bool ok = count_text_parse(cursor, "log", part, options, batch, consumed_size, &(struct error){});
    free(part);
    return ok;
}

static void check_curve_is_monotonic(const struct count_batch *batch)
{
    struct curve curve = curve_build(&batch->readings, batch->kind);
    for (size_t i = 1; i < curve.point_count; i++) {
        const struct curve_point *previous = &curve.points[i - 1], *point = &curve.points[i];
        if (point->time_us <= previous->time_us || !(point->cumulative.counts >= previous->cumulative.counts) ||
            !isfinite(point->cumulative.counts))
            abort();
    }
    curve_free(&curve);
}

static bool are_readings_equal(const struct readings *a, const struct readings *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i].time_us != b->items[i].time_us || a->items[i].value != b->items[i].value)
            return false;
    return true;
}

/* Splits `text` after the first newline at or after `split_offset`, so that no line is divided. */
static void check_split_gives_same_readings(const char *text, size_t split_offset, const struct count_options *options,
                                            const struct readings *expected)
{
    const char *newline = strchr(text + split_offset, '\n');
    if (!newline)
        return;
    struct count_cursor cursor = count_text_make_cursor("log");
    struct count_batch batch = {};
    size_t consumed_size;
    bool ok = parse_part(&cursor, text, newline + 1 - text, options, &batch, &consumed_size) &&
              parse_part(&cursor, text + consumed_size, strlen(text + consumed_size), options, &batch, &consumed_size);
    if (ok && !are_readings_equal(&batch.readings, expected))
        abort();
    free(batch.readings.items);
}

static struct count_options decode_options(uint8_t selector)
{
    static const char *const columns[] = {nullptr, nullptr, "5", "count"};
    return (struct count_options){
        .column = columns[selector % 4],
        .kind = selector / 4 % 5,
        .date_order = selector / 20 % 3,
        .has_timezone = true,
    };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool is_initialized;
    if (!is_initialized && !timezone_select("Europe/London", &(struct error){}))
        abort();
    is_initialized = true;
    if (size < 2)
        return 0;

    const struct count_options options = decode_options(data[0]);
    char *text = text_format("%.*s", (int)size - 2, (const char *)data + 2);
    struct count_cursor cursor = count_text_make_cursor("log");
    struct count_batch batch = {};
    size_t consumed_size;
    if (parse_part(&cursor, text, strlen(text), &options, &batch, &consumed_size)) {
        /* An inferred date order may differ between a part and the whole. */
        if (options.date_order != DATE_ORDER_UNKNOWN)
            check_split_gives_same_readings(text, strlen(text) * data[1] / 256, &options, &batch.readings);
        if (count_batch_finalize(&batch, &options, READINGS_UNKNOWN, &(struct error){})) {
            check_curve_is_monotonic(&batch);
            readings_detect_clock_rate_hz(&batch.readings); /* for the sanitizers */
        }
    }
    free(batch.readings.items);
    free(text);
    return 0;
}
