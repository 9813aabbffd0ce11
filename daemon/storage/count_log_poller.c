#include "daemon/storage/count_log_poller.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>

static constexpr int POLL_INTERVAL_MS = 250;
/* A count log at a URL is requested only on every eighth poll, to limit the load on the facility's server. */
static constexpr uint64_t POLLS_PER_URL_REQUEST = 8;
static constexpr int64_t SKIP_WARNING_INTERVAL_NS = 600 * SECOND_NS;

/* Moves the readings of the finalized batch to the writer. */
static void submit_batch(struct count_log_poller *poller)
{
    poller->source.kind = poller->batch.kind;
    struct db_update update = {
        .type = DB_UPDATE_READINGS,
        .readings = {.time_us = clock_get_utc_us(), .source = poller->source, .readings = poller->batch.readings},
    };
    db_writer_submit(poller->writer, db_update_create(&update));
    poller->batch = (struct count_batch){};
}

/* Logs the number of invalid lines, at most once per SKIP_WARNING_INTERVAL_NS. */
static void report_skipped_lines(struct count_log_poller *poller)
{
    const struct count_batch *batch = &poller->batch;
    int64_t now_ns = clock_get_monotonic_ns();
    poller->skipped_line_count += batch->skipped_line_count;
    if (batch->skipped_line_count == 0 || now_ns < poller->next_skip_warning_ns)
        return;
    log_warning("%zu invalid lines of the count log have been skipped so far, such as %s; check the file, and "
                "`beam.column` in the campaign file",
                poller->skipped_line_count, batch->first_skip_reason.message);
    poller->next_skip_warning_ns = now_ns + SKIP_WARNING_INTERVAL_NS;
}

static void poll_count_log(struct count_log_poller *poller)
{
    struct count_batch *batch = &poller->batch;
    size_t previous_reading_count = batch->readings.count;
    batch->skipped_line_count = 0;

    /* A failure in one file does not discard the readings from the others, so only `err` records it. */
    struct error err = {};
    (void)count_log_read_new(&poller->log, batch, &err);
    report_skipped_lines(poller);
    if (batch->readings.count > previous_reading_count &&
        count_batch_finalize(batch, &poller->log.options, poller->source.kind, &err))
        submit_batch(poller);

    bool has_failed = err.message[0] != '\0';
    if (has_failed && !text_equals(err.message, poller->last_error.message))
        log_warning("cannot read the count log, so the beam is unknown: %s", err.message);
    /* While readings are held back, a poll without new ones does not show that the error is gone. */
    if (has_failed || batch->readings.count == 0)
        poller->last_error = err;
}

static void run_poller_thread(void *argument)
{
    struct count_log_poller *poller = argument;
    for (uint64_t poll_count = 0; !poller->is_stopping; poll_count++) {
        if (!count_log_is_url(poller->path) || poll_count % POLLS_PER_URL_REQUEST == 0)
            poll_count_log(poller);
        clock_sleep_ms(POLL_INTERVAL_MS);
    }
    poll_count_log(poller);
}

void count_log_poller_start(struct count_log_poller *poller, const struct config *config, struct db_writer *writer)
{
    assert(config->counts_path && !poller->writer);
    poller->writer = writer;
    poller->path = text_copy(config->counts_path);
    poller->column = config->beam.column ? text_copy(config->beam.column) : nullptr;
    poller->log.path = poller->path;
    poller->log.options = config_get_count_options(config);
    poller->log.options.column = poller->column;
    poller->source = counts_make_source(config->beam.timezone, config->beam.column, READINGS_UNKNOWN);
    if (uv_thread_create(&poller->thread, run_poller_thread, poller))
        abort();
}

void count_log_poller_stop(struct count_log_poller *poller)
{
    if (!poller->writer)
        return;
    poller->is_stopping = true;
    uv_thread_join(&poller->thread);
    count_log_close(&poller->log);
    free(poller->path);
    free(poller->column);
    free(poller->batch.readings.items);
    poller->writer = nullptr;
}
