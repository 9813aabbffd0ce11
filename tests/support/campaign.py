"""A campaign in a temporary directory, with a real daemon and real agents on the loopback interface."""

import contextlib
import datetime
import json
import signal
import socket
import sqlite3
import subprocess
import time
import urllib.request

from tests.support.programs import SANITIZED, wait_until

FACILITY_FACTOR = 2e5
ATTENUATION = 0.5
COUNTS_PER_S = 20
FLUX = FACILITY_FACTOR * ATTENUATION * COUNTS_PER_S


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch_url(url, body=None, **headers):
    """Return the response body of `url`, bypassing any proxy. The request is a POST if `body` is given."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, headers), timeout=10) as response:
        return response.read().decode()


def format_count_row(seconds, count, zone=datetime.UTC):
    """Return one row of a ChipIR count log for the Unix time `seconds` and the cumulative counter value `count`."""
    timestamp = datetime.datetime.fromtimestamp(seconds, zone)
    return f"{timestamp:%d/%m/%Y %H:%M:%S} .{timestamp.microsecond // 1000:03}  01 02 03 {count:011} 241.74 38.10\r\n"


def format_constant_beam_log(start, seconds):
    """Return a ChipIR count log of an uninterrupted beam, in which fluence equals FLUX times the duration."""
    rows = (format_count_row(int(start) + t, COUNTS_PER_S * t) for t in range(0, seconds + 1, 3))
    return "Data From ChipIR\r\n" + "".join(rows)


class Campaign:
    """Owns a campaign's files and processes. On exit it kills the processes and fails on any sanitizer report."""

    def __init__(self, directory, programs=SANITIZED):
        self.directory, self.programs = directory, programs
        self.db = directory / "campaign.db"
        self.config_path, self.key_path = directory / "campaign.yaml", directory / "campaign.key"
        self.counts_directory, self.log_path = directory / "counts", directory / "processes.log"
        self.agent_port, self.status_port = find_free_port(), find_free_port()
        self.url = f"http://127.0.0.1:{self.status_port}"
        self.processes, self.daemon = [], None
        programs.check_output("beamrig", "init", directory)
        self.counts_directory.mkdir()
        self.kernel_log_path = directory / "kernel.log"
        self.kernel_log_path.touch()
        self.write_config()

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        for process in self.processes:
            process.kill()
            process.wait()
        log = self.log_path.read_text(errors="replace") if self.log_path.exists() else ""
        assert "Sanitizer" not in log and "runtime error" not in log, log

    def write_config(self, bundle="none.bundle", boards=("a",), workload=None, board_settings=None, **overrides):
        """Write the campaign file.

        It defines one workload, "w", which `workload` extends. `board_settings` maps a board's name to additional keys,
        and `overrides` replaces top-level keys.
        """
        settings = {
            "name": "test",
            "agents": f"127.0.0.1:{self.agent_port}",
            "status": f"127.0.0.1:{self.status_port}",
            "beam": {"counts": "counts", "timezone": "UTC", "facility_factor": FACILITY_FACTOR},
            "workloads": [{"name": "w", "bundle": str(bundle), "threads": 1, **(workload or {})}],
            "boards": [{"name": board, "workloads": "w", **(board_settings or {}).get(board, {})} for board in boards],
            "positions": [{"board": board, "attenuation": ATTENUATION} for board in boards],
            **overrides,
        }
        self.config_path.write_text(json.dumps(settings, indent=1))

    def write_beam_log(self, ahead_s=600):
        """Write a constant-beam count log that starts 600 s ago and ends `ahead_s` seconds from now.

        The status treats a log that ends more than 60 s in the future as being in the wrong time zone.
        """
        log = format_constant_beam_log(time.time() - 600, 600 + ahead_s)
        (self.counts_directory / "countlog-constant.txt").write_text(log)

    def spawn(self, *command, programs=None, prefix=()):
        """Start a program whose output is appended to `log_path`, and which is killed when the campaign exits."""
        with self.log_path.open("a") as log:
            process = (programs or self.programs).start(*command, prefix=prefix, stdout=log, stderr=subprocess.STDOUT)
        self.processes.append(process)
        return process

    def start_daemon(self):
        """Start beamrigd, and wait until its status lists the boards."""
        self.daemon = self.spawn("beamrigd", self.config_path)
        self.wait_for_daemon()

    def wait_for_daemon(self):
        """Wait until the status of the running daemon lists the boards."""

        def has_board_status():
            assert self.daemon.poll() is None, self.log_path.read_text()
            with contextlib.suppress(OSError):
                return self.get_status()["duts"]

        wait_until(has_board_status)

    def stop_daemon(self, signal_number=signal.SIGINT):
        """Send `signal_number` to beamrigd, and assert that it exits with the corresponding status."""
        self.daemon.send_signal(signal_number)
        expected_status = -signal_number if signal_number == signal.SIGKILL else 0
        assert self.daemon.wait(30) == expected_status, self.log_path.read_text()

    def start_agent(self, name="a", *options, programs=None):
        """Start an agent for the board `name`, and return its process."""
        address = f"127.0.0.1:{self.agent_port}"
        default_options = ("--host", address, "--name", name, "--key", self.key_path)
        default_options += ("--kernel-log", self.kernel_log_path)
        return self.spawn("beamrig-dut", "agent", *default_options, *options, programs=programs)

    def get_status(self):
        return json.loads(fetch_url(f"{self.url}/status.json"))

    def wait_for_board(self, name="a", **expected_fields):
        """Wait until the board's status matches `expected_fields`, and return that status.

        Each keyword argument gives either the expected value of a field or a predicate for it.
        """

        def get_board_status():
            return next(board for board in self.get_status()["duts"] if board["name"] == name)

        def has_expected_fields(board):
            return all(
                expected(board[key]) if callable(expected) else board[key] == expected
                for key, expected in expected_fields.items()
            )

        return wait_until(
            get_board_status, predicate=has_expected_fields, description=f"board {name!r} has {expected_fields}"
        )

    def wait_for_running_pid(self, name="a", previous_pid=None):
        """Wait until the board runs a workload process other than `previous_pid`, and return its process id."""
        return self.wait_for_board(name, state="running", pid=lambda pid: pid not in (None, previous_pid))["pid"]

    def get_event_outcomes(self):
        """Return (board, cause, exclusion reason) for each event. The reason is None if the event is counted."""
        return [(event["dut"], event["cause"], event["left_out"]) for event in self.get_events()]

    def wait_for_log_text(self, text):
        """Wait until the output of the campaign's processes contains `text`."""
        return wait_until(
            self.log_path.read_text, predicate=lambda log: text in log, description=f"the log has {text!r}"
        )

    def get_alerts(self):
        """Return the active alerts, indexed by key."""
        return {alert["key"]: alert for alert in self.get_status()["alerts"]}

    def get_journal_entries(self, *kinds):
        """Return (kind, text) for each journal entry whose kind is in `kinds`."""
        return [
            (entry["kind"], entry["text"]) for entry in self.run_command("journal")["entries"] if entry["kind"] in kinds
        ]

    def execute_sql(self, query, *parameters):
        with contextlib.closing(sqlite3.connect(self.db, timeout=10)) as db, db:
            return db.execute(query, parameters).fetchall()

    def run_command(self, command, *options):
        """Run `beamrig COMMAND --json` on the campaign's database, and return the parsed output."""
        return self.programs.run_json("beamrig", command, "--db", self.db, *options)

    def get_events(self):
        return self.run_command("events")["events"]

    def get_rates(self, dut="a", workload="w"):
        """Return the rows of `beamrig fit` for one board and workload, indexed by event class."""
        return {
            row["class"]: row
            for row in self.run_command("fit")["rows"]
            if (row["dut"], row["workload"]) == (dut, workload)
        }
