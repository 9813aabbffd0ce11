/* Sends a destination the latest status and every event.
 *
 * An event is sent as soon as it is stored, again when its fluence and exclusion reason are final, and again whenever a
 * correction changes them. If the destination rejects a batch of events, the sender halves the batch until it has found
 * the event that causes the rejection. That event is deferred, so that it blocks no other, and is retried later. */
#pragma once

#include "daemon/push/push_target.h"

extern const struct push_sender event_sender;
