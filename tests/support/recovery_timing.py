"""Measures the beam time that is lost to a fault, for any bundle and device."""

import os
import signal
import statistics
import time

from tests.support.campaign import Campaign
from tests.support.programs import get_boottime_ns


def measure_downtime_s(campaign, signal_number):
    """Send `signal_number` to the workload, and return the seconds until the next run's first iteration starts."""
    pid = campaign.wait_for_running_pid()
    time.sleep(0.5)
    signal_time_s = time.time()
    os.kill(pid, signal_number)
    campaign.wait_for_running_pid(previous_pid=pid)
    ((first_iteration_s,),) = campaign.execute_sql(
        "SELECT min(from_us) / 1e6 FROM progress WHERE run_id = (SELECT max(id) FROM runs)"
    )
    return first_iteration_s - signal_time_s


def measure_sdc_pause_s(programs, directory, bundle, repetitions):
    """Return the median seconds from an SDC report to its repair report, after which the next iteration starts."""
    launch_ns = get_boottime_ns()
    startup_ns = programs.run_bundle(bundle, "--iterations", 1)[0]["time_ns"] - launch_ns
    first_fault_ns = get_boottime_ns() + startup_ns + 10**9
    (directory / "faults").write_text(
        "".join(f"{first_fault_ns + i * 10**9} weight 0.3 30\n" for i in range(repetitions))
    )
    reports = programs.run_bundle(bundle, "--duration", 2 + repetitions, "--strikes", directory / "faults")
    pairs = zip(reports, reports[1:], strict=False)
    return statistics.median(
        (next_report["time_ns"] - report["time_ns"]) / 1e9
        for report, next_report in pairs
        if (report["type"], next_report["type"]) == ("sdc", "repair")
    )


def measure_recovery_times(programs, directory, bundle, repetitions=5):
    """Return the median seconds lost to a crash, a hang and an SDC, indexed by label."""
    with Campaign(directory / "recovery", programs) as campaign:
        campaign.write_config(bundle, workload={"threads": None})
        campaign.start_daemon()
        campaign.start_agent()
        medians = {
            f"{label} to the next iteration": statistics.median(
                measure_downtime_s(campaign, signal_number) for _ in range(repetitions)
            )
            for label, signal_number in (("crash", signal.SIGKILL), ("hang", signal.SIGSTOP))
        }
    return medians | {"pause after an SDC": measure_sdc_pause_s(programs, directory, bundle, repetitions)}
