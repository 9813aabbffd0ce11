/* Selects which of a board's workloads runs. The workloads get time slices in round-robin order. A slice ends after a
 * quota of time, fluence or events, except that a workload with a baseline runs until its fluence matches the
 * baseline's. docs/campaign.md gives the rules. It does no I/O. */
#pragma once

#include "daemon/supervision/supervisor_state.h"
#include "host/config/config.h"
#include "host/store/exposure.h"

struct schedule_entry {
    struct start_command *command;         /* Owned by the schedule. */
    const struct schedule_entry *baseline; /* nullptr unless the workload's baseline is on this board too. */
    enum workload_health health;
    double fluence, event_count; /* The workload's totals on this board. The fluence, in n/cm2, is partly estimated. */
};

/* A zero-initialized schedule is valid, and has no workloads. */
struct schedule {
    struct schedule_entry *entries;
    size_t entry_count;
    size_t current_index; /* The entry that has the current time slice. */
    enum slice_metric metric;
    double slice_quota; /* The increase of the metric that ends a time slice. */
    double slice_start; /* The value of the metric when the slice began, or NaN if that is not known yet. */
    bool has_totals;    /* schedule_update_totals has been called. No slice ends before that. */
};

/* Resumes at `cursor` if the board still has that workload, and otherwise starts with the first one. The schedule does
 * not refer to `config` afterwards. The caller must call schedule_free. */
[[nodiscard]] struct schedule schedule_create(const struct config *config, const struct config_board *board,
                                              const struct schedule_cursor *cursor);
/* Frees the entries, and leaves the schedule empty. */
void schedule_free(struct schedule *schedule);

/* Returns nullptr if the schedule is empty. */
struct schedule_entry *schedule_get_current_entry(const struct schedule *schedule);
/* Returns the entry with the workload name and arguments of `command`, or nullptr. `command` may be nullptr. */
struct schedule_entry *schedule_find_entry(const struct schedule *schedule, const struct start_command *command);
/* The schedule must not be empty. */
struct schedule_cursor schedule_get_cursor(const struct schedule *schedule);

/* Sets each entry's fluence and event count from the rows of `totals` that belong to `board_name`. */
void schedule_update_totals(struct schedule *schedule, const struct workload_totals_list *totals,
                            const char *board_name);
/* Moves to the next workload for as long as the current time slice is complete. */
void schedule_advance_if_due(struct schedule *schedule, int64_t now_us);
/* Ends the current time slice now. The schedule must not be empty. */
void schedule_advance(struct schedule *schedule, int64_t now_us);
