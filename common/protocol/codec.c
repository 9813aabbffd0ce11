#include "common/protocol/codec.h"

#include "common/base/memory.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

/* Enough for a hello. It bounds the memory that a peer without the key can make this process allocate. */
static constexpr size_t MAX_UNAUTHENTICATED_FRAME_SIZE = 4096;

static enum codec_event decode_handshake(struct codec *codec, struct error *err)
{
    const uint8_t *handshake = frame_buffer_consume(&codec->receive_buffer, CIPHER_HANDSHAKE_SIZE);
    if (!handshake)
        return CODEC_NEED_MORE_DATA;
    codec->has_peer_handshake = cipher_derive_keys(&codec->cipher, handshake, err);
    return codec->has_peer_handshake ? CODEC_HANDSHAKE : CODEC_ERROR;
}

enum codec_event codec_decode_next(struct codec *codec, struct message *message, struct error *err)
{
    if (!codec->has_peer_handshake)
        return decode_handshake(codec, err);
    size_t max_size = codec->is_peer_authenticated ? FRAME_MAX_SIZE : MAX_UNAUTHENTICATED_FRAME_SIZE;
    uint8_t *content;
    size_t size;
    if (!frame_buffer_extract_frame(&codec->receive_buffer, max_size, &content, &size, err))
        return CODEC_ERROR;
    if (!content)
        return CODEC_NEED_MORE_DATA;
    if (!cipher_decrypt_frame(&codec->cipher, content, size, err) ||
        !frame_decode(message, content, size - CIPHER_TAG_SIZE, err))
        return CODEC_ERROR;
    codec->is_peer_authenticated = true;
    return CODEC_MESSAGE;
}

uint8_t *codec_encrypt_frame(struct codec *codec, const uint8_t *frame, size_t *size)
{
    /* The send key is zero before the handshake. Either flag proves the handshake, so one bit flip does not abort. */
    assert(codec->has_peer_handshake || codec->is_peer_authenticated);
    size_t plain_size = *size - FRAME_LENGTH_SIZE;
    size_t content_size = plain_size + CIPHER_TAG_SIZE;
    *size = FRAME_LENGTH_SIZE + content_size;

    uint8_t *encrypted = memory_resize(nullptr, *size);
    uint32_t length = htole32(content_size);
    memcpy(encrypted, &length, FRAME_LENGTH_SIZE);
    memcpy(encrypted + FRAME_LENGTH_SIZE, frame + FRAME_LENGTH_SIZE, plain_size);
    cipher_encrypt_frame(&codec->cipher, encrypted + FRAME_LENGTH_SIZE, content_size);
    return encrypted;
}
