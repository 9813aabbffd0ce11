/* The records of docs/protocol.md: the numbered messages that an agent keeps until the daemon has committed them.
 * Every sender formats them with record_format_json, and every reader parses them with record_parse_json.
 *
 * A record owns nothing. A parsed one borrows its strings and JSON values from the message body, and is valid for as
 * long as that is. The functions have no state, and may be called on any thread. */
#pragma once

#include "common/protocol/exit_report.h"
#include "common/protocol/progress.h"
#include "common/protocol/start_command.h"
#include "common/protocol/telemetry.h"

enum record_type : uint8_t {
    RECORD_UNKNOWN, /* A type that this version does not define. */
    RECORD_SDC,
    RECORD_PROGRESS,
    RECORD_STARTED,
    RECORD_READY,
    RECORD_NOTE,
    RECORD_REPAIR,
    RECORD_PERSISTENT_ERROR,
    RECORD_ENDING,
    RECORD_EXITED,
    RECORD_XID,
    RECORD_TELEMETRY,
    RECORD_AGENT_RESTART,
};

/* In increasing order, so that the severity of several reports is their maximum. */
enum sdc_severity : uint8_t { SDC_SEVERITY_UNKNOWN, SDC_SEVERITY_TOLERABLE, SDC_SEVERITY_CRITICAL };

/* An iteration gave a wrong output. The message's payload, if any, is that output. */
struct sdc_record {
    int64_t iteration; /* Counted from 1 within the run. */
    enum sdc_severity severity;
    bool is_external;            /* It comes from an external program, whose payload is opaque bytes. */
    int64_t repeat_of_iteration; /* The iteration in which the same upset first showed, or 0 for a new upset. */
    /* The event details of docs/database.md, or nullptr. After parsing this is the whole message body. */
    json_t *details;
};

/* A workload process was started, or could not be. */
struct started_record {
    struct start_command command;
    int64_t pid; /* 0 if there is no process, or its id is not known. */
};

enum fault_injection : uint8_t { FAULT_INJECTION_UNREPORTED, FAULT_INJECTION_DISABLED, FAULT_INJECTION_ENABLED };

/* The workload has loaded. */
struct ready_record {
    json_t *setup;                        /* An open-ended object. Runs whose setups differ are never pooled. */
    enum fault_injection fault_injection; /* External programs do not report this. */
};

/* What made the workload scrub its memory. */
enum repair_trigger : uint8_t {
    REPAIR_TRIGGER_UNKNOWN,  /* A spelling that this version does not define. */
    REPAIR_TRIGGER_START,    /* The check after loading. */
    REPAIR_TRIGGER_SDC,      /* The SDC of the same iteration. */
    REPAIR_TRIGGER_GOLDEN,   /* A mismatch, after which the golden output itself is checked first. */
    REPAIR_TRIGGER_PERIODIC, /* The scrub interval. */
    REPAIR_TRIGGER_END,      /* The check before exiting. */
    REPAIR_TRIGGER_CLAMP,    /* A clamp changed a value in an iteration whose output was correct. */
    REPAIR_TRIGGER_GUARD,    /* The checksum of the guarded weights changed. */
    REPAIR_TRIGGER_CHECKER,  /* The device's checksum of a correct output was wrong. */
};

/* A scrub restored corrupted memory. */
struct repair_record {
    enum repair_trigger trigger;
    const char *trigger_text; /* The spelling that was parsed. It is formatted only for REPAIR_TRIGGER_UNKNOWN. */
    int64_t iteration;        /* The number of iterations that had finished. */
    int64_t word_count;       /* The number of 32-bit words that were restored. */
    json_t *flips;            /* An array that locates the first of them, as in docs/database.md. */
};

/* The output stayed wrong after a repair, so the later SDCs of the run are repeats of one upset. */
struct persistent_error_record {
    bool has_matched_golden; /* False if no iteration of the run was correct. */
    /* The iteration in which the upset first showed. External programs report neither this nor the batch: both are then
     * 0, which is valid only without `has_matched_golden`. */
    int64_t first_iteration;
    int64_t batch_index; /* The batch that failed. */
};

/* The workload is about to exit. This is sent at once, because the exit itself may hang. */
struct ending_record {
    struct exit_report exit_report;
    struct progress progress;
};

/* The workload process is gone. This is the last record of a run. */
struct exited_record {
    int64_t exit_status;   /* 0 if a signal ended it. */
    int64_t signal_number; /* 0 if it exited by itself. */
    enum kill_reason kill_reason;
    bool has_exit_report;
    struct exit_report exit_report;
    const char *output; /* The end of what it printed. Never nullptr after parsing. */
    struct progress progress;
    int64_t report_interval_ns; /* For a program that reports only every few iterations; otherwise 0. */
};

/* The NVIDIA driver logged an Xid error. */
struct xid_record {
    int code;
    const char *line; /* From the kernel log. */
};

struct record {
    enum record_type type;
    int64_t sequence; /* Counted from 1 for each agent id; 0 until the record has been numbered. */
    int64_t time_ns;  /* On the board's monotonic clock. */
    union {
        json_t *unknown_body;                            /* RECORD_UNKNOWN */
        struct sdc_record sdc;                           /* RECORD_SDC */
        struct progress progress;                        /* RECORD_PROGRESS */
        struct started_record started;                   /* RECORD_STARTED */
        struct ready_record ready;                       /* RECORD_READY */
        const char *note_text;                           /* RECORD_NOTE: for the journal. */
        struct repair_record repair;                     /* RECORD_REPAIR */
        struct persistent_error_record persistent_error; /* RECORD_PERSISTENT_ERROR */
        struct ending_record ending;                     /* RECORD_ENDING */
        struct exited_record exited;                     /* RECORD_EXITED */
        struct xid_record xid;                           /* RECORD_XID */
        /* RECORD_TELEMETRY: the result of telemetry_format_json, which record_parse_json validates. It stays JSON
         * because the daemon only stores it, and a struct telemetry would triple the size of every record. */
        json_t *telemetry_readings;
        /* RECORD_AGENT_RESTART: the earlier records came from the spool of an agent that is gone. The board's clock may
         * have restarted, so this is the offset to add to later times to get UTC. */
        int64_t clock_offset_us;
    };
};

/* Parses a message body. Returns false if the type is unknown, or a field is missing or has the wrong type; `err` then
 * names the field. The record is filled in even then, so that a damaged record does not lose an event: a field that
 * could not be read is 0, false, "" or, for a JSON value, nullptr. Nothing is allocated. */
[[nodiscard]] bool record_parse_json(struct record *record, json_t *body, struct error *err);
/* Returns a new message body. It has a `sequence` only if the record's is not 0. */
[[nodiscard]] json_t *record_format_json(const struct record *record);

/* Returns the wire spelling of the repair's trigger, which is `trigger_text` for REPAIR_TRIGGER_UNKNOWN. */
const char *repair_record_get_trigger_text(const struct repair_record *repair);
