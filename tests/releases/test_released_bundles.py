"""Bundles, profiles and rewirings that the released programs wrote open without loss."""

import functools
import json

import numpy as np
import pytest

from tests.support import models
from tests.support.releases import (
    CURRENT,
    PROVENANCE_KEYS,
    REFERENCE_VERSION,
    VERSIONS,
    assert_no_differences,
    find_differences,
    get_programs,
)

INPUT_OPTIONS = "--random-inputs 4 --batch 2 --threads 1"
GOLDEN_OPTIONS = {
    "plain": "--model model",
    "seeded": "--model vit_demo_patch8_32 --random-weights --seed 3",
    "maximals": "--model model --harden maximals --profile model.json",
    "tight": "--model model --harden maximals-tight --profile model.json",
    "rewired": "--model model --harden maximals+far --profile model.json --far model.far --guard 16",
    "mlp": "--model model --kernel mlp --block 1",
    "attention": "--model model --kernel attention",
    "block": "--model model --kernel block",
    "layernorm": "--model model --kernel layernorm",
    "gemm": "--kernel gemm --size 24x40x56",
}
# 0.1.0 has neither hardenings nor kernels.
BUNDLES = [("0.1.0", "plain"), ("0.1.0", "seeded")] + [
    (version, name) for version in VERSIONS[1:] for name in GOLDEN_OPTIONS
]


def run_dut(programs, directory, arguments):
    return programs.run_json("beamrig-dut", *arguments.split(), cwd=directory)


def create_bundle(programs, directory, name, output):
    return run_dut(programs, directory, f"golden {GOLDEN_OPTIONS[name]} {INPUT_OPTIONS} --device cpu --output {output}")


def assert_runs_without_sdcs(bundle):
    """Run `bundle` with the current programs, and return the setup that they report."""
    reports = CURRENT.run_bundle(bundle, "--iterations", 4, "--threads", 1)
    assert (reports[-1]["reason"], reports[-1]["iterations"], reports[-1]["sdcs"]) == ("stopped", 4, 0)
    return next(report["setup"] for report in reports if "setup" in report)


@pytest.fixture(scope="module")
def get_model_directory(tmp_path_factory):
    """A function that returns a directory with a small ViT, and the given version's profile and rewiring of it."""

    @functools.cache
    def create_files(version):
        programs, directory = get_programs(version), tmp_path_factory.mktemp(f"model-{version}")
        models.write_model(directory / "model", models.build_small_vit_config())
        if version != "0.1.0":
            inputs = "--model model --random-inputs 64 --threads 1"
            run_dut(programs, directory, f"profile {inputs} --output model.json")
            run_dut(programs, directory, f"far {inputs} --share 0.02 --budget 1 --output model.far")
        return directory

    return create_files


@pytest.mark.parametrize(("version", "name"), BUNDLES)
def test_bundle_is_described_and_converted_without_loss(get_model_directory, reference, tmp_path, version, name):
    old, new, expected = tmp_path / "old.bundle", tmp_path / "new.bundle", tmp_path / "expected.bundle"
    create_bundle(get_programs(version), get_model_directory(version), name, old)
    old_description = run_dut(get_programs(version), tmp_path, f"inspect {old}")
    new_description = run_dut(CURRENT, tmp_path, f"inspect {old}")
    assert_no_differences(find_differences(old_description, new_description, allow_new_keys=True))
    if version != REFERENCE_VERSION:
        assert f"golden --model {old} --device cpu" in CURRENT.run_bundle(old)[-1]["message"]

    for programs, output in ((CURRENT, new), (reference, expected)):
        run_dut(programs, tmp_path, f"golden --model {old} --device cpu --threads 1 --output {output}")
    assert_no_differences(find_differences(models.load_metadata(expected), models.load_metadata(new), PROVENANCE_KEYS))
    old_tensors, new_tensors, expected_tensors = map(models.load_tensors, (old, new, expected))
    assert old_tensors.keys() == new_tensors.keys()
    for key in old_tensors.keys() - {"checksum", "output"}:
        assert new_tensors[key].tobytes() == old_tensors[key].tobytes(), key
    assert new_tensors["output"].tobytes() == expected_tensors["output"].tobytes()
    np.testing.assert_allclose(new_tensors["output"], old_tensors["output"], rtol=1e-4, atol=1e-4)
    assert_runs_without_sdcs(new)


@pytest.mark.parametrize(
    "options",
    [
        *GOLDEN_OPTIONS.values(),
        "--model eva02_tiny_patch14_224 --random-weights",
        "--model swinv2_tiny_window8_256 --random-weights",
        "--model maxvit_tiny_tf_224 --random-weights",
    ],
)
def test_bundle_of_latest_release_runs_unconverted_as_same_setup(get_model_directory, reference, tmp_path, options):
    bundle = tmp_path / "old.bundle"
    arguments = f"golden {options} --random-inputs 2 --threads 1 --device cpu --output {bundle}"
    run_dut(reference, get_model_directory(REFERENCE_VERSION), arguments)
    old_setup = next(report["setup"] for report in reference.run_bundle(bundle, "--iterations", 1) if "setup" in report)
    assert_no_differences(find_differences(old_setup, assert_runs_without_sdcs(bundle)))


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("name", ["maximals", "tight", "rewired"])
def test_profile_and_rewiring_give_same_hardening(get_model_directory, tmp_path, version, name):
    old, new = tmp_path / "old.bundle", tmp_path / "new.bundle"
    create_bundle(get_programs(version), get_model_directory(version), name, old)
    create_bundle(CURRENT, get_model_directory(version), name, new)
    old_manifest, new_manifest = models.load_metadata(old), models.load_metadata(new)
    assert old_manifest["hardening_hash"] and old_manifest["bounds"]
    ignored_keys = PROVENANCE_KEYS | {"libraries"}
    assert_no_differences(find_differences(old_manifest, new_manifest, ignored_keys, allow_new_keys=True))
    assert_runs_without_sdcs(new)


def test_new_profile_and_rewiring_equal_those_of_latest_release(get_model_directory):
    contents = [
        {
            "profile": json.loads((directory / "model.json").read_text()),
            "about": models.load_metadata(directory / "model.far"),
            **{key: values.tobytes() for key, values in models.load_tensors(directory / "model.far").items()},
        }
        for directory in map(get_model_directory, (REFERENCE_VERSION, "current"))
    ]
    assert_no_differences(find_differences(*contents, PROVENANCE_KEYS | {"checksum"}))
