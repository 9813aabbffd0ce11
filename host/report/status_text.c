#include "host/report/status_text.h"

#include "common/format/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Prints one line. Control characters in the arguments become spaces, so they cannot add lines. */
[[gnu::format(printf, 2, 3)]] static void print_line(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *line = text_format_va_list(format, arguments);
    va_end(arguments);
    text_write_printable(out, line);
    fputc('\n', out);
    free(line);
}

/* Returns the number of lines printed. */
static int print_daemon_status(FILE *out, const struct daemon_status *daemon)
{
    for (size_t i = 0; i < daemon->alerts.count; i++) {
        const struct alert *alert = &daemon->alerts.items[i];
        print_line(out, "%s since %s: %s%s%s", alert->kind == ALERT_TARGET ? "NOTICE" : "ALERT",
                   clock_format_utc(alert->since_us).text, alert->board, alert->board[0] ? ": " : "", alert->text);
    }
    for (size_t i = 0; i < daemon->destination_count; i++) {
        const struct destination_status *destination = &daemon->destinations[i];
        print_line(out, "Destination %s (%s): %s%s%s; %" PRId64 " waiting, %" PRId64 " rejected.", destination->name,
                   destination->format, destination_state_get_name(destination->state),
                   destination->last_error[0] ? ", " : "", destination->last_error, destination->waiting_count,
                   destination->rejected_count);
    }
    int line_count = (int)(daemon->alerts.count + daemon->destination_count);
    if (daemon->rejected_connection_count) {
        print_line(out, "The daemon has rejected %" PRId64 " connections; its log gives the reasons.",
                   daemon->rejected_connection_count);
        line_count++;
    }
    return line_count;
}

struct number_text status_format_hours(double hours)
{
    struct number_text result = {"-"};
    if (!isfinite(hours))
        return result;
    double minutes = 60 * hours;
    if (minutes < 90)
        snprintf(result.text, sizeof result.text, "%.0f min", ceil(minutes));
    else
        snprintf(result.text, sizeof result.text, "%.1f h", hours);
    return result;
}

struct text_line status_format_interval(const struct estimate *estimate)
{
    struct text_line result = {"-"};
    if (isfinite(estimate->low))
        snprintf(result.text, sizeof result.text, "%s to %s", text_format_number(estimate->low).text,
                 isfinite(estimate->high) ? text_format_number(estimate->high).text : "infinity");
    return result;
}

struct text_line status_format_beam(const struct beam_status *beam)
{
    struct text_line line = {};
    text_append(line.text, sizeof line.text, "Beam %s", beam_state_get_name(beam->state));
    if (beam->flux > 0)
        text_append(line.text, sizeof line.text, ", %.2e n/cm2/s", beam->flux);
    if (beam->counts_per_s > 0)
        text_append(line.text, sizeof line.text, ", %.0f counts/s", beam->counts_per_s);
    if (beam->is_nominal)
        text_append(line.text, sizeof line.text, " (nominal)");
    else if (beam->state == BEAM_STATE_UNKNOWN)
        text_append(line.text, sizeof line.text, "; last reading: %s",
                    beam->last_reading_us ? clock_format_utc(beam->last_reading_us).text : "none");
    return line;
}

static const struct table_column board_columns[] = {
    {"name", "board", false},
    {"state", "state", false},
    {"workload", "workload", false},
    {"iterations", "iterations", true},
    {"sdc", "SDC", true},
    {"critical_sdc", "critical", true},
    {"due", "DUE", true},
    {"excluded", "excluded", true},
    {"fluence", "n/cm2", true},
    {"sdc_fit", "SDC FIT (95%)", true},
    {"time_to_target", "to target", true},
    {},
};

/* Returns a new object with the cells of `board_columns`. */
static json_t *format_board_row(const struct board_status *board)
{
    const struct board_activity *activity = &board->activity;
    json_t *sdc_fit = nullptr;
    if (isfinite(board->sdc_fit.low))
        sdc_fit = json_from_format("%s (%s)%s", text_format_number(board->sdc_fit.value).text,
                                   status_format_interval(&board->sdc_fit).text, board->is_nominal ? " nominal" : "");
    return JSON_OBJECT(
        {"name", json_from_text(activity->name)}, {"state", json_from_text(board_state_get_name(activity->state))},
        {"workload", json_from_text(activity->workload)}, {"iterations", json_integer(activity->iteration_count)},
        {"sdc", json_integer(board->event_counts[EVENT_CLASS_SDC])},
        {"critical_sdc", json_integer(board->event_counts[EVENT_CLASS_CRITICAL_SDC])},
        {"due", json_integer(board->event_counts[EVENT_CLASS_DUE])},
        {"excluded", json_integer(board->excluded_event_count)}, {"fluence", json_from_finite(board->fluence)},
        {"sdc_fit", sdc_fit}, {"time_to_target", json_from_text(status_format_hours(board->hours_to_target).text)});
}

int status_print(FILE *out, const struct campaign_status *status)
{
    int line_count = print_daemon_status(out, &status->daemon);
    print_line(out, "%s.%s", status_format_beam(&status->beam).text,
               status->is_daemon_running ? "" : " The daemon is not running.");
    line_count++;

    json_auto_t *rows = json_array();
    for (size_t i = 0; i < status->board_count; i++)
        json_array_append_new(rows, format_board_row(&status->boards[i]));
    return line_count + table_print(out, board_columns, rows);
}
