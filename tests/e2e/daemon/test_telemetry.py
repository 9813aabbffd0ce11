"""GPU telemetry, from the agent to /metrics and the status page."""

import re
import time

import pytest

from tests.support.campaign import fetch_url
from tests.support.mock_nvml import MOCK_GPU_FIELDS, WITH_MOCK_NVML
from tests.support.programs import wait_until

# In the form that release 0.3.0 stores. GPU 1 is missing, and GPU 2 reports only its power.
STORED_READINGS = (
    '{"gpus":[{"ecc":true,"ecc_corrected":0,"index":0,"power_w":70.5,"temperature_c":61},'
    '{"index":2,"power_w":12.25}],"nvml":true}'
)


def get_gpu_metrics(campaign):
    """Return the value of each beamrig_gpu metric, indexed by (board, GPU index, field)."""
    metrics = fetch_url(campaign.url + "/metrics")
    samples = re.findall(r'^beamrig_gpu_(\w+)\{.*dut="(\w+)",gpu="(\d+)"\} (\S+)$', metrics, re.MULTILINE)
    assert len(samples) == metrics.count("\nbeamrig_gpu_")
    return {(board, int(gpu), field): float(value) for field, board, gpu, value in samples}


def get_page_gpu_lines(campaign):
    return re.findall(r'<p class="note gpu">(.*?)</p>', fetch_url(campaign.url).replace("&nbsp;", " "))


def store_readings(campaign, board, readings, age_s=0):
    time_us = round((time.time() - age_s) * 1e6)
    campaign.execute_sql("INSERT INTO telemetry SELECT id, ?, ? FROM duts WHERE name = ?", time_us, readings, board)


def test_readings_from_agent_appear_in_metrics_and_page(running_campaign):
    running_campaign.start_agent(programs=WITH_MOCK_NVML)
    metrics = wait_until(lambda: get_gpu_metrics(running_campaign))
    assert metrics == {("a", 0, field): value for field, value in MOCK_GPU_FIELDS.items()}
    assert get_page_gpu_lines(running_campaign) == ["GPU 0: 61 °C"]


def test_stored_readings_keep_their_gpu_index_and_omit_missing_values(running_campaign):
    store_readings(running_campaign, "a", STORED_READINGS)
    assert wait_until(lambda: get_gpu_metrics(running_campaign)) == {
        ("a", 0, "temperature_celsius"): 61,
        ("a", 0, "power_watts"): 70.5,
        ("a", 0, "ecc_corrected"): 0,
        ("a", 2, "power_watts"): 12.25,
    }
    assert get_page_gpu_lines(running_campaign) == ["GPU 0: 61 °C, 70 W", "GPU 2: 12 W"]


@pytest.mark.parametrize(
    ("readings", "age_s"),
    [('{"error":"NVML did not start: error 9"}', 0), ('{"gpus":[{}],"nvml":true}', 0), (STORED_READINGS, 90)],
    ids=["failed_probe", "invalid", "outdated"],
)
def test_unusable_readings_produce_no_gpu_metrics(running_campaign, readings, age_s):
    store_readings(running_campaign, "a", readings, age_s)
    store_readings(running_campaign, "b", STORED_READINGS)
    metrics = wait_until(lambda: get_gpu_metrics(running_campaign))
    assert {board for board, _, _ in metrics} == {"b"}
