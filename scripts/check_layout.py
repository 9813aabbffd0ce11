"""Checks the source layout: the allowed include directions, the absence of include cycles, and the location of SQL."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Each directory may include its own headers, those of the listed directories, and all that those may include.
# Every directory outside common/ may also include all of common/.
DIRECT_DEPENDENCIES: dict[str, list[str]] = {
    "common/base": [],
    "common/cli": ["common/base"],
    "common/format": ["common/base"],
    "common/statistics": ["common/base"],
    "common/process": ["common/base"],
    "common/net": ["common/process"],
    "common/protocol": ["common/base"],
    "common/external": ["common/protocol"],
    "dut/client": [],
    "dut/agent": ["dut/client"],
    "dut/engine": [],
    "dut/engine/cpu": ["dut/engine"],
    "dut/engine/cuda": ["dut/engine"],
    "dut/models": ["dut/engine"],
    "dut/images": ["dut/engine"],
    "dut/harden": ["dut/engine/cpu", "dut/models", "dut/images"],
    "dut/workload": ["dut/harden", "dut/client"],
    "dut/inject": ["dut/workload"],
    "dut/far": ["dut/workload"],
    "dut/commands": ["dut/agent", "dut/inject", "dut/far"],
    "host/statistics": [],
    "host/yaml": [],
    "host/beam": ["host/statistics", "host/yaml"],
    "host/store": ["host/beam"],
    "host/accounting": ["host/store"],
    "host/analysis": ["host/accounting"],
    "host/import": ["host/accounting"],
    "host/power": ["host/accounting"],
    "host/report": ["host/analysis", "host/import", "host/power"],
    "host/push": ["host/report"],
    "host/control": ["host/report"],
    "host/config": ["host/push", "host/control"],
    "host/demo": ["host/config"],
    "host/commands": ["host/demo"],
    "daemon/supervision": ["host/config"],
    "daemon/storage": ["daemon/supervision"],
    "daemon/boards": ["daemon/storage"],
    "daemon/control": ["daemon/boards"],
    "daemon/monitor": ["daemon/storage"],
    "daemon/push": ["daemon/monitor"],
    "daemon/web": ["daemon/monitor"],
    "daemon": ["daemon/control", "daemon/push", "daemon/web"],
}
TOP_LEVEL_DIRECTORIES = ("common", "daemon", "dut", "host")
SOURCE_SUFFIXES = {".c", ".h", ".cu", ".cuh"}
SQL_DIRECTORY = "host/store"
INCLUDE_PATTERN = re.compile(r'^\s*#\s*include "([^"]+)"', re.MULTILINE)
SQL_PATTERN = re.compile(r'\bsqlite3_\w+\(|"(SELECT|INSERT|UPDATE|DELETE FROM|PRAGMA|CREATE|WITH|VACUUM) ')


def is_include_allowed(directory: str, included_directory: str) -> bool:
    if directory == included_directory:
        return True
    if included_directory.startswith("common/") and not directory.startswith("common/"):
        return True
    return any(is_include_allowed(dependency, included_directory) for dependency in DIRECT_DEPENDENCIES[directory])


def read_sources(root: Path) -> dict[PurePosixPath, str]:
    """Returns the text of each source file, by its path relative to `root`."""
    paths = sorted(path for name in TOP_LEVEL_DIRECTORIES for path in (root / name).rglob("*"))
    return {PurePosixPath(path.relative_to(root)): path.read_text() for path in paths if path.suffix in SOURCE_SUFFIXES}


def find_file_errors(path: PurePosixPath, text: str) -> Iterator[str]:
    directory = str(path.parent)
    if directory not in DIRECT_DEPENDENCIES:
        yield f"{path}: unknown directory {directory}; add it to DIRECT_DEPENDENCIES in scripts/check_layout.py"
        return
    for header in INCLUDE_PATTERN.findall(text):
        if not is_include_allowed(directory, str(PurePosixPath(header).parent)):
            yield f"{path}: {directory} must not include {header}"
    if directory != SQL_DIRECTORY and (match := SQL_PATTERN.search(text)):
        yield f"{path}: SQL belongs in {SQL_DIRECTORY}, but this file has {match[0]}"


def find_cycle(sources: dict[PurePosixPath, str]) -> list[str]:
    """Returns one include cycle between modules, or an empty list. A module is the files that differ only in suffix."""
    includes: dict[str, set[str]] = {}
    for path, text in sources.items():
        module = str(path.with_suffix(""))
        included_modules = {str(PurePosixPath(header).with_suffix("")) for header in INCLUDE_PATTERN.findall(text)}
        includes.setdefault(module, set()).update(included_modules - {module})
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    sources = read_sources(root)
    errors = [error for path, text in sources.items() for error in find_file_errors(path, text)]
    if cycle := find_cycle(sources):
        errors.append(f"include cycle: {' -> '.join(cycle)}")
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
