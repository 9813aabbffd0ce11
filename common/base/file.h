/* Reading and writing files, and operations on paths. Every error message names the path. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>
#include <stdio.h>

/* A non-empty regular file that is open and mapped read-only. */
struct file_map {
    const uint8_t *bytes;
    size_t size;
    int fd;
};

/* On failure `map` is zeroed. */
bool file_map_open(struct file_map *map, const char *path, struct error *err);
/* Unmaps and closes the file. A zeroed `map` is allowed. */
void file_map_close(struct file_map *map);

/* Returns the whole file as a string, which the caller frees. Returns nullptr if the file is empty, is larger than
 * `max_size` bytes, or contains a NUL byte. */
[[nodiscard]] char *file_read_text(const char *path, size_t max_size, struct error *err);

/* A file that is written under a temporary name, so that it appears at `path` complete and synced, or not at all. */
struct atomic_file {
    FILE *stream;
    char *path, *temporary_path;
};

/* After a success, write to `file->stream` and call atomic_file_close. */
bool atomic_file_open(struct atomic_file *file, const char *path, struct error *err);
/* Renames the temporary file to `path` if `should_commit`, and deletes it otherwise. Returns true only if it was
 * renamed. `err` is left unchanged unless a commit fails. */
bool atomic_file_close(struct atomic_file *file, bool should_commit, struct error *err);

/* Creates a file with the permissions `mode` and the content `text`. Fails if the file exists. */
bool file_create(const char *path, int mode, const char *text, struct error *err);

bool path_exists(const char *path);
bool path_is_directory(const char *path);
/* Returns the free space of the file system that holds the parent directory of `path`, or NaN with errno set. */
double path_get_free_space_gib(const char *path);
/* Creates the directory and any missing parents, like `mkdir -p`. */
bool path_create_directories(const char *path, struct error *err);

/* Resolves `path` against the directory that contains `file`. An absolute `path` is only copied. The caller frees the
 * result. */
[[nodiscard]] char *path_resolve_sibling(const char *file, const char *path);
/* Like path_resolve_sibling, against the directory of the running executable. */
[[nodiscard]] char *path_resolve_from_program(const char *path);

/* Starts zeroed, and owns its paths. */
struct file_list {
    char **paths;
    size_t count;
};

/* Appends `path` if it is a file. If it is a directory, appends the files below it whose names `is_accepted` accepts,
 * recursively and sorted by name, and skips hidden files and directories. */
bool file_list_add(struct file_list *list, const char *path, bool (*is_accepted)(const char *name), struct error *err);
void file_list_free(struct file_list *list);
