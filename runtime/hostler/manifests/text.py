"""Paths to UTF-8 text, whichever way an editor or a shell saved it."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from hostler.errors import InputError
from hostler.manifests import limits
from hostler.manifests.problems import printable

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
CHUNK_BYTES = 1 << 20
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")


def source_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else printable(str(path))


def read_text(path: str | Path) -> str:
    """A file's text (``-`` is standard input) from UTF-8, UTF-16 or UTF-32, with no byte order mark.

    Line ends are left as they are. Raises InputError.
    """
    return decode_utf8(read_utf8(path), source_name(path))


def read_utf8(path: str | Path) -> bytes:
    """As `read_text`, but in bytes that a parser has yet to check."""
    return as_utf8(b"".join(read_chunks(path)), source_name(path))


def read_chunks(path: str | Path) -> Iterator[bytes]:
    source, size_bytes = source_name(path), 0
    try:
        if str(path) != "-":
            _check_size(os.path.getsize(path), source)
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                size_bytes += len(chunk)
                _check_size(size_bytes, source)
                yield chunk
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from None


def as_utf8(data: bytes, source: str) -> bytes:
    _check_size(len(data), source)
    if data.startswith(_PACKED):
        raise InputError(f"{source}: this is a compressed file; unpack it first")
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if encoding is None and data[:4].count(0) == 2:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding).encode() if encoding else data.removeprefix(codecs.BOM_UTF8)
    except UnicodeError:
        raise InputError(f"{source}: it starts as {encoding} text but is not; save it as UTF-8") from None


def decode_utf8(data: bytes, source: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def files_under(folder: Path) -> list[Path]:
    """The YAML and JSON files at any depth, sorted. Hidden ones and links to folders are passed over."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{source_name(error.filename)}: {error.strerror}")

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        visible = (name for name in names if not name.startswith("."))
        found += [Path(parent, name) for name in visible if is_read(name)]
    if not found:
        raise InputError(f"{source_name(folder)}: the folder holds no .yaml, .yml or .json file")
    return sorted(found)


def is_read(name: str) -> bool:
    """Whether a folder's file of this name is read."""
    return name.lower().endswith(_SUFFIXES) or name == "Kustomization"


def _check_size(size_bytes: int, source: str) -> None:
    if size_bytes > limits.MAX_FILE_BYTES:
        raise InputError(f"{source}: larger than the limit of {limits.MAX_FILE_BYTES:,} bytes; split it")
