/* Injected errors, and the device properties that environment variables select. */
#include "faults.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

static cudaError_t last_error, sticky_error;
static bool is_device_hung;

bool emulator::is_variable_set_to(const char *variable, const char *value)
{
    const char *actual = getenv(variable);
    return actual && strcmp(actual, value) == 0;
}

void emulator::require_condition(bool condition, const char *violation)
{
    if (!condition) {
        fprintf(stderr, "CUDA emulator: %s\n", violation);
        abort();
    }
}

cudaError_t emulator::begin_call(const char *call)
{
    static long matching_call_count;
    const char *fault = getenv("CUDA_EMULATOR_FAIL"); /* CALL:N:CODE */
    if (sticky_error || !fault)
        return sticky_error;
    const std::string_view failing_call(fault, strcspn(fault, ":"));
    if (failing_call != "any" && failing_call != call)
        return cudaSuccess;
    char *number_end;
    if (++matching_call_count != strtol(fault + failing_call.size() + 1, &number_end, 10))
        return cudaSuccess;
    const auto code = static_cast<cudaError_t>(strtol(number_end + 1, nullptr, 10));
    is_device_hung = code == cudaErrorNotReady;
    sticky_error = code >= cudaErrorIllegalAddress ? code : cudaSuccess;
    last_error = is_device_hung ? cudaSuccess : code;
    return last_error;
}

bool emulator::is_hung()
{
    return is_device_hung;
}

cudaError_t cudaGetLastError()
{
    const cudaError_t error = last_error;
    last_error = sticky_error;
    return error;
}

const char *cudaGetErrorName(cudaError_t code)
{
    switch (code) {
    case cudaErrorMemoryAllocation:
        return "cudaErrorMemoryAllocation";
    case cudaErrorNoDevice:
        return "cudaErrorNoDevice";
    case cudaErrorIllegalAddress:
        return "cudaErrorIllegalAddress";
    case cudaErrorMisalignedAddress:
        return "cudaErrorMisalignedAddress";
    default:
        return "cudaErrorUnknown";
    }
}

const char *cudaGetErrorString(cudaError_t /* code */)
{
    return "injected by CUDA_EMULATOR_FAIL";
}

cudaError_t cudaSetDevice(int device)
{
    emulator::require_condition(device == 0, "cudaSetDevice: only device 0 exists");
    return emulator::begin_call(__func__);
}

static int get_integer_variable(const char *variable, int default_value)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, nullptr, 10) : default_value;
}

int emulator::get_kernel_architecture()
{
    return get_integer_variable("CUDA_EMULATOR_CODE", get_integer_variable("CUDA_EMULATOR_SM", 80));
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void * /* kernel */)
{
    attributes->ptxVersion = emulator::get_kernel_architecture();
    return emulator::begin_call(__func__);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int /* device */)
{
    const char *name = getenv("CUDA_EMULATOR_CARD");
    const int capability = get_integer_variable("CUDA_EMULATOR_SM", 80);
    *properties = {"", capability / 10, capability % 10, 1, 0};
    snprintf(properties->name, sizeof properties->name, "%s", name ? name : "CUDA emulator, not a GPU");
    return emulator::begin_call(__func__);
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = get_integer_variable("CUDA_EMULATOR_RUNTIME", 0);
    return emulator::begin_call(__func__);
}
