/* Reads what the fluence at a board depends on, apart from the monitor readings: nominal flux marks, positions and
 * exclusions. Every function runs in the caller's transaction. A row is valid only during its callback. */
#pragma once

#include "common/base/clock.h"
#include "host/store/db.h"

/* Calls `on_span`, in time order, for each span whose flux an operator entered with `beamrig beam`. `flux` is in
 * n/cm2/s at the facility's reference point, and is 0 if the beam was marked as off. */
void fluence_queries_scan_nominal_spans(struct db *db,
                                        void (*on_span)(void *context, struct time_span span, double flux),
                                        void *context);

/* A position or an exclusion that applies to a board during `span`. */
struct fluence_rule {
    struct time_span span;
    bool is_exclusion;
    /* The remaining fields are set for a position only. A factor that is not given is 0. */
    int64_t position_id;
    double facility_factor, attenuation;
};

/* Calls `on_boundary`, in ascending order, for each distinct time after 0 at which a rule of the board starts or ends.
 * If `board_name` is nullptr, the rules are the exclusions of all boards and the positions with a facility factor. */
void fluence_queries_scan_rule_boundaries(struct db *db, const char *board_name,
                                          void (*on_boundary)(void *context, int64_t time_us), void *context);
/* Calls `on_rule` for each of the same rules. Positions are in the order in which they were entered. */
void fluence_queries_scan_rules(struct db *db, const char *board_name,
                                void (*on_rule)(void *context, const struct fluence_rule *rule), void *context);

struct board_start {
    int64_t board_id;
    const char *board_name;
    int64_t first_run_us; /* 0 if the board has no run. */
};

/* Calls `on_board` for each board, in ascending order of id. The callback may run other queries. */
void fluence_queries_scan_boards(struct db *db, void (*on_board)(void *context, const struct board_start *board),
                                 void *context);
