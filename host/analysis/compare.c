#include "host/analysis/compare.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

static enum comparison_outcome classify_ratio(struct rate_ratio ratio, double confidence)
{
    if (isnan(ratio.ratio))
        return COMPARISON_NO_EVENTS;
    if (ratio.limits.low > 1 || ratio.limits.high < 1)
        return COMPARISON_DIFFERENT;
    /* The interval assigns each tail the same probability and the test does not, so they can disagree near the limit.
     */
    return ratio.p_value < 1 - confidence ? COMPARISON_BORDERLINE : COMPARISON_NOT_DIFFERENT;
}

/* The count can be negative if a tolerance is applied to derived tables that no longer match the events. */
static bool has_rate(struct comparison_side side)
{
    return side.effective_fluence > 0 && side.event_count >= 0;
}

struct comparison compare_sides(struct comparison_side baseline, struct comparison_side hardened, double confidence)
{
    struct comparison comparison = {
        .baseline = baseline,
        .hardened = hardened,
        .confidence = confidence,
        .ratio = {.ratio = NAN, .limits = {NAN, NAN}, .p_value = NAN},
        .outcome = COMPARISON_NO_RATE,
    };
    if (has_rate(baseline) && has_rate(hardened)) {
        const int64_t event_counts[2] = {baseline.event_count, hardened.event_count};
        const double fluences[2] = {baseline.effective_fluence, hardened.effective_fluence};
        comparison.ratio = binomial_compare_rates(event_counts, fluences, confidence);
        comparison.outcome = classify_ratio(comparison.ratio, confidence);
    }
    return comparison;
}

/* Returns "LOW to HIGH", or "at least LOW" if the interval has no upper limit. */
static struct text_line format_limits(struct interval limits)
{
    struct text_line line;
    if (isinf(limits.high))
        snprintf(line.text, sizeof line.text, "at least %s", text_format_number(limits.low).text);
    else
        snprintf(line.text, sizeof line.text, "%s to %s", text_format_number(limits.low).text,
                 text_format_number(limits.high).text);
    return line;
}

/* Names the side with the lower rate first, so that the factor is always greater than 1. */
static char *describe_difference(const struct comparison *comparison)
{
    const char *lower_name = comparison->hardened.name, *higher_name = comparison->baseline.name;
    struct interval factor = comparison->ratio.limits;
    if (factor.high < 1) {
        lower_name = comparison->baseline.name;
        higher_name = comparison->hardened.name;
        factor = (struct interval){1 / factor.high, 1 / factor.low};
    }
    return text_format("%s has a lower rate than %s, by a factor of %s (%g%% confidence).", lower_name, higher_name,
                       format_limits(factor).text, 100 * comparison->confidence);
}

static char *describe_ratio(const struct comparison *comparison, const char *conclusion)
{
    return text_format("%s: the rate of %s is %s times that of %s (%g%% confidence).", conclusion,
                       comparison->baseline.name, format_limits(comparison->ratio.limits).text,
                       comparison->hardened.name, 100 * comparison->confidence);
}

char *compare_describe_outcome(const struct comparison *comparison)
{
    switch (comparison->outcome) {
    case COMPARISON_NO_RATE:
        break;
    case COMPARISON_NO_EVENTS:
        return text_copy("Neither workload has any events, so the ratio of their rates cannot be estimated.");
    case COMPARISON_DIFFERENT:
        return describe_difference(comparison);
    case COMPARISON_BORDERLINE:
        return describe_ratio(comparison, "The evidence of a difference is borderline");
    case COMPARISON_NOT_DIFFERENT:
        return describe_ratio(comparison, "The data do not show a difference");
    }
    return text_format("%s has no rate, so the workloads cannot be compared.",
                       has_rate(comparison->baseline) ? comparison->hardened.name : comparison->baseline.name);
}

json_t *compare_format_json(const struct comparison *comparison)
{
    json_t *json = json_object();
    char *conclusion = compare_describe_outcome(comparison);
    json_object_set_new(json, "ratio", json_from_finite(comparison->ratio.ratio));
    json_object_set_new(json, "low", json_from_finite(comparison->ratio.limits.low));
    json_object_set_new(json, "high", json_from_finite(comparison->ratio.limits.high));
    json_object_set_new(json, "p_value", json_from_finite(comparison->ratio.p_value));
    json_object_set_new(json, "verdict", json_from_text(conclusion));
    free(conclusion);
    return json;
}

json_t *compare_list_shared_keys(const struct rate_table *table)
{
    json_t *shared_keys = json_array(), *key;
    size_t i;
    json_array_foreach (table->label_keys, i, key)
        if (!text_equals(json_string_value(key), "workload") && !text_equals(json_string_value(key), "hardening"))
            json_array_append(shared_keys, key);
    return shared_keys;
}

json_t *compare_list_setup_differences(struct rate_pair pair)
{
    json_auto_t *differing_keys = json_array();
    json_add_differing_keys(differing_keys, pair.baseline->setup, pair.hardened->setup);
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(differing_keys); i++) {
        const char *name = json_string_value(json_array_get(differing_keys, i));
        if (text_equals(name, "hardening_hash") || text_equals(name, "guarded"))
            name = "hardening";
        if (!json_array_contains_text(names, name))
            json_array_append_new(names, json_from_text(name));
    }
    return names;
}

/* Returns true if `name` refers to the workload of `row`. "vit" refers to every setup of that workload ("vit", "vit#2"
 * and so on), and "vit#1" to the first only, whose label has no number. */
static bool has_workload_name(const struct rate_row *row, const char *name)
{
    const char *label = row->workload ? row->workload : "";
    if (text_equals(label, name))
        return true;
    size_t base_length = strcspn(label, "#");
    if (strncmp(label, name, base_length) != 0)
        return false;
    const char *label_suffix = label + base_length, *name_suffix = name + base_length;
    return *name_suffix == '\0' || (*label_suffix == '\0' && text_equals(name_suffix, "#1"));
}

static bool is_unhardened(const struct rate_row *row)
{
    return text_equals(json_get_text(row->setup, "hardening"), "none");
}

/* Tests whether two rows with equal shared labels are a baseline and its hardened workload. `names` holds the two
 * workload names from the command line. If it is nullptr, the baseline that the campaign file declares is used, or else
 * an unhardened workload whose setup is otherwise the same. */
static bool is_valid_pair(struct rate_pair pair, const char *const names[2])
{
    if (names)
        return has_workload_name(pair.baseline, names[0]) && has_workload_name(pair.hardened, names[1]);
    if (pair.hardened->baseline)
        return has_workload_name(pair.baseline, pair.hardened->baseline);
    if (!is_unhardened(pair.baseline))
        return false;
    json_auto_t *differences = compare_list_setup_differences(pair);
    return json_array_size(differences) == 1 && json_array_contains_text(differences, "hardening");
}

/* Returns a new array of the distinct baseline names that the campaign file declares for the rows. */
static json_t *list_declared_baselines(const struct rate_table *table)
{
    json_t *names = json_array();
    for (size_t i = 0; i < table->row_count; i++) {
        const char *name = table->rows[i].baseline;
        if (name && !json_array_contains_text(names, name))
            json_array_append_new(names, json_from_text(name));
    }
    return names;
}

/* Tests whether `row` is unhardened, or is named in the array `declared_baselines`. This filter avoids comparing every
 * two rows of an imported campaign, which can have thousands of setups. */
static bool is_baseline_candidate(const struct rate_row *row, const json_t *declared_baselines)
{
    for (size_t i = 0; i < json_array_size(declared_baselines); i++)
        if (has_workload_name(row, json_string_value(json_array_get(declared_baselines, i))))
            return true;
    return is_unhardened(row);
}

/* Returns the array in the hash map `buckets` for the shared labels of `row`, and creates it if necessary. */
static json_t *get_bucket(json_t *buckets, const json_t *shared_keys, const struct rate_row *row)
{
    json_auto_t *shared_labels = rate_row_select_labels(row, shared_keys);
    char *key = json_dumps(shared_labels, JSON_COMPACT);
    json_t *bucket = json_get_or_create(buckets, key, json_array);
    free(key);
    return bucket;
}

struct rate_pairs compare_find_pairs(const struct rate_table *table, const char *const names[2])
{
    json_auto_t *shared_keys = compare_list_shared_keys(table);
    json_auto_t *declared_baselines = list_declared_baselines(table);
    json_auto_t *candidate_buckets = json_object(); /* The row indexes of possible baselines, by shared labels. */
    for (size_t i = 0; i < table->row_count; i++) {
        const struct rate_row *row = &table->rows[i];
        if (names || is_baseline_candidate(row, declared_baselines))
            json_array_append_new(get_bucket(candidate_buckets, shared_keys, row), json_integer((json_int_t)i));
    }

    struct rate_pairs pairs = {};
    for (size_t row_index = 0; row_index < table->row_count; row_index++) {
        const struct rate_row *row = &table->rows[row_index];
        const json_t *candidates = get_bucket(candidate_buckets, shared_keys, row);
        for (size_t i = 0; i < json_array_size(candidates); i++) {
            const struct rate_row *candidate = &table->rows[json_integer_value(json_array_get(candidates, i))];
            struct rate_pair pair = {.baseline = candidate, .hardened = row};
            if (candidate != row && is_valid_pair(pair, names))
                *APPEND(pairs.items, pairs.count) = pair;
        }
    }
    return pairs;
}

/* `default_name` is used if the row has neither a workload nor a hardening label. */
static struct comparison_side create_side(const struct rate_row *row, const char *default_name)
{
    return (struct comparison_side){
        .name = row->workload ? row->workload : json_get_text_or(row->labels, "hardening", default_name),
        .event_count = row->rate.event_count,
        /* The exact test needs the observed counts, so pile-up is corrected for in the fluence. */
        .effective_fluence = rate_is_available(&row->rate) ? row->rate.fluence / row->pile_up_factor : NAN,
    };
}

struct comparison compare_pair(struct rate_pair pair, double confidence)
{
    return compare_sides(create_side(pair.baseline, "baseline"), create_side(pair.hardened, "hardened"), confidence);
}

json_t *compare_format_pair_json(const struct rate_table *table, struct rate_pair pair,
                                 const struct comparison *comparison)
{
    const struct rate *baseline = &pair.baseline->rate, *hardened = &pair.hardened->rate;
    json_auto_t *shared_keys = compare_list_shared_keys(table);
    json_t *json = rate_row_select_labels(pair.baseline, shared_keys);
    json_object_set_new(json, "baseline", json_from_text(comparison->baseline.name));
    json_object_set_new(json, "baseline_events", json_integer(baseline->event_count));
    json_object_set_new(json, "baseline_fluence", json_from_finite(baseline->fluence));
    json_object_set_new(json, "baseline_fit", json_from_finite(baseline->fit.value));
    json_object_set_new(json, "hardened", json_from_text(comparison->hardened.name));
    json_object_set_new(json, "hardened_events", json_integer(hardened->event_count));
    json_object_set_new(json, "hardened_fluence", json_from_finite(hardened->fluence));
    json_object_set_new(json, "hardened_fit", json_from_finite(hardened->fit.value));
    json_object_update_new(json, compare_format_json(comparison));
    json_object_set_new(json, "nominal", json_boolean(pair.baseline->is_nominal || pair.hardened->is_nominal));
    json_object_set_new(json, "differ_in", compare_list_setup_differences(pair));
    return json;
}
