#include "common/protocol/telemetry.h"

#include "common/protocol/field_reader.h"

#include <assert.h>
#include <math.h>

static bool parse_gpu_reading(struct gpu_reading *gpu, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "GPU reading", err);
    *gpu = (struct gpu_reading){.ecc_mode = ECC_MODE_UNAVAILABLE};
    gpu->index = (int)field_reader_get_integer(&fields, "index");
    gpu->temperature_c = field_reader_get_optional_number(&fields, "temperature_c");
    gpu->power_w = field_reader_get_optional_number(&fields, "power_w");
    gpu->sm_clock_mhz = field_reader_get_optional_integer(&fields, "sm_clock_mhz", GPU_READING_UNAVAILABLE);
    gpu->memory_clock_mhz = field_reader_get_optional_integer(&fields, "memory_clock_mhz", GPU_READING_UNAVAILABLE);
    if (field_reader_has_field(&fields, "ecc"))
        gpu->ecc_mode = field_reader_get_boolean(&fields, "ecc") ? ECC_MODE_ENABLED : ECC_MODE_DISABLED;
    gpu->ecc_corrected_count = field_reader_get_optional_integer(&fields, "ecc_corrected", GPU_READING_UNAVAILABLE);
    gpu->ecc_uncorrected_count = field_reader_get_optional_integer(&fields, "ecc_uncorrected", GPU_READING_UNAVAILABLE);
    return fields.is_valid;
}

bool telemetry_parse_json(struct telemetry *telemetry, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "telemetry", err);
    *telemetry = (struct telemetry){.error = field_reader_get_optional_string(&fields, "error")};
    if (telemetry->error)
        return true;
    telemetry->has_nvml = field_reader_get_boolean(&fields, "nvml");
    if (!telemetry->has_nvml)
        return fields.is_valid;

    const json_t *gpus = field_reader_get_array(&fields, "gpus");
    size_t gpu_count = json_array_size(gpus);
    if (gpu_count > TELEMETRY_MAX_GPU_COUNT)
        return fail(err, "invalid telemetry: field 'gpus' has %zu elements; the maximum is %zu", gpu_count,
                    TELEMETRY_MAX_GPU_COUNT);
    for (size_t i = 0; i < gpu_count; i++)
        if (!parse_gpu_reading(&telemetry->gpus[i], json_array_get(gpus, i), err))
            return false;
    telemetry->gpu_count = gpu_count;
    return fields.is_valid;
}

static json_t *format_integer_reading(int64_t value)
{
    return value == GPU_READING_UNAVAILABLE ? nullptr : json_integer(value);
}

/* NVML reports whole degrees, which are formatted as a JSON integer. */
static json_t *format_temperature(double temperature_c)
{
    if (!isfinite(temperature_c))
        return nullptr;
    bool is_integer = temperature_c == trunc(temperature_c) && fabs(temperature_c) <= UINT32_MAX;
    return is_integer ? json_integer((json_int_t)temperature_c) : json_real(temperature_c);
}

json_t *gpu_reading_format_json(const struct gpu_reading *gpu)
{
    bool has_ecc_mode = gpu->ecc_mode != ECC_MODE_UNAVAILABLE;
    return JSON_OBJECT({"index", json_integer(gpu->index)}, {"temperature_c", format_temperature(gpu->temperature_c)},
                       {"power_w", isfinite(gpu->power_w) ? json_real(gpu->power_w) : nullptr},
                       {"sm_clock_mhz", format_integer_reading(gpu->sm_clock_mhz)},
                       {"memory_clock_mhz", format_integer_reading(gpu->memory_clock_mhz)},
                       {"ecc", has_ecc_mode ? json_boolean(gpu->ecc_mode == ECC_MODE_ENABLED) : nullptr},
                       {"ecc_corrected", format_integer_reading(gpu->ecc_corrected_count)},
                       {"ecc_uncorrected", format_integer_reading(gpu->ecc_uncorrected_count)});
}

json_t *telemetry_format_json(const struct telemetry *telemetry)
{
    assert(telemetry->gpu_count <= TELEMETRY_MAX_GPU_COUNT);
    if (telemetry->error)
        return JSON_OBJECT({"error", json_from_text(telemetry->error)});
    if (!telemetry->has_nvml)
        return JSON_OBJECT({"nvml", json_false()});
    json_t *gpus = json_array();
    for (size_t i = 0; i < telemetry->gpu_count; i++)
        json_array_append_new(gpus, gpu_reading_format_json(&telemetry->gpus[i]));
    return JSON_OBJECT({"nvml", json_true()}, {"gpus", gpus});
}
