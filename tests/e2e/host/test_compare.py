"""`beamrig compare` and `beamrig plan`: rate ratios, and the beam time that they require."""

import csv

import numpy as np
import pytest
from scipy import stats

from tests.support.programs import SANITIZED
from tests.support.synthetic import SyntheticCampaign


def run_compare(events_a, events_b, fluence_a, fluence_b, *options):
    return SANITIZED.run_json(
        "beamrig", "compare", "--events", f"{events_a},{events_b}", "--fluence", f"{fluence_a},{fluence_b}", *options
    )


def test_ratio_matches_published_values(data_directory):
    table = list(csv.DictReader((data_directory / "rate-ratios.csv").read_text().splitlines()))
    assert len(table) > 5
    for row in table:
        actual = run_compare(row["events_a"], row["events_b"], row["exposure_a"], row["exposure_b"])
        for key in ("ratio", "low", "high", "p_value"):
            assert actual[key] == (None if row[key] == "inf" else pytest.approx(float(row[key]), rel=1e-6, abs=0)), row


def test_ratio_interval_and_p_value_match_scipy():
    rng = np.random.default_rng(4)
    for mean in [2, 5, 30, 30, 500, 1e6] * 4:
        fluence_a, fluence_b = rng.choice([1e10, 1e10, 2e10, 3.7e10], 2)
        events_a, events_b = rng.poisson([mean * fluence_a / 1e10, mean * fluence_b / 1e10]) + 1
        actual, binomial_test = (
            run_compare(events_a, events_b, fluence_a, fluence_b, "--confidence", 0.9),
            stats.binomtest(events_a, events_a + events_b, fluence_a / (fluence_a + fluence_b)),
        )
        limits = [share / (1 - share) * fluence_b / fluence_a for share in binomial_test.proportion_ci(0.9)]
        assert [actual["low"], actual["high"], actual["p_value"]] == pytest.approx(
            [*limits, binomial_test.pvalue], rel=1e-6
        )


@pytest.mark.parametrize(
    "arguments, expected_text",
    [
        ((283, 3, 1, 1), "B has a lower rate than A, by a factor of 32"),
        ((0, 27, 1, 1), "A has a lower rate than B, by a factor of at least"),
        ((6, 2, 1, 1), "do not show a difference"),
        ((10, 1, 2907, 1990), "borderline"),
        ((0, 0, 1, 1), "cannot be estimated"),
    ],
)
def test_verdict_text_is_consistent_with_interval(arguments, expected_text):
    assert expected_text in run_compare(*arguments)["verdict"]


@pytest.mark.parametrize("events, fluence", [("1", "1,1"), ("1.5,2", "1,1"), ("1,2", "0,1"), ("1,-2", "1,1")])
def test_invalid_event_or_fluence_pair_is_rejected(events, fluence):
    assert "--events 283,3" in SANITIZED.run_expecting_error(
        "beamrig", "compare", "--events", events, "--fluence", fluence
    )


def test_workload_pairs_are_detected_automatically_or_given_by_name(paper_campaign):
    rows = paper_campaign.run_command("compare", "--class", "due")["rows"]
    assert [(row["dut"], row["baseline"], row["hardened"]) for row in rows] == [
        (dut, "vit-l", "vit-l-hard") for dut in "ab"
    ]
    (events_a, fluence_a), (events_b, fluence_b) = (
        paper_campaign.get_expected_totals("due", "a", "vit-l"),
        paper_campaign.get_expected_totals("due", "a", "vit-l-hard"),
    )
    assert rows[0]["ratio"] == pytest.approx(events_a / fluence_a / (events_b / fluence_b), rel=1e-6)
    assert "--by workload" in paper_campaign.run_expecting_error("compare", "vit-l", "swin")
    assert "differ in: ecc, model" in paper_campaign.run_command_text("compare", "vit-l", "swin", "--by", "workload")


def test_plan_computes_hours_for_requested_precision(paper_campaign):
    (row,) = paper_campaign.run_command("plan", "--within", 10, "--dut", "c", "--class", "due")["rows"]
    counts = np.arange(1, 2000)
    required_events = counts[stats.chi2.ppf(0.975, 2 * counts + 2) / 2 <= 1.1 * counts][0]
    assert row["events_needed"] == required_events and row["hours_low"] < row["hours"] < row["hours_high"]
    assert row["hours"] == pytest.approx((required_events / row["events"] - 1) * row["beam_s"] / 3600)
    (row_without_database,) = SANITIZED.run_json("beamrig", "plan", "--within", 10, "--fit", 20, "--beam-flux", 5.4e6)[
        "rows"
    ]
    assert row_without_database["hours"] == pytest.approx(required_events / (20 / 13e9 * 5.4e6 * 3600))


def test_planned_fluence_distinguishes_rates_with_80_percent_power(paper_campaign):
    (row,) = paper_campaign.run_command("plan", "--ratio", 1.3, "--dut", "a", "--class", "due")["rows"]
    hardened_cross_section = (row["baseline_events"] + row["hardened_events"]) / (
        1.3 * row["baseline_fluence"] + row["hardened_fluence"]
    )
    events_a, events_b = (
        np.random.default_rng(1)
        .poisson(np.array([1.3, 1]) * hardened_cross_section * row["fluence_needed"], (20000, 2))
        .T
    )
    assert np.mean(stats.binom.cdf(events_b, events_a + events_b, 0.5) <= 0.025) == pytest.approx(0.8, abs=0.025)
    assert row["hours"] == pytest.approx(row["baseline_hours"] + row["hardened_hours"]) and row["hours"] > 0


def test_compare_includes_causes_absent_from_one_workload_and_reports_exclusions(tmp_path):
    campaign = (
        SyntheticCampaign(tmp_path, hours=4).add_workload("a", "w", 0, 7200).add_workload("a", "x", 7200, 14400, due=0)
    )
    rows = campaign.run_command("compare", "w", "x", "--by", "board,workload,cause", "--class", "due")["rows"]
    assert sum(row["baseline_events"] for row in rows) == campaign.get_expected_totals("due")[0] > 0
    assert "within_tolerance" in campaign.run_command_text("compare", "w", "x", "--tolerance", 1)


def test_tolerance_on_inconsistent_derived_tables_yields_no_ratio(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=4).add_workload("a", "w", 0, 7200).add_workload("a", "x", 7200, 14400)
    campaign.add_workload("b", "w", 0, 7200).add_workload("c", "w", 0, 7200).get_rates()
    # The tolerance now subtracts SDCs of board a that the stored counts lack, so its counts become negative.
    campaign.execute_sql(
        "DELETE FROM tallies WHERE run_id IN (SELECT r.id FROM runs r JOIN duts d ON d.id = dut_id WHERE name = 'a')"
    )
    (row,) = campaign.run_command("compare", "w", "x", "--class", "sdc", "--tolerance", 1e9)["rows"]
    assert row["ratio"] is None and "has no rate" in row["verdict"]
