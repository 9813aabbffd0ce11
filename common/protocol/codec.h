/* One end of an encrypted connection, as a converter between received bytes and messages. It does no I/O, so that it
 * can be fuzzed. */
#pragma once

#include "common/protocol/cipher.h"
#include "common/protocol/frame.h"

/* The owner zeroes it, calls cipher_init, and sends `cipher.handshake` before anything else. It appends what it
 * receives to `receive_buffer`, and frees `receive_buffer.bytes` at the end. */
struct codec {
    struct cipher cipher;
    struct frame_buffer receive_buffer;
    bool has_peer_handshake;
    bool is_peer_authenticated; /* One of its frames has been decrypted, so it has the campaign key. */
};

enum codec_event : uint8_t {
    CODEC_NEED_MORE_DATA,
    CODEC_HANDSHAKE, /* The peer's handshake has arrived, so frames may be encrypted from now on. */
    CODEC_MESSAGE,   /* `message` is set, and the caller frees it. */
    CODEC_ERROR,     /* `err` is set, and the connection must be closed. */
};

/* Consumes the next handshake or frame of the receive buffer. */
[[nodiscard]] enum codec_event codec_decode_next(struct codec *codec, struct message *message, struct error *err);
/* Returns an encrypted copy of the plain frame of `*size` bytes, and sets `*size` to the size of the copy. The peer's
 * handshake must have arrived. The caller frees the copy. */
[[nodiscard]] uint8_t *codec_encrypt_frame(struct codec *codec, const uint8_t *frame, size_t *size);
