#include "dut/models/model.h"

#include "common/base/memory.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "dut/models/family.h"
#include "dut/models/hub.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

static const struct family *const families[] = {&vit_family, &eva_family, &swin_family, &maxvit_family, &gemm_family};

const void *family_find_architecture(const json_t *config, const void *table, size_t row_count, size_t row_size)
{
    const char *architecture = json_get_text(config, "architecture");
    for (size_t i = 0; i < row_count; i++) {
        const void *row = (const char *)table + i * row_size;
        const char *row_name = *(const char *const *)row;
        if (text_equals(architecture, row_name))
            return row;
    }
    return nullptr;
}

static const struct family *find_family(const struct model *model, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i]->supports_config(model->config))
            return families[i];
    const char *model_type = json_get_text_or(model->config, "model_type", "unnamed");
    error_set(err, "architecture '%s' is not supported; docs/models.md lists the supported architectures",
              json_get_text_or(model->config, "architecture", model_type));
    return nullptr;
}

/* A timm config has `architecture`, where a transformers config has `model_type`. */
static bool has_timm_config(const struct model *model)
{
    return json_object_get(model->config, "architecture") != nullptr;
}

/* Returns the local path of one of the model's files, which is downloaded if `source` is a Hugging Face name, or
 * nullptr on failure. The caller frees it. */
static char *resolve_model_file(const char *source, const char *file_name, struct error *err)
{
    if (path_is_directory(source))
        return text_format("%s/%s", source, file_name);
    if (hub_is_model_name(source))
        return hub_fetch_file(source, file_name, err);
    error_set(err,
              "--model '%s' is neither a directory nor a Hugging Face name such as google/vit-base-patch16-224; to use "
              "a timm architecture name, add --random-weights",
              source);
    return nullptr;
}

/* Returns a new reference, or nullptr on failure. */
static json_t *read_config_file(const char *source, const char *file_name, struct error *err)
{
    char *path = resolve_model_file(source, file_name, err);
    json_t *config = path ? json_read_object(path, err) : nullptr;
    free(path);
    return config;
}

/* timm keeps the preprocessing options in config.json. A local transformers model may lack the file, in which case it
 * still accepts input tensors. */
static bool has_preprocessor_file(const struct model *model, const char *source)
{
    if (has_timm_config(model))
        return false;
    char *local_path = text_format("%s/preprocessor_config.json", source);
    const bool has_file = !path_is_directory(source) || path_exists(local_path);
    free(local_path);
    return has_file;
}

static bool open_model_files(struct model *model, const char *source, struct error *err)
{
    model->config = read_config_file(source, "config.json", err);
    if (!model->config)
        return false;
    if (!find_family(model, err))
        return fail_with_context(err, "%s", source);
    if (has_preprocessor_file(model, source)) {
        model->preprocessor_config = read_config_file(source, "preprocessor_config.json", err);
        if (!model->preprocessor_config)
            return false;
    }
    if (model->has_random_weights)
        return true;

    char *path = resolve_model_file(source, "model.safetensors", err);
    const bool ok = path && safetensors_open(&model->weights, path, err);
    free(path);
    return ok;
}

bool model_open(struct model *model, const char *source, bool has_random_weights, uint64_t seed, struct error *err)
{
    *model = (struct model){.name = text_copy(source), .has_random_weights = has_random_weights, .seed = seed};
    const bool is_architecture_name = has_random_weights && !path_is_directory(source) && !hub_is_model_name(source);
    if (!is_architecture_name)
        return open_model_files(model, source, err);
    model->config = JSON_OBJECT({"architecture", json_from_text(source)});
    return find_family(model, err) != nullptr;
}

/* Parses "N" or "ROWSxCOLUMNSxDEPTH" into three sizes. The family's builder checks their ranges. */
static bool parse_gemm_size(const char *text, json_int_t sizes[3])
{
    char *end;
    sizes[0] = strtoll(text, &end, 10);
    sizes[1] = sizes[2] = sizes[0];
    int size_count = 1;
    while (size_count < 3 && (*end == 'x' || *end == 'X'))
        sizes[size_count++] = strtoll(end + 1, &end, 10);
    return *end == '\0' && size_count != 2 && sizes[0] >= 1;
}

bool model_open_gemm(struct model *model, const char *size_text, uint64_t seed, struct error *err)
{
    *model = (struct model){.name = text_copy("gemm"), .has_random_weights = true, .seed = seed};
    json_int_t sizes[3];
    if (!parse_gemm_size(size_text, sizes))
        return fail(
            err, "invalid --size '%s': expected ROWSxCOLUMNSxDEPTH, such as 512x2048x768, or one number for all three",
            size_text);
    model->config = JSON_OBJECT({"architecture", json_from_text("gemm")}, {"rows", json_integer(sizes[0])},
                                {"columns", json_integer(sizes[1])}, {"depth", json_integer(sizes[2])});
    return true;
}

void model_close(struct model *model)
{
    free(model->name);
    json_decref(model->config);
    json_decref(model->preprocessor_config);
    safetensors_close(&model->weights);
    *model = (struct model){};
}

bool model_build_plan(const struct model *model, int batch_size, enum precision precision, struct plan *plan,
                      struct error *err)
{
    assert(batch_size >= 1);
    const struct family *family = find_family(model, err);
    if (!family || !family->build_plan(plan, model->config, batch_size, err))
        return fail_with_context(err, "config of model '%s'", model->name);
    plan->precision = precision;
    if (!plan_check_sizes(plan, err))
        return false;
    if (precision == PRECISION_FP16 && family->overflows_fp16)
        return fail(err,
                    "--precision fp16 is not supported for %s: its activations with trained weights exceed the "
                    "range of fp16; use bf16",
                    model->name);
    return true;
}

/* The tensors in the weights file that concatenate, along the first axis, to one weight of the plan. There are several
 * only in transformers checkpoints, which store q, k and v separately. */
struct weight_parts {
    int count;
    char names[FAMILY_MAX_WEIGHT_PARTS][FAMILY_PART_NAME_SIZE];
    struct stored_tensor tensors[FAMILY_MAX_WEIGHT_PARTS];
};

/* Fails if a part is missing or has the wrong shape or dtype. */
static bool find_weight_parts(const struct model *model, const struct tensor *weight, struct weight_parts *parts,
                              struct error *err)
{
    /* A bundle has timm's names even if its config is a transformers one. */
    const bool has_timm_name = has_timm_config(model) || safetensors_has_tensor(&model->weights, weight->name);
    parts->count = has_timm_name ? 0 : find_family(model, err)->get_transformers_names(weight->name, parts->names);
    if (parts->count == 0) {
        snprintf(parts->names[0], sizeof parts->names[0], "%s", weight->name);
        parts->count = 1;
    }

    struct shape part_shape = weight->shape;
    part_shape.dims[0] /= parts->count;
    for (int i = 0; i < parts->count; i++)
        if (!safetensors_require_tensor(&model->weights, parts->names[i], part_shape, false, &parts->tensors[i], err))
            return false;
    return true;
}

/* Returns whether an entry of a weights file may be ignored: metadata, a layer that classification does not use, a
 * buffer that timm recomputes, or a tensor that a bundle adds. */
static bool is_ignorable_entry(const char *name)
{
    static const char *const suffixes[] = {
        "__metadata__",         "vit.pooler.dense.weight",  "vit.pooler.dense.bias",
        ".num_batches_tracked", ".relative_position_index", ".relative_coords_table",
        ".attn_mask",
    };
    static const char *const bundle_tensors[] = {"input", "output", "checksum", nullptr};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (text_ends_with(name, suffixes[i]))
            return true;
    return text_find_choice(name, bundle_tensors) >= 0 ||
           strncmp(name, TENSOR_DERIVED_PREFIX, strlen(TENSOR_DERIVED_PREFIX)) == 0;
}

bool model_check_weights(const struct model *model, const struct plan *plan, bool is_whole_model, struct error *err)
{
    if (!model->weights.header)
        return true; /* generated weights always fit */
    json_auto_t *unused_entries = json_copy(model->weights.header);
    for (size_t id = 0; id < plan->tensor_count; id++) {
        const struct tensor *weight = &plan->tensors[id];
        if (weight->origin != TENSOR_CHECKPOINT || !(is_whole_model || weight->is_stored))
            continue;
        struct weight_parts parts = {};
        if (!find_weight_parts(model, weight, &parts, err))
            return false;
        for (int i = 0; i < parts.count; i++)
            json_object_del(unused_entries, parts.names[i]);
    }
    if (!is_whole_model)
        return true;

    const char *name;
    json_t *entry;
    json_object_foreach (unused_entries, name, entry)
        if (!is_ignorable_entry(name))
            return fail(err,
                        "%s: tensor '%s' belongs to a model variant that is not supported; docs/models.md lists the "
                        "supported variants",
                        model->weights.path, name);
    return true;
}

/* Fills a weight with uniform random values that depend only on the seed and the weight's name.
 *
 * A matrix has variance 1 / fan_in, which preserves the variance of its input. Scales are near 1 and biases near 0, but
 * both are random, so that a backend that omits one produces a different output. */
static void generate_weight(uint64_t seed, const struct tensor *weight, float *values)
{
    uint64_t random_state = XXH3_64bits_withSeed(weight->name, strlen(weight->name), seed);
    const double centre = weight->role == WEIGHT_SCALE ? 1 : 0;
    double half_width = 0.2;
    if (weight->role == WEIGHT_MATRIX)
        half_width = sqrt(3.0 * tensor_get_dim(weight, 0) / (double)weight->element_count);
    for (size_t i = 0; i < weight->element_count; i++)
        values[i] = (float)(centre + half_width * (2 * random_next_uniform(&random_state) - 1));
}

static void derive_weight(const struct model *model, const struct plan *plan, const struct tensor *weight,
                          float *values)
{
    float *sources[TENSOR_MAX_SOURCES];
    for (int i = 0; i < TENSOR_MAX_SOURCES; i++)
        sources[i] = weight->sources[i] ? model_read_weight(model, plan, weight->sources[i]) : nullptr;
    weight->derive(values, weight, (const float *const *)sources);
    for (int i = 0; i < TENSOR_MAX_SOURCES; i++)
        free(sources[i]);
}

static void load_weight(const struct model *model, const struct tensor *weight, float *values)
{
    struct weight_parts parts = {};
    const bool is_found = find_weight_parts(model, weight, &parts, &(struct error){});
    assert(is_found); /* model_check_weights has succeeded */
    for (int i = 0; is_found && i < parts.count; i++) {
        safetensors_read_values(&parts.tensors[i], 0, parts.tensors[i].count, values);
        values += parts.tensors[i].count;
    }
}

float *model_read_weight(const struct model *model, const struct plan *plan, tensor_id id)
{
    const struct tensor *weight = &plan->tensors[id];
    float *values = memory_allocate_zeroed(weight->element_count, sizeof *values);
    if (weight->origin == TENSOR_DERIVED)
        derive_weight(model, plan, weight, values);
    else if (model->weights.header)
        load_weight(model, weight, values);
    else
        generate_weight(model->seed, weight, values);
    return values;
}

const char *model_get_class_label(const struct model *model, int class_index)
{
    char key[16];
    snprintf(key, sizeof key, "%d", class_index);
    const char *transformers_label = json_get_text(json_object_get(model->config, "id2label"), key);
    if (transformers_label)
        return transformers_label;
    return json_string_value(json_array_get(json_object_get(model->config, "label_names"), class_index));
}
