/* The queries behind the campaign status. Every function runs in the caller's transaction. */
#pragma once

#include "common/protocol/telemetry.h"
#include "host/store/board_types.h"
#include "host/store/db.h"
#include "host/store/event_types.h"

struct campaign_identity {
    char *name;  /* Owned by the struct. It is nullptr if the database has no campaign yet. */
    char id[17]; /* The creation time in hexadecimal, which distinguishes campaigns that have the same name. */
    bool is_simulated;
};

/* The caller frees `name`. */
[[nodiscard]] struct campaign_identity status_queries_load_identity(struct db *db);

/* What the beam monitor reported last. */
struct latest_beam_reading {
    int64_t time_us; /* The end of the time that the readings cover; 0 if there are none. */
    double rate;     /* In counts per second, or in n/cm2/s if the count log holds flux. NaN if unknown. */
};

struct latest_beam_reading status_queries_load_latest_reading(struct db *db);
/* Returns the flux in n/cm2/s that `beamrig beam` has set for that time, or NaN. */
double status_queries_load_nominal_flux(struct db *db, int64_t time_us);

/* What a board is doing. It owns its strings and `telemetry_json`. */
struct board_activity {
    char *name;
    enum board_state state;
    char *workload;          /* That of the open run, or else the one that is scheduled; nullptr if there is neither. */
    int64_t iteration_count; /* Over all of its runs. */
    int64_t pid;             /* Of the workload process; 0 if there is none or it is unknown. */
    json_t *telemetry_json;  /* The latest recent sample as it is stored, or JSON null. */
    struct telemetry telemetry; /* That sample, parsed. It has no GPUs if the sample is absent or invalid. */
};

/* Returns every board, sorted by name in strcmp order. Telemetry from before `telemetry_after_us` is ignored. The
 * stored state is out of date unless `is_daemon_running`, and is then replaced. The caller calls board_activity_free on
 * each of the `*count` items, and frees the array. */
[[nodiscard]] struct board_activity *status_queries_load_boards(struct db *db, bool is_daemon_running,
                                                                int64_t telemetry_after_us, size_t *count);
void board_activity_free(struct board_activity *activity);

/* Returns the id of the run that the board started last, or 0. */
int64_t status_queries_find_last_run(struct db *db, int64_t board_id);

/* The number of events that each workload should collect on each board. */
struct event_target {
    enum event_class event_class;
    int64_t event_count;
    bool is_configured; /* It comes from the campaign file, and is not a default. */
};

/* Returns a zeroed target if the campaign file has none. */
struct event_target status_queries_load_target(struct db *db);

/* A journal entry that was written with `beamrig note`. */
struct operator_note {
    int64_t id, time_us;
    char *user, *text; /* Either may be nullptr. */
};

struct operator_note_list {
    struct operator_note *items;
    size_t count;
};

/* Returns the latest notes, newest first. The caller calls operator_note_list_free. */
[[nodiscard]] struct operator_note_list status_queries_load_notes(struct db *db, int max_count);
void operator_note_list_free(struct operator_note_list *list);

/* Returns a number that increases whenever the derived tables or the campaign file change, and so the rates may. */
int64_t status_queries_get_rates_revision(struct db *db);
/* Returns a number that changes whenever another connection commits. This also works outside a transaction. */
int64_t status_queries_get_data_version(struct db *db);
