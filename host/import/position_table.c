/* Parsing takes two passes, because the decimal separator and the date order are inferred from the whole table. The
 * first pass finds the header and collects the cells as text, and the second converts them. */
#include "host/import/position_table.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/accounting/board_fluence.h"
#include "host/beam/timezone.h"
#include "host/import/csv_reader.h"

#include <math.h>
#include <string.h>

static constexpr size_t MAX_ROW_COUNT = 10000;

/* A heading denotes the first field that it matches, so "Distance attenuation" is an attenuation and not a distance.
 * The numeric fields come first. */
enum field : uint8_t {
    FIELD_ATTENUATION,
    FIELD_TRANSMISSION,
    FIELD_FACILITY_FACTOR,
    FIELD_DISTANCE,
    FIELD_START,
    FIELD_END,
    FIELD_BOARD,
    FIELD_NONE,
};
static constexpr int NUMERIC_FIELD_COUNT = FIELD_DISTANCE + 1;
static constexpr int FIELD_COUNT = FIELD_NONE;

static const struct {
    const char *name;     /* for messages */
    const char *keywords; /* for csv_heading_has_keyword */
    double min, max;      /* of a numeric field; a distance is in cm */
} field_definitions[FIELD_COUNT] = {
    [FIELD_ATTENUATION] = {"attenuation", "atten*|derat*|distance factor|distance_factor", 1e-6, 2},
    [FIELD_TRANSMISSION] = {"transmission", "transm*", 1e-6, 1},
    [FIELD_FACILITY_FACTOR] = {"facility factor", "facility*|conversion*|calibration*|wender", 1e-6, 1e15},
    [FIELD_DISTANCE] = {"distance", "dist*", -1e4, 1e4},
    [FIELD_START] = {.name = "start", .keywords = "start*|from|begin*"},
    [FIELD_END] = {.name = "end", .keywords = "end|to|until|stop|finish*"},
    [FIELD_BOARD] = {.name = "board", .keywords = "board*|dut|device|machine|host*|name"},
};

/* Where a field is in the table, and what its heading says about its values. */
struct field_column {
    int index;    /* zero-based, or -1 if the table lacks the field */
    double scale; /* converts a number without a unit to cm or to a fraction; NaN for an unsupported unit */
    bool is_utc;
};

struct text_row {
    size_t line_number;
    char *cells[FIELD_COUNT]; /* owned; empty if the value is absent */
};

struct parser {
    const char *path;
    const struct position_table_options *options;
    struct position_table *table;
    struct csv_reader reader;
    /* The header. `delimiter` is 0 until it has been found. */
    char delimiter;
    const char *header_line;
    int column_count;
    struct field_column columns[FIELD_COUNT];
    /* The result of the first pass. */
    struct text_row *rows;
    size_t row_count;
    char decimal_separator; /* 0 if no number proves one */
    struct date_order_detector date_order_detector;
};

/* Returns the centimetres per unit of length that `text` names: NaN for an imperial unit, or `fallback` for none. */
static double get_cm_per_unit(const char *text, double fallback)
{
    if (csv_heading_has_keyword(text, "mm|millimet*"))
        return 0.1;
    if (csv_heading_has_keyword(text, "cm|centimet*"))
        return 1;
    if (csv_heading_has_keyword(text, "m|meter*|metre*"))
        return 100;
    if (csv_heading_has_keyword(text, "inch*|ft|feet|(in)|[in]"))
        return NAN;
    return fallback;
}

static bool is_heading_of_field(const char *heading, enum field field)
{
    bool has_keyword = csv_heading_has_keyword(heading, field_definitions[field].keywords);
    if (field != FIELD_FACILITY_FACTOR)
        return has_keyword;
    /* "Facility" alone may head the facility's name, and "derating factor" is another factor. */
    return strcasecmp(heading, "factor") == 0 || (has_keyword && csv_heading_has_keyword(heading, "facto*|constant"));
}

static enum field identify_field(const char *heading)
{
    for (int field = 0; field < FIELD_COUNT; field++)
        if (is_heading_of_field(heading, field))
            return field;
    return FIELD_NONE;
}

static double get_heading_scale(const char *heading, enum field field)
{
    if (field == FIELD_DISTANCE)
        return get_cm_per_unit(heading, 1);
    return field != FIELD_FACILITY_FACTOR && csv_heading_has_keyword(heading, "%|percent*") ? 0.01 : 1;
}

/* Records what one heading says. A multiplier, another origin for distances or a separate column of units is an error,
 * because ignoring it would silently produce a wrong fluence. */
static bool apply_heading(struct parser *parser, const char *heading, struct error *err)
{
    enum field field = identify_field(heading);
    const char *unsupported_keywords = field < NUMERIC_FIELD_COUNT ? "1e*|x1*|10^*|source|target" : "unit|units";
    if (csv_heading_has_keyword(heading, unsupported_keywords))
        return fail(err,
                    "the column '%s' is not supported; give numbers without a multiplier or a column of units, and "
                    "distances in cm from the facility's reference point",
                    heading);
    if (field != FIELD_NONE) {
        parser->columns[field].is_utc = csv_heading_has_keyword(heading, "utc|gmt");
        parser->columns[field].scale = get_heading_scale(heading, field);
    } else if (*heading) {
        *APPEND(parser->table->unused_headings, parser->table->unused_heading_count) = text_copy(heading);
    }
    return true;
}

/* Tests whether `line`, split at `delimiter`, is the header, and if so sets `parser->delimiter`. Fails only if it is
 * the header but cannot be used. */
static bool try_parse_header(struct parser *parser, const char *line, char delimiter, struct error *err)
{
    const struct csv_reader *reader = &parser->reader;
    struct field_column *columns = parser->columns;
    csv_reader_split_line(&parser->reader, line, delimiter);
    for (int field = 0; field < FIELD_COUNT; field++)
        columns[field].index = -1;
    const char *duplicate_heading = nullptr;
    bool has_unknown_heading = false;
    for (int index = 0; index < reader->cell_count; index++) {
        enum field field = identify_field(reader->cells[index]);
        if (field == FIELD_NONE)
            has_unknown_heading = true;
        else if (columns[field].index >= 0)
            duplicate_heading = reader->cells[index];
        else
            columns[field].index = index;
    }
    bool has_required_fields = columns[FIELD_BOARD].index >= 0 &&
                               (columns[FIELD_DISTANCE].index >= 0 || columns[FIELD_ATTENUATION].index >= 0);
    /* Split at spaces, a title such as "Board distance table" has the required fields too, among other words. */
    if (!has_required_fields || (delimiter == ' ' && has_unknown_heading))
        return true;

    parser->delimiter = delimiter;
    parser->header_line = line;
    parser->column_count = reader->cell_count;
    if (duplicate_heading) {
        enum field field = identify_field(duplicate_heading);
        return fail(err,
                    "the columns '%s' and '%s' could both be the %s; keep one of them, and separate the columns with "
                    "tabs or commas",
                    reader->cells[columns[field].index], duplicate_heading, field_definitions[field].name);
    }
    for (int index = 0; index < reader->cell_count; index++)
        if (!apply_heading(parser, reader->cells[index], err))
            return false;
    return true;
}

/* Copies the cells of the line in `parser->reader`, and collects their evidence about number and date formats. */
static void append_text_row(struct parser *parser, size_t line_number)
{
    static const char *const absent_spellings[] = {"-", "N/A", "NA", "none", "null", nullptr};
    struct text_row *row = APPEND(parser->rows, parser->row_count);
    row->line_number = line_number;
    for (int field = 0; field < FIELD_COUNT; field++) {
        const char *cell = csv_reader_get_cell(&parser->reader, parser->columns[field].index);
        row->cells[field] = text_copy(text_find_choice(cell, absent_spellings) >= 0 ? "" : cell);
        if (field < NUMERIC_FIELD_COUNT && !parser->decimal_separator)
            parser->decimal_separator = csv_detect_decimal_separator(cell);
        struct timestamp timestamp;
        if ((field == FIELD_START || field == FIELD_END) && timestamp_parse(cell, &timestamp))
            date_order_detector_add(&parser->date_order_detector, &timestamp);
    }
}

/* Collects one line under the header, unless it is empty, a comment, a horizontal rule or a repetition of the header.
 */
static bool collect_row(struct parser *parser, const char *line, size_t line_number, struct error *err)
{
    const struct csv_reader *reader = &parser->reader;
    csv_reader_split_line(&parser->reader, line, parser->delimiter);
    int used_cell_count = reader->cell_count; /* without trailing empty cells */
    while (used_cell_count > 0 && !*reader->cells[used_cell_count - 1])
        used_cell_count--;
    bool is_rule = !line[strspn(line, "-=+|: \t")];
    if (used_cell_count == 0 || *reader->cells[0] == '#' || is_rule || text_equals(line, parser->header_line))
        return true;

    /* A space-delimited row cannot have empty cells, so a missing one would shift the others. */
    bool is_misaligned = parser->delimiter == ' ' && reader->cell_count != parser->column_count;
    if (used_cell_count > parser->column_count || is_misaligned)
        return fail(err,
                    "the row '%.100s' has %d cells, but the header has %d; give one cell per column, and quote any "
                    "number or name that contains the delimiter",
                    line, used_cell_count, parser->column_count);
    if (parser->row_count == MAX_ROW_COUNT)
        return fail(err, "the table exceeds the limit of %zu rows; split it into several files", MAX_ROW_COUNT);
    append_text_row(parser, line_number);
    return true;
}

static bool collect_line(struct parser *parser, const char *line, size_t line_number, struct error *err)
{
    size_t length = strlen(line);
    if (length > CSV_MAX_LINE_LENGTH)
        return fail(err, "the line has %zu bytes, and the limit is %zu; check that the file is a text table", length,
                    CSV_MAX_LINE_LENGTH);
    if (parser->delimiter)
        return collect_row(parser, line, line_number, err);
    for (const char *delimiter = CSV_DELIMITERS; *delimiter && !parser->delimiter; delimiter++)
        if (!try_parse_header(parser, line, *delimiter, err))
            return false;
    return true;
}

/* The first pass. Lines before the header are ignored. */
static bool collect_rows(struct parser *parser, char *text, struct error *err)
{
    bool is_terminated;
    size_t line_number = 1;
    for (char *line; (line = csv_consume_line(&text, &is_terminated)); line_number++)
        if (!collect_line(parser, line, line_number, err))
            return fail_with_context(err, "%s:%zu", parser->path, line_number);
    if (!parser->delimiter)
        return fail(err,
                    "%s: no header line found: expected the columns 'board' and either 'distance' or 'attenuation', "
                    "separated by tabs, commas or semicolons",
                    parser->path);
    if (parser->row_count == 0)
        return fail(err, "%s: the table has no rows under its header; add a row for each board", parser->path);
    return true;
}

/* Returns the factor that converts a number with the suffix `unit` to cm or to a fraction, or NaN if the field does not
 * support that unit. Without a suffix, the heading's unit applies. */
static double get_cell_scale(const struct parser *parser, enum field field, const char *unit)
{
    if (!*unit)
        return parser->columns[field].scale;
    if (field == FIELD_DISTANCE)
        return get_cm_per_unit(unit, NAN);
    bool is_fraction = field == FIELD_ATTENUATION || field == FIELD_TRANSMISSION;
    return is_fraction && text_equals(unit, "%") ? 0.01 : NAN;
}

/* Sets `number` to NaN if the cell is empty. */
static bool parse_number_cell(const struct parser *parser, const struct text_row *row, enum field field, double *number,
                              struct error *err)
{
    const char *cell = row->cells[field], *name = field_definitions[field].name, *unit;
    double min = field_definitions[field].min, max = field_definitions[field].max;
    *number = NAN;
    if (!*cell)
        return true;
    enum csv_number_status status = csv_parse_number(cell, parser->decimal_separator, number, &unit);
    if (status == CSV_NUMBER_AMBIGUOUS)
        return fail(err,
                    "the %s '%s' is ambiguous: it may have a decimal or a thousands separator; write it without "
                    "thousands separators, or like 2.73e5",
                    name, cell);
    *number *= get_cell_scale(parser, field, unit);
    if (status == CSV_NUMBER_INVALID || isnan(*number))
        return fail(err, "invalid %s '%s': expected a number%s", name, cell,
                    field == FIELD_DISTANCE ? " in mm, cm or m" : "");
    if (*number < min || *number > max)
        return fail(err, "the %s '%s' is out of range: expected %g to %g%s", name, cell, min, max,
                    field == FIELD_DISTANCE ? " cm" : "");
    return true;
}

static const char *explain_unknown_date_order(const struct parser *parser)
{
    if (parser->date_order_detector.day_first.exclusive_count > 0)
        return "the table has dates in both orders";
    if (parser->options->expected_span.to_us)
        return "the campaign's time span does not determine the order";
    return "the campaign has no runs or counts yet to determine the order";
}

/* Leaves `time_us` unchanged if the cell is empty. An end without a time of day includes that whole day. */
static bool parse_time_cell(const struct parser *parser, const struct text_row *row, enum field field, int64_t *time_us,
                            struct error *err)
{
    const char *cell = row->cells[field], *name = field_definitions[field].name;
    if (!*cell)
        return true;
    struct timestamp timestamp;
    if (!timestamp_parse(cell, &timestamp))
        return fail(err, "invalid %s '%s': expected a date and a time, such as 2023-12-07 10:36", name, cell);
    enum date_order order = parser->options->date_order;
    if (order == DATE_ORDER_UNKNOWN)
        order = date_order_detector_get_result(&parser->date_order_detector);
    if (order == DATE_ORDER_UNKNOWN && timestamp_depends_on_date_order(&timestamp))
        return fail(err,
                    "the %s '%s' could be day first or month first, and %s; pass --dates day-first or --dates "
                    "month-first",
                    name, cell, explain_unknown_date_order(parser));
    timestamp.has_utc_offset = timestamp.has_utc_offset || parser->columns[field].is_utc;
    if (field == FIELD_END && !timestamp.has_time) {
        timestamp.hour = 23;
        timestamp.minute = 59;
        timestamp.minute_offset_us = (int)MINUTE_US;
    }
    return timezone_convert_to_utc(&timestamp, order, cell, parser->options->has_timezone, time_us, err);
}

/* Computes the row's total attenuation from its numeric fields. A stated attenuation takes precedence over a distance,
 * because tables usually list it beside the distance that it was computed from. */
static bool compute_attenuation(const struct parser *parser, const double numbers[NUMERIC_FIELD_COUNT],
                                double *attenuation, struct error *err)
{
    *attenuation = numbers[FIELD_ATTENUATION];
    if (isnan(*attenuation)) {
        double reference_m = parser->options->facility_distance_m, distance_cm = numbers[FIELD_DISTANCE];
        if (isnan(distance_cm))
            return fail(err, "the row has neither a distance nor an attenuation; give one of them");
        if (isnan(reference_m))
            return fail(err,
                        "the distance of %g cm has no attenuation; pass --facility-distance, the distance in m from "
                        "the source to the reference point (13.9 at ChipIR)",
                        distance_cm);
        if (distance_cm / 100 <= -reference_m)
            return fail(err, "the distance of %g cm puts the board behind the source; expected more than %g cm",
                        distance_cm, -100 * reference_m);
        *attenuation = board_fluence_compute_attenuation(reference_m, distance_cm / 100);
    }
    if (!isnan(numbers[FIELD_TRANSMISSION]))
        *attenuation *= numbers[FIELD_TRANSMISSION];
    return true;
}

/* Converts one row, and appends it to the table. */
static bool convert_row(const struct parser *parser, const struct text_row *row, struct error *err)
{
    if (!*row->cells[FIELD_BOARD])
        return fail(err, "the board's name is empty; fill it in or delete the row");
    double numbers[NUMERIC_FIELD_COUNT];
    for (int field = 0; field < NUMERIC_FIELD_COUNT; field++)
        if (!parse_number_cell(parser, row, field, &numbers[field], err))
            return false;

    double facility_factor = numbers[FIELD_FACILITY_FACTOR];
    struct position position = {
        .span = TIME_SPAN_ALL,
        .has_start = *row->cells[FIELD_START] != '\0',
        .has_end = *row->cells[FIELD_END] != '\0',
        .facility_factor = isnan(facility_factor) ? parser->options->facility_factor : facility_factor,
    };
    if (!compute_attenuation(parser, numbers, &position.attenuation, err) ||
        !parse_time_cell(parser, row, FIELD_START, &position.span.from_us, err) ||
        !parse_time_cell(parser, row, FIELD_END, &position.span.to_us, err))
        return false;
    if (position.span.from_us >= position.span.to_us)
        return fail(err, "the start '%s' must come before the end '%s'", row->cells[FIELD_START],
                    row->cells[FIELD_END]);
    /* The conversion to JSON makes the name valid UTF-8, as the database requires. */
    json_auto_t *board_name = json_from_text(row->cells[FIELD_BOARD]);
    position.board_name = text_copy(json_string_value(board_name));
    *APPEND(parser->table->positions, parser->table->position_count) = position;
    return true;
}

/* The second pass. */
static bool convert_rows(const struct parser *parser, struct error *err)
{
    for (size_t i = 0; i < parser->row_count; i++)
        if (!convert_row(parser, &parser->rows[i], err))
            return fail_with_context(err, "%s:%zu", parser->path, parser->rows[i].line_number);
    return true;
}

struct numbered_position {
    const struct position *position;
    size_t line_number;
};

static int compare_by_board_and_start(const void *left, const void *right)
{
    const struct numbered_position *a = left, *b = right;
    int name_order = strcmp(a->position->board_name, b->position->board_name);
    if (name_order != 0)
        return name_order;
    int start_order = COMPARE(a->position->span.from_us, b->position->span.from_us);
    return start_order != 0 ? start_order : COMPARE(a->line_number, b->line_number);
}

static bool has_same_factors(const struct position *a, const struct position *b)
{
    bool both_lack_factor = isnan(a->facility_factor) && isnan(b->facility_factor);
    return a->attenuation == b->attenuation && (both_lack_factor || a->facility_factor == b->facility_factor);
}

/* Fails if two positions of one board overlap in time and have different factors. In order of start, each position is
 * compared with the earlier one of its board that ends last. */
static bool check_overlaps(const struct parser *parser, struct error *err)
{
    size_t count = parser->table->position_count;
    struct numbered_position *sorted = memory_allocate_zeroed(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = (struct numbered_position){&parser->table->positions[i], parser->rows[i].line_number};
    qsort(sorted, count, sizeof *sorted, compare_by_board_and_start);

    bool ok = true;
    size_t last_ending_index = 0;
    for (size_t i = 1; ok && i < count; i++) {
        const struct position *position = sorted[i].position, *earlier = sorted[last_ending_index].position;
        bool is_same_board = text_equals(position->board_name, earlier->board_name);
        if (is_same_board && position->span.from_us < earlier->span.to_us && !has_same_factors(position, earlier))
            ok = fail(err,
                      "%s:%zu: this position of board '%s' overlaps the one on line %zu; end each position where the "
                      "next one starts",
                      parser->path, sorted[i].line_number, position->board_name, sorted[last_ending_index].line_number);
        if (!is_same_board || position->span.to_us > earlier->span.to_us)
            last_ending_index = i;
    }
    free(sorted);
    return ok;
}

bool position_table_parse(struct position_table *table, const char *path, char *text,
                          const struct position_table_options *options, struct error *err)
{
    *table = (struct position_table){};
    struct parser parser = {
        .path = path,
        .options = options,
        .table = table,
        .date_order_detector = {.expected_span = options->expected_span},
    };
    bool ok = collect_rows(&parser, text, err) && convert_rows(&parser, err) && check_overlaps(&parser, err);
    for (size_t i = 0; i < parser.row_count; i++)
        for (int field = 0; field < FIELD_COUNT; field++)
            free(parser.rows[i].cells[field]);
    free(parser.rows);
    csv_reader_close(&parser.reader);
    return ok;
}

void position_table_free(struct position_table *table)
{
    for (size_t i = 0; i < table->position_count; i++)
        free((char *)table->positions[i].board_name);
    for (size_t i = 0; i < table->unused_heading_count; i++)
        free(table->unused_headings[i]);
    free(table->positions);
    free(table->unused_headings);
    *table = (struct position_table){};
}
