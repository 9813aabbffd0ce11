/* Copies the patches of a convolution to the rows of a matrix (im2col). */
#include "dut/engine/cuda/fusion.cuh"

/* The element of a patch that one column of the matrix holds. */
struct patch_element {
    int channel, y, x;
};

/* Returns the element of the next column. From slowest to fastest, columns run through (x, y, channel) if the channel
 * stride is 1, and otherwise through (channel, y, x). */
static DEVICE_INLINE patch_element get_next_element(patch_element element, const struct patches &patches)
{
    if (patches.output_strides.channel == 1) {
        if (++element.channel < patches.channels)
            return element;
        return element.y + 1 < patches.size ? patch_element{0, element.y + 1, element.x}
                                            : patch_element{0, 0, element.x + 1};
    }
    if (++element.x < patches.size)
        return element;
    return element.y + 1 < patches.size ? patch_element{element.channel, element.y + 1, 0}
                                        : patch_element{element.channel + 1, 0, 0};
}

/* One thread for each pack of `out`. */
static __global__ void gather_kernel(matrix out, matrix in, struct patches patches, int first_patch)
{
    const pack_position position = out.get_thread_position();
    if (position.row >= out.rows)
        return;
    const struct strides &in_strides = patches.input_strides, &out_strides = patches.output_strides;
    const struct patch_origin origin = patches_get_origin(&patches, first_patch + position.row);
    patch_element element = {
        .channel = position.column / out_strides.channel % patches.channels,
        .y = position.column / out_strides.y % patches.size,
        .x = position.column / out_strides.x % patches.size,
    };
    /* The fast path: the pack is eight adjacent channels of one pixel. */
    if (in_strides.channel == 1 && out_strides.channel == 1 && element.channel + PACK_SIZE <= patches.channels) {
        const int offset = patches_get_pixel_offset(&patches, origin, element.y, element.x);
        const raw_pack raw =
            offset < 0 ? raw_pack{} : load_raw_pack(in.get_address({0, offset + element.channel}), in.type, PACK_SIZE);
        store_raw_pack(out.get_address(position), out.type, raw, PACK_SIZE);
        return;
    }
    pack x;
    UNROLLED (i, PACK_SIZE) {
        const bool is_in_row = position.column + i < out.width;
        const int offset = is_in_row ? patches_get_pixel_offset(&patches, origin, element.y, element.x) : -1;
        x.values[i] = offset < 0 ? 0 : in.load_element(offset + element.channel * in_strides.channel);
        element = get_next_element(element, patches);
    }
    out.store(position, x);
}

bool cuda_enqueue_patch_gather(const cuda_queue &queue, const matrix &out, const matrix &in,
                               const struct patches &patches, int first_patch)
{
    return launch_kernel(queue, gather_kernel, out.get_launch_config(), out, in, patches, first_patch);
}
