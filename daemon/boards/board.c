#include "daemon/boards/board.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* How often a checkpoint is saved when only the iteration count has changed. */
static constexpr int64_t CHECKPOINT_INTERVAL_US = 500 * MILLISECOND_US;

static int64_t get_now_us(const struct board *board)
{
    return timebase_get_now_us(&board->context->timebase);
}

static void add_proven_command(struct board *board, const struct start_command *command)
{
    *APPEND(board->proven_commands, board->proven_command_count) = start_command_clone(command);
}

struct board *board_create(struct daemon_context *context, const struct stored_board *stored)
{
    struct board *board = NEW(struct board);
    *board = (struct board){
        .context = context,
        .subject.board_id = stored->id,
        .is_paused = stored->checkpoint.is_paused,
        .last_run_command = stored->run_command ? start_command_clone(stored->run_command) : nullptr,
        /* The state stays BOARD_STATE_UNKNOWN, so that the first input saves a checkpoint. */
        .checkpoint.schedule_cursor = stored->checkpoint.schedule_cursor,
        .agent_id = stored->agent_id,
        .clock.offset_us = stored->clock_offset_us,
        .received_sequence = stored->committed_sequence,
        .committed_sequence = stored->committed_sequence,
    };
    board->supervisor = (struct supervisor){
        .run_state = stored->run_state,
        .progress = {.last_iteration_end_ns = stored->last_report_ns, .last_step_ns = stored->last_report_ns},
        .escalation.level = stored->checkpoint.recovery_level,
        .is_recovering = stored->is_recovering,
        .has_had_agent = stored->has_had_agent,
        .is_switched_off = stored->checkpoint.is_switched_off,
    };
    snprintf(board->subject.name, sizeof board->subject.name, "%s", stored->name);
    for (size_t i = 0; i < stored->proven_command_count; i++)
        add_proven_command(board, stored->proven_commands[i]);
    return board;
}

void board_free(struct board *board)
{
    if (board->transport)
        board->transport->close(board->transport);
    subprocess_detach(&board->power_subprocess);
    schedule_free(&board->schedule);
    outlet_free(board->outlet);
    free(board->last_run_command);
    for (size_t i = 0; i < board->proven_command_count; i++)
        free(board->proven_commands[i]);
    free((void *)board->proven_commands);
    free(board);
}

/* Raises the alert that the entry's workload cannot start, or clears it if `text` is nullptr. */
static void set_workload_alert(struct board *board, const struct schedule_entry *entry, const char *text)
{
    journal_set_alert(&board->context->journal, &board->subject, ALERT_WORKLOAD, entry->command->workload, text);
}

/* Replaces the schedule with that of `board_config`, or with an empty one if that is nullptr because the campaign file
 * no longer lists the board. The new schedule marks no workload as misconfigured, since the reload may have fixed it. A
 * workload is proven if it has already produced a correct output on this board. */
static void rebuild_schedule(struct board *board, const struct config *config, const struct config_board *board_config)
{
    for (size_t i = 0; i < board->schedule.entry_count; i++)
        set_workload_alert(board, &board->schedule.entries[i], nullptr);
    schedule_free(&board->schedule);
    if (!board_config)
        return;
    board->schedule = schedule_create(config, board_config, &board->checkpoint.schedule_cursor);
    for (size_t i = 0; i < board->proven_command_count; i++) {
        struct schedule_entry *entry = schedule_find_entry(&board->schedule, board->proven_commands[i]);
        if (entry)
            entry->health = WORKLOAD_PROVEN;
    }
}

void board_configure(struct board *board, const struct config *config, const struct config_board *board_config)
{
    rebuild_schedule(board, config, board_config);
    outlet_free(board->outlet);
    board->outlet = board_config ? config_create_outlet(config, board_config) : nullptr;
    board->default_hang_timeout_us = llround(config->timeouts.hang_s * 1e6);

    struct supervisor_settings *settings = &board->supervisor.settings;
    settings->load_timeout_us = llround(config->timeouts.load_s * 1e6);
    settings->silence_timeout_us = llround(config->timeouts.silence_s * 1e6);
    settings->boot_timeout_us = llround(config->timeouts.boot_s * 1e6);
    settings->outage_timeout_us = llround(config->timeouts.outage_s * 1e6);
    settings->can_power_cycle = board->outlet != nullptr;
}

/* Called when the power action's subprocess exits. `status` is 0 after success; otherwise `output` holds the error. */
static void on_power_action_done(void *owner, int status, const char *output)
{
    struct board *board = owner;
    struct daemon_context *context = board->context;
    bool has_succeeded = status == 0;
    journal_set_alert(&context->journal, &board->subject, ALERT_SWITCH, nullptr, has_succeeded ? nullptr : output);

    /* If the operator's action has not started yet, the one that has just finished was the supervisor's own. */
    if (board->power_request_id && board->supervisor.requested_power_action == POWER_ACTION_NONE) {
        context->on_request_done(context->request_owner, board->power_request_id, has_succeeded,
                                 has_succeeded ? "Done." : output);
        board->power_request_id = 0;
    }
    board_handle_input(board, &(struct supervisor_input){INPUT_POWER_ACTION_DONE, .has_succeeded = has_succeeded});
}

/* Runs `beamrigd --switch ACTION` as a subprocess. An unresponsive switch then delays no other board, and a power cycle
 * is completed even if the daemon dies. */
static void start_power_action(struct board *board, enum power_action action)
{
    const char *action_name = power_action_get_name(action);
    journal_add_entry(&board->context->journal, &board->subject, JOURNAL_KIND_POWER, nullptr, "%s", action_name);
    /* A reload can remove the outlet while the operator's request waits for the run to stop. */
    if (!board->outlet) {
        on_power_action_done(
            board, EXIT_FAILURE,
            "the campaign file no longer sets `switch` for this board; restore it, and run `beamrig reload`");
        return;
    }
    if (power_action_is_interrupting(action) && board->transport->on_power_cut)
        board->transport->on_power_cut(board->transport);

    const char *const argv[] = {"/proc/self/exe", "--switch", action_name, nullptr};
    json_auto_t *outlet = outlet_format_json(board->outlet);
    char *outlet_text = json_dumps(outlet, 0);
    subprocess_start(&board->power_subprocess, &board->context->loop, argv, outlet_text, on_power_action_done, board);
    free(outlet_text);
}

/* Sends the start, stop, kill or reboot command in `actions`, if there is one, through the board's transport. */
static void send_supervisor_command(struct board *board, const struct supervisor_actions *actions)
{
    struct daemon_message message;
    switch (actions->command) {
    case SUPERVISOR_COMMAND_NONE:
        return;
    case SUPERVISOR_COMMAND_START:
        assert(!board_is_retired(board));
        message = (struct daemon_message){.type = DAEMON_MESSAGE_START};
        message.start = *schedule_get_current_entry(&board->schedule)->command;
        /* The run starts with the batch that failed. If that error has survived the restart, the run then has no
         * correct output, and the error is not counted a second time. */
        message.start.first_batch = board->first_batch;
        break;
    case SUPERVISOR_COMMAND_STOP:
        message = (struct daemon_message){.type = DAEMON_MESSAGE_STOP};
        break;
    case SUPERVISOR_COMMAND_KILL:
        message = (struct daemon_message){.type = DAEMON_MESSAGE_KILL, .kill_reason = actions->kill_reason};
        break;
    case SUPERVISOR_COMMAND_REBOOT:
        message = (struct daemon_message){.type = DAEMON_MESSAGE_REBOOT};
        break;
    }
    board->transport->send_command(board->transport, &message);
}

/* Executes and journals the command, the backoff and the power action in `actions`. */
static void execute_actions(struct board *board, const struct supervisor_actions *actions)
{
    struct journal *journal = &board->context->journal;
    send_supervisor_command(board, actions);
    if (actions->command == SUPERVISOR_COMMAND_REBOOT)
        journal_add_entry(journal, &board->subject, JOURNAL_KIND_REBOOT, nullptr,
                          "restarting the workload has not helped");
    if (actions->backoff_us && !actions->marks_misconfigured)
        journal_add_entry(journal, &board->subject, JOURNAL_KIND_BACKOFF, nullptr, "for %.0f s",
                          (double)actions->backoff_us / 1e6);
    if (actions->power_action != POWER_ACTION_NONE)
        start_power_action(board, actions->power_action);
}

/* Returns the workload's explanation of its exit: the message of its exit report, or else the end of its output.
 * Returns an empty string unless the input is an `exited` record. */
static const char *get_exit_message(const struct supervisor_input *input)
{
    if (input->type != INPUT_RECORD || input->record->type != RECORD_EXITED)
        return "";
    const struct exited_record *exited = &input->record->exited;
    return exited->has_exit_report && exited->exit_report.message ? exited->exit_report.message : exited->output;
}

/* Logs "DUE" for a failure that counts in the rates, "failed" for any other failure, and "ended" otherwise. */
static void log_run_end(const struct board *board, const struct run_result *result, const char *exit_message)
{
    const char *outcome = "ended";
    if (result->is_failure)
        outcome = run_result_is_counted_due(result) ? "DUE" : "failed";
    log_info("%s: %s after %" PRId64 " iterations: %s%s%s", board->subject.name, outcome,
             result->progress.iteration_count, run_ending_get_name(result->ending), exit_message[0] ? ": " : "",
             exit_message);
}

/* Records that the last run's workload cannot start, and raises an alert that quotes `exit_message`. Its time slice
 * ends, and it is retried in its next one. */
static void mark_workload_misconfigured(struct board *board, const char *exit_message, int64_t now_us)
{
    struct schedule_entry *entry = schedule_find_entry(&board->schedule, board->last_run_command);
    if (!entry)
        return;
    char *text = text_format(
        "the workload '%s' cannot start, and recovery actions do not help; check its configuration, and see "
        "`beamrig events` for details: %s",
        entry->command->workload, exit_message);
    set_workload_alert(board, entry, text);
    free(text);
    entry->health = WORKLOAD_MISCONFIGURED;
    if (entry == schedule_get_current_entry(&board->schedule))
        schedule_advance(&board->schedule, now_us);
}

/* Records that the last run's workload has produced a correct output. */
static void mark_workload_proven(struct board *board)
{
    struct schedule_entry *entry = schedule_find_entry(&board->schedule, board->last_run_command);
    if (!entry || entry->health == WORKLOAD_PROVEN)
        return;
    set_workload_alert(board, entry, nullptr);
    entry->health = WORKLOAD_PROVEN;
    add_proven_command(board, entry->command);
}

/* Returns the board's supervision state as the database stores it. A retired board, which the campaign file no longer
 * lists, has an empty schedule. It keeps its last schedule cursor, so that it resumes the same time slice if it is
 * listed again. */
static struct board_checkpoint make_checkpoint(const struct board *board)
{
    const struct supervisor *supervisor = &board->supervisor;
    bool is_retired = board_is_retired(board);
    return (struct board_checkpoint){
        .state = is_retired ? BOARD_STATE_RETIRED : supervisor_get_board_state(supervisor),
        .recovery_level = supervisor->escalation.level,
        .is_paused = board->is_paused,
        .is_switched_off = supervisor->is_switched_off,
        .iteration_count = supervisor->progress.iteration_count,
        .schedule_cursor = is_retired ? board->checkpoint.schedule_cursor : schedule_get_cursor(&board->schedule),
    };
}

static bool is_same_cursor(const struct schedule_cursor *a, const struct schedule_cursor *b)
{
    bool has_same_start = a->slice_start == b->slice_start || (isnan(a->slice_start) && isnan(b->slice_start));
    return has_same_start && a->metric == b->metric && strcmp(a->workload, b->workload) == 0;
}

/* Compares all fields but the iteration count. */
static bool has_same_state(const struct board_checkpoint *a, const struct board_checkpoint *b)
{
    return a->state == b->state && a->recovery_level == b->recovery_level && a->is_paused == b->is_paused &&
           a->is_switched_off == b->is_switched_off && is_same_cursor(&a->schedule_cursor, &b->schedule_cursor);
}

/* Adds a checkpoint to `update` if the board's state has changed. A new iteration count alone is saved only on the
 * first tick of each checkpoint interval. That is the same tick for all boards, so they share one commit. */
static void add_checkpoint_if_due(struct board *board, struct board_update *update, bool is_tick, int64_t now_us)
{
    struct board_checkpoint checkpoint = make_checkpoint(board);
    bool is_new_interval = now_us / CHECKPOINT_INTERVAL_US != board->checkpoint_time_us / CHECKPOINT_INTERVAL_US;
    bool is_count_due = is_tick && is_new_interval && checkpoint.iteration_count != board->checkpoint.iteration_count;
    if (!is_count_due && has_same_state(&checkpoint, &board->checkpoint))
        return;
    board->checkpoint = checkpoint;
    board->checkpoint_time_us = now_us;
    update->checkpoint = memory_copy(&checkpoint, sizeof checkpoint);
}

/* Refreshes the settings that depend on the schedule and on the operator's commands. */
static void update_supervisor_settings(struct board *board)
{
    struct supervisor_settings *settings = &board->supervisor.settings;
    const struct schedule_entry *scheduled = schedule_get_current_entry(&board->schedule);
    const struct schedule_entry *last_run = schedule_find_entry(&board->schedule, board->last_run_command);
    settings->is_idle = !scheduled || board->is_paused || board->context->is_stopping;
    settings->is_passive = board->context->is_passive;
    settings->is_wrong_workload = last_run != scheduled;
    settings->hang_timeout_us = last_run ? last_run->command->hang_timeout_us : board->default_hang_timeout_us;
    settings->workload_health = last_run ? last_run->health : WORKLOAD_UNTRIED;
}

/* Adds the supervisor's conclusions to `update`, and submits it unless it is empty. */
static void submit_update(struct board *board, const struct supervisor_actions *actions, struct board_update *update)
{
    update->board_id = board->subject.board_id;
    update->agent_id = board->agent_id;
    update->clock_offset_us = board->clock.offset_us;
    update->reopens_run = actions->reopens_run;
    update->has_recovered = actions->has_recovered;
    update->recovered_by = actions->recovered_by;
    if (actions->ends_run)
        update->run_result = memory_copy(&actions->run_result, sizeof actions->run_result);

    if (update->message.body || update->is_new_agent || update->reopens_run || update->has_recovered ||
        update->run_result || update->checkpoint)
        db_writer_submit(&board->context->writer,
                         db_update_create(&(struct db_update){.type = DB_UPDATE_BOARD, .board = *update}));
}

/* Runs the supervisor on one input. `update` holds what the input itself adds to the database, and is consumed. */
static void process_input(struct board *board, const struct supervisor_input *input, struct board_update *update)
{
    int64_t now_us = get_now_us(board);
    update_supervisor_settings(board);
    struct supervisor_actions actions = supervisor_handle_input(&board->supervisor, input, now_us);

    if (actions.reopens_run)
        log_info("%s: the run had not ended after all, so its presumed end is withdrawn", board->subject.name);
    if (actions.ends_run)
        log_run_end(board, &actions.run_result, get_exit_message(input));
    if (actions.marks_misconfigured)
        mark_workload_misconfigured(board, get_exit_message(input), now_us);
    else if (actions.proves_workload)
        mark_workload_proven(board);

    add_checkpoint_if_due(board, update, input->type == INPUT_TICK, now_us);
    submit_update(board, &actions, update);
    execute_actions(board, &actions);
}

void board_handle_input(struct board *board, const struct supervisor_input *input)
{
    assert(input->type != INPUT_CONNECTED && input->type != INPUT_RECORD);
    process_input(board, input, &(struct board_update){});
}

void board_register_agent(struct board *board, const char *agent_id, bool is_same_agent)
{
    snprintf(board->agent_id.text, sizeof board->agent_id.text, "%s", agent_id);
    process_input(board, &(struct supervisor_input){INPUT_CONNECTED, .is_same_agent = is_same_agent},
                  &(struct board_update){.is_new_agent = !is_same_agent});
    /* The input may have ended a run, whose times are on the old agent's clock. So that clock is reset only now. */
    if (!is_same_agent) {
        board->clock = (struct board_clock){};
        board->received_sequence = 0;
        board->committed_sequence = 0;
        board->last_record_ns = 0;
    }
}

void board_log_invalid_message(struct board *board, const char *parse_error)
{
    board->invalid_message_count++;
    if (journal_is_warning_due(board->invalid_message_count))
        log_warning("%s: %s (%" PRId64 " invalid messages so far); check that the agent's version is %s",
                    board->subject.name, parse_error, board->invalid_message_count, BEAMRIG_VERSION);
}

/* Returns false for a record that has been received before, as happens after a reconnection. */
static bool accept_sequence(struct board *board, int64_t sequence)
{
    if (sequence <= board->received_sequence)
        return false;
    int64_t missing_count = sequence - 1 - board->received_sequence;
    if (missing_count > 0)
        journal_add_entry(&board->context->journal, &board->subject, JOURNAL_KIND_SEQUENCE_GAP, nullptr,
                          "%" PRId64 " of its agent's records never came", missing_count);
    board->received_sequence = sequence;
    return true;
}

/* Estimates those fields of an invalid record for which a value of 0 would misdate or exclude events. */
static void fill_missing_fields(const struct board *board, struct record *record)
{
    int64_t now_us = get_now_us(board);
    /* Records arrive in order, but can be hours late. So the previous record's time is better than the arrival time. */
    if (record->time_ns == 0)
        record->time_ns = board->last_record_ns;
    if (record->time_ns == 0)
        record->time_ns = (now_us - board->clock.offset_us) * 1000;
    if (record->type == RECORD_AGENT_RESTART && record->clock_offset_us == 0)
        record->clock_offset_us = now_us - record->time_ns / 1000;
    /* Without progress, the run would seem to have failed before its first iteration, and none of its events would
     * count. */
    if (record->type == RECORD_EXITED && record->exited.progress.step_count == 0)
        record->exited.progress = board->supervisor.progress;
    if (record->type == RECORD_ENDING && record->ending.progress.step_count == 0)
        record->ending.progress = board->supervisor.progress;
}

void board_handle_record(struct board *board, struct message *message, const struct record *record,
                         const char *parse_error)
{
    /* A record without a valid sequence number can be neither deduplicated nor acknowledged, but is still stored. */
    assert(record->sequence > 0 || parse_error);
    if (record->sequence > 0 && !accept_sequence(board, record->sequence))
        return;

    bool is_new_agent = record->type == RECORD_AGENT_RESTART;
    struct board_update update = {.message = *message, .record = *record, .is_new_agent = is_new_agent};
    *message = (struct message){};
    if (parse_error) {
        board_log_invalid_message(board, parse_error);
        fill_missing_fields(board, &update.record);
        update.parse_error = text_copy(parse_error);
    }
    board->last_record_ns = update.record.time_ns;
    if (record->type == RECORD_PERSISTENT_ERROR)
        board->first_batch = record->persistent_error.batch_index;
    if (record->type == RECORD_STARTED) {
        free(board->last_run_command);
        board->last_run_command = start_command_clone(&record->started.command);
    }

    process_input(board, &(struct supervisor_input){INPUT_RECORD, .record = &update.record}, &update);
    /* As in board_register_agent, the old clock applies until the old agent's run has been ended. */
    if (is_new_agent)
        board->clock = (struct board_clock){.offset_us = update.record.clock_offset_us};
}

void board_handle_commit(struct board *board, const struct board_update *update)
{
    /* The update can be from an earlier agent, whose sequence numbers mean nothing to the current one. */
    if (strcmp(update->agent_id.text, board->agent_id.text) == 0)
        board->committed_sequence = MAX(board->committed_sequence, update->record.sequence);
}

void board_request_power_action(struct board *board, enum power_action action, int64_t request_id)
{
    assert(board->outlet && !board->power_request_id);
    board->power_request_id = request_id;
    board_handle_input(board, &(struct supervisor_input){INPUT_POWER_REQUEST, .power_action = action});
}

/* Switches to the next workload if the current time slice is complete, and journals the switch. */
static void advance_schedule_if_due(struct board *board)
{
    if (board->supervisor.settings.is_idle || board->context->is_passive)
        return;
    const struct schedule_entry *previous = schedule_get_current_entry(&board->schedule);
    schedule_advance_if_due(&board->schedule, get_now_us(board));
    const struct schedule_entry *current = schedule_get_current_entry(&board->schedule);
    if (current != previous)
        journal_add_entry(&board->context->journal, &board->subject, JOURNAL_KIND_TIME_SLICE, nullptr, "%s",
                          current->command->workload);
}

static const char *get_alert_text(enum supervisor_alert alert)
{
    switch (alert) {
    case SUPERVISOR_ALERT_RECOVERY_FAILED:
        return "every recovery action has failed; the daemon keeps retrying with an increasing delay, but the board "
               "may need repair";
    case SUPERVISOR_ALERT_NEVER_CONNECTED:
        return "its agent has never connected; check that the agent runs with this board's name and the campaign key";
    case SUPERVISOR_ALERT_NO_POWER_SWITCH:
        return "it is not responding, and has no power switch; restart it by hand";
    case SUPERVISOR_ALERT_NONE:
        break;
    }
    return nullptr;
}

static void update_recovery_alert(struct board *board)
{
    enum supervisor_alert alert = supervisor_get_alert(&board->supervisor);
    if (alert == board->active_alert)
        return;
    board->active_alert = alert;
    /* An active alert keeps its text, so it is cleared before the new one is raised. */
    journal_set_alert(&board->context->journal, &board->subject, ALERT_RECOVERY, nullptr, nullptr);
    journal_set_alert(&board->context->journal, &board->subject, ALERT_RECOVERY, nullptr, get_alert_text(alert));
}

void board_tick(struct board *board)
{
    board->transport->on_tick(board->transport);
    advance_schedule_if_due(board);
    board_handle_input(board, &(struct supervisor_input){.type = INPUT_TICK});
    update_recovery_alert(board);
}
