/* Serializes the types of rates.h. The keys and their order are part of the output of `beamrig fit --json`. */
#include "host/accounting/rates.h"

/* Sets the fields NAME, NAME_low and NAME_high. */
static void set_estimate(json_t *json, const char *name, struct estimate estimate)
{
    char key[32];
    json_object_set_new(json, name, json_from_finite(estimate.value));
    snprintf(key, sizeof key, "%s_low", name);
    json_object_set_new(json, key, json_from_finite(estimate.low));
    snprintf(key, sizeof key, "%s_high", name);
    json_object_set_new(json, key, json_from_finite(estimate.high));
}

static void set_rate(json_t *json, const struct rate *rate)
{
    json_object_set_new(json, "events", json_integer(rate->event_count));
    json_object_set_new(json, "fluence", json_from_finite(rate->fluence));
    set_estimate(json, "cross_section", rate->cross_section_cm2);
    set_estimate(json, "fit", rate->fit);
    json_object_set_new(json, "events_low", json_from_finite(rate->event_limits.low));
    json_object_set_new(json, "events_high", json_from_finite(rate->event_limits.high));
    json_object_set_new(json, "note", json_from_text(rate_note_get_text(rate->note)));
}

json_t *rate_format_json(const struct rate *rate)
{
    json_t *json = json_object();
    set_rate(json, rate);
    return json;
}

static json_t *format_excluded_counts(const struct rate_row *row)
{
    json_t *json = json_object();
    for (size_t i = 0; i < row->excluded_reason_count; i++) {
        const struct excluded_count *excluded = &row->excluded_counts[i];
        json_object_set_new(json, excluded->reason_name, json_integer(excluded->event_count));
    }
    return json;
}

json_t *rate_row_format_json(const struct rate_row *row)
{
    json_t *json = json_copy(row->labels);
    set_rate(json, &row->rate);
    set_estimate(json, "critical_share", row->critical_share);
    set_estimate(json, "mebf", row->mebf);
    json_object_set_new(json, "pile_up_factor", json_from_finite(row->pile_up_factor));
    json_object_set_new(json, "duty_cycle", json_from_finite(row->duty_cycle));
    json_object_set_new(json, "beam_s", json_real(row->beam_s));
    json_object_set_new(json, "left_out", format_excluded_counts(row)); /* Excluded events, by reason. */
    json_object_set_new(json, "unknown_beam_s", json_real(row->unknown_beam_s));
    json_object_set_new(json, "excluded_s", json_real(row->excluded_s));
    json_object_set_new(json, "nominal", json_boolean(row->is_nominal));
    json_object_set_new(json, "nominal_s", json_real(row->nominal_s));
    json_object_set_new(json, "baseline", json_from_text(row->baseline));
    json_object_set(json, "setup", row->setup);
    if (row->has_untimed_logs)
        json_object_set_new(json, "spread_evenly", json_true());
    if (row->has_unknown_ends)
        json_object_set_new(json, "with_unknown_ends", rate_format_json(&row->rate_with_unknown_ends));
    return json;
}

json_t *rate_table_format_rows(const struct rate_table *table)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < table->row_count; i++)
        json_array_append_new(rows, rate_row_format_json(&table->rows[i]));
    return rows;
}

json_t *rate_table_format_json(const struct rate_table *table, json_t *rows)
{
    json_t *json = rate_metadata_format_json(&table->metadata);
    json_object_set(json, "labels", table->label_keys);
    json_object_set(json, "apart_by", table->differing_setup_keys); /* The setup fields that distinguish the rows. */
    json_object_set_new(json, "rows", rows);
    return json;
}
