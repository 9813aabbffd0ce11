#include "common/format/plot.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/format/escape.h"

#include <math.h>
#include <string.h>
#include <time.h>

static constexpr int MAX_TICK_COUNT = 5;

/* Returns the smallest of 1, 2, 5 and 10 times a power of ten that is at least `value`. */
static double round_up_to_tick_step(double value)
{
    double power = pow(10, floor(log10(value))), mantissa = value / power;
    if (mantissa > 5)
        return 10 * power;
    if (mantissa > 2)
        return 5 * power;
    return mantissa > 1 ? 2 * power : power;
}

struct axis axis_create_linear(double max_value, const char *name, const char *unit)
{
    double high = max_value > 0 ? max_value : 1;
    double step = round_up_to_tick_step(high / MAX_TICK_COUNT);
    return (struct axis){AXIS_LINEAR, 0, step * ceil(high / step), step, .name = name, .unit = unit};
}

struct axis axis_create_log(double min_value, double max_value, const char *name, const char *unit)
{
    double low = min_value > 0 && min_value <= max_value ? floor(log10(min_value)) : 0,
           high = fmax(max_value > 0 ? ceil(log10(max_value)) : 0, low + 1);
    return (struct axis){AXIS_LOG, low, high, ceil((high - low) / MAX_TICK_COUNT), .name = name, .unit = unit};
}

struct axis axis_create_time(double from_s, double to_s)
{
    static const double steps_s[] = {1, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    /* The step is the first listed one that is close to the ideal or above it, or else a whole number of days. */
    double ideal_step_s = (to_s - from_s) / (MAX_TICK_COUNT - 1), step_s = 86400 * ceil(ideal_step_s / 86400);
    for (size_t i = 0; i < COUNT_OF(steps_s); i++) {
        if (steps_s[i] >= 0.8 * ideal_step_s) {
            step_s = steps_s[i];
            break;
        }
    }
    return (struct axis){AXIS_TIME, from_s, to_s, step_s, .name = "time"};
}

/* `scaled` is in the units of `axis->low`: on a log axis it is already an exponent. */
static double map_scaled_to_pixel(const struct axis *axis, double scaled)
{
    double fraction = fmin(fmax((scaled - axis->low) / (axis->high - axis->low), 0), 1);
    return axis->from_px + fraction * (axis->to_px - axis->from_px);
}

double axis_map_to_pixel(const struct axis *axis, double value)
{
    return map_scaled_to_pixel(axis, axis->scale == AXIS_LOG ? log10(value) : value);
}

/* Based on the Okabe-Ito palette, without yellow and black, which a light or a dark background would hide. */
const char *plot_get_colour(size_t index)
{
    static const char *const colours[] = {"#1f83c4", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a8a8a"};
    return colours[index % COUNT_OF(colours)];
}

void plot_begin(FILE *out, double height, const char *description, const char *warning)
{
    int top_margin = warning ? PLOT_LINE_HEIGHT + 4 : 0;
    fprintf(
        out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 %d %d %.0f\" width=\"%d\" height=\"%.0f\" role=\"img\" "
        "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" fill=\"currentColor\" aria-label=\"",
        -top_margin, PLOT_WIDTH, height + top_margin, PLOT_WIDTH, height + top_margin);
    escape_html(out, description);
    fputs("\">\n", out);
    if (warning)
        plot_draw_text(out, PLOT_WIDTH - 2, -8, PLOT_RIGHT PLOT_BOLD " font-size=\"10\" fill=\"#d55e00\"", 80, warning);
}

void plot_end(FILE *out)
{
    fputs("</svg>\n", out);
}

static struct number_text format_power_of_ten(int exponent)
{
    static const char *const digits[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
    struct number_text text;
    int magnitude = abs(exponent);
    snprintf(text.text, sizeof text.text, "10%s%s%s", exponent < 0 ? "⁻" : "",
             magnitude >= 10 ? digits[magnitude / 10 % 10] : "", digits[magnitude % 10]);
    return text;
}

/* Large numbers on a linear axis share a power of ten, which goes in its title. */
static int get_shared_exponent(const struct axis *axis)
{
    return axis->scale == AXIS_LINEAR && axis->high >= 1e4 ? (int)floor(log10(axis->high)) : 0;
}

static struct clock_text format_tick(const struct axis *axis, double tick)
{
    struct clock_text text;
    if (axis->scale == AXIS_TIME) {
        text = clock_format_local(axis->step < 60 ? "%T" : "%R", llround(tick * 1e6));
        return axis->step >= 86400 || text_equals(text.text, "00:00") ? clock_format_local("%e %b", llround(tick * 1e6))
                                                                      : text;
    }
    if (axis->scale == AXIS_LOG && (axis->low < -3 || axis->high > 4))
        snprintf(text.text, sizeof text.text, "%s", format_power_of_ten((int)tick).text);
    else
        snprintf(text.text, sizeof text.text, "%g",
                 axis->scale == AXIS_LOG ? pow(10, tick) : tick / pow(10, get_shared_exponent(axis)));
    return text;
}

/* Returns a title such as "fluence (10⁹ n/cm²)". The unit of a time axis is its time zone. */
static struct text_line format_title(const struct axis *axis)
{
    struct text_line title;
    int exponent = get_shared_exponent(axis);
    struct clock_text zone = clock_format_local("%Z", llround(axis->high * 1e6 * (axis->scale == AXIS_TIME)));
    const char *unit = axis->scale == AXIS_TIME ? zone.text : axis->unit;
    snprintf(title.text, sizeof title.text, "%s", axis->name);
    if (unit || exponent)
        text_append(title.text, sizeof title.text, " (%s%s%s)", exponent ? format_power_of_ten(exponent).text : "",
                    exponent && unit ? " " : "", unit ? unit : "");
    return title;
}

/* Draws the grid lines and labels of `axis`. The lines span `other_axis`. */
static void draw_ticks(FILE *out, const struct axis *axis, const struct axis *other_axis, bool is_vertical)
{
    if (axis->scale == AXIS_NONE)
        return;
    /* Ticks are multiples of the step. On a time axis that holds in local time, so that days start at midnight. */
    struct tm local = {};
    if (axis->scale == AXIS_TIME)
        localtime_r(&(time_t){(time_t)axis->low}, &local);
    constexpr double ROUNDING_TOLERANCE = 1e-9;
    double utc_offset_s = (double)local.tm_gmtoff;
    double first_multiple = ceil((axis->low + utc_offset_s) / axis->step - ROUNDING_TOLERANCE);
    for (int i = 0;; i++) {
        /* Adding 0.0 turns a negative zero, which would print as "-0", into a positive one. */
        double tick = (first_multiple + i) * axis->step - utc_offset_s + 0.0;
        if (!(tick <= axis->high + ROUNDING_TOLERANCE * axis->step))
            return;
        double pixel = map_scaled_to_pixel(axis, tick), from_px = other_axis->from_px, to_px = other_axis->to_px;
        if (is_vertical) {
            plot_draw_line(out, from_px, pixel, to_px, pixel, "currentColor", " opacity=\".15\"");
            plot_draw_text(out, from_px - 5, pixel + 4, PLOT_RIGHT, 12, format_tick(axis, tick).text);
        } else {
            plot_draw_line(out, pixel, from_px, pixel, to_px, "currentColor", " opacity=\".15\"");
            plot_draw_text(out, pixel, from_px + 15, PLOT_CENTRED, 16, format_tick(axis, tick).text);
        }
    }
}

void plot_draw_axes(FILE *out, const struct axis *x, const struct axis *y)
{
    draw_ticks(out, x, y, false);
    draw_ticks(out, y, x, true);
    if (x->scale) {
        plot_draw_line(out, x->from_px, y->from_px, x->to_px, y->from_px, "currentColor", " opacity=\".6\"");
        plot_draw_text(out, (x->from_px + x->to_px) / 2, y->from_px + 33, PLOT_CENTRED, 70, format_title(x).text);
    }
    if (y->scale)
        plot_draw_text(out, -(y->from_px + y->to_px) / 2, 12, PLOT_CENTRED " transform=\"rotate(-90)\"", 40,
                       format_title(y).text);
}

/* Returns the byte offset after the first `count` characters of a UTF-8 string. */
static size_t get_character_offset(const char *text, size_t count)
{
    size_t offset = 0;
    for (; text[offset] && count; count -= (text[offset] & 0xc0) != 0x80)
        offset++;
    return offset;
}

void plot_draw_text(FILE *out, double x, double y, const char *attributes, int max_characters, const char *text)
{
    int length = text_count_characters(text), half = (max_characters - 1) / 2;
    char *label = length <= max_characters ? text_copy(text)
                                           : text_format("%.*s…%s", (int)get_character_offset(text, half), text,
                                                         text + get_character_offset(text, length - half));
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\"%s>", x, y, attributes);
    escape_html(out, label);
    fputs("</text>\n", out);
    free(label);
}

void plot_draw_line(FILE *out, double x1, double y1, double x2, double y2, const char *colour, const char *attributes)
{
    fprintf(out, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\"%s/>\n", x1, y1, x2, y2, colour, attributes);
}

void plot_draw_box(FILE *out, double x, double y, double width, double height, const char *colour, double opacity)
{
    fprintf(out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\" opacity=\"%.2g\"/>\n", x, y,
            width, height, colour, opacity);
}

void plot_draw_marker(FILE *out, double x, double y, enum plot_shape shape, const char *colour, bool is_filled)
{
    static const char *const paths[] = {[PLOT_DOT] = "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
                                        [PLOT_SQUARE] = "m-3.5-3.5h7v7h-7z",
                                        [PLOT_ARROW] = "m0 0l7-4v8z"};
    fprintf(out, "<path d=\"M%.1f %.1f%s\" stroke=\"%s\" stroke-width=\"1.5\" fill=\"%s\"/>\n", x, y, paths[shape],
            colour, is_filled ? colour : "#fff");
}
