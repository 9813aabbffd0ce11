/* Owns every board that the database or the campaign file lists, and selects each board's transport. A board is never
 * removed: if the file no longer lists it, it is retired. All functions run on the event loop's thread. */
#pragma once

#include "daemon/boards/board.h"

/* Zero-initialize it, and set `context`. */
struct board_registry {
    struct daemon_context *context;
    struct board **boards;           /* In ascending order of id. */
    struct supervisor **supervisors; /* Of the same boards, as supervisor_detect_outage takes them. */
    size_t board_count;
};

/* Restores the boards from the database, before the db_writer starts. Fails if `config` does not fit the database: a
 * simulated campaign cannot be mixed with a real one. Call board_registry_configure next. */
[[nodiscard]] bool board_registry_load(struct board_registry *registry, struct db *db, const struct config *config,
                                       struct error *err);
/* Fails if `config` has a position for a board that is neither listed nor retired. That is probably a typo, which would
 * leave the intended board at its old position. */
[[nodiscard]] bool board_registry_check_config(const struct board_registry *registry, const struct config *config,
                                               struct error *err);
/* Applies a checked campaign file to the boards and to the database, at startup and on each reload. */
void board_registry_configure(struct board_registry *registry, const struct config *config);
void board_registry_close(struct board_registry *registry);

/* Returns nullptr if there is no board of that name. A retired board is found too. */
struct board *board_registry_find_board(const struct board_registry *registry, const char *name);
/* Returns true if any board has a run that is open or about to start. */
bool board_registry_has_active_run(const struct board_registry *registry);

/* Checks for a link outage, updates the schedules' totals, and ticks every board. */
void board_registry_tick(struct board_registry *registry);
/* The db_writer's callback. `owner` is the registry. */
void board_registry_on_committed(void *owner, const struct db_update *update);

/* At shutdown, before the last commit: ends the runs of agentless boards, which cannot be adopted by the next daemon.
 */
void board_registry_abandon_agentless_runs(struct board_registry *registry);
/* At shutdown, after the last commit: tells each agent which of its records are on disk. */
void board_registry_send_final_acks(struct board_registry *registry);
