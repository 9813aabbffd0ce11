/* EVA02: a ViT with rotary position embeddings and a gated MLP (SwiGLU). The clamp sites that it marks are those of the
 * MaxiMals paper; docs/hardening.md lists them. */
#include "dut/models/family.h"
#include "dut/models/layers.h"

static const struct eva_architecture {
    const char *name;
    int image_size, width, block_count, head_count;
    bool is_base_or_large; /* these store q, k and v separately, and have a norm inside the MLP */
} architectures[] = {
    {"eva02_tiny_patch14_224", 224, 192, 12, 3, false},   {"eva02_tiny_patch14_336", 336, 192, 12, 3, false},
    {"eva02_small_patch14_224", 224, 384, 12, 6, false},  {"eva02_small_patch14_336", 336, 384, 12, 6, false},
    {"eva02_base_patch14_224", 224, 768, 12, 12, true},   {"eva02_base_patch14_448", 448, 768, 12, 12, true},
    {"eva02_large_patch14_224", 224, 1024, 24, 16, true}, {"eva02_large_patch14_448", 448, 1024, 24, 16, true},
};

struct eva_config {
    struct token_model model;
    int mlp_width;
    int reference_rows, reference_columns; /* the grid of patches to which rotary positions are rescaled */
    bool has_qkv_bias, has_fused_qkv, has_mlp_norm;
};

static bool supports_config(const json_t *config)
{
    return FAMILY_FIND_ARCHITECTURE(config, architectures) != nullptr;
}

static bool parse_config(struct eva_config *eva, const json_t *config, struct error *err)
{
    const struct eva_architecture *architecture = FAMILY_FIND_ARCHITECTURE(config, architectures);
    *eva = (struct eva_config){
        .model = {.patch_size = 14,
                  .width = architecture->width,
                  .block_count = architecture->block_count,
                  .head_count = architecture->head_count,
                  .norm_epsilon = 1e-6F,
                  .uses_mean_pool = true},
        .reference_rows = 16,
        .reference_columns = 16,
        .has_qkv_bias = true,
        .has_fused_qkv = !architecture->is_base_or_large,
        .has_mlp_norm = architecture->is_base_or_large,
    };
    struct config_reader reader = config_reader_open_timm(config, architecture->image_size, &eva->model.shape, err);
    double mlp_ratio = 4 * 2 / 3.0;
    layers_read_token_model(&reader, &eva->model);
    config_reader_read_positive_number(&reader, "mlp_ratio", &mlp_ratio);
    config_reader_read_bool(&reader, "qkv_bias", &eva->has_qkv_bias);
    config_reader_read_bool(&reader, "qkv_fused", &eva->has_fused_qkv);
    config_reader_read_bool(&reader, "scale_mlp", &eva->has_mlp_norm);
    config_reader_read_size_pair(&reader, "ref_feat_shape", &eva->reference_rows, &eva->reference_columns,
                                 CONFIG_MAX_IMAGE_SIDE_PX);
    eva->mlp_width = config_reader_compute_mlp_width(&reader, eva->model.width, mlp_ratio);
    const int head_size = eva->model.width / eva->model.head_count;
    config_reader_require(&reader, head_size % 4 == 0,
                          "embed_dim / num_heads is %d, but rotary position embeddings need a head size that is a "
                          "multiple of 4",
                          head_size);
    config_reader_reject_unread(&reader);
    return config_reader_close(&reader);
}

/* Indices into the rotary table's `derive_parameters`. */
enum rope_parameter : uint8_t { ROPE_COLUMN_COUNT, ROPE_ROW_SCALE, ROPE_COLUMN_SCALE };

/* Computes the rotary table, of shape (patches, head size / 2, 2): the cosine and sine of the angle by which attention
 * rotates each pair of channels of q and k. The angle is position * frequency. The first half of the pairs use the
 * patch's row as the position, and the second half its column; within each half, frequencies fall geometrically. */
static void derive_rope_table(float *values, const struct tensor *tensor, const float *const *)
{
    const double *parameters = tensor->derive_parameters;
    const int column_count = (int)parameters[ROPE_COLUMN_COUNT];
    const int frequency_count = tensor_get_dim(tensor, 1) / 2;
    for (int patch = 0; patch < tensor_get_dim(tensor, 0); patch++) {
        const int row = patch / column_count;
        const int column = patch % column_count;
        for (int pair = 0; pair < 2 * frequency_count; pair++) {
            const double position =
                pair < frequency_count ? row * parameters[ROPE_ROW_SCALE] : column * parameters[ROPE_COLUMN_SCALE];
            const double angle = position * pow(10000, -(double)(pair % frequency_count) / frequency_count);
            *values++ = (float)cos(angle);
            *values++ = (float)sin(angle);
        }
    }
}

/* All blocks share this table. */
static tensor_id add_rope_table(struct builder *builder, const struct eva_config *eva)
{
    const struct token_model *model = &eva->model;
    const int row_count = model->shape.height / model->patch_size;
    const int column_count = model->shape.width / model->patch_size;
    const struct tensor table = {
        .shape = SHAPE((int64_t)row_count * column_count, model->width / model->head_count / 2, 2),
        .derive = derive_rope_table,
        .derive_parameters = {[ROPE_COLUMN_COUNT] = column_count,
                              [ROPE_ROW_SCALE] = (double)eva->reference_rows / row_count,
                              [ROPE_COLUMN_SCALE] = (double)eva->reference_columns / column_count},
    };
    return builder_add_derived(builder, "rope", table);
}

/* Computes q, k and v in one product, even if the checkpoint stores three matrices. */
static tensor_id add_qkv(struct builder *builder, const struct eva_config *eva, tensor_id input)
{
    static const char *const weight_names[] = {"attn.q_proj.weight", "attn.k_proj.weight", "attn.v_proj.weight"};
    static const char *const bias_names[] = {"attn.q_proj.bias", nullptr, "attn.v_proj.bias"};
    if (eva->has_fused_qkv)
        return layers_add_qkv_without_k_bias(builder, input, eva->has_qkv_bias);
    const int width = eva->model.width;
    struct linear_options options = {.width = 3 * width, .no_bias = true};
    options.weight = builder_stack_matrices(builder, weight_names, 3, SHAPE(width, width));
    if (eva->has_qkv_bias)
        options.bias = builder_concatenate_vectors(builder, "attn.qkv.bias", bias_names, 3, width);
    return builder_add_linear(builder, "attn.qkv", input, options);
}

/* mlp.fc1 computes the gate and the gated value in one product. A checkpoint with an MLP norm stores those as two
 * matrices. */
static tensor_id add_gated_mlp(struct builder *builder, const struct eva_config *eva, tensor_id input,
                               tensor_id residual)
{
    static const char *const weight_names[] = {"mlp.fc1_g.weight", "mlp.fc1_x.weight"};
    static const char *const bias_names[] = {"mlp.fc1_g.bias", "mlp.fc1_x.bias"};
    const int width = eva->model.width;
    struct linear_options fc1 = {.width = 2 * eva->mlp_width};
    if (eva->has_mlp_norm) {
        fc1.weight = builder_stack_matrices(builder, weight_names, 2, SHAPE(eva->mlp_width, width));
        fc1.bias = builder_concatenate_vectors(builder, "mlp.fc1.bias", bias_names, 2, eva->mlp_width);
    }
    tensor_id hidden = builder_add_linear(builder, "mlp.fc1", input, fc1);
    hidden = builder_add_gate(builder, "mlp.gate", hidden);
    if (eva->has_mlp_norm)
        hidden = builder_add_layer_norm(builder, "mlp.norm", hidden, eva->model.norm_epsilon, 0);
    return builder_add_linear(builder, "mlp.fc2", hidden,
                              (struct linear_options){.width = width, .residual = residual});
}

/* Adds x + attention(norm1(x)), and then x + mlp(norm2(x)). */
static tensor_id add_block(struct builder *builder, const struct eva_config *eva, tensor_id rope_table, tensor_id x)
{
    const struct token_model *model = &eva->model;
    tensor_id branch = builder_add_layer_norm(builder, "norm1", x, model->norm_epsilon, 0);
    branch = add_qkv(builder, eva, branch);
    branch = builder_add_attention(builder, "attn", branch,
                                   (struct op){.head_count = model->head_count, .weight = rope_table});
    builder_mark_clamp_site(builder, SITE_RESULT);
    x = builder_add_linear(builder, "attn.proj", branch, (struct linear_options){.width = model->width, .residual = x});
    builder_mark_clamp_site(builder, SITE_RESULT);

    branch = builder_add_layer_norm(builder, "norm2", x, model->norm_epsilon, 0);
    x = add_gated_mlp(builder, eva, branch, x);
    builder_mark_clamp_site(builder, SITE_RESULT);
    return x;
}

static bool build_plan(struct plan *plan, const json_t *config, int batch_size, struct error *err)
{
    struct eva_config eva;
    if (!parse_config(&eva, config, err))
        return false;
    struct builder builder;
    tensor_id x = layers_add_embedding(&builder, plan, &eva.model, batch_size);
    const tensor_id rope_table = add_rope_table(&builder, &eva);
    for (int block = 0; block < eva.model.block_count; block++) {
        builder_enter_block(&builder, "blocks.%d.", block);
        x = add_block(&builder, &eva, rope_table, x);
    }
    plan->output = layers_add_classifier(&builder, &eva.model, x);
    return true;
}

const struct family eva_family = {.supports_config = supports_config, .build_plan = build_plan};
