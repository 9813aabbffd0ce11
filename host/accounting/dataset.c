#include "host/accounting/dataset.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/store/store.h"

#include <assert.h>

void dataset_add_campaign(struct dataset *dataset, struct db *db, const char *path)
{
    assert(!dataset->selected);
    *APPEND(dataset->campaigns, dataset->campaign_count) =
        (struct dataset_campaign){db, path, aggregates_load(db, dataset->query.aggregation)};
}

json_t *series_format_workload(const struct series *series)
{
    json_t *name = series_get_label(series, "workload");
    if (series->setup_number > 1)
        return json_sprintf("%s#%d", json_string_value(name), series->setup_number);
    return json_incref(name);
}

/* A copy or a backup of a campaign has a first run with the same board and start time. */
static bool is_same_campaign(const struct dataset_campaign *a, const struct dataset_campaign *b)
{
    if (a->aggregates.series_count == 0 || b->aggregates.series_count == 0)
        return false;
    const struct series *first_of_a = &a->aggregates.series[0], *first_of_b = &b->aggregates.series[0];
    return first_of_a->first_run_us == first_of_b->first_run_us &&
           text_equals(first_of_a->board_name, first_of_b->board_name);
}

static bool check_campaigns_can_be_combined(const struct dataset *dataset, struct error *err)
{
    for (size_t i = 0; i < dataset->campaign_count; i++) {
        for (size_t j = 0; j < i; j++) {
            const struct dataset_campaign *earlier = &dataset->campaigns[j], *later = &dataset->campaigns[i];
            if (store_is_simulated(earlier->db) != store_is_simulated(later->db))
                return fail(err,
                            "cannot combine '%s' and '%s': only one of them is a simulated campaign; pass only real "
                            "or only simulated campaigns to --db",
                            earlier->path, later->path);
            if (is_same_campaign(earlier, later))
                return fail(err,
                            "cannot combine '%s' and '%s': they contain the same campaign, so its events would count "
                            "twice; pass only one of them to --db",
                            earlier->path, later->path);
        }
    }
    return true;
}

static int compare_by_first_run(const void *left, const void *right)
{
    const struct series *a = *(struct series *const *)left, *b = *(struct series *const *)right;
    return a->first_run_us != b->first_run_us ? COMPARE(a->first_run_us, b->first_run_us) : COMPARE(a, b);
}

/* Returns the index of `key` in the hash map `indexes`. A new key gets the next free index. */
static size_t get_or_assign_index(json_t *indexes, const char *key)
{
    if (!json_object_get(indexes, key))
        json_object_set_new_nocheck(indexes, key, json_integer((json_int_t)json_object_size(indexes)));
    return json_get_integer(indexes, key);
}

/* Sets `configuration_index` and `setup_number` of each series. This precedes the filters, so that a name such as
 * "vit#2" refers to the same setup in every query. */
static void assign_setup_numbers(const struct dataset *dataset)
{
    json_auto_t *all_configurations = json_object(), *configurations_by_workload = json_object();
    for (size_t i = 0; i < dataset->selected_count; i++) {
        struct series *series = dataset->selected[i];
        json_auto_t *configuration =
            json_pack("[O, O]", series_get_label(series, "workload"), series_get_label(series, "setup"));
        char *serialized = json_dumps(configuration, JSON_COMPACT | JSON_SORT_KEYS);
        const char *key = serialized ? serialized : ""; /* There are no labels after a database error. */
        char *board_and_workload = text_format("%s/%s", series->board_name, series->workload);
        json_t *own_configurations = json_get_or_create(configurations_by_workload, board_and_workload, json_object);

        series->configuration_index = get_or_assign_index(all_configurations, key);
        series->setup_number = 1 + (int)get_or_assign_index(own_configurations, key);
        free(board_and_workload);
        free(serialized);
    }
}

/* Returns true if the label `key` of the series equals `value`, which is text from the command line. A workload matches
 * both its plain name and its numbered name. */
static bool has_label_value(const struct series *series, const char *key, const char *value)
{
    const json_t *label = series_get_label(series, key);
    if (json_is_number(label)) {
        double number;
        return text_parse_number(value, &number) && number == json_number_value(label);
    }
    if (json_is_boolean(label))
        return text_equals(value, json_is_true(label) ? "true" : "false");
    if (text_equals(value, json_string_value(label)))
        return true;
    if (!text_equals(key, "workload"))
        return false;
    char numbered_name[300];
    snprintf(numbered_name, sizeof numbered_name, "%s#%d", series->workload, series->setup_number);
    return text_equals(value, numbered_name);
}

/* Returns true for the keys that are properties of an event, as opposed to labels of a series. */
static bool is_event_key(const char *key)
{
    return text_find_choice(key, (const char *[]){"class", "cause", "hour", "day", nullptr}) >= 0;
}

/* Fails unless some series has the label `key`, with `value` if that is not nullptr. Without this check, a typing error
 * would look like a campaign with no runs. */
static bool check_label_exists(const struct dataset *dataset, const char *key, const char *value, struct error *err)
{
    if (is_event_key(key) || dataset->selected_count == 0)
        return true;
    json_auto_t *existing_values = json_array();
    for (size_t i = 0; i < dataset->selected_count; i++) {
        json_t *label = series_get_label(dataset->selected[i], key);
        if (!label)
            continue;
        if (!value || has_label_value(dataset->selected[i], key, value))
            return true;
        if (!json_array_contains(existing_values, label))
            json_array_append(existing_values, label);
    }
    if (json_array_size(existing_values) == 0)
        return fail(err,
                    "no run has a field named '%s'; use board, workload, campaign, or a setup field such as model, "
                    "hardening, precision, ecc or batch",
                    key);
    char *list = json_dumps(existing_values, 0);
    error_set(err, "no run has the %s '%s'; choose from %s", text_equals(key, "dut") ? "board" : key, value, list);
    free(list);
    return false;
}

static bool check_query_labels_exist(const struct dataset *dataset, struct error *err)
{
    const struct rate_query *query = &dataset->query;
    for (size_t i = 0; i < query->filter_count; i++)
        if (!check_label_exists(dataset, query->filters[i].key, query->filters[i].value, err))
            return false;
    for (size_t i = 0; query->group_keys[i]; i++)
        if (!check_label_exists(dataset, query->group_keys[i], nullptr, err))
            return false;
    return true;
}

static bool matches_any_filter_on_key(const struct rate_query *query, const struct series *series, const char *key)
{
    for (size_t i = 0; i < query->filter_count; i++)
        if (text_equals(query->filters[i].key, key) && has_label_value(series, key, query->filters[i].value))
            return true;
    return false;
}

static bool matches_label_filters(const struct rate_query *query, const struct series *series)
{
    for (size_t i = 0; i < query->filter_count; i++) {
        const char *key = query->filters[i].key;
        if (!is_event_key(key) && !matches_any_filter_on_key(query, series, key))
            return false;
    }
    return true;
}

/* Selects every series of every campaign, in the order of their first runs, and numbers their setups. */
static void select_all_series(struct dataset *dataset)
{
    assert(!dataset->selected);
    size_t total_count = 0;
    for (size_t i = 0; i < dataset->campaign_count; i++)
        total_count += dataset->campaigns[i].aggregates.series_count;
    dataset->selected = (struct series **)memory_allocate_zeroed(total_count, sizeof(struct series *));
    for (size_t campaign_index = 0; campaign_index < dataset->campaign_count; campaign_index++) {
        const struct aggregates *aggregates = &dataset->campaigns[campaign_index].aggregates;
        for (size_t i = 0; i < aggregates->series_count; i++) {
            aggregates->series[i].campaign_index = campaign_index;
            dataset->selected[dataset->selected_count++] = &aggregates->series[i];
        }
    }
    qsort((void *)dataset->selected, total_count, sizeof(struct series *), compare_by_first_run);
    assign_setup_numbers(dataset);
}

/* Removes the series that do not match the query from the selection. */
static void apply_label_filters(struct dataset *dataset)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < dataset->selected_count; i++) {
        struct series *series = dataset->selected[i];
        series->is_selected = matches_label_filters(&dataset->query, series);
        if (series->is_selected)
            dataset->selected[kept_count++] = series;
    }
    dataset->selected_count = kept_count;
}

bool dataset_select_series(struct dataset *dataset, struct error *err)
{
    select_all_series(dataset);
    if (!check_campaigns_can_be_combined(dataset, err) || !check_query_labels_exist(dataset, err))
        return false;
    apply_label_filters(dataset);
    return true;
}

struct dataset dataset_load_campaign(struct db *db)
{
    struct dataset dataset = {.query = rate_query_get_default()};
    dataset_add_campaign(&dataset, db, "");
    select_all_series(&dataset);
    apply_label_filters(&dataset);
    return dataset;
}

struct dataset dataset_reload(const struct dataset *dataset, int64_t slice_length_us)
{
    struct dataset reloaded = {.query = dataset->query};
    reloaded.query.aggregation.slice_length_us = slice_length_us;
    for (size_t i = 0; i < dataset->campaign_count; i++)
        dataset_add_campaign(&reloaded, dataset->campaigns[i].db, dataset->campaigns[i].path);
    select_all_series(&reloaded);
    apply_label_filters(&reloaded);
    return reloaded;
}

void dataset_close(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->campaign_count; i++)
        aggregates_close(&dataset->campaigns[i].aggregates);
    free(dataset->campaigns);
    free((void *)dataset->selected);
}

struct time_span dataset_get_span(const struct dataset *dataset)
{
    struct time_span total = {};
    for (size_t i = 0; i < dataset->campaign_count; i++) {
        const struct aggregates *aggregates = &dataset->campaigns[i].aggregates;
        if (aggregates->run_count == 0)
            continue;
        struct time_span span = aggregates_get_span(aggregates, dataset->query.aggregation.span);
        bool is_first = total.to_us == 0;
        total.from_us = is_first || span.from_us < total.from_us ? span.from_us : total.from_us;
        total.to_us = MAX(total.to_us, span.to_us);
    }
    return total;
}

/* Returns the uncertainty that the query specifies, or else the largest among the campaigns, or else NaN. */
static double get_calibration_percent(const struct dataset *dataset)
{
    if (!isnan(dataset->query.calibration_percent))
        return dataset->query.calibration_percent;
    double max_percent = NAN;
    for (size_t i = 0; i < dataset->campaign_count; i++)
        max_percent = fmax(max_percent, store_get_facility_value(dataset->campaigns[i].db, "calibration_percent"));
    return max_percent;
}

struct rate_metadata dataset_get_metadata(const struct dataset *dataset)
{
    bool has_campaign = dataset->campaign_count > 0;
    return (struct rate_metadata){
        .parameters = dataset->query.parameters,
        .calibration_percent = get_calibration_percent(dataset),
        .tolerance = dataset->query.aggregation.tolerance,
        .span = dataset->query.aggregation.span,
        .has_campaign = has_campaign,
        .is_simulated = has_campaign && store_is_simulated(dataset->campaigns[0].db),
    };
}

json_t *rate_metadata_format_json(const struct rate_metadata *metadata)
{
    struct time_span span = metadata->span;
    json_t *json = json_object();
    json_object_set_new(json, "confidence", json_real(metadata->parameters.confidence));
    json_object_set_new(json, "reference_flux", json_real(metadata->parameters.reference_flux));
    json_object_set_new(json, "calibration_percent", json_from_finite(metadata->calibration_percent));
    json_object_set_new(json, "tolerance", json_from_finite(metadata->tolerance));
    json_object_set_new(json, "from", json_from_text(span.from_us ? clock_format_utc(span.from_us).text : nullptr));
    json_object_set_new(json, "to",
                        json_from_text(span.to_us < CLOCK_NEVER_US ? clock_format_utc(span.to_us).text : nullptr));
    if (metadata->has_campaign)
        json_object_set_new(json, "simulated", json_boolean(metadata->is_simulated));
    return json;
}
