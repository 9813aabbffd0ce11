/* The table `destinations`: what has been delivered to each push or alert destination, so that a restarted daemon
 * neither skips nor repeats it. The functions that take a database run in the caller's transaction. */
#pragma once

#include "host/store/alerts.h"
#include "host/store/db.h"

/* It owns its arrays. A zero-initialized value means that nothing has been delivered. */
struct destination_progress {
    int64_t url_hash; /* Identifies the URL that this progress applies to, without revealing it. */

    int64_t last_final_event_id; /* Every event up to this one was delivered in its final form, or is deferred. */
    int64_t last_retag_id;       /* The last row of the table `retags` that has been taken into account. */
    int64_t *deferred_event_ids; /* Events that the destination rejected, in the order in which they are retried. */
    size_t deferred_event_count;

    struct alert_list notified_alerts; /* Alerts that were delivered as raised, and not yet as cleared. */
};

/* Returns a new object: the value of the column `progress`. */
[[nodiscard]] json_t *destination_progress_format_json(const struct destination_progress *progress);
/* The inverse of destination_progress_format_json. Every field is optional, and `json` may be nullptr: progress that
 * cannot be read only causes data to be sent again. The caller must call destination_progress_free. */
[[nodiscard]] struct destination_progress destination_progress_parse_json(const json_t *json);
void destination_progress_free(struct destination_progress *progress);

/* Returns the stored progress of the destination, which is zero if it has none. The caller must call
 * destination_progress_free. */
[[nodiscard]] struct destination_progress destinations_load_progress(struct db *db, const char *name);
/* `progress_by_name` maps the name of each destination to a result of destination_progress_format_json. */
void destinations_save_progress(struct db *db, const json_t *progress_by_name);
