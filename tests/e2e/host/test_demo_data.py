"""Analysis of the data that real workloads and a real daemon recorded in a demo."""

import contextlib
import json
import shutil
import sqlite3

import numpy as np
import pytest

from tests.support.programs import RELEASE, SANITIZED


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    RELEASE.check_output("beamrig", "demo", "--dir", directory, "--duration", "3s")
    return directory


def run_command(db, *command):
    return SANITIZED.run_json("beamrig", *command, "--db", db)


def test_counts_imported_later_give_same_results_as_counts_followed_live(demo_directory, tmp_path):
    copy_path = shutil.copy(demo_directory / "campaign.db", tmp_path / "late.db")
    with contextlib.closing(sqlite3.connect(copy_path)) as db, db:
        db.execute("DELETE FROM readings")
    assert {row["fit"] for row in run_command(copy_path, "fit")["rows"]} == {None}
    run_command(copy_path, "import", "counts", "--timezone", "UTC", demo_directory / "counts")
    assert all(
        run_command(copy_path, command) == run_command(demo_directory / "campaign.db", command)
        for command in ("events", "fit")
    )
    assert run_command(copy_path, "fit")["rows"][0]["fit"] > 0


def test_exported_sdc_outputs_load_in_numpy(demo_directory, tmp_path):
    summary = run_command(demo_directory / "campaign.db", "events", "--class", "sdc", "--export", tmp_path)
    events = json.loads((tmp_path / "events.json").read_text())["events"]
    assert summary["outputs"] == len(events) > 3
    for event in events:
        output, details = np.load(tmp_path / event["file"]), event["details"]
        assert (
            output.shape == (event["setup"]["batch"], event["output_values"])
            and np.isnan(output).sum() == details["nans"]
        )
        assert details["inputs"][0]["class_after"] in (None, output[0].argmax())
    event_text = SANITIZED.check_output(
        "beamrig", "events", "--db", demo_directory / "campaign.db", "--id", events[0]["id"]
    )
    assert all(word in event_text for word in ("SIMULATED", "wrong_values", "class_before", "weights_hash"))
