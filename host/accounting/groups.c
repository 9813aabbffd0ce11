#include "host/accounting/groups.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/statistics/poisson.h"

#include <string.h>

#define HOUR_FORMAT "%FT%H:00%z"
#define DAY_FORMAT "%F"

struct group_builder {
    const struct rate_query *query;
    struct series_groups groups;
    json_t *group_indexes; /* A hash map from the serialized labels and setup of a group to its index. */
};

/* Returns a new reference. Setups are numbered per board, so the number is shown only if rows are both per board and
 * per setup. */
static json_t *create_workload_label(const struct rate_query *query, const struct series *series)
{
    if (!rate_query_has_group_key(query, "workload"))
        return json_null();
    if (query->pools_setups || !rate_query_has_group_key(query, "dut"))
        return json_incref(series_get_label(series, "workload"));
    return series_format_workload(series);
}

/* Returns a new object with the labels of the group that `series` belongs to. `hour` and `day` are placeholders. */
static json_t *create_labels(const struct rate_query *query, const struct series *series)
{
    json_t *board = rate_query_has_group_key(query, "dut") ? series_get_label(series, "dut") : nullptr;
    json_t *labels = JSON_OBJECT({"dut", json_or_null(board)}, {"workload", create_workload_label(query, series)});
    for (size_t i = 0; query->group_keys[i]; i++) {
        const char *key = query->group_keys[i];
        bool divides_group_into_rows = text_equals(key, "cause") || text_equals(key, "class");
        if (!divides_group_into_rows && !json_object_get(labels, key))
            json_object_set_new(labels, key, json_or_null(series_get_label(series, key)));
    }
    return labels;
}

/* Deletes from `common_setup` each field that has a different value in `setup`, or is missing there. */
static void remove_differing_fields(json_t *common_setup, const json_t *setup)
{
    void *iterator = json_object_iter(common_setup);
    while (iterator) {
        const char *key = json_object_iter_key(iterator);
        bool is_equal = json_equal(json_object_iter_value(iterator), json_object_get(setup, key));
        iterator = json_object_iter_next(common_setup, iterator);
        if (!is_equal)
            json_object_del(common_setup, key);
    }
}

/* Makes `series` a member of the group with these labels, which is created if necessary, and returns that group.
 * `period_start_us` is the start of its first slice if the query groups by hour or day, and otherwise 0. */
static struct series_group *join_group(struct group_builder *builder, struct series *series, const json_t *labels,
                                       int64_t period_start_us)
{
    struct series_groups *groups = &builder->groups;
    json_t *setup = series_get_label(series, "setup");
    json_auto_t *identity = json_pack("[O, O]", labels, builder->query->pools_setups ? json_null() : setup);
    char *key = json_dumps(identity, JSON_COMPACT | JSON_SORT_KEYS);
    const json_t *existing_index = json_object_get(builder->group_indexes, key);
    size_t index = existing_index ? (size_t)json_integer_value(existing_index) : groups->count;
    if (index >= groups->count) {
        json_object_set_new(builder->group_indexes, key, json_integer((json_int_t)index));
        *APPEND(groups->items, groups->count) = (struct series_group){
            .labels = json_deep_copy(labels),
            .setup = json_deep_copy(setup),
            .period_start_us = period_start_us,
        };
    }
    free(key);

    struct series_group *group = &groups->items[index];
    remove_differing_fields(group->setup, setup);
    group->members =
        (struct series **)memory_grow_array((void *)group->members, group->member_count, sizeof(struct series *));
    group->members[group->member_count++] = series;
    return group;
}

static void add_event_count(struct series_group *group, const struct event_count *addend)
{
    for (size_t i = 0; i < group->event_count_length; i++) {
        struct event_count *entry = &group->event_counts[i];
        /* Each campaign has its own string pool, so the strings cannot be compared by address. */
        if (entry->event_class == addend->event_class && strcmp(entry->cause, addend->cause) == 0 &&
            strcmp(entry->exclusion_name, addend->exclusion_name) == 0) {
            entry->count += addend->count;
            return;
        }
    }
    *APPEND(group->event_counts, group->event_count_length) = *addend;
}

/* The first slice and the first event count of a series that have not yet been added to a group. */
struct series_cursor {
    const struct series *series;
    size_t slice_index, event_count_index;
};

/* These return the time of the next slice or event count, or INT64_MAX if there is none. */
static int64_t get_next_slice_us(const struct series_cursor *cursor)
{
    const struct series *series = cursor->series;
    return cursor->slice_index < series->slice_count ? series->slices[cursor->slice_index].start_us : INT64_MAX;
}

static int64_t get_next_event_count_us(const struct series_cursor *cursor)
{
    const struct series *series = cursor->series;
    if (cursor->event_count_index == series->event_count_length)
        return INT64_MAX;
    return series->event_counts[cursor->event_count_index].slice_us;
}

/* Adds to `group` the slices and event counts from `cursor` until `end_us`, and advances the cursor. */
static void add_slices_until(struct series_group *group, struct series_cursor *cursor, int64_t end_us)
{
    struct time_slice sum = {};
    while (get_next_slice_us(cursor) < end_us)
        time_slice_add(&sum, &cursor->series->slices[cursor->slice_index++]);
    while (get_next_event_count_us(cursor) < end_us)
        add_event_count(group, &cursor->series->event_counts[cursor->event_count_index++]);

    /* Pile-up depends on the duration of an iteration, so each series is corrected before series are summed. */
    int64_t wrong_iteration_count = sum.sdc_count + sum.within_tolerance_count;
    double pile_up_factor = poisson_compute_pile_up_factor(wrong_iteration_count, sum.exposure.beam_on_iteration_count);
    exposure_add(&group->exposure, &sum.exposure);
    group->sdc_count += sum.sdc_count;
    group->upset_count += (double)sum.sdc_count * pile_up_factor;
}

static int compare_by_slice(const void *left, const void *right)
{
    const struct event_count *a = left, *b = right;
    return COMPARE(a->slice_us, b->slice_us);
}

/* Returns the start of the first slice after `start_us` whose local time is formatted differently by `format`. Stepping
 * through the slices handles every time zone and every change of daylight saving time. */
static int64_t find_period_end_us(const char *format, int64_t start_us)
{
    struct clock_text period_name = clock_format_local(format, start_us);
    int64_t end_us = start_us + SLICE_US;
    while (text_equals(clock_format_local(format, end_us).text, period_name.text))
        end_us += SLICE_US;
    return end_us;
}

/* Divides `series` among one group for each hour or day in which it has data. Modifies `labels`. */
static void add_series_by_period(struct group_builder *builder, struct series *series, json_t *labels)
{
    bool has_hour = json_object_get(labels, "hour"), has_day = json_object_get(labels, "day");
    if (series->event_count_length > 0)
        qsort(series->event_counts, series->event_count_length, sizeof *series->event_counts, compare_by_slice);

    struct series_cursor cursor = {.series = series};
    while (true) {
        int64_t start_us = MIN(get_next_slice_us(&cursor), get_next_event_count_us(&cursor));
        if (start_us == INT64_MAX)
            return;
        if (has_day)
            json_object_set_new(labels, "day", json_from_text(clock_format_local(DAY_FORMAT, start_us).text));
        if (has_hour)
            json_object_set_new(labels, "hour", json_from_text(clock_format_local(HOUR_FORMAT, start_us).text));
        int64_t end_us = find_period_end_us(has_hour ? HOUR_FORMAT : DAY_FORMAT, start_us);
        add_slices_until(join_group(builder, series, labels, start_us), &cursor, end_us);
    }
}

static void add_series(struct group_builder *builder, struct series *series)
{
    json_auto_t *labels = create_labels(builder->query, series);
    if (json_object_get(labels, "hour") || json_object_get(labels, "day"))
        add_series_by_period(builder, series, labels);
    else
        add_slices_until(join_group(builder, series, labels, 0), &(struct series_cursor){.series = series}, INT64_MAX);
}

/* Orders strings naturally ("board2" before "board10"), numbers by value, and other values by their type. */
static int compare_label_values(const json_t *a, const json_t *b)
{
    if (json_is_string(a) && json_is_string(b))
        return strverscmp(json_string_value(a), json_string_value(b));
    if (json_is_number(a) && json_is_number(b))
        return COMPARE(json_number_value(a), json_number_value(b));
    return COMPARE(json_typeof(a), json_typeof(b));
}

static int compare_groups(const void *left, const void *right)
{
    const struct series_group *a = left, *b = right;
    const char *key;
    json_t *label;
    json_object_foreach (a->labels, key, label) {
        int order = compare_label_values(label, json_object_get(b->labels, key));
        /* Hour labels do not sort by time when the clocks go back. */
        if (order != 0)
            return text_equals(key, "hour") ? COMPARE(a->period_start_us, b->period_start_us) : order;
    }
    return COMPARE(a->members[0]->first_run_us, b->members[0]->first_run_us);
}

/* Finds the setup fields that distinguish groups with equal labels, and adds them to the labels of every group, so that
 * no two rows look the same. The groups must be sorted. */
static void add_distinguishing_labels(struct series_groups *groups)
{
    for (size_t i = 1; i < groups->count; i++) {
        const struct series_group *group = &groups->items[i], *previous = &groups->items[i - 1];
        if (json_equal(group->labels, previous->labels))
            json_add_differing_keys(groups->differing_setup_keys, group->setup, previous->setup);
    }
    for (size_t key_index = 0; key_index < json_array_size(groups->differing_setup_keys); key_index++) {
        const char *key = json_string_value(json_array_get(groups->differing_setup_keys, key_index));
        for (size_t i = 0; i < groups->count; i++) {
            struct series_group *group = &groups->items[i];
            json_object_set_new(group->labels, key, json_or_null(json_object_get(group->setup, key)));
        }
    }
}

struct series_groups groups_create(const struct dataset *dataset)
{
    json_auto_t *group_indexes = json_object();
    struct group_builder builder = {
        .query = &dataset->query,
        .groups = {.differing_setup_keys = json_array()},
        .group_indexes = group_indexes,
    };
    for (size_t i = 0; i < dataset->selected_count; i++)
        add_series(&builder, dataset->selected[i]);
    if (builder.groups.count > 0)
        qsort(builder.groups.items, builder.groups.count, sizeof *builder.groups.items, compare_groups);
    add_distinguishing_labels(&builder.groups);
    return builder.groups;
}

void groups_close(struct series_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        json_decref(groups->items[i].labels);
        json_decref(groups->items[i].setup);
        free((void *)groups->items[i].members);
        free(groups->items[i].event_counts);
    }
    free(groups->items);
    json_decref(groups->differing_setup_keys);
}
