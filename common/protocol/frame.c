#include "common/protocol/frame.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <endian.h>
#include <string.h>

void message_free(struct message *message)
{
    json_decref(message->body);
    free(message->body_text);
    *message = (struct message){};
}

bool message_has_type(const struct message *message, const char *type)
{
    return text_equals(json_get_text(message->body, "type"), type);
}

uint8_t *frame_encode(const struct message *message, size_t *size)
{
    char *body_text = json_dumps(message->body, JSON_COMPACT);
    if (!body_text)
        abort(); /* Out of memory. */
    size_t body_size = strlen(body_text) + 1;
    size_t content_size = body_size + message->payload_size;
    *size = FRAME_LENGTH_SIZE + content_size;

    uint8_t *frame = memory_resize(nullptr, *size);
    uint8_t *content = frame + FRAME_LENGTH_SIZE;
    uint32_t length = htole32(content_size);
    memcpy(frame, &length, FRAME_LENGTH_SIZE);
    memcpy(content, body_text, body_size);
    if (message->payload_size)
        memcpy(content + body_size, message->payload, message->payload_size);
    free(body_text);
    return frame;
}

bool frame_decode(struct message *message, const uint8_t *content, size_t size, struct error *err)
{
    *message = (struct message){};
    size_t body_length = strnlen((const char *)content, size);
    if (body_length < size)
        message->body = json_loadb((const char *)content, body_length, 0, nullptr);
    if (!json_get_text(message->body, "type")) {
        message_free(message);
        return fail(err, "invalid frame of %zu bytes: expected a JSON object with a 'type', and a zero byte", size);
    }
    message->body_text = memory_copy(content, size);
    message->payload_size = size - body_length - 1;
    if (message->payload_size)
        message->payload = (uint8_t *)message->body_text + body_length + 1;
    return true;
}

uint8_t *frame_buffer_reserve(struct frame_buffer *buffer, size_t size)
{
    if (buffer->start) {
        memmove(buffer->bytes, buffer->bytes + buffer->start, buffer->end - buffer->start);
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (buffer->end + size > buffer->capacity) {
        buffer->capacity = 2 * buffer->end + size;
        buffer->bytes = memory_resize(buffer->bytes, buffer->capacity);
    }
    return buffer->bytes + buffer->end;
}

uint8_t *frame_buffer_consume(struct frame_buffer *buffer, size_t size)
{
    if (buffer->end - buffer->start < size)
        return nullptr;
    uint8_t *bytes = buffer->bytes + buffer->start;
    buffer->start += size;
    return bytes;
}

bool frame_buffer_extract_frame(struct frame_buffer *buffer, size_t max_size, uint8_t **content, size_t *size,
                                struct error *err)
{
    *content = nullptr;
    if (buffer->end - buffer->start < FRAME_LENGTH_SIZE)
        return true;
    uint32_t length;
    memcpy(&length, buffer->bytes + buffer->start, FRAME_LENGTH_SIZE);
    *size = le32toh(length);
    if (*size > max_size)
        return fail(err, "a frame of %zu bytes exceeds the limit of %zu bytes", *size, max_size);
    uint8_t *frame = frame_buffer_consume(buffer, FRAME_LENGTH_SIZE + *size);
    if (frame)
        *content = frame + FRAME_LENGTH_SIZE;
    return true;
}
