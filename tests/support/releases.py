"""The programs of earlier releases, and comparisons of their results with those of the current programs.

tests/install/releases builds each release in $BEAMRIG_RELEASES/VERSION, and runs the tests that use this module.
"""

import contextlib
import math
import os
import re
import sqlite3
from pathlib import Path

import pytest

from tests.support.programs import RELEASE, Programs, get_boottime_ns

VERSIONS = ("0.1.0", "0.2.0", "0.3.0")
# The release whose results the current programs must reproduce. It reads the files of every earlier release.
REFERENCE_VERSION = VERSIONS[-1]
CURRENT = RELEASE
# A loaded machine must not cause a hang or a lost connection in tests that expect neither.
LONG_TIMEOUTS = {"hang": "20s", "silence": "20s"}

# JSON keys whose values are sentences for people. Their wording may change, but not their numbers.
PROSE_KEYS = frozenset({"conditions", "decisions", "detail", "message", "note", "notes", "text", "verdict"})
# JSON keys that record when, how fast or by which version a file was created.
PROVENANCE_KEYS = frozenset({"made_at", "made_by", "iteration_ms"})
# JSON keys whose values have different keys depending on which events occurred.
EVENT_DEPENDENT_KEYS = frozenset({"details", "left_out", "setup", "telemetry"})


def get_release_directory(version):
    """Return the source directory of a release, which contains its build/."""
    if not os.environ.get("BEAMRIG_RELEASES"):
        pytest.skip("BEAMRIG_RELEASES is not set; run ./dev check releases")
    return Path(os.environ["BEAMRIG_RELEASES"]) / version


def get_programs(version):
    """Return the programs of the release `version`, or the current ones if `version` is "current"."""
    return CURRENT if version == "current" else Programs(get_release_directory(version) / "build/bin")


def write_weight_faults(path, bits=(30,)):
    """Schedule a weight flip every 100 ms for 30 s, cycling through `bits`. A workload reads `path` as it starts."""
    start_ns = get_boottime_ns()
    lines = (f"{start_ns + i * 10**8} weight {i * 0.37 % 1:.4f} {bits[i % len(bits)]}\n" for i in range(300))
    path.write_text("".join(lines))


def start_bundle_campaign(campaign, agent_programs, timeouts, **workload_settings):
    """Start a daemon, and an agent whose workload injects the faults in the file "faults". Return the agent."""
    bundle = agent_programs.create_demo_bundle(campaign.directory / "demo.bundle")
    campaign.write_config(bundle, workload=workload_settings, simulated=True, timeouts=timeouts)
    campaign.write_beam_log()
    campaign.start_daemon()
    (campaign.directory / "faults").touch()
    return campaign.start_agent("a", "--strikes", campaign.directory / "faults", programs=agent_programs)


def list_numbers(text):
    """Return the numbers in `text`, sorted. They are the part of a sentence that rewording must preserve."""
    return sorted(re.findall(r"\d+(?:\.\d+)?", text))


def find_differences(old, new, ignored_keys=(), prose_keys=PROSE_KEYS, allow_new_keys=False, path=""):
    """Return a description of each difference between the JSON values `old` and `new`.

    Objects must have the same keys in the same order, unless `allow_new_keys` permits additions. The values of
    `ignored_keys` are not compared. Strings under one of `prose_keys` need only contain the same numbers.
    """
    options = (ignored_keys, prose_keys, allow_new_keys)
    if isinstance(old, dict) and isinstance(new, dict):
        have_same_keys = old.keys() <= new.keys() if allow_new_keys else list(old) == list(new)
        differences = [] if have_same_keys else [f"{path}: keys {list(old)} became {list(new)}"]
        for key in old:
            if key in new and key not in ignored_keys:
                differences += find_differences(old[key], new[key], *options, f"{path}.{key}")
        return differences
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            difference
            for index, (old_item, new_item) in enumerate(zip(old, new, strict=True))
            for difference in find_differences(old_item, new_item, *options, f"{path}[{index}]")
        ]
    if type(old) is not type(new):
        is_equal = False
    elif isinstance(old, float):
        is_equal = math.isclose(old, new, rel_tol=1e-9)
    else:
        last_key = path.rpartition(".")[2].partition("[")[0]
        is_equal = old == new or (
            isinstance(old, str) and last_key in prose_keys and list_numbers(old) == list_numbers(new)
        )
    return [] if is_equal else [f"{path}: {old!r:.300} became {new!r:.300}"]


def find_structure_differences(old, new, path=""):
    """Return a description of each difference in keys or types, for results whose values depend on timing.

    null is compatible with every type, and an array is represented by its first item.
    """
    if old is None or new is None:
        return []
    if type(old) is not type(new):
        return [f"{path}: {old!r:.300} became {new!r:.300}"]
    if isinstance(old, list):
        return find_structure_differences(old[0], new[0], f"{path}[0]") if old and new else []
    if not isinstance(old, dict):
        return []
    differences = [] if list(old) == list(new) else [f"{path}: keys {list(old)} became {list(new)}"]
    for key in sorted((old.keys() & new.keys()) - EVENT_DEPENDENT_KEYS):
        differences += find_structure_differences(old[key], new[key], f"{path}.{key}")
    return differences


def assert_no_differences(differences):
    assert not differences, f"{len(differences)} differences:\n" + "\n".join(differences[:30])


def read_tables(database, kind="table"):
    """Return the rows of each table in `database` as dictionaries, indexed by table name. `kind` may be "view"."""
    with contextlib.closing(sqlite3.connect(database)) as db:
        db.row_factory = sqlite3.Row
        names = [row["name"] for row in db.execute("SELECT name FROM sqlite_master WHERE type = ? ORDER BY 1", [kind])]
        return {name: [dict(row) for row in db.execute(f"SELECT * FROM {name}")] for name in names}


def read_files(directory):
    """Return the content of each file below `directory`, indexed by relative path."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}
