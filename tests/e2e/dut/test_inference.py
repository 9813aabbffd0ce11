"""Both backends compared with a NumPy ViT, and their errors for invalid models."""

import json

import numpy as np
import pytest

from tests.support import models
from tests.support.programs import CUDA_EMULATED, DEMO_MODEL_OPTIONS, SANITIZED

SHAPES = {
    "plain": {},
    "odd sizes": {"img_size": [23, 37], "patch_size": 5, "embed_dim": 35, "num_heads": 5, "mlp_ratio": 2.9},
    "mean pool, no qkv bias": {"global_pool": "avg", "qkv_bias": False, "depth": 1},
    "one patch, one head": {"img_size": [4, 4], "num_heads": 1},
    "several tiles": {
        "img_size": [34, 34],
        "patch_size": 2,
        "embed_dim": 8,
        "num_heads": 1,
        "depth": 1,
        "mlp_ratio": 50,
    },
}
BACKENDS = {
    "cpu": (SANITIZED, "cpu"),
    "cuda": (CUDA_EMULATED, "cuda"),
    "cuda, threads reversed": (CUDA_EMULATED.with_env(CUDA_EMULATOR_ORDER="reverse"), "cuda"),
}


def generate_images(config, count=3):
    return np.random.default_rng(1).normal(size=(count, 3, *config["model_args"]["img_size"])).astype("f4")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", SHAPES)
def test_logits_match_numpy(tmp_path, shape, backend):
    programs, device = BACKENDS[backend]
    config = models.build_small_vit_config(**SHAPES[shape])
    weights, images = models.generate_weights(config), generate_images(config)
    model = models.write_model(tmp_path / "model", config, weights)
    actual = models.run_inference(programs, model, tmp_path, "--device", device, "--batch", 2, images=images)["output"]
    np.testing.assert_allclose(actual, models.compute_logits(config, weights, images), atol=2e-5)


def test_output_is_bit_identical_for_any_thread_count(tmp_path):
    config = models.build_small_vit_config(**SHAPES["several tiles"])
    model, images = models.write_model(tmp_path / "model", config), generate_images(config)
    outputs = {
        models.run_inference(SANITIZED, model, tmp_path, "--threads", thread_count, "--batch", 3, images=images)[
            "output"
        ].tobytes()
        for thread_count in (1, 2, 5)
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_fp16_and_fp64_weights_are_converted(tmp_path, dtype):
    config = models.build_small_vit_config()
    weights = {name: values.astype(dtype) for name, values in models.generate_weights(config).items()}
    weights["head.weight"][0] *= 1e-5  # subnormal in half precision
    weights["head.bias"][0] = 0
    model, images = models.write_model(tmp_path / "model", config, weights), generate_images(config)
    actual = models.run_inference(SANITIZED, model, tmp_path, images=images)["output"]
    expected = models.compute_logits(config, weights, images)
    np.testing.assert_allclose(actual, expected, atol=2e-5)
    np.testing.assert_allclose(actual[:, 0], expected[:, 0], atol=1e-9)


def test_top_classes_are_sorted_and_labelled(tmp_path):
    config = {**models.build_small_vit_config(), "label_names": [f"thing {i}" for i in range(11)]}
    model, images = models.write_model(tmp_path / "model", config), generate_images(config, 1)
    logits = models.compute_logits(config, models.generate_weights(config), images)[0]
    input_path = models.save_tensors(tmp_path / "x.safetensors", {"input": images})
    top = SANITIZED.run_json("beamrig-dut", "infer", "--model", model, "--input", input_path)["results"][0]["top"]
    assert [entry["label"] for entry in top] == [f"thing {i}" for i in np.argsort(-logits)[:5]]
    assert top[0]["probability"] == pytest.approx(np.exp(logits.max()) / np.exp(logits).sum(), rel=1e-4)


def test_bench_reports_median_between_min_and_max():
    result = SANITIZED.run_json("beamrig-dut", "bench", *DEMO_MODEL_OPTIONS, "--batch", 2, "--duration", "50ms")
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["max_ms"] and result["seeded_weights"]


def get_infer_error(model, *options):
    return SANITIZED.run_expecting_error("beamrig-dut", "infer", "--model", model, "--random-inputs", 1, *options)


@pytest.mark.parametrize(
    "length, message", [(0, "empty"), (5, "not a safetensors"), (100, "truncated"), (-1, "truncated")]
)
def test_truncated_weights_file_is_rejected(tmp_path, length, message):
    file = models.write_model(tmp_path / "model", models.build_small_vit_config()) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:length])
    error = get_infer_error(file.parent)
    assert message in error and str(file) in error


def test_corrupt_safetensors_header_never_crashes(tmp_path):
    file = models.write_model(tmp_path / "model", models.build_small_vit_config(depth=1)) / "model.safetensors"
    content, rng = file.read_bytes(), np.random.default_rng(3)
    for offset in rng.integers(0, content.index(b"}}"), 40):
        file.write_bytes(content[:offset] + bytes([rng.choice(list(b"-9,[\0e"))]) + content[offset + 1 :])
        result = SANITIZED.run("beamrig-dut", "infer", "--model", file.parent, "--random-inputs", 1)
        assert result.returncode in (0, 1), result.stderr


@pytest.mark.parametrize(
    "modify_weights, message",
    [
        (lambda weights: weights.pop("head.bias"), "no tensor is named 'head.bias'"),
        (lambda weights: weights.update({"blocks.0.ls1.gamma": np.ones(24, "f4")}), "'blocks.0.ls1.gamma' belongs"),
        (
            lambda weights: weights.update({"norm.bias": np.ones(25, "f4")}),
            "is (25), but the model's config needs (24)",
        ),
        (lambda weights: weights.update({"norm.bias": np.ones(24, "i8")}), "is I64"),
    ],
)
def test_weights_that_mismatch_config_are_rejected(tmp_path, modify_weights, message):
    weights = models.generate_weights(models.build_small_vit_config())
    modify_weights(weights)
    assert message in get_infer_error(models.write_model(tmp_path / "model", models.build_small_vit_config(), weights))


@pytest.mark.parametrize(
    "config, message",
    [
        (models.build_small_vit_config(init_values=1e-5), "model_args.init_values is not supported"),
        (models.build_small_vit_config(num_heads=5), "does not divide"),
        (models.build_small_vit_config(depth=10**9), "depth must be"),
        (models.build_small_vit_config(patch_size=0), "patch_size must be"),
        (models.build_small_vit_config(global_pool="map"), "global_pool 'map'"),
        ({"architecture": "resnet18"}, "'resnet18' is not supported"),
        ({"model_type": "vit", "hidden_act": "relu"}, "hidden_act 'relu'"),
        ([1], "not a JSON object"),
    ],
)
def test_unsupported_config_is_rejected_with_field_name(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert message in get_infer_error(tmp_path, "--random-weights")


def test_input_with_wrong_shape_is_rejected(tmp_path):
    input_path = models.save_tensors(tmp_path / "x.safetensors", {"input": np.zeros((2, 3, 8, 8), "f4")})
    assert "needs (2, 3, 32, 32)" in SANITIZED.run_expecting_error(
        "beamrig-dut", "infer", *DEMO_MODEL_OPTIONS, "--input", input_path
    )


def test_invalid_command_line_gets_suggestion_or_range():
    assert "did you mean 'golden'" in SANITIZED.run_expecting_error("beamrig-dut", "goldn")
    assert "did you mean 'model'" in SANITIZED.run_expecting_error("beamrig-dut", "infer", "--modle", "x")
    assert "from 1 to 256" in SANITIZED.run_expecting_error("beamrig-dut", "infer", "--batch", "1.5")
