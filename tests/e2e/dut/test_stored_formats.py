"""Bundles, profiles and rewirings of earlier releases open without loss."""

import numpy as np
import pytest

from tests.support import models
from tests.support.programs import ROOT, SANITIZED

FORMATS_DIRECTORY = ROOT / "tests/formats"
PRESERVED_FIELDS = (
    "weights_hash",
    "inputs_hash",
    "precision",
    "hardening",
    "hardening_hash",
    "kernel",
    "guarded",
    "batches",
)


def convert_bundle(old, new, *options):
    return SANITIZED.run_json("beamrig-dut", "golden", "--model", old, "--device", "cpu", "--output", new, *options)


@pytest.mark.parametrize("name", ["bundle-1", "bundle-2-hardened", "bundle-2-kernel"])
def test_old_bundle_is_converted_by_command_in_its_error_message(tmp_path, name):
    old, new = FORMATS_DIRECTORY / f"{name}.safetensors", tmp_path / "new"
    assert f"golden --model {old} --device cpu" in SANITIZED.run_bundle(old)[-1]["message"]
    stored, converted = SANITIZED.run_json("beamrig-dut", "inspect", old), convert_bundle(old, new)
    assert "weights_hash" in stored
    assert all(converted[key] == stored[key] for key in PRESERVED_FIELDS if key in stored)
    before, after = models.load_tensors(old), models.load_tensors(new)
    assert before.keys() == after.keys()
    for key in before.keys() - {"checksum"}:
        np.testing.assert_allclose(after[key], before[key], rtol=0, atol=1e-5 * (key == "output"))
    ending = SANITIZED.run_bundle(new, "--iterations", 4)[-1]
    assert (ending["reason"], ending["sdcs"]) == ("stopped", 0)


def test_old_profile_gives_same_bounds_as_new_profile(tmp_path):
    for name, options in (("old", ("--profile", FORMATS_DIRECTORY / "profile-1.json")), ("new", ())):
        convert_bundle(
            FORMATS_DIRECTORY / "bundle-1.safetensors", tmp_path / name, "--harden", "maximals-tight", *options
        )
    old, new = (models.load_metadata(tmp_path / name)["bounds"] for name in ("old", "new"))
    assert len(old) == 14 and old == {site: pytest.approx(bounds, rel=1e-4) for site, bounds in new.items()}


def test_old_rewiring_gives_same_output_as_in_its_release(tmp_path):
    options = ("--harden", "far", "--far", FORMATS_DIRECTORY / "rewiring-1.safetensors")
    convert_bundle(FORMATS_DIRECTORY / "bundle-1.safetensors", tmp_path / "new", *options)
    old = models.load_tensors(FORMATS_DIRECTORY / "bundle-2-hardened.safetensors")
    np.testing.assert_allclose(models.load_tensors(tmp_path / "new")["output"], old["output"], atol=1e-5)
