"""libLogHelper datagrams, with and without an agent. tests/integration/test_ssh.py uses a real SSH server."""

import os
import signal

import pytest

from tests.support.external_workloads import (
    collect_run_endings,
    create_sequence_command,
    find_free_udp_port,
    format_kill_command,
    format_sender_command,
    read_workload_pid,
    start_agentless,
    start_with_agent,
)
from tests.support.mock_switches import MockSwitch
from tests.support.programs import find_processes_by_argument, wait_until, wait_until_equal


def start_sender_runs(campaign, mode, *runs, **settings):
    """Start a campaign whose successive runs perform the log_sender.py steps in `runs`.

    `mode` is "agent" or "agentless". Returns the process that receives the datagrams.
    """
    port = find_free_udp_port()
    command = create_sequence_command(campaign, *(format_sender_command(port, run) for run in (*runs, "iterate")))
    if mode == "agent":
        return start_with_agent(campaign, command, "--log-port", port, reports="libLogHelper", **settings)
    start_agentless(campaign, command, port, **settings)
    return campaign.daemon


@pytest.mark.parametrize("mode", ["agent", "agentless"])
def test_sdc_bursts_are_not_lost_while_receiver_is_stopped(campaign, mode):
    receiver = start_sender_runs(
        campaign, mode, "iterate:3 signal:19 bursts:10 iterate:1 end", timeouts={"hang": "60s", "silence": "60s"}
    )
    campaign.wait_for_board(state="running", iterations=3)
    pid = read_workload_pid(campaign)
    receiver.send_signal(signal.SIGSTOP)
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: pid not in find_processes_by_argument("log_sender"))
    receiver.send_signal(signal.SIGCONT)
    assert collect_run_endings(campaign, 1) == ["finished"]
    stored = campaign.execute_sql(
        "SELECT iteration, set_aside, data FROM events JOIN payloads ON event_id = id ORDER BY id"
    )
    assert [row[:2] for row in stored] == [(iteration, None) for iteration in range(5, 25, 2)]
    for iteration, _, payload in stored:
        assert [line.split("]")[0] for line in payload.decode().splitlines()] == [
            f"p: [{iteration}, {index}" for index in range(500)
        ]


@pytest.mark.parametrize("mode", ["agent", "agentless"])
def test_each_run_ending_is_classified(campaign, mode):
    runs = [
        "iterate:3 malformed iterate:20 critical sdc:2 iterate:1 sdc:2 abort end signal:6",
        "iterate:3 failure end",
        "iterate:3 critical signal:9",
        "iterate:3 info_forever",
    ]
    start_sender_runs(campaign, mode, *runs)
    assert collect_run_endings(campaign, 4) == ["aborted", "device_error", "crash", "hang"]
    assert [(event["class"], event["left_out"]) for event in campaign.get_events()] == [
        ("critical_sdc", None),
        ("sdc", "repeat"),
        ("due", None),
        ("critical_sdc", None),
        ("due", None),
        ("due", None),
    ]
    assert campaign.get_rates()["sdc"]["setup"] == {
        "source": "libLogHelper",
        "header": "framework:toy size=64",
        "framework": "toy",
        "size": 64,
        "ecc": "on",
    }
    assert not find_processes_by_argument(campaign.directory / "sequence.sh")
    assert read_workload_pid(campaign) not in find_processes_by_argument("log_sender")


def test_agentless_receiver_ignores_other_addresses_and_honors_power_cycle_request(campaign):
    with MockSwitch("netio", campaign.directory, off_time="0.1s") as switch:
        start_sender_runs(campaign, "agentless", "iterate:3 other_address iterate:1 power info_forever", switch=switch)
        wait_until(lambda: campaign.get_status()["rejected_connections"])
        assert collect_run_endings(campaign, 1) == ["device_error"]
    assert switch.get_history() == [(3, False), (3, True)]
    assert [(event["class"], event["cured_by"]) for event in campaign.get_events()] == [("due", "power_cycle")]


def test_start_without_any_datagram_is_a_harness_failure(campaign):
    port = find_free_udp_port()
    command = create_sequence_command(
        campaign, "true", "echo no such device >&2; exit 3", format_sender_command(port, "iterate")
    )
    start_agentless(campaign, command, port, timeouts={"load": "1s"})
    assert collect_run_endings(campaign, 2) == ["load_timeout", "crash"]
    timeout_event, crash_event = campaign.get_events()
    assert (timeout_event["left_out"], crash_event["left_out"]) == ("harness", "harness")
    assert timeout_event["details"]["output"] == f"no message came from 127.0.0.1 to port {port}"
    assert crash_event["details"]["output"].endswith("it said: no such device")


def test_benchmark_under_agent_survives_daemon_crash_without_losing_events(campaign):
    start_sender_runs(campaign, "agent", "iterate:3 signal:19 bursts:2 signal:9", timeouts={"hang": "60s"})
    campaign.wait_for_board(state="running", iterations=3)
    pid = read_workload_pid(campaign)
    campaign.stop_daemon(signal.SIGKILL)
    os.kill(pid, signal.SIGCONT)
    wait_until_equal(lambda: (campaign.directory / "starts").read_text(), "\n\n")
    campaign.start_daemon()
    assert collect_run_endings(campaign, 1) == ["crash"]
    assert [event["details"].get("error_lines") for event in campaign.get_events()] == [500, 500, None]


def test_kill_command_text_is_absent_from_its_shell_command_line(campaign):
    cmdline_path = campaign.directory / "cmdline"
    start_sender_runs(
        campaign, "agentless", kill=f"cat /proc/$$/cmdline >{cmdline_path}; {format_kill_command(campaign)}"
    )
    campaign.wait_for_board(state="running")
    campaign.stop_daemon()
    assert cmdline_path.read_text().startswith("sh") and "kill" not in cmdline_path.read_text()


def test_benchmark_that_reports_during_kill_is_not_classified_as_hung(campaign):
    resume_command = f"cd {campaign.directory}; [ /proc/$(cat pid)/cwd -ef . ] && kill -CONT $(cat pid) && sleep 0.5"
    kill = f"{resume_command}; {format_kill_command(campaign)}"
    start_sender_runs(
        campaign, "agentless", "iterate:3 signal:19 iterate", kill=kill, timeouts={"hang": "1s", "silence": "60s"}
    )
    assert collect_run_endings(campaign, 1) == ["stopped"]
    assert campaign.execute_sql("SELECT iterations FROM runs WHERE id = 1") == [(3,)] and not campaign.get_events()


def test_no_new_run_starts_while_benchmark_survives_kill_command(campaign):
    skip_kill_marker = campaign.directory / "skip-kill"
    start_sender_runs(campaign, "agentless", kill=f"[ -e {skip_kill_marker} ] && exit; {format_kill_command(campaign)}")
    campaign.wait_for_board(state="running")
    skip_kill_marker.touch()
    try:
        campaign.run_command("pause", "a")
        assert "`kill`" in wait_until(lambda: campaign.get_alerts().get("survivor"))["text"]
        campaign.run_command("resume", "a")
        before = campaign.wait_for_board()["iterations"]
        campaign.wait_for_board(iterations=lambda iterations: iterations > before + 50)
        assert (campaign.directory / "starts").read_text() == "\n"
    finally:
        skip_kill_marker.unlink()
    wait_until(lambda: "survivor" not in campaign.get_alerts())
    assert collect_run_endings(campaign, 1) == ["stopped"] and not campaign.get_events()


def test_crash_of_benchmark_that_survived_kill_command_is_a_due(campaign):
    start_sender_runs(campaign, "agentless", kill="true")
    campaign.wait_for_board(state="running")
    try:
        campaign.run_command("pause", "a")
        wait_until(lambda: campaign.get_alerts().get("survivor"))
    finally:
        os.kill(read_workload_pid(campaign), signal.SIGSEGV)
    campaign.wait_for_board(state="paused")
    campaign.stop_daemon()
    assert campaign.get_event_outcomes() == [("a", "crash", None)]
