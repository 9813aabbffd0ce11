"""`beamrig fit`: filtering, grouping and formatting rates, compared with totals that NumPy computes."""

import csv
import io
import re
import shutil
import subprocess

import pytest
from scipy import stats

from tests.support.programs import ROOT, SANITIZED
from tests.support.synthetic import FACILITY_FACTOR, ITERATION_S, START, SyntheticCampaign, format_iso_time


def has_totals(row, expected):
    """Return whether the row's event count and fluence equal the pair `expected`."""
    return (row["events"], row["fluence"]) == (expected[0], pytest.approx(expected[1], rel=1e-6))


def test_rows_and_derived_quantities_match_expected_totals(paper_campaign):
    rows = paper_campaign.get_rates("--confidence", 0.9, "--flux", 20)
    assert len(rows) == 15 and all(
        has_totals(r, paper_campaign.get_expected_totals(r["class"], r["dut"], r["workload"])) for r in rows
    )
    sdc, critical, _ = rows[:3]
    share_interval = stats.binomtest(critical["events"], sdc["events"]).proportion_ci(0.9)
    assert (critical["critical_share_low"], critical["critical_share_high"]) == pytest.approx(tuple(share_interval))
    assert sdc["mebf"] == pytest.approx(3600 / (sdc["cross_section"] * 20) / ITERATION_S, rel=2e-3)


@pytest.mark.parametrize("start, end", [(1234.5, 20000.25), (4210, 4790), (3600, 7200)])
def test_time_range_gives_exact_totals_for_any_boundaries(paper_campaign, start, end):
    rows = paper_campaign.get_rates(
        "--from", format_iso_time(START + start), "--to", format_iso_time(START + end), "--by", "board", "--pool"
    )
    assert len(rows) == 9 and all(
        has_totals(r, paper_campaign.get_expected_totals(r["class"], r["dut"], None, start, end)) for r in rows
    )


def test_grouping_by_hour_uses_requested_timezone(paper_campaign):
    rows = paper_campaign.get_rates("--by", "hour", "--pool", "--class", "due", "--timezone", "Europe/Rome")
    assert [row["hour"] for row in rows] == [f"2023-12-07T{hour:02}:00+0100" for hour in range(1, 13)]
    assert all(
        has_totals(row, paper_campaign.get_expected_totals("due", start=h * 3600, end=(h + 1) * 3600))
        for h, row in enumerate(rows)
    )


def test_different_setups_are_pooled_only_with_pool_option(paper_campaign):
    unpooled = paper_campaign.run_command("fit", "--by", "hardening", "--class", "sdc")
    assert sorted(unpooled["apart_by"]) == ["ecc", "model"] and len(unpooled["rows"]) == 3
    assert has_totals(unpooled["rows"][0], paper_campaign.get_expected_totals("sdc", workload="vit-l-hard"))
    (pooled,) = paper_campaign.get_rates("--by", "precision", "--class", "sdc", "--pool")
    assert has_totals(pooled, paper_campaign.get_expected_totals("sdc")) and pooled["setup"] == {
        "batch": 2,
        "precision": "fp32",
    }


def test_filters_select_matching_rows_and_reject_unknown_values(paper_campaign):
    for options in (
        ["--model", "swinv2"],
        ["--ecc", "on"],
        ["--board", "c"],
        ["--where", "batch=2", "--workload", "swin"],
    ):
        assert {row["dut"] for row in paper_campaign.get_rates(*options)} == {"c"}
    rows = paper_campaign.get_rates("--dut", "c", "--by", "cause", "--cause", "hang,crash")
    assert {row["cause"] for row in rows} == {"hang", "crash"}
    assert all(
        has_totals(
            r,
            paper_campaign.get_expected_totals(
                "due", "c", event_filter=lambda event, r=r: event["cause"] == r["cause"]
            ),
        )
        for r in rows
    )
    assert 'choose from ["vit-l", "swinv2"]' in paper_campaign.run_expecting_error("fit", "--model", "vit")
    assert "no run has a field named 'modle'" in paper_campaign.run_expecting_error("fit", "--by", "modle")
    assert "unknown cause" in paper_campaign.run_expecting_error("fit", "--cause", "hung")


def test_tolerance_never_excludes_critical_sdc(paper_campaign):
    sdc, critical, _ = paper_campaign.get_rates("--dut", "a", "--workload", "vit-l", "--tolerance", 0.01)
    above_tolerance = paper_campaign.get_expected_totals(
        "sdc", "a", "vit-l", event_filter=lambda event: event["max_difference"] > 0.01 or event["class"] != "sdc"
    )
    assert has_totals(sdc, above_tolerance) and has_totals(
        critical, paper_campaign.get_expected_totals("critical_sdc", "a", "vit-l")
    )
    assert sdc["pile_up_factor"] == pytest.approx(
        paper_campaign.get_rates("--dut", "a")[0]["pile_up_factor"], rel=1e-12
    )
    assert sdc["left_out"] == {
        "within_tolerance": paper_campaign.get_expected_totals("sdc", "a", "vit-l")[0] - above_tolerance[0]
    }


def test_multiple_databases_are_summed_unless_duplicate_or_simulated(paper_campaign, tmp_path):
    other = SyntheticCampaign(tmp_path / "other", hours=1, seed=2).add_workload(
        "c", "swin", 0, 3600, model="swinv2", ecc="on"
    )
    (row,) = paper_campaign.get_rates("--db", other.db, "--dut", "c", "--class", "sdc")
    assert has_totals(
        row,
        [
            a + b
            for a, b in zip(
                paper_campaign.get_expected_totals("sdc", "c"), other.get_expected_totals("sdc"), strict=True
            )
        ],
    )
    assert len(paper_campaign.get_rates("--db", other.db, "--dut", "c", "--class", "sdc", "--by", "campaign")) == 2
    assert "would count twice" in paper_campaign.run_expecting_error(
        "fit", "--db", shutil.copy(paper_campaign.db, tmp_path / "backup.db")
    )
    other.execute_sql("UPDATE campaign SET simulated = 1")
    assert "only one of" in paper_campaign.run_expecting_error("fit", "--db", other.db)


def test_exclusion_removes_events_and_fluence_and_is_reversible(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=2).add_workload("a", "w", 0, 7200).add_workload("b", "w", 0, 7200)
    before = campaign.get_rates()
    interval_options = ("--from", format_iso_time(START + 1000.5), "--to", format_iso_time(START + 3000))
    campaign.run_command("exclude", *interval_options, "--dut", "a", "--reason", "door open")
    after = campaign.get_rates()
    for old, new in zip(before[:3], after, strict=False):
        events, fluence = campaign.get_expected_totals(old["class"], "a", start=1000.5, end=3000)
        assert has_totals(new, (old["events"] - events, old["fluence"] - fluence))
        assert new["left_out"].get("excluded", 0) == events and new["excluded_s"] > 1800
    assert after[3:] == before[3:]
    campaign.run_command("exclude", "--undo", 1)
    assert campaign.get_rates() == before
    assert "no active exclusion" in campaign.run_expecting_error("exclude", "--undo", 1)
    assert "no board named" in campaign.run_expecting_error(
        "exclude", *interval_options, "--dut", "z", "--reason", "typo"
    )


def test_nominal_flux_applies_only_without_monitor_readings(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=1).add_workload("a", "w", 0, 7200, due=0)
    measured = campaign.get_rates()[2]
    campaign.run_command("beam", "on", "--flux", 5e6, "--at", format_iso_time(START))
    campaign.run_command("beam", "off", "--at", format_iso_time(START + 4000))
    campaign.run_command("beam", "on", "--at", format_iso_time(START + 5000))
    campaign.run_command("beam", "unknown", "--at", format_iso_time(START + 7000))
    row = campaign.get_rates()[2]
    assert row["fluence"] == pytest.approx(measured["fluence"] + 2400 * 5e6 * 0.9)
    assert (measured["nominal"], row["nominal"], row["unknown_beam_s"]) == (False, True, pytest.approx(200))
    assert (
        "nominal" in campaign.run_command_text("fit")
        and not campaign.get_rates("--to", format_iso_time(START + 3600))[2]["nominal"]
    )


def test_changed_facility_factor_updates_event_fluence_and_rate(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=1).add_workload("a", "w", 0, 3600)
    rate, event_fluence = campaign.get_rates()[0]["fit"], campaign.run_command("events")["events"][-1]["fluence"]
    (tmp_path / "new.csv").write_text(f"board,attenuation,factor\na,0.9,{2 * FACILITY_FACTOR}\n")
    campaign.run_command("import", "positions", tmp_path / "new.csv")
    assert (campaign.get_rates()[0]["fit"], campaign.run_command("events")["events"][-1]["fluence"]) == pytest.approx(
        (rate / 2, event_fluence * 2)
    )


def test_kernel_workload_has_no_critical_rate(tmp_path):
    _, critical, _ = (
        SyntheticCampaign(tmp_path, hours=1).add_workload("a", "gemm", 0, 3600, critical=0, kernel="gemm").get_rates()
    )
    assert critical["fit_high"] is critical["critical_share"] is None and "not applicable" in critical["note"]


def test_exclusion_reasons_entered_with_sql_are_reported_by_name(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=1).add_workload("a", "w", 0, 3600, due=0)
    event_count = campaign.get_rates()[0]["events"]
    campaign.execute_sql("UPDATE events SET set_aside = iif(id = 1, 'cable', 'fan') WHERE id <= 3")
    row = campaign.get_rates()[0]
    assert (row["events"], row["left_out"]) == (event_count - 3, {"cable": 1, "fan": 2})
    output = campaign.run_command_text("fit")
    assert "1 event (cable)" in output and "2 events (fan)" in output


def test_special_characters_are_escaped_in_every_format(tmp_path):
    name = '=A1|"x",\\input{y}_$&%#^~<b>\n[z]'
    campaign = SyntheticCampaign(tmp_path, hours=1, simulated=True).add_workload("a", name, 0, 3600)
    rows = list(csv.DictReader(io.StringIO(campaign.run_command_text("fit", "--format", "csv"))))
    assert [(row["workload"], row["simulated"]) for row in rows] == [("'" + name, "true")] * 3
    assert float(rows[0]["fit"]) == campaign.get_rates()[0]["fit"]

    markdown = campaign.run_command_text("fit", "--format", "markdown")
    separator_counts = [len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines() if line.startswith("|")]
    assert separator_counts == [13] * 5 and "SIMULATED" in markdown and "\\<b\\>" in markdown

    latex = campaign.run_command_text("fit", "--format", "latex", "--calibration", 10)
    assert "SIMULATED" in latex and "10\\% is additional" in latex and "\\input" not in latex
    if shutil.which("latex"):
        (tmp_path / "t.tex").write_text(f"\\documentclass{{article}}\\begin{{document}}{latex}\\end{{document}}")
        subprocess.run(["latex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, capture_output=True)


def test_documented_sql_queries_match_fit(paper_campaign):
    rows = paper_campaign.get_rates("--class", "sdc")
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/database.md").read_text(), re.DOTALL)
    results = [paper_campaign.execute_sql(query) for query in queries]
    assert len(results) >= 4 and all(results)
    assert results[0] == [(r["dut"], r["workload"], r["events"], pytest.approx(r["fluence"])) for r in rows]


def test_fit_from_numbers_rejects_database_filters():
    assert "cannot be combined with --db" in SANITIZED.run_expecting_error(
        "beamrig", "fit", "--events", 1, "--fluence", 1, "--dut", "a"
    )
