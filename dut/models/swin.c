/* Swin Transformer V2: cosine attention in shifted windows, a norm after each residual branch, and stages that each
 * merge 2 x 2 patches and double the width. The clamp sites that it marks are those of the MaxiMals paper;
 * docs/hardening.md lists them. */
#include "dut/models/family.h"
#include "dut/models/layers.h"

#include <string.h>
#include <sys/param.h>

static constexpr int BIAS_MLP_WIDTH = 512;
static constexpr int MAX_WINDOW_SIZE = 128;
static constexpr int MAX_HEAD_COUNT = 256;
static constexpr float NORM_EPSILON = 1e-5F;

static const struct swin_architecture {
    const char *name;
    int image_size, window_size, width, third_stage_depth;
    bool is_fine_tuned; /* from a model that was pretrained with a window size of 12 */
} architectures[] = {
    {"swinv2_tiny_window8_256", 256, 8, 96, 6, false},
    {"swinv2_tiny_window16_256", 256, 16, 96, 6, false},
    {"swinv2_small_window8_256", 256, 8, 96, 18, false},
    {"swinv2_small_window16_256", 256, 16, 96, 18, false},
    {"swinv2_base_window8_256", 256, 8, 128, 18, false},
    {"swinv2_base_window16_256", 256, 16, 128, 18, false},
    {"swinv2_base_window12_192", 192, 12, 128, 18, false},
    {"swinv2_base_window12to16_192to256", 256, 16, 128, 18, true},
    {"swinv2_base_window12to24_192to384", 384, 24, 128, 18, true},
    {"swinv2_large_window12_192", 192, 12, 192, 18, false},
    {"swinv2_large_window12to16_192to256", 256, 16, 192, 18, true},
    {"swinv2_large_window12to24_192to384", 384, 24, 192, 18, true},
};

struct swin_config {
    struct classifier_shape shape;
    int patch_size;
    int width; /* of the first stage */
    int window_rows, window_columns;
    bool has_qkv_bias;

    int stage_count;
    int block_counts[CONFIG_MAX_STAGES];
    int head_counts[CONFIG_MAX_STAGES];
    int mlp_widths[CONFIG_MAX_STAGES];
    int pretrained_window_sizes[CONFIG_MAX_STAGES]; /* 0 if the window size is that of pretraining */
};

static bool supports_config(const json_t *config)
{
    return FAMILY_FIND_ARCHITECTURE(config, architectures) != nullptr;
}

/* Returns whether an axis of `patch_count` patches, halved once per stage, divides into whole windows at `stage`. timm
 * would pad other sizes, but no published model needs that. */
static bool has_whole_windows(int patch_count, int window_size, int stage)
{
    const int token_count = patch_count >> stage;
    const int effective_window_size = MIN(token_count, window_size);
    return effective_window_size > 1 && token_count << stage == patch_count && token_count % effective_window_size == 0;
}

static void check_stage(struct config_reader *reader, const struct swin_config *swin, int stage)
{
    const struct classifier_shape *shape = &swin->shape;
    const bool fits = has_whole_windows(shape->height / swin->patch_size, swin->window_rows, stage) &&
                      has_whole_windows(shape->width / swin->patch_size, swin->window_columns, stage);
    config_reader_require(reader, fits,
                          "img_size [%d, %d] does not divide stage %d into whole windows of at least 2 x 2 tokens; "
                          "change img_size or window_size [%d, %d]",
                          shape->height, shape->width, stage, swin->window_rows, swin->window_columns);
    const int width = swin->width << stage;
    config_reader_require(reader, width % swin->head_counts[stage] == 0,
                          "the width %d of stage %d does not divide into %d heads; change num_heads or embed_dim",
                          width, stage, swin->head_counts[stage]);
    config_reader_require(reader, swin->pretrained_window_sizes[stage] != 1,
                          "pretrained_window_sizes[%d] must be 0 or at least 2, not 1", stage);
}

static struct swin_config get_default_config(const struct swin_architecture *architecture)
{
    static const int pretrained_window_sizes[CONFIG_MAX_STAGES] = {12, 12, 12, 6};
    const int head_count = architecture->width / 32;
    struct swin_config swin = {
        .patch_size = 4,
        .width = architecture->width,
        .window_rows = architecture->window_size,
        .window_columns = architecture->window_size,
        .has_qkv_bias = true,
        .block_counts = {2, 2, architecture->third_stage_depth, 2},
        .head_counts = {head_count, 2 * head_count, 4 * head_count, 8 * head_count},
    };
    if (architecture->is_fine_tuned)
        memcpy(swin.pretrained_window_sizes, pretrained_window_sizes, sizeof pretrained_window_sizes);
    return swin;
}

static bool parse_config(struct swin_config *swin, const json_t *config, struct error *err)
{
    const struct swin_architecture *architecture = FAMILY_FIND_ARCHITECTURE(config, architectures);
    *swin = get_default_config(architecture);
    struct config_reader reader = config_reader_open_timm(config, architecture->image_size, &swin->shape, err);
    double mlp_ratio = 4;
    config_reader_read_size(&reader, "patch_size", &swin->patch_size, CONFIG_MAX_PATCH_SIDE_PX);
    config_reader_read_size(&reader, "embed_dim", &swin->width, CONFIG_MAX_WIDTH >> (CONFIG_MAX_STAGES - 1));
    config_reader_read_size_pair(&reader, "window_size", &swin->window_rows, &swin->window_columns, MAX_WINDOW_SIZE);
    config_reader_read_positive_number(&reader, "mlp_ratio", &mlp_ratio);
    config_reader_read_bool(&reader, "qkv_bias", &swin->has_qkv_bias);
    config_reader_read_choice(&reader, "global_pool", (const char *[]){"avg", nullptr}, 0);

    swin->stage_count = config_reader_read_stage_list(&reader, "depths", swin->block_counts, 1, CONFIG_MAX_DEPTH);
    const int head_list_length =
        config_reader_read_stage_list(&reader, "num_heads", swin->head_counts, 1, MAX_HEAD_COUNT);
    const int window_list_length = config_reader_read_stage_list(&reader, "pretrained_window_sizes",
                                                                 swin->pretrained_window_sizes, 0, MAX_WINDOW_SIZE);
    config_reader_require(&reader, MIN(head_list_length, window_list_length) >= swin->stage_count,
                          "num_heads has %d items and pretrained_window_sizes has %d; both need a number for each of "
                          "depths, which has %d",
                          head_list_length, window_list_length, swin->stage_count);
    for (int stage = 0; stage < swin->stage_count; stage++) {
        check_stage(&reader, swin, stage);
        swin->mlp_widths[stage] = config_reader_compute_mlp_width(&reader, swin->width << stage, mlp_ratio);
    }
    config_reader_reject_unread(&reader);
    return config_reader_close(&reader);
}

/* Computes each head's factor for its cosine scores: exp(logit_scale), capped at 100. */
static void derive_head_scales(float *values, const struct tensor *tensor, const float *const *sources)
{
    const float *logit_scales = sources[0];
    for (size_t head = 0; head < tensor->element_count; head++)
        values[head] = (float)fmin(exp((double)logit_scales[head]), 100);
}

/* Returns the query's position minus the key's along one axis, on the logarithmic scale that the bias MLP reads.
 * `table_index` is along an axis of `table_size` entries, ordered as in windows_get_bias_index. */
static double compute_log_offset(int table_index, int table_size, double pretrained_window_size)
{
    const int max_offset = table_size / 2;
    const double max_pretrained_offset = pretrained_window_size > 0 ? pretrained_window_size - 1 : max_offset;
    const double scaled_offset = 8 * (max_offset - table_index) / max_pretrained_offset;
    return copysign(log2(fabs(scaled_offset) + 1) / 3, scaled_offset);
}

/* Computes the relative position bias table, of shape (heads, 2 * window rows - 1, 2 * window columns - 1). In the
 * published model a two-layer MLP maps each (y, x) offset to 16 * sigmoid(output) for each head. That MLP does not
 * depend on the image, so it is evaluated once, here. */
static void derive_position_bias(float *values, const struct tensor *tensor, const float *const *sources)
{
    const int head_count = tensor_get_dim(tensor, 0);
    const int row_count = tensor_get_dim(tensor, 1);
    const int column_count = tensor_get_dim(tensor, 2);
    const double pretrained_window_size = tensor->derive_parameters[0];
    const float *fc1_weight = sources[0], *fc1_bias = sources[1], *fc2_weight = sources[2];
    for (int entry = 0; entry < row_count * column_count; entry++) {
        const double y = compute_log_offset(entry / column_count, row_count, pretrained_window_size);
        const double x = compute_log_offset(entry % column_count, column_count, pretrained_window_size);
        double hidden[BIAS_MLP_WIDTH];
        for (size_t i = 0; i < BIAS_MLP_WIDTH; i++)
            hidden[i] = MAX(fc1_weight[2 * i] * y + fc1_weight[2 * i + 1] * x + fc1_bias[i], 0);
        for (int head = 0; head < head_count; head++) {
            double output = 0;
            for (int i = 0; i < BIAS_MLP_WIDTH; i++)
                output += hidden[i] * fc2_weight[head * BIAS_MLP_WIDTH + i];
            values[head * row_count * column_count + entry] = (float)(16 / (1 + exp(-output)));
        }
    }
}

static tensor_id add_head_scales(struct builder *builder, int head_count)
{
    struct tensor scales = {.shape = SHAPE(head_count), .derive = derive_head_scales};
    scales.sources[0] = builder_add_weight(builder, WEIGHT_SCALE, "attn.logit_scale", SHAPE(head_count, 1, 1));
    return builder_add_derived(builder, "attn.scale", scales);
}

static tensor_id add_position_bias(struct builder *builder, int head_count, const struct windows *windows,
                                   int pretrained_window_size)
{
    struct tensor bias = {
        .shape = SHAPE(head_count, 2 * windows->rows - 1, 2 * windows->columns - 1),
        .derive = derive_position_bias,
        .derive_parameters = {pretrained_window_size},
    };
    bias.sources[0] = builder_add_weight(builder, WEIGHT_MATRIX, "attn.cpb_mlp.0.weight", SHAPE(BIAS_MLP_WIDTH, 2));
    bias.sources[1] = builder_add_weight(builder, WEIGHT_BIAS, "attn.cpb_mlp.0.bias", SHAPE(BIAS_MLP_WIDTH));
    bias.sources[2] =
        builder_add_weight(builder, WEIGHT_MATRIX, "attn.cpb_mlp.2.weight", SHAPE(head_count, BIAS_MLP_WIDTH));
    return builder_add_derived(builder, "attn.bias", bias);
}

/* Adds window attention and its output projection. An axis that fits in one window is never shifted. */
static tensor_id add_attention(struct builder *builder, const struct swin_config *swin, int stage, bool is_shifted,
                               tensor_id input)
{
    const int height = builder_get_dim(builder, input, 1);
    const int width = builder_get_dim(builder, input, 2);
    struct op attention = {
        .head_count = swin->head_counts[stage],
        .windows = {.rows = MIN(height, swin->window_rows),
                    .columns = MIN(width, swin->window_columns),
                    .shift_y = is_shifted && height > swin->window_rows ? swin->window_rows / 2 : 0,
                    .shift_x = is_shifted && width > swin->window_columns ? swin->window_columns / 2 : 0},
    };
    const tensor_id qkv = layers_add_qkv_without_k_bias(builder, input, swin->has_qkv_bias);
    attention.scale = add_head_scales(builder, attention.head_count);
    attention.bias =
        add_position_bias(builder, attention.head_count, &attention.windows, swin->pretrained_window_sizes[stage]);
    const tensor_id heads = builder_add_attention(builder, "attn", qkv, attention);
    return builder_add_linear(builder, "attn.proj", heads,
                              (struct linear_options){.width = builder_get_dim(builder, input, -1)});
}

/* Adds x + norm1(attention(x)), and then x + norm2(mlp(x)). Every second block shifts its windows. */
static tensor_id add_block(struct builder *builder, const struct swin_config *swin, int stage, int block, tensor_id x)
{
    builder_enter_block(builder, "layers.%d.blocks.%d.", stage, block);
    /* MaxiMals clamps where timm has an nn.Identity. timm has one after a branch only if the branch's drop-path rate is
     * 0, which holds only in the model's first block. */
    const bool has_clamp_sites = builder->block_index == 0;

    tensor_id branch = add_attention(builder, swin, stage, block % 2 == 1, x);
    x = builder_add_layer_norm(builder, "norm1", branch, NORM_EPSILON, x);
    if (has_clamp_sites)
        builder_mark_clamp_site(builder, SITE_RESULT);

    branch = layers_add_mlp(builder, x, swin->mlp_widths[stage], ACTIVATION_GELU, 0);
    x = builder_add_layer_norm(builder, "norm2", branch, NORM_EPSILON, x);
    if (has_clamp_sites)
        builder_mark_clamp_site(builder, SITE_RESULT);
    return x;
}

/* Starts `stage` by merging each 2 x 2 group of tokens into one token of twice the width. */
static tensor_id add_patch_merging(struct builder *builder, const struct swin_config *swin, int stage, tensor_id x)
{
    builder_enter_scope(builder, "layers.%d.downsample.", stage);
    const struct linear_options reduction = {
        .width = swin->width << stage, .no_bias = true, .kernel_size = 2, .stride = 2, .patch_mode = PATCHES_MERGED};
    x = builder_add_linear(builder, "reduction", x, reduction);
    return builder_add_layer_norm(builder, "norm", x, NORM_EPSILON, 0);
}

static bool build_plan(struct plan *plan, const json_t *config, int batch_size, struct error *err)
{
    struct swin_config swin;
    if (!parse_config(&swin, config, err))
        return false;
    const struct classifier_shape *shape = &swin.shape;
    struct builder builder;
    tensor_id x =
        builder_begin_plan(&builder, plan, SHAPE(batch_size, shape->channel_count, shape->height, shape->width));
    const struct linear_options projection = {
        .width = swin.width, .kernel_size = swin.patch_size, .stride = swin.patch_size};
    x = builder_add_linear(&builder, "patch_embed.proj", x, projection);
    x = builder_add_layer_norm(&builder, "patch_embed.norm", x, NORM_EPSILON, 0);
    builder_mark_clamp_site(&builder, SITE_RESULT);

    for (int stage = 0; stage < swin.stage_count; stage++) {
        if (stage > 0)
            x = add_patch_merging(&builder, &swin, stage, x);
        for (int block = 0; block < swin.block_counts[stage]; block++)
            x = add_block(&builder, &swin, stage, block, x);
    }

    builder_enter_scope(&builder, "%s", "");
    x = builder_add_layer_norm(&builder, "norm", x, NORM_EPSILON, 0);
    x = builder_add_pool(&builder, "head.global_pool", x, 0, 0);
    builder_mark_clamp_site(&builder, SITE_RESULT);
    plan->output = builder_add_linear(&builder, "head.fc", x, (struct linear_options){.width = shape->class_count});
    builder_mark_clamp_site(&builder, SITE_RESULT);
    return true;
}

const struct family swin_family = {.supports_config = supports_config, .build_plan = build_plan};
