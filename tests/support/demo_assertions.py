"""Checks on the JSON output of `beamrig demo` that apply to every model and device."""

import contextlib
import sqlite3


def assert_faults_recorded_once(result):
    """Assert that each row recorded as many events as were injected, and return the event counts by class."""
    assert result["rows"], "the demo reported no rows"
    totals = {"sdc": 0, "critical_sdc": 0, "due": 0}
    for row in result["rows"]:
        assert row["recorded"] == row["injected"], row
        totals[row["class"]] += row["events"]
    return totals


def get_first_event_delays_s(result):
    """Return the seconds from the daemon's start to the first counted event, indexed by event class."""
    with contextlib.closing(sqlite3.connect(result["database"])) as db:
        query = (
            "SELECT class, (min(time_us) - created_us) / 1e6 FROM event_log, campaign WHERE left_out IS NULL GROUP BY 1"
        )
        return dict(db.execute(query))
