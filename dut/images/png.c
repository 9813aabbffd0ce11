/* PNG decoding with libpng. */
#include "dut/images/image.h"

#include <png.h>

static void on_error(png_structp png, const char *reason)
{
    error_set(png_get_error_ptr(png),
              "cannot decode the PNG image, which may be truncated: %s; replace or remove the file", reason);
    png_longjmp(png, 1);
}

/* Suppresses warnings, which concern ancillary chunks that do not affect the pixels. */
static void on_warning(png_structp, const char *)
{
}

/* Contains the setjmp, so that the caller's local variables stay valid after an error. */
static bool decode_pixels(png_structp png, png_infop info, struct image *image, struct error *err)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_read_info(png, info);
    if (!image_allocate_pixels(image, png_get_image_width(png, info), png_get_image_height(png, info), err))
        return false;

    /* Convert every colour type and bit depth to 8-bit RGB. */
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int pass_count = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < pass_count; pass++)
        for (size_t y = 0; y < (size_t)image->height; y++)
            png_read_row(png, image->pixels + y * image->width * IMAGE_CHANNEL_COUNT, nullptr);
    return true;
}

bool image_decode_png(struct image *image, const struct file_map *file, struct error *err)
{
    FILE *stream = fmemopen((void *)file->bytes, file->size, "rb");
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    const bool ok = stream && info ? decode_pixels(png, info, image, err)
                                   : fail(err, "cannot create the PNG decoder: out of memory");
    png_destroy_read_struct(&png, &info, nullptr);
    if (stream)
        fclose(stream);
    return ok;
}
