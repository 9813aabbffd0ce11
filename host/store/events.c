#include "host/store/events.h"

#include <assert.h>
#include <stdlib.h>

/* The columns of `events` that are set on insertion. */
struct event_row {
    int64_t run_id, time_us, iteration;
    enum event_class event_class;
    const char *cause;
    enum exclusion_reason exclusion_reason;
    const char *recovered_by, *details_json;
};

/* Returns the id of the new event. The column `set_aside` holds the exclusion reason, and `cured_by` the recovery
 * level. The details are stored without the record's envelope fields, which other columns hold or no query needs. */
static int64_t insert_event(struct db *db, const struct event_row *row)
{
    db_run(db,
           "INSERT INTO events (run_id, time_us, class, cause, set_aside, iteration, cured_by, details) "
           "VALUES (?, ?, ?, ?, ?, ?, ?, "
           "json_remove(?, '$.type', '$.sequence', '$.time_ns', '$.iteration', '$.progress', '$.guest'))",
           db_int(row->run_id), db_int(row->time_us), db_text(event_class_get_name(row->event_class)),
           db_text(row->cause), db_text(exclusion_reason_get_name(row->exclusion_reason)), db_int(row->iteration),
           db_text(row->recovered_by), db_text(row->details_json));
    return sqlite3_last_insert_rowid(db->handle);
}

/* Corrects the stored SDCs with what `repeat`, a further wrong output from an earlier upset, reveals about them. The
 * column `set_aside` holds the exclusion reason, and the pattern '*sdc' matches both 'sdc' and 'critical_sdc'. */
static void update_earlier_sdcs(struct db *db, int64_t run_id, const struct sdc_event *repeat)
{
    /* Two SDCs in a row can be chance. Only the third shows that the second was a repeat as well. */
    if (repeat->iteration == repeat->repeat_of_iteration + 2)
        db_run(db, "UPDATE events SET set_aside = 'repeat' WHERE run_id = ? AND iteration = ? AND class GLOB '*sdc'",
               db_int(run_id), db_int(repeat->repeat_of_iteration + 1));
    /* An iteration can be reported several times. Its first event is critical if any of those reports is. */
    if (repeat->is_critical)
        db_run(db,
               "UPDATE events SET class = 'critical_sdc', details = json_set(details, '$.critical', json('true')) "
               "WHERE id = (SELECT min(id) FROM events WHERE run_id = ? AND iteration = ?) AND class = 'sdc'",
               db_int(run_id), db_int(repeat->iteration));
}

static enum exclusion_reason get_sdc_exclusion_reason(const struct sdc_event *sdc)
{
    if (sdc->repeat_of_iteration)
        return EXCLUSION_REASON_REPEAT;
    /* An error that a program reports before its first iteration has no exposure. */
    if (sdc->is_external && sdc->iteration < 1)
        return EXCLUSION_REASON_HARNESS;
    return EXCLUSION_REASON_NONE;
}

int64_t events_add_sdc(struct db *db, int64_t run_id, const struct sdc_event *sdc)
{
    /* The numbers come from a board. The upper limit keeps arithmetic on them from overflowing. */
    bool is_valid_repeat =
        sdc->repeat_of_iteration > 0 && sdc->repeat_of_iteration <= sdc->iteration && sdc->iteration < INT64_MAX / 2;
    if (is_valid_repeat)
        update_earlier_sdcs(db, run_id, sdc);

    struct event_row row = {
        .run_id = run_id,
        .time_us = sdc->time_us,
        .iteration = sdc->iteration,
        .event_class = sdc->is_critical ? EVENT_CLASS_CRITICAL_SDC : EVENT_CLASS_SDC,
        .exclusion_reason = get_sdc_exclusion_reason(sdc),
        .details_json = sdc->details_json,
    };
    int64_t event_id = insert_event(db, &row);

    /* `judged_runs` lists the runs of external programs that report whether their SDCs are critical. */
    if (sdc->is_external && sdc->has_severity)
        db_run(db, "INSERT OR IGNORE INTO judged_runs SELECT id, workload FROM runs WHERE id = ?", db_int(run_id));
    if (sdc->payload_size && sdc->is_external)
        db_run(db, "INSERT INTO payloads VALUES (?, ?)", db_int(event_id), db_blob(sdc->payload, sdc->payload_size));
    else if (sdc->payload_size)
        db_run(db, "INSERT INTO outputs VALUES (?, ?)", db_int(event_id), db_blob(sdc->payload, sdc->payload_size));
    return event_id;
}

int64_t events_add_due(struct db *db, int64_t run_id, const struct due_event *due)
{
    assert(due->cause != RUN_ENDING_NONE);
    /* db_json would sort the keys, and details keep the order in which they were reported. */
    char *details_json = json_dumps(due->details, JSON_COMPACT);
    struct event_row row = {
        .run_id = run_id,
        .time_us = due->time_us,
        .iteration = due->iteration,
        .event_class = EVENT_CLASS_DUE,
        .cause = run_ending_get_name(due->cause),
        .exclusion_reason = due->exclusion_reason,
        .recovered_by = due->recovered_by == RECOVERY_LEVEL_NONE ? nullptr : recovery_level_get_name(due->recovered_by),
        .details_json = details_json,
    };
    int64_t event_id = insert_event(db, &row);
    free(details_json);
    return event_id;
}

int64_t events_add_flip(struct db *db, int64_t run_id, const struct flip_event *flip)
{
    assert(flip->exclusion_reason != EXCLUSION_REASON_NONE);
    struct event_row row = {
        .run_id = run_id,
        .time_us = flip->time_us,
        .iteration = flip->iteration,
        .event_class = EVENT_CLASS_FLIP,
        .cause = flip->cause,
        .exclusion_reason = flip->exclusion_reason,
    };
    return insert_event(db, &row);
}

/* The pattern '*sdc' matches both SDC classes, 'sdc' and 'critical_sdc'. */
int64_t events_find_sdc(struct db *db, int64_t run_id, int64_t iteration)
{
    return db_query_integer(db, 0, "SELECT id FROM events WHERE run_id = ? AND iteration = ? AND class GLOB '*sdc'",
                            db_int(run_id), db_int(iteration));
}

void events_add_repair(struct db *db, int64_t event_id, int64_t word_count, const json_t *flips)
{
    db_run(db, "INSERT OR IGNORE INTO repairs VALUES (?, ?, ?)", db_int(event_id), db_int(word_count), db_json(flips));
}

/* The column `set_aside` holds the reason why an event is excluded from the rates, or NULL if it is counted. The
 * pattern '*sdc' matches both SDC classes, 'sdc' and 'critical_sdc'. */
void events_exclude_sdcs_after(struct db *db, int64_t run_id, int64_t iteration, enum exclusion_reason reason)
{
    assert(reason != EXCLUSION_REASON_NONE);
    db_run(db, "UPDATE events SET set_aside = ? WHERE run_id = ? AND iteration > ? AND class GLOB '*sdc'",
           db_text(exclusion_reason_get_name(reason)), db_int(run_id), db_int(iteration));
}

/* The column `set_aside` holds the exclusion reason, so NULL selects a counted DUE. The reason 'harness' means that the
 * test setup failed, and not the workload. */
void events_withdraw_due(struct db *db, int64_t run_id)
{
    db_run(db, "UPDATE events SET set_aside = 'harness' WHERE run_id = ? AND class = 'due' AND set_aside IS NULL",
           db_int(run_id));
}

/* The column `cured_by` holds the recovery level, and `set_aside` the exclusion reason, which is NULL for a counted
 * DUE. Only correct outputs add to `busy_ns`, so the subquery finds the last earlier run that had one. */
void events_set_recovery_level(struct db *db, int64_t board_id, int64_t current_run_id, enum recovery_level level)
{
    db_run(db,
           "UPDATE events SET cured_by = ?1 WHERE class = 'due' AND set_aside IS NULL AND cured_by IS NULL "
           "AND run_id = (SELECT id FROM runs WHERE dut_id = ?2 AND id != ?3 AND busy_ns > 0 "
           "ORDER BY started_us DESC LIMIT 1)",
           db_text(recovery_level_get_name(level)), db_int(board_id), db_int(current_run_id));
}
