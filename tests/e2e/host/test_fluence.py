"""Computing fluence from count logs, both imported and followed live."""

import csv
import datetime
import os
import re
import time
import zoneinfo

import pytest

from tests.support.campaign import FACILITY_FACTOR, FLUX, format_constant_beam_log, format_count_row
from tests.support.mock_http_server import MockHttpServer
from tests.support.programs import SANITIZED, wait_until, wait_until_equal

START = 1701943200  # 2023-12-07 10:00 UTC
FLUENCE_PER_COUNT = FLUX / 20


def format_iso_time(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


@pytest.fixture
def positioned_campaign(campaign):
    """A stopped campaign whose database contains the position of board "a"."""
    campaign.start_daemon()
    campaign.stop_daemon()
    return campaign


def import_log(campaign, text, *options, name="countlog-2023-12-07.txt", zone="UTC"):
    (campaign.directory / name).write_bytes(text.encode())
    return campaign.run_command("import", "counts", "--timezone", zone, campaign.directory / name, *options)


def query_fluence(campaign, start, end, dut="a"):
    return campaign.run_command("fluence", "--dut", dut, "--from", format_iso_time(start), "--to", format_iso_time(end))


def test_daemon_following_real_chipir_logs_gives_expected_fluence(campaign, data_directory):
    directory = data_directory / "chipir-2023-12"
    beam = {
        "counts": str(directory),
        "timezone": "Europe/London",
        "facility_factor": 2.73e5,
        "facility_distance_m": 13.9,
    }
    campaign.write_config(boards=["carolp20002"], beam=beam, positions=[{"board": "carolp20002", "distance_cm": 138}])
    campaign.start_daemon()
    campaign.stop_daemon()
    with (directory / "expected-fluence.csv").open() as file:
        table = list(csv.DictReader(file))
    assert table
    for row in table:
        result = campaign.run_command("fluence", "--dut", row["board"], "--from", row["from"], "--to", row["to"])
        assert result["fluence"] == pytest.approx(float(row["fluence"]), rel=1e-4), row["what"]


# Each case is (counter readings at 3 s intervals, expected counts, expected seconds of unknown beam).
COUNTER_CASES = {
    "constant rate": ([0, 60, 120, 180], 180, 0),
    "a reset": ([900, 960, 25, 85], 145, 0),
    "a single low reading": ([900, 960, 0, 1080], 180, 0),
    "a low first reading": ([0, 3000, 3060, 3120], 120, 3),
    "zeros at the start": ([0, 0, 3000, 3060, 3120], 120, 6),
    "a high initial rate": ([0, 600, 1200, 1260, 1320, 1380], 1380, 0),
    "mostly background": ([*range(60), *range(659, 18660, 600), 99999999], 18659, 3),
    "a short burst over background": ([*range(60), 659, 1259, 1260], 60, 6),
    "long noise over a beam": ([*range(0, 3600, 60), *range(13540, 303541, 10000)], 3540, 90),
    "a few zeros": ([900, 960, 0, 0, 1140, 1200], 300, 0),
    "a single high reading": ([900, 99999, 1020, 1080], 180, 0),
    "an unconfirmed decrease": ([900, 960, 1020, 3], 120, 3),
    "a permanent jump": ([0, 60, 120, 90000, 90060], 180, 3),
    "a gap of 60 s": ([0, 60, *[None] * 19, 1260], 1260, 0),
    "a longer gap": ([0, 60, *[None] * 20, 1320, 1380], 120, 63),
    "no beam": ([5, 5, 5], 0, 0),
}


@pytest.mark.parametrize("case", COUNTER_CASES)
def test_counter_anomalies_give_expected_fluence_and_unknown_time(positioned_campaign, case):
    readings, counts, unknown_s = COUNTER_CASES[case]
    import_log(
        positioned_campaign,
        "".join(format_count_row(START + 3 * i, count) for i, count in enumerate(readings) if count is not None),
    )
    result = query_fluence(positioned_campaign, START, START + 3 * (len(readings) - 1))
    assert (result["fluence"], result["unknown_beam_s"]) == (pytest.approx(counts * FLUENCE_PER_COUNT), unknown_s)


def test_fluence_outside_count_log_is_unknown_not_zero(positioned_campaign):
    import_log(positioned_campaign, format_constant_beam_log(START, 30))
    assert query_fluence(positioned_campaign, START - 50, START - 10)["fluence"] is None
    partial = query_fluence(positioned_campaign, START + 28.5, START + 40)
    assert (partial["fluence"], partial["unknown_beam_s"]) == (pytest.approx(1.5 * FLUX), 10)


def test_positions_apply_within_their_intervals_and_missing_factor_gives_no_fluence(campaign):
    positions = [
        {"board": "a", "attenuation": 0.5, "facility_factor": 100, "to": "7 Dec 2023 11:00:10"},
        {
            "board": "a",
            "distance_cm": 1000,
            "transmission": 0.8,
            "facility_factor": 300,
            "from": "2023-12-07T10:00:20Z",
        },
        {"board": "b", "attenuation": 0.5},
    ]
    campaign.write_config(boards="ab", positions=positions, beam={"timezone": "Europe/Rome", "facility_distance_m": 10})
    campaign.start_daemon()
    campaign.stop_daemon()
    import_log(campaign, format_constant_beam_log(START, 30))
    result = query_fluence(campaign, START, START + 30)
    assert (result["fluence"], result["unknown_beam_s"]) == (pytest.approx(200 * 50 + 200 * 60), 10)
    assert query_fluence(campaign, START, START + 30, "b")["fluence"] is None


def replace_separators(text, separator):
    return re.sub(" +", separator, text)


LOG_TRANSFORMS = {
    "CR CR LF": lambda text: text.replace("\r\n", "\r\r\n"),
    "CR alone": lambda text: text.replace("\r\n", "\r"),
    "a BOM, no title, no last line end": lambda text: "\ufeff" + text.split("\n", 1)[1].rstrip(),
    "blank rows and more titles": lambda text: "2023 campaign\n" + text.replace("\r\n", "\n\n;;;\nData From ChipIR\n"),
    "commas": lambda text: replace_separators(text, ","),
    "quoted": lambda text: re.sub(r"[^ \r\n]+", r'"\g<0>"', text).replace(" ", ","),
    "tabs": lambda text: replace_separators(text, "\t"),
    "semicolons and decimal commas": lambda text: replace_separators(text, ";").replace(";.", ";0.").replace(".", ","),
    "no leading zeros": lambda text: re.sub(r"\b0+(?=\d)", "", text),
    "ISO dates": lambda text: text.replace("07/12/2023", "2023-12-07"),
    "short years": lambda text: text.replace("07/12/2023", "07.12.23"),
    "month first": lambda text: text.replace("07/12/2023", "12/7/2023"),
    "N/A beside the counter": lambda text: text.replace("241.74", "N/A"),
}


def test_reformatted_count_logs_import_identically(positioned_campaign):
    original = format_constant_beam_log(START, 30)
    assert import_log(positioned_campaign, original)["new"] == 11
    for name, transform in LOG_TRANSFORMS.items():
        summary = import_log(positioned_campaign, transform(original))
        assert (summary["readings"], summary["new"]) == (11, 0), name
    assert query_fluence(positioned_campaign, START, START + 30)["fluence"] == pytest.approx(30 * FLUX)


def test_unparsable_rows_are_reported_and_skipped(positioned_campaign):
    text = format_constant_beam_log(START, 30).replace("00000000120", "N/A").replace("00000000300", "3.00E+02")
    summary = import_log(positioned_campaign, text)
    assert summary["skipped_lines"] == 2 and "countlog-2023-12-07.txt:4: column 7" in summary["first_skipped"]
    assert query_fluence(positioned_campaign, START, START + 30)["fluence"] == pytest.approx(30 * FLUX)


@pytest.mark.parametrize(
    "content, zone, message",
    [
        (format_constant_beam_log(START, 9).encode(), "Europe/Londres", "unknown time zone"),
        (format_constant_beam_log(START, 9).encode("utf-16"), "UTC", "not UTF-8"),
        (b"07/12/2023 10:00:00 .123 1 2 3 456\n", "UTC", "log.txt:1: expected ChipIR's 9 columns, found 7"),
        (b"Data From ChipIR\n", "UTC", "has no valid rows"),
    ],
)
def test_failed_import_creates_no_database(tmp_path, content, zone, message):
    (tmp_path / "log.txt").write_bytes(content)
    assert message in SANITIZED.run_expecting_error(
        "beamrig", "import", "counts", "--db", tmp_path / "db", "--timezone", zone, tmp_path / "log.txt"
    )
    assert not (tmp_path / "db").exists()


@pytest.mark.parametrize("transition_time", [1698541200, 1679792400], ids=["clocks go back", "clocks go forward"])
def test_fluence_is_continuous_across_daylight_saving_change(positioned_campaign, transition_time):
    london = zoneinfo.ZoneInfo("Europe/London")
    import_log(
        positioned_campaign,
        "".join(format_count_row(transition_time + t, 20 * (t + 7200), london) for t in range(-7200, 7201, 30)),
        "--correct-zone",
        zone="Europe/London",
    )
    result = query_fluence(positioned_campaign, transition_time - 7200, transition_time + 7200)
    assert (result["fluence"], result["unknown_beam_s"]) == (pytest.approx(14400 * FLUX), 0)


def test_daemon_follows_log_through_append_replacement_and_rotation(campaign):
    def wait_for_reading_count(count):
        return wait_until(
            lambda: campaign.execute_sql("SELECT count(*), max(count) FROM readings") == [(count, 60 * (count - 1))]
        )

    campaign.start_daemon()
    log_path, text = campaign.counts_directory / "countlog-2023-12-07.txt", format_constant_beam_log(START, 60)
    split_offset = text.index("00000000300") + 10  # Truncated here, the counter reads 30.
    log_path.write_bytes(text[:split_offset].encode())
    assert wait_for_reading_count(5)
    with log_path.open("ab") as file:
        file.write(text[split_offset:].encode())
    assert wait_for_reading_count(21)
    (campaign.counts_directory / ".copying").write_text("A new title\n" + format_constant_beam_log(START, 90))
    os.replace(campaign.counts_directory / ".copying", log_path)
    assert wait_for_reading_count(31)
    (campaign.counts_directory / "countlog-2023-12-08.txt").write_text(format_count_row(START + 93, 1860))
    assert wait_for_reading_count(32)
    assert campaign.get_status()["beam"]["state"] == "unknown"
    campaign.stop_daemon()
    assert query_fluence(campaign, START, START + 93)["fluence"] == pytest.approx(93 * FLUX)


def test_import_in_second_timezone_needs_correct_zone_and_is_reversible(positioned_campaign):
    def has_fluence(hours_earlier):
        return (
            query_fluence(positioned_campaign, START - 3600 * hours_earlier, START - 3600 * hours_earlier + 30)[
                "fluence"
            ]
            is not None
        )

    import_log(positioned_campaign, format_constant_beam_log(START, 30))
    import_arguments = (
        "import",
        "counts",
        "--timezone",
        "Europe/Paris",
        positioned_campaign.directory / "countlog-2023-12-07.txt",
    )
    assert "time zone UTC, not Europe/Paris" in SANITIZED.run_expecting_error(
        "beamrig", *import_arguments, "--db", positioned_campaign.db
    )
    positioned_campaign.run_command(*import_arguments, "--correct-zone")
    assert (has_fluence(0), has_fluence(1)) == (False, True)
    positioned_campaign.start_daemon()  # The campaign file specifies UTC.
    positioned_campaign.stop_daemon()
    assert (has_fluence(0), has_fluence(1)) == (True, False) and len(
        positioned_campaign.get_journal_entries("timezone")
    ) == 2


def test_daemon_defers_per_minute_log_until_value_kind_is_unambiguous(campaign):
    rows = [f"2023-12-07 10:{minute:02}:00,{1200 + minute % 3}\n" for minute in range(20)]
    log = campaign.counts_directory / "bl1b.csv"
    log.write_text("Time,Counts\n" + "".join(rows[:3]))
    campaign.start_daemon()
    campaign.wait_for_log_text("running total or the counts in each interval")
    log.write_text("Time,Counts\n" + "".join(rows)[:-3])  # The incomplete last count reads 12.
    wait_until_equal(
        lambda: campaign.execute_sql("SELECT count(*), min(count), min(kind) FROM beam_log"), [(19, 1200, "interval")]
    )
    campaign.stop_daemon()
    assert query_fluence(campaign, START, START + 180)["fluence"] == pytest.approx(3603 * FLUENCE_PER_COUNT)


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_daemon_polls_count_log_url_with_and_without_range_support(campaign, supports_ranges):
    served = {"text": format_constant_beam_log(START, 30).encode(), "paths": set(), "ranges": 0}

    def respond(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1]) if supports_ranges else 0
        served["paths"].add(request.path)
        served["ranges"] += start > 0
        size = len(served["text"])
        if start:
            return 206, served["text"][start:], {"Content-Range": f"bytes {start}-{size - 1}/{size}"}
        return 200, served["text"], {}

    with MockHttpServer(respond) as server:
        campaign.write_config(
            beam={"counts": server.url + "/log-{date}.txt", "timezone": "UTC", "facility_factor": FACILITY_FACTOR}
        )
        campaign.start_daemon()
        wait_until_equal(lambda: campaign.execute_sql("SELECT count(*) FROM readings"), [(11,)])
        served["text"] = format_constant_beam_log(START, 60).encode()
        campaign.stop_daemon()
    assert query_fluence(campaign, START, START + 60)["fluence"] == pytest.approx(60 * FLUX)
    assert len(served["paths"]) == 2 and bool(served["ranges"]) == supports_ranges


def test_daemon_rejects_live_log_without_seconds(campaign):
    rows = [f"2023-12-07 10:{row // 20:02},{60 + row % 7}\n" for row in range(600)]
    log = campaign.counts_directory / "log.csv"
    log.write_text("time,counts\n" + "".join(rows[:-1]))
    campaign.start_daemon()
    campaign.wait_for_log_text("removed the seconds")
    log.write_text("time,counts\n" + "".join(rows))
    campaign.stop_daemon()
    assert campaign.execute_sql("SELECT count(*) FROM readings") == [(0,)]


def test_status_marks_counts_stale_until_recent_reading_arrives(campaign):
    (campaign.counts_directory / "countlog-old.txt").write_text(format_constant_beam_log(time.time() - 400, 300))
    campaign.start_daemon()
    beam = wait_until(lambda: (beam := campaign.get_status()["beam"])["last_reading"] and beam)
    assert (beam["stale"], beam["state"]) == (True, "unknown")
    (campaign.counts_directory / "countlog-new.txt").write_text(format_count_row(time.time(), 9000))
    wait_until(lambda: not campaign.get_status()["beam"]["stale"])
