"""The fork on which a plugin places a group of pods."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from hostler.engine.claim_release import ClaimRelease
from hostler.engine.engine import Engine, Fit
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.handle import Nomination
from hostler.framework.status import Status
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask

Steer = Callable[[PodInfo, Mask | None], Awaitable[Fit | None]]
"""A planner's own choice among the nodes of a mask, or among all."""

NO_ROOM = "no node has room"


class GroupFork:
    """The `GroupTrial` that plugins get. Whoever makes one opens a fork first, and closes it afterwards.

    `placed` has each pod's place, `nominations` the pods that must go for it, `refusals` the message of each
    pod that did not fit, and `plugins` those that ever rejected a member. `clear` spares `last_refusals`.

    The members' earlier nominations hold no room against each other, so each stands only while
    its own pod is tried.
    """

    def __init__(
        self, engine: Engine, *, dry_run: bool, preempt: bool = True, steer: Steer | None = None
    ) -> None:
        self.may_preempt, self._steer = preempt, steer
        self._engine, self._store, self._dry_run = engine, engine.store, dry_run
        self.placed: dict[str, tuple[Fit, CycleState]] = {}
        self.nominations: dict[str, Nomination] = {}
        self.refusals: dict[str, str] = {}
        self.last_refusals: dict[str, str] = {}
        self.plugins: set[str] = set()
        self._nominated: dict[str, Placement] = {}  # those nominations
        self._is_fresh = True
        self._units: list[tuple[tuple[PodInfo, ...], set[str]]] = []  # from `evict`, with their nodes
        self._depth = 0  # of the fork that it was given. Each placement opens one more.

    async def run(self, plugin: str | None, pods: Sequence[PodInfo]) -> Status | None:
        """Have the plugin place its group here. Returns its refusal, if any. Raises `PluginError`.

        With no plugin, each pod in turn goes to its best node, until one does not fit.
        """
        records = (self._store.placement(pod.uid) for pod in pods)
        self._nominated = {each.pod.uid: each for each in records if each and each.nominated}
        self._depth = self._store.fork_depth
        status = await self._run(plugin, pods)
        while self._store.fork_depth > self._depth:
            self._store.commit()
        self._share_out_units()
        return status

    async def _run(self, plugin: str | None, pods: Sequence[PodInfo]) -> Status | None:
        if plugin is None:
            for pod in pods:
                if refusal := await self.place(pod):
                    return Status.unschedulable(f"pod {pod.key} of the group does not fit: {refusal}")
            return None
        for hook in self._engine.plans.hooks_at("group", "place_group"):
            if hook.plugin == plugin:
                return hook.status(await self._engine.driver.call(hook, pods, self, self._new_state()))
        raise PluginError(plugin, "place_group", "the profile no longer has it")

    def why_left_out(self, pod: PodInfo) -> str:
        return self.refusals.get(pod.uid, "its group left it out")

    async def place(self, pod: PodInfo, among: Mask | None = None, *, preempt: bool = False) -> str | None:
        await self._engine.driver.pause()
        for uid in self._nominated if self._is_fresh else ():
            self._store.release(uid)
        self._is_fresh = False
        self._store.fork()
        if own := self._nominated.get(pod.uid):
            self._store.place(replace(own, victims=()))
        if refusal := await self._place(pod, among, preempt):
            self._store.revert()
        return refusal

    async def _place(self, pod: PodInfo, among: Mask | None, preempt: bool) -> str | None:
        if self._steer is not None:  # The plugin says which nodes it may have, and the planner which it gets.
            if (chosen := await self._steer(pod, among)) is None:
                self.plugins.update(self._engine.plans.plugins)
                return self.refusals.setdefault(pod.uid, NO_ROOM)
            among = self._store.nodes.names().is_in([chosen.node_name])
        elif await self._place_as_nominated(pod, among):
            return None
        nodes = None if among is None else self._store.nodes.take(among.nonzero()[0])
        state = self._new_state()
        fit = await self._engine.choose(pod, state, nodes)
        if isinstance(fit, Fit):
            self._keep(pod, fit, state)
            return None
        self.plugins |= fit.plugins
        if preempt and self.may_preempt:
            fit.among = among
            message, nomination = await self._engine.post_filter(pod, fit, state)
            if nomination and await self._place_by_evicting(pod, nomination, among):
                return None
        else:
            message = fit.message
        self.refusals[pod.uid] = self.last_refusals[pod.uid] = message
        return message

    async def _place_as_nominated(self, pod: PodInfo, among: Mask | None) -> bool:
        row = self._store.row(own.node_name) if (own := self._nominated.get(pod.uid)) else None
        return row is not None and (among is None or among[row]) and await self._place_at(pod, row)

    async def _place_by_evicting(self, pod: PodInfo, nomination: Nomination, among: Mask | None) -> bool:
        """False, with nothing changed, if the pod would still not fit or a victim is of its own group."""
        store, claims, row = self._store, ClaimRelease(self._store), self._store.row(nomination.node_name)
        if row is None or not (among is None or among[row]):
            return False
        if any(victim.uid in self.placed for victim in nomination.victims):
            return False
        with store.forked() as fork:
            for victim in nomination.victims:
                store.release(victim.uid)
                claims.release(victim)
            if not await self._place_at(pod, row):
                return False
            self.nominations[pod.uid] = nomination
            fork.commit()
        return True

    async def _place_at(self, pod: PodInfo, row: int) -> bool:
        state = self._new_state()
        fit = await self._engine.choose(pod, state, self._store.nodes.take([row]))
        if isinstance(fit, Fit):
            self._keep(pod, fit, state)
        return isinstance(fit, Fit)

    def evict(self, unit: Sequence[PodInfo]) -> None:
        if not self.may_preempt or self.placed:
            raise RuntimeError("a group may evict only if it may preempt, and before it places a member")
        claims, records = ClaimRelease(self._store), [self._store.placement(pod.uid) for pod in unit]
        if not all(each and not each.nominated for each in records):
            raise ValueError("a victim must be on a node")
        for victim in unit:
            self._store.release(victim.uid)
            claims.release(victim)
        self._units.append((tuple(unit), {each.node_name for each in records if each}))

    def _share_out_units(self) -> None:
        """Each goes to a member that is on one of its nodes, or else to the first."""
        members = {fit.node_name: uid for uid, (fit, _) in reversed(self.placed.items())}
        for unit, nodes in self._units if self.placed else ():
            uid = min((members[name] for name in nodes if name in members), default=next(iter(self.placed)))
            own = self.nominations.get(uid) or Nomination(self.placed[uid][0].node_name)
            units = (*own.units, unit) if unit[1:] else own.units
            self.nominations[uid] = replace(own, victims=(*own.victims, *unit), units=units)
        self._units = []

    def evicted(self) -> list[PodInfo]:
        units = *(unit for unit, _ in self._units), *(each.victims for each in self.nominations.values())
        return [victim for unit in units for victim in unit]

    def undo(self) -> None:
        uid, _ = self.placed.popitem()
        self.nominations.pop(uid, None)
        self._store.revert()

    def _keep(self, pod: PodInfo, fit: Fit, state: CycleState) -> None:
        self._store.place(Placement(pod, fit.node_name, held=fit.held))
        self.placed[pod.uid] = fit, state

    def _new_state(self) -> CycleState:
        return CycleState(dry_run=self._dry_run)

    def clear(self) -> None:
        while self._store.fork_depth >= self._depth > 0:
            self._store.revert()
        self._store.fork()
        self._units = []
        self.placed, self.nominations, self.refusals, self._is_fresh = {}, {}, {}, True
