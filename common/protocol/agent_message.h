/* Every message that an agent sends to the daemon: the records of records.h, and the unnumbered messages that are
 * worthless once the connection is lost.
 *
 * A message owns nothing. A parsed one borrows its strings and JSON values from the message body. */
#pragma once

#include "common/protocol/records.h"

enum agent_message_type : uint8_t {
    AGENT_MESSAGE_RECORD, /* Any type but those below, including unknown ones. */
    AGENT_MESSAGE_HELLO,
    AGENT_MESSAGE_HEARTBEAT,
    AGENT_MESSAGE_VERIFY_RESULT,
    AGENT_MESSAGE_GOODBYE, /* The agent was asked to stop. It has no fields. */
};

/* The first message on a connection. */
struct hello_message {
    const char *board_name;
    const char *agent_id;      /* Random. Sequence numbers are counted for each id. */
    bool is_spooling;          /* Its uncommitted records are also on disk. */
    bool has_previous_records; /* It has taken over the id and the spooled records of an agent that is gone. */
    bool injects_faults;       /* Only a simulated campaign accepts such an agent. */
    bool can_reboot;
    int64_t time_ns; /* On the board's monotonic clock. */
};

/* Sent ten times a second. */
struct heartbeat_message {
    int64_t time_ns;          /* On the board's monotonic clock. */
    bool is_running;          /* A workload process exists. */
    bool is_throttled;        /* The agent blocks the workload until the daemon has committed more records. */
    struct progress progress; /* Zero unless `is_running`. */
};

/* The response to a verify command. */
struct verify_result {
    int64_t request_id;
    const char *error; /* nullptr if the workload runs. */
};

struct agent_message {
    enum agent_message_type type;
    union {
        struct record record;
        struct hello_message hello;
        struct heartbeat_message heartbeat;
        struct verify_result verify_result;
    };
};

/* Parses a message body. On failure `err` names the field, and the message is still filled in, as
 * record_parse_json describes. */
[[nodiscard]] bool agent_message_parse_json(struct agent_message *message, json_t *body, struct error *err);
/* Returns a new message body. */
[[nodiscard]] json_t *agent_message_format_json(const struct agent_message *message);
