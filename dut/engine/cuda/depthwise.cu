/* OP_DEPTHWISE. */
#include "dut/engine/cuda/epilogue.cuh"

/* `in` is (B, H, W, C), `filter` is (size, size, C), and `bias` is (C). Without a filter and a bias, this is average
 * pooling. One thread for each pack of the output. */
static __global__ void depthwise_kernel(output_matrix out, matrix in, const float *filter, const float *bias,
                                        struct patches patches)
{
    const pack_position position = out.get_thread_position();
    if (position.row >= out.rows)
        return;
    const int count = out.width - position.column;
    const struct patch_origin origin = patches_get_origin(&patches, position.row);
    pack sum = bias ? load_floats(bias + position.column, count) : pack{};
    pack coefficients;
    UNROLLED (i, PACK_SIZE)
        coefficients.values[i] = 1 / (float)(patches.size * patches.size);
#pragma unroll 1
    for (int y = 0; y < patches.size; y++) {
#pragma unroll 1
        for (int x = 0; x < patches.size; x++) {
            const int offset = patches_get_pixel_offset(&patches, origin, y, x);
            if (offset < 0)
                continue;
            const raw_pack raw_pixel = load_raw_pack(in.get_address({0, offset + position.column}), in.type, count);
            if (filter)
                coefficients = load_floats(&filter[(y * patches.size + x) * out.width + position.column], count);
            const pack pixel = decode_pack(raw_pixel, in.type);
            UNROLLED (i, PACK_SIZE)
                sum.values[i] = fmaf(pixel.values[i], coefficients.values[i], sum.values[i]);
        }
    }
    out.store_with_epilogue<true>(position, sum);
}

bool cuda_enqueue_depthwise(const cuda_queue &queue, const bound_op &bound)
{
    const output_matrix out = get_output_matrix(bound);
    return launch_kernel(queue, depthwise_kernel, out.get_launch_config(), out, get_input_matrix(bound),
                         static_cast<const float *>(bound.weight), bound.bias, bound.op->patches);
}
