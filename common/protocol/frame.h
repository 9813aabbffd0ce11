/* The framing of every beamrig stream: the network connection, the workload's pipe, the spool and the control socket.
 * A frame is a 32-bit little-endian length and that many bytes of content: a JSON object, a zero byte and an optional
 * payload. This module does no I/O. */
#pragma once

#include "common/base/json.h"

constexpr size_t FRAME_LENGTH_SIZE = 4;
/* The limit on a frame's content. It fits the largest output: 256 inputs of 65,536 classes, in fp32. */
constexpr size_t FRAME_MAX_SIZE = 80 << 20;

/* The content of a frame. A decoded message owns `body` and `body_text`, and is released with message_free. */
struct message {
    json_t *body;     /* An object with a "type". */
    uint8_t *payload; /* nullptr if there is none. In a decoded message it points into the `body_text` allocation. */
    size_t payload_size;
    char *body_text; /* The body as it was received; nullptr unless the message was decoded. */
};

/* Releases the message and zeroes it. A zeroed message is allowed. */
void message_free(struct message *message);
bool message_has_type(const struct message *message, const char *type);

/* Returns the whole frame, which the caller frees, and stores its size in `size`. */
[[nodiscard]] uint8_t *frame_encode(const struct message *message, size_t *size);
/* Decodes a frame's content into a message that does not borrow from it. On failure the message is zeroed. */
bool frame_decode(struct message *message, const uint8_t *content, size_t size, struct error *err);

/* A growable receive buffer. It starts zeroed, and its owner frees `bytes`. */
struct frame_buffer {
    uint8_t *bytes;
    size_t start, end; /* The offsets that bound the bytes not yet consumed. */
    size_t capacity;
};

/* Returns free space for `size` more bytes. The caller adds the number of bytes that it writes there to `end`. This
 * invalidates earlier pointers into the buffer. */
uint8_t *frame_buffer_reserve(struct frame_buffer *buffer, size_t size);
/* Consumes and returns the next `size` bytes, or returns nullptr if there are fewer. */
uint8_t *frame_buffer_consume(struct frame_buffer *buffer, size_t size);
/* Consumes the next frame and sets `content` and `size`, or sets `content` to nullptr if the frame is incomplete. Fails
 * as soon as the length is known to exceed `max_size`, without waiting for the content. */
bool frame_buffer_extract_frame(struct frame_buffer *buffer, size_t max_size, uint8_t **content, size_t *size,
                                struct error *err);
