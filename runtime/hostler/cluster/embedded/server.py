"""The `Cluster` protocol, in memory.

Every write is synchronous, and replaces an immutable object. No call but `watch` yields.
"""

import builtins
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import count
from typing import Any, overload

import msgspec
from msgspec.structs import replace

from hostler.cluster.embedded import pod_status
from hostler.cluster.embedded.gate import Gate
from hostler.cluster.embedded.patches import patched
from hostler.cluster.embedded.stamps import Stamps
from hostler.cluster.embedded.table import Table
from hostler.cluster.errors import Conflict, KindNotServed, NotFound, Refused
from hostler.cluster.protocol import K, Listing, Notice, WatchEvent
from hostler.errors import InputError
from hostler.manifests.templates import generated_name
from hostler.objects import KINDS, Condition, Document, Object, Pod, from_data

_NOTICE_LIMIT = 1000


class EmbeddedCluster:
    """An API server with no network. It needs no task, and can be built outside an event loop.

    With `instant_pods`, a pod is Running and Ready as soon as it is bound, and gone as soon as it is
    deleted. Without, both wait for a kubelet. A watch can lag by `history_size` changes of its kind.
    `notices` holds the latest events.
    """

    def __init__(
        self, objects: Iterable[Object] = (), *, instant_pods: bool = True, history_size: int = 50_000
    ) -> None:
        self.notices: deque[Notice] = deque(maxlen=_NOTICE_LIMIT)
        self._instant_pods = instant_pods
        self._tables: dict[type[Object], Table[Any]] = defaultdict(lambda: Table(history_size))
        self._stamps = Stamps()
        self._gate = Gate()
        self.add(objects)

    def add(self, objects: Iterable[Object]) -> None:
        """Put objects in, each in place of any that has its name.

        One with no UID is new: it is checked, and gets the API server's defaults. One with a UID is taken
        as it is, but for a missing creation time or phase. On an `InputError`, nothing is added.
        """
        admitted = self._gate.admit(builtins.list(objects))
        self._stamps.observe(admitted)
        for obj in admitted:
            self._put(obj)

    def remove(self, obj: Object) -> None:
        """Take out the object of this kind and name at once. Raises `NotFound`."""
        self._write(self._find(type(obj), obj.key), deleted=True)

    @overload
    def objects(self, kind: None = None) -> builtins.list[Object]: ...
    @overload
    def objects(self, kind: type[K]) -> builtins.list[K]: ...
    def objects(self, kind: type[Object] | None = None) -> builtins.list[Any]:
        """The objects of one kind in the order of their creation, or those of all kinds."""
        kinds = KINDS.values() if kind is None else [kind]
        return [obj for kind in kinds for obj in self._tables[kind].objects.values()]

    async def list(self, kind: type[K]) -> Listing[K]:
        return Listing(self.objects(kind), str(self._stamps.version))

    async def watch(
        self, kind: type[K], since: str, deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]]
    ) -> None:
        await self._tables[kind].watch(int(since), deliver)

    async def get(self, kind: type[K], key: str) -> K:
        return self._find(kind, key)

    async def create(self, obj: Object | Document) -> Object:
        new = obj if isinstance(obj, Object) else _decoded(obj)
        unstamped = replace(new.metadata, uid="", creation_timestamp="", deletion_timestamp="")
        new = replace(new, metadata=unstamped)
        if new.key in self._tables[type(new)].objects:
            raise Conflict(f'{new.plural} "{new.key}" already exists')
        try:
            (new,) = self._gate.admit([new])
        except InputError as error:
            raise Refused(str(error)) from None
        return self._put(new)

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        old = self._find(kind, key)
        new = patched(old, changes, status=status)
        return old if new == old else self._write(new)

    async def delete(
        self, kind: type[Object], key: str, *, uid: str = "", grace_period_s: int | None = None
    ) -> None:
        obj = self._find(kind, key, uid)
        running = isinstance(obj, Pod) and obj.spec.node_name and not obj.finished
        if self._instant_pods or grace_period_s == 0 or not running:
            self._write(obj, deleted=True)
        elif not obj.metadata.deletion_timestamp:
            self._write(replace(obj, metadata=replace(obj.metadata, deletion_timestamp=self._stamps.now)))

    async def bind(self, pod: Pod, node_name: str) -> None:
        key = pod.key
        pod = self._find(Pod, key, pod.metadata.uid)
        if pod.metadata.deletion_timestamp:
            raise Conflict(f"pod {pod.name} is being deleted, cannot be assigned to a host")
        if pod.spec.node_name:
            raise Conflict(f'pod {pod.name} is already assigned to node "{pod.spec.node_name}"')
        if pod.spec.scheduling_gates:
            raise Conflict(f"pod {pod.name} has non-empty .spec.schedulingGates")
        status = pod_status.when_bound(pod.status, self._stamps.now, start=self._instant_pods)
        bound = Pod(self._stamps.changed(pod.metadata), replace(pod.spec, node_name=node_name), status)
        self._tables[Pod].record(key, bound)

    async def set_pod_condition(
        self, pod: Pod, condition: Condition, *, nominated_node_name: str | None = None
    ) -> None:
        pod = self._find(Pod, pod.key, pod.metadata.uid)
        status = pod_status.with_condition(pod.status, condition, self._stamps.now)
        if nominated_node_name is not None:
            status = replace(status, nominated_node_name=nominated_node_name)
        if status != pod.status:
            self._write(replace(pod, status=status))

    def notify(self, notice: Notice) -> None:
        self.notices.append(notice)

    def _find(self, kind: type[K], key: str, uid: str = "") -> K:
        obj: K | None = self._tables[kind].objects.get(key)
        if obj is None:
            raise NotFound(f'{kind.plural} "{key}" not found')
        if uid and uid != obj.metadata.uid:
            raise Conflict(f"the uid of {key} is {obj.metadata.uid}, not {uid}")
        return obj

    def _put(self, obj: Object) -> Object:
        key, table = obj.key, self._tables[type(obj)]
        if not obj.metadata.name:
            names = (generated_name(obj.metadata.generate_name, str(n)) for n in count(self._stamps.version))
            named = (replace(obj, metadata=replace(obj.metadata, name=name)) for name in names)
            return self._put(next(each for each in named if each.key not in table.objects))
        old = table.objects.get(key)
        if old is not None and old.metadata.uid != obj.metadata.uid:
            self._write(old, deleted=True)
        meta = self._stamps.created(obj.metadata, key)
        if type(obj) is Pod:
            status = pod_status.when_created(obj, self._stamps.now, start=self._instant_pods)
            obj = Pod(meta, obj.spec, status)
        else:
            obj = replace(obj, metadata=meta)
            self._gate.observe(obj)
        table.record(key, obj)
        return obj

    def _write(self, obj: K, *, deleted: bool = False) -> K:
        obj = replace(obj, metadata=self._stamps.changed(obj.metadata))
        self._tables[type(obj)].record(obj.key, obj, deleted)
        self._gate.observe(obj, deleted=deleted)
        return obj


def _decoded(document: Document) -> Object:
    kind = KINDS.get(document.get("kind", ""))
    if kind is None:
        raise KindNotServed(f"the embedded cluster has no kind {document.get('kind')!r}")
    try:
        return from_data(kind, document)
    except msgspec.ValidationError as error:
        raise Refused(f"the {kind.__name__} is invalid: {error}") from None
