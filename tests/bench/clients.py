"""The overhead of libbeamrig, and the import time of a large log archive."""

import os
import random
import subprocess
import time

from tests.support.campaign import Campaign
from tests.support.external_workloads import start_with_agent
from tests.support.logs import LogArchive, format_log_name, format_server_log, generate_run_lines
from tests.support.programs import RELEASE, ROOT, wait_until

RUN_S = 864


def benchmark_library(directory):
    program, library_directory = directory / "reporter", ROOT / "build/lib"
    source = (ROOT / "tests/support/reporter.c", f"-I{ROOT}/dut/client")
    subprocess.run(
        ["cc", "-O2", *source, f"-L{library_directory}", f"-Wl,-rpath,{library_directory}", "-lbeamrig", "-o", program],
        check=True,
    )
    standalone_output = subprocess.run([program, "time", "10000000"], capture_output=True, text=True, check=True).stdout
    yield (
        "CPU time for an iteration's begin and end, with no agent",
        standalone_output.split("note -- ")[1].splitlines()[0],
    )
    with Campaign(directory / "campaign", RELEASE) as campaign:
        start_with_agent(campaign, f"{program} time 10000000 iterate -1")
        yield "the same under an agent", wait_until(lambda: campaign.get_journal_entries("workload"))[0][1]


def measure_command(*command):
    """Return the command's wall-clock seconds, CPU seconds and peak resident memory in MiB."""
    start_time = time.perf_counter()
    process = RELEASE.start(
        *command, prefix=("/usr/bin/time", "-f", "%U %S %M"), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    user, system, peak_kib = process.communicate()[1].split()[-3:]
    assert process.returncode == 0
    return time.perf_counter() - start_time, float(user) + float(system), int(peak_kib) / 1024


def benchmark_log_import(directory):
    """Four boards each have a run of 845 timestamped lines every 864 s. The count log always covers five days."""
    rng = random.Random(1)
    for log_count in (500, 2000, 8000):
        archive = LogArchive(directory / str(log_count), RELEASE, 5 * 86400)
        for number in range(log_count):
            start, board = number // 4 * RUN_S, "abcd"[number % 4]
            sdcs = {rng.randrange(1, 800): ["critical p: [1, 2], r: 1.5, e: 2.5"] * 3 for _ in range(8)}
            text = format_server_log(start, generate_run_lines(815, sdcs), "#SERVER_DUE:soft APP reboot", 12)
            archive.write_log(format_log_name(start, board=board), text)
        os.sync()
        line_count = sum(path.read_bytes().count(b"\n") for path in archive.logs_directory.iterdir())
        import_s, import_cpu_s, import_peak_mib = measure_command(
            "beamrig", "import", "logs", "--db", archive.db, "--timezone", "UTC", archive.logs_directory
        )
        fit_s, fit_cpu_s, _ = measure_command("beamrig", "fit", "--db", archive.db)
        yield (
            f"import and fit of {log_count} logs with {line_count / 1e6:.2f} million lines",
            f"{import_s + fit_s:.2f} s ({import_cpu_s + fit_cpu_s:.2f} s of CPU); "
            f"the import peaks at {import_peak_mib:.0f} MiB",
        )
