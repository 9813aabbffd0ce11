#include "host/accounting/rate_query.h"

#include "common/base/text.h"

const char *const group_by_workload[] = {"workload", nullptr};
const char *const group_by_board_and_workload[] = {"dut", "workload", nullptr};

struct rate_query rate_query_get_default(void)
{
    return (struct rate_query){
        .group_keys = group_by_board_and_workload,
        .aggregation = DEFAULT_AGGREGATION_OPTIONS,
        .parameters = DEFAULT_RATE_PARAMETERS,
        .calibration_percent = NAN,
    };
}

bool rate_query_has_group_key(const struct rate_query *query, const char *key)
{
    for (size_t i = 0; query->group_keys[i]; i++)
        if (text_equals(query->group_keys[i], key))
            return true;
    return false;
}

bool rate_query_has_filter(const struct rate_query *query, const char *key)
{
    for (size_t i = 0; i < query->filter_count; i++)
        if (text_equals(query->filters[i].key, key))
            return true;
    return false;
}

bool rate_query_matches_filter(const struct rate_query *query, const char *key, const char *value)
{
    for (size_t i = 0; i < query->filter_count; i++)
        if (text_equals(query->filters[i].key, key) && text_equals(query->filters[i].value, value))
            return true;
    return !rate_query_has_filter(query, key);
}
