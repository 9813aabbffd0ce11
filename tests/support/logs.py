"""Generators of libLogHelper logs, and a database to import them into. Times are seconds after START."""

import datetime

from tests.support.campaign import ATTENUATION, FACILITY_FACTOR, format_constant_beam_log
from tests.support.programs import SANITIZED

START = 1701907200  # 2023-12-07 00:00 UTC


def to_datetime(seconds):
    return datetime.datetime.fromtimestamp(START + seconds, datetime.UTC)


def format_log_name(seconds, benchmark="w", board="a"):
    return f"{to_datetime(seconds):%Y_%m_%d_%H_%M_%S}_{benchmark}_ECC_OFF_{board}.log"


def generate_run_lines(iterations, sdcs=None, header="size:4", start_s=0, iteration_s=1.0, duty=0.8):
    """Return (seconds since the run's start, line) for each line that a benchmark writes.

    `sdcs` maps an iteration number to the texts of its #ERR lines.
    """
    lines = [(0, f"#HEADER {header}"), (0, f"#BEGIN {to_datetime(start_s):Y:%Y M:%m D:%d Time:%T}")]
    for iteration in range(1, iterations + 1):
        times = f"KerTime:{duty * iteration_s:.7f} AccTime:{iteration * duty * iteration_s:.7f}"
        lines.append((iteration * iteration_s, f"#IT {iteration - 1} {times}"))
        errors = (sdcs or {}).get(iteration)
        lines += [(iteration * iteration_s, f"#ERR {error}") for error in errors or []]
        if errors:
            lines.append((iteration * iteration_s, f"#SDC Ite:{iteration} {times} KerErr:{len(errors)} AccErr:1"))
    return lines


def format_board_log(lines):
    """Return the log that libLogHelper writes on the board, which has no timestamps."""
    return "".join(f"{line}\n" for _, line in lines)


def format_server_log(start, lines, end_marker="#SERVER_END", end_delay_s=0, has_timestamps=True):
    """Return the log that the radiation-setup server writes for a run that starts at `start`.

    Unless it is None, `end_marker` follows the last line after `end_delay_s` seconds.
    """

    def format_timestamp(elapsed_s):
        return f"{to_datetime(start + elapsed_s):%F %T.%f}"[:-3] + " " if has_timestamps else ""

    header = f"#SERVER_HEADER x\n#SERVER_BEGIN {to_datetime(start):Y:%Y M:%-m D:%-d TIME:%-H:%-M:%-S}-0\n"
    footer = f"{end_marker} TIME:{to_datetime(start + lines[-1][0] + end_delay_s):%F-%H-%M-%S}\n" if end_marker else ""
    return header + "".join(f"{format_timestamp(elapsed_s)}{line}\n" for elapsed_s, line in lines) + footer


class LogArchive:
    """A log directory, and a database with boards "a" to "d" under a constant beam that begins at START."""

    def __init__(self, directory, programs=SANITIZED, seconds=3600):
        self.directory, self.logs_directory, self.db, self.programs = (
            directory,
            directory / "logs",
            directory / "campaign.db",
            programs,
        )
        self.logs_directory.mkdir(parents=True)
        (directory / "counts.txt").write_text(format_constant_beam_log(START, seconds))
        (directory / "positions.csv").write_text(
            "board,facility_factor,attenuation\n"
            + "".join(f"{board},{FACILITY_FACTOR},{ATTENUATION}\n" for board in "abcd")
        )
        self.run_command("import", "counts", "--timezone", "UTC", directory / "counts.txt")
        self.run_command("import", "positions", directory / "positions.csv")

    def write_log(self, name, text):
        (self.logs_directory / name).parent.mkdir(exist_ok=True)
        (self.logs_directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def run_command(self, command, *options):
        return self.programs.run_json("beamrig", command, "--db", self.db, *options)

    def import_logs(self, *options, subdirectory=""):
        return self.run_command("import", "logs", "--timezone", "UTC", *options, self.logs_directory / subdirectory)

    def get_rates(self, *options):
        """Return the rows of `beamrig fit`, indexed by event class."""
        return {row["class"]: row for row in self.run_command("fit", *options)["rows"]}

    def get_events(self):
        return self.run_command("events")["events"]
