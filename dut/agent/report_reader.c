#include "dut/agent/report_reader.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "dut/client/channel.h"

#include <fcntl.h>
#include <unistd.h>

static constexpr size_t READ_SIZE = 1 << 20;
/* Limits on the reads of the shared file. The first keeps the loop responsive. The second exceeds the largest backlog
 * that libbeamrig builds up. */
static constexpr int MAX_READS_PER_POLL = 16;
static constexpr int MAX_READS_PER_DRAIN = 1024;
/* Fits an `sdc` line with the largest payload in hexadecimal. Longer text without a newline is handled as a line. */
static constexpr size_t MAX_LINE_SIZE = 2 * CHANNEL_MAX_PAYLOAD_SIZE + 4 * CHANNEL_MAX_TEXT_SIZE;

static void on_datagram(void *owner, struct string_view datagram, int64_t time_ns)
{
    struct report_reader *reader = owner;
    external_run_handle_datagram(reader->protocol.run, datagram, time_ns);
}

bool report_reader_open(struct report_reader *reader, uv_loop_t *loop, int log_port, struct error *err)
{
    if (!reader->protocol.run->command->uses_log_helper)
        return true;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(log_port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct in_addr any_sender = {htonl(INADDR_ANY)};
    reader->udp_receiver = udp_receiver_open(loop, address, any_sender, on_datagram, reader, err);
    return reader->udp_receiver != nullptr;
}

void report_reader_close(struct report_reader *reader)
{
    udp_receiver_close(reader->udp_receiver);
    free(reader->stdout_buffer.bytes);
    free(reader->shared_file_buffer.bytes);
}

/* Consumes the first `size` bytes of the buffer as one line. */
static void handle_line(struct report_reader *reader, struct frame_buffer *buffer, size_t size)
{
    struct string_view line = {(const char *)frame_buffer_consume(buffer, size), size};
    /* A libLogHelper program reports only in datagrams. */
    bool is_report = !reader->protocol.run->command->uses_log_helper &&
                     line_protocol_handle_line(&reader->protocol, line, clock_get_monotonic_ns());
    if (!is_report)
        reader->on_other_output(reader->owner, line);
}

static void handle_unterminated_line(struct report_reader *reader, struct frame_buffer *buffer)
{
    if (buffer->start < buffer->end)
        handle_line(reader, buffer, buffer->end - buffer->start);
}

/* Appends the `new_size` bytes that were read into the buffer's free space, and handles the lines that they complete.
 * Only the new bytes are searched for a newline, so that the cost of a long line is linear in its size. */
static void handle_new_bytes(struct report_reader *reader, struct frame_buffer *buffer, size_t new_size)
{
    size_t search_offset = buffer->end;
    buffer->end += new_size;
    while (true) {
        const uint8_t *newline = memchr(buffer->bytes + search_offset, '\n', buffer->end - search_offset);
        if (!newline)
            break;
        search_offset = newline + 1 - buffer->bytes;
        handle_line(reader, buffer, search_offset - buffer->start);
    }
    if (buffer->end - buffer->start >= MAX_LINE_SIZE)
        handle_unterminated_line(reader, buffer);
}

ssize_t report_reader_read_stdout(struct report_reader *reader, int fd)
{
    ssize_t size = read(fd, frame_buffer_reserve(&reader->stdout_buffer, READ_SIZE), READ_SIZE);
    if (size > 0)
        handle_new_bytes(reader, &reader->stdout_buffer, size);
    return size;
}

static void read_shared_file(struct report_reader *reader, int max_read_count)
{
    struct frame_buffer *buffer = &reader->shared_file_buffer;
    off_t previous_bytes_read = reader->shared_file_bytes_read;
    for (int i = 0; i < max_read_count; i++) {
        ssize_t size = pread(reader->shared_file_fd, frame_buffer_reserve(buffer, READ_SIZE), READ_SIZE,
                             CHANNEL_LINES_OFFSET + reader->shared_file_bytes_read);
        if (size <= 0)
            break;
        reader->shared_file_bytes_read += size;
        reader->on_shared_file_read(reader->owner);
        handle_new_bytes(reader, buffer, size);
    }
    /* This frees the memory of what has been read. libbeamrig measures the backlog by the file's allocated blocks. */
    if (reader->shared_file_bytes_read > previous_bytes_read)
        fallocate(reader->shared_file_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, CHANNEL_LINES_OFFSET,
                  reader->shared_file_bytes_read);
}

void report_reader_poll(struct report_reader *reader)
{
    read_shared_file(reader, MAX_READS_PER_POLL);
    if (reader->udp_receiver)
        udp_receiver_drain(reader->udp_receiver);
}

void report_reader_drain(struct report_reader *reader)
{
    read_shared_file(reader, MAX_READS_PER_DRAIN);
    if (reader->udp_receiver)
        udp_receiver_drain(reader->udp_receiver);
    handle_unterminated_line(reader, &reader->shared_file_buffer);
    handle_unterminated_line(reader, &reader->stdout_buffer);
}

void report_reader_report_losses(struct report_reader *reader, int64_t time_ns)
{
    if (reader->udp_receiver)
        external_run_report_dropped_datagrams(reader->protocol.run,
                                              udp_receiver_take_losses(reader->udp_receiver).dropped_count, time_ns);
}
