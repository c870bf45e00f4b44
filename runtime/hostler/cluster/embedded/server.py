"""The `Cluster` protocol, in memory.

Every write is synchronous, and replaces an immutable object. No call but `watch` yields.
"""

import builtins
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, TypeVar, overload

import msgspec
from msgspec.structs import replace

from hostler.cluster.embedded import pod_status
from hostler.cluster.embedded.clock import Clock
from hostler.cluster.embedded.documents import SPEC_PATHS, document_key, restore_spec, spec_in
from hostler.cluster.embedded.patches import patched
from hostler.cluster.embedded.storage import ObjectStore
from hostler.cluster.errors import Conflict, EvictionRefused, KindNotServed, NotFound, Refused
from hostler.cluster.protocol import K, Listing, Notice, WatchEvent
from hostler.errors import InputError
from hostler.manifests.versions import is_rewritten, kind_in, upgrade
from hostler.objects import (
    KINDS,
    ZONE_LABEL,
    Condition,
    Document,
    Node,
    Object,
    Pod,
    PodDisruptionBudget,
    ResourceQuota,
    from_data,
    to_document,
    to_json,
)
from hostler.workloads.budgets import eviction_refusal, needs_disruption
from hostler.workloads.ownership import owner_address

T = TypeVar("T")

_NOTICE_LIMIT = 1000
_TOPOLOGY = ZONE_LABEL, "topology.kubernetes.io/region"
EVICTED = Condition("DisruptionTarget", "True", "EvictionByEvictionAPI", "Eviction API: evicting")


class EmbeddedCluster:
    """An API server with no network. It needs no task, and can be built outside an event loop.

    With `instant_pods`, a pod is Running and Ready as soon as it is bound, and gone as soon as it is deleted,
    unless its node is unreachable. Without, both wait for a kubelet. A watch can lag by `history_size`
    changes of its kind. `notices` holds the latest events.

    Its timestamps show the real time. `offline`, the clock stands still, so that a run can be repeated.
    While a scheduler or a watch uses it, a write from another thread raises RuntimeError.
    """

    def __init__(
        self,
        objects: Iterable[Object] = (),
        *,
        instant_pods: bool = True,
        history_size: int = 50_000,
        offline: bool = False,
    ) -> None:
        self.notices: deque[Notice] = deque(maxlen=_NOTICE_LIMIT)
        self.storage = ObjectStore(history_size, Clock(is_real=not offline), instant_pods=instant_pods)
        self._tables, self._stamps = self.storage.tables, self.storage.stamps
        self._admission, self.clock = self.storage.admission, self._stamps.clock
        self.add(objects)

    @property
    def in_memory(self) -> "EmbeddedCluster":
        """The same cluster, for writers that need not wait for a disk."""
        return self

    async def write(self, change: Callable[[], Awaitable[T]]) -> T:
        """Make changes to `in_memory`, and return once they may be acknowledged."""
        return await change()

    def add(self, objects: Iterable[Object]) -> None:
        """Put objects in, each in place of any that has its name.

        One with no UID is new: it is checked, and gets the API server's defaults. One with a UID is taken
        as it is, but for a missing creation time or phase. On an `InputError`, nothing is added.
        """
        self.storage.thread.check()
        admitted = self._admission.admit_all(
            builtins.list(objects), lambda obj: self._tables[type(obj)].objects.get(obj.key)
        )
        self._stamps.observe(admitted)
        now = self.clock.now
        with self.storage.batch():
            for obj in admitted:
                self._put(obj, now)

    def remove(self, obj: Object) -> None:
        """Take out the object of this kind and name at once. Raises `NotFound`."""
        self._erase(self._find(type(obj), obj.key))

    def update(self, old: K, new: K) -> K:
        """Write an object whole, status and all. Raises `Conflict` if it has changed since `old`."""
        stored = self._find(type(old), old.key, old.metadata.uid)
        if stored.metadata.resource_version != old.metadata.resource_version:
            raise Conflict(f"{old.key} has changed")
        return self._write(stored, new)

    @overload
    def objects(self, kind: None = None) -> builtins.list[Object]: ...
    @overload
    def objects(self, kind: type[K]) -> builtins.list[K]: ...
    def objects(self, kind: type[Object] | None = None) -> builtins.list[Any]:
        """The objects of one kind in the order of their creation, or those of all kinds."""
        kinds = KINDS.values() if kind is None else [kind]
        return [obj for kind in kinds for obj in self._shown(kind)]

    def _shown(self, kind: type[Object]) -> Iterable[Object]:
        stored = [*self._tables[kind].objects.values()]  # in one step, as another thread may be asking
        return map(self._admission.quotas.current, stored) if kind is ResourceQuota else stored

    async def list(self, kind: type[K]) -> Listing[K]:
        return Listing(self.objects(kind), str(self._stamps.version))

    async def watch(
        self, kind: type[K], since: str, deliver: Callable[[Sequence[WatchEvent[K]]], Awaitable[None]]
    ) -> None:
        with self.storage.thread.claimed():
            await self._tables[kind].watch(int(since), deliver)

    async def get(self, kind: type[K], key: str) -> K:
        obj: Any = self._find(kind, key)
        return self._admission.quotas.current(obj) if kind is ResourceQuota else obj  # type: ignore[return-value]

    async def get_document(self, kind: type[Object], key: str) -> Document:
        """The object as JSON data. A pod that was created from a document has all of its ``spec``."""
        document = to_document(await self.get(kind, key))
        if written := self.storage.documents.get(document_key(kind, key)):
            restore_spec(document, kind, written)
        return document

    async def create(self, obj: Object | Document) -> Object:
        self.storage.thread.check()
        new = obj if isinstance(obj, Object) else _decoded(obj)
        unstamped = replace(new.metadata, uid="", creation_timestamp="", deletion_timestamp="")
        new = replace(new, metadata=unstamped)
        if not new.name and new.metadata.generate_name:
            new = self._named(new)
        if new.key in self._tables[type(new)].objects:
            raise Conflict(f'{new.plural} "{new.key}" already exists')
        try:
            new = self._admission.admit(new)
            self._admission.quotas.check(new)
        except InputError as error:
            raise Refused(str(error)) from None
        new = self._put(new, self.clock.now)
        self.keep_document(new, None if isinstance(obj, Object) else obj)
        return new

    def keep_document(self, obj: Object, document: Document | None) -> None:
        """For an object that has just been added. With no document of its own, it gets its controller's."""
        kind, documents = type(obj), self.storage.documents
        if not (self.clock.is_real and kind.__name__ in SPEC_PATHS):
            return
        if document is not None and (spec := spec_in(document, kind)) is not None:
            documents[document_key(kind, obj.key)] = to_json(spec)
        elif documents and (inherited := documents.get(owner_address(obj))):
            documents.setdefault(document_key(kind, obj.key), inherited)

    async def patch(self, kind: type[K], key: str, changes: Document, *, status: bool = False) -> K:
        old = self._find(kind, key)
        new = patched(old, changes, status=status)
        return old if new == old else self._write(old, new)

    async def delete(
        self, kind: type[Object], key: str, *, uid: str = "", grace_period_s: int | None = None
    ) -> None:
        obj = self._find(kind, key, uid)
        waits = isinstance(obj, Pod) and self._waits_for_kubelet(obj)
        if self.storage.terminating is not None and isinstance(obj, Pod) and _runs(obj) and not waits:
            self.storage.terminating[key] = obj
        elif grace_period_s == 0 or not waits:
            self._erase(obj)
            return
        if not obj.metadata.deletion_timestamp:
            self._write(obj, replace(obj, metadata=replace(obj.metadata, deletion_timestamp=self.clock.now)))

    async def evict(self, pod: Pod) -> None:
        """Delete a pod as the Eviction API does, at the cost of one of its budget's disruptions.

        Raises `EvictionRefused` if the budget allows none now, or if the pod has several.
        """
        pod = self._find(Pod, pod.key, pod.metadata.uid)
        budgets = [self._find(PodDisruptionBudget, key) for key in self.storage.budgets.covering(pod)]
        if reason := eviction_refusal(pod, budgets):
            raise EvictionRefused(reason)
        if needs_disruption(pod, budgets):
            status = budgets[0].status
            allowed = status.disruptions_allowed - 1
            disrupted = status.disrupted_pods | {pod.name: self.clock.now}
            status = replace(status, disruptions_allowed=allowed, disrupted_pods=disrupted)
            self._write(budgets[0], replace(budgets[0], status=status))
        await self.disrupt(pod, EVICTED)

    async def disrupt(self, pod: Pod, cause: Condition = EVICTED) -> None:
        """Mark a pod with its ``DisruptionTarget`` condition and delete it, whatever its budget says."""
        if owner_address(pod).startswith("Job ") or self._waits_for_kubelet(pod):
            await self.set_pod_condition(pod, cause)  # Otherwise it is gone before any controller would look.
        await self.delete(Pod, pod.key, uid=pod.metadata.uid)

    def _waits_for_kubelet(self, pod: Pod) -> bool:
        if not _runs(pod):
            return False
        node = self._tables[Node].objects.get(pod.spec.node_name)
        return not self.storage.instant_pods or (node is not None and node.is_unreachable)

    async def bind(self, pod: Pod, node_name: str) -> None:
        key = pod.key
        pod = self._find(Pod, key, pod.metadata.uid)
        if pod.metadata.deletion_timestamp:
            raise Conflict(f"pod {pod.name} is being deleted, cannot be assigned to a host")
        if pod.spec.node_name:
            raise Conflict(f'pod {pod.name} is already assigned to node "{pod.spec.node_name}"')
        if pod.spec.scheduling_gates:
            raise Conflict(f"pod {pod.name} has non-empty .spec.schedulingGates")
        status = pod_status.when_bound(pod.status, self.clock.now, start=self.storage.instant_pods)
        metadata = self._stamps.changed(pod.metadata)
        copies = self.storage.features.has("PodTopologyLabelsAdmission")
        if copies and (node := self._tables[Node].objects.get(node_name)):
            copied = {name: value for name in _TOPOLOGY if (value := node.metadata.labels.get(name))}
            metadata = replace(metadata, labels=metadata.labels | copied)
        self.storage.write(key, pod, Pod(metadata, replace(pod.spec, node_name=node_name), status))

    async def set_pod_condition(
        self, pod: Pod, condition: Condition, *, nominated_node_name: str | None = None
    ) -> None:
        pod = self._find(Pod, pod.key, pod.metadata.uid)
        if pod_status.denies_binding(pod, condition):
            raise Conflict(f"pod {pod.key} has been bound")
        status = pod_status.with_condition(pod.status, condition, self.clock.now)
        if nominated_node_name is not None:
            status = replace(status, nominated_node_name=nominated_node_name)
        if status != pod.status:
            self._write(pod, replace(pod, status=status))

    def notify(self, notice: Notice) -> None:
        self.notices.append(notice)

    def _find(self, kind: type[K], key: str, uid: str = "") -> K:
        self.storage.thread.check()
        obj: K | None = self._tables[kind].objects.get(key)
        if obj is None:
            raise NotFound(f'{kind.plural} "{key}" not found')
        if uid and uid != obj.metadata.uid:
            raise Conflict(f"the uid of {key} is {obj.metadata.uid}, not {uid}")
        return obj

    def _named(self, obj: K) -> K:
        name = self._stamps.free_name(obj, self._tables[type(obj)].objects)
        return replace(obj, metadata=replace(obj.metadata, name=name))

    def _put(self, obj: Object, now: str) -> Object:
        if not obj.metadata.name:
            obj = self._named(obj)
        key = obj.key
        old = self._tables[type(obj)].objects.get(key)
        if old is not None and old.metadata.uid != obj.metadata.uid:
            self._erase(old)
            old = None
        meta = self._stamps.created(obj.metadata, key, now)
        if type(obj) is Pod:
            obj = Pod(meta, obj.spec, pod_status.when_created(obj, now, start=self.storage.instant_pods))
        else:
            obj = replace(obj, metadata=meta)
        self.storage.write(key, old, obj)
        return obj

    def _write(self, old: K, new: K) -> K:
        new = replace(new, metadata=self._stamps.changed(new.metadata))
        self.storage.write(new.key, old, new)
        return new

    def _erase(self, obj: Object) -> None:
        key = obj.key
        if self.storage.documents:
            self.storage.documents.pop(document_key(type(obj), key), None)
        self.storage.write(key, obj, None, replace(obj, metadata=self._stamps.changed(obj.metadata)))


def _runs(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and not pod.finished


def _decoded(document: Document) -> Object:
    kind = kind_in(version := document.get("apiVersion", ""), document.get("kind", ""))
    if kind is None:
        raise KindNotServed(f"the embedded cluster has no kind {document.get('kind')!r}")
    if is_rewritten(kind, version):
        document = upgrade(deepcopy(document), kind, version)
    try:
        return from_data(kind, document)
    except msgspec.ValidationError as error:
        raise Refused(f"the {kind.__name__} is invalid: {error}") from None
