#include "dut/workload/bundle.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/protocol/field_reader.h"
#include "dut/models/safetensors_writer.h"

#include <limits.h>
#include <xxhash.h>

static const char format_name[] = "beamrig-bundle";
/* The first is the one that is written. Version 1 is version 2 restricted to a whole, unhardened ViT in fp32. */
static const char *const supported_versions[] = {"2", "1", nullptr};

static const json_t *get_metadata(const struct safetensors *file)
{
    return json_object_get(file->header, "__metadata__");
}

/* Verifies that `file` is a bundle, has an intact checksum and has a supported version. The caller adds its path to
 * `err`. */
static bool check_format(const struct safetensors *file, struct error *err)
{
    if (!text_equals(json_get_text(get_metadata(file), "format"), format_name))
        return fail(err,
                    "not a bundle: the 'format' in its safetensors metadata is not '%s'; a model checkpoint must first "
                    "be converted with `beamrig-dut golden --model DIR --output FILE`",
                    format_name);
    if (!safetensors_verify_checksum(file, err))
        return false;
    const char *version = json_get_text_or(get_metadata(file), "version", "unknown");
    if (text_find_choice(version, supported_versions) < 0)
        return fail(err, "bundle format version %s needs a newer beamrig; this one reads versions up to %s", version,
                    supported_versions[0]);
    return true;
}

/* Returns the field `key`, or 0 after recording in `fields` that it is not a positive int. */
static int read_positive_count(struct field_reader *fields, const char *key)
{
    int64_t count = field_reader_get_integer(fields, key);
    if (count >= 1 && count <= INT_MAX)
        return (int)count;
    field_reader_reject_field(fields, key, "a positive integer");
    return 0;
}

/* Fills `bundle` from the JSON manifest in the metadata of its file, which is already open. */
static bool parse_manifest(struct bundle *bundle, struct error *err)
{
    struct model *model = &bundle->model;
    bundle->manifest = json_loads(json_get_text_or(get_metadata(&model->weights), "manifest", ""), 0, nullptr);
    struct field_reader fields = field_reader_make(bundle->manifest, "manifest", err);
    model->name = text_copy(field_reader_get_string(&fields, "model"));
    model->config = json_incref(field_reader_get_object(&fields, "config"));
    model->preprocessor_config = json_incref(json_object_get(bundle->manifest, "preprocessor"));
    model->has_random_weights = field_reader_get_boolean(&fields, "seeded_weights");
    bundle->batch_size = read_positive_count(&fields, "batch");
    bundle->batch_count = read_positive_count(&fields, "batches");
    bundle->backend = field_reader_get_string(&fields, "backend");
    bundle->device = field_reader_get_string(&fields, "device");
    bundle->libraries = field_reader_get_string(&fields, "libraries");
    bundle->weights_hash = text_copy(field_reader_get_string(&fields, "weights_hash"));
    bundle->input_names = json_object_get(bundle->manifest, "input_names");
    if (!fields.is_valid || !model_variant_parse_json(&bundle->variant, bundle->manifest, &model->weights, err))
        return false;
    bundle->has_kernel_only = bundle->variant.kernel != KERNEL_NONE;
    return true;
}

bool bundle_open(struct bundle *bundle, const char *path, struct error *err)
{
    *bundle = (struct bundle){};
    if (!safetensors_open(&bundle->model.weights, path, err))
        return false;
    if (!check_format(&bundle->model.weights, err) || !parse_manifest(bundle, err))
        return fail_with_context(err, "%s", path);
    return true;
}

void bundle_close(struct bundle *bundle)
{
    model_close(&bundle->model);
    model_variant_close(&bundle->variant);
    json_decref(bundle->manifest);
    free(bundle->weights_hash);
    *bundle = (struct bundle){};
}

bool bundle_check_engine(const struct bundle *bundle, const struct engine *engine, struct error *err)
{
    const struct engine_identity *identity = &engine->identity;
    if (text_equals(bundle->device, identity->device) && text_equals(bundle->libraries, identity->libraries))
        return true;
    const char *path = bundle->model.weights.path;
    return fail(err,
                "the bundle %s was made for the device '%s' with the libraries '%s', but this machine has '%s' with "
                "'%s', whose outputs may differ; "
                "run `beamrig-dut golden --model %s --device %s --output NEW.bundle` on this machine",
                path, bundle->device, bundle->libraries, identity->device, identity->libraries, path, bundle->backend);
}

struct shape bundle_get_stored_shape(const struct tensor *tensor, int batch_count)
{
    struct shape shape = tensor->shape;
    shape.dims[0] *= batch_count;
    return shape;
}

static json_t *format_manifest(const struct bundle_contents *contents)
{
    const struct plan *plan = contents->engine->plan;
    const struct engine_identity *identity = &contents->engine->identity;
    const struct model *model = &contents->source->model;
    size_t inputs_size = contents->batch_count * plan_get_input(plan)->element_count * sizeof(float);
    XXH128_hash_t inputs_hash = XXH3_128bits(contents->inputs, inputs_size);
    json_t *manifest = JSON_OBJECT(
        {"model", json_from_text(model->name)}, {"seeded_weights", json_boolean(model->has_random_weights)},
        {"weights_hash", json_from_text(contents->weights_hash)},
        {"inputs_hash", json_sprintf("%016llx", (unsigned long long)inputs_hash.high64)},
        {"batch", json_integer(plan_get_batch_size(plan))}, {"batches", json_integer(contents->batch_count)},
        {"backend", json_from_text(contents->backend)}, {"device", json_from_text(identity->device)},
        {"libraries", json_from_text(identity->libraries)}, {"made_by", json_from_text("beamrig " BEAMRIG_VERSION)},
        {"made_at", json_from_text(clock_format_utc(clock_get_utc_us()).text)});
    json_object_update_new(manifest, model_variant_format_json(&contents->source->variant, plan));
    json_t *checks = JSON_OBJECT({"iteration_ms", json_real(contents->iteration_ms)},
                                 {"cpu_disagreement", json_from_finite(contents->cpu_disagreement)});
    json_object_update_new(manifest,
                           JSON_OBJECT({"checks", checks}, {"input_names", json_incref(contents->input_names)},
                                       {"config", json_incref(model->config)},
                                       {"preprocessor", json_incref(model->preprocessor_config)}));
    return manifest;
}

/* Declares the tensors in the order in which bundle_write appends them. */
static json_t *format_header(const json_t *manifest, const struct plan *plan, int batch_count)
{
    json_t *header = safetensors_create_header(format_name, supported_versions[0], "manifest", manifest);
    size_t data_size = 0;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct tensor *weight = &plan->tensors[i];
        if (weight->is_stored)
            safetensors_declare_tensor(header, &data_size, weight->name, weight->type, weight->shape);
    }
    const struct tensor *input = plan_get_input(plan), *output = plan_get_output(plan);
    safetensors_declare_tensor(header, &data_size, "input", input->type, bundle_get_stored_shape(input, batch_count));
    safetensors_declare_tensor(header, &data_size, "output", output->type,
                               bundle_get_stored_shape(output, batch_count));
    return header;
}

static void append_weights(struct safetensors_writer *writer, const struct bundle *source, const struct plan *plan)
{
    for (tensor_id id = 0; (size_t)id < plan->tensor_count; id++) {
        if (!plan->tensors[id].is_stored)
            continue;
        void *bytes = model_variant_read_weight(&source->variant, &source->model, plan, id);
        safetensors_writer_append(writer, bytes, tensor_get_byte_size(&plan->tensors[id]));
        free(bytes);
    }
}

/* Converts each batch of `values` to the tensor's dtype, and appends it. */
static void append_batches(struct safetensors_writer *writer, const struct tensor *tensor, const float *values,
                           int batch_count)
{
    void *bytes = memory_resize(nullptr, tensor_get_byte_size(tensor));
    for (int i = 0; i < batch_count; i++) {
        dtype_encode_values(bytes, tensor->type, values + i * tensor->element_count, tensor->element_count);
        safetensors_writer_append(writer, bytes, tensor_get_byte_size(tensor));
    }
    free(bytes);
}

json_t *bundle_write(const char *path, const struct bundle_contents *contents, struct error *err)
{
    const struct plan *plan = contents->engine->plan;
    json_auto_t *manifest = format_manifest(contents);
    json_auto_t *header = format_header(manifest, plan, contents->batch_count);
    struct safetensors_writer writer;
    if (!safetensors_writer_open(&writer, path, header, err))
        return nullptr;
    append_weights(&writer, contents->source, plan);
    append_batches(&writer, plan_get_input(plan), contents->inputs, contents->batch_count);
    append_batches(&writer, plan_get_output(plan), contents->outputs, contents->batch_count);
    return safetensors_writer_commit(&writer, err) ? json_incref(manifest) : nullptr;
}

json_t *bundle_summarize_manifest(json_t *manifest)
{
    json_t *summary = json_copy(manifest);
    json_object_del(summary, "config");
    json_object_del(summary, "preprocessor");
    if (json_is_object(json_object_get(summary, "bounds")))
        json_object_del(summary, "bounds");
    return summary;
}
