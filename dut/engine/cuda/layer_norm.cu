/* OP_LAYER_NORM, in three passes over a row: mean, variance and output.
 *
 * A row of up to 32 packs belongs to part of a warp, and a wider one to a whole block. Each thread keeps its last pack
 * in registers, so a row of up to 4,096 values is read from memory only once. */
#include "dut/engine/cuda/fusion.cuh"

constexpr int MAX_THREADS_PER_ROW = 512;
/* The block size when a row needs no more than one warp. */
constexpr int MULTI_ROW_BLOCK_THREADS = 128;

struct layer_norm_params {
    prologue input;
    matrix in;         /* The operation's input tensor. */
    bool stores_input; /* The values of `input` are written to `in`. */
    const float *scale, *bias;
    float epsilon;
    output_matrix out;
    int threads_per_row;
};

/* Returns the sum of `value` over the threads of a row. The whole block must call it. Each call needs its own shared
 * array `warp_sums`, because no barrier follows the reads. */
static DEVICE_INLINE float reduce_row_sum(float value, int threads_per_row, float *warp_sums)
{
    value = warp_reduce_sum(value, MIN(threads_per_row, WARP_SIZE));
    if (threads_per_row <= WARP_SIZE)
        return value;
    if (get_lane_index() == 0)
        warp_sums[get_warp_index()] = value;
    __syncthreads();
    float sum = 0;
    for (int warp = 0; warp < threads_per_row / WARP_SIZE; warp++)
        sum += warp_sums[warp];
    return sum;
}

static DEVICE_INLINE float sum_pack(const pack &x)
{
    const float *values = x.values;
    return (values[0] + values[1]) + (values[2] + values[3]) + ((values[4] + values[5]) + (values[6] + values[7]));
}

/* Values after the first `count` become zero. */
static DEVICE_INLINE pack subtract_mean(pack x, float mean, int count)
{
    UNROLLED (i, PACK_SIZE)
        x.values[i] -= mean;
    return zero_pack_tail(x, count);
}

static __global__ void __launch_bounds__(MAX_THREADS_PER_ROW, 2) layer_norm_kernel(layer_norm_params params)
{
    __shared__ float warp_sums[2][MAX_THREADS_PER_ROW / WARP_SIZE];
    const int threads_per_row = params.threads_per_row;
    const int row = (int)(blockIdx.x * (blockDim.x / threads_per_row) + threadIdx.x / threads_per_row);
    const int first_column = (int)(threadIdx.x % threads_per_row) * PACK_SIZE, step = threads_per_row * PACK_SIZE;
    /* Threads past the last row have no packs, but must still take part in the reductions. */
    const int width = params.in.width, end = row < params.in.rows ? width : 0;

    pack last_pack = {};
    float sum = 0, sum_of_squares = 0;
    for (int column = first_column; column < end; column += step) {
        last_pack = params.input.compute_pack({row, column}, width - column);
        if (params.stores_input)
            params.in.store({row, column}, last_pack);
        sum += sum_pack(last_pack);
    }
    const float mean = reduce_row_sum(sum, threads_per_row, warp_sums[0]) / (float)width;

    for (int column = first_column; column < end; column += step) {
        const bool is_last = column + step >= end;
        const pack x = subtract_mean(is_last ? pack(last_pack) : params.in.load({row, column}), mean, width - column);
        UNROLLED (i, PACK_SIZE)
            sum_of_squares = fmaf(x.values[i], x.values[i], sum_of_squares);
    }
    const float variance = reduce_row_sum(sum_of_squares, threads_per_row, warp_sums[1]) / (float)width;
    const float inverse_deviation = 1 / sqrtf(variance + params.epsilon);

    for (int column = first_column; column < end; column += step) {
        const pack_position position = {row, column};
        const raw_pack raw_residual = params.out.load_residual(position);
        const pack scale = load_floats(params.scale + column, width - column);
        const pack bias = load_floats(params.bias + column, width - column);
        const bool is_last = column + step >= end;
        pack x = is_last ? pack(last_pack) : params.in.load(position);
        UNROLLED (i, PACK_SIZE)
            x.values[i] = fmaf((x.values[i] - mean) * inverse_deviation, scale.values[i], bias.values[i]);
        params.out.store(position, zero_pack_tail(params.out.apply_epilogue(x, raw_residual, column), width - column));
    }
}

/* The result determines the order of the sums, and so the output bits. It must depend only on the width. */
static int choose_threads_per_row(int width)
{
    const int pack_count = howmany(width, PACK_SIZE);
    if (pack_count > WARP_SIZE)
        return MIN(roundup(pack_count, WARP_SIZE), MAX_THREADS_PER_ROW);
    int thread_count = 1;
    while (thread_count < pack_count)
        thread_count *= 2;
    return thread_count;
}

bool cuda_enqueue_fused_layer_norm(const cuda_queue &queue, const bound_op &bound, const prologue &input,
                                   bool stores_input, const matrix &out)
{
    const int threads_per_row = choose_threads_per_row(out.width);
    /* If a thread has several packs, the later passes load them from the input tensor. */
    const bool reloads_input = out.width > threads_per_row * PACK_SIZE;
    layer_norm_params params = {
        .input = input,
        .in = get_input_matrix(bound),
        .stores_input = stores_input || (reloads_input && !input.is_identity()),
        .scale = bound.scale,
        .bias = bound.bias,
        .epsilon = bound.op->epsilon,
        .out = get_output_matrix(bound),
        .threads_per_row = threads_per_row,
    };
    static_cast<matrix &>(params.out) = out;
    const int block_threads = threads_per_row > WARP_SIZE ? threads_per_row : MULTI_ROW_BLOCK_THREADS;
    const size_t block_count = howmany(out.rows, block_threads / threads_per_row);
    return launch_kernel(queue, layer_norm_kernel, {block_count, block_threads}, params);
}

bool cuda_enqueue_layer_norm(const cuda_queue &queue, const bound_op &bound)
{
    const prologue input = {.affine = make_identity_stage(bound), .has_gate = false, .gate_output = {}};
    return cuda_enqueue_fused_layer_norm(queue, bound, input, false, get_output_matrix(bound));
}
