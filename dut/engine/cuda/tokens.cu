/* OP_EMBED, which turns patches into tokens, and OP_POOL, which averages tokens. */
#include "dut/engine/cuda/epilogue.cuh"

/* `out` is (B * token_count, width), `in` is (B * (token_count - 1), width), `class_token` is (width), and
 * `position_embeddings` is (token_count, width). One thread for each pack of the output. */
static __global__ void embed_kernel(output_matrix out, matrix in, const float *class_token,
                                    const float *position_embeddings, int token_count)
{
    const pack_position position = out.get_thread_position();
    if (position.row >= out.rows)
        return;
    const int image = position.row / token_count, token = position.row % token_count;
    const int count = out.width - position.column;
    const pack embedding = load_floats(&position_embeddings[token * out.width + position.column], count);
    pack x = token ? in.load({position.row - image - 1, position.column})
                   : load_floats(class_token + position.column, count);
    UNROLLED (i, PACK_SIZE)
        x.values[i] += embedding.values[i];
    out.store_with_epilogue(position, x);
}

bool cuda_enqueue_embed(const cuda_queue &queue, const bound_op &bound)
{
    const output_matrix out = get_output_matrix(bound);
    return launch_kernel(queue, embed_kernel, out.get_launch_config(), out, get_input_matrix(bound),
                         static_cast<const float *>(bound.weight), bound.bias, tensor_get_dim(bound.output_tensor, 1));
}

constexpr int POOL_BLOCK_PACKS = 4;
constexpr int POOL_BLOCK_COLUMNS = POOL_BLOCK_PACKS * PACK_SIZE;
constexpr int POOL_MAX_THREADS = 512;

/* `out` is (B, width), and `in` is (B * tokens_per_image, width). A block computes POOL_BLOCK_PACKS packs of the
 * output. Its threads, whose number is a power of two, divide the tokens among themselves and then add their sums as a
 * tree. */
static __global__ void __launch_bounds__(POOL_MAX_THREADS)
    pool_kernel(output_matrix out, matrix in, int tokens_per_image, int first_token, int token_count)
{
    __shared__ pack thread_sums[POOL_MAX_THREADS];
    const int thread = (int)threadIdx.x, thread_count = (int)blockDim.x;
    const int blocks_per_row = howmany(out.width, POOL_BLOCK_COLUMNS);
    const pack_position position = {
        .row = (int)blockIdx.x / blocks_per_row,
        .column = ((int)blockIdx.x % blocks_per_row * POOL_BLOCK_PACKS + thread % POOL_BLOCK_PACKS) * PACK_SIZE,
    };
    pack sum = {};
    for (int token = thread / POOL_BLOCK_PACKS; position.column < out.width && token < token_count;
         token += thread_count / POOL_BLOCK_PACKS) {
        const pack x = in.load({position.row * tokens_per_image + first_token + token, position.column});
        UNROLLED (i, PACK_SIZE)
            sum.values[i] += x.values[i];
    }
    for (int half = thread_count / 2; half >= POOL_BLOCK_PACKS; half /= 2) {
        if (thread >= half && thread < 2 * half)
            thread_sums[thread] = sum;
        __syncthreads();
        if (thread < half)
            UNROLLED (i, PACK_SIZE)
                sum.values[i] += thread_sums[thread + half].values[i];
    }
    if (thread >= POOL_BLOCK_PACKS || position.column >= out.width)
        return;
    UNROLLED (i, PACK_SIZE)
        sum.values[i] /= (float)token_count;
    out.store_with_epilogue(position, sum);
}

bool cuda_enqueue_pool(const cuda_queue &queue, const bound_op &bound)
{
    const output_matrix out = get_output_matrix(bound);
    const matrix in = get_input_matrix(bound);
    launch_config config = {(size_t)out.rows * howmany(out.width, POOL_BLOCK_COLUMNS), WARP_SIZE};
    while (config.block_threads < POOL_MAX_THREADS && config.block_threads < bound.op->token_count)
        config.block_threads *= 2;
    return launch_kernel(queue, pool_kernel, config, out, in, in.rows / out.rows, bound.op->first_token,
                         bound.op->token_count);
}
