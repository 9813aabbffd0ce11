"""The overhead and effectiveness of MaxiMals, and each model's memory use."""

import os
import subprocess

from PIL import Image

from tests.support.families import PAPER_ARCHITECTURES
from tests.support.programs import RELEASE
from tests.support.sample_images import copy_sample_images

PRETRAINED_MODEL = "google/vit-base-patch16-224"


def measure_overhead(*options):
    seconds = os.environ.get("BEAMRIG_PAIRED_SECONDS", 35)
    result = RELEASE.run_json("beamrig-dut", "bench", *options, "--beside-plain", "--duration", seconds, timeout=None)
    low, estimate, high = (100 * result[key] for key in ("overhead_low", "overhead", "overhead_high"))
    return f"{estimate:+.2f}% ({low:+.2f} to {high:+.2f}) of {result['median_ms']:.0f} ms, {result['iterations']} pairs"


def benchmark_overhead(_directory):
    for name in PAPER_ARCHITECTURES:
        for hardening in ("maximals", "maximals-tight"):
            yield f"{name}, {hardening}", measure_overhead("--model", name, "--random-weights", "--harden", hardening)


def measure_peak_bytes(*command):
    with RELEASE.start("beamrig-dut", *command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024


def benchmark_memory(directory):
    for name in PAPER_ARCHITECTURES:
        model, bundle = ("--model", name, "--random-weights"), directory / "bundle"
        golden_peak_bytes = measure_peak_bytes(
            "golden", *model, "--random-inputs", 1, "--device", "cpu", "--output", bundle
        )
        sizes = RELEASE.run_json("beamrig-dut", "bench", "--model", bundle, "--duration", 0)
        required_bytes = sizes["weights_bytes"] + sizes["live_bytes"]
        run_peak_bytes = measure_peak_bytes("run", "--bundle", bundle, "--iterations", 1)
        yield (
            name,
            f"{required_bytes >> 20} MiB needed; run {run_peak_bytes / required_bytes:.3f}x, "
            f"golden {golden_peak_bytes / required_bytes:.3f}x",
        )


def write_crops(sample_images, directory):
    """Write each image and its nine overlapping crops to `directory`, each also mirrored."""
    directory.mkdir()
    for path in sample_images:
        image = Image.open(path).convert("RGB")
        step_x, step_y = image.width // 4, image.height // 4
        boxes = [(x * step_x, y * step_y, (x + 2) * step_x, (y + 2) * step_y) for x in range(3) for y in range(3)]
        for number, crop in enumerate([image, *map(image.crop, boxes)]):
            crop.save(directory / f"{path.stem}-{number}.png")
            crop.transpose(Image.FLIP_LEFT_RIGHT).save(directory / f"{path.stem}-{number}-mirrored.png")
    return directory


def format_share(row, key):
    estimate, low, high = (100 * row[f"{key}_{part}"] for part in ("share", "low", "high"))
    return f"{key} {estimate:.1f}% ({low:.1f} to {high:.1f})"


def benchmark_injection(directory):
    sample_images, profile = copy_sample_images(directory), directory / "profile.json"
    model = ("--model", PRETRAINED_MODEL)
    RELEASE.check_output(
        "beamrig-dut",
        "profile",
        *model,
        "--output",
        profile,
        write_crops(sample_images, directory / "crops"),
        timeout=None,
    )
    for target in ("activations", "memory", "weights"):
        options = ("--profile", profile, "--in", target, "--count", 1000)
        for row in RELEASE.run_json("beamrig-dut", "inject", *model, *options, *sample_images, timeout=None)["rows"]:
            shares = [
                format_share(row, key)
                for key in ("critical", "critical_of_sdcs", "removed")
                if row[f"{key}_low"] is not None
            ]
            yield (
                f"{target}, {row['group']}, {row['hardening']}: {row['critical']} of {row['injections']}",
                "; ".join(shares),
            )
