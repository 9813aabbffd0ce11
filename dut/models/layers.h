/* Building blocks that several model families share. Each layers_add function appends operations to the builder's plan,
 * in its current scope, and returns the result of the last one. */
#pragma once

#include "dut/engine/builder.h"
#include "dut/models/config_reader.h"

/* Adds mlp.fc1 with its activation, and mlp.fc2, which returns to the input's width and adds `residual` unless that is
 * 0. */
tensor_id layers_add_mlp(struct builder *builder, tensor_id input, int hidden_width, enum activation activation,
                         tensor_id residual);
/* Adds attn.qkv. With `has_bias`, q and v have the biases attn.q_bias and attn.v_bias; k never has one. */
tensor_id layers_add_qkv_without_k_bias(struct builder *builder, tensor_id input, bool has_bias);

constexpr int TOKEN_MODEL_MAX_HEADS = 128;

/* A transformer whose tokens are image patches and one class token: ViT and EVA02. */
struct token_model {
    struct classifier_shape shape;
    int patch_size; /* the side of a patch, in pixels */
    int width, block_count, head_count;
    float norm_epsilon;
    bool has_pre_norm;   /* a norm precedes the first block, and the patch embedding has no bias */
    bool uses_mean_pool; /* the head reads the mean of the patch tokens instead of the class token */
};

/* Overrides the sizes and the pooling with timm's `model_args`, and then checks them. */
void layers_read_token_model(struct config_reader *reader, struct token_model *model);
/* Records an error if the sizes are inconsistent. */
void layers_check_token_model(struct config_reader *reader, const struct token_model *model);
/* Begins `plan`, and adds the patch embedding, the class token and the position embedding. */
tensor_id layers_add_embedding(struct builder *builder, struct plan *plan, const struct token_model *model,
                               int batch_size);
/* Adds the pooling, the final norm and the head. `tokens` must be the result of the latest operation. */
tensor_id layers_add_classifier(struct builder *builder, const struct token_model *model, tensor_id tokens);
