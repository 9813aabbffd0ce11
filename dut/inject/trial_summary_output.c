/* Presents a trial summary as JSON, as a text table and as an SVG figure. */
#include "common/base/memory.h"
#include "common/format/plot.h"
#include "common/format/table.h"
#include "dut/inject/trial_summary.h"

static const char *const outcome_names[TRIAL_OUTCOME_COUNT] = {
    [TRIAL_OUTCOME_MASKED] = "masked",
    [TRIAL_OUTCOME_TOLERABLE] = "tolerable",
    [TRIAL_OUTCOME_CRITICAL] = "critical",
};

static void set_suffixed_number(json_t *object, const char *name, const char *suffix, double number)
{
    char key[48];
    snprintf(key, sizeof key, "%s_%s", name, suffix);
    json_object_set_new(object, key, json_from_finite(number));
}

/* Sets NAME_share, NAME_low and NAME_high. */
static void set_proportion(json_t *object, const char *name, struct proportion proportion)
{
    set_suffixed_number(object, name, "share", proportion.value);
    set_suffixed_number(object, name, "low", proportion.interval.low);
    set_suffixed_number(object, name, "high", proportion.interval.high);
}

/* For a count that compares a hardening with the baseline. */
static json_t *format_comparison_count(const struct summary_row *row, int64_t count)
{
    return row->is_baseline ? json_null() : json_integer(count);
}

static json_t *format_row(const struct summary_row *row)
{
    json_t *json =
        JSON_OBJECT({"by", json_from_text(summary_key_names[row->key])},
                    {"group", row->group.name ? json_from_text(row->group.name) : json_integer(row->group.number)},
                    {"hardening", json_from_text(row->hardening_name)}, {"injections", json_integer(row->trial_count)},
                    {"clamped", json_integer(row->clamped_trial_count)});
    for (int outcome = 0; outcome < TRIAL_OUTCOME_COUNT; outcome++) {
        json_object_set_new(json, outcome_names[outcome], json_integer(row->outcome_counts[outcome]));
        set_proportion(json, outcome_names[outcome], row->outcome_shares[outcome]);
    }
    json_object_set_new(json, "removed", format_comparison_count(row, row->removed_count));
    set_proportion(json, "critical_of_sdcs", row->critical_share_of_sdcs);
    json_object_set_new(json, "added", format_comparison_count(row, row->added_count));
    set_proportion(json, "removed", row->removed_share);
    return json;
}

json_t *trial_summary_format_rows(const struct trial_summary *summary)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < summary->row_count; i++)
        json_array_append_new(rows, format_row(&summary->rows[i]));
    return rows;
}

static json_t *format_trial(const struct trial *trial, const char *hardening_name)
{
    const struct fault *fault = &trial->fault;
    return JSON_OBJECT(
        {"hardening", json_from_text(hardening_name)}, {"input", json_integer(trial->input_index)},
        {"in", json_from_text(fault_target_names[fault->target])},
        {"fault", json_from_text(fault_kind_names[fault->kind])}, {"tensor", json_from_text(trial->tensor_name)},
        {"index", json_integer((json_int_t)fault->index)}, {"count", json_integer((json_int_t)fault->count)},
        {"bits", fault->bit_mask ? json_integer(fault->bit_mask) : nullptr},
        {"value", fault->bit_mask ? nullptr : json_from_finite(fault->value)},
        {"outcome", json_from_text(outcome_names[trial->outcome])}, {"clamps", json_integer(trial->clamped_count)});
}

json_t *trial_summary_format_trials(const struct trial_summary *summary)
{
    json_t *list = json_array();
    for (size_t hardening_index = 0; hardening_index < summary->hardening_count; hardening_index++) {
        const struct trials *trials = &summary->hardenings[hardening_index];
        for (size_t i = 0; i < trials->count; i++)
            json_array_append_new(list, format_trial(&trials->items[i], trials->hardening_name.text));
    }
    return list;
}

/* Returns a label such as "attn.qkv", or such as "layer 3" for a numbered group. */
static struct text_line format_group_label(const struct summary_row *row)
{
    struct text_line label;
    if (row->group.name)
        snprintf(label.text, sizeof label.text, "%s", row->group.name);
    else
        snprintf(label.text, sizeof label.text, "%s %d", summary_key_names[row->key], row->group.number);
    return label;
}

/* Returns a table cell such as "12.5 (10.5 to 14.7)", in percent. */
static json_t *format_proportion_cell(struct proportion proportion)
{
    if (isnan(proportion.value))
        return json_null();
    return json_sprintf("%.1f (%.1f to %.1f)", 100 * proportion.value, 100 * proportion.interval.low,
                        100 * proportion.interval.high);
}

void trial_summary_print_table(FILE *out, const struct trial_summary *summary)
{
    static const struct table_column columns[] = {
        {"group", "faults", false},
        {"hardening", "hardening", false},
        {"injections", "injected", true},
        {"masked", "masked %", true},
        {"tolerable", "tolerable %", true},
        {"critical", "critical %", true},
        {"removed", "criticals removed", true},
        {"added", "added", true},
        {},
    };
    json_auto_t *table = json_array();
    for (size_t i = 0; i < summary->row_count; i++) {
        const struct summary_row *row = &summary->rows[i];
        json_t *cells = JSON_OBJECT({"group", json_from_text(format_group_label(row).text)},
                                    {"hardening", json_from_text(row->hardening_name)},
                                    {"injections", json_integer(row->trial_count)},
                                    {"removed", format_comparison_count(row, row->removed_count)},
                                    {"added", format_comparison_count(row, row->added_count)});
        for (int outcome = 0; outcome < TRIAL_OUTCOME_COUNT; outcome++)
            json_object_set_new(cells, outcome_names[outcome], format_proportion_cell(row->outcome_shares[outcome]));
        json_array_append_new(table, cells);
    }
    table_print(out, columns, table);
    fprintf(out,
            "\nRanges in parentheses are exact %g%% confidence intervals.\nThe faults are simulated: these are shares "
            "of injections, not failure rates.\n",
            100 * summary->confidence);
}

/* The figure has a legend, and below it one band for each group. A band has one horizontal error bar for each
 * hardening, with the group's label on the left and each bar's value on the right. */
static constexpr int BAR_HEIGHT_PX = 13;
static constexpr int BAND_GAP_PX = 9;
static constexpr int AXIS_LEFT_PX = 124;
static constexpr int AXIS_RIGHT_PX = PLOT_WIDTH - 48;
static constexpr int AXIS_CAPTION_HEIGHT_PX = 40;
static constexpr int LEGEND_COLUMN_COUNT = 3;
static constexpr int TEXT_BASELINE_OFFSET_PX = 4; /* centres a line of text on a y coordinate */
static constexpr int MAX_LEGEND_LENGTH = 22;      /* in characters, like the next two */
static constexpr int MAX_LABEL_LENGTH = 19;
static constexpr int MAX_VALUE_LENGTH = 8;

/* Markers alternate between a dot and a square, and only the first two are filled, so that they differ without
 * colour. */
static void draw_marker(FILE *out, double x_px, double y_px, size_t hardening_index)
{
    const enum plot_shape shape = hardening_index % 2 == 0 ? PLOT_DOT : PLOT_SQUARE;
    plot_draw_marker(out, x_px, y_px, shape, plot_get_colour(hardening_index), hardening_index < 2);
}

static void draw_legend_entry(FILE *out, size_t hardening_index, const char *hardening_name)
{
    const size_t legend_row = hardening_index / LEGEND_COLUMN_COUNT;
    const size_t legend_column = hardening_index % LEGEND_COLUMN_COUNT;
    const double x_px = 8 + (double)legend_column * PLOT_WIDTH / LEGEND_COLUMN_COUNT;
    const double y_px = 8 + (double)legend_row * PLOT_LINE_HEIGHT;
    draw_marker(out, x_px, y_px, hardening_index);
    plot_draw_text(out, x_px + 9, y_px + TEXT_BASELINE_OFFSET_PX, "", MAX_LEGEND_LENGTH, hardening_name);
}

static void draw_error_bar(FILE *out, const struct axis *x_axis, double y_px, struct proportion share,
                           size_t hardening_index)
{
    if (isnan(share.value))
        return;
    const double low_px = axis_map_to_pixel(x_axis, 100 * share.interval.low);
    const double high_px = axis_map_to_pixel(x_axis, 100 * share.interval.high);
    plot_draw_line(out, low_px, y_px, high_px, y_px, plot_get_colour(hardening_index), " stroke-width=\"1.5\"");
    draw_marker(out, axis_map_to_pixel(x_axis, 100 * share.value), y_px, hardening_index);
    char text[16];
    snprintf(text, sizeof text, "%.1f%%", 100 * share.value);
    plot_draw_text(out, PLOT_WIDTH - 2, y_px + TEXT_BASELINE_OFFSET_PX, PLOT_RIGHT " font-size=\"11\"",
                   MAX_VALUE_LENGTH, text);
}

static double get_band_height_px(size_t hardening_count)
{
    return BAR_HEIGHT_PX * (double)hardening_count + BAND_GAP_PX;
}

/* `rows` are those of one group, one for each hardening. */
static void draw_band(FILE *out, const struct axis *x_axis, double top_px, const struct summary_row *rows,
                      size_t hardening_count)
{
    const double middle_px = top_px + get_band_height_px(hardening_count) / 2;
    plot_draw_line(out, 0, top_px, PLOT_WIDTH, top_px, "currentColor", " opacity=\".15\"");
    plot_draw_text(out, AXIS_LEFT_PX - 8, middle_px + TEXT_BASELINE_OFFSET_PX, PLOT_RIGHT, MAX_LABEL_LENGTH,
                   format_group_label(&rows[0]).text);
    for (size_t i = 0; i < hardening_count; i++) {
        const double y_px = top_px + BAND_GAP_PX / 2.0 + BAR_HEIGHT_PX * ((double)i + 0.5);
        draw_error_bar(out, x_axis, y_px, rows[i].outcome_shares[TRIAL_OUTCOME_CRITICAL], i);
    }
}

void trial_summary_draw_figure(FILE *out, const struct trial_summary *summary)
{
    double max_percent = 0;
    for (size_t i = 0; i < summary->row_count; i++)
        max_percent = fmax(max_percent, 100 * summary->rows[i].outcome_shares[TRIAL_OUTCOME_CRITICAL].interval.high);
    char title[80];
    snprintf(title, sizeof title, "critical, in %% of injections, with %g%% intervals", 100 * summary->confidence);
    struct axis x_axis = axis_create_linear(max_percent, title, nullptr);
    x_axis.from_px = AXIS_LEFT_PX;
    x_axis.to_px = AXIS_RIGHT_PX;

    const size_t hardening_count = summary->hardening_count;
    const size_t group_count = summary->row_count / hardening_count;
    const size_t legend_row_count = howmany(hardening_count, LEGEND_COLUMN_COUNT);
    const double band_height_px = get_band_height_px(hardening_count);
    const double top_px = (double)legend_row_count * PLOT_LINE_HEIGHT + BAND_GAP_PX;
    const double bottom_px = top_px + band_height_px * (double)group_count;

    plot_begin(out, bottom_px + AXIS_CAPTION_HEIGHT_PX, title, "SIMULATED faults, not failure rates");
    plot_draw_axes(out, &x_axis, &(struct axis){.from_px = bottom_px, .to_px = top_px});
    for (size_t i = 0; i < hardening_count; i++)
        draw_legend_entry(out, i, summary->hardenings[i].hardening_name.text);
    for (size_t group = 0; group < group_count; group++)
        draw_band(out, &x_axis, top_px + band_height_px * (double)group, &summary->rows[group * hardening_count],
                  hardening_count);
    plot_end(out);
}
