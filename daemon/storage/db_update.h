/* A pending change to the database. Any thread creates an update, and hands it to the db_writer, which applies it on
 * its own thread. Each update is committed either completely or not at all. An update owns everything that it points
 * to. */
#pragma once

#include "common/protocol/frame.h"
#include "daemon/supervision/run_result.h"
#include "host/store/boards.h"
#include "host/store/campaign.h"
#include "host/store/counts.h"
#include "host/store/journal.h"

/* Everything that one supervisor input changed about a board. A record and the conclusions that were drawn from it are
 * thus committed together. Only the first three fields are always set. */
struct board_update {
    int64_t board_id;
    struct agent_id agent_id;
    int64_t clock_offset_us; /* Converts the board's times in this update to the daemon's. */

    struct message message; /* The record as it arrived. `message.body` is nullptr if there is no record. */
    struct record record;   /* Parsed from `message`, from which it borrows. */
    char *parse_error;      /* If it is set, `record` has only the fields that could be parsed. */

    bool is_new_agent; /* The board's previous agent is gone. */
    bool reopens_run;  /* The presumed end of the current run is withdrawn. */
    bool has_recovered;
    enum recovery_level recovered_by;    /* Valid if `has_recovered`. */
    struct run_result *run_result;       /* Set if the current run has ended. */
    struct board_checkpoint *checkpoint; /* Set if it has to be saved. */
};

/* The campaign file has been loaded or reloaded. */
struct campaign_update {
    struct campaign_settings settings;
    bool has_count_log;
    struct count_source count_source; /* Becomes the active source, if `has_count_log`. */
};

/* New readings from the count log. */
struct readings_update {
    int64_t time_us;
    struct count_source source;
    struct readings readings;
};

enum db_update_type : uint8_t {
    DB_UPDATE_BOARD,
    DB_UPDATE_CAMPAIGN,
    DB_UPDATE_READINGS,
    DB_UPDATE_JOURNAL_ENTRY,
    DB_UPDATE_DESTINATION_PROGRESS,
};

struct db_update {
    struct db_update *next; /* The next update in the same queue. */
    enum db_update_type type;
    union {
        struct board_update board;
        struct campaign_update campaign;
        struct readings_update readings;
        struct journal_entry journal_entry; /* Its strings are allocated. */
        json_t *destination_progress;       /* As destinations_save_progress takes it. */
    };
};

/* Returns a heap copy of `update`, which takes over its contents. */
[[nodiscard]] struct db_update *db_update_create(const struct db_update *update);
/* Frees one update, but not those that follow it. */
void db_update_free(struct db_update *update);

/* Applies `first` and all updates that follow it, in the caller's write transaction. They are not modified, so the call
 * can be repeated if the transaction fails. */
void db_update_apply_all(struct db *db, const struct db_update *first);
