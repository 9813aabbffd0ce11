"""libbeamrig and its Python module, installed and used as docs/programs.md describes."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.external_workloads import (
    REPORTER,
    collect_run_endings,
    create_sequence_command,
    read_workload_pid,
    start_with_agent,
)
from tests.support.programs import ROOT, wait_until_equal

NVCC = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")


def run_shell(command, **env):
    result = subprocess.run(command, shell=True, env={**os.environ, **env}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def parse_report_types(output):
    return [line.split()[1] for line in output.splitlines() if line.startswith("@beamrig ")]


@pytest.fixture(scope="module")
def library_env(tmp_path_factory):
    """Environment variables for a libbeamrig that was built standalone, installed, and then moved."""
    directory = tmp_path_factory.mktemp("library")
    run_shell(
        f"cd {directory} && cmake -S {ROOT}/dut/client -B out && cmake --build out && "
        "cmake --install out --prefix first"
    )
    prefix = (directory / "first").rename(directory / "moved")
    return {
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "CMAKE_PREFIX_PATH": str(prefix),
    }


@pytest.fixture(scope="module")
def python_command(tmp_path_factory):
    """A command that starts Python with the beamrig package installed."""
    directory = tmp_path_factory.mktemp("module")
    for part in ("python", "common", "dut/client"):
        shutil.copytree(ROOT / part, directory / part)
    shutil.copy(ROOT / "CMakeLists.txt", directory)
    run_shell(
        f"/usr/bin/python3 -m pip install --no-index --no-build-isolation --target {directory}/site {directory}/python"
    )
    assert (directory / "site/beamrig/py.typed").exists()
    return f"env PYTHONPATH={directory}/site {sys.executable}"


def test_c_example_builds_with_pkg_config_and_cmake(library_env, tmp_path):
    pkg_config_command = f"cc {ROOT}/examples/sort.c $(pkg-config --cflags --libs beamrig) -o sort && ./sort 2"
    for command in (pkg_config_command, f"cmake -S {ROOT}/examples -B out && cmake --build out && out/sort 2"):
        assert parse_report_types(run_shell(f"cd {tmp_path} && {command}", **library_env)) == [
            "setup",
            "end",
            "end",
            "done",
        ]
    needed = run_shell(f"readelf -d {library_env['LD_LIBRARY_PATH']}/libbeamrig.so | grep NEEDED")
    assert all("libc.so" in line or "ld-linux" in line for line in needed.splitlines())


@pytest.mark.skipif(not NVCC, reason="there is no nvcc")
def test_cuda_example_builds_and_reports_missing_gpu_as_fatal(library_env, tmp_path):
    run_shell(
        f"{NVCC} {ROOT}/examples/chain.cu $(pkg-config --cflags --libs beamrig) -o {tmp_path}/chain", **library_env
    )
    assert parse_report_types(run_shell(f"! {tmp_path}/chain 2", **library_env, CUDA_VISIBLE_DEVICES="")) == [
        "setup",
        "fatal",
    ]


def test_pytorch_example_reports_corrupt_weight_as_sdc_and_exception_as_due(python_command, campaign):
    (campaign.directory / "inject_faults.py").write_text(f"""
import runpy, torch
calls, forward = 0, torch.nn.Sequential.forward
def faulty_forward(model, inputs):
    global calls
    calls += 1
    if calls == 6:
        model[2].bias[3] += 1e6
    if calls == 12:
        raise RuntimeError("CUDA error: misaligned address")
    return forward(model, inputs)
torch.nn.Sequential.forward = faulty_forward
runpy.run_path("{ROOT}/examples/classifier.py")
""")
    loop = "import beamrig, time\nrun = beamrig.Run()\nwhile True:\n    with run.iteration(): time.sleep(0.01)"
    start_with_agent(
        campaign,
        create_sequence_command(
            campaign, f"exec {python_command} inject_faults.py", f"exec {python_command} -c '{loop}'"
        ),
        timeouts={},
    )
    assert collect_run_endings(campaign, 1) == ["device_error"]
    sdc, due = campaign.get_events()
    assert (sdc["class"], sdc["iteration"], sdc["details"]["wrong_values"]) == ("critical_sdc", 5, 32)
    assert sdc["details"]["payload_bytes"] == 32 * 10 * 4
    assert (due["iteration"], due["details"]["last_words"]["message"]) == (
        11,
        "RuntimeError: CUDA error: misaligned address",
    )


def test_reports_beyond_256_mib_backlog_are_dropped_and_journalled(campaign):
    command = create_sequence_command(
        campaign,
        f"exec {REPORTER} iterate 2 signal 19 oversized-sdcs 18 signal 19 iterate 2",
        f"exec {REPORTER} iterate -1",
    )
    agent = start_with_agent(campaign, command, hang="60s", timeouts={"silence": "60s"})
    campaign.wait_for_running_pid()
    pid = read_workload_pid(campaign)
    agent.send_signal(signal.SIGSTOP)
    os.kill(pid, signal.SIGCONT)
    wait_until_equal(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2], "T", 60)
    agent.send_signal(signal.SIGCONT)
    wait_until_equal(lambda: campaign.execute_sql("SELECT count(*) FROM payloads"), [(16,)], 60)
    os.kill(pid, signal.SIGCONT)
    assert collect_run_endings(campaign, 1) == ["finished"]
    assert campaign.get_journal_entries("workload")[0][1].startswith("3 reports were lost")
    assert {
        (event["details"]["payload_bytes"], event["details"]["omitted_bytes"]) for event in campaign.get_events()
    } == {(8 << 20, 1 << 20)}
