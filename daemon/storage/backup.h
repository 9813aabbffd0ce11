/* Makes periodic backups of the live database, on libuv's thread pool, and deletes the oldest ones. A failure raises an
 * alert. The functions run on the event loop's thread. */
#pragma once

#include "daemon/storage/journal.h"
#include "host/config/config.h"

/* Zero-initialize it, and set `journal`. It must outlive the event loop, which waits for a backup in progress. */
struct backup {
    struct journal *journal;
    int64_t last_start_ns; /* On the monotonic clock. Before the first backup, the time of the first call. */
    bool is_running;

    /* While `is_running`, these belong to the pool thread. The paths are copies, since a reload frees the config. */
    uv_work_t request;
    char *database_path, *directory;
    int keep_count;
    bool has_succeeded;
    struct error error;
};

/* Starts a backup if the configured interval has passed and none is running. Call it periodically. */
void backup_start_if_due(struct backup *backup, uv_loop_t *loop, const struct config *config);
/* Lets a backup in progress finish without reporting to the journal. Call it before the db_writer stops. */
void backup_detach(struct backup *backup);
