"""Runs PyTorch on a bundle's weights, with TF32 off, as the baseline of the speed comparison.

The baseline runs in a worker process, so that several models can compile concurrently and a long compilation can be
killed. `Worker` is the parent's handle, and `main` is the worker. The worker reads one command per line ("prepare MODE"
or "time MODE"), and answers each with one line of JSON that maps a batch size to its figures.
"""

import contextlib
import importlib.util
import json
import os
import select
import statistics
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from tests.support.programs import ROOT, Programs

# "compiled_graph" replays the compiled model as one CUDA graph, which removes PyTorch's launch overhead.
MODES = ("eager", "compiled", "compiled_graph")
# The largest allowed difference from PyTorch's fp32 output, as a fraction of that output's largest magnitude.
TOLERANCE = {"fp32": 1e-3, "fp16": 3e-2, "bf16": 0.2}
WARMUP_COUNT = 3


class WorkerError(Exception):
    """The worker process exited before it answered a command."""


def is_installed():
    return all(importlib.util.find_spec(name) for name in ("torch", "timm", "safetensors"))


def build_command(context, config, bundle, kernel=None, precision="fp32", batches=()):
    """Return the worker's command line. With no `batches`, the worker loads the model, prints the time and exits."""
    task = {
        "config": config,
        "bundle": bundle,
        "kernel": kernel,
        "precision": precision,
        "batches": batches,
        "programs": context.programs.directory,
        "duration_s": context.scale_duration(1),
        # On the emulator, PyTorch runs on the CPU and generates no code.
        "device": "cpu" if context.is_small else "cuda",
        "compile_options": {"backend": "eager"} if context.is_small else {"mode": context.options.compile_mode},
    }
    return [sys.executable, "-m", "tests.gpu.pytorch_baseline", json.dumps(task, default=str)]


class Worker:
    """A running worker process. The caller must call `close`."""

    def __init__(self, command, log_path):
        self.log_path = log_path
        with log_path.open("wb") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, cwd=ROOT, bufsize=0, **pipes)

    def execute(self, command, timeout_s):
        """Return the worker's answer to `command`. Raise TimeoutError or WorkerError if there is none."""
        # If the worker has exited, the read below reports that.
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{command}\n".encode())
        if not select.select([self.process.stdout], [], [], max(timeout_s, 0))[0]:
            raise TimeoutError(f"PyTorch did not finish '{command}' within {timeout_s:.0f} s")
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        status = self.process.wait()
        raise WorkerError(f"PyTorch exited with status {status}: {self.log_path.read_text(errors='replace')[-2000:]}")

    def close(self):
        with self.process:
            self.process.kill()


def load_model(task):
    """Return the model in fp32, and the shape of one input."""
    import torch
    from safetensors.torch import load_file

    from tests.support.torch_modules import build_torch_module

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    tensors = load_file(task.bundle)
    return build_torch_module(tensors, task.config, task.kernel).to(task.device), tensors["input"].shape[1:]


def run_beamrig_inference(task, inputs):
    from safetensors.torch import load_file, save_file

    input_path, output_path = (Path(f"{task.bundle}.{suffix}") for suffix in ("input", "output"))
    save_file({"input": inputs.float().cpu()}, input_path)
    options = ("--device", "cuda", "--batch", len(inputs), "--input", input_path, "--output", output_path)
    Programs(task.programs).check_output("beamrig-dut", "infer", "--model", task.bundle, *options)
    return load_file(output_path)["output"].clone()


def check_relative_error(output, expected, precision):
    """Return the relative error of `output`, which must be within the tolerance of `precision`."""
    error = float((output.float().cpu() - expected).abs().max() / expected.abs().max())
    assert error < TOLERANCE[precision], f"relative error {error:.2g} exceeds {TOLERANCE[precision]} in {precision}"
    return error


def measure_median_ms(infer, task):
    """Like `beamrig-dut bench`, copy a model's output to the host, and only wait for a kernel's."""
    import torch

    def time_inference():
        start = time.perf_counter()
        output = infer()
        if not task.kernel:
            output.cpu()
        elif output.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(WARMUP_COUNT):
        time_inference()
    times_s, deadline = [], time.monotonic() + task.duration_s
    while len(times_s) < 3 or time.monotonic() < deadline:
        times_s.append(time_inference())
    return 1000 * statistics.median(times_s)


def capture_graph(infer):
    """Return a function that replays `infer` as a CUDA graph."""
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = infer()

    def replay():
        graph.replay()
        return output

    return replay


class Baseline:
    """The worker's state. Each method returns a dictionary of figures for each batch size."""

    def __init__(self, task, model, input_shape):
        import torch

        dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[task.precision]
        torch.manual_seed(0)
        self.task, self.model, self.functions = task, model, {}
        self.inputs = {batch: torch.randn(batch, *input_shape).to(task.device, dtype) for batch in task.batches}
        self.expected = {batch: model(inputs.float()).cpu() for batch, inputs in self.inputs.items()}
        self.beamrig_outputs = {batch: run_beamrig_inference(task, inputs) for batch, inputs in self.inputs.items()}
        model.to(dtype)
        if len(input_shape) == 3 and not task.kernel:
            model.to(memory_format=torch.channels_last)
            for batch, inputs in self.inputs.items():
                self.inputs[batch] = inputs.contiguous(memory_format=torch.channels_last)

    def build_function(self, mode, batch):
        import torch

        if mode == "compiled_graph":
            compiled = self.functions["compiled", batch]
            # The other compile modes capture a graph themselves, and the CPU has no graphs.
            return capture_graph(compiled) if self.task.compile_options == {"mode": "default"} else compiled
        model = self.model if mode == "eager" else torch.compile(self.model, dynamic=False, **self.task.compile_options)
        return lambda: model(self.inputs[batch])

    def prepare(self, mode):
        """Run the model once in `mode`, which compiles it, and check the output."""
        rows = {}
        for batch, expected in self.expected.items():
            start = time.monotonic()
            infer = self.functions[mode, batch] = self.build_function(mode, batch)
            rows[batch] = {
                "ours_error": check_relative_error(self.beamrig_outputs[batch], expected, self.task.precision),
                f"{mode}_error": check_relative_error(infer(), expected, self.task.precision),
                f"{mode}_prepare_s": time.monotonic() - start,
            }
        return rows

    def measure_time(self, mode):
        return {
            batch: {f"{mode}_ms": measure_median_ms(self.functions[mode, batch], self.task)} for batch in self.inputs
        }


def main():
    # Libraries may print to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    task = SimpleNamespace(**json.loads(sys.argv[1]))
    model, input_shape = load_model(task)
    if not task.batches:
        print(time.monotonic(), file=answers, flush=True)
        return
    baseline = Baseline(task, model, input_shape)
    for line in sys.stdin:
        verb, mode = line.split()
        rows = baseline.prepare(mode) if verb == "prepare" else baseline.measure_time(mode)
        print(json.dumps(rows), file=answers, flush=True)


if __name__ == "__main__":
    main()
