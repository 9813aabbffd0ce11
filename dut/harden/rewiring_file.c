/* Reads and writes a rewiring as safetensors. docs/rewiring.md lists the tensors. */
#include "common/base/memory.h"
#include "dut/harden/rewiring.h"

#include <xxhash.h>

static const char format_name[] = "beamrig-far";
static const char format_version[] = "1";
static const char description_key[] = "about";

static_assert(sizeof(struct weight_ref) == 2 * sizeof(uint32_t), "a ranking is stored as a U32 tensor of two columns");

/* A copy of a U32 tensor. The owner frees `values`, which is nullptr if there are no rows. */
struct index_table {
    void *values;
    size_t row_count;
};

/* Loads the tensor far.SCOPE.CONTENT, which has `column_count` columns, or only one axis if that is 0. A missing tensor
 * gives an empty table, because a bundle stores only the tensors that it uses. */
static bool load_index_table(struct index_table *table, const struct safetensors *file, const char *scope,
                             const char *content, int column_count, struct error *err)
{
    *table = (struct index_table){};
    char name[TENSOR_NAME_SIZE + 32];
    snprintf(name, sizeof name, "far.%s.%s", scope, content);
    if (!safetensors_has_tensor(file, name))
        return true;
    struct stored_tensor tensor;
    if (!safetensors_find_tensor(file, name, &tensor, err))
        return false;
    const int64_t row_count = tensor.shape.dims[0];
    const struct shape expected_shape = column_count ? SHAPE(row_count, column_count) : SHAPE(row_count);
    if (!safetensors_require_tensor(file, name, expected_shape, true, &tensor, err))
        return false;
    table->row_count = row_count;
    if (row_count > 0)
        table->values = memory_copy(tensor.bytes, tensor.count * sizeof(uint32_t));
    return true;
}

static bool load_layer(struct rewired_layer *layer, const struct safetensors *file, int copy_count, struct error *err)
{
    struct index_table rewired, forgotten = {};
    const bool ok = load_index_table(&rewired, file, layer->name, "places", 0, err) &&
                    load_index_table(&forgotten, file, layer->name, "forgotten", copy_count - 1, err);
    layer->rewired_count = rewired.row_count;
    layer->rewired_indices = rewired.values;
    layer->forgotten_indices = forgotten.values;
    if (ok && forgotten.row_count != rewired.row_count)
        return fail(err,
                    "%s: the file is damaged: layer '%s' has %zu rewired weights but %zu rows of forgotten weights; "
                    "create it again",
                    file->path, layer->name, rewired.row_count, forgotten.row_count);
    return ok;
}

static bool load_ranking(struct weight_ranking *ranking, const struct safetensors *file, const char *scope,
                         struct error *err)
{
    struct index_table table;
    const bool ok = load_index_table(&table, file, scope, "ranking", 2, err);
    *ranking = (struct weight_ranking){.weights = table.values, .count = table.row_count};
    return ok;
}

/* Sets the model's identity, the copy count and the layers' names from the rewiring's `description`. */
static bool parse_description(struct rewiring *rewiring, struct error *err)
{
    json_int_t copy_count;
    json_t *layer_names;
    json_error_t json_error;
    if (json_unpack_ex(rewiring->description, &json_error, 0, "{s:s, s:s, s:I, s:o}", "model", &rewiring->model_name,
                       "weights_hash", &rewiring->weights_hash, "copies", &copy_count, "layers", &layer_names) != 0)
        return fail(err, "%s; create the file again", json_error.text);
    if (copy_count < 2 || copy_count > OP_MAX_COPIES)
        return fail(err, "copies must be from 2 to %d, not %lld; create the file again", (int)OP_MAX_COPIES,
                    (long long)copy_count);
    rewiring->copy_count = (int)copy_count;
    rewiring->layer_count = json_array_size(layer_names);
    rewiring->layers = memory_allocate_zeroed(rewiring->layer_count + 1, sizeof *rewiring->layers);
    for (size_t i = 0; i < rewiring->layer_count; i++) {
        const char *name = json_string_value(json_array_get(layer_names, i));
        if (!name)
            return fail(err, "layers[%zu] is not a string; create the file again", i);
        snprintf(rewiring->layers[i].name, sizeof rewiring->layers[i].name, "%s", name);
    }
    return true;
}

bool rewiring_load_tensors(struct rewiring *rewiring, const struct safetensors *file, json_t *description,
                           struct error *err)
{
    *rewiring = (struct rewiring){.description = json_incref(description)};
    if (!parse_description(rewiring, err))
        return fail_with_context(err, "%s: the rewiring's description is damaged", file->path);
    for (size_t i = 0; i < rewiring->layer_count; i++)
        if (!load_layer(&rewiring->layers[i], file, rewiring->copy_count, err))
            return false;
    return load_ranking(&rewiring->plain_ranking, file, "plain", err) &&
           load_ranking(&rewiring->rewired_ranking, file, "rewired", err);
}

/* Verifies the checksum before the version, so that a corrupt version is reported as damage. */
static bool check_format(const struct safetensors *file, const json_t *metadata, struct error *err)
{
    if (!text_equals(json_get_text(metadata, "format"), format_name))
        return fail(err, "not a rewiring file: its format is not %s; create one with `beamrig-dut far`", format_name);
    if (!safetensors_verify_checksum(file, err))
        return false;
    const char *version = json_get_text_or(metadata, "version", "unknown");
    return text_equals(version, format_version) ||
           fail(err, "rewiring format version %s needs a newer beamrig; this one reads version %s", version,
                format_version);
}

bool rewiring_read_file(struct rewiring *rewiring, const char *path, struct error *err)
{
    struct safetensors file;
    if (!safetensors_open(&file, path, err))
        return false;
    const json_t *metadata = json_object_get(file.header, "__metadata__");
    bool ok = check_format(&file, metadata, err) || fail_with_context(err, "%s", path);
    if (ok) {
        json_auto_t *description = json_loads(json_get_text_or(metadata, description_key, ""), 0, nullptr);
        ok = rewiring_load_tensors(rewiring, &file, description, err);
    }
    safetensors_close(&file);
    return ok;
}

static void add_ranking(struct safetensors_list *list, const struct weight_ranking *ranking, const char *scope)
{
    safetensors_list_add(list, ranking->weights, DTYPE_U32, SHAPE((int64_t)ranking->count, 2), "far.%s.ranking", scope);
}

bool rewiring_write_file(const struct rewiring *rewiring, struct safetensors_list *list, const char *path,
                         struct error *err)
{
    for (size_t i = 0; i < rewiring->layer_count; i++) {
        const struct rewired_layer *layer = &rewiring->layers[i];
        const int64_t count = (int64_t)layer->rewired_count;
        safetensors_list_add(list, layer->rewired_indices, DTYPE_U32, SHAPE(count), "far.%s.places", layer->name);
        safetensors_list_add(list, layer->forgotten_indices, DTYPE_U32, SHAPE(count, rewiring->copy_count - 1),
                             "far.%s.forgotten", layer->name);
    }
    add_ranking(list, &rewiring->plain_ranking, "plain");
    add_ranking(list, &rewiring->rewired_ranking, "rewired");
    json_auto_t *header =
        safetensors_create_header(format_name, format_version, description_key, rewiring->description);
    return safetensors_list_save(list, header, path, err);
}

void rewiring_close(struct rewiring *rewiring)
{
    for (size_t i = 0; i < rewiring->layer_count; i++) {
        free(rewiring->layers[i].rewired_indices);
        free(rewiring->layers[i].forgotten_indices);
    }
    free(rewiring->layers);
    free(rewiring->plain_ranking.weights);
    free(rewiring->rewired_ranking.weights);
    json_decref(rewiring->description);
    *rewiring = (struct rewiring){};
}

uint64_t rewiring_compute_hash(const struct rewiring *rewiring)
{
    const struct weight_ref *guarded_weights = rewiring_get_active_ranking(rewiring)->weights;
    uint64_t hash = XXH3_64bits(guarded_weights, rewiring->guarded_count * sizeof *guarded_weights);
    if (!rewiring->is_applied)
        return hash;
    for (size_t i = 0; i < rewiring->layer_count; i++) {
        const struct rewired_layer *layer = &rewiring->layers[i];
        const size_t rewired_bytes = layer->rewired_count * sizeof(uint32_t);
        hash = XXH3_64bits_withSeed(layer->rewired_indices, rewired_bytes, hash);
        hash = XXH3_64bits_withSeed(layer->forgotten_indices, rewired_bytes * (rewiring->copy_count - 1), hash);
    }
    return hash;
}
