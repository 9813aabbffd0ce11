"""Alerts, from the conditions that raise them to their delivery, and read-only access to the status."""

import contextlib
import itertools
import json
import signal
import subprocess
import time
import urllib.error

import pytest

from tests.support.campaign import FACILITY_FACTOR, fetch_url
from tests.support.mock_http_server import MockHttpServer
from tests.support.programs import SANITIZED, wait_until, wait_until_equal
from tests.support.scripted_agent import send_sdcs, start_scripted_run


def get_alert_changes(server, path="/json"):
    """Return (board, key, state) for each alert that the server accepted at `path`."""
    alerts = [alert for request in server.get_accepted_requests(path) for alert in json.loads(request.body)["alerts"]]
    return [(alert["dut"], alert["key"], alert["state"]) for alert in alerts]


def test_each_alert_is_sent_once_when_raised_and_once_when_cleared(campaign, bundle):
    def wait_for_alert_change(*change):
        return wait_until(lambda: change in get_alert_changes(server))

    with MockHttpServer() as server:
        formats = [{"name": name, "url": f"{server.url}/{name}", "format": name} for name in ("json", "slack", "ntfy")]
        campaign.write_config(
            bundle,
            "ab",
            name="<!channel> & co\nX-Injected: 1",
            beam={"facility_factor": FACILITY_FACTOR},
            watch={"idle": "2s", "beam_off": "1s"},
            alerts=[*formats, {"name": "owner", "url": server.url + "/owner", "boards": "b"}],
        )
        campaign.start_daemon()
        for name in "ab":
            campaign.start_agent(name)
            campaign.wait_for_running_pid(name)
        campaign.run_command("beam", "on", "--flux", 5e6)
        campaign.run_command("pause", "a")
        wait_for_alert_change("a", "idle", "raised")
        campaign.run_command("resume", "a")
        wait_for_alert_change("a", "idle", "cleared")
        campaign.run_command("beam", "off")
        wait_for_alert_change(None, "beam", "raised")
        campaign.run_command("beam", "on")
        wait_for_alert_change(None, "beam", "cleared")
        wait_until(
            lambda: all(
                b"Cleared: the beam" in server.get_accepted_requests(path)[-1].body
                for path in ("/slack", "/ntfy", "/owner")
            )
        )

    assert len(get_alert_changes(server)) == 4 and {key for _, key, _ in get_alert_changes(server, "/owner")} == {
        "beam"
    }
    slack, ntfy = server.get_accepted_requests("/slack"), server.get_accepted_requests("/ntfy")
    assert json.loads(slack[0].body)["text"].startswith("beamrig &lt;!channel&gt; &amp; co X-Injected: 1\nALERT: a: ")
    assert len(slack) >= 2
    assert all(later.time - earlier.time >= 1 for earlier, later in itertools.pairwise(slack))
    assert [request.headers["Priority"] for request in ntfy] == ["urgent", "low", "default", "low"]


def test_restart_repeats_no_alert_and_many_alerts_are_batched_within_size_limit(campaign):
    with MockHttpServer() as server:
        alerts = [{"name": name, "url": f"{server.url}/{name}", "format": name} for name in ("json", "ntfy")]
        boards = [f"board-{number}" for number in range(60)]
        campaign.write_config(boards=boards, positions=[], watch={"disk_gib": 1e8}, alerts=alerts)
        campaign.start_daemon()
        wait_until(lambda: len(get_alert_changes(server)) == 61 and server.get_accepted_requests("/ntfy"))
        campaign.stop_daemon(signal.SIGTERM)
        campaign.write_config(boards=boards, positions=[], watch={"disk_gib": 1e8}, alerts=alerts)
        campaign.start_daemon()
        wait_until(lambda: "disk" in campaign.get_alerts())
        time.sleep(0.3)
        campaign.write_config(boards=boards, positions=[], watch={"disk_gib": 0}, alerts=alerts)
        campaign.run_command("reload")
        wait_until(lambda: (None, "disk", "cleared") in get_alert_changes(server))
    assert len(get_alert_changes(server)) == 62 and len(server.get_accepted_requests("/ntfy")) <= 3
    assert all(len(request.body) <= 4096 for request in server.get_accepted_requests("/ntfy"))


def test_absent_board_and_reached_target_raise_alerts(campaign):
    with MockHttpServer() as server:
        campaign.write_config(
            boards="ab",
            timeouts={"silence": "1s", "boot": "1s"},
            target={"events": 2},
            alerts=[{"name": "n", "url": server.url + "/json"}],
        )
        campaign.write_beam_log(55)
        campaign.start_daemon()
        send_sdcs(start_scripted_run(campaign), 2)
        wait_until(
            lambda: {("b", "recovery", "raised"), ("a", "target:w:sdc", "raised")} <= set(get_alert_changes(server))
        )


def test_heartbeat_is_sent_periodically(campaign):
    with MockHttpServer() as server:
        campaign.write_config(alerts=[{"name": "n", "url": server.url, "format": "heartbeat", "every": "1s"}])
        campaign.start_daemon()
        wait_until_equal(lambda: len(server.requests), 2)
        campaign.stop_daemon(signal.SIGKILL)
    assert [request.command for request in server.requests] == ["GET", "GET"]


def test_status_page_rejects_post_and_foreign_host_header(campaign):
    campaign.start_daemon()

    def fetch_page():
        """The page becomes available shortly after /status.json does."""
        with contextlib.suppress(OSError):
            return fetch_url(campaign.url)

    wait_until(fetch_page)
    assert "0 of 1 boards running" in fetch_url(campaign.url, Host="localhost:8000")
    for options, code in (({"body": b"x"}, 405), ({"Host": "evil.example"}, 403)):
        with pytest.raises(urllib.error.HTTPError, match=str(code)):
            fetch_url(campaign.url, **options)


def test_status_watch_reports_lost_daemon_instead_of_stale_status(campaign):
    campaign.start_daemon()
    with SANITIZED.start(
        "beamrig", "status", "--watch", "--url", campaign.url, stdout=subprocess.PIPE
    ) as watch_process:
        try:
            assert any("SDC FIT" in line for line in itertools.islice(watch_process.stdout, 10))
            campaign.stop_daemon()
            assert any(line.startswith("NO STATUS") for line in itertools.islice(watch_process.stdout, 40))
        finally:
            watch_process.kill()


def test_rejected_alert_is_retried(campaign):
    with MockHttpServer(lambda request: (204 if server.requests else 400, b"", {})) as server:
        campaign.write_config(watch={"disk_gib": 1e8}, alerts=[{"name": "n", "url": server.url + "/json"}])
        campaign.start_daemon()
        assert wait_until(lambda: get_alert_changes(server)) == [(None, "disk", "raised")]


def test_page_sections_keep_their_released_ids(campaign):
    """A page that is open during an upgrade updates only the sections whose ids it has."""

    def fetch_sections():
        with contextlib.suppress(OSError):
            return json.loads(fetch_url(f"{campaign.url}/live.json"))["sections"]

    campaign.start_daemon()
    section_ids = list(wait_until(fetch_sections))
    assert section_ids == ["verdict", "cards", "events", "notes"]
    page = fetch_url(campaign.url)
    assert all(f'<section id="{section_id}">' in page for section_id in section_ids)
