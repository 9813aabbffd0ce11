/* Reports to the operator: it adds entries to the campaign's journal and to the daemon's log, and keeps the active
 * alerts. Those are held in memory, because one of them is that the database cannot be written.
 *
 * The functions run on the event loop's thread, unless they are marked as thread-safe. They copy their arguments. */
#pragma once

#include "daemon/storage/db_writer.h"
#include "daemon/storage/timebase.h"
#include "host/store/daemon_status.h"

/* The board that an entry or an alert is about. Pass nullptr in its place for the whole campaign. */
struct journal_subject {
    int64_t board_id;
    char name[NAME_SIZE];
};

struct journal {
    const struct timebase *timebase;
    struct db_writer *writer;
    uv_mutex_t mutex; /* Guards `status`. The event loop, which alone changes the alerts, reads them without it. */
    struct daemon_status status;
};

/* Borrows `timebase` and `writer`. The writer must be running whenever an entry is added or an alert changes. */
void journal_open(struct journal *journal, const struct timebase *timebase, struct db_writer *writer);
void journal_close(struct journal *journal);

/* `user` is the operator who caused the entry, or nullptr. */
[[gnu::format(printf, 5, 6)]] void journal_add_entry(struct journal *journal, const struct journal_subject *subject,
                                                     enum journal_kind kind, const char *user, const char *format, ...);

/* Raises the alert, or clears it if `text` is nullptr. Only a change is journalled, so this can be called on every
 * tick; an active alert keeps its first text. `qualifier` is nullptr unless enum alert_kind names one. */
void journal_set_alert(struct journal *journal, const struct journal_subject *subject, enum alert_kind kind,
                       const char *qualifier, const char *text);

/* Counts and logs a peer that was not accepted, or that violated the protocol. */
void journal_count_rejection(struct journal *journal, const char *peer_name, const char *reason);

/* Limits a repeated warning, so that a flood cannot fill the disk. Returns true for the first eight occurrences, and
 * then whenever the count is a power of two. */
static inline bool journal_is_warning_due(int64_t occurrence_count)
{
    return occurrence_count <= 8 || (occurrence_count & (occurrence_count - 1)) == 0;
}

/* Replaces the delivery status of all destinations. Thread-safe. */
void journal_set_destination_statuses(struct journal *journal, const struct destination_status *destinations,
                                      size_t destination_count);
/* Returns a copy of the status. Thread-safe. The caller must call daemon_status_free. */
[[nodiscard]] struct daemon_status journal_get_status(struct journal *journal);
