/* The state of one board's supervisor, and the actions that it produces. supervisor.c updates the state while a run is
 * open, and recovery.c between runs. The structs are plain values, and own no memory. */
#pragma once

#include "daemon/supervision/escalation.h"
#include "daemon/supervision/run_result.h"
#include "host/store/board_types.h"

enum supervisor_phase : uint8_t {
    PHASE_AWAITING_AGENT, /* Any agent may connect within the boot timeout, before recovery begins. */
    PHASE_READY,          /* Nothing is pending: a run is open, or the next action can be taken. */
    PHASE_BACKOFF,        /* The next recovery action is delayed. */
    PHASE_SWITCHING,      /* A power action is in progress. */
    PHASE_BOOTING,        /* As PHASE_AWAITING_AGENT, but the old agent does not count, since it is about to go down. */
};

/* What earlier runs on a board have shown about a workload. */
enum workload_health : uint8_t {
    WORKLOAD_UNTRIED,
    WORKLOAD_PROVEN,        /* It has produced a correct output. */
    WORKLOAD_MISCONFIGURED, /* It cannot start, and recovery actions do not help. */
};

/* The supervisor only reads these. Its owner keeps them up to date. */
struct supervisor_settings {
    int64_t hang_timeout_us;    /* The minimum time without progress after which a workload is killed. */
    int64_t load_timeout_us;    /* The time that a workload has to finish its first iteration. */
    int64_t silence_timeout_us; /* The time without a message after which the board is presumed lost. */
    int64_t boot_timeout_us;    /* The time that an agent has to connect after a reboot or a power action. */
    int64_t outage_timeout_us;  /* The time for which a link outage postpones power actions. */
    bool can_reboot, can_power_cycle;
    bool is_idle;           /* No workload should run: the board is paused or retired, or the campaign is stopping. */
    bool is_passive;        /* Runs are tracked, but no command is sent and no power is switched. */
    bool is_wrong_workload; /* The last run is not of the workload that the schedule selects. */
    enum workload_health workload_health; /* Of the last run's workload. */
};

/* Zero-initialize it, and then set the settings and the group of fields that is restored from the database. */
struct supervisor {
    struct supervisor_settings settings;

    /* Restored from the database. */
    enum run_state run_state;
    struct progress progress; /* Of the last run. */
    struct escalation escalation;
    bool is_recovering;   /* There has been no correct output since the last counted DUE. */
    bool has_had_agent;   /* An agent has connected to this daemon or to an earlier one. */
    bool is_switched_off; /* By the operator. */

    /* The connection and the run. */
    bool is_online;       /* A heartbeat has arrived on this connection, so all earlier records have too. */
    bool is_in_outage;    /* It stopped responding at the same time as another board. */
    bool is_run_observed; /* This daemon has seen the run alive. */
    bool is_start_pending, is_stop_pending; /* That command has been sent, and has not taken effect yet. */
    enum kill_reason pending_kill_reason;   /* KILL_REASON_NONE unless a kill command has been sent. */
    bool is_unkillable;                     /* The kill command has timed out. */
    struct run_result reported_result;      /* From the run's exit report, in case no exit follows; otherwise zero. */

    /* Recovery. */
    enum supervisor_phase phase;
    bool has_unhandled_failure; /* The last run failed, and no recovery action has been selected yet. */
    bool was_run_rejected;      /* The last run ended with RUN_ENDING_REJECTED. */
    bool needs_power_cycle;     /* The GPU has fallen off the bus, or the workload has requested a power cycle. */
    enum power_action requested_power_action; /* By the operator, and not started yet. */
    enum power_action active_power_action;    /* During PHASE_SWITCHING. */
    bool is_going_down;          /* A reboot or a power cut has been started, and the old agent may still be sending. */
    bool is_power_state_known;   /* If not, an earlier daemon may have left the outlet off during a power cycle. */
    int misconfigured_run_count; /* Consecutive runs that were classified as configuration errors. */
    int64_t backoff_us;          /* The length of PHASE_BACKOFF. */
    enum recovery_level level_after_backoff;

    /* Timers. Each update adds at most half a second, so that a stall of the host or of the link does not expire them.
     * The first two advance with ticks, and the other two with heartbeats. */
    int64_t silence_us;         /* Since the agent's last message. */
    int64_t phase_elapsed_us;   /* Since the phase began. */
    int64_t stall_us;           /* Since the workload's last progress. */
    int64_t command_elapsed_us; /* Since the last stop or kill command. */
    int64_t last_tick_us, last_heartbeat_us;
};

enum supervisor_command : uint8_t {
    SUPERVISOR_COMMAND_NONE,
    SUPERVISOR_COMMAND_START, /* Start the workload that the schedule selects. */
    SUPERVISOR_COMMAND_STOP,  /* Stop the workload after its current iteration. */
    SUPERVISOR_COMMAND_KILL,
    SUPERVISOR_COMMAND_REBOOT,
};

/* What the supervisor's owner must record and do after one input, in the order of the fields. */
struct supervisor_actions {
    bool reopens_run;                 /* Withdraw the presumed end of the run. */
    bool has_recovered;               /* This is the first correct output since the last counted DUE. */
    enum recovery_level recovered_by; /* Valid if `has_recovered`. */
    bool proves_workload;             /* The workload has produced a correct output. */
    bool ends_run;
    struct run_result run_result; /* Valid if `ends_run`. */
    bool marks_misconfigured;     /* The workload's failure is a configuration error. */
    enum supervisor_command command;
    enum kill_reason kill_reason;   /* For SUPERVISOR_COMMAND_KILL. */
    enum power_action power_action; /* Report its outcome with INPUT_POWER_ACTION_DONE. */
    int64_t backoff_us;             /* If not 0, a backoff of this length has begun. */
};

static inline void supervisor_enter_phase(struct supervisor *supervisor, enum supervisor_phase phase)
{
    supervisor->phase = phase;
    supervisor->phase_elapsed_us = 0;
}

/* Returns true if a run is open or is about to start. A power action by the operator and the end of the campaign both
 * wait until this is false. */
static inline bool supervisor_has_active_run(const struct supervisor *supervisor)
{
    return supervisor->run_state == RUN_STATE_OPEN || supervisor->is_start_pending;
}
