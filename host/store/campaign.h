/* Stores the settings of the campaign file that results depend on: the tables `campaign`, `configs`, `baselines`,
 * `target` and `facility`, and the file's rows of `duts` and `positions`. The functions that take a database run in the
 * caller's transaction. */
#pragma once

#include "host/store/board_types.h"
#include "host/store/event_types.h"
#include "host/store/positions.h"

struct campaign_board {
    int64_t id;
    char name[NAME_SIZE];
    bool is_listed; /* False for a retired board, which only the database knows. */
};

struct campaign_workload {
    char name[NAME_SIZE];
    char baseline[NAME_SIZE]; /* Empty if it has none. */
};

/* It owns its strings and arrays, so it can be passed to another thread. Numbers that the file omits are NaN. */
struct campaign_settings {
    int64_t time_us; /* When the file was loaded. */
    char *name;
    bool is_simulated;
    char *agents_address, *status_address;
    char *config_text; /* The text of the file, with its secrets redacted. */

    enum event_class target_class;
    double target_event_count;
    double facility_factor, facility_distance_m, calibration_percent;

    struct campaign_board *boards;
    size_t board_count;
    struct campaign_workload *workloads;
    size_t workload_count;
    struct position *positions; /* Each `board_name` points into `boards`. */
    size_t position_count;
};

/* Frees what `settings` owns, but not the struct itself. */
void campaign_settings_close(struct campaign_settings *settings);

/* A board or a workload that the settings do not list keeps its stored positions or baseline, and so its results. */
void campaign_save_settings(struct db *db, const struct campaign_settings *settings);
/* Returns true if the database holds no campaign yet, or one whose `simulated` flag equals `is_simulated`. */
bool campaign_is_compatible(struct db *db, bool is_simulated);
