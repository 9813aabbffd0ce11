#include "dut/images/preprocess.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <math.h>

static constexpr int MAX_SCALED_SIDE_PX = 8192;
static constexpr int DEFAULT_TRANSFORMERS_SIDE_PX = 224;

/* Pillow's filter numbers, which transformers configs use for `resample`. */
static constexpr int PILLOW_BILINEAR = 2;
static constexpr int PILLOW_BICUBIC = 3;

/* Reads one number for all channels, or a list of three. Leaves `values` unchanged if the key is absent or null. */
static bool read_channel_values(float values[IMAGE_CHANNEL_COUNT], const json_t *object, const char *key,
                                struct error *err)
{
    const json_t *member = json_object_get(object, key);
    if (!member || json_is_null(member))
        return true;
    const bool is_per_channel = json_array_size(member) == IMAGE_CHANNEL_COUNT;
    for (int channel = 0; channel < IMAGE_CHANNEL_COUNT; channel++) {
        const json_t *value = is_per_channel ? json_array_get(member, channel) : member;
        if (!json_is_number(value))
            return fail(err, "invalid %s: expected one number or a list of three numbers", key);
        values[channel] = (float)json_number_value(value);
    }
    return true;
}

/* Sets the scale mode from timm's `crop_mode`. The scaled size and the filter must already be set. */
static bool apply_timm_crop_mode(struct preprocess_config *config, const char *crop_mode, struct error *err)
{
    if (text_equals(crop_mode, "squash")) {
        config->scale_mode = SCALE_MODE_EXACT;
    } else if (text_equals(crop_mode, "border")) {
        config->scale_mode = SCALE_MODE_CONTAIN;
    } else if (!text_equals(crop_mode, "center")) {
        return fail(err, "crop_mode '%s' is not supported; expected center, squash or border", crop_mode);
    } else if (config->scaled_height == config->scaled_width) {
        config->scale_mode = SCALE_MODE_SHORTEST_SIDE;
        config->shortest_side = config->scaled_height;
    } else {
        config->scale_mode = SCALE_MODE_COVER;
    }
    return true;
}

static bool parse_timm_config(struct preprocess_config *config, const json_t *model_json, struct error *err)
{
    /* Older timm configs have these keys at the top level. */
    const json_t *pretrained = json_object_get(model_json, "pretrained_cfg");
    const json_t *json = pretrained ? pretrained : model_json;

    const char *interpolation = json_get_text_or(json, "interpolation", "bicubic");
    if (!text_equals(interpolation, "bicubic") && !text_equals(interpolation, "bilinear"))
        return fail(err, "interpolation '%s' is not supported; expected bicubic or bilinear", interpolation);
    config->filter = text_equals(interpolation, "bicubic") ? RESIZE_BICUBIC : RESIZE_BILINEAR;

    /* `crop_pct` is the fraction of the scaled image's side that the crop keeps. */
    const json_t *crop_pct = json_object_get(json, "crop_pct");
    const double crop_fraction = json_is_number(crop_pct) ? json_number_value(crop_pct) : 0.9;
    if (crop_fraction < 0.25 || crop_fraction > 1)
        return fail(err, "crop_pct must be from 0.25 to 1, not %g", crop_fraction);
    config->scaled_height = (int)floor(config->input_height / crop_fraction);
    config->scaled_width = (int)floor(config->input_width / crop_fraction);
    config->rounds_crop_to_even = true;

    return apply_timm_crop_mode(config, json_get_text_or(json, "crop_mode", "center"), err) &&
           read_channel_values(config->mean, json, "mean", err) &&
           read_channel_values(config->standard_deviation, json, "std", err);
}

/* Reads one side of a transformers size, which is either a number for every side or an object with the member
 * `side_key`. Returns 0 if the object lacks that member or the value is out of range. */
static int read_side_px(const json_t *object, const char *key, const char *side_key)
{
    const json_t *size = json_object_get(object, key);
    if (!size)
        return DEFAULT_TRANSFORMERS_SIDE_PX;
    const int64_t side_px = json_is_object(size) ? json_get_integer(size, side_key) : json_integer_value(size);
    return side_px > 0 && side_px <= MAX_SCALED_SIDE_PX ? (int)side_px : 0;
}

/* For the steps that transformers enables by default. */
static bool is_step_disabled(const json_t *json, const char *key)
{
    return json_is_false(json_object_get(json, key));
}

/* Parses the resize and crop steps, and checks that they produce the model's input size. */
static bool parse_transformers_geometry(struct preprocess_config *config, const json_t *json, struct error *err)
{
    const int height = config->input_height;
    const int width = config->input_width;
    const bool has_crop = json_get_boolean(json, "do_center_crop");
    const int crop_height = read_side_px(json, "crop_size", "height");
    const int crop_width = read_side_px(json, "crop_size", "width");
    if (has_crop && (crop_height != height || crop_width != width))
        return fail(err, "crop_size is %d x %d, but must equal the model's input size, %d x %d", crop_width,
                    crop_height, width, height);
    if (is_step_disabled(json, "do_resize")) {
        config->scale_mode = SCALE_MODE_NONE;
        return !has_crop || fail(err, "do_center_crop without do_resize is not supported; set do_resize to true");
    }

    config->scaled_height = read_side_px(json, "size", "height");
    config->scaled_width = read_side_px(json, "size", "width");
    config->shortest_side = config->scaled_height ? 0 : read_side_px(json, "size", "shortest_edge");
    config->scale_mode = config->shortest_side ? SCALE_MODE_SHORTEST_SIDE : SCALE_MODE_EXACT;
    const bool equals_input = config->scaled_height == height && config->scaled_width == width;
    const bool covers_input = MAX(config->scaled_height, config->shortest_side) >= height &&
                              MAX(config->scaled_width, config->shortest_side) >= width;
    if (has_crop ? !covers_input : !equals_input)
        return fail(err,
                    "size does not produce the model's input size, %d x %d; set size to that, or set a larger size "
                    "with do_center_crop",
                    width, height);
    return true;
}

static bool parse_transformers_normalisation(struct preprocess_config *config, const json_t *json, struct error *err)
{
    if (is_step_disabled(json, "do_rescale"))
        config->rescale_factor = 1;
    else if (json_object_get(json, "rescale_factor"))
        config->rescale_factor = json_get_number(json, "rescale_factor");

    if (!is_step_disabled(json, "do_normalize"))
        return read_channel_values(config->mean, json, "image_mean", err) &&
               read_channel_values(config->standard_deviation, json, "image_std", err);
    for (int channel = 0; channel < IMAGE_CHANNEL_COUNT; channel++) {
        config->mean[channel] = 0;
        config->standard_deviation[channel] = 1;
    }
    return true;
}

static bool parse_transformers_config(struct preprocess_config *config, const json_t *json, struct error *err)
{
    const int64_t resample = json_object_get(json, "resample") ? json_get_integer(json, "resample") : PILLOW_BILINEAR;
    if (resample != PILLOW_BILINEAR && resample != PILLOW_BICUBIC)
        return fail(err, "resample %lld is not supported; expected 2 (bilinear) or 3 (bicubic)", (long long)resample);
    config->filter = resample == PILLOW_BICUBIC ? RESIZE_BICUBIC : RESIZE_BILINEAR;
    return parse_transformers_geometry(config, json, err) && parse_transformers_normalisation(config, json, err);
}

bool preprocess_parse_config(struct preprocess_config *config, const json_t *model_json,
                             const json_t *preprocessor_json, int input_height, int input_width, struct error *err)
{
    *config = (struct preprocess_config){
        .input_height = input_height,
        .input_width = input_width,
        .rescale_factor = 1 / 255.0,
        .mean = {0.5F, 0.5F, 0.5F},
        .standard_deviation = {0.5F, 0.5F, 0.5F},
    };
    const bool is_timm = json_object_get(model_json, "architecture") != nullptr;
    if (is_timm)
        return parse_timm_config(config, model_json, err) || fail_with_context(err, "config.json");
    if (!preprocessor_json)
        return fail(err, "the model has no preprocessor_config.json, which is required to preprocess images; add that "
                         "file to the model directory, or pass a tensor with --input");
    return parse_transformers_config(config, preprocessor_json, err) ||
           fail_with_context(err, "preprocessor_config.json");
}

/* Returns the size of one axis of `image` after scaling. `source_size` and `configured_size` are that axis of the image
 * and of the config's scaled size. */
static int compute_scaled_size(const struct preprocess_config *config, const struct image *image, int source_size,
                               int configured_size)
{
    switch (config->scale_mode) {
    case SCALE_MODE_NONE:
        return source_size;
    case SCALE_MODE_EXACT:
        return configured_size;
    case SCALE_MODE_SHORTEST_SIDE:
        return (int)((int64_t)config->shortest_side * source_size / MIN(image->width, image->height));
    case SCALE_MODE_COVER:
    case SCALE_MODE_CONTAIN:
        break;
    }
    const double width_ratio = (double)image->width / config->scaled_width;
    const double height_ratio = (double)image->height / config->scaled_height;
    const double ratio =
        config->scale_mode == SCALE_MODE_CONTAIN ? MAX(width_ratio, height_ratio) : MIN(width_ratio, height_ratio);
    return (int)fmax(rint(source_size / ratio), 1);
}

/* Centres a crop of `input_size` on an axis of `scaled_size`. An axis that is too short is not cropped; it is padded
 * later. */
static struct resize_axis centre_crop(const struct preprocess_config *config, int scaled_size, int input_size)
{
    const double offset = MAX(scaled_size - input_size, 0) / 2.0;
    return (struct resize_axis){
        .scaled_size = scaled_size,
        .crop_start = (int)(config->rounds_crop_to_even ? rint(offset) : floor(offset)),
        .crop_size = MIN(input_size, scaled_size),
    };
}

/* Writes the normalised image to `values`, channel by channel. An image that is smaller than the input is centred and
 * padded with the mean colour. */
static void normalise_pixels(const struct preprocess_config *config, const struct image *image, float *values)
{
    const int top_padding = (config->input_height - image->height) / 2;
    const int left_padding = (config->input_width - image->width) / 2;
    for (int channel = 0; channel < IMAGE_CHANNEL_COUNT; channel++) {
        const double padding_value = rint(255.0 * config->mean[channel]);
        for (int y = -top_padding; y < config->input_height - top_padding; y++) {
            for (int x = -left_padding; x < config->input_width - left_padding; x++) {
                double pixel = padding_value;
                if (y >= 0 && y < image->height && x >= 0 && x < image->width)
                    pixel = image->pixels[IMAGE_CHANNEL_COUNT * ((size_t)y * image->width + x) + channel];
                const float rescaled = (float)(pixel * config->rescale_factor);
                *values++ = (rescaled - config->mean[channel]) / config->standard_deviation[channel];
            }
        }
    }
}

static void convert_image(const struct preprocess_config *config, const struct image *image, float *values)
{
    const int scaled_width = compute_scaled_size(config, image, image->width, config->scaled_width);
    const int scaled_height = compute_scaled_size(config, image, image->height, config->scaled_height);
    struct image cropped =
        resize_and_crop_image(image, centre_crop(config, scaled_width, config->input_width),
                              centre_crop(config, scaled_height, config->input_height), config->filter);
    normalise_pixels(config, &cropped, values);
    free(cropped.pixels);
}

bool preprocess_load_image(const struct preprocess_config *config, const char *path, float *values, struct error *err)
{
    struct image image;
    bool ok = image_read_file(&image, path, err);
    const bool has_input_size = image.width == config->input_width && image.height == config->input_height;
    if (ok && config->scale_mode == SCALE_MODE_NONE && !has_input_size)
        ok = fail(err, "%s: the image is %d x %d, but the model's config sets do_resize to false; resize it to %d x %d",
                  path, image.width, image.height, config->input_width, config->input_height);
    if (ok)
        convert_image(config, &image, values);
    free(image.pixels);
    return ok;
}
