#include "host/import/count_text.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/beam/timezone.h"

#include <string.h>

struct numbered_row {
    struct count_row row;
    size_t line_number;
};

/* The state of one call of count_text_parse. All rows are collected before any is converted, because the date order
 * depends on all of them. */
struct parser {
    struct count_cursor cursor; /* a copy, which is written back on success */
    const char *path;
    const struct count_options *options;
    struct count_batch *batch;
    struct numbered_row *rows;
    size_t row_count;
};

struct count_cursor count_text_make_cursor(const char *path)
{
    struct count_cursor cursor = {.line_number = 1};
    for (const char *start = basename(path); *start && !cursor.file_name_date.to_us; start++) {
        struct tm date = {};
        if (strspn(start, "0123456789") == 4 && strptime(start, "%Y-%m-%d", &date)) {
            int64_t midnight_us = timegm(&date) * SECOND_US;
            cursor.file_name_date = (struct time_span){midnight_us, midnight_us};
        }
    }
    return cursor;
}

/* Counts an invalid line, and keeps the location and `reason` of the first one for the summary. */
static void record_skipped_line(struct parser *parser, size_t line_number, const struct error *reason)
{
    struct count_batch *batch = parser->batch;
    if (batch->skipped_line_count++ == 0)
        error_set(&batch->first_skip_reason, "%s:%zu: %s", parser->path, line_number, reason->message);
}

/* Collects the valid rows, and returns the size of the terminated lines. An unterminated last line does not advance the
 * cursor, so it is parsed again when the file has grown. */
static size_t collect_rows(struct parser *parser, char *text)
{
    struct csv_reader reader = {};
    struct count_cursor *cursor = &parser->cursor;
    struct count_layout *layout = &cursor->layout;
    char *remaining = text;
    size_t consumed_size = 0;
    bool is_terminated;
    for (char *line; (line = csv_consume_line(&remaining, &is_terminated));) {
        bool may_be_incomplete = !is_terminated && parser->options->is_growing;
        if (may_be_incomplete && !layout->format)
            break; /* part of a line must not determine the format */

        struct count_row row = {};
        struct error reason;
        enum count_line_status status = count_row_parse(layout, &reader, line, parser->options->column, &row, &reason);
        if (status == COUNT_LINE_VALID && !(may_be_incomplete && row.uses_last_cell))
            *APPEND(parser->rows, parser->row_count) = (struct numbered_row){row, cursor->line_number};
        if (status == COUNT_LINE_INVALID && !may_be_incomplete) {
            bool is_header_at_fault = !layout->format && layout->header_error.message[0];
            record_skipped_line(parser, cursor->line_number, is_header_at_fault ? &layout->header_error : &reason);
        }
        if (is_terminated) {
            cursor->line_number++;
            consumed_size = remaining - text;
        }
    }
    csv_reader_close(&reader);
    return consumed_size;
}

/* Returns the first row whose date depends on the date order. There must be one. */
static const struct numbered_row *find_ambiguous_row(const struct parser *parser)
{
    const struct numbered_row *numbered = parser->rows;
    while (!timestamp_depends_on_date_order(&numbered->row.timestamp))
        numbered++;
    return numbered;
}

/* Sets the cursor's date order from the first of these that determines one: the option, an earlier part of the file,
 * the dates themselves, and the format's default. Fails only if some date depends on the order. */
static bool determine_date_order(struct parser *parser, struct error *err)
{
    struct count_cursor *cursor = &parser->cursor;
    if (parser->options->date_order != DATE_ORDER_UNKNOWN)
        cursor->date_order = parser->options->date_order;
    if (cursor->date_order != DATE_ORDER_UNKNOWN)
        return true;

    struct date_order_detector detector = {
        .expected_span = cursor->file_name_date.to_us ? cursor->file_name_date : parser->options->expected_span};
    for (size_t i = 0; i < parser->row_count; i++)
        date_order_detector_add(&detector, &parser->rows[i].row.timestamp);
    if (!detector.is_order_needed)
        return true;
    cursor->date_order = date_order_detector_get_result(&detector);
    if (cursor->date_order == DATE_ORDER_UNKNOWN)
        cursor->date_order = cursor->layout.format->default_date_order;
    if (cursor->date_order != DATE_ORDER_UNKNOWN)
        return true;

    const struct numbered_row *example = find_ambiguous_row(parser);
    const struct timestamp *date = &example->row.timestamp;
    return fail(err,
                "%s:%zu: the date %02d/%02d/%d could be day first or month first; pass --dates day-first or --dates "
                "month-first (in the campaign file, beam.dates)",
                parser->path, example->line_number, date->day, date->month, date->year);
}

static bool check_timezone_is_known(const struct parser *parser, struct error *err)
{
    if (parser->options->has_timezone)
        return true;
    for (size_t i = 0; i < parser->row_count; i++)
        if (!parser->rows[i].row.timestamp.has_utc_offset)
            return fail(err, "%s:%zu: the timestamp has no time zone; pass --timezone, such as Europe/London",
                        parser->path, parser->rows[i].line_number);
    return true;
}

/* Returns the kind that the format or the value column's heading states, or READINGS_UNKNOWN. */
static enum reading_kind get_stated_kind(const struct count_layout *layout)
{
    const char *heading = layout->header.value_heading;
    if (layout->format->kind != READINGS_UNKNOWN)
        return layout->format->kind;
    if (csv_heading_has_keyword(heading, "flux|cm"))
        return READINGS_FLUX;
    if (csv_heading_has_keyword(heading, "cps|hz|/s|/sec*|per s|per sec*|per_s|per_sec*"))
        return READINGS_RATE;
    return READINGS_UNKNOWN;
}

/* Tests whether the heading names a quantity or a scale other than counts, counts per second and n/cm2/s. */
static bool has_unsupported_unit(const char *heading)
{
    bool is_scaled = csv_heading_has_keyword(heading, "h|hr|hour*|m|khz|mhz|kcps|1e*|x1*|10^*|thousand*|million*");
    bool is_other_quantity = csv_heading_has_keyword(heading, "fluence|current|ua|uah|ma|na|dose|temp*");
    bool is_flux_per_minute =
        csv_heading_has_keyword(heading, "flux") && csv_heading_has_keyword(heading, "min|minute*");
    bool is_fluence = csv_heading_has_keyword(heading, "cm") && !csv_heading_has_keyword(heading, "flux|s|sec|second*");
    return is_scaled || is_other_quantity || is_flux_per_minute || is_fluence;
}

/* Checks that the file's unit can be used, and copies its kind and format to the batch. */
static bool apply_layout_to_batch(struct parser *parser, struct error *err)
{
    const struct count_layout *layout = &parser->cursor.layout;
    const char *heading = layout->header.value_heading;
    struct count_batch *batch = parser->batch;
    enum reading_kind kind = get_stated_kind(layout);
    if (parser->options->kind == READINGS_UNKNOWN && has_unsupported_unit(heading))
        return fail(err,
                    "%s: the column '%s' must be converted to counts, counts per second or n/cm2/s; if it already has "
                    "one of those units, pass --values total, interval, rate or flux",
                    parser->path, heading);
    if (batch->readings.count > 0 && (kind == READINGS_FLUX) != (batch->kind == READINGS_FLUX))
        return fail(err, "%s: this file holds %s, but an earlier file holds %s; import only one kind", parser->path,
                    kind == READINGS_FLUX ? "flux" : "counts", kind == READINGS_FLUX ? "counts" : "flux");

    if (kind != READINGS_UNKNOWN)
        batch->kind = kind;
    snprintf(batch->value_heading, sizeof batch->value_heading, "%s", heading);
    if (layout->format == &count_format_with_header)
        snprintf(batch->format_name, sizeof batch->format_name, "the column '%s'", heading);
    else
        snprintf(batch->format_name, sizeof batch->format_name, "%s", layout->format->name);
    return true;
}

static bool is_same_minute(const struct timestamp *a, const struct timestamp *b)
{
    return a->minute == b->minute && a->hour == b->hour && a->day == b->day && a->month == b->month &&
           a->year == b->year && a->has_utc_offset == b->has_utc_offset && a->utc_offset_s == b->utc_offset_s &&
           a->has_ambiguous_order == b->has_ambiguous_order;
}

static void record_nonexistent_time(struct parser *parser, const struct numbered_row *numbered)
{
    const struct timestamp *time = &numbered->row.timestamp;
    bool is_swapped = time->has_ambiguous_order && parser->cursor.date_order == DATE_ORDER_MONTH_FIRST;
    struct error reason;
    error_set(&reason,
              "the time %04d-%02d-%02d %02d:%02d (year-month-day) does not exist in the selected time zone; check "
              "--dates and --timezone",
              time->year, is_swapped ? time->day : time->month, is_swapped ? time->month : time->day, time->hour,
              time->minute);
    record_skipped_line(parser, numbered->line_number, &reason);
}

/* Converts the rows' times to UTC, and appends the readings to the batch. The slow time zone lookup runs only when the
 * minute changes. */
static void append_readings(struct parser *parser)
{
    struct count_cursor *cursor = &parser->cursor;
    struct readings *readings = &parser->batch->readings;
    int64_t minute_starts_us[2];
    int match_count = 0;
    for (size_t i = 0; i < parser->row_count; i++) {
        const struct count_row *row = &parser->rows[i].row;
        if (i == 0 || !is_same_minute(&row->timestamp, &parser->rows[i - 1].row.timestamp))
            match_count = timezone_find_utc_times(&row->timestamp, cursor->date_order, minute_starts_us);
        if (match_count == 0) {
            record_nonexistent_time(parser, &parser->rows[i]);
            continue;
        }
        /* When daylight saving time ends, an hour repeats. A time that would be more than a minute before the previous
         * row's belongs to the second occurrence. */
        int64_t time_us = minute_starts_us[0] + row->timestamp.minute_offset_us;
        if (match_count == 2 && time_us < cursor->last_time_us - MINUTE_US)
            time_us = minute_starts_us[1] + row->timestamp.minute_offset_us;
        cursor->last_time_us = time_us;
        *APPEND(readings->items, readings->count) = (struct reading){time_us, row->value};
    }
}

static bool is_rate_heading(const char *heading)
{
    return csv_heading_has_keyword(heading, "rate|cpm|min|minute*");
}

/* Infers the kind of sorted readings from how their values change, or returns READINGS_UNKNOWN. A cumulative counter
 * rarely falls, and then to near zero. Counts per interval fall about as often as they rise. Some facilities log those
 * once a minute, so a log with that spacing needs more evidence to be a counter. With `needs_certainty`, a few changes
 * are not enough; a live log can wait for more. */
static enum reading_kind infer_kind_from_values(const struct readings *readings, const char *heading,
                                                bool needs_certainty)
{
    constexpr size_t MIN_CHANGES_FOR_CERTAINTY = 12;
    constexpr size_t MIN_SIGNIFICANT_CHANGES = 5;
    struct readings_trend trend = readings_compute_trend(readings);
    bool is_per_minute = trend.is_minute_aligned && readings_get_median_spacing_us(readings) == MINUTE_US;
    if (is_rate_heading(heading)) {
        /* Counts per minute, logged every minute, are the counts of each interval. */
        bool is_interval = is_per_minute && csv_heading_has_keyword(heading, "cpm|min|minute*");
        return is_interval ? READINGS_INTERVAL : READINGS_UNKNOWN;
    }
    if (needs_certainty && trend.rise_count + trend.fall_count < MIN_CHANGES_FOR_CERTAINTY)
        return READINGS_UNKNOWN;

    bool is_total_heading = csv_heading_has_keyword(heading, "total*|cum*|integ*|counter");
    bool is_interval_likely = is_per_minute && !is_total_heading;
    bool mostly_rises = trend.rise_count > 3 * trend.fall_count && trend.rise_count > 20 * trend.dip_count;
    if (mostly_rises && (!is_interval_likely || trend.rise_count >= MIN_SIGNIFICANT_CHANGES))
        return READINGS_TOTAL;
    bool often_falls = trend.rise_count <= 2 * trend.fall_count;
    if (often_falls && (is_interval_likely || trend.fall_count >= MIN_SIGNIFICANT_CHANGES))
        return READINGS_INTERVAL;
    return is_total_heading && trend.fall_count == 0 ? READINGS_TOTAL : READINGS_UNKNOWN;
}

/* Fails if this file's readings, which start at `first_index` of the batch, are certainly of a different kind than an
 * earlier file's. The values of a file whose rows are out of order prove nothing. */
static bool check_kind_matches_batch(struct parser *parser, size_t first_index, struct error *err)
{
    struct count_batch *batch = parser->batch;
    const struct count_layout *layout = &parser->cursor.layout;
    if (batch->readings.count == first_index)
        return true;
    const struct readings file_readings = {batch->readings.items + first_index, batch->readings.count - first_index};
    enum reading_kind kind = get_stated_kind(layout);
    if (kind == READINGS_UNKNOWN && readings_are_sorted(&file_readings))
        kind = infer_kind_from_values(&file_readings, layout->header.value_heading, true);
    if (kind == READINGS_UNKNOWN)
        return true;

    bool is_mismatch = batch->detected_kind != READINGS_UNKNOWN && kind != batch->detected_kind;
    if (is_mismatch && parser->options->kind == READINGS_UNKNOWN)
        return fail(err,
                    "%s: this file's values are of the kind '%s', but an earlier file's are '%s'; import only one kind",
                    parser->path, reading_kind_names[kind], reading_kind_names[batch->detected_kind]);
    batch->detected_kind = kind;
    return true;
}

static bool convert_rows(struct parser *parser, struct error *err)
{
    if (!determine_date_order(parser, err) || !check_timezone_is_known(parser, err) ||
        !apply_layout_to_batch(parser, err))
        return false;
    size_t previous_count = parser->batch->readings.count;
    append_readings(parser);
    if (check_kind_matches_batch(parser, previous_count, err))
        return true;
    parser->batch->readings.count = previous_count;
    return false;
}

bool count_text_parse(struct count_cursor *cursor, const char *path, char *text, const struct count_options *options,
                      struct count_batch *batch, size_t *consumed_size, struct error *err)
{
    struct parser parser = {.cursor = *cursor, .path = path, .options = options, .batch = batch};
    *consumed_size = collect_rows(&parser, text);
    bool ok = parser.row_count == 0 || convert_rows(&parser, err);
    if (ok)
        *cursor = parser.cursor;
    free(parser.rows);
    return ok;
}

/* Returns the kind from the first of these that determines one: the option, the format or heading, the values, and the
 * earlier readings. A live log keeps its earlier kind, because each poll has too few values to infer it from. */
static enum reading_kind select_batch_kind(const struct count_batch *batch, const struct count_options *options,
                                           enum reading_kind previous_kind)
{
    if (options->kind != READINGS_UNKNOWN)
        return options->kind;
    if (batch->kind != READINGS_UNKNOWN)
        return batch->kind;
    if (options->is_growing && previous_kind != READINGS_UNKNOWN)
        return previous_kind;
    enum reading_kind kind = infer_kind_from_values(&batch->readings, batch->value_heading, options->is_growing);
    return kind == READINGS_UNKNOWN && !is_rate_heading(batch->value_heading) ? previous_kind : kind;
}

bool count_batch_finalize(struct count_batch *batch, const struct count_options *options,
                          enum reading_kind previous_kind, struct error *err)
{
    /* A few conflicts are normal, from rows that were truncated in one copy of a log. */
    constexpr size_t TOLERATED_CONFLICT_COUNT = 2;
    constexpr size_t MIN_SUSPICIOUS_FALL_COUNT = 10;
    batch->conflict_count += readings_sort(&batch->readings, &batch->conflict_example);
    if (batch->conflict_count > TOLERATED_CONFLICT_COUNT && batch->conflict_count > batch->readings.count / 100)
        return fail(
            err,
            "the count log is rejected, because %zu rows repeat a timestamp with a different value (for example, "
            "%s has both %.15g and %.15g); check that a spreadsheet has not removed the seconds, and that all "
            "logs are from the same counter",
            batch->conflict_count, clock_format_utc(batch->conflict_example.time_us).text,
            batch->conflict_example.removed_value, batch->conflict_example.kept_value);

    batch->kind = select_batch_kind(batch, options, previous_kind);
    if (batch->kind == READINGS_UNKNOWN)
        return fail(err, "cannot determine whether the values are a running total or the counts in each interval; give "
                         "--values total, interval, rate or flux (in the campaign file, beam.values)");
    if (batch->kind != READINGS_TOTAL)
        return true;
    struct readings_trend trend = readings_compute_trend(&batch->readings);
    if (trend.fall_count >= MIN_SUSPICIOUS_FALL_COUNT && trend.fall_count > trend.rise_count / 3)
        return fail(
            err,
            "the values fall %zu times and rise %zu times, so they are not a running total; pass --values "
            "interval if they are the counts in each interval, or check that all logs are from the same counter",
            trend.fall_count, trend.rise_count);
    return true;
}
