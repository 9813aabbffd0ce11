/* Tests of the framing, the encryption and the progress page. */
#include "common/base/memory.h"
#include "common/base/random.h"
#include "common/protocol/cipher.h"
#include "common/protocol/frame.h"
#include "common/protocol/progress.h"
#include "dut/client/channel.h"

#include "tests/unit/unit.h"

#include <sodium.h>
#include <string.h>

static struct error err;

TEST(test_frame_is_reassembled_from_fragments_of_any_size)
{
    uint64_t random_state = 2;
    uint8_t payload[300] = {0, 1, 0, 255};
    struct frame_buffer buffer = {};
    for (size_t payload_size = 0; payload_size < sizeof payload; payload_size++) {
        json_auto_t *body = json_pack("{s:s, s:i}", "type", "sdc", "n", (int)payload_size);
        size_t frame_size, content_size = 0;
        uint8_t *frame = frame_encode(&(struct message){.body = body, .payload = payload, .payload_size = payload_size},
                                      &frame_size);
        uint8_t *content = nullptr;
        for (size_t offset = 0; offset < frame_size;) {
            assert_null(content);
            size_t fragment_size = 1 + random_next(&random_state) % (frame_size - offset);
            memcpy(frame_buffer_reserve(&buffer, fragment_size), frame + offset, fragment_size);
            buffer.end += fragment_size;
            offset += fragment_size;
            assert_true(frame_buffer_extract_frame(&buffer, FRAME_MAX_SIZE, &content, &content_size, &err));
        }
        struct message message;
        assert_true(frame_decode(&message, content, content_size, &err));
        assert_true(json_equal(message.body, body));
        assert_int_equal(message.payload_size, payload_size);
        assert_memory_equal(message.payload, payload, payload_size);
        message_free(&message);
        free(frame);
    }
    free(buffer.bytes);
}

TEST(test_oversized_frame_is_rejected_before_its_content_arrives)
{
    struct frame_buffer buffer = {.bytes = (uint8_t[]){0xff, 0xff, 0xff, 0x7f}, .end = 4, .capacity = 4};
    uint8_t *content;
    size_t size;
    assert_false(frame_buffer_extract_frame(&buffer, FRAME_MAX_SIZE, &content, &size, &err));
}

TEST(test_frame_decode_rejects_content_without_a_terminated_typed_object)
{
    static const char *const contents[] = {"", "[]", "{}", "{\"type\":1}", "{\"type\":\"a\"", "\xff"};
    struct message message;
    for (size_t i = 0; i < COUNT_OF(contents); i++)
        assert_false(frame_decode(&message, (const uint8_t *)contents[i], strlen(contents[i]) + 1, &err));
    const char *unterminated = "{\"type\":\"a\"}";
    assert_false(frame_decode(&message, (const uint8_t *)unterminated, strlen(unterminated), &err));
}

struct encrypted_frame {
    uint8_t bytes[8 + CIPHER_TAG_SIZE];
};

/* The agent's key is {1}, and the daemon's is {daemon_key_byte}. */
static void exchange_handshakes(struct cipher *agent, struct cipher *daemon, uint8_t daemon_key_byte)
{
    cipher_init(agent, CIPHER_ROLE_AGENT, &(struct cipher_key){{1}});
    cipher_init(daemon, CIPHER_ROLE_DAEMON, &(struct cipher_key){{daemon_key_byte}});
    assert_true(cipher_derive_keys(agent, daemon->handshake, &err));
    assert_true(cipher_derive_keys(daemon, agent->handshake, &err));
}

static struct encrypted_frame encrypt_secret(struct cipher *sender)
{
    struct encrypted_frame frame = {"secret"};
    cipher_encrypt_frame(sender, frame.bytes, sizeof frame);
    assert_memory_not_equal(frame.bytes, "secret", sizeof "secret");
    return frame;
}

/* Both arguments are copies, so the receiver's frame count does not advance. */
static bool can_decrypt_secret(struct cipher receiver, struct encrypted_frame frame)
{
    return cipher_decrypt_frame(&receiver, frame.bytes, sizeof frame, &err) &&
           strcmp((char *)frame.bytes, "secret") == 0;
}

TEST(test_cipher_decrypts_only_the_next_unaltered_frame_of_its_connection)
{
    struct cipher agent, daemon, other_agent, other_daemon;
    exchange_handshakes(&agent, &daemon, 1);
    exchange_handshakes(&other_agent, &other_daemon, 1);
    struct encrypted_frame first = encrypt_secret(&agent);
    struct encrypted_frame second = encrypt_secret(&agent);
    assert_true(can_decrypt_secret(daemon, first));
    assert_false(can_decrypt_secret(daemon, second));      /* Out of order. */
    assert_false(can_decrypt_secret(other_daemon, first)); /* Replayed on another connection. */
    assert_false(can_decrypt_secret(agent, first));        /* Reflected to its sender. */
    for (size_t bit = 0; bit < 8 * sizeof first; bit++) {
        struct encrypted_frame altered = first;
        altered.bytes[bit / 8] ^= 1U << bit % 8;
        assert_false(can_decrypt_secret(daemon, altered));
    }
}

TEST(test_cipher_with_a_different_key_decrypts_nothing)
{
    struct cipher agent, daemon;
    exchange_handshakes(&agent, &daemon, 2);
    assert_false(can_decrypt_secret(daemon, encrypt_secret(&agent)));
}

TEST(test_progress_with_a_flipped_bit_or_a_future_time_is_implausible)
{
    const struct progress published = {10, 900, 50, 30, 1000, 1100, 2000, 2010, "head"};
    struct channel_page page = {};
    channel_publish_progress(&page, &published);
    struct progress received;
    assert_true(channel_read_progress(&page, &received));
    assert_true(progress_is_plausible(&received, 3000));
    received.busy_ns ^= INT64_C(1) << 40;
    assert_false(progress_is_plausible(&received, 3000));
    assert_false(progress_is_plausible(&published, 2005));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frame_is_reassembled_from_fragments_of_any_size),
        cmocka_unit_test(test_oversized_frame_is_rejected_before_its_content_arrives),
        cmocka_unit_test(test_frame_decode_rejects_content_without_a_terminated_typed_object),
        cmocka_unit_test(test_cipher_decrypts_only_the_next_unaltered_frame_of_its_connection),
        cmocka_unit_test(test_cipher_with_a_different_key_decrypts_nothing),
        cmocka_unit_test(test_progress_with_a_flipped_bit_or_a_future_time_is_implausible),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, nullptr, nullptr);
}
