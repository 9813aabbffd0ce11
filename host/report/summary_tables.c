#include "host/report/summary_tables.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/report/html.h"
#include "host/report/results.h"
#include "host/store/dataset_queries.h"

/* The layouts of the wrong values of an SDC, as workloads report them. */
static const char *const shape_names[] = {"single", "row", "column", "block", "scattered", nullptr};
static constexpr size_t SHAPE_COUNT = COUNT_OF(shape_names) - 1;

/* Statistics of the counted SDCs of one series or group. */
struct severity {
    int64_t nonfinite_count; /* The SDCs with a NaN or an infinity. */
    double max_difference;   /* Negative if no SDC has reported one. */
    int64_t clampable_count; /* The SDCs of workloads that are hardened with clamps. */
    int64_t clamped_count;   /* Those of them in which a clamp changed a value. */
    int64_t shape_counts[SHAPE_COUNT];
};

static constexpr struct severity EMPTY_SEVERITY = {.max_difference = -1};

/* Returns a new string "VALUE (LOW to HIGH)", or "at least LOW" if the value is infinite, or else JSON null. */
static json_t *format_estimate(struct estimate estimate)
{
    if (!isfinite(estimate.low))
        return json_null();
    if (!isfinite(estimate.value))
        return json_sprintf("at least %s", text_format_number(estimate.low).text);
    return json_sprintf("%s (%s to %s)", text_format_number(estimate.value).text, text_format_number(estimate.low).text,
                        text_format_number(estimate.high).text);
}

/* Returns a new string such as "12.5%", or JSON null if `total_count` is 0. */
static json_t *format_percentage(int64_t count, int64_t total_count)
{
    json_auto_t *fraction = json_from_finite((double)count / (double)total_count);
    return table_format_percent(fraction);
}

/* Returns a new string such as "3 single, 1 row", or JSON null if no SDC has a shape. */
static json_t *format_shape_counts(const struct severity *severity)
{
    char text[160] = "";
    for (size_t i = 0; i < SHAPE_COUNT; i++)
        if (severity->shape_counts[i] > 0)
            text_append(text, sizeof text, "%s%lld\u00a0%s", text[0] ? ", " : "", (long long)severity->shape_counts[i],
                        shape_names[i]);
    return text[0] ? json_from_text(text) : json_null();
}

struct campaign_severities {
    const struct aggregates *aggregates;
    struct severity *by_series; /* Indexed like the series of `aggregates`. */
};

static void add_sdc(void *context, const struct sdc_details *sdc)
{
    const struct campaign_severities *campaign = context;
    const struct series *series = aggregates_find_run_series(campaign->aggregates, sdc->run_id);
    if (!series)
        return;
    struct severity *severity = &campaign->by_series[series - campaign->aggregates->series];
    severity->nonfinite_count += sdc->has_nonfinite_values;
    severity->max_difference = fmax(severity->max_difference, sdc->max_difference);
    severity->clampable_count += sdc->has_clamp_count;
    severity->clamped_count += sdc->clamp_count > 0;
    int shape_index = sdc->shape ? text_find_choice(sdc->shape, shape_names) : -1;
    if (shape_index >= 0)
        severity->shape_counts[shape_index]++;
}

/* The caller frees `by_series`. */
static struct campaign_severities load_severities(const struct dataset_campaign *campaign,
                                                  struct aggregation_options options)
{
    size_t series_count = campaign->aggregates.series_count;
    struct campaign_severities severities = {
        .aggregates = &campaign->aggregates,
        .by_series = memory_allocate_zeroed(series_count, sizeof(struct severity)),
    };
    for (size_t i = 0; i < series_count; i++)
        severities.by_series[i] = EMPTY_SEVERITY;
    dataset_queries_scan_sdc_details(campaign->db, options.span, options.tolerance, add_sdc, &severities);
    return severities;
}

/* `campaigns` has an element for each campaign of the dataset. */
static struct severity sum_group_severity(const struct series_group *group, const struct campaign_severities *campaigns)
{
    struct severity sum = EMPTY_SEVERITY;
    for (size_t member_index = 0; member_index < group->member_count; member_index++) {
        const struct series *series = group->members[member_index];
        const struct campaign_severities *campaign = &campaigns[series->campaign_index];
        const struct severity *severity = &campaign->by_series[series - campaign->aggregates->series];
        sum.nonfinite_count += severity->nonfinite_count;
        sum.max_difference = fmax(sum.max_difference, severity->max_difference);
        sum.clampable_count += severity->clampable_count;
        sum.clamped_count += severity->clamped_count;
        for (size_t i = 0; i < SHAPE_COUNT; i++)
            sum.shape_counts[i] += severity->shape_counts[i];
    }
    return sum;
}

static json_t *format_group_fit(const struct series_group *group, enum event_class event_class,
                                const struct rate_query *query)
{
    struct rate_row row = rate_row_compute(group, event_class, query);
    json_t *cell = format_estimate(row.rate.fit);
    rate_row_close(&row);
    return cell;
}

static json_t *format_severity_row(const struct series_group *group, const struct severity *severity,
                                   const struct rate_query *query)
{
    json_t *row = json_object();
    json_object_set_new(row, "name", json_from_text(results_format_name(group->labels).text));
    json_object_set_new(row, "sdc_fit", format_group_fit(group, EVENT_CLASS_SDC, query));
    json_object_set_new(row, "due_fit", format_group_fit(group, EVENT_CLASS_DUE, query));
    json_object_set_new(row, "sdc_count", json_integer(group->sdc_count));
    json_object_set_new(row, "nonfinite", format_percentage(severity->nonfinite_count, group->sdc_count));
    if (severity->max_difference >= 0)
        json_object_set_new(row, "max_difference", json_from_finite(severity->max_difference));
    json_object_set_new(row, "shapes", format_shape_counts(severity));
    json_object_set_new(row, "clamped", format_percentage(severity->clamped_count, severity->clampable_count));
    return row;
}

void summary_tables_write_severity(FILE *out, const struct dataset *dataset)
{
    static const struct table_column columns[] = {
        {"name", "workload", false},
        {"sdc_fit", "SDC FIT", true},
        {"due_fit", "DUE FIT", true},
        {"sdc_count", "SDCs", true},
        {"nonfinite", "with Inf or NaN", true},
        {"max_difference", "largest difference", true},
        {"shapes", "shapes", false},
        {"clamped", "with a clamp", true},
        {},
    };
    struct campaign_severities *campaigns = memory_allocate_zeroed(dataset->campaign_count, sizeof *campaigns);
    for (size_t i = 0; i < dataset->campaign_count; i++)
        campaigns[i] = load_severities(&dataset->campaigns[i], dataset->query.aggregation);

    struct series_groups groups = groups_create(dataset);
    json_auto_t *rows = json_array();
    for (size_t i = 0; i < groups.count; i++) {
        struct severity severity = sum_group_severity(&groups.items[i], campaigns);
        json_array_append_new(rows, format_severity_row(&groups.items[i], &severity, &dataset->query));
    }
    groups_close(&groups);
    for (size_t i = 0; i < dataset->campaign_count; i++)
        free(campaigns[i].by_series);
    free(campaigns);

    table_write(out, TABLE_HTML, columns, rows);
    fputs("<p class=\"note\">The largest difference is that between a finite output value and its golden value. The "
          "shape is the layout of the wrong values, where a row is one token of a kernel or one input of a model. The "
          "last column is the percentage of SDCs in which the hardening clamped a value.</p>\n",
          out);
}

/* Returns a new string with the baseline's critical share divided by the hardened one, or JSON null if there is none.
 * If the hardened workload has no critical SDC, its upper limit is used, and the result is marked with an asterisk. */
static json_t *format_share_ratio(struct rate_pair pair)
{
    struct estimate baseline = pair.baseline->critical_share, hardened = pair.hardened->critical_share;
    bool uses_upper_limit = hardened.value == 0;
    double ratio = baseline.value / (uses_upper_limit ? hardened.high : hardened.value);
    if (!isfinite(ratio) || ratio == 0)
        return json_null();
    return json_sprintf("%s%s", text_format_number(ratio).text, uses_upper_limit ? "*" : "");
}

static json_t *format_hardening_row(struct rate_pair pair, const struct comparison *comparison)
{
    struct rate_ratio ratio = comparison->ratio;
    json_t *row = json_object();
    json_object_set_new(row, "baseline", json_from_text(comparison->baseline.name));
    json_object_set_new(row, "baseline_share", results_format_critical_share(pair.baseline));
    json_object_set_new(row, "hardened", json_from_text(comparison->hardened.name));
    json_object_set_new(row, "hardened_share", results_format_critical_share(pair.hardened));
    json_object_set_new(row, "share_ratio", format_share_ratio(pair));
    json_object_set_new(row, "rate_ratio",
                        format_estimate((struct estimate){ratio.ratio, ratio.limits.low, ratio.limits.high}));
    json_object_set_new(row, "p_value", json_from_finite(ratio.p_value));
    return row;
}

void summary_tables_write_hardening(FILE *out, const struct rate_table *table)
{
    static const struct table_column columns[] = {
        {"baseline", "baseline", false},
        {"baseline_share", "critical SDCs", true},
        {"hardened", "hardened", false},
        {"hardened_share", "critical SDCs", true},
        {"share_ratio", "ratio of shares", true},
        {"rate_ratio", "ratio of critical FIT", true},
        {"p_value", "p", true},
        {},
    };
    json_auto_t *rows = json_array(), *conclusions = json_array();
    struct rate_pairs pairs = compare_find_pairs(table, nullptr);
    for (size_t i = 0; i < pairs.count; i++) {
        if (pairs.items[i].baseline->event_class != EVENT_CLASS_CRITICAL_SDC)
            continue;
        struct comparison comparison = compare_pair(pairs.items[i], table->metadata.parameters.confidence);
        char *conclusion = compare_describe_outcome(&comparison);
        json_array_append_new(rows, format_hardening_row(pairs.items[i], &comparison));
        json_array_append_new(conclusions, json_from_text(conclusion));
        free(conclusion);
    }
    free(pairs.items);

    if (json_array_size(rows) == 0) {
        fputs("<p class=\"note\">There is nothing to compare: no workload has a baseline, and no two workloads differ "
              "only in their hardening.</p>\n",
              out);
        return;
    }
    table_write(out, TABLE_HTML, columns, rows);
    fputs("<p class=\"note\">Critical SDCs are given as a percentage of all SDCs. Each ratio is the baseline value "
          "divided by the hardened value. If the hardened workload had no critical SDC (*), the ratio of shares uses "
          "the upper confidence limit of its share.</p>\n<ul>\n",
          out);
    for (size_t i = 0; i < json_array_size(conclusions); i++)
        html_write_template(out, "<li>Critical SDCs: {}</li>\n", json_string_value(json_array_get(conclusions, i)));
    fputs("</ul>\n", out);
}
