"""An embedded cluster that shows nothing, and acknowledges nothing, before it is on disk."""

import builtins
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from hostler.cluster.embedded.persistence import Persistence
from hostler.cluster.embedded.server import EVICTED, EmbeddedCluster
from hostler.cluster.embedded.state_file import StateFile
from hostler.cluster.errors import ClusterError, OutcomeUnknown, Refused, Unavailable
from hostler.cluster.protocol import K, Listing, WatchEvent
from hostler.errors import InputError
from hostler.objects import KINDS, Condition, Document, Object, Pod, from_json, to_json

T = TypeVar("T")


class DurableCluster(EmbeddedCluster):
    """An `EmbeddedCluster` that is kept in a SQLite file, which is made if absent. Use it in a ``with``
    block.

    `objects` go only into a new file, and `is_new` says whether they did. A file that is in use, damaged or
    of a newer format raises `InputError`. While the file cannot be written, calls raise `Unavailable`.

    The async methods share commits, which run in a thread. The others block until their commit ends.
    """

    def __init__(
        self,
        path: str | Path,
        objects: Iterable[Object] = (),
        *,
        instant_pods: bool = True,
        history_size: int = 50_000,
    ) -> None:
        self._memory = memory = EmbeddedCluster(instant_pods=instant_pods, history_size=history_size)
        self.storage, self.clock, self.notices = memory.storage, memory.clock, memory.notices
        with ExitStack() as on_error:
            on_error.callback((file := StateFile(path)).close)
            self._persistence = Persistence(file, self.storage)
            self.is_new = not self.storage.stamps.version
            if self.is_new:
                self.add(objects)
            on_error.pop_all()

    @property
    def in_memory(self) -> EmbeddedCluster:
        return self._memory

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give the file up, once the scheduler has stopped."""
        self.storage.thread.check()
        self._persistence.close()

    @property
    def problem(self) -> str:
        """Why the file cannot be written, or "" if the last commit succeeded."""
        return self._persistence.problem

    def add(self, objects: Iterable[Object]) -> None:
        checked = [_storable(obj, InputError) for obj in objects]
        self._write_blocking(lambda: self._memory.add(checked))

    def remove(self, obj: Object) -> None:
        self._write_blocking(lambda: self._memory.remove(obj))

    def update(self, old: K, new: K) -> K:
        return self._write_blocking(lambda: self._memory.update(old, _storable(new)))

    def objects(self, kind: type[Object] | None = None) -> builtins.list[Any]:
        self.storage.thread.check()
        self._persistence.save_blocking()
        return self._memory.objects(kind)

    async def list(self, kind: type[K]) -> Listing[K]:
        return await self._answer(lambda: self._memory.list(kind))

    async def watch(
        self, kind: type[K], since: str, deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]]
    ) -> None:
        async def deliver_saved(events: Sequence[WatchEvent[K]]) -> None:
            await self._persistence.save(int(events[-1].object.metadata.resource_version))
            await deliver(events)

        await self._memory.watch(kind, since, deliver_saved)

    async def get(self, kind: type[K], key: str) -> K:
        return await self._answer(lambda: self._memory.get(kind, key))

    async def get_document(self, kind: type[Object], key: str) -> Document:
        return await self._answer(lambda: self._memory.get_document(kind, key))

    async def create(self, obj: Object | Document) -> Object:
        return await self.write(lambda: self._memory.create(_storable(obj)))

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        return await self.write(lambda: self._memory.patch(kind, key, _storable(changes), status=status))

    async def delete(
        self, kind: type[Object], key: str, *, uid: str = "", grace_period_s: int | None = None
    ) -> None:
        await self.write(lambda: self._memory.delete(kind, key, uid=uid, grace_period_s=grace_period_s))

    async def evict(self, pod: Pod) -> None:
        await self.write(lambda: self._memory.evict(pod))

    async def disrupt(self, pod: Pod, cause: Condition = EVICTED) -> None:
        await self.write(lambda: self._memory.disrupt(pod, _storable(cause)))

    async def bind(self, pod: Pod, node_name: str) -> None:
        await self.write(lambda: self._memory.bind(pod, _storable(node_name)))

    async def set_pod_condition(
        self, pod: Pod, condition: Condition, *, nominated_node_name: str | None = None
    ) -> None:
        condition, nominated = _storable(condition), _storable(nominated_node_name)
        await self.write(
            lambda: self._memory.set_pod_condition(pod, condition, nominated_node_name=nominated)
        )

    async def write(self, change: Callable[[], Awaitable[T]]) -> T:
        if self.problem:
            self.storage.thread.check()
            await self._persistence.save()
        self._check_open()
        return await self._answer(change, is_write=True)

    async def _answer(self, call: Callable[[], Awaitable[T]], *, is_write: bool = False) -> T:
        """A refusal waits too: "it exists already" must still be true after a crash."""
        try:
            result = await call()
        except ClusterError:
            await self._persistence.save()
            raise
        try:
            await self._persistence.save()
        except Unavailable as error:
            raise (self._unsaved(error) if is_write else error) from None
        return result

    def _write_blocking(self, change: Callable[[], T]) -> T:
        self.storage.thread.check()
        self._check_open()
        self._persistence.save_blocking()
        result = change()
        try:
            self._persistence.save_blocking()
        except Unavailable as error:
            raise self._unsaved(error) from None
        return result

    def _unsaved(self, error: Unavailable) -> Unavailable:
        """For a write that is in memory, and whose commit has failed."""
        if not self._persistence.may_recover:
            return error
        return OutcomeUnknown(f"{error}; the write may still be kept, by a later commit")

    def _check_open(self) -> None:
        if self._persistence.is_closed:
            raise Unavailable(self.problem)


def _storable(value: T, refusal: type[Exception] = Refused) -> T:
    """Python lets an object hold anything, and one that could not be read back would spoil the file."""
    try:
        from_json(type(value), to_json(value))
        if isinstance(value, Object) and KINDS.get(type(value).__name__) is not type(value):
            raise TypeError("it is not one of the kinds in hostler.objects")
    except (msgspec.MsgspecError, NotImplementedError, TypeError, ValueError) as error:
        what = f"{type(value).__name__} {value.key}" if isinstance(value, Object) else "the request"
        raise refusal(f"{what} cannot be stored: {error}") from None
    return value
