"""The live status page, loaded in Chromium."""

import contextlib
import signal
import subprocess

import pytest

from tests.support.campaign import fetch_url, find_free_port
from tests.support.mock_nvml import WITH_MOCK_NVML
from tests.support.programs import SANITIZED, wait_until, wait_until_equal
from tests.support.services import (
    SPECIAL_CHARACTER_TEXT,
    insert_special_character_board,
    resize_viewport,
    start_browser,
)


@pytest.fixture(scope="module")
def driver():
    with start_browser() as browser_driver:
        yield browser_driver


def get_texts(driver, selector):
    """Return the text of each element that matches the CSS `selector`."""
    return driver.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def test_page_updates_during_demo_and_shows_stale_after_exit(driver, tmp_path):
    def fetch_page():
        with contextlib.suppress(OSError):
            return fetch_url(url)

    address = f"127.0.0.1:{find_free_port()}"
    url, options = f"http://{address}/", ("--dir", tmp_path, "--duration", "2m", "--listen", address)
    with SANITIZED.start("beamrig", "demo", *options, stdout=subprocess.DEVNULL) as demo:
        try:
            wait_until(fetch_page)
            driver.get(url)
            driver.execute_script("window.loadedOnce = true")
            wait_until(lambda: "All boards are running, and the beam is on" in get_texts(driver, ".headline")[0])
            assert (
                get_texts(driver, ".card h3") == ["board-a", "board-b"]
                and "SIMULATED" in get_texts(driver, ".warning")[0]
            )
            wait_until(lambda: get_texts(driver, "#events .sdc") and len(get_texts(driver, "#figures svg")) == 4)

            expanded_id = driver.execute_script(
                "const kind = document.querySelector('#events .sdc'); kind.click(); return kind.closest('details').id"
            )
            newest = get_texts(driver, "#events summary")[0]
            wait_until(lambda: get_texts(driver, "#events summary")[0] != newest)
            assert "wrong_values" in get_texts(driver, f"#{expanded_id}[open] pre")[0]

            SANITIZED.check_output("beamrig", "pause", "--db", tmp_path / "campaign.db", "board-b")
            wait_until(
                lambda: (
                    "1 of 2 boards running" in get_texts(driver, ".headline")[0] and get_texts(driver, ".card.wait h3")
                )
            )
            resize_viewport(driver, 360, 700)
            assert driver.execute_script("return document.documentElement.scrollWidth") <= 360
            resource_urls = driver.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
            assert resource_urls
            assert all(name.startswith(url) for name in resource_urls) and not driver.get_log("browser")
            assert not driver.title.startswith("STALE")
        finally:
            demo.send_signal(signal.SIGINT)
    wait_until(lambda: driver.title.startswith("STALE"))
    assert driver.execute_script("return !document.getElementById('stale').hidden && window.loadedOnce")


def test_page_escapes_text_and_reconnects_to_restarted_daemon(driver, campaign):
    campaign.write_config(name=SPECIAL_CHARACTER_TEXT)
    campaign.start_daemon()
    driver.get(campaign.url)
    campaign.stop_daemon()
    insert_special_character_board(campaign)
    campaign.start_daemon()
    campaign.run_command("note", SPECIAL_CHARACTER_TEXT)
    for reloaded in (False, True):
        wait_until(lambda: get_texts(driver, ".operator-note") and get_texts(driver, "#figures svg")[1:])
        assert get_texts(driver, "h1") == [SPECIAL_CHARACTER_TEXT] and get_texts(driver, ".operator-note")[0].endswith(
            SPECIAL_CHARACTER_TEXT
        ), reloaded
        assert get_texts(driver, "#events summary")[0].count(SPECIAL_CHARACTER_TEXT) == 2 and not get_texts(
            driver, "img"
        )
        driver.refresh()


def test_page_shows_gpu_reading_from_agent_without_reload(driver, running_campaign):
    driver.get(running_campaign.url)
    assert get_texts(driver, ".card h3") == ["a", "b"] and not get_texts(driver, ".gpu")
    running_campaign.start_agent(programs=WITH_MOCK_NVML)
    # The mock GPU has no power sensor, so no power is shown.
    wait_until_equal(lambda: get_texts(driver, ".card .gpu"), ["GPU 0: 61\N{NO-BREAK SPACE}°C"])
