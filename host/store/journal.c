#include "host/store/journal.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "host/store/store.h"

#include <assert.h>

static const char *const journal_kind_names[] = {
    [JOURNAL_KIND_NOTE] = "note",
    [JOURNAL_KIND_PAUSE] = "pause",
    [JOURNAL_KIND_RESUME] = "resume",
    [JOURNAL_KIND_NEXT] = "next",
    [JOURNAL_KIND_RELOAD] = "reload",
    [JOURNAL_KIND_STOP] = "stop",
    [JOURNAL_KIND_IMPORT] = "import",
    [JOURNAL_KIND_OFFSET] = "offset",
    [JOURNAL_KIND_EXCLUDE] = "exclude",
    [JOURNAL_KIND_BEAM] = "beam",
    [JOURNAL_KIND_TIME_SLICE] = "turn",
    [JOURNAL_KIND_REBOOT] = "reboot",
    [JOURNAL_KIND_POWER] = "power",
    [JOURNAL_KIND_BACKOFF] = "rest",
    [JOURNAL_KIND_ALERT_RAISED] = "alert",
    [JOURNAL_KIND_ALERT_CLEARED] = "cleared",
    [JOURNAL_KIND_TARGET_REACHED] = "target",
    [JOURNAL_KIND_WORKLOAD_NOTE] = "workload",
    [JOURNAL_KIND_SEQUENCE_GAP] = "gap",
    [JOURNAL_KIND_FOREIGN_RECORD] = "foreign",
    [JOURNAL_KIND_INVALID_RECORD] = "invalid",
};

const char *journal_kind_get_name(enum journal_kind kind)
{
    assert(kind < COUNT_OF(journal_kind_names));
    return journal_kind_names[kind];
}

void journal_table_add_entry(struct db *db, const struct journal_entry *entry)
{
    /* The text can hold paths and program output. The conversion to JSON makes it valid UTF-8, as SQLite requires. */
    json_auto_t *user = json_from_text(entry->user);
    json_auto_t *text = json_from_text(entry->text);
    db_run(db, "INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", db_int(entry->time_us),
           db_int_if(entry->board_id, entry->board_id), db_text(journal_kind_get_name(entry->kind)),
           db_text(json_string_value(user)), db_text(json_string_value(text)));
}

void journal_table_add_command(struct db *db, enum journal_kind kind, const char *format, ...)
{
    char text[JOURNAL_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct journal_entry entry = {
        .time_us = clock_get_utc_us(),
        .kind = kind,
        .user = store_get_user_name(),
        .text = text,
    };
    journal_table_add_entry(db, &entry);
}
