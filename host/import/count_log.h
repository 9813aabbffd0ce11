/* Reads count logs from files, directories and URLs, either once or repeatedly as they grow. `beamrig import counts`
 * and the daemon share this code. Calls block on I/O, and a log belongs to one thread. */
#pragma once

#include "host/import/count_text.h"

/* Set `path` and `options`, zero the rest, and call count_log_close. */
struct count_log {
    const char *path; /* borrowed: a file, a directory, or a URL in which {date} stands for today's date */
    struct count_options options;
    struct count_file *files; /* how far each file has been read */
    size_t file_count;
};

bool count_log_is_url(const char *path);

/* Appends the rows that are new since the last call to `batch`. A file that was replaced or truncated is read again
 * from its start, so a reading may arrive twice. If one file fails, `batch` still receives the rows of the others. */
bool count_log_read_new(struct count_log *log, struct count_batch *batch, struct error *err);
void count_log_close(struct count_log *log);

/* Reads `path` once and appends its rows to `batch`. Fails if it has no valid row. */
bool count_log_read_all(const char *path, const struct count_options *options, struct count_batch *batch,
                        struct error *err);
