/* JPEG decoding with libjpeg-turbo, the library that Pillow uses. */
#include "dut/images/image.h"

#include <jpeglib.h>
#include <setjmp.h>

#include <jerror.h> /* must follow jpeglib.h, whose macros select the message codes */

static constexpr int CMYK_CHANNEL_COUNT = 4;

struct jpeg_decoder {
    struct jpeg_decompress_struct jpeg; /* first, so that a callback can cast its argument to the decoder */
    struct jpeg_error_mgr error_manager;
    jmp_buf error_jump; /* libjpeg's error callback must not return */
    struct error *err;
};

static void on_error(j_common_ptr jpeg)
{
    struct jpeg_decoder *decoder = (struct jpeg_decoder *)jpeg;
    char reason[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, reason);
    error_set(decoder->err, "cannot decode the JPEG image: %s; replace or remove the file", reason);
    longjmp(decoder->error_jump, 1);
}

/* For missing or corrupt data libjpeg only warns, and substitutes filler pixels. Treat those warnings as errors. */
static void on_message(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    const bool is_warning = level < 0;
    const bool is_data_loss =
        code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
    if (is_warning && is_data_loss)
        on_error(jpeg);
}

/* CMYK JPEGs follow Adobe's convention of inverted values (255 is no ink), so R = C * K / 255, rounded, and likewise
 * for G and B. */
static void convert_cmyk_row(uint8_t *rgb, const uint8_t *cmyk, int width)
{
    for (int x = 0; x < width; x++, cmyk += CMYK_CHANNEL_COUNT)
        for (int channel = 0; channel < IMAGE_CHANNEL_COUNT; channel++)
            *rgb++ = (cmyk[channel] * cmyk[3] + 127) / 255;
}

/* Contains the setjmp, so that the caller's local variables stay valid after an error. */
static bool decode_pixels(struct jpeg_decoder *decoder, struct image *image, const struct file_map *file)
{
    struct jpeg_decompress_struct *jpeg = &decoder->jpeg;
    if (setjmp(decoder->error_jump))
        return false;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file->bytes, file->size);
    jpeg_read_header(jpeg, TRUE);
    if (!image_allocate_pixels(image, jpeg->image_width, jpeg->image_height, decoder->err))
        return false;

    const bool is_cmyk = jpeg->num_components == CMYK_CHANNEL_COUNT;
    jpeg->out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY cmyk_rows =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, CMYK_CHANNEL_COUNT * image->width, 1);
    for (size_t y = 0; y < (size_t)image->height; y++) {
        uint8_t *row = image->pixels + y * image->width * IMAGE_CHANNEL_COUNT;
        jpeg_read_scanlines(jpeg, is_cmyk ? cmyk_rows : &row, 1);
        if (is_cmyk)
            convert_cmyk_row(row, cmyk_rows[0], image->width);
    }
    return true;
}

bool image_decode_jpeg(struct image *image, const struct file_map *file, struct error *err)
{
    struct jpeg_decoder decoder = {.err = err};
    decoder.jpeg.err = jpeg_std_error(&decoder.error_manager);
    decoder.error_manager.error_exit = on_error;
    decoder.error_manager.emit_message = on_message;
    const bool ok = decode_pixels(&decoder, image, file);
    jpeg_destroy_decompress(&decoder.jpeg);
    return ok;
}
