#include "host/accounting/board_fluence.h"

#include "common/base/memory.h"
#include "host/store/fluence_queries.h"
#include "host/store/store.h"

#include <math.h>

const struct fluence_segment *board_fluence_find_segment(const struct board_fluence *board, int64_t time_us)
{
    size_t low = 0, high = board->segment_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (board->segments[middle].from_us <= time_us)
            low = middle;
        else
            high = middle;
    }
    return &board->segments[low];
}

/* Returns the fluence at the board per monitor count, or NaN if a factor is unknown. */
static double get_fluence_per_count(const struct board_fluence *board, const struct fluence_segment *segment)
{
    bool is_calibrated = board->beam->source.kind == READINGS_FLUX;
    return segment->attenuation * (is_calibrated ? 1 : segment->facility_factor);
}

/* Returns how much the curve's totals at `time_us` exceed `start`, with the counts converted to fluence. If
 * `fluence_per_count` is NaN, all totals are 0, so that the time is treated as unknown. */
static struct beam_totals compute_curve_increase(const struct curve *curve, struct beam_totals start, int64_t time_us,
                                                 double fluence_per_count)
{
    if (isnan(fluence_per_count) || curve->point_count == 0)
        return (struct beam_totals){};
    struct beam_totals end = curve_get_totals_at(curve, time_us);
    return (struct beam_totals){
        .fluence = (end.counts - start.counts) * fluence_per_count,
        .known_us = end.known_us - start.known_us,
        .beam_on_us = end.beam_on_us - start.beam_on_us,
    };
}

/* Returns the totals from time 0 to `time_us`, which lies within `segment` or at its end. */
static struct fluence_totals compute_cumulative_totals(const struct board_fluence *board,
                                                       const struct fluence_segment *segment, int64_t time_us)
{
    struct beam_totals monitor = compute_curve_increase(&board->beam->monitor, segment->monitor_at_start, time_us,
                                                        get_fluence_per_count(board, segment));
    struct beam_totals nominal =
        compute_curve_increase(&board->beam->nominal, segment->nominal_at_start, time_us, segment->attenuation);
    double elapsed_us = (double)(time_us - segment->from_us);

    struct fluence_totals totals = segment->totals_at_start;
    totals.fluence += monitor.fluence + nominal.fluence;
    if (segment->is_excluded) {
        totals.excluded_fluence += monitor.fluence + nominal.fluence;
        totals.excluded_us += elapsed_us;
    } else {
        totals.beam_on_us += monitor.beam_on_us + nominal.beam_on_us;
        totals.nominal_us += nominal.known_us;
        totals.unknown_us += elapsed_us - monitor.known_us - nominal.known_us;
    }
    return totals;
}

/* Computes the cumulative values at the start of each segment. */
static void accumulate_segments(struct board_fluence *board)
{
    for (size_t i = 0; i < board->segment_count; i++) {
        struct fluence_segment *segment = &board->segments[i];
        segment->monitor_at_start = curve_get_totals_at(&board->beam->monitor, segment->from_us);
        segment->nominal_at_start = curve_get_totals_at(&board->beam->nominal, segment->from_us);
        if (i > 0)
            segment->totals_at_start = compute_cumulative_totals(board, &board->segments[i - 1], segment->from_us);
    }
}

struct segment_builder {
    struct board_fluence board;
    double default_facility_factor; /* From the campaign file, or NaN. */
    bool is_reference_point;
};

/* Appends a segment that has no position yet, so its attenuation is unknown (NaN) unless it describes the reference
 * point. `context` is a struct segment_builder. */
static void append_segment(void *context, int64_t from_us)
{
    struct segment_builder *builder = context;
    *APPEND(builder->board.segments, builder->board.segment_count) = (struct fluence_segment){
        .from_us = from_us,
        .facility_factor = builder->default_facility_factor,
        .attenuation = builder->is_reference_point ? 1 : NAN,
    };
}

/* Applies a position or an exclusion to the segments that it covers. A later position overrides an earlier one. */
static void apply_rule(void *context, const struct fluence_rule *rule)
{
    struct segment_builder *builder = context;
    struct board_fluence *board = &builder->board;
    size_t first_index = board_fluence_find_segment(board, rule->span.from_us) - board->segments;
    for (size_t i = first_index; i < board->segment_count && board->segments[i].from_us < rule->span.to_us; i++) {
        struct fluence_segment *segment = &board->segments[i];
        if (rule->is_exclusion) {
            segment->is_excluded = true;
            continue;
        }
        segment->position_id = rule->position_id;
        segment->facility_factor = rule->facility_factor > 0 ? rule->facility_factor : builder->default_facility_factor;
        if (!builder->is_reference_point)
            segment->attenuation = rule->attenuation > 0 ? rule->attenuation : NAN;
    }
}

struct board_fluence board_fluence_load(struct db *db, const struct beam_history *beam, const char *board_name)
{
    struct segment_builder builder = {
        .board = {.beam = beam},
        .default_facility_factor = store_get_facility_value(db, "facility_factor"),
        .is_reference_point = !board_name,
    };
    append_segment(&builder, 0);
    fluence_queries_scan_rule_boundaries(db, board_name, append_segment, &builder);
    fluence_queries_scan_rules(db, board_name, apply_rule, &builder);
    accumulate_segments(&builder.board);
    return builder.board;
}

void board_fluence_close(struct board_fluence *board)
{
    free(board->segments);
}

void board_fluence_ignore_exclusions(struct board_fluence *board)
{
    for (size_t i = 0; i < board->segment_count; i++)
        board->segments[i].is_excluded = false;
    accumulate_segments(board);
}

struct fluence_totals board_fluence_get_totals_until(const struct board_fluence *board, int64_t time_us)
{
    return compute_cumulative_totals(board, board_fluence_find_segment(board, time_us), time_us);
}

struct fluence_totals fluence_totals_subtract(struct fluence_totals later, struct fluence_totals earlier)
{
    return (struct fluence_totals){
        .fluence = later.fluence - earlier.fluence,
        .excluded_fluence = later.excluded_fluence - earlier.excluded_fluence,
        .beam_on_us = later.beam_on_us - earlier.beam_on_us,
        .nominal_us = later.nominal_us - earlier.nominal_us,
        .unknown_us = later.unknown_us - earlier.unknown_us,
        .excluded_us = later.excluded_us - earlier.excluded_us,
    };
}

struct fluence_totals board_fluence_get_totals_between(const struct board_fluence *board, int64_t from_us,
                                                       int64_t to_us)
{
    if (from_us >= to_us)
        return (struct fluence_totals){};
    return fluence_totals_subtract(board_fluence_get_totals_until(board, to_us),
                                   board_fluence_get_totals_until(board, from_us));
}

double board_fluence_get_flux(const struct board_fluence *board, int64_t time_us)
{
    const struct fluence_segment *segment = board_fluence_find_segment(board, time_us - 1);
    double counts_per_s = curve_get_rate_at(&board->beam->monitor, time_us);
    if (isnan(counts_per_s))
        return curve_get_rate_at(&board->beam->nominal, time_us) * segment->attenuation;
    return counts_per_s * get_fluence_per_count(board, segment);
}

enum exclusion_reason board_fluence_get_exclusion_reason(const struct board_fluence *board, int64_t time_us,
                                                         double flux)
{
    if (board_fluence_find_segment(board, time_us)->is_excluded)
        return EXCLUSION_REASON_OPERATOR;
    if (isnan(flux))
        return EXCLUSION_REASON_UNKNOWN_BEAM;
    if (flux > 0)
        return EXCLUSION_REASON_NONE;

    int64_t from_us = time_us - BEAM_OFF_WINDOW_BEFORE_S * SECOND_US;
    int64_t to_us = time_us + BEAM_OFF_WINDOW_AFTER_S * SECOND_US;
    struct beam_totals monitor = curve_get_totals_between(&board->beam->monitor, from_us, to_us);
    struct beam_totals nominal = curve_get_totals_between(&board->beam->nominal, from_us, to_us);
    if (monitor.beam_on_us + nominal.beam_on_us > 0)
        return EXCLUSION_REASON_NONE;
    bool has_gap = monitor.known_us + nominal.known_us < (double)(to_us - from_us);
    return has_gap ? EXCLUSION_REASON_UNKNOWN_BEAM : EXCLUSION_REASON_BEAM_OFF;
}

struct list_builder {
    struct db *db;
    const struct beam_history *beam;
    struct board_fluence_list list;
};

static void append_board(void *context, const struct board_start *board)
{
    struct list_builder *builder = context;
    struct board_fluence fluence = board_fluence_load(builder->db, builder->beam, board->board_name);
    *APPEND(builder->list.items, builder->list.count) = (struct board_fluence_entry){
        .board_id = board->board_id,
        .fluence = fluence,
        .fluence_before_first_run = board_fluence_get_totals_until(&fluence, board->first_run_us).fluence,
    };
}

struct board_fluence_list board_fluence_list_load(struct db *db, const struct beam_history *beam)
{
    struct list_builder builder = {.db = db, .beam = beam};
    fluence_queries_scan_boards(db, append_board, &builder);
    return builder.list;
}

static int compare_id_with_entry(const void *board_id, const void *entry)
{
    return COMPARE(*(const int64_t *)board_id, ((const struct board_fluence_entry *)entry)->board_id);
}

const struct board_fluence_entry *board_fluence_list_find(const struct board_fluence_list *list, int64_t board_id)
{
    if (list->count == 0)
        return nullptr;
    return bsearch(&board_id, list->items, list->count, sizeof *list->items, compare_id_with_entry);
}

void board_fluence_list_close(struct board_fluence_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        board_fluence_close(&list->items[i].fluence);
    free(list->items);
}
