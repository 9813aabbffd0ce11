/* Supervises one board, as a function from (state, input, current time) to actions. It detects hangs, crashes and lost
 * boards, classifies the end of each run, and selects recovery actions. It does no I/O and reads no clock, so that a
 * night of failures can be simulated in milliseconds. The caller owns the state, and uses it from one thread. */
#pragma once

#include "common/protocol/agent_message.h"
#include "daemon/supervision/supervisor_state.h"

enum supervisor_input_type : uint8_t {
    INPUT_TICK, /* Must be passed at least four times a second. */
    INPUT_CONNECTED,
    INPUT_DISCONNECTED,
    INPUT_GOODBYE, /* The agent was asked to stop, and is about to disconnect. */
    INPUT_HEARTBEAT,
    INPUT_RECORD,
    INPUT_POWER_REQUEST, /* From the operator. */
    INPUT_POWER_ACTION_DONE,
};

/* The pointers are borrowed for the duration of the call. */
struct supervisor_input {
    enum supervisor_input_type type;
    union {
        bool is_same_agent;                        /* INPUT_CONNECTED: it has the agent id of the last connection. */
        const struct heartbeat_message *heartbeat; /* INPUT_HEARTBEAT */
        const struct record *record;               /* INPUT_RECORD */
        enum power_action power_action;            /* INPUT_POWER_REQUEST */
        bool has_succeeded;                        /* INPUT_POWER_ACTION_DONE */
    };
};

/* Updates the state for one input. `now_us` must be positive, and must not decrease from one call to the next. */
[[nodiscard]] struct supervisor_actions supervisor_handle_input(struct supervisor *supervisor,
                                                                const struct supervisor_input *input, int64_t now_us);

/* Marks the boards that stopped responding at the same time, which points to the network and not to the boards. Call it
 * before each round of ticks. Returns the number of marked boards that have exceeded their silence timeout. */
size_t supervisor_detect_outage(struct supervisor *const *supervisors, size_t supervisor_count);

/* Ends any backoff delay, at the operator's request. */
void supervisor_cancel_backoff(struct supervisor *supervisor);

enum board_state supervisor_get_board_state(const struct supervisor *supervisor);

/* Why a board needs an operator. */
enum supervisor_alert : uint8_t {
    SUPERVISOR_ALERT_NONE,
    SUPERVISOR_ALERT_RECOVERY_FAILED, /* Every recovery level has been tried. */
    SUPERVISOR_ALERT_NEVER_CONNECTED,
    SUPERVISOR_ALERT_NO_POWER_SWITCH, /* The agent is silent, and the power cannot be cycled. */
};

enum supervisor_alert supervisor_get_alert(const struct supervisor *supervisor);
