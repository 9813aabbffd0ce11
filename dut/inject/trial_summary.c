#include "dut/inject/trial_summary.h"

#include "common/base/memory.h"
#include "common/statistics/binomial_interval.h"

#include <assert.h>
#include <string.h>

const char *const summary_key_names[] = {
    [SUMMARY_KEY_ALL] = "all",
    [SUMMARY_KEY_TARGET] = "in",
    [SUMMARY_KEY_KIND] = "fault",
    [SUMMARY_KEY_BLOCK] = "layer",
    [SUMMARY_KEY_MODULE] = "module",
    [SUMMARY_KEY_BIT] = "bit",
    nullptr,
};

static struct proportion compute_proportion(int64_t numerator, int64_t denominator, double confidence)
{
    if (denominator == 0)
        return (struct proportion){.value = NAN, .interval = {.low = NAN, .high = NAN}};
    return (struct proportion){
        .value = (double)numerator / (double)denominator,
        .interval = binomial_interval_compute(numerator, denominator, confidence),
    };
}

/* Finds the trial's group under `key`. Returns false if it belongs to none. */
static bool find_group(const struct trial *trial, enum summary_key key, struct trial_group *group)
{
    const struct fault *fault = &trial->fault;
    *group = (struct trial_group){};
    switch (key) {
    case SUMMARY_KEY_ALL:
        group->name = "all";
        break;
    case SUMMARY_KEY_TARGET:
        group->name = fault_target_names[fault->target];
        group->number = fault->target;
        break;
    case SUMMARY_KEY_KIND:
        group->name = fault_kind_names[fault->kind];
        group->number = fault->kind;
        break;
    case SUMMARY_KEY_BLOCK:
        group->name = trial->block_index < 0 ? "outside" : nullptr;
        group->number = trial->block_index;
        break;
    case SUMMARY_KEY_MODULE:
        group->name = trial->module_name;
        break;
    case SUMMARY_KEY_BIT:
        if (!fault->bit_mask)
            return false;
        group->number = 31 - __builtin_clz(fault->bit_mask);
        break;
    }
    return true;
}

static int compare_groups(const void *a, const void *b)
{
    const struct trial_group *left = a, *right = b;
    if (left->number != right->number)
        return COMPARE(left->number, right->number);
    return left->name && right->name ? strcmp(left->name, right->name) : 0;
}

static struct summary_row compute_row(const struct trial_summary *summary, size_t hardening_index, enum summary_key key,
                                      struct trial_group group)
{
    const struct trials *baseline = &summary->hardenings[0];
    const struct trials *trials = &summary->hardenings[hardening_index];
    assert(trials->count == baseline->count);
    struct summary_row row = {
        .key = key, .group = group, .hardening_name = trials->hardening_name.text, .is_baseline = hardening_index == 0};
    int64_t baseline_critical_count = 0;
    for (size_t i = 0; i < trials->count; i++) {
        const struct trial *trial = &trials->items[i];
        struct trial_group trial_group;
        if (!find_group(trial, key, &trial_group) || compare_groups(&trial_group, &group) != 0)
            continue;
        const bool is_critical = trial->outcome == TRIAL_OUTCOME_CRITICAL;
        const bool is_critical_in_baseline = baseline->items[i].outcome == TRIAL_OUTCOME_CRITICAL;
        row.trial_count++;
        row.outcome_counts[trial->outcome]++;
        row.clamped_trial_count += trial->clamped_count > 0;
        row.removed_count += is_critical_in_baseline && !is_critical;
        row.added_count += is_critical && !is_critical_in_baseline;
        baseline_critical_count += is_critical_in_baseline;
    }

    const double confidence = summary->confidence;
    for (int outcome = 0; outcome < TRIAL_OUTCOME_COUNT; outcome++)
        row.outcome_shares[outcome] = compute_proportion(row.outcome_counts[outcome], row.trial_count, confidence);
    const int64_t sdc_count = row.trial_count - row.outcome_counts[TRIAL_OUTCOME_MASKED];
    row.critical_share_of_sdcs = compute_proportion(row.outcome_counts[TRIAL_OUTCOME_CRITICAL], sdc_count, confidence);
    row.removed_share =
        compute_proportion(row.removed_count, row.is_baseline ? 0 : baseline_critical_count, confidence);
    return row;
}

/* Returns the group of each trial, sorted, with duplicates; or nullptr if there are none. The caller frees it. */
static struct trial_group *list_groups(const struct trial_summary *summary, enum summary_key key, size_t *group_count)
{
    struct trial_group *groups = nullptr;
    *group_count = 0;
    for (size_t hardening_index = 0; hardening_index < summary->hardening_count; hardening_index++) {
        const struct trials *trials = &summary->hardenings[hardening_index];
        for (size_t i = 0; i < trials->count; i++) {
            struct trial_group group;
            if (find_group(&trials->items[i], key, &group))
                *APPEND(groups, *group_count) = group;
        }
    }
    if (groups)
        qsort(groups, *group_count, sizeof *groups, compare_groups);
    return groups;
}

void trial_summary_add_rows(struct trial_summary *summary, enum summary_key key)
{
    size_t group_count;
    struct trial_group *groups = list_groups(summary, key, &group_count);
    for (size_t i = 0; i < group_count; i++) {
        const bool is_duplicate = i > 0 && compare_groups(&groups[i - 1], &groups[i]) == 0;
        if (is_duplicate)
            continue;
        for (size_t hardening_index = 0; hardening_index < summary->hardening_count; hardening_index++) {
            const struct summary_row row = compute_row(summary, hardening_index, key, groups[i]);
            *APPEND(summary->rows, summary->row_count) = row;
        }
    }
    free(groups);
}
