"""The CUDA backend's sources, run on the CUDA emulator. tests/gpu has the tests that need a real GPU."""

import bisect
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import models
from tests.support.programs import CUDA_EMULATED, DEMO_MODEL_OPTIONS, RELEASE, ROOT, SANITIZED, Programs


@pytest.fixture(scope="module")
def golden_command(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cuda")
    model = models.write_model(directory / "model", models.build_small_vit_config(img_size=[8, 4], depth=3))
    return "beamrig-dut", "golden", "--model", model, "--random-inputs", 2, "--device", "cuda", "--output"


@pytest.fixture(scope="module")
def cuda_bundle(golden_command, tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "cuda.bundle"
    CUDA_EMULATED.check_output(*golden_command, path)
    return path


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_release_build_has_cuda_backend_and_fails_without_gpu():
    assert b"layer_norm_kernel" in (RELEASE.directory / "../lib/beamrig/cuda.so").read_bytes()
    without_gpus = RELEASE.with_env(CUDA_VISIBLE_DEVICES="")
    assert "no GPU can be used: cudaSetDevice failed" in without_gpus.run_expecting_error(
        "beamrig-dut", "bench", *DEMO_MODEL_OPTIONS, "--device", "cuda"
    )


def test_build_without_cuda_rejects_cuda_device():
    assert "no CUDA backend" in SANITIZED.run_expecting_error(
        "beamrig-dut", "bench", *DEMO_MODEL_OPTIONS, "--device", "cuda"
    )


def test_cuda_plugin_with_other_interface_version_is_rejected(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/beamrig").mkdir(parents=True)
    shutil.copy(SANITIZED.directory / "beamrig-dut", tmp_path / "bin")
    compile_command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib/beamrig/cuda.so"]
    subprocess.run(compile_command, input="const int cuda_backend = -1;", text=True, check=True)
    assert "was built for another version of beamrig" in Programs(tmp_path / "bin").run_expecting_error(
        "beamrig-dut", "bench", *DEMO_MODEL_OPTIONS, "--device", "cuda"
    )


def run_gpu_suite(report, *arguments, **env):
    command = [
        sys.executable,
        ROOT / "tests/gpu/run",
        "--programs",
        CUDA_EMULATED.directory,
        "--small",
        "--json",
        report,
    ]
    return subprocess.run([*command, *arguments], env=os.environ | env, capture_output=True, text=True, timeout=400)


def test_gpu_suite_passes_on_emulator(tmp_path):
    parts = ("checks", "duty", "campaign", "kernels:bf16", "swin:fp16")
    result = run_gpu_suite(tmp_path / "report", *parts)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads((tmp_path / "report").read_text())
    assert all("not a GPU" in report[part]["device"] for part in parts)
    assert report["swin:fp16"]["swin"]["2"]["ours_ms"] > 0
    kernel_rows = report["duty"]["measure_kernel_duty"].values()
    assert kernel_rows
    assert all(0 < row["duty_cycle"] < row["checked_share"] <= 1 for row in kernel_rows)


def test_gpu_suite_times_each_model_at_the_requested_batch_size(tmp_path):
    result = run_gpu_suite(tmp_path / "report", "--batch", "1", "models:half")
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads((tmp_path / "report").read_text())["models:half"]
    for model in ("vit-l", "vit-h", "eva", "swin", "maxvit"):
        assert list(report[model]) == ["1"]
        assert report[model]["1"]["ours_ms"] > 0


def test_gpu_suite_keeps_timings_when_pytorch_fails(tmp_path):
    for module in ("torch", "timm", "safetensors"):
        (tmp_path / f"{module}.py").write_text("raise OSError('a broken installation')")
    result = run_gpu_suite(tmp_path / "report", "eva:fp32", PYTHONPATH=str(tmp_path))
    assert result.returncode == 1 and "failed: eva:fp32" in result.stdout, result.stdout + result.stderr
    figures = json.loads((tmp_path / "report").read_text())["eva:fp32"]["eva"]
    assert figures["2"]["ours_ms"] > 0 and "a broken installation" in figures["error"]


@pytest.mark.parametrize("products, message", [("tf32", "disagrees with the CPU reference"), ("unstable", "two runs")])
def test_golden_rejects_inaccurate_or_nondeterministic_device(golden_command, tmp_path, products, message):
    assert message in CUDA_EMULATED.with_env(CUDA_EMULATOR_PRODUCTS=products).run_expecting_error(
        *golden_command, tmp_path / "b"
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "emulator_env",
    [{"CUDA_EMULATOR_CARD": "Another card"}, {"CUDA_EMULATOR_RUNTIME": 12040}, {"CUDA_EMULATOR_CODE": 75}],
)
def test_run_rejects_bundle_of_other_gpu_or_toolkit(cuda_bundle, emulator_env):
    (ending,) = CUDA_EMULATED.with_env(**emulator_env).run_bundle(cuda_bundle)
    assert ending["reason"] == "refused" and "was made for" in ending["message"]


def test_failure_of_any_cuda_call_is_reported_as_device_error(cuda_bundle):
    """Covers every call up to the first kernel, every 11th call after that, and the last 16 calls."""
    call_count = bisect.bisect(
        range(512),
        False,
        key=lambda call_index: call_index > 0 and "error" not in run_with_failing_call(cuda_bundle, call_index),
    )
    assert 100 < call_count < 512
    for call_index in [*range(1, 30), *range(30, call_count - 16, 11), *range(call_count - 16, call_count)]:
        ending = run_with_failing_call(cuda_bundle, call_index)
        assert (ending["reason"], ending["error"]) == (
            "device_error",
            {"name": "cudaErrorMisalignedAddress", "code": 716},
        )


def run_with_failing_call(bundle, call_index):
    """Run one iteration in which CUDA call number `call_index` fails with error 716, and return the last report."""
    *before, ending = CUDA_EMULATED.with_env(CUDA_EMULATOR_FAIL=f"any:{call_index}:716").run_bundle(
        bundle, "--iterations", 1
    )
    assert all(report["type"] == "ready" for report in before)
    return ending


@pytest.mark.parametrize("code, cause", [(700, "device_error"), (600, "hang")])
def test_gpu_failure_is_recorded_as_due(campaign, cuda_bundle, code, cause):
    """The fourth inference is launched while the third is running, so its failure also aborts the third."""
    campaign.write_config(cuda_bundle, timeouts={"hang": "1s"})
    campaign.write_beam_log()
    campaign.start_daemon()
    campaign.start_agent(programs=CUDA_EMULATED.with_env(CUDA_EMULATOR_FAIL=f"cudaGraphLaunch:4:{code}"))
    campaign.wait_for_board(due=lambda count: count >= 1)
    event = campaign.get_events()[0]
    assert (event["class"], event["cause"], event["iteration"], event["left_out"]) == ("due", cause, 3, None)
    if cause == "device_error":
        assert event["details"]["last_words"]["error"] == {"name": "cudaErrorIllegalAddress", "code": 700}
