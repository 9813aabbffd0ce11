"""Bundles of every family, precision, kernel and hardening. tests/slow compares them with timm."""

import json

import numpy as np
import pytest

from tests.support import families, models
from tests.support.programs import CUDA_EMULATED, DEMO_MODEL_OPTIONS, ROOT, SANITIZED

BACKENDS = {"cpu": SANITIZED, "cuda": CUDA_EMULATED}
SMALL_MODEL_ARGS = {
    "vit": {"depth": 1},
    "eva": {"depth": 1},
    "swin": {"img_size": [8, 8], "window_size": 2, "depths": [2, 1]},
    "maxvit": {"img_size": [8, 16], "depths": [1, 1]},
}


def run_golden(device, path, *options):
    return BACKENDS[device].run_json("beamrig-dut", "golden", "--device", device, "--output", path, *options)


def assert_runs_without_errors(device, path):
    """Assert that the bundle at `path` runs two iterations and stops normally, and return its reported setup."""
    ready, ending = BACKENDS[device].run_bundle(path, "--iterations", 2)
    assert ending["reason"] == "stopped"
    return ready["setup"]


@pytest.mark.parametrize("family", SMALL_MODEL_ARGS)
@pytest.mark.parametrize("device, precision", [("cpu", "fp32"), ("cuda", "bf16")])
def test_hardened_output_is_bit_identical_to_baseline(tmp_path, family, device, precision):
    model = families.write_family_config(tmp_path / "model", family, **SMALL_MODEL_ARGS[family])
    plain = run_golden(device, tmp_path / "plain", *model, "--random-inputs", 1, "--precision", precision)
    for hardening in ("maximals", "maximals-tight"):
        manifest = run_golden(device, tmp_path / hardening, "--model", tmp_path / "plain", "--harden", hardening)
        assert (
            models.load_tensors(tmp_path / hardening)["output"].tobytes()
            == models.load_tensors(tmp_path / "plain")["output"].tobytes()
        )
        assert [manifest[key] for key in ("weights_hash", "inputs_hash")] == [
            plain["weights_hash"],
            plain["inputs_hash"],
        ]
    setup = assert_runs_without_errors(device, tmp_path / hardening)
    assert (setup["hardening"], setup["precision"], setup["hardening_hash"]) == (
        hardening,
        precision,
        manifest["hardening_hash"],
    )
    assert (
        run_golden(device, tmp_path / "again", "--model", tmp_path / hardening)["hardening_hash"]
        == manifest["hardening_hash"]
    )


@pytest.mark.parametrize("device", BACKENDS)
def test_golden_reports_site_whose_bounds_are_too_tight(tmp_path, device):
    model = (*families.write_family_config(tmp_path / "model", "vit", depth=1), "--random-inputs", 1)
    profile = SANITIZED.run_json("beamrig-dut", "profile", *model, "--output", tmp_path / "profile")
    profile["sites"]["blocks.0.mlp.fc1"] = [-0.01, 0.01]
    (tmp_path / "profile").write_text(json.dumps({"format": "beamrig-profile", "version": 1, **profile}))
    command = ("beamrig-dut", "golden", *model, "--device", device, "--output", tmp_path / "bundle", "--harden")
    error = BACKENDS[device].run_expecting_error(*command, "maximals-tight", "--profile", tmp_path / "profile")
    assert "-0.013 to 0.013 are too tight at 'blocks.0.mlp.fc1'" in error
    error = BACKENDS[device].run_expecting_error(*command, "maximals", "--bounds=-1,1")
    assert "too tight at 'patch_embed.proj'" in error and f"need {profile['range'][0]:.4g}"[:-1] in error
    assert "of other weights" in BACKENDS[device].run_expecting_error(
        *command, "maximals", "--profile", tmp_path / "profile", "--seed", 1
    )
    assert not (tmp_path / "bundle").exists()


def convert_to_float32(values):
    """Convert an array to float32. A uint16 array is interpreted as bfloat16."""
    return (values.astype("u4") << 16).view("f4") if values.dtype == "u2" else values.astype("f4")


@pytest.mark.parametrize(
    "device, precision, tolerance",
    [("cpu", "fp32", 1e-6), ("cuda", "tf32", 2e-3), ("cuda", "fp16", 1e-3), ("cuda", "bf16", 8e-3)],
)
def test_gemm_of_irregular_size_matches_numpy(tmp_path, device, precision, tolerance):
    manifest = run_golden(
        device, tmp_path / "b", "--kernel", "gemm", "--size", "37x131x5", "--precision", precision, "--random-inputs", 3
    )
    stored = {name: convert_to_float32(values) for name, values in models.load_tensors(tmp_path / "b").items()}
    expected = stored["input"].astype("f8") @ stored["gemm.weight"].T
    assert (
        stored["output"].shape == (3, 37, 131)
        and np.abs(stored["output"] - expected).max() < tolerance * np.abs(expected).max()
    )
    assert assert_runs_without_errors(device, tmp_path / "b")["kernel"] == manifest["kernel"] == "gemm 37x131x5"


def test_fp16_rounding_matches_numpy(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=4000) * 10.0 ** rng.uniform(-9, 3, 4000)
    halves = rng.integers(0, 0x7000, 1000).astype("u2").view("f2")
    ties = (halves.astype("f8") + np.nextafter(halves, np.inf)) / 2
    values = np.concatenate([values, ties]).astype("f4").reshape(1, -1, 1)
    input_path = models.save_tensors(tmp_path / "x", {"input": values})
    run_golden(
        "cuda", tmp_path / "b", "--kernel", "gemm", "--size", "5000x1x1", "--precision", "fp16", "--input", input_path
    )
    assert models.load_tensors(tmp_path / "b")["input"].tobytes() == values.astype("f2").tobytes()


def test_kernel_bundle_contains_only_its_own_weights(tmp_path):
    run_golden("cpu", tmp_path / "mlp", *DEMO_MODEL_OPTIONS, "--random-inputs", 2, "--kernel", "mlp", "--block", 2)
    weights = {f"blocks.2.mlp.fc{layer}.{part}" for layer in (1, 2) for part in ("weight", "bias")}
    assert set(models.load_tensors(tmp_path / "mlp")) == weights | {"input", "output", "checksum"}
    assert (
        run_golden("cpu", tmp_path / "again", "--model", tmp_path / "mlp", "--harden", "maximals")["kernel"]
        == "mlp of block 2"
    )
    assert_runs_without_errors("cpu", tmp_path / "again")
    assert "holds one kernel" in SANITIZED.run_expecting_error(
        "beamrig-dut", "bench", "--model", tmp_path / "mlp", "--kernel", "block"
    )


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_precision_unsupported_by_gpu_is_rejected(precision):
    gemm_options = ("--kernel", "gemm", "--size", 2)
    command = ("beamrig-dut", "bench", *gemm_options, "--duration", 0, "--device", "cuda", "--precision")
    pascal = CUDA_EMULATED.with_env(CUDA_EMULATOR_SM=61)
    assert f"has no {precision}, which needs sm_80" in pascal.run_expecting_error(*command, precision)
    assert pascal.run_json(*command, "fp16")["precision"] == "fp16"


@pytest.mark.parametrize(
    "options, message",
    [
        (("--precision", "fp16"), "the CPU backend has no fp16"),
        (("--kernel", "mlp", "--block", 4), "there is no block 4; the model has 4"),
        (("--block", 1), "--block requires --kernel"),
        (("--kernel", "gemm"), "no --model"),
        (("--kernel", "layernorm", "--harden", "maximals"), "clamps nothing in this kernel"),
        (("--harden", "maximal"), "not 'maximal'"),
        (("--harden", "maximals+maximals-tight"), "only one of"),
        (("--harden", "maximals", "--bounds", "3,5"), "with 0 between them"),
        (("--bounds=-1,1",), "--bounds requires --harden maximals"),
        (("--harden", "maximals", "--profile", ROOT / "grafana/beamrig.json"), "not a profile"),
        (("--harden", "far"), "require --far FILE"),
        (("--guard", 5), "require --far FILE"),
    ],
)
def test_incompatible_options_are_rejected(options, message):
    assert message in SANITIZED.run_expecting_error("beamrig-dut", "bench", *DEMO_MODEL_OPTIONS, *options)


@pytest.mark.parametrize(
    "family, overrides, message",
    [
        ("eva", {"use_post_norm": True}, "model_args.use_post_norm is not supported"),
        ("eva", {"embed_dim": 12}, "a head size that is a multiple of 4"),
        ("swin", {"img_size": [20, 32]}, "whole windows"),
        ("swin", {"depths": [1, 1, 1]}, "a number for each of depths"),
        ("swin", {"qkv_bias": "no"}, "qkv_bias must be true or false"),
        ("maxvit", {"conv_kernel_size": 5}, "model_args.conv_kernel_size is not supported"),
        ("maxvit", {"img_size": [4, 4]}, "whole windows"),
        ("maxvit", {"global_pool": "max"}, "global_pool 'max'"),
    ],
)
def test_unsupported_family_config_is_rejected(tmp_path, family, overrides, message):
    assert message in SANITIZED.run_expecting_error(
        "beamrig-dut", "bench", *families.write_family_config(tmp_path, family, **overrides)
    )


def test_bench_reports_overhead_relative_to_baseline():
    result = SANITIZED.run_json(
        "beamrig-dut", "bench", *DEMO_MODEL_OPTIONS, "--harden", "maximals", "--beside-plain", "--duration", 0
    )
    assert (
        result["hardening"] == "maximals"
        and -1 < result["overhead_low"] <= result["overhead"] <= result["overhead_high"]
    )
