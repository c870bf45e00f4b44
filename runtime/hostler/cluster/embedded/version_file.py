"""The last version that was committed to a state file, noted beside it.

SQLite takes a damaged or missing write-ahead log for one that a crash cut short, and opens an earlier state
without a word. The note shows that. It is written after each commit and never synced, so it can only lag.
"""

import os
from contextlib import suppress
from pathlib import Path

SUFFIX = "-version"


def noted_version(state_path: str) -> int:
    """0 if there is no note, or a power cut has left it unreadable."""
    try:
        return int(Path(state_path + SUFFIX).read_bytes())
    except (FileNotFoundError, ValueError):
        return 0


class VersionFile:
    def __init__(self, state_path: str, mode: int) -> None:
        self._descriptor = os.open(state_path + SUFFIX, os.O_CREAT | os.O_WRONLY, mode)

    def note(self, version: int) -> None:
        text = b"%020d" % version
        with suppress(OSError):  # The commit stands all the same.
            if hasattr(os, "pwrite"):  # One call, as each has to win the GIL back. Windows lacks it.
                os.pwrite(self._descriptor, text, 0)
            else:
                os.lseek(self._descriptor, 0, os.SEEK_SET)
                os.write(self._descriptor, text)

    def close(self) -> None:
        os.close(self._descriptor)
