/* OP_LINEAR, as a cuBLAS product.
 *
 * cuBLAS uses its fast kernels only for dimensions that are multiples of 8. Other matrices are copied to scratch
 * buffers and padded with zeros. Weights are copied again in every inference, so a flipped bit in the weights arena
 * reaches the output, and no copy needs scrubbing. */
#include "dut/engine/cuda/fusion.cuh"

/* A convolution gathers its patches in chunks of at most this many bytes, and of a multiple of so many rows. */
constexpr size_t MAX_CHUNK_SIZE = 64 << 20;
constexpr int CHUNK_ROW_MULTIPLE = 256;
/* With fewer rows, copying the weights would take as long as the product. */
constexpr int MIN_ROWS_TO_PAD = 64;

/* Copies `in` to the larger `out`, and zeroes the rest. One thread for each pack of `out`. */
static __global__ void pad_kernel(matrix out, matrix in)
{
    const pack_position position = out.get_thread_position();
    if (position.row < out.rows)
        store_raw_pack(out.get_address(position), out.type, position.row < in.rows ? in.load_raw(position) : raw_pack{},
                       out.stride - position.column);
}

/* Sets weight[indices[i]] to the mean of row i of `copies`. One thread for each index. A corrupted index that is out of
 * range is skipped. */
static __global__ void average_copies_kernel(matrix weight, matrix copies, const uint32_t *indices)
{
    /* The odd row length avoids bank conflicts. */
    __shared__ float thread_copies[BLOCK_THREADS][OP_MAX_COPIES + 1];
    const int i = get_global_thread_index();
    if (i >= copies.rows || indices[i] >= (uint32_t)(weight.rows * weight.width))
        return;
    for (int copy = 0; copy < copies.width; copy++)
        thread_copies[threadIdx.x][copy] = copies.load_element((size_t)i * copies.width + copy);
    const pack mean = {{op_average_copies(thread_copies[threadIdx.x], copies.width)}};
    store_raw_pack(weight.get_address({0, (int)indices[i]}), weight.type, encode_pack(mean, weight.type), 1);
}

/* The dimensions of an OP_LINEAR, and of the product that cuBLAS computes for it. */
struct product_layout {
    int rows, width, depth;
    int padded_width, padded_depth;
    int chunk_rows; /* In one call to cuBLAS. */
    /* The patches are gathered with their channels adjacent, as in the input, which allows 128-bit accesses. The
     * columns of the weights are then permuted to match. */
    bool is_reordered;

    bool needs_weight_copy() const
    {
        return is_reordered || padded_width != width || padded_depth != depth;
    }
};

static product_layout compute_layout(const struct tensor *tensors, const struct op *op)
{
    const struct tensor *output = &tensors[op->output];
    product_layout layout = {};
    layout.rows = layout.chunk_rows = tensor_get_row_count(output);
    layout.width = tensor_get_dim(output, -1);
    layout.depth = (int)(tensors[op->weight].element_count / layout.width);
    const int multiple = layout.rows >= MIN_ROWS_TO_PAD ? PACK_SIZE : 1;
    layout.padded_width = roundup(layout.width, multiple);
    layout.padded_depth = roundup(layout.depth, multiple);

    const struct patches &patches = op->patches;
    if (patches.size) {
        const int fitting_rows = (int)(MAX_CHUNK_SIZE / dtype_get_size(output->type) / layout.padded_depth);
        layout.chunk_rows = MIN(layout.rows, MAX(fitting_rows / CHUNK_ROW_MULTIPLE, 1) * CHUNK_ROW_MULTIPLE);
        layout.is_reordered = patches.input_strides.channel == 1 && patches.output_strides.channel != 1 &&
                              patches.channels % PACK_SIZE == 0;
    }
    return layout;
}

void cuda_update_scratch_sizes(const struct plan *plan, const struct op *op, size_t sizes[SCRATCH_COUNT])
{
    const product_layout layout = compute_layout(plan->tensors, op);
    const size_t element_size = dtype_get_size(precision_get_dtype(plan->precision));
    if (op->patches.size || layout.padded_depth != layout.depth)
        sizes[SCRATCH_INPUT] = MAX(sizes[SCRATCH_INPUT], element_size * layout.chunk_rows * layout.padded_depth);
    if (layout.needs_weight_copy())
        sizes[SCRATCH_WEIGHT] = MAX(sizes[SCRATCH_WEIGHT], element_size * layout.padded_width * layout.padded_depth);
    if (layout.padded_width != layout.width)
        sizes[SCRATCH_PRODUCT] = MAX(sizes[SCRATCH_PRODUCT], element_size * layout.rows * layout.padded_width);
}

static matrix get_scratch_matrix(const cuda_queue &queue, enum scratch_buffer buffer, int rows, int width, int stride)
{
    return {static_cast<char *>(queue.scratch[buffer]), precision_get_dtype(queue.precision), rows, width, stride};
}

matrix cuda_get_padded_input(const cuda_queue &queue, const bound_op &bound)
{
    const product_layout layout = compute_layout(bound.tensors, bound.op);
    if (bound.op->patches.size || layout.padded_depth == layout.depth)
        return {};
    return get_scratch_matrix(queue, SCRATCH_INPUT, layout.rows, layout.depth, layout.padded_depth);
}

/* Returns the order (x, y, channel) for the columns of a gathered patch. */
static struct strides get_reordered_strides(const struct patches &patches)
{
    return {.channel = 1, .y = patches.channels, .x = patches.size * patches.channels};
}

/* Permutes the columns of each filter of `stored` into `reordered`, by gathering it as an image of one patch. */
static bool enqueue_weight_reorder(const cuda_queue &queue, const matrix &reordered, const matrix &stored,
                                   const struct patches &patches)
{
    const struct patches filter = {
        .size = patches.size,
        .stride = 1,
        .channels = patches.channels,
        .height = patches.size,
        .width = patches.size,
        .pad_top = 0,
        .pad_left = 0,
        .output_height = 1,
        .output_width = 1,
        .input_strides = patches.output_strides,
        .output_strides = get_reordered_strides(patches),
    };
    return cuda_enqueue_patch_gather(queue, reordered, stored, filter, 0);
}

/* Queues the averaging of rewired weights and any copy, and sets `weight` to the matrix that cuBLAS must read. */
static bool enqueue_weight_preparation(const cuda_queue &queue, const bound_op &bound, const product_layout &layout,
                                       matrix *weight)
{
    const matrix stored = {static_cast<char *>(bound.weight), bound.output_tensor->type, layout.width, layout.depth,
                           layout.depth};
    if (bound.copies) {
        const matrix copies = make_matrix(bound.copies, &bound.tensors[bound.op->copies]);
        if (!launch_kernel(queue, average_copies_kernel, make_launch_config(copies.rows), stored, copies,
                           bound.indices))
            return false;
    }
    if (!layout.needs_weight_copy()) {
        *weight = stored;
        return true;
    }
    if (layout.is_reordered) {
        /* The padding rows keep stale values. They affect only the product's padding, which nothing reads. */
        *weight = get_scratch_matrix(queue, SCRATCH_WEIGHT, layout.width, layout.depth, layout.padded_depth);
        return enqueue_weight_reorder(queue, *weight, stored, bound.op->patches);
    }
    *weight = get_scratch_matrix(queue, SCRATCH_WEIGHT, layout.padded_width, layout.depth, layout.padded_depth);
    return launch_kernel(queue, pad_kernel, weight->get_launch_config(), *weight, stored);
}

static bool enqueue_convolution(const cuda_queue &queue, const bound_op &bound, const product_layout &layout,
                                const matrix &weight, const matrix &product)
{
    struct patches patches = bound.op->patches;
    if (layout.is_reordered)
        patches.output_strides = get_reordered_strides(patches);
    for (int first_row = 0; first_row < layout.rows; first_row += layout.chunk_rows) {
        const int rows = MIN(layout.chunk_rows, layout.rows - first_row);
        const matrix chunk = get_scratch_matrix(queue, SCRATCH_INPUT, rows, layout.depth, layout.padded_depth);
        char *out = product.data + dtype_get_size(product.type) * first_row * product.stride;
        if (!cuda_enqueue_patch_gather(queue, chunk, get_input_matrix(bound), patches, first_row) ||
            !cuda_enqueue_gemm(queue, out, chunk.data, weight.data, rows, layout.padded_width, layout.padded_depth))
            return false;
    }
    return true;
}

bool cuda_enqueue_product(const cuda_queue &queue, const bound_op &bound, bool is_input_padded, matrix *product)
{
    const product_layout layout = compute_layout(bound.tensors, bound.op);
    *product = layout.padded_width == layout.width
                   ? make_matrix(bound.output, bound.output_tensor)
                   : get_scratch_matrix(queue, SCRATCH_PRODUCT, layout.rows, layout.width, layout.padded_width);
    matrix weight;
    if (!enqueue_weight_preparation(queue, bound, layout, &weight))
        return false;
    if (bound.op->patches.size)
        return enqueue_convolution(queue, bound, layout, weight, *product);

    const matrix padded = cuda_get_padded_input(queue, bound);
    const bool needs_input_copy = padded.data && !is_input_padded;
    if (needs_input_copy &&
        !launch_kernel(queue, pad_kernel, padded.get_launch_config(), padded, get_input_matrix(bound)))
        return false;
    return cuda_enqueue_gemm(queue, product->data, padded.data ? padded.data : bound.input, weight.data, layout.rows,
                             layout.padded_width, layout.padded_depth);
}

bool cuda_enqueue_linear(const cuda_queue &queue, const bound_op &bound)
{
    matrix product;
    return cuda_enqueue_product(queue, bound, false, &product) &&
           cuda_enqueue_affine_stage(queue, make_affine_stage(bound, product));
}
