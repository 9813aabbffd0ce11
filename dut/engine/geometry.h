/* Index arithmetic for convolution patches and attention windows. Both backends read their operands through these
 * functions, so a plan needs no operation that only rearranges data. Offsets and strides are in elements. */
#pragma once

#include "dut/engine/dtype.h"

/* The distance between adjacent elements along each axis. */
struct strides {
    int channel, y, x;
};

/* How a convolution divides its input images into square patches. Each patch becomes one row of a matrix. */
struct patches {
    int size, stride;                /* In pixels. A size of 0 means that the operation is not a convolution. */
    int channels, height, width;     /* Of an input image. */
    int pad_top, pad_left;           /* Zero padding, in pixels. */
    int output_height, output_width; /* The grid of patches in one image. */
    struct strides input_strides;    /* Within an input image. */
    struct strides output_strides;   /* Within the row that a patch becomes. */
};

/* The top left pixel of a patch. Its coordinates are negative if it lies in the padding. */
struct patch_origin {
    int image_offset, y, x;
};

/* `patch_index` counts through the whole batch. */
ENGINE_INLINE struct patch_origin patches_get_origin(const struct patches *patches, int patch_index)
{
    const int image = patch_index / (patches->output_width * patches->output_height);
    const int row = patch_index / patches->output_width % patches->output_height;
    const int column = patch_index % patches->output_width;
    const struct patch_origin origin = {
        .image_offset = image * patches->channels * patches->height * patches->width,
        .y = row * patches->stride - patches->pad_top,
        .x = column * patches->stride - patches->pad_left,
    };
    return origin;
}

/* Returns the input offset of the first channel of pixel (y, x) of a patch, or -1 if that pixel is padding. */
ENGINE_INLINE int patches_get_pixel_offset(const struct patches *patches, struct patch_origin origin, int y, int x)
{
    y += origin.y;
    x += origin.x;
    const bool is_padding = y < 0 || y >= patches->height || x < 0 || x >= patches->width;
    return is_padding ? -1 : origin.image_offset + y * patches->input_strides.y + x * patches->input_strides.x;
}

/* As patches_get_pixel_offset, for a caller that does not have the patch's origin. */
ENGINE_INLINE int patches_locate_pixel(const struct patches *patches, int patch_index, int y, int x)
{
    return patches_get_pixel_offset(patches, patches_get_origin(patches, patch_index), y, x);
}

/* How attention divides an image's tokens into windows. A token attends only to those of its own window. Global
 * attention is one window with one row. */
struct windows {
    int height, width;    /* Of an image, in tokens. */
    int rows, columns;    /* Of a window, in tokens. */
    int shift_y, shift_x; /* Swin's cyclic shift, in tokens. */
    bool is_dilated;      /* MaxViT's grid attention: a window's tokens are evenly spaced over the whole image. */
};

ENGINE_INLINE int windows_get_token_count(const struct windows *windows)
{
    return windows->rows * windows->columns;
}

/* The location of a window, in tokens. */
struct window_origin {
    int image_offset;   /* The index of its image's first token. */
    int y, x;           /* Of its first token, within the image. */
    int y_step, x_step; /* The distance between its adjacent tokens. */
};

/* `window_index` counts through the whole batch. */
ENGINE_INLINE struct window_origin windows_get_origin(const struct windows *windows, int window_index)
{
    const int grid_width = windows->width / windows->columns, grid_height = windows->height / windows->rows;
    const int y = window_index / grid_width % grid_height, x = window_index % grid_width;
    const struct window_origin origin = {
        .image_offset = window_index / (grid_width * grid_height) * windows->height * windows->width,
        .y = windows->is_dilated ? y : y * windows->rows + windows->shift_y,
        .x = windows->is_dilated ? x : x * windows->columns + windows->shift_x,
        .y_step = windows->is_dilated ? grid_height : 1,
        .x_step = windows->is_dilated ? grid_width : 1,
    };
    return origin;
}

struct window_token {
    int index; /* Counts through the whole batch. */
    /* A shift wraps tokens from opposite edges of the image into one window. Bit 1 is set if this token wrapped
     * vertically, and bit 0 if it wrapped horizontally. Tokens of different regions are masked from each other. */
    int region;
};

/* Returns the token at `position`, which counts in row-major order within the window. */
ENGINE_INLINE struct window_token windows_get_token(const struct windows *windows, struct window_origin origin,
                                                    int position)
{
    const int y = origin.y + position / windows->columns * origin.y_step;
    const int x = origin.x + position % windows->columns * origin.x_step;
    const bool wraps_y = y >= windows->height, wraps_x = x >= windows->width;
    const int wrapped_y = wraps_y ? y - windows->height : y, wrapped_x = wraps_x ? x - windows->width : x;
    const struct window_token token = {
        .index = origin.image_offset + wrapped_y * windows->width + wrapped_x,
        .region = 2 * wraps_y + wraps_x,
    };
    return token;
}

ENGINE_INLINE int windows_get_token_index(const struct windows *windows, int window_index, int position)
{
    return windows_get_token(windows, windows_get_origin(windows, window_index), position).index;
}

ENGINE_INLINE int windows_get_region(const struct windows *windows, int window_index, int position)
{
    return windows_get_token(windows, windows_get_origin(windows, window_index), position).region;
}

/* Added to the score of a query and a key from different regions. The value is timm's. */
constexpr float WINDOWS_MASK_SCORE = -100.0F;

/* Returns an index into the relative position bias table, whose shape is (heads, 2 * rows - 1, 2 * columns - 1).
 * `query` and `key` are positions within the window. */
ENGINE_INLINE int windows_get_bias_index(const struct windows *windows, int head, int query, int key)
{
    const int y = key / windows->columns - query / windows->columns + windows->rows - 1;
    const int row_offset = (head * (2 * windows->rows - 1) + y) * (2 * windows->columns - 1);
    return row_offset + key % windows->columns - query % windows->columns + windows->columns - 1;
}
