"""Power switches, and the recovery levels above a restart: reboot and power cycle."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.mock_switches import PASSWORD, SWITCH_TYPES, MockSwitch
from tests.support.programs import find_processes_by_argument, wait_until
from tests.support.tcp_proxy import TcpProxy

SHORT_TIMEOUTS = {"hang": "1s", "silence": "1.5s"}


def start_with_switches(campaign, *switches, bundle="none.bundle", boards="a", **overrides):
    """Start a daemon with board a on outlet 3 of the first switch, and board b on outlet 4 of the last switch."""
    board_settings = {
        "a": {"switch": switches[0]["name"], "outlet": 3},
        "b": {"switch": switches[-1]["name"], "outlet": 4},
    }
    campaign.write_config(bundle, boards, switches=switches, board_settings=board_settings, **overrides)
    campaign.write_beam_log()
    campaign.start_daemon()


def build_power_command(campaign, *arguments):
    return "beamrig", "power", "--db", campaign.db, *arguments


@pytest.mark.parametrize("switch_type", SWITCH_TYPES)
def test_power_command_switches_outlet_on_each_switch_type(campaign, switch_type):
    with MockSwitch(switch_type, campaign.directory, off_time="0.3s") as switch:
        start_with_switches(campaign, switch.settings)
        switch.pending_error_count = 1
        campaign.programs.check_output(*build_power_command(campaign, "a", "cycle"))
        assert switch.get_history() == [(3, False), (3, True)]
        assert switch.changes[1][2] - switch.changes[0][2] >= 0.3
        campaign.programs.check_output(*build_power_command(campaign, "a", "off"))
        assert campaign.wait_for_board(state="off") and not switch.outlets[3]
        assert "is switched off" in campaign.programs.run_expecting_error("beamrig", "resume", "--db", campaign.db, "a")
    campaign.stop_daemon()
    assert PASSWORD.encode() not in campaign.db.read_bytes() + campaign.log_path.read_bytes()


@pytest.mark.parametrize("switch_type", [switch_type for switch_type in SWITCH_TYPES if switch_type != "iocontrol"])
def test_stuck_relay_is_detected_by_reading_state_back(campaign, switch_type):
    with MockSwitch(switch_type, campaign.directory) as switch:
        start_with_switches(campaign, switch.settings)
        switch.is_relay_stuck = True
        assert "the switch reports that the outlet is still on" in campaign.programs.run_expecting_error(
            *build_power_command(campaign, "a", "off")
        )
        assert campaign.get_alerts()["switch"]["dut"] == "a" and campaign.wait_for_board(state="absent")


def test_command_switch_receives_password_verbatim_and_times_out(campaign):
    (campaign.directory / "secret").write_text("$(touch pwned)\n")
    commands = {state: f'echo "{state} $OUTLET $PASSWORD" >> calls' for state in ("on", "off")}
    settings = {"name": "s", "type": "command", "password_file": "secret", "off_time": 0.1, "timeout": 0.3, **commands}
    start_with_switches(
        campaign,
        {**settings, "state": "tail -n 1 calls", "on_text": "on "},
        {**settings, "name": "t", "off": "sleep 20"},
        boards="ab",
    )
    campaign.programs.check_output(*build_power_command(campaign, "a", "cycle"))
    assert (campaign.directory / "calls").read_text() == "off 3 $(touch pwned)\non 3 $(touch pwned)\n"
    assert "did not exit within 0.3 s" in campaign.programs.run_expecting_error(
        *build_power_command(campaign, "b", "off")
    )


def read_switch_command_lines(campaign):
    """Return the command lines of the daemon's subprocesses that are operating a power switch."""
    tasks = Path(f"/proc/{campaign.daemon.pid}/task")
    children = {int(pid) for path in tasks.glob("*/children") for pid in path.read_text().split()}
    return [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children & set(find_processes_by_argument("--switch"))]


def start_switched_agent(campaign, switch, name="a", outlet=3, options=()):
    """Start an agent that is killed when `outlet` turns off and restarted when it turns on.

    Returns the list of agent processes, to which each restart appends.
    """
    agents = [campaign.start_agent(name, *options)]

    def on_change(changed_outlet, on):
        if changed_outlet == outlet and on:
            agents.append(campaign.start_agent(name, *options))
        elif changed_outlet == outlet:
            agents[-1].kill()

    switch.on_change = on_change
    return agents


def test_frozen_board_is_power_cycled_while_another_switch_is_unresponsive(campaign, bundle):
    with (
        MockSwitch("lindy", campaign.directory, off_time=0.2) as switch,
        MockSwitch("netio", campaign.directory, "t") as unresponsive_switch,
    ):
        start_with_switches(
            campaign, switch.settings, unresponsive_switch.settings, bundle=bundle, boards="ab", timeouts=SHORT_TIMEOUTS
        )
        agents, other_agent = start_switched_agent(campaign, switch), campaign.start_agent("b")
        pid = campaign.wait_for_running_pid()
        campaign.wait_for_running_pid("b")
        unresponsive_switch.responsive.clear()
        other_agent.kill()
        campaign.wait_for_board("b", state="switching")
        command_lines = wait_until(lambda: read_switch_command_lines(campaign))
        assert command_lines
        assert not any(PASSWORD.encode() in command_line for command_line in command_lines)

        for frozen_pid in (agents[0].pid, pid):
            os.kill(frozen_pid, signal.SIGSTOP)
        campaign.wait_for_running_pid(previous_pid=pid)
        campaign.wait_for_board("b", state="switching")
        (event,) = campaign.run_command("events", "--dut", "a")["events"]
        assert (event["cause"], event["cured_by"], event["left_out"]) == ("board_lost", "power_cycle", None)
        unresponsive_switch.responsive.set()
        wait_until(lambda: not read_switch_command_lines(campaign))


def test_network_outage_is_not_a_due_when_spool_shows_continued_progress(campaign, bundle):
    """The board stays disconnected until it is power cycled."""
    with MockSwitch("netio", campaign.directory, off_time=0.2) as switch, TcpProxy(campaign.agent_port) as proxy:
        start_with_switches(campaign, switch.settings, bundle=bundle, timeouts={"silence": "3s"})
        agent = campaign.start_agent("a", "--host", f"127.0.0.1:{proxy.port}")
        switch.on_change = lambda outlet, on: campaign.start_agent() if on else agent.kill()
        pid = campaign.wait_for_running_pid()
        proxy.disconnect()
        campaign.wait_for_running_pid(previous_pid=pid)
        campaign.stop_daemon()
    assert campaign.get_event_outcomes() == [("a", "board_lost", "harness")]
    assert campaign.execute_sql("SELECT ending FROM runs") == [("power_cut",), ("stopped",)]


def test_outlet_is_restored_when_daemon_dies_during_power_cycle(campaign):
    with MockSwitch("netio", campaign.directory, off_time=1) as switch:
        start_with_switches(campaign, switch.settings, timeouts=SHORT_TIMEOUTS)
        wait_until(lambda: campaign.get_journal_entries("power") and campaign.wait_for_board()["state"] == "absent")
        power_process = campaign.programs.start(*build_power_command(campaign, "a", "cycle"), stderr=subprocess.DEVNULL)
        wait_until(lambda: not switch.outlets[3])
        campaign.stop_daemon(signal.SIGKILL)
        assert power_process.wait(10) == 1 and wait_until(lambda: switch.outlets[3])

        switch.outlets[3] = False  # Simulate a host failure that also killed the switching subprocess.
        campaign.start_daemon()
        assert wait_until(lambda: switch.outlets[3])


def test_boards_that_disconnect_together_are_not_power_cycled(campaign, bundle):
    with MockSwitch("netio", campaign.directory) as switch, TcpProxy(campaign.agent_port) as proxy:
        start_with_switches(campaign, switch.settings, bundle=bundle, boards="ab", timeouts=SHORT_TIMEOUTS)
        for name in "ab":
            campaign.start_agent(name, "--host", f"127.0.0.1:{proxy.port}")
        pids = [campaign.wait_for_running_pid(name) for name in "ab"]
        proxy.disconnect()
        wait_until(lambda: "outage" in campaign.get_alerts())
        campaign.wait_for_board(state="lost")
        proxy.reconnect()
        assert [campaign.wait_for_running_pid(name) for name in "ab"] == pids
        campaign.stop_daemon()
        assert switch.changes == [] and campaign.get_rates()["due"]["events"] == 0


def test_xid_79_escalates_directly_to_power_cycle(campaign, bundle):
    line = "NVRM: Xid (PCI:0000:01:00): 79, pid=1234, GPU has fallen off the bus."
    with MockSwitch("shelly", campaign.directory, off_time=0.1) as switch:
        start_with_switches(campaign, switch.settings, bundle=bundle)
        start_switched_agent(campaign, switch)
        pid = campaign.wait_for_running_pid()
        campaign.kernel_log_path.write_text(f"6,100,1,-;usb 1-1: new device\n4,101,2,-;{line}\n")
        os.kill(pid, signal.SIGKILL)
        campaign.wait_for_running_pid(previous_pid=pid)
        (event,) = campaign.get_events()
        assert (event["xids"], event["cured_by"], event["details"]["signal"]) == ([line], "power_cycle", 9)


def test_missing_bundle_causes_exactly_one_reboot_and_one_power_cycle(campaign, bundle, tmp_path):
    """The reboot script only creates a marker file. The test simulates the reboot by restarting the agent."""
    reboot_script, marker_path = tmp_path / "mock-reboot", tmp_path / "rebooted"
    reboot_script.write_text(f"#!/bin/sh\ntouch '{marker_path}'\n")
    reboot_script.chmod(0o755)
    (tmp_path / "b.bundle").symlink_to(bundle)
    with MockSwitch("netio", campaign.directory, off_time=0.1) as switch:
        start_with_switches(campaign, switch.settings, bundle=tmp_path / "b.bundle")
        agents = start_switched_agent(campaign, switch, options=("--reboot-with", reboot_script))
        pid = campaign.wait_for_running_pid()
        (tmp_path / "b.bundle").unlink()
        os.kill(pid, signal.SIGKILL)
        wait_until(marker_path.exists)
        agents[0].terminate()
        agents[0].wait(10)
        agents.append(campaign.start_agent("a", "--reboot-with", reboot_script))
        wait_until(lambda: campaign.execute_sql("SELECT count(*) FROM runs")[0][0] >= 7)
        assert "workload:w" in campaign.get_alerts() and switch.get_history() == [(3, False), (3, True)]

        (tmp_path / "b.bundle").symlink_to(bundle)
        campaign.wait_for_running_pid(previous_pid=pid)
        assert campaign.get_alerts() == {} and [
            switch_type for switch_type, _ in campaign.get_journal_entries("reboot", "power")
        ] == [
            "reboot",
            "power",
        ]
        assert [exclusion_reason for *_, exclusion_reason in campaign.get_event_outcomes()].count(None) == 1
