"""How the daemon turns a board's records into exposure and events. A scripted agent reports runs with known results."""

import math
import signal
import subprocess
import time

import pytest

from tests.support.campaign import FLUX, format_count_row
from tests.support.scripted_agent import NS_PER_S, ScriptedAgent, build_progress

SDC_FIELDS = {"critical": False, "wrong_values": 1}


@pytest.fixture
def agent(campaign):
    campaign.start_daemon()
    scripted_agent = ScriptedAgent(campaign)
    assert scripted_agent.connect()["type"] == "welcome"
    yield scripted_agent
    scripted_agent.close()


def send_crashing_run(agent, age_s, sdc_iterations=(), **setup):
    """Report a run that loads for 20 s, performs 100 iterations of 1 s at 80% duty, and crashes 0.5 s later."""
    start_ns = agent.get_time_ns() - age_s * NS_PER_S
    agent.begin_run(start_ns - 20 * NS_PER_S, **setup)
    agent.send_record("progress", start_ns, progress=build_progress(start_ns, 40, duty=0.8))
    for iteration in sdc_iterations:
        agent.send_record(
            "sdc",
            start_ns + iteration * NS_PER_S,
            iteration=iteration,
            **{**SDC_FIELDS, "critical": iteration % 2 == 1},
        )
    agent.send_record(
        "exited", start_ns + int(100.5 * NS_PER_S), signal=11, progress=build_progress(start_ns, 100, duty=0.8)
    )
    agent.wait_for_commit()


def test_fit_and_event_log_match_known_exposure_of_crashing_run(campaign, agent):
    campaign.write_beam_log()
    send_time = time.time()
    send_crashing_run(agent, 300, sdc_iterations=range(10, 60, 5))
    campaign.stop_daemon()

    rates, pile_up_factor = campaign.get_rates(), -(100 / 10) * math.log(1 - 10 / 100)
    assert [rates[name]["events"] for name in ("sdc", "critical_sdc", "due")] == [10, 5, 1]
    assert rates["sdc"]["fluence"] == rates["critical_sdc"]["fluence"] == pytest.approx(80 * FLUX)
    assert rates["due"]["fluence"] == pytest.approx(99.5 * FLUX)
    assert (rates["sdc"]["pile_up_factor"], rates["sdc"]["duty_cycle"]) == pytest.approx((pile_up_factor, 0.8))
    assert rates["critical_sdc"]["fit"] == pytest.approx(5 * pile_up_factor / (80 * FLUX) * 13e9)
    assert rates["sdc"]["fit_high"] == pytest.approx(18.390356 * pile_up_factor / (80 * FLUX) * 13e9)
    assert rates["due"]["fit"] == pytest.approx(1 / (99.5 * FLUX) * 13e9)

    query = "SELECT class, fluence, flux, time_us FROM event_log ORDER BY time LIMIT 1"
    output = subprocess.run(["sqlite3", campaign.db, query], capture_output=True, text=True, check=True).stdout
    columns = output.split("|")
    assert (columns[0], float(columns[1]), float(columns[2])) == ("sdc", pytest.approx(30 * FLUX), pytest.approx(FLUX))
    assert int(columns[3]) / 1e6 == pytest.approx(send_time - 290, abs=0.5)  # The board reports only its uptime.


def test_late_counts_and_corrected_attenuation_update_fluence_without_changing_events(campaign, agent):
    send_crashing_run(agent, 300, sdc_iterations=[10])
    campaign.stop_daemon()
    before = campaign.get_rates()["sdc"]
    assert (before["events"], before["fluence"], before["fit"], before["left_out"]) == (
        0,
        None,
        None,
        {"unknown_beam": 1},
    )
    assert before["unknown_beam_s"] == pytest.approx(80) and campaign.get_events()[0]["fluence"] is None
    stored_events = campaign.execute_sql("SELECT * FROM events")

    campaign.write_beam_log()
    campaign.run_command("import", "counts", "--timezone", "UTC", campaign.counts_directory)
    assert campaign.get_rates()["sdc"]["fluence"] == pytest.approx(80 * FLUX)
    campaign.execute_sql("UPDATE positions SET attenuation = attenuation / 2")
    assert campaign.get_rates()["sdc"]["fluence"] == pytest.approx(40 * FLUX)
    assert campaign.get_events()[0]["fluence"] == pytest.approx(15 * FLUX)
    assert campaign.execute_sql("SELECT * FROM events") == stored_events


def test_events_and_fluence_are_excluded_while_beam_is_off_or_unknown(campaign, agent):
    """Relative to the run's start, the beam is on until 10 s, off until 70 s, on until 80 s, and then unknown."""
    start_time = time.time() - 300
    cumulative_beam_s = [min(t, 10) + max(t - 70, 0) for t in range(-30, 81)]
    (campaign.counts_directory / "countlog.txt").write_text(
        "".join(
            format_count_row(start_time + t - 30, 20 * (seconds + 30)) for t, seconds in enumerate(cumulative_beam_s)
        )
    )
    send_crashing_run(agent, 300, sdc_iterations=[4, 38, 42, 58, 62, 90])
    campaign.stop_daemon()
    assert [event["left_out"] for event in campaign.get_events()] == [
        None,
        None,
        "beam_off",
        "beam_off",
        None,
        "unknown_beam",
        "unknown_beam",
    ]
    rates = campaign.get_rates()
    assert (rates["sdc"]["events"], rates["sdc"]["left_out"]) == (3, {"beam_off": 2, "unknown_beam": 1})
    assert rates["sdc"]["fluence"] == pytest.approx(20 * 0.8 * FLUX, rel=0.02)  # The two clocks differ slightly.
    assert rates["sdc"]["pile_up_factor"] == pytest.approx(-(20 / 3) * math.log(1 - 3 / 20), abs=0.002)
    assert rates["due"]["unknown_beam_s"] == pytest.approx(20.5, abs=0.5)
    assert "the rate excludes 2 events (beam_off), 1 event (unknown_beam)" in campaign.programs.check_output(
        "beamrig", "fit", "--db", campaign.db
    )


def test_runs_with_different_setups_are_not_pooled(campaign, agent):
    campaign.write_beam_log()
    send_crashing_run(agent, 500, ecc="off")
    send_crashing_run(agent, 350, ecc="on")
    send_crashing_run(agent, 200, ecc="off")
    campaign.stop_daemon()
    first, second = campaign.get_rates()["due"], campaign.get_rates(workload="w#2")["due"]
    assert (first["events"], first["setup"]["ecc"], second["events"], second["setup"]["ecc"]) == (2, "off", 1, "on")


def test_repeated_sdcs_and_harness_faults_are_stored_but_not_counted(campaign, agent):
    campaign.write_beam_log()
    start_ns, flips = (
        agent.get_time_ns() - 300 * NS_PER_S,
        [{"memory": "weights", "tensor": "t", "offset": 1, "bits": 4}],
    )
    agent.begin_run(start_ns)
    for iteration, occasion in enumerate(["start", "golden", "periodic", "clamp", "guard"]):
        agent.send_record(
            "repair", start_ns + iteration * NS_PER_S, occasion=occasion, iteration=iteration, words=1, flips=flips
        )
    for iteration in (8, 9, 10):
        agent.send_record("sdc", start_ns + iteration * NS_PER_S, iteration=iteration, payload=b"\1\0\2", **SDC_FIELDS)
    agent.send_record("repair", start_ns, occasion="sdc", iteration=8, words=1, flips=flips)
    agent.send_record("outlasted", start_ns, iteration=8, ever_right=True)
    agent.send_record(
        "exited",
        start_ns,
        last_words={"reason": "restart", "time_ns": start_ns + 10 * NS_PER_S},
        progress=build_progress(start_ns, 10),
    )
    agent.wait_for_commit()
    campaign.stop_daemon()

    events = campaign.get_events()
    repair_reasons = ["harness", "harness", "masked", "corrected", "corrected"]
    assert [event["left_out"] for event in events] == [*repair_reasons, None, "repeat", "repeat"]
    assert (events[5]["iteration"], events[5]["flips"]) == (8, flips)
    assert campaign.execute_sql("SELECT data FROM outputs") == [(b"\1\0\2",)] * 3
    assert [row["events"] for row in campaign.get_rates().values()] == [1, 0, 0]


def test_records_resent_after_daemon_restart_are_stored_once(campaign, agent):
    agent.begin_run(agent.get_time_ns())
    agent.send_record("sdc", agent.get_time_ns(), iteration=1, **SDC_FIELDS)
    agent.wait_for_commit()
    campaign.stop_daemon(signal.SIGKILL)
    agent.close()
    campaign.start_daemon()
    assert agent.connect()["committed"] == 3
    agent.sequence = 0
    agent.begin_run(agent.get_time_ns())
    for iteration in (1, 2):
        agent.send_record("sdc", agent.get_time_ns(), iteration=iteration, **SDC_FIELDS)
    agent.wait_for_commit()
    assert campaign.execute_sql("SELECT run_id, iteration FROM events") == [(1, 1), (1, 2)]


def test_host_clock_step_between_daemons_does_not_change_fluence(campaign, agent):
    campaign.write_beam_log()
    start_ns = agent.get_time_ns() - 400 * NS_PER_S
    agent.begin_run(start_ns)
    agent.send_record("progress", start_ns, progress=build_progress(start_ns, 50))
    agent.wait_for_commit()
    campaign.stop_daemon(signal.SIGTERM)
    agent.close()
    agent.offset_ns -= 200 * NS_PER_S  # For the daemon, this is equivalent to a forward step of its own clock.
    campaign.start_daemon()
    agent.connect()
    agent.send_record("exited", start_ns + 100 * NS_PER_S, signal=11, progress=build_progress(start_ns, 100))
    agent.wait_for_commit()
    campaign.stop_daemon()
    assert campaign.get_rates()["due"]["fluence"] == pytest.approx(99 * FLUX)


def test_next_run_starts_at_failing_batch_after_error_persists_through_repair(campaign, agent):
    agent.send(type="heartbeat", time_ns=agent.get_time_ns())
    assert agent.wait_for_command()["first_batch"] == 0
    start_ns = agent.get_time_ns() - 20 * NS_PER_S
    agent.begin_run(start_ns)
    agent.send_record("outlasted", start_ns, iteration=8, ever_right=True, batch=3)
    agent.send_record(
        "exited", start_ns, last_words={"reason": "restart", "time_ns": start_ns}, progress=build_progress(start_ns, 10)
    )
    assert agent.wait_for_command()["first_batch"] == 3


def test_device_error_keeps_its_cause_when_board_dies_before_exit_record(campaign, agent):
    campaign.write_beam_log()
    start_ns = agent.get_time_ns() - 20 * NS_PER_S
    exit_report = {
        "reason": "device_error",
        "time_ns": start_ns + 10 * NS_PER_S,
        "error": {"name": "cudaErrorLaunchFailure", "code": 719},
    }
    agent.begin_run(start_ns)
    agent.send_record("ending", start_ns, last_words=exit_report, progress=build_progress(start_ns, 10))
    agent.wait_for_commit()
    rebooted_agent = ScriptedAgent(campaign)
    rebooted_agent.connect()
    campaign.stop_daemon()
    rebooted_agent.close()
    (event,) = campaign.get_events()
    assert (event["cause"], event["left_out"], event["details"]["last_words"]) == ("device_error", None, exit_report)


def test_unknown_exit_reason_is_counted_due_that_keeps_reason_in_details(campaign, agent):
    campaign.write_beam_log()
    start_ns = agent.get_time_ns() - 300 * NS_PER_S
    exit_report = {"reason": "thermal_shutdown", "time_ns": start_ns + 10 * NS_PER_S}
    agent.begin_run(start_ns)
    agent.send_record(
        "exited", start_ns + 11 * NS_PER_S, status=0, last_words=exit_report, progress=build_progress(start_ns, 10)
    )
    agent.wait_for_commit()
    campaign.stop_daemon()
    (event,) = campaign.get_events()
    assert (event["class"], event["cause"], event["left_out"]) == ("due", "crash", None)
    assert event["details"]["last_words"] == exit_report
    due_rate = campaign.get_rates()["due"]
    assert (due_rate["events"], due_rate["fluence"]) == (1, pytest.approx(9 * FLUX))
