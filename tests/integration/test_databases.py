"""Pushing to a real InfluxDB, and scraping by a real Prometheus."""

import json
import re
import signal
import subprocess

import pytest

from tests.support.campaign import FACILITY_FACTOR, fetch_url
from tests.support.mock_nvml import MOCK_GPU_FIELDS, WITH_MOCK_NVML
from tests.support.programs import ROOT, wait_until, wait_until_equal
from tests.support.scripted_agent import LONG_TIMEOUTS, NS_PER_S, build_progress, send_sdcs, start_scripted_run
from tests.support.services import SPECIAL_CHARACTER_TEXT, InfluxDB, Prometheus, insert_special_character_board


def send_sample_run(campaign):
    """Report a run with progress and five SDCs, and return its scripted agent."""
    agent = start_scripted_run(campaign)
    agent.send_record(
        "progress", agent.get_time_ns(), progress=build_progress(agent.get_time_ns() - 100 * NS_PER_S, 100_000, 0.001)
    )
    send_sdcs(agent, 5, age_s=5)
    return agent


def test_influxdb_stores_every_event_once_after_server_and_daemon_are_killed(campaign, tmp_path):
    def get_pushed_events():
        return influx.run_query("SELECT * FROM beamrig_event")

    with InfluxDB(tmp_path) as influx:
        influx.run_query("CREATE DATABASE beam")
        campaign.write_config(
            name=SPECIAL_CHARACTER_TEXT,
            timeouts=LONG_TIMEOUTS,
            push=[{"name": "i", "url": influx.url + "/write?db=beam"}],
        )
        campaign.write_beam_log(55)
        campaign.start_daemon()
        campaign.run_command("note", SPECIAL_CHARACTER_TEXT)
        agent = send_sample_run(campaign)
        wait_until_equal(lambda: len(get_pushed_events()), 5)
        time_ns = agent.get_time_ns()
        for _ in range(300):  # These share one timestamp, and are in flight when InfluxDB is killed.
            agent.send_record("sdc", time_ns, iteration=agent.sequence, critical=agent.sequence % 2 == 0)
        influx.kill()
        send_sdcs(agent, 700, age_s=200)
        campaign.stop_daemon(signal.SIGKILL)
        insert_special_character_board(campaign)
        campaign.start_daemon()
        influx.start()
        agent.connect()
        send_sdcs(agent, 10)
        stored = campaign.get_events()
        wait_until(
            lambda: len(rows := get_pushed_events()) >= len(stored) and all(row["settled"] for row in rows), 60, 0.5
        )

        rows, stored = (
            sorted(get_pushed_events(), key=lambda row: row["id"]),
            sorted(campaign.get_events(), key=lambda event: event["id"]),
        )
        assert len(rows) == 1016 and [(row["id"], row["class"], row["left_out"] or None) for row in rows] == [
            (event["id"], event["class"], event["left_out"]) for event in stored
        ]
        assert [row["fluence"] for row in rows] == pytest.approx([event["fluence"] for event in stored])
        single_line_text = SPECIAL_CHARACTER_TEXT.replace("\n", " ")
        (due,) = (row for row in rows if row["class"] == "due")
        assert due["dut"] == due["campaign"] == single_line_text[:-1] + "/" and due["summary"].endswith(
            single_line_text
        )
        assert [note["text"] for note in influx.run_query("SELECT text FROM beamrig_note")] == [single_line_text]
        measurements = influx.run_query("SHOW MEASUREMENTS")
        assert measurements
        assert all(series["name"].startswith("beamrig_") for series in measurements)


def test_influxdb_stores_gpu_readings_and_every_series_of_grafana_dashboard(campaign, bundle, tmp_path):
    """Board "a" has a scripted run with events and rates, and board "b" has a real agent with the mock NVML library."""
    dashboard = json.loads((ROOT / "grafana/beamrig.json").read_text())
    queries = [target["query"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [variable["query"] for variable in dashboard["templating"]["list"] if variable["type"] == "query"]
    assert len(queries) > len(dashboard["panels"]) > 0

    def find_unknown_names(query):
        """Return the quoted names in `query` that are not its measurement, or a field or a tag of that."""
        (measurement,) = re.findall(r'FROM "(\w+)"', query)
        field_keys = {row["fieldKey"] for row in influx.run_query(f"SHOW FIELD KEYS FROM {measurement}")}
        tag_keys = {row["tagKey"] for row in influx.run_query(f"SHOW TAG KEYS FROM {measurement}")}
        return set(re.findall(r'"(\w+)"', query)) - {measurement} - field_keys - tag_keys

    with InfluxDB(tmp_path) as influx:
        influx.run_query("CREATE DATABASE beam")
        push = [{"name": "i", "url": influx.url + "/write?db=beam", "every": "1s"}]
        campaign.write_config(bundle, boards="ab", timeouts=LONG_TIMEOUTS, push=push)
        campaign.write_beam_log(55)
        campaign.start_daemon()
        campaign.run_command("note", "a note")
        campaign.start_agent("b", programs=WITH_MOCK_NVML)
        agent = send_sample_run(campaign)

        (point,) = wait_until(lambda: influx.run_query("SELECT * FROM beamrig_gpu LIMIT 1"))
        del point["time"]
        assert point == {"campaign": "test", "simulated": "false", "dut": "b", "gpu": "0", **MOCK_GPU_FIELDS}

        for query in queries:
            wait_until_equal(lambda query=query: find_unknown_names(query), set())
            expanded_query = query.replace("$campaign", "test").replace("$timeFilter", "time > now() - 1h")
            assert influx.run_query(expanded_query.replace("$__interval", "10s")), query
        agent.close()


def test_prometheus_scrapes_gpu_readings_from_agent(running_campaign, tmp_path):
    running_campaign.start_agent(programs=WITH_MOCK_NVML)
    metrics = wait_until(
        lambda: fetch_url(running_campaign.url + "/metrics"), predicate=lambda text: "beamrig_gpu" in text
    )
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    with Prometheus(tmp_path, running_campaign.url.removeprefix("http://")) as prometheus:
        samples = wait_until(lambda: prometheus.run_query('{__name__=~"beamrig_gpu_.*", dut="a", gpu="0"}'), 40, 0.5)
    assert {sample["metric"]["__name__"]: float(sample["value"][1]) for sample in samples} == {
        f"beamrig_gpu_{field}": value for field, value in MOCK_GPU_FIELDS.items()
    }


def test_prometheus_scrapes_valid_metrics(campaign, tmp_path):
    campaign.write_config(name=SPECIAL_CHARACTER_TEXT, timeouts=LONG_TIMEOUTS)
    campaign.write_beam_log(55)
    campaign.start_daemon()
    campaign.stop_daemon()
    insert_special_character_board(campaign)
    campaign.start_daemon()
    agent = send_sample_run(campaign)
    wait_until(lambda: "beamrig_rate_fit_high" in fetch_url(campaign.url + "/metrics"))
    subprocess.run(["promtool", "check", "metrics"], input=fetch_url(campaign.url + "/metrics"), text=True, check=True)
    with Prometheus(tmp_path, campaign.url.removeprefix("http://")) as prometheus:
        (fit,) = wait_until(lambda: prometheus.run_query('beamrig_rate_fit{dut="a", class="sdc"}'), 40, 0.5)
        assert fit["metric"]["campaign"] == SPECIAL_CHARACTER_TEXT and float(fit["value"][1]) == pytest.approx(
            campaign.get_rates()["sdc"]["fit"]
        )
        assert {series["metric"]["dut"] for series in prometheus.run_query("beamrig_board_info")} == {
            "a",
            SPECIAL_CHARACTER_TEXT,
        }
        assert float(prometheus.run_query("beamrig_beam_flux")[0]["value"][1]) == pytest.approx(20 * FACILITY_FACTOR)
    agent.close()
