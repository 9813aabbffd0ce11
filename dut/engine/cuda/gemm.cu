/* Matrix products, by cuBLAS. */
#include "dut/engine/cuda/cuda.cuh"

struct gemm_types {
    cudaDataType data;
    cublasComputeType_t compute;
};

static gemm_types get_gemm_types(enum precision precision)
{
    switch (precision) {
    case PRECISION_TF32:
        return {CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32};
    case PRECISION_FP16:
        return {CUDA_R_16F, CUBLAS_COMPUTE_32F};
    case PRECISION_BF16:
        return {CUDA_R_16BF, CUBLAS_COMPUTE_32F};
    case PRECISION_FP32:
        break;
    }
    /* The pedantic type excludes TF32 and emulated fp32, whatever the environment variables request. */
    return {CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC};
}

/* cuBLAS is column-major, so it sees each row-major matrix transposed. The call therefore computes
 * transpose(out) = weight x transpose(in). */
bool cuda_enqueue_gemm(const cuda_queue &queue, void *out, const void *in, const void *weight, int rows, int columns,
                       int depth)
{
    const float alpha = 1, beta = 0;
    const gemm_types types = get_gemm_types(queue.precision);
    return CUDA_CALL(queue.err, cublasGemmEx, queue.cublas, CUBLAS_OP_T, CUBLAS_OP_N, columns, rows, depth, &alpha,
                     weight, types.data, depth, in, types.data, depth, &beta, out, types.data, columns, types.compute,
                     CUBLAS_GEMM_DEFAULT);
}
