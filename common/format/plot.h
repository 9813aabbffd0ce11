/* Draws SVG plots, sized for a column of a paper or a phone's screen. Text and axes inherit the colour of the
 * surrounding page, and are black in a standalone file. Coordinates are pixels; axis_map_to_pixel converts data. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* In pixels. */
constexpr int PLOT_WIDTH = 440;
constexpr int PLOT_LINE_HEIGHT = 16;

enum axis_scale : uint8_t { AXIS_NONE, AXIS_LINEAR, AXIS_LOG, AXIS_TIME };

struct axis {
    enum axis_scale scale;
    /* The range and the distance between ticks: exponents of ten on a log axis, and Unix seconds on a time axis. */
    double low, high, step;
    double from_px, to_px;   /* the pixel coordinates of `low` and `high`, which the caller sets */
    const char *name, *unit; /* borrowed; `unit` may be nullptr */
};

/* Returns an axis from 0 to a round number that is at least `max_value`. */
struct axis axis_create_linear(double max_value, const char *name, const char *unit);
/* Returns an axis between the powers of ten that enclose the two values. */
struct axis axis_create_log(double min_value, double max_value, const char *name, const char *unit);
/* Returns an axis whose ticks are labelled in the process's time zone. */
struct axis axis_create_time(double from_s, double to_s);
/* Returns the pixel coordinate of `value`, clamped to the axis. */
double axis_map_to_pixel(const struct axis *axis, double value);

/* Returns a colour of a palette that is safe for colour-blind readers. The palette repeats. */
const char *plot_get_colour(size_t index);

/* Opens the SVG element. `description` is for screen readers. `warning`, unless nullptr, adds a line above the plot. */
void plot_begin(FILE *out, double height, const char *description, const char *warning);
void plot_end(FILE *out);
/* Draws grid lines, tick labels and titles. An AXIS_NONE axis only gives the length of the other's grid lines. */
void plot_draw_axes(FILE *out, const struct axis *x, const struct axis *y);

/* Draws `text`, escaped, with an ellipsis in the middle if it has more than `max_characters`. `attributes` is trusted
 * SVG, such as a concatenation of the macros below. */
void plot_draw_text(FILE *out, double x, double y, const char *attributes, int max_characters, const char *text);
#define PLOT_RIGHT " text-anchor=\"end\""
#define PLOT_CENTRED " text-anchor=\"middle\""
#define PLOT_BOLD " font-weight=\"bold\""
#define PLOT_FAINT " opacity=\".7\""

void plot_draw_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour, const char *attributes);
void plot_draw_box(FILE *out, double x, double y, double width, double height, const char *colour, double opacity);

enum plot_shape : uint8_t { PLOT_DOT, PLOT_SQUARE, PLOT_ARROW };
void plot_draw_marker(FILE *out, double x, double y, enum plot_shape shape, const char *colour, bool is_filled);
