"""The fork on which a plugin places a group of pods."""

from collections.abc import Awaitable, Callable, Sequence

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

    `placed` has each pod's place, `victims` the pods that must go for it, `refusals` the message of each pod
    that did not fit, and `plugins` those that ever rejected a member. `clear` spares `last_refusals`.
    """

    def __init__(
        self, engine: Engine, *, dry_run: bool, preempt: bool = True, steer: Steer | None = None
    ) -> None:
        self._may_preempt, self._steer = preempt, steer
        self._engine, self._store, self._dry_run = engine, engine.store, dry_run
        self.placed: dict[str, tuple[Fit, CycleState]] = {}
        self.victims: dict[str, tuple[PodInfo, ...]] = {}
        self.refusals: dict[str, str] = {}
        self.last_refusals: dict[str, str] = {}
        self.plugins: set[str] = set()

    async def run(self, plugin: str | None, pods: Sequence[PodInfo]) -> Status | None:
        """Have the plugin place its group here. Returns its refusal, if any. Raises `PluginError`.

        With no plugin, each pod in turn goes to its best node, until one does not fit.
        """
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
        if self._steer is not None:  # The plugin says which nodes it may have, and the planner which it gets.
            if (chosen := await self._steer(pod, among)) is None:
                self.plugins.update(self._engine.plans.plugins)
                return self.refusals.setdefault(pod.uid, NO_ROOM)
            among = self._store.nodes.names().is_in([chosen.node_name])
        nodes = None if among is None else self._store.nodes.take(among.nonzero()[0])
        state = self._new_state()
        fit = await self._engine.choose(pod, state, nodes)
        if isinstance(fit, Fit):
            self._keep(pod, fit, state)
            return None
        self.plugins |= fit.plugins
        if preempt and self._may_preempt:
            message, nomination = await self._engine.post_filter(pod, fit, state)
            if nomination and await self._place_by_evicting(pod, nomination):
                return None
        else:
            message = fit.message
        self.refusals[pod.uid] = self.last_refusals[pod.uid] = message
        return message

    async def _place_by_evicting(self, pod: PodInfo, nomination: Nomination) -> bool:
        """False, with nothing changed, if the pod would still not fit or a victim is of its own group."""
        store, state = self._store, self._new_state()
        row = store.row(nomination.node_name)
        if row is None or any(victim.uid in self.placed for victim in nomination.victims):
            return False
        with store.forked() as fork:
            for victim in nomination.victims:
                store.release(victim.uid)
            fit = await self._engine.choose(pod, state, store.nodes.take([row]))
            if not isinstance(fit, Fit):
                return False
            self._keep(pod, fit, state)
            self.victims[pod.uid] = nomination.victims
            fork.commit()
        return True

    def _keep(self, pod: PodInfo, fit: Fit, state: CycleState) -> None:
        self._store.place(Placement(pod, fit.node_name, held=fit.held))
        self.placed[pod.uid] = fit, state

    def _new_state(self) -> CycleState:
        return CycleState(dry_run=self._dry_run)

    def clear(self) -> None:
        self._store.revert()
        self._store.fork()
        self.placed, self.victims, self.refusals = {}, {}, {}
