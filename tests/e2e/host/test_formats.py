"""Files of earlier releases open without loss. tests/formats has each release's files and results."""

import contextlib
import copy
import json
import shutil
import signal
import sqlite3

import pytest
import xxhash

from tests.support.programs import ROOT, SANITIZED, wait_until_equal
from tests.support.releases import list_numbers

FORMATS_DIRECTORY = ROOT / "tests/formats"
DERIVED_TABLES = {"ledger", "event_tags", "tallies", "exposure", "bursts", "retags", "beam_minutes"}


def restore_database(campaign, name):
    """Load the SQL dump `name`. Return a query for each non-derived table, which selects that format's columns."""
    with contextlib.closing(sqlite3.connect(campaign.db)) as db:
        db.executescript((FORMATS_DIRECTORY / name).read_text())
    tables = campaign.execute_sql(
        "SELECT m.name, group_concat(c.name) FROM sqlite_master m, pragma_table_info(m.name) c "
        "WHERE m.type = 'table' GROUP BY 1"
    )
    return {table: f"SELECT {columns} FROM {table}" for table, columns in tables if table not in DERIVED_TABLES}


def select_common_fields(new, old):
    """Return `new` without the fields that `old` lacks, and with its floats wrapped for approximate comparison."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {
            key: select_common_fields(value, old[key]) if key != "left_out" else value
            for key, value in new.items()
            if key in old
        }
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return list(map(select_common_fields, new, old))
    return pytest.approx(new, rel=1e-9, abs=0) if isinstance(new, float) else new


def replace_prose_with_numbers(result):
    """Replace each sentence that a query composes with the numbers in it, since its wording is not released."""
    for row in (*result.get("rows", ()), *result.get("findings", ())):
        for key in ("note", "text", "verdict"):
            if isinstance(row.get(key), str):
                row[key] = list_numbers(row[key])
    if "conditions" in result:
        result["conditions"] = list(map(list_numbers, result["conditions"]))
    return result


def assert_results_match(campaign, expected_results):
    assert expected_results
    for command, expected_result in expected_results.items():
        old = replace_prose_with_numbers(copy.deepcopy(expected_result))
        new = replace_prose_with_numbers(campaign.run_command(*command.split()))
        assert select_common_fields(new, old) == old, command


@pytest.mark.parametrize("format_version", [1, 2, 3])
def test_old_database_is_read_unmodified_and_migration_preserves_all_rows(campaign, format_version):
    queries = restore_database(campaign, f"campaign-{format_version}.sql")
    if format_version == 1:
        expected_results = {"fit": {"rows": json.loads((FORMATS_DIRECTORY / "campaign-1-fit.json").read_text())}}
    else:
        expected_results = json.loads((FORMATS_DIRECTORY / f"campaign-{format_version}.json").read_text())
    original_bytes, source_rows = (
        campaign.db.read_bytes(),
        {table: campaign.execute_sql(query) for table, query in queries.items()},
    )
    events = campaign.execute_sql("SELECT * FROM event_log")
    assert_results_match(campaign, expected_results)
    assert (
        len(campaign.run_command("status")["duts"]) == len(source_rows["duts"])
        and campaign.db.read_bytes() == original_bytes
    )

    campaign.run_command("note", "migrated")
    campaign.execute_sql("DELETE FROM journal WHERE text = 'migrated'")
    assert_results_match(campaign, expected_results)
    assert {table: campaign.execute_sql(query) for table, query in queries.items()} == source_rows
    assert campaign.execute_sql("SELECT * FROM event_log") == [pytest.approx(row) for row in events]


def test_derived_tables_of_format_2_are_recomputed(campaign):
    restore_database(campaign, "campaign-2.sql")
    campaign.execute_sql("DELETE FROM exposure")
    assert_results_match(campaign, json.loads((FORMATS_DIRECTORY / "campaign-2.json").read_text()))


def test_recomputed_derived_tables_of_format_3_give_results_of_its_release(campaign):
    restore_database(campaign, "campaign-3.sql")
    for table in ("event_tags", "tallies", "exposure"):
        campaign.execute_sql(f"DELETE FROM {table}")
    campaign.execute_sql("UPDATE ledger SET stale_from_us = 0")
    assert_results_match(campaign, json.loads((FORMATS_DIRECTORY / "campaign-3.json").read_text()))


def test_bundle_from_xxhash_0_7_opens_after_its_checksum_is_replaced(tmp_path):
    """The changelog gives this conversion to the owners of files from a build with xxHash 0.7."""
    old, converted = FORMATS_DIRECTORY / "bundle-2-xxhash-0.7.safetensors", tmp_path / "converted.bundle"
    assert "xxHash 0.7" in SANITIZED.run_expecting_error("beamrig-dut", "inspect", old)
    content = old.read_bytes()[:-16]
    converted.write_bytes(content + xxhash.xxh3_128_digest(content))
    SANITIZED.check_output(
        "beamrig-dut", "golden", "--model", converted, "--device", "cpu", "--output", tmp_path / "new"
    )
    exit_report = SANITIZED.run_bundle(tmp_path / "new", "--iterations", 2)[-1]
    assert (exit_report["reason"], exit_report["sdcs"]) == ("stopped", 0)


def test_old_spool_is_delivered_completely(campaign):
    restore_database(campaign, "campaign-2.sql")
    (campaign.directory / "spool").mkdir()
    shutil.copy(FORMATS_DIRECTORY / "spool-1.spool", campaign.directory / "spool/a.spool")
    campaign.write_config(boards="ab", beam={"facility_factor": 2e5, "calibration_percent": 10})
    campaign.daemon = campaign.spawn("beamrigd", "--hold", campaign.config_path)
    campaign.start_agent()
    wait_until_equal(lambda: campaign.execute_sql("SELECT count(ending) FROM runs WHERE dut_id = 1"), [(3,)])
    campaign.stop_daemon(signal.SIGTERM)
    assert_results_match(campaign, json.loads((FORMATS_DIRECTORY / "spool-1.json").read_text()))
    assert campaign.get_journal_entries("workload", "gap", "foreign") == [("workload", "the daemon has gone")]
    assert (b"\xde\xad\xbe\xef",) in campaign.execute_sql("SELECT data FROM payloads")
