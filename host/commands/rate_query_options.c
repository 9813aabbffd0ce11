#include "host/commands/rate_query_options.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/store/run_types.h"

#include <string.h>

/* A query, together with the arrays and strings that it points to. */
struct parsed_query {
    struct rate_query query;
    struct rate_filter *filters;
    size_t filter_count;
    const char **group_keys;
    size_t group_key_count;
    struct string_pool strings;
};

static void close_parsed_query(struct parsed_query *parsed)
{
    free(parsed->filters);
    free((void *)parsed->group_keys);
    string_pool_close(&parsed->strings);
}

/* Returns a pooled copy of the first `length` bytes of `text`. Invalid UTF-8 is replaced in the same way as in the
 * labels that the copy is compared with. */
static const char *intern_text(struct parsed_query *parsed, const char *text, size_t length)
{
    json_auto_t *valid_text = json_from_format("%.*s", (int)length, text);
    return string_pool_intern(&parsed->strings, json_string_value(valid_text));
}

/* Returns the next item of the comma-separated list at `*cursor`, without leading spaces, and advances the cursor. The
 * cursor becomes nullptr after the last item. */
static const char *consume_list_item(struct parsed_query *parsed, const char **cursor)
{
    const char *item = *cursor + strspn(*cursor, " ");
    size_t length = strcspn(item, ",");
    *cursor = item[length] == ',' ? item + length + 1 : nullptr;
    return intern_text(parsed, item, length);
}

static const char *resolve_key_alias(const char *key)
{
    if (text_equals(key, "board"))
        return "dut";
    return text_equals(key, "time") ? "hour" : key;
}

/* Adds a filter on `key` for each item of each comma-separated list in `lists`. */
static void add_filters(struct parsed_query *parsed, const char *key, const struct cli_list *lists)
{
    for (int i = 0; i < lists->count; i++) {
        for (const char *cursor = lists->values[i]; cursor;) {
            const char *value = consume_list_item(parsed, &cursor);
            *APPEND(parsed->filters, parsed->filter_count) = (struct rate_filter){key, value};
        }
    }
}

/* Adds the filter of one --where option. */
static bool add_field_filter(struct parsed_query *parsed, const char *text, struct error *err)
{
    const char *equals_sign = strchr(text, '=');
    if (!equals_sign)
        return fail(err, "invalid --where '%s': expected FIELD=VALUE, such as batch=4", text);
    const char *key = resolve_key_alias(intern_text(parsed, text, equals_sign - text));
    if (text_equals(key, "hour") || text_equals(key, "day"))
        return fail(err, "invalid --where '%s': select a time span with --from and --to", text);
    const char *value = intern_text(parsed, equals_sign + 1, strlen(equals_sign + 1));
    *APPEND(parsed->filters, parsed->filter_count) = (struct rate_filter){key, value};
    return true;
}

/* Fails if a filter on `key` has a value that is not exactly one of `choices`. */
static bool check_filter_values(const struct parsed_query *parsed, const char *key, const char *const *choices,
                                struct error *err)
{
    for (size_t i = 0; i < parsed->filter_count; i++) {
        const struct rate_filter *filter = &parsed->filters[i];
        if (!text_equals(filter->key, key))
            continue;
        int index = text_find_choice(filter->value, choices); /* This ignores case, but the filter does not. */
        if (index < 0 || !text_equals(filter->value, choices[index]))
            return fail(err, "unknown %s '%s'; choose %s", key, filter->value, text_join_choices(choices).text);
    }
    return true;
}

static bool parse_filters(struct parsed_query *parsed, const struct rate_query_options *options, struct error *err)
{
    add_filters(parsed, "dut", &options->boards);
    add_filters(parsed, "workload", &options->workloads);
    add_filters(parsed, "model", &options->models);
    add_filters(parsed, "hardening", &options->hardenings);
    add_filters(parsed, "ecc", &options->ecc_states);
    add_filters(parsed, "precision", &options->precisions);
    add_filters(parsed, "class", &options->classes);
    add_filters(parsed, "cause", &options->causes);
    for (int i = 0; i < options->field_filters.count; i++)
        if (!add_field_filter(parsed, options->field_filters.values[i], err))
            return false;
    parsed->query.filters = parsed->filters;
    parsed->query.filter_count = parsed->filter_count;
    return check_filter_values(parsed, "class", rate_class_names, err) &&
           check_filter_values(parsed, "cause", due_cause_names, err);
}

static void append_group_key(struct parsed_query *parsed, const char *key)
{
    parsed->group_keys =
        (const char **)memory_grow_array((void *)parsed->group_keys, parsed->group_key_count, sizeof(const char *));
    parsed->group_keys[parsed->group_key_count++] = key;
}

static void parse_group_keys(struct parsed_query *parsed, const struct cli_list *lists)
{
    for (int i = 0; i < lists->count; i++)
        for (const char *cursor = lists->values[i]; cursor;)
            append_group_key(parsed, resolve_key_alias(consume_list_item(parsed, &cursor)));
    append_group_key(parsed, nullptr);
    parsed->query.group_keys = parsed->group_keys;
}

/* Also selects the time zone of the process. The caller must call close_parsed_query, even after a failure. */
static bool parse_query(struct parsed_query *parsed, const struct rate_query_options *options, struct error *err)
{
    *parsed = (struct parsed_query){.query = rate_query_get_default()};
    parsed->query.pools_setups = options->pools_setups;
    parsed->query.aggregation.tolerance = options->tolerance;
    parsed->query.parameters = options->parameters;
    parsed->query.calibration_percent = options->calibration_percent;
    if (options->group_keys.count > 0)
        parse_group_keys(parsed, &options->group_keys);
    /* UTC is selected first, so that the output does not depend on the local time zone if --timezone is not given. */
    return parse_filters(parsed, options, err) && timezone_select("UTC", err) &&
           timezone_parse_span(options->from, options->to, options->timezone, &parsed->query.aggregation.span, err);
}

bool rate_query_options_use_database(const struct rate_query_options *options)
{
    const struct cli_list *lists[] = {
        &options->database_paths, &options->boards,        &options->workloads,  &options->models,
        &options->hardenings,     &options->precisions,    &options->ecc_states, &options->classes,
        &options->causes,         &options->field_filters, &options->group_keys,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i]->count > 0)
            return true;
    return options->from || options->to || options->pools_setups || !isnan(options->tolerance);
}

enum table_format rate_query_options_get_format(const struct rate_query_options *options)
{
    return options->as_json ? TABLE_JSON : (enum table_format)options->format;
}

/* Opens each database in the next element of `connections`, starts a read transaction, and adds it to the dataset. */
static bool add_campaigns(struct dataset *dataset, struct db *connections, const struct cli_list *paths,
                          struct error *err)
{
    for (int i = 0; i < MAX(paths->count, 1); i++) {
        const char *path = paths->count > 0 ? paths->values[i] : "campaign.db";
        if (!database_open_for_query(&connections[i], path, err))
            return false;
        db_begin_read(&connections[i]);
        dataset_add_campaign(dataset, &connections[i], path);
    }
    return true;
}

bool rate_query_execute(const struct rate_query_options *options, rate_query_callback on_dataset, void *context,
                        struct error *err)
{
    struct parsed_query parsed;
    bool ok = parse_query(&parsed, options, err);
    struct dataset dataset = {.query = parsed.query};
    struct db connections[COUNT_OF(options->database_paths.values)] = {};
    ok = ok && add_campaigns(&dataset, connections, &options->database_paths, err);
    ok = ok && dataset_select_series(&dataset, err) && on_dataset(&dataset, context, err);

    /* A database error replaces any other error, which may be only a consequence of the missing data. */
    for (size_t i = 0; i < dataset.campaign_count; i++)
        ok = db_end_transaction(&connections[i], err) && ok;
    dataset_close(&dataset);
    for (size_t i = 0; i < COUNT_OF(connections); i++)
        db_close(&connections[i]);
    close_parsed_query(&parsed);
    return ok;
}

bool rate_query_select_pairs(struct rate_pairs *pairs, const struct rate_table *table, struct cli_operands names,
                             struct error *err)
{
    *pairs = (struct rate_pairs){};
    if (names.count != 0 && names.count != 2)
        return fail(err,
                    "expected two workload names, got %d; name the baseline and then the hardened workload, or omit "
                    "both to use every pair",
                    names.count);
    *pairs = compare_find_pairs(table, names.count > 0 ? (const char *const *)names.values : nullptr);
    if (pairs->count > 0)
        return true;
    if (names.count > 0)
        return fail(err,
                    "no board has run both '%s' and '%s'; list the workloads with `beamrig fit`, or compare across "
                    "boards with --by workload",
                    names.values[0], names.values[1]);
    return fail(err, "no board has run both a workload and its baseline; name two workloads, or compare across boards "
                     "with --by workload");
}
