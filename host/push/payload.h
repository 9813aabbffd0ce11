/* Serializes the status, events and alerts in the format of a destination. docs/live.md describes each format. The
 * functions only borrow their arguments, and the caller calls http_request_free on each result. */
#pragma once

#include "host/push/destination.h"
#include "host/report/status.h"
#include "host/store/event_queries.h"

/* These two require DESTINATION_FORMAT_JSON or DESTINATION_FORMAT_INFLUX. */
[[nodiscard]] struct http_request payload_format_status(enum destination_format format,
                                                        const struct campaign_status *status,
                                                        const struct operator_note_list *notes);
/* `is_final[i]` states whether the fluence and the exclusion reason of `events->items[i]` are final. */
[[nodiscard]] struct http_request payload_format_events(enum destination_format format,
                                                        const struct campaign_identity *campaign,
                                                        const struct logged_event_list *events, const bool *is_final);

/* The alerts of one message. */
struct alert_changes {
    struct alert_list raised, cleared;
};

/* Requires DESTINATION_FORMAT_JSON, DESTINATION_FORMAT_NTFY or DESTINATION_FORMAT_SLACK. */
[[nodiscard]] struct http_request payload_format_alerts(enum destination_format format,
                                                        const struct campaign_identity *campaign,
                                                        const struct alert_changes *changes);

/* Returns a request for `beamrig check` that adds no campaign data to the destination, and that is labelled as a test.
 */
[[nodiscard]] struct http_request payload_format_test(const struct destination *destination, const char *campaign_name);
