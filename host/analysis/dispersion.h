/* The audit checks that test whether events are distributed over fluence as independent events would be. If they are
 * not, the Poisson confidence intervals are too narrow. Internal to the audit. */
#pragma once

#include "host/analysis/audit_check.h"

/* Warns about each series whose SDC or DUE rate changes over fluence. */
void dispersion_check_steadiness(struct audit_check *check);
/* Warns about each series that has an improbable cluster of events, and suggests the command that excludes it. */
void dispersion_check_bursts(struct audit_check *check);
/* Warns about each series whose SDC rate differs from that of the other series with the same workload and setup. */
void dispersion_check_board_agreement(struct audit_check *check);
