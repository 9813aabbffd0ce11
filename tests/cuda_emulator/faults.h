/* Fault injection, and the checks that the emulator's source files share. Tests set these environment variables:
 *
 *   CUDA_EMULATOR_FAIL=CALL:N:CODE    The Nth call of the function CALL, or of any function if CALL is "any", returns
 *                                     CODE. As on a GPU, a code of 700 or more is sticky: every later call returns it
 *                                     too. Code 600 makes the device hang instead.
 *   CUDA_EMULATOR_PRODUCTS=tf32       Matrix products round their operands to TF32.
 *   CUDA_EMULATOR_PRODUCTS=unstable   Their low bits vary between calls.
 *   CUDA_EMULATOR_PRODUCTS=skipped    They write no result.
 *   CUDA_EMULATOR_ORDER=reverse       Blocks and threads are scheduled from last to first.
 *   CUDA_EMULATOR_HOST=late           Each poll by the host finds that the device has finished all queued work.
 *   CUDA_EMULATOR_CARD=NAME           The device's name.
 *   CUDA_EMULATOR_SM=61               Its compute capability. The default is 80.
 *   CUDA_EMULATOR_CODE=61             The architecture that its kernels were compiled for, if that is older.
 *   CUDA_EMULATOR_RUNTIME=12040       The version of the CUDA runtime. */
#pragma once

#include "cuda_runtime.h"

namespace emulator
{
/* Counts a call of an API function, and returns the error that CUDA_EMULATOR_FAIL injects into it, if any. */
cudaError_t begin_call(const char *call);
bool is_hung();
int get_kernel_architecture();
/* Whether the environment variable `variable` has exactly that value. */
bool is_variable_set_to(const char *variable, const char *value);
/* Prints `violation` and aborts if `condition` is false. For usage that CUDA forbids or leaves undefined. */
void require_condition(bool condition, const char *violation);

/* Device memory is poisoned for ASan, except while an object of this type exists. */
struct device_access {
    device_access();
    ~device_access();
};
/* Whether a graph capture is in progress. */
bool is_capturing();
} // namespace emulator
