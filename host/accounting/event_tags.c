#include "host/accounting/event_tags.h"

#include "common/base/memory.h"
#include "common/base/string_pool.h"
#include "host/store/event_tags.h"

#include <math.h>

/* The state of one update. Events arrive in time order, and are buffered and processed one slice at a time. */
struct tag_update {
    struct db *db;
    const struct board_fluence_list *boards;
    int64_t from_us;
    int64_t first_changed_event_id; /* The lowest id whose existing tag was replaced, or INT64_MAX. */

    int64_t slice_us;             /* The start of the current slice. */
    struct event_summary *events; /* Of the current slice. */
    size_t event_count;
    struct string_pool strings; /* Owns the strings of `events`, so equal strings have equal addresses. */
};

/* Returns true if the beam decides whether the event is excluded. A run with an unknown end counts in the alternative
 * DUE rate, so it must be tested against the beam like an event that counts. */
static bool depends_on_beam(const struct event_summary *event)
{
    enum exclusion_reason reason = exclusion_reason_parse(event->exclusion_name);
    return reason == EXCLUSION_REASON_NONE || reason == EXCLUSION_REASON_UNKNOWN_END;
}

/* Sets the final exclusion reason of `event`, and stores its tag. `board` is nullptr if the event's run is missing. */
static void tag_event(struct tag_update *update, const struct board_fluence_entry *board, struct event_summary *event)
{
    double flux = board ? board_fluence_get_flux(&board->fluence, event->time_us) : NAN;
    if (depends_on_beam(event)) {
        enum exclusion_reason reason = EXCLUSION_REASON_UNKNOWN_BEAM;
        if (board)
            reason = board_fluence_get_exclusion_reason(&board->fluence, event->time_us, flux);
        if (reason != EXCLUSION_REASON_NONE)
            event->exclusion_name = string_pool_intern(&update->strings, exclusion_reason_get_name(reason));
    }
    /* Earlier events of the first slice are needed for its counts, but their stored tags are still valid. */
    if (event->time_us < update->from_us)
        return;

    double fluence = NAN;
    if (board && !isnan(flux)) {
        struct fluence_totals totals = board_fluence_get_totals_until(&board->fluence, event->time_us);
        fluence = totals.fluence - board->fluence_before_first_run;
    }
    if (event_tags_save_tag(update->db, event, fluence, flux))
        update->first_changed_event_id = MIN(update->first_changed_event_id, event->id);
}

/* Slides a window of BURST_WINDOW_US over the counted SDCs among `events`, which belong to one run and are in time
 * order. Stores the first window that contains the most SDCs, if they are enough for a burst. */
static void save_densest_burst(struct tag_update *update, const struct event_summary *events, size_t event_count)
{
    struct sdc_burst densest = {.slice_us = update->slice_us, .run_id = events[0].run_id};
    int64_t *sdc_times_us = memory_allocate_zeroed(event_count, sizeof *sdc_times_us);
    int64_t sdc_count = 0, window_start_index = 0;
    for (const struct event_summary *event = events; event < events + event_count; event++) {
        bool is_excluded = *event->exclusion_name != '\0';
        if (is_excluded || !event_class_is_sdc(event_class_parse(event->class_name)))
            continue;
        sdc_times_us[sdc_count++] = event->time_us;
        while (sdc_times_us[window_start_index] < event->time_us - BURST_WINDOW_US)
            window_start_index++;
        if (sdc_count - window_start_index > densest.event_count) {
            densest.event_count = sdc_count - window_start_index;
            densest.first_us = sdc_times_us[window_start_index];
            densest.last_us = event->time_us;
        }
    }
    if (densest.event_count >= MIN_BURST_EVENT_COUNT)
        event_tags_add_burst(update->db, &densest);
    free(sdc_times_us);
}

/* The strings are interned, so comparing their addresses is sufficient. */
static bool is_same_category(const struct event_summary *a, const struct event_summary *b)
{
    return a->class_name == b->class_name && a->cause == b->cause && a->exclusion_name == b->exclusion_name;
}

/* Stores a count for each combination of class, cause and exclusion reason among `events`, which belong to one run.
 * Each pass counts one combination and removes its events, so the array is overwritten. */
static void save_event_counts(struct tag_update *update, struct event_summary *events, size_t event_count)
{
    while (event_count > 0) {
        struct event_summary first = events[0];
        size_t remaining_count = 0;
        for (size_t i = 1; i < event_count; i++)
            if (!is_same_category(&events[i], &first))
                events[remaining_count++] = events[i];
        event_tags_add_count(update->db, update->slice_us, &first, (int64_t)(event_count - remaining_count));
        event_count = remaining_count;
    }
}

static int compare_by_run_and_time(const void *left, const void *right)
{
    const struct event_summary *a = left, *b = right;
    return a->run_id != b->run_id ? COMPARE(a->run_id, b->run_id) : COMPARE(a->time_us, b->time_us);
}

/* Stores the tags, bursts and counts of the buffered events, run by run, and empties the buffer. */
static void flush_slice(struct tag_update *update)
{
    struct event_summary *events = update->events;
    if (update->event_count == 0)
        return;
    qsort(events, update->event_count, sizeof *events, compare_by_run_and_time);
    for (size_t first = 0, end = 0; first < update->event_count; first = end) {
        int64_t run_id = events[first].run_id;
        const struct board_fluence_entry *board =
            board_fluence_list_find(update->boards, event_tags_get_board_id(update->db, run_id));
        for (; end < update->event_count && events[end].run_id == run_id; end++)
            tag_event(update, board, &events[end]);
        save_densest_burst(update, events + first, end - first);
        save_event_counts(update, events + first, end - first);
    }
    update->event_count = 0;
}

static void buffer_event(void *context, const struct event_summary *event)
{
    struct tag_update *update = context;
    if (event->time_us >= update->slice_us + SLICE_US) {
        flush_slice(update);
        update->slice_us = event->time_us / SLICE_US * SLICE_US;
    }
    struct event_summary copy = *event;
    copy.class_name = string_pool_intern(&update->strings, event->class_name);
    copy.cause = string_pool_intern(&update->strings, event->cause);
    copy.exclusion_name = string_pool_intern(&update->strings, event->exclusion_name);
    *APPEND(update->events, update->event_count) = copy;
}

void event_tags_update(struct db *db, const struct board_fluence_list *boards, int64_t from_us)
{
    struct tag_update update = {
        .db = db,
        .boards = boards,
        .from_us = from_us,
        .first_changed_event_id = INT64_MAX,
        .slice_us = from_us / SLICE_US * SLICE_US,
    };
    /* Deleting an event marks everything as stale, so only a full update can find tags without an event. */
    if (from_us == 0)
        event_tags_delete_orphans(db);
    event_tags_delete_slices(db, update.slice_us);
    event_tags_scan_events(db, update.slice_us, buffer_event, &update);
    flush_slice(&update);
    if (update.first_changed_event_id != INT64_MAX)
        event_tags_record_change(db, update.first_changed_event_id);
    free(update.events);
    string_pool_close(&update.strings);
}
