#include "daemon/storage/backup.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/store/backup.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static constexpr double BYTES_PER_MIB = 1 << 20;
static constexpr double RESERVED_MIB = 256;

/* A backup must never be what fills the disk, so it requires twice the size of the database, plus RESERVED_MIB. */
static bool check_free_space(const char *database_path, const char *directory, struct error *err)
{
    struct stat database;
    struct statvfs file_system;
    if (stat(database_path, &database) != 0)
        return fail_errno(err, "cannot get the size of the database '%s'", database_path);
    if (statvfs(directory, &file_system) != 0)
        return fail_errno(err, "cannot get the free space of the backup directory '%s'", directory);
    double available_mib = (double)file_system.f_bavail * (double)file_system.f_frsize / BYTES_PER_MIB;
    double required_mib = 2 * (double)database.st_size / BYTES_PER_MIB + RESERVED_MIB;
    if (available_mib <= required_mib)
        return fail(err,
                    "insufficient disk space in backup directory '%s': %.0f MiB available, %.0f MiB required; free "
                    "some space, or set `backups.folder` to another directory",
                    directory, available_mib, required_mib);
    return true;
}

/* Returns DIRECTORY/DATABASE.YYYYMMDDTHHMMSSZ.backup for the current time. The caller frees it. */
static char *format_backup_path(const char *directory, const char *database_name)
{
    time_t now = time(nullptr);
    struct tm utc;
    char timestamp[32];
    strftime(timestamp, sizeof timestamp, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    return text_format("%s/%s.%s.backup", directory, database_name, timestamp);
}

/* Returns true if `file_name` has the form that format_backup_path produces. */
static bool is_backup_name(const char *file_name, const char *database_name)
{
    size_t prefix_length = strlen(database_name);
    if (strncmp(file_name, database_name, prefix_length) != 0)
        return false;
    const char *suffix = file_name + prefix_length;
    int matched_length = 0;
    sscanf(suffix, ".%*8[0-9]T%*6[0-9]Z.backup%n", &matched_length);
    return matched_length > 0 && suffix[matched_length] == '\0';
}

/* Deletes all but the newest `keep_count` backups. Their names sort by time. */
static void delete_old_backups(const char *directory, const char *database_name, int keep_count)
{
    struct dirent **entries;
    int entry_count = scandir(directory, &entries, nullptr, alphasort);
    if (entry_count < 0)
        return;
    int backup_count = 0;
    for (int i = entry_count - 1; i >= 0; i--) {
        if (is_backup_name(entries[i]->d_name, database_name) && ++backup_count > keep_count) {
            char *path = text_format("%s/%s", directory, entries[i]->d_name);
            unlink(path);
            free(path);
        }
        free(entries[i]);
    }
    free((void *)entries);
}

/* Runs on a pool thread. */
static void run_backup(uv_work_t *request)
{
    struct backup *backup = request->data;
    struct error *err = &backup->error;
    const char *database_name = basename(backup->database_path);
    char *backup_path = format_backup_path(backup->directory, database_name);
    backup->has_succeeded = path_create_directories(backup->directory, err) &&
                            check_free_space(backup->database_path, backup->directory, err) &&
                            backup_copy_database(backup->database_path, backup_path, err);
    if (backup->has_succeeded)
        delete_old_backups(backup->directory, database_name, backup->keep_count);
    else
        error_add_context(err, "no backup could be made");
    free(backup_path);
}

static void on_backup_done(uv_work_t *request, int)
{
    struct backup *backup = request->data;
    if (backup->journal)
        journal_set_alert(backup->journal, nullptr, ALERT_BACKUP, nullptr,
                          backup->has_succeeded ? nullptr : backup->error.message);
    free(backup->database_path);
    free(backup->directory);
    backup->is_running = false;
}

void backup_start_if_due(struct backup *backup, uv_loop_t *loop, const struct config *config)
{
    int64_t now_ns = clock_get_monotonic_ns();
    if (!backup->last_start_ns)
        backup->last_start_ns = now_ns;
    double elapsed_s = (double)(now_ns - backup->last_start_ns) / 1e9;
    if (backup->is_running || config->backups.keep_count == 0 || elapsed_s < config->backups.interval_s)
        return;

    backup->last_start_ns = now_ns;
    backup->is_running = true;
    backup->request.data = backup;
    backup->database_path = text_copy(config->database_path);
    backup->directory = text_copy(config->backups_path);
    backup->keep_count = (int)config->backups.keep_count;
    uv_queue_work(loop, &backup->request, run_backup, on_backup_done);
}

void backup_detach(struct backup *backup)
{
    backup->journal = nullptr;
}
