/* The queue of numbered records that the daemon has not committed yet, as frames that are ready to send. */
#pragma once

#include "common/base/string_view.h"
#include "common/protocol/frame.h"
#include "common/protocol/records.h"

struct outbox_entry {
    struct outbox_entry *next;
    int64_t sequence;
    size_t frame_size;
    uint8_t *frame; /* Not encrypted. */
};

/* It starts zeroed, and owns its entries. outbox_clear frees them. */
struct outbox {
    struct outbox_entry *oldest, *newest; /* `newest` is valid only while there is an `oldest`. */
    int64_t last_sequence;
    size_t total_frame_size;
};

/* Appends the record under the next sequence number. The entry is valid until it is acknowledged. */
const struct outbox_entry *outbox_add_record(struct outbox *outbox, const struct record *record,
                                             struct string_view payload);
/* Appends a copy of a frame that already has a sequence number. */
void outbox_restore_frame(struct outbox *outbox, int64_t sequence, const uint8_t *frame, size_t frame_size);
/* Frees every entry up to and including `sequence`. */
void outbox_acknowledge(struct outbox *outbox, int64_t sequence);
/* Frees every entry, and restarts the numbering at 1. */
void outbox_clear(struct outbox *outbox);

bool outbox_is_empty(const struct outbox *outbox);
/* A full outbox still accepts records, but the agent then blocks their producers. */
bool outbox_is_full(const struct outbox *outbox);
