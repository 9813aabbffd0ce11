/* Describes which rates to compute: the runs and events to select, and how to group them into rows.
 * A query borrows its arrays and strings, so it can be copied and needs no cleanup. */
#pragma once

#include "host/accounting/aggregates.h"

struct rate_parameters {
    double confidence;     /* The level of every confidence interval, between 0 and 1. */
    double reference_flux; /* The flux in n/cm2/h at which FIT is quoted. */
};

/* 13 n/cm2/h is the JEDEC JESD89 reference: neutrons above 10 MeV at sea level in New York City. */
#define DEFAULT_RATE_PARAMETERS ((struct rate_parameters){.confidence = 0.95, .reference_flux = 13})

/* Selects what has `value` for `key`, which is a label, a setup field, "class" or "cause". Filters with the same key
 * are alternatives; filters with different keys must all be satisfied. */
struct rate_filter {
    const char *key, *value;
};

struct rate_query {
    const struct rate_filter *filters;
    size_t filter_count;
    /* Rows differ in these keys: labels, setup fields, "cause", "hour" or "day". Terminated by nullptr. */
    const char *const *group_keys;
    bool pools_setups; /* Runs with different setups may share a row. */
    struct aggregation_options aggregation;
    struct rate_parameters parameters;
    /* The uncertainty of the fluence, which is only quoted. If it is NaN, that of the campaign file is used. */
    double calibration_percent;
};

/* Values for `group_keys`. */
extern const char *const group_by_workload[], *const group_by_board_and_workload[];

/* Returns the query that selects everything and groups by board and workload. */
struct rate_query rate_query_get_default(void);

bool rate_query_has_group_key(const struct rate_query *query, const char *key);
bool rate_query_has_filter(const struct rate_query *query, const char *key);
/* Returns true if `key` has no filter, or has one whose value is `value`. */
bool rate_query_matches_filter(const struct rate_query *query, const char *key, const char *value);
