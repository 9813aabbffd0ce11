#include "dut/images/image.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

static constexpr int MAX_SIDE_PX = 65535;
static constexpr int MAX_MEGAPIXELS = 250;

static const char jpeg_signature[] = "\xff\xd8\xff";
static const char png_signature[] = "\x89PNG";

bool image_has_known_suffix(const char *file_name)
{
    return text_ends_with(file_name, ".jpg") || text_ends_with(file_name, ".jpeg") || text_ends_with(file_name, ".png");
}

bool image_allocate_pixels(struct image *image, uint32_t width, uint32_t height, struct error *err)
{
    if (width > MAX_SIDE_PX || height > MAX_SIDE_PX || (double)width * height > MAX_MEGAPIXELS * 1e6)
        return fail(err,
                    "image size %u x %u is over the limit of %d pixels per side and %d megapixels; downscale the image",
                    width, height, MAX_SIDE_PX, MAX_MEGAPIXELS);
    *image = (struct image){
        .width = (int)width,
        .height = (int)height,
        .pixels = memory_allocate_zeroed((size_t)width * height, IMAGE_CHANNEL_COUNT),
    };
    return true;
}

static bool has_signature(const struct file_map *file, const char *signature)
{
    const size_t length = strlen(signature);
    return file->size > length && memcmp(file->bytes, signature, length) == 0;
}

bool image_read_file(struct image *image, const char *path, struct error *err)
{
    *image = (struct image){};
    struct file_map file;
    if (!file_map_open(&file, path, err))
        return false;
    bool ok;
    if (has_signature(&file, jpeg_signature))
        ok = image_decode_jpeg(image, &file, err);
    else if (has_signature(&file, png_signature))
        ok = image_decode_png(image, &file, err);
    else
        ok = fail(err, "not a JPEG or PNG image; convert the file to one of these formats");
    file_map_close(&file);
    return ok || fail_with_context(err, "%s", path);
}
