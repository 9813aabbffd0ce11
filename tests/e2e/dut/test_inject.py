"""`beamrig-dut inject`: simulated faults, their outcomes and their summary statistics."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from scipy import stats

from tests.support import models
from tests.support.programs import CUDA_EMULATED, DEMO_MODEL_OPTIONS, SANITIZED

CONFIG = models.build_small_vit_config()


@pytest.fixture(scope="module")
def inject_case(tmp_path_factory):
    """The inject command for a small ViT, and the images that it uses as inputs."""
    directory = models.write_model(tmp_path_factory.mktemp("inject"), CONFIG)
    images = np.random.default_rng(1).normal(size=(3, 3, 16, 16)).astype("f4")
    return (
        "beamrig-dut",
        "inject",
        "--model",
        directory,
        "--input",
        models.save_tensors(directory / "x", {"input": images}),
    ), images


def test_weight_fault_output_matches_full_numpy_inference(inject_case, tmp_path):
    command, images = inject_case
    options = ("--in", "weights", "--harden", "none", "--count", 150, "--bit", "16-25", "--fault", "bit,bits,row")
    faults = SANITIZED.run_json(*command, *options, "--list", "--output", tmp_path / "logits")["faults"]
    golden_classes = models.compute_logits(CONFIG, models.generate_weights(CONFIG), images).argmax(1)
    for fault, actual in zip(faults, models.load_tensors(tmp_path / "logits")["none"], strict=True):
        weights = models.generate_weights(CONFIG)
        weights[fault["tensor"]].reshape(-1).view("u4")[fault["index"] :][: fault["count"]] ^= fault["bits"]
        expected = models.compute_logits(CONFIG, weights, images[fault["input"]][None])[0]
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())
        assert (fault["outcome"] == "critical") == (expected.argmax() != golden_classes[fault["input"]])
    assert len({fault["tensor"] for fault in faults}) > 10 and any(fault["outcome"] == "critical" for fault in faults)


def test_summary_rows_match_fault_list_and_scipy_intervals(inject_case, tmp_path):
    options = ("--in", "activations,memory,weights", "--count", 300)
    options += ("--by", "in,fault,layer,module,bit", "--confidence", 0.9)
    result = SANITIZED.run_json(*inject_case[0], *options, "--list", "--figure", tmp_path / "f.svg")
    plain, _, tight = (result["faults"][start : start + 300] for start in (0, 300, 600))
    assert [(fault["tensor"], fault["index"], fault.get("bits")) for fault in plain] == [
        (fault["tensor"], fault["index"], fault.get("bits")) for fault in tight
    ]
    for row in result["rows"]:
        assert row["masked"] + row["tolerable"] + row["critical"] == row["injections"]
        for outcome in ("masked", "tolerable", "critical"):
            limits = stats.binomtest(row[outcome], row["injections"]).proportion_ci(0.9)
            assert (row[f"{outcome}_low"], row[f"{outcome}_high"]) == pytest.approx(limits, abs=1e-9)
    for key in ("in", "fault", "layer", "module"):
        assert sum(row["injections"] for row in result["rows"] if row["by"] == key) == 900
    is_removed = [
        after["outcome"] != "critical"
        for before, after in zip(plain, tight, strict=True)
        if before["outcome"] == "critical"
    ]
    assert result["rows"][2]["removed_share"] == pytest.approx(np.mean(is_removed)) and np.mean(is_removed) > 0.8
    assert all(
        row["critical"] == result["rows"][0]["critical"] - row["removed"] + row["added"] for row in result["rows"][1:3]
    )
    assert "SIMULATED" in "".join(ET.parse(tmp_path / "f.svg").getroot().itertext())


def test_output_depends_only_on_seed_and_reports_no_fit(inject_case):
    outputs = [
        SANITIZED.check_output(*inject_case[0], "--count", 40, "--seed", seed, "--threads", threads)
        for seed, threads in ((1, 1), (1, 2), (2, 1))
    ]
    assert outputs[0] == outputs[1] != outputs[2] and "FIT" not in outputs[0] and "not failure rates" in outputs[0]


@pytest.mark.parametrize(
    "programs, options", [(SANITIZED, ()), (CUDA_EMULATED, ("--device", "cuda", "--precision", "fp16"))]
)
def test_fault_in_unused_token_of_last_block_is_masked(inject_case, programs, options):
    """The head reads only the class token, so splitting an operation to inject elsewhere must change no output bit."""
    fault_options = ("--layer", 1, "--module", "mlp", "--fault", "large", "--count", 12, "--harden", "none", "--list")
    faults = programs.run_json(*inject_case[0], *fault_options, *options)["faults"]
    other_token_outcomes = [
        fault["outcome"] for fault in faults if fault["index"] >= (48 if fault["tensor"].endswith("fc1") else 24)
    ]
    assert len(other_token_outcomes) > 6 and set(other_token_outcomes) == {"masked"}


@pytest.mark.parametrize(
    "options, message",
    [
        (("--layer", 9), "no activations match --layer and --module"),
        (("--bit", "3-32"), "--bit must be from 0 to 31"),
        (("--fault", "nan", "--bit", 3), "--bit applies only to the faults"),
        (("--fault", "bit,word"), "not 'word'"),
        (("--harden", "maximals-tight", "--bounds=-9,9"), "no hardening in --harden 'maximals-tight' uses --bounds"),
        (("--harden", "maximals", "--bounds=-1,1"), "too tight"),
        (("--figure", "/nowhere/f.svg"), "/nowhere/f.svg"),
    ],
)
def test_invalid_inject_options_are_rejected(options, message):
    assert message in SANITIZED.run_expecting_error(
        "beamrig-dut", "inject", *DEMO_MODEL_OPTIONS, "--random-inputs", 1, "--count", 2, *options
    )
