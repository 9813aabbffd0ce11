#include "dut/engine/builder.h"

#include "common/base/memory.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

tensor_id builder_begin_plan(struct builder *builder, struct plan *plan, struct shape input_shape)
{
    *plan = (struct plan){};
    *builder = (struct builder){.plan = plan, .block_index = -1};
    plan_add_tensor(plan, "none", TENSOR_ACTIVATION, WEIGHT_BIAS, SHAPE(0)); /* Reserves id 0. */
    plan->input = plan_add_tensor(plan, "input", TENSOR_ACTIVATION, WEIGHT_BIAS, input_shape);
    return plan->input;
}

void builder_enter_block(struct builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    builder->block_name_length = vsnprintf(builder->scope, sizeof builder->scope, format, arguments);
    va_end(arguments);
    assert(builder->block_name_length < TENSOR_NAME_SIZE);
    builder->block_index = builder->block_count++;
}

void builder_enter_scope(struct builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(builder->scope, sizeof builder->scope, format, arguments);
    va_end(arguments);
    builder->block_name_length = 0;
    builder->block_index = -1;
}

void builder_enter_module(struct builder *builder, const char *module_name)
{
    const size_t offset = builder->block_name_length;
    snprintf(builder->scope + offset, sizeof builder->scope - offset, "%s", module_name);
}

static tensor_id add_scoped_tensor(struct builder *builder, const char *name, const char *suffix,
                                   enum tensor_origin origin, enum weight_role role, struct shape shape)
{
    const char *prefix = origin == TENSOR_DERIVED ? TENSOR_DERIVED_PREFIX : "";
    char full_name[TENSOR_NAME_SIZE];
    snprintf(full_name, sizeof full_name, "%s%s%s%s", prefix, builder->scope, name, suffix);
    return plan_add_tensor(builder->plan, full_name, origin, role, shape);
}

static tensor_id add_weight(struct builder *builder, enum weight_role role, const char *name, const char *suffix,
                            struct shape shape)
{
    return add_scoped_tensor(builder, name, suffix, TENSOR_CHECKPOINT, role, shape);
}

tensor_id builder_add_weight(struct builder *builder, enum weight_role role, const char *name, struct shape shape)
{
    return add_weight(builder, role, name, "", shape);
}

static tensor_id add_derived(struct builder *builder, const char *name, const char *suffix, struct tensor definition)
{
    assert(definition.derive);
    const tensor_id id = add_scoped_tensor(builder, name, suffix, TENSOR_DERIVED, WEIGHT_BIAS, definition.shape);
    struct tensor *derived = &builder->plan->tensors[id];
    derived->derive = definition.derive;
    memcpy(derived->sources, definition.sources, sizeof definition.sources);
    memcpy(derived->derive_parameters, definition.derive_parameters, sizeof definition.derive_parameters);
    return id;
}

tensor_id builder_add_derived(struct builder *builder, const char *name, struct tensor definition)
{
    return add_derived(builder, name, "", definition);
}

tensor_id builder_stack_matrices(struct builder *builder, const char *const *names, int count, struct shape shape)
{
    assert(count > 0 && count <= TENSOR_MAX_SOURCES);
    tensor_id sources[TENSOR_MAX_SOURCES] = {};
    for (int i = 0; i < count; i++)
        sources[i] = builder_add_weight(builder, WEIGHT_MATRIX, names[i], shape);
    shape.dims[0] *= count;
    const tensor_id id =
        add_scoped_tensor(builder, names[0], " and those after it", TENSOR_CONCATENATED, WEIGHT_MATRIX, shape);
    memcpy(builder->plan->tensors[id].sources, sources, sizeof sources);
    return id;
}

/* The parameter is the length of each source. */
static void derive_concatenation(float *values, const struct tensor *tensor, const float *const *sources)
{
    const size_t length = (size_t)tensor->derive_parameters[0];
    for (size_t i = 0; i * length < tensor->element_count; i++)
        if (sources[i])
            memcpy(values + i * length, sources[i], length * sizeof *values);
}

tensor_id builder_concatenate_vectors(struct builder *builder, const char *name, const char *const *names, int count,
                                      int length)
{
    assert(count > 0 && count <= TENSOR_MAX_SOURCES);
    struct tensor definition = {
        .shape = SHAPE((int64_t)count * length), .derive = derive_concatenation, .derive_parameters = {length}};
    for (int i = 0; i < count; i++)
        definition.sources[i] = names[i] ? builder_add_weight(builder, WEIGHT_BIAS, names[i], SHAPE(length)) : 0;
    return builder_add_derived(builder, name, definition);
}

/* Appends `op` with a new result tensor, and returns that tensor. */
static tensor_id add_op(struct builder *builder, const char *name, struct shape result_shape, struct op op)
{
    op.output = add_scoped_tensor(builder, name, "", TENSOR_ACTIVATION, WEIGHT_BIAS, result_shape);
    op.block_index = builder->block_index;
    op.module_name_offset = builder->block_name_length;
    *APPEND(builder->plan->ops, builder->plan->op_count) = op;
    return op.output;
}

static struct shape get_shape(const struct builder *builder, tensor_id id)
{
    return builder->plan->tensors[id].shape;
}

static struct shape replace_last_dim(struct shape shape, int64_t dim)
{
    shape.dims[shape.rank - 1] = dim;
    return shape;
}

/* The sources of a tensor that is derived from a batch norm, whose parameter is the norm's epsilon. NORM_FOLDED is the
 * bias or the filter of the preceding convolution. */
enum batch_norm_source { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE, NORM_FOLDED };

static double compute_norm_scale(const struct tensor *tensor, const float *const *sources, size_t channel)
{
    return sources[NORM_WEIGHT][channel] / sqrt(sources[NORM_VARIANCE][channel] + tensor->derive_parameters[0]);
}

static void derive_norm_scale(float *values, const struct tensor *tensor, const float *const *sources)
{
    for (size_t channel = 0; channel < tensor->element_count; channel++)
        values[channel] = (float)compute_norm_scale(tensor, sources, channel);
}

static void derive_norm_bias(float *values, const struct tensor *tensor, const float *const *sources)
{
    for (size_t channel = 0; channel < tensor->element_count; channel++) {
        const double folded_bias = sources[NORM_FOLDED] ? sources[NORM_FOLDED][channel] : 0;
        const double centered = folded_bias - sources[NORM_MEAN][channel];
        const double scale = compute_norm_scale(tensor, sources, channel);
        values[channel] = (float)(sources[NORM_BIAS][channel] + centered * scale);
    }
}

/* Transposes a depthwise filter from (C, 1, size, size) to (size, size, C), and multiplies it by the norm's scale. */
static void derive_depthwise_filter(float *values, const struct tensor *tensor, const float *const *sources)
{
    const size_t channel_count = tensor_get_dim(tensor, -1), tap_count = tensor_get_row_count(tensor);
    for (size_t tap = 0; tap < tap_count; tap++) {
        for (size_t channel = 0; channel < channel_count; channel++) {
            const double scale = compute_norm_scale(tensor, sources, channel);
            values[tap * channel_count + channel] = (float)(sources[NORM_FOLDED][channel * tap_count + tap] * scale);
        }
    }
}

/* Declares the weights of `norm`, and replaces the bias of `op` by one that includes the norm. Returns the definition
 * of the norm's scale, which the caller must apply. */
static struct tensor fold_batch_norm(struct builder *builder, struct op *op, struct batch_norm norm, int channel_count)
{
    const struct shape shape = SHAPE(channel_count);
    struct tensor definition = {.shape = shape, .derive = derive_norm_bias, .derive_parameters = {norm.epsilon}};
    definition.sources[NORM_WEIGHT] = add_weight(builder, WEIGHT_SCALE, norm.name, ".weight", shape);
    definition.sources[NORM_BIAS] = add_weight(builder, WEIGHT_BIAS, norm.name, ".bias", shape);
    definition.sources[NORM_MEAN] = add_weight(builder, WEIGHT_BIAS, norm.name, ".running_mean", shape);
    definition.sources[NORM_VARIANCE] = add_weight(builder, WEIGHT_SCALE, norm.name, ".running_var", shape);
    definition.sources[NORM_FOLDED] = op->bias;
    op->bias = add_derived(builder, norm.name, ".bias", definition);
    definition.derive = derive_norm_scale;
    return definition;
}

static struct patches compute_patches(const struct builder *builder, tensor_id input, int size, int stride,
                                      enum patch_mode mode)
{
    assert(size > 0 && stride > 0);
    /* The model's input is (B, C, H, W), and every other activation is (B, H, W, C). */
    const bool is_channels_first = input == builder->plan->input;
    const int channels = builder_get_dim(builder, input, is_channels_first ? 1 : 3);
    const int height = builder_get_dim(builder, input, is_channels_first ? 2 : 1);
    const int width = builder_get_dim(builder, input, is_channels_first ? 3 : 2);
    const int output_height = mode == PATCHES_SAME ? howmany(height, stride) : (height - size) / stride + 1;
    const int output_width = mode == PATCHES_SAME ? howmany(width, stride) : (width - size) / stride + 1;
    return (struct patches){
        .size = size,
        .stride = stride,
        .channels = channels,
        .height = height,
        .width = width,
        .pad_top = MAX((output_height - 1) * stride + size - height, 0) / 2,
        .pad_left = MAX((output_width - 1) * stride + size - width, 0) / 2,
        .output_height = output_height,
        .output_width = output_width,
        .input_strides = is_channels_first ? (struct strides){.channel = height * width, .y = width, .x = 1}
                                           : (struct strides){.channel = 1, .y = width * channels, .x = channels},
        .output_strides = mode == PATCHES_MERGED ? (struct strides){.channel = 1, .y = channels, .x = size * channels}
                                                 : (struct strides){.channel = size * size, .y = size, .x = 1},
    };
}

tensor_id builder_add_linear(struct builder *builder, const char *name, tensor_id input, struct linear_options options)
{
    const int width = options.width, size = options.kernel_size, input_width = builder_get_dim(builder, input, -1);
    struct op op = {
        .kind = OP_LINEAR,
        .input = input,
        .weight = options.weight,
        .bias = options.bias,
        .epilogue = {.activation = options.activation, .residual = options.residual},
    };
    struct shape result_shape = replace_last_dim(get_shape(builder, input), width);
    struct shape weight_shape = size == 1 ? SHAPE(width, input_width, 1, 1) : SHAPE(width, input_width);
    if (options.stride) {
        op.patches = compute_patches(builder, input, size, options.stride, options.patch_mode);
        result_shape = SHAPE(result_shape.dims[0], op.patches.output_height, op.patches.output_width, width);
        weight_shape = options.patch_mode == PATCHES_MERGED ? SHAPE(width, (int64_t)op.patches.channels * size * size)
                                                            : SHAPE(width, op.patches.channels, size, size);
    }
    if (!op.weight)
        op.weight = add_weight(builder, WEIGHT_MATRIX, name, ".weight", weight_shape);
    if (!op.bias && !options.no_bias)
        op.bias = add_weight(builder, WEIGHT_BIAS, name, ".bias", SHAPE(width));
    if (options.norm.name) {
        const struct tensor scale = fold_batch_norm(builder, &op, options.norm, width);
        op.scale = add_derived(builder, options.norm.name, ".scale", scale);
    }
    return add_op(builder, name, result_shape, op);
}

tensor_id builder_add_depthwise(struct builder *builder, const char *name, tensor_id input,
                                struct linear_options options)
{
    const int size = options.kernel_size, batch_size = builder_get_dim(builder, input, 0);
    const struct patches patches = compute_patches(builder, input, size, options.stride, PATCHES_SAME);
    struct op op = {
        .kind = OP_DEPTHWISE, .input = input, .epilogue = {.activation = options.activation}, .patches = patches};
    if (options.norm.name) {
        struct tensor filter = fold_batch_norm(builder, &op, options.norm, patches.channels);
        filter.sources[NORM_FOLDED] =
            add_weight(builder, WEIGHT_MATRIX, name, ".weight", SHAPE(patches.channels, 1, size, size));
        filter.shape = SHAPE(size, size, patches.channels);
        filter.derive = derive_depthwise_filter;
        op.weight = add_derived(builder, name, ".weight", filter);
    }
    return add_op(builder, name, SHAPE(batch_size, patches.output_height, patches.output_width, patches.channels), op);
}

tensor_id builder_add_batch_norm(struct builder *builder, tensor_id input, struct batch_norm norm)
{
    struct op op = {.kind = OP_AFFINE, .input = input};
    const struct tensor scale = fold_batch_norm(builder, &op, norm, builder_get_dim(builder, input, -1));
    op.scale = add_derived(builder, norm.name, ".scale", scale);
    return add_op(builder, norm.name, get_shape(builder, input), op);
}

tensor_id builder_add_layer_norm(struct builder *builder, const char *name, tensor_id input, float epsilon,
                                 tensor_id residual)
{
    const int width = builder_get_dim(builder, input, -1);
    struct op op = {.kind = OP_LAYER_NORM, .input = input, .epilogue = {.residual = residual}, .epsilon = epsilon};
    op.scale = add_weight(builder, WEIGHT_SCALE, name, ".weight", SHAPE(width));
    op.bias = add_weight(builder, WEIGHT_BIAS, name, ".bias", SHAPE(width));
    return add_op(builder, name, get_shape(builder, input), op);
}

tensor_id builder_add_attention(struct builder *builder, const char *name, tensor_id qkv, struct op options)
{
    assert(options.head_count > 0);
    struct windows *windows = &options.windows;
    windows->width = builder_get_dim(builder, qkv, -2);
    if (windows->rows) {
        windows->height = builder_get_dim(builder, qkv, 1);
    } else {
        windows->height = windows->rows = 1;
        windows->columns = windows->width;
    }
    options.kind = OP_ATTENTION;
    options.input = qkv;
    const int width = builder_get_dim(builder, qkv, -1) / 3;
    return add_op(builder, name, replace_last_dim(get_shape(builder, qkv), width), options);
}

tensor_id builder_add_gate(struct builder *builder, const char *name, tensor_id input)
{
    const int width = builder_get_dim(builder, input, -1) / 2;
    const struct op op = {.kind = OP_GATE, .input = input};
    return add_op(builder, name, replace_last_dim(get_shape(builder, input), width), op);
}

tensor_id builder_add_excite(struct builder *builder, const char *name, tensor_id input, tensor_id gate)
{
    const struct op op = {.kind = OP_EXCITE, .input = input, .gate = gate};
    return add_op(builder, name, get_shape(builder, input), op);
}

static int count_tokens_per_image(const struct builder *builder, tensor_id id)
{
    return tensor_get_row_count(&builder->plan->tensors[id]) / builder_get_dim(builder, id, 0);
}

tensor_id builder_add_embed(struct builder *builder, tensor_id patches)
{
    const int token_count = count_tokens_per_image(builder, patches) + 1, width = builder_get_dim(builder, patches, -1);
    struct op op = {.kind = OP_EMBED, .input = patches};
    op.weight = builder_add_weight(builder, WEIGHT_BIAS, "cls_token", SHAPE(1, 1, width));
    op.bias = builder_add_weight(builder, WEIGHT_BIAS, "pos_embed", SHAPE(1, token_count, width));
    return add_op(builder, "tokens", SHAPE(builder_get_dim(builder, patches, 0), token_count, width), op);
}

tensor_id builder_add_pool(struct builder *builder, const char *name, tensor_id input, int first_token, int token_count)
{
    if (!token_count)
        token_count = count_tokens_per_image(builder, input) - first_token;
    const struct op op = {.kind = OP_POOL, .input = input, .first_token = first_token, .token_count = token_count};
    return add_op(builder, name, SHAPE(builder_get_dim(builder, input, 0), builder_get_dim(builder, input, -1)), op);
}

static struct op *get_last_op(const struct builder *builder)
{
    assert(builder->plan->op_count > 0);
    return &builder->plan->ops[builder->plan->op_count - 1];
}

tensor_id builder_mark_clamp_site(struct builder *builder, enum clamp_site site)
{
    struct op *op = get_last_op(builder);
    op->maximals_column_counts[site] = builder_get_dim(builder, op->output, -1);
    return op->output;
}

void builder_mark_clamp_columns(struct builder *builder, int column_count)
{
    get_last_op(builder)->maximals_column_counts[SITE_RESULT] = column_count;
}
