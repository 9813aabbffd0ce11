/* Classifies the end of a run: how it ended, when, and whether that counts as a DUE. It does no I/O.
 * docs/accounting.md gives the rules.
 *
 * In each function, `is_recovering` means that the board has produced no correct output since its last counted DUE. A
 * further failure is then a follow-up of that DUE. */
#pragma once

#include "common/protocol/records.h"
#include "host/store/event_types.h"
#include "host/store/run_types.h"

struct run_result {
    enum run_ending ending;
    bool is_failure;                        /* A DUE event is stored, with `ending` as its cause. */
    enum exclusion_reason exclusion_reason; /* Why that event is not counted in the rates, if it is not. */
    bool is_presumed;                       /* No exit was observed, so later evidence can reopen the run. */
    int64_t end_ns;                         /* On the board's clock. 0 means the time of the run's last report. */
    struct progress progress;               /* The last known progress. */
};

static inline bool run_result_is_counted_due(const struct run_result *result)
{
    return result->is_failure && result->exclusion_reason == EXCLUSION_REASON_NONE;
}

/* Classifies a run by the workload's own exit report. A reason that this version does not know is a failure with the
 * cause RUN_ENDING_CRASH, since nothing shows that the exit was intended. */
struct run_result run_result_classify_report(const struct exit_report *report, const struct progress *progress,
                                             bool is_recovering);
/* Classifies a run whose process exited at `exit_ns`, on the board's clock. */
struct run_result run_result_classify_exit(const struct exited_record *exited, int64_t exit_ns, bool is_recovering);
/* Classifies a run that stopped making progress, and whose exit was not observed. `report_interval_ns` is the interval
 * at which its progress was being reported, or 0 if every step was. */
struct run_result run_result_presume_failure(enum run_ending cause, const struct progress *progress,
                                             int64_t report_interval_ns, bool is_recovering);
