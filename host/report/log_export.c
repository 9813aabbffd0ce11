/* Existing analysis scripts count every line that contains the letters "SDC". Therefore only #SDC lines may contain
 * them, and repeats and errors of the harness get no such line; their time is not part of AccTime either. */
#include "host/report/log_export.h"

#include "common/base/memory.h"
#include "common/external/severity_rule.h"
#include "host/import/log_file.h"
#include "host/store/store.h"

struct exporter {
    FILE *out;
    struct db *db;
    const struct export_run *run;
    int64_t last_line_us;
    int64_t sdc_count;
    int64_t wrong_value_count; /* summed over those SDCs */
    bool uses_pattern;         /* an import will match each #ERR line against the run's `critical_pattern` */

    /* The totals at the end of the current row of `progress`, and that row's mean busy time per iteration. */
    int64_t iteration_count;
    double busy_s, iteration_s;
};

/* Starts a line with a timestamp and `tag`. Timestamps never decrease. */
static void begin_line(struct exporter *exporter, int64_t time_us, const char *tag)
{
    int64_t line_us = MAX(exporter->last_line_us, time_us);
    fprintf(exporter->out, "%s.%03d %s", clock_format_local("%F %T", line_us).text,
            (int)(line_us % SECOND_US / MILLISECOND_US), tag);
    exporter->last_line_us = line_us;
}

static void end_line(const struct exporter *exporter, const char *text)
{
    text_write_printable(exporter->out, text);
    fputc('\n', exporter->out);
}

/* Ends a line with a program's message, in which "SDC" is changed to lower case. */
static void end_line_with_message(const struct exporter *exporter, const char *message)
{
    char *text = text_copy(message);
    for (char *match = strstr(text, "SDC"); match; match = strstr(match, "SDC"))
        match = mempcpy(match, "sdc", strlen("sdc"));
    end_line(exporter, text);
    free(text);
}

/* Writes the setup as space-separated key=value pairs. Spaces within a value become underscores. */
static void write_setup_fields(FILE *out, json_t *setup)
{
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach (setup, key, value) {
        char *text = json_is_string(value) ? text_copy(json_string_value(value))
                                           : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        for (char *space = strchr(text, ' '); space; space = strchr(space, ' '))
            *space = '_';
        fprintf(out, "%s%s=", separator, key);
        text_write_printable(out, text);
        free(text);
        separator = " ";
    }
}

/* Writes the #HEADER and #BEGIN lines. The setup of an external program has its original header. */
static void write_program_start(struct exporter *exporter)
{
    const struct export_run *run = exporter->run;
    begin_line(exporter, run->started_us, "#HEADER ");
    bool is_external = json_object_get(run->setup, "source");
    if (!is_external)
        write_setup_fields(exporter->out, run->setup);
    end_line(exporter, json_get_text_or(run->setup, "header", ""));
    begin_line(exporter, run->started_us, "#BEGIN ");
    end_line(exporter, clock_format_local("Y:%Y M:%m D:%d Time:%T", run->started_us).text);
}

/* Writes the #ERR lines that a libLogHelper program sent with the SDC. An unterminated last line was truncated, and is
 * omitted. */
static void write_stored_error_lines(struct exporter *exporter, const struct export_sdc *sdc)
{
    char *payload = export_queries_load_payload(exporter->db, sdc->id);
    if (!payload)
        return;
    char *line = payload;
    for (char *newline = strchr(line, '\n'); newline; newline = strchr(line, '\n')) {
        *newline = '\0';
        begin_line(exporter, sdc->time_us, "#ERR ");
        end_line(exporter, line);
        line = newline + 1;
    }
    free(payload);
}

/* Writes one #ERR line that summarizes the SDC, in words from which the default severity rule recovers its class. */
static void write_summary_error_line(struct exporter *exporter, const struct export_sdc *sdc)
{
    FILE *out = exporter->out;
    begin_line(exporter, sdc->time_us, "#ERR ");
    if (sdc->is_critical)
        fputs("critical:1 ", out);
    else if (json_object_get(sdc->details, "critical"))
        fputs("critical:0 ", out);
    fprintf(out, "wrong_values:%lld", (long long)json_get_integer(sdc->details, "wrong_values"));
    const json_t *max_difference = json_object_get(sdc->details, "max_difference");
    if (json_is_number(max_difference))
        fprintf(out, " max_difference:%.9g", json_number_value(max_difference));

    /* A message that mentions severity is omitted unless the SDC is critical, because it could change the class. */
    const char *message = json_get_text_or(sdc->details, "message", "");
    const struct severity_rule default_rule = {};
    enum sdc_severity message_severity =
        severity_rule_classify(&default_rule, (struct string_view){message, strlen(message)});
    if (!sdc->is_critical && message_severity != SDC_SEVERITY_UNKNOWN)
        message = "";
    if (message[0])
        fputc(' ', out);
    end_line_with_message(exporter, message);
}

static void write_sdc(struct exporter *exporter, const struct export_sdc *sdc)
{
    if (json_get_integer(sdc->details, "error_lines"))
        write_stored_error_lines(exporter, sdc);
    else if (!exporter->uses_pattern) /* a summary line could match the pattern by accident */
        write_summary_error_line(exporter, sdc);

    int64_t reported_count = json_get_integer(sdc->details, "wrong_values");
    int64_t wrong_value_count = MIN(MAX(reported_count, 1), INT32_MAX);
    int64_t later_iteration_count = exporter->iteration_count - sdc->iteration;
    double busy_s = exporter->busy_s - exporter->iteration_s * (double)later_iteration_count;
    exporter->wrong_value_count += wrong_value_count;
    exporter->sdc_count++;
    begin_line(exporter, sdc->time_us, "#SDC");
    fprintf(exporter->out, " Ite:%lld KerTime:%.7f AccTime:%.7f KerErr:%lld AccErr:%lld\n", (long long)sdc->iteration,
            exporter->iteration_s, busy_s, (long long)wrong_value_count, (long long)exporter->wrong_value_count);
}

/* Writes the #IT line that says that `iteration_count` iterations have taken `busy_s` in total. */
static void write_iteration(struct exporter *exporter, int64_t time_us, int64_t iteration_count, double busy_s)
{
    begin_line(exporter, time_us, "#IT");
    fprintf(exporter->out, " %lld KerTime:%.7f AccTime:%.7f\n", (long long)iteration_count - 1, exporter->iteration_s,
            busy_s);
}

/* Adds a row of `progress` to the totals. Exposure to DUEs starts when the first iteration ends, so that iteration gets
 * an #IT line of its own if the row has several. */
static void advance_to_progress(struct exporter *exporter, const struct export_progress *progress)
{
    int64_t iteration_count = MAX(progress->iteration_count, 1);
    double busy_s = MAX((double)progress->busy_ns / 1e9, 0);
    exporter->iteration_s = busy_s / (double)iteration_count;
    if (exporter->iteration_count == 0 && iteration_count > 1 && progress->due_from_us < progress->to_us)
        write_iteration(exporter, progress->due_from_us, 1, exporter->iteration_s);
    exporter->iteration_count += iteration_count;
    exporter->busy_s += busy_s;
}

/* The run's SDCs, with one row of lookahead. */
struct sdc_queue {
    struct export_cursor cursor;
    struct export_sdc next;
    bool has_next;
};

static void write_sdcs_up_to(struct exporter *exporter, struct sdc_queue *queue, int64_t last_iteration)
{
    while (queue->has_next && queue->next.iteration <= last_iteration) {
        write_sdc(exporter, &queue->next);
        json_decref(queue->next.details);
        queue->has_next = export_queries_next_sdc(queue->cursor, &queue->next);
    }
}

/* Writes an #IT line for each row of `progress`, preceded by the SDCs of that row's iterations. */
static void write_iterations_and_sdcs(struct exporter *exporter)
{
    struct export_cursor progress_cursor = export_queries_open_progress(exporter->db, exporter->run->id);
    struct sdc_queue sdcs = {.cursor = export_queries_open_sdcs(exporter->db, exporter->run->id)};
    sdcs.has_next = export_queries_next_sdc(sdcs.cursor, &sdcs.next);
    struct export_progress progress;
    while (export_queries_next_progress(progress_cursor, &progress)) {
        advance_to_progress(exporter, &progress);
        write_sdcs_up_to(exporter, &sdcs, exporter->iteration_count);
        write_iteration(exporter, progress.to_us, exporter->iteration_count, exporter->busy_s);
    }
    write_sdcs_up_to(exporter, &sdcs, INT64_MAX);
}

static const char *get_closing_tag(struct export_due due)
{
    if (due.cause == RUN_ENDING_NONE)
        return "#SERVER_END";
    switch (due.recovered_by) {
    case RECOVERY_LEVEL_POWER_CYCLE:
        return "#SERVER_DUE:power cycle";
    case RECOVERY_LEVEL_REBOOT:
        return "#SERVER_DUE:soft OS reboot";
    case RECOVERY_LEVEL_RESTART:
    case RECOVERY_LEVEL_NONE:
        break;
    }
    return "#SERVER_DUE:soft APP reboot";
}

/* Writes the program's last lines, if it ended by itself, and the server's closing line. */
static void write_ending(struct exporter *exporter)
{
    const struct export_run *run = exporter->run;
    if (run->ending == RUN_ENDING_NONE || run->ending == RUN_ENDING_UNKNOWN)
        return;
    struct export_due due = export_queries_load_due(exporter->db, run->id);
    const char *exit_message = json_get_text_or(run->exit_report, "message", "");
    if (due.cause == RUN_ENDING_DEVICE_ERROR) {
        begin_line(exporter, run->ended_us, "#INF SETUP_ERROR:");
        end_line_with_message(exporter, exit_message);
    }
    if (run->ending == RUN_ENDING_ABORTED) {
        begin_line(exporter, run->ended_us, "#ABORT ");
        end_line_with_message(exporter, exit_message);
    }
    if (due.cause == RUN_ENDING_DEVICE_ERROR || run->ending == RUN_ENDING_ABORTED || run->ending == RUN_ENDING_FINISHED)
        begin_line(exporter, run->ended_us, "#END\n");

    /* The closing line has only whole seconds, so its time is rounded up. */
    int64_t closing_us = MAX(run->ended_us, exporter->last_line_us) + SECOND_US - 1;
    fprintf(exporter->out, "%s TIME:%s\n", get_closing_tag(due),
            clock_format_local("%Y-%m-%d-%H-%M-%S", closing_us).text);
}

/* Writes JSON in which '#' and the first letter of "SDC" are escaped, so that no reader finds a tag or an SDC in it. */
static void write_escaped_json(FILE *out, const json_t *json)
{
    char *text = json_dumps(json, JSON_ENSURE_ASCII);
    for (const char *c = text; *c; c++) {
        if (*c == '#' || strncmp(c, "SDC", strlen("SDC")) == 0)
            fprintf(out, "\\u%04x", *c);
        else
            fputc(*c, out);
    }
    free(text);
}

/* Writes the #SERVER_HEADER line, with the markers of log_file.h, and the #SERVER_BEGIN line. */
static void write_server_start(const struct exporter *exporter)
{
    FILE *out = exporter->out;
    const struct export_run *run = exporter->run;
    fprintf(out, "#SERVER_HEADER %sexported by beamrig " BEAMRIG_VERSION "%s",
            store_is_simulated(exporter->db) ? LOG_SIMULATED_MARKER " " : "",
            run->is_from_board_log ? LOG_BOARD_MARKER : "");
    json_auto_t *setup_fields =
        JSON_OBJECT({"command", json_incref(json_object_get(run->setup, "command"))},
                    {"critical_pattern", json_incref(json_object_get(run->setup, "critical_pattern"))});
    if (json_object_size(setup_fields) > 0) {
        fputs(LOG_SETUP_MARKER, out);
        write_escaped_json(out, setup_fields);
    }
    fprintf(out, "\n#SERVER_BEGIN %s-%d\n",
            clock_format_local("Y:%Y M:%-m D:%-d TIME:%-H:%-M:%-S", run->started_us).text,
            (int)(run->started_us % SECOND_US));
}

int64_t log_export_write_run(FILE *out, struct db *db, const struct export_run *run)
{
    struct exporter exporter = {
        .out = out,
        .db = db,
        .run = run,
        .last_line_us = run->started_us,
        .uses_pattern = json_object_get(run->setup, "critical_pattern") && !json_object_get(run->setup, "command"),
        .iteration_count = run->unlogged_iteration_count,
    };
    write_server_start(&exporter);
    /* If the imported log lacked its first lines, so must the export, or their iterations would count as exposure. */
    if (run->unlogged_iteration_count == 0)
        write_program_start(&exporter);
    write_iterations_and_sdcs(&exporter);
    write_ending(&exporter);
    return exporter.sdc_count;
}
