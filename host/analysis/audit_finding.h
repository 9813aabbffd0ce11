/* The results of the audit's checks. A list of findings owns its strings. */
#pragma once

#include "common/base/json.h"

/* The checks, in the order in which they run. docs/analysis.md describes each. */
enum audit_check_id : uint8_t {
    AUDIT_CHECK_CLOCK,      /* The clock of the count log agrees with that of the runs. */
    AUDIT_CHECK_COUNTER,    /* The count log records neutrons, not accelerator pulses. */
    AUDIT_CHECK_COVERAGE,   /* The beam is known for almost all of the run time. */
    AUDIT_CHECK_STEADINESS, /* Each rate is constant over fluence. */
    AUDIT_CHECK_BURSTS,     /* Events do not cluster in time. */
    AUDIT_CHECK_AGREEMENT,  /* Boards with the same setup have similar SDC rates. */
    AUDIT_CHECK_BEAM_OFF,   /* No event occurred with the beam off. */
    AUDIT_CHECK_PILE_UP,    /* Several upsets rarely occurred in one iteration. */
};

enum audit_result : uint8_t {
    AUDIT_RESULT_OK,
    AUDIT_RESULT_UNTESTED, /* There are too few data for the check. */
    AUDIT_RESULT_WARNING,
};

const char *audit_check_get_name(enum audit_check_id check_id);
const char *audit_result_get_name(enum audit_result result);

struct audit_finding {
    enum audit_check_id check_id;
    enum audit_result result;
    char *text;    /* One or more sentences for the user. */
    char *command; /* A shell command that corrects the problem, or nullptr. */
};

struct audit_findings {
    struct audit_finding *items;
    size_t count;
};

bool audit_findings_has_warning(const struct audit_findings *findings);
/* These return a new array of objects with `check`, `result`, `text` and `command`. */
[[nodiscard]] json_t *audit_findings_format_all(const struct audit_findings *findings);
[[nodiscard]] json_t *audit_findings_format_warnings(const struct audit_findings *findings);
/* Also accepts a zero-initialized list. */
void audit_findings_close(struct audit_findings *findings);
