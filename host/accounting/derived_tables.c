#include "host/accounting/derived_tables.h"

#include "common/base/memory.h"
#include "host/accounting/event_tags.h"
#include "host/store/derived_state.h"

static void save_exposure_slice(void *db, int64_t run_id, int64_t slice_us, const struct exposure *exposure)
{
    exposure_save_slice(db, run_id, slice_us, exposure);
}

/* Recomputes the exposure from the slice that contains `from_us` on. */
static void update_exposure(struct db *db, const struct board_fluence_list *boards, int64_t from_us)
{
    struct time_span span = {from_us / SLICE_US * SLICE_US, CLOCK_NEVER_US};
    exposure_delete_slices(db, span.from_us);
    exposure_compute_slices(db, boards, span, SLICE_US, (struct exposure_sink){save_exposure_slice, db});
}

/* Recomputes the monitor counts of each minute from the one that contains `from_us` on. A minute in which the beam is
 * entirely unknown gets no row. */
static void update_beam_minutes(struct db *db, const struct curve *monitor, int64_t from_us)
{
    int64_t minute_us = from_us / MINUTE_US * MINUTE_US;
    derived_state_delete_beam_minutes(db, minute_us);
    while (true) {
        size_t next_index = curve_find_point_index(monitor, minute_us + 1);
        if (next_index >= monitor->point_count)
            return;
        struct beam_totals totals = curve_get_totals_between(monitor, minute_us, minute_us + MINUTE_US);
        if (totals.known_us > 0) {
            derived_state_add_beam_minute(db, minute_us, totals.counts, totals.known_us / 1e6);
            minute_us += MINUTE_US;
        } else {
            /* Skip the gap, which can be years long, to the minute of the next reading. */
            int64_t next_reading_minute_us = monitor->points[next_index].time_us / MINUTE_US * MINUTE_US;
            minute_us = MAX(minute_us + MINUTE_US, next_reading_minute_us);
        }
    }
}

/* Recomputes every derived table from the earliest time that a change can affect, and marks the tables as current with
 * a new revision. `state` is their stored revision and the time from which they are stale. */
static void recompute_stale_rows(struct derived_tables *tables, struct db *db, struct derived_state state)
{
    /* An incremental update is valid only if the stored tables were computed from the cached beam. */
    bool is_cache_valid = state.revision != 0 && state.revision == tables->revision;
    int64_t stale_from_us = is_cache_valid ? state.stale_from_us : 0;
    int64_t unchanged_until_us = beam_history_load(&tables->beam, db, stale_from_us);
    /* Whether an event counts also depends on the beam shortly after it. */
    int64_t from_us = MIN(stale_from_us, unchanged_until_us) - BEAM_OFF_WINDOW_AFTER_S * SECOND_US;
    from_us = MAX(from_us, 0);

    struct board_fluence_list boards = board_fluence_list_load(db, &tables->beam);
    event_tags_update(db, &boards, from_us);
    update_exposure(db, &boards, from_us);
    board_fluence_list_close(&boards);

    const struct curve *monitor = &tables->beam.monitor;
    update_beam_minutes(db, monitor, from_us);
    int64_t beam_until_us = monitor->point_count > 0 ? monitor->points[monitor->point_count - 1].time_us : 0;
    tables->revision = state.revision + 1;
    derived_state_mark_current(db, tables->revision, beam_until_us, curve_get_rate_at(monitor, beam_until_us));
}

void derived_tables_resume(struct derived_tables *tables, struct db *db)
{
    db_begin_read(db);
    struct derived_state state = derived_state_load(db);
    bool is_current = !state.is_stale && state.revision != 0;
    if (is_current)
        beam_history_load(&tables->beam, db, 0);
    struct error ignored_error = {};
    bool is_loaded = db_end_transaction(db, &ignored_error);
    tables->revision = is_current && is_loaded ? state.revision : 0;
}

bool derived_tables_update(struct derived_tables *tables, struct db *db, struct error *err)
{
    db_begin_write(db);
    struct derived_state state = derived_state_load(db);
    if (state.is_stale)
        recompute_stale_rows(tables, db, state);
    if (db_end_transaction(db, err))
        return true;
    tables->revision = 0; /* The tables were rolled back, but the cached beam was not. */
    return false;
}

void derived_tables_close(struct derived_tables *tables)
{
    beam_history_close(&tables->beam);
}

void derived_tables_enlarge_cache(struct db *db)
{
    derived_state_enlarge_cache(db);
}

bool derived_tables_update_once(struct db *db, struct error *err)
{
    struct derived_tables tables = {};
    derived_tables_enlarge_cache(db);
    bool ok = derived_tables_update(&tables, db, err);
    derived_tables_close(&tables);
    return ok;
}
