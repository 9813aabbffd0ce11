"""Starts Debian's InfluxDB, Prometheus and Chromium, restricted to the loopback interface and a test directory."""

import contextlib
import json
import subprocess
import urllib.parse

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from tests.support.campaign import fetch_url, find_free_port
from tests.support.programs import wait_until

# Needs escaping in HTML, JSON, InfluxDB's line protocol and Prometheus labels.
SPECIAL_CHARACTER_TEXT = '<img src=x> "é", a=1\nevil x=1\\'


class ServerProcess:
    """Runs a server for the duration of a `with` block. Subclasses set `command`, `url` and `readiness_path`."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception_info):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def is_ready():
            with contextlib.suppress(OSError):
                return fetch_url(self.url + self.readiness_path) is not None

        wait_until(is_ready, 60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class InfluxDB(ServerProcess):
    readiness_path = "/ping"

    def __init__(self, directory):
        port = find_free_port()
        self.url, self.command = f"http://127.0.0.1:{port}", ["influxd", "run", "-config", directory / "influx.conf"]
        (directory / "influx.conf").write_text(f"""reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:{find_free_port()}"
meta = {{ dir = "{directory}/meta" }}
data = {{ dir = "{directory}/data", wal-dir = "{directory}/wal" }}
monitor = {{ store-enabled = false }}
http = {{ bind-address = "127.0.0.1:{port}" }}
""")

    def run_query(self, text):
        response = json.loads(
            fetch_url(self.url + "/query", urllib.parse.urlencode({"db": "beam", "q": text}).encode())
        )
        assert "error" not in response["results"][0], response
        series = response["results"][0].get("series", [])
        return [
            {**entry.get("tags", {}), **dict(zip(entry["columns"], row, strict=True))}
            for entry in series
            for row in entry["values"]
        ]


class Prometheus(ServerProcess):
    readiness_path = "/-/ready"

    def __init__(self, directory, target):
        address = f"127.0.0.1:{find_free_port()}"
        job = {"job_name": "beamrig", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
        (directory / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        self.url = f"http://{address}"
        self.command = [
            "prometheus",
            f"--config.file={directory}/prometheus.yml",
            f"--storage.tsdb.path={directory}/tsdb",
            f"--web.listen-address={address}",
        ]

    def run_query(self, text):
        return json.loads(fetch_url(f"{self.url}/api/v1/query?query={urllib.parse.quote(text)}"))["data"]["result"]


def start_browser(width=1200, height=900):
    """Return a driver for headless Chromium. Name resolution is disabled, so that it reaches only 127.0.0.1."""
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "disable-gpu",
        "disable-dev-shm-usage",
        "no-proxy-server",
        "hide-scrollbars",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
    resize_viewport(driver, width, height)
    return driver


def resize_viewport(driver, width, height):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def insert_special_character_board(campaign):
    """Insert a board, a run and a DUE that are named SPECIAL_CHARACTER_TEXT.

    A campaign file cannot define such names, but a database can contain them.
    """
    details = json.dumps({"last_words": {"message": SPECIAL_CHARACTER_TEXT}, "output": SPECIAL_CHARACTER_TEXT})
    campaign.execute_sql("INSERT INTO duts (id, name) VALUES (99, ?)", SPECIAL_CHARACTER_TEXT)
    campaign.execute_sql(
        "INSERT INTO runs (id, dut_id, workload, started_us) VALUES (99, 99, ?, unixepoch() * 1e6)",
        SPECIAL_CHARACTER_TEXT,
    )
    campaign.execute_sql("UPDATE runs SET ended_us = started_us WHERE id = 99")
    campaign.execute_sql(
        "INSERT INTO events VALUES (NULL, 99, unixepoch() * 1e6, 'due', 'crash', NULL, 1, NULL, ?)", details
    )
