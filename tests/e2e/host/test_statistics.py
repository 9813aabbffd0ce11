"""Poisson confidence intervals of `beamrig fit --events`."""

import csv

import pytest
from scipy import stats

from tests.support.programs import SANITIZED


def run_fit(events, fluence, *options):
    (row,) = SANITIZED.run_json("beamrig", "fit", "--events", events, "--fluence", fluence, *options)["rows"]
    return row


def test_poisson_intervals_match_published_values(data_directory):
    with (data_directory / "poisson-intervals.csv").open() as file:
        table = list(csv.DictReader(file))
    assert len(table) > 20
    for expected in table:
        row = run_fit(expected["events"], 13e9, "--confidence", expected["confidence"])  # One event is 1 FIT here.
        assert row["fit_low"] == pytest.approx(float(expected["low"]), rel=1e-8)
        assert row["fit_high"] == pytest.approx(float(expected["high"]), rel=1e-8)


@pytest.mark.parametrize("events", [1, 7, 123456789])
def test_rate_and_interval_match_scipy(events):
    row, fit_per_event = run_fit(events, 4e10, "--flux", 20), 20e9 / 4e10
    assert row["cross_section"] == pytest.approx(events / 4e10)
    assert row["fit"] == pytest.approx(events * fit_per_event)
    assert row["fit_low"] == pytest.approx(stats.chi2.ppf(0.025, 2 * events) / 2 * fit_per_event, rel=1e-8)
    assert row["fit_high"] == pytest.approx(stats.chi2.ppf(0.975, 2 * events + 2) / 2 * fit_per_event, rel=1e-8)


def test_zero_events_give_upper_limit_and_zero_fluence_gives_no_rate():
    row = run_fit(0, 1e10)
    assert (row["fit"], row["fit_low"]) == (0, 0) and row["cross_section_high"] == pytest.approx(3.6889e-10, rel=1e-4)
    row = run_fit(3, 0)
    assert (row["fit"], row["fit_high"], row["note"]) == (None, None, "the fluence is zero")
    assert "no rate, because the fluence is zero" in SANITIZED.check_output(
        "beamrig", "fit", "--events", 3, "--fluence", 0
    )


@pytest.mark.parametrize(
    "options", ["--events 3", "--events -1 --fluence 1", "--events 1 --fluence nan", "--confidence 95"]
)
def test_invalid_numeric_options_are_rejected(options):
    assert "--" in SANITIZED.run_expecting_error("beamrig", "fit", *options.split())
