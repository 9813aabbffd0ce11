"""Forget and Rewire on a model like the paper's first, and its overhead on ViT-B/16."""

from tests.bench import hardening
from tests.support import fashion_mnist
from tests.support.programs import RELEASE
from tests.support.sample_images import copy_sample_images

SETTINGS = {"the paper's rule": (), "by effect": ("--rank", "effect", "--dead", 1)}


def run_far(*options):
    result = RELEASE.run_json("beamrig-dut", "far", *options, timeout=None)
    return (
        f"{result['seconds']:.1f} s, {result['rounds']} rounds, {result['share']:.3%} of weights, "
        f"{result['bytes']} bytes; "
        f"{result['plain_accuracy']:.1%} to {result['accuracy']:.1%} on {result['held_out']} inputs"
    )


def format_flip_count(row, variant):
    return (
        f"{row[f'{variant}_mean']:.0f} ± {row[f'{variant}_deviation']:.0f}"
        if row[f"{variant}_mean"]
        else str(row[variant])
    )


def benchmark_small_model(directory):
    fashion_mnist.train_model(directory, fashion_mnist.PAPER_MODEL_SIZES, 700)
    model, rewiring_path = ("--model", directory, "--input"), directory / "far"
    for name, options in SETTINGS.items():
        yield (
            name,
            run_far(
                *model, directory / "calibration.safetensors", "--held-out", 2000, "--output", rewiring_path, *options
            ),
        )
        yield (
            "its inference",
            hardening.measure_overhead(*model[:2], "--batch", 64, "--harden", "far", "--far", rewiring_path),
        )
        result = RELEASE.run_json(
            "beamrig-dut", "stress", *model, directory / "evaluation.safetensors", "--far", rewiring_path, timeout=None
        )
        yield "accuracy on other inputs", f"{result['plain_accuracy']:.1%} to {result['rewired_accuracy']:.1%}"
        for row in result["rows"]:
            flip_counts = f"{format_flip_count(row, 'plain')} to {format_flip_count(row, 'rewired')}"
            figures = f"{flip_counts}, {row['concealed']:.0%} concealed"
            yield f"{row['bits']} flips, {row['level']}", figures


def benchmark_vit_b(directory):
    model, rewiring_path = ("--model", hardening.PRETRAINED_MODEL), directory / "far"
    yield (
        "ViT-B/16",
        run_far(
            *model, "--output", rewiring_path, hardening.write_crops(copy_sample_images(directory), directory / "crops")
        ),
    )
    yield "its inference", hardening.measure_overhead(*model, "--harden", "far", "--far", rewiring_path)
