"""The CPU backend compared with PyTorch and ONNX Runtime on the same weights, inputs and thread count."""

import json
import os
import statistics
import subprocess
import sys
import time

from tests.bench.measure import VIT_B, create_vit_b_bundle, measure_median_s
from tests.support.families import PAPER_ARCHITECTURES, build_timm_config
from tests.support.programs import RELEASE, get_boottime_ns

BATCHES = [int(batch) for batch in os.environ.get("BEAMRIG_BATCHES", "1 4 16").split()]
MODELS = os.environ.get("BEAMRIG_MODELS", "").split() or PAPER_ARCHITECTURES
VIT_L = PAPER_ARCHITECTURES[0]
KERNELS = ("block", "attention", "mlp", "layernorm")
ROUNDS, ROUND_S = 3, 0.5

# Sizes that the kernels were not tuned on.
OTHER_SIZES = [
    ("vit_tiny_patch16_224", {}, 1),
    ("vit_small_patch32_224", {}, 16),
    ("vit_small_patch16_384", {}, 1),
    (VIT_B, {"img_size": 176, "embed_dim": 440, "num_heads": 11, "depth": 5}, 3),
    (PAPER_ARCHITECTURES[2], {"img_size": 196, "embed_dim": 384, "num_heads": 6, "depth": 6}, 2),
    (PAPER_ARCHITECTURES[3], {"img_size": 224, "window_size": 7, "embed_dim": 96, "num_heads": [3, 6, 12, 24]}, 2),
    (
        PAPER_ARCHITECTURES[4],
        {"img_size": 224, "embed_dim": [64, 128, 256, 512], "depths": [2, 2, 5, 2], "stem_width": 64},
        1,
    ),
]
PYTHON_START = """
import sys, timm, safetensors.torch
timm.create_model(sys.argv[1]).eval().load_state_dict(safetensors.torch.load_file(sys.argv[2]), strict=False)
"""


def run_dut(*command):
    return RELEASE.run_json("beamrig-dut", *command, timeout=3600)


def make_bundle(directory, *options, inputs=1):
    run_dut("golden", *options, "--random-inputs", inputs, "--device", "cpu", "--output", directory / "case.bundle")
    return directory / "case.bundle"


def measure_median_ms(infer):
    times = []
    while sum(times) < ROUND_S:
        start_time = time.perf_counter()
        infer()
        times.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(times)


def compare_runtimes(directory, bundle, module, onnx_path, batch):
    """Check that the outputs agree, which also warms up each runtime. Then time them in alternation to cancel drift."""
    import torch
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file

    from tests.bench import peers

    with safe_open(bundle, "pt") as stored:
        inputs = torch.randn(batch, *stored.get_tensor("input").shape[1:], generator=torch.manual_seed(batch))
    save_file({"input": inputs}, directory / "x")
    options = ("--model", bundle, "--input", directory / "x", "--batch", batch, "--threads", peers.THREADS)
    run_dut("infer", *options, "--output", directory / "y")
    expected = load_file(directory / "y")["output"]
    if not onnx_path.exists():
        peers.export_onnx(module, inputs[:1], onnx_path)
    reference_runtimes = [peers.prepare_pytorch(module, inputs), peers.prepare_onnx_runtime(onnx_path, inputs)]
    for infer in reference_runtimes:
        assert (infer() - expected).abs().max() < 1e-4 * expected.abs().max()

    rounds = []
    while len(rounds) < ROUNDS and sum(sum(times[1:]) for times in rounds) < 10_000:
        result = run_dut("bench", *options, "--duration", f"{ROUND_S}s")
        rounds.append(
            [
                result["median_ms"],
                result.get("operations_ms") or result["median_ms"],
                *map(measure_median_ms, reference_runtimes),
            ]
        )
    checked_ms, beamrig_ms, eager_ms, onnx_ms = map(statistics.median, zip(*rounds, strict=True))
    with_check = f"; {checked_ms:.4g} ms with its check" if checked_ms != beamrig_ms else ""
    speedups = f"PyTorch {eager_ms / beamrig_ms:5.2f}x, ONNX Runtime {onnx_ms / beamrig_ms:5.2f}x"
    return f"{beamrig_ms:9.5g} ms; {speedups}{with_check}"


def compare_runtimes_by_batch(directory, label, bundle, batches, config, kernel=None):
    from safetensors.torch import load_file

    from tests.support.torch_modules import build_torch_module

    module, onnx_path = build_torch_module(load_file(bundle), config, kernel), directory / "model.onnx"
    for batch in batches:
        yield f"{label}, batch {batch}", compare_runtimes(directory, bundle, module, onnx_path, batch)
    for path in directory.iterdir():
        if path.is_file():
            path.unlink()


def benchmark_model(directory, name, batches, **args):
    config = build_timm_config(name, 1000, **args)
    (directory / "model").mkdir(exist_ok=True)
    (directory / "model/config.json").write_text(json.dumps(config))
    bundle = make_bundle(directory, "--model", directory / "model", "--random-weights")
    yield from compare_runtimes_by_batch(directory, f"{name}{', resized' if args else ''}", bundle, batches, config)


def measure_startup_s(bundle):
    start_time = get_boottime_ns()
    return (RELEASE.run_bundle(bundle, "--iterations", 1)[0]["time_ns"] - start_time) / 1e9


def benchmark_inference(directory):
    yield from benchmark_model(directory, VIT_B, BATCHES)
    for name, args, batch in OTHER_SIZES:
        yield from benchmark_model(directory, name, [batch], **args)
    bundle = create_vit_b_bundle(directory)
    beamrig_s = statistics.median(measure_startup_s(bundle) for _ in range(5))
    python_s = measure_median_s(
        lambda: subprocess.run([sys.executable, "-c", PYTHON_START, VIT_B, bundle], check=True), 3
    )
    yield "process start to ViT-B/16 loaded", f"{beamrig_s:.3f} s, Python {python_s:.2f} s: {python_s / beamrig_s:.0f}x"


def benchmark_kernels(directory):
    for kernel in KERNELS:
        bundle = make_bundle(directory, "--model", VIT_L, "--random-weights", "--kernel", kernel)
        yield from compare_runtimes_by_batch(
            directory, f"ViT-L's {kernel}", bundle, BATCHES, build_timm_config(VIT_L, depth=1), kernel
        )
    for size in ("1024", "333x777x1111"):
        bundle = make_bundle(directory, "--kernel", "gemm", "--size", size)
        yield from compare_runtimes_by_batch(directory, f"gemm {size}", bundle, BATCHES, None, "gemm")


def benchmark_families(directory):
    for name in MODELS:
        yield from benchmark_model(directory, name, BATCHES)


def benchmark_duty_cycle(directory):
    vit_l = ("--model", VIT_L, "--random-weights", "--block", 1, "--kernel")
    workloads = {"ViT-B/16": ("--model", VIT_B, "--random-weights"), "gemm 1024": ("--kernel", "gemm")}
    for label, options in (workloads | {f"ViT-L's {kernel}": (*vit_l, kernel) for kernel in KERNELS}).items():
        bundle = make_bundle(directory, *options, "--batch", 4, inputs=8)
        ending = RELEASE.run_bundle(bundle, "--duration", "3s")[-1]
        yield label, f"{ending['checked_share']:.2%} in checked iterations, {ending['duty_cycle']:.1%} exposure"
