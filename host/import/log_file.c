#include "host/import/log_file.h"

#include "common/base/memory.h"
#include "host/beam/timezone.h"

static constexpr size_t NAME_DATE_LENGTH = sizeof "2023_12_07_22_00_04_" - 1;
static constexpr size_t MAX_BOARD_NAME_LENGTH = 63;

/* Fills `cache` with the UTC times at which the local `minute` starts. Its `match_count` is 0 if there are none. */
static void look_up_minute(struct log_time_cache *cache, struct log_date minute)
{
    *cache = (struct log_time_cache){.minute = minute};
    if (minute.hour >= 24 || minute.minute >= 60)
        return;
    /* A clock that was never set shows 1970 and has no time zone, but `beamrig offset logs` can still correct its
     * times. Timestamps before 1971 are invalid, so such a date is converted as UTC one year later, and shifted back.
     */
    bool is_clock_unset = minute.year == 1970;
    struct timestamp timestamp = {
        .year = is_clock_unset ? 1971 : minute.year,
        .month = minute.month,
        .day = minute.day,
        .hour = minute.hour,
        .minute = minute.minute,
        .has_time = true,
        .has_utc_offset = is_clock_unset,
    };
    cache->match_count = timezone_find_utc_times(&timestamp, DATE_ORDER_UNKNOWN, cache->minute_starts_us);
    if (is_clock_unset)
        cache->minute_starts_us[0] -= 365 * DAY_US;
}

bool log_file_convert_time(struct log_time_cache *cache, struct log_date date, int64_t expected_us, int64_t *utc_us)
{
    constexpr int64_t MAX_MINUTE_LENGTH_US = 61 * SECOND_US; /* with a leap second */
    int64_t minute_offset_us = date.second * SECOND_US + date.microsecond;
    struct log_date minute = date;
    minute.second = minute.microsecond = 0;
    if (memcmp(&minute, &cache->minute, sizeof minute) != 0)
        look_up_minute(cache, minute);
    if (cache->match_count == 0 || minute_offset_us >= MAX_MINUTE_LENGTH_US)
        return false;

    const int64_t *starts_us = cache->minute_starts_us;
    bool is_second_closer =
        cache->match_count == 2 && llabs(starts_us[1] - expected_us) < llabs(starts_us[0] - expected_us);
    *utc_us = starts_us[is_second_closer ? 1 : 0] + minute_offset_us;
    return true;
}

struct log_date_text log_file_format_date(struct log_date date)
{
    struct log_date_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%04d-%02d-%02d %02d:%02d:%02d", date.year, date.month, date.day,
             date.hour, date.minute, date.second);
    return formatted;
}

/* Splits `names` into the benchmark's name and the board's, at `separator`, which is `separator_length` bytes long. */
static void split_names(struct log_file *file, struct string_view names, const char *separator, size_t separator_length)
{
    file->benchmark_name = (struct string_view){names.data, separator - names.data};
    file->board_name = string_view_drop_prefix(names, file->benchmark_name.size + separator_length);
}

/* Parses a name like 2023_12_07_22_00_04_BENCHMARK_ECC_OFF_BOARD.log. Without the ECC part, the board's name is what
 * follows the last underscore. */
static bool parse_file_name(struct log_file *file, const char *file_name)
{
    bool starts_with_date =
        strspn(file_name, "0123456789_") >= NAME_DATE_LENGTH && file_name[NAME_DATE_LENGTH - 1] == '_';
    if (!starts_with_date || !text_ends_with(file_name, ".log"))
        return false;
    struct string_view names = {file_name + NAME_DATE_LENGTH, strlen(file_name) - NAME_DATE_LENGTH - strlen(".log")};
    const char *ecc_off = string_view_find(names, "_ECC_OFF_"), *ecc_on = string_view_find(names, "_ECC_ON_");
    const char *last_underscore = memrchr(names.data, '_', names.size);
    if (ecc_off) {
        file->ecc = "off";
        split_names(file, names, ecc_off, strlen("_ECC_OFF_"));
    } else if (ecc_on) {
        file->ecc = "on";
        split_names(file, names, ecc_on, strlen("_ECC_ON_"));
    } else if (last_underscore) {
        split_names(file, names, last_underscore, 1);
    }
    return file->benchmark_name.size > 0 && file->board_name.size > 0 && file->board_name.size <= MAX_BOARD_NAME_LENGTH;
}

struct dated_line {
    struct log_date date;
    int line_number; /* 0 if there is no such line */
};

/* What the lines up to the first #IT contain, beyond the fields of struct log_file. */
struct preamble {
    struct dated_line server_begin, first_timestamp, board_begin;
    bool has_tagged_line;
    bool is_exported_board_log; /* it has the server's format, but was exported from a board's own log */
};

static void parse_server_header(struct log_file *file, struct preamble *preamble, struct string_view text)
{
    struct string_view markers = text;
    file->exported_setup = string_view_drop_prefix(text, text.size);
    const char *setup_marker = string_view_find(text, LOG_SETUP_MARKER "{");
    if (setup_marker) {
        markers.size = setup_marker - text.data;
        file->exported_setup = string_view_drop_prefix(text, markers.size + strlen(LOG_SETUP_MARKER));
    }
    preamble->is_exported_board_log = string_view_find(markers, LOG_BOARD_MARKER);
    file->is_simulated = string_view_consume_prefix(&markers, LOG_SIMULATED_MARKER);
}

static struct string_view get_last_path_component(struct string_view path)
{
    const char *slash = memrchr(path.data, '/', path.size);
    return slash ? string_view_drop_prefix(path, slash + 1 - path.data) : path;
}

static bool is_server_line(const struct log_line *line)
{
    return line->kind >= LOG_SERVER_HEADER;
}

static void parse_preamble_line(struct log_file *file, struct preamble *preamble, const struct log_line *line,
                                int line_number)
{
    if (line->kind == LOG_BLANK || line->kind == LOG_OTHER)
        return;
    preamble->has_tagged_line = true;
    if (line->timestamp.year && !preamble->first_timestamp.line_number)
        preamble->first_timestamp = (struct dated_line){line->timestamp, line_number};
    /* A board sends #LOGFILE to the server, but does not write it to its own log. */
    if (is_server_line(line) || line->kind == LOG_LOGFILE)
        file->is_from_server = true;

    if (line->kind == LOG_SERVER_HEADER) {
        parse_server_header(file, preamble, line->text);
    } else if (line->kind == LOG_SERVER_BEGIN && !preamble->server_begin.line_number) {
        preamble->server_begin = (struct dated_line){log_date_parse(line->text), line_number};
    } else if (line->kind == LOG_HEADER) {
        file->header = line->text;
    } else if (line->kind == LOG_BEGIN) {
        preamble->board_begin = (struct dated_line){log_date_parse(line->text), line_number};
        file->begin_text = line->text;
    } else if (line->kind == LOG_LOGFILE) {
        file->board_file_name = get_last_path_component(line->text);
    } else if (line->kind == LOG_IT) {
        file->first_iteration = line->text;
        file->first_iteration_index = line->iteration_index;
    }
}

static struct preamble parse_preamble(struct log_file *file)
{
    constexpr int MAX_LINE_COUNT = 2000;
    struct preamble preamble = {};
    struct string_view remaining = file->content;
    struct log_line line;
    for (int line_number = 1; line_number <= MAX_LINE_COUNT && file->first_iteration.size == 0; line_number++) {
        if (!log_line_parse_next(&remaining, &line))
            break;
        parse_preamble_line(file, &preamble, &line, line_number);
    }
    return preamble;
}

/* Some servers add only a closing line to what the board sent. */
static bool has_server_line_at_end(struct string_view content)
{
    constexpr size_t TAIL_SIZE = 400;
    struct string_view tail = string_view_drop_prefix(content, content.size - MIN(content.size, TAIL_SIZE));
    struct log_line line;
    while (log_line_parse_next(&tail, &line))
        if (is_server_line(&line))
            return true;
    return false;
}

/* Uses `candidate` as the start of the run, and returns true, if its time exists. The line and date of the first
 * invalid candidate stay in `file`, so that they can be reported. */
static bool try_start_time(struct log_file *file, struct dated_line candidate)
{
    if (!file->is_start_invalid) {
        file->start_line_number = candidate.line_number;
        file->start_date = candidate.date;
    }
    struct log_time_cache cache = {};
    /* An expected time of 0 selects the earlier occurrence of an ambiguous time. */
    bool exists = log_file_convert_time(&cache, candidate.date, 0, &file->started_us);
    file->is_start_ambiguous = cache.match_count == 2;
    file->is_start_invalid = file->is_start_invalid || !exists;
    return exists;
}

/* Takes the start from the first of these whose time exists: #SERVER_BEGIN, the first timestamp, #BEGIN, and the file
 * name. In a server's log, #BEGIN is not used, because it is from the board's clock. */
static bool find_start_time(struct log_file *file, const struct preamble *preamble, const char *file_name)
{
    if (preamble->server_begin.line_number && try_start_time(file, preamble->server_begin))
        return true;
    if (preamble->first_timestamp.line_number && try_start_time(file, preamble->first_timestamp))
        return true;
    if (!file->is_from_server && preamble->board_begin.line_number && try_start_time(file, preamble->board_begin))
        return true;
    struct log_date name_date = log_date_parse((struct string_view){file_name, NAME_DATE_LENGTH});
    return try_start_time(file, (struct dated_line){.date = name_date});
}

bool log_file_parse_metadata(struct log_file *file, const char *file_name, struct string_view content,
                             struct error *err)
{
    *file = (struct log_file){.content = content};
    if (!parse_file_name(file, file_name))
        return fail(err, "invalid file name: expected a name like 2023_12_07_22_00_04_BENCHMARK_ECC_OFF_BOARD.log");
    if (!string_view_find(content, "\n") && string_view_find(content, "\r"))
        return fail(err, "lines end with CR only; save the file with LF or CRLF line endings");
    struct preamble preamble = parse_preamble(file);
    if (!preamble.has_tagged_line)
        return fail(err, "found no libLogHelper line, such as #HEADER or #IT; if the file is UTF-16, save it as UTF-8");

    file->has_timestamps = preamble.first_timestamp.line_number != 0;
    bool has_server_format = file->is_from_server || file->has_timestamps || has_server_line_at_end(content);
    file->is_from_server = has_server_format && !preamble.is_exported_board_log;
    if (!find_start_time(file, &preamble, file_name))
        return fail(err, "the start time '%s' does not exist, and the log has no other; correct the file name's date",
                    log_file_format_date(file->start_date).text);
    return true;
}
