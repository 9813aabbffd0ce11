#include "host/report/status_rates.h"

#include "common/base/memory.h"
#include "host/analysis/plan.h"
#include "host/statistics/binomial.h"

/* The customary minimum in radiation testing. It gives 95% limits of about 20%. */
static constexpr int64_t DEFAULT_TARGET_EVENT_COUNT = 100;
/* The comparison is repeated on every update, so each single one must have a very low false alarm rate. */
static constexpr double LAST_HOUR_CONFIDENCE = 0.9999;

/* Compares the rate in the last hour of time slices of a series with its rate in all earlier slices. Returns false if
 * either period has no fluence, or if there is no event at all. */
static bool compare_last_hour(const struct series *series, enum event_class event_class, struct estimate *ratio)
{
    enum { LAST_HOUR, EARLIER };
    constexpr size_t SLICES_PER_HOUR = HOUR_US / SLICE_US;
    int64_t event_counts[2] = {};
    double fluences[2] = {};
    for (size_t i = 0; i < series->slice_count; i++) {
        const struct time_slice *slice = &series->slices[i];
        int period = series->slice_count - i <= SLICES_PER_HOUR ? LAST_HOUR : EARLIER;
        event_counts[period] += time_slice_count_events(slice, event_class);
        fluences[period] += exposure_get_window(&slice->exposure, event_class)->fluence;
    }
    bool has_fluence = fluences[LAST_HOUR] > 0 && fluences[EARLIER] > 0;
    if (!has_fluence || event_counts[LAST_HOUR] + event_counts[EARLIER] == 0)
        return false;
    struct rate_ratio comparison = binomial_compare_rates(event_counts, fluences, LAST_HOUR_CONFIDENCE);
    *ratio = (struct estimate){comparison.ratio, comparison.limits.low, comparison.limits.high};
    return true;
}

/* Appends one rate for each class. The dataset is grouped by board and workload, so a group has a single series. */
static void add_group_rates(struct status_rates *rates, struct db *db, const struct dataset *dataset,
                            const struct series_group *group)
{
    const struct series *series = group->members[0];
    int64_t last_run_id = status_queries_find_last_run(db, series->board_id);
    bool is_current = aggregates_find_run_series(&dataset->campaigns[0].aggregates, last_run_id) == series;

    for (enum event_class event_class = 0; event_class < RATE_CLASS_COUNT; event_class++) {
        struct rate_row row = rate_row_compute(group, event_class, &dataset->query);
        struct status_rate *rate = APPEND(rates->items, rates->count);
        *rate = (struct status_rate){
            .board_name = text_copy(row.board_name),
            .workload = text_copy(row.workload),
            .event_class = event_class,
            .is_current = is_current,
            .event_count = row.rate.event_count,
            .excluded_event_count = rate_row_count_all_excluded(&row),
            .fluence = row.rate.fluence,
            .cross_section_cm2 = row.rate.cross_section_cm2.value,
            .fit = row.rate.fit,
            .duty_cycle = row.duty_cycle,
            .is_nominal = row.is_nominal,
            .hours_to_target = NAN,
        };
        if (event_class == rates->target.event_class)
            rate->hours_to_target = plan_estimate_time_to_count(&row, rates->target.event_count).hours.value;
        if (event_class != EVENT_CLASS_CRITICAL_SDC)
            rate->has_last_hour_ratio = compare_last_hour(series, event_class, &rate->last_hour_ratio);
        rate_row_close(&row);
    }
}

struct status_rates status_rates_load(struct db *db)
{
    struct status_rates rates = {.target = status_queries_load_target(db)};
    if (!rates.target.is_configured)
        rates.target = (struct event_target){.event_class = EVENT_CLASS_SDC, .event_count = DEFAULT_TARGET_EVENT_COUNT};

    struct dataset dataset = dataset_load_campaign(db);
    struct series_groups groups = groups_create(&dataset);
    for (size_t i = 0; i < groups.count; i++)
        add_group_rates(&rates, db, &dataset, &groups.items[i]);
    groups_close(&groups);
    dataset_close(&dataset);
    return rates;
}

struct status_rates status_rates_copy(const struct status_rates *rates)
{
    struct status_rates copy = *rates;
    copy.items = memory_allocate_zeroed(rates->count, sizeof *copy.items);
    for (size_t i = 0; i < rates->count; i++) {
        copy.items[i] = rates->items[i];
        copy.items[i].board_name = text_copy(rates->items[i].board_name);
        copy.items[i].workload = text_copy(rates->items[i].workload);
    }
    return copy;
}

void status_rates_free(struct status_rates *rates)
{
    for (size_t i = 0; i < rates->count; i++) {
        free(rates->items[i].board_name);
        free(rates->items[i].workload);
    }
    free(rates->items);
    *rates = (struct status_rates){};
}

const struct status_rate *status_rates_find_current(const struct status_rates *rates, const char *board_name,
                                                    enum event_class event_class)
{
    for (size_t i = 0; i < rates->count; i++) {
        const struct status_rate *rate = &rates->items[i];
        if (rate->is_current && rate->event_class == event_class && text_equals(rate->board_name, board_name))
            return rate;
    }
    return nullptr;
}
