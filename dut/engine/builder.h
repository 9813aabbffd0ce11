/* Builds a plan, one operation at a time.
 *
 * Each builder_add_* function for an operation appends it, declares its weights as NAME.weight and NAME.bias, and
 * returns its result. Names are timm's, and the current scope is prefixed to them. A builder borrows its plan and owns
 * no memory; the caller frees the plan with plan_free. */
#pragma once

#include "dut/engine/plan.h"

struct builder {
    struct plan *plan;
    char scope[TENSOR_NAME_SIZE]; /* The prefix of new names. It is empty, or ends with a dot. */
    int block_index;              /* -1 outside any block. */
    int block_count;
    int block_name_length; /* How much of `scope` names the block. */
};

/* Initializes `builder` and `plan`, and returns the plan's input. A batch of images has the shape (B, C, H, W). */
tensor_id builder_begin_plan(struct builder *builder, struct plan *plan, struct shape input_shape);
/* Starts the next block, and sets the scope to its name, such as "blocks.3.". */
[[gnu::format(printf, 2, 3)]] void builder_enter_block(struct builder *builder, const char *format, ...);
/* Sets the scope for operations that belong to no block. */
[[gnu::format(printf, 2, 3)]] void builder_enter_scope(struct builder *builder, const char *format, ...);
/* Sets the scope to a module of the current block, such as "attn.". */
void builder_enter_module(struct builder *builder, const char *module_name);

static inline int builder_get_dim(const struct builder *builder, tensor_id id, int axis)
{
    return tensor_get_dim(&builder->plan->tensors[id], axis);
}

/* Declares a weight that is read from the checkpoint. */
tensor_id builder_add_weight(struct builder *builder, enum weight_role role, const char *name, struct shape shape);
/* Declares a derived weight, with the `shape`, `sources`, `derive` and `derive_parameters` of `definition`. */
tensor_id builder_add_derived(struct builder *builder, const char *name, struct tensor definition);
/* Declares `count` matrices of one shape, and returns a view of them as one matrix with `count` times the rows. */
tensor_id builder_stack_matrices(struct builder *builder, const char *const *names, int count, struct shape shape);
/* Declares `count` vectors of `length` elements, and returns their concatenation. A null name gives zeros. */
tensor_id builder_concatenate_vectors(struct builder *builder, const char *name, const char *const *names, int count,
                                      int length);

struct batch_norm {
    const char *name; /* nullptr means no batch norm. */
    float epsilon;
};

enum patch_mode {
    PATCHES_VALID,  /* No padding. */
    PATCHES_SAME,   /* TensorFlow's "same" padding. */
    PATCHES_MERGED, /* Swin's patch merging: the weight is a matrix whose columns are ordered (x, y, channel). */
};

struct linear_options {
    int width; /* Output channels. */
    bool no_bias;
    enum activation activation;
    tensor_id residual;
    tensor_id weight, bias;  /* If set, these are used instead of NAME.weight and NAME.bias. */
    struct batch_norm norm;  /* Applied to the result, by folding it into the scale and the bias. */
    int kernel_size, stride; /* Of a convolution, whose result is (B, H, W, C). A 1 x 1 kernel needs no stride. */
    enum patch_mode patch_mode;
};

/* A fully connected layer, or a convolution if `options` has a kernel size. */
tensor_id builder_add_linear(struct builder *builder, const char *name, tensor_id input, struct linear_options options);
/* A depthwise convolution with PATCHES_SAME padding, or average pooling if `options` has no norm. It uses only the
 * `kernel_size`, `stride`, `norm` and `activation` of `options`. */
tensor_id builder_add_depthwise(struct builder *builder, const char *name, tensor_id input,
                                struct linear_options options);
tensor_id builder_add_batch_norm(struct builder *builder, tensor_id input, struct batch_norm norm);
/* `residual` is added after the normalization, and may be 0. */
tensor_id builder_add_layer_norm(struct builder *builder, const char *name, tensor_id input, float epsilon,
                                 tensor_id residual);
/* `options` must have `head_count`. It may have `weight`, `scale`, `bias`, and the size and shift of the `windows`. */
tensor_id builder_add_attention(struct builder *builder, const char *name, tensor_id qkv, struct op options);
tensor_id builder_add_gate(struct builder *builder, const char *name, tensor_id input);
tensor_id builder_add_excite(struct builder *builder, const char *name, tensor_id input, tensor_id gate);
/* Its weights are named cls_token and pos_embed. */
tensor_id builder_add_embed(struct builder *builder, tensor_id patches);
/* A `token_count` of 0 averages every token from `first_token` on. */
tensor_id builder_add_pool(struct builder *builder, const char *name, tensor_id input, int first_token,
                           int token_count);

/* Records that the MaxiMals paper clamps `site` of the last operation, and returns that operation's result. */
tensor_id builder_mark_clamp_site(struct builder *builder, enum clamp_site site);
/* Records that the paper clamps only the first `column_count` channels of the last operation's result. */
void builder_mark_clamp_columns(struct builder *builder, int column_count);
