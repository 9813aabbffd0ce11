"""The mock NVML library of tests/cuda_emulator/nvml.c, and the readings that it reports."""

from tests.support.programs import ROOT, SANITIZED

WITH_MOCK_NVML = SANITIZED.with_env(LD_LIBRARY_PATH=ROOT / "build/sanitized/cuda-emulator/nvml")

# The fields of the measurement beamrig_gpu. The mock GPU has no power sensor, so power_watts must be absent.
MOCK_GPU_FIELDS = {
    "temperature_celsius": 61,
    "sm_clock_hertz": 1.5e9,
    "memory_clock_hertz": 7e9,
    "ecc_corrected": 12,
    "ecc_uncorrected": 1,
}
