/* The part of a campaign's status that exists only in the memory of a running daemon. A status owns its arrays and is
 * not synchronized. A zero-initialized status is empty. */
#pragma once

#include "host/store/alerts.h"

enum destination_state : uint8_t {
    DESTINATION_STATE_READY,   /* Nothing has been sent yet. */
    DESTINATION_STATE_SENDING, /* The first request is in progress. */
    DESTINATION_STATE_OK,      /* The last request succeeded. */
    DESTINATION_STATE_FAILING, /* The last request failed. */
};

/* Returns a static string. */
const char *destination_state_get_name(enum destination_state state);

/* The delivery status of one push or alert destination. */
struct destination_status {
    char name[NAME_SIZE];
    char format[32]; /* As the campaign file spells it. */
    enum destination_state state;
    char last_error[1024];    /* Empty unless the state is DESTINATION_STATE_FAILING. */
    int64_t waiting_count;    /* Items that have not been delivered yet. */
    int64_t rejected_count;   /* Items that the destination rejected, and that are deferred for a retry. */
    bool is_stuck;            /* It has been failing for long enough to raise an alert. */
    int64_t last_delivery_us; /* 0 if nothing has been delivered. */
};

/* Returns a new object: one element of `destinations` in `beamrig status --json`. */
[[nodiscard]] json_t *destination_status_format_json(const struct destination_status *destination);

struct daemon_status {
    struct alert_list alerts;
    struct destination_status *destinations;
    size_t destination_count;
    int64_t rejected_connection_count; /* Connections that were not accepted, or that violated the protocol. */
};

[[nodiscard]] struct daemon_status daemon_status_copy(const struct daemon_status *status);
/* Frees the arrays, and leaves the status empty. */
void daemon_status_free(struct daemon_status *status);

/* Returns a new object with `alerts`, `destinations` and `rejected_connections`. */
[[nodiscard]] json_t *daemon_status_format_json(const struct daemon_status *status);
/* The inverse of daemon_status_format_json. It ignores other keys. After a failure, `status` is empty. */
[[nodiscard]] bool daemon_status_parse_json(struct daemon_status *status, const json_t *json, struct error *err);
