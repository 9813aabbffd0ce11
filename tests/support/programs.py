"""Runs the built programs through their command lines, and waits for asynchronous conditions."""

import inspect
import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEMO_MODEL_OPTIONS = ("--model", "vit_demo_patch8_32", "--random-weights")
# Sanitizers exit with status 99, so that their reports cannot be mistaken for an expected error (status 1 or 2).
SANITIZER_ENV = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1"}


class Programs:
    """The executables in `directory`, run with the additional environment variables `env`."""

    def __init__(self, directory, **env):
        self.directory = Path(directory)
        self.env = env

    def with_env(self, **env):
        """Return a copy that also sets the environment variables `env`."""
        return Programs(self.directory, **{**self.env, **env})

    def start(self, program, *arguments, prefix=(), **options):
        """Start `program` and return its Popen object. `prefix` is a wrapper command, such as `ip netns exec`."""
        env = {**os.environ, **SANITIZER_ENV, **{key: str(value) for key, value in self.env.items()}}
        return subprocess.Popen(
            [*prefix, self.directory / program, *map(str, arguments)], env=env, text=True, **options
        )

    def run(self, program, *arguments, timeout=120, **options):
        """Run `program` to completion and return its CompletedProcess, whatever the exit status."""
        with self.start(program, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        lines = [line for line in stderr.splitlines() if "ASan doesn't fully support makecontext" not in line]
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, "\n".join(lines))

    def check_output(self, *command, **options):
        """Assert that `command` succeeds, and return its standard output."""
        result = self.run(*command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def run_json(self, *command, **options):
        """Assert that `command` succeeds with --json, and return its parsed output."""
        return json.loads(self.check_output(*command, "--json", **options))

    def run_expecting_error(self, *command):
        """Assert that `command` exits with status 1 or 2 and a one-line error message, and return the message."""
        result = self.run(*command)
        assert result.returncode in (1, 2) and len(result.stderr.splitlines()) == 1, result
        return result.stderr

    def run_bundle(self, bundle, *options, **run_options):
        """Run `beamrig-dut run` without an agent, and return the JSON reports that it prints."""
        result = self.run("beamrig-dut", "run", "--bundle", bundle, *options, **run_options)
        assert result.returncode in (0, 1), result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def create_demo_bundle(self, path, *options, device="cpu"):
        inputs = ("--random-inputs", 4, "--batch", 2, "--threads", 1)
        self.check_output(
            "beamrig-dut", "golden", *DEMO_MODEL_OPTIONS, *inputs, "--device", device, "--output", path, *options
        )
        return path


SANITIZED = Programs(ROOT / "build/sanitized/bin")
CUDA_EMULATED = Programs(ROOT / "build/sanitized/cuda-emulator/bin")
RELEASE = Programs(ROOT / "build/bin")


def describe_function(function):
    """Return the source text of `function` on one line, or its repr if the source is unavailable."""
    try:
        return " ".join(inspect.getsource(function).split())
    except (OSError, TypeError):
        return repr(function)


def wait_until(get_value, timeout_s=20, poll_interval_s=0.03, *, predicate=bool, description=None):
    """Call `get_value` until `predicate` accepts its result, and return that result.

    After `timeout_s` seconds, fail with the condition, the timeout and the last value. The condition is `description`,
    or by default the source text of `get_value`.
    """
    deadline = time.monotonic() + timeout_s
    while not predicate(value := get_value()):
        if time.monotonic() >= deadline:
            condition = description or describe_function(get_value)
            raise AssertionError(f"timed out after {timeout_s} s waiting for: {condition}\nlast value: {value!r}")
        time.sleep(poll_interval_s)
    return value


def wait_until_equal(get_value, expected, timeout_s=20):
    """Call `get_value` until it returns `expected`. A timeout reports the last value, which a comparison would hide."""
    description = f"{expected!r} from {describe_function(get_value)}"
    wait_until(get_value, timeout_s, predicate=lambda value: value == expected, description=description)


def find_processes_by_argument(text):
    """Return the ids of the processes whose command line contains `text`."""
    pids = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if str(text).encode() in (entry / "cmdline").read_bytes():
                pids.append(int(entry.name))
        except OSError:
            continue
    return pids


def get_boottime_ns():
    """Return CLOCK_BOOTTIME in nanoseconds. Boards timestamp their reports with this monotonic clock."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
