"""The fork on which a plugin places a group of pods."""

from collections.abc import Sequence

from hostler.engine.engine import Engine, Fit
from hostler.engine.errors import PluginError
from hostler.framework.cycle_state import CycleState
from hostler.framework.status import Status
from hostler.snapshot.placement import Placement
from hostler.snapshot.pod_info import PodInfo
from hostler.snapshot.table import Mask


class GroupFork:
    """The `GroupTrial` that plugins get. Whoever makes one opens a fork first, and closes it afterwards.

    `placed` has each pod's place, `victims` the pods that must go for it, `refusals` the message of each pod
    that did not fit, and `plugins` those that ever rejected a member.
    """

    def __init__(self, engine: Engine, *, dry_run: bool) -> None:
        self._engine, self._store, self._dry_run = engine, engine.store, dry_run
        self.placed: dict[str, tuple[Fit, CycleState]] = {}
        self.victims: dict[str, tuple[PodInfo, ...]] = {}
        self.refusals: dict[str, str] = {}
        self.plugins: set[str] = set()

    async def run(self, plugin: str, pods: Sequence[PodInfo]) -> Status | None:
        """Have the plugin place its group here. Returns its refusal, if any. Raises `PluginError`."""
        for hook in self._engine.plans.hooks_at("group", "place_group"):
            if hook.plugin == plugin:
                state = CycleState(dry_run=self._dry_run)
                return hook.status(await self._engine.driver.call(hook, pods, self, state))
        raise PluginError(plugin, "place_group", "the profile no longer has it")

    def why_left_out(self, pod: PodInfo) -> str:
        return self.refusals.get(pod.uid, "its group left it out")

    async def place(self, pod: PodInfo, among: Mask | None = None, *, preempt: bool = False) -> str | None:
        engine, store, state = self._engine, self._store, CycleState(dry_run=self._dry_run)
        fit = await engine.choose(pod, state, None if among is None else store.nodes.take(among.nonzero()[0]))
        if not isinstance(fit, Fit):
            self.plugins |= fit.plugins
            message, nomination = (
                await engine.post_filter(pod, fit, state) if preempt else (fit.message, None)
            )
            row = store.row(nomination.node_name) if nomination else None
            if nomination and row is not None:
                with store.forked() as fork:
                    for victim in nomination.victims:
                        store.release(victim.uid)
                    state = CycleState(dry_run=self._dry_run)
                    fit = await engine.choose(pod, state, store.nodes.take([row]))
                    if isinstance(fit, Fit) and not any(v.uid in self.placed for v in nomination.victims):
                        self.victims[pod.uid] = nomination.victims
                        fork.commit()
            if not isinstance(fit, Fit) or pod.uid not in self.victims:
                self.refusals[pod.uid] = message
                return message
        store.place(Placement(pod, fit.node_name, held=fit.held))
        self.placed[pod.uid] = fit, state
        return None

    def clear(self) -> None:
        self._store.revert()
        self._store.fork()
        self.placed, self.victims, self.refusals = {}, {}, {}
