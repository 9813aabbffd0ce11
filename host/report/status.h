/* The status of a campaign: the beam, the boards, their rates and the daemon's alerts. `beamrig status`, the status
 * page, /metrics, push destinations, the alert rules and the demo all read this struct. docs/live.md lists the fields
 * of its JSON form.
 *
 * A status owns everything that it points to, and does not refer to the database. A number that is unknown is NaN. */
#pragma once

#include "host/report/status_rates.h"
#include "host/store/daemon_status.h"

enum beam_state : uint8_t { BEAM_STATE_UNKNOWN, BEAM_STATE_OFF, BEAM_STATE_ON };

struct beam_status {
    enum beam_state state;
    double counts_per_s;     /* The rate of the beam monitor. */
    double flux;             /* At the facility's reference point, in n/cm2/s. */
    bool is_nominal;         /* An operator entered the flux, and there is no measurement. */
    bool is_stale;           /* The count log has no recent reading. */
    int64_t last_reading_us; /* 0 if it has no reading at all. */
};

struct board_status {
    struct board_activity activity;
    bool has_position; /* The factors that convert the beam's flux to the board's are known for the current time. */

    /* Totals over all of the board's workloads. */
    int64_t event_counts[RATE_CLASS_COUNT]; /* Indexed by enum event_class. The SDC count includes critical SDCs. */
    int64_t excluded_event_count;           /* SDCs and DUEs that are excluded from the rates. */
    double fluence;                         /* During checked iterations, in n/cm2. */
    double hours_to_target;                 /* The beam time until every workload reaches the target. */

    /* For the workload that the board ran last. */
    struct estimate sdc_fit;
    double duty_cycle;
    bool is_nominal; /* Some of its fluence comes from a flux that an operator entered. */
};

struct campaign_status {
    struct campaign_identity campaign;
    int64_t time_us; /* When it was read. */
    bool is_daemon_running;
    struct beam_status beam;
    struct board_status *boards; /* Sorted by name. */
    size_t board_count;
    struct status_rates rates;
    struct daemon_status daemon; /* Empty unless `has_daemon_status`. */
    bool has_daemon_status;
};

/* Reads the status in a transaction of its own. After success, the caller must call status_free. */
[[nodiscard]] bool status_load(struct campaign_status *status, struct db *db, struct error *err);
/* The same, with a connection of its own. */
[[nodiscard]] bool status_load_file(struct campaign_status *status, const char *database_path, struct error *err);

/* Reads the rest of the status in the caller's transaction, and copies `rates` into it. The time to compute the rates
 * grows with the campaign, so a caller that polls can reuse them. The caller must call status_free. */
[[nodiscard]] struct campaign_status status_load_with_rates(struct db *db, const struct status_rates *rates);

/* Adds the state that a running daemon keeps in memory, and takes ownership of it. */
void status_set_daemon_status(struct campaign_status *status, struct daemon_status daemon_status);

/* Also accepts a zero-initialized status. */
void status_free(struct campaign_status *status);

/* Returns nullptr if there is no such board. */
const struct board_status *status_find_board(const struct campaign_status *status, const char *name);
/* Returns the number of active alerts, not counting those that report a reached target. */
size_t status_count_problem_alerts(const struct campaign_status *status);

/* Returns "on", "off" or "unknown". */
const char *beam_state_get_name(enum beam_state state);
/* Returns BEAM_STATE_UNKNOWN if `name` is not recognized. */
enum beam_state beam_state_parse(const char *name);
