"""Importing tables of board positions."""

import pytest

from tests.support.programs import SANITIZED
from tests.support.synthetic import START, SyntheticCampaign, format_iso_time

REFERENCE_TABLE = """board,distance,start,end,facility_factor,Distance attenuation
a,138,2023-12-04 00:00:00,2023-12-07 00:30:00,2.73E+05,0.827528
a,95,2023-12-07 00:40:00,2023-12-11 00:00:00,2.73E+05,0.876
"""
EXPECTED_ROWS = [
    ("a", "2023-12-04T00:00", "2023-12-07T00:30", 273000, pytest.approx(0.827528, rel=1e-3)),
    ("a", "2023-12-07T00:40", "2023-12-11T00:00", 273000, pytest.approx(0.876, rel=1e-3)),
]


def reformat_dates(text, date_format):
    for day in ("04", "07", "11"):
        text = text.replace(f"2023-12-{day}", date_format.format(day))
    return text


TABLE_VARIANTS = {
    "tabs, day first": reformat_dates(REFERENCE_TABLE.replace(",", "\t"), "{}/12/2023"),
    "month first": reformat_dates(REFERENCE_TABLE, "12/{}/23").replace(" 00:", " 12:").replace(":00,", ":00 AM,"),
    "semicolons, decimal commas": reformat_dates(REFERENCE_TABLE.replace(",", ";").replace(".", ","), "{}.12.2023"),
    "a BOM, a title, CRLF and blank rows": "\ufeffBoard distance table,,\r\n,,\r\n"
    + REFERENCE_TABLE.replace("\n", "\r\n,,,\r\n"),
    "thousands and percentages": REFERENCE_TABLE.replace("2.73E+05", '"273,000"').replace("0.876", "87.6%"),
    "derating factor heading": REFERENCE_TABLE.replace("Distance attenuation", "derating factor"),
    "space-separated": reformat_dates(
        REFERENCE_TABLE.replace("Distance att", "att").replace(",", "   "), "{} Dec 2023"
    ),
    "other headings and units, a whole last day": """Notes,To,DUT,From,Factor,Distance (m)
"moved, later",2023-12-07 00:30,a,2023-12-04,273000,1.38
,2023-12-10,a,2023-12-07T01:40+01:00,273 000,95 cm""",
}


@pytest.fixture(scope="module")
def synthetic_campaign(tmp_path_factory):
    return SyntheticCampaign(tmp_path_factory.mktemp("positions"), hours=1)


def write_import_arguments(synthetic_campaign, text, name="table.csv"):
    """Write `text` as a positions table, and return the arguments that import it."""
    (synthetic_campaign.directory / name).write_bytes(text.encode())
    return "import", "positions", "--timezone", "UTC", "--facility-distance", 13.9, synthetic_campaign.directory / name


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_reformatted_tables_import_identically(synthetic_campaign, variant):
    synthetic_campaign.run_command(*write_import_arguments(synthetic_campaign, TABLE_VARIANTS[variant]))
    rows = synthetic_campaign.run_command("positions")["positions"]
    assert [
        (r["dut"], r["from"][:16], r["to"][:16], r["facility_factor"], r["attenuation"]) for r in rows
    ] == EXPECTED_ROWS


@pytest.mark.parametrize(
    "text, message",
    [
        (
            REFERENCE_TABLE.replace("00:40", "00:20"),
            "table.csv:3: this position of board 'a' overlaps the one on line 2",
        ),
        (
            REFERENCE_TABLE.replace("2.73E+05", "273,000"),
            "table.csv:2: the row 'a,138,2023-12-04 00:00:00,2023-12-07 00:30:00,273,000,0.827528' has 7 cells, "
            "but the header has 6",
        ),
        ("board;attenuation;factor\na;1;273.000\n", "'273.000' is ambiguous"),
        (REFERENCE_TABLE.replace("0.876", "87.6"), "attenuation '87.6' is out of range"),
        (REFERENCE_TABLE.replace("2023-12-04 00:00:00", "45264"), "invalid start '45264': expected a date"),
        (REFERENCE_TABLE.replace("2023-12-04", "2023-02-30"), "no such date"),
        (reformat_dates(REFERENCE_TABLE, "{}/03/2023"), "the campaign's time span does not determine the order"),
        (REFERENCE_TABLE.replace("2023-12-11", "2023-12-05"), "must come before the end '2023-12-05 00:00:00'"),
        (REFERENCE_TABLE.replace("board", "thing"), "no header line found"),
        ("board,distance (ft)\na,3\n", "expected a number in mm, cm or m"),
        ("board,distance,unit\na,3,m\n", "the column 'unit' is not supported"),
        ("board,attenuation\n" + "a,1\n" * 10001, "limit of 10000"),
    ],
    ids=range(12),
)
def test_invalid_or_ambiguous_table_is_rejected_without_changes(synthetic_campaign, text, message):
    before = synthetic_campaign.run_command("positions")
    assert message in synthetic_campaign.run_expecting_error(*write_import_arguments(synthetic_campaign, text))
    assert synthetic_campaign.run_command("positions") == before


def test_latest_imported_position_applies_and_survives_daemon_restart(campaign):
    def get_attenuations():
        return [(row["attenuation"], row["origin"]) for row in campaign.run_command("positions")["positions"]]

    campaign.start_daemon()
    table = campaign.directory / "moved.csv"
    table.write_text(f"board,attenuation,start\na,0.25,{format_iso_time(START)}\n")
    campaign.run_command("import", "positions", table)
    campaign.stop_daemon()
    campaign.start_daemon()
    assert get_attenuations() == [(0.5, "the campaign file"), (0.25, "moved.csv")]
    assert campaign.run_command("positions")["positions"][1]["facility_factor"] == 2e5
    campaign.run_command("positions", "--drop", "moved.csv")
    assert get_attenuations() == [(0.5, "the campaign file")]


def test_board_distance_requires_facility_distance(tmp_path):
    (tmp_path / "table").write_text("board,distance\na,138\n")
    message = SANITIZED.run_expecting_error(
        "beamrig", "import", "positions", "--db", tmp_path / "db", tmp_path / "table"
    )
    assert "--facility-distance" in message and not (tmp_path / "db").exists()
