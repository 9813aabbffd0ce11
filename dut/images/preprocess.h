/* Converts an image file to a model's input tensor, as the model's timm or transformers config specifies: resize, crop
 * the centre (or pad), and normalise each channel. A config owns no memory, and may be shared between threads. */
#pragma once

#include "common/base/json.h"
#include "dut/images/resize.h"

/* How an image is scaled before the centre crop. */
enum scale_mode : uint8_t {
    SCALE_MODE_NONE,          /* not at all: the image must already have the input size */
    SCALE_MODE_EXACT,         /* to the scaled size, which may change the aspect ratio */
    SCALE_MODE_SHORTEST_SIDE, /* proportionally, until its shorter side is `shortest_side` */
    SCALE_MODE_COVER,         /* proportionally, until it just covers the scaled size */
    SCALE_MODE_CONTAIN,       /* proportionally, until it just fits inside the scaled size */
};

/* Sizes are in pixels. */
struct preprocess_config {
    int input_height, input_width; /* of the model's input */
    enum scale_mode scale_mode;
    int scaled_height, scaled_width;
    int shortest_side;
    enum resize_filter filter;
    bool rounds_crop_to_even; /* timm rounds a crop offset of n + 0.5 to even; transformers rounds it down */

    /* An input value is (byte * rescale_factor - mean) / standard_deviation. */
    double rescale_factor;
    float mean[IMAGE_CHANNEL_COUNT], standard_deviation[IMAGE_CHANNEL_COUNT];
};

/* Parses the contents of config.json and, for a transformers model, of preprocessor_config.json, which is otherwise
 * nullptr. Fails on an option that is not implemented. */
[[nodiscard]] bool preprocess_parse_config(struct preprocess_config *config, const json_t *model_json,
                                           const json_t *preprocessor_json, int input_height, int input_width,
                                           struct error *err);
/* Reads the image at `path` into `values`, whose shape is (3, input_height, input_width). */
[[nodiscard]] bool preprocess_load_image(const struct preprocess_config *config, const char *path, float *values,
                                         struct error *err);
