"""The agent's own behavior: spooling, recovery without a daemon, telemetry and systemd notification."""

import os
import signal
import socket

import pytest

from tests.support.mock_nvml import WITH_MOCK_NVML
from tests.support.programs import SANITIZED, find_processes_by_argument, wait_until, wait_until_equal


def wait_for_new_workload_pid(bundle, previous_pid):
    return wait_until(lambda: set(find_processes_by_argument(bundle)) - {previous_pid}).pop()


def count_spooled_records(campaign, kind):
    """Return the number of records of type `kind` in the spool's last run, which the agent started after an exit."""
    after_exit = (campaign.directory / "spool/a.spool").read_bytes().partition(b'"type":"exited"')[2]
    return after_exit.rpartition(b'"type":"started"')[2].count(f'"type":"{kind}"'.encode())


def test_agent_without_daemon_restarts_failed_workloads_and_next_agent_delivers_records(running_campaign, bundle):
    agent = running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    running_campaign.stop_daemon(signal.SIGTERM)
    for signal_number in (signal.SIGKILL, signal.SIGSTOP):
        os.kill(pid, signal_number)
        pid = wait_for_new_workload_pid(bundle, pid)
        wait_until(lambda: count_spooled_records(running_campaign, "progress"))
    agent.kill()
    agent.wait()

    running_campaign.start_agent()
    running_campaign.start_daemon()
    wait_until_equal(
        lambda: running_campaign.execute_sql("SELECT count(*) FROM runs"), [(4,)]
    )  # Replayed runs are also briefly shown as running.
    running_campaign.wait_for_running_pid(previous_pid=pid)
    running_campaign.stop_daemon()
    assert [(event["cause"], event["cured_by"], event["left_out"]) for event in running_campaign.get_events()] == [
        ("crash", "restart", None),
        ("hang", "restart", None),
    ]
    assert running_campaign.execute_sql("SELECT ending FROM runs") == [
        ("crash",),
        ("hang",),
        ("unknown",),
        ("stopped",),
    ]
    overlap_query = "SELECT count(*) FROM runs a, runs b WHERE a.id < b.id AND a.ended_us > b.started_us + 50000"
    assert running_campaign.execute_sql(overlap_query) == [(0,)]
    assert running_campaign.get_journal_entries("gap", "foreign") == []


def create_spool_with_crash(running_campaign):
    """Crash a workload while no daemon runs, stop the agent, and return the path of its spool."""
    agent = running_campaign.start_agent()
    pid = running_campaign.wait_for_running_pid()
    running_campaign.stop_daemon(signal.SIGTERM)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: count_spooled_records(running_campaign, "ready"))
    agent.terminate()
    assert agent.wait(20) == 0
    return running_campaign.directory / "spool/a.spool"


def test_corrupt_spool_loses_only_the_corrupt_record(running_campaign):
    spool = create_spool_with_crash(running_campaign)
    content = spool.read_bytes()
    offset = content.rindex(b'"type":"ready"')
    spool.write_bytes(content[:offset] + b"?" + content[offset + 1 :] + content[40:70])
    running_campaign.start_daemon()
    running_campaign.start_agent()
    running_campaign.wait_for_board(due=1, state="running")
    assert running_campaign.get_journal_entries("gap") == [("gap", "1 of its agent's records never came")]
    assert len(list(spool.parent.glob("a.spool.*"))) == 1


def test_spool_of_another_campaign_is_preserved_and_not_delivered(running_campaign, bundle):
    spool = create_spool_with_crash(running_campaign)
    content = spool.read_bytes()
    running_campaign.db.unlink()
    running_campaign.start_daemon()
    running_campaign.start_agent()
    running_campaign.wait_for_running_pid()
    assert running_campaign.get_events() == [] and [path.read_bytes() for path in spool.parent.glob("a.spool.*")] == [
        content
    ]


def test_agent_buffers_records_in_memory_when_spool_is_unwritable(running_campaign):
    agent = running_campaign.start_agent("a", "--spool", "/proc/nowhere")
    pid = running_campaign.wait_for_running_pid()
    running_campaign.stop_daemon(signal.SIGTERM)
    os.kill(pid, signal.SIGKILL)
    running_campaign.start_daemon()
    running_campaign.wait_for_board(due=1, state="running")
    running_campaign.stop_daemon(signal.SIGTERM)
    agent.terminate()
    assert agent.wait(20) == 1 and running_campaign.wait_for_log_text('"type":"exited"')


def test_second_agent_on_same_spool_is_rejected(running_campaign):
    running_campaign.start_agent()
    running_campaign.wait_for_running_pid()
    assert "another agent named a" in SANITIZED.run_expecting_error(
        "beamrig-dut", "agent", "--host", "127.0.0.1:1", "--name", "a", "--key", running_campaign.key_path
    )


def test_due_includes_gpu_telemetry_and_last_operation(running_campaign):
    running_campaign.start_agent(programs=WITH_MOCK_NVML)
    pid = running_campaign.wait_for_running_pid()
    wait_until(lambda: running_campaign.execute_sql("SELECT 1 FROM telemetry"))
    os.kill(pid, signal.SIGKILL)
    running_campaign.wait_for_board(due=1)
    (event,) = running_campaign.get_events()
    clocks = {"sm_clock_mhz": 1500, "memory_clock_mhz": 7000}
    assert event["telemetry"]["gpus"] == [
        {"index": 0, "temperature_c": 61, **clocks, "ecc": True, "ecc_corrected": 12, "ecc_uncorrected": 1}
    ]
    layers = ("blocks", "patches", "patch_embed", "tokens", "pool", "norm", "head")
    phases = ("(start)", "(output)", "(between iterations)")
    assert event["details"]["operation"].split(".")[0] in (*layers, *phases)


def test_hung_nvml_does_not_block_workload_restart(running_campaign):
    agent = running_campaign.start_agent(programs=WITH_MOCK_NVML.with_env(CUDA_EMULATOR_NVML="hang"))
    pid = running_campaign.wait_for_running_pid()
    os.kill(pid, signal.SIGKILL)
    running_campaign.wait_for_running_pid(previous_pid=pid)
    with open(f"/proc/{agent.pid}/task/{agent.pid}/children") as file:
        (telemetry_pid,) = set(map(int, file.read().split())) & set(find_processes_by_argument("telemetry"))
    os.kill(telemetry_pid, signal.SIGKILL)


@pytest.mark.parametrize("program", ["daemon", "agent"])
def test_program_sends_ready_and_watchdog_notifications_to_systemd(campaign, program, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0beamrig-test-{os.getpid()}")
        notify_socket.settimeout(10)
        programs = SANITIZED.with_env(NOTIFY_SOCKET=f"@beamrig-test-{os.getpid()}")
        if program == "agent":
            campaign.start_agent(programs=programs)
        else:
            campaign.spawn("beamrigd", campaign.config_path, programs=programs)
        assert [notify_socket.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
