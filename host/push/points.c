#include "host/push/points.h"

#include "common/base/memory.h"
#include "host/report/event.h"

#include <assert.h>
#include <math.h>

/* Does nothing if `value` is nullptr. */
static void add_tag(struct point *point, const char *key, const char *value)
{
    assert(point->tag_count < POINT_MAX_TAG_COUNT);
    if (value)
        point->tags[point->tag_count++] = (struct point_tag){key, value};
}

/* Does nothing if `text` is nullptr. */
static void add_text(struct point *point, const char *key, const char *text)
{
    assert(point->field_count < POINT_MAX_FIELD_COUNT);
    if (text)
        point->fields[point->field_count++] = (struct point_field){.key = key, .text = text};
}

/* Does nothing if `number` is not finite. `help` describes the field for Prometheus, and is nullptr if the field is
 * sent only to InfluxDB. */
static void add_number(struct point *point, const char *key, double number, const char *help)
{
    assert(point->field_count < POINT_MAX_FIELD_COUNT);
    if (isfinite(number))
        point->fields[point->field_count++] = (struct point_field){.key = key, .number = number, .help = help};
}

/* Appends a point with the tags of the campaign. The result is valid until the next point is appended. */
static struct point *append_point(struct point_list *points, const char *measurement, int64_t time_ns)
{
    struct point *point = APPEND(points->items, points->count);
    *point = (struct point){.measurement = measurement, .time_ns = time_ns};
    add_tag(point, "campaign", points->campaign->name);
    add_tag(point, "simulated", points->campaign->is_simulated ? "true" : "false");
    return point;
}

/* Transfers ownership of `text` to the list, and returns it. */
static const char *adopt_string(struct point_list *points, char *text)
{
    *APPEND(points->owned_strings, points->owned_string_count) = text;
    return text;
}

static void add_beam_point(struct point_list *points, const struct beam_status *beam, int64_t time_ns)
{
    struct point *point = append_point(points, "beamrig_beam", time_ns);
    add_text(point, "state", beam_state_get_name(beam->state));
    add_number(point, "flux", beam->flux, "Neutrons per cm2 per second at the facility's reference point");
    add_number(point, "counts_per_second", beam->counts_per_s, "Count rate of the beam monitor");
    add_number(point, "nominal", beam->is_nominal, "1 if an operator entered the flux, 0 if it is measured");
}

static void add_board_point(struct point_list *points, const struct board_status *board, int64_t time_ns)
{
    const struct board_activity *activity = &board->activity;
    struct point *point = append_point(points, "beamrig_board", time_ns);
    add_tag(point, "dut", activity->name);
    add_text(point, "state", board_state_get_name(activity->state));
    add_text(point, "workload", activity->workload);
    add_number(point, "running", activity->state == BOARD_STATE_RUNNING, "1 while the workload completes iterations");
    add_number(point, "iterations", (double)activity->iteration_count, "Checked iterations over all runs");
    add_number(point, "sdc", (double)board->event_counts[EVENT_CLASS_SDC], "Counted SDCs, including critical SDCs");
    add_number(point, "critical_sdc", (double)board->event_counts[EVENT_CLASS_CRITICAL_SDC], "Counted critical SDCs");
    add_number(point, "due", (double)board->event_counts[EVENT_CLASS_DUE], "Counted DUEs");
    add_number(point, "left_out", (double)board->excluded_event_count,
               "SDCs and DUEs that are excluded from the rates");
    add_number(point, "fluence", board->fluence, "Neutrons per cm2 during checked iterations");
    add_number(point, "duty_cycle", board->duty_cycle, "Fraction of the run time that is spent in checked iterations");
    add_number(point, "to_target_seconds", board->hours_to_target * 3600,
               "Beam time until all of the board's workloads reach the target");
}

/* Returns NaN for an unavailable reading, so that its field is omitted. */
static double convert_integer_reading(int64_t reading)
{
    return reading == GPU_READING_UNAVAILABLE ? NAN : (double)reading;
}

static void add_gpu_point(struct point_list *points, const char *board_name, const struct gpu_reading *gpu,
                          int64_t time_ns)
{
    struct point *point = append_point(points, "beamrig_gpu", time_ns);
    add_tag(point, "dut", board_name);
    add_tag(point, "gpu", adopt_string(points, text_format("%d", gpu->index)));
    add_number(point, "temperature_celsius", gpu->temperature_c, "GPU temperature");
    add_number(point, "power_watts", gpu->power_w, "GPU power draw");
    add_number(point, "sm_clock_hertz", convert_integer_reading(gpu->sm_clock_mhz) * 1e6,
               "Clock frequency of the streaming multiprocessors");
    add_number(point, "memory_clock_hertz", convert_integer_reading(gpu->memory_clock_mhz) * 1e6,
               "Clock frequency of the GPU memory");
    add_number(point, "ecc_corrected", convert_integer_reading(gpu->ecc_corrected_count),
               "Corrected ECC errors since the driver was loaded");
    add_number(point, "ecc_uncorrected", convert_integer_reading(gpu->ecc_uncorrected_count),
               "Uncorrected ECC errors since the driver was loaded");
}

static void add_rate_point(struct point_list *points, const struct status_rate *rate, int64_t time_ns)
{
    struct point *point = append_point(points, "beamrig_rate", time_ns);
    add_tag(point, "dut", rate->board_name);
    add_tag(point, "workload", rate->workload);
    add_tag(point, "class", event_class_get_name(rate->event_class));
    add_number(point, "events", (double)rate->event_count, "Counted events");
    add_number(point, "fluence", rate->fluence, "Neutrons per cm2 over which the events were counted");
    add_number(point, "cross_section", rate->cross_section_cm2, "Cross section in cm2");
    add_number(point, "fit", rate->fit.value, "Failures in 1e9 hours at 13 neutrons per cm2 per hour");
    add_number(point, "fit_low", rate->fit.low, "Lower 95% confidence limit of the FIT rate");
    add_number(point, "fit_high", rate->fit.high, "Upper 95% confidence limit of the FIT rate");
    add_number(point, "nominal", rate->is_nominal, "1 if an operator entered the flux for part of the fluence");
}

static void add_destination_point(struct point_list *points, const struct destination_status *destination,
                                  int64_t time_ns)
{
    struct point *point = append_point(points, "beamrig_destination", time_ns);
    add_tag(point, "name", destination->name);
    add_number(point, "waiting", (double)destination->waiting_count, "Events or alerts that have not been delivered");
    add_number(point, "rejected", (double)destination->rejected_count,
               "Events that the destination rejected, and that are deferred for a retry");
    add_text(point, "state", destination_state_get_name(destination->state));
}

static void add_alert_point(struct point_list *points, const struct alert *alert, int64_t time_ns)
{
    struct point *point = append_point(points, "beamrig_alert", time_ns);
    add_tag(point, "dut", alert->board[0] ? alert->board : nullptr);
    add_tag(point, "key", alert->key.text);
    add_text(point, "text", alert->text);
}

void points_add_status(struct point_list *points, const struct campaign_status *status)
{
    int64_t time_ns = status->time_us * 1000;
    add_beam_point(points, &status->beam, time_ns);
    for (size_t i = 0; i < status->board_count; i++) {
        const struct board_activity *activity = &status->boards[i].activity;
        add_board_point(points, &status->boards[i], time_ns);
        for (size_t j = 0; j < activity->telemetry.gpu_count; j++)
            add_gpu_point(points, activity->name, &activity->telemetry.gpus[j], time_ns);
    }
    for (size_t i = 0; i < status->rates.count; i++)
        add_rate_point(points, &status->rates.items[i], time_ns);
    for (size_t i = 0; i < status->daemon.destination_count; i++)
        add_destination_point(points, &status->daemon.destinations[i], time_ns);
    for (size_t i = 0; i < status->daemon.alerts.count; i++)
        add_alert_point(points, &status->daemon.alerts.items[i], time_ns);

    struct point *point = append_point(points, "beamrig_daemon", time_ns);
    add_number(point, "alerts", (double)status_count_problem_alerts(status), "Active alerts");
}

/* InfluxDB replaces a point that has the same tags and time. That lets a corrected event replace its earlier copy, but
 * distinct events can share a microsecond, so the id supplies the nanoseconds. */
static int64_t get_unique_time_ns(int64_t time_us, int64_t id)
{
    return time_us * 1000 + id % 1000;
}

void points_add_event(struct point_list *points, const struct logged_event *event, bool is_final)
{
    struct point *point = append_point(points, "beamrig_event", get_unique_time_ns(event->time_us, event->id));
    add_tag(point, "dut", event->board_name);
    add_tag(point, "workload", event->workload);
    add_tag(point, "class", event->class_name);
    add_number(point, "id", (double)event->id, nullptr);
    add_text(point, "cause", event->cause);
    add_number(point, "fluence", event->fluence, nullptr);
    add_number(point, "flux", event->flux, nullptr);
    /* `left_out` is the exclusion reason, and is empty for a counted event. It is always present, because InfluxDB
     * would otherwise keep its value from the earlier copy of the event. */
    add_text(point, "left_out", event->exclusion_name ? event->exclusion_name : "");
    add_number(point, "settled", is_final, nullptr);
    add_text(point, "summary", adopt_string(points, event_format_summary(event)));
}

void points_add_note(struct point_list *points, const struct operator_note *note)
{
    struct point *point = append_point(points, "beamrig_note", get_unique_time_ns(note->time_us, note->id));
    add_text(point, "text", note->text);
    add_text(point, "user", note->user);
}

void points_free(struct point_list *points)
{
    for (size_t i = 0; i < points->owned_string_count; i++)
        free(points->owned_strings[i]);
    free(points->owned_strings);
    free(points->items);
}
