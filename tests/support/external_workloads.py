"""Helpers that run external programs as workloads, under an agent or on an agentless board."""

import getpass
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.campaign import find_free_port
from tests.support.programs import ROOT, wait_until, wait_until_equal

REPORTER = ROOT / "build/sanitized/tests/reporter"
SHORT_TIMEOUTS = {"hang": "1s", "silence": "1.5s"}


def find_free_udp_port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def create_sequence_command(campaign, *commands):
    """Return a command that runs the next of `commands` each time it starts, and then repeats the last one.

    Each start writes its process id to the file "pid" and appends a line to the file "starts".
    """
    cases = "".join(f"{start_number}) {command};;\n" for start_number, command in enumerate(commands[:-1], 1))
    script = campaign.directory / "sequence.sh"
    script.write_text(
        f"cd {campaign.directory}; echo $$ >pid; echo >>starts\n"
        f"case $(wc -l <starts) in\n{cases}*) {commands[-1]};;\nesac\n"
    )
    return f"sh {script}"


def format_kill_command(campaign):
    """Return a command that kills the process in the file "pid", if its working directory is still the campaign's."""
    return f"cd {campaign.directory}; [ /proc/$(cat pid)/cwd -ef . ] && kill -9 $(cat pid)"


def read_workload_pid(campaign):
    """Return the process id that the latest start of a sequence command recorded."""
    return int((campaign.directory / "pid").read_text())


def format_sender_command(port, steps):
    """Return a command that runs log_sender.py with the space-separated `steps`, sending to UDP port `port`."""
    return f"exec {sys.executable} -S {ROOT}/tests/support/log_sender.py {port} {steps}"


def start_with_agent(campaign, command, *options, timeouts=SHORT_TIMEOUTS, **workload_settings):
    """Start a daemon, and an agent that runs `command` as its workload. Return the agent's process."""
    campaign.write_config(workloads=[{"name": "w", "command": command, **workload_settings}], timeouts=timeouts)
    campaign.write_beam_log()
    campaign.start_daemon()
    return campaign.start_agent("a", "--allow-commands", *options)


def start_agentless(campaign, command, port, shell="sh", reboot=None, switch=None, timeouts=SHORT_TIMEOUTS, kill=None):
    """Start a daemon that runs `command` through `shell` and receives libLogHelper datagrams on `port`."""
    kill = kill or format_kill_command(campaign)
    agentless = {"address": "127.0.0.1", "port": port, "shell": shell, "reboot": reboot}
    campaign.write_config(
        workloads=[{"name": "w", "command": command, "kill": kill, "reports": "libLogHelper"}],
        board_settings={"a": {"agentless": agentless, **({"switch": "s", "outlet": 3} if switch else {})}},
        switches=[switch.settings] if switch else [],
        timeouts=timeouts,
    )
    campaign.write_beam_log()
    campaign.start_daemon()


def collect_run_endings(campaign, run_count):
    """Wait until a later run iterates, stop the daemon, and return the endings of the first `run_count` runs."""
    wait_until(lambda: campaign.execute_sql("SELECT 1 FROM runs WHERE id > ? AND iterations > 0", run_count), 40)
    campaign.stop_daemon()
    return [
        ending for (ending,) in campaign.execute_sql("SELECT ending FROM runs WHERE id <= ? ORDER BY id", run_count)
    ]


class SshServer:
    """An OpenSSH server on the loopback interface, with its own keys. `shell` is the command that logs in to it."""

    def __init__(self, directory):
        self.directory, self.port = directory, find_free_port()
        for name in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / name], check=True)
        (directory / "known").write_text(f"[127.0.0.1]:{self.port} {(directory / 'host.pub').read_text()}")
        (directory / "sshd.conf").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {directory}/host\nAuthorizedKeysFile {directory}/user.pub\n"
            f"SetEnv HOME={directory}\nKexAlgorithms curve25519-sha256\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        )
        self.shell = (
            f"ssh -T -F none -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile={directory}/known "
            f"-i {directory}/user -p {self.port} {getpass.getuser()}@127.0.0.1 sh"
        )
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception_info):
        self.stop()

    def start(self):
        self.process = subprocess.Popen(
            ["/usr/sbin/sshd", "-D", "-f", self.directory / "sshd.conf", "-E", self.directory / "log"]
        )
        wait_until_equal(lambda: subprocess.run(self.shell, shell=True, input=b"", capture_output=True).returncode, 0)

    def stop(self):
        self.process.kill()
        self.process.wait()
