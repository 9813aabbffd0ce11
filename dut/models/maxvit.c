/* MaxViT, in timm's port of the TensorFlow models. Each block is an MBConv (an inverted residual convolution block),
 * attention within local windows, and attention over a dilated grid. The clamp sites that it marks are those of the
 * MaxiMals paper; docs/hardening.md lists them. */
#include "dut/models/family.h"
#include "dut/models/layers.h"

#include <sys/param.h>

static constexpr float LAYER_NORM_EPSILON = 1e-5F;
static constexpr float BATCH_NORM_EPSILON = 1e-3F;
static constexpr int EXPANSION_RATIO = 4; /* of the hidden width to the block's width, in the MBConv and in the MLPs */
static constexpr int MAX_HEAD_SIZE = 256;

static const struct maxvit_architecture {
    const char *name;
    int image_size, stem_width, first_stage_width, second_stage_depth, third_stage_depth;
} architectures[] = {
    {"maxvit_tiny_tf_224", 224, 64, 64, 2, 5},      {"maxvit_tiny_tf_384", 384, 64, 64, 2, 5},
    {"maxvit_tiny_tf_512", 512, 64, 64, 2, 5},      {"maxvit_small_tf_224", 224, 64, 96, 2, 5},
    {"maxvit_small_tf_384", 384, 64, 96, 2, 5},     {"maxvit_small_tf_512", 512, 64, 96, 2, 5},
    {"maxvit_base_tf_224", 224, 64, 96, 6, 14},     {"maxvit_base_tf_384", 384, 64, 96, 6, 14},
    {"maxvit_base_tf_512", 512, 64, 96, 6, 14},     {"maxvit_large_tf_224", 224, 128, 128, 6, 14},
    {"maxvit_large_tf_384", 384, 128, 128, 6, 14},  {"maxvit_large_tf_512", 512, 128, 128, 6, 14},
    {"maxvit_xlarge_tf_224", 224, 192, 192, 6, 14}, {"maxvit_xlarge_tf_384", 384, 192, 192, 6, 14},
    {"maxvit_xlarge_tf_512", 512, 192, 192, 6, 14},
};

struct maxvit_config {
    struct classifier_shape shape;
    int stem_width;
    int classifier_hidden_width;
    int attention_head_size;
    int window_rows, window_columns;

    int stage_count;
    int widths[CONFIG_MAX_STAGES];
    int block_counts[CONFIG_MAX_STAGES];
};

static bool supports_config(const json_t *config)
{
    return FAMILY_FIND_ARCHITECTURE(config, architectures) != nullptr;
}

static void check_stage(struct config_reader *reader, const struct maxvit_config *maxvit, int stage)
{
    const struct classifier_shape *shape = &maxvit->shape;
    const int pixels_per_token = 4 << stage; /* the stem and each stage halve the image */
    const bool has_whole_windows = maxvit->window_rows > 0 && maxvit->window_columns > 0 &&
                                   howmany(shape->height, pixels_per_token) % maxvit->window_rows == 0 &&
                                   howmany(shape->width, pixels_per_token) % maxvit->window_columns == 0;
    config_reader_require(reader, has_whole_windows,
                          "img_size [%d, %d] does not divide stage %d into whole windows of [%d, %d]; change img_size "
                          "or transformer_partition_ratio",
                          shape->height, shape->width, stage, maxvit->window_rows, maxvit->window_columns);
    const int width = maxvit->widths[stage];
    config_reader_require(reader, width % maxvit->attention_head_size == 0 && width % 2 == 0,
                          "embed_dim[%d] is %d, but must be even and a multiple of transformer_dim_head, which is %d",
                          stage, width, maxvit->attention_head_size);
}

static bool parse_config(struct maxvit_config *maxvit, const json_t *config, struct error *err)
{
    const struct maxvit_architecture *architecture = FAMILY_FIND_ARCHITECTURE(config, architectures);
    const int width = architecture->first_stage_width;
    *maxvit = (struct maxvit_config){
        .stem_width = architecture->stem_width,
        .classifier_hidden_width = 8 * width,
        .attention_head_size = 32,
        .widths = {width, 2 * width, 4 * width, 8 * width},
        .block_counts = {2, architecture->second_stage_depth, architecture->third_stage_depth, 2},
    };
    struct config_reader reader = config_reader_open_timm(config, architecture->image_size, &maxvit->shape, err);
    int partition_ratio = 32; /* of the image's side in pixels to a window's side in tokens */
    config_reader_read_size(&reader, "stem_width", &maxvit->stem_width, CONFIG_MAX_WIDTH);
    config_reader_read_size(&reader, "head_hidden_size", &maxvit->classifier_hidden_width, CONFIG_MAX_HIDDEN_WIDTH);
    config_reader_read_size(&reader, "transformer_dim_head", &maxvit->attention_head_size, MAX_HEAD_SIZE);
    config_reader_read_size(&reader, "transformer_partition_ratio", &partition_ratio, CONFIG_MAX_IMAGE_SIDE_PX);
    config_reader_read_choice(&reader, "global_pool", (const char *[]){"avg", nullptr}, 0);
    maxvit->window_rows = maxvit->shape.height / partition_ratio;
    maxvit->window_columns = maxvit->shape.width / partition_ratio;

    maxvit->stage_count = config_reader_read_stage_list(&reader, "embed_dim", maxvit->widths, 4, CONFIG_MAX_WIDTH);
    const int depth_list_length =
        config_reader_read_stage_list(&reader, "depths", maxvit->block_counts, 1, CONFIG_MAX_DEPTH);
    config_reader_require(&reader, depth_list_length == maxvit->stage_count,
                          "depths has %d items and embed_dim has %d; they must have the same length", depth_list_length,
                          maxvit->stage_count);
    for (int stage = 0; stage < maxvit->stage_count; stage++)
        check_stage(&reader, maxvit, stage);
    config_reader_reject_unread(&reader);
    return config_reader_close(&reader);
}

static struct batch_norm make_batch_norm(const char *name)
{
    return (struct batch_norm){.name = name, .epsilon = BATCH_NORM_EPSILON};
}

/* Adds the residual path of an MBConv that downsamples: 2 x 2 average pooling, and a projection if the width changes.
 */
static tensor_id add_downsampling_shortcut(struct builder *builder, tensor_id x, int width)
{
    x = builder_add_depthwise(builder, "shortcut.pool", x, (struct linear_options){.kernel_size = 2, .stride = 2});
    if (builder_get_dim(builder, x, -1) != width)
        return builder_add_linear(builder, "shortcut.expand", x,
                                  (struct linear_options){.width = width, .kernel_size = 1});
    builder_mark_clamp_site(builder, SITE_RESULT);
    return x;
}

/* Adds squeeze-and-excitation: a small MLP maps the image's channel means to a gate, by which `x` is multiplied.
 * `block_width` is that of the MBConv's output. */
static tensor_id add_squeeze_excite(struct builder *builder, tensor_id x, int block_width)
{
    const struct linear_options fc1 = {.width = block_width / 4, .activation = ACTIVATION_SILU, .kernel_size = 1};
    const struct linear_options fc2 = {
        .width = EXPANSION_RATIO * block_width, .activation = ACTIVATION_SIGMOID, .kernel_size = 1};
    tensor_id gate = builder_add_pool(builder, "se.pool", x, 0, 0);
    gate = builder_add_linear(builder, "se.fc1", gate, fc1);
    builder_mark_clamp_site(builder, SITE_RESULT);
    gate = builder_add_linear(builder, "se.fc2", gate, fc2);
    return builder_add_excite(builder, "se", x, gate);
}

/* Adds an MBConv: a 1 x 1 expansion, a 3 x 3 depthwise convolution, squeeze-and-excitation, and a 1 x 1 projection to
 * `width` that is added to the shortcut. With `downsamples`, it halves the height and the width. */
static tensor_id add_mbconv(struct builder *builder, tensor_id x, int width, bool downsamples)
{
    builder_enter_module(builder, "conv.");
    const tensor_id shortcut = downsamples ? add_downsampling_shortcut(builder, x, width) : x;
    const struct linear_options expansion = {
        .width = EXPANSION_RATIO * width,
        .no_bias = true,
        .activation = ACTIVATION_GELU_TANH,
        .norm = make_batch_norm("norm1"),
        .kernel_size = 1,
    };
    const struct linear_options depthwise = {
        .activation = ACTIVATION_GELU_TANH,
        .norm = make_batch_norm("norm2"),
        .kernel_size = 3,
        .stride = downsamples ? 2 : 1,
    };
    const struct linear_options projection = {.width = width, .residual = shortcut, .kernel_size = 1};

    x = builder_add_batch_norm(builder, x, make_batch_norm("pre_norm"));
    builder_mark_clamp_site(builder, SITE_RESULT);
    x = builder_add_linear(builder, "conv1_1x1", x, expansion);
    builder_mark_clamp_site(builder, SITE_RESULT);
    x = builder_add_depthwise(builder, "conv2_kxk", x, depthwise);
    builder_mark_clamp_site(builder, SITE_RESULT);
    x = add_squeeze_excite(builder, x, width);
    x = builder_add_linear(builder, "conv3_1x1", x, projection);
    builder_mark_clamp_site(builder, SITE_RESULT);
    if (!downsamples)
        builder_mark_clamp_site(builder, SITE_RESIDUAL);
    return x;
}

/* Adds x + attention(norm1(x)), and then x + mlp(norm2(x)). With `is_grid`, the tokens of each window are spread evenly
 * over the image; otherwise they are adjacent. */
static tensor_id add_transformer(struct builder *builder, const struct maxvit_config *maxvit, tensor_id x, bool is_grid)
{
    builder_enter_module(builder, is_grid ? "attn_grid." : "attn_block.");
    const int width = builder_get_dim(builder, x, -1);
    struct op attention = {
        .head_count = width / maxvit->attention_head_size,
        .windows = {.rows = maxvit->window_rows, .columns = maxvit->window_columns, .is_dilated = is_grid},
    };
    const struct shape bias_shape =
        SHAPE(attention.head_count, 2 * maxvit->window_rows - 1, 2 * maxvit->window_columns - 1);

    tensor_id branch = builder_add_layer_norm(builder, "norm1", x, LAYER_NORM_EPSILON, 0);
    branch = builder_add_linear(builder, "attn.qkv", branch, (struct linear_options){.width = 3 * width});
    attention.bias = builder_add_weight(builder, WEIGHT_BIAS, "attn.rel_pos.relative_position_bias_table", bias_shape);
    branch = builder_add_attention(builder, "attn", branch, attention);
    x = builder_add_linear(builder, "attn.proj", branch, (struct linear_options){.width = width, .residual = x});
    builder_mark_clamp_site(builder, SITE_RESULT);

    branch = builder_add_layer_norm(builder, "norm2", x, LAYER_NORM_EPSILON, 0);
    x = layers_add_mlp(builder, branch, EXPANSION_RATIO * width, ACTIVATION_GELU_TANH, x);
    builder_mark_clamp_site(builder, SITE_RESULT);
    return x;
}

/* Adds two 3 x 3 convolutions, of which the first halves the image. */
static tensor_id add_stem(struct builder *builder, int width, tensor_id images)
{
    const struct linear_options conv1 = {
        .width = width,
        .activation = ACTIVATION_GELU_TANH,
        .norm = make_batch_norm("stem.norm1"),
        .kernel_size = 3,
        .stride = 2,
        .patch_mode = PATCHES_SAME,
    };
    const struct linear_options conv2 = {.width = width, .kernel_size = 3, .stride = 1, .patch_mode = PATCHES_SAME};
    const tensor_id x = builder_add_linear(builder, "stem.conv1", images, conv1);
    builder_mark_clamp_site(builder, SITE_RESULT);
    return builder_add_linear(builder, "stem.conv2", x, conv2);
}

/* `x` must be the result of the latest operation. */
static tensor_id add_classifier(struct builder *builder, const struct maxvit_config *maxvit, tensor_id x)
{
    builder_enter_scope(builder, "head.");
    builder_mark_clamp_site(builder, SITE_SUM);
    x = builder_add_pool(builder, "global_pool", x, 0, 0);
    builder_mark_clamp_site(builder, SITE_RESULT);
    x = builder_add_layer_norm(builder, "norm", x, LAYER_NORM_EPSILON, 0);
    x = builder_add_linear(
        builder, "pre_logits.fc", x,
        (struct linear_options){.width = maxvit->classifier_hidden_width, .activation = ACTIVATION_TANH});
    return builder_add_linear(builder, "fc", x, (struct linear_options){.width = maxvit->shape.class_count});
}

static bool build_plan(struct plan *plan, const json_t *config, int batch_size, struct error *err)
{
    struct maxvit_config maxvit;
    if (!parse_config(&maxvit, config, err))
        return false;
    const struct classifier_shape *shape = &maxvit.shape;
    struct builder builder;
    tensor_id x =
        builder_begin_plan(&builder, plan, SHAPE(batch_size, shape->channel_count, shape->height, shape->width));
    x = add_stem(&builder, maxvit.stem_width, x);
    for (int stage = 0; stage < maxvit.stage_count; stage++) {
        for (int block = 0; block < maxvit.block_counts[stage]; block++) {
            builder_enter_block(&builder, "stages.%d.blocks.%d.", stage, block);
            x = add_mbconv(&builder, x, maxvit.widths[stage], block == 0);
            x = add_transformer(&builder, &maxvit, x, false);
            x = add_transformer(&builder, &maxvit, x, true);
        }
    }
    plan->output = add_classifier(&builder, &maxvit, x);
    return true;
}

const struct family maxvit_family = {
    .supports_config = supports_config, .build_plan = build_plan, .overflows_fp16 = true};
