#include "daemon/monitor/alert_rules.h"

#include "common/base/memory.h"

#include <inttypes.h>
#include <math.h>

/* A rate alert is raised when the whole confidence interval of the ratio is beyond the first factor, and is cleared
 * when the estimate is within the second. The gap keeps the alert from flapping. */
static constexpr double RATE_RAISE_FACTOR = 2;
static constexpr double RATE_CLEAR_FACTOR = 1.5;
/* The disk alert is cleared when the free space exceeds the threshold by this factor. */
static constexpr double DISK_CLEAR_FACTOR = 1.1;
/* A counted event can be excluded later, so a target alert is cleared only when more than this many are missing. */
static constexpr int64_t TARGET_CLEAR_MARGIN = 2;
/* After the daemon starts, the count log has this long to deliver a reading. */
static constexpr int64_t FIRST_READING_TIMEOUT_NS = 60 * SECOND_NS;

struct idle_timer {
    char *board_name;
    int64_t iteration_count; /* In the previous snapshot. */
    double idle_s;           /* The time since that count last changed, not counting time with the beam off. */
};

/* `board_name` is nullptr for an alert about the whole campaign. `qualifier` distinguishes alerts of one kind, such as
 * those of two destinations, and is nullptr for a kind that has only one. */
[[gnu::format(printf, 5, 6)]] static void raise_alert(const struct alert_rules *rules, const char *board_name,
                                                      enum alert_kind kind, const char *qualifier, const char *format,
                                                      ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_va_list(format, arguments);
    va_end(arguments);
    rules->on_alert(rules->owner, board_name, kind, qualifier, text);
    free(text);
}

/* Does nothing if the alert is not active. The parameters are those of raise_alert. */
static void clear_alert(const struct alert_rules *rules, const char *board_name, enum alert_kind kind,
                        const char *qualifier)
{
    rules->on_alert(rules->owner, board_name, kind, qualifier, nullptr);
}

/* Raises an alert once the beam has been off for `watch.beam_off`. `elapsed_s` is the time since the last call. */
static void check_beam(struct alert_rules *rules, const struct config *config, enum beam_state state, double elapsed_s)
{
    double threshold_s = config->alert_thresholds.beam_off_s;
    switch (state) {
    case BEAM_STATE_ON:
        rules->beam_off_s = 0;
        clear_alert(rules, nullptr, ALERT_BEAM, nullptr);
        break;
    case BEAM_STATE_OFF:
        rules->beam_off_s += elapsed_s;
        if (rules->beam_off_s >= threshold_s)
            raise_alert(rules, nullptr, ALERT_BEAM, nullptr, "the beam has been off for over %s",
                        text_format_duration(threshold_s).text);
        break;
    case BEAM_STATE_UNKNOWN: /* The timer pauses, and the alert stays as it is. */
        break;
    }
}

/* Raises an alert if the count log, which is the beam monitor's output, is configured but has no recent reading. */
static void check_count_log(const struct alert_rules *rules, const struct config *config,
                            const struct status_snapshot *snapshot)
{
    bool is_reading_expected =
        config->counts_path && snapshot->created_ns > rules->first_snapshot_ns + FIRST_READING_TIMEOUT_NS;
    if (is_reading_expected && snapshot->status.beam.is_stale)
        raise_alert(
            rules, nullptr, ALERT_COUNTS, nullptr,
            "the count log has no reading from the last minute, so the flux is unknown; check that 'beam.counts' "
            "is still being written, and that 'beam.timezone' is correct");
    else
        clear_alert(rules, nullptr, ALERT_COUNTS, nullptr);
}

/* Returns true if another alert already reports why the board does not run. */
static bool is_idleness_explained(const struct campaign_status *status, const struct board_activity *board)
{
    for (size_t i = 0; i < status->daemon.alerts.count; i++) {
        const struct alert *alert = &status->daemon.alerts.items[i];
        if (alert->kind == ALERT_OUTAGE || (alert->kind == ALERT_RECOVERY && text_equals(alert->board, board->name)))
            return true;
    }
    return board->state == BOARD_STATE_MISCONFIGURED;
}

/* Returns the timer of the board, and creates it if there is none. */
static struct idle_timer *get_idle_timer(struct alert_rules *rules, const char *board_name)
{
    for (size_t i = 0; i < rules->idle_timer_count; i++)
        if (text_equals(rules->idle_timers[i].board_name, board_name))
            return &rules->idle_timers[i];
    struct idle_timer *timer = APPEND(rules->idle_timers, rules->idle_timer_count);
    *timer = (struct idle_timer){.board_name = text_copy(board_name)};
    return timer;
}

/* Raises an alert if the board has completed no iteration for `watch.idle`. `elapsed_s` is the time since the last
 * call. A paused board counts as idle, because an operator may have forgotten to resume it. A retired board, which the
 * campaign file no longer lists, does not. */
static void check_idle_board(struct alert_rules *rules, const struct config *config,
                             const struct campaign_status *status, const struct board_activity *board, double elapsed_s)
{
    struct idle_timer *timer = get_idle_timer(rules, board->name);
    if (board->iteration_count != timer->iteration_count || board->state == BOARD_STATE_RETIRED)
        timer->idle_s = 0;
    else if (status->beam.state != BEAM_STATE_OFF)
        timer->idle_s += elapsed_s;
    timer->iteration_count = board->iteration_count;

    double threshold_s = config->alert_thresholds.idle_s;
    if (timer->idle_s < threshold_s)
        clear_alert(rules, board->name, ALERT_IDLE, nullptr);
    else if (!is_idleness_explained(status, board))
        raise_alert(rules, board->name, ALERT_IDLE, nullptr,
                    "the board has completed no iteration in %s of beam time; its state is %s",
                    text_format_duration(threshold_s).text, board_state_get_name(board->state));
}

/* Raises an alert if the board's position in the beam is unknown, unless the campaign file no longer lists the board
 * (it is retired). A paused board raises no new alert, because an operator may be moving it. */
static void check_position(const struct alert_rules *rules, const struct board_status *board)
{
    const struct board_activity *activity = &board->activity;
    if (board->has_position || activity->state == BOARD_STATE_RETIRED)
        clear_alert(rules, activity->name, ALERT_POSITION, nullptr);
    else if (activity->state != BOARD_STATE_PAUSED)
        raise_alert(rules, activity->name, ALERT_POSITION, nullptr,
                    "the board has no position or no facility factor for the current time, so its events are excluded "
                    "from the rates; set them under 'positions' and 'beam', and run `beamrig reload`");
}

static bool is_destination_stuck(const struct daemon_status *daemon, const char *name)
{
    for (size_t i = 0; i < daemon->destination_count; i++)
        if (text_equals(daemon->destinations[i].name, name))
            return daemon->destinations[i].is_stuck;
    return false;
}

/* Raises an alert for each destination that is stuck, which means that it has been failing for five minutes. Clears the
 * alert of one that has recovered, or that a reload has removed. */
static void check_destinations(struct alert_rules *rules, const struct daemon_status *daemon)
{
    for (size_t i = 0; i < rules->stuck_destinations.count; i++)
        if (!is_destination_stuck(daemon, rules->stuck_destinations.items[i]))
            clear_alert(rules, nullptr, ALERT_DESTINATION, rules->stuck_destinations.items[i]);
    string_pool_close(&rules->stuck_destinations);
    rules->stuck_destinations = (struct string_pool){};

    for (size_t i = 0; i < daemon->destination_count; i++) {
        const struct destination_status *destination = &daemon->destinations[i];
        if (!destination->is_stuck)
            continue;
        string_pool_intern(&rules->stuck_destinations, destination->name);
        raise_alert(rules, nullptr, ALERT_DESTINATION, destination->name,
                    "every request to destination '%s' has failed for five minutes: %s", destination->name,
                    destination->last_error);
    }
}

/* Returns the qualifier of a rate alert or a target alert. */
static struct text_line format_rate_qualifier(const struct status_rate *rate)
{
    struct text_line qualifier;
    snprintf(qualifier.text, sizeof qualifier.text, "%s:%s", rate->workload, event_class_get_name(rate->event_class));
    return qualifier;
}

/* Raises an alert if the event rate in the last hour differs significantly from the rate before it. */
static void check_rate_change(const struct alert_rules *rules, const struct config *config,
                              const struct status_rate *rate)
{
    const struct estimate *ratio = &rate->last_hour_ratio;
    struct text_line qualifier = format_rate_qualifier(rate);
    bool is_monitored = rate->has_last_hour_ratio && config_find_board(config, rate->board_name);
    if (!is_monitored || (ratio->value < RATE_CLEAR_FACTOR && ratio->value > 1 / RATE_CLEAR_FACTOR)) {
        clear_alert(rules, rate->board_name, ALERT_RATE, qualifier.text);
        return;
    }
    bool is_higher = ratio->low > RATE_RAISE_FACTOR;
    bool is_lower = ratio->high < 1 / RATE_RAISE_FACTOR;
    if (is_higher || is_lower)
        raise_alert(rules, rate->board_name, ALERT_RATE, qualifier.text,
                    "the %s rate of %s in its last hour is %s than before, by a factor of at least %.2g",
                    event_class_get_name(rate->event_class), rate->workload, is_higher ? "higher" : "lower",
                    is_higher ? ratio->low : 1 / ratio->high);
}

/* Raises an alert, which reports a success, when the workload has collected the configured number of events. */
static void check_target(const struct alert_rules *rules, const struct event_target *target,
                         const struct status_rate *rate)
{
    struct text_line qualifier = format_rate_qualifier(rate);
    bool has_target = target->is_configured && target->event_class == rate->event_class;
    int64_t missing_count = target->event_count - rate->event_count;
    if (!has_target || missing_count > TARGET_CLEAR_MARGIN)
        clear_alert(rules, rate->board_name, ALERT_TARGET, qualifier.text);
    else if (missing_count <= 0)
        raise_alert(rules, rate->board_name, ALERT_TARGET, qualifier.text,
                    "%s has reached the target of %" PRId64 " %s events", rate->workload, target->event_count,
                    event_class_get_name(rate->event_class));
}

/* Raises or clears the disk alert; if `free_gib` is NaN, the alert stays as it is. An alert keeps its first text, so
 * the text states the threshold and not `free_gib`, which would go out of date. */
static void check_disk_space(const struct alert_rules *rules, const struct config *config, double free_gib)
{
    double threshold_gib = config->alert_thresholds.disk_gib;
    if (free_gib < threshold_gib)
        raise_alert(
            rules, nullptr, ALERT_DISK, nullptr,
            "the file system of the database has less than %g GiB free ('watch.disk_gib'); free some disk space",
            threshold_gib);
    else if (free_gib >= DISK_CLEAR_FACTOR * threshold_gib)
        clear_alert(rules, nullptr, ALERT_DISK, nullptr);
}

void alert_rules_evaluate(struct alert_rules *rules, const struct config *config,
                          const struct status_snapshot *snapshot)
{
    if (!snapshot || snapshot->created_ns == rules->last_snapshot_ns)
        return;
    if (!rules->first_snapshot_ns) {
        rules->first_snapshot_ns = snapshot->created_ns;
        rules->last_snapshot_ns = snapshot->created_ns;
    }
    double elapsed_s = (double)(snapshot->created_ns - rules->last_snapshot_ns) / 1e9;
    rules->last_snapshot_ns = snapshot->created_ns;

    const struct campaign_status *status = &snapshot->status;
    check_beam(rules, config, status->beam.state, elapsed_s);
    check_count_log(rules, config, snapshot);
    check_destinations(rules, &status->daemon);
    for (size_t i = 0; i < status->board_count; i++) {
        check_idle_board(rules, config, status, &status->boards[i].activity, elapsed_s);
        check_position(rules, &status->boards[i]);
    }
    for (size_t i = 0; i < status->rates.count; i++) {
        check_rate_change(rules, config, &status->rates.items[i]);
        check_target(rules, &status->rates.target, &status->rates.items[i]);
    }
    check_disk_space(rules, config, snapshot->free_disk_gib);
}

void alert_rules_close(struct alert_rules *rules)
{
    for (size_t i = 0; i < rules->idle_timer_count; i++)
        free(rules->idle_timers[i].board_name);
    free(rules->idle_timers);
    string_pool_close(&rules->stuck_destinations);
}
