"""Synthetic campaigns that NumPy generates and writes directly to a database, with their expected results."""

import contextlib
import datetime
import itertools
import json
import sqlite3

import numpy as np

from tests.support.campaign import format_count_row
from tests.support.programs import SANITIZED

START = 1701907200  # 2023-12-07 00:00 UTC
FACILITY_FACTOR = 2.73e5
DUTY_CYCLE = 0.98
ITERATION_S = 0.2
SETUP = {"model": "vit-l", "hardening": "none", "precision": "fp32", "ecc": "off", "batch": 2}


def format_iso_time(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat()


class SyntheticCampaign:
    """A beam with random interruptions, and the runs that are added under it. Times are seconds after START.

    `log_shift_s` offsets the count log's timestamps, to simulate a wrong clock.
    """

    def __init__(self, directory, hours=12, seed=1, programs=SANITIZED, log_shift_s=0, simulated=False):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.db, self.programs = directory, directory / "campaign.db", programs
        self.rng = np.random.default_rng(seed)
        self.times = np.arange(0, hours * 3600 + 1, 3)
        toggle_times = np.cumsum(self.rng.exponential([2400, 600] * 40 * hours))
        is_beam_on = np.searchsorted(toggle_times, self.times) % 2 == 0
        self.counts = np.cumsum(self.rng.poisson(60 * is_beam_on))
        self.log_path = directory / "countlog.txt"
        rows = zip(self.times.tolist(), self.counts.tolist(), strict=True)
        self.log_path.write_text("".join(format_count_row(START + t + log_shift_s, count) for t, count in rows))
        self.run_command("import", "counts", "--timezone", "UTC", self.log_path)
        self.execute_sql("INSERT INTO campaign VALUES (1, ?, ?, 0)", directory.name, simulated)
        self.attenuations, self.run_intervals, self.events = {}, [], []

    def execute_sql(self, query, *values):
        with contextlib.closing(sqlite3.connect(self.db)) as db, db:
            return db.execute(query, values).fetchall()

    def run_command(self, command, *options):
        return self.programs.run_json("beamrig", command, "--db", self.db, *options)

    def run_command_text(self, command, *options):
        return self.programs.check_output("beamrig", command, "--db", self.db, *options)

    def run_expecting_error(self, command, *options):
        return self.programs.run_expecting_error("beamrig", command, "--db", self.db, *options)

    def get_rates(self, *options):
        return self.run_command("fit", *options)["rows"]

    def compute_fluence(self, dut, start, end):
        counts = np.interp([start, end], self.times, self.counts)
        return (counts[1] - counts[0]) * FACILITY_FACTOR * self.attenuations[dut]

    def sample_event_times(self, dut, start, end, cross_section):
        """Return the sorted times of Poisson-distributed events, with a density proportional to the flux."""
        counts = np.interp([start, end], self.times, self.counts)
        event_count = self.rng.poisson(cross_section * self.compute_fluence(dut, start, end))
        return np.interp(np.sort(self.rng.uniform(*counts, event_count)), self.counts, self.times)

    def add_workload(
        self, dut, workload, start, end, sdc=2e-9, critical=0.2, due=5e-10, spurious_sdc_times=(), **setup
    ):
        """Add consecutive runs from `start` to `end`, with 20 s of downtime after each DUE, and return self.

        `sdc` and `due` are cross sections in cm2, and `critical` is the probability that an SDC is critical.
        `spurious_sdc_times` adds SDCs that are independent of the beam.
        """
        with contextlib.closing(sqlite3.connect(self.db)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            if dut not in self.attenuations:
                self.attenuations[dut] = 0.9 - 0.05 * len(self.attenuations)
                db.execute("INSERT INTO duts (name) VALUES (?)", (dut,))
                position = (dut, FACILITY_FACTOR, self.attenuations[dut])
                db.execute("INSERT INTO positions (dut, facility_factor, attenuation) VALUES (?, ?, ?)", position)
            description = json.dumps({**SETUP, **setup}, sort_keys=True)
            db.execute("INSERT OR IGNORE INTO setups (description) VALUES (?)", (description,))
            while start < end:
                due_times = self.sample_event_times(dut, start, end, due)
                stop = max(due_times[0], start + 0.01) if len(due_times) else end
                cause = str(self.rng.choice(["device_error", "hang", "crash"], p=[0.7, 0.2, 0.1]))
                run = self.add_run(db, dut, workload, description, start, stop, cause if len(due_times) else "stopped")
                for time in [
                    *self.sample_event_times(dut, start, stop, sdc * DUTY_CYCLE),
                    *(t for t in spurious_sdc_times if start < t < stop),
                ]:
                    details = {"max_difference": 10 ** self.rng.uniform(-6, 2), "nans": 0, "infs": 0}
                    event_class = "critical_sdc" if self.rng.random() < critical else "sdc"
                    details["nans"] = int(event_class == "critical_sdc" and self.rng.random() < 0.3)
                    self.add_event(db, run, dut, workload, time, event_class, None, details)
                if len(due_times):
                    self.add_event(db, run, dut, workload, stop, "due", cause, {})
                start = stop + 20
        return self

    def add_run(self, db, dut, workload, description, start, end, ending):
        boundaries_us = [round((START + t) * 1e6) for t in [*np.arange(start, end - 0.001, 47), end]]
        run_id = db.execute(
            "INSERT INTO runs (dut_id, workload, setup_id, started_us, ended_us, reported_us, ending) VALUES ("
            "(SELECT id FROM duts WHERE name = ?), ?, (SELECT id FROM setups WHERE description = ?), ?, ?, ?, ?)",
            (dut, workload, description, boundaries_us[0], boundaries_us[-1], boundaries_us[-1], ending),
        ).lastrowid
        db.executemany(
            "INSERT INTO progress VALUES (?, ?, ?, ?, ?, ?)",
            [
                (
                    run_id,
                    to_us,
                    from_us,
                    from_us,
                    round((to_us - from_us) / 1e6 * DUTY_CYCLE / ITERATION_S),
                    round((to_us - from_us) * 1e3 * DUTY_CYCLE),
                )
                for from_us, to_us in itertools.pairwise(boundaries_us)
            ],
        )
        self.run_intervals.append((dut, workload, start, end))
        return run_id

    def add_event(self, db, run, dut, workload, time, event_class, cause, details):
        row = (run, round((START + time) * 1e6), event_class, cause, json.dumps(details))
        db.execute("INSERT INTO events (run_id, time_us, class, cause, details) VALUES (?, ?, ?, ?, ?)", row)
        self.events.append(
            {"dut": dut, "workload": workload, "time": time, "class": event_class, "cause": cause, **details}
        )

    def get_expected_totals(
        self, event_class, dut=None, workload=None, start=0, end=np.inf, event_filter=lambda event: True
    ):
        """Return (event count, fluence) for `event_class`.

        "sdc" includes critical SDCs, and None selects everything.
        """

        def is_selected(row_dut, row_workload):
            return dut in (None, row_dut) and workload in (None, row_workload)

        events = [
            event
            for event in self.events
            if is_selected(event["dut"], event["workload"]) and event["class"].endswith(event_class)
        ]
        fluence = sum(
            self.compute_fluence(run_dut, max(run_start, start), min(run_end, end))
            for run_dut, run_workload, run_start, run_end in self.run_intervals
            if is_selected(run_dut, run_workload) and run_start < end and run_end > start
        )
        return sum(start <= event["time"] < end and event_filter(event) for event in events), fluence * (
            1 if event_class == "due" else DUTY_CYCLE
        )


def create_paper_campaign(directory, **options):
    """Return a campaign in which boards a and b alternate a baseline and its hardened version, and c runs Swin."""
    campaign = SyntheticCampaign(directory, **options)
    for hour in range(0, 12, 2):
        for dut in ("a", "b"):
            campaign.add_workload(dut, "vit-l", hour * 3600 + 30, (hour + 1) * 3600)
            campaign.add_workload(
                dut, "vit-l-hard", (hour + 1) * 3600 + 30, (hour + 2) * 3600, critical=0.02, hardening="maximals"
            )
    return campaign.add_workload("c", "swin", 600, 11 * 3600, sdc=5e-10, critical=0, model="swinv2", ecc="on")
