"""Importing count logs in every supported format."""

import csv
import datetime
import random

import numpy as np
import pytest

from tests.support.campaign import format_count_row
from tests.support.programs import SANITIZED
from tests.support.synthetic import START, format_iso_time

COUNTS = np.random.default_rng(1).poisson(60, 40)
TOTALS = np.concatenate([[5000], 5000 + np.cumsum(COUNTS)])


class Importer:
    """A database with one board, "a", for which one count equals a fluence of 1 n/cm2."""

    def __init__(self, directory):
        self.directory, self.db = directory, directory / "campaign.db"
        self.import_text("positions", "board,attenuation,facility_factor\na,0.5,2\n", name="positions.csv")

    def build_command(self, kind, text, options, name):
        (self.directory / name).write_bytes(text.encode())
        return "beamrig", "import", kind, "--db", self.db, "--timezone", "UTC", *options, self.directory / name

    def import_text(self, kind, text, *options, name="log.csv"):
        return SANITIZED.run_json(*self.build_command(kind, text, options, name))

    def run_expecting_error(self, text, *options, name="log.csv"):
        return SANITIZED.run_expecting_error(*self.build_command("counts", text, options, name))

    def query_fluence(self, start, end):
        interval_options = ("--from", format_iso_time(START + start), "--to", format_iso_time(START + end))
        return SANITIZED.run_json("beamrig", "fluence", "--db", self.db, "--dut", "a", *interval_options)


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def format_table(header, row_format, values=TOTALS, step_s=3, start=START):
    """Return `header` and one row for each of `values`, at intervals of `step_s` seconds.

    In `row_format`, {t} is the row's datetime, {s} is its Unix time, and {n} is its value.
    """
    timestamps = (datetime.datetime.fromtimestamp(start + step_s * i, datetime.UTC) for i in range(len(values)))
    return header + "".join(
        row_format.format(t=t, n=n, s=int(t.timestamp())) + "\n" for t, n in zip(timestamps, values, strict=True)
    )


TOTAL_LOGS = {
    "LANSCE": format_table("2023-12-07 00:00:00,000 Start of test\n", "{t:%F %T},000 {n}"),
    "LANSCE from a spreadsheet": format_table("", '"{t:%F %T},000",{n}'),
    "named columns": format_table("time,count\n", "{t:%F %T},{n}"),
    "in another order, among others": format_table("note;Fission Counter;uA;Timestamp\n", "a;{n};38,1;{t:%FT%T}Z"),
    "a title, and a separate date column": format_table(
        "Neutron counts, time in UTC\n\nDate\tTime\tCounts\n", "{t:%d %b %Y}\t{t:%r}\t{n}"
    ),
    "space-separated": format_table("date time counts\n", "{t:%F}  {t:%T} {n}"),
    "seconds since 1970": format_table("unix_time,monitor\n", "{s},{n}"),
    "thousands": format_table("time,counts\n", '{t:%F %T},"{n:,}"'),
    "no headings": format_table("", "{t:%F %T},{n}"),
    "ChipIR merged, with fewer headings than columns": format_table(
        "Date;Time;D1;D2;D3;Fission;uAh;uA\n", "{t:%d/%m/%Y;%T};.000;1;2;3;{n};241.74;38.10"
    ),
}


def test_every_layout_of_same_counter_gives_same_readings(importer):
    for name, text in TOTAL_LOGS.items():
        summary = importer.import_text("counts", text)
        expected = (41, 41 * (name == "LANSCE"), 0, "total")
        assert (summary["readings"], summary["new"], summary["skipped_lines"], summary["values"]) == expected, name
    assert importer.query_fluence(0, 120)["fluence"] == pytest.approx(COUNTS.sum())


@pytest.mark.parametrize("header", ["Time,Counts\n", "Zeit,BL1B\n", "time,counts/min\n"])
def test_triumf_per_minute_counts_are_intervals_and_missing_row_is_unknown(importer, header):
    rows = format_table("", "{t:%F %T},{n}", COUNTS, step_s=60).splitlines(keepends=True)
    summary = importer.import_text("counts", header + "".join(rows[:5] + rows[6:]))
    assert summary["values"] == "interval"
    assert summary["gaps"] == [{"from": "2023-12-07T00:05:00.000Z", "to": "2023-12-07T00:06:00.000Z"}]
    assert importer.query_fluence(60, 150)["fluence"] == pytest.approx(COUNTS[1] + COUNTS[2] / 2)
    total = importer.query_fluence(0, 2400)
    assert (total["fluence"], total["unknown_beam_s"]) == (pytest.approx(COUNTS.sum() - COUNTS[5]), 60)


@pytest.mark.parametrize("heading, fluence_scale", [("Flux (n/cm2/s)", 0.5), ("n/cm2/s", 0.5), ("counts/s", 1)])
def test_facility_factor_applies_to_count_rate_but_not_to_flux(importer, heading, fluence_scale):
    values = [f"{n * 1e5:.2E}".replace(".", ",") for n in COUNTS]
    importer.import_text("counts", format_table(f"time;{heading}\n", "{t:%F %T};{n}", values))
    expected = (COUNTS[1:] + COUNTS[:-1]).sum() / 2 * 1e5 * 3
    assert importer.query_fluence(0, 117)["fluence"] == pytest.approx(fluence_scale * expected)


@pytest.mark.parametrize(
    "text, message",
    [
        (
            format_table("time,count\n", "{t:%d/%m/%Y %T},{n}"),
            "log.csv:2: the date 07/12/2023 could be day first or month first",
        ),
        (format_table("time,count\n", "{t:%F %T},{n}", [60] * 9), "running total or the counts in each interval"),
        (format_table("time,count A,count B\n", "{t:%F %T},{n},{n}"), "cannot determine which column"),
        (format_table("time,count\n", "{t:%F %R},{n}"), "removed the seconds"),
        (format_table("time,count\n", "{t:%F %T},{n:.2E}"), "'5.00E+03' in column 'count' may have been rounded"),
        (format_table("time,count\n", "{t:%F %T},{n:,}"), "is beyond the header's 2 columns"),
        (format_table("time;count\n", "{t:%F %T};{n:,}"), "'5,000' in column 'count' is ambiguous"),
        (format_table("time,flux (n/cm2/h)\n", "{t:%F %T},{n}"), "must be converted"),
        (format_table("", "{t:%F %T},000 {n}", COUNTS), "not a running total"),
        (format_table("time,count rate (kHz)\n", "{t:%F %T},{n}"), "must be converted"),
        (format_table("time,fluence (n/cm2)\n", "{t:%F %T},{n}"), "must be converted"),
        (
            format_table("t,n\n", "{t:%F %T},{n}", [0, 0, 3000, 9000, 11800, 11950, 12010, 12100, 11990], 60),
            "running total or",
        ),
    ],
    ids=range(12),
)
def test_ambiguous_log_is_rejected_with_reason(importer, text, message):
    assert message in importer.run_expecting_error(text)
    assert importer.query_fluence(0, 120)["fluence"] is None


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%y"])
def test_campaign_time_range_resolves_day_month_order(importer, date_format):
    importer.import_text("counts", format_table("time,count\n", "{t:%F %T},{n}", start=START - 86400))
    assert importer.import_text("counts", format_table("time,count\n", "{t:" + date_format + " %T},{n}"))[
        "from"
    ].startswith("2023-12-07")


def test_timestamps_without_utc_offset_require_timezone_option(importer):
    log = importer.directory / "log.csv"
    log.write_text(format_table("time,count\n", "{t:%F %T},{n}"))
    assert "pass --timezone" in SANITIZED.run_expecting_error("beamrig", "import", "counts", "--db", importer.db, log)
    log.write_text(format_table("time,count\n", "{t:%F %T}+01:00,{n}"))
    assert SANITIZED.run_json("beamrig", "import", "counts", "--db", importer.db, log)["from"].startswith(
        "2023-12-06T23:00"
    )


def test_shuffled_overlapping_and_truncated_logs_give_same_fluence(importer):
    rows = format_table("", "{t:%F %T},000 {n}").splitlines(keepends=True)
    fragments = ["".join(rows[start : start + 15]) for start in range(0, 41, 10)]
    random.Random(1).shuffle(fragments)
    for fragment in ["".join(rows[:21])[:-2], *fragments, fragments[0]]:
        importer.import_text("counts", fragment)
    assert importer.import_text("counts", "".join(rows))["new"] == 0
    assert importer.query_fluence(0, 60)["fluence"] == pytest.approx(COUNTS[:20].sum())


def test_conflicting_counter_is_rejected_unless_replace_is_given(importer):
    importer.import_text("counts", format_table("time,count\n", "{t:%F %T},{n}"))
    for start in (START, START + 1):
        assert "contradict" in importer.run_expecting_error(
            format_table("time,count\n", "{t:%F %T},{n}", TOTALS * 3, start=start)
        )
    two_counter_log = format_table("time,count,other\n", "{t:%F %T},{n},{n}0")
    assert "--replace" in importer.run_expecting_error(two_counter_log, "--column", "other")
    assert importer.query_fluence(0, 120)["fluence"] == pytest.approx(COUNTS.sum())
    importer.import_text("counts", two_counter_log, "--column", "other", "--replace")
    assert importer.query_fluence(0, 120)["fluence"] == pytest.approx(10 * COUNTS.sum())


def test_import_summary_lists_each_anomaly(importer):
    rows = [(0, 900), (3, 960), (6, 25), (9, 85), (12, 0), (15, 205), (115, 2205), (118, 99000), (121, 99060)]
    summary = importer.import_text(
        "counts", "".join(format_count_row(START + t, n) for t, n in rows) + "07/12/2023 oops\n"
    )
    end_times = {
        kind: [anomaly["to"][14:19] for anomaly in summary[kind]] for kind in ("resets", "dropped", "gaps", "spikes")
    }
    assert end_times == {"resets": ["00:06"], "dropped": ["00:12"], "gaps": ["01:55"], "spikes": ["01:58"]}
    assert summary["skipped_lines"] == 1 and "log.csv:10" in summary["first_skipped"]


def test_real_logs_and_positions_give_expected_and_published_fluence(tmp_path, data_directory):
    def run_beamrig(*arguments):
        return SANITIZED.run_json("beamrig", *arguments, "--db", tmp_path / "db", "--timezone", "Europe/London")

    chipir_directory = data_directory / "chipir-2023-12"
    summary = run_beamrig(
        "import", "counts", chipir_directory / "countlog-2023-12-08.txt", chipir_directory / "countlog-2023-12-07.txt"
    )
    assert [reset["to"][:16] for reset in summary["resets"]] == ["2023-12-08T10:23"] and not summary["pulse_hz"]
    assert run_beamrig("import", "positions", chipir_directory / "distance_file.txt")["new"] == 17
    expected_rows = list(csv.DictReader((chipir_directory / "expected-fluence.csv").read_text().splitlines()))
    assert expected_rows
    for row in expected_rows:
        actual = run_beamrig("fluence", "--dut", row["board"], "--from", row["from"], "--to", row["to"])
        assert actual["fluence"] == pytest.approx(float(row["fluence"]), rel=1e-4), row["what"]

    excess_percents = []
    for row in csv.DictReader((chipir_directory / "published-fpga1-windows.csv").read_text().splitlines()):
        end = datetime.datetime.fromisoformat(row["Start Date"]) + datetime.timedelta(minutes=6)
        if float(row["Fluence"]) > 1e9:
            actual = run_beamrig("fluence", "--dut", "fpga1", "--from", row["Start Date"], "--to", end.isoformat())
            excess_percents.append(round(100 * (actual["fluence"] / float(row["Fluence"]) - 1), 1))
    print(len(excess_percents), "published windows, exceeded by", min(excess_percents), "to", max(excess_percents), "%")
    assert len(excess_percents) > 40 and min(excess_percents) >= 0.2 and max(excess_percents) <= 1.8

    assert run_beamrig("import", "counts", chipir_directory, "--column", 5, "--replace")["pulse_hz"] == pytest.approx(
        10, rel=0.01
    )


def test_changed_counts_are_reported_and_replace_applies_them(importer):
    importer.import_text("counts", format_table("time,counts\n", "{t:%F %T},{n}", COUNTS, step_s=60))
    corrected = format_table("time,counts\n", "{t:%F %T},{n}", [0, *COUNTS[1:]], step_s=60)
    assert importer.import_text("counts", corrected)["disputed"] == 1
    importer.import_text("counts", corrected, "--replace")
    assert importer.query_fluence(0, 2400)["fluence"] == pytest.approx(COUNTS[1:].sum())


def test_utc_column_heading_overrides_timezone_option(importer):
    summary = importer.import_text(
        "counts", format_table("Time (UTC),counts\n", "{t:%F %T},{n}"), "--timezone", "America/Denver"
    )
    assert summary["from"].startswith("2023-12-07T00:00")


def test_cumulative_and_interval_logs_cannot_be_imported_together(importer):
    (importer.directory / "first.csv").write_text(
        format_table("time,counts\n", "{t:%F %T},{n}", COUNTS, 60, START - 9000)
    )
    assert "import only one kind" in importer.run_expecting_error(
        format_table("time,counts\n", "{t:%F %T},{n}"), importer.directory / "first.csv"
    )
