#include "host/import/count_log.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/net/http.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static constexpr int MAX_FILE_SIZE_MIB = 1024;
static constexpr size_t MAX_FINGERPRINT_SIZE = 128;
static constexpr char DATE_PLACEHOLDER[] = "{date}";
/* Passed instead of a file descriptor when the path is a URL. */
static constexpr int NO_DESCRIPTOR = -1;

/* How far one file or URL has been read. */
struct count_file {
    char *path;
    struct stat last_status; /* at the last successful read */
    size_t offset;           /* the end of the last terminated line */
    /* The bytes just before `offset`. If they change, the file was replaced and not merely extended. */
    char fingerprint[MAX_FINGERPRINT_SIZE];
    size_t fingerprint_size;
    struct count_cursor cursor;
};

/* The bytes of a file from `offset` to its end, null-terminated. The owner frees `text`. */
struct file_tail {
    char *text;
    size_t offset, size;
};

static void rewind_file(struct count_file *file)
{
    *file = (struct count_file){.path = file->path, .cursor = count_text_make_cursor(file->path)};
}

/* The search starts at `index_hint`. A directory rarely changes between polls, so the first probe usually matches. */
static struct count_file *find_or_add_file(struct count_log *log, const char *path, size_t index_hint)
{
    for (size_t i = 0; i < log->file_count; i++) {
        struct count_file *file = &log->files[(index_hint + i) % log->file_count];
        if (text_equals(file->path, path))
            return file;
    }
    struct count_file *file = APPEND(log->files, log->file_count);
    file->path = text_copy(path);
    rewind_file(file);
    return file;
}

static bool read_local_tail(int fd, struct file_tail *tail, struct error *err)
{
    off_t file_size = lseek(fd, 0, SEEK_END);
    if (file_size < 0)
        return fail_errno(err, "cannot read the file");
    if (file_size > (off_t)MAX_FILE_SIZE_MIB << 20)
        return fail(err, "the file has %lld MiB, and the limit is %d MiB; split it into smaller files",
                    (long long)(file_size >> 20), MAX_FILE_SIZE_MIB);
    size_t requested_size = MAX(file_size - (off_t)tail->offset, 0);
    tail->text = memory_allocate_zeroed(requested_size + 1, 1);
    ssize_t read_size = pread(fd, tail->text, requested_size, (off_t)tail->offset);
    if (read_size < 0)
        return fail_errno(err, "cannot read the file");
    tail->size = read_size;
    return true;
}

/* Requests the range from `tail->offset` on. If the server ignores the range, or the file has become shorter than the
 * offset, `tail->offset` is set to 0. */
static bool download_tail(const char *url, struct file_tail *tail, struct error *err)
{
    constexpr int STALL_TIMEOUT_S = 5;
    constexpr long HTTP_PARTIAL_CONTENT = 206;
    constexpr long HTTP_RANGE_NOT_SATISFIABLE = 416;
    static const size_t max_response_size = 256 << 20;
    char range[32];
    snprintf(range, sizeof range, "%zu-", tail->offset);
    FILE *body = open_memstream(&tail->text, &tail->size);
    CURL *request = http_create_get_request(url, body, STALL_TIMEOUT_S);
    if (tail->offset > 0)
        curl_easy_setopt(request, CURLOPT_RANGE, range);
    http_limit_response_size(request, &max_response_size);
    long status;
    bool ok = http_perform_request(request, &status, err) || status == HTTP_RANGE_NOT_SATISFIABLE;
    fclose(body);
    if (status != HTTP_PARTIAL_CONTENT)
        tail->offset = 0;
    return ok;
}

/* Tests whether `tail` still has the same bytes just before the file's offset as at the last read. If not, the file was
 * replaced or truncated. */
static bool has_matching_fingerprint(const struct count_file *file, const struct file_tail *tail)
{
    if (tail->offset + tail->size < file->offset)
        return false;
    size_t fingerprint_index = file->offset - file->fingerprint_size - tail->offset;
    return memcmp(tail->text + fingerprint_index, file->fingerprint, file->fingerprint_size) == 0;
}

/* Reads from the file's fingerprint to its end. If the fingerprint has changed, rewinds the file and reads all of it,
 * which ends the loop because an empty fingerprint always matches. The caller frees `tail->text`, also on failure. */
static bool read_tail(struct count_file *file, int fd, struct file_tail *tail, struct error *err)
{
    while (true) {
        *tail = (struct file_tail){.offset = file->offset - file->fingerprint_size};
        bool ok = fd == NO_DESCRIPTOR ? download_tail(file->path, tail, err) : read_local_tail(fd, tail, err);
        if (!ok)
            return fail_with_context(err, "%s", file->path);
        if (has_matching_fingerprint(file, tail))
            return true;
        free(tail->text);
        rewind_file(file);
    }
}

/* Parses the part of `tail` that follows the file's offset, and advances the offset and the fingerprint. */
static bool parse_tail(const struct count_log *log, struct count_file *file, const struct file_tail *tail,
                       struct count_batch *batch, struct error *err)
{
    size_t start_index = file->offset - tail->offset;
    /* Parsing modifies the text, and the fingerprint needs the original bytes. */
    char *new_text = text_copy(tail->text + start_index);
    /* A null byte is either space that a copy tool has yet to fill, or a sign that the file is not UTF-8. The text
     * before it is still used, but may end in an incomplete line. */
    bool has_null_byte = start_index + strlen(new_text) != tail->size;
    struct count_options options = log->options;
    options.is_growing = options.is_growing || has_null_byte;
    size_t consumed_size;
    bool ok = count_text_parse(&file->cursor, file->path, new_text, &options, batch, &consumed_size, err);
    free(new_text);
    if (!ok)
        return false;

    size_t end_index = start_index + consumed_size;
    file->offset += consumed_size;
    file->fingerprint_size = MIN(end_index, MAX_FINGERPRINT_SIZE);
    memcpy(file->fingerprint, tail->text + end_index - file->fingerprint_size, file->fingerprint_size);
    if (has_null_byte)
        return fail(err, "%s:%zu: found a null byte, so the file is not UTF-8 text; save it as UTF-8", file->path,
                    file->cursor.line_number);
    return true;
}

/* Appends the rows that `file` has gained since the last call to `batch`. `fd` is the open file, or NO_DESCRIPTOR for a
 * URL. */
static bool read_new_rows(const struct count_log *log, struct count_file *file, int fd, struct count_batch *batch,
                          struct error *err)
{
    struct file_tail tail;
    bool ok = read_tail(file, fd, &tail, err) && parse_tail(log, file, &tail, batch, err);
    free(tail.text);
    return ok;
}

static bool has_file_changed(const struct stat *old_status, const struct stat *new_status)
{
    return new_status->st_size != old_status->st_size || new_status->st_ctim.tv_sec != old_status->st_ctim.tv_sec ||
           new_status->st_ctim.tv_nsec != old_status->st_ctim.tv_nsec;
}

static bool read_file_if_changed(const struct count_log *log, struct count_file *file, struct count_batch *batch,
                                 struct error *err)
{
    /* On a network file system, stat may answer from a cache, but open asks the server. */
    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_errno(err, "%s", file->path);
    struct stat status;
    bool ok = fstat(fd, &status) == 0 || fail_errno(err, "%s", file->path);
    if (ok && has_file_changed(&file->last_status, &status)) {
        ok = read_new_rows(log, file, fd, batch, err);
        if (ok)
            file->last_status = status;
    }
    close(fd);
    return ok;
}

/* Reads the log's URL, with `date` substituted for any {date}. */
static bool read_url_for_date(struct count_log *log, const char *date, struct count_batch *batch, struct error *err)
{
    const char *placeholder = strstr(log->path, DATE_PLACEHOLDER);
    char *url = placeholder ? text_format("%.*s%s%s", (int)(placeholder - log->path), log->path, date,
                                          placeholder + strlen(DATE_PLACEHOLDER))
                            : text_copy(log->path);
    bool ok = read_new_rows(log, find_or_add_file(log, url, 0), NO_DESCRIPTOR, batch, err);
    free(url);
    return ok;
}

/* With {date} in the URL, yesterday's file is also read on the first call, and for ten minutes after midnight to get
 * its last rows. That file need not exist. */
static bool read_url(struct count_log *log, struct count_batch *batch, struct error *err)
{
    int64_t now_us = clock_get_utc_us();
    int64_t lookback_us = log->file_count == 0 ? DAY_US : 10 * MINUTE_US;
    struct clock_text today = clock_format_local("%F", now_us);
    struct clock_text earlier_date = clock_format_local("%F", now_us - lookback_us);
    if (strstr(log->path, DATE_PLACEHOLDER) && !text_equals(earlier_date.text, today.text))
        read_url_for_date(log, earlier_date.text, batch, &(struct error){});
    return read_url_for_date(log, today.text, batch, err);
}

static bool has_table_extension(const char *name)
{
    return text_ends_with(name, ".txt") || text_ends_with(name, ".csv") || text_ends_with(name, ".tsv") ||
           text_ends_with(name, ".log");
}

static bool is_chipir_log_name(const char *name)
{
    return strncasecmp(name, "countlog", strlen("countlog")) == 0 && has_table_extension(name);
}

/* A directory of ChipIR logs often holds other tables too, so those are listed only if there is no ChipIR log. */
static bool list_log_files(const char *path, struct file_list *files, struct error *err)
{
    if (!file_list_add(files, path, is_chipir_log_name, err))
        return false;
    if (files->count == 0 && !file_list_add(files, path, has_table_extension, err))
        return false;
    return files->count > 0 ||
           fail(err, "%s: the directory has no count log: expected files named *.txt, *.csv, *.tsv or *.log", path);
}

bool count_log_is_url(const char *path)
{
    return strncasecmp(path, "http://", strlen("http://")) == 0 ||
           strncasecmp(path, "https://", strlen("https://")) == 0;
}

bool count_log_read_new(struct count_log *log, struct count_batch *batch, struct error *err)
{
    if (count_log_is_url(log->path))
        return read_url(log, batch, err);
    struct file_list files = {};
    bool ok = list_log_files(log->path, &files, err);
    for (size_t i = 0; i < files.count; i++)
        if (!read_file_if_changed(log, find_or_add_file(log, files.paths[i], i), batch, err))
            ok = false;
    file_list_free(&files);
    return ok;
}

void count_log_close(struct count_log *log)
{
    for (size_t i = 0; i < log->file_count; i++)
        free(log->files[i].path);
    free(log->files);
}

bool count_log_read_all(const char *path, const struct count_options *options, struct count_batch *batch,
                        struct error *err)
{
    struct count_log log = {.path = path, .options = *options};
    size_t previous_reading_count = batch->readings.count, previous_skipped_count = batch->skipped_line_count;
    bool ok = count_log_read_new(&log, batch, err);
    count_log_close(&log);
    if (!ok || batch->readings.count > previous_reading_count)
        return ok;
    bool is_first_skip_from_path = previous_skipped_count == 0 && batch->skipped_line_count > 0;
    if (is_first_skip_from_path)
        return fail(err, "the count log has no valid rows: %s", batch->first_skip_reason.message);
    return fail(err, "%s: the count log has no valid rows: expected rows with a timestamp and a count", path);
}
