/* Simulates whole campaigns with known cross sections, and checks the rates that are computed from them. The records
 * pass through the real run classification, database updates and derived tables.
 *
 * In each campaign the beam switches on and off, the monitor resets and has a gap, the board is moved, a time span is
 * excluded, some errors persist, and records and readings arrive late. An optional argument sets the number of
 * campaigns. */
#include "common/base/memory.h"
#include "common/base/random.h"
#include "daemon/storage/db_update.h"
#include "host/accounting/derived_tables.h"
#include "host/accounting/rates.h"
#include "host/store/store.h"

#include "tests/unit/unit.h"

#include <signal.h>

static constexpr int64_t START_US = 1700000000 * SECOND_US;
static constexpr double CAMPAIGN_DURATION_S = 2400;
static constexpr int64_t BOARD_ID = 1;
static constexpr int BOARD_UPTIME_S = 1000; /* At the start of the campaign. */

/* The workload. */
static constexpr int STEPS_PER_ITERATION = 4;
static constexpr double STEP_S = 0.0625;
static constexpr double IDLE_BETWEEN_ITERATIONS_S = 0.02;

/* The beam. The board is moved at MOVE_TIME_S, which changes its attenuation. */
static constexpr int BEAM_TRANSITION_COUNT = 64;
static constexpr double COUNTS_PER_S = 20;
static constexpr double FACILITY_FACTOR = 2.73e5;
static constexpr double MOVE_TIME_S = 1000;
static constexpr double ATTENUATION_BEFORE_MOVE = 0.9;
static constexpr double ATTENUATION_AFTER_MOVE = 0.6;

/* The ground truth. The two fractions are of all SDCs. */
static constexpr double SDC_CROSS_SECTION_CM2 = 3e-8;
static constexpr double DUE_CROSS_SECTION_CM2 = 1.2e-8;
static constexpr double CRITICAL_FRACTION = 0.2;
static constexpr double PERSISTENT_FRACTION = 0.1;

static int campaign_count = 200;

struct simulation {
    uint64_t random_state;
    double now_s;                                     /* Since the start of the campaign. */
    double beam_transitions_s[BEAM_TRANSITION_COUNT]; /* The beam goes off at even indices, and on at odd ones. */
    double fluence_to_next_upset, fluence_to_next_due;
    bool is_recovering;

    struct db_update *first_update, *last_update; /* Those that have not been stored yet. */
    int64_t sequence;
    struct db db;
    struct derived_tables derived_tables;
};

static double draw_uniform(struct simulation *simulation, double min, double max)
{
    return min + (max - min) * random_next_uniform(&simulation->random_state);
}

static double draw_exponential(struct simulation *simulation, double mean)
{
    return -mean * log1p(-random_next_uniform(&simulation->random_state));
}

/* Returns the time for which the beam is on between the start of the campaign and `time_s`. */
static double get_beam_time_s(const struct simulation *simulation, double time_s)
{
    const double *transitions_s = simulation->beam_transitions_s;
    double beam_time_s = time_s;
    for (int i = 0; transitions_s[i] < time_s; i += 2)
        beam_time_s -= fmin(transitions_s[i + 1], time_s) - transitions_s[i];
    return beam_time_s;
}

static int64_t get_board_time_ns(const struct simulation *simulation)
{
    return llround((simulation->now_s + BOARD_UPTIME_S) * 1e9);
}

/* Numbers and dates `record`, and queues it as the daemon would after receiving it. Returns its update. */
static struct board_update *queue_record(struct simulation *simulation, struct record record)
{
    record.sequence = ++simulation->sequence;
    record.time_ns = get_board_time_ns(simulation);
    struct db_update *update = db_update_create(&(struct db_update){.type = DB_UPDATE_BOARD});
    update->board = (struct board_update){
        .board_id = BOARD_ID,
        .clock_offset_us = START_US - BOARD_UPTIME_S * SECOND_US,
        .message.body = record_format_json(&record),
    };
    assert_true(record_parse_json(&update->board.record, update->board.message.body, &(struct error){}));

    if (simulation->first_update)
        simulation->last_update->next = update;
    else
        simulation->first_update = update;
    simulation->last_update = update;
    return &update->board;
}

/* Advances the time by `duration_s`. If a DUE occurs, it stops there and returns false. If `upset_count` is not
 * nullptr, the board is computing, and the upsets that occur are added to it. */
static bool expose_board(struct simulation *simulation, double duration_s, int *upset_count)
{
    double now_s = simulation->now_s;
    double beam_time_s = get_beam_time_s(simulation, now_s + duration_s) - get_beam_time_s(simulation, now_s);
    double attenuation = now_s < MOVE_TIME_S ? ATTENUATION_BEFORE_MOVE : ATTENUATION_AFTER_MOVE;
    double fluence = beam_time_s * COUNTS_PER_S * FACILITY_FACTOR * attenuation;
    if (simulation->fluence_to_next_due < fluence) {
        simulation->now_s += duration_s * simulation->fluence_to_next_due / fluence;
        simulation->fluence_to_next_due = draw_exponential(simulation, 1 / DUE_CROSS_SECTION_CM2);
        return false;
    }
    simulation->now_s += duration_s;
    simulation->fluence_to_next_due -= fluence;
    if (!upset_count)
        return true;
    simulation->fluence_to_next_upset -= fluence;
    while (simulation->fluence_to_next_upset < 0) {
        simulation->fluence_to_next_upset += draw_exponential(simulation, 1 / SDC_CROSS_SECTION_CM2);
        ++*upset_count;
    }
    return true;
}

/* Runs one iteration, and adds its upsets to `upset_count`. Returns false if a DUE interrupts it. */
static bool simulate_iteration(struct simulation *simulation, struct progress *progress, int *upset_count)
{
    for (int step = 0; step < STEPS_PER_ITERATION; step++) {
        if (!expose_board(simulation, STEP_S, upset_count))
            return false;
        progress->step_count++;
        progress->last_step_ns = get_board_time_ns(simulation);
    }
    progress->last_iteration_end_ns = progress->last_step_ns;
    if (progress->iteration_count == 0)
        progress->first_iteration_end_ns = progress->last_step_ns;
    progress->iteration_count++;
    return true;
}

/* Queues the `exited` record, with the supervisor's classification of it. If `is_board_lost`, the classification uses
 * only the progress, as if the record had never arrived. */
static void end_run(struct simulation *simulation, const struct exited_record *exited, bool is_board_lost)
{
    struct board_update *update = queue_record(simulation, (struct record){RECORD_EXITED, .exited = *exited});
    struct run_result result =
        is_board_lost
            ? run_result_presume_failure(RUN_ENDING_BOARD_LOST, &exited->progress, 0, simulation->is_recovering)
            : run_result_classify_exit(&update->record.exited, update->record.time_ns, simulation->is_recovering);
    update->run_result = memory_copy(&result, sizeof result);
    simulation->is_recovering = result.is_failure;
}

static void end_run_with_report(struct simulation *simulation, const struct progress *progress, enum exit_reason reason)
{
    struct exited_record exited = {
        .has_exit_report = true,
        .exit_report = {.reason = reason, .time_ns = get_board_time_ns(simulation)},
        .output = "",
        .progress = *progress,
    };
    end_run(simulation, &exited, false);
}

/* A DUE is detected in one of three ways, of which each takes 2.5 s longer than the previous one. */
static void end_run_with_due(struct simulation *simulation, const struct progress *progress)
{
    enum { DETECTED_BY_EXIT, DETECTED_BY_HANG_TIMEOUT, DETECTED_BY_SILENCE, DETECTION_COUNT };
    int detection = (int)draw_uniform(simulation, 0, DETECTION_COUNT);
    simulation->now_s += detection * 2.5;
    struct exited_record exited = {
        .signal_number = SIGKILL,
        .kill_reason = detection == DETECTED_BY_EXIT ? KILL_REASON_NONE : KILL_REASON_HANG,
        .output = "",
        .progress = *progress,
    };
    end_run(simulation, &exited, detection == DETECTED_BY_SILENCE);
}

/* Queues the SDC of the iteration that has just ended. `persistent_iteration` is the iteration of the upset that it
 * repeats, or 0. */
static void queue_sdc(struct simulation *simulation, int64_t iteration, int64_t persistent_iteration)
{
    bool is_critical = draw_uniform(simulation, 0, 1) < CRITICAL_FRACTION;
    struct sdc_record sdc = {.iteration = iteration,
                             .severity = is_critical ? SDC_SEVERITY_CRITICAL : SDC_SEVERITY_TOLERABLE};
    queue_record(simulation, (struct record){RECORD_SDC, .sdc = sdc});
    if (!persistent_iteration)
        return;
    struct persistent_error_record error = {.has_matched_golden = true, .first_iteration = persistent_iteration};
    queue_record(simulation, (struct record){RECORD_PERSISTENT_ERROR, .persistent_error = error});
}

/* Runs iterations until the campaign ends, or until an error has persisted for three of them. Sets `exit_reason`
 * accordingly. Returns false if a DUE occurs first. */
static bool simulate_iterations(struct simulation *simulation, struct progress *progress, enum exit_reason *exit_reason)
{
    int64_t persistent_iteration = 0; /* The iteration of an upset that makes every later output wrong. */
    int64_t reported_ns = progress->start_ns;
    while (simulation->now_s < CAMPAIGN_DURATION_S) {
        int upset_count = 0;
        if (!simulate_iteration(simulation, progress, &upset_count))
            return false;
        if (!persistent_iteration) /* Repeats earn no busy time. */
            progress->busy_ns += llround(STEPS_PER_ITERATION * STEP_S * 1e9);
        bool is_output_wrong = upset_count > 0 || persistent_iteration;
        if (is_output_wrong)
            queue_sdc(simulation, progress->iteration_count, persistent_iteration);
        if (is_output_wrong || progress->last_iteration_end_ns > reported_ns + 5 * SECOND_NS) {
            queue_record(simulation, (struct record){RECORD_PROGRESS, .progress = *progress});
            reported_ns = progress->last_iteration_end_ns;
        }

        if (persistent_iteration && progress->iteration_count == persistent_iteration + 3)
            break;
        if (!persistent_iteration && upset_count > 0 && draw_uniform(simulation, 0, 1) < PERSISTENT_FRACTION)
            persistent_iteration = progress->iteration_count;
        if (!expose_board(simulation, IDLE_BETWEEN_ITERATIONS_S, nullptr))
            return false;
    }
    *exit_reason = persistent_iteration ? EXIT_REASON_RESTART : EXIT_REASON_STOPPED;
    return true;
}

static void simulate_run(struct simulation *simulation)
{
    struct progress progress = {};
    queue_record(simulation, (struct record){RECORD_STARTED, .started.command.workload = "w"});
    double load_time_s = draw_uniform(simulation, 0.2, 4);
    if (!expose_board(simulation, load_time_s, nullptr)) {
        end_run_with_due(simulation, &progress);
        return;
    }
    json_auto_t *setup = json_object();
    queue_record(simulation, (struct record){RECORD_READY, .ready.setup = setup});
    progress.start_ns = get_board_time_ns(simulation);

    enum exit_reason exit_reason;
    if (simulate_iterations(simulation, &progress, &exit_reason))
        end_run_with_report(simulation, &progress, exit_reason);
    else
        end_run_with_due(simulation, &progress);
}

/* Returns a reading for about every 3 s of the campaign. The counter is reset once, and 100 s of readings are missing,
 * which makes the beam unknown there. The caller frees the items. */
static struct readings generate_readings(struct simulation *simulation)
{
    double reset_s = 3 * floor(draw_uniform(simulation, 0, CAMPAIGN_DURATION_S) / 3);
    double gap_start_s = draw_uniform(simulation, 0, CAMPAIGN_DURATION_S);
    struct readings readings = {};
    for (int nominal_s = 0; nominal_s < CAMPAIGN_DURATION_S + 60; nominal_s += 3) {
        double time_s = nominal_s + draw_uniform(simulation, 0, 0.2);
        if (time_s >= gap_start_s && time_s <= gap_start_s + 100)
            continue;
        double counted_s = get_beam_time_s(simulation, time_s);
        if (time_s > reset_s + 3)
            counted_s -= get_beam_time_s(simulation, reset_s + 0.1);
        *APPEND(readings.items, readings.count) =
            (struct reading){START_US + llround(time_s * 1e6), floor(COUNTS_PER_S * counted_s)};
    }
    return readings;
}

/* Stores the queued records and `readings` in one transaction, and updates the derived tables. */
static void commit_updates(struct simulation *simulation, const struct readings *readings)
{
    struct db *db = &simulation->db;
    struct count_source source = counts_make_source("UTC", nullptr, READINGS_TOTAL);
    struct error err;
    db_begin_write(db);
    db_update_apply_all(db, simulation->first_update);
    counts_activate_source(db, &source, 0);
    counts_add_readings(db, &source, readings, 0);
    assert_true(db_end_transaction(db, &err) && derived_tables_update(&simulation->derived_tables, db, &err));
    for (struct db_update *update = simulation->first_update, *next; update; update = next) {
        next = update->next;
        db_update_free(update);
    }
    simulation->first_update = nullptr;
}

/* The beam is on for 300 s and off for 60 s on average. The last two transitions are infinite, as a sentinel. */
static void generate_beam_transitions(struct simulation *simulation)
{
    double time_s = 0;
    for (int i = 0; i < BEAM_TRANSITION_COUNT; i++) {
        bool is_sentinel = i >= BEAM_TRANSITION_COUNT - 2;
        double mean_duration_s = i % 2 ? 60 : 300;
        time_s = is_sentinel ? INFINITY : time_s + draw_exponential(simulation, mean_duration_s);
        simulation->beam_transitions_s[i] = time_s;
    }
}

/* Creates the database, with the board, its two positions, and an exclusion of 50 s at a random time. */
static void create_database(struct simulation *simulation)
{
    struct db *db = &simulation->db;
    assert_true(store_open_temporary(db, &(struct error){}));
    boards_add_board(db, BOARD_ID, "a");
    db_run(db, "INSERT INTO positions VALUES (1, 'a', NULL, ?1, ?2, ?3, NULL), (2, 'a', ?1, NULL, ?2, ?4, NULL)",
           db_int(START_US + llround(MOVE_TIME_S * 1e6)), db_real(FACILITY_FACTOR), db_real(ATTENUATION_BEFORE_MOVE),
           db_real(ATTENUATION_AFTER_MOVE));
    int64_t exclusion_start_us = START_US + llround(draw_uniform(simulation, 0, CAMPAIGN_DURATION_S) * 1e6);
    db_run(db, "INSERT INTO exclusions VALUES (1, NULL, ?, ?, '', NULL, NULL)", db_int(exclusion_start_us),
           db_int(exclusion_start_us + 50 * SECOND_US));
}

/* Returns the rates of one campaign. The caller must call rate_table_close. */
static struct rate_table simulate_campaign(uint64_t seed)
{
    struct simulation simulation = {.random_state = seed};
    generate_beam_transitions(&simulation);
    simulation.fluence_to_next_upset = draw_exponential(&simulation, 1 / SDC_CROSS_SECTION_CM2);
    simulation.fluence_to_next_due = draw_exponential(&simulation, 1 / DUE_CROSS_SECTION_CM2);
    create_database(&simulation);

    /* Each intermediate commit has a random number of readings, which can be ahead of the records or behind them. The
     * first third of the readings arrives only after the campaign. */
    struct readings readings = generate_readings(&simulation);
    size_t late_count = readings.count / 3;
    while (simulation.now_s < CAMPAIGN_DURATION_S) {
        simulate_run(&simulation);
        if (draw_uniform(&simulation, 0, 1) < 0.04) {
            size_t count = (size_t)(draw_uniform(&simulation, 0, 2) * (double)late_count);
            commit_updates(&simulation, &(struct readings){readings.items + late_count, count});
        }
    }
    commit_updates(&simulation, &readings);

    struct rate_table table = rate_table_load_campaign(&simulation.db);
    assert_false(simulation.db.failed);
    free(readings.items);
    derived_tables_close(&simulation.derived_tables);
    db_close(&simulation.db);
    return table;
}

/* The results of one event class, summed over all campaigns. */
struct class_totals {
    double true_cross_section_cm2;
    double upset_count; /* The event count, corrected for pile-up. */
    double fluence;
    int covering_count; /* Campaigns whose confidence interval contains the true cross section. */
};

static void add_rate(struct class_totals *totals, const struct rate *rate)
{
    const struct estimate *estimate = &rate->cross_section_cm2;
    totals->upset_count += estimate->value * rate->fluence;
    totals->fluence += rate->fluence;
    if (estimate->low <= totals->true_cross_section_cm2 && totals->true_cross_section_cm2 <= estimate->high)
        totals->covering_count++;
}

static void assert_unbiased_with_coverage(enum event_class event_class, const struct class_totals *totals)
{
    /* The tolerance is 1% for 2000 campaigns, and grows with the statistical error for fewer. */
    double tolerance = 0.01 * sqrt(2000.0 / campaign_count);
    double relative_error = totals->upset_count / totals->fluence / totals->true_cross_section_cm2 - 1;
    double coverage = (double)totals->covering_count / campaign_count;
    print_message("%s over %d campaigns: %.0f events, %+.2f%% from the truth, covered in %.1f%%\n",
                  event_class_get_name(event_class), campaign_count, totals->upset_count, 100 * relative_error,
                  100 * coverage);
    assert_true(fabs(relative_error) <= tolerance);
    assert_true(coverage >= 0.95 - tolerance);
}

TEST(cross_sections_are_unbiased_and_intervals_cover_true_values)
{
    struct class_totals totals[RATE_CLASS_COUNT] = {
        [EVENT_CLASS_SDC].true_cross_section_cm2 = SDC_CROSS_SECTION_CM2,
        [EVENT_CLASS_CRITICAL_SDC].true_cross_section_cm2 = SDC_CROSS_SECTION_CM2 * CRITICAL_FRACTION,
        [EVENT_CLASS_DUE].true_cross_section_cm2 = DUE_CROSS_SECTION_CM2,
    };
    /* Each of these must occur, or the simulation does not exercise its rule. */
    const enum exclusion_reason expected_reasons[] = {EXCLUSION_REASON_REPEAT, EXCLUSION_REASON_FOLLOW_UP,
                                                      EXCLUSION_REASON_UNKNOWN_BEAM, EXCLUSION_REASON_OPERATOR};
    int64_t excluded_counts[COUNT_OF(expected_reasons)] = {};

    for (int index = 1; index <= campaign_count; index++) {
        struct rate_table table = simulate_campaign(random_next(&(uint64_t){index}));
        assert_int_equal(table.row_count, RATE_CLASS_COUNT);
        for (size_t i = 0; i < table.row_count; i++) {
            const struct rate_row *row = &table.rows[i];
            add_rate(&totals[row->event_class], &row->rate);
            for (size_t j = 0; j < COUNT_OF(expected_reasons); j++)
                excluded_counts[j] += rate_row_count_excluded(row, expected_reasons[j]);
        }
        rate_table_close(&table);
    }
    for (size_t i = 0; i < RATE_CLASS_COUNT; i++)
        assert_unbiased_with_coverage((enum event_class)i, &totals[i]);
    for (size_t i = 0; i < COUNT_OF(expected_reasons); i++)
        assert_true(excluded_counts[i] > 0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        campaign_count = (int)strtol(argv[1], nullptr, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(cross_sections_are_unbiased_and_intervals_cover_true_values)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
