/* The plain Vision Transformer: pre-norm blocks, a class token and learned position embeddings. The clamp sites that it
 * marks are those of the MaxiMals paper; docs/hardening.md lists them. */
#include "common/base/memory.h"
#include "dut/models/family.h"
#include "dut/models/vit_config.h"

#include <string.h>

/* Adds x + attention(norm1(x)), and then x + mlp(norm2(x)). */
static tensor_id add_block(struct builder *builder, const struct vit_config *vit, tensor_id x)
{
    const struct token_model *model = &vit->model;
    tensor_id branch = builder_add_layer_norm(builder, "norm1", x, model->norm_epsilon, 0);
    branch = builder_add_linear(builder, "attn.qkv", branch,
                                (struct linear_options){.width = 3 * model->width, .no_bias = !vit->has_qkv_bias});
    builder_mark_clamp_columns(builder, 2 * model->width); /* q and k, but not v */
    branch = builder_add_attention(builder, "attn", branch, (struct op){.head_count = model->head_count});
    x = builder_add_linear(builder, "attn.proj", branch, (struct linear_options){.width = model->width, .residual = x});
    builder_mark_clamp_site(builder, SITE_RESULT);

    branch = builder_add_layer_norm(builder, "norm2", x, model->norm_epsilon, 0);
    x = layers_add_mlp(builder, branch, vit->mlp_width, vit->mlp_activation, x);
    builder_mark_clamp_site(builder, SITE_RESULT);
    return x;
}

static bool build_plan(struct plan *plan, const json_t *config, int batch_size, struct error *err)
{
    struct vit_config vit;
    if (!vit_config_parse_json(&vit, config, err))
        return false;
    struct builder builder;
    tensor_id x = layers_add_embedding(&builder, plan, &vit.model, batch_size);
    builder_mark_clamp_site(&builder, SITE_RESULT);
    if (vit.model.has_pre_norm)
        x = builder_add_layer_norm(&builder, "norm_pre", x, vit.model.norm_epsilon, 0);
    for (int block = 0; block < vit.model.block_count; block++) {
        builder_enter_block(&builder, "blocks.%d.", block);
        x = add_block(&builder, &vit, x);
    }
    plan->output = layers_add_classifier(&builder, &vit.model, x);
    return true;
}

/* Maps the start of a weight's timm name, after any "blocks.N.", to its transformers equivalents. */
static const struct name_mapping {
    const char *timm_prefix;
    const char *transformers_prefixes[FAMILY_MAX_WEIGHT_PARTS];
} name_mappings[] = {
    {"cls_token", {"vit.embeddings.cls_token"}},
    {"pos_embed", {"vit.embeddings.position_embeddings"}},
    {"patch_embed.proj.", {"vit.embeddings.patch_embeddings.projection."}},
    {"norm1.", {"layernorm_before."}},
    {"attn.qkv.", {"attention.attention.query.", "attention.attention.key.", "attention.attention.value."}},
    {"attn.proj.", {"attention.output.dense."}},
    {"norm2.", {"layernorm_after."}},
    {"mlp.fc1.", {"intermediate.dense."}},
    {"mlp.fc2.", {"output.dense."}},
    {"norm.", {"vit.layernorm."}},
    {"head.", {"classifier."}},
};

static const struct name_mapping *find_name_mapping(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(name_mappings); i++)
        if (strncmp(name, name_mappings[i].timm_prefix, strlen(name_mappings[i].timm_prefix)) == 0)
            return &name_mappings[i];
    return nullptr;
}

/* For example, blocks.3.mlp.fc1.bias becomes vit.encoder.layer.3.intermediate.dense.bias. */
static int get_transformers_names(const char *timm_name, char names[FAMILY_MAX_WEIGHT_PARTS][FAMILY_PART_NAME_SIZE])
{
    char block_scope[48] = "";
    char block_digits[8];
    int block_scope_length = 0;
    if (sscanf(timm_name, "blocks.%7[0-9].%n", block_digits, &block_scope_length) == 1)
        snprintf(block_scope, sizeof block_scope, "vit.encoder.layer.%s.", block_digits);

    const char *name_in_block = timm_name + block_scope_length;
    const struct name_mapping *mapping = find_name_mapping(name_in_block);
    if (!mapping)
        return 0;
    const char *suffix = name_in_block + strlen(mapping->timm_prefix);
    int count = 0;
    for (; count < FAMILY_MAX_WEIGHT_PARTS && mapping->transformers_prefixes[count]; count++)
        snprintf(names[count], FAMILY_PART_NAME_SIZE, "%s%s%s", block_scope, mapping->transformers_prefixes[count],
                 suffix);
    return count;
}

const struct family vit_family = {
    .supports_config = vit_config_is_supported,
    .build_plan = build_plan,
    .get_transformers_names = get_transformers_names,
};
