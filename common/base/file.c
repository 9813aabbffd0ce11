#include "common/base/file.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static bool map_descriptor(struct file_map *map, int fd, const char *path, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(err, "%s: not a regular file; expected a file, not a directory, a pipe or a device", path);
    if (status.st_size == 0)
        return fail(err, "%s: the file is empty", path);
    void *bytes = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(err, "%s", path);
    *map = (struct file_map){.bytes = bytes, .size = status.st_size, .fd = fd};
    return true;
}

bool file_map_open(struct file_map *map, const char *path, struct error *err)
{
    *map = (struct file_map){};
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_errno(err, "%s", path);
    if (map_descriptor(map, fd, path, err))
        return true;
    close(fd);
    return false;
}

void file_map_close(struct file_map *map)
{
    if (map->bytes) {
        munmap((void *)map->bytes, map->size);
        close(map->fd);
    }
    *map = (struct file_map){};
}

char *file_read_text(const char *path, size_t max_size, struct error *err)
{
    struct file_map map;
    if (!file_map_open(&map, path, err))
        return nullptr;
    char *text = nullptr;
    if (map.size > max_size)
        error_set(err, "%s: the file has %zu KiB, which is larger than the limit of %zu KiB", path,
                  howmany(map.size, 1024), max_size / 1024);
    else if (memchr(map.bytes, '\0', map.size))
        error_set(err, "%s: not UTF-8 text; save it as UTF-8", path);
    else
        text = memcpy(memory_allocate_zeroed(map.size + 1, 1), map.bytes, map.size);
    file_map_close(&map);
    return text;
}

bool atomic_file_open(struct atomic_file *file, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(err, "cannot write %s: it exists and is not a regular file; choose another path", path);
    file->temporary_path = text_format("%s.%d.part", path, getpid());
    file->stream = fopen(file->temporary_path, "wbe");
    if (!file->stream) {
        error_set_errno(err, "cannot write %s", path);
        free(file->temporary_path);
        return false;
    }
    file->path = text_copy(path);
    return true;
}

bool atomic_file_close(struct atomic_file *file, bool should_commit, struct error *err)
{
    bool is_committed =
        should_commit && fflush(file->stream) == 0 && !ferror(file->stream) && fsync(fileno(file->stream)) == 0;
    is_committed = fclose(file->stream) == 0 && is_committed && rename(file->temporary_path, file->path) == 0;
    if (should_commit && !is_committed)
        error_set_errno(err, "cannot write %s", file->path);
    if (!is_committed)
        unlink(file->temporary_path);
    free(file->path);
    free(file->temporary_path);
    return is_committed;
}

bool file_create(const char *path, int mode, const char *text, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool ok = (fd >= 0 && dprintf(fd, "%s", text) >= 0 && fsync(fd) == 0) || fail_errno(err, "cannot create %s", path);
    if (fd >= 0)
        close(fd);
    return ok;
}

bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool path_is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

double path_get_free_space_gib(const char *path)
{
    struct statvfs file_system;
    char *directory = path_resolve_sibling(path, ".");
    bool is_known = statvfs(directory, &file_system) == 0;
    free(directory);
    return is_known ? (double)file_system.f_bavail * (double)file_system.f_frsize / 0x1p30 : NAN;
}

bool path_create_directories(const char *path, struct error *err)
{
    char *prefix = text_format("%s/", path);
    bool ok = true;
    for (char *slash = prefix; ok && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        ok = mkdir(prefix, 0777) == 0 || errno == EEXIST || fail_errno(err, "cannot create %s", prefix);
        *slash = '/';
    }
    free(prefix);
    return ok;
}

char *path_resolve_sibling(const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');
    return text_format("%.*s%s", slash && path[0] != '/' ? (int)(slash - file) + 1 : 0, file, path);
}

char *path_resolve_from_program(const char *path)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        program[0] = '\0';
    return path_resolve_sibling(program, path);
}

static int compare_entry_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

bool file_list_add(struct file_list *list, const char *path, bool (*is_accepted)(const char *name), struct error *err)
{
    FTS *walk = fts_open((char *[]){(char *)path, nullptr}, FTS_LOGICAL, compare_entry_names);
    if (!walk)
        return fail_errno(err, "%s", path);
    bool ok = true;
    for (FTSENT *entry; ok && (entry = fts_read(walk));) {
        bool is_root = entry->fts_level == FTS_ROOTLEVEL;
        if (!is_root && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR || (is_root && entry->fts_info == FTS_NS))
            ok = fail(err, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_F && (is_root || is_accepted(entry->fts_name)))
            *APPEND(list->paths, list->count) = text_copy(entry->fts_path);
    }
    fts_close(walk);
    return ok;
}

void file_list_free(struct file_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    *list = (struct file_list){};
}
