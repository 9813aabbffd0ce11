"""Real processes in network namespaces, under a seeded sequence of faults. BEAMRIG_CHAOS_FAULTS sets their number.

About 20 faults per second are injected into each workload, which logs every wrong output to a ground-truth file that no
agent reads.
"""

import collections
import contextlib
import os
import random
import signal
import subprocess
import sys
import time

import pytest

from tests.support.campaign import Campaign
from tests.support.programs import RELEASE, find_processes_by_argument, get_boottime_ns, wait_until

FAULT_COUNT = int(os.environ.get("BEAMRIG_CHAOS_FAULTS", 24))
BOARDS = "abc"
RANDOM_TRAFFIC_SCRIPT = """
import os, random, socket, sys
for _ in range(300):
    try:
        with socket.create_connection((sys.argv[1], 7411), timeout=0.2) as connection:
            connection.sendall(random.choice([b"", b"BEAMRIG1"]) + os.urandom(random.randrange(9000)))
    except OSError:
        break
"""


def run_checked(*command):
    subprocess.run([str(argument) for argument in command], check=True)


class ChaosFixture:
    """One network namespace for the host and one for each board, connected only by veth pairs."""

    def __init__(self, directory, stack):
        self.directory, self.disk, self.rng = directory, directory / "disk", random.Random(1)
        self.namespaces = {name: f"beamrig-{os.getpid()}-{name}" for name in ("host", *BOARDS)}
        for namespace in self.namespaces.values():
            run_checked("ip", "netns", "add", namespace)
            stack.callback(run_checked, "ip", "netns", "delete", namespace)
        run_checked("ip", "-n", self.namespaces["host"], "link", "set", "lo", "up")
        for number, board in enumerate(BOARDS):
            veth_pair = (f"to-{board}", "type", "veth", "peer", "name", "uplink", "netns", self.namespaces[board])
            run_checked("ip", "-n", self.namespaces["host"], "link", "add", *veth_pair)
            for node, device, host_number in (("host", f"to-{board}", 1), (board, "uplink", 2)):
                run_checked(
                    "ip",
                    "-n",
                    self.namespaces[node],
                    "address",
                    "add",
                    f"10.77.{number}.{host_number}/24",
                    "dev",
                    device,
                )
                run_checked("ip", "-n", self.namespaces[node], "link", "set", device, "up")
        self.disk.mkdir()
        run_checked("mount", "-t", "tmpfs", "-o", "size=400m", "beamrig-test", self.disk)
        stack.callback(run_checked, "umount", "--lazy", self.disk)

        self.campaign = stack.enter_context(Campaign(directory / "campaign", RELEASE))
        self.campaign.db, self.bundle = (
            self.disk / "campaign.db",
            RELEASE.create_demo_bundle(directory / "chaos.bundle"),
        )
        self.campaign.write_config(
            self.bundle, BOARDS, database=str(self.campaign.db), agents="0.0.0.0:7411", simulated=True
        )
        self.campaign.write_beam_log()
        self.kill_times_ns = collections.defaultdict(list)  # For each board: kills of its agent or workload.
        self.crashed_pids = set()
        self.agents = {}
        self.start_daemon()
        for board in BOARDS:
            times = (get_boottime_ns() + i * 50_000_000 for i in range(60 * (FAULT_COUNT + 100)))
            (directory / board).write_text("".join(f"{t} activation {self.rng.random()} 22\n" for t in times))
            self.start_agent(board)

    def get_netns_prefix(self, name):
        return "ip", "netns", "exec", self.namespaces[name]

    def get_host_address(self, board):
        return f"10.77.{BOARDS.index(board)}.1"

    def start_daemon(self):
        self.campaign.daemon = self.campaign.spawn(
            "beamrigd", self.campaign.config_path, prefix=self.get_netns_prefix("host")
        )

    def start_agent(self, board):
        options = ("--name", board, "--key", self.campaign.key_path, "--strikes", self.directory / board)
        self.agents[board] = self.campaign.spawn(
            "beamrig-dut",
            "agent",
            "--host",
            self.get_host_address(board),
            *options,
            prefix=self.get_netns_prefix(board),
        )

    def sleep_randomly(self, max_s):
        time.sleep(self.rng.uniform(0, max_s))

    def kill_daemon(self, board):
        self.campaign.stop_daemon(signal.SIGKILL)
        self.sleep_randomly(1.5)
        self.start_daemon()

    def kill_agent(self, board):
        self.kill_times_ns[board].append(get_boottime_ns())
        self.agents[board].kill()
        self.agents[board].wait()
        self.sleep_randomly(0.5)
        self.start_agent(board)

    def kill_workload(self, board):
        for pid in set(find_processes_by_argument(self.bundle)) & set(
            find_processes_by_argument(f"{self.directory / board}\0")
        ):
            self.kill_times_ns[board].append(get_boottime_ns())
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                self.crashed_pids.add(pid)

    @contextlib.contextmanager
    def drop_packets(self, board, percent):
        rule = f"numgen random mod 100 < {percent} drop" if percent < 100 else "drop"
        chains = " ".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; {rule}; }};" for hook in ("prerouting", "postrouting")
        )
        run_checked(*self.get_netns_prefix(board), "nft", f"table ip chaos {{ {chains} }}")
        yield
        run_checked(*self.get_netns_prefix(board), "nft", "delete table ip chaos")

    def partition(self, board):
        with self.drop_packets(board, 100):
            self.sleep_randomly(self.rng.choice([1, 2, 7]))
            self.maybe_inject_nested_fault()

    def lose_packets(self, board):
        with self.drop_packets(board, 30):
            self.sleep_randomly(2)
            self.maybe_inject_nested_fault()

    def send_random_traffic(self, board):
        run_checked(
            *self.get_netns_prefix(board), sys.executable, "-c", RANDOM_TRAFFIC_SCRIPT, self.get_host_address(board)
        )

    def fill_disk(self, board):
        """Fill the disk for at least 1 s. The WAL is truncated first, or SQLite could reuse its allocated space."""
        self.campaign.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        with contextlib.suppress(OSError), (self.disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 22))
        time.sleep(1)
        self.maybe_inject_nested_fault()
        (self.disk / "filler").unlink()

    def maybe_inject_nested_fault(self):
        """With probability 0.6, inject a second fault while the first is still active."""
        if self.rng.random() < 0.6:
            self.rng.choice([self.kill_daemon, self.kill_agent, self.kill_workload])(self.rng.choice(BOARDS))
            self.sleep_randomly(1)

    def are_all_boards_running(self):
        status = RELEASE.run("beamrig", "status", "--db", self.campaign.db)
        return status.stdout.count(" running ") == len(BOARDS)


@pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")
def test_every_record_is_stored_exactly_once_under_random_faults(tmp_path):
    with contextlib.ExitStack() as stack:
        fixture = ChaosFixture(tmp_path, stack)
        campaign = fixture.campaign
        wait_until(fixture.are_all_boards_running)
        fault_actions = [
            fixture.kill_daemon,
            fixture.kill_agent,
            fixture.kill_workload,
            fixture.partition,
            fixture.lose_packets,
            fixture.send_random_traffic,
            fixture.fill_disk,
        ]
        faults = (fault_actions * FAULT_COUNT)[:FAULT_COUNT]
        fixture.rng.shuffle(faults)
        for fault in faults:
            fault(fixture.rng.choice(BOARDS))
            fixture.sleep_randomly(0.6)
            assert campaign.daemon.poll() is None, campaign.log_path.read_text()[-2000:]
        time.sleep(7)
        wait_until(fixture.are_all_boards_running, timeout_s=40)
        campaign.run_command("stop")

        assert (
            campaign.execute_sql("PRAGMA integrity_check") == [("ok",)]
            and campaign.execute_sql("PRAGMA foreign_key_check") == []
        )
        assert campaign.get_journal_entries("gap", "foreign") == [] and "disk is full" in campaign.log_path.read_text()
        stored = campaign.execute_sql(
            "SELECT pid, iteration FROM events e JOIN runs r ON r.id = run_id JOIN outputs ON event_id = e.id"
        )
        produced, produced_near_kill = set(), set()
        for board in BOARDS:
            for entry_type, time_ns, pid, iteration in map(
                str.split, (tmp_path / f"{board}.truth").read_text().splitlines()
            ):
                if entry_type != "struck":
                    is_near_kill = any(
                        abs(int(time_ns) - kill_time_ns) < 50_000_000 for kill_time_ns in fixture.kill_times_ns[board]
                    )
                    (produced_near_kill if is_near_kill else produced).add((int(pid), int(iteration)))
        assert len(stored) == len(set(stored)) and produced <= set(stored) <= produced | produced_near_kill
        assert len(produced) > 20 * FAULT_COUNT

        crashes = campaign.execute_sql("SELECT pid FROM events JOIN runs r ON r.id = run_id WHERE cause = 'crash'")
        assert sorted(pid for (pid,) in crashes) == sorted(fixture.crashed_pids)
        assert (
            campaign.execute_sql(
                "SELECT run_id FROM events WHERE class = 'due' AND set_aside IS NULL GROUP BY 1 HAVING count(*) > 1"
            )
            == []
        )
        assert (
            campaign.execute_sql(
                "SELECT id FROM runs WHERE iterations != (SELECT total(iterations) FROM progress WHERE run_id = id)"
            )
            == []
        )
        print(
            f"{FAULT_COUNT} faults; {len(stored)} SDCs stored once; "
            f"{len(produced_near_kill - set(stored))} died with their process"
        )
