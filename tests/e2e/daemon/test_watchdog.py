"""Failure detection and recovery, with real daemons, agents and workloads that are killed or stopped by process id."""

import contextlib
import os
import signal
import socket
import sqlite3
import time

import pytest

from tests.support.campaign import FLUX
from tests.support.programs import SANITIZED, find_processes_by_argument, wait_until
from tests.support.scripted_agent import ScriptedAgent


def test_crash_and_hang_are_one_due_each_and_do_not_affect_other_board(running_campaign):
    running_campaign.start_agent("a")
    running_campaign.start_agent("b")
    first_pid, other_pid = running_campaign.wait_for_running_pid(), running_campaign.wait_for_running_pid("b")
    os.kill(first_pid, signal.SIGKILL)
    second_pid = running_campaign.wait_for_running_pid(previous_pid=first_pid)
    os.kill(second_pid, signal.SIGSTOP)
    freeze_time = time.time()
    running_campaign.wait_for_running_pid(previous_pid=second_pid)
    assert (
        running_campaign.wait_for_board(due=2)["iterations"] > 0
        and running_campaign.wait_for_running_pid("b") == other_pid
    )

    # All three queries work while the campaign runs.
    status_from_url = SANITIZED.with_env(no_proxy="*").run_json("beamrig", "status", "--url", running_campaign.url)
    assert (
        [board["due"] for board in status_from_url["duts"]]
        == [board["due"] for board in running_campaign.run_command("status")["duts"]]
        == [2, 0]
    )
    assert running_campaign.get_event_outcomes() == [("a", "crash", None), ("a", "hang", None)]
    assert running_campaign.get_rates()["due"]["events"] == 2

    running_campaign.stop_daemon()
    ((hang_time,),) = running_campaign.execute_sql("SELECT time_us / 1e6 FROM events WHERE cause = 'hang'")
    assert hang_time == pytest.approx(freeze_time, abs=0.5)  # The time of the hang, not of its detection 1 s later.
    ((lifetimes_s,),) = running_campaign.execute_sql(
        "SELECT sum(ended_us - started_us) / 1e6 FROM runs WHERE dut_id = 1"
    )
    assert 0 < running_campaign.get_rates()["due"]["fluence"] < lifetimes_s * FLUX
    assert running_campaign.execute_sql("SELECT ending FROM runs WHERE dut_id = 2") == [("stopped",)]
    assert not os.path.exists(f"/proc/{other_pid}")


def test_workload_survives_daemon_crash_and_its_crash_meanwhile_is_counted(running_campaign):
    running_campaign.start_agent("a")
    running_campaign.start_agent("b")
    crashing_pid, surviving_pid = running_campaign.wait_for_running_pid(), running_campaign.wait_for_running_pid("b")
    running_campaign.stop_daemon(signal.SIGKILL)
    assert [board["state"] for board in running_campaign.run_command("status")["duts"]] == ["unwatched"] * 2
    os.kill(crashing_pid, signal.SIGKILL)
    running_campaign.start_daemon()
    running_campaign.wait_for_running_pid(previous_pid=crashing_pid)
    assert running_campaign.wait_for_running_pid("b") == surviving_pid
    running_campaign.stop_daemon()
    assert running_campaign.get_event_outcomes() == [("a", "crash", None)]


def test_killed_agent_is_a_due_and_terminates_its_workload(running_campaign):
    agent = running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    agent.kill()
    running_campaign.wait_for_board(state="lost", due=1, pid=None)
    assert pid not in find_processes_by_argument("beamrig-dut")
    running_campaign.start_agent()
    running_campaign.wait_for_running_pid(previous_pid=pid)
    running_campaign.stop_daemon()
    assert running_campaign.get_event_outcomes() == [("a", "board_lost", None)]


def test_agent_silence_is_not_a_due_when_workload_kept_running(running_campaign):
    agent = running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    agent.send_signal(signal.SIGSTOP)
    running_campaign.wait_for_board(state="lost")
    agent.send_signal(signal.SIGCONT)
    assert running_campaign.wait_for_running_pid() == pid
    running_campaign.stop_daemon()
    assert running_campaign.get_event_outcomes() == [("a", "board_lost", "harness")]
    assert running_campaign.get_rates()["due"]["events"] == 0


def test_terminating_agent_records_no_event(running_campaign):
    agent = running_campaign.start_agent()
    running_campaign.wait_for_running_pid()
    agent.terminate()
    assert agent.wait(20) == 0
    running_campaign.stop_daemon()
    assert running_campaign.get_event_outcomes() == [] and running_campaign.execute_sql("SELECT ending FROM runs") == [
        ("stopped",)
    ]


def test_changed_workload_config_replaces_adopted_run(running_campaign, bundle):
    running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    running_campaign.stop_daemon(signal.SIGTERM)
    running_campaign.write_config(bundle, workload={"scrub_every": "5s"})
    running_campaign.start_daemon()
    running_campaign.wait_for_running_pid(previous_pid=pid)
    running_campaign.stop_daemon()
    assert (
        running_campaign.get_event_outcomes() == []
        and running_campaign.get_rates(workload="w#2")["sdc"]["setup"]["scrub_period_s"] == 5
    )


def test_workload_that_cannot_start_is_not_a_due_and_reports_reason(campaign):
    campaign.write_config("missing.bundle")
    campaign.write_beam_log()
    campaign.start_daemon()
    campaign.start_agent()
    campaign.wait_for_board(state="misconfigured")
    campaign.stop_daemon()
    assert set(campaign.get_event_outcomes()) == {("a", "refused", "harness")}
    assert "missing.bundle: No such file" in campaign.programs.check_output("beamrig", "events", "--db", campaign.db)
    assert campaign.get_rates()["due"]["fit"] is None


def test_locked_database_delays_records_but_not_recovery(running_campaign, bundle):
    running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    with contextlib.closing(sqlite3.connect(running_campaign.db)) as locking_connection:
        locking_connection.execute("BEGIN IMMEDIATE")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: set(find_processes_by_argument(bundle)) - {pid})
        assert "locked" in wait_until(lambda: running_campaign.get_alerts().get("database"))["text"]
        assert "ALERT" in running_campaign.programs.check_output("beamrig", "status", "--db", running_campaign.db)
        assert running_campaign.execute_sql("SELECT count(*) FROM events") == [(0,)]
    running_campaign.wait_for_board(due=1)
    assert wait_until(
        lambda: [kind for kind, _ in running_campaign.get_journal_entries("alert", "cleared")] == ["alert", "cleared"]
    )


def test_daemon_rejects_unauthenticated_unknown_and_duplicate_agents(running_campaign, tmp_path):
    SANITIZED.check_output("beamrig", "init", tmp_path / "other")
    (tmp_path / "faults").write_text("")
    running_campaign.start_agent("a", "--key", tmp_path / "other/campaign.key")
    running_campaign.start_agent("a", "--strikes", tmp_path / "faults", "--spool", tmp_path)
    running_campaign.start_agent("c")
    assert (
        running_campaign.wait_for_log_text("check that --key is this campaign's key")
        and running_campaign.wait_for_log_text("injects faults")
        and running_campaign.wait_for_log_text("no board of that name")
    )
    for invalid_bytes in (b"", b"GET / HTTP/1.1\r\n" * 9, b"BEAMRIG1" + b"\xff" * 99, b"BEAMRIG1" + bytes(99)):
        with socket.create_connection(("127.0.0.1", running_campaign.agent_port)) as connection:
            connection.sendall(invalid_bytes)
    assert (
        running_campaign.execute_sql("SELECT count(*) FROM runs") == [(0,)]
        and running_campaign.get_status()["rejected_connections"] >= 7
    )

    idle_connections = [socket.create_connection(("127.0.0.1", running_campaign.agent_port)) for _ in range(400)]
    running_campaign.start_agent()
    running_campaign.wait_for_running_pid()
    for connection in idle_connections:
        connection.close()
    duplicate_agent = ScriptedAgent(running_campaign)
    assert "another agent" in duplicate_agent.connect()["reason"]
    duplicate_agent.close()
    running_campaign.stop_daemon()
    assert running_campaign.get_event_outcomes() == []


def test_replayed_or_corrupt_frame_closes_connection_and_is_counted(campaign):
    campaign.start_daemon()
    corruptions = [
        lambda frame: frame + frame,  # Replayed frame.
        lambda frame: frame[:-1] + bytes([frame[-1] ^ 1]),  # Flipped bit.
        lambda frame: b"\xff" * 4,  # Oversized length.
    ]
    for count, corrupt in enumerate(corruptions, 1):
        agent = ScriptedAgent(campaign)
        agent.connect()
        agent.socket.sendall(
            corrupt(
                agent.encode_frame(type="started", sequence=1, time_ns=agent.get_time_ns(), order={"workload": "w"})
            )
        )
        assert wait_until(lambda count=count: campaign.get_status()["rejected_connections"] == count)
        agent.close()
    campaign.stop_daemon(signal.SIGTERM)
    assert campaign.execute_sql("SELECT count(*) FROM runs") == [(1,)]
