"""Before the work, which may be long: can each output be written, and would that destroy anything?"""

import os
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations

from hostler.cli.named_files import NamedFile
from hostler.errors import InputError
from hostler.manifests.saving import check_writable, is_saved_file
from hostler.manifests.text import source_name

_REPORT = re.compile(rb'<!doctype html>.*<script id="data"[^>]*>H4sI', re.DOTALL)
"""The page, and then its data: gzip in base64."""
_REPORT_HEAD_BYTES = 1 << 20


def check_outputs(outputs: Sequence[NamedFile], inputs: Iterable[NamedFile]) -> None:
    """Raises `InputError`. The only input that may be replaced is a state that --save carries on."""
    for one, other in combinations(outputs, 2):
        if _identity(one.path) == _identity(other.path) is not None:
            raise InputError(f"{one.flag} and {other.flag} name the same file, {source_name(one.path)}")
    read = [(each, _standard_input() if each.path == "-" else _identity(each.path)) for each in inputs]
    for flag, path in outputs:
        given, identity = f"{flag} {source_name(path)}", _identity(path)
        for each in (each for each, other in read if identity and other == identity):
            if not ((flag, each.flag) == ("--save", "-f") and is_saved_file(path)):
                origin = f"{each.flag} ({source_name(each.path)})"
                raise InputError(f"{given} would write over an input, that of {origin}; name another file")
        if path.endswith(".py") and os.path.isfile(path):
            raise InputError(f"{given} would write over Python source, such as a plugin; name another file")
        try:
            check_writable(path)
        except InputError as error:
            raise InputError(f"{flag} {error}") from None
        if os.path.isfile(path) and os.path.getsize(path) and _is_report(path) != (flag == "--report"):
            what = "a file that is not a Hostler report" if flag == "--report" else "a report"
            raise InputError(f"{given} would write over {what}; name another file, or delete that one")


def _identity(path: str) -> object:
    """The same for every name of one file, even if it is yet to be made. None for a pipe or a device."""
    try:
        return _inode(os.stat(path))
    except OSError:
        return os.path.realpath(path)


def _standard_input() -> object:
    with suppress(OSError, ValueError):
        return _inode(os.fstat(sys.stdin.fileno()))
    return None


def _inode(status: os.stat_result) -> tuple[int, int] | None:
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_report(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return _REPORT.match(file.read(_REPORT_HEAD_BYTES)) is not None
    return False
