"""Spools of released agents are delivered completely, and programs of different releases work together."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support import external_workloads
from tests.support.campaign import Campaign
from tests.support.programs import ROOT, wait_until, wait_until_equal
from tests.support.releases import (
    CURRENT,
    LONG_TIMEOUTS,
    REFERENCE_VERSION,
    VERSIONS,
    assert_no_differences,
    find_differences,
    get_programs,
    get_release_directory,
    read_tables,
    start_bundle_campaign,
    write_weight_faults,
)

# Pairs of an agent's version and a daemon's version.
VERSION_PAIRS = [(version, "current") for version in VERSIONS] + [("current", REFERENCE_VERSION)]
# 0.1.0 cannot run external programs.
EXTERNAL_PROGRAM_VERSION_PAIRS = VERSION_PAIRS[1:]
TIMING_DEPENDENT_KEYS = {"spacing_ns", "time_ns"}

# Reports a tolerable and a critical SDC once the file "trigger" exists, and then crashes. Later starts only iterate.
LINE_PROTOCOL_SCRIPT = """
iterate() { echo "@beamrig begin"; sleep 0.02; echo "@beamrig end"; }
echo "@beamrig setup design=fir taps=16"
iterate; iterate
until rm trigger 2>/dev/null; do iterate; done
iterate; echo "@beamrig sdc tolerable wrong=3 payload=deadbeef three values"
iterate; iterate; echo "@beamrig sdc critical the sign"
iterate; iterate; echo "@beamrig note about to crash"
kill -SEGV $$
"""


def count_spooled_records(campaign, record_type):
    return (campaign.directory / "spool/a.spool").read_bytes().count(f'"type":"{record_type}"'.encode())


def has_iterated_after_exit(campaign):
    """Return whether the spool has the progress of a run that the agent started after a workload's exit."""
    return b'"type":"progress"' in (campaign.directory / "spool/a.spool").read_bytes().partition(b'"type":"exited"')[2]


def stop_agent(agent):
    agent.terminate()
    assert agent.wait(30) == 0


def start_command_campaign(campaign, agent_programs, command, *agent_options, **workload_settings):
    """Start a daemon, and an agent that runs `command` in the campaign's directory. Return the agent."""
    workload = {"name": "w", "command": f"cd {campaign.directory}; {command}", **workload_settings}
    campaign.write_config(workloads=[workload], timeouts=LONG_TIMEOUTS)
    campaign.write_beam_log()
    campaign.start_daemon()
    return campaign.start_agent("a", "--allow-commands", *agent_options, programs=agent_programs)


def spool_bundle_events(campaign, agent_programs):
    """Stop the daemon, then crash the workload, and inject faults into the run that the agent starts next."""
    agent = start_bundle_campaign(campaign, agent_programs, LONG_TIMEOUTS)
    pid = campaign.wait_for_running_pid()
    campaign.stop_daemon(signal.SIGTERM)
    write_weight_faults(campaign.directory / "faults")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: count_spooled_records(campaign, "sdc") >= 5)
    stop_agent(agent)


def spool_external_program_events(campaign, agent_programs):
    """Stop the daemon, and then make an external program report two SDCs and crash."""
    (campaign.directory / "benchmark.sh").write_text(LINE_PROTOCOL_SCRIPT)
    agent = start_command_campaign(campaign, agent_programs, "exec sh benchmark.sh")
    campaign.wait_for_board(state="running", iterations=lambda count: (count or 0) > 2)
    campaign.stop_daemon(signal.SIGTERM)
    (campaign.directory / "trigger").touch()
    wait_until(lambda: has_iterated_after_exit(campaign))
    stop_agent(agent)


def deliver_spool(source, directory, programs):
    """Copy the campaign `source` to `directory`, deliver its spool with `programs`, and return the database's rows."""
    with Campaign(directory, programs) as campaign:
        shutil.copytree(source.directory, directory, dirs_exist_ok=True)
        campaign.agent_port = source.agent_port
        campaign.daemon = campaign.spawn("beamrigd", "--hold", campaign.config_path)
        agent = campaign.start_agent("a", "--allow-commands")
        # The agent truncates its spool to the header once the daemon has committed every record.
        wait_until_equal(lambda: count_spooled_records(campaign, "exited"), 0)
        stop_agent(agent)
        campaign.stop_daemon(signal.SIGTERM)
        assert [path.name for path in (directory / "spool").iterdir()] == ["a.spool"]
        assert campaign.get_journal_entries("gap", "foreign") == []
        return {**read_tables(campaign.db), "fit": campaign.run_command("fit"), "event_log": campaign.get_events()}


@pytest.mark.parametrize(
    ("version", "spool_events"),
    [(version, spool_bundle_events) for version in VERSIONS]
    + [(version, spool_external_program_events) for version in VERSIONS[1:]],
)
def test_spool_is_delivered_as_by_latest_release(tmp_path, reference, nvml_directory, version, spool_events):
    programs = get_programs(version).with_env(LD_LIBRARY_PATH=nvml_directory)
    with Campaign(tmp_path / "source", programs) as source:
        spool_events(source, programs)
        assert source.get_events() == []
    old, new = deliver_spool(source, tmp_path / "old", reference), deliver_spool(source, tmp_path / "new", CURRENT)

    sdc_count = count_spooled_records(source, "sdc")
    classes = [event["class"] for event in new["event_log"]]
    assert sdc_count >= 2 and classes.count("sdc") + classes.count("critical_sdc") == sdc_count
    assert [event["cause"] for event in new["event_log"] if event["class"] == "due"] == ["crash"]
    assert new["telemetry"] and len(new["outputs"]) + len(new["payloads"]) > 0
    # These describe the delivery itself, which happened at different times.
    ignored_keys = {"configs", "duts", "ledger", "retags"}
    assert_no_differences(find_differences(old, new, ignored_keys))


@pytest.mark.parametrize(("agent_version", "daemon_version"), VERSION_PAIRS)
def test_bundle_events_and_commands_cross_versions(tmp_path, nvml_directory, agent_version, daemon_version):
    agent_programs = get_programs(agent_version).with_env(LD_LIBRARY_PATH=nvml_directory)
    with Campaign(tmp_path / "campaign", get_programs(daemon_version)) as campaign:
        start_bundle_campaign(campaign, agent_programs, {"hang": "3s", "silence": "20s"})
        pid = campaign.wait_for_running_pid()
        results = json.loads(campaign.programs.run("beamrig", "check", campaign.config_path, "--json").stdout)
        outcomes = {result["check"]: result["result"] for result in results["checks"]}
        assert outcomes["bundle"] == "ok", results

        os.kill(pid, signal.SIGSTOP)
        pid = campaign.wait_for_running_pid(previous_pid=pid)
        campaign.run_command("pause")
        campaign.wait_for_board(state="paused", pid=None)
        campaign.run_command("resume")
        pid = campaign.wait_for_running_pid(previous_pid=pid)
        write_weight_faults(campaign.directory / "faults")
        os.kill(pid, signal.SIGKILL)
        campaign.wait_for_board(sdc=lambda count: count >= 5, telemetry=bool)
        campaign.stop_daemon()

        assert campaign.execute_sql("SELECT ending FROM runs") == [("hang",), ("stopped",), ("crash",), ("stopped",)]
        events = campaign.get_events()
        dues = [(event["cause"], event["cured_by"], event["left_out"]) for event in events if event["class"] == "due"]
        assert dues == [("hang", "restart", None), ("crash", "restart", None)]
        ground_truth = [line.split()[0] for line in (campaign.directory / "faults.truth").read_text().splitlines()]
        classes = [event["class"] for event in events]
        assert classes.count("sdc") == ground_truth.count("tolerable")
        assert classes.count("critical_sdc") == ground_truth.count("critical")
        assert events[-1]["telemetry"]["gpus"][0]["temperature_c"] == 61
        assert campaign.get_journal_entries("gap", "foreign") == []


def record_external_program(directory, agent_version, daemon_version, command, *agent_options, **workload_settings):
    """Run `command` until its first run has ended, and return what the daemon stored of that run."""
    with Campaign(directory, get_programs(daemon_version)) as campaign:
        (directory / "benchmark.sh").write_text(LINE_PROTOCOL_SCRIPT)
        (directory / "trigger").touch()
        first_start_only = f"[ -e started ] && exec sleep 60; touch started; {command}"
        start_command_campaign(
            campaign, get_programs(agent_version), first_start_only, *agent_options, **workload_settings
        )
        wait_until(lambda: campaign.execute_sql("SELECT ending FROM runs WHERE ending IS NOT NULL"))
        campaign.stop_daemon()
        (setup,) = campaign.execute_sql("SELECT setup FROM run_log WHERE id = 1")[0]
        keys = ("class", "cause", "iteration", "left_out")
        # The order of the keys in `details` is not specified: it differs between the kinds of workload.
        events = [
            {**{key: event[key] for key in keys}, "details": dict(sorted(event["details"].items()))}
            for event in campaign.get_events()
        ]
        return {
            "run": list(campaign.execute_sql("SELECT ending, iterations FROM runs WHERE id = 1")[0]),
            "setup": {key: value for key, value in json.loads(setup).items() if key != "command"},
            "events": events,
            "payloads": campaign.execute_sql("SELECT data FROM payloads"),
            "notes": campaign.get_journal_entries("workload", "gap", "foreign"),
        }


def assert_records_as_release(directory, agent_version, daemon_version, *arguments, **workload_settings):
    """Assert that the pair of versions records the same as it does with the latest release in place of "current"."""
    released_pair = [version.replace("current", REFERENCE_VERSION) for version in (agent_version, daemon_version)]
    old = record_external_program(directory / "old", *released_pair, *arguments, **workload_settings)
    new = record_external_program(directory / "new", agent_version, daemon_version, *arguments, **workload_settings)
    assert [event["class"] for event in new["events"]] == ["sdc", "critical_sdc", "due"]
    assert_no_differences(find_differences(old, new, TIMING_DEPENDENT_KEYS, prose_keys=()))


@pytest.mark.parametrize(("agent_version", "daemon_version"), EXTERNAL_PROGRAM_VERSION_PAIRS)
def test_line_protocol_crosses_versions(tmp_path, agent_version, daemon_version):
    assert_records_as_release(tmp_path, agent_version, daemon_version, "exec sh benchmark.sh")


@pytest.mark.parametrize(("agent_version", "daemon_version"), EXTERNAL_PROGRAM_VERSION_PAIRS)
def test_log_helper_crosses_versions(tmp_path, agent_version, daemon_version):
    port = external_workloads.find_free_udp_port()
    steps = "iterate:5 sdc:2 iterate:5 critical sdc:1 iterate:5 signal:9"
    command = external_workloads.format_sender_command(port, steps)
    assert_records_as_release(
        tmp_path, agent_version, daemon_version, command, "--log-port", port, reports="libLogHelper"
    )


@pytest.mark.parametrize(
    ("library_version", "agent_version"),
    [(version, "current") for version in VERSIONS[1:]] + [("current", REFERENCE_VERSION)],
)
def test_libbeamrig_crosses_versions(tmp_path, library_version, agent_version):
    """The benchmark is compiled against the latest release's header, and loads the library of `library_version`."""
    release_directory, reporter = get_release_directory(REFERENCE_VERSION), tmp_path / "reporter"
    compiler_options = (f"-I{release_directory}/dut/client", f"-L{release_directory}/build/lib", "-lbeamrig")
    subprocess.run(["cc", "-o", reporter, ROOT / "tests/support/reporter.c", *compiler_options], check=True)
    results = []
    for versions in ((REFERENCE_VERSION, REFERENCE_VERSION), (library_version, agent_version)):
        library_directory = get_programs(versions[0]).directory.parent / "lib"
        steps = "iterate 5 tolerable 2 iterate 5 critical 1 iterate 5 fatal 0"
        command = f"LD_LIBRARY_PATH={library_directory} exec {reporter} {steps}"
        results.append(record_external_program(tmp_path / "-".join(versions), versions[1], versions[1], command))
    assert [event["class"] for event in results[1]["events"]] == ["sdc", "critical_sdc", "due"]
    assert_no_differences(find_differences(*results, TIMING_DEPENDENT_KEYS, prose_keys=()))
