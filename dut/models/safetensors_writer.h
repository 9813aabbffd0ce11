/* Writes safetensors files atomically. There are two interfaces:
 *
 * - `safetensors_writer` streams tensors that need not all be in memory. Declare each tensor in a JSON header, open the
 *   writer with that header, append the tensors' bytes in the same order, and commit.
 * - `safetensors_list` collects tensors that are in memory, and saves them in one call.
 *
 * A file whose header comes from safetensors_create_header is in one of beamrig's own formats. Its last tensor is
 * `checksum`: the big-endian XXH3-128 of all the bytes before it. */
#pragma once

#include "dut/models/safetensors.h"

#include <sys/uio.h>
#include <xxhash.h>

struct safetensors_writer {
    struct atomic_file file;
    XXH3_state_t *hash; /* nullptr if the file has no checksum */
};

/* Returns a new header whose metadata has `format`, `version`, and the serialized `description` under
 * `description_key`. */
[[nodiscard]] json_t *safetensors_create_header(const char *format, const char *version, const char *description_key,
                                                const json_t *description);
/* Adds a tensor to `header` at the offset `*data_size`, and advances that offset by the tensor's size in bytes. */
void safetensors_declare_tensor(json_t *header, size_t *data_size, const char *name, enum dtype type,
                                struct shape shape);

/* Writes the header to a temporary file. On success, the caller must call safetensors_writer_commit. */
[[nodiscard]] bool safetensors_writer_open(struct safetensors_writer *writer, const char *path, json_t *header,
                                           struct error *err);
/* A write error is reported by safetensors_writer_commit. */
void safetensors_writer_append(struct safetensors_writer *writer, const void *bytes, size_t size);
/* Appends any checksum, renames the file to its path, and frees the writer. */
[[nodiscard]] bool safetensors_writer_commit(struct safetensors_writer *writer, struct error *err);

/* Starts zeroed. Borrows the tensors' values until it is saved. */
struct safetensors_list {
    json_t *header;
    size_t data_size; /* in bytes */
    struct iovec *buffers;
    size_t buffer_count;
};

/* Adds a tensor, unless the list already has one with that name. */
[[gnu::format(printf, 5, 6)]] void safetensors_list_add(struct safetensors_list *list, const void *values,
                                                        enum dtype type, struct shape shape, const char *name_format,
                                                        ...);
/* Writes the file and frees the list, also on failure. `format_header` is from safetensors_create_header, or nullptr
 * for a plain safetensors file. */
[[nodiscard]] bool safetensors_list_save(struct safetensors_list *list, json_t *format_header, const char *path,
                                         struct error *err);
