"""The Clopper-Pearson interval and the median of common/statistics, against SciPy and the standard library."""

import random
import statistics

import pytest
from scipy import stats

from tests.support.programs import ROOT, Programs

TEST_PROGRAMS = Programs(ROOT / "build/sanitized/tests")


def run_driver(*arguments):
    return [float(number) for number in TEST_PROGRAMS.check_output("statistics_driver", *arguments).split()]


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999999999])
@pytest.mark.parametrize("trials", [1, 2, 10, 31, 1000, 10**6, 10**12])
def test_binomial_interval_matches_scipy(trials, confidence):
    tail = (1 - confidence) / 2
    for successes in {0, 1, min(7, trials), trials // 3, trials - 1, trials}:
        failures = trials - successes
        low = stats.beta.ppf(tail, successes, failures + 1) if successes else 0
        high = stats.beta.isf(tail, successes + 1, failures) if failures else 1
        assert run_driver("interval", successes, trials, confidence) == pytest.approx([low, high], rel=1e-9, abs=0)


def test_binomial_interval_without_trials_is_the_unit_interval():
    assert run_driver("interval", 0, 0, 0.95) == [0, 1]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 50, 501])
def test_median_is_the_upper_middle_value(count):
    generator = random.Random(count)
    distinct = [generator.random() for _ in range(count)]
    with_ties = [generator.randrange(3) for _ in range(count)]
    for values in (distinct, with_ties, sorted(distinct)):
        assert run_driver("median", *values) == [statistics.median_high(values)]
