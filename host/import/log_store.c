/* Three clocks appear here. "Log time" is the UTC time that a line states, in microseconds. "Run time" is a monotonic
 * clock in nanoseconds that shows RUN_START_NS when the run starts; struct log_run works in it. "Campaign time" is what
 * is stored: the run's start plus the run time elapsed, plus the log set's clock correction. */
#include "host/import/log_store.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/external/log_run.h"
#include "common/external/setup_header.h"
#include "host/store/events.h"
#include "host/store/log_runs.h"
#include "host/store/runs.h"

/* It is positive because a run time of 0 means that a line has no time. */
static constexpr int64_t RUN_START_NS = SECOND_NS;
static constexpr int64_t PROGRESS_INTERVAL_NS = 10 * SECOND_NS;
/* A server declares a board failed long before this, so a longer gap between two lines is a step of its clock. */
static constexpr int64_t MAX_LINE_GAP_US = 6 * HOUR_US;
/* A time may precede that of the previous line by this much, because some lines have only whole seconds. */
static constexpr int64_t MAX_JITTER_US = 2 * SECOND_US;

struct importer {
    struct db *db;
    const struct log_file *file;
    const struct log_store_options *options;
    int64_t run_id;
    struct log_run run;
    struct progress stored_progress; /* as of the last row in the table `progress` */

    struct string_view remaining; /* the content after the current line */
    int line_number;
    struct log_time_cache time_cache;
    int64_t previous_line_us; /* the log time of the last line that had a usable one */
    int64_t clock_step_us;    /* the sum of the steps of the server's clock so far */

    struct log_line closing_line; /* #SERVER_END or #SERVER_DUE */
    int closing_line_number;      /* 0 if there is none */
};

static int64_t convert_to_campaign_time_us(const struct importer *importer, int64_t run_time_ns)
{
    return importer->file->started_us + importer->options->clock_offset_us + (run_time_ns - RUN_START_NS) / 1000;
}

static void report_problem(const struct importer *importer, const char *message)
{
    importer->options->on_problem(importer->options->context, importer->line_number, message);
}

/* Reports "the time 'DATE' PROBLEM". */
static void report_time_problem(const struct importer *importer, int line_number, struct log_date date,
                                const char *problem)
{
    char *message = text_format("the time '%s' %s", log_file_format_date(date).text, problem);
    importer->options->on_problem(importer->options->context, line_number, message);
    free(message);
}

static void on_sdc(void *context, const struct sdc_report *report)
{
    const struct importer *importer = context;
    json_auto_t *details = sdc_report_format_json(report);
    char *details_json = json_dumps(details, JSON_COMPACT);
    struct sdc_event event = {
        .time_us = convert_to_campaign_time_us(importer, report->time_ns),
        .iteration = report->iteration,
        .repeat_of_iteration = report->repeat_of_iteration,
        .is_critical = report->severity == SDC_SEVERITY_CRITICAL,
        .is_external = true,
        .has_severity = report->severity != SDC_SEVERITY_UNKNOWN,
        .details_json = details_json,
        .payload = report->payload.data,
        .payload_size = report->payload.size,
    };
    events_add_sdc(importer->db, importer->run_id, &event);
    free(details_json);
}

/* Stores the iterations that were completed since the last call, if there are any. */
static void store_progress(struct importer *importer)
{
    const struct progress *current = &importer->run.progress, *stored = &importer->stored_progress;
    bool is_first_row = stored->iteration_count == 0;
    int64_t previous_count = is_first_row ? importer->run.unlogged_iteration_count : stored->iteration_count;
    struct log_progress row = {
        .from_us =
            convert_to_campaign_time_us(importer, is_first_row ? current->start_ns : stored->last_iteration_end_ns),
        .to_us = convert_to_campaign_time_us(importer, current->last_iteration_end_ns),
        .iteration_count = current->iteration_count - previous_count,
        .busy_ns = current->busy_ns - stored->busy_ns,
    };
    if (current->iteration_count == stored->iteration_count || row.to_us == row.from_us)
        return;

    if (!importer->file->is_from_server) /* a board's own log cannot show a DUE, so it has no exposure to them */
        row.due_from_us = row.to_us;
    else if (is_first_row) /* a failure before the first iteration ends does not count as a DUE */
        row.due_from_us = convert_to_campaign_time_us(importer, current->first_iteration_end_ns);
    else
        row.due_from_us = row.from_us;
    log_runs_add_progress(importer->db, importer->run_id, &row);
    importer->stored_progress = *current;
}

/* The current line is `gap_us` after the previous one. Tests whether the next line is much closer than that to the
 * previous one, which means that this timestamp is corrupt and the clock has not been stepped. */
static bool is_timestamp_outlier(struct importer *importer, int64_t gap_us)
{
    struct string_view remaining = importer->remaining;
    struct log_line next_line;
    int64_t next_us;
    return log_line_parse_next(&remaining, &next_line) &&
           log_file_convert_time(&importer->time_cache, next_line.timestamp, importer->previous_line_us, &next_us) &&
           llabs(next_us - importer->previous_line_us) < llabs(gap_us) / 2;
}

/* Returns the line's run time, or 0 if it has no usable timestamp. Steps of the server's clock are subtracted, so that
 * run time is continuous and never decreases. */
static int64_t compute_line_run_time_ns(struct importer *importer, const struct log_line *line)
{
    if (!importer->file->has_timestamps || !line->timestamp.year)
        return 0;
    int64_t line_us;
    bool exists = log_file_convert_time(&importer->time_cache, line->timestamp, importer->previous_line_us, &line_us);
    int64_t gap_us = exists ? line_us - importer->previous_line_us : 0;
    bool is_backward = gap_us < -MAX_JITTER_US;
    if (!exists || ((is_backward || gap_us > MINUTE_US) && is_timestamp_outlier(importer, gap_us))) {
        report_time_problem(importer, importer->line_number, line->timestamp,
                            "does not exist or contradicts the adjacent lines; the iteration times are used instead");
        return 0;
    }
    importer->previous_line_us = line_us;
    if (is_backward || gap_us > MAX_LINE_GAP_US) {
        report_time_problem(importer, importer->line_number, line->timestamp,
                            "shows a step of the server's clock; the run continues from the previous line's time");
        importer->clock_step_us += gap_us;
        return 0;
    }
    /* The limit keeps the conversion to nanoseconds, and later sums, from overflowing. */
    constexpr int64_t MAX_ELAPSED_US = CLOCK_MAX_MONOTONIC_NS / 2000;
    int64_t elapsed_us = MIN(line_us - importer->clock_step_us - importer->file->started_us, MAX_ELAPSED_US);
    int64_t latest_known_ns = MAX(importer->run.progress.last_step_ns, RUN_START_NS);
    return MAX(RUN_START_NS + elapsed_us * 1000, latest_known_ns);
}

static void import_line(struct importer *importer, const struct log_line *line)
{
    int64_t run_time_ns = compute_line_run_time_ns(importer, line);
    if (line->has_binary_bytes)
        report_problem(importer, "the line contains bytes that are not ASCII text; check the file for corruption");
    /* #END and the server's lines are often the last, and need no newline. */
    if (line->is_truncated && line->kind != LOG_BLANK && line->kind < LOG_END)
        report_problem(importer, "the line is truncated; if a complete copy of the log exists, import that");
    if (line->kind == LOG_SERVER_END || line->kind == LOG_SERVER_DUE) {
        importer->closing_line = *line;
        importer->closing_line_number = importer->line_number;
    }
    /* Progress is stored just before an #IT line, because only then is it known whether the previous iteration had a
     * repeated SDC, whose time is not exposure. */
    if (line->kind == LOG_IT && run_time_ns - importer->stored_progress.last_iteration_end_ns > PROGRESS_INTERVAL_NS)
        store_progress(importer);
    const char *problem = log_run_handle_line(&importer->run, line, run_time_ns);
    if (problem)
        report_problem(importer, problem);
}

/* Returns the time from the run's start to the server's closing line, or -1 if there is none with a plausible time. */
static int64_t compute_closing_elapsed_us(struct importer *importer)
{
    /* A run can last this many times as long as its iterations show, plus MAX_LINE_GAP_US. */
    constexpr int64_t MAX_DURATION_FACTOR = 100;
    struct log_date date = log_date_parse(importer->closing_line.text);
    if (!importer->closing_line_number || !date.year)
        return -1;
    int64_t started_us = importer->file->started_us, closing_us;
    int64_t expected_us = started_us + importer->run.total_iteration_ns / 1000;
    if (log_file_convert_time(&importer->time_cache, date, expected_us, &closing_us)) {
        int64_t elapsed_us = closing_us - importer->clock_step_us - started_us;
        int64_t min_elapsed_us = MAX(importer->run.progress.last_step_ns - RUN_START_NS, 0) / 1000;
        if (elapsed_us >= min_elapsed_us - MAX_JITTER_US &&
            elapsed_us < MAX_DURATION_FACTOR * min_elapsed_us + MAX_LINE_GAP_US)
            return MAX(elapsed_us, min_elapsed_us);
    }
    report_time_problem(importer, importer->closing_line_number, date,
                        "cannot be the end of this run; its duration is computed from its iterations instead");
    return -1;
}

/* Returns the action that the server's #SERVER_DUE line names, or RECOVERY_LEVEL_NONE if the log has no such line. */
static enum recovery_level parse_recovery_level(const struct log_line *closing_line)
{
    if (closing_line->kind != LOG_SERVER_DUE)
        return RECOVERY_LEVEL_NONE;
    if (string_view_find(closing_line->text, "power") || string_view_find(closing_line->text, "hard"))
        return RECOVERY_LEVEL_POWER_CYCLE;
    return string_view_find(closing_line->text, "OS") ? RECOVERY_LEVEL_REBOOT : RECOVERY_LEVEL_RESTART;
}

/* The program's own last lines take precedence, because a server also writes #SERVER_DUE when a program has exited. */
static enum run_ending classify_ending(const struct importer *importer)
{
    switch (importer->run.ending) {
    case LOG_ENDING_FINISHED:
        return RUN_ENDING_FINISHED;
    case LOG_ENDING_ABORTED:
        return RUN_ENDING_ABORTED;
    case LOG_ENDING_FAILED:
    case LOG_ENDING_POWER_CYCLE_REQUEST:
        return RUN_ENDING_DEVICE_ERROR;
    case LOG_ENDING_NONE:
        break;
    }
    if (!importer->closing_line_number)
        return RUN_ENDING_UNKNOWN;
    if (importer->closing_line.kind == LOG_SERVER_END)
        return RUN_ENDING_STOPPED;
    bool was_restart_enough = parse_recovery_level(&importer->closing_line) == RECOVERY_LEVEL_RESTART;
    return was_restart_enough ? RUN_ENDING_SILENCE : RUN_ENDING_BOARD_LOST;
}

static bool is_silent_failure(enum run_ending ending)
{
    return ending == RUN_ENDING_SILENCE || ending == RUN_ENDING_BOARD_LOST;
}

/* Returns the run time at which the run ended. A program that went silent failed between its last line and the next one
 * that was expected, so the estimate is halfway between those, but not after the server's closing line.
 * `closing_elapsed_us` is the time from the start to that line, or -1 if there is none. */
static int64_t estimate_end_ns(const struct importer *importer, enum run_ending ending, int64_t closing_elapsed_us)
{
    const struct log_run *run = &importer->run;
    int64_t last_progress_ns = MAX(run->progress.last_step_ns, RUN_START_NS);
    if (!importer->file->has_timestamps)
        return last_progress_ns;
    if (run->ending != LOG_ENDING_NONE)
        return MAX(last_progress_ns, run->ended_ns);
    if (!is_silent_failure(ending))
        return last_progress_ns;
    int64_t halfway_ns = last_progress_ns + log_run_get_report_interval_ns(run) / 2;
    return closing_elapsed_us < 0 ? halfway_ns : MIN(halfway_ns, RUN_START_NS + closing_elapsed_us * 1000);
}

/* Only a server's log can show a DUE. A run with an unknown end may have been one, if it had started working. */
static bool ends_in_due(const struct importer *importer, const struct log_run_end *end)
{
    bool is_failure = end->ending == RUN_ENDING_DEVICE_ERROR || is_silent_failure(end->ending);
    bool is_possible_failure = end->ending == RUN_ENDING_UNKNOWN && end->has_progress;
    return importer->file->is_from_server && (is_failure || is_possible_failure);
}

/* Stores the DUE that ended the run. It is excluded from the rates if the ending is unknown, or if the run completed no
 * iteration. The detail `last_words` is the program's exit report. */
static void store_due(const struct importer *importer, const struct log_run_end *end)
{
    constexpr size_t MAX_CLOSING_TEXT_LENGTH = 200;
    json_auto_t *details = json_object();
    if (end->exit_report)
        json_object_set_new(details, "last_words", json_deep_copy(end->exit_report));
    if (importer->closing_line_number)
        json_object_set_new(details, "closing_line",
                            string_view_to_json(importer->closing_line.text, MAX_CLOSING_TEXT_LENGTH));
    struct due_event due = {
        .time_us = end->ended_us,
        .iteration = end->iteration_count + 1,
        .cause = end->ending,
        .details = details,
    };
    if (end->ending == RUN_ENDING_UNKNOWN)
        due.exclusion_reason = EXCLUSION_REASON_UNKNOWN_END;
    else if (!end->has_progress) /* a failed start belongs to the recovery from the previous DUE */
        due.exclusion_reason = EXCLUSION_REASON_FOLLOW_UP;
    else
        due.recovered_by = parse_recovery_level(&importer->closing_line);
    events_add_due(importer->db, importer->run_id, &due);
}

/* Stores how and when the run ended, and a DUE if it failed. `closing_elapsed_us` is the time from the start to the
 * server's closing line, or -1 if there is none. */
static void store_ending(const struct importer *importer, int64_t closing_elapsed_us)
{
    const struct log_run *run = &importer->run;
    enum run_ending ending = classify_ending(importer);
    bool has_exit_report = run->ending != LOG_ENDING_NONE && run->error_message[0];
    json_auto_t *exit_report = has_exit_report ? JSON_OBJECT({"message", json_from_text(run->error_message)}) : nullptr;
    struct log_run_end end = {
        .ended_us = convert_to_campaign_time_us(importer, estimate_end_ns(importer, ending, closing_elapsed_us)),
        .ending = ending,
        .exit_report = exit_report,
        .iteration_count = run->progress.iteration_count,
        .busy_ns = run->progress.busy_ns,
        .has_progress = run->progress_line_count != 0,
        .last_iteration_us = convert_to_campaign_time_us(importer, run->progress.last_iteration_end_ns),
    };
    log_runs_set_end(importer->db, importer->run_id, &end);
    if (ends_in_due(importer, &end))
        store_due(importer, &end);
}

/* The setup fields in the #SERVER_HEADER of an exported log. Each is null if it is absent. */
struct exported_setup {
    const char *command, *critical_pattern;
};

/* A run with neither a header nor an iteration gets no setup, so that it does not look like a different workload. */
static void store_setup(const struct importer *importer, const struct exported_setup *exported)
{
    const struct log_file *file = importer->file;
    if (file->header.size == 0 && importer->run.progress_line_count == 0)
        return;
    const char *option_pattern = importer->options->severity_rule->pattern;
    json_auto_t *setup = setup_header_parse(SETUP_SOURCE_LOG_HELPER, file->header, file->ecc,
                                            option_pattern ? option_pattern : exported->critical_pattern);
    if (exported->command)
        json_object_set_new(setup, "command", json_from_text(exported->command));
    runs_set_setup(importer->db, importer->run_id, setup);
}

/* Returns the rule that classifies this log's SDCs. --critical takes precedence. Otherwise an exported log's own
 * pattern is compiled into `exported_rule`, unless the run has a command: the export of such a run states each severity
 * in words that the default rule understands. An invalid pattern is reported and removed from `exported`. */
static const struct severity_rule *select_severity_rule(const struct importer *importer,
                                                        struct exported_setup *exported,
                                                        struct severity_rule *exported_rule)
{
    if (importer->options->severity_rule->pattern || exported->command)
        return importer->options->severity_rule;
    struct error err;
    if (!severity_rule_open(exported_rule, exported->critical_pattern, &err)) {
        report_problem(importer, err.message);
        exported->critical_pattern = nullptr;
    }
    return exported_rule;
}

static void import_lines(struct importer *importer)
{
    struct log_line line;
    while (log_line_parse_next(&importer->remaining, &line)) {
        import_line(importer, &line);
        if (!line.is_truncated) /* otherwise another record follows on the same line, or the file ends */
            importer->line_number++;
    }
    log_run_flush(&importer->run);
    store_progress(importer);
}

struct log_run_summary log_store_import_run(struct db *db, const struct log_file *file,
                                            const struct log_store_options *options)
{
    struct importer importer = {
        .db = db,
        .file = file,
        .options = options,
        .remaining = file->content,
        .line_number = 1,
        .previous_line_us = file->started_us,
    };
    json_auto_t *exported_json = json_loadb(file->exported_setup.data, file->exported_setup.size, 0, nullptr);
    struct exported_setup exported = {
        .command = json_get_text(exported_json, "command"),
        .critical_pattern = json_get_text(exported_json, "critical_pattern"),
    };
    struct severity_rule exported_rule = {};
    importer.run = (struct log_run){
        .rule = select_severity_rule(&importer, &exported, &exported_rule),
        .on_sdc = on_sdc,
        .owner = &importer,
        .opened_ns = RUN_START_NS,
        .has_seen_start = !file->is_from_server, /* a server may have missed the first datagrams */
    };
    json_auto_t *workload = string_view_to_json(file->benchmark_name, file->benchmark_name.size);
    importer.run_id = log_runs_add_run(db, options->board_id, json_string_value(workload),
                                       convert_to_campaign_time_us(&importer, RUN_START_NS));

    import_lines(&importer);
    int64_t closing_elapsed_us = compute_closing_elapsed_us(&importer);
    store_ending(&importer, closing_elapsed_us);
    store_setup(&importer, &exported);
    struct log_run_summary summary = {
        .run_id = importer.run_id,
        .busy_ns = importer.run.total_iteration_ns,
        .closing_elapsed_us = closing_elapsed_us,
        .has_normal_end = closing_elapsed_us >= 0 && classify_ending(&importer) == RUN_ENDING_STOPPED,
    };
    log_run_close(&importer.run);
    severity_rule_close(&exported_rule);
    return summary;
}
