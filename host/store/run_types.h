/* Run states, run endings and recovery levels, with the spellings that the database and the JSON output use. The
 * functions are thread-safe, and the names that they return are static strings. */
#pragma once

#include <stdint.h>

/* The state of a board's current run. */
enum run_state : uint8_t {
    RUN_STATE_NONE,
    RUN_STATE_OPEN,
    RUN_STATE_PRESUMED_ENDED, /* It is stored as ended, but no exit was observed, so it can still be reopened. */
};

/* How a run ended: the column `runs.ending`. The ending of a failed run is also the `cause` of its DUE. */
enum run_ending : uint8_t {
    RUN_ENDING_NONE,      /* The run has not ended. */
    RUN_ENDING_STOPPED,   /* The operator or the schedule stopped it. */
    RUN_ENDING_RESTART,   /* It exited to be restarted, because an SDC outlasted the repair of its data. */
    RUN_ENDING_FINISHED,  /* An external program completed its iterations. */
    RUN_ENDING_ABORTED,   /* An external program exited after repeated SDCs. */
    RUN_ENDING_POWER_CUT, /* The daemon cut the power of a board that was still computing. */

    /* The remaining values are the DUE causes. */
    RUN_ENDING_DEVICE_ERROR, /* The workload reported an accelerator error. */
    RUN_ENDING_CRASH,        /* It exited unexpectedly, or with a reason that this version does not know. */
    RUN_ENDING_HANG,         /* It made no progress within the hang timeout, and was killed. */
    RUN_ENDING_UNKILLABLE,   /* It did not exit after SIGKILL. */
    RUN_ENDING_BOARD_LOST,   /* The board stopped responding. */
    RUN_ENDING_LINK_OUTAGE,  /* Several boards stopped responding at the same time. */
    RUN_ENDING_REJECTED,     /* The workload rejected its configuration, or could not be executed. */
    RUN_ENDING_LOAD_TIMEOUT, /* It did not finish its first iteration within the load timeout. */
    RUN_ENDING_SILENCE,      /* In an imported log: the server restarted a program that had stopped logging. */
    RUN_ENDING_UNKNOWN,      /* The end was not observed. It is a DUE cause only in imported logs. */
};

/* The names of the DUE causes, in the order of enum run_ending and terminated by nullptr. */
extern const char *const *const due_cause_names;

/* Returns nullptr, which is stored as SQL NULL, for RUN_ENDING_NONE. */
const char *run_ending_get_name(enum run_ending ending);
/* Returns RUN_ENDING_NONE if `name` is nullptr, and RUN_ENDING_UNKNOWN if it is not recognized. */
enum run_ending run_ending_parse(const char *name);

/* The actions that can recover a failed board, from the least to the most disruptive: the columns `duts.rung` and
 * `events.cured_by`. */
enum recovery_level : uint8_t {
    RECOVERY_LEVEL_NONE,        /* No action was taken. */
    RECOVERY_LEVEL_RESTART,     /* Restart the workload. */
    RECOVERY_LEVEL_REBOOT,      /* Reboot the operating system. */
    RECOVERY_LEVEL_POWER_CYCLE, /* Switch the outlet off and on. */
};

const char *recovery_level_get_name(enum recovery_level level);
/* Returns RECOVERY_LEVEL_NONE if `name` is nullptr or is not recognized. */
enum recovery_level recovery_level_parse(const char *name);
