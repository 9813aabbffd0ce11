/* libbeamrig writes the report lines of docs/programs.md: to the agent's shared file if there is one, and otherwise to
 * standard output. It links only the C library. */
#include "dut/client/beamrig.h"

#include "common/base/clock.h"
#include "dut/client/iteration_timer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reports are dropped while the agent has this many bytes still to read. */
static constexpr blkcnt_t MAX_BACKLOG_SIZE = 256 << 20;
static constexpr blkcnt_t STAT_BLOCK_SIZE = 512;
/* The capacity for a line's verb and options, and for everything else but its payload and text. */
static constexpr size_t MAX_HEAD_SIZE = 200;
static constexpr size_t MAX_LINE_OVERHEAD = 200;
/* Without an agent a person reads the lines, so a larger payload is omitted, and progress is printed at an interval. */
static constexpr size_t MAX_PRINTED_PAYLOAD_SIZE = 64;
static constexpr int64_t PRINT_INTERVAL_NS = SECOND_NS / 2;

/* Formats a duration with integers, because the program's locale may have a decimal comma. */
#define SECONDS_FORMAT "seconds=%lld.%09lld"
#define SECONDS_ARGUMENTS(ns) (long long)((ns) / SECOND_NS), (long long)((ns) % SECOND_NS)

struct beamrig {
    struct iteration_timer timer;
    int shared_file_fd; /* -1 without an agent. */
    bool is_in_iteration, has_failed;
    int64_t last_iteration_ns;        /* The duration of the latest iteration. */
    int64_t lost_report_count;        /* Reports that could not be written, and whose loss is not yet reported. */
    struct progress printed_progress; /* Without an agent: as of the latest `end` line. */
};

static bool has_agent(const struct beamrig *rig)
{
    return rig->timer.page != nullptr;
}

/* A shell or a launcher may have closed the descriptor, or reused its number, so the file's name is checked. */
static bool is_shared_file_inherited(void)
{
    static const char expected_prefix[] = "/memfd:" CHANNEL_EXTERNAL_FILE_NAME " ";
    char link_path[32], target[sizeof expected_prefix] = "";
    snprintf(link_path, sizeof link_path, "/proc/self/fd/%d", CHANNEL_PAGE_FD);
    return readlink(link_path, target, sizeof target - 1) >= 0 && strcmp(target, expected_prefix) == 0;
}

static void connect_to_agent(struct beamrig *rig)
{
    if (!is_shared_file_inherited())
        return;
    struct channel_page *page = mmap(nullptr, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, CHANNEL_PAGE_FD, 0);
    if (page == MAP_FAILED)
        return;
    rig->timer.page = page;
    rig->shared_file_fd = fcntl(CHANNEL_PAGE_FD, F_DUPFD_CLOEXEC, CHANNEL_PAGE_FD + 1);
    /* A script may run the benchmark repeatedly within one run, so the counters continue from the page. */
    channel_read_progress(page, &rig->timer.progress);
}

static bool write_bytes(const struct beamrig *rig, const char *bytes, size_t size)
{
    if (!has_agent(rig))
        return fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0;
    /* The agent deallocates what it has read, so the file's allocated blocks are its backlog. */
    struct stat status;
    if (fstat(rig->shared_file_fd, &status) != 0 || status.st_blocks >= MAX_BACKLOG_SIZE / STAT_BLOCK_SIZE)
        return false;
    return write(rig->shared_file_fd, bytes, size) == (ssize_t)size;
}

/* Returns the end of what it has written. */
static char *append_hex(char *cursor, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        *cursor++ = digits[bytes[i] >> 4];
        *cursor++ = digits[bytes[i] & 15];
    }
    return cursor;
}

/* Replaces control characters with spaces, so that the text stays on one line. Returns the end of what it has written.
 */
static char *append_text(char *cursor, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *cursor++ = (char)((unsigned char)text[i] < ' ' ? ' ' : text[i]);
    return cursor;
}

/* Writes "@beamrig HEAD [at=TIME] [payload=HEX] [-- TEXT]" in one call, so that a crash cannot leave half of a line.
 * `head` is the verb and its options. */
static bool write_line(const struct beamrig *rig, const char *head, const char *text, const uint8_t *payload,
                       size_t payload_size)
{
    size_t text_size = text ? strnlen(text, CHANNEL_MAX_TEXT_SIZE) : 0;
    char *line = malloc(MAX_HEAD_SIZE + MAX_LINE_OVERHEAD + 2 * payload_size + text_size);
    if (!line)
        return false;
    char *cursor = stpcpy(line, CHANNEL_LINE_MARKER);
    cursor = stpcpy(cursor, head);
    /* The agent reads the shared file later, so the line carries its own time. */
    if (has_agent(rig))
        cursor += snprintf(cursor, MAX_LINE_OVERHEAD / 2, " at=%lld", (long long)clock_get_monotonic_ns());
    if (payload_size)
        cursor = append_hex(stpcpy(cursor, " payload="), payload, payload_size);
    if (text_size)
        cursor = append_text(stpcpy(cursor, " -- "), text, text_size);
    *cursor++ = '\n';
    bool is_written = write_bytes(rig, line, cursor - line);
    free(line);
    return is_written;
}

/* Without an agent, prints one `end` line for the iterations since the previous one. */
static void print_progress(struct beamrig *rig)
{
    const struct progress *progress = &rig->timer.progress;
    int64_t new_iteration_count = progress->iteration_count - rig->printed_progress.iteration_count;
    if (has_agent(rig) || new_iteration_count == 0)
        return;
    char head[MAX_HEAD_SIZE];
    snprintf(head, sizeof head, "end count=%lld " SECONDS_FORMAT, (long long)new_iteration_count,
             SECONDS_ARGUMENTS(progress->busy_ns - rig->printed_progress.busy_ns));
    write_line(rig, head, nullptr, nullptr, 0);
    rig->printed_progress = *progress;
}

/* Tries to add a journal note about the reports that were lost. */
static void report_losses(struct beamrig *rig)
{
    char text[MAX_HEAD_SIZE];
    snprintf(text, sizeof text,
             "%lld reports were lost; the iterations since the first loss are excluded from the exposure",
             (long long)rig->lost_report_count);
    if (write_line(rig, "note", text, nullptr, 0))
        rig->lost_report_count = 0;
}

/* Writes one report, after any that must precede it. Returns 0, or -1 if the report is lost. */
static int send_report(struct beamrig *rig, const char *head, const char *text, const void *payload,
                       size_t payload_size)
{
    if (!rig)
        return -1;
    print_progress(rig);
    if (rig->lost_report_count)
        report_losses(rig);
    if (write_line(rig, head, text, payload, payload_size))
        return 0;
    rig->lost_report_count++;
    return -1;
}

struct beamrig *beamrig_open(const char *setup)
{
    struct beamrig *rig = calloc(1, sizeof *rig);
    if (!rig)
        return nullptr;
    rig->shared_file_fd = -1;
    connect_to_agent(rig);
    send_report(rig, "setup", setup, nullptr, 0);
    return rig;
}

void beamrig_close(struct beamrig *rig)
{
    if (!rig)
        return;
    if (!rig->has_failed)
        send_report(rig, "done", nullptr, nullptr, 0);
    if (has_agent(rig)) {
        munmap(rig->timer.page, sizeof *rig->timer.page);
        close(rig->shared_file_fd);
    }
    free(rig);
}

void beamrig_begin_iteration(struct beamrig *rig)
{
    if (!rig || rig->has_failed)
        return;
    iteration_timer_begin(&rig->timer);
    rig->is_in_iteration = true;
}

void beamrig_end_iteration(struct beamrig *rig)
{
    if (!rig || rig->has_failed || !rig->is_in_iteration)
        return;
    struct iteration_timer *timer = &rig->timer;
    /* While SDCs cannot be reported, their exposure must not be counted either: the time is withheld, then dropped. */
    bool is_losing_reports = rig->lost_report_count > 0;
    iteration_timer_end(timer, is_losing_reports);
    timer->pending_busy_ns = 0;

    int64_t end_ns = timer->progress.last_iteration_end_ns;
    rig->is_in_iteration = false;
    rig->last_iteration_ns = end_ns - timer->iteration_start_ns;
    if (is_losing_reports)
        report_losses(rig);
    if (!has_agent(rig) && end_ns - rig->printed_progress.last_iteration_end_ns >= PRINT_INTERVAL_NS)
        print_progress(rig);
}

void beamrig_step(struct beamrig *rig, const char *operation)
{
    /* Steps before the first iteration are part of loading. */
    if (rig && !rig->has_failed && rig->timer.progress.start_ns)
        iteration_timer_step(&rig->timer, operation ? operation : "");
}

static const char *get_severity_option(enum beamrig_severity severity)
{
    switch (severity) {
    case BEAMRIG_CRITICAL:
        return " critical";
    case BEAMRIG_TOLERABLE:
        return " tolerable";
    case BEAMRIG_UNJUDGED:
        break;
    }
    return "";
}

int beamrig_sdc(struct beamrig *rig, enum beamrig_severity severity, size_t wrong_values, const char *details,
                const void *payload, size_t payload_size)
{
    if (!rig)
        return -1;
    int64_t iteration = rig->timer.progress.iteration_count;
    int64_t duration_ns = rig->last_iteration_ns;
    if (rig->is_in_iteration) {
        iteration++;
        duration_ns = clock_get_monotonic_ns() - rig->timer.iteration_start_ns;
    }
    size_t full_size = payload ? payload_size : 0;
    size_t kept_size = MIN(full_size, CHANNEL_MAX_PAYLOAD_SIZE);
    if (!has_agent(rig) && full_size > MAX_PRINTED_PAYLOAD_SIZE)
        kept_size = 0;

    char head[MAX_HEAD_SIZE];
    int length =
        snprintf(head, sizeof head, "sdc%s iteration=%lld wrong=%zu " SECONDS_FORMAT, get_severity_option(severity),
                 (long long)iteration, wrong_values, SECONDS_ARGUMENTS(duration_ns));
    if (kept_size < full_size)
        snprintf(head + length, sizeof head - length, " omitted=%zu", full_size - kept_size);
    return send_report(rig, head, details, payload, kept_size);
}

int beamrig_fatal(struct beamrig *rig, const char *message)
{
    if (rig)
        rig->has_failed = true;
    return send_report(rig, "fatal", message, nullptr, 0);
}

int beamrig_note(struct beamrig *rig, const char *text)
{
    return send_report(rig, "note", text, nullptr, 0);
}
