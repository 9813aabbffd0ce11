/* Parses the sizes and options of a plain ViT from a timm or a transformers config.json. */
#pragma once

#include "dut/models/layers.h"

struct vit_config {
    struct token_model model;
    int mlp_width;
    enum activation mlp_activation;
    bool has_qkv_bias;
};

/* Returns whether `config` names a known timm ViT or DeiT architecture, or is a transformers ViT config. */
bool vit_config_is_supported(const json_t *config);
/* Fails if an option is invalid or not implemented. */
[[nodiscard]] bool vit_config_parse_json(struct vit_config *vit, const json_t *config, struct error *err);
