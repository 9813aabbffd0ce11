"""Complete campaigns, from creating the bundles to the report's tables."""

import contextlib
import json
import re
import shutil
import sqlite3

import numpy as np

from tests.support import families, models
from tests.support.demo_assertions import assert_faults_recorded_once
from tests.support.programs import RELEASE, ROOT, SANITIZED


def test_demo_with_every_hardening_and_kernel_produces_report_tables(tmp_path):
    options = ("--harden", "maximals,far,maximals+far", "--kernel", "mlp", "--duration", "20s", "--duts", 3)
    result = RELEASE.run_json("beamrig", "demo", "--dir", tmp_path, *options)
    assert_faults_recorded_once(result)
    hardened = ["vit-far", "vit-maximals", "vit-maximals-far"]
    assert sorted({row["workload"] for row in result["rows"] if row["events"]}) == ["vit", *hardened, "vit-mlp"]
    critical_rows = [row for row in result["rows"] if (row["workload"], row["class"]) == ("vit-mlp", "critical_sdc")]
    assert {row["fit"] for row in critical_rows} == {None}

    database_options = ("--db", result["database"])
    SANITIZED.check_output("beamrig", "report", *database_options, "--output", tmp_path / "report.html")
    sections = dict(re.findall(r"<h2>(.*?)</h2>(.*?)(?=<h2>)", (tmp_path / "report.html").read_text(), re.S))
    assert all(f">{name}<" in sections["Critical SDCs, baseline and hardened"] for name in hardened)
    assert re.search(r">vit-mlp<.*\d\u00a0(single|row|column|block)", sections["Size of the errors"])

    SANITIZED.check_output(
        "beamrig", "events", *database_options, "--workload", "vit-mlp", "--export", tmp_path / "wrong"
    )
    golden = models.load_tensors(tmp_path / "vit-mlp.bundle")["output"]
    with contextlib.closing(sqlite3.connect(result["database"])) as db:
        stored = db.execute("SELECT id, details FROM event_log WHERE workload = 'vit-mlp' AND class = 'sdc'").fetchall()
    assert stored
    for event_id, details in stored:
        details, actual = json.loads(details), np.load(tmp_path / f"wrong/event-{event_id}.npy")
        expected = golden[details["batch"]]
        assert len(actual) == details["wrong_values"] and (actual["value"] != expected.flat[actual["index"]]).all()
        assert (details["rows"], details["columns"]) == tuple(
            len(set(axis)) for axis in np.unravel_index(actual["index"], expected.shape)
        )


def test_suite_creates_every_bundle_of_shipped_campaign(tmp_path):
    (tmp_path / "models").mkdir()
    for name, family in {"vit-l": "vit", "vit-h": "vit", "eva02": "eva", "swinv2": "swin", "maxvit": "maxvit"}.items():
        families.write_family_config(tmp_path / "models" / name, family)
    models_options = ("--models", tmp_path / "models", "--random-weights", "--random-inputs", 4)
    command = ("beamrig-dut", "suite", *models_options, "--device", "cpu", "--output", tmp_path)
    manifests = SANITIZED.run_json(*command)
    campaign_text = (ROOT / "campaigns/maximals.yaml").read_text()
    bundle_names = [path.rsplit("/", 1)[1] for path in sorted(manifests)]
    assert bundle_names == sorted(re.findall(r"bundle: ([\w.-]+)", campaign_text)) and len(manifests) == 13
    assert sum(bundle["hardening"] == "maximals" for bundle in manifests.values()) == 5
    assert SANITIZED.run_json(*command) == manifests
    for changed_option in (("--batch", 2), ("--random-inputs", 8)):
        assert "made with other options" in SANITIZED.run_expecting_error(*command, *changed_option)

    SANITIZED.check_output("beamrig", "init", tmp_path / "host")
    shutil.copy(ROOT / "campaigns/maximals.yaml", tmp_path / "host/campaign.yaml")
    checks = json.loads(SANITIZED.run("beamrig", "check", tmp_path / "host/campaign.yaml", "--json").stdout)["checks"]
    assert (checks[0]["check"], checks[0]["result"]) == ("config", "ok")
