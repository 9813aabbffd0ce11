/* Reads safetensors files: an 8-byte header length, a JSON header that gives each tensor's dtype, shape and byte range,
 * and then the tensors' bytes. The file is memory-mapped. An open file may be read from any thread. */
#pragma once

#include "common/base/file.h"
#include "common/base/json.h"
#include "dut/engine/tensor.h"

/* Owns its path, mapping and header. A zeroed struct may be closed. */
struct safetensors {
    char *path;
    struct file_map map;
    json_t *header;
    size_t data_offset; /* of the first byte after the header */
};

/* A tensor in an open file. It is valid until that file is closed. */
struct stored_tensor {
    const uint8_t *bytes; /* not necessarily aligned */
    size_t count;         /* of elements */
    struct shape shape;
    enum dtype type;
};

/* Maps the file, parses its header, and checks that every tensor lies inside the file. */
[[nodiscard]] bool safetensors_open(struct safetensors *file, const char *path, struct error *err);
void safetensors_close(struct safetensors *file);

bool safetensors_has_tensor(const struct safetensors *file, const char *name);
/* Fails if the tensor is missing, has an unknown dtype, or has a shape that does not match its byte range. */
[[nodiscard]] bool safetensors_find_tensor(const struct safetensors *file, const char *name,
                                           struct stored_tensor *tensor, struct error *err);
/* As safetensors_find_tensor, and also fails unless the tensor has `expected_shape` and its dtype is U32 (if
 * `expects_u32`) or a floating-point type (otherwise). */
[[nodiscard]] bool safetensors_require_tensor(const struct safetensors *file, const char *name,
                                              struct shape expected_shape, bool expects_u32,
                                              struct stored_tensor *tensor, struct error *err);
/* Converts the `count` elements that start at `first_index` to fp32. */
void safetensors_read_values(const struct stored_tensor *tensor, size_t first_index, size_t count, float *values);

/* Verifies the checksum that ends a file in one of beamrig's own formats (see safetensors_writer.h). */
[[nodiscard]] bool safetensors_verify_checksum(const struct safetensors *file, struct error *err);
