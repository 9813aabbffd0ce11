"""Reports a benchmark's iterations and errors to beamrig. Without an agent, reports are printed on standard output.

with beamrig.Run(model="resnet50", batch=4) as run:
    while True:
        with run.iteration():
            output = work()
        if output != golden:
            run.sdc("what differs", critical=False)
"""

from __future__ import annotations

import ctypes
import traceback
from pathlib import Path
from types import TracebackType

__all__ = ["Iteration", "Run"]

# libbeamrig is not thread-safe. PyDLL holds the GIL during a call, which serializes calls from several threads.
_library = ctypes.PyDLL(str(next(Path(__file__).parent.glob("libbeamrig*.so"), "libbeamrig.so.0")))
_RIG, _TEXT, _SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
_library.beamrig_open.argtypes = [_TEXT]
_library.beamrig_open.restype = _RIG
_library.beamrig_sdc.argtypes = [_RIG, ctypes.c_int, _SIZE, _TEXT, _TEXT, _SIZE]
for _function in (_library.beamrig_begin_iteration, _library.beamrig_end_iteration, _library.beamrig_close):
    _function.argtypes = [_RIG]
for _function in (_library.beamrig_step, _library.beamrig_fatal, _library.beamrig_note):
    _function.argtypes = [_RIG, _TEXT]

# The values of enum beamrig_severity.
_SEVERITY_UNKNOWN, _SEVERITY_TOLERABLE, _SEVERITY_CRITICAL = range(3)


def _get_severity(critical: bool | None) -> int:
    if critical is None:
        return _SEVERITY_UNKNOWN
    return _SEVERITY_CRITICAL if critical else _SEVERITY_TOLERABLE


def _encode_text(text: str) -> bytes:
    """Returns `text` as a C string, which cannot contain a zero byte."""
    return text.replace("\0", " ").encode(errors="replace")


def _check_status(status: int) -> None:
    if status:
        raise OSError("beamrig lost the report: the run is closed, or the agent has 256 MiB of reports still to read")


class Run:
    """One run of a benchmark. The keyword arguments are its setup; runs whose setups differ are never pooled.

    As a context manager it closes itself, and reports an exception or a non-zero SystemExit as a fatal error, which
    counts as a detected unrecoverable error (DUE).
    """

    def __init__(self, **setup: object) -> None:
        # White space separates the fields of a setup, so any within a field becomes an underscore.
        fields = ("_".join(f"{key}={value}".split()) for key, value in setup.items())
        self._rig: int | None = _library.beamrig_open(_encode_text(" ".join(fields)))

    def begin_iteration(self) -> None:
        """Starts the work whose output is checked. The SDC count is divided by the fluence during iterations."""
        _library.beamrig_begin_iteration(self._rig)

    def end_iteration(self) -> None:
        """Ends the iteration. On a GPU, synchronize with the device before this call."""
        _library.beamrig_end_iteration(self._rig)

    def iteration(self) -> Iteration:
        """Returns a context manager that begins an iteration, and ends it unless an exception is raised."""
        return Iteration(self)

    def step(self, operation: str = "") -> None:
        """Reports progress within a long iteration, so that a hang is detected sooner."""
        _library.beamrig_step(self._rig, _encode_text(operation))

    def sdc(
        self,
        details: str = "",
        *,
        critical: bool | None = None,
        wrong_values: int = 0,
        payload: bytes | bytearray | memoryview = b"",
    ) -> None:
        """Reports a silent data corruption (SDC) in the current iteration, or in the last one if none is in progress.

        `critical` is None if the SDC is not classified, and `wrong_values` is 0 if their number is unknown. The first
        8 MiB of `payload` are stored. Raises OSError if the report is lost.
        """
        data = bytes(memoryview(payload))
        severity = _get_severity(critical)
        wrong_count = max(int(wrong_values), 0)
        _check_status(_library.beamrig_sdc(self._rig, severity, wrong_count, _encode_text(details), data, len(data)))

    def fatal(self, message: str) -> None:
        """Reports a device failure, which is a DUE. The program should then exit."""
        _check_status(_library.beamrig_fatal(self._rig, _encode_text(message)))

    def note(self, text: str) -> None:
        """Adds `text` to the campaign's journal."""
        _check_status(_library.beamrig_note(self._rig, _encode_text(text)))

    def close(self) -> None:
        """Reports a normal end, so that a later crash is not counted as a DUE."""
        rig, self._rig = self._rig, None
        _library.beamrig_close(rig)

    def __enter__(self) -> Run:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, Exception) or (isinstance(error, SystemExit) and error.code):
            message = "".join(traceback.format_exception_only(kind, error)).strip()
            _library.beamrig_fatal(self._rig, _encode_text(message))
        self.close()


class Iteration:
    """The context manager that Run.iteration returns."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __enter__(self) -> None:
        self._run.begin_iteration()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is None:
            self._run.end_iteration()
