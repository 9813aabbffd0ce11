/* Draws the cumulative number of events against fluence. Coordinates and lengths are in pixels. */
#include "common/base/memory.h"
#include "common/format/plot.h"
#include "host/report/figures.h"
#include "host/report/results.h"
#include "host/store/store.h"

#include <assert.h>

static constexpr int AXIS_LEFT = 58;
static constexpr int AXIS_RIGHT = PLOT_WIDTH - 28;
static constexpr int AXIS_TOP = 8;
static constexpr int AXIS_BOTTOM = 190;
static constexpr size_t MAX_LINE_COUNT = 12;
/* The event axis is at least this long, so that its ticks are whole numbers. */
static constexpr double MIN_EVENT_AXIS_LENGTH = 5;

/* A campaign shorter than MIN_COARSE_DURATION_US has too few stored slices, and is divided into FINE_SLICE_COUNT. */
static constexpr int64_t MIN_COARSE_DURATION_US = 3 * HOUR_US;
static constexpr int FINE_SLICE_COUNT = 150;
static constexpr int64_t MIN_SLICE_LENGTH_US = 10 * MILLISECOND_US;

struct dataset figure_load_fine_dataset(const struct dataset *dataset)
{
    struct time_span span = dataset_get_span(dataset);
    int64_t duration_us = span.to_us - span.from_us;
    if (duration_us >= MIN_COARSE_DURATION_US)
        return (struct dataset){};
    return dataset_reload(dataset, MAX(duration_us / FINE_SLICE_COUNT, MIN_SLICE_LENGTH_US));
}

struct line_point {
    int64_t time_us;
    double fluence, event_count;
};

/* The line of one group. It starts at the origin, so it has at least one point. */
struct cumulative_line {
    const struct series_group *group;
    struct line_point *points;
    size_t point_count;
};

static struct line_point get_last_point(const struct cumulative_line *line)
{
    return line->points[line->point_count - 1];
}

static int compare_by_time(const void *left, const void *right)
{
    const struct line_point *a = left, *b = right;
    return COMPARE(a->time_us, b->time_us);
}

static int compare_by_descending_event_count(const void *left, const void *right)
{
    return COMPARE(get_last_point(right).event_count, get_last_point(left).event_count);
}

/* Merges the slices of all members in time order, and accumulates them. The caller frees `points`. */
static struct cumulative_line create_line(const struct series_group *group, enum event_class event_class)
{
    struct cumulative_line line = {.group = group};
    *APPEND(line.points, line.point_count) = (struct line_point){};
    for (size_t member_index = 0; member_index < group->member_count; member_index++) {
        const struct series *series = group->members[member_index];
        for (size_t i = 0; i < series->slice_count; i++) {
            const struct time_slice *slice = &series->slices[i];
            *APPEND(line.points, line.point_count) = (struct line_point){
                .time_us = slice->start_us,
                .fluence = exposure_get_window(&slice->exposure, event_class)->fluence,
                .event_count = (double)time_slice_count_events(slice, event_class),
            };
        }
    }
    qsort(line.points, line.point_count, sizeof *line.points, compare_by_time);
    for (size_t i = 1; i < line.point_count; i++) {
        line.points[i].fluence += line.points[i - 1].fluence;
        line.points[i].event_count += line.points[i - 1].event_count;
    }
    return line;
}

/* Draws the line and its legend entry. Lines differ in dash pattern as well as in colour, for printing in grey. */
static void draw_line(FILE *out, const struct axis *x_axis, const struct axis *y_axis,
                      const struct cumulative_line *line, size_t line_index)
{
    static const char *const dash_patterns[] = {"", " stroke-dasharray=\"7 3\"", " stroke-dasharray=\"2 2\"",
                                                " stroke-dasharray=\"8 2 2 2\""};
    const char *colour = plot_get_colour(line_index);
    char style[80];
    snprintf(style, sizeof style, " stroke-width=\"1.8\" fill=\"none\"%s",
             dash_patterns[line_index % COUNT_OF(dash_patterns)]);

    fprintf(out, "<path stroke=\"%s\"%s d=\"", colour, style);
    double previous_x = 0, previous_y = 0;
    for (size_t i = 0; i < line->point_count; i++) {
        double x = axis_map_to_pixel(x_axis, line->points[i].fluence);
        double y = axis_map_to_pixel(y_axis, line->points[i].event_count);
        /* Points less than a pixel apart are skipped, so that the size of the file is bounded. */
        bool is_end_point = i == 0 || i + 1 == line->point_count;
        if (!is_end_point && fabs(x - previous_x) + fabs(y - previous_y) < 1)
            continue;
        fprintf(out, "%c%.1f %.1f", i == 0 ? 'M' : 'L', x, y);
        previous_x = x;
        previous_y = y;
    }
    fputs("\"/>\n", out);

    size_t legend_row = line_index / 2, legend_column = line_index % 2;
    double legend_x = 4 + (double)legend_column * PLOT_WIDTH / 2;
    double legend_y = AXIS_BOTTOM + 52 + (double)legend_row * PLOT_LINE_HEIGHT;
    plot_draw_line(out, legend_x, legend_y - 4, legend_x + 26, legend_y - 4, colour, style);
    plot_draw_text(out, legend_x + 31, legend_y, "", 29, results_format_name(line->group->labels).text);
}

/* Draws the first MAX_LINE_COUNT lines, on axes that contain all of them. */
static void draw_figure(FILE *out, const struct cumulative_line *lines, size_t line_count, enum event_class event_class,
                        const char *warning)
{
    double max_fluence = 0, max_event_count = MIN_EVENT_AXIS_LENGTH;
    for (size_t i = 0; i < line_count; i++) {
        max_fluence = fmax(max_fluence, get_last_point(&lines[i]).fluence);
        max_event_count = fmax(max_event_count, get_last_point(&lines[i]).event_count);
    }
    bool is_due = event_class == EVENT_CLASS_DUE;
    struct axis x_axis = axis_create_linear(max_fluence, "fluence", "n/cm²");
    x_axis.from_px = AXIS_LEFT;
    x_axis.to_px = AXIS_RIGHT;
    struct axis y_axis = axis_create_linear(max_event_count, is_due ? "DUEs" : "SDCs", nullptr);
    y_axis.from_px = AXIS_BOTTOM;
    y_axis.to_px = AXIS_TOP;

    size_t drawn_count = MIN(line_count, MAX_LINE_COUNT);
    bool is_truncated = drawn_count < line_count;
    size_t legend_row_count = (drawn_count + 1) / 2 + (is_truncated ? 1 : 0);
    double height = AXIS_BOTTOM + 44 + (double)legend_row_count * PLOT_LINE_HEIGHT;
    plot_begin(out, height, is_due ? "DUEs against fluence" : "SDCs against fluence", warning);
    plot_draw_axes(out, &x_axis, &y_axis);
    for (size_t i = 0; i < drawn_count; i++)
        draw_line(out, &x_axis, &y_axis, &lines[i], i);
    if (is_truncated)
        plot_draw_text(out, 4, height - 8, PLOT_FAINT, 70, "Only the 12 workloads with the most events are shown.");
    plot_end(out);
}

void figure_write_cumulative(FILE *out, const struct dataset *dataset, enum event_class event_class)
{
    assert(dataset->campaign_count > 0 && (event_class == EVENT_CLASS_SDC || event_class == EVENT_CLASS_DUE));
    struct series_groups groups = groups_create(dataset);
    struct cumulative_line *lines = memory_allocate_zeroed(groups.count, sizeof *lines);
    bool is_nominal = false;
    for (size_t i = 0; i < groups.count; i++) {
        lines[i] = create_line(&groups.items[i], event_class);
        is_nominal |= groups.items[i].exposure.due.nominal_s > 0;
    }
    if (groups.count > MAX_LINE_COUNT)
        qsort(lines, groups.count, sizeof *lines, compare_by_descending_event_count);

    bool is_simulated = store_is_simulated(dataset->campaigns[0].db);
    draw_figure(out, lines, groups.count, event_class, figure_get_warning(is_simulated, is_nominal));
    for (size_t i = 0; i < groups.count; i++)
        free(lines[i].points);
    free(lines);
    groups_close(&groups);
}
