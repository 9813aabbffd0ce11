"""Each anomaly that the audit detects, inserted into an otherwise valid synthetic campaign."""

import shlex

import numpy as np
import pytest

from tests.support.campaign import format_constant_beam_log
from tests.support.programs import SANITIZED
from tests.support.synthetic import START, SyntheticCampaign


def get_findings(campaign):
    return {finding["check"]: finding for finding in campaign.run_command("fit")["findings"]}


def run_suggested_command(finding):
    SANITIZED.check_output(*shlex.split(finding["command"]))


def test_valid_campaign_passes_every_check(paper_campaign):
    assert {check["result"] for check in paper_campaign.run_command("audit")["checks"]} == {"ok"}


@pytest.mark.parametrize("shift_s", [3600, -3600, -7 * 3600, 19800, 420])
def test_clock_offset_is_detected_and_suggested_command_corrects_it(tmp_path, shift_s):
    campaign = SyntheticCampaign(tmp_path / "it's here", log_shift_s=shift_s).add_workload("a", "w", 0, 12 * 3600)
    assert "WARNING: The events follow the beam" in campaign.run_command_text("fit")
    run_suggested_command(get_findings(campaign)["clock"])
    assert campaign.run_command("offset")["counts"][0]["offset_s"] == -shift_s and not get_findings(campaign)
    assert campaign.get_rates()[0]["fluence"] == pytest.approx(campaign.get_expected_totals("sdc")[1], rel=1e-6)
    campaign.run_command("offset", "counts", "--set", 0)
    assert "clock" in get_findings(campaign)


def test_clock_offset_is_detected_when_counts_do_not_overlap_runs(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=1, log_shift_s=3600).add_workload(
        "a", "w", 100, 3500, sdc=2e-10, due=0
    )
    assert (
        set(get_findings(campaign)) == {"clock", "coverage"}
        and "--set -1h" in get_findings(campaign)["clock"]["command"]
    )


def test_rate_drift_is_detected(tmp_path):
    campaign = (
        SyntheticCampaign(tmp_path).add_workload("a", "w", 0, 20000).add_workload("a", "w", 20000, 43000, sdc=5e-9)
    )
    assert list(get_findings(campaign)) == ["steadiness"] and "SDC rate" in get_findings(campaign)["steadiness"]["text"]


def test_burst_is_detected_and_suggested_command_excludes_it(tmp_path):
    campaign = SyntheticCampaign(tmp_path).add_workload("a", "w", 0, 43000, due=0, spurious_sdc_times=np.arange(50, 57))
    run_suggested_command(get_findings(campaign)["bursts"])
    assert not get_findings(campaign) and campaign.get_rates()[0]["left_out"]["excluded"] >= 7


def test_events_while_beam_is_off_are_detected(tmp_path):
    campaign = SyntheticCampaign(tmp_path).add_workload(
        "a", "w", 0, 43000, spurious_sdc_times=np.arange(100, 43000, 900)
    )
    assert list(get_findings(campaign)) == ["beam_off"]


def test_pile_up_is_detected(tmp_path):
    assert "pile_up" in get_findings(SyntheticCampaign(tmp_path, hours=1).add_workload("a", "w", 0, 300, sdc=2e-7))


def test_fixed_frequency_counter_is_detected(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=1).add_workload("a", "w", 0, 3600)
    campaign.log_path.write_text(format_constant_beam_log(START, 3600))
    campaign.run_command("import", "counts", "--timezone", "GB", "--replace", campaign.log_path)
    assert "fixed 20 Hz" in get_findings(campaign)["counter"]["text"]


def test_board_with_wrong_attenuation_is_detected(tmp_path):
    campaign = SyntheticCampaign(tmp_path, hours=4).add_workload("a", "w", 0, 14400).add_workload("b", "w", 0, 14400)
    campaign.execute_sql("UPDATE positions SET attenuation = 0.2 WHERE dut = 'b'")
    assert list(get_findings(campaign)) == ["agreement"]


def test_status_compares_last_hour_rate_with_earlier_rate(tmp_path):
    campaign = (
        SyntheticCampaign(tmp_path, hours=5)
        .add_workload("a", "w", 0, 14400)
        .add_workload("a", "w", 14400, 17990, sdc=1e-8)
    )
    (recent_events, recent_fluence), (earlier_events, earlier_fluence) = (
        campaign.get_expected_totals("sdc", start=14400),
        campaign.get_expected_totals("sdc", end=14400),
    )
    recent = campaign.run_command("status")["rows"][0]["last_hour"]
    assert (
        recent["ratio"] == pytest.approx(recent_events / recent_fluence / (earlier_events / earlier_fluence), rel=1e-6)
        and recent["low"] > 2
    )
