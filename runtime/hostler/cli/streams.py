"""The standard streams. Whether a log or a note can be written never changes what a command does."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


class _Lossy(io.RawIOBase):
    """Drops what cannot be written: to a full disk, say, or to a pipe with no reader."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw

    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            return self._raw.write(data) or len(data)
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        return bool(self._raw.isatty())


def guard_streams() -> None:
    """A stream that is closed becomes the null device, or the next file to be opened would get its number.
    One that the calling program has replaced is left alone."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - it lasts as long as the process
    if (out := sys.__stdout__) and sys.stdout is out:
        out.reconfigure(errors="backslashreplace")
    if (err := sys.__stderr__) and sys.stderr is err:
        lossy = io.BufferedWriter(_Lossy(getattr(err.buffer, "raw", err.buffer)))
        sys.stderr = io.TextIOWrapper(lossy, err.encoding, err.errors, line_buffering=True)


def drop_unwritable_output() -> None:
    """Or Python would try again at exit, and then replace the exit status with 120."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
