/* A campaign's database file: opening and migrating it, the lock that marks a running daemon, and facts about the
 * campaign as a whole. The threading rules of db.h apply. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

enum store_mode : uint8_t {
    STORE_READ,
    STORE_WRITE,
    STORE_CREATE, /* like STORE_WRITE, but creates the file if it does not exist */
};

/* Opens a campaign database, and rejects other programs' databases and newer formats. A writer migrates an older format
 * in place; a reader gets a migrated private copy. The caller closes `db`, also after a failure. */
bool store_open(struct db *db, const char *path, enum store_mode mode, struct error *err);
/* Creates an empty private database. */
bool store_open_temporary(struct db *db, struct error *err);
/* Replaces the connection with one to a private copy of its database. A private database is a writable temporary file
 * that is deleted when it is closed. The caller closes `db`, also after a failure. */
bool store_switch_to_private_copy(struct db *db, struct error *err);
bool store_is_private(struct db *db);
/* Reads up to 4 GiB of the file through a memory map, which makes large scans faster. */
void store_enable_memory_map(struct db *db);
/* Closes a writer's connection. If no other connection is open, the write-ahead log is merged first, so that the
 * database is a single file that can be copied or made read-only. */
void store_close(struct db *db);

/* Marks this process as the campaign's daemon. Returns a descriptor that holds the lock until it is closed, or -1. */
[[nodiscard]] int store_acquire_daemon_lock(struct db *db, struct error *err);
/* Tests whether a daemon holds that lock. For a private copy, it tells whether one did when the copy was made. */
bool store_has_daemon(struct db *db);

/* Returns the name of the user who runs this process, or who ran sudo; null if it is unknown. Not thread-safe. */
const char *store_get_user_name(void);

/* The functions below work within the caller's transaction. */

bool store_is_simulated(struct db *db);
/* Tests whether a board of this name has connected, has imported logs or has a position. */
bool store_has_board(struct db *db, const char *board_name);
/* Returns the span from the first run or reading to the last, or zero if there are none. */
struct time_span store_get_time_span(struct db *db);
/* Returns a number from the campaign file's `beam` section, such as "facility_factor", or NaN if it is not set. */
double store_get_facility_value(struct db *db, const char *key);
