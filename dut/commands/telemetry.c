/* `beamrig-dut telemetry`: prints one reading of every GPU. NVML comes with the driver, so it is loaded at run time. */
#include "common/protocol/telemetry.h"
#include "dut/commands/commands.h"

#include <dlfcn.h>
#include <math.h>

/* These values are part of NVML's ABI, so its header is not needed to build. */
static constexpr int NVML_SUCCESS = 0;
static constexpr int NVML_TEMPERATURE_GPU = 0;
static constexpr int NVML_CLOCK_SM = 1;
static constexpr int NVML_CLOCK_MEM = 2;
static constexpr int NVML_MEMORY_ERROR_TYPE_CORRECTED = 0;
static constexpr int NVML_MEMORY_ERROR_TYPE_UNCORRECTED = 1;
static constexpr int NVML_VOLATILE_ECC = 0; /* Counted since the driver was loaded. */

/* In the functions below, `nvml` is the library's handle and `device` is an nvmlDevice_t. A reading is unavailable if
 * the driver lacks the function, or the GPU lacks the sensor. */

static double read_temperature_c(void *nvml, void *device)
{
    int (*get_temperature)(void *, int, unsigned *) = dlsym(nvml, "nvmlDeviceGetTemperature");
    unsigned temperature_c;
    if (!get_temperature || get_temperature(device, NVML_TEMPERATURE_GPU, &temperature_c) != NVML_SUCCESS)
        return NAN;
    return temperature_c;
}

static double read_power_w(void *nvml, void *device)
{
    int (*get_power)(void *, unsigned *) = dlsym(nvml, "nvmlDeviceGetPowerUsage");
    unsigned power_mw;
    if (!get_power || get_power(device, &power_mw) != NVML_SUCCESS)
        return NAN;
    return power_mw / 1e3;
}

static int64_t read_clock_mhz(void *nvml, void *device, int clock_type)
{
    int (*get_clock)(void *, int, unsigned *) = dlsym(nvml, "nvmlDeviceGetClockInfo");
    unsigned clock_mhz;
    if (!get_clock || get_clock(device, clock_type, &clock_mhz) != NVML_SUCCESS)
        return GPU_READING_UNAVAILABLE;
    return clock_mhz;
}

static enum ecc_mode read_ecc_mode(void *nvml, void *device)
{
    int (*get_ecc_mode)(void *, int *, int *) = dlsym(nvml, "nvmlDeviceGetEccMode");
    int current_mode, pending_mode;
    if (!get_ecc_mode || get_ecc_mode(device, &current_mode, &pending_mode) != NVML_SUCCESS)
        return ECC_MODE_UNAVAILABLE;
    return current_mode ? ECC_MODE_ENABLED : ECC_MODE_DISABLED;
}

static int64_t read_ecc_error_count(void *nvml, void *device, int error_type)
{
    int (*get_errors)(void *, int, int, unsigned long long *) = dlsym(nvml, "nvmlDeviceGetTotalEccErrors");
    unsigned long long count;
    if (!get_errors || get_errors(device, error_type, NVML_VOLATILE_ECC, &count) != NVML_SUCCESS)
        return GPU_READING_UNAVAILABLE;
    return (int64_t)count;
}

/* A GPU that has failed may have no handle, so every index is tried. */
static void read_gpus(struct telemetry *telemetry, void *nvml)
{
    int (*get_device)(unsigned, void **) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    for (unsigned index = 0; get_device && index < TELEMETRY_MAX_GPU_COUNT; index++) {
        void *device;
        if (get_device(index, &device) != NVML_SUCCESS)
            continue;
        telemetry->gpus[telemetry->gpu_count++] = (struct gpu_reading){
            .index = (int)index,
            .temperature_c = read_temperature_c(nvml, device),
            .power_w = read_power_w(nvml, device),
            .sm_clock_mhz = read_clock_mhz(nvml, device, NVML_CLOCK_SM),
            .memory_clock_mhz = read_clock_mhz(nvml, device, NVML_CLOCK_MEM),
            .ecc_mode = read_ecc_mode(nvml, device),
            .ecc_corrected_count = read_ecc_error_count(nvml, device, NVML_MEMORY_ERROR_TYPE_CORRECTED),
            .ecc_uncorrected_count = read_ecc_error_count(nvml, device, NVML_MEMORY_ERROR_TYPE_UNCORRECTED)};
    }
}

bool command_telemetry(int argc, char **argv, struct error *err)
{
    bool as_json = true; /* The output is always JSON; the flag is accepted as it is by every other query. */
    const struct cli_option cli_options[] = {CLI_JSON(&as_json), {}};
    cli_parse(argc, argv, "telemetry", cli_options, nullptr);

    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    int (*init_nvml)(void) = nvml ? dlsym(nvml, "nvmlInit_v2") : nullptr;
    struct telemetry telemetry = {.has_nvml = init_nvml != nullptr};
    if (init_nvml) {
        int status = init_nvml();
        if (status != NVML_SUCCESS)
            return fail(err, "cannot initialize NVML: nvmlInit_v2 returned error %d; check the driver with nvidia-smi",
                        status);
        read_gpus(&telemetry, nvml);
    }
    json_auto_t *json = telemetry_format_json(&telemetry);
    json_print(json);
    return true;
}
