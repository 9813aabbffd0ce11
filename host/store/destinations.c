#include "host/store/destinations.h"

#include "common/base/memory.h"

/* The keys are those that every release has stored, so that delivery resumes after an upgrade. */
json_t *destination_progress_format_json(const struct destination_progress *progress)
{
    json_t *deferred_ids = json_array();
    for (size_t i = 0; i < progress->deferred_event_count; i++)
        json_array_append_new(deferred_ids, json_integer(progress->deferred_event_ids[i]));

    json_t *notified_alerts = json_object();
    for (size_t i = 0; i < progress->notified_alerts.count; i++) {
        const struct alert *alert = &progress->notified_alerts.items[i];
        json_auto_t *name = json_from_format("%s/%s", alert->board, alert->key.text);
        json_object_set_new(notified_alerts, json_string_value(name), alert_format_json(alert));
    }
    return JSON_OBJECT(
        {"url", json_integer(progress->url_hash)}, {"cursor", json_integer(progress->last_final_event_id)},
        {"retag", json_integer(progress->last_retag_id)}, {"parked", deferred_ids}, {"told", notified_alerts});
}

struct destination_progress destination_progress_parse_json(const json_t *json)
{
    struct destination_progress progress = {
        .url_hash = json_get_integer(json, "url"),
        .last_final_event_id = json_get_integer(json, "cursor"),
        .last_retag_id = json_get_integer(json, "retag"),
    };
    size_t i;
    json_t *value;
    json_array_foreach (json_object_get(json, "parked"), i, value)
        *APPEND(progress.deferred_event_ids, progress.deferred_event_count) = json_integer_value(value);

    const char *name;
    json_object_foreach (json_object_get(json, "told"), name, value) {
        struct alert alert;
        if (alert_parse_json(&alert, value, &(struct error){})) {
            alert_list_append(&progress.notified_alerts, &alert);
            free(alert.text);
        }
    }
    return progress;
}

void destination_progress_free(struct destination_progress *progress)
{
    free(progress->deferred_event_ids);
    alert_list_free(&progress->notified_alerts);
    *progress = (struct destination_progress){};
}

struct destination_progress destinations_load_progress(struct db *db, const char *name)
{
    json_auto_t *row =
        db_query_json_row(db, "SELECT progress AS 'progress:json' FROM destinations WHERE name = ?", db_text(name));
    return destination_progress_parse_json(json_object_get(row, "progress"));
}

void destinations_save_progress(struct db *db, const json_t *progress_by_name)
{
    db_run(db, "INSERT OR REPLACE INTO destinations SELECT key, value FROM json_each(?)", db_json(progress_by_name));
}
