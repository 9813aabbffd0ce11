/* The fluence that reached a board: monitor counts x facility factor x attenuation, with the factors that applied at
 * each time. Fluence is in n/cm2 and flux in n/cm2/s. The load functions run in the caller's transaction; the others do
 * not access the database. */
#pragma once

#include "host/accounting/beam_history.h"
#include "host/store/event_types.h"

/* Totals over a time span. */
struct fluence_totals {
    double fluence;          /* All that is known to have reached the board, including `excluded_fluence`. */
    double excluded_fluence; /* The part that arrived during exclusions. */
    /* The time with the beam on, with a nominal flux, and with an unknown beam. None includes excluded time. */
    double beam_on_us, nominal_us, unknown_us;
    double excluded_us;
};

/* A period in which the position of the board and its exclusion state are constant. It ends where the next begins. */
struct fluence_segment {
    int64_t from_us;
    int64_t position_id;    /* 0 if the board has no position. */
    double facility_factor; /* In n/cm2 per monitor count at the reference point, or NaN if unknown. */
    double attenuation;     /* The flux at the board divided by that at the reference point, or NaN if unknown. */
    bool is_excluded;
    /* Cumulative values at `from_us`, so that a lookup needs only one segment. */
    struct beam_totals monitor_at_start, nominal_at_start;
    struct fluence_totals totals_at_start;
};

struct board_fluence {
    const struct beam_history *beam;  /* Borrowed. It must outlive this struct. */
    struct fluence_segment *segments; /* In time order. The first starts at time 0. */
    size_t segment_count;
};

/* Returns the fraction of the flux that remains `distance_m` behind the facility's reference point, which is
 * `reference_m` from the source, by the inverse square law. */
static inline double board_fluence_compute_attenuation(double reference_m, double distance_m)
{
    double distance_ratio = reference_m / (reference_m + distance_m);
    return distance_ratio * distance_ratio;
}

/* If `board_name` is nullptr, the result describes the facility's reference point, with the facility factor of any
 * board's position. The caller must call board_fluence_close. */
[[nodiscard]] struct board_fluence board_fluence_load(struct db *db, const struct beam_history *beam,
                                                      const char *board_name);
void board_fluence_close(struct board_fluence *board);

/* Removes the exclusions from `board`, so that later calls report the beam as it was. The database is not changed. */
void board_fluence_ignore_exclusions(struct board_fluence *board);

/* Returns the segment that contains `time_us`, or the first segment for a negative time. */
const struct fluence_segment *board_fluence_find_segment(const struct board_fluence *board, int64_t time_us);
/* Returns the totals from time 0 to `time_us`. */
struct fluence_totals board_fluence_get_totals_until(const struct board_fluence *board, int64_t time_us);
/* Returns the totals from `from_us` to `to_us`, which are all 0 unless from_us < to_us. */
struct fluence_totals board_fluence_get_totals_between(const struct board_fluence *board, int64_t from_us,
                                                       int64_t to_us);
/* Returns the totals between two times, given the cumulative totals at each. */
struct fluence_totals fluence_totals_subtract(struct fluence_totals later, struct fluence_totals earlier);
/* Returns the flux at the board immediately before `time_us`, or NaN if it is unknown. */
double board_fluence_get_flux(const struct board_fluence *board, int64_t time_us);

/* An event is attributed to the beam unless the beam was off throughout this window around it. The window allows for
 * the delay between an upset and its detection, and for small clock offsets. */
constexpr int BEAM_OFF_WINDOW_BEFORE_S = 30;
constexpr int BEAM_OFF_WINDOW_AFTER_S = 10;

/* Returns why the beam excludes an event at `time_us` from the rates: EXCLUSION_REASON_OPERATOR, _UNKNOWN_BEAM or
 * _BEAM_OFF, or _NONE if the event counts. `flux` is the result of board_fluence_get_flux for that time. */
enum exclusion_reason board_fluence_get_exclusion_reason(const struct board_fluence *board, int64_t time_us,
                                                         double flux);

struct board_fluence_entry {
    int64_t board_id;
    struct board_fluence fluence;
    double fluence_before_first_run;
};

/* The fluence of every board in the database, in ascending order of id. */
struct board_fluence_list {
    struct board_fluence_entry *items;
    size_t count;
};

/* The caller must call board_fluence_list_close. */
[[nodiscard]] struct board_fluence_list board_fluence_list_load(struct db *db, const struct beam_history *beam);
/* Returns nullptr if there is no such board. */
const struct board_fluence_entry *board_fluence_list_find(const struct board_fluence_list *list, int64_t board_id);
void board_fluence_list_close(struct board_fluence_list *list);
