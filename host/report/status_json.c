#include "host/report/status_json.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"
#include "host/beam/timezone.h"

static json_t *format_beam(const struct beam_status *beam)
{
    json_t *last_reading =
        beam->last_reading_us ? json_from_text(clock_format_utc(beam->last_reading_us).text) : json_null();
    return JSON_OBJECT({"state", json_from_text(beam_state_get_name(beam->state))},
                       {"counts_per_s", json_from_finite(beam->counts_per_s)}, {"flux", json_from_finite(beam->flux)},
                       {"nominal", json_boolean(beam->is_nominal)}, {"stale", json_boolean(beam->is_stale)},
                       {"last_reading", last_reading});
}

/* Returns a new object. `left_out` counts the events that are excluded from the rates, and `placed` is true if the
 * board's position is known. */
static json_t *format_board(const struct board_status *board)
{
    const struct board_activity *activity = &board->activity;
    return JSON_OBJECT(
        {"name", json_from_text(activity->name)}, {"state", json_from_text(board_state_get_name(activity->state))},
        {"workload", json_from_text(activity->workload)}, {"iterations", json_integer(activity->iteration_count)},
        {"pid", activity->pid ? json_integer(activity->pid) : json_null()},
        {"sdc", json_integer(board->event_counts[EVENT_CLASS_SDC])},
        {"critical_sdc", json_integer(board->event_counts[EVENT_CLASS_CRITICAL_SDC])},
        {"due", json_integer(board->event_counts[EVENT_CLASS_DUE])},
        {"left_out", json_integer(board->excluded_event_count)}, {"fluence", json_from_finite(board->fluence)},
        {"fit", json_from_finite(board->sdc_fit.value)}, {"fit_low", json_from_finite(board->sdc_fit.low)},
        {"fit_high", json_from_finite(board->sdc_fit.high)}, {"nominal", json_boolean(board->is_nominal)},
        {"duty_cycle", json_from_finite(board->duty_cycle)},
        {"hours_to_target", json_from_finite(board->hours_to_target)},
        {"telemetry", json_or_null(activity->telemetry_json)}, {"placed", json_boolean(board->has_position)});
}

/* Returns a new object. `stated` is true if the campaign file sets the target, and false for the default. */
static json_t *format_target(const struct event_target *target)
{
    return JSON_OBJECT({"class", json_from_text(event_class_get_name(target->event_class))},
                       {"events", json_integer(target->event_count)}, {"stated", json_boolean(target->is_configured)});
}

static json_t *format_last_hour_ratio(const struct status_rate *rate)
{
    if (!rate->has_last_hour_ratio)
        return json_null();
    const struct estimate *ratio = &rate->last_hour_ratio;
    return JSON_OBJECT({"ratio", json_from_finite(ratio->value)}, {"low", json_from_finite(ratio->low)},
                       {"high", json_from_finite(ratio->high)});
}

static json_t *format_rate(const struct status_rate *rate, const struct event_target *target)
{
    json_t *json = JSON_OBJECT(
        {"current", json_boolean(rate->is_current)}, {"dut", json_from_text(rate->board_name)},
        {"workload", json_from_text(rate->workload)},
        {"class", json_from_text(event_class_get_name(rate->event_class))}, {"events", json_integer(rate->event_count)},
        {"fluence", json_from_finite(rate->fluence)}, {"cross_section", json_from_finite(rate->cross_section_cm2)},
        {"fit", json_from_finite(rate->fit.value)}, {"fit_low", json_from_finite(rate->fit.low)},
        {"fit_high", json_from_finite(rate->fit.high)}, {"duty_cycle", json_from_finite(rate->duty_cycle)},
        {"nominal", json_boolean(rate->is_nominal)});
    if (rate->event_class == target->event_class)
        json_object_set_new(json, "hours_to_target", json_from_finite(rate->hours_to_target));
    if (rate->event_class != EVENT_CLASS_CRITICAL_SDC)
        json_object_set_new(json, "last_hour", format_last_hour_ratio(rate));
    return json;
}

json_t *status_format_json(const struct campaign_status *status)
{
    json_t *boards = json_array();
    for (size_t i = 0; i < status->board_count; i++)
        json_array_append_new(boards, format_board(&status->boards[i]));
    json_t *rates = json_array();
    for (size_t i = 0; i < status->rates.count; i++)
        json_array_append_new(rates, format_rate(&status->rates.items[i], &status->rates.target));

    const struct campaign_identity *campaign = &status->campaign;
    json_t *json =
        JSON_OBJECT({"campaign", json_from_text(campaign->name)},
                    {"campaign_id", json_from_text(campaign->name ? campaign->id : nullptr)},
                    {"simulated", json_boolean(campaign->is_simulated)},
                    {"time", json_from_text(clock_format_utc(status->time_us).text)},
                    {"daemon_running", json_boolean(status->is_daemon_running)}, {"beam", format_beam(&status->beam)},
                    {"duts", boards}, {"target", format_target(&status->rates.target)}, {"rows", rates});
    json_object_update_new(json, daemon_status_format_json(&status->daemon));
    if (!status->has_daemon_status)
        json_object_set_new(json, "rejected_connections", json_null());
    return json;
}

/* In these parsers, a field is optional if it can be null or if release 0.1.0 does not have it. */

static bool parse_beam(struct beam_status *beam, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "beam status", err);
    beam->state = beam_state_parse(field_reader_get_string(&fields, "state"));
    beam->counts_per_s = field_reader_get_optional_number(&fields, "counts_per_s");
    beam->flux = field_reader_get_optional_number(&fields, "flux");
    beam->is_nominal = field_reader_get_optional_boolean(&fields, "nominal");
    const char *last_reading = field_reader_get_optional_string(&fields, "last_reading");
    return fields.is_valid && (!last_reading || timezone_parse_time(last_reading, false, &beam->last_reading_us, err));
}

static bool parse_board(struct board_status *board, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "board status", err);
    board->activity.name = text_copy(field_reader_get_string(&fields, "name"));
    board->activity.state = board_state_parse(field_reader_get_string(&fields, "state"));
    const char *workload = field_reader_get_optional_string(&fields, "workload");
    board->activity.workload = workload ? text_copy(workload) : nullptr;
    board->activity.iteration_count = field_reader_get_integer(&fields, "iterations");
    board->event_counts[EVENT_CLASS_SDC] = field_reader_get_integer(&fields, "sdc");
    board->event_counts[EVENT_CLASS_CRITICAL_SDC] = field_reader_get_integer(&fields, "critical_sdc");
    board->event_counts[EVENT_CLASS_DUE] = field_reader_get_integer(&fields, "due");
    board->excluded_event_count = field_reader_get_integer(&fields, "left_out");
    board->fluence = field_reader_get_optional_number(&fields, "fluence");
    board->hours_to_target = field_reader_get_optional_number(&fields, "hours_to_target");
    board->sdc_fit.value = field_reader_get_optional_number(&fields, "fit");
    board->sdc_fit.low = field_reader_get_optional_number(&fields, "fit_low");
    board->sdc_fit.high = field_reader_get_optional_number(&fields, "fit_high");
    board->is_nominal = field_reader_get_optional_boolean(&fields, "nominal");
    return fields.is_valid;
}

bool status_parse_json(struct campaign_status *status, const json_t *json, struct error *err)
{
    *status = (struct campaign_status){};
    struct field_reader fields = field_reader_make(json, "status", err);
    const json_t *boards = field_reader_get_array(&fields, "duts");
    const json_t *beam = field_reader_get_object(&fields, "beam");
    status->campaign.is_simulated = field_reader_get_boolean(&fields, "simulated");
    status->is_daemon_running = field_reader_get_boolean(&fields, "daemon_running");
    status->has_daemon_status = field_reader_has_field(&fields, "rejected_connections");
    status->board_count = json_array_size(boards);
    status->boards = memory_allocate_zeroed(status->board_count, sizeof *status->boards);

    bool ok = fields.is_valid && parse_beam(&status->beam, beam, err);
    for (size_t i = 0; ok && i < status->board_count; i++)
        ok = parse_board(&status->boards[i], json_array_get(boards, i), err);
    if (ok && status->has_daemon_status)
        ok = daemon_status_parse_json(&status->daemon, json, err);
    if (!ok)
        status_free(status);
    return ok;
}
