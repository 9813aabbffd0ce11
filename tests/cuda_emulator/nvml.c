/* A mock NVML library with one GPU, which has no power sensor. With CUDA_EMULATOR_NVML=hang, nvmlInit blocks for 20 s.
 */
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3 };

int nvmlInit_v2(void)
{
    if (getenv("CUDA_EMULATOR_NVML"))
        sleep(20);
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu)
{
    *gpu = gpu;
    return index == 0 ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetTemperature(void *gpu, int sensor, unsigned *celsius)
{
    *celsius = 61;
    return gpu && sensor == 0 ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetPowerUsage(void *gpu, const unsigned *milliwatts)
{
    return gpu && milliwatts ? NOT_SUPPORTED : INVALID_ARGUMENT;
}

int nvmlDeviceGetClockInfo(void *gpu, int clock, unsigned *mhz)
{
    *mhz = clock == 1 ? 1500 : 7000;
    return gpu ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetEccMode(void *gpu, int *current, int *pending)
{
    *current = 1;
    *pending = 0;
    return gpu ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetTotalEccErrors(void *gpu, int kind, int counter, unsigned long long *count)
{
    *count = kind == 0 ? 12 : 1;
    return gpu && counter == 0 ? SUCCESS : INVALID_ARGUMENT;
}
