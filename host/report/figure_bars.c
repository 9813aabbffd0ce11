/* Draws a chart of horizontal stacked bars. Coordinates and lengths are in pixels. */
#include "common/format/plot.h"
#include "host/report/figures.h"

static constexpr int ROW_HEIGHT = 22;
static constexpr int BAR_HEIGHT = 14;
static constexpr int LEFT_MARGIN = 104;
static constexpr int ANNOTATION_WIDTH = 90;
/* An event count axis is at least this long, so that its ticks are whole numbers. */
static constexpr double MIN_COUNT_AXIS_LENGTH = 5;

/* Draws the segment names in two columns. */
static void draw_legend(FILE *out, const struct bar_chart *chart)
{
    for (size_t i = 0; i < chart->segment_count; i++) {
        size_t line_index = i / 2, column_index = i % 2;
        double x = 4 + (double)column_index * PLOT_WIDTH / 2, y = (double)line_index * PLOT_LINE_HEIGHT;
        plot_draw_box(out, x, y + 2, 11, 11, plot_get_colour(i), 1);
        plot_draw_text(out, x + 16, y + 12, "", 34, chart->segment_names[i]);
    }
}

static void draw_bar(FILE *out, const struct axis *x_axis, double top, const struct bar *bar, size_t segment_count)
{
    plot_draw_text(out, LEFT_MARGIN - 6, top + 11, PLOT_RIGHT, 15, bar->name);
    double total = 0;
    for (size_t i = 0; i < segment_count; i++) {
        double left = axis_map_to_pixel(x_axis, total);
        total += bar->values[i];
        plot_draw_box(out, left, top, axis_map_to_pixel(x_axis, total) - left, BAR_HEIGHT, plot_get_colour(i), 1);
    }
    plot_draw_text(out, axis_map_to_pixel(x_axis, total) + 5, top + 11, "", 18, bar->annotation ? bar->annotation : "");
}

static double find_max_bar_total(const struct bar_chart *chart)
{
    double max_total = 0;
    for (size_t bar_index = 0; bar_index < chart->bar_count; bar_index++) {
        double total = 0;
        for (size_t i = 0; i < chart->segment_count; i++)
            total += chart->bars[bar_index].values[i];
        max_total = fmax(max_total, total);
    }
    return max_total;
}

void figure_write_bars(FILE *out, const struct bar_chart *chart)
{
    bool is_stacked = chart->segment_count > 1;
    size_t legend_line_count = is_stacked ? (chart->segment_count + 1) / 2 : 0;
    double top = (double)legend_line_count * PLOT_LINE_HEIGHT + 6;
    double bottom = top + ROW_HEIGHT * (double)chart->bar_count;

    double axis_length = fmax(find_max_bar_total(chart), is_stacked ? 0 : MIN_COUNT_AXIS_LENGTH);
    struct axis x_axis = axis_create_linear(axis_length, chart->axis_name, nullptr);
    x_axis.from_px = LEFT_MARGIN;
    x_axis.to_px = PLOT_WIDTH - (is_stacked ? 14 : ANNOTATION_WIDTH);

    plot_begin(out, bottom + 40, chart->axis_name, figure_get_warning(chart->is_simulated, false));
    if (is_stacked)
        draw_legend(out, chart);
    plot_draw_axes(out, &x_axis, &(struct axis){.from_px = bottom, .to_px = top});
    for (size_t i = 0; i < chart->bar_count; i++) {
        double bar_top = top + ROW_HEIGHT * (double)i + (ROW_HEIGHT - BAR_HEIGHT) / 2.0;
        draw_bar(out, &x_axis, bar_top, &chart->bars[i], chart->segment_count);
    }
    plot_end(out);
}
