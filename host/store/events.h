/* Writes the table `events` and the tables that hold each event's data. Live records and imported logs use the same
 * functions. They run in the caller's write transaction, and only borrow their arguments. */
#pragma once

#include "host/store/db.h"
#include "host/store/event_types.h"
#include "host/store/run_types.h"

struct sdc_event {
    int64_t time_us;
    int64_t iteration;           /* Counted from 1. */
    int64_t repeat_of_iteration; /* If it repeats an earlier SDC, the iteration of that SDC; otherwise 0. */
    bool is_critical;
    bool is_external;         /* An external program reported it. */
    bool has_severity;        /* The report states whether it is critical. */
    const char *details_json; /* The text of the `sdc` record. Its envelope fields are not stored. May be nullptr. */
    const void *payload;      /* The wrong output; from an external program, arbitrary bytes. */
    size_t payload_size;
};

struct due_event {
    int64_t time_us;
    int64_t iteration; /* The iteration that was in progress, counted from 1. */
    enum run_ending cause;
    enum exclusion_reason exclusion_reason;
    enum recovery_level recovered_by; /* RECOVERY_LEVEL_NONE if that is not known yet. */
    const json_t *details;            /* Its envelope fields are not stored. */
};

struct flip_event {
    int64_t time_us, iteration;
    const char *cause; /* The name of the check that found the flip. */
    enum exclusion_reason exclusion_reason;
};

/* Each of these returns the id of the new event. */
int64_t events_add_sdc(struct db *db, int64_t run_id, const struct sdc_event *sdc);
int64_t events_add_due(struct db *db, int64_t run_id, const struct due_event *due);
int64_t events_add_flip(struct db *db, int64_t run_id, const struct flip_event *flip);

/* Returns the id of the run's SDC in `iteration`, or 0 if there is none. */
int64_t events_find_sdc(struct db *db, int64_t run_id, int64_t iteration);
/* Stores that `word_count` corrupted words were restored after an event. `flips` lists their locations. */
void events_add_repair(struct db *db, int64_t event_id, int64_t word_count, const json_t *flips);

/* Excludes from the rates each SDC of the run whose iteration is greater than `iteration`. */
void events_exclude_sdcs_after(struct db *db, int64_t run_id, int64_t iteration, enum exclusion_reason reason);
/* Excludes the run's counted DUE from the rates, because the run proved not to have failed. */
void events_withdraw_due(struct db *db, int64_t run_id);
/* Stores `level` as the action that recovered the board from its last counted DUE. That DUE ended the board's last run
 * with a correct output before `current_run_id`. */
void events_set_recovery_level(struct db *db, int64_t board_id, int64_t current_run_id, enum recovery_level level);
