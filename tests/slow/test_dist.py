"""dist/ on an old C library, its Python wheel, and its header in old language standards."""

import os
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.programs import DEMO_MODEL_OPTIONS, ROOT

DIST = ROOT / "dist"
CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "beamrig"
GLIBC_DIRECTORY = CACHE_DIRECTORY / f"dist/sysroot-{platform.machine()}/lib/{platform.machine()}-linux-gnu"


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_on_old_glibc(*command):
    return run_command(GLIBC_DIRECTORY / "ld-2.31.so", "--library-path", GLIBC_DIRECTORY, *command)


def test_cpu_bundle_runs_on_glibc_2_31(tmp_path):
    program, bundle = DIST / "bin/beamrig-dut", tmp_path / "cpu.bundle"
    assert f"libc.so.6 => {GLIBC_DIRECTORY}/" in run_on_old_glibc("--list", program)
    run_on_old_glibc(
        program, "golden", *DEMO_MODEL_OPTIONS, "--random-inputs", 2, "--device", "cpu", "--output", bundle
    )
    assert '"sdcs": 0,' in run_on_old_glibc(program, "run", "--bundle", bundle, "--iterations", 10)


def test_no_binary_requires_a_newer_glibc():
    binaries = [*(DIST / "bin").iterdir(), *(DIST / "lib").rglob("*.so*")]
    versions = {
        tuple(map(int, word.removeprefix("GLIBC_").split(".")))
        for word in run_command("readelf", "--version-info", "--wide", *binaries).split()
        if word.startswith("GLIBC_2")
    }
    assert versions and max(versions) <= (2, 31)


def test_wheel_reports_an_iteration(tmp_path):
    (wheel,) = (DIST / "share/python").glob(f"beamrig-*-py3-none-manylinux2014_{platform.machine()}.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    script = "import beamrig\nrun = beamrig.Run()\nwith run.iteration(): pass"
    assert "@beamrig end" in run_command(sys.executable, "-c", script, cwd=tmp_path)


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_header_compiles_in_old_standards(language, standard, tmp_path):
    source = '#include <beamrig.h>\nint main(void) { beamrig_close(beamrig_open("a=1")); return 0; }\n'
    options = (f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{DIST}/include", f"-L{DIST}/lib")
    run_command("gcc", *options, "-x", language, "-", "-lbeamrig", "-o", tmp_path / "program", input=source)
    assert "@beamrig setup" in run_command(tmp_path / "program", env={"LD_LIBRARY_PATH": str(DIST / "lib")})
