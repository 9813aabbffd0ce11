"""The daemon reads the campaign files of every release as the latest release does."""

import json
import re
import shutil
import signal

import pytest

from tests.support.campaign import Campaign
from tests.support.external_workloads import find_free_udp_port
from tests.support.mock_http_server import MockHttpServer
from tests.support.programs import wait_until
from tests.support.releases import (
    CURRENT,
    REFERENCE_VERSION,
    VERSIONS,
    assert_no_differences,
    find_differences,
    get_programs,
    get_release_directory,
    read_tables,
)

SWITCH_TYPES = ("lindy", "iocontrol", "netio", "digital-loggers", "shelly", "shelly-rpc", "tasmota")
# The C struct of the latest release's host/config/config.c that holds the keys of each section.
SECTION_STRUCTS = {
    "agentless": "config_agentless",
    "alerts": "config_destination",
    "backups": "config_backups",
    "beam": "config_beam",
    "boards": "config_board",
    "positions": "config_position",
    "push": "config_destination",
    "switches": "config_switch",
    "target": "config_target",
    "timeouts": "config_timeouts",
    "watch": "config_watch",
    "workloads": "config_workload",
}
# The values of beam.values, beam.dates and target, of which a file can have only one each.
VARIANTS = (
    ("auto", "auto", {"class": "sdc", "events": 50}),
    ("total", "day-first", {"class": "critical_sdc", "within_percent": 20}),
    ("interval", "month-first", {"class": "due", "events": 5}),
    ("rate", "auto", {"events": 5}),
    ("flux", "auto", {"events": 5}),
)


def build_destinations(url, formats):
    credentials = (
        {"token_file": "secret", "every": "10s"},
        {"token_env": "BEAMRIG_TEST_SECRET", "proxy": url},
        {"user": "operator", "password_file": "secret", "ca_file": "secret"},
        {"user": "operator", "password_env": "BEAMRIG_TEST_SECRET"},
        {},
    )
    return [
        {"name": f"{formats[-1]}-{index}", "url": f"{url}/{index}", "format": formats[index % len(formats)], **keys}
        for index, keys in enumerate(credentials)
    ]


def build_complete_settings(url, udp_port, values, dates, target):
    """Return campaign settings that use every key. Each switch and destination is at `url`."""
    agentless = {"address": "127.0.0.1", "port": udp_port, "shell": "true", "reboot": "true"}
    requests = {"on": "GET /on/{outlet}", "off": "GET /off/{index}", "state": "GET /{outlet}", "on_text": "on"}
    login = {"url": url, "user": "operator", "password_file": "secret"}
    return {
        "name": "every key",
        "version": 1,
        "simulated": False,
        "database": "campaign.db",
        "key_file": "campaign.key",
        "agents": "127.0.0.1:0",
        "status": "127.0.0.1:0",
        "beam": {"counts": "counts", "timezone": "Europe/London", "column": "7", "values": values, "dates": dates}
        | {"calibration_percent": 10, "facility_factor": 2.73e5, "facility_distance_m": 13.9},
        "timeouts": {"hang": "2500ms", "load": "2m", "silence": 6, "boot": "1h", "outage": "10m"},
        "backups": {"folder": "copies", "every": "2h", "keep": 0},
        "watch": {"idle": "6m", "beam_off": "7m", "disk_gib": 0},
        "target": target,
        "workloads": [
            {"name": "plain", "bundle": "plain.bundle", "threads": 2, "scrub_every": "30s"},
            {"name": "hardened", "bundle": "hardened.bundle", "baseline": "plain"},
            {"name": "lines", "command": "true", "reports": "beamrig", "hang": "9s", "critical": "top.?1"},
            {"name": "lava", "command": "true", "reports": "libLogHelper", "kill": "true"},
        ],
        "switches": [
            *({"name": name, "type": name, **login} for name in SWITCH_TYPES),
            {"name": "http", "type": "http", **login, **requests, "header": "X-Key: {password}", "digest": True},
            {"name": "relay", "type": "command", "on": "true", "off": "true", "timeout": "2s", "off_time": "1s"},
        ],
        "boards": [
            {"name": "a", "workloads": ["plain", "hardened"], "turn_time": "30m", "switch": "http", "outlet": 1},
            {"name": "b", "workloads": ["plain", "lines"], "turn_fluence": 1e9, "switch": "relay", "outlet": 2},
            {"name": "c", "workloads": ["lines", "lava"], "turn_events": 10},
            {"name": "d", "workloads": "lava", "agentless": agentless},
        ],
        "positions": [
            {"board": "a", "distance_cm": 138, "transmission": 0.9, "to": "2027-06-02 14:00"},
            {"board": "a", "attenuation": 0.7, "facility_factor": 3e5, "from": "2027-06-02T14:20Z"},
        ],
        "push": build_destinations(url, ("auto", "json", "influx")),
        "alerts": [
            {**destination, **({} if destination["format"] == "heartbeat" else {"boards": ["a"]})}
            for destination in build_destinations(url, ("auto", "json", "ntfy", "slack", "heartbeat"))
        ],
    }


def list_keys(settings, struct="config"):
    """Return the set of (C struct, key) for each key in `settings` and its sections."""
    keys = {(struct, key) for key in settings}
    for section, content in settings.items():
        for entry in content if isinstance(content, list) else [content]:
            if isinstance(entry, dict):
                keys |= list_keys(entry, SECTION_STRUCTS[section])
    return keys


def load_campaign_file(directory, programs, text, key_path):
    """Start a daemon that commands nothing on the campaign file `text`, and return what it stores from the file."""
    with Campaign(directory, programs.with_env(BEAMRIG_TEST_SECRET="secret")) as campaign:
        for key, port in (("agents", campaign.agent_port), ("status", campaign.status_port)):
            text, count = re.subn(rf'^( *"?{key}"?: )"?[\d.]+:\d+"?', rf'\1"127.0.0.1:{port}"', text, flags=re.M)
            assert count == 1, key
        campaign.config_path.write_text(text)
        if key_path:
            shutil.copy(key_path, campaign.key_path)
        (directory / "secret").write_text("secret\n")
        campaign.daemon = campaign.spawn("beamrigd", "--hold", campaign.config_path)

        def has_boards():
            assert campaign.daemon.poll() is None, campaign.log_path.read_text()
            result = programs.run("beamrig", "status", "--db", campaign.db, "--json")
            return result.returncode == 0 and json.loads(result.stdout)["duts"]

        wait_until(has_boards)
        campaign.stop_daemon(signal.SIGTERM)
        tables = read_tables(campaign.db)
        assert tables["duts"]
        return {name: rows for name, rows in tables.items() if name not in ("configs", "journal", "ledger")}


def assert_loads_as_latest_release(directory, text, key_path=None):
    old = load_campaign_file(directory / "old", get_programs(REFERENCE_VERSION), text, key_path)
    new = load_campaign_file(directory / "new", CURRENT, text, key_path)
    assert_no_differences(find_differences(old, new, {"created_us", "stated_us"}, prose_keys=()))


@pytest.mark.parametrize("version", VERSIONS)
def test_file_and_key_from_init_load(tmp_path, version):
    get_programs(version).check_output("beamrig", "init", tmp_path)
    assert_loads_as_latest_release(tmp_path, (tmp_path / "campaign.yaml").read_text(), tmp_path / "campaign.key")


@pytest.mark.parametrize("version", VERSIONS)
def test_file_and_key_from_demo_load(tmp_path, get_demo_directory, version):
    directory = get_demo_directory(version)
    assert_loads_as_latest_release(tmp_path, (directory / "campaign.yaml").read_text(), directory / "campaign.key")


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_maximals_campaign_file_loads(tmp_path, version):
    assert_loads_as_latest_release(tmp_path, (get_release_directory(version) / "campaigns/maximals.yaml").read_text())


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: variant[0])
def test_file_with_every_key_loads(tmp_path, variant):
    with MockHttpServer() as server:
        settings = build_complete_settings(server.url, find_free_udp_port(), *variant)
        assert_loads_as_latest_release(tmp_path, json.dumps(settings, indent=1))


def test_complete_settings_have_every_key_of_latest_release():
    source = (get_release_directory(REFERENCE_VERSION) / "host/config/config.c").read_text()
    released_keys = set(re.findall(r'FIELD\((\w+), "(\w+)"', source))
    used_keys = set().union(*(list_keys(build_complete_settings("", 0, *variant)) for variant in VARIANTS))
    assert used_keys == released_keys
