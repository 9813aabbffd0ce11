/* The interface of a model family: a builder that turns a published config into a plan. Each family is one file, and
 * model.c lists them. Builders keep no state between calls. */
#pragma once

#include "common/base/json.h"
#include "dut/engine/plan.h"

constexpr int FAMILY_MAX_WEIGHT_PARTS = 3;
constexpr size_t FAMILY_PART_NAME_SIZE = 128;

struct family {
    bool (*supports_config)(const json_t *config);
    /* Writes the plan, with timm's names for weights. Fails, naming the option, if the config has one that the family
     * does not implement. */
    bool (*build_plan)(struct plan *plan, const json_t *config, int batch_size, struct error *err);
    /* Gives the names of the tensors in a transformers checkpoint that concatenate to the weight `timm_name`. Returns
     * their number, or 0 for an unknown weight. It is nullptr if the family reads only timm checkpoints. */
    int (*get_transformers_names)(const char *timm_name, char names[FAMILY_MAX_WEIGHT_PARTS][FAMILY_PART_NAME_SIZE]);
    bool overflows_fp16; /* a trained model's activations exceed the range of fp16 */
};

extern const struct family vit_family, eva_family, swin_family, maxvit_family, gemm_family;

/* A timm config names an architecture and leaves its sizes to timm's source code, so each family has a table of those
 * sizes. This returns the row of `table` that `config` names, or nullptr. A row's first member must be its name. */
#define FAMILY_FIND_ARCHITECTURE(config, table)                                                                        \
    family_find_architecture((config), (table), sizeof(table) / sizeof *(table), sizeof *(table))

const void *family_find_architecture(const json_t *config, const void *table, size_t row_count, size_t row_size);
