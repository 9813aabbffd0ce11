#include "host/store/campaign.h"

#include "common/base/memory.h"
#include "host/store/boards.h"
#include "host/store/store.h"

#include <math.h>

void campaign_settings_close(struct campaign_settings *settings)
{
    free(settings->name);
    free(settings->agents_address);
    free(settings->status_address);
    free(settings->config_text);
    free(settings->boards);
    free(settings->workloads);
    free(settings->positions);
    *settings = (struct campaign_settings){};
}

/* Stores a facility constant, or deletes it if `value` is NaN. It writes only a changed value, because each write makes
 * every derived result stale. */
static void save_facility_value(struct db *db, const char *key, double value)
{
    if (!isfinite(value))
        db_run(db, "DELETE FROM facility WHERE key = ?", db_text(key));
    else if (store_get_facility_value(db, key) != value)
        db_run(db, "INSERT OR REPLACE INTO facility VALUES (?, ?)", db_text(key), db_real(value));
}

/* Stores the unhardened workload with which `workload` is compared, or that it has none. */
static void save_baseline(struct db *db, const struct campaign_workload *workload)
{
    db_run(db, "DELETE FROM baselines WHERE workload = ?", db_text(workload->name));
    if (workload->baseline[0])
        db_run(db, "INSERT INTO baselines VALUES (?, ?)", db_text(workload->name), db_text(workload->baseline));
}

/* Replaces the target event count. The table stays empty if the campaign file sets none, in which case it is NaN. */
static void save_target(struct db *db, const struct campaign_settings *settings)
{
    db_run(db, "DELETE FROM target");
    if (isfinite(settings->target_event_count))
        db_run(db, "INSERT INTO target VALUES (?, ?)", db_text(event_class_get_name(settings->target_class)),
               db_real(settings->target_event_count));
}

static void save_positions(struct db *db, const struct campaign_settings *settings)
{
    const char **listed_names = (const char **)memory_allocate_zeroed(settings->board_count, sizeof(const char *));
    size_t listed_count = 0;
    for (size_t i = 0; i < settings->board_count; i++)
        if (settings->boards[i].is_listed)
            listed_names[listed_count++] = settings->boards[i].name;
    positions_replace_configured(db, settings->positions, settings->position_count, listed_names, listed_count);
    free((void *)listed_names);
}

void campaign_save_settings(struct db *db, const struct campaign_settings *settings)
{
    db_run(db, "INSERT INTO campaign VALUES (1, ?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET name = ?1",
           db_text(settings->name), db_int(settings->is_simulated), db_int(settings->time_us));
    db_run(db, "INSERT INTO configs VALUES (NULL, ?, ?, ?, ?, ?)", db_int(settings->time_us), db_text(BEAMRIG_VERSION),
           db_text(settings->agents_address), db_text(settings->status_address), db_text(settings->config_text));
    for (size_t i = 0; i < settings->board_count; i++)
        boards_add_board(db, settings->boards[i].id, settings->boards[i].name);
    for (size_t i = 0; i < settings->workload_count; i++)
        save_baseline(db, &settings->workloads[i]);
    save_target(db, settings);
    save_facility_value(db, "facility_factor", settings->facility_factor);
    save_facility_value(db, "facility_distance_m", settings->facility_distance_m);
    save_facility_value(db, "calibration_percent", settings->calibration_percent);
    save_positions(db, settings);
}

bool campaign_is_compatible(struct db *db, bool is_simulated)
{
    bool is_stored_simulated = db_query_integer(db, is_simulated, "SELECT simulated FROM campaign") != 0;
    return is_stored_simulated == is_simulated;
}
