"""An object store's changes, on their way to a state file.

Memory runs ahead of the disk. A commit takes every change so far, so the file always holds a state that the
store once had. Whoever needs a change on disk starts a commit, or shares one that another has started.
"""

import math
import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor

import anyio
import msgspec
import structlog

from hostler.cluster.embedded.clock import virtual_clock
from hostler.cluster.embedded.documents import document_key
from hostler.cluster.embedded.state_file import COUNTERS, Row, StateFile, WrittenByAnother, row_of
from hostler.cluster.embedded.storage import Journal, ObjectStore
from hostler.cluster.errors import Unavailable
from hostler.objects import KINDS, Object, from_json, to_json
from hostler.workloads.ownership import WORKLOADS, address_of

_log = structlog.get_logger()

_DELETED_OWNER = "hostler/deleted-owner"
_MAX_DELETED_OWNERS = 10_000


class _Batch:
    """A commit, and the last change that it has. One that has not begun will have all so far."""

    def __init__(self) -> None:
        self.version, self.ended = math.inf, anyio.Event()


class Persistence:
    """Making one fills the empty store from the file. `problem` says why the last commit failed."""

    def __init__(self, file: StateFile, storage: ObjectStore) -> None:
        self._file, self._storage, self._stamps = file, storage, storage.stamps
        self._restore()
        self._journal = Journal()
        storage.journals.append(self._journal)
        self._writer = ThreadPoolExecutor(1, "hostler-state")
        self._saved_version, self.problem, self.is_closed = self._stamps.version, "", False
        self._batches: list[_Batch] = []
        self.may_recover = True

    def _restore(self) -> None:
        storage, objects = self._storage, list[Object]()
        for kind, body, document in self._file.rows():
            try:
                if kind == COUNTERS:
                    self._stamps.version, self._stamps.name_count = from_json(tuple[int, int], body)
                elif kind == _DELETED_OWNER:
                    storage.deleted_owners.update([from_json(tuple[str, str], body)])
                else:
                    objects.append(obj := from_json(KINDS[kind], body))
                    if document:
                        storage.documents[document_key(type(obj), obj.key)] = document
            except (KeyError, msgspec.MsgspecError) as error:
                raise self._file.damaged(f"a row of the kind {kind!r} cannot be read: {error}") from None
        if objects and not self._stamps.version:
            raise self._file.damaged("its counters are missing")
        storage.restore(objects)

    async def save(self, version: int = 0) -> None:
        """Wait until the changes up to a version, or all so far, are on disk. Raises `Unavailable`."""
        wanted = version or self._stamps.version
        while self._saved_version < wanted:
            batch = next((each for each in self._batches if wanted <= each.version), None)
            await (batch.ended.wait() if batch else self._commit())
            if self._saved_version < wanted and self.problem:
                raise Unavailable(self.problem)

    def save_blocking(self) -> None:
        if self._saved_version < self._stamps.version:
            if not self.is_closed:
                self._conclude(self._start())
            if self.problem:
                raise Unavailable(self.problem)

    async def _commit(self) -> None:
        self._batches.append(batch := _Batch())
        try:
            if self._batches[0] is not batch:
                await self._batches[0].ended.wait()
            await anyio.lowlevel.checkpoint()  # Tasks that are about to write get into this batch.
            if not self.is_closed:
                batch.version, commit = self._stamps.version, self._start()
                if not virtual_clock():  # which would jump ahead meanwhile
                    limiter = anyio.CapacityLimiter(1)  # The host may have used up the default one.
                    await anyio.to_thread.run_sync(commit.exception, abandon_on_cancel=True, limiter=limiter)
                self._conclude(commit)
        finally:
            self._batches.remove(batch)
            batch.ended.set()

    def _start(self) -> Future[int]:
        rows, version = self._take_rows(), self._stamps.version

        def commit() -> int:
            self._file.commit(rows)
            return version

        return self._writer.submit(commit)

    def _conclude(self, commit: Future[int]) -> None:
        try:
            self._saved_version = max(self._saved_version, commit.result())
        except sqlite3.Error as error:
            before, self.problem = self.problem, f"cannot write the state file {self._file.path}: {error}"
            self.may_recover = not isinstance(error, WrittenByAnother)
            if not before:
                _log.error("writes are refused until the state file can be written", error=self.problem)
        else:
            if self.problem and not self.is_closed:
                self.problem = ""
                _log.info("the state file can be written again")

    def _take_rows(self) -> dict[tuple[str, str], Row]:
        latest: dict[tuple[type[Object], str], Object | None] = {}
        rows: list[Row] = []
        for old, new in self._journal.unread:
            obj = new or old
            latest[type(obj), obj.key] = new  # type: ignore[index, union-attr]
            if new is None and isinstance(old, WORKLOADS):
                rows += self._note_deleted_owner(address_of(old), old.metadata.uid)
        self._journal.unread.clear()
        for (kind, key), new in latest.items():
            document = self._storage.documents.get(document_key(kind, key), b"")
            rows.append(row_of(kind.__name__, key, to_json(new) if new else b"", document))
        rows.append(row_of(COUNTERS, "", to_json((self._stamps.version, self._stamps.name_count))))
        return {row[:2]: row for row in rows}

    def _note_deleted_owner(self, address: str, uid: str) -> list[Row]:
        """What it owned is deleted a moment later. After a crash in between, only this tells those objects
        from a dump's, whose owners may be left out."""
        owners, rows = (
            self._storage.deleted_owners,
            [row_of(_DELETED_OWNER, address, to_json((address, uid)))],
        )
        owners.pop(address, None)
        owners[address] = uid
        if len(owners) > _MAX_DELETED_OWNERS:
            del owners[oldest := next(iter(owners))]
            rows.append(row_of(_DELETED_OWNER, oldest))
        return rows

    def close(self) -> None:
        """Raises `Unavailable` if changes are left unsaved. None of those has been acknowledged."""
        try:
            if not self.is_closed:
                self.save_blocking()
        finally:
            self.problem, self.is_closed = f"the state file {self._file.path} is closed", True
            self._writer.shutdown()
            self._file.close()
