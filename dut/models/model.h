/* A published model: its configs and a source of weights, which is either a safetensors file or a seed. This module
 * selects the model's family, builds its plan, and supplies the values of that plan's weights. Once open, a model is
 * not modified, so any thread may read it. */
#pragma once

#include "dut/engine/plan.h"
#include "dut/models/safetensors.h"

/* Owns all its members. A zeroed model, or one that failed to open, may be closed. */
struct model {
    char *name;
    json_t *config;              /* config.json */
    json_t *preprocessor_config; /* preprocessor_config.json, or nullptr */
    struct safetensors weights;  /* not open if the weights are generated from `seed` */
    bool has_random_weights;     /* the weights are not trained; a bundle may store such weights */
    uint64_t seed;
};

/* Opens `source`, which is a directory or a Hugging Face name. With `has_random_weights`, no weights are read, and
 * `source` may also be the name of a timm architecture. */
[[nodiscard]] bool model_open(struct model *model, const char *source, bool has_random_weights, uint64_t seed,
                              struct error *err);
/* Opens a model that is one matrix product with a random weight. `size_text` is like "1024" or "512x2048x768". */
[[nodiscard]] bool model_open_gemm(struct model *model, const char *size_text, uint64_t seed, struct error *err);
void model_close(struct model *model);

/* Builds the plan of the whole model, without allocating its memory. The caller calls plan_free. */
[[nodiscard]] bool model_build_plan(const struct model *model, int batch_size, enum precision precision,
                                    struct plan *plan, struct error *err);
/* Checks that the weights file has every weight that the plan stores, with the right shape and dtype; the plan's memory
 * must be allocated. With `is_whole_model`, the plan is instead straight from model_build_plan, and the file must have
 * exactly its weights: an extra one indicates a variant that would be computed incorrectly. */
[[nodiscard]] bool model_check_weights(const struct model *model, const struct plan *plan, bool is_whole_model,
                                       struct error *err);
/* Returns the fp32 values of a checkpoint weight or a derived weight. model_check_weights must have succeeded. The
 * caller frees the result. */
[[nodiscard]] float *model_read_weight(const struct model *model, const struct plan *plan, tensor_id id);

/* Returns the name of a class, borrowed from the config, or nullptr if the config has none. */
const char *model_get_class_label(const struct model *model, int class_index);
