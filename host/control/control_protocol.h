/* The requests and responses of the control socket, and their JSON form. The functions do no I/O and have no state. */
#pragma once

#include "common/protocol/start_command.h"
#include "host/store/daemon_status.h"

enum control_request_type : uint8_t {
    CONTROL_REQUEST_STATUS, /* Return a struct control_status. Every other request returns a text. */
    CONTROL_REQUEST_VERIFY, /* Check that a workload runs on a board, without recording anything. */
    CONTROL_REQUEST_NOTE,   /* Add a note to the journal. */
    CONTROL_REQUEST_PAUSE,
    CONTROL_REQUEST_RESUME,
    CONTROL_REQUEST_NEXT, /* End the current time slice. */
    CONTROL_REQUEST_POWER,
    CONTROL_REQUEST_RELOAD, /* Read the campaign file again. */
    CONTROL_REQUEST_STOP,   /* End the campaign. The response is sent when the daemon exits. */
};

/* Converts from the wire spelling. For the operator's requests, that is also the name of the `beamrig` command. */
[[nodiscard]] bool control_request_type_parse(const char *name, enum control_request_type *type);

/* A request borrows its strings. A parsed one borrows them from the JSON object. */
struct control_request {
    enum control_request_type type;
    const char *user; /* For the journal. May be nullptr. */

    const char *const *board_names; /* PAUSE, RESUME and NEXT. An empty list selects every board. */
    size_t board_count;
    const char *board_name;         /* VERIFY and POWER */
    struct start_command command;   /* VERIFY */
    enum power_action power_action; /* POWER */
    const char *note_text;          /* NOTE */
};

/* Returns a new object. */
[[nodiscard]] json_t *control_request_format_json(const struct control_request *request);
/* On failure, `err` names the field. In either case the caller must call control_request_close. */
[[nodiscard]] bool control_request_parse_json(struct control_request *request, const json_t *json, struct error *err);
/* Frees the array `board_names` of a parsed request. */
void control_request_close(struct control_request *request);

/* The result of any request but CONTROL_REQUEST_STATUS. */
struct control_response {
    bool is_error;
    char text[1024]; /* For the operator: a confirmation, or the reason for the error. */
};

/* Returns a new object with `text` or `error`, and `type`. */
[[nodiscard]] json_t *control_response_format_json(const struct control_response *response);
[[nodiscard]] bool control_response_parse_json(struct control_response *response, const json_t *json,
                                               struct error *err);

/* How the daemon is connected to one board. */
struct board_connection_status {
    char board_name[NAME_SIZE];
    bool is_agentless;
    bool is_connected;            /* Its agent is sending heartbeats or, if it is agentless, its shell responds. */
    bool can_reboot, is_spooling; /* Valid only if `is_connected`. */
    char shell_error[1024];       /* Why an agentless board was last unreachable, or an empty string. */
};

/* The result of CONTROL_REQUEST_STATUS. It owns its arrays. */
struct control_status {
    struct daemon_status daemon;
    struct board_connection_status *boards;
    size_t board_count;
};

/* Returns nullptr if the status has no entry for the board, which means that its agent is not connected. */
const struct board_connection_status *control_status_find_board(const struct control_status *status,
                                                                const char *board_name);
/* Also accepts a zero-initialized status. */
void control_status_free(struct control_status *status);
/* Returns a new object. */
[[nodiscard]] json_t *control_status_format_json(const struct control_status *status);
/* After success, the caller must call control_status_free. After a failure, `status` is empty. */
[[nodiscard]] bool control_status_parse_json(struct control_status *status, json_t *json, struct error *err);
