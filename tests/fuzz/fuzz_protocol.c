/* Fuzzes the daemon's end of a connection: the codec, the message parsers and the supervisor. Each input is used three
 * times, once for each peer_mode. */
#include "common/base/memory.h"
#include "common/protocol/codec.h"
#include "daemon/supervision/supervisor.h"

#include <sodium.h>
#include <string.h>

enum peer_mode : uint8_t {
    PEER_RAW,             /* A peer without the key sends the input as it is. */
    PEER_AFTER_HANDSHAKE, /* The same, after a valid handshake. */
    PEER_AUTHENTICATED,   /* A peer with the key sends each line of the input as an encrypted frame. */
};

static const struct cipher_key key = {{7}};
static constexpr int64_t MESSAGE_INTERVAL_US = 400'000;

struct receiver {
    struct codec codec;
    struct supervisor supervisor;
    int64_t now_us;
    int message_count;
};

/* Like the daemon, this passes on a message that is only partly valid. One that the supervisor has no input for is a
 * tick. */
static void handle_message(struct receiver *receiver, const struct message *message)
{
    struct agent_message parsed;
    (void)agent_message_parse_json(&parsed, message->body, &(struct error){});
    struct supervisor_input input = {.type = INPUT_TICK};
    if (parsed.type == AGENT_MESSAGE_HEARTBEAT)
        input = (struct supervisor_input){.type = INPUT_HEARTBEAT, .heartbeat = &parsed.heartbeat};
    else if (parsed.type == AGENT_MESSAGE_RECORD && parsed.record.type != RECORD_UNKNOWN)
        input = (struct supervisor_input){.type = INPUT_RECORD, .record = &parsed.record};
    receiver->message_count++;
    receiver->now_us += MESSAGE_INTERVAL_US;
    (void)supervisor_handle_input(&receiver->supervisor, &input, receiver->now_us);
}

/* Returns false if the connection must be closed. */
static bool receive_bytes(struct receiver *receiver, const uint8_t *bytes, size_t size)
{
    struct frame_buffer *buffer = &receiver->codec.receive_buffer;
    /* The extra byte keeps the destination from being a null pointer when `size` is 0. */
    memcpy(frame_buffer_reserve(buffer, size + 1), bytes, size);
    buffer->end += size;
    while (true) {
        struct message message;
        switch (codec_decode_next(&receiver->codec, &message, &(struct error){})) {
        case CODEC_NEED_MORE_DATA:
            return true;
        case CODEC_ERROR:
            return false;
        case CODEC_HANDSHAKE:
            break;
        case CODEC_MESSAGE:
            handle_message(receiver, &message);
            message_free(&message);
            break;
        }
    }
}

/* Sends each line as the content of an encrypted frame, in two fragments. Its newline becomes the body's zero byte. */
static void send_lines_as_frames(struct receiver *receiver, struct codec *peer, const uint8_t *data, size_t size)
{
    for (bool is_open = true; is_open && size;) {
        const uint8_t *newline = memchr(data, '\n', size);
        size_t text_size = newline ? (size_t)(newline - data) : size;
        size_t line_size = newline ? text_size + 1 : text_size;
        size_t frame_size = FRAME_LENGTH_SIZE + line_size;
        uint8_t *frame = memory_allocate_zeroed(frame_size, 1);
        memcpy(frame + FRAME_LENGTH_SIZE, data, text_size);
        uint8_t *encrypted = codec_encrypt_frame(peer, frame, &frame_size);
        size_t split_offset = data[0] % frame_size;
        is_open = receive_bytes(receiver, encrypted, split_offset) &&
                  receive_bytes(receiver, encrypted + split_offset, frame_size - split_offset);
        free(encrypted);
        free(frame);
        data += line_size;
        size -= line_size;
    }
}

static void fuzz_connection(enum peer_mode mode, const uint8_t *data, size_t size)
{
    struct receiver receiver = {.supervisor.settings = {.hang_timeout_us = 2'000'000,
                                                        .load_timeout_us = 3'000'000,
                                                        .silence_timeout_us = 1'000'000,
                                                        .boot_timeout_us = 2'000'000,
                                                        .outage_timeout_us = 3'000'000,
                                                        .can_reboot = true,
                                                        .can_power_cycle = true}};
    struct codec peer = {};
    cipher_init(&receiver.codec.cipher, CIPHER_ROLE_DAEMON, &key);
    cipher_init(&peer.cipher, CIPHER_ROLE_AGENT, &key);
    peer.has_peer_handshake = cipher_derive_keys(&peer.cipher, receiver.codec.cipher.handshake, &(struct error){});
    if (mode != PEER_RAW)
        receive_bytes(&receiver, peer.cipher.handshake, CIPHER_HANDSHAKE_SIZE);
    if (mode == PEER_AUTHENTICATED) {
        send_lines_as_frames(&receiver, &peer, data, size);
    } else {
        receive_bytes(&receiver, data, size);
        if (receiver.message_count > 0)
            abort(); /* A peer without the key has delivered a message. */
    }
    free(receiver.codec.receive_buffer.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (sodium_init() < 0)
        abort();
    fuzz_connection(PEER_RAW, data, size);
    fuzz_connection(PEER_AFTER_HANDSHAKE, data, size);
    fuzz_connection(PEER_AUTHENTICATED, data, size);
    return 0;
}
