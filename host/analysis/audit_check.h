/* The state of one running audit check, and the functions with which it reports warnings. Internal to the audit. */
#pragma once

#include "host/accounting/dataset.h"
#include "host/analysis/audit_finding.h"

struct audit_check {
    enum audit_check_id id;
    const struct dataset *dataset;
    struct audit_findings *findings; /* Receives the warnings. */
    /* Set by the check if there were enough data to test at least one series or campaign. */
    bool is_tested;
};

/* Appends a warning. If `series` is not nullptr, its board and workload are put before the text. */
[[gnu::format(printf, 3, 4)]] void audit_check_add_warning(struct audit_check *check, const struct series *series,
                                                           const char *format, ...);
/* Attaches the command `beamrig ARGUMENTS --db PATH` to the warning that was added last. The formatted arguments must
 * already be quoted for a shell. */
[[gnu::format(printf, 3, 4)]] void audit_check_suggest_command(struct audit_check *check,
                                                               const struct dataset_campaign *campaign,
                                                               const char *format, ...);
