#include "host/commands/database_access.h"

#include "common/base/file.h"
#include "host/accounting/derived_tables.h"
#include "host/store/derived_state.h"

#include <math.h>
#include <unistd.h>

static const char *resolve_database_path(const char *path)
{
    return path ? path : DEFAULT_DATABASE_PATH;
}

static bool update_derived_tables_in_file(const char *path, struct error *err)
{
    struct db db;
    bool ok = store_open(&db, path, STORE_WRITE, err) && derived_tables_update_once(&db, err);
    store_close(&db);
    return ok || fail_with_context(err, "cannot update the stale derived tables");
}

bool database_open_for_query(struct db *db, const char *path, struct error *err)
{
    path = resolve_database_path(path);
    if (!store_open(db, path, STORE_READ, err))
        return false;
    store_enable_memory_map(db);
    db_begin_read(db);
    bool is_stale = derived_state_load(db).is_stale;
    if (!db_end_transaction(db, err))
        return false;
    if (store_is_private(db)) /* an older format, which has just been migrated */
        return derived_tables_update_once(db, err);
    /* A running daemon is about to update the tables, and until then they are consistent with each other. */
    if (!is_stale || store_has_daemon(db))
        return true;
    if (access(path, W_OK) != 0)
        return store_switch_to_private_copy(db, err) && derived_tables_update_once(db, err);

    /* The reader closes first, so that the writer can leave the database as a single file. */
    db_close(db);
    return update_derived_tables_in_file(path, err) && store_open(db, path, STORE_READ, err);
}

bool database_check_board_exists(struct db *db, const char *board_name, struct error *err)
{
    if (board_name && !store_has_board(db, board_name))
        return fail(err, "the campaign has no board named '%s'; `beamrig status` lists its boards", board_name);
    return true;
}

static json_t *run_operation(struct db *db, database_operation operation, void *context, struct error *err)
{
    json_t *result = operation(db, context, err);
    if (result)
        json_object_set_new(result, "simulated", json_boolean(store_is_simulated(db)));
    return result;
}

json_t *database_run_read(const char *path, database_operation operation, void *context, struct error *err)
{
    struct db db;
    json_auto_t *result = nullptr;
    bool ok = database_open_for_query(&db, path, err);
    if (ok) {
        db_begin_read(&db);
        result = run_operation(&db, operation, context, err);
        ok = db_end_transaction(&db, err);
    }
    db_close(&db);
    return ok ? json_incref(result) : nullptr;
}

/* Waits for a running daemon to update stale derived tables. Returns false if they are not stale, if there is no
 * daemon, or after a timeout. */
static bool wait_for_daemon_update(struct db *db)
{
    constexpr int POLL_INTERVAL_MS = 20;
    constexpr int TIMEOUT_MS = 30000;
    struct derived_state initial = derived_state_load(db);
    if (!initial.is_stale)
        return false;
    for (int waited_ms = 0; waited_ms < TIMEOUT_MS && store_has_daemon(db); waited_ms += POLL_INTERVAL_MS) {
        clock_sleep_ms(POLL_INTERVAL_MS);
        /* The daemon's own new data may make the tables stale again at once, so a new revision is enough. */
        struct derived_state current = derived_state_load(db);
        if (!current.is_stale || current.revision != initial.revision)
            return true;
    }
    return false;
}

/* A running daemon is left to do the update, because after another process's update it would recompute everything. */
static bool update_derived_tables(struct derived_tables *tables, struct db *db, struct error *err)
{
    if (wait_for_daemon_update(db) || derived_tables_update(tables, db, err))
        return true;
    return fail_with_context(err, "the change is stored, but the derived tables could not be updated");
}

json_t *database_run_update(const char *path, enum store_mode mode, database_operation operation, void *context,
                            struct error *err)
{
    struct db db;
    struct derived_tables tables = {};
    json_auto_t *result = nullptr;
    bool ok = store_open(&db, resolve_database_path(path), mode, err);
    if (ok) {
        derived_tables_enlarge_cache(&db);
        /* With the state from before the change, only the times that it affects are recomputed. */
        if (!store_has_daemon(&db))
            derived_tables_resume(&tables, &db);
        db_begin_write(&db);
        result = run_operation(&db, operation, context, err);
        if (!result)
            db_fail_transaction(&db, err);
        ok = db_end_transaction(&db, err) && update_derived_tables(&tables, &db, err);
    }
    derived_tables_close(&tables);
    store_close(&db);
    return ok ? json_incref(result) : nullptr;
}

bool database_read_summary(const char *path, struct campaign_summary *summary, struct error *err)
{
    path = resolve_database_path(path);
    *summary = (struct campaign_summary){.facility_distance_m = NAN};
    if (!path_exists(path))
        return true;
    /* STORE_CREATE accepts an empty file, as the import itself will. */
    struct db db;
    bool ok = store_open(&db, path, STORE_CREATE, err);
    if (ok) {
        db_begin_read(&db);
        summary->span = store_get_time_span(&db);
        summary->source = counts_get_active_source(&db);
        summary->has_readings = counts_has_readings(&db, &summary->source);
        summary->facility_distance_m = store_get_facility_value(&db, "facility_distance_m");
        ok = db_end_transaction(&db, err);
    }
    store_close(&db);
    return ok;
}
