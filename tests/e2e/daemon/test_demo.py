"""`beamrig demo`: its events, its fluence and its process cleanup."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess

import numpy as np
import pytest

from tests.support import models
from tests.support.campaign import format_constant_beam_log
from tests.support.demo_assertions import assert_faults_recorded_once
from tests.support.programs import SANITIZED, find_processes_by_argument, wait_until_equal


def test_each_injected_fault_is_one_event_whose_details_match_numpy(tmp_path):
    result = SANITIZED.run_json("beamrig", "demo", "--dir", tmp_path / "it's: #1", "--duration", "8s")
    totals = assert_faults_recorded_once(result)
    assert totals["sdc"] > totals["critical_sdc"] > 0 and totals["due"] > 0
    assert find_processes_by_argument(tmp_path) == []

    golden = models.load_tensors(tmp_path / "it's: #1/demo.bundle")["output"]
    with contextlib.closing(sqlite3.connect(result["database"])) as db:
        stored = db.execute("SELECT class, details, data FROM event_log JOIN outputs ON event_id = id").fetchall()
    assert len(stored) >= totals["sdc"]
    for event_class, details, payload in stored:
        details, actual = json.loads(details), np.frombuffer(payload, "<f4")
        expected, finite = golden[details["batch"]], np.isfinite(actual)
        assert event_class == (
            "critical_sdc" if np.isnan(actual).any() or actual.argmax() != expected.argmax() else "sdc"
        )
        assert details["wrong_values"] == (actual.view("u4") != expected.view("u4")).sum()
        assert (details["nans"], details["infs"]) == (np.isnan(actual).sum(), np.isinf(actual).sum())
        assert (details["max_difference"] or 0) == np.abs(actual[finite].astype("f8") - expected[finite]).max(initial=0)
        assert details["inputs"][0]["class_before"] == expected.argmax()


def test_replayed_count_log_without_faults_gives_fluence_and_no_events(tmp_path):
    (tmp_path / "log.txt").write_text(format_constant_beam_log(1701943200, 600))
    options = ("--no-faults", "--duts", 1, "--duration", 2, "--counts", tmp_path / "log.txt")
    output = SANITIZED.check_output("beamrig", "demo", "--dir", tmp_path / "d", *options)
    assert "seeded weights" in output and "SIMULATED" in output and "replayed from 2023-12-07T10:00:00" in output
    assert SANITIZED.run_json("beamrig", "events", "--db", tmp_path / "d/campaign.db")["events"] == []
    row = SANITIZED.run_json("beamrig", "fit", "--db", tmp_path / "d/campaign.db")["rows"][0]
    with contextlib.closing(sqlite3.connect(tmp_path / "d/campaign.db")) as db:
        ((busy_s,),) = db.execute("SELECT busy_ns / 1e9 FROM runs")
    assert row["fluence"] == pytest.approx(busy_s * 20 * 2.73e5 * (13.9 / 14.4) ** 2)
    assert "already holds a campaign" in SANITIZED.run("beamrig", "demo", "--dir", tmp_path / "d").stderr


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_demo_leaves_no_process_after_signal(tmp_path, signal_number):
    options = {"stdout": subprocess.PIPE, "start_new_session": True}
    with SANITIZED.start("beamrig", "demo", "--dir", tmp_path, "--duration", "1h", "--no-faults", **options) as demo:
        try:
            assert any("running" in line for line in demo.stdout)
            assert len(find_processes_by_argument(tmp_path)) >= 5
        finally:
            os.killpg(demo.pid, signal_number)  # A terminal also signals the whole process group.
        remaining_output = demo.communicate(timeout=30)[0]
    if signal_number == signal.SIGINT:
        assert (
            demo.returncode == 0 and "measured FIT" in remaining_output and find_processes_by_argument(tmp_path) == []
        )
    wait_until_equal(lambda: find_processes_by_argument(tmp_path), [])


def test_demo_reports_listen_address_in_use(tmp_path, campaign):
    campaign.start_daemon()
    error = SANITIZED.run_expecting_error(
        "beamrig", "demo", "--dir", tmp_path / "d", "--listen", f"127.0.0.1:{campaign.status_port}"
    )
    assert "Address already in use" in error
