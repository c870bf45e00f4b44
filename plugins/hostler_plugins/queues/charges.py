"""What the placed and the nominated pods are charged.

A charge follows from the pod, its node and its claims, and nothing else is kept. So a fork or a revert
changes it as any event does, and a new leader works out the same.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import msgspec
from msgspec.structs import replace
from sortedcontainers import SortedKeyList

from hostler import Handle, Index, PodInfo, SnapshotView
from hostler.objects import Deployment, DeviceClass, Job, Object, ResourceClaim, StatefulSet, seconds_of
from hostler_plugins.gangs import gang_of
from hostler_plugins.gangs.declarations import KINDS as GANG_KINDS
from hostler_plugins.queues import catalog
from hostler_plugins.queues.args import QueuesArgs
from hostler_plugins.queues.catalog import Catalog, workload_of
from hostler_plugins.queues.demands import Option, amounts_asked, option_on, options_of
from hostler_plugins.queues.sources import NON_PREEMPTIBLE
from hostler_plugins.queues.tree import Demand, Queue, Usage

_WORKLOADS = Job, Deployment, StatefulSet
KINDS: tuple[type[Object], ...] = tuple(
    dict.fromkeys((*catalog.KINDS, DeviceClass, *_WORKLOADS, ResourceClaim, *GANG_KINDS))
)

_MAX_UNREAD = 200_000


def sources_of(pod: PodInfo) -> Iterator[str]:
    """The keys of the objects that bear on its queue, its demand and its limit."""
    workload = workload_of(pod.template)
    yield from filter(None, (workload and workload[1], gang_of(pod.template)))
    if pod.spec.resource_claims:
        yield from map(pod.pod.sibling_key, pod.pod.claim_names())


class Charge(msgspec.Struct, frozen=True):
    """A pod `is_leaving` if it is terminating, or is some nomination's victim."""

    pod: PodInfo
    queue: Queue | None
    demand: Demand
    is_leaving: bool
    sources: tuple[str, ...]
    priority: int
    is_protected: bool


def _eviction_order(charge: Charge) -> tuple[bool, int, float, str]:
    pod = charge.pod
    return not charge.is_leaving, charge.priority, -seconds_of(pod.pod.metadata.creation_timestamp), pod.uid


class _Unread:
    """The changes that one ledger has yet to take in. With too many, as on a standby, it starts over."""

    def __init__(self) -> None:
        self.uids, self.sources, self.needs_rebuild = set[str](), set[str](), True

    def note(self, names: set[str], name: str) -> None:
        if not self.needs_rebuild:
            names.add(name)
            self.needs_rebuild = len(names) > _MAX_UNREAD


class _Changes(Index):
    kinds = KINDS

    def __init__(self, snapshot: SnapshotView) -> None:
        super().__init__(snapshot)
        self.readers = WeakSet[_Unread]()

    def pod_changed(self, pod: PodInfo, node_name: str, sign: int) -> None:
        for unread in self.readers:
            unread.note(unread.uids, pod.uid)

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        changed = new or old
        if changed is None or (old and new and _essence(old) == _essence(new)):
            return
        for unread in self.readers:
            if isinstance(changed, (*catalog.KINDS, DeviceClass)):
                unread.needs_rebuild = True
            else:
                unread.note(unread.sources, changed.key)


def _essence(obj: Object) -> object:
    if isinstance(obj, _WORKLOADS):
        return obj.metadata.labels, isinstance(obj, Job) and obj.spec.active_deadline_seconds
    return replace(obj, metadata=replace(obj.metadata, resource_version=""))


class Ledger:
    """Call `catch_up` before reading it.

    `usage` counts every pod, so that no limit is passed while pods leave. `staying` leaves those out, so that
    nothing is reclaimed twice. Pods in no queue are filed under None. `changed_sources` gathers those of the
    `awaited_sources` that change, and the gangs among them whose members come or go.
    """

    def __init__(self, handle: Handle, args: QueuesArgs) -> None:
        self._handle, self._snapshot, self._args = handle, handle.snapshot, args
        self._unread, self._node_version, self.version = _Unread(), -1, 0
        self._nominations: tuple[Any, ...] = ()
        self._victims: set[str] = set()
        self.awaited_sources: Container[str] = ()
        self.changed_sources: set[str] = set()

    def catch_up(self) -> None:
        snapshot, unread = self._snapshot, self._unread
        if unread not in (readers := snapshot.index(_Changes).readers) or unread.needs_rebuild:
            readers.add(unread)
            self._start_over()
        rows, version = snapshot.nodes.changed_since(self._node_version)
        if version != self._node_version:
            self._node_version = version
            self.catalog.follow_nodes(snapshot.nodes)
            if self.catalog.queues:
                unread.uids.update(pod.uid for row in rows for pod in snapshot.nodes[row].pods)
        if (nominations := tuple(snapshot.nominations)) != self._nominations:
            before, after = ({id(each): each for each in found} for found in (self._nominations, nominations))
            victims = set().union(*{id(each.victims): each.victims for each in nominations}.values())
            unread.uids.update(
                (before.get(key) or after[key]).pod.uid for key in before.keys() ^ after.keys()
            )
            unread.uids |= victims ^ self._victims
            self._nominations, self._victims = nominations, victims
        while unread.sources:
            self._note(key := unread.sources.pop())
            unread.uids.update(self.by_source.get(key, ()))
        while unread.uids:
            self._recharge(unread.uids.pop())

    def _note(self, source: str) -> None:
        if source in self.awaited_sources:
            self.changed_sources.add(source)

    def _start_over(self) -> None:
        try:
            is_live = not self._handle.cluster.simulated
        except RuntimeError:
            is_live = False
        self.catalog = Catalog(self._snapshot, self._args, is_live=is_live)
        self.usage, self.staying = Usage(self.catalog.queues), Usage(self.catalog.queues)
        self.charges: dict[str, Charge] = {}
        self.by_queue: defaultdict[Queue | None, dict[str, Charge]] = defaultdict(dict)
        self.by_source: dict[str, set[str]] = {}
        self.priorities: defaultdict[Queue | None, Counter[int]] = defaultdict(Counter)
        self.versions = Counter[Queue | None]()
        self._node_version, self._nominations = -1, ()
        self._victims = set()
        self._in_order: dict[Queue | None, SortedKeyList[Charge, Any]] = {}
        self._unread.uids = {placement.pod.uid for placement in self._snapshot.placements}
        self._unread.sources, self._unread.needs_rebuild = set(), False

    @contextmanager
    def without(self, uid: str) -> Iterator[None]:
        """For judging a nominated pod, which must not be charged twice."""
        charge = self.charges.get(uid)
        queue, demand = (charge.queue, charge.demand) if charge else (None, {})
        if queue:
            self.usage.add(queue, demand, -1)
        try:
            yield
        finally:
            if queue:
                self.usage.add(queue, demand)

    def crowds_out(self, pod: PodInfo, queue: Queue, demand: Demand) -> bool:
        """A pod in no queue lowers what all queues may have beside what is not lent. Whether this one would
        leave too little for the demand."""
        taken = {key: pod.requests[key[1]] for key in demand if pod.requests.get(key[1])}
        before = dict(queue.root.quotas)
        self.catalog.count_outside(taken, 1)
        is_short = queue.root.quotas != before and not self.usage.fits(queue, demand)
        self.catalog.count_outside(taken, -1)
        return is_short

    def in_eviction_order(self, queue: Queue) -> Iterable[Charge]:
        """Those that are leaving, then by priority, and then the newest first."""
        if queue not in self._in_order:
            self._in_order[queue] = SortedKeyList(self.by_queue[queue].values(), key=_eviction_order)
        return self._in_order[queue]

    def amounts(self, pod: PodInfo) -> Mapping[str, int]:
        amounts = amounts_asked(self._snapshot, pod, self._args.device_classes)
        if self.catalog.has_kai_queues:
            member = self.catalog.membership(pod.template)
            if member.queue and member.queue.source == "KAI" and member.protects(pod):
                return {**amounts, **{NON_PREEMPTIBLE + name: amount for name, amount in amounts.items()}}
        return amounts

    def priority(self, pod: PodInfo) -> int:
        return self.catalog.membership(pod.template).priority_of(pod)

    def options(self, pod: PodInfo, queue: Queue) -> tuple[Option, ...]:
        return options_of(queue, self.amounts(pod), pod.spec.tolerations)

    def _recharge(self, uid: str) -> None:
        """A pod on a node of none of its flavors is charged to the first."""
        old, new = self.charges.get(uid), None
        if placement := self._snapshot.placement(uid):
            pod, node = placement.pod, self._snapshot.find_node(placement.node_name)
            member, labels = self.catalog.membership(pod.template), node.metadata.labels if node else {}
            if member.queue:
                options = self.options(pod, member.queue)
                demand = (option_on(options, labels) or next(iter(options), Option({}))).demand
            else:
                demand = self.catalog.taken_outside(pod.requests, labels)
            is_leaving, sources = pod.terminating or uid in self._victims, tuple(sources_of(pod))
            new = Charge(
                pod, member.queue, demand, is_leaving, sources, member.priority_of(pod), member.protects(pod)
            )
        if old is not None and new is not None and old.pod is new.pod and old == new:
            return
        if old is not None:
            self._count(old, -1)
        if new is not None:
            self._count(new, 1)

    def _count(self, charge: Charge, sign: int) -> None:
        uid, queue, priorities = charge.pod.uid, charge.queue, self.priorities[charge.queue]
        if sign > 0:
            self.charges[uid] = self.by_queue[queue][uid] = charge
        else:
            del self.charges[uid], self.by_queue[queue][uid]
        if (in_order := self._in_order.get(queue)) is not None:
            (in_order.add if sign > 0 else in_order.remove)(charge)
        self.versions[queue] += 1
        self.version += 1
        priorities[charge.priority] += sign
        if not priorities[charge.priority]:
            del priorities[charge.priority]
        for key in charge.sources:
            self._note(key)
            uids = self.by_source.setdefault(key, set())
            (uids.add if sign > 0 else uids.discard)(uid)
            if not uids:
                self.by_source.pop(key)
        if queue:
            self.usage.add(queue, charge.demand, sign)
            if not charge.is_leaving:
                self.staying.add(queue, charge.demand, sign)
        elif charge.demand:
            self.catalog.count_outside(charge.demand, sign)
