#include "dut/models/safetensors_writer.h"

#include "common/base/memory.h"

#include <string.h>

/* The header is padded with spaces so that the tensor data starts at a multiple of this many bytes. */
static constexpr size_t DATA_ALIGNMENT = 64;

json_t *safetensors_create_header(const char *format, const char *version, const char *description_key,
                                  const json_t *description)
{
    /* The format allows only strings in `__metadata__`. */
    char *text = json_dumps(description, JSON_COMPACT);
    json_t *header =
        json_pack("{s:{s:s, s:s, s:s}}", "__metadata__", "format", format, "version", version, description_key, text);
    free(text);
    return header;
}

void safetensors_declare_tensor(json_t *header, size_t *data_size, const char *name, enum dtype type,
                                struct shape shape)
{
    json_t *dims = json_array();
    json_int_t byte_count = (json_int_t)dtype_get_size(type);
    for (int axis = 0; axis < shape.rank; axis++) {
        json_array_append_new(dims, json_integer(shape.dims[axis]));
        byte_count *= shape.dims[axis];
    }
    const json_int_t start = (json_int_t)*data_size;
    json_object_set_new(header, name,
                        json_pack("{s:s, s:o, s:[I,I]}", "dtype", dtype_names[type], "shape", dims, "data_offsets",
                                  start, start + byte_count));
    *data_size += byte_count;
}

/* Declares the tensor `checksum` after all the others. */
static void declare_checksum(json_t *header)
{
    const char *name;
    json_t *entry;
    size_t data_size = 0;
    json_object_foreach (header, name, entry) {
        const size_t end = json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 1));
        data_size = MAX(data_size, end);
    }
    safetensors_declare_tensor(header, &data_size, "checksum", DTYPE_U8, SHAPE(sizeof(XXH128_canonical_t)));
}

static void write_header(struct safetensors_writer *writer, const json_t *header)
{
    const size_t json_size = json_dumpb(header, nullptr, 0, JSON_COMPACT);
    const uint64_t padded_size = roundup(sizeof(uint64_t) + json_size, DATA_ALIGNMENT) - sizeof(uint64_t);
    char *text = memory_resize(nullptr, padded_size);
    memset(text, ' ', padded_size);
    json_dumpb(header, text, json_size, JSON_COMPACT);
    safetensors_writer_append(writer, &padded_size, sizeof padded_size);
    safetensors_writer_append(writer, text, padded_size);
    free(text);
}

bool safetensors_writer_open(struct safetensors_writer *writer, const char *path, json_t *header, struct error *err)
{
    writer->hash = nullptr;
    if (!atomic_file_open(&writer->file, path, err))
        return false;
    if (json_object_get(header, "__metadata__")) {
        declare_checksum(header);
        writer->hash = XXH3_createState();
        XXH3_128bits_reset(writer->hash);
    }
    write_header(writer, header);
    return true;
}

void safetensors_writer_append(struct safetensors_writer *writer, const void *bytes, size_t size)
{
    if (writer->hash)
        XXH3_128bits_update(writer->hash, bytes, size);
    fwrite(bytes, 1, size, writer->file.stream);
}

bool safetensors_writer_commit(struct safetensors_writer *writer, struct error *err)
{
    if (writer->hash) {
        XXH128_canonical_t checksum;
        XXH128_canonicalFromHash(&checksum, XXH3_128bits_digest(writer->hash));
        fwrite(&checksum, sizeof checksum, 1, writer->file.stream);
        XXH3_freeState(writer->hash);
    }
    return atomic_file_close(&writer->file, true, err);
}

void safetensors_list_add(struct safetensors_list *list, const void *values, enum dtype type, struct shape shape,
                          const char *name_format, ...)
{
    va_list args;
    va_start(args, name_format);
    char *name = text_format_va_list(name_format, args);
    va_end(args);

    if (!list->header)
        list->header = json_object();
    const size_t start = list->data_size;
    if (!json_object_get(list->header, name))
        safetensors_declare_tensor(list->header, &list->data_size, name, type, shape);
    const size_t byte_count = list->data_size - start;
    if (byte_count > 0)
        *APPEND(list->buffers, list->buffer_count) = (struct iovec){.iov_base = (void *)values, .iov_len = byte_count};
    free(name);
}

bool safetensors_list_save(struct safetensors_list *list, json_t *format_header, const char *path, struct error *err)
{
    if (format_header)
        json_object_update(list->header, format_header);
    struct safetensors_writer writer;
    bool ok = safetensors_writer_open(&writer, path, list->header, err);
    if (ok) {
        for (size_t i = 0; i < list->buffer_count; i++)
            safetensors_writer_append(&writer, list->buffers[i].iov_base, list->buffers[i].iov_len);
        ok = safetensors_writer_commit(&writer, err);
    }
    free(list->buffers);
    json_decref(list->header);
    *list = (struct safetensors_list){};
    return ok;
}
