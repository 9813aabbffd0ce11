/* A model variant is what is done to a model before it runs: its precision, the kernel that is extracted from it, and
 * its hardening. This module builds the variant's plan and weights, and stores the variant in a bundle's manifest. */
#pragma once

#include "dut/harden/clamps.h"
#include "dut/harden/rewiring.h"
#include "dut/models/model.h"
#include "dut/workload/kernel_extract.h"

/* It owns its JSON values and its rewiring. A zeroed variant is the whole, unhardened model in fp32, and may be closed.
 */
struct model_variant {
    enum precision precision;
    enum kernel_kind kernel;
    int block_index; /* Of the kernel. */
    enum clamp_mode clamp_mode;
    json_t *bounds;        /* As clamps_set_bounds takes them; nullptr until they are known. */
    json_t *bounds_source; /* A string for display, which says where they came from. */
    struct rewiring rewiring;
    bool keeps_all_results; /* Sets the plan's `keeps_activations`. It is not stored. */
};

void model_variant_close(struct model_variant *variant);

/* Sets `clamp_mode` and `rewiring.is_applied` from "none", or from names that are separated by commas or plus signs. */
[[nodiscard]] bool model_variant_parse_hardening(struct model_variant *variant, const char *names, struct error *err);
/* Returns "none", or names such as "maximals+far+guard". */
struct text_line model_variant_get_hardening_name(const struct model_variant *variant);

/* Returns the variant's fields of a manifest, as a new object. `plan` is the variant's. */
[[nodiscard]] json_t *model_variant_format_json(const struct model_variant *variant, const struct plan *plan);
/* Parses those fields, and loads any rewiring from the bundle's `file`. The caller calls model_variant_close, also
 * after a failure. */
[[nodiscard]] bool model_variant_parse_json(struct model_variant *variant, const json_t *manifest,
                                            const struct safetensors *file, struct error *err);

/* Builds the plan, applies the variant's passes, and allocates its memory. The caller calls plan_free, also after a
 * failure. */
[[nodiscard]] bool model_variant_build_plan(const struct model_variant *variant, const struct model *model,
                                            int batch_size, struct plan *plan, struct error *err);
/* Returns the values of one of that plan's stored tensors, in its dtype. The caller frees them. */
[[nodiscard]] void *model_variant_read_weight(const struct model_variant *variant, const struct model *model,
                                              const struct plan *plan, tensor_id id);
