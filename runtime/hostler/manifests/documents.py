"""Text to documents. YAML is turned into JSON here, so that everything after it has one path."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from hostler.errors import InputError
from hostler.manifests.kubectl_yaml import parse_yaml
from hostler.manifests.text import decode_utf8, read_utf8, source_name
from hostler.objects import Document

_STARTS_AS_JSON = re.compile(rb"\s*[{\[]")
_MAX_FLOW_YAML_BYTES = 1 << 20
_LOGS_START, _LOGS_END = b"==== START logs for ", b"==== END logs for "
_split_json = msgspec.json.Decoder(msgspec.Raw).decode_lines


def read_documents(path: str | Path) -> list[Document]:
    """The mappings in a YAML or JSON file, read as kubectl reads them. Raises InputError.

    Empty documents are left out. A key that is given twice is an error in YAML.
    """
    return parse_documents(read_utf8(path), source_name(path))


def parse_documents(data: bytes, source: str) -> list[Document]:
    """As `read_documents`, for UTF-8 text that is already at hand."""

    def refuse(warning: str) -> None:
        raise InputError(warning.partition(";")[0])

    documents = []
    with refusing_unreadable(source, data):
        for place, text in split_documents(data, source, refuse):
            try:
                documents.append(msgspec.json.decode(text, type=Document))
            except msgspec.ValidationError as error:
                raise InputError(f"{place}: not a mapping of keys to values: {error}") from None
    return documents


def split_documents(data: bytes, source: str, warn: Callable[[str], None]) -> list[tuple[str, msgspec.Raw]]:
    """Each document as well-formed JSON, after its place for messages."""
    if not _STARTS_AS_JSON.match(data):
        return _from_yaml(_without_logs(data), source, warn)
    try:
        return [(source, text) for text in _split_json(data)]
    except msgspec.DecodeError as error:
        if (trimmed := _without_logs(data)) != data:
            return split_documents(trimmed, source, warn)
        offset = re.search(r" \(byte ([0-9]+)\)", str(error))
        line = data.count(b"\n", 0, int(offset[1]) if offset else len(data)) + 1
        problem = str(error)[: offset.start()].rpartition(": ")[2] if offset else "it is cut short"
        malformed = InputError(f"{source}:{line}: not valid JSON: {problem}")
    # YAML can start with a brace too. But it would read a comment in JSON as part of the next key.
    if len(data) > _MAX_FLOW_YAML_BYTES or re.search(rb"(^|\s)(//|/\*)", data):
        raise malformed
    try:
        return _from_yaml(data, source, warn)
    except InputError:
        if data.lstrip().startswith(b"{{"):
            raise
        raise malformed from None


@contextmanager
def refusing_unreadable(source: str, data: bytes = b"") -> Iterator[None]:
    """Word the faults that msgspec passes over in raw JSON, and finds only when it decodes the value."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{source}: nested deeper than the limit of some hundreds of levels") from None
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        decode_utf8(data, source)  # to name the line
        raise InputError(f"{source}: not valid JSON: {error}") from None


def _from_yaml(data: bytes, source: str, warn: Callable[[str], None]) -> list[tuple[str, msgspec.Raw]]:
    # Files joined with cat keep their byte order marks.
    text = decode_utf8(data, source).replace("\n\ufeff", "\n")
    return [(at, msgspec.Raw(msgspec.json.encode(value))) for at, value in parse_yaml(text, source, warn)]


def _without_logs(data: bytes) -> bytes:
    """Blank the container logs that ``kubectl cluster-info dump`` prints between its lists."""
    kept, position = [], 0
    while (start := data.find(b"\n" + _LOGS_START, position)) >= 0:
        end = data.find(_LOGS_END, start)
        end = data.find(b"\n", end) if end >= 0 else -1
        end = len(data) if end < 0 else end
        kept += [data[position:start], b"\n" * data.count(b"\n", start, end)]
        position = end
    return b"".join([*kept, data[position:]]) if kept else data
