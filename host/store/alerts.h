/* Alerts: conditions that need an operator's attention. The daemon keeps the active alerts in memory, and writes each
 * change to the journal. docs/live.md lists them. An alert and a list own their strings, and are not synchronized. */
#pragma once

#include "common/base/json.h"
#include "host/store/board_types.h"

/* An alert's key is the name of its kind, followed by ":" and a qualifier where the comment names one. */
enum alert_kind : uint8_t {
    ALERT_UNKNOWN,     /* A key from a newer daemon. */
    ALERT_RECOVERY,    /* Automatic recovery of a board has failed, or is not possible. */
    ALERT_WORKLOAD,    /* A workload cannot start. Qualifier: the workload. */
    ALERT_SWITCH,      /* A power action failed. */
    ALERT_OUTAGE,      /* Several boards stopped responding at the same time. */
    ALERT_AGENTLESS,   /* The shell or the UDP port of an agentless board is unavailable. */
    ALERT_SURVIVOR,    /* The program on an agentless board still runs after its kill command. */
    ALERT_CLOCK,       /* The system clock was stepped. */
    ALERT_DATABASE,    /* The database cannot be written. */
    ALERT_BACKUP,      /* The last backup failed. */
    ALERT_BEAM,        /* The beam has been off for a long time. */
    ALERT_COUNTS,      /* The count log has no recent reading. */
    ALERT_IDLE,        /* A board has finished no iteration for a long time. */
    ALERT_POSITION,    /* A board has no position or no facility factor. */
    ALERT_DISK,        /* The database's file system is nearly full. */
    ALERT_DESTINATION, /* Sending to a destination keeps failing. Qualifier: the destination. */
    ALERT_RATE,        /* An event rate has changed. Qualifier: WORKLOAD:CLASS. */
    ALERT_TARGET,      /* A workload reached the target event count, which is good news. Qualifier: WORKLOAD:CLASS. */
    ALERT_UNREACHABLE, /* Reported by `beamrig status` when the daemon does not respond. */
};

/* For example "disk" or "rate:vit:sdc". */
struct alert_key {
    char text[160];
};

/* `qualifier` is nullptr for the kinds that have none. */
struct alert_key alert_key_format(enum alert_kind kind, const char *qualifier);

/* An alert is identified by its key and its board. */
struct alert {
    enum alert_kind kind;
    struct alert_key key;
    char board[NAME_SIZE]; /* Empty if the alert is about the whole campaign. */
    char *text;
    int64_t since_us;
};

/* Returns a new object with `key`, `dut`, `text`, `good` and `since`. */
[[nodiscard]] json_t *alert_format_json(const struct alert *alert);
/* The inverse of alert_format_json. After success, the caller must free `alert->text`. */
[[nodiscard]] bool alert_parse_json(struct alert *alert, const json_t *json, struct error *err);

/* Alerts in the order in which they were raised. A zero-initialized list is empty. */
struct alert_list {
    struct alert *items;
    size_t count;
};

/* Appends a copy of `alert`. */
void alert_list_append(struct alert_list *list, const struct alert *alert);
/* Returns nullptr if there is no such alert. `board` is empty for an alert about the whole campaign. */
const struct alert *alert_list_find(const struct alert_list *list, const char *board, const char *key);
/* `alert` must be an item of the list. */
void alert_list_remove(struct alert_list *list, const struct alert *alert);
[[nodiscard]] struct alert_list alert_list_copy(const struct alert_list *list);
/* Frees the items, and leaves the list empty. */
void alert_list_free(struct alert_list *list);
/* Returns a new array of the alerts, as alert_format_json formats them. */
[[nodiscard]] json_t *alert_list_format_json(const struct alert_list *list);
