"""The informer: it follows the cluster, and routes each change to the actor that owns it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import anyio
import structlog
from anyio.abc import TaskGroup

from hostler.actors.messages import Barrier, Mailboxes, PodUpdates, Seen, run_on
from hostler.cluster.errors import ClusterError, KindNotServed, Refused
from hostler.cluster.follow import Follower, Transition, is_absent
from hostler.cluster.protocol import Cluster, K
from hostler.objects import Node, Object, Pod, ResourceClaim, ResourceSlice
from hostler.objects.gang_membership import gang_of, is_succeeded_member
from hostler.objects.unfollowed import KINDS_WITH_UNFOLLOWED, unfollowed_fields
from hostler.scheduling.modeler import Modeler
from hostler.scheduling.updates import Nominated, Update, Watched
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo

_log = structlog.get_logger()

_ASK_AGAIN_S = 10.0
_MAX_FORBIDDEN_ROUNDS = 32
"""A forbidden kind is asked for ever more rarely, up to this gap, as each refusal goes to the audit log."""
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Informer:
    """`names` are the scheduler names whose pods are ours; None takes every pending pod.

    `foreign` has the UIDs of the pending pods that are left to other schedulers, and `not_served` the kinds
    that the cluster lacks, or that are optional and forbidden. Pods that need such a kind stay pending, as
    its objects are not found. It is asked for at intervals, so an API that is installed later is followed.

    Unless it `leads`, nominations are those in the pods' status. A leader has its own, which are newer.

    A gang's members that have succeeded count, so finished pods are followed from the first gang of ours on.
    """

    _tasks: TaskGroup

    def __init__(self, cluster: Cluster, mail: Mailboxes, names: Collection[str] | None) -> None:
        self._cluster, self._mail, self._names = cluster, mail, names
        self._is_api_server = getattr(cluster, "selects_fields", False)
        self._followers: dict[type[Object], Follower[Any]] = {}
        self._awaited: dict[tuple[type[Object], str], set[anyio.Event]] = {}
        self._refusals: dict[type[Object], ClusterError] = {}
        self._absences: dict[type[Object], ClusterError] = {}
        self._succeeded_known: anyio.Event | None = None
        self.leads = False
        self.foreign: set[str] = set()
        self.not_served: list[type[Object]] = []
        self.on_change: Callable[[Sequence[Transition[Any]]], None] = lambda transitions: None
        self.listener: Callable[[Sequence[Transition[Any]]], None] = lambda transitions: None

    async def follow(self, tasks: TaskGroup, kinds: Iterable[type[Object]]) -> None:
        """Follow these kinds too, and return when the snapshot has all that the cluster listed.

        Raises `Refused` if one may not be listed. The others are still followed.
        """
        self._tasks = tasks
        wanted: list[type[Object]] = [Node, *kinds, Pod]
        new = [kind for kind in dict.fromkeys(wanted) if kind not in self._followers]
        for kind in new:
            self._start(tasks, kind)
        for follower in list(self._followers.values()):
            await follower.listed.wait()
        _log_absences({kind: self._absences[kind] for kind in new if kind in self._absences})
        refusals, self._refusals = self._refusals, {}
        for kind in refusals:
            del self._followers[kind]
        if refusals:
            raise Refused("; ".join(map(str, refusals.values())))
        if self._succeeded_known:
            await self._succeeded_known.wait()
        await self._mail.modeler.ask(Barrier)

    def _start(self, tasks: TaskGroup, kind: type[Object]) -> Follower[Any]:
        deliver: Any = self._route_pods if kind is Pod else self._route_objects
        fields = _UNFINISHED if kind is Pod else ""
        follower = self._followers[kind] = Follower(self._cluster, kind, deliver, fields)
        tasks.start_soon(self._run, tasks, kind)
        return follower

    async def _run(self, tasks: TaskGroup, kind: type[Object]) -> None:
        try:
            if kind is ResourceSlice:
                await self._after_claims()
            await self._followers[kind].run()
        except (KindNotServed, Refused) as error:
            if kind in self.not_served:
                self._absences[kind] = error
            elif is_absent(kind, error):
                self._absences[kind] = error
                if not self.not_served:
                    tasks.start_soon(self._ask_again, tasks)
                self.not_served.append(kind)
            else:
                self._refusals[kind] = error
        self._followers[kind].listed.set()

    async def _after_claims(self) -> None:
        """A device would look free while its claim is unknown."""
        if claims := self._followers.get(ResourceClaim):
            await claims.listed.wait()
            if ResourceClaim in self.not_served:
                raise KindNotServed("without claims, it is unknown which devices are free")

    async def _ask_again(self, tasks: TaskGroup) -> None:
        rounds, forbidden_round = 0, 1
        while self.not_served:
            await anyio.sleep(_ASK_AGAIN_S)
            rounds += 1
            due = [
                kind
                for kind in self.not_served
                if rounds == forbidden_round or not isinstance(self._absences[kind], Refused)
            ]
            if rounds == forbidden_round:
                forbidden_round += min(rounds, _MAX_FORBIDDEN_ROUNDS)
            if due and (may_serve := getattr(self._cluster, "may_serve", None)):
                due = await may_serve(due)
            for kind in due:
                earlier = self._absences[kind]
                await self._start(tasks, kind).listed.wait()
                if self._absences[kind] is earlier:  # no new error has come
                    del self._absences[kind]
                    _log.info("following this kind from now on", kind=kind.__name__)
                    self.not_served.remove(kind)

    async def set_names(self, names: Collection[str] | None) -> None:
        """Sort the pending pods anew."""
        self._names, pods = names, self._followers[Pod].known.values()
        self._look_for_gangs(pods)
        await self._mail.queue.send(PodUpdates(self._pending(pods)))
        others = (pod for pod in pods if names and pod.spec.scheduler_name not in names)
        await self._mail.snapshot.send(
            [Nominated(pod.metadata.uid, None) for pod in others if not pod.spec.node_name]
        )

    def _pending(self, pods: Iterable[Pod]) -> Iterator[PodInfo | str]:
        """It runs when the queue reads it. A list made earlier could be overtaken by a pod's deletion."""
        yield from (self._for_queue(pod) for pod in pods if not pod.spec.node_name and not pod.finished)

    def known(self, kind: type[K]) -> Mapping[str, K]:
        """The objects of a followed kind by key, as last seen."""
        return self._followers[kind].known if kind in self._followers else {}

    def follows(self, kind: type[Object]) -> bool:
        return kind in self._followers and kind not in self.not_served

    def follow_finished_pods(self) -> anyio.Event:
        """Until then, a pod that finishes on an API server looks deleted. The event is as `widen`'s."""
        return self._followers[Pod].widen()

    def _look_for_gangs(self, pods: Iterable[Pod | None]) -> None:
        if self._succeeded_known or not self._is_api_server:
            return
        members = (pod for pod in pods if pod and gang_of(pod))
        if any(self._names is None or pod.spec.scheduler_name in self._names for pod in members):
            self._succeeded_known = anyio.Event()
            self._tasks.start_soon(self._route_succeeded, self.follow_finished_pods(), self._succeeded_known)

    async def _route_succeeded(self, all_known: anyio.Event, done: anyio.Event) -> None:
        def observe(modeler: Modeler) -> None:
            """It reads the pods in the modeler's turn, so no deletion can overtake it."""
            for pod in filter(is_succeeded_member, self.known(Pod).values()):
                modeler.observe(pod)

        await all_known.wait()
        await run_on(self._mail.modeler, observe)
        done.set()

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
        self.on_change(transitions)
        self.listener(transitions)
        if self._is_api_server:  # Loading warns of those in files.
            _log_unfollowed(transitions)
        updates: list[Update] = [Watched(obj, new is None) for old, new in transitions if (obj := new or old)]
        await self._mail.snapshot.send(updates)
        self._notify(transitions)

    async def _route_pods(self, transitions: list[Transition[Pod]]) -> None:
        self.on_change(transitions)
        self.listener(transitions)
        self._look_for_gangs(new for _, new in transitions)
        pending: list[PodInfo | str] = []
        seen: list[tuple[Pod, bool]] = []
        nominated: list[Update] = []
        names = self._names
        for old, new in transitions:
            if new is not None and not new.spec.node_name and not new.finished:
                pending.append(news := self._for_queue(new))
                if new.metadata.deletion_timestamp:
                    nominated.append(Nominated(new.metadata.uid, None))
                elif isinstance(news, PodInfo) and (old is None or not self.leads):
                    name = new.status.nominated_node_name
                    if name != (old.status.nominated_node_name if old else ""):
                        nominated.append(
                            Nominated(news.uid, Placement(news, name, nominated=True) if name else None)
                        )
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


def _log_unfollowed(transitions: Iterable[Transition[Object]]) -> None:
    for old, new in transitions:
        if new is None or type(new) not in KINDS_WITH_UNFOLLOWED:
            continue
        if (fields := unfollowed_fields(new)) and (old is None or fields != unfollowed_fields(old)):
            _log.warning("these fields are not followed", kind=type(new).__name__, key=new.key, fields=fields)


def _log_absences(absences: Mapping[type[Object], ClusterError]) -> None:
    """A line for the kinds that are forbidden, and one for those that are not served."""
    for is_forbidden, note in (True, _log.warning), (False, _log.info):
        if kinds := [kind for kind, error in absences.items() if isinstance(error, Refused) == is_forbidden]:
            note(
                "going without these kinds; pods that need them stay pending",
                kinds=",".join(kind.__name__ for kind in kinds),
                why=str(absences[kinds[0]]) if is_forbidden else "the cluster does not serve them",
            )
