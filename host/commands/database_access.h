/* How commands read and update a campaign's database so that its derived tables are current, whether or not a daemon is
 * running. A null `path` means DEFAULT_DATABASE_PATH. */
#pragma once

#include "host/store/counts.h"
#include "host/store/store.h"

#define DEFAULT_DATABASE_PATH "campaign.db"

/* Opens a database for reading. Stale derived tables are updated first: in the file if it is writable, and otherwise in
 * a private copy. The caller calls db_close, also after a failure. */
bool database_open_for_query(struct db *db, const char *path, struct error *err);

/* Fails unless `board_name` is null or a board of the campaign. Works within the caller's transaction. */
bool database_check_board_exists(struct db *db, const char *board_name, struct error *err);

/* The body of a transaction. Returns the command's result as a new object, or null with `err` set. */
typedef json_t *(*database_operation)(struct db *db, void *context, struct error *err);

/* Opens the database, runs `operation` in one read transaction, and closes it. Returns the operation's result with the
 * field `simulated` added, or null on failure. */
[[nodiscard]] json_t *database_run_read(const char *path, database_operation operation, void *context,
                                        struct error *err);
/* The same with a write transaction, which is rolled back if the operation fails. After a success, the derived tables
 * reflect the change. */
[[nodiscard]] json_t *database_run_update(const char *path, enum store_mode mode, database_operation operation,
                                          void *context, struct error *err);

/* What an import must know about the campaign before it parses its files. */
struct campaign_summary {
    struct time_span span;      /* from the first run or reading to the last; zero if there are none */
    struct count_source source; /* the active one; zeroed if there is none */
    bool has_readings;
    double facility_distance_m; /* NaN if it is not set */
};

/* If the database does not exist yet, this gives an empty summary and does not create it. */
bool database_read_summary(const char *path, struct campaign_summary *summary, struct error *err);
