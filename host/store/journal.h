/* Writes the table `journal`: the campaign's record of operator commands, recovery actions and alerts. The functions
 * run in the caller's write transaction, and only borrow their arguments. */
#pragma once

#include "host/store/db.h"

enum journal_kind : uint8_t {
    /* Operator commands. */
    JOURNAL_KIND_NOTE,
    JOURNAL_KIND_PAUSE,
    JOURNAL_KIND_RESUME,
    JOURNAL_KIND_NEXT,
    JOURNAL_KIND_RELOAD,
    JOURNAL_KIND_STOP,
    JOURNAL_KIND_IMPORT,
    JOURNAL_KIND_OFFSET,
    JOURNAL_KIND_EXCLUDE,
    JOURNAL_KIND_BEAM,

    JOURNAL_KIND_TIME_SLICE, /* The schedule switched to another workload. */
    JOURNAL_KIND_REBOOT,
    JOURNAL_KIND_POWER, /* A power action, by the operator or by the daemon. */
    JOURNAL_KIND_BACKOFF,

    JOURNAL_KIND_ALERT_RAISED,
    JOURNAL_KIND_ALERT_CLEARED,
    JOURNAL_KIND_TARGET_REACHED,

    JOURNAL_KIND_WORKLOAD_NOTE,  /* Text that a workload reported. */
    JOURNAL_KIND_SEQUENCE_GAP,   /* Some of an agent's records never arrived. */
    JOURNAL_KIND_FOREIGN_RECORD, /* A record that belongs to no run in this database, stored verbatim. */
    JOURNAL_KIND_INVALID_RECORD, /* A record that failed to parse: the error, and then the record verbatim. */
};

/* Returns the value of the column `kind`, as a static string. */
const char *journal_kind_get_name(enum journal_kind kind);

/* Formatted entries are truncated to this size, which holds the longest operator note. */
constexpr size_t JOURNAL_TEXT_SIZE = 4200;

struct journal_entry {
    int64_t time_us;
    int64_t board_id; /* 0 if the entry is about the whole campaign. */
    enum journal_kind kind;
    const char *user; /* nullptr unless an operator caused the entry. */
    const char *text;
};

void journal_table_add_entry(struct db *db, const struct journal_entry *entry);
/* Adds an entry about the whole campaign, with the current time and the user who runs this process. */
[[gnu::format(printf, 3, 4)]] void journal_table_add_command(struct db *db, enum journal_kind kind, const char *format,
                                                             ...);
