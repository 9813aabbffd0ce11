#include "dut/agent/outbox.h"

#include "common/base/memory.h"

static constexpr size_t MAX_TOTAL_FRAME_SIZE = 256 << 20;

/* Takes ownership of `frame`. */
static const struct outbox_entry *append_entry(struct outbox *outbox, int64_t sequence, uint8_t *frame,
                                               size_t frame_size)
{
    struct outbox_entry *entry = NEW(struct outbox_entry);
    entry->sequence = sequence;
    entry->frame = frame;
    entry->frame_size = frame_size;
    if (outbox->oldest)
        outbox->newest->next = entry;
    else
        outbox->oldest = entry;
    outbox->newest = entry;
    outbox->last_sequence = sequence;
    outbox->total_frame_size += frame_size;
    return entry;
}

const struct outbox_entry *outbox_add_record(struct outbox *outbox, const struct record *record,
                                             struct string_view payload)
{
    struct record numbered = *record;
    numbered.sequence = outbox->last_sequence + 1;
    json_auto_t *body = record_format_json(&numbered);
    const struct message message = {.body = body, .payload = (uint8_t *)payload.data, .payload_size = payload.size};
    size_t frame_size;
    uint8_t *frame = frame_encode(&message, &frame_size);
    return append_entry(outbox, numbered.sequence, frame, frame_size);
}

void outbox_restore_frame(struct outbox *outbox, int64_t sequence, const uint8_t *frame, size_t frame_size)
{
    append_entry(outbox, sequence, memory_copy(frame, frame_size), frame_size);
}

void outbox_acknowledge(struct outbox *outbox, int64_t sequence)
{
    while (outbox->oldest && outbox->oldest->sequence <= sequence) {
        struct outbox_entry *entry = outbox->oldest;
        outbox->oldest = entry->next;
        outbox->total_frame_size -= entry->frame_size;
        free(entry->frame);
        free(entry);
    }
}

void outbox_clear(struct outbox *outbox)
{
    outbox_acknowledge(outbox, INT64_MAX);
    outbox->last_sequence = 0;
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return outbox->oldest == nullptr;
}

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->total_frame_size > MAX_TOTAL_FRAME_SIZE;
}
