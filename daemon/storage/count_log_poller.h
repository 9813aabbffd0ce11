/* Reads new readings from the beam monitor's count log, and submits them to the db_writer. The log is often on a
 * network share. Reading it can therefore block, so the poller has its own thread; and changes from another machine
 * raise no notification, so it polls. */
#pragma once

#include "daemon/storage/db_writer.h"
#include "host/config/config.h"
#include "host/import/count_log.h"

#include <stdatomic.h>

/* Zero-initialize it. Between start and stop, all fields but `is_stopping` belong to the poller's thread. */
struct count_log_poller {
    struct db_writer *writer; /* nullptr unless the poller has been started. */
    uv_thread_t thread;
    atomic_bool is_stopping;

    char *path, *column; /* Copies for `log`, since a reload frees the config. */
    struct count_log log;
    struct count_source source; /* Its kind is READINGS_UNKNOWN until enough readings show it. */
    struct count_batch batch;   /* Readings that are held back until then. */

    struct error last_error; /* Kept so that the same error is logged only once. */
    size_t skipped_line_count;
    int64_t next_skip_warning_ns;
};

/* The config must name a count log. */
void count_log_poller_start(struct count_log_poller *poller, const struct config *config, struct db_writer *writer);
/* Reads the log one last time, and joins the thread. Does nothing if the poller was never started. */
void count_log_poller_stop(struct count_log_poller *poller);
