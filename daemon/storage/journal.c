#include "daemon/storage/journal.h"

#include "common/base/log.h"
#include "common/base/memory.h"

#include <inttypes.h>
#include <stdarg.h>

void journal_open(struct journal *journal, const struct timebase *timebase, struct db_writer *writer)
{
    *journal = (struct journal){.timebase = timebase, .writer = writer};
    if (uv_mutex_init(&journal->mutex))
        abort();
}

void journal_close(struct journal *journal)
{
    daemon_status_free(&journal->status);
    uv_mutex_destroy(&journal->mutex);
}

void journal_add_entry(struct journal *journal, const struct journal_subject *subject, enum journal_kind kind,
                       const char *user, const char *format, ...)
{
    char text[JOURNAL_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (subject)
        log_info("%s: %s: %s", subject->name, journal_kind_get_name(kind), text);
    else
        log_info("%s: %s", journal_kind_get_name(kind), text);

    struct db_update update = {.type = DB_UPDATE_JOURNAL_ENTRY};
    update.journal_entry = (struct journal_entry){
        .time_us = timebase_get_now_us(journal->timebase),
        .board_id = subject ? subject->board_id : 0,
        .kind = kind,
        .user = user ? text_copy(user) : nullptr,
        .text = text_copy(text),
    };
    db_writer_submit(journal->writer, db_update_create(&update));
}

void journal_set_alert(struct journal *journal, const struct journal_subject *subject, enum alert_kind kind,
                       const char *qualifier, const char *text)
{
    struct alert_key key = alert_key_format(kind, qualifier);
    const char *board_name = subject ? subject->name : "";
    const struct alert *active = alert_list_find(&journal->status.alerts, board_name, key.text);

    if (text && !active) {
        enum journal_kind entry_kind = kind == ALERT_TARGET ? JOURNAL_KIND_TARGET_REACHED : JOURNAL_KIND_ALERT_RAISED;
        journal_add_entry(journal, subject, entry_kind, nullptr, "%s", text);
        struct alert alert = {
            .kind = kind,
            .key = key,
            .text = (char *)text, /* alert_list_append only copies it. */
            .since_us = timebase_get_now_us(journal->timebase),
        };
        snprintf(alert.board, sizeof alert.board, "%s", board_name);
        uv_mutex_lock(&journal->mutex);
        alert_list_append(&journal->status.alerts, &alert);
        uv_mutex_unlock(&journal->mutex);
    } else if (!text && active) {
        journal_add_entry(journal, subject, JOURNAL_KIND_ALERT_CLEARED, nullptr, "%s", active->text);
        uv_mutex_lock(&journal->mutex);
        alert_list_remove(&journal->status.alerts, active);
        uv_mutex_unlock(&journal->mutex);
    }
}

void journal_count_rejection(struct journal *journal, const char *peer_name, const char *reason)
{
    uv_mutex_lock(&journal->mutex);
    int64_t rejected_count = ++journal->status.rejected_connection_count;
    uv_mutex_unlock(&journal->mutex);
    if (journal_is_warning_due(rejected_count))
        log_warning("rejected %s: %s (%" PRId64 " rejected so far)", peer_name, reason, rejected_count);
}

void journal_set_destination_statuses(struct journal *journal, const struct destination_status *destinations,
                                      size_t destination_count)
{
    struct destination_status *copy = memory_copy(destinations, destination_count * sizeof *destinations);
    uv_mutex_lock(&journal->mutex);
    free(journal->status.destinations);
    journal->status.destinations = copy;
    journal->status.destination_count = destination_count;
    uv_mutex_unlock(&journal->mutex);
}

struct daemon_status journal_get_status(struct journal *journal)
{
    uv_mutex_lock(&journal->mutex);
    struct daemon_status copy = daemon_status_copy(&journal->status);
    uv_mutex_unlock(&journal->mutex);
    return copy;
}
