"""The latency from an event to the page and to a push destination, and the effect of viewers on recovery time."""

import contextlib
import json
import signal
import statistics
import threading
import time

from tests.bench.analysis import START, insert_runs_and_events
from tests.support.campaign import Campaign, fetch_url, format_constant_beam_log
from tests.support.mock_http_server import MockHttpServer
from tests.support.programs import RELEASE, wait_until
from tests.support.recovery_timing import measure_downtime_s
from tests.support.scripted_agent import LONG_TIMEOUTS, send_sdcs, start_scripted_run


@contextlib.contextmanager
def simulate_page_clients(campaign, count):
    """Run `count` clients that poll as the page's script does. Yield the first one's list of (time, events HTML)."""
    updates, stop_event = [], threading.Event()

    def poll_updates(is_first):
        version = 0
        while not stop_event.is_set():
            update = json.loads(fetch_url(f"{campaign.url}/live.json?after={version}"))
            version = update["version"]
            if is_first:
                updates.append((time.monotonic(), update["sections"]["events"]))

    def poll_figures():
        while not stop_event.wait(2):
            fetch_url(f"{campaign.url}/figures.json")

    threads = [threading.Thread(target=poll_updates, args=(number == 0,)) for number in range(count)]
    threads += [threading.Thread(target=poll_figures) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield updates
    finally:
        stop_event.set()
        for thread in threads:
            thread.join()


def measure_event_latency(campaign, server, board):
    agent, push_latencies_s, page_latencies_s = start_scripted_run(campaign, board), [], []
    with simulate_page_clients(campaign, 1) as updates:
        for trial in range(20):
            time.sleep(0.31)
            marker, send_time = 7000 + trial, time.monotonic()
            send_sdcs(agent, wrong_values=marker)
            push_latencies_s.append(
                wait_until(
                    lambda m=marker: [r.time for r in server.get_accepted_requests() if b"%d wrong" % m in r.body]
                )[0]
                - send_time
            )
            page_latencies_s.append(
                wait_until(lambda m=marker: [t for t, html in updates if f"{m} wrong" in html])[0] - send_time
            )
    for label, times in (("the URL", push_latencies_s), ("the page", page_latencies_s)):
        yield f"  an event to {label}: median, and worst of 20", f"{statistics.median(times):.3f} s, {max(times):.3f} s"


def benchmark_latency(directory):
    for days, board_count, event_count in ((0, 2, 0), (14, 32, 1_033_000)):
        with Campaign(directory / f"{days}-days", RELEASE) as campaign, MockHttpServer() as server:
            names = [f"b{number}" for number in range(board_count)]
            campaign.write_config(
                boards=names, timeouts=LONG_TIMEOUTS, push=[{"name": "p", "url": server.url}], backups={"keep": 0}
            )
            campaign.write_beam_log()
            campaign.start_daemon()
            if days:
                campaign.stop_daemon()
                (campaign.counts_directory / "countlog.txt").write_text(format_constant_beam_log(START, days * 86400))
                campaign.run_command("import", "counts", "--timezone", "UTC", campaign.counts_directory)
                insert_runs_and_events(campaign, days, event_count)
                ((last_event_id,),) = campaign.execute_sql("SELECT max(id) FROM events")
                campaign.execute_sql(
                    "UPDATE destinations SET progress = json_set(progress, '$.cursor', ?)", last_event_id
                )
                campaign.run_command("fit")
                campaign.start_daemon()
                time.sleep(2)
            start_time = time.monotonic()
            size = len(fetch_url(campaign.url))
            yield (
                f"{days} days, {board_count} boards: the page's first load",
                f"{time.monotonic() - start_time:.3f} s, {size >> 10} KiB",
            )
            yield from measure_event_latency(campaign, server, names[0])


def benchmark_recovery_with_viewers(directory):
    bundle = RELEASE.create_demo_bundle(directory / "demo.bundle")
    for label, destination_count, page_count in (
        ("alone", 0, 0),
        ("with a silent destination", 1, 0),
        ("with 50 pages", 0, 50),
    ):
        with Campaign(directory / f"{destination_count}-{page_count}", RELEASE) as campaign, MockHttpServer() as server:
            server.responder = server.block_until_closed
            campaign.write_config(bundle, push=[{"name": "p", "url": server.url}] * destination_count)
            campaign.write_beam_log()
            campaign.start_daemon()
            campaign.start_agent()
            with simulate_page_clients(campaign, page_count):
                times = [
                    statistics.median(measure_downtime_s(campaign, signal_number) for _ in range(5))
                    for signal_number in (signal.SIGKILL, signal.SIGSTOP)
                ]
            yield f"crash and hang to the next iteration, {label}", f"{times[0]:.3f} s, {times[1]:.3f} s"


def benchmark_live_view(directory):
    yield from benchmark_latency(directory)
    yield from benchmark_recovery_with_viewers(directory)
