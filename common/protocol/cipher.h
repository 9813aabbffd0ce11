/* The campaign key, and the authenticated encryption of one connection with it (ChaCha20-Poly1305). docs/protocol.md
 * has the key derivation. The only I/O is that of the key file, and nothing needs to be freed. */
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

constexpr size_t CIPHER_KEY_SIZE = 32;
constexpr size_t CIPHER_TAG_SIZE = 16;
/* A handshake is the 8-byte protocol identifier and 32 random bytes. */
constexpr size_t CIPHER_HANDSHAKE_SIZE = 40;

struct cipher_key {
    uint8_t bytes[CIPHER_KEY_SIZE];
};

/* Writes a new random key, in hexadecimal, to a new file that only its owner can read. */
bool cipher_create_key_file(const char *path, struct error *err);
/* Reads such a file. It also initializes libsodium, which the functions below require. */
bool cipher_read_key_file(struct cipher_key *key, const char *path, struct error *err);

enum cipher_role : uint8_t { CIPHER_ROLE_AGENT, CIPHER_ROLE_DAEMON };

/* One end of a connection. */
struct cipher {
    enum cipher_role role;
    struct cipher_key campaign_key, send_key, receive_key;
    uint8_t handshake[CIPHER_HANDSHAKE_SIZE];        /* This end's, which must be sent first. */
    uint64_t sent_frame_count, received_frame_count; /* They are the nonces of the next frames. */
};

/* Starts a connection with a new random handshake. */
void cipher_init(struct cipher *cipher, enum cipher_role role, const struct cipher_key *key);
/* Derives the key of each direction from both handshakes, so that a frame recorded on another connection cannot be
 * replayed. Fails if the peer's handshake is not of this protocol version. */
bool cipher_derive_keys(struct cipher *cipher, const uint8_t *peer_handshake, struct error *err);

/* Encrypts the next outgoing frame in place. The last CIPHER_TAG_SIZE of the `size` bytes receive the tag. */
void cipher_encrypt_frame(struct cipher *cipher, uint8_t *content, size_t size);
/* Authenticates and decrypts the next incoming frame in place. `size` includes the tag. */
[[nodiscard]] bool cipher_decrypt_frame(struct cipher *cipher, uint8_t *content, size_t size, struct error *err);
