"""Recovery time, ingestion rate and resource use of a real daemon and agents on the loopback interface."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.bench.measure import create_vit_b_bundle, measure_median_s
from tests.support import recovery_timing
from tests.support.campaign import Campaign
from tests.support.mock_switches import MockSwitch
from tests.support.programs import RELEASE, wait_until_equal
from tests.support.scripted_agent import NS_PER_S, ScriptedAgent, build_progress


def benchmark_recovery(directory):
    bundle = create_vit_b_bundle(directory)
    for label, seconds in recovery_timing.measure_recovery_times(RELEASE, directory, bundle).items():
        yield f"{label}, ViT-B/16", f"{seconds:.3f} s"
    with Campaign(directory / "frozen", RELEASE) as campaign, MockSwitch("netio", campaign.directory) as switch:
        campaign.write_config(bundle, switches=[switch.settings], board_settings={"a": {"switch": "s", "outlet": 1}})
        campaign.start_daemon()
        agent = campaign.start_agent()
        campaign.wait_for_running_pid()
        freeze_time = time.monotonic()
        agent.send_signal(signal.SIGSTOP)
        wait_until_equal(lambda: len(switch.changes), 2)
        yield "frozen board to power on again, 4 s off included", f"{switch.changes[1][2] - freeze_time:.2f} s"


def benchmark_ingest(directory, count=200_000):
    report = {"critical": False, "wrong_values": 3, "max_difference": 0.01, "nans": 0, "infs": 0, "batch": 0}
    with Campaign(directory / "campaign", RELEASE) as campaign:
        campaign.write_beam_log()
        campaign.start_daemon()
        agent = ScriptedAgent(campaign)
        agent.connect()
        agent.begin_run(agent.get_time_ns())
        sequence_numbers = range(agent.sequence + 1, agent.sequence + 1 + count)
        burst = b"".join(
            agent.encode_frame(type="sdc", sequence=n, time_ns=agent.get_time_ns(), iteration=n, **report)
            for n in sequence_numbers
        )
        agent.sequence = sequence_numbers[-1]
        elapsed_s = measure_median_s(lambda: (agent.socket.sendall(burst), agent.wait_for_commit()), 1)
        assert campaign.execute_sql("SELECT count(*) FROM events") == [(count,)]
    yield f"a burst of {count:,} SDCs, synced and acknowledged", f"{count / elapsed_s:,.0f} a second"


def benchmark_soak(directory):
    """Run the pretrained ViT-B/16 for ten minutes without faults."""
    options = ("--model", "google/vit-base-patch16-224", "--no-faults", "--duts", 1, "--duration", "10m")
    result = RELEASE.run_json("beamrig", "demo", "--dir", directory, *options, timeout=1500)
    yield "iterations", RELEASE.run_json("beamrig", "status", "--db", result["database"])["duts"][0]["iterations"]
    yield "share of the time in checked iterations", f"{result['rows'][0]['duty_cycle']:.3%}"
    yield "events of any kind", len(RELEASE.run_json("beamrig", "events", "--db", result["database"])["events"])


def get_process_usage(pid):
    """Return the process's CPU seconds and resident memory in MiB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    cpu_ticks, resident_pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return cpu_ticks / os.sysconf("SC_CLK_TCK"), resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def send_heartbeats(agents, start_time, first_tick, tick_count):
    """Send ten heartbeats per second from each agent, staggered like real boards, and a progress record every 5 s."""
    for tick in range(first_tick, first_tick + tick_count):
        for index, agent in enumerate(agents):
            if index % 10 == 0:
                time.sleep(max(start_time + (tick + index / len(agents)) / 10 - time.monotonic(), 0))
            state = build_progress(agent.run_start_ns, tick + 1, iteration_s=0.1)
            if (tick + index) % 50 == 0:
                agent.send_record("progress", agent.get_time_ns(), progress=state)
                agent.socket.recv(65536)
            agent.send(type="heartbeat", time_ns=agent.get_time_ns(), progress=state)


def benchmark_many_boards(directory, count=200):
    """Measure the daemon's resource use with `count` boards, for BEAMRIG_SOAK_MINUTES minutes (default 1)."""
    with Campaign(directory / "campaign", RELEASE) as campaign:
        campaign.write_config(boards=[f"b{number}" for number in range(count)])
        campaign.write_beam_log()
        campaign.start_daemon()
        agents = [ScriptedAgent(campaign, f"b{number}") for number in range(count)]
        for agent in agents:
            agent.connect()
            agent.run_start_ns = agent.get_time_ns() - NS_PER_S
            agent.begin_run(agent.run_start_ns)
        start_time = time.monotonic()
        for minute in range(int(os.environ.get("BEAMRIG_SOAK_MINUTES", 1))):
            before_s, _ = get_process_usage(campaign.daemon.pid)
            send_heartbeats(agents, start_time, 600 * minute, 600)
            after_s, resident_mib = get_process_usage(campaign.daemon.pid)
            yield (
                f"{count} boards, minute {minute + 1}",
                f"{(after_s - before_s) / 60:.1%} of a core, {resident_mib:.1f} MiB",
            )
        assert {board["state"] for board in campaign.get_status()["duts"]} == {"running"} and not campaign.get_events()


def benchmark_soak_under_load(directory):
    """Run the soak benchmark with four busy loops per core."""
    busy_loop_command = [sys.executable, "-c", "import time\nend = time.time() + 1500\nwhile time.time() < end: pass"]
    load_processes = [subprocess.Popen(busy_loop_command, start_new_session=True) for _ in range(4 * os.cpu_count())]
    try:
        yield from benchmark_soak(directory)
    finally:
        for process in load_processes:
            process.kill()
            process.wait()
