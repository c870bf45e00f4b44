"""The SQLite file of a durable cluster. docs/embedding.md describes its format.

SQLite's own locks are held only during a transaction, so that another program can make a backup. What keeps
a second service out is an open transaction on an empty database beside the file. Should one get in all the
same, only the first to commit can go on: a commit requires the counters that its process last saw.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from zlib import crc32

import msgspec

from hostler.cluster.embedded.version_file import SUFFIX, VersionFile, noted_version
from hostler.errors import InputError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"Hstl")
_OWNER_ONLY = 0o600
_SMALLEST_DATABASE_BYTES = 512
COUNTERS = "hostler/counters"
"""The kind of the row that every commit has. Its body is the resource version and the count of names."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE objects (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    body TEXT NOT NULL,
    document TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    UNIQUE (kind, key)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# A commit is one statement. Each call into SQLite has to win the GIL back from a busy event loop, which takes
# up to 5 ms, so a statement for each row would write a few hundred rows a second.
_WRITING = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 16777216;
PRAGMA temp_store = MEMORY;
CREATE TEMP VIEW changes (kind, key, body, document, checksum) AS VALUES (0, 0, 0, 0, 0);
CREATE TEMP TRIGGER write INSTEAD OF INSERT ON changes WHEN new.body != '' BEGIN
    INSERT INTO objects VALUES (NULL, new.kind, new.key, new.body, new.document, new.checksum)
    ON CONFLICT (kind, key) DO UPDATE SET body = new.body, document = new.document, checksum = new.checksum;
END;
CREATE TEMP TRIGGER erase INSTEAD OF INSERT ON changes WHEN new.body = '' BEGIN
    DELETE FROM objects WHERE kind = new.kind AND key = new.key;
END;
"""
_COLUMNS = ", ".join(f"json_extract(value, '$[{column}]')" for column in range(5))
_READ_COUNTERS = f"SELECT body FROM objects WHERE kind = '{COUNTERS}' AND key = ''"
_COMMIT = f"INSERT INTO changes SELECT {_COLUMNS} FROM json_each(?) WHERE ({_READ_COUNTERS}) IS ?"

Row = tuple[str, str, str, str, int]
"""Kind, key, body, document and checksum. One with an empty body is a deletion."""


def row_of(kind: str, key: str, body: bytes = b"", document: bytes = b"") -> Row:
    return kind, key, body.decode(), document.decode(), crc32(document, crc32(body))


class WrittenByAnother(sqlite3.Error):
    """Another process has committed to the file, so no commit of this one will succeed."""


class StateFile:
    """Opening and reading raise `InputError`, and leave a file that they refuse as it is."""

    def __init__(self, path: str | Path) -> None:
        self.path, self._real_path = path, os.path.realpath(path)
        self._unwritten: dict[tuple[str, str], Row] = {}
        with ExitStack() as opened, self._refusing():
            self._check_for_loss()
            self._database = opened.enter_context(_connect(self._real_path))
            is_empty = self._check_format(self._database)
            opened.enter_context(_connect(f"{self._real_path}-lock")).execute("BEGIN EXCLUSIVE")
            for suffix in "", "-wal", "-shm":
                with suppress(FileNotFoundError):
                    os.chmod(self._real_path + suffix, _OWNER_ONLY)
            if is_empty:
                self._database.executescript(_SCHEMA)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.executescript(_WRITING)
            self._counters = _counters(self._database)
            self._version_file = opened.enter_context(closing(VersionFile(self._real_path, _OWNER_ONLY)))
            self._opened = opened.pop_all()

    def _check_for_loss(self) -> None:
        """It comes first: a connection that may write would discard what is left of the log."""
        path, stored = self._real_path, 0
        is_empty = _size(path) < _SMALLEST_DATABASE_BYTES
        if is_empty and _size(f"{path}-wal"):
            raise InputError(
                f"the state file {self.path} is empty or missing, but {path}-wal is not; restore it from a "
                f"backup, or to accept the loss and start empty, delete {path} and {path}-*"
            )
        if not (noted := noted_version(path)):
            return
        if not is_empty:
            with closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", timeout=1, uri=True)) as database:
                if not self._check_format(database) and (counters := _counters(database)):
                    stored = _version_in(counters)
        if stored < noted:
            raise InputError(
                f"the state file {self.path} has lost acknowledged writes: it is at version {stored}, and "
                f"{noted} was committed. It or {path}-wal is damaged, missing or an older copy. To accept "
                f"the loss, as after restoring a backup, delete {path}{SUFFIX}"
            )

    def _check_format(self, database: sqlite3.Connection) -> bool:
        """Returns whether the file is empty."""
        if not _pragma(database, "schema_version"):
            return True
        if _pragma(database, "application_id") != _APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database, not a state file")
        if (version := _pragma(database, "user_version")) != FORMAT_VERSION:
            raise InputError(
                f"the state file {self.path} has format {version}, and this Hostler reads format "
                f"{FORMAT_VERSION}; use a newer Hostler"
            )
        return False

    def rows(self) -> Iterator[tuple[str, bytes, bytes]]:
        """Each row's kind, body and document, in the order of their creation."""
        with self._refusing():
            if (verdict := _pragma(self._database, "integrity_check(1)")) != "ok":
                raise self.damaged(" ".join(str(verdict).split()))
            query = "SELECT kind, key, CAST(body AS BLOB), CAST(document AS BLOB), checksum FROM objects"
            for kind, key, body, document, checksum in self._database.execute(f"{query} ORDER BY position"):
                if crc32(document or b"", crc32(body or b"")) != checksum:
                    raise self.damaged(f"the checksum of {kind} {key} is wrong")
                yield kind, body, document

    def commit(self, rows: dict[tuple[str, str], Row]) -> None:
        """All or nothing. After a `sqlite3.Error`, the rows are written with those of the next commit."""
        self._unwritten |= rows
        text, change_count = (
            msgspec.json.encode([*self._unwritten.values()]).decode(),
            self._database.total_changes,
        )
        self._database.execute(_COMMIT, [text, self._counters])
        if self._database.total_changes == change_count:
            raise WrittenByAnother("another process has written to it, so this one must be stopped")
        self._unwritten, self._counters = {}, rows[COUNTERS, ""][2]
        self._version_file.note(_version_in(self._counters))

    def close(self) -> None:
        self._opened.close()

    def damaged(self, detail: str) -> InputError:
        return InputError(f"the state file {self.path} is damaged ({detail}); restore it from a backup")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot open the state file {self.path}: {error.strerror}") from None
        except (sqlite3.Error, UnicodeError, msgspec.MsgspecError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise InputError(f"the state file {self.path} is in use by another process") from None
            if code == sqlite3.SQLITE_NOTADB:
                raise InputError(f"{self.path} is not a state file, or is damaged: {error}") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
                raise self.damaged(str(error)) from None
            raise InputError(f"cannot open the state file {self.path}: {error}") from None


def _pragma(database: sqlite3.Connection, name: str) -> object:
    return database.execute(f"PRAGMA {name}").fetchone()[0]


def _counters(database: sqlite3.Connection) -> str | None:
    row = database.execute(_READ_COUNTERS).fetchone()
    return str(row[0]) if row else None


def _version_in(counters: str) -> int:
    return msgspec.json.decode(counters, type=tuple[int, int])[0]


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _connect(path: str) -> closing[sqlite3.Connection]:
    # Only a new file is opened here: closing any descriptor of a file drops the process's locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, _OWNER_ONLY))
    return closing(sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False))
