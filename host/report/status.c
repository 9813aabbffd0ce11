#include "host/report/status.h"

#include "common/base/memory.h"
#include "host/accounting/board_fluence.h"
#include "host/store/counts.h"
#include "host/store/store.h"

#include <assert.h>
#include <math.h>

static constexpr int64_t MAX_TELEMETRY_AGE_US = MINUTE_US;

static const char *const beam_state_names[] = {
    [BEAM_STATE_UNKNOWN] = "unknown",
    [BEAM_STATE_OFF] = "off",
    [BEAM_STATE_ON] = "on",
    nullptr,
};

const char *beam_state_get_name(enum beam_state state)
{
    return beam_state_names[state];
}

enum beam_state beam_state_parse(const char *name)
{
    int index = text_find_choice(name, beam_state_names);
    return index < 0 ? BEAM_STATE_UNKNOWN : (enum beam_state)index;
}

/* A log with one count for each minute gets a longer limit, because each line is written when its minute has ended. */
static int64_t get_max_reading_age_us(enum reading_kind kind)
{
    return (kind == READINGS_INTERVAL ? 90 : 60) * SECOND_US;
}

/* Returns the factors that apply at `time_us` to a board, or to the reference point if `board_name` is nullptr. */
static struct fluence_segment load_factors(struct db *db, const char *board_name, int64_t time_us)
{
    /* The factors do not depend on the beam, so an empty history avoids loading the readings. */
    const struct beam_history empty_history = {};
    struct board_fluence fluence = board_fluence_load(db, &empty_history, board_name);
    struct fluence_segment segment = *board_fluence_find_segment(&fluence, time_us);
    board_fluence_close(&fluence);
    return segment;
}

/* Returns the beam's state and flux. `kind` is what the count log holds. A recent reading of the monitor takes
 * precedence over a nominal flux, which is one that an operator entered. */
static struct beam_status load_beam_status(struct db *db, enum reading_kind kind, int64_t now_us)
{
    struct latest_beam_reading reading = status_queries_load_latest_reading(db);
    struct beam_status beam = {
        .counts_per_s = NAN,
        .is_stale = llabs(now_us - reading.time_us) > get_max_reading_age_us(kind),
        .last_reading_us = reading.time_us,
    };
    bool is_measured = !beam.is_stale && isfinite(reading.rate);
    if (!is_measured) {
        beam.flux = status_queries_load_nominal_flux(db, now_us);
        beam.is_nominal = isfinite(beam.flux);
    } else if (kind == READINGS_FLUX) {
        beam.flux = reading.rate;
    } else {
        beam.counts_per_s = reading.rate;
        beam.flux = reading.rate * load_factors(db, nullptr, now_us).facility_factor;
    }
    if (is_measured || beam.is_nominal)
        beam.state = beam.counts_per_s > 0 || beam.flux > 0 ? BEAM_STATE_ON : BEAM_STATE_OFF;
    return beam;
}

/* Adds the events and the fluence of one workload and event class to the totals of its board. */
static void add_rate_to_board(struct board_status *board, const struct status_rate *rate)
{
    board->event_counts[rate->event_class] += rate->event_count;
    if (rate->event_class == EVENT_CLASS_CRITICAL_SDC)
        return; /* The SDC rate includes these events. */
    board->excluded_event_count += rate->excluded_event_count;
    if (rate->event_class != EVENT_CLASS_SDC)
        return;
    if (isfinite(rate->fluence))
        board->fluence = (isnan(board->fluence) ? 0 : board->fluence) + rate->fluence;
    if (rate->is_current) {
        board->sdc_fit = rate->fit;
        board->duty_cycle = rate->duty_cycle;
        board->is_nominal = rate->is_nominal;
    }
}

/* Returns the status of a board with its totals, and takes ownership of `activity`. */
static struct board_status create_board_status(const struct board_activity *activity, const struct status_rates *rates)
{
    struct board_status board = {.activity = *activity, .fluence = NAN, .sdc_fit = {NAN, NAN, NAN}, .duty_cycle = NAN};
    double hours_to_target = 0; /* One unknown term makes the sum unknown. */
    bool has_target_rate = false;
    for (size_t i = 0; i < rates->count; i++) {
        const struct status_rate *rate = &rates->items[i];
        if (!text_equals(rate->board_name, activity->name))
            continue;
        add_rate_to_board(&board, rate);
        if (rate->event_class == rates->target.event_class) {
            hours_to_target += rate->hours_to_target;
            has_target_rate = true;
        }
    }
    board.hours_to_target = has_target_rate ? hours_to_target : NAN;
    return board;
}

struct campaign_status status_load_with_rates(struct db *db, const struct status_rates *rates)
{
    struct campaign_status status = {
        .campaign = status_queries_load_identity(db),
        .time_us = clock_get_utc_us(),
        .is_daemon_running = store_has_daemon(db),
        .rates = status_rates_copy(rates),
    };
    enum reading_kind kind = counts_get_active_source(db).kind;
    status.beam = load_beam_status(db, kind, status.time_us);
    /* The facility factor converts counts to flux, so it is not needed if the flux is given directly. */
    bool needs_facility_factor = kind != READINGS_FLUX && !status.beam.is_nominal;

    struct board_activity *activities = status_queries_load_boards(
        db, status.is_daemon_running, status.time_us - MAX_TELEMETRY_AGE_US, &status.board_count);
    status.boards = memory_allocate_zeroed(status.board_count, sizeof *status.boards);
    for (size_t i = 0; i < status.board_count; i++) {
        struct fluence_segment factors = load_factors(db, activities[i].name, status.time_us);
        status.boards[i] = create_board_status(&activities[i], rates);
        status.boards[i].has_position =
            !isnan(factors.attenuation) && !(needs_facility_factor && isnan(factors.facility_factor));
    }
    free(activities);
    return status;
}

bool status_load(struct campaign_status *status, struct db *db, struct error *err)
{
    db_begin_read(db);
    struct status_rates rates = status_rates_load(db);
    *status = status_load_with_rates(db, &rates);
    status_rates_free(&rates);
    if (db_end_transaction(db, err))
        return true;
    status_free(status);
    return false;
}

bool status_load_file(struct campaign_status *status, const char *database_path, struct error *err)
{
    struct db db;
    bool ok = store_open(&db, database_path, STORE_READ, err) && status_load(status, &db, err);
    db_close(&db);
    return ok;
}

void status_set_daemon_status(struct campaign_status *status, struct daemon_status daemon_status)
{
    assert(!status->has_daemon_status);
    status->daemon = daemon_status;
    status->has_daemon_status = true;
    /* An alert can quote a program's output, and Prometheus rejects a whole scrape for one byte of invalid UTF-8. */
    for (size_t i = 0; i < status->daemon.alerts.count; i++) {
        struct alert *alert = &status->daemon.alerts.items[i];
        json_auto_t *valid_text = json_from_text(alert->text);
        free(alert->text);
        alert->text = text_copy(json_string_value(valid_text));
    }
}

void status_free(struct campaign_status *status)
{
    free(status->campaign.name);
    for (size_t i = 0; i < status->board_count; i++)
        board_activity_free(&status->boards[i].activity);
    free(status->boards);
    status_rates_free(&status->rates);
    daemon_status_free(&status->daemon);
    *status = (struct campaign_status){};
}

const struct board_status *status_find_board(const struct campaign_status *status, const char *name)
{
    for (size_t i = 0; i < status->board_count; i++)
        if (text_equals(status->boards[i].activity.name, name))
            return &status->boards[i];
    return nullptr;
}

size_t status_count_problem_alerts(const struct campaign_status *status)
{
    size_t count = 0;
    for (size_t i = 0; i < status->daemon.alerts.count; i++)
        if (status->daemon.alerts.items[i].kind != ALERT_TARGET)
            count++;
    return count;
}
