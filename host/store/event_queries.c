#include "host/store/event_queries.h"

#include "common/base/memory.h"
#include "host/store/columns.h"

#include <assert.h>

#define SELECT_EVENTS                                                                                                  \
    "SELECT id, run_id, time_us, iteration, dut, workload, class, cause, left_out, cured_by, fluence, flux, "          \
    "xids, telemetry, details, flips FROM event_log "

/* Reads the current row of a SELECT_EVENTS query. The caller calls free_event. */
static struct logged_event read_event(sqlite3_stmt *query)
{
    enum {
        ID,
        RUN_ID,
        TIME_US,
        ITERATION,
        BOARD,
        WORKLOAD,
        CLASS,
        CAUSE,
        EXCLUSION,
        RECOVERY,
        FLUENCE,
        FLUX,
        XIDS,
        TELEMETRY,
        DETAILS,
        FLIPS
    };
    struct logged_event event = {
        .id = sqlite3_column_int64(query, ID),
        .run_id = sqlite3_column_int64(query, RUN_ID),
        .time_us = sqlite3_column_int64(query, TIME_US),
        .iteration = sqlite3_column_int64(query, ITERATION),
        .has_iteration = sqlite3_column_type(query, ITERATION) != SQLITE_NULL,
        .board_name = column_copy_utf8(query, BOARD),
        .workload = column_copy_utf8(query, WORKLOAD),
        .class_name = column_copy_utf8(query, CLASS),
        .cause = column_copy_utf8(query, CAUSE),
        .exclusion_name = column_copy_utf8(query, EXCLUSION),
        .recovery_name = column_copy_utf8(query, RECOVERY),
        .fluence = column_get_real(query, FLUENCE),
        .flux = column_get_real(query, FLUX),
        .xids = column_parse_json(query, XIDS),
        .telemetry = column_parse_json(query, TELEMETRY),
        .details = column_parse_json(query, DETAILS),
        .flips = column_parse_json(query, FLIPS),
    };
    event.event_class = event_class_parse(event.class_name);
    event.is_pending = text_equals(event.exclusion_name, "pending");
    event.exclusion_reason = event.is_pending ? EXCLUSION_REASON_NONE : exclusion_reason_parse(event.exclusion_name);
    return event;
}

static void free_event(struct logged_event *event)
{
    free(event->board_name);
    free(event->workload);
    free(event->class_name);
    free(event->cause);
    free(event->exclusion_name);
    free(event->recovery_name);
    json_decref(event->xids);
    json_decref(event->telemetry);
    json_decref(event->details);
    json_decref(event->flips);
}

void logged_event_list_truncate(struct logged_event_list *list, size_t count)
{
    assert(count <= list->count);
    while (list->count > count)
        free_event(&list->items[--list->count]);
}

void logged_event_list_free(struct logged_event_list *list)
{
    logged_event_list_truncate(list, 0);
    free(list->items);
    list->items = nullptr;
}

static struct logged_event_list read_all_events(struct db *db, sqlite3_stmt *query)
{
    struct logged_event_list list = {};
    while (db_next_row(db, query))
        *APPEND(list.items, list.count) = read_event(query);
    return list;
}

struct logged_event_list event_queries_load_latest(struct db *db, int max_count)
{
    return read_all_events(db, db_query(db, SELECT_EVENTS "ORDER BY id DESC LIMIT ?", db_int(max_count)));
}

struct logged_event_list event_queries_load_id_range(struct db *db, int64_t after_id, int64_t max_id, int max_count)
{
    return read_all_events(db, db_query(db, SELECT_EVENTS "WHERE id > ? AND id <= ? ORDER BY id LIMIT ?",
                                        db_int(after_id), db_int(max_id), db_int(max_count)));
}

int64_t event_queries_get_max_id(struct db *db)
{
    return db_query_integer(db, 0, "SELECT max(id) FROM events");
}

/* The rows of `events` that match a filter, whose FILTER_VALUES are the parameters 1 to 7. */
#define FROM_MATCHING_EVENTS                                                                                           \
    "FROM events WHERE (?1 IS NULL AND ?2 IS NULL OR run_id IN (SELECT r.id FROM runs r "                              \
    "JOIN duts d ON d.id = r.dut_id WHERE d.name = ifnull(?1, d.name) AND r.workload = ifnull(?2, r.workload))) "      \
    "AND (?3 IS NULL OR class = ?3 OR class = 'critical_' || ?3) AND (?4 IS NULL OR cause = ?4) "                      \
    "AND time_us >= ?5 AND time_us < ?6 AND (?7 = 0 OR id = ?7) "
#define FILTER_VALUES(filter, span)                                                                                    \
    db_text((filter)->board_name), db_text((filter)->workload), db_text((filter)->class_name),                         \
        db_text((filter)->cause), db_int((span).from_us), db_int((span).to_us), db_int((filter)->id)

/* Returns the span of the filter. If the filter has an id, the span is narrowed to the time of that event, so that the
 * query reads one entry of the time index and not every event. */
static struct time_span get_search_span(struct db *db, const struct event_filter *filter)
{
    if (!filter->id)
        return filter->span;
    int64_t time_us = db_query_integer(db, 0, "SELECT time_us FROM events WHERE id = ?", db_int(filter->id));
    return (struct time_span){MAX(filter->span.from_us, time_us), MIN(filter->span.to_us, time_us + 1)};
}

bool event_queries_scan_matching(struct db *db, const struct event_filter *filter, int64_t max_count,
                                 event_queries_callback *on_event, void *context)
{
    constexpr int64_t SQL_NO_LIMIT = -1;
    struct time_span span = get_search_span(db, filter);
    sqlite3_stmt *query = db_query(db,
                                   SELECT_EVENTS "WHERE id IN (SELECT id " FROM_MATCHING_EVENTS
                                                 "ORDER BY time_us DESC, id DESC LIMIT ?8) ORDER BY time_us, id",
                                   FILTER_VALUES(filter, span), db_int(max_count ? max_count : SQL_NO_LIMIT));
    bool should_continue = true;
    while (should_continue && db_next_row(db, query)) {
        struct logged_event event = read_event(query);
        should_continue = on_event(context, &event);
        free_event(&event);
    }
    return should_continue;
}

int64_t event_queries_count_matching(struct db *db, const struct event_filter *filter)
{
    struct time_span span = get_search_span(db, filter);
    return db_query_integer(db, 0, "SELECT count(*) " FROM_MATCHING_EVENTS, FILTER_VALUES(filter, span));
}

json_t *event_queries_load_run_setup(struct db *db, int64_t run_id)
{
    sqlite3_stmt *query = db_query(
        db, "SELECT description FROM setups s JOIN runs r ON r.setup_id = s.id WHERE r.id = ?", db_int(run_id));
    return db_next_row(db, query) ? column_parse_json(query, 0) : json_null();
}

int64_t event_queries_count_output_values(struct db *db, int64_t event_id)
{
    return db_query_integer(db, -1, "SELECT length(data) / 4 FROM outputs WHERE event_id = ?", db_int(event_id));
}

bool event_queries_load_output(struct db *db, int64_t event_id, struct event_output *output)
{
    sqlite3_stmt *query = db_query(db,
                                   "SELECT data, true FROM outputs WHERE event_id = ?1 AND length(data) "
                                   "UNION ALL SELECT data, false FROM payloads WHERE event_id = ?1",
                                   db_int(event_id));
    if (!db_next_row(db, query))
        return false;
    output->data = sqlite3_column_blob(query, 0);
    output->size = sqlite3_column_bytes(query, 0);
    output->is_tensor = sqlite3_column_int(query, 1);
    return true;
}

struct retag_summary event_queries_summarize_retags(struct db *db, int64_t after_retag_id)
{
    sqlite3_stmt *query =
        db_query(db, "SELECT max(id), min(first_event_id) FROM retags WHERE id > ?", db_int(after_retag_id));
    if (!db_next_row(db, query))
        return (struct retag_summary){};
    return (struct retag_summary){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
}
