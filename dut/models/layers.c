#include "dut/models/layers.h"

#include <assert.h>

static constexpr int MAX_PATCH_COUNT = 16384;

tensor_id layers_add_mlp(struct builder *builder, tensor_id input, int hidden_width, enum activation activation,
                         tensor_id residual)
{
    const int width = builder_get_dim(builder, input, -1);
    const tensor_id hidden = builder_add_linear(
        builder, "mlp.fc1", input, (struct linear_options){.width = hidden_width, .activation = activation});
    return builder_add_linear(builder, "mlp.fc2", hidden,
                              (struct linear_options){.width = width, .residual = residual});
}

tensor_id layers_add_qkv_without_k_bias(struct builder *builder, tensor_id input, bool has_bias)
{
    static const char *const bias_names[] = {"attn.q_bias", nullptr, "attn.v_bias"};
    const int width = builder_get_dim(builder, input, -1);
    struct linear_options options = {.width = 3 * width, .no_bias = true};
    if (has_bias)
        options.bias = builder_concatenate_vectors(builder, "attn.qkv.bias", bias_names, 3, width);
    return builder_add_linear(builder, "attn.qkv", input, options);
}

void layers_read_token_model(struct config_reader *reader, struct token_model *model)
{
    static const char *const pool_names[] = {[false] = "token", [true] = "avg", nullptr}; /* by uses_mean_pool */
    config_reader_read_size(reader, "patch_size", &model->patch_size, CONFIG_MAX_PATCH_SIDE_PX);
    config_reader_read_size(reader, "embed_dim", &model->width, CONFIG_MAX_WIDTH);
    config_reader_read_size(reader, "depth", &model->block_count, CONFIG_MAX_DEPTH);
    config_reader_read_size(reader, "num_heads", &model->head_count, TOKEN_MODEL_MAX_HEADS);
    model->uses_mean_pool = config_reader_read_choice(reader, "global_pool", pool_names, model->uses_mean_pool);
    layers_check_token_model(reader, model);
}

void layers_check_token_model(struct config_reader *reader, const struct token_model *model)
{
    const struct classifier_shape *shape = &model->shape;
    const int patch_count = (shape->height / model->patch_size) * (shape->width / model->patch_size);
    config_reader_require(reader, patch_count >= 1 && patch_count <= MAX_PATCH_COUNT,
                          "an image of %d x %d has %d patches of patch_size %d; it must have from 1 to %d",
                          shape->width, shape->height, patch_count, model->patch_size, MAX_PATCH_COUNT);
    config_reader_require(
        reader, model->width % model->head_count == 0,
        "the embedding width %d does not divide into %d heads; it must be a multiple of the head count", model->width,
        model->head_count);
}

tensor_id layers_add_embedding(struct builder *builder, struct plan *plan, const struct token_model *model,
                               int batch_size)
{
    const struct classifier_shape *shape = &model->shape;
    const tensor_id images =
        builder_begin_plan(builder, plan, SHAPE(batch_size, shape->channel_count, shape->height, shape->width));
    const struct linear_options projection = {
        .width = model->width,
        .no_bias = model->has_pre_norm,
        .kernel_size = model->patch_size,
        .stride = model->patch_size,
    };
    const tensor_id patches = builder_add_linear(builder, "patch_embed.proj", images, projection);
    builder_mark_clamp_site(builder, SITE_RESULT);
    return builder_add_embed(builder, patches);
}

/* timm's model has one final norm before the pooling and one after it, and replaces the unused one with nn.Identity.
 * MaxiMals clamps wherever timm has an Identity, so the clamp site depends on the pooling. */
tensor_id layers_add_classifier(struct builder *builder, const struct token_model *model, tensor_id tokens)
{
    assert(tokens == builder->plan->ops[builder->plan->op_count - 1].output);
    builder_enter_scope(builder, "%s", "");
    tensor_id features;
    if (model->uses_mean_pool) {
        builder_mark_clamp_site(builder, SITE_SUM);
        const tensor_id patch_mean = builder_add_pool(builder, "pool", tokens, 1, 0);
        features = builder_add_layer_norm(builder, "fc_norm", patch_mean, model->norm_epsilon, 0);
    } else {
        /* The norm treats each token independently, so selecting the class token first gives the same result. */
        const tensor_id class_token = builder_add_pool(builder, "pool", tokens, 0, 1);
        features = builder_add_layer_norm(builder, "norm", class_token, model->norm_epsilon, 0);
        builder_mark_clamp_site(builder, SITE_RESULT);
    }
    return builder_add_linear(builder, "head", features, (struct linear_options){.width = model->shape.class_count});
}
