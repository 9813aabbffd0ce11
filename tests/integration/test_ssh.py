"""An agentless board, reached through a real OpenSSH server on the loopback interface."""

import json
import os
import signal

import pytest

from tests.support.external_workloads import (
    SshServer,
    collect_run_endings,
    create_sequence_command,
    find_free_udp_port,
    format_sender_command,
    read_workload_pid,
    start_agentless,
)
from tests.support.mock_switches import MockSwitch
from tests.support.programs import find_processes_by_argument, wait_until, wait_until_equal

SSH_TIMEOUTS = {"hang": "1s", "silence": "4s", "boot": "30s"}


@pytest.fixture
def sshd(tmp_path):
    with SshServer(tmp_path) as server:
        yield server


def start_sender_runs(campaign, sshd, *runs, **settings):
    """Start a campaign whose successive runs perform the log_sender.py steps in `runs`. None exits with status 1."""
    port = find_free_udp_port()
    command = create_sequence_command(
        campaign, *(format_sender_command(port, run) if run else "exit 1" for run in (*runs, "iterate"))
    )
    start_agentless(campaign, command, port, sshd.shell, timeouts=SSH_TIMEOUTS, **settings)


def test_sdc_bursts_crash_and_hang_are_recorded(campaign, sshd):
    start_sender_runs(campaign, sshd, "iterate:3 bursts:10 iterate:2 signal:11", "iterate:3 signal:19")
    assert collect_run_endings(campaign, 2) == ["crash", "hang"]
    assert campaign.execute_sql(
        "SELECT count(*), sum(json_extract(details, '$.error_lines')) FROM events WHERE class = 'sdc'"
    ) == [(10, 5000)]
    assert campaign.get_events()[10]["details"]["signal"] == signal.SIGSEGV
    assert read_workload_pid(campaign) not in find_processes_by_argument("log_sender")


def test_failed_restarts_escalate_to_reboot_and_wait_for_shutdown(campaign, sshd):
    start_sender_runs(campaign, sshd, "iterate:3 signal:9", None, None, reboot=f"touch {campaign.directory}/rebooted")
    wait_until((campaign.directory / "rebooted").exists)
    campaign.wait_for_board(state="booting")
    sshd.stop()
    wait_until(
        lambda: "refused" in campaign.programs.run("beamrig", "check", campaign.config_path, "--json").stdout, 60
    )
    assert campaign.execute_sql("SELECT count(*) FROM runs") == [(3,)]
    sshd.start()
    assert collect_run_endings(campaign, 3) == ["crash"] * 3
    assert [(event["left_out"], event["cured_by"]) for event in campaign.get_events()] == [
        (None, "reboot"),
        ("follow_up", None),
        ("follow_up", None),
    ]


def test_unreachable_board_is_one_due_and_is_power_cycled(campaign, sshd):
    with MockSwitch("lindy", campaign.directory, off_time="0.2s") as switch:
        start_sender_runs(campaign, sshd, switch=switch)
        campaign.wait_for_board(state="running", iterations=lambda count: count > 5)
        sshd.stop()
        os.kill(read_workload_pid(campaign), signal.SIGSTOP)
        wait_until_equal(lambda: switch.get_history(), [(3, False), (3, True)])
        sshd.start()
        assert collect_run_endings(campaign, 1) == ["board_lost"]
    assert [(event["left_out"], event["cured_by"]) for event in campaign.get_events()] == [(None, "power_cycle")]


def test_benchmark_that_continues_after_outage_is_not_a_due(campaign, sshd):
    start_sender_runs(campaign, sshd)
    campaign.wait_for_board(state="running", iterations=lambda count: count > 5)
    pid = read_workload_pid(campaign)
    sshd.stop()
    os.kill(pid, signal.SIGSTOP)
    campaign.wait_for_board(state="lost")
    os.kill(pid, signal.SIGCONT)
    campaign.wait_for_board(state="absent")
    sshd.start()
    assert collect_run_endings(campaign, 1) == ["stopped"]
    assert campaign.get_event_outcomes() == [("a", "board_lost", "harness")]
    assert pid not in find_processes_by_argument("log_sender")


def test_restarted_daemon_kills_orphaned_benchmark(campaign, sshd):
    start_sender_runs(campaign, sshd)
    campaign.wait_for_board(state="running")
    pid = read_workload_pid(campaign)
    campaign.stop_daemon(signal.SIGKILL)
    checks = json.loads(campaign.programs.run("beamrig", "check", campaign.config_path, "--json").stdout)["checks"]
    assert "its shell responds" in json.dumps(checks) and pid in find_processes_by_argument("log_sender")
    campaign.start_daemon()
    assert collect_run_endings(campaign, 1) == ["unknown"]
    assert campaign.get_events() == [] and pid not in find_processes_by_argument("log_sender")
