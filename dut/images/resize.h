/* Antialiased image resizing that produces the same bytes as Pillow's Image.resize, with which the models were trained
 * and evaluated. Thread-safe. */
#pragma once

#include "dut/images/image.h"

enum resize_filter : uint8_t { RESIZE_BILINEAR, RESIZE_BICUBIC };

/* What happens to one axis: it is scaled to `scaled_size` pixels, and then cropped to the `crop_size` pixels that start
 * at `crop_start`. */
struct resize_axis {
    int scaled_size, crop_start, crop_size;
};

/* Returns the scaled and cropped image, computing only the pixels inside the crop. The caller frees its `pixels`. */
[[nodiscard]] struct image resize_and_crop_image(const struct image *source, struct resize_axis x_axis,
                                                 struct resize_axis y_axis, enum resize_filter filter);
