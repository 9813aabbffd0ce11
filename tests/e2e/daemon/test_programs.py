"""External programs as workloads, which report through libbeamrig or by printing lines."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.external_workloads import (
    REPORTER,
    collect_run_endings,
    create_sequence_command,
    read_workload_pid,
    start_with_agent,
)
from tests.support.programs import ROOT, find_processes_by_argument, wait_until, wait_until_equal

ENDLESS_COMMAND = f"exec {REPORTER} iterate -1"


def get_sdc_rows(campaign):
    """Return (run id, iteration, class, exclusion reason) for each stored SDC."""
    return campaign.execute_sql(
        "SELECT run_id, iteration, class, left_out FROM event_log WHERE class GLOB '*sdc' ORDER BY id"
    )


def test_library_reports_sdcs_and_each_run_ending(campaign):
    sdc_steps = "iterate 5 tolerable 3 critical 3 iterate 5 tolerable 1 iterate 1 tolerable 2 iterate 1 tolerable 3"
    runs = [
        f"{sdc_steps} iterate 5",
        "iterate 3 critical 1 signal 9",
        "iterate 3 fatal 0 iterate -1",
        "iterate 3 signal 19",
    ]
    start_with_agent(
        campaign, create_sequence_command(campaign, *(f"exec {REPORTER} {run}" for run in runs), ENDLESS_COMMAND)
    )
    assert collect_run_endings(campaign, 4) == ["finished", "crash", "device_error", "hang"]
    assert get_sdc_rows(campaign) == [
        (1, 5, "critical_sdc", None),
        (1, 5, "critical_sdc", "repeat"),
        (1, 10, "sdc", None),
        (1, 11, "sdc", "repeat"),
        (1, 12, "sdc", "repeat"),
        (2, 3, "critical_sdc", None),
    ]
    assert campaign.execute_sql("SELECT iterations FROM runs WHERE id < 5") == [(17,), (3,), (3,), (3,)]
    first = campaign.get_events()[0]
    assert (first["details"]["message"], first["details"]["wrong_values"]) == ("wrong=7 is text", 3)
    assert campaign.execute_sql("SELECT DISTINCT data FROM payloads") == [(b"\0\1\2",)]
    rates = campaign.get_rates()
    assert [rates[name]["events"] for name in ("sdc", "critical_sdc", "due")] == [3, 2, 3]
    assert rates["critical_sdc"]["fit"] > 0 and (rates["sdc"]["setup"]["model"], rates["sdc"]["setup"]["batch"]) == (
        "toy",
        4,
    )

    campaign.run_command("events", "--export", campaign.directory / "wrong")
    assert (campaign.directory / f"wrong/event-{first['id']}.bin").read_bytes() == b"\0\1\2"

    export_directory, reimported_db = campaign.directory / "exported", campaign.directory / "again.db"
    assert campaign.run_command("export", "logs", export_directory)["sdcs"] == 3
    command = ("beamrig", "import", "logs", "--timezone", "UTC", export_directory, "--db")
    summary = campaign.programs.run_json(*command, reimported_db)
    assert [summary[key] for key in ("runs", "sdcs_seen", "dues_seen", "problem_count")] == [5, 3, 3, 0]
    assert "would count twice" in campaign.programs.run(*command, campaign.db).stderr
    assert campaign.execute_sql("SELECT count(*) FROM runs") == [(5,)]


def test_stopped_agent_does_not_block_library_or_lose_reports_on_crash(campaign):
    agent = start_with_agent(
        campaign,
        create_sequence_command(
            campaign, f"exec {REPORTER} iterate 2 signal 19 small-sdcs 2000 signal 9", ENDLESS_COMMAND
        ),
        hang="60s",
        timeouts={"silence": "60s"},
    )
    campaign.wait_for_running_pid()
    pid = read_workload_pid(campaign)
    agent.send_signal(signal.SIGSTOP)
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: pid not in find_processes_by_argument(REPORTER))
    agent.send_signal(signal.SIGCONT)
    assert collect_run_endings(campaign, 1) == ["crash"]
    assert campaign.get_rates()["sdc"]["events"] == 2000
    assert campaign.execute_sql(
        "SELECT count(*) FROM payloads WHERE data = ?", bytes(i % 251 for i in range(1000))
    ) == [(2000,)]
    assert campaign.get_journal_entries("workload") == [("workload", "0 rejected")]


def test_printed_lines_are_parsed_from_script_and_unflushed_python(campaign):
    (campaign.directory / "lines.txt").write_bytes(
        b"@beamrig setup design=fir\r\nnoise\x00@beamrig end count=100 seconds=0.001\r\n"
        b"@beamrig SDC CRITICAL wrong=2 payload=00ff tap 3\n@beamrig begin\n@beamrig sdc -- critical is only text\n"
        b"@beamrig end\n@beamrig edn\n@beamrig note 21 \xb0C\n@beamrig fatal no answer"
    )
    python = "python3 -S -c 'import os; print(\"@beamrig begin\\n@beamrig end\\n@beamrig sdc\"); os.abort()'"
    loop = "while :; do echo @beamrig begin; sleep 0.01; echo @beamrig end; done"
    start_with_agent(
        campaign, create_sequence_command(campaign, "cat lines.txt", python, "echo no such file; exit 1", loop)
    )
    assert collect_run_endings(campaign, 3) == ["device_error", "crash", "crash"]
    assert get_sdc_rows(campaign) == [(1, 100, "critical_sdc", None), (1, 101, "sdc", None), (2, 1, "sdc", None)]
    assert [outcome[1:] for outcome in campaign.get_event_outcomes() if outcome[1]][2] == ("crash", "follow_up")
    assert "no such file" in campaign.get_events()[-1]["details"]["output"]
    assert campaign.execute_sql("SELECT data FROM payloads") == [(b"\0\xff",)]
    assert [text for _, text in campaign.get_journal_entries("workload")] == [
        "ignored an @beamrig line with an unknown verb: edn",
        "21 ?C",
    ]
    assert campaign.execute_sql("SELECT ending FROM runs WHERE id = 4") == [("stopped",)]


def test_program_without_any_correct_iteration_has_its_sdcs_excluded(campaign):
    script = "for i in 1 2; do echo @beamrig begin; echo @beamrig end; echo @beamrig sdc wrong=9; done"
    start_with_agent(campaign, create_sequence_command(campaign, script, ENDLESS_COMMAND))
    assert collect_run_endings(campaign, 1) == ["refused"]
    assert get_sdc_rows(campaign) == [(1, 1, "sdc", "harness"), (1, 2, "sdc", "harness")]


def test_hang_timeout_adapts_to_slow_iterations(campaign):
    script = "for i in 1 2 3; do echo @beamrig begin; sleep 0.7; echo @beamrig end; done"
    start_with_agent(campaign, create_sequence_command(campaign, script, ENDLESS_COMMAND), timeouts={"hang": "0.5s"})
    assert collect_run_endings(campaign, 1) == ["finished"]


def test_command_workload_requires_allow_commands_option(campaign):
    campaign.write_config(workloads=[{"name": "w", "command": f"touch {campaign.directory}/ran"}])
    campaign.start_daemon()
    campaign.start_agent()
    assert "--allow-commands" in wait_until(lambda: campaign.get_alerts().get("workload:w"))["text"]
    checks = json.loads(campaign.programs.run("beamrig", "check", campaign.config_path, "--json").stdout)["checks"]
    assert "--allow-commands" in json.dumps(checks[-1])
    assert not (campaign.directory / "ran").exists()


def test_program_and_its_children_are_killed_with_agent(campaign):
    agent = start_with_agent(campaign, f"{REPORTER} iterate -1 {campaign.directory}/orphan & wait")
    campaign.wait_for_running_pid()
    agent.kill()
    wait_until(lambda: not find_processes_by_argument(campaign.directory / "orphan"))


def test_library_without_agent_prints_lines_that_agent_parses(campaign):
    output = subprocess.run(
        [REPORTER, "iterate", "3", "critical", "2"], capture_output=True, text=True, check=True
    ).stdout
    assert [line.split()[1] for line in output.splitlines()] == ["setup", "end", "end", "sdc", "done"]
    start_with_agent(
        campaign, create_sequence_command(campaign, f"{REPORTER} iterate 30 critical 2 iterate 5 4<&-", ENDLESS_COMMAND)
    )
    assert collect_run_endings(campaign, 1) == ["finished"]
    assert get_sdc_rows(campaign) == [(1, 30, "critical_sdc", None)]
    assert campaign.execute_sql("SELECT iterations FROM runs WHERE id = 1") == [(35,)]


@pytest.mark.parametrize("redirection", ["", "4<&-"])
def test_repeated_benchmark_in_one_script_accumulates_iterations(campaign, redirection):
    loop = f"for i in 1 2 3; do {REPORTER} iterate 2 critical 2 iterate 3 {redirection}; done"
    start_with_agent(campaign, create_sequence_command(campaign, loop, ENDLESS_COMMAND))
    assert collect_run_endings(campaign, 1) == ["finished"]
    assert get_sdc_rows(campaign) == [(1, iteration, "critical_sdc", None) for iteration in (2, 7, 12)]


def test_program_message_text_does_not_become_events_in_exported_logs(campaign):
    reports = ["sdc tolerable in a critical layer", "end", "sdc -- #SDC Ite:9 KerErr:1", "fatal after an SDC"]
    (campaign.directory / "lines.txt").write_text("".join(f"@beamrig end\n@beamrig {report}\n" for report in reports))
    command = create_sequence_command(campaign, "cat lines.txt", ENDLESS_COMMAND)
    start_with_agent(campaign, command, critical="wrong")
    assert collect_run_endings(campaign, 1) == ["device_error"]
    export_directory, reimported_db = campaign.directory / "exported", campaign.directory / "again.db"
    campaign.run_command("export", "logs", export_directory)
    assert sum(file.read_text().count("SDC") for file in export_directory.rglob("*.log")) == 2
    campaign.programs.run_json(
        "beamrig", "import", "logs", "--timezone", "UTC", export_directory, "--db", reimported_db
    )
    events = campaign.programs.run_json("beamrig", "events", "--db", reimported_db)["events"]
    assert [event["class"] for event in events] == ["sdc", "sdc", "due"]
    setup = campaign.programs.run_json("beamrig", "fit", "--db", reimported_db)["rows"][0]["setup"]
    assert (setup["command"], setup["critical_pattern"]) == (command, "wrong")


def test_program_paused_by_full_spool_resumes_without_loss(campaign):
    def is_stopped():
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "T"

    # Each group of reports fits in the library's buffer, however far the agent lags.
    command = create_sequence_command(
        campaign, f"exec {REPORTER} iterate 2 {'signal 19 oversized-sdcs 11 ' * 3} iterate -1"
    )
    start_with_agent(campaign, command, hang="60s", timeouts={"silence": "60s"})
    campaign.wait_for_running_pid()
    pid, spool = read_workload_pid(campaign), campaign.directory / "spool/a.spool"
    campaign.stop_daemon(signal.SIGTERM)
    for size_mib in (88, 176, 256):
        wait_until(is_stopped, 60)
        os.kill(pid, signal.SIGCONT)
        wait_until(lambda size_mib=size_mib: spool.stat().st_size > size_mib << 20, 60)
    wait_until(is_stopped, 60)
    campaign.start_daemon()
    wait_until(lambda: not is_stopped(), 120)
    wait_until_equal(
        lambda: campaign.execute_sql("SELECT count(*), sum(length(data)) FROM payloads"), [(33, 33 * 8 << 20)], 120
    )
    campaign.stop_daemon()
    assert (
        campaign.execute_sql("SELECT ending FROM runs") == [("stopped",)] and campaign.get_journal_entries("gap") == []
    )


def test_documented_script_reports_sdc_and_device_error(campaign):
    script = (ROOT / "docs/programs.md").read_text().split("```sh\necho")[1].split("```")[0]
    (campaign.directory / "golden").write_text("right\n")
    (campaign.directory / "filter").write_text(
        "echo >>n; case $(wc -l <n) in 3) echo wrong;; 6) exit 1;; *) echo right;; esac"
    )
    (campaign.directory / "filter").chmod(0o755)
    start_with_agent(campaign, f"cd {campaign.directory}; echo{script}")
    assert collect_run_endings(campaign, 1) == ["device_error"]
    assert get_sdc_rows(campaign) == [(1, 3, "sdc", None)] and campaign.get_rates()["critical_sdc"]["fit_high"] is None


@pytest.mark.parametrize("example", ["sort", "chain"])
def test_example_program_reports_one_iteration(example):
    result = subprocess.run([ROOT / f"build/sanitized/tests/example_{example}", "1"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert [line.split()[1] for line in result.stdout.splitlines()] == ["setup", "end", "done"]


@pytest.mark.parametrize(
    ("workload", "agentless", "message"),
    [
        ({"bundle": "b", "command": "c"}, None, "not both"),
        ({"bundle": "b", "hang": "3s"}, None, "for a command"),
        ({"command": "c", "critical": "a("}, None, "regular expression"),
        ({"command": "c"}, {"address": "127.0.0.1", "port": 9, "shell": "sh"}, "the keys 'command', 'kill' and"),
        ({"command": "c"}, {"address": "0.0.0.0", "port": 9, "shell": "sh"}, "IPv4 address"),
        ({"command": "c"}, {"port": 9}, "needs 'address', 'port' and 'shell'; add 'address'"),
    ],
)
def test_invalid_workload_and_agentless_entries_are_rejected(campaign, workload, agentless, message):
    campaign.write_config(workloads=[{"name": "w", **workload}], board_settings={"a": {"agentless": agentless}})
    assert message in campaign.programs.run_expecting_error("beamrigd", campaign.config_path)
