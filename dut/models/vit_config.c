#include "dut/models/vit_config.h"

#include "dut/models/family.h"

struct vit_architecture {
    const char *name;
    int image_size, patch_size, width, block_count, head_count;
};

static const struct vit_architecture architectures[] = {
    {"vit_demo_patch8_32", 32, 8, 96, 4, 3}, /* not in timm: a small model for demos and tests */
    {"vit_tiny_patch16_224", 224, 16, 192, 12, 3},    {"vit_tiny_patch16_384", 384, 16, 192, 12, 3},
    {"vit_small_patch32_224", 224, 32, 384, 12, 6},   {"vit_small_patch32_384", 384, 32, 384, 12, 6},
    {"vit_small_patch16_224", 224, 16, 384, 12, 6},   {"vit_small_patch16_384", 384, 16, 384, 12, 6},
    {"vit_small_patch8_224", 224, 8, 384, 12, 6},     {"vit_base_patch32_224", 224, 32, 768, 12, 12},
    {"vit_base_patch32_384", 384, 32, 768, 12, 12},   {"vit_base_patch16_224", 224, 16, 768, 12, 12},
    {"vit_base_patch16_384", 384, 16, 768, 12, 12},   {"vit_base_patch8_224", 224, 8, 768, 12, 12},
    {"vit_large_patch32_224", 224, 32, 1024, 24, 16}, {"vit_large_patch32_384", 384, 32, 1024, 24, 16},
    {"vit_large_patch16_224", 224, 16, 1024, 24, 16}, {"vit_large_patch16_384", 384, 16, 1024, 24, 16},
    {"vit_large_patch14_224", 224, 14, 1024, 24, 16}, {"vit_huge_patch14_224", 224, 14, 1280, 32, 16},
    {"deit_tiny_patch16_224", 224, 16, 192, 12, 3},   {"deit_small_patch16_224", 224, 16, 384, 12, 6},
    {"deit_base_patch16_224", 224, 16, 768, 12, 12},  {"deit_base_patch16_384", 384, 16, 768, 12, 12},
};

/* CLIP models have a norm before the first block, no bias in the patch embedding, and a larger norm epsilon. */
static const struct vit_architecture clip_architectures[] = {
    {"vit_xsmall_patch16_clip_224", 224, 16, 256, 10, 4},  {"vit_medium_patch16_clip_224", 224, 16, 512, 12, 8},
    {"vit_medium_patch32_clip_224", 224, 32, 512, 12, 8},  {"vit_base_patch32_clip_224", 224, 32, 768, 12, 12},
    {"vit_base_patch32_clip_256", 256, 32, 768, 12, 12},   {"vit_base_patch32_clip_384", 384, 32, 768, 12, 12},
    {"vit_base_patch32_clip_448", 448, 32, 768, 12, 12},   {"vit_base_patch16_clip_224", 224, 16, 768, 12, 12},
    {"vit_base_patch16_clip_384", 384, 16, 768, 12, 12},   {"vit_large_patch14_clip_224", 224, 14, 1024, 24, 16},
    {"vit_large_patch14_clip_336", 336, 14, 1024, 24, 16}, {"vit_huge_patch14_clip_224", 224, 14, 1280, 32, 16},
    {"vit_huge_patch14_clip_336", 336, 14, 1280, 32, 16},  {"vit_huge_patch14_clip_378", 378, 14, 1280, 32, 16},
};

bool vit_config_is_supported(const json_t *config)
{
    return FAMILY_FIND_ARCHITECTURE(config, architectures) || FAMILY_FIND_ARCHITECTURE(config, clip_architectures) ||
           text_equals(json_get_text(config, "model_type"), "vit");
}

/* The defaults of transformers' ViTConfig. */
static const struct vit_config transformers_defaults = {
    .model = {.shape = {.channel_count = 3, .height = 224, .width = 224, .class_count = 2},
              .patch_size = 16,
              .width = 768,
              .block_count = 12,
              .head_count = 12},
    .mlp_width = 3072,
    .has_qkv_bias = true,
};

/* A transformers config has many keys that do not affect inference, so unknown keys are ignored. */
static bool parse_transformers_config(struct vit_config *vit, const json_t *config, struct error *err)
{
    /* All but the first are the tanh approximation. */
    static const char *const activation_names[] = {"gelu", "gelu_new", "gelu_pytorch_tanh", nullptr};
    *vit = transformers_defaults;
    struct token_model *model = &vit->model;
    struct classifier_shape *shape = &model->shape;
    struct config_reader reader = config_reader_open(config, err);

    const json_t *labels = json_object_get(config, "id2label");
    const size_t label_count = json_object_size(labels);
    if (labels &&
        config_reader_require(&reader, label_count >= 1 && label_count <= CONFIG_MAX_CLASSES,
                              "id2label must have from 1 to %d classes, not %zu", CONFIG_MAX_CLASSES, label_count))
        shape->class_count = (int)label_count;
    const bool is_exact_gelu = config_reader_read_choice(&reader, "hidden_act", activation_names, 0) == 0;
    vit->mlp_activation = is_exact_gelu ? ACTIVATION_GELU : ACTIVATION_GELU_TANH;
    double norm_epsilon = 1e-12;
    config_reader_read_positive_number(&reader, "layer_norm_eps", &norm_epsilon);
    model->norm_epsilon = (float)norm_epsilon;
    config_reader_read_bool(&reader, "qkv_bias", &vit->has_qkv_bias);
    config_reader_read_size(&reader, "num_channels", &shape->channel_count, CONFIG_MAX_IMAGE_CHANNELS);
    config_reader_read_size_pair(&reader, "image_size", &shape->height, &shape->width, CONFIG_MAX_IMAGE_SIDE_PX);
    config_reader_read_size(&reader, "patch_size", &model->patch_size, CONFIG_MAX_PATCH_SIDE_PX);
    config_reader_read_size(&reader, "hidden_size", &model->width, CONFIG_MAX_WIDTH);
    config_reader_read_size(&reader, "num_hidden_layers", &model->block_count, CONFIG_MAX_DEPTH);
    config_reader_read_size(&reader, "num_attention_heads", &model->head_count, TOKEN_MODEL_MAX_HEADS);
    config_reader_read_size(&reader, "intermediate_size", &vit->mlp_width, CONFIG_MAX_HIDDEN_WIDTH);
    config_reader_read_size(&reader, "num_labels", &shape->class_count, CONFIG_MAX_CLASSES);
    layers_check_token_model(&reader, model);
    return config_reader_close(&reader);
}

static bool parse_timm_config(struct vit_config *vit, const json_t *config, const struct vit_architecture *architecture,
                              bool is_clip, struct error *err)
{
    *vit = (struct vit_config){
        .model = {.patch_size = architecture->patch_size,
                  .width = architecture->width,
                  .block_count = architecture->block_count,
                  .head_count = architecture->head_count,
                  .norm_epsilon = is_clip ? 1e-5F : 1e-6F,
                  .has_pre_norm = is_clip},
        .mlp_activation = ACTIVATION_GELU,
        .has_qkv_bias = true,
    };
    struct config_reader reader = config_reader_open_timm(config, architecture->image_size, &vit->model.shape, err);
    double mlp_ratio = 4;
    layers_read_token_model(&reader, &vit->model);
    config_reader_read_positive_number(&reader, "mlp_ratio", &mlp_ratio);
    config_reader_read_bool(&reader, "qkv_bias", &vit->has_qkv_bias);
    config_reader_read_bool(&reader, "pre_norm", &vit->model.has_pre_norm);
    vit->mlp_width = config_reader_compute_mlp_width(&reader, vit->model.width, mlp_ratio);
    config_reader_reject_unread(&reader);
    return config_reader_close(&reader);
}

bool vit_config_parse_json(struct vit_config *vit, const json_t *config, struct error *err)
{
    const struct vit_architecture *architecture = FAMILY_FIND_ARCHITECTURE(config, architectures);
    if (architecture)
        return parse_timm_config(vit, config, architecture, false, err);
    architecture = FAMILY_FIND_ARCHITECTURE(config, clip_architectures);
    if (architecture)
        return parse_timm_config(vit, config, architecture, true, err);
    return parse_transformers_config(vit, config, err);
}
