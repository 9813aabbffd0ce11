"""Pushing the status and events to servers on the loopback interface."""

import base64
import json
import signal
import ssl
import subprocess

import pytest

from tests.support.mock_http_server import MockHttpServer
from tests.support.programs import SANITIZED, wait_until, wait_until_equal
from tests.support.scripted_agent import LONG_TIMEOUTS, send_sdcs, start_scripted_run

OK_RESPONSE = (204, b"", {})


def get_accepted_bodies(server, kind):
    return [body for request in server.get_accepted_requests() if (body := json.loads(request.body))["type"] == kind]


def get_pushed_events(server):
    return [event for body in get_accepted_bodies(server, "events") for event in body["events"]]


def get_pushed_event_ids(server):
    return sorted({event["id"] for event in get_pushed_events(server)})


def start_with_destinations(campaign, *destinations, programs=None):
    """Start a daemon that pushes to `destinations`, and return a scripted agent with a run in progress."""
    push = [{"name": f"d{index}", **settings} for index, settings in enumerate(destinations)]
    campaign.write_config(push=push, timeouts=LONG_TIMEOUTS)
    campaign.write_beam_log(55)
    campaign.start_daemon()
    return start_scripted_run(campaign)


def wait_for_destination(campaign, index=0, **expected_fields):
    """Wait until the status of the destination at `index` has `expected_fields`, and return that status."""

    def has_expected_fields(statuses):
        return index < len(statuses) and all(statuses[index][key] == value for key, value in expected_fields.items())

    statuses = wait_until(
        lambda: campaign.get_status()["destinations"],
        predicate=has_expected_fields,
        description=f"destination {index} has {expected_fields}",
    )
    return statuses[index]


def test_event_is_pushed_immediately_and_again_when_final(campaign):
    with MockHttpServer() as server, MockHttpServer() as unresponsive_server:
        unresponsive_server.responder = unresponsive_server.block_until_closed
        agent = start_with_destinations(campaign, {"url": unresponsive_server.url}, {"url": server.url, "every": "1h"})
        send_sdcs(agent, age_s=6)
        wait_until(lambda: any(body["duts"][0]["sdc"] == 1 for body in get_accepted_bodies(server, "status")))
        wait_until(lambda: get_pushed_events(server)[-1]["settled"])
        first, last = get_pushed_events(server)
        assert (first["id"], first["settled"]) == (1, False)
        assert campaign.get_events()[0].items() <= last.items()
        status = get_accepted_bodies(server, "status")[-1]
        assert (status["version"], status["beam"]["flux"], status["simulated"]) == (1, pytest.approx(4e6), False)
        assert "Destination d1 (json): ok" in SANITIZED.check_output("beamrig", "status", "--db", campaign.db)
        campaign.stop_daemon(signal.SIGTERM)


def test_outage_and_restart_lose_no_events_and_queue_no_statuses(campaign):
    with MockHttpServer() as server:
        agent = start_with_destinations(campaign, {"url": server.url})
        send_sdcs(agent, 3, age_s=200)
        wait_until_equal(lambda: campaign.execute_sql("SELECT progress ->> 'cursor' FROM destinations"), [(3,)])
        server.responder = lambda request: (401, b"", {})
        send_sdcs(agent, 600, age_s=200)
        assert wait_for_destination(campaign, state="failing", waiting=600)["error"] == "HTTP status 401"
        campaign.stop_daemon(signal.SIGKILL)
        status_count, server.responder = len(get_accepted_bodies(server, "status")), lambda request: OK_RESPONSE
        campaign.start_daemon()
        wait_for_destination(campaign, state="ok", waiting=0)
        assert (
            get_pushed_event_ids(server) == list(range(1, 604))
            and len(get_accepted_bodies(server, "status")) - status_count < 5
        )
        # Events that were untagged when the daemon was killed may be sent before they are final, and again after.
        wait_until_equal(lambda: campaign.execute_sql("SELECT progress ->> 'cursor' FROM destinations"), [(603,)])
        assert sum(event["id"] > 3 and event["settled"] for event in get_pushed_events(server)) == 600


def test_retry_after_header_delays_next_request(campaign):
    with MockHttpServer(lambda request: (429, b"", {"Retry-After": "2"})) as server:
        send_sdcs(start_with_destinations(campaign, {"url": server.url}))
        wait_until(lambda: len(server.requests) > 1)
        assert server.requests[1].time - server.requests[0].time >= 2


@pytest.mark.parametrize("status", [400, 500])
def test_rejected_event_does_not_block_other_events(campaign, status):
    with MockHttpServer(lambda request: (status, b"", {}) if b"poison" in request.body else OK_RESPONSE) as server:
        agent = start_with_destinations(campaign, {"url": server.url})
        for event_id in range(1, 10):
            send_sdcs(agent, age_s=200, remark="poison" if event_id == 4 else "")
        wait_for_destination(campaign, waiting=0, rejected=1)
        # That status can predate the last event by one tick of the push worker.
        wait_until_equal(lambda: get_pushed_event_ids(server), [1, 2, 3, 5, 6, 7, 8, 9])
        campaign.stop_daemon(signal.SIGTERM)
        server.responder = lambda request: OK_RESPONSE
        campaign.start_daemon()
        wait_until(lambda: 4 in get_pushed_event_ids(server) and wait_for_destination(campaign, rejected=0))


def test_failing_batch_is_halved_until_accepted(campaign):
    with MockHttpServer(
        lambda request: (503, b"", {}) if request.body.count(b'"settled"') > 40 else OK_RESPONSE
    ) as server:
        send_sdcs(start_with_destinations(campaign, {"url": server.url}), 150, age_s=200)
        wait_until_equal(lambda: len(get_pushed_event_ids(server)), 150)


def test_corrected_event_is_pushed_again_and_new_url_receives_all_events(campaign):
    with MockHttpServer() as server, MockHttpServer() as new_server:
        send_sdcs(start_with_destinations(campaign, {"url": server.url}), age_s=200)
        wait_until(lambda: get_pushed_events(server) and get_pushed_events(server)[-1]["settled"])
        campaign.run_command("exclude", "--from", "2020-01-01 00:00Z", "--to", "2099-01-01 00:00Z", "--reason", "test")
        wait_until_equal(lambda: get_pushed_events(server)[-1]["left_out"], "excluded")
        campaign.write_config(push=[{"name": "d0", "url": new_server.url}])
        campaign.config_path.write_text(
            campaign.config_path.read_text() + "\n# url: https://hooks.example/old-secret\n"
        )
        campaign.run_command("reload")
        wait_until_equal(lambda: get_pushed_event_ids(new_server), [1])
        assert "old-secret" not in str(campaign.execute_sql("SELECT config FROM configs"))


def test_events_rejected_by_failing_destination_are_delivered_after_recovery(campaign):
    def count_event_requests():
        return sum(b'"events":[' in request.body for request in list(server.requests))

    def reject_until_third_event_request(request):
        """Recover on an event request. Accepting a status first would show the event to be at fault, and defer it."""
        is_event_request = b'"events":[' in request.body
        return OK_RESPONSE if count_event_requests() + is_event_request > 2 else (400, b"", {})

    with MockHttpServer(reject_until_third_event_request) as server:
        send_sdcs(start_with_destinations(campaign, {"url": server.url}), age_s=200)
        wait_until_equal(lambda: get_pushed_event_ids(server), [1])


def test_destinations_use_credentials_proxy_and_tls_without_logging_secrets(campaign, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    openssl_command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*openssl_command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    (campaign.directory / "token").write_text("s3cret\r\n")
    campaign.programs = SANITIZED.with_env(
        PUSH_PASSWORD="pa:ss", no_proxy="", NO_PROXY="", http_proxy="", https_proxy=""
    )
    with MockHttpServer(tls=tls) as tls_server, MockHttpServer() as proxy:
        start_with_destinations(
            campaign,
            {"url": tls_server.url + "/untrusted/hook-secret", "token_file": "token"},
            {"url": tls_server.url + "/api/v2/write?bucket=b", "token_file": "token", "ca_file": str(certificate)},
            {"url": "http://127.0.0.1:9/far", "proxy": proxy.url, "user": "me", "password_env": "PUSH_PASSWORD"},
            {"url": proxy.url, "token_env": "NO_SUCH_VARIABLE"},
        )
        assert "certificate" in wait_for_destination(campaign, 0, state="failing")["error"]
        assert wait_for_destination(campaign, 1, state="ok")["format"] == "influx" and wait_for_destination(
            campaign, 2, state="ok"
        )
        assert "NO_SUCH_VARIABLE" in wait_for_destination(campaign, 3, state="failing")["error"]
        assert {(request.path[:7], request.headers["Authorization"]) for request in tls_server.requests} == {
            ("/api/v2", "Token s3cret")
        }
        basic = "Basic " + base64.b64encode(b"me:pa:ss").decode()
        assert {(request.path, request.headers["Authorization"]) for request in proxy.requests} == {
            ("http://127.0.0.1:9/far", basic)
        }
        campaign.stop_daemon(signal.SIGTERM)
    assert b"hook-secret" not in campaign.db.read_bytes() + campaign.log_path.read_bytes()


def test_reload_adds_destinations_and_check_probes_each(campaign):
    with MockHttpServer(lambda request: OK_RESPONSE if request.path == "/good" else (404, b"", {})) as server:
        send_sdcs(start_with_destinations(campaign))
        campaign.write_config(push=[{"name": name, "url": f"{server.url}/{name}"} for name in ("good", "bad")])
        campaign.run_command("reload")
        wait_until_equal(lambda: get_pushed_event_ids(server), [1])
        campaign.stop_daemon(signal.SIGTERM)
        checks = json.loads(SANITIZED.run("beamrig", "check", "--json", campaign.config_path).stdout)["checks"]
        assert [(check["subject"], check["result"]) for check in checks if check["check"] == "push"] == [
            ("good", "ok"),
            ("bad", "failed"),
        ]


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"url": "ftp://127.0.0.1"}, "must start with http"),
        ({"url": "http://me:pass@127.0.0.1"}, "not a password in 'url'"),
        ({"url": "http://127.0.0.1", "format": "ntfy"}, "'format' must be auto, json or influx"),
        ({"url": "http://127.0.0.1", "user": "me"}, "'user' with one of"),
    ],
)
def test_invalid_destination_is_rejected(campaign, settings, message):
    campaign.write_config(push=[{"name": "d", **settings}])
    assert message in SANITIZED.run_expecting_error("beamrigd", campaign.config_path)


def test_demo_pushes_every_event(tmp_path):
    with MockHttpServer() as server:
        output = SANITIZED.check_output("beamrig", "demo", "--dir", tmp_path, "--duration", 2, "--push", server.url)
    stored = SANITIZED.run_json("beamrig", "events", "--db", tmp_path / "campaign.db")["events"]
    assert (
        get_pushed_event_ids(server) == sorted(event["id"] for event in stored) != []
        and "Live page: http://127.0.0.1:" in output
    )
    assert all(body["simulated"] for body in get_accepted_bodies(server, "events"))
