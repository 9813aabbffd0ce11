"""Forget and Rewire compared with NumPy. tests/slow/test_gradients.py compares the gradients with autograd."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.support import families, models
from tests.support.programs import CUDA_EMULATED, SANITIZED

CONFIG = {**models.build_small_vit_config(), "label_names": [f"thing {i}, or object {i}" for i in range(11)]}
WEIGHTS = models.generate_weights(CONFIG)
IMAGES = np.random.default_rng(1).normal(size=(40, 3, 16, 16)).astype("f4")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A small ViT with its inputs in "x", its rewiring in "far" and its gradients in "gradients"."""
    model_directory = models.write_model(tmp_path_factory.mktemp("far"), CONFIG)
    models.save_tensors(model_directory / "x", {"input": IMAGES})
    run_far(
        model_directory,
        model_directory / "far",
        "--share",
        0.03,
        "--budget",
        1,
        "--rounds",
        2,
        "--gradients",
        model_directory / "gradients",
    )
    return model_directory


def run_far(model_directory, path, *options):
    return SANITIZED.run_json(
        "beamrig-dut", "far", "--model", model_directory, "--input", model_directory / "x", "--output", path, *options
    )


def build_rewired_products(path, fault=None):
    """Return the matrix product of each rewired layer, computed directly from the paper's definition.

    Copies of a weight replace forgotten weights, and each connection selects its own input. If `fault` is given, the
    copy that it identifies is negated.
    """
    stored = models.load_tensors(path)

    def build_product(name):
        def product(x, matrix):
            matrix, depth = matrix.flatten(), matrix.shape[1]
            source, share = np.arange(matrix.size) % depth, np.ones(matrix.size)
            copy_indices = np.column_stack([stored[f"far.{name}.places"], stored[f"far.{name}.forgotten"]])
            matrix[copy_indices], source[copy_indices], share[copy_indices] = (
                matrix[copy_indices[:, :1]],
                source[copy_indices[:, :1]],
                1 / copy_indices.shape[1],
            )
            if fault and fault["tensor"] == f"far.{name}.copies":
                matrix[copy_indices.flat[fault["index"]]] *= -1
            return (x[..., source] * share * matrix).reshape(*x.shape[:-1], -1, depth).sum(-1)

        return product

    return {name: build_product(name) for name in models.load_metadata(path)["layers"]}


@pytest.mark.parametrize("programs, device", [(SANITIZED, "cpu"), (CUDA_EMULATED, "cuda")])
def test_rewired_output_matches_numpy_with_and_without_flip_in_copy(model_directory, tmp_path, programs, device):
    options = ("--device", device, "--harden", "far", "--far", model_directory / "far")
    actual = models.run_inference(programs, model_directory, tmp_path, *options, images=IMAGES[:1])["output"]
    np.testing.assert_allclose(
        actual,
        models.compute_logits(CONFIG, WEIGHTS, IMAGES[:1], build_rewired_products(model_directory / "far")),
        atol=2e-5,
    )
    assert np.abs(actual - models.compute_logits(CONFIG, WEIGHTS, IMAGES[:1])).max() > 1e-2

    options += ("--in", "weights", "--module", "head", "--bit", 31)
    options += ("--count", 30, "--list", "--output", tmp_path / "logits")
    faults = programs.run_json(
        "beamrig-dut", "inject", "--model", model_directory, "--input", tmp_path / "input.safetensors", *options
    )["faults"]
    copy_faults = [
        pair
        for pair in zip(faults[30:], models.load_tensors(tmp_path / "logits")["far"], strict=True)
        if "copies" in pair[0]["tensor"]
    ]
    assert len(copy_faults) >= 2
    for plain, rewired in zip(faults[:30], faults[30:], strict=True):
        assert "copies" in rewired["tensor"] or (plain["tensor"], plain["index"]) == (
            rewired["tensor"],
            rewired["index"],
        )
    for fault, logits in copy_faults:
        expected = models.compute_logits(
            CONFIG, WEIGHTS, IMAGES[:1], build_rewired_products(model_directory / "far", fault)
        )
        np.testing.assert_allclose(logits, expected[0], atol=2e-5)


def test_far_rewires_most_sensitive_weights_and_forgets_least_active_inputs(model_directory):
    stored, metadata = models.load_tensors(model_directory / "far"), models.load_metadata(model_directory / "far")
    gradients = models.load_tensors(model_directory / "gradients")
    flat_gradients = [gradients[f"{name}.weight"].ravel() for name in metadata["layers"]]
    ranked = np.array([flat_gradients[layer][index] for layer, index in stored["far.plain.ranking"]])
    assert (ranked == stored["far.plain.gradients"]).all()
    assert (np.abs(ranked) == np.sort(np.abs(np.concatenate(flat_gradients)))[::-1][: len(ranked)]).all()
    top_layer, top_index = stored["far.plain.ranking"][0]
    assert top_index in stored[f"far.{metadata['layers'][top_layer]}.places"]
    assert metadata["rewired"] == np.ceil(0.03 * sum(map(len, flat_gradients))) and (
        metadata["rounds"],
        metadata["held_out"],
    ) == (2, 20)

    input_rms_by_layer = {}

    def build_recording_product(name):
        def product(x, matrix):
            input_rms_by_layer[name] = np.sqrt((x.reshape(-1, x.shape[-1]) ** 2).mean(0))
            return x @ matrix.T

        return product

    models.compute_logits(
        CONFIG,
        WEIGHTS,
        IMAGES[gradients["samples"]],
        {name: build_recording_product(name) for name in metadata["layers"]},
    )
    assert input_rms_by_layer
    for name, input_rms in input_rms_by_layer.items():
        rewired_indices, forgotten, dead = (stored[f"far.{name}.{part}"] for part in ("places", "forgotten", "dead"))
        assert set(dead) == set(np.argsort(input_rms)[: len(input_rms) // 4]) >= set(forgotten.ravel() % len(input_rms))
        assert (forgotten // len(input_rms) == rewired_indices[:, None] // len(input_rms)).all()
        assert len({*rewired_indices, *forgotten.ravel()}) == 3 * len(rewired_indices)


def test_accuracy_budget_holds_on_held_out_inputs(model_directory, tmp_path):
    options = ("--share", 0.3, "--dead", 1, "--copies", 6, "--layers", "mlp,head", "--budget")
    unbounded, result = (run_far(model_directory, tmp_path / "far", *options, budget) for budget in (1, 0.05))
    held_out = np.delete(IMAGES, models.load_tensors(model_directory / "gradients")["samples"], 0)
    plain, rewired = (
        models.compute_logits(CONFIG, WEIGHTS, held_out, layers).argmax(1)
        for layers in (None, build_rewired_products(tmp_path / "far"))
    )
    assert result["accuracy"] == pytest.approx(np.mean(plain == rewired)) and result["accuracy"] >= 0.95
    assert unbounded["accuracy"] < 0.95 and result["stopped_early"] and 0 < result["share"] < unbounded["share"]
    assert not any(
        len(values)
        for name, values in models.load_tensors(tmp_path / "far").items()
        if "attn" in name and "places" in name
    )


@pytest.mark.parametrize("names", [["3", "7"], ["Thing 3", "thing 7"], [f"n{i:02}" for i in range(11)]])
def test_labels_are_derived_from_class_directory_names(model_directory, tmp_path, names):
    """The head's bias makes the model predict class 3 for every input."""
    model = models.write_model(
        tmp_path / "model", CONFIG, {**WEIGHTS, "head.bias": 99 * (np.arange(11) == 3).astype("f4")}
    )
    for name in names:
        (tmp_path / "images" / name).mkdir(parents=True)
        for index in range(4):
            Image.new("RGB", (16, 16), (index, 9, 9)).save(tmp_path / "images" / name / f"{index}.png")
    command = ("beamrig-dut", "far", "--model", model, "--share", 0, "--output", tmp_path / "far", tmp_path / "images")
    result = SANITIZED.run_json(*command, "--gradients", tmp_path / "gradients")
    held_out = np.delete(np.arange(4 * len(names)), models.load_tensors(tmp_path / "gradients")["samples"])
    assert result["labelled"] and result["plain_accuracy"] == pytest.approx(
        np.mean(held_out // 4 == (0 if len(names) == 2 else 3))
    )
    (tmp_path / "images" / names[0]).rename(tmp_path / "images/cats")
    if len(names) == 2:
        assert "'cats' does not match exactly one class" in SANITIZED.run_expecting_error(*command)
    assert SANITIZED.run_json(*command, "--own-labels")["plain_accuracy"] == 1


@pytest.mark.parametrize(
    "programs, options",
    [(SANITIZED, ("--device", "cpu")), (CUDA_EMULATED, ("--device", "cuda", "--precision", "fp16"))],
)
def test_bundle_preserves_rewiring_and_guard_through_conversion(model_directory, tmp_path, programs, options):
    golden_command = ("beamrig-dut", "golden", *options, "--output")
    hardening = ("--harden", "maximals+far", "--far", model_directory / "far", "--guard", 2500)
    original = programs.run_json(
        *golden_command, tmp_path / "a", "--model", model_directory, "--random-inputs", 1, *hardening
    )
    converted = programs.run_json(*golden_command, tmp_path / "b", "--model", tmp_path / "a")
    assert original["hardening"] == "maximals+far+guard" and converted["hardening_hash"] == original["hardening_hash"]
    assert (
        models.load_tensors(tmp_path / "a")["output"].tobytes()
        == models.load_tensors(tmp_path / "b")["output"].tobytes()
    )
    ready, ending = programs.run_bundle(tmp_path / "b", "--iterations", 2)
    assert ready["setup"]["guarded"] == 2500 and ending["reason"] == "stopped"
    assert "has forgotten some weights" in programs.run_expecting_error(
        *golden_command, tmp_path / "c", "--model", tmp_path / "a", "--harden", "none"
    )


def test_rewired_weight_rounded_to_negative_zero_is_not_reported_as_flip(tmp_path):
    model = models.write_model(tmp_path, CONFIG, {**WEIGHTS, "head.weight": np.full((11, 24), -1e-9, "f4")})
    models.save_tensors(model / "x", {"input": IMAGES[:2]})
    run_far(model, model / "far", "--layers", "head", "--share", 0.05)
    options = ("--harden", "far", "--far", model / "far")
    options += ("--device", "cuda", "--precision", "fp16", "--random-inputs", 1)
    CUDA_EMULATED.check_output("beamrig-dut", "golden", "--model", model, *options, "--output", model / "b")
    assert [report["type"] for report in CUDA_EMULATED.run_bundle(model / "b", "--iterations", 1)] == [
        "ready",
        "ending",
    ]


def test_mismatched_corrupt_or_unsupported_rewiring_is_rejected(model_directory, tmp_path):
    command = ("beamrig-dut", "bench", "--model", model_directory, "--duration", 0, "--harden", "far", "--far")
    assert "different weights" in SANITIZED.run_expecting_error(*command, model_directory / "far", "--random-weights")
    run_far(model_directory, tmp_path / "ranked", "--share", 0)
    assert "rewires none" in SANITIZED.run_expecting_error(*command, tmp_path / "ranked")
    assert "not a rewiring" in SANITIZED.run_expecting_error(*command, model_directory / "x")
    content, rng = (model_directory / "far").read_bytes(), np.random.default_rng(5)
    data_offset = 8 + int.from_bytes(content[:8], "little")
    indices_offset = data_offset + json.loads(content[8:data_offset])["far.head.places"]["data_offsets"][0]
    for offset in [indices_offset + 1, *rng.integers(8, len(content), 12)]:
        (tmp_path / "far").write_bytes(content[:offset] + b"7" + content[offset + 1 :])
        assert str(tmp_path / "far") in SANITIZED.run_expecting_error(*command, tmp_path / "far")
    model = families.write_family_config(tmp_path / "eva", "eva")
    assert "supports only plain ViTs" in SANITIZED.run_expecting_error(
        "beamrig-dut", "far", *model, "--random-inputs", 2, "--output", tmp_path / "f"
    )


def test_stress_counts_flips_at_each_attacker_level(model_directory):
    options = ("--model", model_directory, "--input", model_directory / "x", "--far", model_directory / "far")
    options += ("--samples", 8, "--seeds", 2, "--drop", 0.4)
    rows = {(row["bits"], row["level"]): row for row in SANITIZED.run_json("beamrig-dut", "stress", *options)["rows"]}
    assert len(rows) == 12 and rows["any", "oracle"]["plain"] == rows["any", "oracle"]["rewired"] == [1, 1]
    for bits in ("in-range", "no-exponent"):
        assert rows[bits, "expert"]["plain_mean"] < rows[bits, "random"]["plain_mean"] / 20
        assert sum(rows[bits, "basic"]["rewired_layers"].values()) == sum(rows[bits, "basic"]["rewired"])
    output = SANITIZED.check_output(
        "beamrig-dut", "stress", *options, "--bits", "no-exponent", "--levels", "random", "--most-random", 3
    )
    assert "over 3 in 2 of 2" in output
