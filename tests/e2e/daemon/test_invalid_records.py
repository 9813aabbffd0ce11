"""A record that the daemon cannot fully parse is journalled verbatim, loses no event and does not block the board."""

import json
import signal

import pytest

from tests.support.campaign import FLUX
from tests.support.scripted_agent import LONG_TIMEOUTS, NS_PER_S, ScriptedAgent, build_progress


@pytest.fixture
def agent(campaign):
    """A scripted agent whose run started 300 s ago, in a constant beam, and has reported 50 iterations of 1 s."""
    campaign.write_config(timeouts=LONG_TIMEOUTS)
    campaign.write_beam_log()
    campaign.start_daemon()
    scripted_agent = ScriptedAgent(campaign)
    scripted_agent.connect()
    start_ns = scripted_agent.run_start_ns = scripted_agent.get_time_ns() - 300 * NS_PER_S
    scripted_agent.begin_run(start_ns)
    scripted_agent.send_record("progress", start_ns + 50 * NS_PER_S, progress=build_progress(start_ns, 50))
    yield scripted_agent
    scripted_agent.close()


def send_numbered(agent, **body):
    """Send exactly `body` with the next sequence number, and return the JSON text that was sent."""
    agent.sequence += 1
    body["sequence"] = agent.sequence
    agent.send(**body)
    return json.dumps(body)


def get_invalid_entries(campaign):
    return [text for _, text in campaign.get_journal_entries("invalid")]


def test_invalid_sdcs_are_counted_and_journalled_verbatim(campaign, agent):
    time_ns = agent.run_start_ns + 40 * NS_PER_S
    sent_texts = {
        "time_ns": send_numbered(agent, type="sdc", iteration=30, message="x" * 10_000),
        "iteration": send_numbered(agent, type="sdc", time_ns=time_ns, iteration="seven", critical=True),
        "critical": send_numbered(agent, type="sdc", time_ns=time_ns, iteration=45, critical="yes"),
    }
    agent.wait_for_commit()
    campaign.stop_daemon(signal.SIGTERM)

    entries = get_invalid_entries(campaign)
    assert len(entries) == len(sent_texts)
    for entry, (field, sent_text) in zip(entries, sent_texts.items(), strict=True):
        assert f"field '{field}'" in entry and entry.endswith(sent_text)
    rates = campaign.get_rates()
    assert (rates["sdc"]["events"], rates["critical_sdc"]["events"]) == (3, 1)
    # The SDC without a time has that of the preceding record, which is 50 s into the run.
    fluence_by_iteration = {event["iteration"]: event["fluence"] for event in campaign.get_events()}
    assert fluence_by_iteration[30] == pytest.approx(50 * FLUX)


def test_sdc_without_sequence_number_is_stored_and_does_not_displace_next_record(campaign, agent):
    agent.send(type="sdc", time_ns=agent.run_start_ns + 10 * NS_PER_S, iteration=10)
    agent.send_record("sdc", agent.run_start_ns + 20 * NS_PER_S, iteration=20)
    agent.wait_for_commit()
    assert campaign.execute_sql("SELECT iteration FROM events") == [(10,), (20,)]
    (entry,) = get_invalid_entries(campaign)
    assert "field 'sequence'" in entry and campaign.get_journal_entries("gap") == []


def test_invalid_exited_record_is_due_and_workload_is_restarted(campaign, agent):
    agent.send(type="heartbeat", time_ns=agent.get_time_ns(), progress=build_progress(agent.run_start_ns, 100))
    exit_ns = agent.run_start_ns + 100 * NS_PER_S
    agent.send_record("exited", exit_ns, signal="SIGSEGV", progress=build_progress(agent.run_start_ns, 100))
    assert agent.wait_for_command()["type"] == "start"
    agent.wait_for_commit()
    campaign.stop_daemon(signal.SIGTERM)
    assert campaign.get_event_outcomes() == [("a", "crash", None)]
    (entry,) = get_invalid_entries(campaign)
    assert "field 'signal'" in entry


def test_exited_record_without_progress_is_due_of_run_with_earlier_progress(campaign, agent):
    agent.send_record("exited", agent.run_start_ns + 51 * NS_PER_S, signal=11)
    agent.wait_for_commit()
    campaign.stop_daemon()
    assert campaign.get_event_outcomes() == [("a", "crash", None)]
    assert campaign.get_events()[0]["iteration"] == 51


def test_invalid_started_record_still_opens_run_for_its_events(campaign):
    campaign.write_config(timeouts=LONG_TIMEOUTS)
    campaign.start_daemon()
    agent = ScriptedAgent(campaign)
    agent.connect()
    agent.send_record("started", agent.get_time_ns(), order={"workload": "w", "arguments": "--bundle b"})
    agent.send_record("sdc", agent.get_time_ns(), iteration=1)
    agent.wait_for_commit()
    agent.close()
    assert campaign.execute_sql("SELECT workload, class FROM event_log") == [("w", "sdc")]
    (entry,) = get_invalid_entries(campaign)
    assert "field 'arguments'" in entry


def test_invalid_outlasted_record_excludes_no_sdc(campaign, agent):
    agent.send_record("sdc", agent.run_start_ns + 10 * NS_PER_S, iteration=10)
    agent.send_record("outlasted", agent.run_start_ns + 20 * NS_PER_S, iteration=20)
    agent.wait_for_commit()
    assert campaign.execute_sql("SELECT set_aside FROM events") == [(None,)]
    (entry,) = get_invalid_entries(campaign)
    assert "field 'ever_right'" in entry


def test_unknown_record_type_is_acknowledged_and_unknown_message_is_ignored(campaign, agent):
    agent.send(type="future_heartbeat", time_ns=agent.get_time_ns())
    sent_text = send_numbered(agent, type="future_record", time_ns=agent.get_time_ns(), volts=1.2)
    agent.wait_for_commit()
    (entry,) = get_invalid_entries(campaign)
    assert entry.endswith(sent_text)
    campaign.wait_for_log_text("'future_heartbeat' message")
