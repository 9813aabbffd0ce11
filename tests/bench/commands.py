"""The time of every command on a tenth of a typical campaign, a typical one, and ten times that."""

import contextlib
import datetime
import json
import resource
import shutil
import sqlite3
import time
from subprocess import DEVNULL, PIPE

import numpy as np

from tests.support.campaign import ATTENUATION, FACILITY_FACTOR, Campaign, format_count_row
from tests.support.mock_switches import MockSwitch
from tests.support.programs import RELEASE
from tests.support.synthetic import format_iso_time

DAYS = (0.5, 5, 50)
BOARDS = "abcdef"
RUN_S = 1295  # Gives 2,000 runs in five days.
SDCS_PER_RUN = 10
WORKLOAD_COMMAND = 'while :; do echo "@beamrig end"; sleep 0.5; done'
DETAILS = {"critical": False, "batch": 1, "wrong_values": 3, "nans": 0, "infs": 0, "shape": "row", "rows": 1}

# Each is timed three times, or once if it takes 0.5 s or more.
READ_COMMANDS = """
status
status --json
events
events --dut a --class due
events --id 100
events --json
events --last 1000 --export {scratch}
fit
fit --json
fit --by hour --format csv
fit --by model,cause --pool
fit --from {early} --to {late}
fit --tolerance 0.01
fit --events 30 --fluence 1e10
compare
compare --events 283,3 --fluence 3e10,3e10
plan
plan --apart
plan --fit 20 --beam-flux 5e6
audit
report --output {scratch}.html
fluence --dut a --from {early} --to {late}
journal
journal --last 20
positions
exclude
beam
offset counts
import counts --timezone UTC {directory}/counts
"""
# These are timed once, in this order.
WRITE_COMMANDS = """
init {directory}/another
demo --duration 1s --dir {directory}/demo
note text
exclude --from {late} --to {end} --reason text
exclude --undo 1
beam on --flux 5e6 --at {start}
offset counts --set 2s
import positions {directory}/table.csv
positions --drop table.csv
export logs {directory}/logs
import logs --timezone UTC {directory}/logs --db {directory}/old.db
import counts --timezone UTC {directory}/counts --db {directory}/old.db
offset logs all --set 1s --db {directory}/old.db
import logs --replace --timezone UTC {directory}/logs/a --db {directory}/old.db
import radiation-setup {directory}/server.yaml --output {directory}/converted.yaml
"""
DAEMON_COMMANDS = """
check {directory}/campaign.yaml
status
status --url {url}
fit
note text
next
pause
resume
power a on
reload
exclude --from {late} --to {end} --reason text
offset counts --set 0
stop
"""


def write_counts(campaign, start, seconds):
    """Write one count log per day, for a beam that is off 20% of the time. Return the times and the counts."""
    rng = np.random.default_rng(1)
    times = start + np.arange(0, seconds, 3)
    is_beam_on = np.searchsorted(start + np.cumsum(rng.exponential([2400, 600] * (seconds // 1000))), times) % 2 == 0
    counts = np.cumsum(rng.poisson(60 * is_beam_on))
    times_of_day = [f"{t // 3600:02}:{t // 60 % 60:02}:{t % 60:02}" for t in range(86400)]
    for day in np.unique(times // 86400).tolist():
        date, is_in_day = datetime.datetime.fromtimestamp(day * 86400, datetime.UTC), times // 86400 == day
        row_format = f"{date:%d/%m/%Y} {{}} .000  01 02 03 {{:011}} 241.74 38.10\r\n"
        rows = map(
            row_format.format, (times_of_day[t % 86400] for t in times[is_in_day].tolist()), counts[is_in_day].tolist()
        )
        (campaign.counts_directory / f"countlog-{date:%F}.txt").write_text("".join(rows))
    return times, counts


def add_runs(db, start, seconds):
    """Each day has its own model, which alternates with its hardened version. Every run ends in a crash."""
    for number in range(seconds // RUN_S):
        start_us, model, hardened = (start + number * RUN_S) * 10**6, f"m{number * RUN_S // 86400}", number % 2
        setup = json.dumps({"batch": 1, "hardening": "maximals" if hardened else "none", "model": model})
        db.execute("INSERT OR IGNORE INTO setups (description) VALUES (?)", (setup,))
        db.execute(
            "INSERT INTO runs (dut_id, workload, arguments, setup_id, started_us, ended_us, reported_us, ending, "
            "iterations, busy_ns) SELECT duts.id, ?, '[]', setups.id, ?, ?3, ?3, 'crash', ?, 1 FROM duts, setups "
            "WHERE description = ?",
            (model + "-hard" * hardened, start_us, start_us + RUN_S * 10**6, RUN_S * 10, setup),
        )
    db.execute(
        "INSERT INTO progress SELECT runs.id, started_us + value + 5e6, started_us + value, started_us + value, 50, "
        "4.99e9 FROM runs CROSS JOIN json_each(?)",
        (json.dumps(list(range(0, RUN_S * 10**6, 5 * 10**6))),),
    )
    db.execute(
        "INSERT INTO journal (time_us, dut_id, kind, text) SELECT started_us, dut_id, 'turn', workload FROM runs"
    )


def add_events(db, times, counts):
    """Insert SDCs that are uniformly distributed over the fluence, and one DUE for each run."""
    rng = np.random.default_rng(2)
    runs = np.array(db.execute("SELECT id, started_us FROM runs ORDER BY id").fetchall()).reshape(-1, len(BOARDS), 2)
    sdc_times_us = np.interp(np.sort(rng.uniform(0, counts[-1], runs.size // 2 * SDCS_PER_RUN)), counts, times) * 1e6
    run_indices = np.searchsorted(runs[:, 0, 1], sdc_times_us, "right") - 1
    sdc_runs = runs[run_indices, rng.integers(len(BOARDS), size=len(sdc_times_us))].tolist()
    differences = (10 ** rng.uniform(-6, 1, len(sdc_times_us))).tolist()
    db.executemany(
        "INSERT INTO events (run_id, time_us, class, iteration, details) VALUES (?, ?, ?, ?, ?)",
        (
            (run, time_us, "critical_sdc" if difference > 1 else "sdc", (time_us - start_us) // 10**5 + 1, details)
            for (run, start_us), time_us, difference in zip(
                sdc_runs, map(round, sdc_times_us.tolist()), differences, strict=True
            )
            if time_us < start_us + RUN_S * 10**6 and (details := json.dumps({**DETAILS, "max_difference": difference}))
        ),
    )
    db.execute("INSERT INTO outputs SELECT id, zeroblob(400) FROM events")
    db.execute(
        "INSERT INTO events (run_id, time_us, class, cause, cured_by, details) "
        "SELECT id, ended_us, 'due', 'crash', 'restart', '{\"signal\": 11}' FROM runs"
    )


def write_inputs(directory):
    (directory / "table.csv").write_text("board,attenuation,factor\n" + "".join(f"{name},0.8,3e5\n" for name in BOARDS))
    (directory / "gemm.json").write_text(json.dumps([{"exec": "gemm", "killcmd": "true", "codename": "gemm"}]))
    machine = {"ip": "127.0.0.1", "receive_port": 1024, "hostname": "a", "username": "u", "json_files": "gemm.json"}
    (directory / "a.yaml").write_text(json.dumps(machine))
    server = {"server_ip": "127.0.0.1", "machines": [{"cfg_file": "a.yaml", "enabled": True}]}
    (directory / "server.yaml").write_text(json.dumps(server))


def create_campaign(campaign, switch, seconds):
    """Create a campaign that has run for `seconds` until now. Return the commands' placeholders and the last count."""
    start = int(time.time()) - seconds
    campaign.write_config(
        workloads=[{"name": name, "command": WORKLOAD_COMMAND} for name in ("one", "other")],
        boards=BOARDS,
        board_settings={
            name: {"workloads": ["one", "other"], "turn_time": "1h", "switch": "s", "outlet": outlet}
            for outlet, name in enumerate(BOARDS, 1)
        },
        switches=[switch.settings],
        positions=[{"board": name, "attenuation": ATTENUATION, "facility_factor": FACILITY_FACTOR} for name in BOARDS],
    )
    campaign.start_daemon()
    campaign.stop_daemon()
    times, counts = write_counts(campaign, start, seconds)
    with contextlib.closing(sqlite3.connect(campaign.db)) as db, db:
        add_runs(db, start, seconds)
        add_events(db, times, counts)
    campaign.run_command("import", "counts", "--timezone", "UTC", campaign.counts_directory)
    write_inputs(campaign.directory)
    shares = {"start": 0, "early": 0.101, "late": 0.989, "end": 0.99}
    placeholders = {name: format_iso_time(start + round(share * seconds)) for name, share in shares.items()}
    return {
        **placeholders,
        "directory": campaign.directory,
        "scratch": campaign.directory / "scratch",
        "url": campaign.url,
    }, counts[-1]


def get_cpu_s(daemon):
    """Return the CPU seconds of exited child processes plus the daemon's. The clock id is clock_getcpuclockid's."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime + (time.clock_gettime(~daemon.pid << 3 | 2) if daemon else 0)


def get_elapsed_s(start_time, daemon=None):
    """Return the wall-clock and CPU seconds that have passed since the pair `start_time`."""
    return time.perf_counter() - start_time[0], get_cpu_s(daemon) - start_time[1]


def time_command(campaign, command, daemon=None):
    start_time = time.perf_counter(), get_cpu_s(daemon)
    process = RELEASE.start("beamrig", *command.split(), cwd=campaign.directory, stdout=DEVNULL, stderr=PIPE)
    stderr = process.communicate()[1]
    assert process.returncode == 0, f"{command}: {stderr}"
    return get_elapsed_s(start_time, daemon)


def time_best_of_three(campaign, command):
    first = time_command(campaign, command)
    return min([first, *(time_command(campaign, command) for _ in range(2 if first[0] < 0.5 else 0))])


def time_daemon_commands(campaign, placeholders, count):
    start_time = time.perf_counter(), get_cpu_s(None)
    campaign.start_daemon()
    for name in BOARDS:
        campaign.start_agent(name, "--allow-commands")
    for name in BOARDS:
        campaign.wait_for_running_pid(name)
    yield "beamrigd, until every board runs", get_elapsed_s(start_time, campaign.daemon)
    time.sleep(2)
    start_time = time.perf_counter(), get_cpu_s(campaign.daemon)
    for _ in range(2):
        with (campaign.counts_directory / "countlog-now.txt").open("a") as log:
            log.write(format_count_row(time.time(), count := count + 60))
        time.sleep(3)
    yield "beamrigd, left to itself", get_elapsed_s(start_time, campaign.daemon)
    for command in DAEMON_COMMANDS.strip().splitlines():
        yield f"live: {command}", time_command(campaign, command.format(**placeholders), campaign.daemon)


def time_all_commands(directory, days):
    with Campaign(directory, RELEASE) as campaign, MockSwitch("netio", directory) as switch:
        placeholders, count = create_campaign(campaign, switch, round(days * 86400))
        for command in READ_COMMANDS.strip().splitlines():
            yield command, time_best_of_three(campaign, command.format(**placeholders))
        for command in WRITE_COMMANDS.strip().splitlines():
            yield command, time_command(campaign, command.format(**placeholders))
        yield from time_daemon_commands(campaign, placeholders, count)
    shutil.rmtree(directory)


def format_label(command):
    """Return `command` without its path and time arguments."""
    label = " ".join(word for word in command.replace(" --timezone UTC", "").split() if "{" not in word)
    return label.replace("--db", "(into another database)" if "import" in label else "")


def benchmark_commands(directory):
    columns = [list(time_all_commands(directory / f"{days}-days", days)) for days in DAYS]
    yield "seconds on the clock (and on the CPU)", "".join(f"{days:12} days" for days in DAYS) + "  CPU growth"
    for row in zip(*columns, strict=True):
        cells = "".join(f"{f'{wall_s:.3f} ({cpu_time_s:.3f})':>17}" for _, (wall_s, cpu_time_s) in row)
        yield format_label(row[0][0]), f"{cells}{row[-1][1][1] / row[-2][1][1]:11.1f}x"
