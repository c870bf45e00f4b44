"""The informer: it follows the cluster, and routes each change to the actor that owns it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import anyio
import structlog
from anyio.abc import TaskGroup

from hostler.actors.messages import Barrier, Mailboxes, PodUpdates, Seen
from hostler.cluster.errors import KindNotServed, Refused
from hostler.cluster.follow import Follower, Transition
from hostler.cluster.protocol import Cluster, K
from hostler.objects import Node, Object, Pod
from hostler.scheduling.updates import Update, Watched
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo

_log = structlog.get_logger()


class Informer:
    """`names` are the scheduler names whose pods are ours; None takes every pending pod.

    `foreign` has the UIDs of the pending pods that are left to other schedulers, and `not_served` the kinds
    that the cluster lacks. Pods that need such a kind stay pending, as its objects are never found.
    """

    def __init__(self, cluster: Cluster, mail: Mailboxes, names: Collection[str] | None) -> None:
        self._cluster, self._mail, self._names = cluster, mail, names
        self._followers: dict[type[Object], Follower[Any]] = {}
        self._awaited: dict[tuple[type[Object], str], set[anyio.Event]] = {}
        self._refusals: dict[type[Object], Refused] = {}
        self.foreign: set[str] = set()
        self.not_served: list[type[Object]] = []
        self.listener: Callable[[Sequence[Transition[Any]]], None] = lambda transitions: None

    async def follow(self, tasks: TaskGroup, kinds: Iterable[type[Object]]) -> None:
        """Follow these kinds too, and return when the snapshot has all that the cluster listed.

        Raises `Refused` if one may not be listed. The others are still followed.
        """
        wanted: list[type[Object]] = [Node, *kinds, Pod]
        for kind in wanted:
            if kind not in self._followers:
                deliver: Any = self._route_pods if kind is Pod else self._route_objects
                self._followers[kind] = Follower(self._cluster, kind, deliver)
                tasks.start_soon(self._run, kind)
        for follower in list(self._followers.values()):
            await follower.listed.wait()
        refusals, self._refusals = self._refusals, {}
        for kind in refusals:
            del self._followers[kind]
        if refusals:
            raise Refused("; ".join(map(str, refusals.values())))
        await self._mail.modeler.ask(Barrier)

    async def _run(self, kind: type[Object]) -> None:
        try:
            await self._followers[kind].run()
        except KindNotServed:
            _log.info("the cluster does not serve this kind", kind=kind.__name__, api=kind.api_version)
            self.not_served.append(kind)
        except Refused as refusal:
            self._refusals[kind] = refusal
        self._followers[kind].listed.set()

    async def set_names(self, names: Collection[str] | None) -> None:
        """Sort the pending pods anew."""
        self._names, pods = names, self._followers[Pod].known.values()
        await self._mail.queue.send(PodUpdates(self._pending(pods)))

    def _pending(self, pods: Iterable[Pod]) -> Iterator[PodInfo | str]:
        """It runs when the queue reads it. A list made earlier could be overtaken by a pod's deletion."""
        yield from (self._for_queue(pod) for pod in pods if not pod.spec.node_name and not pod.finished)

    def known(self, kind: type[K]) -> Mapping[str, K]:
        """The objects of a followed kind by key, as last seen."""
        return self._followers[kind].known if kind in self._followers else {}

    async def catch_up(self, kind: type[Object], version: str) -> None:
        """Return when the snapshot has the kind's changes up to that resource version, if it follows it."""
        if kind in self._followers and kind not in self.not_served:
            await self._followers[kind].catch_up(version)
            await self._mail.modeler.ask(Barrier)

    async def until(self, kind: type[K], key: str, done: Callable[[K | None], bool]) -> K | None:
        if kind not in self._followers:
            raise LookupError(f"{kind.__name__} is not watched; add it to the plugin's watches")
        while not done(found := self._followers[kind].known.get(key)):
            changed, waiters = anyio.Event(), self._awaited.setdefault((kind, key), set())
            waiters.add(changed)
            try:
                await changed.wait()
            finally:
                waiters.remove(changed)
                if not waiters:
                    del self._awaited[kind, key]
        return found

    async def _route_objects(self, transitions: list[Transition[Object]]) -> None:
        self.listener(transitions)
        updates: list[Update] = [Watched(obj, new is None) for old, new in transitions if (obj := new or old)]
        await self._mail.snapshot.send(updates)
        self._notify(transitions)

    async def _route_pods(self, transitions: list[Transition[Pod]]) -> None:
        self.listener(transitions)
        pending: list[PodInfo | str] = []
        seen: list[tuple[Pod, bool]] = []
        nominated: list[Update] = []
        names = self._names
        for old, new in transitions:
            if new is not None and not new.spec.node_name and not new.finished:
                pending.append(news := self._for_queue(new))
                if old is None and new.status.nominated_node_name and isinstance(news, PodInfo):
                    nominated.append(Placement(news, new.status.nominated_node_name, nominated=True))
            elif pod := new or old:
                if old is not None and not old.spec.node_name:
                    pending.append(old.metadata.uid)
                    self.foreign.discard(old.metadata.uid)
                seen.append((pod, new is None))
        if nominated:
            await self._mail.snapshot.send(nominated)
        if pending:
            await self._mail.queue.send(PodUpdates(pending))
            if self._names is not names:  # a reload overtook this news
                await self.set_names(self._names)
        if seen:
            await self._mail.modeler.send(Seen(seen))
        self._notify(transitions)

    def _for_queue(self, pod: Pod) -> PodInfo | str:
        """A pending pod if it is ours to schedule, or else its UID."""
        if self._names is not None:
            if pod.spec.scheduler_name not in self._names:
                self.foreign.add(pod.metadata.uid)
                return pod.metadata.uid
            self.foreign.discard(pod.metadata.uid)
        return pod.metadata.uid if pod.metadata.deletion_timestamp else PodInfo(pod)

    def _notify(self, transitions: list[Transition[K]]) -> None:
        for old, new in transitions if self._awaited else ():
            if obj := new or old:
                for changed in self._awaited.get((type(obj), obj.key), ()):
                    changed.set()
