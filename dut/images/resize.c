/* The algorithm is Pillow's separable convolution.
 *
 * Along one axis, each output pixel is a weighted sum of the source pixels near its centre. The filter gives each
 * source pixel's weight from its distance to that centre. When downscaling, the filter is stretched by the scale
 * factor, so that every source pixel contributes; this is the antialiasing. The weights of one output pixel (its
 * "taps") are normalised to sum to 1 and rounded to fixed point.
 *
 * The image is filtered horizontally, rounded to bytes, and then filtered vertically. The order of the passes, the
 * intermediate rounding and FRACTION_BITS all affect the result, and must stay as they are in Pillow. */
#include "dut/images/resize.h"

#include "common/base/memory.h"

#include <assert.h>
#include <math.h>

/* Of the fixed-point weights. A 32-bit sum leaves 8 bits for the pixel and 2 for the sign and overshoot. */
static constexpr int FRACTION_BITS = 22;

/* The consecutive source pixels that contribute to one output pixel, along one axis. */
struct filter_taps {
    int first_index, count;
    int32_t *weights;
};

/* Returns the distance, in pixels, beyond which the filter is 0. */
static int get_filter_radius(enum resize_filter filter)
{
    return filter == RESIZE_BILINEAR ? 1 : 2;
}

/* Returns the unnormalised weight of a source pixel at `distance` pixels from the centre. */
static double evaluate_filter(enum resize_filter filter, double distance)
{
    const double x = fabs(distance);
    if (filter == RESIZE_BILINEAR)
        return MAX(1 - x, 0);
    /* Keys' cubic convolution kernel, with a = -0.5. */
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    if (x < 2)
        return -0.5 * (((x - 5) * x + 8) * x - 4);
    return 0;
}

/* Returns the taps of each of the axis's `crop_size` output pixels. The caller calls free_taps. */
static struct filter_taps *compute_taps(int source_size, struct resize_axis axis, enum resize_filter filter)
{
    assert(axis.crop_start >= 0 && axis.crop_size > 0 && axis.crop_start + axis.crop_size <= axis.scaled_size);
    const double scale = (double)source_size / axis.scaled_size; /* source pixels per output pixel */
    const double filter_scale = MAX(scale, 1);
    const double radius = get_filter_radius(filter) * filter_scale;
    struct filter_taps *taps_by_pixel = memory_allocate_zeroed(axis.crop_size, sizeof *taps_by_pixel);
    for (int pixel = 0; pixel < axis.crop_size; pixel++) {
        /* Pixel i covers the interval [i, i + 1), so its centre is i + 0.5. */
        const double centre = (axis.crop_start + pixel + 0.5) * scale;
        struct filter_taps *taps = &taps_by_pixel[pixel];
        taps->first_index = MAX((int)floor(centre - radius + 0.5), 0);
        taps->count = MIN((int)floor(centre + radius + 0.5), source_size) - taps->first_index;
        taps->weights = memory_allocate_zeroed(taps->count, sizeof *taps->weights);

        double weight_sum = 0;
        for (int tap = 0; tap < taps->count; tap++)
            weight_sum += evaluate_filter(filter, (taps->first_index + tap - centre + 0.5) / filter_scale);
        for (int tap = 0; tap < taps->count; tap++) {
            const double weight = evaluate_filter(filter, (taps->first_index + tap - centre + 0.5) / filter_scale);
            taps->weights[tap] = (int32_t)lround(weight / weight_sum * (1 << FRACTION_BITS));
        }
    }
    return taps_by_pixel;
}

static void free_taps(struct filter_taps *taps_by_pixel, int pixel_count)
{
    for (int pixel = 0; pixel < pixel_count; pixel++)
        free(taps_by_pixel[pixel].weights);
    free(taps_by_pixel);
}

/* Computes one output pixel from the source pixels that start at `source` and lie `stride_bytes` apart. The result is
 * rounded to nearest and saturated, because the bicubic filter can overshoot 0 and 255. */
static void filter_pixel(uint8_t *output, const uint8_t *source, size_t stride_bytes, const struct filter_taps *taps)
{
    constexpr int32_t one_half = 1 << (FRACTION_BITS - 1);
    int32_t sums[IMAGE_CHANNEL_COUNT] = {};
    for (int tap = 0; tap < taps->count; tap++, source += stride_bytes)
        for (int channel = 0; channel < IMAGE_CHANNEL_COUNT; channel++)
            sums[channel] += source[channel] * taps->weights[tap];
    for (int channel = 0; channel < IMAGE_CHANNEL_COUNT; channel++)
        output[channel] = MIN(MAX(sums[channel] + one_half, 0) >> FRACTION_BITS, 255);
}

struct image resize_and_crop_image(const struct image *source, struct resize_axis x_axis, struct resize_axis y_axis,
                                   enum resize_filter filter)
{
    constexpr size_t pixel_size = IMAGE_CHANNEL_COUNT;
    struct filter_taps *column_taps = compute_taps(source->width, x_axis, filter);
    struct filter_taps *row_taps = compute_taps(source->height, y_axis, filter);
    const size_t width = x_axis.crop_size;
    const size_t height = y_axis.crop_size;

    /* The horizontal pass covers only the source rows that the vertical pass reads. */
    const size_t first_row = row_taps[0].first_index;
    const size_t end_row = row_taps[height - 1].first_index + row_taps[height - 1].count;
    uint8_t *intermediate = memory_allocate_zeroed((end_row - first_row) * width, pixel_size);
    for (size_t y = first_row; y < end_row; y++) {
        const uint8_t *source_row = source->pixels + y * source->width * pixel_size;
        uint8_t *output_row = intermediate + (y - first_row) * width * pixel_size;
        for (size_t x = 0; x < width; x++)
            filter_pixel(output_row + x * pixel_size, source_row + column_taps[x].first_index * pixel_size, pixel_size,
                         &column_taps[x]);
    }

    uint8_t *pixels = memory_allocate_zeroed(width * height, pixel_size);
    for (size_t y = 0; y < height; y++) {
        const uint8_t *source_row = intermediate + (row_taps[y].first_index - first_row) * width * pixel_size;
        uint8_t *output_row = pixels + y * width * pixel_size;
        for (size_t x = 0; x < width; x++)
            filter_pixel(output_row + x * pixel_size, source_row + x * pixel_size, width * pixel_size, &row_taps[y]);
    }

    free(intermediate);
    free_taps(row_taps, y_axis.crop_size);
    free_taps(column_taps, x_axis.crop_size);
    return (struct image){.width = x_axis.crop_size, .height = y_axis.crop_size, .pixels = pixels};
}
