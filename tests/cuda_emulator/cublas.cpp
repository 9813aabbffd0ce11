#include "cublas_v2.h"
#include "cuda_fp16.h"
#include "faults.h"

#include <array>
#include <cblas.h>
#include <set>
#include <vector>

using namespace emulator;

struct emulated_cublas {
    cudaStream_t stream;
    bool has_workspace;
    std::set<std::array<int, 3>> known_shapes;
};

static cublasStatus_t to_cublas_status(cudaError_t error)
{
    return error ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t /* status */)
{
    return "CUBLAS_STATUS_EXECUTION_FAILED";
}

const char *cublasGetStatusString(cublasStatus_t /* status */)
{
    return "injected by CUDA_EMULATOR_FAIL";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    const cudaError_t error = begin_call(__func__);
    if (!error)
        *handle = new emulated_cublas{};
    openblas_set_num_threads(1);
    return to_cublas_status(error);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t /* handle */, int *version)
{
    *version = 0;
    return to_cublas_status(begin_call(__func__));
}

/* As in cuBLAS, this discards the workspace that cublasSetWorkspace set. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    handle->has_workspace = false;
    return to_cublas_status(begin_call(__func__));
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t size)
{
    require_on_device(workspace, size);
    handle->has_workspace = true;
    return to_cublas_status(begin_call(__func__));
}

cublasStatus_t cublasSetAtomicsMode(cublasHandle_t /* handle */, cublasAtomicsMode_t /* mode */)
{
    return to_cublas_status(begin_call(__func__));
}

/* The memory that a column-major matrix spans. */
struct matrix_storage {
    char *bytes;
    dtype type;
    size_t element_count;
};

static dtype to_dtype(cudaDataType data_type)
{
    if (data_type == CUDA_R_16F)
        return DTYPE_F16;
    return data_type == CUDA_R_16BF ? DTYPE_BF16 : DTYPE_F32;
}

/* OpenBLAS is not built with ASan, so this checks the bounds. `rows` and `columns` are those after `operation`. */
static matrix_storage get_checked_storage(const void *data, cudaDataType data_type, cublasOperation_t operation,
                                          int rows, int columns, int leading_dimension)
{
    if (operation == CUBLAS_OP_T)
        std::swap(rows, columns);
    require_condition(rows > 0 && columns > 0 && leading_dimension >= rows,
                      "a matrix has an invalid size or leading dimension");
    const dtype type = to_dtype(data_type);
    matrix_storage storage = {static_cast<char *>(const_cast<void *>(data)), type,
                              (size_t)(columns - 1) * leading_dimension + rows};
    require_on_device(storage.bytes, storage.element_count * dtype_get_size(type));
    return storage;
}

static bool is_overlapping(matrix_storage a, matrix_storage b)
{
    return a.bytes < b.bytes + b.element_count * dtype_get_size(b.type) &&
           b.bytes < a.bytes + a.element_count * dtype_get_size(a.type);
}

static std::vector<float> decode_matrix(matrix_storage source, bool rounds_to_tf32)
{
    std::vector<float> values(source.element_count);
    dtype_decode_values(values.data(), source.bytes, source.type, source.element_count);
    if (!rounds_to_tf32)
        return values;
    for (float &value : values) {
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        bits = (bits + 0x1000U) & ~0x1fffU; /* TF32 has 13 fewer mantissa bits. */
        memcpy(&value, &bits, sizeof bits);
    }
    return values;
}

/* Returns 1, or under CUDA_EMULATOR_PRODUCTS=unstable a factor near 1 that changes with each call. */
static float get_noise_factor()
{
    static int call_count;
    return is_variable_set_to("CUDA_EMULATOR_PRODUCTS", "unstable") ? 1 + 0x1p-22F * (float)(call_count++ % 101) : 1;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
                            int n, int k, const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b,
                            cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t /* algorithm */)
{
    require_condition(handle->has_workspace, "cublasGemmEx was called without a workspace from cublasSetWorkspace");
    /* cuBLAS selects and loads a kernel for each new shape, which can fail during a capture. */
    const bool is_new_shape = handle->known_shapes.insert({m, n, k}).second;
    require_condition(!is_new_shape || !is_capturing(),
                      "cublasGemmEx was first called with this shape during a graph capture");
    require_condition(a_type == b_type && (c_type == a_type || c_type == CUDA_R_32F),
                      "cublasGemmEx does not support this combination of data types");
    require_condition((compute == CUBLAS_COMPUTE_32F) == (a_type != CUDA_R_32F),
                      "CUBLAS_COMPUTE_32F must be used for 16-bit types only, since it allows TF32");
    const float alpha_value = *static_cast<const float *>(alpha), beta_value = *static_cast<const float *>(beta);
    const bool is_tf32 =
        compute == CUBLAS_COMPUTE_32F_FAST_TF32 || is_variable_set_to("CUDA_EMULATOR_PRODUCTS", "tf32");
    return to_cublas_status(enqueue_work("cublasGemm", handle->stream, [=] {
        const matrix_storage left = get_checked_storage(a, a_type, a_operation, m, k, lda),
                             right = get_checked_storage(b, b_type, b_operation, k, n, ldb);
        const matrix_storage out = get_checked_storage(c, c_type, CUBLAS_OP_N, m, n, ldc);
        require_condition(!is_overlapping(out, left) && !is_overlapping(out, right),
                          "the result of cublasGemmEx overlaps an operand");
        std::vector<float> sums = decode_matrix(out, false);
        cblas_sgemm(CblasColMajor, a_operation == CUBLAS_OP_T ? CblasTrans : CblasNoTrans,
                    b_operation == CUBLAS_OP_T ? CblasTrans : CblasNoTrans, m, n, k, alpha_value * get_noise_factor(),
                    decode_matrix(left, is_tf32).data(), lda, decode_matrix(right, is_tf32).data(), ldb, beta_value,
                    sums.data(), ldc);
        if (!is_variable_set_to("CUDA_EMULATOR_PRODUCTS", "skipped"))
            dtype_encode_values(out.bytes, out.type, sums.data(), out.element_count);
    }));
}
