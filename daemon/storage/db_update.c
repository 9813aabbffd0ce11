#include "daemon/storage/db_update.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/store/destinations.h"
#include "host/store/events.h"
#include "host/store/runs.h"

/* The current run of the board that was updated last. It saves one query per record in a burst from one board. */
struct run_cache {
    int64_t board_id; /* 0 if the cache is empty. */
    int64_t run_id;   /* 0 if that board has no current run. */
};

/* Converts nanoseconds on the board's monotonic clock to microseconds of UTC. */
static int64_t convert_board_time(const struct board_update *update, int64_t board_ns)
{
    return board_ns / 1000 + update->clock_offset_us;
}

static int64_t get_record_time_us(const struct board_update *update)
{
    return convert_board_time(update, update->record.time_ns);
}

/* Adds a journal entry with the board and the time of the update's record. */
static void journal_record(struct db *db, const struct board_update *update, enum journal_kind kind, const char *text)
{
    struct journal_entry entry = {
        .time_us = get_record_time_us(update),
        .board_id = update->board_id,
        .kind = kind,
        .text = text,
    };
    journal_table_add_entry(db, &entry);
}

static void store_started(struct db *db, const struct board_update *update)
{
    const struct started_record *started = &update->record.started;
    json_auto_t *arguments = workload_arguments_format_json(&started->command.arguments);
    struct run_start start = {
        .board_id = update->board_id,
        .workload = started->command.workload,
        .arguments = arguments,
        .pid = started->pid,
        .time_us = get_record_time_us(update),
    };
    boards_set_current_run(db, update->board_id, runs_add_run(db, &start));
}

static void store_sdc(struct db *db, const struct board_update *update, int64_t run_id)
{
    const struct sdc_record *sdc = &update->record.sdc;
    struct sdc_event event = {
        .time_us = get_record_time_us(update),
        .iteration = sdc->iteration,
        .repeat_of_iteration = sdc->repeat_of_iteration,
        .is_critical = sdc->severity == SDC_SEVERITY_CRITICAL,
        .is_external = sdc->is_external,
        .has_severity = sdc->severity != SDC_SEVERITY_UNKNOWN,
        .details_json = update->message.body_text,
        .payload = update->message.payload,
        .payload_size = update->message.payload_size,
    };
    events_add_sdc(db, run_id, &event);
}

/* Returns why a flip that was found by the check `trigger` counts in no rate: it was in the test setup's own data or
 * predates the run, a hardening technique corrected it, or it changed no output. */
static enum exclusion_reason get_flip_exclusion_reason(enum repair_trigger trigger)
{
    switch (trigger) {
    case REPAIR_TRIGGER_START:
    case REPAIR_TRIGGER_GOLDEN:
    case REPAIR_TRIGGER_CHECKER:
        return EXCLUSION_REASON_HARNESS;
    case REPAIR_TRIGGER_CLAMP:
    case REPAIR_TRIGGER_GUARD:
        return EXCLUSION_REASON_CORRECTED;
    case REPAIR_TRIGGER_SDC:
    case REPAIR_TRIGGER_PERIODIC:
    case REPAIR_TRIGGER_END:
    case REPAIR_TRIGGER_UNKNOWN:
        break;
    }
    return EXCLUSION_REASON_MASKED;
}

/* A repair after an SDC is attached to that SDC. Any other gets an event of its own, which no rate counts. */
static void store_repair(struct db *db, const struct board_update *update, int64_t run_id)
{
    const struct repair_record *repair = &update->record.repair;
    int64_t event_id = repair->trigger == REPAIR_TRIGGER_SDC ? events_find_sdc(db, run_id, repair->iteration) : 0;
    if (!event_id) {
        struct flip_event flip = {
            .time_us = get_record_time_us(update),
            .iteration = repair->iteration,
            .cause = repair_record_get_trigger_text(repair),
            .exclusion_reason = get_flip_exclusion_reason(repair->trigger),
        };
        event_id = events_add_flip(db, run_id, &flip);
    }
    events_add_repair(db, event_id, repair->word_count, repair->flips);
}

/* An error that outlasts a repair is one upset, so only its first SDC counts. If the run never had a correct output,
 * nothing shows that there was an upset, and none of its SDCs counts. */
static void store_persistent_error(struct db *db, const struct board_update *update, int64_t run_id)
{
    const struct persistent_error_record *error = &update->record.persistent_error;
    /* With a field missing, this would exclude SDCs that the workload did not mean. */
    if (update->parse_error)
        return;
    if (error->has_matched_golden)
        events_exclude_sdcs_after(db, run_id, error->first_iteration, EXCLUSION_REASON_REPEAT);
    else
        events_exclude_sdcs_after(db, run_id, 0, EXCLUSION_REASON_HARNESS);
}

/* Returns true for the records that can be stored only as part of a run. */
static bool requires_run(enum record_type type)
{
    return type == RECORD_SDC || type == RECORD_PROGRESS || type == RECORD_READY || type == RECORD_REPAIR ||
           type == RECORD_PERSISTENT_ERROR || type == RECORD_ENDING;
}

/* `run_id` is the board's current run, or 0. A record that failed to parse is journalled verbatim, and is then stored
 * with the fields that it has, so that no event is lost. */
static void store_record(struct db *db, const struct board_update *update, int64_t run_id)
{
    const struct record *record = &update->record;
    if (update->parse_error) {
        char *text = text_format("%s: %s", update->parse_error, update->message.body_text);
        journal_record(db, update, JOURNAL_KIND_INVALID_RECORD, text);
        free(text);
    }
    if (!run_id && requires_run(record->type)) {
        journal_record(db, update, JOURNAL_KIND_FOREIGN_RECORD, update->message.body_text);
        return;
    }
    switch (record->type) {
    case RECORD_SDC:
        store_sdc(db, update, run_id);
        break;
    case RECORD_PROGRESS:
        runs_add_progress(db, run_id, &record->progress, update->clock_offset_us);
        break;
    case RECORD_STARTED:
        store_started(db, update);
        break;
    case RECORD_READY:
        runs_set_setup(db, run_id, record->ready.setup);
        break;
    case RECORD_NOTE:
        journal_record(db, update, JOURNAL_KIND_WORKLOAD_NOTE, record->note_text);
        break;
    case RECORD_REPAIR:
        store_repair(db, update, run_id);
        break;
    case RECORD_PERSISTENT_ERROR:
        store_persistent_error(db, update, run_id);
        break;
    case RECORD_ENDING:
        runs_set_exit_report(db, run_id, record->ending.exit_report.details);
        break;
    case RECORD_XID:
        boards_add_xid(db, update->board_id, get_record_time_us(update), record->xid.code, record->xid.line);
        break;
    case RECORD_TELEMETRY:
        if (!update->parse_error)
            boards_add_telemetry(db, update->board_id, get_record_time_us(update), record->telemetry_readings);
        break;
    case RECORD_EXITED:        /* It is stored through `run_result`. */
    case RECORD_AGENT_RESTART: /* It is stored through `is_new_agent`. */
    case RECORD_UNKNOWN:
        break;
    }
}

/* The details of a DUE are the record that ended the run, if there is one, with the operation that was in progress and
 * the workload's exit report. */
static void store_due(struct db *db, const struct board_update *update, int64_t run_id, int64_t time_us)
{
    const struct run_result *result = update->run_result;
    const char *operation = result->progress.operation[0] ? result->progress.operation : nullptr;
    json_auto_t *details = update->message.body ? json_copy(update->message.body) : json_object();
    json_object_set_new(details, "operation", json_from_text(operation));
    json_t *exit_report = runs_load_exit_report(db, run_id);
    if (exit_report)
        json_object_set_new(details, "last_words", exit_report);

    struct due_event due = {
        .time_us = time_us,
        .iteration = result->progress.iteration_count + 1,
        .cause = result->ending,
        .exclusion_reason = result->exclusion_reason,
        .details = details,
    };
    events_add_due(db, run_id, &due);
}

/* Stores the final progress and the ending of the run, and a DUE event if it failed. A run whose end is only presumed
 * stays the board's current run, so that it can be reopened. */
static void store_run_result(struct db *db, const struct board_update *update, int64_t run_id)
{
    const struct run_result *result = update->run_result;
    runs_add_progress(db, run_id, &result->progress, update->clock_offset_us);
    int64_t ended_us =
        result->end_ns ? convert_board_time(update, result->end_ns) : runs_get_last_report_us(db, run_id);
    runs_set_ending(db, run_id, result->ending, ended_us);

    /* A run that failed without one correct output has no exposure, so none of its SDCs can count. */
    if (result->exclusion_reason != EXCLUSION_REASON_NONE && result->progress.busy_ns == 0)
        events_exclude_sdcs_after(db, run_id, INT64_MIN, EXCLUSION_REASON_HARNESS);
    if (result->is_failure)
        store_due(db, update, run_id, ended_us);
    if (!result->is_presumed)
        boards_clear_current_run(db, update->board_id);
}

/* Applies everything in the update but its sequence number and its checkpoint. */
static void store_run_changes(struct db *db, const struct board_update *update, struct run_cache *cache)
{
    if (cache->board_id != update->board_id)
        *cache = (struct run_cache){update->board_id, boards_get_current_run(db, update->board_id)};
    int64_t run_id = cache->run_id;

    if (update->reopens_run) {
        runs_clear_ending(db, run_id);
        events_withdraw_due(db, run_id);
    }
    if (update->has_recovered)
        events_set_recovery_level(db, update->board_id, run_id, update->recovered_by);
    if (update->message.body)
        store_record(db, update, run_id);
    if (update->run_result && run_id)
        store_run_result(db, update, run_id);
    if (update->is_new_agent)
        boards_set_agent(db, update->board_id, &update->agent_id);

    bool changes_current_run = update->run_result || update->is_new_agent || update->record.type == RECORD_STARTED;
    if (changes_current_run)
        *cache = (struct run_cache){};
}

/* Returns true if `update`, which may be nullptr, holds a record with a sequence number from that board. */
static bool has_numbered_record(const struct db_update *update, int64_t board_id)
{
    return update && update->type == DB_UPDATE_BOARD && update->board.board_id == board_id &&
           update->board.record.sequence > 0;
}

static void apply_board_update(struct db *db, const struct db_update *queued, struct run_cache *cache)
{
    const struct board_update *update = &queued->board;
    const struct record *record = &update->record;
    if (update->message.body || update->run_result || update->reopens_run || update->has_recovered ||
        update->is_new_agent)
        store_run_changes(db, update, cache);

    /* Of consecutive records from one board, only the last sequence number has to be stored. */
    if (record->sequence > 0 && !has_numbered_record(queued->next, update->board_id)) {
        int64_t next_offset_us =
            record->type == RECORD_AGENT_RESTART ? record->clock_offset_us : update->clock_offset_us;
        boards_set_committed_sequence(db, update->board_id, record->sequence, next_offset_us);
    }
    if (update->checkpoint)
        boards_save_checkpoint(db, update->board_id, update->checkpoint);
}

static void apply_campaign_update(struct db *db, const struct campaign_update *update)
{
    campaign_save_settings(db, &update->settings);
    if (update->has_count_log)
        counts_activate_source(db, &update->count_source, update->settings.time_us);
}

void db_update_apply_all(struct db *db, const struct db_update *first)
{
    struct run_cache cache = {};
    for (const struct db_update *update = first; update && !db->failed; update = update->next) {
        switch (update->type) {
        case DB_UPDATE_BOARD:
            apply_board_update(db, update, &cache);
            break;
        case DB_UPDATE_CAMPAIGN:
            apply_campaign_update(db, &update->campaign);
            break;
        case DB_UPDATE_READINGS:
            counts_add_readings(db, &update->readings.source, &update->readings.readings, update->readings.time_us);
            break;
        case DB_UPDATE_JOURNAL_ENTRY:
            journal_table_add_entry(db, &update->journal_entry);
            break;
        case DB_UPDATE_DESTINATION_PROGRESS:
            destinations_save_progress(db, update->destination_progress);
            break;
        }
    }
}

struct db_update *db_update_create(const struct db_update *update)
{
    return memory_copy(update, sizeof *update);
}

void db_update_free(struct db_update *update)
{
    switch (update->type) {
    case DB_UPDATE_BOARD:
        message_free(&update->board.message);
        free(update->board.parse_error);
        free(update->board.run_result);
        free(update->board.checkpoint);
        break;
    case DB_UPDATE_CAMPAIGN:
        campaign_settings_close(&update->campaign.settings);
        break;
    case DB_UPDATE_READINGS:
        free(update->readings.readings.items);
        break;
    case DB_UPDATE_JOURNAL_ENTRY:
        free((void *)update->journal_entry.user);
        free((void *)update->journal_entry.text);
        break;
    case DB_UPDATE_DESTINATION_PROGRESS:
        json_decref(update->destination_progress);
        break;
    }
    free(update);
}
