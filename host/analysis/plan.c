#include "host/analysis/plan.h"

static constexpr double SECONDS_PER_HOUR = 3600;

/* Events are proportional to beam time, so remaining hours = hours so far * remaining events / events so far. */
struct event_count_plan plan_estimate_time_to_count(const struct rate_row *row, int64_t required_event_count)
{
    const struct rate *rate = &row->rate;
    struct event_count_plan plan = {.required_event_count = required_event_count};
    if (!rate_is_available(rate)) {
        plan.hours = (struct estimate){NAN, NAN, NAN};
    } else if (rate->event_count < required_event_count) {
        double remaining_count = (double)(required_event_count - rate->event_count);
        double event_hours = remaining_count * (row->beam_s / SECONDS_PER_HOUR);
        plan.hours = (struct estimate){
            .value = event_hours / (double)rate->event_count,
            .low = event_hours / rate->event_limits.high,
            .high = event_hours / rate->event_limits.low,
        };
    }
    return plan;
}

json_t *plan_format_event_count_json(const struct event_count_plan *plan)
{
    json_t *json = json_object();
    json_object_set_new(json, "events_needed", json_integer(plan->required_event_count));
    json_object_set_new(json, "hours", json_from_finite(plan->hours.value));
    json_object_set_new(json, "hours_low", json_from_finite(plan->hours.low));
    json_object_set_new(json, "hours_high", json_from_finite(plan->hours.high));
    return json;
}

/* Returns the fluence of the row in n/cm2, or NaN if it has no rate. */
static double get_usable_fluence(const struct rate_row *row)
{
    return rate_is_available(&row->rate) ? row->rate.fluence : NAN;
}

/* Returns the remaining hours until the row has received `required_fluence`. */
static double estimate_hours_to_fluence(const struct rate_row *row, double required_fluence)
{
    double fluence = get_usable_fluence(row);
    if (required_fluence < fluence)
        return 0;
    double fluence_per_hour = fluence / (row->beam_s / SECONDS_PER_HOUR);
    return (required_fluence - fluence) / fluence_per_hour;
}

struct separation_plan plan_estimate_time_to_separate(struct rate_pair pair, struct separation_goal goal)
{
    double baseline_count = (double)pair.baseline->rate.event_count;
    double hardened_count = (double)pair.hardened->rate.event_count;
    double baseline_fluence = get_usable_fluence(pair.baseline), hardened_fluence = get_usable_fluence(pair.hardened);
    double ratio = goal.ratio;
    if (isnan(ratio) && baseline_count > 0 && hardened_count > 0)
        ratio = baseline_count / baseline_fluence / (hardened_count / hardened_fluence);

    struct separation_plan plan = {.assumed_ratio = ratio, .required_fluence = NAN};
    if (ratio > 0)
        plan.required_event_count = binomial_find_sample_size(ratio, goal.confidence, goal.power);
    if (plan.required_event_count > 0) {
        /* With the ratio fixed, the events of both workloads estimate the hardened cross section. At equal fluence F,
         * the two are then expected to have F * (ratio + 1) * cross section events in total. */
        double hardened_cross_section_cm2 =
            (baseline_count + hardened_count) / (ratio * baseline_fluence + hardened_fluence);
        plan.required_fluence = (double)plan.required_event_count / ((ratio + 1) * hardened_cross_section_cm2);
    }
    plan.baseline_hours = estimate_hours_to_fluence(pair.baseline, plan.required_fluence);
    plan.hardened_hours = estimate_hours_to_fluence(pair.hardened, plan.required_fluence);
    return plan;
}

json_t *plan_format_separation_json(const struct separation_plan *plan)
{
    json_t *json = json_object();
    json_object_set_new(json, "assumed_ratio", json_from_finite(plan->assumed_ratio));
    json_object_set_new(json, "events_needed",
                        plan->required_event_count > 0 ? json_integer(plan->required_event_count) : json_null());
    json_object_set_new(json, "fluence_needed", json_from_finite(plan->required_fluence));
    json_object_set_new(json, "baseline_hours", json_from_finite(plan->baseline_hours));
    json_object_set_new(json, "hardened_hours", json_from_finite(plan->hardened_hours));
    json_object_set_new(json, "hours", json_from_finite(plan->baseline_hours + plan->hardened_hours));
    return json;
}

double plan_predict_events_per_hour(double fit, double beam_flux, struct rate_parameters parameters)
{
    double cross_section_cm2 = fit / rate_convert_to_fit(1, parameters);
    return cross_section_cm2 * beam_flux * SECONDS_PER_HOUR;
}
