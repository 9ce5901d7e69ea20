"""The command as a process: its signals and its standard streams."""

import io
import os
import signal
import sys
from types import FrameType

from .. import _storage
from ._output import say

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class _Listener(_storage.Listener):
    def waiting(self, path: str) -> None:
        say(f"Waiting for another change to {path} to finish")

    def committing(self) -> None:
        # A command makes one change, as its last step. Stopping now would report a failure of what has been done.
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind as Ctrl-C does, so that no hidden file and no worker is left."""
    raise SystemExit(128 + number)


def prepare() -> None:
    """Make the streams safe to write to, and every request to stop a tidy one."""
    # A stream that was closed is None. Its descriptor must not go to the next file that is opened.
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in _STOPS:
        # One that is ignored, as under nohup, stays so.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _stop)
    _storage.listener = _Listener()
