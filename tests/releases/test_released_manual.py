"""Every command, option and example of the latest release's manual and help still works."""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time

import numpy as np
import pytest
from PIL import Image

from tests.support import logs, models
from tests.support.campaign import COUNTS_PER_S, Campaign, format_constant_beam_log, format_count_row
from tests.support.mock_switches import MockSwitch
from tests.support.programs import SANITIZER_ENV
from tests.support.releases import (
    CURRENT,
    LONG_TIMEOUTS,
    PROVENANCE_KEYS,
    REFERENCE_VERSION,
    assert_no_differences,
    find_differences,
    find_structure_differences,
    get_programs,
    get_release_directory,
)

# The manual's command lines, verbatim, in an order in which each finds the files that it needs.
BOARD_EXAMPLES = r"""
beamrig-dut infer --model google/vit-base-patch16-224 cat.jpg
beamrig-dut bench --model maxvit_large_tf_384 --random-weights --device cuda --precision bf16 --batch 4
beamrig-dut bench --kernel gemm --size 4096 --device cuda
beamrig-dut profile --model M --output m.json imagenet-val/
beamrig-dut inject --model M --profile m.json --figure m.svg photographs/
beamrig-dut golden --model M --harden maximals --profile m.json --device cuda --output m-maximals.bundle photographs/
beamrig-dut far --model M --output m.far images/
beamrig-dut stress --model M --far m.far other-images/
beamrig-dut golden --model M --harden far --far m.far --device cuda --output m-far.bundle photographs/
beamrig-dut golden --model google/vit-base-patch16-224 --device cuda --output vit-b.bundle ~/photographs
beamrig-dut run --bundle vit-b.bundle --duration 10m
beamrig-dut golden --model google/vit-base-patch16-224 --device cuda --batch 4 --output vit-b.bundle photographs/
beamrig-dut run --bundle vit-b.bundle --duration 1m
beamrig-dut run --bundle FILE
beamrig-dut golden --model old.bundle --device cuda --output new.bundle
beamrig-dut inspect
beamrig-dut suite --device cuda photographs/
"""
ANALYSIS_EXAMPLES = r"""
beamrig import logs --timezone Europe/London logs/
beamrig import counts --timezone Europe/London countlog-*.txt
beamrig import counts --timezone ZONE FOLDER
beamrig import positions --timezone Europe/London distances.csv
beamrig positions
beamrig fit
beamrig fit --by model,batchsize --where framework=PyTorch
beamrig fit --events N --fluence X
beamrig compare
beamrig compare A B
beamrig compare --events 283,3 --fluence 3222,3475
beamrig plan
beamrig plan --within 10
beamrig plan --apart
beamrig plan --fit 20 --beam-flux 5.4e6
beamrig audit
beamrig events
beamrig events --dut BOARD --last 1
beamrig events --export FOLDER
beamrig report
beamrig fluence --dut D --from T --to T [--timezone Z]
beamrig export logs FOLDER [--timezone ZONE]
beamrig offset logs
beamrig offset logs 2 --set 7h
beamrig offset logs 2 --set 0
beamrig offset counts --set -1h
beamrig exclude --from 2023-12-07T10:00Z --to 2023-12-07T10:20Z --dut board-a --reason "moved by hand"
beamrig exclude
beamrig exclude --undo 1
beamrig positions --drop NAME
beamrig import radiation-setup server_parameters.yaml
"""
NOMINAL_FLUX_EXAMPLES = r"""
beamrig beam on --flux 5.4e6
beamrig beam off --at 2023-12-07T14:00Z
beamrig beam unknown
beamrig beam --undo 2
beamrig beam on --flux X
"""
DEMO_EXAMPLES = r"""
beamrig demo
beamrig demo --dir d --harden maximals,far,maximals+far --kernel mlp --duration 2m
beamrig report --db d/campaign.db
beamrig demo --duration 4m --duts 6 --seed 7
beamrig demo --model google/vit-base-patch16-224 --images photographs/ --counts countlog-2023-12-07.txt --duration 2m
"""
CAMPAIGN_EXAMPLES = r"""
beamrig init
beamrigd campaign.yaml
beamrig-dut agent --host HOST --name NAME
beamrig check
beamrig check [campaign.yaml]
beamrig status
beamrig status --watch
beamrig status [--url http://HOST:7412] [--watch]
beamrig note TEXT
beamrig next [BOARD...]
beamrig pause
beamrig resume [BOARD...]
beamrig pause [BOARD...]
beamrig pause BOARD
beamrig reload
beamrig resume BOARD
beamrig power BOARD cycle
beamrig power BOARD on\|off\|cycle
beamrig journal
beamrig journal [--last N]
beamrig stop
"""
# Commands that the manual only names, without the arguments that they require.
INCOMPLETE_EXAMPLES = r"""
beamrig fluence
beamrig import
beamrig import logs
beamrig import radiation-setup
beamrig note
beamrig-dut run
"""
EXAMPLE_GROUPS = {
    "board": BOARD_EXAMPLES,
    "analysis": ANALYSIS_EXAMPLES,
    "nominal_flux": NOMINAL_FLUX_EXAMPLES,
    "demo": DEMO_EXAMPLES,
    "campaign": CAMPAIGN_EXAMPLES,
    "incomplete": INCOMPLETE_EXAMPLES,
}

# Regular expressions and replacements that fill in the placeholders, and make each example small enough for a CPU.
SUBSTITUTIONS = (
    (r"--device cuda", "--device cpu"),
    (r"--precision bf16", "--precision fp32"),
    (r"google/vit-base-patch16-224", "M"),
    (r"maxvit_large_tf_384", "maxvit_tiny_tf_224"),
    (r"--size 4096", "--size 64"),
    (r"(bench .*)", r"\1 --duration 200ms"),
    (r"(stress .*)", r"\1 --seeds 1 --most 50 --most-random 1000"),
    (r"(suite .*) photographs/", r"\1 --random-weights --small --only vit-l --batch 1 cat.jpg"),
    (r"(run .*)--duration \w+", r"\1--duration 200ms"),
    (r"(demo .*)--duration \w+", r"\1--duration 5s"),
    (r"demo$", "demo --duration 5s"),
    (r"--bundle FILE", "--bundle vit-b.bundle --iterations 3"),
    (r"old.bundle", "m-far.bundle"),
    (r"inspect$", "inspect new.bundle"),
    (r"~/photographs|imagenet-val/|(other-)?images/", "photographs/"),
    (r"--events N --fluence X", "--events 12 --fluence 3e9"),
    (r"--flux X", "--flux 4e6"),
    (r"--last N", "--last 2"),
    (r"\bA B$", "plain hardened"),
    (r"--from T --to T", "--from 2023-12-07T00:05Z --to 2023-12-07T00:30Z"),
    (r"--timezone Z(ONE)?", "--timezone Europe/London"),
    (r"(import counts .*)FOLDER", r"\1counts"),
    (r"FOLDER --timezone", "exported-local --timezone"),
    (r"FOLDER", "exported"),
    (r"--drop NAME", "--drop distances.csv"),
    (r"\b(BOARD(\.\.\.)?|NAME|D)(?![-\w])", "board-a"),
    (r"TEXT", "'a note'"),
    (r"http://HOST:7412", "$STATUS_URL"),
    (r"--host HOST", "--host $AGENTS_ADDRESS --kernel-log kernel.log"),
)
# Results whose values depend on the current time or on the machine's speed.
TIMING_DEPENDENT_GROUPS = {"nominal_flux", "demo", "campaign"}
TIMING_DEPENDENT_COMMANDS = ("beamrig-dut bench", "beamrig-dut run")
TIMING_DEPENDENT_KEYS = PROVENANCE_KEYS | {"seconds", "undone"}


def read_manual_examples():
    """Return the set of command lines in the manual's shell blocks and inline code."""
    directory = get_release_directory(REFERENCE_VERSION)
    examples = set()
    for page in (directory / "README.md", *directory.glob("docs/*.md")):
        text = page.read_text().replace("./dev demo", "beamrig demo")
        blocks = re.findall(r"```(\w*)\n(.*?)```", text, re.S)
        lines = [line for language, block in blocks if language == "sh" for line in block.splitlines()]
        lines += [line for _, block in blocks for line in block.splitlines() if line.startswith("$ ")]
        lines += re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.S))
        for command in (part for line in lines for part in line.partition("#")[0].split("&&")):
            command = re.sub(r"^(\$|sudo( -u beamrig)?|perf record -e \S+) ", "", " ".join(command.split()))
            if re.match(r"beamrig(d|-dut)? ", command):
                examples.add(command)
    return examples


def list_examples(group):
    return EXAMPLE_GROUPS[group].strip().splitlines()


def expand_example(example):
    """Return the shell commands for `example`: one with and one without each [option], and one for each choice."""
    if optional := re.search(r"\[(.*?)]", example):
        variants = [example.replace(optional[0], replacement) for replacement in ("", optional[1])]
    elif choices := re.search(r"\S+\\\|\S+", example):
        variants = [example.replace(choices[0], choice) for choice in choices[0].split(r"\|")]
    else:
        command = " ".join(example.split())
        for pattern, replacement in SUBSTITUTIONS:
            command = re.sub(pattern, replacement, command)
        return [command]
    return [command for variant in variants for command in expand_example(variant)]


def format_poisson_beam_log(start, seconds):
    """Return a ChipIR count log with Poisson noise. `beamrig check` rejects a counter whose rate is constant."""
    totals = np.random.default_rng(0).poisson(COUNTS_PER_S, seconds).cumsum()
    return "".join(format_count_row(int(start) + elapsed_s, total) for elapsed_s, total in enumerate(totals))


def write_board_inputs(directory):
    config = models.build_small_vit_config({"input_size": [3, 16, 16]})
    models.write_model(directory / "M", config)
    (directory / "photographs").mkdir()
    rng = np.random.default_rng(0)
    for index in range(16):
        Image.fromarray(rng.integers(0, 256, (24, 32, 3), "u1")).save(directory / f"photographs/{index}.jpg")
    shutil.copy(directory / "photographs/0.jpg", directory / "cat.jpg")


def write_analysis_inputs(directory):
    (directory / "counts").mkdir(exist_ok=True)
    for path in ("countlog-2023-12-07.txt", "counts/countlog-2023-12-07.txt"):
        (directory / path).write_text(format_constant_beam_log(logs.START, 3600))
    (directory / "distances.csv").write_text("board,facility_factor,attenuation\nboard-a,2e5,0.5\nboard-b,2e5,0.4\n")
    (directory / "logs").mkdir()
    for index in range(8):
        start_s, workload = 300 * index, ("plain", "hardened")[index % 2]
        header = "model:vit batchsize:4 framework:PyTorch"
        sdcs = {iteration: ["critical"] for iteration in range(5, 200, 10 + 40 * (index % 2))}
        log = logs.format_server_log(start_s, logs.generate_run_lines(200, sdcs, header, start_s))
        (directory / "logs" / logs.format_log_name(start_s, workload, f"board-{'ab'[index // 4]}")).write_text(log)
    machine = {"ip": "127.0.0.1", "receive_port": 1024, "hostname": "k40", "username": "beam", "password": "secret"}
    machine |= {"power_switch_ip": "127.0.0.1", "power_switch_port": 1, "power_switch_model": "lindy"}
    machine |= {"boot_waiting_time": 300, "max_timeout_time": 10, "json_files": ["k40.json"]}
    (directory / "k40.yaml").write_text(json.dumps(machine))
    (directory / "k40.json").write_text(json.dumps([{"codename": "lava", "exec": "true", "killcmd": "true"}]))
    server = {"server_ip": "127.0.0.1", "machines": [{"enabled": True, "cfg_file": "k40.yaml"}]}
    (directory / "server_parameters.yaml").write_text(json.dumps(server))


class ExampleRunner:
    """Runs shell commands in `directory` with `programs` on the PATH, and collects their results in `results`."""

    def __init__(self, directory, programs, as_json):
        self.directory, self.as_json, self.results = directory, as_json, []
        path = f"{programs.directory}:{os.environ['PATH']}"
        self.env = {**os.environ, **SANITIZER_ENV, "PATH": path, "TMPDIR": str(directory), "HF_HUB_OFFLINE": "1"}
        # Spinning OpenMP threads make small models very slow on a loaded machine.
        self.env["OMP_WAIT_POLICY"] = "passive"

    def start(self, command):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A shell's background job inherits an ignored SIGINT, which `status --watch` must receive.
        script = f"exec env --default-signal=INT {command}"
        return subprocess.Popen(["sh", "-c", script], cwd=self.directory, env=self.env, **options)

    def finish(self, command, process):
        """Wait for `process`, and record its exit status and its JSON output, if any."""
        try:
            stdout, stderr = process.communicate(timeout=300)
        finally:
            process.kill()
        output = None
        if command.startswith("beamrig-dut run") and stdout:
            reports = [json.loads(line) for line in stdout.splitlines()]
            output = {"first": reports[0], "last": reports[-1]}
        elif command.endswith("--json") and stdout:
            output = json.loads(stdout)
        self.results.append({"command": command, "status": process.returncode, "output": output, "stderr": stderr})

    def run(self, command):
        has_json_option = not command.startswith(("beamrig init", "beamrig-dut run")) and "--watch" not in command
        command += " --json" if self.as_json and has_json_option else ""
        process = self.start(command)
        if "--watch" in command:
            assert process.stdout.readline(), command
            process.send_signal(signal.SIGINT)
        self.finish(command, process)


def run_campaign_commands(runner, commands):
    """Run `beamrig init`, start the daemon and the agent, and then run the other `commands` against them."""
    init_command, daemon_command, agent_command, *operator_commands = commands
    directory, programs = runner.directory, get_programs(REFERENCE_VERSION)
    with contextlib.ExitStack() as stack:
        campaign = stack.enter_context(Campaign(directory / "template", programs))
        switch = stack.enter_context(MockSwitch("netio", directory, off_time="200ms"))
        runner.env |= {"STATUS_URL": campaign.url, "AGENTS_ADDRESS": f"127.0.0.1:{campaign.agent_port}"}
        runner.run(init_command)

        bundle = programs.create_demo_bundle(directory / "demo.bundle")
        campaign.write_config(
            boards=["board-a"],
            workloads=[{"name": name, "bundle": str(bundle), "threads": 1} for name in ("w", "v")],
            board_settings={"board-a": {"workloads": ["w", "v"], "turn_time": "1h", "switch": "s", "outlet": 1}},
            switches=[switch.settings],
            timeouts=LONG_TIMEOUTS,
        )
        shutil.copy(campaign.config_path, directory)
        (directory / "kernel.log").touch()
        (directory / "counts").mkdir()
        (directory / "counts/countlog.txt").write_text(format_poisson_beam_log(time.time() - 600, 600))
        daemon, agent = runner.start(daemon_command), runner.start(agent_command)
        for process in (daemon, agent):
            stack.callback(process.kill)

        campaign.daemon = daemon
        campaign.wait_for_daemon()
        campaign.wait_for_running_pid("board-a")
        for command in operator_commands:
            runner.run(command)
        runner.finish(daemon_command, daemon)
        agent.terminate()
        runner.finish(agent_command, agent)


def run_examples(directory, programs, group, as_json):
    """Run the examples of `group` in a new `directory`, and return the result of each command."""
    directory.mkdir()
    runner = ExampleRunner(directory, programs, as_json)
    commands = [command for example in list_examples(group) for command in expand_example(example)]
    if group == "campaign":
        run_campaign_commands(runner, commands)
        return runner.results
    write_board_inputs(directory)
    write_analysis_inputs(directory)
    # The daemon would have created the database, with the baselines of its campaign file.
    programs.check_output("beamrig", "import", "positions", "distances.csv", cwd=directory)
    with contextlib.closing(sqlite3.connect(directory / "campaign.db")) as db, db:
        db.execute("INSERT INTO baselines (workload, baseline) VALUES ('hardened', 'plain')")
    for command in commands:
        runner.run(command)
    return runner.results


def read_help_entries(programs, *command):
    """Return the commands or options that `command --help` lists, each with whether it takes a value."""
    text = programs.check_output(*command, "--help")
    options = re.findall(r"^  (--[\w-]+)( [^ ]+)?", text, re.M)
    commands = [] if options else re.findall(r"^  (\w+)", text, re.M)
    return {name: bool(value) for name, value in options} | dict.fromkeys(commands, False)


def test_every_example_of_manual_is_listed():
    assert {example for group in EXAMPLE_GROUPS for example in list_examples(group)} == read_manual_examples()


@pytest.mark.parametrize("program", ["beamrig", "beamrigd", "beamrig-dut"])
def test_every_command_and_option_of_help_exists(reference, program):
    entries = read_help_entries(reference, program)
    assert entries and entries.items() <= read_help_entries(CURRENT, program).items()
    for command in (name for name in entries if not name.startswith("--")):
        options = read_help_entries(reference, program, command)
        assert options.items() <= read_help_entries(CURRENT, program, command).items(), command


@pytest.mark.parametrize("as_json", [False, True], ids=["text", "json"])
@pytest.mark.parametrize("group", EXAMPLE_GROUPS)
def test_examples_give_same_results_as_latest_release(tmp_path, reference, group, as_json):
    old_results = run_examples(tmp_path / "campaign", reference, group, as_json)
    # Both run in the same directory, because some results contain its path.
    (tmp_path / "campaign").rename(tmp_path / "old")
    new_results = run_examples(tmp_path / "campaign", CURRENT, group, as_json)

    differences = []
    for old, new in zip(old_results, new_results, strict=True):
        assert (old["status"] in (0, -signal.SIGINT)) == (group != "incomplete"), json.dumps(old)
        assert new["status"] == old["status"] and (new["output"] is None) == (old["output"] is None), new
        path = f"`{old['command']}`"
        if group in TIMING_DEPENDENT_GROUPS or old["command"].startswith(TIMING_DEPENDENT_COMMANDS):
            differences += find_structure_differences(old["output"], new["output"], path)
        else:
            differences += find_differences(old["output"], new["output"], TIMING_DEPENDENT_KEYS, path=path)
    assert_no_differences(differences)
