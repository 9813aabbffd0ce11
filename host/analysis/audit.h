/* Checks whether the data of a dataset meet the assumptions that its rates depend on. docs/analysis.md describes each
 * check. */
#pragma once

#include "host/accounting/dataset.h"
#include "host/analysis/audit_finding.h"

/* The warning for a count log that records accelerator pulses. Its argument is the count rate in Hz. */
#define AUDIT_PULSE_COUNTER_FORMAT                                                                                     \
    "The counter increases at a fixed %.3g Hz, so it is probably a pulse counter, which does not measure fluence. "    \
    "Select the column of the neutron counter."

/* Runs every check. Each yields either its warnings, or one finding that is OK or untested. The caller must call
 * audit_findings_close. */
[[nodiscard]] struct audit_findings audit_run_checks(const struct dataset *dataset);
