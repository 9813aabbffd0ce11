#include "daemon/supervision/schedule.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <math.h>

/* ChipIR's flux, in n/cm2/s. It sets the length of time slices while no flux is known, and enters no result. */
static constexpr double FALLBACK_FLUX = 5e6;

/* Sets the metric and the quota from whichever limit the campaign file sets. */
static void set_slice_limit(struct schedule *schedule, const struct config_board *board)
{
    if (!isnan(board->time_slice_events)) {
        schedule->metric = SLICE_METRIC_EVENTS;
        schedule->slice_quota = board->time_slice_events;
    } else if (!isnan(board->time_slice_fluence)) {
        schedule->metric = SLICE_METRIC_FLUENCE;
        schedule->slice_quota = board->time_slice_fluence;
    } else if (!isnan(board->time_slice_s)) {
        schedule->metric = SLICE_METRIC_TIME;
        schedule->slice_quota = board->time_slice_s;
    }
}

struct schedule schedule_create(const struct config *config, const struct config_board *board,
                                const struct schedule_cursor *cursor)
{
    const char *const *workload_names = (const char *const *)board->workloads.items;
    struct schedule schedule = {
        .entries = memory_allocate_zeroed(board->workloads.count, sizeof *schedule.entries),
        .entry_count = board->workloads.count,
        .slice_start = NAN,
    };
    if (schedule.entry_count > 1)
        set_slice_limit(&schedule, board);

    for (size_t i = 0; i < schedule.entry_count; i++) {
        const struct config_workload *workload = config_find_workload(config, workload_names[i]);
        assert(workload); /* Loading the config has validated the names. */
        struct schedule_entry *entry = &schedule.entries[i];
        entry->command = config_create_start_command(config, workload);
        for (size_t j = 0; j < schedule.entry_count; j++)
            if (text_equals(workload_names[j], workload->baseline))
                entry->baseline = &schedule.entries[j];
        if (text_equals(workload->name, cursor->workload)) {
            schedule.current_index = i;
            schedule.slice_start = cursor->metric == schedule.metric ? cursor->slice_start : NAN;
        }
    }
    return schedule;
}

void schedule_free(struct schedule *schedule)
{
    for (size_t i = 0; i < schedule->entry_count; i++)
        free(schedule->entries[i].command);
    free(schedule->entries);
    *schedule = (struct schedule){};
}

struct schedule_entry *schedule_get_current_entry(const struct schedule *schedule)
{
    return schedule->entry_count ? &schedule->entries[schedule->current_index] : nullptr;
}

struct schedule_entry *schedule_find_entry(const struct schedule *schedule, const struct start_command *command)
{
    if (!command)
        return nullptr;
    for (size_t i = 0; i < schedule->entry_count; i++)
        if (start_command_is_same_workload(schedule->entries[i].command, command))
            return &schedule->entries[i];
    return nullptr;
}

struct schedule_cursor schedule_get_cursor(const struct schedule *schedule)
{
    assert(schedule->entry_count > 0);
    struct schedule_cursor cursor = {.metric = schedule->metric, .slice_start = schedule->slice_start};
    snprintf(cursor.workload, sizeof cursor.workload, "%s", schedule_get_current_entry(schedule)->command->workload);
    return cursor;
}

/* Returns zeros for a workload that has not run on the board. */
static struct workload_totals find_totals(const struct workload_totals_list *totals, const char *board_name,
                                          const struct schedule_entry *entry)
{
    for (size_t i = 0; i < totals->count; i++)
        if (text_equals(totals->items[i].board_name, board_name) &&
            text_equals(totals->items[i].workload, entry->command->workload))
            return totals->items[i];
    return (struct workload_totals){};
}

void schedule_update_totals(struct schedule *schedule, const struct workload_totals_list *totals,
                            const char *board_name)
{
    double board_fluence = 0, board_known_s = 0;
    for (size_t i = 0; i < schedule->entry_count; i++) {
        struct workload_totals entry_totals = find_totals(totals, board_name, &schedule->entries[i]);
        board_fluence += entry_totals.fluence;
        board_known_s += entry_totals.known_s;
    }
    /* Time with an unknown beam counts at the mean flux, so that the schedule advances even if the count log stops. */
    double mean_flux = board_known_s > 0 ? board_fluence / board_known_s : FALLBACK_FLUX;
    for (size_t i = 0; i < schedule->entry_count; i++) {
        struct schedule_entry *entry = &schedule->entries[i];
        struct workload_totals entry_totals = find_totals(totals, board_name, entry);
        entry->fluence = entry_totals.fluence + entry_totals.unknown_s * mean_flux;
        entry->event_count = entry_totals.event_count;
    }
    schedule->has_totals = true;
}

/* Returns the value of the schedule's metric for the current workload, or NaN if it is not known. */
static double get_metric_value(const struct schedule *schedule, int64_t now_us)
{
    if (!schedule->has_totals)
        return NAN;
    const struct schedule_entry *entry = &schedule->entries[schedule->current_index];
    switch (schedule->metric) {
    case SLICE_METRIC_TIME:
        return (double)now_us / 1e6;
    case SLICE_METRIC_FLUENCE:
        return entry->fluence;
    case SLICE_METRIC_EVENTS:
        return entry->event_count;
    case SLICE_METRIC_NONE:
        break;
    }
    return NAN;
}

/* Returns true if the current workload has used its quota or, if it is a hardened workload with a baseline on this
 * board, has reached the baseline's fluence. */
static bool is_slice_complete(const struct schedule *schedule, int64_t now_us)
{
    const struct schedule_entry *entry = &schedule->entries[schedule->current_index];
    /* A baseline that cannot start gains no fluence, so the workload that is paired with it falls back to the quota. */
    if (entry->baseline && entry->baseline->health != WORKLOAD_MISCONFIGURED)
        return entry->fluence >= entry->baseline->fluence;
    return get_metric_value(schedule, now_us) - schedule->slice_start >= schedule->slice_quota;
}

void schedule_advance(struct schedule *schedule, int64_t now_us)
{
    assert(schedule->entry_count > 0);
    schedule->current_index = (schedule->current_index + 1) % schedule->entry_count;
    schedule->slice_start = get_metric_value(schedule, now_us);
}

void schedule_advance_if_due(struct schedule *schedule, int64_t now_us)
{
    if (schedule->metric == SLICE_METRIC_NONE || !schedule->has_totals)
        return;
    if (isnan(schedule->slice_start))
        schedule->slice_start = get_metric_value(schedule, now_us);
    /* This terminates, because at least one workload has no baseline, and its new slice starts with a full quota. */
    while (is_slice_complete(schedule, now_us))
        schedule_advance(schedule, now_us);
}
