"""Creating bundles, and rejecting corrupt or incompatible ones."""

import numpy as np
import pytest
import xxhash

from tests.support import models
from tests.support.programs import DEMO_MODEL_OPTIONS, SANITIZED


def copy_with_replacement(bundle, path, old, new):
    """Copy `bundle` to `path` with the first `old` replaced by `new` and a valid checksum. Return `path`."""
    content = bundle.read_bytes()[:-16]
    assert old in content and len(old) == len(new)
    content = content.replace(old, new, 1)
    path.write_bytes(content + xxhash.xxh3_128_digest(content))
    return path


def test_golden_stores_weights_inputs_and_expected_outputs(tmp_path):
    config = models.build_small_vit_config()
    weights, images = models.generate_weights(config), np.random.default_rng(0).normal(size=(3, 3, 16, 16)).astype("f4")
    model = models.write_model(tmp_path / "model", config, weights)
    input_path = models.save_tensors(tmp_path / "x", {"input": images})
    path = tmp_path / "b.bundle"
    SANITIZED.check_output(
        "beamrig-dut",
        "golden",
        "--model",
        model,
        "--input",
        input_path,
        "--batch",
        2,
        "--device",
        "cpu",
        "--output",
        path,
    )

    stored = models.load_tensors(path)
    assert stored["checksum"].tobytes() == xxhash.xxh3_128_digest(path.read_bytes()[:-16])
    for name, values in weights.items():
        np.testing.assert_array_equal(stored[name], values)
    np.testing.assert_array_equal(stored["input"], images[[0, 1, 2, 0]])
    np.testing.assert_allclose(stored["output"], models.compute_logits(config, weights, stored["input"]), atol=2e-5)
    manifest = SANITIZED.run_json("beamrig-dut", "inspect", path)
    assert (manifest["batch"], manifest["batches"], manifest["seeded_weights"]) == (2, 2, False)
    assert manifest["libraries"].startswith("engine ")


def test_run_without_faults_reports_no_sdc(bundle):
    ready, ending = SANITIZED.run_bundle(bundle, "--iterations", 20, "--scrub-every", 0, "--threads", 2)
    assert (ready["type"], ready["simulated"]) == ("ready", False)
    assert (ending["reason"], ending["iterations"], ending["sdcs"]) == ("stopped", 20, 0)


@pytest.mark.parametrize("offset", [0, 9, 60, 700, 100_000, -5000, -1])
def test_run_rejects_bundle_with_one_flipped_bit(tmp_path, bundle, offset):
    content = bytearray(bundle.read_bytes())
    content[offset] ^= 1
    (tmp_path / "bad.bundle").write_bytes(content)
    error = SANITIZED.run_expecting_error("beamrig-dut", "run", "--bundle", tmp_path / "bad.bundle")
    assert "bad.bundle" in error and ("damaged" in error or "not a bundle" in error)


def test_run_rejects_truncated_foreign_and_newer_files(tmp_path, bundle):
    (tmp_path / "cut.bundle").write_bytes(bundle.read_bytes()[:-1000])
    assert "truncated" in SANITIZED.run_expecting_error("beamrig-dut", "run", "--bundle", tmp_path / "cut.bundle")
    safetensors_path = models.save_tensors(tmp_path / "plain", {"x": np.zeros(9, "f4")})
    assert "not a bundle" in SANITIZED.run_expecting_error("beamrig-dut", "run", "--bundle", safetensors_path)
    newer_bundle = copy_with_replacement(bundle, tmp_path / "future.bundle", b'"version":"2"', b'"version":"3"')
    assert "newer beamrig" in SANITIZED.run_expecting_error("beamrig-dut", "run", "--bundle", newer_bundle)


def test_inspect_reports_xxhash_0_7_checksum_as_incompatible_not_corrupt(tmp_path, bundle):
    content = bundle.read_bytes().replace(b'"version":"2"', b'"version":"2","draft_hash":"xxHash 0.7"', 1)
    (tmp_path / "b").write_bytes((int.from_bytes(content[:8], "little") + 26).to_bytes(8, "little") + content[8:])
    assert "that wrote it was built with xxHash 0.7" in SANITIZED.run_expecting_error(
        "beamrig-dut", "inspect", tmp_path / "b"
    )


def test_bundle_of_other_engine_version_is_rejected_and_golden_converts_it(tmp_path, bundle):
    old, new = copy_with_replacement(bundle, tmp_path / "old.bundle", b"engine 2", b"engine 1"), tmp_path / "new.bundle"
    (ending,) = SANITIZED.run_bundle(old)
    assert ending["reason"] == "refused" and f"golden --model {old} --device cpu" in ending["message"]

    converted = SANITIZED.run_json("beamrig-dut", "golden", "--model", old, "--device", "cpu", "--output", new)
    original = SANITIZED.run_json("beamrig-dut", "inspect", bundle)
    assert all(
        converted[key] == original[key] for key in ("weights_hash", "inputs_hash", "batch", "model", "seeded_weights")
    )
    assert SANITIZED.run_bundle(new, "--iterations", 4)[-1]["sdcs"] == 0


def test_golden_rejects_non_finite_activation(tmp_path):
    weights = models.generate_weights(models.build_small_vit_config())
    weights["blocks.1.mlp.fc1.weight"][3] = 3e38
    model = models.write_model(tmp_path / "model", models.build_small_vit_config(), weights)
    error = SANITIZED.run_expecting_error(
        "beamrig-dut", "golden", "--model", model, "--random-inputs", 1, "--device", "cpu", "--output", tmp_path / "b"
    )
    assert "'blocks.1.mlp.fc1' is not finite" in error
    assert not list(tmp_path.glob("b*"))


def test_golden_requires_device_option(tmp_path):
    assert "--device" in SANITIZED.run_expecting_error(
        "beamrig-dut", "golden", *DEMO_MODEL_OPTIONS, "--random-inputs", 1, "--output", tmp_path / "b"
    )


def test_run_starts_at_first_batch_option(tmp_path, bundle):
    stored = models.load_tensors(bundle)["output"]
    wrong_second_batch = copy_with_replacement(bundle, tmp_path / "b.bundle", stored[3, :2].tobytes(), bytes(8))
    assert SANITIZED.run_bundle(wrong_second_batch)[-1]["reason"] == "restart"
    assert SANITIZED.run_bundle(wrong_second_batch, "--first-batch", 1)[-1]["reason"] == "refused"
