/* The copy of the outbox on disk, from which the next agent delivers the records that this one could not.
 * docs/protocol.md has the format. If the file cannot be written, the functions do nothing, and the agent continues
 * with the records in memory only. */
#pragma once

#include "dut/agent/outbox.h"

#include <uv.h>

/* An agent id is 16 hexadecimal digits and a terminating zero. */
constexpr size_t AGENT_ID_SIZE = 17;

struct spool {
    char *path;
    int fd;           /* -1 if the file is not usable. */
    bool is_complete; /* It holds every record of the outbox. */
    bool has_records; /* Records have been added since the last reset. */
    bool has_unsynced_data, is_syncing;
    uv_fs_t sync_request;
};

/* Opens and locks `directory`/`board_name`.spool. If a previous agent left records in it, adds them to `outbox` and
 * copies that agent's id to `agent_id`. Fails only if another agent holds the lock. The caller calls spool_close, also
 * after a failure. */
[[nodiscard]] bool spool_open(struct spool *spool, const char *directory, const char *board_name,
                              char agent_id[static AGENT_ID_SIZE], struct outbox *outbox, struct error *err);
/* Syncs and closes the file. The loop must have been closed, so that no spool_start_sync is in progress. */
void spool_close(struct spool *spool);

/* Copies the file to its path plus a timestamp, to preserve records that cannot be delivered. If that fails, the spool
 * is no longer used, so that the original is preserved. */
void spool_archive(struct spool *spool);
/* Removes all records, and writes the header of the agent with `agent_id`. */
void spool_reset(struct spool *spool, const char *agent_id);
void spool_append(struct spool *spool, const struct outbox_entry *entry);
/* Starts an fdatasync on libuv's thread pool, if there is unsynced data and none is in progress. */
void spool_start_sync(struct spool *spool, uv_loop_t *loop);
