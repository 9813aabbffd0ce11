"""Operating a campaign: pause, resume, stop, reload, workload rotation, backups and `beamrig check`."""

import json
import os
import signal
import time

import pytest

from tests.support.campaign import FLUX, find_free_port, format_constant_beam_log
from tests.support.mock_switches import MockSwitch
from tests.support.programs import SANITIZED, wait_until


def get_command_error(campaign, command, *arguments):
    return SANITIZED.run_expecting_error("beamrig", command, "--db", campaign.db, *arguments)


def test_pause_survives_daemon_restart_and_stop_ends_all_workloads(running_campaign):
    running_campaign.start_agent("a")
    running_campaign.start_agent("b")
    pid, other_pid = running_campaign.wait_for_running_pid(), running_campaign.wait_for_running_pid("b")
    assert "no board named 'c'" in get_command_error(running_campaign, "pause", "b", "c")
    running_campaign.run_command("pause", "a")
    running_campaign.wait_for_board(state="paused", pid=None)
    running_campaign.stop_daemon(signal.SIGTERM)
    assert "no beamrigd is running" in get_command_error(running_campaign, "resume")
    running_campaign.run_command("note", "while", "it was down")
    running_campaign.start_daemon()
    assert (
        running_campaign.wait_for_running_pid("b") == other_pid
        and running_campaign.wait_for_board()["state"] == "paused"
    )
    assert os.stat(f"{running_campaign.db}-control").st_mode & 0o777 == 0o600

    running_campaign.run_command("resume")
    pid = running_campaign.wait_for_running_pid(previous_pid=pid)
    running_campaign.run_command("note", "it's <b>; DROP TABLE runs\x1b[2J")
    assert running_campaign.run_command("stop")["text"] == "Stopped." and running_campaign.daemon.wait(10) == 0
    assert (
        not any(os.path.exists(f"/proc/{stopped_pid}") for stopped_pid in (pid, other_pid))
        and running_campaign.get_events() == []
    )
    entries = running_campaign.get_journal_entries("pause", "resume", "note", "stop")
    assert [kind for kind, _ in entries] == ["pause", "note", "resume", "resume", "note", "stop"]
    assert entries[4][1] == "it's <b>; DROP TABLE runs\x1b[2J"
    assert (
        "\x1b"
        not in SANITIZED.check_output("beamrig", "journal", "--db", running_campaign.db)
        + running_campaign.log_path.read_text()
    )


def test_reload_applies_valid_config_and_rejects_invalid_one_atomically(running_campaign, bundle):
    for name in "abc":
        running_campaign.start_agent(name)
    pid = running_campaign.wait_for_running_pid()
    running_campaign.wait_for_running_pid("b")
    running_campaign.write_config(bundle, boards="ac", timeouts={"hung": 1})
    assert "nothing was changed" in get_command_error(running_campaign, "reload")
    running_campaign.write_config(bundle, boards="ac", database="other.db")
    assert "a change of 'database' needs a restart" in get_command_error(running_campaign, "reload")
    running_campaign.write_config(bundle, positions=[{"board": "A", "attenuation": 0.25}])
    assert "no board named 'A'" in get_command_error(running_campaign, "reload")
    assert running_campaign.wait_for_board("b")["state"] == "running" and running_campaign.execute_sql(
        "SELECT count(*) FROM configs"
    ) == [(1,)]

    running_campaign.write_config(bundle, boards="ac", positions=[{"board": "a", "attenuation": 0.25}])
    running_campaign.run_command("reload")
    running_campaign.wait_for_running_pid("c")
    running_campaign.wait_for_board("b", state="retired", pid=None)
    assert running_campaign.wait_for_running_pid() == pid and running_campaign.get_events() == []
    assert running_campaign.execute_sql("SELECT dut, attenuation FROM positions ORDER BY 1") == [
        ("a", 0.25),
        ("b", 0.5),
    ]
    assert wait_until(lambda: running_campaign.get_alerts().get("position"))["dut"] == "c"


def test_retired_board_returns_as_agentless_and_its_agent_is_rejected(running_campaign, bundle):
    running_campaign.start_agent()
    running_campaign.wait_for_running_pid()
    running_campaign.write_config(bundle, boards="b")
    running_campaign.run_command("reload")
    running_campaign.wait_for_board(state="retired", pid=None)

    agentless = {"address": "127.0.0.1", "port": find_free_port(), "shell": "sh"}
    running_campaign.write_config(
        workloads=[{"name": "w", "command": "false", "kill": "true", "reports": "libLogHelper"}],
        board_settings={"a": {"agentless": agentless}},
    )
    running_campaign.run_command("reload")
    running_campaign.wait_for_log_text("a: connected through its shell")
    running_campaign.wait_for_log_text("lists the board 'a' as `agentless`")
    wait_until(running_campaign.get_event_outcomes)
    running_campaign.stop_daemon()
    assert set(running_campaign.get_event_outcomes()) == {("a", "crash", "harness")}


def test_stop_fails_for_unreachable_board_and_succeeds_after_it_reconnects(running_campaign):
    agent = running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    agent.send_signal(signal.SIGSTOP)
    assert "could not stop a." in get_command_error(running_campaign, "stop")
    assert running_campaign.run_command("status")["duts"][0]["state"] == "unwatched"
    agent.send_signal(signal.SIGCONT)
    running_campaign.start_daemon()
    running_campaign.wait_for_running_pid()
    running_campaign.run_command("stop")
    assert running_campaign.get_event_outcomes() == [("a", "board_lost", "harness")] and not os.path.exists(
        f"/proc/{pid}"
    )


def start_rotation(campaign, bundle, names, **rotation_settings):
    workloads = [
        {"name": "plain", "bundle": str(bundle), "threads": 1},
        {"name": "hardened", "bundle": str(bundle), "threads": 1, "baseline": "plain"},
        {"name": "broken", "bundle": "missing.bundle"},
    ]
    campaign.write_config(workloads=workloads, board_settings={"a": {"workloads": names, **rotation_settings}})
    campaign.write_beam_log()
    campaign.start_daemon()
    campaign.start_agent()


def get_run_workloads(campaign):
    return [name for (name,) in campaign.execute_sql("SELECT workload FROM runs ORDER BY id")]


def test_rotation_by_fluence_alternates_workloads_and_skips_broken_one(campaign, bundle):
    start_rotation(campaign, bundle, ["plain", "hardened", "broken"], turn_fluence=1.5 * FLUX)
    wait_until(lambda: len(get_run_workloads(campaign)) >= 6, timeout_s=40)
    campaign.stop_daemon()
    assert get_run_workloads(campaign)[:6] == ["plain", "hardened", "broken"] * 2
    fluences = campaign.execute_sql(
        "SELECT total(sdc_fluence) FROM run_log WHERE id <= 6 AND workload != 'broken' GROUP BY workload"
    )
    assert fluences[0][0] == pytest.approx(fluences[1][0], abs=2 * FLUX) and fluences[0][0] > 3 * FLUX
    assert (
        campaign.get_rates(workload="plain")["due"]["events"] == 0 and len(campaign.get_journal_entries("alert")) == 1
    )


def test_time_slice_survives_daemon_restart_and_next_ends_it(campaign, bundle):
    start_rotation(campaign, bundle, ["broken", "plain"], turn_time="1h")
    pid = campaign.wait_for_running_pid()
    schedule_cursor = wait_until(
        lambda: campaign.execute_sql("SELECT workload, turn_start FROM duts WHERE turn_start NOTNULL")
    )
    campaign.stop_daemon(signal.SIGKILL)
    campaign.start_daemon()
    assert (
        campaign.wait_for_running_pid() == pid
        and campaign.execute_sql("SELECT workload, turn_start FROM duts") == schedule_cursor
    )
    campaign.run_command("next")
    campaign.wait_for_running_pid(previous_pid=pid)
    assert get_run_workloads(campaign) == ["broken", "plain"] * 2


def test_backups_are_complete_and_pruning_keeps_foreign_files(campaign):
    campaign.write_config(backups={"every": 1, "keep": 1})
    directory = campaign.directory / "backups"
    directory.mkdir()
    (directory / "campaign.db.mine.backup").touch()
    campaign.start_daemon()
    campaign.run_command("note", "kept")
    first = wait_until(lambda: list(directory.glob("*Z.backup")))[0]
    wait_until(lambda: not first.exists())
    campaign.stop_daemon()
    (backup,) = directory.glob("*Z.backup")
    assert SANITIZED.run_json("beamrig", "journal", "--db", backup)["entries"][0]["text"] == "kept"
    assert (directory / "campaign.db.mine.backup").exists()


def run_check(campaign):
    """Run `beamrig check`, and return {(check, subject): (result, detail)}."""
    result = SANITIZED.run("beamrig", "check", campaign.config_path, "--json")
    results = json.loads(result.stdout)
    assert result.returncode == (0 if results["ready"] else 1)
    return {(entry["check"], entry["subject"]): (entry["result"], entry["detail"]) for entry in results["checks"]}


@pytest.mark.parametrize("daemon_running", [False, True])
def test_check_passes_valid_campaign_without_starting_workloads(campaign, bundle, daemon_running):
    with MockSwitch("netio", campaign.directory) as switch:
        campaign.write_config(bundle, switches=[switch.settings], board_settings={"a": {"switch": "s", "outlet": 2}})
        campaign.start_agent("a", "--reboot-with", "/bin/false")
        if daemon_running:
            campaign.start_daemon()
            campaign.wait_for_running_pid()
        (campaign.counts_directory / "countlog.txt").write_text(format_constant_beam_log(time.time() - 30, 30))
        results = run_check(campaign)
    assert {check_name for check_name, _ in results} == {
        "config",
        "key",
        "disk",
        "counts",
        "daemon",
        "position",
        "switch",
        "agent",
        "bundle",
    }
    assert {check_name for (check_name, _), (result, _) in results.items() if result != "ok"} <= {"disk"}, results
    assert switch.changes == [] and campaign.execute_sql("SELECT count(*) FROM runs") == [(int(daemon_running),)]


def test_check_reports_every_failed_item(campaign):
    with MockSwitch("netio", campaign.directory) as switch:
        (campaign.directory / "s.password").write_text("wrong")
        campaign.write_config(
            boards="ab",
            switches=[switch.settings],
            board_settings={"a": {"switch": "s", "outlet": 2}},
            positions=[{"board": "a"}],
        )
        (campaign.counts_directory / "countlog.txt").write_text(format_constant_beam_log(time.time() - 3630, 30))
        campaign.start_agent()
        failed = {
            key: detail
            for key, (result, detail) in run_check(campaign).items()
            if result == "failed" and key[0] != "disk"
        }
    expected = {
        ("counts", None): "60 minutes ago",
        ("position", "a"): "has no 'distance_cm'",
        ("position", "b"): "no entry",
        ("switch", "a"): "HTTP 401",
        ("bundle", "a"): "none.bundle: No such file",
        ("agent", "b"): "not connected",
    }
    assert failed.keys() == expected.keys() and all(text in failed[key] for key, text in expected.items()), failed
