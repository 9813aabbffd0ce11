/* Reads JPEG and PNG files as 8-bit RGB, with the same bytes as Pillow's convert("RGB"): alpha is dropped, and gamma,
 * colour profiles and EXIF orientation are not applied. The functions share no state, so they are thread-safe. */
#pragma once

#include "common/base/file.h"

constexpr int IMAGE_CHANNEL_COUNT = 3;

/* The owner frees `pixels`, also after a failed read. */
struct image {
    int width, height;
    uint8_t *pixels; /* shape (height, width, IMAGE_CHANNEL_COUNT) */
};

/* Returns whether `file_name` ends in .jpg, .jpeg or .png, in any case. */
bool image_has_known_suffix(const char *file_name);
/* Decodes the file. The format is detected from the first bytes, not from the name. */
[[nodiscard]] bool image_read_file(struct image *image, const char *path, struct error *err);

/* For the decoders: allocates zeroed pixels. Fails above the size limits, so that a corrupt header cannot exhaust
 * memory. */
[[nodiscard]] bool image_allocate_pixels(struct image *image, uint32_t width, uint32_t height, struct error *err);
/* The decoders, in jpeg.c and png.c. Both fail on a truncated file. */
[[nodiscard]] bool image_decode_jpeg(struct image *image, const struct file_map *file, struct error *err);
[[nodiscard]] bool image_decode_png(struct image *image, const struct file_map *file, struct error *err);
