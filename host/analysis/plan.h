/* Estimates how much more beam time a result needs. Hours are hours with the beam on and the workload running, at the
 * mean flux that the workload has received so far. A number of hours that cannot be estimated is NaN or infinite. */
#pragma once

#include "host/analysis/compare.h"

/* The beam time until one rate has a given number of events. */
struct event_count_plan {
    int64_t required_event_count;
    /* The remaining hours. The limits follow from the confidence limits of the rate. All are 0 once the count is
     * reached. */
    struct estimate hours;
};

struct event_count_plan plan_estimate_time_to_count(const struct rate_row *row, int64_t required_event_count);
/* Returns a new object with `events_needed`, `hours`, `hours_low` and `hours_high`. */
[[nodiscard]] json_t *plan_format_event_count_json(const struct event_count_plan *plan);

/* The goal that the confidence interval of a rate ratio excludes 1. */
struct separation_goal {
    double ratio; /* The assumed baseline rate divided by the hardened rate. NaN selects the ratio observed so far. */
    double confidence;
    double power; /* The required probability of reaching the goal. */
};

/* The beam time until the rates of a pair can be distinguished, with both workloads brought to the same fluence. */
struct separation_plan {
    double assumed_ratio;
    int64_t required_event_count; /* The total of both workloads, or 0 if no number of events is sufficient. */
    double required_fluence;      /* For each workload, in n/cm2. */
    double baseline_hours, hardened_hours;
};

struct separation_plan plan_estimate_time_to_separate(struct rate_pair pair, struct separation_goal goal);
/* Returns a new object with the fields `assumed_ratio` to `hours` of `beamrig plan --apart --json`. */
[[nodiscard]] json_t *plan_format_separation_json(const struct separation_plan *plan);

/* Returns the events per hour of a workload with this FIT, in a beam whose flux at the board is `beam_flux` n/cm2/s. */
double plan_predict_events_per_hour(double fit, double beam_flux, struct rate_parameters parameters);
