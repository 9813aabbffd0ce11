/* Draws FIT rates with their confidence intervals on a logarithmic axis. Coordinates and lengths are in pixels. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/format/plot.h"
#include "host/analysis/compare.h"
#include "host/report/figures.h"
#include "host/report/results.h"

#include <assert.h>

static constexpr int ROW_HEIGHT = 14;
static constexpr int CLASS_GAP = 6;
static constexpr int HEADING_HEIGHT = 26;
static constexpr int AXIS_LEFT = 84;
static constexpr int AXIS_RIGHT = PLOT_WIDTH - 74;
static constexpr int UPPER_LIMIT_ARROW_LENGTH = 26;

#define INTERVAL_STYLE " stroke-width=\"1.5\""
#define VALUE_STYLE " font-size=\"11\""

static const char *const class_titles[RATE_CLASS_COUNT] = {
    [EVENT_CLASS_SDC] = "SDC",
    [EVENT_CLASS_CRITICAL_SDC] = "Critical SDC",
    [EVENT_CLASS_DUE] = "DUE",
};

/* One workload, or a baseline and its hardened workload. */
struct panel {
    const struct rate_row *rows[2]; /* For each workload: its rows, indexed by enum event_class. */
    size_t workload_count;
};

struct panel_list {
    struct panel *items;
    size_t count;
};

/* Returns a panel for each pair, and then one for each workload that is in no pair. The caller frees `items`. */
static struct panel_list create_panels(const struct rate_table *table)
{
    struct panel_list panels = {};
    struct rate_pairs pairs = compare_find_pairs(table, nullptr);
    bool *is_paired = memory_allocate_zeroed(table->row_count, sizeof *is_paired);
    for (size_t i = 0; i < pairs.count; i++) {
        struct rate_pair pair = pairs.items[i];
        if (pair.baseline->event_class != EVENT_CLASS_SDC)
            continue;
        is_paired[pair.baseline - table->rows] = true;
        is_paired[pair.hardened - table->rows] = true;
        *APPEND(panels.items, panels.count) = (struct panel){{pair.baseline, pair.hardened}, 2};
    }
    for (size_t i = 0; i < table->row_count; i += RATE_CLASS_COUNT)
        if (!is_paired[i])
            *APPEND(panels.items, panels.count) = (struct panel){{&table->rows[i]}, 1};
    free(is_paired);
    free(pairs.items);
    return panels;
}

static void draw_interval_cap(FILE *out, double x, double y, const char *colour)
{
    plot_draw_line(out, x, y - 3.5, x, y + 3.5, colour, INTERVAL_STYLE);
}

/* Draws a marker with an error bar, or an arrow from the upper limit if there are no events, and writes the value in
 * the right margin. The marker of a hardened workload is not filled. */
static void draw_rate(FILE *out, const struct axis *x_axis, double y, const struct rate_row *row, bool is_hardened)
{
    if (!rate_is_available(&row->rate)) {
        plot_draw_text(out, PLOT_WIDTH - 2, y + 4, PLOT_RIGHT PLOT_FAINT VALUE_STYLE, 12, "no rate");
        return;
    }
    const char *colour = plot_get_colour(row->event_class);
    struct estimate fit = row->rate.fit;
    bool has_events = fit.value > 0;
    double right = axis_map_to_pixel(x_axis, fit.high);
    double left =
        has_events ? axis_map_to_pixel(x_axis, fit.low) : fmax(right - UPPER_LIMIT_ARROW_LENGTH, x_axis->from_px);
    plot_draw_line(out, left, y, right, y, colour, INTERVAL_STYLE);
    draw_interval_cap(out, right, y, colour);

    char value_text[40];
    if (has_events) {
        enum plot_shape shape = is_hardened ? PLOT_SQUARE : PLOT_DOT;
        draw_interval_cap(out, left, y, colour);
        plot_draw_marker(out, axis_map_to_pixel(x_axis, fit.value), y, shape, colour, !is_hardened);
        snprintf(value_text, sizeof value_text, "%s", text_format_number(fit.value).text);
    } else {
        plot_draw_marker(out, left, y, PLOT_ARROW, colour, !is_hardened);
        snprintf(value_text, sizeof value_text, "< %s", text_format_number(fit.high).text);
    }
    plot_draw_text(out, PLOT_WIDTH - 2, y + 4, PLOT_RIGHT VALUE_STYLE, 14, value_text);
}

static double get_class_height(const struct panel *panel)
{
    return ROW_HEIGHT * (double)panel->workload_count + CLASS_GAP;
}

static double get_panel_height(const struct panel *panel)
{
    return HEADING_HEIGHT + RATE_CLASS_COUNT * get_class_height(panel);
}

/* Draws a rule, and below it the name and the marker of each workload. */
static void draw_panel_heading(FILE *out, double top, const struct panel *panel, const json_t *label_keys)
{
    plot_draw_line(out, 0, top + 2, PLOT_WIDTH, top + 2, "currentColor", " opacity=\".25\"");
    for (size_t i = 0; i < panel->workload_count; i++) {
        bool is_hardened = i == 1;
        json_auto_t *labels = rate_row_select_labels(panel->rows[i], label_keys);
        json_object_del(labels, "class");
        double left = (double)i * PLOT_WIDTH / 2;
        int max_characters = panel->workload_count == 2 ? 28 : 60;
        plot_draw_marker(out, left + 6, top + 14, is_hardened ? PLOT_SQUARE : PLOT_DOT, "#8a8a8a", !is_hardened);
        plot_draw_text(out, left + 15, top + 18, PLOT_BOLD, max_characters, results_format_name(labels).text);
    }
}

static void draw_panel_rates(FILE *out, const struct axis *x_axis, double top, const struct panel *panel)
{
    for (size_t class_index = 0; class_index < RATE_CLASS_COUNT; class_index++) {
        double class_top = top + HEADING_HEIGHT + (double)class_index * get_class_height(panel);
        double class_middle = class_top + ROW_HEIGHT * (double)panel->workload_count / 2;
        plot_draw_text(out, AXIS_LEFT - 8, class_middle + 4, PLOT_RIGHT, 14, class_titles[class_index]);
        for (size_t i = 0; i < panel->workload_count; i++)
            draw_rate(out, x_axis, class_top + ROW_HEIGHT * ((double)i + 0.5), &panel->rows[i][class_index], i == 1);
    }
}

/* Returns an axis that contains every interval. An interval that starts at 0 is given a third of its upper limit. */
static struct axis create_fit_axis(const struct rate_table *table, const char *title)
{
    double min_fit = INFINITY, max_fit = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        struct estimate fit = table->rows[i].rate.fit;
        if (isfinite(fit.high)) {
            min_fit = fmin(min_fit, fit.low > 0 ? fit.low : fit.high / 3);
            max_fit = fmax(max_fit, fit.high);
        }
    }
    struct axis axis = axis_create_log(min_fit, max_fit, title, nullptr);
    axis.from_px = AXIS_LEFT;
    axis.to_px = AXIS_RIGHT;
    return axis;
}

void figure_write_rates(FILE *out, const struct rate_table *table)
{
    assert(table->row_count % RATE_CLASS_COUNT == 0);
    struct panel_list panels = create_panels(table);
    double height = 0;
    for (size_t i = 0; i < panels.count; i++)
        height += get_panel_height(&panels.items[i]);
    bool is_nominal = false;
    for (size_t i = 0; i < table->row_count; i++)
        is_nominal |= table->rows[i].is_nominal;

    char title[100];
    snprintf(title, sizeof title, "FIT at %g n/cm²/h, with %g%% intervals", table->metadata.parameters.reference_flux,
             100 * table->metadata.parameters.confidence);
    struct axis x_axis = create_fit_axis(table, title);
    plot_begin(out, height + 40, title, figure_get_warning(table->metadata.is_simulated, is_nominal));
    plot_draw_axes(out, &x_axis, &(struct axis){.from_px = height, .to_px = HEADING_HEIGHT});
    double top = 0;
    for (size_t i = 0; i < panels.count; i++) {
        draw_panel_heading(out, top, &panels.items[i], table->label_keys);
        draw_panel_rates(out, &x_axis, top, &panels.items[i]);
        top += get_panel_height(&panels.items[i]);
    }
    plot_end(out);
    free(panels.items);
}
