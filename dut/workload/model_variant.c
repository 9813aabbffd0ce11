#include "dut/workload/model_variant.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

#include <string.h>
#include <xxhash.h>

/* The values of --harden: one for each clamp mode, and then the rewiring. */
static constexpr int HARDENING_FAR = CLAMP_MODE_TIGHT + 1;
static const char *const hardening_names[] = {[CLAMP_MODE_NONE] = "none",
                                              [CLAMP_MODE_PAPER] = "maximals",
                                              [CLAMP_MODE_TIGHT] = "maximals-tight",
                                              [HARDENING_FAR] = "far",
                                              nullptr};
/* Part of a stored hardening name. Users select it with --guard, not with --harden. */
static const char guard_name[] = "guard";
static const char hardening_separators[] = ",+ ";

void model_variant_close(struct model_variant *variant)
{
    json_decref(variant->bounds);
    json_decref(variant->bounds_source);
    rewiring_close(&variant->rewiring);
    *variant = (struct model_variant){};
}

/* Enables the hardening technique `name`, one of the values of --harden. "guard", which only a manifest has, is
 * skipped. */
static bool add_hardening(struct model_variant *variant, const char *name, struct error *err)
{
    if (variant->rewiring.guarded_count && text_equals(name, guard_name))
        return true;
    int index = text_find_choice(name, hardening_names);
    if (index < 0)
        return fail(err, "--harden takes %s, not '%s'", text_join_choices(hardening_names).text, name);
    if (index == HARDENING_FAR) {
        variant->rewiring.is_applied = true;
    } else if (index != CLAMP_MODE_NONE) {
        if (variant->clamp_mode != CLAMP_MODE_NONE)
            return fail(err, "--harden takes only one of maximals and maximals-tight");
        variant->clamp_mode = index;
    }
    return true;
}

bool model_variant_parse_hardening(struct model_variant *variant, const char *names, struct error *err)
{
    variant->clamp_mode = CLAMP_MODE_NONE;
    variant->rewiring.is_applied = false;
    char *copy = text_copy(names);
    char *cursor = nullptr;
    char *name = strtok_r(copy, hardening_separators, &cursor);
    bool ok = name || fail(err, "--harden takes %s, not '%s'", text_join_choices(hardening_names).text, names);
    for (; ok && name; name = strtok_r(nullptr, hardening_separators, &cursor))
        ok = add_hardening(variant, name, err);
    free(copy);
    return ok;
}

static void append_hardening_name(struct text_line *names, const char *name)
{
    text_append(names->text, sizeof names->text, "%s%s", names->text[0] ? "+" : "", name);
}

struct text_line model_variant_get_hardening_name(const struct model_variant *variant)
{
    struct text_line names = {};
    if (variant->clamp_mode != CLAMP_MODE_NONE)
        append_hardening_name(&names, hardening_names[variant->clamp_mode]);
    if (variant->rewiring.is_applied)
        append_hardening_name(&names, hardening_names[HARDENING_FAR]);
    if (variant->rewiring.guarded_count)
        append_hardening_name(&names, guard_name);
    if (!names.text[0])
        append_hardening_name(&names, hardening_names[CLAMP_MODE_NONE]);
    return names;
}

/* Returns a new string such as "mlp of block 3", or nullptr for a whole model. It is part of a run's setup. */
static json_t *format_kernel_description(const struct model_variant *variant, const struct plan *plan)
{
    switch (variant->kernel) {
    case KERNEL_NONE:
        return nullptr;
    case KERNEL_GEMM:
        return json_sprintf("gemm %dx%dx%d", tensor_get_dim(plan_get_input(plan), 1),
                            tensor_get_dim(plan_get_output(plan), 2), tensor_get_dim(plan_get_input(plan), 2));
    case KERNEL_BLOCK:
        return json_sprintf("block %d", variant->block_index);
    case KERNEL_MLP:
    case KERNEL_ATTENTION:
    case KERNEL_LAYER_NORM:
        break;
    }
    return json_sprintf("%s of block %d", kernel_names[variant->kernel], variant->block_index);
}

/* Returns a new string that identifies the bounds and the rewiring, so that runs with different ones are not pooled. */
static json_t *format_hardening_hash(const struct model_variant *variant)
{
    char *bounds_text = variant->bounds ? json_dumps(variant->bounds, JSON_COMPACT) : text_copy("");
    uint64_t hash = XXH3_64bits_withSeed(bounds_text, strlen(bounds_text), rewiring_compute_hash(&variant->rewiring));
    free(bounds_text);
    return json_sprintf("%016llx", (unsigned long long)hash);
}

json_t *model_variant_format_json(const struct model_variant *variant, const struct plan *plan)
{
    const struct rewiring *rewiring = &variant->rewiring;
    bool uses_rewiring_file = rewiring->is_applied || rewiring->guarded_count;
    bool is_hardened = uses_rewiring_file || variant->clamp_mode != CLAMP_MODE_NONE;
    bool is_kernel = variant->kernel != KERNEL_NONE;
    return JSON_OBJECT(
        {"precision", json_from_text(precision_names[variant->precision])},
        {"kernel", format_kernel_description(variant, plan)},
        {"cut", is_kernel ? json_pack("[s, i]", kernel_names[variant->kernel], variant->block_index) : nullptr},
        {"hardening", json_from_text(model_variant_get_hardening_name(variant).text)},
        {"hardening_hash", is_hardened ? format_hardening_hash(variant) : nullptr},
        {"bounds", json_incref(variant->bounds)}, {"bounds_from", json_incref(variant->bounds_source)},
        {"far", uses_rewiring_file ? json_incref(rewiring->description) : nullptr},
        {"guarded", rewiring->guarded_count ? json_integer((json_int_t)rewiring->guarded_count) : nullptr});
}

bool model_variant_parse_json(struct model_variant *variant, const json_t *manifest, const struct safetensors *file,
                              struct error *err)
{
    *variant = (struct model_variant){.bounds = json_incref(json_object_get(manifest, "bounds")),
                                      .bounds_source = json_incref(json_object_get(manifest, "bounds_from"))};
    struct field_reader fields = field_reader_make(manifest, "manifest", err);
    const char *precision_name = field_reader_get_string(&fields, "precision");
    const char *hardening = field_reader_get_string(&fields, "hardening");
    int64_t guarded_count = field_reader_get_optional_integer(&fields, "guarded", 0);
    const char *kernel_name = kernel_names[KERNEL_NONE];
    json_t *kernel_json = json_object_get(manifest, "cut");
    if (kernel_json && json_unpack(kernel_json, "[s, i]", &kernel_name, &variant->block_index) != 0)
        field_reader_reject_field(&fields, "cut", "an array of a kernel name and a block index");
    if (!fields.is_valid)
        return false;

    int precision = text_find_choice(precision_name, precision_names);
    if (precision < 0)
        return fail(err, "the precision '%s' needs a newer beamrig", precision_name);
    int kernel = text_find_choice(kernel_name, kernel_names);
    if (kernel < 0)
        return fail(err, "the kernel '%s' needs a newer beamrig", kernel_name);
    variant->precision = precision;
    variant->kernel = kernel;
    json_t *rewiring_description = json_object_get(manifest, "far");
    if (rewiring_description && !rewiring_load_tensors(&variant->rewiring, file, rewiring_description, err))
        return false;
    variant->rewiring.guarded_count = guarded_count;
    return model_variant_parse_hardening(variant, hardening, err);
}

bool model_variant_build_plan(const struct model_variant *variant, const struct model *model, int batch_size,
                              struct plan *plan, struct error *err)
{
    if (!model_build_plan(model, batch_size, variant->precision, plan, err) ||
        !kernel_extract(plan, variant->kernel, variant->block_index, err) ||
        !rewiring_add_to_plan(&variant->rewiring, plan, err))
        return false;
    clamps_add_to_plan(plan, variant->clamp_mode);
    plan->keeps_activations = variant->keeps_all_results;
    plan_allocate_memory(plan);
    if (variant->clamp_mode != CLAMP_MODE_NONE && plan->counter_count == 0)
        return fail(err, "--harden maximals clamps nothing in this kernel; use --harden maximals-tight");
    if (!model_check_weights(model, plan, false, err))
        return false;
    return !variant->bounds || clamps_set_bounds(plan, variant->bounds, err);
}

void *model_variant_read_weight(const struct model_variant *variant, const struct model *model, const struct plan *plan,
                                tensor_id id)
{
    const struct tensor *weight = &plan->tensors[id];
    if (weight->origin == TENSOR_HARDENING) {
        tensor_id matrix_id = weight->sources[0];
        float *matrix = matrix_id ? model_read_weight(model, plan, matrix_id) : nullptr;
        void *bytes = rewiring_build_tensor(&variant->rewiring, plan, id, matrix);
        free(matrix);
        return bytes;
    }
    float *values = model_read_weight(model, plan, id);
    rewiring_zero_forgotten_weights(&variant->rewiring, plan, id, values);
    dtype_encode_values(values, weight->type, values, weight->element_count);
    return values;
}
