/* The senders for the destinations under `alerts` in the campaign file. */
#pragma once

#include "daemon/push/push_target.h"

/* Notifies a destination when an alert is raised or cleared. Each message holds the difference between the active
 * alerts and those already notified, so changes that accumulate during a rate limit or an outage are sent as one
 * message. */
extern const struct push_sender alert_sender;

/* Requests a URL periodically, for an external service that raises an alarm when the requests stop. They stop if the
 * supervision loop hangs, and also if alerts cannot be delivered, since no other way to notify an operator remains. */
extern const struct push_sender heartbeat_sender;
