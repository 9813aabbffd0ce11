#include "daemon/web/status_page.h"

#include "common/base/memory.h"
#include "common/format/table.h"
#include "host/report/event.h"
#include "host/report/figures.h"
#include "host/report/html.h"
#include "host/report/status_text.h"
#include "host/store/store.h"

#include <inttypes.h>
#include <math.h>

/* The time span of the flux chart: at most the first, and the second if there is no run yet. */
static constexpr int64_t MAX_TIMELINE_SPAN_US = 12 * HOUR_US;
static constexpr int64_t EMPTY_TIMELINE_SPAN_US = 10 * MINUTE_US;

enum health : uint8_t { HEALTH_GOOD, HEALTH_WAITING, HEALTH_BAD };

/* Each level has a symbol as well as a colour, for readers who cannot distinguish the colours. */
static const struct {
    const char *css_class, *symbol;
} health_styles[] = {
    [HEALTH_GOOD] = {"good", "✓"},
    [HEALTH_WAITING] = {"wait", "△"},
    [HEALTH_BAD] = {"bad", "✕"},
};

static bool has_problem_alert(const struct campaign_status *status, const char *board_name)
{
    for (size_t i = 0; i < status->daemon.alerts.count; i++) {
        const struct alert *alert = &status->daemon.alerts.items[i];
        if (alert->kind != ALERT_TARGET && text_equals(alert->board, board_name))
            return true;
    }
    return false;
}

static enum health get_board_health(const struct campaign_status *status, const struct board_activity *board)
{
    if (has_problem_alert(status, board->name))
        return HEALTH_BAD;
    switch (board->state) {
    case BOARD_STATE_RUNNING:
        return HEALTH_GOOD;
    case BOARD_STATE_LOADING:
    case BOARD_STATE_RESTARTING:
    case BOARD_STATE_SWITCHING:
    case BOARD_STATE_BOOTING:
    case BOARD_STATE_SILENT:
    case BOARD_STATE_PAUSED:
    case BOARD_STATE_OFF:
    case BOARD_STATE_CONNECTED:
        return HEALTH_WAITING;
    case BOARD_STATE_UNKNOWN:
    case BOARD_STATE_LOST:
    case BOARD_STATE_ABSENT:
    case BOARD_STATE_UNKILLABLE:
    case BOARD_STATE_BACKOFF:
    case BOARD_STATE_MISCONFIGURED:
    case BOARD_STATE_RETIRED:
    case BOARD_STATE_UNSUPERVISED:
    case BOARD_STATE_STOPPED:
        break;
    }
    return HEALTH_BAD;
}

static const char *get_class_label(enum event_class event_class)
{
    static const char *const labels[] = {
        [EVENT_CLASS_SDC] = "SDC",   [EVENT_CLASS_CRITICAL_SDC] = "critical SDC", [EVENT_CLASS_DUE] = "DUE",
        [EVENT_CLASS_FLIP] = "flip", [EVENT_CLASS_UNKNOWN] = "unknown event",
    };
    return labels[event_class];
}

/* Returns the local time of day, with the date unless the time is within the last 12 hours. */
static struct clock_text format_recent_time(int64_t time_us)
{
    bool is_recent = clock_get_utc_us() - time_us < 12 * HOUR_US;
    return clock_format_local(is_recent ? "%T" : "%e %b %R", time_us);
}

/* Writes the banner that states whether the campaign is collecting data. It does not count retired boards, which the
 * campaign file no longer lists. */
static void write_headline(FILE *out, const struct campaign_status *status)
{
    size_t board_count = 0;
    size_t running_count = 0;
    for (size_t i = 0; i < status->board_count; i++) {
        board_count += status->boards[i].activity.state != BOARD_STATE_RETIRED;
        running_count += status->boards[i].activity.state == BOARD_STATE_RUNNING;
    }
    size_t alert_count = status_count_problem_alerts(status);
    enum health health = HEALTH_WAITING;
    char *headline;
    if (alert_count > 0) {
        health = HEALTH_BAD;
        headline = text_format("%zu alert%s; %zu of %zu boards running", alert_count, alert_count == 1 ? "" : "s",
                               running_count, board_count);
    } else if (running_count < board_count) {
        headline = text_format("%zu of %zu boards running", running_count, board_count);
    } else if (status->beam.state == BEAM_STATE_ON) {
        health = HEALTH_GOOD;
        headline = text_copy("All boards are running, and the beam is on");
    } else {
        headline =
            text_format("All boards are running, but the beam state is %s", beam_state_get_name(status->beam.state));
    }
    html_write_template(out, "<div class=\"headline {}\" role=\"status\"><b>{} {}</b>{}</div>\n",
                        health_styles[health].css_class, health_styles[health].symbol, headline,
                        status_format_beam(&status->beam).text);
    free(headline);
}

static void write_overview(FILE *out, const struct status_snapshot *snapshot)
{
    const struct daemon_status *daemon = &snapshot->status.daemon;
    write_headline(out, &snapshot->status);
    for (size_t i = 0; i < daemon->alerts.count; i++) {
        const struct alert *alert = &daemon->alerts.items[i];
        bool is_problem = alert->kind != ALERT_TARGET;
        html_write_template(out, "<p class=\"{}\"><b>{} {}{}</b> {} <span class=\"faint\">since {}</span></p>\n",
                            is_problem ? "alarm" : "notice",
                            health_styles[is_problem ? HEALTH_BAD : HEALTH_GOOD].symbol, alert->board,
                            alert->board[0] ? ":" : "", alert->text, format_recent_time(alert->since_us).text);
    }
    for (size_t i = 0; i < daemon->destination_count; i++)
        if (daemon->destinations[i].state == DESTINATION_STATE_FAILING)
            html_write_template(out, "<p class=\"warning\"><b>Cannot send to {}:</b> {}</p>\n",
                                daemon->destinations[i].name, daemon->destinations[i].last_error);
}

/* Writes the event counts and FIT rates of the workload that the board ran last. */
static void write_card_rates(FILE *out, const struct status_rates *rates, const char *board_name)
{
    static const struct status_rate no_rate = {.fit = {NAN, NAN, NAN}};
    fputs("<table><tr><th></th><th class=\"n\">events</th><th class=\"n\">FIT</th>"
          "<th class=\"n\">95% interval</th></tr>\n",
          out);
    for (enum event_class event_class = 0; event_class < RATE_CLASS_COUNT; event_class++) {
        const struct status_rate *rate = status_rates_find_current(rates, board_name, event_class);
        if (!rate)
            rate = &no_rate;
        fprintf(out, "<tr><td>%s</td><td class=\"n\"><b>%" PRId64 "</b></td>", get_class_label(event_class),
                rate->event_count);
        html_write_template(out, "<td class=\"n\">{}</td><td class=\"n\">{}</td></tr>\n",
                            isfinite(rate->fit.value) ? text_format_number(rate->fit.value).text : "-",
                            status_format_interval(&rate->fit).text);
    }
    fputs("</table>\n", out);
}

/* Writes the board's iteration count, duty cycle and fluence, and omits the values that are unknown. */
static void write_card_totals(FILE *out, const struct board_status *board)
{
    fprintf(out, "<p class=\"note\">%" PRId64 " iterations", board->activity.iteration_count);
    if (isfinite(board->duty_cycle))
        fprintf(out, ", %.1f%% duty cycle", 100 * board->duty_cycle);
    if (isfinite(board->fluence))
        fprintf(out, ", %.2e&nbsp;n/cm²", board->fluence);
    fputs("</p>\n", out);
}

/* Writes a GPU's temperature and power. Omits a reading that NVML does not report, and writes nothing without any. */
static void write_gpu_reading(FILE *out, const struct gpu_reading *gpu)
{
    struct text_line readings = {};
    if (isfinite(gpu->temperature_c))
        text_append(readings.text, sizeof readings.text, "%.0f&nbsp;°C", gpu->temperature_c);
    if (isfinite(gpu->power_w))
        text_append(readings.text, sizeof readings.text, "%s%.0f&nbsp;W", readings.text[0] ? ", " : "", gpu->power_w);
    if (readings.text[0])
        fprintf(out, "<p class=\"note gpu\">GPU %d: %s</p>\n", gpu->index, readings.text);
}

/* Writes the remaining beam time. `hours_to_target` is NaN if it is unknown, and 0 once the target is reached. */
static void write_card_target(FILE *out, const struct event_target *target, double hours_to_target)
{
    char *goal = text_format("%" PRId64 " %ss", target->event_count, get_class_label(target->event_class));
    if (!isfinite(hours_to_target))
        html_write_template(out, "<p>Beam time to {}: no estimate yet</p>", goal);
    else if (hours_to_target > 0)
        html_write_template(out, "<p>Beam time to {}: <b>{}</b></p>", goal, status_format_hours(hours_to_target).text);
    else
        html_write_template(out, "<p><b>✓ Target of {} reached</b></p>", goal);
    free(goal);
}

static void write_card(FILE *out, const struct campaign_status *status, const struct board_status *board)
{
    const struct board_activity *activity = &board->activity;
    enum health health = get_board_health(status, activity);
    html_write_template(
        out, "<article class=\"card {}\"><header><h3>{}</h3><b>{} {}</b></header>\n<p class=\"faint\">{}{}</p>\n",
        health_styles[health].css_class, activity->name, health_styles[health].symbol,
        board_state_get_name(activity->state), activity->workload, board->is_nominal ? ", with nominal fluence" : "");
    write_card_rates(out, &status->rates, activity->name);
    write_card_totals(out, board);
    for (size_t i = 0; i < activity->telemetry.gpu_count; i++)
        write_gpu_reading(out, &activity->telemetry.gpus[i]);
    write_card_target(out, &status->rates.target, board->hours_to_target);
    fputs("</article>\n", out);
}

/* Writes the cards of the boards whose health is HEALTH_BAD if `is_bad`, and otherwise those of the other boards. A
 * retired board, which is one that the campaign file no longer lists, has no card. */
static void write_card_group(FILE *out, const struct campaign_status *status, bool is_bad)
{
    for (size_t i = 0; i < status->board_count; i++) {
        const struct board_activity *activity = &status->boards[i].activity;
        if (activity->state != BOARD_STATE_RETIRED && (get_board_health(status, activity) == HEALTH_BAD) == is_bad)
            write_card(out, status, &status->boards[i]);
    }
}

/* The boards that need attention come first. */
static void write_cards(FILE *out, const struct status_snapshot *snapshot)
{
    write_card_group(out, &snapshot->status, true);
    write_card_group(out, &snapshot->status, false);
}

/* Returns every field of the event, one per line. The caller frees the result. */
static char *format_event_fields(const struct logged_event *event, const char *summary)
{
    json_auto_t *json = event_format_json(event);
    json_object_set_new(json, "summary", json_from_text(summary));
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    event_print_fields(out, json);
    fclose(out);
    return text;
}

/* While the beam monitor is reporting, a new event has an unknown beam only until the next reading. The page does not
 * show such a temporary exclusion. */
static bool is_exclusion_shown(const struct logged_event *event, enum beam_state beam_state)
{
    bool awaits_reading = event->exclusion_reason == EXCLUSION_REASON_UNKNOWN_BEAM && beam_state != BEAM_STATE_UNKNOWN;
    return event->exclusion_reason != EXCLUSION_REASON_NONE && !awaits_reading;
}

static void write_events(FILE *out, const struct status_snapshot *snapshot)
{
    if (snapshot->events.count == 0)
        fputs("<p class=\"note\">No events yet.</p>\n", out);
    for (size_t i = 0; i < snapshot->events.count; i++) {
        const struct logged_event *event = &snapshot->events.items[i];
        char *summary = event_format_summary(event);
        char *fields = format_event_fields(event, summary);
        fprintf(out, "<details id=\"event-%" PRId64 "\">", event->id);
        html_write_template(
            out, "<summary><span class=\"faint\">{}</span> <b class=\"{}\">{}</b> {} <span class=\"faint\">{}",
            format_recent_time(event->time_us).text, event_class_get_name(event->event_class),
            get_class_label(event->event_class), event->board_name, summary);
        if (is_exclusion_shown(event, snapshot->status.beam.state))
            html_write_template(out, "; excluded: {}", event->exclusion_name);
        html_write_template(out, "</span></summary><pre>{}</pre></details>\n", fields);
        free(fields);
        free(summary);
    }
}

static void write_notes(FILE *out, const struct status_snapshot *snapshot)
{
    if (snapshot->notes.count == 0)
        fputs("<p class=\"note\">No notes yet. Add one with <code>beamrig note TEXT</code>.</p>\n", out);
    for (size_t i = 0; i < snapshot->notes.count; i++) {
        const struct operator_note *note = &snapshot->notes.items[i];
        html_write_template(out, "<p class=\"operator-note\"><span class=\"faint\">{}, {}</span>\n{}</p>\n",
                            clock_format_local("%-d %b %R", note->time_us).text, note->user, note->text);
    }
}

json_t *status_page_render_sections(const struct status_snapshot *snapshot)
{
    /* The ids must stay as released: a page that is open during an upgrade keeps its old elements, and would go on
     * showing a section whose id has changed, with no stale banner. "verdict" holds the headline and the alerts. */
    static const struct {
        const char *id;
        void (*write)(FILE *out, const struct status_snapshot *snapshot);
    } sections[] = {
        {"verdict", write_overview}, {"cards", write_cards}, {"events", write_events}, {"notes", write_notes}};

    json_t *html_by_id = json_object();
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        char *html;
        size_t size;
        FILE *out = open_memstream(&html, &size);
        sections[i].write(out, snapshot);
        fclose(out);
        json_object_set_new(html_by_id, sections[i].id, json_from_text(html));
        free(html);
    }
    return html_by_id;
}

static void write_timeline_figure(FILE *out, struct db *db, const struct dataset *dataset)
{
    int64_t now_us = clock_get_utc_us();
    int64_t start_us =
        dataset->selected_count > 0 ? dataset_get_span(dataset).from_us : now_us - EMPTY_TIMELINE_SPAN_US;
    fputs("<figure><h3>Flux and events</h3>", out);
    figure_write_timeline(out, db, (struct time_span){MAX(start_us, now_us - MAX_TIMELINE_SPAN_US), now_us});
    fputs("</figure>\n", out);
}

/* As in the report, these figures sum the boards that have the same setup. The cards show each board separately. */
static void write_rate_figures(FILE *out, struct dataset *dataset)
{
    dataset->query.group_keys = group_by_workload;
    struct rate_table rates = rate_table_compute(dataset);
    fputs("<figure><h3>FIT, combined over boards with the same setup</h3>", out);
    figure_write_rates(out, &rates);
    rate_table_close(&rates);

    struct dataset fine_dataset = figure_load_fine_dataset(dataset);
    const struct dataset *plotted_dataset = fine_dataset.campaigns ? &fine_dataset : dataset;
    fputs("</figure>\n<figure><h3>SDCs against fluence</h3>", out);
    figure_write_cumulative(out, plotted_dataset, EVENT_CLASS_SDC);
    fputs("</figure>\n<figure><h3>DUEs against fluence</h3>", out);
    figure_write_cumulative(out, plotted_dataset, EVENT_CLASS_DUE);
    fputs("</figure>\n", out);
    dataset_close(&fine_dataset);
}

static bool write_figures(FILE *out, struct db *db, struct error *err)
{
    db_begin_read(db);
    struct dataset dataset = dataset_load_campaign(db);
    write_timeline_figure(out, db, &dataset);
    if (dataset.selected_count > 0)
        write_rate_figures(out, &dataset);
    dataset_close(&dataset);
    return db_end_transaction(db, err);
}

json_t *status_page_render_figures(const char *database_path)
{
    char *html;
    size_t size;
    struct db db;
    struct error err;
    FILE *out = open_memstream(&html, &size);
    bool ok = store_open(&db, database_path, STORE_READ, &err) && write_figures(out, &db, &err);
    db_close(&db);
    fclose(out);
    json_t *figures = json_from_text(
        ok ? html : "<p class=\"alarm\">The figures are unavailable, because the database cannot be read.</p>");
    free(html);
    return figures;
}

struct clock_text status_page_format_time(const struct campaign_status *status)
{
    return clock_format_local("%T %Z", status->time_us);
}

void status_page_write(FILE *out, const struct campaign_status *status, const json_t *sections,
                       const char *figures_html)
{
    html_write_template(
        out,
        HTML_PREAMBLE
        "<title>{}</title><link rel=\"icon\" href=\"data:,\">"
        "<link rel=\"stylesheet\" href=\"style.css\"><link rel=\"stylesheet\" href=\"page.css\">\n"
        "<script src=\"page.js\" defer></script><noscript><meta http-equiv=\"refresh\" content=\"10\"></noscript>\n"
        "<body><div id=\"stale\" role=\"alert\" hidden></div>\n<main><header><h1>{}</h1>"
        "<span class=\"faint\">updated at <span id=\"time\">{}</span></span></header>\n",
        status->campaign.name, status->campaign.name, status_page_format_time(status).text);
    if (status->campaign.is_simulated)
        fputs("<p class=\"warning\"><b>" TABLE_SIMULATED_WARNING "</b></p>\n", out);
    fprintf(out,
            "<section id=\"verdict\">%s</section>\n<section id=\"cards\">%s</section>\n"
            "<section id=\"figures\" class=\"figures\">%s</section>\n"
            "<div class=\"figures\"><div><h2>Latest events</h2><section id=\"events\">%s</section></div>\n"
            "<div><h2>Notes</h2><section id=\"notes\">%s</section></div></div></main></body></html>\n",
            json_get_text(sections, "verdict"), json_get_text(sections, "cards"), figures_html,
            json_get_text(sections, "events"), json_get_text(sections, "notes"));
}
