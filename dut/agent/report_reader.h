/* Reads the three channels on which an external program can report, and passes the reports to its external_run: lines
 * on its standard output, lines that libbeamrig appends to the shared file, and libLogHelper's UDP datagrams. */
#pragma once

#include "common/net/udp_receiver.h"
#include "common/protocol/frame.h"
#include "dut/agent/line_protocol.h"

/* The owner sets `protocol.run` and the next four fields, zeroes the others, and calls report_reader_close. */
struct report_reader {
    struct line_protocol protocol;
    int shared_file_fd; /* Borrowed. */
    /* Receives each line that is not a report. */
    void (*on_other_output)(void *owner, struct string_view text);
    /* Called after lines have been read from the shared file, and before they are handled. The owner reads the progress
     * page here, so that the progress is not older than a `fatal` line, after which it is ignored. */
    void (*on_shared_file_read)(void *owner);
    void *owner;

    struct udp_receiver *udp_receiver; /* nullptr unless the program uses libLogHelper. */
    off_t shared_file_bytes_read;      /* Counted from CHANNEL_LINES_OFFSET. */
    struct frame_buffer stdout_buffer, shared_file_buffer;
};

/* Listens on the loopback port `log_port`, if the program uses libLogHelper. */
[[nodiscard]] bool report_reader_open(struct report_reader *reader, uv_loop_t *loop, int log_port, struct error *err);
/* Allowed without report_reader_open, and after its failure. */
void report_reader_close(struct report_reader *reader);

/* Reads the program's standard output once, handles its complete lines, and returns the result of read(). */
ssize_t report_reader_read_stdout(struct report_reader *reader, int fd);
/* Handles what has arrived in the shared file and as datagrams. */
void report_reader_poll(struct report_reader *reader);
/* The same after the program's exit. This also handles a last line that has no newline. */
void report_reader_drain(struct report_reader *reader);
/* Adds a journal note if datagrams have been dropped since the last call. */
void report_reader_report_losses(struct report_reader *reader, int64_t time_ns);
