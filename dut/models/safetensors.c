#include "dut/models/safetensors.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <fcntl.h>
#include <stdckdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors files are little-endian");

static constexpr size_t LENGTH_FIELD_BYTES = sizeof(uint64_t);
static constexpr size_t MAX_HEADER_BYTES = 16 << 20;
static constexpr size_t ELEMENTS_PER_READ = 1 << 20;

/* Relative to the end of the header. `end` is exclusive. */
struct byte_range {
    uint64_t start, end;
};

/* An entry without `data_offsets`, such as `__metadata__`, has an empty range. */
static struct byte_range get_byte_range(const json_t *entry)
{
    const json_t *offsets = json_object_get(entry, "data_offsets");
    return (struct byte_range){
        .start = json_integer_value(json_array_get(offsets, 0)),
        .end = json_integer_value(json_array_get(offsets, 1)),
    };
}

/* A clone without Git LFS has a short text file in place of each large file. */
static bool is_git_lfs_pointer(const struct file_map *map)
{
    static const char prefix[] = "version https://git-lfs";
    return map->size > sizeof prefix && memcmp(map->bytes, prefix, strlen(prefix)) == 0;
}

static bool parse_header(struct safetensors *file, struct error *err)
{
    const struct file_map *map = &file->map;
    if (is_git_lfs_pointer(map))
        return fail(err, "the file is a Git LFS pointer; run `git lfs pull` to download its content");
    uint64_t header_size = 0;
    memcpy(&header_size, map->bytes, MIN(LENGTH_FIELD_BYTES, map->size));
    if (map->size <= LENGTH_FIELD_BYTES || header_size > MAX_HEADER_BYTES || map->bytes[LENGTH_FIELD_BYTES] != '{')
        return fail(err,
                    "not a safetensors file, or its first bytes are damaged; check the path, or copy the file again");
    file->data_offset = LENGTH_FIELD_BYTES + header_size;
    if (file->data_offset > map->size)
        return fail(
            err, "the file is truncated: it has %zu bytes, but its header alone needs %zu; copy or download it again",
            map->size, file->data_offset);

    json_error_t json_error;
    file->header =
        json_loadb((const char *)map->bytes + LENGTH_FIELD_BYTES, header_size, JSON_REJECT_DUPLICATES, &json_error);
    return file->header ||
           fail(err, "the JSON header is damaged (%s); copy or download the file again", json_error.text);
}

static bool check_byte_ranges(const struct safetensors *file, struct error *err)
{
    const char *name;
    json_t *entry;
    uint64_t required_size = 0;
    json_object_foreach (file->header, name, entry) {
        const struct byte_range range = get_byte_range(entry);
        if (range.start > range.end || range.end > INT64_MAX)
            return fail(err,
                        "the header is damaged: tensor '%s' has invalid data_offsets; copy or download the file again",
                        name);
        required_size = MAX(required_size, file->data_offset + range.end);
    }
    return required_size <= file->map.size ||
           fail(err, "the file is truncated: it has %zu of %zu bytes; copy or download it again", file->map.size,
                (size_t)required_size);
}

bool safetensors_open(struct safetensors *file, const char *path, struct error *err)
{
    *file = (struct safetensors){.path = text_copy(path)};
    bool ok = file_map_open(&file->map, path, err);
    if (ok && !(parse_header(file, err) && check_byte_ranges(file, err)))
        ok = fail_with_context(err, "%s", path);
    if (!ok)
        safetensors_close(file);
    return ok;
}

void safetensors_close(struct safetensors *file)
{
    json_decref(file->header);
    file_map_close(&file->map);
    free(file->path);
    *file = (struct safetensors){};
}

bool safetensors_has_tensor(const struct safetensors *file, const char *name)
{
    return json_object_get(file->header, name) != nullptr;
}

/* Sets the tensor's `shape` and `count`. Returns false if a dimension is negative or the count overflows. */
static bool parse_shape(struct stored_tensor *tensor, const json_t *dims)
{
    tensor->shape.rank = (int)json_array_size(dims);
    tensor->count = 1;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const int64_t dim = json_integer_value(json_array_get(dims, axis));
        if (dim < 0 || ckd_mul(&tensor->count, tensor->count, dim))
            return false;
        tensor->shape.dims[axis] = dim;
    }
    return true;
}

bool safetensors_find_tensor(const struct safetensors *file, const char *name, struct stored_tensor *tensor,
                             struct error *err)
{
    const json_t *entry = json_object_get(file->header, name);
    if (!entry)
        return fail(err, "%s: no tensor is named '%s'; check that this is the intended file", file->path, name);

    const char *dtype_name = json_get_text_or(entry, "dtype", "missing");
    const int dtype = text_find_choice(dtype_name, dtype_names);
    if (dtype < 0)
        return fail(err,
                    "%s: the dtype of tensor '%s' is %s, which is not supported; convert it to F32, F16, BF16 or F64",
                    file->path, name, dtype_name);
    const json_t *dims = json_object_get(entry, "shape");
    if (json_array_size(dims) > TENSOR_MAX_RANK)
        return fail(err, "%s: tensor '%s' has %zu axes; at most %d are supported", file->path, name,
                    json_array_size(dims), (int)TENSOR_MAX_RANK);

    const struct byte_range range = get_byte_range(entry);
    *tensor = (struct stored_tensor){.bytes = file->map.bytes + file->data_offset + range.start, .type = dtype};
    size_t byte_count;
    if (!parse_shape(tensor, dims) || ckd_mul(&byte_count, tensor->count, dtype_get_size(tensor->type)) ||
        byte_count != range.end - range.start)
        return fail(
            err,
            "%s: the header is damaged: the shape of tensor '%s' does not match its %zu bytes; copy or download "
            "the file again",
            file->path, name, (size_t)(range.end - range.start));
    return true;
}

/* Returns the dimensions as in "2, 3, 224, 224". */
static struct text_line format_shape(struct shape shape)
{
    struct text_line line = {};
    for (int axis = 0; axis < shape.rank; axis++)
        text_append(line.text, sizeof line.text, "%s%lld", axis ? ", " : "", (long long)shape.dims[axis]);
    return line;
}

static bool is_same_shape(struct shape a, struct shape b)
{
    return a.rank == b.rank && memcmp(a.dims, b.dims, sizeof a.dims) == 0;
}

bool safetensors_require_tensor(const struct safetensors *file, const char *name, struct shape expected_shape,
                                bool expects_u32, struct stored_tensor *tensor, struct error *err)
{
    if (!safetensors_find_tensor(file, name, tensor, err))
        return false;
    const bool is_floating_point = tensor->type <= DTYPE_F64;
    if (expects_u32 ? tensor->type != DTYPE_U32 : !is_floating_point)
        return fail(err, "%s: the dtype of tensor '%s' is %s, but must be %s", file->path, name,
                    dtype_names[tensor->type], expects_u32 ? "U32" : "F32, F16, BF16 or F64");
    if (!is_same_shape(tensor->shape, expected_shape))
        return fail(err, "%s: the shape of tensor '%s' is (%s), but the model's config needs (%s)", file->path, name,
                    format_shape(tensor->shape).text, format_shape(expected_shape).text);
    return true;
}

/* Releases the mapped pages after each part is converted. Otherwise the process would hold the model twice: once in the
 * mapping and once in `values`. */
void safetensors_read_values(const struct stored_tensor *tensor, size_t first_index, size_t count, float *values)
{
    assert(first_index + count <= tensor->count);
    const size_t element_size = dtype_get_size(tensor->type);
    const size_t page_size = sysconf(_SC_PAGESIZE);
    for (size_t offset = 0; offset < count; offset += ELEMENTS_PER_READ) {
        const uint8_t *bytes = tensor->bytes + (first_index + offset) * element_size;
        const size_t part_count = MIN(ELEMENTS_PER_READ, count - offset);
        dtype_decode_values(values + offset, bytes, tensor->type, part_count);
        const size_t page_offset = (uintptr_t)bytes % page_size;
        madvise((void *)(bytes - page_offset), page_offset + part_count * element_size, MADV_DONTNEED);
    }
}

bool safetensors_verify_checksum(const struct safetensors *file, struct error *err)
{
    const struct file_map *map = &file->map;
    XXH128_canonical_t checksum;
    if (map->size < sizeof checksum)
        return fail(err, "the file is damaged: its %zu bytes cannot hold a checksum; copy or create it again",
                    map->size);
    const size_t covered_size = map->size - sizeof checksum;
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(map->bytes, covered_size));
    const bool matches = memcmp(&checksum, map->bytes + covered_size, sizeof checksum) == 0;
    madvise((void *)map->bytes, map->size, MADV_DONTNEED); /* hashing has made the whole file resident */
    if (matches)
        return true;

    /* The page cache is exposed to the beam, and the copy on disk may be intact, so make the next attempt read the
     * disk. */
    posix_fadvise(map->fd, 0, 0, POSIX_FADV_DONTNEED);
    /* Releases that were built with xxHash 0.7, whose XXH3 differs from the final one, marked their files. */
    if (json_get_text(json_object_get(file->header, "__metadata__"), "draft_hash"))
        return fail(err,
                    "cannot verify the file's checksum: the beamrig that wrote it was built with xxHash 0.7, which "
                    "is not supported; create the file again, or convert it as CHANGELOG.md describes");
    return fail(err, "the file is damaged: its checksum does not match its content; copy or create it again");
}
