/* One sample of a board's GPU sensors. `beamrig-dut telemetry` prints it, the agent sends it as the `readings` of a
 * telemetry record, and the daemon stores it in that form. */
#pragma once

#include "common/base/json.h"

constexpr size_t TELEMETRY_MAX_GPU_COUNT = 16;
/* The value of an integer reading that the driver or the GPU does not provide. */
constexpr int64_t GPU_READING_UNAVAILABLE = -1;

enum ecc_mode : uint8_t { ECC_MODE_UNAVAILABLE, ECC_MODE_DISABLED, ECC_MODE_ENABLED };

struct gpu_reading {
    int index;                     /* NVML's device index. */
    double temperature_c, power_w; /* NAN if unavailable. */
    int64_t sm_clock_mhz, memory_clock_mhz;
    enum ecc_mode ecc_mode;
    int64_t ecc_corrected_count, ecc_uncorrected_count; /* Since the driver was loaded. */
};

struct telemetry {
    /* The output of a probe that failed, or nullptr. If it is set, there are no readings. Borrowed. */
    const char *error;
    bool has_nvml; /* False if the NVML library is not installed. There are then no readings. */
    size_t gpu_count;
    struct gpu_reading gpus[TELEMETRY_MAX_GPU_COUNT];
};

/* Accepts {"nvml": true, "gpus": [...]}, {"nvml": false} and {"error": "..."}. On failure, `err` names the field and
 * `gpu_count` is 0. */
[[nodiscard]] bool telemetry_parse_json(struct telemetry *telemetry, const json_t *json, struct error *err);
/* Returns a new object. */
[[nodiscard]] json_t *telemetry_format_json(const struct telemetry *telemetry);
/* Returns a new object: one element of `gpus`, without the readings that are unavailable. */
[[nodiscard]] json_t *gpu_reading_format_json(const struct gpu_reading *gpu);
