/* The rates in the campaign status: one for each board, workload and event class. They own their strings, and a number
 * that is unknown is NaN. */
#pragma once

#include "host/accounting/rates.h"
#include "host/store/status_queries.h"

struct status_rate {
    char *board_name, *workload;
    enum event_class event_class; /* Less than RATE_CLASS_COUNT. */
    bool is_current;              /* The board's latest run has this workload and setup. */
    int64_t event_count, excluded_event_count;
    double fluence; /* In n/cm2. */
    double cross_section_cm2;
    struct estimate fit;
    double duty_cycle;
    bool is_nominal;        /* Some of the fluence comes from a flux that an operator entered. */
    double hours_to_target; /* Of beam time. It is computed only for the class of the target. */
    /* The rate in the workload's last hour divided by its rate before that, with 99.99% confidence limits. The ratio
     * and its upper limit can be infinite. It is not computed for critical SDCs. */
    struct estimate last_hour_ratio;
    bool has_last_hour_ratio;
};

struct status_rates {
    struct event_target target;
    struct status_rate *items;
    size_t count;
};

/* Computes the rates in the caller's transaction. The caller must call status_rates_free. */
[[nodiscard]] struct status_rates status_rates_load(struct db *db);
[[nodiscard]] struct status_rates status_rates_copy(const struct status_rates *rates);
/* Also accepts zero-initialized rates. */
void status_rates_free(struct status_rates *rates);

/* Returns the rate of that class for the workload that the board ran last, or nullptr if it has not run any. */
const struct status_rate *status_rates_find_current(const struct status_rates *rates, const char *board_name,
                                                    enum event_class event_class);
