"""Fixtures that run the programs of earlier releases. Tests must not modify the files that they return."""

import functools
import subprocess

import pytest

from tests.support.programs import ROOT
from tests.support.releases import REFERENCE_VERSION, get_programs


@pytest.fixture(scope="session")
def reference():
    """The programs of the latest release."""
    return get_programs(REFERENCE_VERSION)


@pytest.fixture(scope="session")
def nvml_directory(tmp_path_factory):
    """A directory for LD_LIBRARY_PATH with the mock NVML library. Released programs cannot load the sanitized one."""
    directory = tmp_path_factory.mktemp("nvml")
    source = ROOT / "tests/cuda_emulator/nvml.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", directory / "libnvidia-ml.so.1", source], check=True)
    return directory


@pytest.fixture(scope="session")
def get_demo_directory(tmp_path_factory, nvml_directory):
    """A function that returns the directory of a finished `beamrig demo` of the given release."""

    @functools.cache
    def run_demo(version):
        directory = tmp_path_factory.mktemp(f"demo-{version}")
        options = () if version == "0.1.0" else ("--harden", "maximals", "--kernel", "mlp")
        programs = get_programs(version).with_env(LD_LIBRARY_PATH=nvml_directory)
        programs.check_output("beamrig", "demo", "--dir", directory, "--duration", "15s", *options)
        return directory

    return run_demo
