/* `beamrig import logs`: imports libLogHelper logs in one transaction. A damaged line or file is reported on standard
 * error as it is found, and does not stop the import. */
#include "common/base/memory.h"
#include "common/cli/progress_bar.h"
#include "host/accounting/derived_tables.h"
#include "host/commands/importers.h"
#include "host/import/log_archive.h"
#include "host/store/event_types.h"
#include "host/store/journal.h"
#include "host/store/logs.h"
#include "host/store/store.h"

/* Collects the problems of all files, and limits how many are shown. */
struct problem_list {
    json_t *entries; /* for --json */
    int64_t total_count;
    const char *current_path; /* compared by address */
    int current_file_count;
};

/* The files under the paths on the command line. */
struct input_files {
    struct file_list list;
    size_t *end_indices; /* for each path, the index in `list` after its last file */
};

static void erase_progress_bar(void)
{
    progress_bar_update("", 1, 1);
}

/* Prints a problem to standard error and records it for --json, up to the limits below. `context` is a struct
 * problem_list. `line_number` is 0 if the problem concerns the whole file. */
static void on_problem(void *context, const char *path, int line_number, const char *message)
{
    constexpr int MAX_PROBLEMS_PER_FILE = 10;
    constexpr size_t MAX_JSON_ENTRIES = 1000;
    struct problem_list *problems = context;
    problems->total_count++;
    problems->current_file_count = path == problems->current_path ? problems->current_file_count + 1 : 1;
    problems->current_path = path;
    if (problems->current_file_count > MAX_PROBLEMS_PER_FILE + 1)
        return;
    if (problems->current_file_count > MAX_PROBLEMS_PER_FILE)
        message = "this problem and later ones in the file are counted, but not listed";

    char *line =
        line_number ? text_format("%s:%d: %s", path, line_number, message) : text_format("%s: %s", path, message);
    erase_progress_bar();
    text_write_printable(stderr, line);
    fputc('\n', stderr);
    free(line);
    if (json_array_size(problems->entries) < MAX_JSON_ENTRIES)
        json_array_append_new(problems->entries,
                              JSON_OBJECT({"file", json_from_text(path)},
                                          {"line", line_number ? json_integer(line_number) : json_null()},
                                          {"text", json_from_text(message)}));
}

static bool is_archive_file_name(const char *name)
{
    static const char *const extensions[] = {".gz", ".tgz", ".zip", ".tar", ".xz", ".bz2", ".zst"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (text_ends_with(name, extensions[i]))
            return true;
    return false;
}

/* Archives are listed too, so that the user learns that the logs in them were not imported. */
static bool is_input_file_name(const char *name)
{
    return text_ends_with(name, ".log") || is_archive_file_name(name);
}

/* The caller frees `files`, also after a failure. */
static bool list_input_files(struct cli_operands paths, struct input_files *files, struct error *err)
{
    files->end_indices = memory_allocate_zeroed(paths.count, sizeof *files->end_indices);
    for (int i = 0; i < paths.count; i++) {
        size_t previous_count = files->list.count;
        if (!file_list_add(&files->list, paths.values[i], is_input_file_name, err))
            return false;
        if (files->list.count == previous_count)
            return fail(err, "%s: the directory has no .log file; pass a directory that contains libLogHelper logs",
                        paths.values[i]);
        files->end_indices[i] = files->list.count;
    }
    return true;
}

/* Returns a new string that identifies the log sets under a path on the command line: the absolute path of that
 * directory, or of that file's directory. */
static char *resolve_set_directory(const char *path)
{
    char *directory = path_is_directory(path) ? text_copy(path) : path_resolve_sibling(path, ".");
    char *absolute_directory = realpath(directory, nullptr);
    if (!absolute_directory)
        return directory;
    free(directory);
    return absolute_directory;
}

static void add_files(struct log_archive *archive, struct cli_operands paths, const struct input_files *files,
                      struct problem_list *problems)
{
    constexpr size_t MAX_PROGRESS_UPDATES = 200;
    size_t files_per_update = files->list.count / MAX_PROGRESS_UPDATES + 1;
    size_t file_index = 0;
    for (int i = 0; i < paths.count; i++) {
        char *set_directory = resolve_set_directory(paths.values[i]);
        for (; file_index < files->end_indices[i] && !archive->db->failed; file_index++) {
            const char *path = files->list.paths[file_index];
            if (file_index % files_per_update == 0)
                progress_bar_update("Reading logs", (double)file_index, (double)files->list.count);
            if (is_archive_file_name(path))
                on_problem(problems, path, 0, "not imported: the file is compressed or an archive; extract it first");
            else
                log_archive_add_file(archive, set_directory, path);
        }
        free(set_directory);
    }
}

/* Runs the write transaction, and sets `file_counts`. */
static bool store_logs(struct db *db, const struct import_request *request, const struct log_archive_options *options,
                       const struct input_files *files, struct log_archive_counts *file_counts, struct error *err)
{
    struct log_archive archive;
    db_begin_write(db);
    log_archive_begin(&archive, db, options);
    add_files(&archive, request->paths, files, options->context);
    log_archive_finish(&archive);
    erase_progress_bar();

    *file_counts = archive.file_counts;
    int64_t stored_count = file_counts->added + file_counts->replaced;
    if (stored_count > 0) {
        journal_table_add_command(db, JOURNAL_KIND_IMPORT, "%lld logs from %s%s", (long long)stored_count,
                                  request->paths.values[0], request->paths.count > 1 ? " and others" : "");
    } else if (file_counts->unchanged == 0) {
        error_set(err, "none of the %zu files could be imported; the messages above give the reasons",
                  files->list.count);
        db_fail_transaction(db, err);
    }
    return db_end_transaction(db, err);
}

/* Unlike derived_tables_update_once, this keeps SQLite's small default cache, so that memory use does not grow with the
 * number of logs. */
static bool update_derived_tables(struct db *db, struct error *err)
{
    struct derived_tables tables = {};
    bool ok = derived_tables_update(&tables, db, err);
    derived_tables_close(&tables);
    return ok;
}

/* Returns a new string with the event totals. `excluded_counts` maps each exclusion reason to its number of SDCs. */
static json_t *format_event_note(const struct log_selection_totals *totals, json_t *excluded_counts)
{
    char exclusions[400] = "";
    const char *reason;
    json_t *count;
    json_object_foreach (excluded_counts, reason, count)
        text_append(exclusions, sizeof exclusions, "%s%lld %s",
                    exclusions[0] ? ", " : "; excluded: ", (long long)json_integer_value(count), reason);
    return json_from_format("%lld DUEs and %lld SDCs, %lld of them with no #SDC line%s.", (long long)totals->due_count,
                            (long long)totals->sdc_count, (long long)totals->unconfirmed_sdc_count, exclusions);
}

static json_t *format_notes(const struct log_selection_totals *totals, const struct log_archive_counts *file_counts,
                            json_t *excluded_counts, int64_t problem_count)
{
    json_t *notes = json_array();
    json_array_append_new(
        notes, json_from_format("%lld runs. Of their logs, %lld are new, %lld were replaced, and %lld are unchanged.",
                                (long long)totals->run_count, (long long)file_counts->added,
                                (long long)file_counts->replaced, (long long)file_counts->unchanged));
    json_array_append_new(notes, format_event_note(totals, excluded_counts));
    if (totals->merged_log_count > 0)
        json_array_append_new(notes,
                              json_from_format("%lld runs have both a board's log and a server's, and count once.",
                                               (long long)totals->merged_log_count));
    if (json_object_get(excluded_counts, exclusion_reason_get_name(EXCLUSION_REASON_UNKNOWN_BEAM)))
        json_array_append_new(notes,
                              json_from_text("Where the beam is unknown, import counts and positions, or correct "
                                             "the logs' clock with `beamrig offset logs`."));
    if (problem_count > 0)
        json_array_append_new(notes,
                              json_from_format("WARNING: %lld problems were found, and %lld files were rejected.",
                                               (long long)problem_count, (long long)file_counts->rejected));
    return notes;
}

/* Summarizes all logs on the command line, including unchanged ones. Returns nullptr on failure. Among the released
 * keys, `twins` counts the board logs that were merged into server logs, `refused` the rejected files, and `left_out`
 * the excluded SDCs by reason. */
static json_t *read_summary(struct db *db, const struct log_archive_counts *file_counts,
                            const struct problem_list *problems, struct error *err)
{
    db_begin_read(db);
    struct log_selection_totals totals = logs_get_selection_totals(db);
    json_auto_t *excluded_counts = logs_count_excluded_sdcs(db);
    bool is_simulated = store_is_simulated(db);
    if (!db_end_transaction(db, err))
        return nullptr;
    return JSON_OBJECT({"runs", json_integer(totals.run_count)}, {"sdcs_seen", json_integer(totals.sdc_count)},
                       {"sdcs_without_a_line", json_integer(totals.unconfirmed_sdc_count)},
                       {"dues_seen", json_integer(totals.due_count)}, {"twins", json_integer(totals.merged_log_count)},
                       {"new", json_integer(file_counts->added)}, {"replaced", json_integer(file_counts->replaced)},
                       {"unchanged", json_integer(file_counts->unchanged)},
                       {"refused", json_integer(file_counts->rejected)}, {"left_out", json_incref(excluded_counts)},
                       {"problem_count", json_integer(problems->total_count)},
                       {"problems", json_incref(problems->entries)},
                       {"notes", format_notes(&totals, file_counts, excluded_counts, problems->total_count)},
                       {"simulated", json_boolean(is_simulated)});
}

static json_t *import_into_database(struct db *db, const struct import_request *request,
                                    const struct severity_rule *severity_rule, const struct input_files *files,
                                    struct error *err)
{
    /* One long transaction would block the daemon's writes. */
    if (store_has_daemon(db)) {
        error_set(err,
                  "beamrigd is using the database '%s'; import into another one, and pass both to each query with --db",
                  request->database_path);
        return nullptr;
    }
    json_auto_t *problem_entries = json_array();
    struct problem_list problems = {.entries = problem_entries};
    const struct log_archive_options options = {
        .timezone_name = request->timezone_name,
        .severity_rule = severity_rule,
        .replaces_stored_logs = request->replace,
        .on_problem = on_problem,
        .context = &problems,
    };
    struct log_archive_counts file_counts;
    if (!store_logs(db, request, &options, files, &file_counts, err) || !update_derived_tables(db, err))
        return nullptr;
    return read_summary(db, &file_counts, &problems, err);
}

json_t *import_logs(const struct import_request *request, struct error *err)
{
    if (!request->timezone_name) {
        error_set(err, "logs do not state their time zone; pass --timezone with that of the server's clock, or of the "
                       "board's for its own logs, such as Europe/London");
        return nullptr;
    }
    struct db db = {};
    struct severity_rule severity_rule = {};
    struct input_files files = {};
    json_t *summary = nullptr;
    if (severity_rule_open(&severity_rule, request->critical_pattern, err) &&
        list_input_files(request->paths, &files, err) && store_open(&db, request->database_path, STORE_CREATE, err))
        summary = import_into_database(&db, request, &severity_rule, &files, err);
    store_close(&db);
    severity_rule_close(&severity_rule);
    file_list_free(&files.list);
    free(files.end_indices);
    return summary;
}
