/* Draws the flux over time, with the events below it. Coordinates and lengths are in pixels. */
#include "common/base/memory.h"
#include "common/format/plot.h"
#include "host/report/figures.h"
#include "host/store/report_queries.h"
#include "host/store/store.h"

static constexpr int AXIS_LEFT = 58;
static constexpr int AXIS_RIGHT = PLOT_WIDTH - 28;
static constexpr int FLUX_TOP = 8;
static constexpr int FLUX_BOTTOM = 148;
static constexpr int EVENT_ROW_HEIGHT = 14;
static constexpr int BIN_COUNT = 180;
static constexpr double BIN_WIDTH = (double)(AXIS_RIGHT - AXIS_LEFT) / BIN_COUNT;
static constexpr double MIN_LABELLED_GAP_WIDTH = 56;
/* Readings are loaded from this long before the span, so that the curve is known at its start. */
static constexpr int64_t READING_MARGIN_US = 10 * MINUTE_US;

struct binned_flux {
    double values[BIN_COUNT]; /* The mean of each bin in n/cm2/s, or NaN if it is unknown. */
    bool is_count_rate;       /* The values are monitor counts per second, because there is no facility factor. */
    bool is_nominal;
};

static struct time_span get_bin_span(struct time_span span, int bin)
{
    int64_t duration_us = span.to_us - span.from_us;
    return (struct time_span){span.from_us + duration_us * bin / BIN_COUNT,
                              span.from_us + duration_us * (bin + 1) / BIN_COUNT};
}

/* Returns the mean monitor counts per second over the known part of `span`, or NaN if there is none. */
static double compute_mean_count_rate(const struct curve *monitor, struct time_span span)
{
    struct beam_totals totals = curve_get_totals_between(monitor, span.from_us, span.to_us);
    return totals.known_us > 0 ? 1e6 * totals.counts / totals.known_us : NAN;
}

/* Returns the mean flux in n/cm2/s over the known part of `span`, or NaN if there is none. */
static double compute_mean_flux(const struct board_fluence *fluence, struct time_span span)
{
    struct fluence_totals totals = board_fluence_get_totals_between(fluence, span.from_us, span.to_us);
    double known_us = (double)(span.to_us - span.from_us) - totals.unknown_us;
    return known_us > 0 ? 1e6 * totals.fluence / known_us : NAN;
}

static struct binned_flux load_flux(struct db *db, struct time_span span)
{
    struct beam_history beam = {.since_us = span.from_us - READING_MARGIN_US};
    beam_history_load(&beam, db, 0);
    struct board_fluence reference_point = board_fluence_load(db, &beam, nullptr);
    board_fluence_ignore_exclusions(&reference_point);

    struct fluence_totals totals = board_fluence_get_totals_between(&reference_point, span.from_us, span.to_us);
    bool is_flux_unknown = totals.unknown_us >= (double)(span.to_us - span.from_us);
    struct binned_flux flux = {
        .is_count_rate = is_flux_unknown && beam.monitor.point_count > 0,
        .is_nominal = totals.nominal_us > 0,
    };
    for (int bin = 0; bin < BIN_COUNT; bin++) {
        struct time_span bin_span = get_bin_span(span, bin);
        flux.values[bin] = flux.is_count_rate ? compute_mean_count_rate(&beam.monitor, bin_span)
                                              : compute_mean_flux(&reference_point, bin_span);
    }
    board_fluence_close(&reference_point);
    beam_history_close(&beam);
    return flux;
}

/* Shades the bins from `first_bin` up to but not including `end_bin`. */
static void draw_unknown_bins(FILE *out, int first_bin, int end_bin)
{
    double width = (end_bin - first_bin) * BIN_WIDTH;
    plot_draw_box(out, AXIS_LEFT + first_bin * BIN_WIDTH, FLUX_TOP, width, FLUX_BOTTOM - FLUX_TOP, "#8a8a8a", 0.2);
    if (width > MIN_LABELLED_GAP_WIDTH)
        plot_draw_text(out, AXIS_LEFT + (first_bin + end_bin) * BIN_WIDTH / 2, (FLUX_BOTTOM + FLUX_TOP) / 2.0,
                       PLOT_CENTRED PLOT_FAINT, 10, "unknown");
}

/* Draws the bins from `first_bin` up to but not including `end_bin` as a step line. */
static void draw_known_bins(FILE *out, const struct axis *y_axis, const double *values, int first_bin, int end_bin)
{
    fprintf(out, "<path fill=\"none\" stroke=\"currentColor\" stroke-width=\"1.3\" d=\"M%.1f %.1f",
            AXIS_LEFT + first_bin * BIN_WIDTH, axis_map_to_pixel(y_axis, values[first_bin]));
    for (int bin = first_bin; bin < end_bin; bin++)
        fprintf(out, "V%.1fH%.1f", axis_map_to_pixel(y_axis, values[bin]), AXIS_LEFT + (bin + 1) * BIN_WIDTH);
    fputs("\"/>\n", out);
}

static void draw_flux(FILE *out, const struct axis *y_axis, const struct binned_flux *flux)
{
    for (int first_bin = 0, end_bin = 0; first_bin < BIN_COUNT; first_bin = end_bin) {
        bool is_known = !isnan(flux->values[first_bin]);
        while (end_bin < BIN_COUNT && !isnan(flux->values[end_bin]) == is_known)
            end_bin++;
        if (is_known)
            draw_known_bins(out, y_axis, flux->values, first_bin, end_bin);
        else
            draw_unknown_bins(out, first_bin, end_bin);
    }
}

struct event_histogram {
    struct time_span span;
    double counts[RATE_CLASS_COUNT][BIN_COUNT];
    double max_counts[RATE_CLASS_COUNT];
};

static void count_event(void *context, int64_t time_us, enum event_class event_class)
{
    struct event_histogram *histogram = context;
    if (event_class >= RATE_CLASS_COUNT)
        return;
    struct time_span span = histogram->span;
    int64_t bin = (time_us - span.from_us) * BIN_COUNT / (span.to_us - span.from_us);
    double count = ++histogram->counts[event_class][bin];
    histogram->max_counts[event_class] = fmax(histogram->max_counts[event_class], count);
}

/* Draws a row for each class, with a mark in each bin that has events. A mark's opacity grows with their number. */
static void draw_events(FILE *out, struct db *db, struct time_span span, double top)
{
    static const char *const row_titles[RATE_CLASS_COUNT] = {
        [EVENT_CLASS_SDC] = "SDC",
        [EVENT_CLASS_CRITICAL_SDC] = "critical",
        [EVENT_CLASS_DUE] = "DUE",
    };
    struct event_histogram histogram = {.span = span};
    report_queries_scan_event_times(db, span, count_event, &histogram);
    for (size_t row = 0; row < RATE_CLASS_COUNT; row++) {
        double y = top + (double)row * EVENT_ROW_HEIGHT;
        plot_draw_text(out, AXIS_LEFT - 5, y + 10, PLOT_RIGHT " font-size=\"11\"", 10, row_titles[row]);
        for (int bin = 0; bin < BIN_COUNT; bin++) {
            if (histogram.counts[row][bin] == 0)
                continue;
            double opacity = 0.35 + 0.65 * histogram.counts[row][bin] / histogram.max_counts[row];
            plot_draw_box(out, AXIS_LEFT + bin * BIN_WIDTH, y + 1, 0.8 * BIN_WIDTH, EVENT_ROW_HEIGHT - 3,
                          plot_get_colour(row), opacity);
        }
    }
}

static struct axis create_flux_axis(const struct binned_flux *flux)
{
    double max_value = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++)
        max_value = fmax(max_value, flux->values[bin]);
    struct axis axis = flux->is_count_rate ? axis_create_linear(max_value, "monitor", "counts/s")
                                           : axis_create_linear(max_value, "flux", "n/cm²/s");
    axis.from_px = FLUX_BOTTOM;
    axis.to_px = FLUX_TOP;
    return axis;
}

void figure_write_timeline(FILE *out, struct db *db, struct time_span span)
{
    span.to_us = MAX(span.to_us, span.from_us + SECOND_US);
    struct binned_flux flux = load_flux(db, span);
    struct axis flux_axis = create_flux_axis(&flux);
    struct axis time_axis = axis_create_time((double)span.from_us / 1e6, (double)span.to_us / 1e6);
    time_axis.from_px = AXIS_LEFT;
    time_axis.to_px = AXIS_RIGHT;

    double bottom = FLUX_BOTTOM + 10 + RATE_CLASS_COUNT * EVENT_ROW_HEIGHT;
    plot_begin(out, bottom + 40, "Flux over time, with the events",
               figure_get_warning(store_is_simulated(db), flux.is_nominal));
    /* The axes are drawn separately, because the time axis also spans the event rows. */
    plot_draw_axes(out, &time_axis, &(struct axis){.from_px = bottom, .to_px = FLUX_TOP});
    plot_draw_axes(out, &(struct axis){.from_px = AXIS_LEFT, .to_px = AXIS_RIGHT}, &flux_axis);
    draw_flux(out, &flux_axis, &flux);
    draw_events(out, db, span, FLUX_BOTTOM + 8);
    plot_end(out);
}
