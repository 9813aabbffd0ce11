/* Why a run ends: the exit report that a workload sends before it exits, and the reasons for which an agent kills a
 * workload. A parsed report borrows its strings and `details` from the JSON object that it was parsed from. */
#pragma once

#include "common/base/json.h"

/* The `type` of the message in which the built-in workload sends its exit report to its agent. */
#define EXIT_REPORT_MESSAGE_TYPE "ending"

enum exit_reason : uint8_t {
    EXIT_REASON_UNKNOWN,      /* A spelling that this version does not define. It does not imply a clean exit. */
    EXIT_REASON_STOPPED,      /* It was asked to stop, or reached its iteration or time limit. */
    EXIT_REASON_RESTART,      /* It needs a new process, because an error persisted or its setup changed. */
    EXIT_REASON_FINISHED,     /* An external program completed its work. */
    EXIT_REASON_ABORTED,      /* libLogHelper aborted an external program after too many errors. */
    EXIT_REASON_DEVICE_ERROR, /* The device reported a failure. */
    EXIT_REASON_START_FAILED, /* It could not load, or it never produced a correct iteration. */
};

struct exit_report {
    enum exit_reason reason;
    const char *reason_text;       /* The spelling that was parsed. It is formatted only for EXIT_REASON_UNKNOWN. */
    int64_t time_ns;               /* On the board's monotonic clock. */
    const char *message;           /* nullptr if there is none. */
    const char *device_error_name; /* Such as "cudaErrorLaunchFailure"; nullptr unless the device reported one. */
    int device_error_code;
    bool requests_power_cycle;
    /* Further fields that are stored but not interpreted, or nullptr. After parsing this is the whole object, so that
     * the report can be stored verbatim. */
    json_t *details;
};

/* Requires `reason` and `time_ns`. On failure, `err` names the field. */
[[nodiscard]] bool exit_report_parse_json(struct exit_report *report, json_t *json, struct error *err);
/* Returns a new object. It is a complete message, of type EXIT_REPORT_MESSAGE_TYPE. */
[[nodiscard]] json_t *exit_report_format_json(const struct exit_report *report);
/* Returns the wire spelling of the report's reason, which is `reason_text` for EXIT_REASON_UNKNOWN. */
const char *exit_report_get_reason_text(const struct exit_report *report);

enum kill_reason : uint8_t {
    KILL_REASON_NONE,            /* The workload was not killed. */
    KILL_REASON_UNKNOWN,         /* A spelling that this version does not define. */
    KILL_REASON_STOP,            /* It had to end and did not do so in time. This is not a failure. */
    KILL_REASON_HANG,            /* It made no progress within its hang timeout. */
    KILL_REASON_LOAD_TIMEOUT,    /* It did not finish its first iteration within the load timeout. */
    KILL_REASON_CORRUPT_MESSAGE, /* It wrote an invalid frame to its agent. */
};

/* Converts from the wire spelling. nullptr gives KILL_REASON_NONE. */
enum kill_reason kill_reason_parse(const char *text);
/* Returns the wire spelling, or nullptr for KILL_REASON_NONE. */
const char *kill_reason_get_text(enum kill_reason reason);
