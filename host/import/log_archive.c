#include "host/import/log_archive.h"

#include "common/base/memory.h"
#include "host/import/log_store.h"
#include "host/store/log_deduplicate.h"
#include "host/store/log_timing.h"
#include "host/store/store.h"

#include <sodium.h>

/* One file that is being imported. The JSON strings are valid UTF-8 copies of views in `file`, or null for empty ones.
 */
struct pending_log {
    struct log_file file;
    const char *set_directory;
    json_t *board_name, *board_file_name, *begin_text, *first_iteration;
    struct log_identity identity;
};

/* Reports a problem in the current file. It is also the callback of log_store_import_run. */
static void report_problem(void *context, int line_number, const char *message)
{
    const struct log_archive *archive = context;
    archive->options.on_problem(archive->options.context, archive->current_path, line_number, message);
}

/* SipHash with an all-zero key. The result is stored, so the algorithm must not change. */
static int64_t hash_content(struct string_view content)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES] = {};
    int64_t hash;
    static_assert(sizeof hash == crypto_shorthash_BYTES);
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)content.data, content.size, key);
    return hash;
}

static json_t *copy_line_text(struct string_view text)
{
    constexpr size_t MAX_STORED_LENGTH = 300;
    return text.size > 0 ? string_view_to_json(text, MAX_STORED_LENGTH) : nullptr;
}

/* Reports a start time that does not exist, is ambiguous, or is implausible after the log set's clock correction
 * `clock_offset_us` is added. */
static void report_start_time_problems(struct log_archive *archive, const struct log_file *file,
                                       int64_t clock_offset_us)
{
    constexpr int64_t YEAR_2000_US = 946684800 * SECOND_US;
    int64_t started_us = file->started_us + clock_offset_us;
    int line_number = file->start_line_number;
    const char *problem;
    if (file->is_start_invalid) {
        problem = "does not exist; a time from another line or from the file name is used instead";
    } else if (file->is_start_ambiguous) {
        problem = "occurs twice because the clocks went back; the first is used, which may be an hour early";
    } else if (started_us < YEAR_2000_US || started_us > clock_get_utc_us() + DAY_US) {
        problem = "is before 2000 or in the future; correct the clock with `beamrig offset logs`";
        line_number = MAX(line_number, 1);
    } else {
        return;
    }
    char *message = text_format("the start time '%s' %s", log_file_format_date(file->start_date).text, problem);
    report_problem(archive, line_number, message);
    free(message);
}

static void store_log(struct log_archive *archive, const struct pending_log *log, int64_t board_id)
{
    struct db *db = archive->db;
    struct log_set set =
        logs_find_or_add_set(db, log->set_directory, board_id, log->identity.writer, archive->options.timezone_name);
    report_start_time_problems(archive, &log->file, set.offset_us);
    const struct log_store_options options = {
        .board_id = board_id,
        .clock_offset_us = set.offset_us,
        .severity_rule = archive->options.severity_rule,
        .on_problem = report_problem,
        .context = archive,
    };
    const struct log_record record = {
        .set_id = set.id,
        .identity = log->identity,
        .board_file_name = json_string_value(log->board_file_name),
        .begin_text = json_string_value(log->begin_text),
        .first_iteration_index = log->file.first_iteration_index,
        .has_timestamps = log->file.has_timestamps,
        .run = log_store_import_run(db, &log->file, &options),
    };
    logs_add_to_selection(db, logs_add_log(db, &record, archive->first_new_id));
}

/* If a board's log was merged into this one, its SDCs are deleted with the run, so it is queued to be read again. */
static void delete_stored_log(struct log_archive *archive, const struct stored_log *stored)
{
    char *merged_path = logs_get_merged_path(archive->db, stored->id);
    if (merged_path)
        *APPEND(archive->reimport_paths.paths, archive->reimport_paths.count) = merged_path;
    logs_delete_log(archive->db, stored);
}

/* Fails if only one of the log and the campaign is simulated, or if the daemon has recorded the same run. In a new
 * database, the first log determines whether the campaign is simulated. `board_id` is 0 for a board that the campaign
 * does not have yet. */
static bool check_log_fits_campaign(struct db *db, const struct pending_log *log, int64_t board_id, struct error *err)
{
    bool is_simulated = log->file.is_simulated;
    logs_ensure_campaign(db, is_simulated, clock_get_utc_us());
    if (store_is_simulated(db) != is_simulated)
        return fail(err, "cannot import a %s log into a %s campaign; pass another --db",
                    is_simulated ? "simulated" : "real", is_simulated ? "real" : "simulated");
    /* A board may keep a log of its own while the daemon records the same run. */
    if (logs_has_daemon_run_at(db, board_id, log->file.started_us))
        return fail(err, "beamrigd was recording board '%s' at %s, so the run would count twice",
                    json_string_value(log->board_name), clock_format_utc(log->file.started_us).text);
    return true;
}

/* Tests whether an earlier import of the same log is kept unchanged. --replace does not apply to a copy that this same
 * import has just read. */
static bool should_keep_stored_log(struct log_archive *archive, const struct pending_log *log,
                                   const struct stored_log *stored)
{
    if (archive->options.replaces_stored_logs && stored->id < archive->first_new_id)
        return false;
    if (stored->size <= log->identity.size)
        return stored->is_identical;
    char *message = text_format("a longer copy of this log is already imported (%lld bytes, against %lld) and is kept; "
                                "to use this file instead, import it alone with --replace",
                                (long long)stored->size, (long long)log->identity.size);
    report_problem(archive, 0, message);
    free(message);
    return true;
}

/* Stores `log` as a new run, replaces an earlier import of it, or keeps that import, and counts the outcome. */
static bool import_log(struct log_archive *archive, const struct pending_log *log, struct error *err)
{
    struct db *db = archive->db;
    struct stored_log stored = logs_find_copy(db, &log->identity);
    if (stored.id && should_keep_stored_log(archive, log, &stored)) {
        logs_add_to_selection(db, stored.id);
        archive->file_counts.unchanged++;
        return true;
    }

    const char *board_name = json_string_value(log->board_name);
    int64_t board_id = logs_find_board(db, board_name);
    if (!check_log_fits_campaign(db, log, board_id, err))
        return false;
    if (!board_id)
        board_id = logs_add_board(db, board_name);
    if (stored.id) {
        delete_stored_log(archive, &stored);
        archive->file_counts.replaced++;
    } else {
        archive->file_counts.added++;
    }
    store_log(archive, log, board_id);
    return true;
}

/* Parses the metadata of the log at `path`, whose bytes are `content`, and imports it. `set_directory` identifies its
 * log set: the logs that share a clock correction. */
static bool import_content(struct log_archive *archive, const char *set_directory, const char *path,
                           struct string_view content, struct error *err)
{
    struct pending_log log = {.set_directory = set_directory};
    if (!log_file_parse_metadata(&log.file, basename(path), content, err))
        return false;
    log.board_name = string_view_to_json(log.file.board_name, log.file.board_name.size);
    log.board_file_name = copy_line_text(log.file.board_file_name);
    log.begin_text = copy_line_text(log.file.begin_text);
    log.first_iteration = copy_line_text(log.file.first_iteration);
    char *absolute_path = realpath(path, nullptr);
    log.identity = (struct log_identity){
        .file_name = basename(path),
        .path = absolute_path ? absolute_path : path,
        .writer = log.file.is_from_server ? LOG_WRITER_SERVER : LOG_WRITER_BOARD,
        .size = (int64_t)content.size,
        .hash = hash_content(content),
        .timezone_name = archive->options.timezone_name,
        .critical_pattern = archive->options.severity_rule->pattern,
        .first_iteration = json_string_value(log.first_iteration),
    };
    bool ok = import_log(archive, &log, err);
    free(absolute_path);
    json_decref(log.board_name);
    json_decref(log.board_file_name);
    json_decref(log.begin_text);
    json_decref(log.first_iteration);
    return ok;
}

static void reject_file(struct log_archive *archive, const char *reason)
{
    char *message = text_format("not imported: %s", reason);
    report_problem(archive, 0, message);
    free(message);
    archive->file_counts.rejected++;
}

static struct string_view get_mapped_content(const struct file_map *map)
{
    return (struct string_view){(const char *)map->bytes, map->size};
}

void log_archive_begin(struct log_archive *archive, struct db *db, const struct log_archive_options *options)
{
    *archive = (struct log_archive){.db = db, .options = *options, .first_new_id = logs_get_next_id(db)};
    logs_create_selection(db);
}

void log_archive_add_file(struct log_archive *archive, const char *set_directory, const char *path)
{
    struct error err;
    struct file_map map = {};
    archive->current_path = path;
    if (!file_map_open(&map, path, &err) ||
        !import_content(archive, set_directory, path, get_mapped_content(&map), &err)) {
        /* The report names the file, so the "PATH: " that starts an I/O error is removed. */
        struct string_view reason = {err.message, strlen(err.message)};
        bool has_path = string_view_consume_prefix(&reason, path) && string_view_consume_prefix(&reason, ": ");
        reject_file(archive, has_path ? reason.data : err.message);
    }
    file_map_close(&map);
}

static bool file_contains_text(const char *path, const char *text)
{
    struct file_map map = {};
    bool is_found = file_map_open(&map, path, &(struct error){}) && string_view_find(get_mapped_content(&map), text);
    file_map_close(&map);
    return is_found;
}

void log_archive_finish(struct log_archive *archive)
{
    for (size_t i = 0; i < archive->reimport_paths.count; i++) {
        const char *path = archive->reimport_paths.paths[i];
        if (logs_has_file(archive->db, basename(path), path))
            continue; /* this import has read it again already */
        char *directory = path_resolve_sibling(path, "");
        log_archive_add_file(archive, directory, path);
        free(directory);
    }
    file_list_free(&archive->reimport_paths);
    if (archive->file_counts.added > 0 || archive->file_counts.replaced > 0) {
        log_deduplicate_merge_pairs(archive->db, archive->first_new_id, file_contains_text);
        log_timing_estimate_durations(archive->db);
    }
}
