/* Event classes and exclusion reasons, with the spellings that the database and the JSON output use. The functions are
 * thread-safe, and the names that they return are static strings. docs/accounting.md defines each value. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum event_class : uint8_t {
    EVENT_CLASS_SDC,          /* Silent data corruption: the output of an iteration differs from the golden output. */
    EVENT_CLASS_CRITICAL_SDC, /* An SDC that changes a top-1 class. SDC rates include these events. */
    EVENT_CLASS_DUE,          /* Detected unrecoverable error: a run failed. */
    EVENT_CLASS_FLIP,         /* A corrupted word that was restored without a wrong output. It has no rate. */
    EVENT_CLASS_UNKNOWN,      /* Any other text in a database that was edited with SQL. It has no rate. */
};

/* The first RATE_CLASS_COUNT values of enum event_class are the classes that have a rate. */
constexpr size_t RATE_CLASS_COUNT = 3;
/* Their names, indexed by enum event_class and terminated by nullptr. */
extern const char *const rate_class_names[RATE_CLASS_COUNT + 1];

const char *event_class_get_name(enum event_class event_class);
/* Returns EVENT_CLASS_UNKNOWN if `name` is nullptr or is not the name of a class. */
enum event_class event_class_parse(const char *name);

/* Returns true for both tolerable and critical SDCs. */
static inline bool event_class_is_sdc(enum event_class event_class)
{
    return event_class == EVENT_CLASS_SDC || event_class == EVENT_CLASS_CRITICAL_SDC;
}

/* Why an event is not counted in the rates: the columns `set_aside` and `left_out`. */
enum exclusion_reason : uint8_t {
    EXCLUSION_REASON_NONE,             /* The event is counted. */
    EXCLUSION_REASON_REPEAT,           /* It is a further wrong output from an upset that is already counted. */
    EXCLUSION_REASON_FOLLOW_UP,        /* It is a failed start during the recovery from a counted DUE. */
    EXCLUSION_REASON_HARNESS,          /* The test setup failed, not the workload. */
    EXCLUSION_REASON_BEAM_OFF,         /* The beam was off. */
    EXCLUSION_REASON_UNKNOWN_BEAM,     /* The flux at the board is unknown at the time of the event. */
    EXCLUSION_REASON_OPERATOR,         /* An operator excluded the time span with `beamrig exclude`. */
    EXCLUSION_REASON_WITHIN_TOLERANCE, /* The error is no larger than the --tolerance of the query. */
    EXCLUSION_REASON_UNKNOWN_END,      /* An imported log has no closing line, so the run may not have failed. */
    EXCLUSION_REASON_MASKED,           /* A scrub found a flip that had not changed any output. */
    EXCLUSION_REASON_CORRECTED,        /* A hardening technique made a flip harmless. */
    EXCLUSION_REASON_OTHER,            /* Any other text in a database that was edited with SQL. */
};

/* Returns nullptr, which is stored as SQL NULL, for EXCLUSION_REASON_NONE. */
const char *exclusion_reason_get_name(enum exclusion_reason reason);
/* Returns EXCLUSION_REASON_NONE if `name` is nullptr or empty, and EXCLUSION_REASON_OTHER if it is not recognized. */
enum exclusion_reason exclusion_reason_parse(const char *name);
