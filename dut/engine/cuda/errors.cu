/* Converts the status codes of CUDA and cuBLAS to struct error. */
#include "dut/engine/cuda/cuda.cuh"

#include <stdarg.h>
#include <stdio.h>

// NOLINTNEXTLINE(cert-dcl50-cpp): a C-style variadic function lets the compiler check the format.
bool cuda_fail(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->device_name[0] = '\0';
    return false;
}

static bool set_device_error(struct error *err, const char *call, const char *name, int code, const char *description)
{
    cuda_fail(err, "%s failed with %s (%d): %s", call, name, code, description);
    snprintf(err->device_name, sizeof err->device_name, "%s", name);
    err->device_code = code;
    return false;
}

bool cuda_check_status(cudaError_t status, const char *call, struct error *err)
{
    return status == cudaSuccess ||
           set_device_error(err, call, cudaGetErrorName(status), status, cudaGetErrorString(status));
}

bool cuda_check_status(cublasStatus_t status, const char *call, struct error *err)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return true;
    /* A cuBLAS status seldom gives the cause, so an error that the runtime has recorded takes precedence.
     * cudaErrorNotReady is no such error: polling an event leaves it behind. */
    const cudaError_t cause = cudaGetLastError();
    if (cause != cudaSuccess && cause != cudaErrorNotReady)
        return cuda_check_status(cause, call, err);
    return set_device_error(err, call, cublasGetStatusName(status), status, cublasGetStatusString(status));
}
