"""Helpers that several benchmarks share."""

import statistics
import time

from tests.support.programs import RELEASE

VIT_B = "vit_base_patch16_224"


def measure_median_s(action, repetitions=5):
    def measure_once():
        start_time = time.perf_counter()
        action()
        return time.perf_counter() - start_time

    return statistics.median(measure_once() for _ in range(repetitions))


def create_vit_b_bundle(directory):
    options = ("--random-weights", "--random-inputs", 2, "--device", "cpu", "--output", directory / "vit-b.bundle")
    RELEASE.check_output("beamrig-dut", "golden", "--model", VIT_B, *options)
    return directory / "vit-b.bundle"
