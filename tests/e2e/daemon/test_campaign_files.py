"""Validation of the campaign file, the key and the database."""

import re
import shutil
import sqlite3

import pytest

from tests.support.campaign import find_free_port
from tests.support.programs import SANITIZED

MINIMAL_CONFIG = """\
name: x
workloads:
  - name: w
    bundle: w.bundle
boards:
  - name: a
    workloads: w
"""
SWITCH_PREFIX = MINIMAL_CONFIG + "switches:\n  - {name: s, "
POSITIONS_PREFIX = MINIMAL_CONFIG + "positions:\n  - board: a\n"


def test_init_writes_runnable_config_and_never_overwrites_it(campaign, tmp_path):
    SANITIZED.check_output("beamrig", "init", tmp_path)
    assert (tmp_path / "campaign.key").stat().st_mode & 0o777 == 0o600
    assert "File exists" in SANITIZED.run_expecting_error("beamrig", "init", tmp_path)

    text = (tmp_path / "campaign.yaml").read_text()
    text = text.replace("0.0.0.0:7411", f"127.0.0.1:{campaign.agent_port}").replace(":7412", f":{campaign.status_port}")
    for config_text, position_count in ((text, 0), (re.sub(r"\n( +)# (?!switch:|outlet:)", r"\n\1", text), 2)):
        campaign.config_path.write_bytes(b"\xef\xbb\xbf" + config_text.replace("\n", "\r\n").encode())
        campaign.start_daemon()
        assert campaign.wait_for_board("board-a", state="absent")
        campaign.stop_daemon()
        assert campaign.execute_sql("SELECT count(*) FROM positions") == [(position_count,)]
    assert (
        campaign.key_path.read_text().strip().encode() not in campaign.db.read_bytes() + campaign.log_path.read_bytes()
    )


INVALID_CONFIGS = [
    (MINIMAL_CONFIG.replace("bundle:", "bundel:"), ":4: unknown key 'bundel'; did you mean 'bundle'?"),
    (MINIMAL_CONFIG + "Beam:\n  timezone: UTC\n", ":8: unknown key 'Beam'; did you mean 'beam'?"),
    (MINIMAL_CONFIG + "colour: red\n", ":8: unknown key 'colour'; the keys here are 'name', "),
    (MINIMAL_CONFIG.replace("    bundle: w.bundle\n", ""), ":3: 'bundle' is missing"),
    (MINIMAL_CONFIG + "    name: b\n", ":8: the key 'name' appears twice"),
    (MINIMAL_CONFIG + "  - {name: a, workloads: w}\n", ":8: the board 'a' is already on line 6"),
    (MINIMAL_CONFIG.replace("workloads: w", "workloads: v"), ":6: no workload is named 'v'"),
    (MINIMAL_CONFIG.replace("name: a", "name: a b"), ":6: 'name' must be at most 63 letters"),
    (MINIMAL_CONFIG.replace("name: x", "name: x\npush: [{name: a b}]"), "'_' or '-', not 'a b'"),
    (MINIMAL_CONFIG.replace("  - name: a\n  ", "  name: a\n"), ":6: 'boards' must be a list"),
    (MINIMAL_CONFIG.replace("    workloads", "\tworkloads"), ":7: not valid YAML"),
    (MINIMAL_CONFIG + "beam: {counts: here}\n", ":8: 'counts' requires 'timezone'"),
    (MINIMAL_CONFIG + "beam: {timezone: BST}\n", ":8: unknown time zone 'BST'"),
    (MINIMAL_CONFIG + "beam:\n  facility_factor: 2,73e5\n", ":9: 'facility_factor' must be a number"),
    (MINIMAL_CONFIG + "timeouts: {hang: soon}\n", ":8: 'hang' must be a duration"),
    (MINIMAL_CONFIG + "agents: 7411\n", "invalid 'agents': '7411' is not an address"),
    (MINIMAL_CONFIG + "version: 2\n", ":8: 'version' must be"),
    (MINIMAL_CONFIG + "---\nname: y\n", "a second document"),
    (POSITIONS_PREFIX + "    attenuation: 82\n", ":10: 'attenuation' must be from"),
    (POSITIONS_PREFIX + "    distance_cm: 5\n", ":9: 'distance_cm' needs 'facility_distance_m'"),
    (POSITIONS_PREFIX + "    distance_cm: 5\n    attenuation: 0.9\n", "but not both"),
    (POSITIONS_PREFIX + "  - board: a\n", ":10: this position of board 'a' overlaps the one on line 9"),
    (POSITIONS_PREFIX + "    from: 07/12/2023 10:00\n", "invalid timestamp '07/12/2023 10:00'"),
    (POSITIONS_PREFIX + "    from: 2023-02-30 10:00Z\n", "no such date"),
    (POSITIONS_PREFIX + "    from: 2023-12-07 10:00\n", "has no time zone"),
    (POSITIONS_PREFIX + "    from: 2023-10-29 01:30\nbeam: {timezone: Europe/London}\n", "the clocks changed"),
    (MINIMAL_CONFIG.replace("workloads: w", "workloads: [w, w]"), ":6: 'w' is listed twice"),
    (MINIMAL_CONFIG + "    turn_time: 1m\n    turn_events: 5\n", ":6: set exactly one of 'turn_time'"),
    (MINIMAL_CONFIG + "    outlet: 2\n", ":6: board 'a' has 'outlet' but no 'switch'"),
    (MINIMAL_CONFIG + "    switch: s\n", ":6: board 'a' has 'switch' but no 'outlet'"),
    (MINIMAL_CONFIG + "    outlet: 2\n    switch: s\n", ":6: no switch is named 's'"),
    (SWITCH_PREFIX + "type: lindi, url: 'http://s'}", "unknown switch type 'lindi'; choose lindy, "),
    (SWITCH_PREFIX + "type: netio, url: 'http://me:secret@s'}", "not a password in 'url'"),
    (SWITCH_PREFIX + "type: netio, url: 'http://s', password: secret}", "unknown key 'password'"),
    (SWITCH_PREFIX + "type: http, url: 'http://s', on: /1, off: /0}", "'on' must be an HTTP method, a path"),
    (SWITCH_PREFIX + "type: command, on: a}", "switch 's' lacks the key 'off'"),
    (SWITCH_PREFIX + "type: command, on: a, off: b, state: c}", "switch 's' has 'state' but no 'on_text'"),
    (SWITCH_PREFIX + "type: command, on: a, off: b, on_text: c}", "switch 's' has 'on_text' but no 'state'"),
    (
        MINIMAL_CONFIG + "    switch: s\n    outlet: 1\n  - {name: b, workloads: w, switch: s, outlet: 1}\n"
        "switches: [{name: s, type: netio, url: 'http://s'}]",
        ":10: outlet 1 of switch 's' is already used by board 'a'",
    ),
    ("name: " + "[" * 500_000, "nested more than 16 deep"),
    ("#" * 2_000_000, "larger than the limit"),
    ("# nothing\n", "the required key 'name' is missing"),
]


@pytest.mark.parametrize("text, message", INVALID_CONFIGS, ids=[message for _, message in INVALID_CONFIGS])
def test_invalid_config_gives_one_error_and_creates_no_database(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    error = SANITIZED.run_expecting_error("beamrigd", tmp_path / "c.yaml")
    assert "c.yaml" in error and message in error
    assert not (tmp_path / "campaign.db").exists()


def test_second_daemon_on_same_database_is_rejected(campaign):
    campaign.start_daemon()
    campaign.write_config(agents=f"127.0.0.1:{find_free_port()}", status=f"127.0.0.1:{find_free_port()}")
    assert "another beamrigd" in SANITIZED.run_expecting_error("beamrigd", campaign.config_path)


@pytest.mark.parametrize("simulated", [False, True])
def test_simulated_flag_is_reported_and_cannot_change(campaign, simulated):
    campaign.write_config(simulated=simulated)
    campaign.start_daemon()
    campaign.stop_daemon()
    for command in ("status", "events", "fit"):
        assert campaign.run_command(command)["simulated"] is simulated
        assert ("SIMULATED" in SANITIZED.check_output("beamrig", command, "--db", campaign.db)) is simulated
    campaign.write_config(simulated=not simulated)
    assert "cannot be mixed" in SANITIZED.run_expecting_error("beamrigd", campaign.config_path)


def test_database_of_stopped_campaign_is_a_single_complete_file(campaign, tmp_path):
    campaign.write_beam_log()
    campaign.start_daemon()
    campaign.stop_daemon()
    shutil.copy(campaign.db, tmp_path / "copy.db")
    assert SANITIZED.run_json("beamrig", "status", "--db", tmp_path / "copy.db")["beam"]["last_reading"]
    assert [path.name for path in tmp_path.glob("copy.*")] == ["copy.db"]


def test_missing_foreign_and_newer_databases_are_rejected_unmodified(campaign):
    assert "no such file" in SANITIZED.run_expecting_error("beamrig", "fit", "--db", campaign.db)
    assert "not a database" in SANITIZED.run_expecting_error("beamrig", "fit", "--db", campaign.config_path)
    sqlite3.connect(campaign.db).execute("CREATE TABLE theirs (x)").connection.close()
    before = campaign.db.read_bytes()
    assert "not a beamrig campaign" in SANITIZED.run_expecting_error("beamrigd", campaign.config_path)
    assert campaign.db.read_bytes() == before

    campaign.db.unlink()
    campaign.start_daemon()
    campaign.stop_daemon()
    assert "no board named 'z'" in SANITIZED.run_expecting_error("beamrig", "events", "--db", campaign.db, "--dut", "z")
    campaign.execute_sql("PRAGMA user_version = 99")
    assert "needs a newer beamrig" in SANITIZED.run_expecting_error("beamrig", "status", "--db", campaign.db)
