/* Board states, power actions and schedule positions, with the spellings that the database, the JSON output and the
 * command line use. The functions are thread-safe, and the names that they return are static strings. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The size of a buffer for a board name or a workload name, including the terminator. */
constexpr size_t NAME_SIZE = 64;

/* What a board is doing: the column `duts.state`. */
enum board_state : uint8_t {
    BOARD_STATE_UNKNOWN,       /* Not determined yet, or any other text in a database that was edited with SQL. */
    BOARD_STATE_RUNNING,       /* The workload has finished at least one iteration. */
    BOARD_STATE_LOADING,       /* The workload has started, and has not finished an iteration. */
    BOARD_STATE_RESTARTING,    /* The agent is connected, and the next run is about to start. */
    BOARD_STATE_SWITCHING,     /* A power action is in progress. */
    BOARD_STATE_BOOTING,       /* The daemon waits for a new agent after a reboot or a power cycle. */
    BOARD_STATE_SILENT,        /* The agent is not responding, and its run is still open. */
    BOARD_STATE_LOST,          /* The agent is not responding, and its run is presumed to have ended. */
    BOARD_STATE_ABSENT,        /* The agent is not responding, and there is no run. */
    BOARD_STATE_UNKILLABLE,    /* The workload did not exit after SIGKILL. */
    BOARD_STATE_BACKOFF,       /* Every recovery action has failed, and the daemon waits before it retries. */
    BOARD_STATE_MISCONFIGURED, /* The workload cannot start because of a configuration error. */
    BOARD_STATE_PAUSED,        /* The operator paused the board, or the campaign is stopping. */
    BOARD_STATE_OFF,           /* The operator switched the outlet off. */
    BOARD_STATE_RETIRED,       /* The campaign file no longer lists the board. */
    BOARD_STATE_CONNECTED,     /* The agent is connected to a daemon that runs with --hold. */

    /* These two are never stored. Status queries report them when no daemon is running. */
    BOARD_STATE_UNSUPERVISED, /* A workload may still be running. */
    BOARD_STATE_STOPPED,      /* No workload is running. */
};

const char *board_state_get_name(enum board_state state);
/* Returns BOARD_STATE_UNKNOWN if `name` is nullptr or is not recognized. */
enum board_state board_state_parse(const char *name);

enum power_action : uint8_t { POWER_ACTION_NONE, POWER_ACTION_ON, POWER_ACTION_OFF, POWER_ACTION_CYCLE };

/* Returns nullptr for POWER_ACTION_NONE. */
const char *power_action_get_name(enum power_action action);
/* Returns POWER_ACTION_NONE if `name` is nullptr or is not recognized. */
enum power_action power_action_parse(const char *name);

/* Returns true if the action switches the outlet off, permanently or as part of a cycle. */
static inline bool power_action_is_interrupting(enum power_action action)
{
    return action == POWER_ACTION_OFF || action == POWER_ACTION_CYCLE;
}

/* The quantity that limits a workload's time slice on a board: the column `duts.turn_measure`. */
enum slice_metric : uint8_t {
    SLICE_METRIC_NONE,    /* The time slice is unlimited. */
    SLICE_METRIC_TIME,    /* Seconds of UTC. */
    SLICE_METRIC_FLUENCE, /* The workload's cumulative fluence on the board, in n/cm2. */
    SLICE_METRIC_EVENTS,  /* The workload's cumulative event count on the board. */
};

/* Returns nullptr, which is stored as SQL NULL, for SLICE_METRIC_NONE. */
const char *slice_metric_get_name(enum slice_metric metric);
/* Returns SLICE_METRIC_NONE if `name` is nullptr or is not recognized. */
enum slice_metric slice_metric_parse(const char *name);

/* The position in a board's schedule, from which it resumes after a reload or a daemon restart. */
struct schedule_cursor {
    char workload[NAME_SIZE]; /* The workload that has the current time slice, or an empty string. */
    enum slice_metric metric;
    double slice_start; /* The value of `metric` when the time slice began, or NaN if it is not known yet. */
};
