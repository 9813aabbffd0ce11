"""Query times on synthetic campaigns, from a typical size to a much larger one."""

import contextlib
import sqlite3

from tests.bench.measure import measure_median_s
from tests.support.campaign import Campaign, format_constant_beam_log
from tests.support.programs import RELEASE

START = 1701907200
RUN_S = 900


def insert_runs_and_events(campaign, days, event_count):
    """Give each board consecutive runs, with a progress row every 5 s and evenly spaced events."""

    def format_series_cte(count):
        return f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {count})"

    with contextlib.closing(sqlite3.connect(campaign.db)) as db, db:
        db.execute("INSERT INTO setups VALUES (1, '{}')")
        run_count = db.execute(
            "INSERT INTO runs (dut_id, workload, setup_id, started_us, ended_us, reported_us, ending, iterations) "
            f"{format_series_cte(days * 86400 // RUN_S)} SELECT id, 'w', 1, ({START} + i * {RUN_S}) * 1e6, "
            f"({START} + (i + 1) * {RUN_S}) * 1e6, ({START} + (i + 1) * {RUN_S}) * 1e6, 'crash', 9000 FROM n, duts"
        ).rowcount
        db.execute(
            f"INSERT INTO progress {format_series_cte(RUN_S // 5)} "
            "SELECT id, started_us + (i + 1) * 5e6, started_us + i * 5e6, "
            "started_us + i * 5e6, 50, 4.99e9 FROM runs CROSS JOIN n"
        )
        events_per_run = event_count // run_count
        db.execute(
            f"INSERT INTO events (run_id, time_us, class, details) {format_series_cte(events_per_run)} "
            f"SELECT id, started_us + (i + 1) * {RUN_S * 10**6 // events_per_run}, "
            f"CASE WHEN i = {events_per_run - 1} THEN 'due' "
            "WHEN i % 9 = 0 THEN 'critical_sdc' ELSE 'sdc' END, "
            "json_object('wrong_values', 3, 'nans', 0, 'infs', 0, 'max_difference', i % 20 / 10.0, 'shape', 'row') "
            "FROM runs CROSS JOIN n"
        )
        db.execute("UPDATE events SET cause = 'crash' WHERE class = 'due'")


def time_command(campaign, command, *options, repetitions=5):
    arguments = (command, "--db", campaign.db, *options)
    median_s = measure_median_s(lambda: RELEASE.check_output("beamrig", *arguments), repetitions)
    return f"{median_s:.3f} s"


def time_command_once(campaign, *command):
    return time_command(campaign, *command, repetitions=1)


def benchmark_queries(directory):
    for days, board_count, event_count in ((7, 4, 20_000), (7, 16, 250_000), (14, 32, 1_033_000)):
        with Campaign(directory / f"{board_count}-boards", RELEASE) as campaign:
            names = [f"b{number}" for number in range(board_count)]
            campaign.write_config(boards=names)
            campaign.start_daemon()
            campaign.stop_daemon()
            log, table = campaign.counts_directory / "countlog.txt", campaign.directory / "positions.csv"
            import_counts = ("import", "counts", "--timezone", "UTC", log)
            log.write_text(format_constant_beam_log(START + 3600, days * 86400))
            yield f"{days} days, {board_count} boards: import counts", time_command_once(campaign, *import_counts)
            insert_runs_and_events(campaign, days, event_count)
            campaign.run_command("fit")
            yield "  events", f"{campaign.execute_sql('SELECT count(*) FROM events')[0][0]:,}"
            log.write_text(format_constant_beam_log(START, 3597))
            yield "  import the first hour's counts, and redo everything", time_command_once(campaign, *import_counts)
            table.write_text("board,attenuation,factor\n" + "".join(f"{name},0.8,3e5\n" for name in names))
            yield (
                "  change every factor, and redo everything",
                time_command_once(campaign, "import", "positions", table),
            )
            for command in ("fit", "fit --from 2023-12-08T10:03Z", "fit --tolerance 1", "plan", "status", "events"):
                yield f"  {command}", time_command(campaign, *command.split())
            yield "  report", time_command_once(campaign, "report", "--output", campaign.directory / "report.html")
