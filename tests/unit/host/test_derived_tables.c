/* Tests that incremental updates of the derived tables give the same rows as one full update, whatever the order in
 * which readings, progress reports and corrections arrive. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/random.h"
#include "host/accounting/derived_tables.h"
#include "host/store/store.h"

#include "tests/unit/unit.h"

static constexpr uint64_t SEED_COUNT = 6;
static constexpr int STEP_COUNT = 1000;
static constexpr int STEPS_PER_COMPARISON = 250;
static constexpr int RESTART_STEP = 500;
static constexpr int64_t STEP_US = 3 * SECOND_US;

static struct error err;

/* A beam monitor and one board that write random data to a database. */
struct simulation {
    struct db db;
    uint64_t random_state;
    int64_t now_us;

    struct count_source source;
    int64_t counter;
    bool is_beam_on, is_log_reachable;
    struct reading delayed_readings[400]; /* Readings from while the count log was unreachable. */
    size_t delayed_count;

    int64_t run_id; /* 0 between runs. */
    int64_t last_report_us;
};

static bool draw_boolean(struct simulation *simulation, double probability)
{
    return random_next_uniform(&simulation->random_state) < probability;
}

/* Returns an integer from 0 to `limit` - 1. */
static int64_t draw_integer(struct simulation *simulation, uint64_t limit)
{
    return (int64_t)(random_next(&simulation->random_state) % limit);
}

/* Produces one reading, with occasional beam interruptions, counter resets, outliers and delayed delivery. */
static void step_monitor(struct simulation *simulation)
{
    simulation->is_beam_on ^= draw_boolean(simulation, 0.04);
    simulation->is_log_reachable ^= draw_boolean(simulation, simulation->is_log_reachable ? 0.01 : 0.05);
    if (draw_boolean(simulation, 0.005))
        simulation->counter = 0;
    else if (simulation->is_beam_on)
        simulation->counter += 50 + draw_integer(simulation, 20);

    bool is_outlier = draw_boolean(simulation, 0.02);
    struct reading reading = {simulation->now_us,
                              (double)(is_outlier ? draw_integer(simulation, 999999) : simulation->counter)};
    if (simulation->is_log_reachable)
        counts_add_readings(&simulation->db, &simulation->source, &(struct readings){&reading, 1}, 0);
    else if (simulation->delayed_count < COUNT_OF(simulation->delayed_readings))
        simulation->delayed_readings[simulation->delayed_count++] = reading;

    if (draw_boolean(simulation, 0.003)) {
        struct readings delayed = {simulation->delayed_readings, simulation->delayed_count};
        counts_add_readings(&simulation->db, &simulation->source, &delayed, 0);
        simulation->delayed_count = 0;
    }
}

/* Starts a run, reports progress or ends the run, and may record an SDC, which is sometimes 15 minutes old. */
static void step_board(struct simulation *simulation)
{
    struct db *db = &simulation->db;
    int64_t now_us = simulation->now_us;
    if (simulation->run_id == 0) {
        db_run(db, "INSERT INTO runs (dut_id, workload, started_us) VALUES (1, 'w', ?)", db_int(now_us));
        simulation->run_id = sqlite3_last_insert_rowid(db->handle);
        simulation->last_report_us = now_us;
    } else if (draw_boolean(simulation, 0.5)) {
        db_run(db, "INSERT INTO progress VALUES (?1, ?2, ?3, ?3, 10, (?2 - ?3) * 900)", db_int(simulation->run_id),
               db_int(now_us), db_int(simulation->last_report_us));
        db_run(db, "UPDATE runs SET reported_us = ? WHERE id = ?", db_int(now_us), db_int(simulation->run_id));
        simulation->last_report_us = now_us;
    } else if (draw_boolean(simulation, 0.02)) {
        db_run(db, "UPDATE runs SET ended_us = ? WHERE id = ?", db_int(now_us), db_int(simulation->run_id));
        simulation->run_id = 0;
    }
    if (simulation->run_id != 0 && draw_boolean(simulation, 0.3)) {
        int64_t age_us = draw_boolean(simulation, 0.1) ? 15 * MINUTE_US : 1234;
        db_run(db, "INSERT INTO events (run_id, time_us, class) VALUES (?, ?, 'sdc')", db_int(simulation->run_id),
               db_int(now_us - age_us));
    }
}

/* Occasionally changes the past: marks an event as a repeat, excludes a span, or reopens an earlier run. */
static void step_corrections(struct simulation *simulation)
{
    struct db *db = &simulation->db;
    if (draw_boolean(simulation, 0.01))
        db_run(db, "UPDATE events SET set_aside = 'repeat' WHERE id = ?", db_int(draw_integer(simulation, 200)));
    if (draw_boolean(simulation, 0.003))
        db_run(db, "INSERT INTO exclusions VALUES (NULL, 'a', ?1 - 200e6, ?1 + 50e6, '', NULL, NULL)",
               db_int(simulation->now_us));
    if (draw_boolean(simulation, 0.003))
        db_run(db, "UPDATE runs SET ended_us = NULL WHERE id = ?", db_int(simulation->run_id - 2));
}

/* The board has two positions with a gap between them. The seed also selects the kind of readings and their clock
 * offset. */
static void open_simulation(struct simulation *simulation, uint64_t seed)
{
    *simulation = (struct simulation){
        .random_state = seed,
        .now_us = 1700000000 * SECOND_US,
        .source = counts_make_source("UTC", nullptr, seed % 3 ? READINGS_TOTAL : READINGS_INTERVAL),
        .is_log_reachable = true,
    };
    struct db *db = &simulation->db;
    assert_true(store_open_temporary(db, &err));
    db_run_script(db, "INSERT INTO duts (name) VALUES ('a');"
                      "INSERT INTO positions VALUES (1, 'a', NULL, 1700001000e6, 2e5, 0.8, NULL);"
                      "INSERT INTO positions VALUES (2, 'a', 1700001100e6, NULL, 2e5, 0.5, NULL)");
    counts_activate_source(db, &simulation->source, 0);
    db_run(db, "UPDATE count_sources SET offset_us = ?", db_int(((int64_t)seed - 2) * 40 * SECOND_US));
}

/* Returns a new object with the rows of each derived table. */
static json_t *read_derived_tables(struct db *db)
{
    return JSON_OBJECT({"event_tags", db_query_json_rows(db, "SELECT * FROM event_tags")},
                       {"tallies", db_query_json_rows(db, "SELECT * FROM tallies")},
                       {"exposure", db_query_json_rows(db, "SELECT * FROM exposure")},
                       {"bursts", db_query_json_rows(db, "SELECT * FROM bursts")},
                       {"beam_minutes", db_query_json_rows(db, "SELECT * FROM beam_minutes")});
}

static void assert_full_update_changes_nothing(struct db *db)
{
    json_auto_t *incremental_rows = read_derived_tables(db);
    db_run_script(db, "UPDATE ledger SET stale_from_us = 0");
    assert_true(derived_tables_update_once(db, &err));
    json_auto_t *recomputed_rows = read_derived_tables(db);
    assert_true(json_array_size(json_object_get(incremental_rows, "exposure")) > 0);
    assert_true(json_equal(incremental_rows, recomputed_rows));
}

/* Discards the cached state and loads it again, as a restarted daemon does. */
static void restart_updates(struct derived_tables *tables, struct db *db)
{
    derived_tables_close(tables);
    *tables = (struct derived_tables){};
    derived_tables_resume(tables, db);
    assert_true(tables->revision > 0);
}

TEST(incremental_updates_match_a_full_update)
{
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        struct simulation simulation;
        struct derived_tables tables = {};
        struct db *db = &simulation.db;
        open_simulation(&simulation, seed);
        for (int step = 1; step <= STEP_COUNT; step++, simulation.now_us += STEP_US) {
            db_begin_write(db);
            step_monitor(&simulation);
            step_board(&simulation);
            step_corrections(&simulation);
            assert_true(db_end_transaction(db, &err) && derived_tables_update(&tables, db, &err));
            if (step % STEPS_PER_COMPARISON == 0)
                assert_full_update_changes_nothing(db);
            if (step == RESTART_STEP)
                restart_updates(&tables, db);
        }
        derived_tables_close(&tables);
        db_close(db);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(incremental_updates_match_a_full_update)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
