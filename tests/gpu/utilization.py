"""Measures what reduces the usable beam time: idle time between iterations, start-up, recovery and hardening."""

import statistics
import subprocess
import time

from tests.gpu import pytorch_baseline
from tests.gpu.suite_context import name_steps
from tests.support import recovery_timing
from tests.support.demo_assertions import assert_faults_recorded_once
from tests.support.families import PAPER_ARCHITECTURES, build_timm_config
from tests.support.programs import ROOT, get_boottime_ns


def measure_duty(context, config, *options):
    """The run loop pipelines its inferences, so an iteration should take less time than an isolated inference."""
    bundle, _ = context.create_bundle(config, context.batch_size, *options)
    limit = ("--iterations", 5) if context.is_small else ("--duration", 2)
    run = context.run_without_errors(bundle, *limit)
    isolated = context.run_dut("bench", "--model", bundle, "--duration", context.scale_duration(1))
    return {
        "checked_share": run["checked_share"],
        "duty_cycle": run["duty_cycle"],
        "pipelined_ms": 1000 * run["elapsed_s"] / run["iterations"],
        "isolated_ms": isolated["median_ms"],
    }


def measure_model_duty(context):
    precisions = ("fp32", "fp16")
    return {precision: measure_duty(context, context.config, "--precision", precision) for precision in precisions}


def measure_kernel_duty(context):
    """Uses block 1. In block 0, the class token's row is equal in every batch, which forces output poisoning."""
    figures = {}
    for precision in ("fp16",) if context.is_small else ("fp32", "fp16"):
        for kernel in ("mlp", "attention", "block", "layernorm", "gemm"):
            if kernel == "gemm":
                config, options = None, ("--size", 16 if context.is_small else 1024)
            else:
                config, options = context.config, ("--block", 1)
            options += ("--kernel", kernel, "--precision", precision)
            figures[f"{kernel} {precision}"] = measure_duty(context, config, *options)
    return figures


def measure_startup(context):
    """Compares the time until beamrig's first iteration with the time that PyTorch needs to load the same bundle."""
    bundle = context.get_default_bundle()

    def time_beamrig_s():
        start_ns = get_boottime_ns()
        ready = context.programs.run_bundle(bundle, "--iterations", 1, timeout=context.get_timeout_s())[0]
        assert ready["type"] == "ready", ready
        return (ready["time_ns"] - start_ns) / 1e9

    def time_pytorch_s():
        command = pytorch_baseline.build_command(context, context.config, bundle)
        start = time.monotonic()
        loaded_time = subprocess.check_output(command, cwd=ROOT, text=True, timeout=context.get_timeout_s())
        return float(loaded_time) - start

    repetitions = 1 if context.is_small else 3
    figures = {"ours_s": statistics.median(time_beamrig_s() for _ in range(repetitions))}
    if pytorch_baseline.is_installed():
        figures["pytorch_s"] = statistics.median(time_pytorch_s() for _ in range(repetitions))
        figures["speedup"] = figures["pytorch_s"] / figures["ours_s"]
    return figures


def check_nvml_readings(context):
    telemetry = context.programs.run_json("beamrig-dut", "telemetry", timeout=context.get_timeout_s())
    if context.is_small and not telemetry["nvml"]:
        return None
    assert 0 < telemetry["gpus"][0]["temperature_c"] < 120, telemetry
    return telemetry["gpus"][0]


def measure_recovery(context):
    bundle, repetitions = context.get_default_bundle(), 1 if context.is_small else 3
    return recovery_timing.measure_recovery_times(context.programs, context.directory, bundle, repetitions)


def check_demo_campaign(context):
    """Each fault that a simulated campaign injects must be recorded exactly once."""
    duration_s = 3 if context.is_small else 40
    options = ("--dir", context.directory / "demo", "--device", "cuda", "--duts", 1, "--duration", duration_s)
    result = context.programs.run_json("beamrig", "demo", *options, timeout=context.get_timeout_s())
    event_counts = assert_faults_recorded_once(result)
    assert context.is_small or min(event_counts.values()) > 0, event_counts
    return event_counts


def measure_maximals_overhead(context):
    paper_configs = [build_timm_config(architecture, 1000) for architecture in PAPER_ARCHITECTURES]
    options = ("--batch", context.batch_size, "--duration", context.scale_duration(3))
    figures = {}
    for config in [context.config] if context.is_small else paper_configs:
        model_options = context.write_model(config)
        result = context.run_dut("bench", *model_options, "--harden", "maximals", "--beside-plain", *options)
        figures[config["architecture"]] = {key: result[key] for key in ("median_ms", "overhead")}
    return figures


PARTS = {
    "duty": name_steps(measure_model_duty, measure_kernel_duty, measure_startup),
    "campaign": name_steps(check_nvml_readings, measure_recovery, check_demo_campaign, measure_maximals_overhead),
}
