#include "dut/agent/line_protocol.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "dut/client/channel.h"

#include <math.h>
#include <sodium.h>

static constexpr int64_t MAX_ITERATIONS_PER_LINE = 1'000'000'000;
static constexpr double MAX_DURATION_S = 1e8;

enum verb : uint8_t {
    VERB_BEGIN,
    VERB_END,
    VERB_STEP,
    VERB_SDC,
    VERB_SETUP,
    VERB_FATAL,
    VERB_NOTE,
    VERB_DONE,
    VERB_UNKNOWN
};

static const char *const verb_spellings[] = {
    [VERB_BEGIN] = "begin", [VERB_END] = "end",     [VERB_STEP] = "step", [VERB_SDC] = "sdc",
    [VERB_SETUP] = "setup", [VERB_FATAL] = "fatal", [VERB_NOTE] = "note", [VERB_DONE] = "done",
};

/* One parsed line. Each comment names the option that sets the field. */
struct report_line {
    enum verb verb;
    int64_t time_ns;                /* at= */
    int64_t iteration_count;        /* count= */
    int64_t duration_ns;            /* seconds=; -1 if it is not given. */
    int64_t iteration;              /* iteration=; -1 if it is not given. */
    int64_t wrong_value_count;      /* wrong= */
    int64_t omitted_bytes;          /* omitted= */
    enum sdc_severity severity;     /* critical or tolerable */
    bool requests_power_cycle;      /* power-cycle */
    struct string_view hex_payload; /* payload= */
    struct string_view text;        /* Everything after the options. */
};

/* Case is ignored, because a simple device may print only capitals. */
static bool is_keyword(struct string_view word, const char *keyword)
{
    return word.size == strlen(keyword) && strncasecmp(word.data, keyword, word.size) == 0;
}

static enum verb parse_verb(struct string_view word)
{
    for (size_t verb = 0; verb < COUNT_OF(verb_spellings); verb++)
        if (is_keyword(word, verb_spellings[verb]))
            return verb;
    return VERB_UNKNOWN;
}

/* Each option parser returns true, and stores the value, if `word` is a valid option. */

static bool parse_integer_option(struct string_view word, const char *prefix, int64_t *value)
{
    if (!string_view_consume_prefix(&word, prefix))
        return false;
    int64_t number = string_view_consume_integer(&word);
    if (number < 0 || word.size > 0)
        return false;
    *value = number;
    return true;
}

static bool parse_duration_option(struct string_view word, int64_t *duration_ns)
{
    if (!string_view_consume_prefix(&word, "seconds="))
        return false;
    double seconds = string_view_consume_number(&word);
    bool is_valid = seconds >= 0 && seconds < MAX_DURATION_S && word.size == 0;
    *duration_ns = is_valid ? llround(seconds * 1e9) : -1;
    return is_valid;
}

static bool parse_sdc_option(struct report_line *line, struct string_view word)
{
    if (is_keyword(word, "critical"))
        line->severity = SDC_SEVERITY_CRITICAL;
    else if (is_keyword(word, "tolerable"))
        line->severity = SDC_SEVERITY_TOLERABLE;
    else if (string_view_consume_prefix(&word, "payload="))
        line->hex_payload = word;
    else
        return parse_duration_option(word, &line->duration_ns) ||
               parse_integer_option(word, "iteration=", &line->iteration) ||
               parse_integer_option(word, "wrong=", &line->wrong_value_count) ||
               parse_integer_option(word, "omitted=", &line->omitted_bytes);
    return true;
}

static bool parse_option(struct report_line *line, struct string_view word)
{
    if (parse_integer_option(word, "at=", &line->time_ns))
        return true;
    if (line->verb == VERB_SDC)
        return parse_sdc_option(line, word);
    if (line->verb == VERB_END)
        return parse_duration_option(word, &line->duration_ns) ||
               parse_integer_option(word, "count=", &line->iteration_count);
    if (line->verb == VERB_FATAL && is_keyword(word, "power-cycle")) {
        line->requests_power_cycle = true;
        return true;
    }
    return false;
}

/* Parses what follows the marker. The text starts at the first word that is not an option, or after "--". If the verb
 * is unknown, the text includes it. */
static struct report_line parse_line(struct string_view remaining, int64_t now_ns)
{
    struct report_line line = {.time_ns = now_ns,
                               .iteration_count = 1,
                               .duration_ns = -1,
                               .iteration = -1,
                               .text = string_view_trim(remaining)};
    line.verb = parse_verb(string_view_consume_word(&remaining));
    if (line.verb == VERB_UNKNOWN)
        return line;
    struct string_view word;
    do {
        line.text = string_view_trim(remaining);
        word = string_view_consume_word(&remaining);
    } while (parse_option(&line, word));
    if (string_view_equals(word, "--"))
        line.text = string_view_trim(remaining);
    return line;
}

/* Counts a step, unless the program is still loading, and passes the progress to the run. */
static void add_step(struct line_protocol *protocol, int64_t time_ns)
{
    struct progress *progress = &protocol->progress;
    if (progress->start_ns == 0)
        return;
    int64_t step_ns = MAX(time_ns, progress->last_step_ns);
    int64_t interval_ns = step_ns - MAX(progress->last_step_ns, progress->start_ns);
    progress->step_count = MAX(progress->step_count + 1, progress->iteration_count);
    progress->max_step_interval_ns = MAX(progress->max_step_interval_ns, interval_ns);
    progress->last_step_ns = step_ns;
    external_run_update_progress(protocol->run, progress);
}

static void handle_setup(struct line_protocol *protocol, const struct report_line *line)
{
    protocol->last_boundary_ns = line->time_ns;
    protocol->iteration_offset = protocol->progress.iteration_count;
    external_run_set_header(protocol->run, line->text);
}

static void handle_begin(struct line_protocol *protocol, const struct report_line *line)
{
    protocol->iteration_start_ns = line->time_ns;
    if (protocol->progress.start_ns == 0)
        protocol->progress.start_ns = line->time_ns;
    add_step(protocol, line->time_ns);
}

static void handle_step(struct line_protocol *protocol, const struct report_line *line)
{
    struct progress *progress = &protocol->progress;
    int length = (int)MIN(line->text.size, sizeof progress->operation - 1);
    snprintf(progress->operation, sizeof progress->operation, "%.*s", length, line->text.data);
    add_step(protocol, line->time_ns);
}

/* Returns the duration of the iterations that an `end` line reports: the stated one, or else the time since `begin`, or
 * else the time since the previous `end` or `setup`. */
static int64_t get_end_duration_ns(const struct line_protocol *protocol, const struct report_line *line, int64_t end_ns)
{
    if (line->duration_ns >= 0)
        return line->duration_ns;
    int64_t start_ns = protocol->iteration_start_ns ? protocol->iteration_start_ns : protocol->last_boundary_ns;
    return start_ns ? MAX(end_ns - start_ns, 0) : 0;
}

/* Adds the iterations and the duration that an `end` line reports to the progress. */
static void handle_end(struct line_protocol *protocol, const struct report_line *line)
{
    struct progress *progress = &protocol->progress;
    struct log_run *log = &protocol->run->log;
    int64_t count = line->iteration_count;
    /* The last limit keeps the step count below the time since boot, as progress_is_plausible requires. */
    bool is_count_valid =
        count >= 1 && count <= MAX_ITERATIONS_PER_LINE && progress->iteration_count + count <= line->time_ns / 2;
    if (line->text.size || !is_count_valid) {
        external_run_report_note(protocol->run, "ignored an `end` line with an invalid option or count", line->text,
                                 line->time_ns);
        return;
    }
    int64_t end_ns = MAX(line->time_ns, progress->last_step_ns);
    int64_t duration_ns = get_end_duration_ns(protocol, line, end_ns);
    protocol->total_iteration_ns = MIN(protocol->total_iteration_ns + duration_ns, CLOCK_MAX_MONOTONIC_NS);
    protocol->last_iteration_ns = duration_ns / count;
    protocol->last_boundary_ns = end_ns;
    protocol->iteration_start_ns = 0;

    if (progress->start_ns == 0)
        progress->start_ns = MAX(end_ns - duration_ns, log->opened_ns);
    if (progress->iteration_count == 0)
        progress->first_iteration_end_ns = progress->start_ns + (end_ns - progress->start_ns) / count;
    progress->iteration_count += count;
    progress->last_iteration_end_ns = end_ns;
    progress->busy_ns = MIN(protocol->total_iteration_ns, end_ns - progress->start_ns);
    if (count > 1)
        log->report_stride = MAX(log->report_stride, count);
    add_step(protocol, end_ns);
}

/* Returns the stated iteration of an `sdc` line, or else the one in progress, or else the last one. */
static int64_t get_sdc_iteration(const struct line_protocol *protocol, const struct report_line *line)
{
    if (line->iteration >= 0)
        return protocol->iteration_offset + line->iteration;
    int64_t finished_count = protocol->run->log.progress.iteration_count;
    return protocol->iteration_start_ns ? finished_count + 1 : MAX(finished_count, 1);
}

/* Returns the duration of the iteration that an `sdc` line reports: the stated one, or else the measured one. */
static int64_t get_sdc_duration_ns(const struct line_protocol *protocol, const struct report_line *line)
{
    if (line->duration_ns >= 0)
        return line->duration_ns;
    if (protocol->iteration_start_ns)
        return MAX(line->time_ns - protocol->iteration_start_ns, 0);
    return protocol->last_iteration_ns;
}

static void handle_sdc(struct line_protocol *protocol, const struct report_line *line)
{
    size_t full_size = line->hex_payload.size / 2;
    size_t kept_size = MIN(full_size, CHANNEL_MAX_PAYLOAD_SIZE);
    size_t decoded_size = 0;
    unsigned char *payload = memory_allocate_zeroed(kept_size + 1, 1);
    if (kept_size && sodium_hex2bin(payload, kept_size, line->hex_payload.data, 2 * kept_size, nullptr, &decoded_size,
                                    nullptr) != 0) {
        external_run_report_note(protocol->run, "discarded the payload of an SDC, because it is not hexadecimal",
                                 line->text, line->time_ns);
        decoded_size = 0;
    }
    struct sdc_report report = {.time_ns = line->time_ns,
                                .iteration = get_sdc_iteration(protocol, line),
                                .wrong_value_count = line->wrong_value_count,
                                .busy_ns = get_sdc_duration_ns(protocol, line),
                                .severity = line->severity,
                                .message = line->text,
                                .payload = {(const char *)payload, decoded_size},
                                .omitted_bytes = line->omitted_bytes + (int64_t)(full_size - kept_size)};
    external_run_report_sdc(protocol->run, &report);
    free(payload);
}

static void dispatch_line(struct line_protocol *protocol, const struct report_line *line)
{
    switch (line->verb) {
    case VERB_BEGIN:
        handle_begin(protocol, line);
        break;
    case VERB_END:
        handle_end(protocol, line);
        break;
    case VERB_STEP:
        handle_step(protocol, line);
        break;
    case VERB_SDC:
        handle_sdc(protocol, line);
        break;
    case VERB_SETUP:
        handle_setup(protocol, line);
        break;
    case VERB_FATAL:
        external_run_report_failure(protocol->run, line->text, line->requests_power_cycle, line->time_ns);
        break;
    case VERB_NOTE:
        external_run_report_note(protocol->run, nullptr, line->text, line->time_ns);
        break;
    case VERB_DONE:
        external_run_report_completion(protocol->run, line->time_ns);
        break;
    case VERB_UNKNOWN:
        external_run_report_note(protocol->run, "ignored an @beamrig line with an unknown verb", line->text,
                                 line->time_ns);
        break;
    }
}

bool line_protocol_handle_line(struct line_protocol *protocol, struct string_view line, int64_t now_ns)
{
    /* The marker may follow noise from a serial line, or an earlier line that the program did not finish. */
    const char *marker = string_view_find(line, CHANNEL_LINE_MARKER);
    if (!marker)
        return false;
    size_t prefix_size = marker - line.data + strlen(CHANNEL_LINE_MARKER);
    struct report_line parsed = parse_line(string_view_drop_prefix(line, prefix_size), now_ns);
    if (parsed.time_ns > now_ns || parsed.time_ns < protocol->run->log.opened_ns)
        parsed.time_ns = now_ns;
    dispatch_line(protocol, &parsed);
    return true;
}
