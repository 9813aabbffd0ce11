/* Every message that the daemon sends to an agent: acknowledgements and commands. docs/protocol.md lists them.
 *
 * A message owns nothing. A parsed one borrows its strings from the message body. */
#pragma once

#include "common/protocol/exit_report.h"
#include "common/protocol/start_command.h"

enum daemon_message_type : uint8_t {
    DAEMON_MESSAGE_WELCOME,
    DAEMON_MESSAGE_ACK,
    DAEMON_MESSAGE_REJECTION,
    DAEMON_MESSAGE_START,
    DAEMON_MESSAGE_VERIFY,
    DAEMON_MESSAGE_REBOOT, /* Run the reboot program, if the agent has one. */
    DAEMON_MESSAGE_STOP,   /* End the workload after its current iteration. */
    DAEMON_MESSAGE_KILL,   /* End the workload now. */
};

/* Accepts a hello. */
struct welcome_message {
    int64_t committed_sequence; /* Records up to this one are on disk. */
    int64_t received_sequence;  /* The agent sends the records after this one again. */
    int64_t clock_offset_us;    /* Added to the board's monotonic clock, it gives UTC. */
};

/* Rejects a hello. The daemon then closes the connection. */
struct rejection_message {
    const char *reason;
    bool is_spool_unknown; /* The agent's spooled records are not those of this board's previous agent. */
};

/* Checks that a workload runs, without recording anything. */
struct verify_command {
    int64_t request_id;        /* Returned in the verify_result. */
    const char *shell_command; /* Of an external program, which is only checked for syntax; or nullptr. */
    struct workload_arguments arguments;
};

struct daemon_message {
    enum daemon_message_type type;
    union {
        struct welcome_message welcome;     /* DAEMON_MESSAGE_WELCOME */
        int64_t committed_sequence;         /* DAEMON_MESSAGE_ACK: records up to this one are on disk. */
        struct rejection_message rejection; /* DAEMON_MESSAGE_REJECTION */
        struct start_command start;         /* DAEMON_MESSAGE_START */
        struct verify_command verify;       /* DAEMON_MESSAGE_VERIFY */
        enum kill_reason kill_reason;       /* DAEMON_MESSAGE_KILL: returned in the `exited` record. */
    };
};

/* Parses a message body. Returns false if the type is unknown, or a field is missing or has the wrong type; `err` then
 * names the field. */
[[nodiscard]] bool daemon_message_parse_json(struct daemon_message *message, const json_t *body, struct error *err);
/* Returns a new message body. */
[[nodiscard]] json_t *daemon_message_format_json(const struct daemon_message *message);
