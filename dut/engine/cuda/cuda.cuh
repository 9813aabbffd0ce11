/* The operations of the CUDA backend.
 *
 * Each cuda_enqueue_* function only queues work on a stream, so the same code serves stepwise execution and graph
 * capture. It returns false and sets the queue's `err` if a launch fails. Every floating-point sum has a fixed order,
 * so results are reproducible bit for bit. The engine's thread makes all calls. */
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

extern "C" {
#include "dut/engine/backend.h"
}

/* Buffers for the operands and the result of a matrix product that cuBLAS cannot use in place. */
enum scratch_buffer { SCRATCH_INPUT, SCRATCH_WEIGHT, SCRATCH_PRODUCT, SCRATCH_COUNT };

/* Everything that queueing an operation needs. The backend's state owns the handles and the buffers. */
struct cuda_queue {
    cudaStream_t stream;
    cublasHandle_t cublas;
    enum precision precision;
    int kernel_architecture;      /* That the kernels were compiled for, such as 80. The GPU may be newer. */
    void *scratch[SCRATCH_COUNT]; /* Each is large enough for every operation of the plan. */
    struct error *err;
};

/* Sets `err` to an error that the device did not report, and returns false. The plugin cannot link error_set. */
[[gnu::format(printf, 2, 3)]] bool cuda_fail(struct error *err, const char *format, ...);
/* These return true for success. Otherwise they put `call` and the error's name and code in `err`. They never exit,
 * because a device failure is a measurement. */
bool cuda_check_status(cudaError_t status, const char *call, struct error *err);
bool cuda_check_status(cublasStatus_t status, const char *call, struct error *err);
/* Calls a function of the CUDA runtime or of cuBLAS, and checks its status. */
#define CUDA_CALL(err, function, ...) cuda_check_status(function(__VA_ARGS__), #function, (err))

/* Queues one operation of any kind, without fusion. */
bool cuda_enqueue_op(const cuda_queue &queue, const bound_op &bound);
/* Queues the plan's operation at `*op_index` and those that fuse with it, and advances `*op_index` past them. The
 * output has the same bits as without fusion. */
bool cuda_enqueue_fused_ops(const cuda_queue &queue, const struct engine *engine, size_t *op_index);

/* The kernel of each enum op_kind. Not all of them apply a whole epilogue; cuda_enqueue_op adds what they lack. */
bool cuda_enqueue_linear(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_depthwise(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_attention(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_layer_norm(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_affine(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_gate(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_excite(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_embed(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_pool(const cuda_queue &queue, const bound_op &bound);
bool cuda_enqueue_checksum(const cuda_queue &queue, const bound_op &bound);

/* Increases each of `sizes`, in bytes, to at least what the OP_LINEAR `op` needs of that scratch buffer. */
void cuda_update_scratch_sizes(const struct plan *plan, const struct op *op, size_t sizes[SCRATCH_COUNT]);

/* Queues one checksum for each chunk of the `size` bytes at `arena`. Both pointers are device addresses. */
bool cuda_enqueue_arena_checksums(const cuda_queue &queue, uint64_t *checksums, const void *arena, size_t size);

/* Queues out (rows, columns) = in (rows, depth) x transpose(weight (columns, depth)). All three are row-major, and have
 * the dtype of the queue's precision. */
bool cuda_enqueue_gemm(const cuda_queue &queue, void *out, const void *in, const void *weight, int rows, int columns,
                       int depth);
