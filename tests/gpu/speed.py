"""Compares beamrig's inference time with PyTorch's, eager and compiled. A part is a group of cases.

The cases of a part are prepared concurrently, because compiling takes minutes of CPU time. They are timed one at a
time, while every other process is idle.
"""

import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from tests.gpu import pytorch_baseline as baseline
from tests.gpu.suite_context import TINY_VIT_ARGS, PartialResultError, UnsupportedPrecisionError
from tests.support.families import PAPER_ARCHITECTURES, build_family_config, build_timm_config

PRECISIONS = ("fp32", "fp16", "bf16")
DEFAULT_BATCHES = (4, 1, 16)
MODELS = dict(zip(("vit-l", "vit-h", "eva", "swin", "maxvit"), PAPER_ARCHITECTURES, strict=True))
# The part of the timeout that preparation leaves for timing the cases that did compile.
TIMING_RESERVE_S = 25
# These end one case, but not the others of its part.
CASE_ERRORS = (AssertionError, subprocess.TimeoutExpired, UnsupportedPrecisionError)


class Case(NamedTuple):
    config: dict | None
    small_config: dict | None
    kernel: str | None = None
    batches: tuple = DEFAULT_BATCHES


def make_model_case(architecture, family, **fields):
    return Case(build_timm_config(architecture, 1000), build_family_config(family), **fields)


MODEL_CASES = {name: make_model_case(architecture, name.split("-")[0]) for name, architecture in MODELS.items()}
GROUPS = {name: {name: case} for name, case in MODEL_CASES.items()}
GROUPS["kernels"] = {
    kernel: Case(build_timm_config(PAPER_ARCHITECTURES[0], depth=1), build_timm_config(**TINY_VIT_ARGS), kernel)
    for kernel in ("mlp", "attention", "block", "layernorm")
} | {"gemm": Case(None, None, "gemm")}
GROUPS["untuned"] = {
    architecture: make_model_case(architecture, family, batches=(batch,))
    for architecture, family, batch in (
        ("vit_small_patch16_384", "vit", 3),
        ("eva02_tiny_patch14_336", "eva", 7),
        ("swinv2_tiny_window8_256", "swin", 5),
        ("maxvit_tiny_tf_224", "maxvit", 2),
    )
}


class Comparison:
    """One case in one precision: its bundle, its PyTorch worker, and its figures for each batch size."""

    def __init__(self, context, name, case, precision):
        self.context, self.name, self.kernel = context, name, case.kernel
        self.config = case.small_config if context.is_small else case.config
        self.batches = context.options.batch or ((2,) if context.is_small else case.batches)
        self.precision = precision
        if precision == "half":
            self.precision = "bf16" if name == "maxvit" else "fp16"  # MaxViT overflows fp16.
        self.rows = {str(batch): {f"{mode}_ms": None for mode in baseline.MODES} for batch in self.batches}
        self.bundle = self.worker = self.error = None

    def start(self, thread_count):
        """Create the bundle, and start the worker if PyTorch is installed."""
        options = ("--precision", self.precision, "--threads", thread_count)
        if self.kernel:
            options += ("--kernel", self.kernel)
        if self.kernel == "gemm":
            options += ("--size", 16 if self.context.is_small else 1024)
        try:
            name = f"{self.name}.bundle"
            self.bundle, _ = self.context.create_bundle(self.config, 1, *options, batch_count=1, name=name)
        except CASE_ERRORS as error:
            self.error = error
            return
        if baseline.is_installed():
            command = baseline.build_command(
                self.context, self.config, self.bundle, self.kernel, self.precision, self.batches
            )
            self.worker = baseline.Worker(command, self.bundle.with_suffix(".log"))

    def execute(self, command, reserve_s=0):
        """Add the worker's answer to the rows. After a timeout, the remaining PyTorch figures stay null."""
        if not self.worker:
            return
        try:
            for batch, figures in self.worker.execute(command, self.context.get_remaining_s() - reserve_s).items():
                self.rows[batch] |= figures
        except TimeoutError:
            self.stop()
        except baseline.WorkerError as error:
            self.error = error
            self.stop()

    def time_beamrig(self):
        for batch in self.batches if self.bundle else ():
            options = ("--model", self.bundle, "--batch", batch, "--duration", self.context.scale_duration(1))
            try:
                result = self.context.run_dut("bench", *options)
            except CASE_ERRORS as error:
                self.error = error
                self.stop()
                return
            # For a kernel, "operations_ms" excludes the output checksum, which PyTorch does not compute.
            self.rows[str(batch)]["ours_ms"] = result.get("operations_ms", result["median_ms"])
            self.rows[str(batch)]["checked_ms"] = result["median_ms"]

    def stop(self):
        if self.worker:
            self.worker.close()
        self.worker = None

    def get_figures(self):
        """Return the rows, with each PyTorch time as a multiple of beamrig's, or raise the case's error."""
        if not self.bundle:
            raise self.error
        for row in self.rows.values():
            for mode in baseline.MODES:
                if row[f"{mode}_ms"]:
                    row[f"speedup_vs_{mode}"] = row[f"{mode}_ms"] / row["ours_ms"]
        if self.error:
            raise PartialResultError(str(self.error), self.rows)
        return self.rows


def run_comparisons(comparisons):
    thread_count = max(os.cpu_count() // len(comparisons), 1)
    with ThreadPoolExecutor(len(comparisons)) as pool:
        try:
            list(pool.map(lambda comparison: comparison.start(thread_count), comparisons))
            for mode in baseline.MODES:
                reserve_s = TIMING_RESERVE_S if mode == "compiled" else 0
                list(pool.map(partial(Comparison.execute, command=f"prepare {mode}", reserve_s=reserve_s), comparisons))
                for comparison in comparisons:
                    if mode == "eager":
                        comparison.time_beamrig()
                    comparison.execute(f"time {mode}")
        finally:
            for comparison in comparisons:
                comparison.stop()


def make_steps(cases, precision):
    """Return a step for each case. The first step to run measures all of the cases."""
    comparisons = {}

    def get_case_figures(name, context):
        if not comparisons:
            comparisons.update({key: Comparison(context, key, case, precision) for key, case in cases.items()})
            run_comparisons(list(comparisons.values()))
        return comparisons[name].get_figures()

    return {name: partial(get_case_figures, name) for name in cases}


PARTS = {
    f"{group}:{precision}": make_steps(cases, precision)
    for group, cases in GROUPS.items()
    for precision in PRECISIONS
    if (group, precision) != ("maxvit", "fp16")
} | {f"models:{precision}": make_steps(MODEL_CASES, precision) for precision in ("fp32", "half")}


def summarize_speedups(report):
    """Yield the geometric mean speedups at batch 4, over those of the five models that have been measured."""
    for precision in (*PRECISIONS, "half"):
        rows = {}
        for name in MODELS:
            part = report.get(f"models:{precision}") or report.get(f"{name}:{precision}", {})
            rows[name] = (part.get(name) or {}).get("4", {})
        for mode in baseline.MODES:
            ratios = {name: row[f"speedup_vs_{mode}"] for name, row in rows.items() if f"speedup_vs_{mode}" in row}
            if ratios:
                mean = statistics.geometric_mean(ratios.values())
                yield f"{precision}, batch 4: {mean:.2f}x PyTorch {mode}, over {', '.join(ratios)}"
