"""Compiles libbeamrig into the package, so that a board needs nothing else installed."""

from __future__ import annotations

import os
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from wheel.bdist_wheel import bdist_wheel

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ["dut/client/beamrig.c", "dut/client/iteration_timer.c", "common/base/clock.c"]

# setuptools would otherwise use the compiler that built Python, which may be too old for C23.
os.environ.setdefault("CC", "cc")


class BuildLibrary(build_ext):
    """The library is loaded with ctypes, so its name has no Python version in it."""

    def get_ext_filename(self, fullname: str) -> str:
        return fullname.replace(".", "/") + ".so"


class BuildWheel(bdist_wheel):
    """One wheel for each platform serves every version of Python 3."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=(ROOT / "CMakeLists.txt").read_text().split("project(beamrig VERSION ")[1].split()[0],
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": BuildWheel},
    ext_modules=[
        Extension(
            "beamrig.libbeamrig",
            [str(ROOT / source) for source in SOURCES],
            include_dirs=[str(ROOT)],
            define_macros=[("_GNU_SOURCE", None)],
            extra_compile_args=["-std=gnu23", "-fvisibility=hidden"],
        )
    ],
)
