#include "host/report/annotations.h"

#include "host/accounting/board_fluence.h"
#include "host/store/report_queries.h"

#include <math.h>
#include <stdlib.h>

const struct table_column annotations_position_columns[] = {
    {"dut", "board", false},
    {"from", "from", false},
    {"to", "to", false},
    {"facility_factor", "facility factor", true},
    {"attenuation", "attenuation", true},
    {"origin", "defined in", false},
    {},
};

/* Returns the start time of a segment as a new string. Returns JSON null for the first segment and for the index after
 * the last, where the position has no start or no end. */
static json_t *format_segment_boundary(const struct board_fluence *board, size_t index)
{
    if (index == 0 || index == board->segment_count)
        return json_null();
    return json_from_text(clock_format_utc(board->segments[index].from_us).text);
}

struct position_list {
    struct db *db;
    json_t *rows;
};

/* Appends a row for each run of consecutive segments that have the same position. */
static void append_board_positions(void *context, const char *board_name)
{
    const struct position_list *list = context;
    const struct beam_history no_beam = {}; /* Only the factors are needed, not the fluence. */
    struct board_fluence board = board_fluence_load(list->db, &no_beam, board_name);
    for (size_t first = 0, end = 0; first < board.segment_count; first = end) {
        const struct fluence_segment *segment = &board.segments[first];
        while (end < board.segment_count && board.segments[end].position_id == segment->position_id)
            end++;
        char *origin = report_queries_get_position_origin(list->db, segment->position_id);
        if (!origin)
            continue;
        json_t *row = json_object();
        json_object_set_new(row, "dut", json_from_text(board_name));
        json_object_set_new(row, "from", format_segment_boundary(&board, first));
        json_object_set_new(row, "to", format_segment_boundary(&board, end));
        json_object_set_new(row, "facility_factor", json_from_finite(segment->facility_factor));
        json_object_set_new(row, "attenuation", json_from_finite(segment->attenuation));
        json_object_set_new(row, "origin", json_from_text(origin));
        json_array_append_new(list->rows, row);
        free(origin);
    }
    board_fluence_close(&board);
}

json_t *annotations_list_positions(struct db *db)
{
    struct position_list list = {db, json_array()};
    report_queries_scan_positioned_boards(db, append_board_positions, &list);
    return list.rows;
}

const struct table_column annotations_exclusion_columns[] = {
    {"id", "id", true},    {"dut", "board", false},     {"from", "from", false},     {"to", "to", false},
    {"user", "by", false}, {"undone", "undone", false}, {"reason", "reason", false}, {},
};

static void append_exclusion(void *rows, const struct exclusion_listing *exclusion)
{
    json_t *row = json_object();
    json_object_set_new(row, "id", json_integer(exclusion->id));
    json_object_set_new(row, "dut", json_from_text(exclusion->board_name));
    json_object_set_new(row, "reason", json_from_text(exclusion->reason));
    json_object_set_new(row, "user", json_from_text(exclusion->user));
    json_object_set_new(row, "from", json_from_text(exclusion->from_time));
    json_object_set_new(row, "to", json_from_text(exclusion->to_time));
    json_object_set_new(row, "undone", json_from_text(exclusion->undone_time));
    json_array_append_new(rows, row);
}

json_t *annotations_list_exclusions(struct db *db)
{
    json_t *rows = json_array();
    report_queries_scan_exclusions(db, append_exclusion, rows);
    return rows;
}

const struct table_column annotations_beam_mark_columns[] = {
    {"id", "id", true},          {"time", "from", false},
    {"beam", "beam", false},     {"flux", "nominal n/cm2/s", true},
    {"undone", "undone", false}, {},
};

static const char *get_beam_state_name(double flux)
{
    if (flux > 0)
        return "on";
    return flux == 0 ? "off" : "unknown";
}

static void append_beam_mark(void *rows, const struct beam_mark_listing *mark)
{
    json_t *row = json_object();
    json_object_set_new(row, "id", json_integer(mark->id));
    json_object_set_new(row, "flux", json_from_finite(mark->flux));
    json_object_set_new(row, "beam", json_from_text(get_beam_state_name(mark->flux)));
    json_object_set_new(row, "time", json_from_text(mark->time));
    json_object_set_new(row, "undone", json_from_text(mark->undone_time));
    json_array_append_new(rows, row);
}

json_t *annotations_list_beam_marks(struct db *db)
{
    json_t *rows = json_array();
    report_queries_scan_beam_marks(db, append_beam_mark, rows);
    return rows;
}

const struct table_column annotations_count_source_columns[] = {
    {"timezone", "time zone", false},
    {"column", "column", false},
    {"values", "values", false},
    {"offset_s", "clock offset, s", true},
    {"from", "first reading", false},
    {"to", "last reading", false},
    {},
};

static void append_count_source(void *rows, const struct count_source_listing *source)
{
    json_t *row = json_object();
    json_object_set_new(row, "timezone", json_from_text(source->timezone));
    json_object_set_new(row, "column", json_from_text(source->column));
    json_object_set_new(row, "values", json_from_text(source->kind_name));
    json_object_set_new(row, "offset_s", json_real(source->offset_s));
    json_object_set_new(row, "from", json_from_text(source->first_reading_time));
    json_object_set_new(row, "to", json_from_text(source->last_reading_time));
    json_array_append_new(rows, row);
}

json_t *annotations_list_count_sources(struct db *db)
{
    json_t *rows = json_array();
    report_queries_scan_count_sources(db, append_count_source, rows);
    return rows;
}

const struct table_column annotations_log_set_columns[] = {
    {"id", "id", true},
    {"dut", "board", false},
    {"side", "written by", false},
    {"timezone", "time zone", false},
    {"offset_s", "clock offset, s", true},
    {"runs", "runs", true},
    {"from", "from", false},
    {"to", "to", false},
    {"folder", "directory", false},
    {},
};

static void append_log_set(void *rows, const struct log_set_listing *log_set)
{
    json_t *row = json_object();
    json_object_set_new(row, "id", json_integer(log_set->id));
    json_object_set_new(row, "dut", json_from_text(log_set->board_name));
    json_object_set_new(row, "side", json_from_text(log_set->writer));
    json_object_set_new(row, "timezone", json_from_text(log_set->timezone));
    json_object_set_new(row, "offset_s", json_real(log_set->offset_s));
    json_object_set_new(row, "runs", json_integer(log_set->run_count));
    json_object_set_new(row, "from", json_from_text(log_set->from_time));
    json_object_set_new(row, "to", json_from_text(log_set->to_time));
    json_object_set_new(row, "folder", json_from_text(log_set->directory));
    json_array_append_new(rows, row);
}

json_t *annotations_list_log_sets(struct db *db)
{
    json_t *rows = json_array();
    report_queries_scan_log_sets(db, append_log_set, rows);
    return rows;
}
