"""Databases that the released programs wrote give the same results, and migrate without loss."""

import csv
import functools
import json
import os
import re
import shutil
import signal

import pytest

from tests.support import logs
from tests.support.campaign import Campaign
from tests.support.external_data import get_data_directory
from tests.support.programs import wait_until, wait_until_equal
from tests.support.releases import (
    CURRENT,
    LONG_TIMEOUTS,
    PROSE_KEYS,
    REFERENCE_VERSION,
    VERSIONS,
    assert_no_differences,
    find_differences,
    get_programs,
    read_files,
    read_tables,
    start_bundle_campaign,
    write_weight_faults,
)

DERIVED_TABLES = {"ledger", "event_tags", "tallies", "exposure", "bursts", "retags", "beam_minutes"}
DATABASES = [(kind, version) for kind in ("demo", "all_classes") for version in VERSIONS] + [
    (kind, version) for kind in ("logs", "field_logs") for version in VERSIONS[1:]
]
QUERIES = (
    "fit",
    "fit --pool --by campaign",
    "fit --by board,cause --class due",
    "fit --by hour --timezone Europe/London --confidence 0.68 --flux 20 --calibration 5",
    "fit --tolerance 0.01",
    "compare",
    "compare --by workload",
    "plan",
    "plan --apart",
    "audit",
    "events",
    "events --id 1",
    "events --class due --last 3",
    "journal",
    "positions",
    "beam",
    "exclude",
    "offset counts",
    "offset logs",
    "status",
    "report",
)
# What `beamrig status` derives from the current time.
CLOCK_DEPENDENT_KEYS = {"time", "beam", "last_hour"}


def record_all_event_classes(programs, directory):
    """Create a database with telemetry and each class of event. A demo records a masked flip only by chance."""
    with Campaign(directory / "campaign", programs) as campaign:
        start_bundle_campaign(campaign, programs, LONG_TIMEOUTS, scrub_every="50ms")
        pid = campaign.wait_for_running_pid()
        wait_until(lambda: campaign.execute_sql("SELECT 1 FROM telemetry"))
        write_weight_faults(campaign.directory / "faults", bits=(30, 0, 0))
        os.kill(pid, signal.SIGKILL)
        query = "SELECT DISTINCT class FROM event_log WHERE telemetry LIKE '%temperature_c%' ORDER BY 1"
        wait_until_equal(lambda: campaign.execute_sql(query), [("critical_sdc",), ("due",), ("flip",), ("sdc",)], 30)
        campaign.stop_daemon()
        return campaign.db


def import_generated_logs(programs, directory):
    """Create a database of board and server logs, with each kind of correction applied."""
    archive = logs.LogArchive(directory, programs)
    end_markers = ("#SERVER_END", "#SERVER_DUE:soft APP reboot", "#SERVER_DUE:power cycle", None)
    for index in range(16):
        start_s, benchmark = 200 * index, ("plain", "hardened")[index // 4 % 2]
        sdcs = {iteration: ["critical class" if iteration % 3 == 0 else "small"] for iteration in range(5, 150, 11)}
        lines = logs.generate_run_lines(150, sdcs, f"model:vit hardened={index // 4 % 2}", start_s)
        server_log = logs.format_server_log(start_s, lines, end_markers[index % 4], has_timestamps=index % 5 > 0)
        archive.write_log(f"server/{logs.format_log_name(start_s, benchmark, 'ab'[index // 8])}", server_log)
        if index % 3 == 0:
            board_log = logs.format_board_log(lines)
            archive.write_log(f"board/{logs.format_log_name(start_s, benchmark, 'ab'[index // 8])}", board_log)
    archive.import_logs()
    archive.run_command("exclude", "--from", "2023-12-07T00:10Z", "--to", "2023-12-07T00:12Z", "--reason", "moved")
    archive.run_command("beam", "on", "--flux", "5e6", "--at", "2023-12-07T00:50Z")
    archive.run_command("offset", "counts", "--set", "-10min")
    archive.run_command("offset", "logs", "all", "--set", "2s")
    archive.run_command("note", "imported")
    return archive.db


def import_field_logs(programs, directory, data_directory):
    """Create a database of real count logs and real libLogHelper logs."""
    database = directory / "campaign.db"
    for kind, *paths in (
        ("counts", *sorted(data_directory.glob("chipir-2023-12/countlog-*"))),
        ("positions", data_directory / "worked-campaign/positions.tsv"),
        ("logs", data_directory / "worked-campaign/logs", data_directory / "loghelper"),
    ):
        programs.check_output("beamrig", "import", kind, "--db", database, "--timezone", "UTC", *paths)
    return database


@pytest.fixture(scope="module")
def get_database(tmp_path_factory, get_demo_directory, nvml_directory):
    """A function that returns the path of a database of the given kind, written by the given version."""

    @functools.cache
    def create_database(kind, version):
        if kind == "demo":
            return get_demo_directory(version) / "campaign.db"
        programs, directory = get_programs(version), tmp_path_factory.mktemp(f"{kind}-{version}")
        if kind == "all_classes":
            return record_all_event_classes(programs.with_env(LD_LIBRARY_PATH=nvml_directory), directory)
        if kind == "logs":
            return import_generated_logs(programs, directory)
        return import_field_logs(programs, directory, get_data_directory())

    return create_database


def copy_database(database, directory):
    directory.mkdir()
    shutil.copy(database, directory / "campaign.db")
    return directory


def run_query(programs, directory, query):
    """Return the exit status and the JSON output of `beamrig QUERY` on the database in `directory`."""
    result = programs.run("beamrig", *query.split(), "--json", cwd=directory)
    assert result.returncode in (0, 1), result
    return {"exit_status": result.returncode, "output": json.loads(result.stdout or "null")}


def parse_csv(text):
    """Return the rows of `text` as dictionaries, with numbers as floats so that they are compared approximately."""

    def parse_cell(cell):
        return float(cell) if re.fullmatch(r"-?\d[\d.]*(e[-+]\d+)?", cell) else cell

    return [{key: parse_cell(cell) for key, cell in row.items()} for row in csv.DictReader(text.splitlines())]


def compare_queries(old_programs, old_directory, new_directory, queries, allow_new_keys=False):
    differences = []
    for query in queries:
        old, new = run_query(old_programs, old_directory, query), run_query(CURRENT, new_directory, query)
        assert old["output"] or query.startswith(("compare", "plan --apart")), query
        ignored_keys = CLOCK_DEPENDENT_KEYS if query == "status" else ()
        prose_keys = () if query.startswith(("journal", "events")) else PROSE_KEYS  # These print stored texts.
        differences += find_differences(old, new, ignored_keys, prose_keys, allow_new_keys, f"`{query}`")
    return differences


@pytest.mark.parametrize("version", VERSIONS)
def test_demo_database_has_sdcs_dues_and_telemetry(get_database, version):
    events = read_tables(get_database("demo", version), "view")["event_log"]
    assert {event["class"] for event in events} >= {"sdc", "due"}
    assert any("temperature_c" in (event["telemetry"] or "") for event in events)


@pytest.mark.parametrize(("kind", "version"), DATABASES)
def test_queries_match_latest_release_and_do_not_modify_database(get_database, reference, tmp_path, kind, version):
    database = get_database(kind, version)
    old, new = copy_database(database, tmp_path / "old"), copy_database(database, tmp_path / "new")
    board = read_tables(database)["duts"][0]["name"]
    fluence_query = f"fluence --dut {board} --from 2023-01-01T00:00Z --to 2099-01-01T00:00Z"
    assert_no_differences(compare_queries(reference, old, new, (*QUERIES, fluence_query)))
    assert (new / "campaign.db").read_bytes() == database.read_bytes()


@pytest.mark.parametrize(("kind", "version"), [entry for entry in DATABASES if entry[1] != REFERENCE_VERSION])
def test_results_match_release_that_wrote_database(get_database, tmp_path, kind, version):
    database = get_database(kind, version)
    old, new = copy_database(database, tmp_path / "old"), copy_database(database, tmp_path / "new")
    queries = ("fit", "events", "journal")
    assert_no_differences(compare_queries(get_programs(version), old, new, queries, allow_new_keys=True))


@pytest.mark.parametrize(("kind", "version"), DATABASES)
def test_migration_preserves_every_row_and_matches_latest_release(get_database, reference, tmp_path, kind, version):
    database = get_database(kind, version)
    old, new = copy_database(database, tmp_path / "old"), copy_database(database, tmp_path / "new")
    for programs, directory in ((reference, old), (CURRENT, new)):
        programs.check_output("beamrig", "note", "migrated", cwd=directory)
    old_tables, new_tables = read_tables(old / "campaign.db"), read_tables(new / "campaign.db")
    for tables in (old_tables, new_tables):
        assert tables["journal"].pop()["text"] == "migrated"

    source_tables = {name: rows for name, rows in read_tables(database).items() if name not in DERIVED_TABLES}
    assert_no_differences(find_differences(source_tables, new_tables, prose_keys=(), allow_new_keys=True))
    assert_no_differences(find_differences(old_tables, new_tables, prose_keys=()))
    old_views, new_views = read_tables(old / "campaign.db", "view"), read_tables(new / "campaign.db", "view")
    assert_no_differences(find_differences(old_views, new_views, {"journal_log"}, prose_keys=()))
    assert_no_differences(compare_queries(reference, old, new, ("fit", "events", "audit")))


@pytest.mark.parametrize(("kind", "version"), DATABASES)
def test_exported_files_match_latest_release(get_database, reference, tmp_path, kind, version):
    exports = []
    for name, programs in (("old", reference), ("new", CURRENT)):
        directory = copy_database(get_database(kind, version), tmp_path / name)
        programs.check_output("beamrig", "export", "logs", "exported/logs", cwd=directory)
        programs.check_output("beamrig", "events", "--export", "exported/events", cwd=directory)
        rates = programs.check_output("beamrig", "fit", "--format", "csv", cwd=directory)
        exports.append({"fit": parse_csv(rates), **read_files(directory / "exported")})
    assert len(exports[0]) > 3
    assert_no_differences(find_differences(*exports))


@pytest.mark.parametrize("kind", ["logs", "field_logs"])
def test_import_stores_same_rows_as_latest_release(get_database, kind):
    old, new = (read_tables(get_database(kind, version)) for version in (REFERENCE_VERSION, "current"))
    # Generated logs are in a different directory for each version.
    ignored_keys = {"created_us", "stated_us", "journal", "path", "folder"}
    assert_no_differences(find_differences(old, new, ignored_keys, prose_keys=()))
