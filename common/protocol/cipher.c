#include "common/protocol/cipher.h"

#include "common/base/file.h"

#include <assert.h>
#include <endian.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* The digit is the protocol version. */
static const uint8_t protocol_id[] = {'B', 'E', 'A', 'M', 'R', 'I', 'G', '1'};

static constexpr size_t MAX_KEY_FILE_SIZE = 1024;

static bool init_libsodium(struct error *err)
{
    return sodium_init() >= 0 || fail(err, "cannot initialize libsodium");
}

bool cipher_create_key_file(const char *path, struct error *err)
{
    if (!init_libsodium(err))
        return false;
    struct cipher_key key;
    randombytes_buf(key.bytes, CIPHER_KEY_SIZE);
    char text[2 * CIPHER_KEY_SIZE + sizeof "\n"] = "";
    sodium_bin2hex(text, sizeof text, key.bytes, CIPHER_KEY_SIZE);
    text[2 * CIPHER_KEY_SIZE] = '\n';
    return file_create(path, 0600, text, err);
}

bool cipher_read_key_file(struct cipher_key *key, const char *path, struct error *err)
{
    if (!init_libsodium(err))
        return false;
    char *text = file_read_text(path, MAX_KEY_FILE_SIZE, err);
    if (!text)
        return fail_with_context(err, "cannot read the campaign key, which `beamrig init` creates");
    /* An editor may have added white space or a UTF-8 byte order mark. */
    const char *ignored_bytes = " \t\r\n\xef\xbb\xbf";
    size_t size = 0;
    int status = sodium_hex2bin(key->bytes, CIPHER_KEY_SIZE, text, strlen(text), ignored_bytes, &size, nullptr);
    free(text);
    if (status != 0 || size != CIPHER_KEY_SIZE)
        return fail(err,
                    "%s: not a campaign key: expected %zu hexadecimal digits; copy the campaign.key that "
                    "`beamrig init` created",
                    path, 2 * CIPHER_KEY_SIZE);
    return true;
}

void cipher_init(struct cipher *cipher, enum cipher_role role, const struct cipher_key *key)
{
    *cipher = (struct cipher){.role = role, .campaign_key = *key};
    memcpy(cipher->handshake, protocol_id, sizeof protocol_id);
    randombytes_buf(cipher->handshake + sizeof protocol_id, CIPHER_HANDSHAKE_SIZE - sizeof protocol_id);
}

/* Returns the key of one direction: the BLAKE2b hash, keyed with the campaign key, of the direction and both
 * handshakes. */
static struct cipher_key derive_key(const struct cipher_key *campaign_key, bool is_sender_daemon,
                                    const uint8_t *sender_handshake, const uint8_t *receiver_handshake)
{
    uint8_t context[1 + 2 * CIPHER_HANDSHAKE_SIZE] = {is_sender_daemon};
    memcpy(context + 1, sender_handshake, CIPHER_HANDSHAKE_SIZE);
    memcpy(context + 1 + CIPHER_HANDSHAKE_SIZE, receiver_handshake, CIPHER_HANDSHAKE_SIZE);
    struct cipher_key key;
    crypto_generichash(key.bytes, CIPHER_KEY_SIZE, context, sizeof context, campaign_key->bytes, CIPHER_KEY_SIZE);
    return key;
}

bool cipher_derive_keys(struct cipher *cipher, const uint8_t *peer_handshake, struct error *err)
{
    if (memcmp(peer_handshake, protocol_id, sizeof protocol_id) != 0)
        return fail(err, "the peer does not use this version of the beamrig protocol: expected a handshake that "
                         "starts with BEAMRIG1");
    bool is_daemon = cipher->role == CIPHER_ROLE_DAEMON;
    cipher->send_key = derive_key(&cipher->campaign_key, is_daemon, cipher->handshake, peer_handshake);
    cipher->receive_key = derive_key(&cipher->campaign_key, !is_daemon, peer_handshake, cipher->handshake);
    return true;
}

void cipher_encrypt_frame(struct cipher *cipher, uint8_t *content, size_t size)
{
    assert(size >= CIPHER_TAG_SIZE);
    /* The 12-byte nonce is the frame number, little-endian, padded with zeros. */
    const uint64_t nonce[2] = {htole64(cipher->sent_frame_count)};
    cipher->sent_frame_count++;
    crypto_aead_chacha20poly1305_ietf_encrypt(content, nullptr, content, size - CIPHER_TAG_SIZE, nullptr, 0, nullptr,
                                              (const uint8_t *)nonce, cipher->send_key.bytes);
}

bool cipher_decrypt_frame(struct cipher *cipher, uint8_t *content, size_t size, struct error *err)
{
    const uint64_t nonce[2] = {htole64(cipher->received_frame_count)};
    cipher->received_frame_count++;
    if (crypto_aead_chacha20poly1305_ietf_decrypt(content, nullptr, nullptr, content, size, nullptr, 0,
                                                  (const uint8_t *)nonce, cipher->receive_key.bytes) != 0)
        return fail(err,
                    "a frame failed authentication: the peer has a different campaign key, or the frame was altered");
    return true;
}
