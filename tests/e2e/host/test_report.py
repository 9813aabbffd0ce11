"""The HTML report and its SVG figures."""

import html
import re
import xml.etree.ElementTree as ET

import pytest

from tests.support.synthetic import START, SyntheticCampaign, format_iso_time


def parse_table_after(page, heading):
    """Return the cell texts of the first table after `heading`, without its header row."""
    table = re.search(f"{heading}</h\\d>.*?<table>(.*?)</table>", page, re.DOTALL)[1]
    rows = [re.findall("<t[dh][^>]*>(.*?)</t[dh]>", row) for row in table.split("</tr>")[1:-1]]
    return [[html.unescape(cell) for cell in row] for row in rows]


def test_report_tables_and_figures_match_synthetic_campaign(paper_campaign, tmp_path):
    result = paper_campaign.run_command("report", "--output", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert not re.search(r"src=|href=|url\(|<script", page) and str(tmp_path.parent) not in page

    sdcs = [e for e in paper_campaign.events if e["workload"] == "vit-l" and e["class"] != "due"]
    name, _, _, count, nan_share, max_difference, _, _ = parse_table_after(page, "Size of the errors")[1]
    assert (name, int(count), nan_share) == ("vit-l", len(sdcs), f"{sum(e['nans'] for e in sdcs) / len(sdcs):.1%}")
    assert float(max_difference) == pytest.approx(max(e["max_difference"] for e in sdcs), rel=1e-2)

    shares = [
        paper_campaign.get_expected_totals("critical_sdc", None, w)[0]
        / paper_campaign.get_expected_totals("sdc", None, w)[0]
        for w in ("vit-l", "vit-l-hard")
    ]
    (row,) = parse_table_after(page, "baseline and hardened")
    assert row[1].startswith(f"{shares[0]:.1%}") and float(row[4]) == pytest.approx(shares[0] / shares[1], rel=1e-2)

    _, _, *hours = parse_table_after(page, "Use of the beam time")[2]
    assert sum(map(float, hours)) == pytest.approx(12, abs=0.03)
    assert float(hours[2]) == pytest.approx(paper_campaign.get_expected_totals("due", "c")[0] * 20 / 3600, rel=0.05)

    assert len(result["figures"]) == 6
    texts = {text.text for path in result["figures"] for text in ET.parse(path).findall(".//{*}text")}
    assert {"vit-l-hard", "Critical SDC", "device_error", "beam off"} <= texts


def test_report_shows_findings_marks_simulation_and_escapes_text(tmp_path):
    name = '<script>"&é' * 9
    campaign = SyntheticCampaign(tmp_path, hours=1, log_shift_s=3600, simulated=True).add_workload(
        name, name, 100, 3500, model=name
    )
    campaign.run_command("note", name)
    campaign.run_command(
        "exclude", "--from", format_iso_time(START), "--to", format_iso_time(START + 200), "--reason", name
    )
    result = campaign.run_command("report", "--output", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert (
        "<script" not in page and parse_table_after(page, "Exclusions")[0][-1] == name and "offset counts --set" in page
    )
    assert result["figures"]
    assert all("SIMULATED" in "".join(ET.parse(path).getroot().itertext()) for path in result["figures"])


def test_report_rejects_database_as_output_path(paper_campaign):
    assert ".html" in paper_campaign.run_expecting_error("report", "--output", paper_campaign.db)
