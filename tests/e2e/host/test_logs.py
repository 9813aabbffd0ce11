"""Importing and exporting libLogHelper logs."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from pytest import approx

from tests.support.campaign import FLUX
from tests.support.logs import (
    START,
    LogArchive,
    format_board_log,
    format_log_name,
    format_server_log,
    generate_run_lines,
)
from tests.support.programs import SANITIZED

DUE_MARKER = "#SERVER_DUE:soft APP reboot"


@pytest.fixture
def archive(tmp_path):
    return LogArchive(tmp_path)


def dump_database(db):
    with contextlib.closing(sqlite3.connect(db)) as connection:
        return list(connection.iterdump())


def test_reference_campaign_and_its_export_give_expected_rates(data_directory, tmp_path):
    reference_directory, logs = data_directory / "worked-campaign", data_directory / "worked-campaign/logs"
    for db in (tmp_path / "first.db", tmp_path / "second.db"):
        for kind, path in (
            ("logs", logs),
            ("counts", data_directory / "chipir-2023-12"),
            ("positions", reference_directory / "positions.tsv"),
        ):
            paths = sorted(path.glob("countlog-*")) if kind == "counts" else [path]
            SANITIZED.run_json("beamrig", "import", kind, "--db", db, "--timezone", "UTC", *paths)
        rows = SANITIZED.run_json("beamrig", "fit", "--db", db)["rows"]
        assert len(rows) == 12
        expected_rows = json.loads((reference_directory / "expected.json").read_text())
        assert expected_rows
        for expected in expected_rows:
            rates = {
                row["class"]: row
                for row in rows
                if (row["dut"], row["workload"]) == (expected["dut"], expected["workload"])
            }
            assert {name: row["events"] for name, row in rates.items()} == {name: expected[name] for name in rates}
            assert (
                rates["sdc"]["left_out"].get("beam_off", 0) + rates["due"]["left_out"].get("beam_off", 0)
                == expected["beam_off"]
            )
            assert rates["sdc"]["left_out"].get("repeat", 0) == (expected["repeats"] if db.stem == "first" else 0)
            assert rates["sdc"]["fluence"] == approx(expected["sdc_fluence"], rel=0.005)
            assert rates["due"]["fluence"] == approx(expected["due_fluence"], rel=0.005)
        logs = tmp_path / db.stem
        assert SANITIZED.run_json("beamrig", "export", "logs", "--db", db, logs)["runs"] == 91
    assert "already exists" in SANITIZED.run_expecting_error("beamrig", "export", "logs", "--db", db, logs)


def test_real_logs_of_every_dialect_import_every_sdc_once(data_directory, tmp_path):
    files, db = list((data_directory / "loghelper").rglob("*.log")), tmp_path / "campaign.db"
    command = ("beamrig", "import", "logs", "--db", db, "--timezone", "Europe/London", data_directory / "loghelper")
    summary = SANITIZED.run_json(*command)
    assert (summary["runs"], summary["sdcs_seen"]) == (
        len(files),
        sum(file.read_bytes().count(b"#SDC") for file in files),
    )
    assert sum(summary["left_out"].values()) == summary["sdcs_seen"]
    assert [(Path(problem["file"]).name[:19], problem["line"]) for problem in summary["problems"]] == [
        ("2024_07_23_10_15_59", 11)
    ]
    before = dump_database(db)
    second_summary = SANITIZED.run_json(*command)
    assert (second_summary["runs"], second_summary["new"], dump_database(db)) == (len(files), 0, before)
    tensorflow_rows = SANITIZED.run_json(
        "beamrig", "fit", "--db", db, "--where", "framework=TensorFlow", "--class", "sdc"
    )["rows"]
    assert tensorflow_rows[0]["unknown_beam_s"] == approx(8.96 + 254.54 + 403.71 + 21.88, abs=0.1)


def test_import_handles_repeated_sdcs_missing_lines_and_critical_pattern(archive):
    tolerable_errors, critical_errors = ["x"], ["x", "critical y"]
    lines = generate_run_lines(
        100,
        {
            10: critical_errors,
            11: tolerable_errors,
            20: tolerable_errors,
            21: tolerable_errors,
            30: tolerable_errors,
            31: critical_errors,
            32: tolerable_errors,
            40: ["critical:0"],
            50: critical_errors,
        },
    )
    archive.write_log(format_log_name(60), format_server_log(60, [line for line in lines if "Ite:50" not in line[1]]))
    summary = archive.import_logs()
    assert (summary["sdcs_seen"], summary["sdcs_without_a_line"], summary["left_out"]) == (9, 1, {"repeat": 3})
    rates = archive.get_rates()
    assert (rates["sdc"]["events"], rates["critical_sdc"]["events"]) == (6, 2)
    assert rates["sdc"]["fluence"] == approx(97 * 0.8 * FLUX) and rates["due"]["fluence"] == approx(99 * FLUX)
    assert archive.import_logs("--critical", "^x$")["replaced"] == 1
    assert archive.get_rates()["critical_sdc"]["events"] == 5


def test_critical_rate_needs_critical_lines_and_headers_separate_runs(archive):
    archive.write_log(
        format_log_name(60), format_server_log(60, generate_run_lines(20, {5: ["x"]}, "kernel=gemm size:4"))
    )
    archive.write_log(format_log_name(160), format_server_log(160, generate_run_lines(20, {}, "kernel=gemm size:8")))
    archive.import_logs()
    rows = archive.run_command("fit", "--by", "size", "--class", "critical_sdc")["rows"]
    assert [(row["size"], row["fit_high"]) for row in rows] == [(4, None), (8, None)]
    archive.write_log(
        format_log_name(260),
        format_server_log(260, generate_run_lines(20, {5: ["non-critical"]}, "kernel=gemm size:8")),
    )
    archive.import_logs()
    rows = archive.run_command("fit", "--class", "critical_sdc")["rows"]
    assert [(row["workload"], row["fit"]) for row in rows] == [("w", 0), ("w#2", 0)]


def test_run_ending_determines_due_cause_and_exclusion(archive):
    endings = [
        (10, [], DUE_MARKER),
        (10, [], "#DUE: power cycle"),
        (0, [], DUE_MARKER),
        (10, ["#ABORT too many errors per iteration", "#END"], DUE_MARKER),
        (10, ["#INF errors:0", "#END"], DUE_MARKER),
        (10, ["#INF SETUP_ERROR:CUDA error", "#END"], DUE_MARKER),
        (10, [], "#SERVER_UNKNOWN"),
        (10, [], None),
    ]
    for number, (iterations, last_lines, end_marker) in enumerate(endings, 1):
        lines = generate_run_lines(iterations) + [(iterations, line) for line in last_lines]
        archive.write_log(format_log_name(100 * number), format_server_log(100 * number, lines, end_marker, 12))
    archive.import_logs()
    assert [(event["cause"], event["left_out"]) for event in archive.get_events()] == [
        ("silence", None),
        ("board_lost", None),
        ("silence", "follow_up"),
        ("device_error", None),
        ("unknown", "unknown_end"),
    ]
    due = archive.get_rates()["due"]
    assert due["fluence"] == approx((7 * 9 + 2 * 0.5) * FLUX)
    assert (due["events"], due["with_unknown_ends"]["events"]) == (3, 4)
    assert due["with_unknown_ends"]["fit"] == approx(due["fit"] * 4 / 3)


def test_untimed_failed_run_duration_is_busy_time_over_duty_cycle(archive):
    archive.write_log(
        format_log_name(60),
        format_server_log(60, generate_run_lines(100, {50: ["x"]}), DUE_MARKER, 90, has_timestamps=False),
    )
    archive.import_logs()
    assert archive.get_events()[-1]["time"] == "2023-12-07T00:02:20.000Z"
    archive.write_log(format_log_name(600), format_server_log(600, generate_run_lines(200), has_timestamps=False))
    archive.import_logs()
    assert [event["time"][11:] for event in archive.get_events()] == ["00:01:50.000Z", "00:02:40.000Z"]
    rates = archive.get_rates()
    assert rates["sdc"]["spread_evenly"] and rates["sdc"]["fluence"] == approx(240 * FLUX)
    assert rates["due"]["fluence"] == approx(298 * FLUX)


@pytest.mark.parametrize("order", [("board", "server"), ("server", "board"), ("",)])
@pytest.mark.parametrize("first_received_index", [0, 6])
def test_run_in_board_and_server_logs_counts_once_with_server_times_and_board_sdcs(
    archive, order, first_received_index
):
    lines = generate_run_lines(60, {10: ["critical"], 30: ["x"]}, start_s=-7 * 3600)
    received_lines = [line for line in lines[first_received_index:] if "critical" not in line[1] and line[0] != 30]
    archive.write_log(f"board/{format_log_name(-7 * 3600)}", format_board_log(lines))
    archive.write_log(f"server/{format_log_name(60)}", format_server_log(60, received_lines[:-20], None))
    summary = [archive.import_logs(subdirectory=subdirectory) for subdirectory in order][-1]
    assert (summary["runs"], summary["sdcs_seen"]) == (1, 2)
    archive.write_log(f"server/{format_log_name(60)}", format_server_log(60, received_lines, DUE_MARKER, 10))
    assert archive.import_logs(subdirectory="server")["runs"] == 1
    assert [(event["class"], event["time"][14:19], event["left_out"]) for event in archive.get_events()] == [
        ("critical_sdc", "01:10", None),
        ("sdc", "01:30", None),
        ("due", "02:00", None),
    ]
    assert archive.get_rates()["sdc"]["setup"]["size"] == 4


def test_board_logs_have_no_due_rate_and_clock_offset_is_reversible(archive):
    archive.write_log(
        format_log_name(60 - 7 * 3600), format_board_log(generate_run_lines(100, {50: ["x"]}, start_s=60 - 7 * 3600))
    )
    archive.write_log(format_log_name(60, board="b"), format_server_log(60, generate_run_lines(100, {50: ["x"]})))
    archive.import_logs()
    before = archive.get_events()
    assert archive.get_rates("--dut", "a")["sdc"]["fit"] is None
    log_set_ids = {row["dut"]: row["id"] for row in archive.run_command("offset", "logs")["logs"]}
    archive.run_command("offset", "logs", log_set_ids["a"], "--set", "7h")
    archive.run_command("offset", "logs", log_set_ids["b"], "--set", "10s")
    rates = archive.get_rates("--dut", "a")
    assert (rates["sdc"]["events"], rates["sdc"]["fluence"], rates["due"]["fit_high"]) == (1, approx(80 * FLUX), None)
    assert "board-side" in rates["due"]["note"]
    archive.run_command("offset", "logs", "all", "--set", "0")
    assert archive.get_events() == before


def test_corrupt_lines_are_reported_and_do_not_change_results(archive):
    lines = format_server_log(60, generate_run_lines(60, {10: ["x"], 50: ["y"]}), None).encode().splitlines()
    lines[6] = lines[6].replace(b"00:01:03", b"03:01:03")
    lines[8] = lines[8].replace(b"12-07", b"13-45")
    lines[14] += b"\xff\x00"
    lines[20] = lines[20].replace(b"AccTime:", b"AccTime:650")
    lines[30] = lines[30].replace(b"#IT ", b"#IT 4000")
    archive.write_log(format_log_name(60), b"\xef\xbb\xbf" + b"\r\n".join(lines) + b"\r\n2023-12-07 00:02:01.000 #I")
    for name, text in (
        (format_log_name(900), ""),
        (format_log_name(999), "#IT 0".encode("utf-16")),
        ("server.log", "x"),
        ("old.tar.gz", "x"),
    ):
        archive.write_log(name, text)
    summary = archive.import_logs()
    assert [problem["line"] for problem in summary["problems"]] == [7, 9, 15, 21, 22, 31, 69, 69, *[None] * 4]
    assert (summary["runs"], summary["refused"]) == (1, 3)
    sdc = archive.get_rates()["sdc"]
    assert (sdc["events"], sdc["fluence"]) == (2, approx(48 * FLUX))


def test_import_rejects_missing_timezone_bad_pattern_and_simulated_log(archive):
    command = ("beamrig", "import", "logs", "--db", archive.db, archive.logs_directory)
    assert "time zone" in SANITIZED.run_expecting_error(*command)
    assert "no .log file" in SANITIZED.run_expecting_error(*command, "--timezone", "UTC")
    assert "regular expression" in SANITIZED.run_expecting_error(*command, "--timezone", "UTC", "--critical", "(")
    archive.write_log(format_log_name(60), format_server_log(60, generate_run_lines(5)))
    archive.import_logs()
    archive.write_log(
        f"x/{format_log_name(160)}",
        format_server_log(160, generate_run_lines(5)).replace("HEADER x", "HEADER SIMULATED"),
    )
    assert "simulated" in archive.import_logs()["problems"][0]["text"]


def test_duplicate_log_counts_once_but_different_run_with_same_name_is_kept(archive):
    complete_log = format_board_log(generate_run_lines(20, {5: ["x"], 15: ["x"]}))
    archive.write_log(f"1/{format_log_name(0)}", complete_log)
    archive.write_log(f"2/{format_log_name(0)}", complete_log[:600])
    archive.write_log(f"3/{format_log_name(0)}", format_board_log(generate_run_lines(20, {9: ["x"]}, iteration_s=1.1)))
    summary = archive.import_logs()
    assert (summary["runs"], summary["sdcs_seen"]) == (2, 3) and "longer copy" in summary["problems"][0]["text"]
    assert archive.import_logs("--replace")["sdcs_seen"] == 3
    assert archive.import_logs("--replace", subdirectory="2")["sdcs_seen"] == 1


def test_server_log_dated_1970_is_reported_and_offset_corrects_it(archive):
    archive.write_log(format_log_name(60 - START), format_server_log(60 - START, generate_run_lines(100, {50: ["x"]})))
    assert [(problem["line"], "offset" in problem["text"]) for problem in archive.import_logs()["problems"]] == [
        (2, True)
    ]
    archive.run_command("offset", "logs", "1", "--set", f"{START // 86400}d")
    sdc = archive.get_rates()["sdc"]
    assert (sdc["events"], sdc["fluence"]) == (1, approx(80 * FLUX))


def test_exported_board_log_reimports_without_due_rate(archive):
    archive.write_log(
        format_log_name(60), format_board_log([*generate_run_lines(100, {50: ["x"]}, start_s=60), (100, "#END")])
    )
    archive.import_logs()
    reimported = LogArchive(archive.directory / "again")
    archive.run_command("export", "logs", reimported.logs_directory)
    reimported.import_logs()
    rates = reimported.get_rates()
    assert (rates["sdc"]["events"], rates["sdc"]["fluence"], rates["due"]["fit_high"]) == (1, approx(80 * FLUX), None)


def test_export_preserves_critical_pattern(archive):
    lines = generate_run_lines(100, {10: ["SDC #1"], 30: ["critical"], 50: ["lost"]})
    archive.write_log(format_log_name(60), format_server_log(60, [line for line in lines if line[1] != "#ERR lost"]))
    archive.import_logs("--critical", "SDC #1|wrong")
    reimported = LogArchive(archive.directory / "again")
    archive.run_command("export", "logs", reimported.logs_directory)
    assert reimported.import_logs()["problems"] == []
    assert [event["class"] for event in reimported.get_events()] == ["critical_sdc", "sdc", "sdc"]
    assert reimported.get_rates()["sdc"]["setup"] == archive.get_rates()["sdc"]["setup"]
    reimported.import_logs("--critical", "critical")
    assert [event["class"] for event in reimported.get_events()] == ["sdc", "critical_sdc", "sdc"]
