"""Which nodes should be added for the pending pods?

The search packs pods more tightly than most profiles do. So its proposal is replayed, nodes are added for the
pods that are then left, and those that turn out not to be needed are dropped. Where adding nodes all at once
keeps leaving pods, as when small pods spread over the nodes that a large one needs whole, they come in waves.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, StatefulSet
from hostler.planning.prices import total_of
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.scale_up.node_groups import NodeGroup, node_groups
from hostler.planning.scale_up.replay import Replay, Waves, replay
from hostler.planning.scale_up.search import propose
from hostler.planning.simulate import Pending, Placed
from hostler.wording import some
from hostler.workloads.stateful_sets import unordered

_MAX_REPAIRS = 8
_REPAIR_EFFORT_SHARE = 16


class Addition(msgspec.Struct, frozen=True):
    group: str
    count: int
    cost: float | None
    nodes: list[str]


class ScaleUp(msgspec.Struct, frozen=True):
    """`placed` has the pods that fit as things are, and then the others as the scheduler places them once the
    new nodes exist. `cost` is None if the groups have no prices.

    The nodes of each of the `waves` must join before those of the next. Most plans have one.
    """

    add: list[Addition]
    cost: float | None
    pending: list[Pending]
    placed: list[Placed]
    waves: list[list[str]] = []
    warnings: list[str] = []


async def scale_up(
    objects: Iterable[Object] | Sandbox,
    groups: Iterable[Object],
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    effort: int = 15_000,
    on_progress: Progress | None = None,
) -> ScaleUp:
    """The cheapest mix that it can find, for as many pods as can be helped. Raises `InputError`.

    Each Node in `groups` is a template, and ResourceSlices and a CSINode of its name are its devices and
    volume limits. The improvement of the first proposals ends once the filters have run `effort` more times.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    with sandbox.question(on_progress):
        offered = node_groups(sandbox, groups)
        planner = _Planner(sandbox, offered, effort)
        plan = await planner.plan()
    nodes, add = {name: group for wave in plan.nodes for name, group in wave.items()}, []
    for group in offered:
        if names := [name for name, its_group in nodes.items() if its_group is group]:
            add.append(Addition(group.name, len(names), total_of([group.price] * len(names)), names))
    return ScaleUp(
        add,
        None if offered[0].price is None else total_of(each.cost for each in add),
        [Pending(each.pod, planner.refusals.get(each.pod, each.message)) for each in plan.pending],
        plan.placed,
        [list(wave) for wave in plan.nodes],
        list(_warnings(sandbox, plan, nodes)),
    )


def _warnings(sandbox: Sandbox, plan: Replay, nodes: dict[str, NodeGroup]) -> Iterator[str]:
    if len(plan.nodes) > 1:
        waves = "; then ".join(some(list(wave)) for wave in plan.nodes)
        yield f"add the nodes in waves, and let pods be scheduled in between: {waves}"
    with_claims = {
        pod.key for pod in sandbox.unplaced if any(v.claim_name(pod.name) for v in pod.spec.volumes)
    }
    used = (nodes.get(each.node) for each in plan.placed if each.pod in with_claims)
    for name in sorted({group.name for group in used if group and group.csi_node is None}):
        yield f"node group {name} has no CSINode, so its limit on attached volumes is not known"


class _Planner:
    """`refusals` says, by key, why no group helps a pod."""

    def __init__(self, sandbox: Sandbox, groups: list[NodeGroup], effort: int) -> None:
        self._sandbox, self._groups, self._effort = sandbox, groups, effort
        self.refusals: dict[str, str] = {}

    async def plan(self) -> Replay:
        best, first = await self._try([], self._effort)
        for in_waves in (False, True) if first else ():
            waves: Waves = [first]
            for _ in range(_MAX_REPAIRS):
                result, more = await self._try(waves, self._effort // _REPAIR_EFFORT_SHARE)
                best = min(best, result, key=lambda each: each.rank)
                if not more:
                    return await self._trimmed(best)
                waves = [*waves, more] if in_waves else [[*waves[0], *more]]
        return await self._trimmed(best)

    async def _try(self, waves: Waves, effort: int) -> tuple[Replay, list[NodeGroup]]:
        """Replay these nodes, and propose more for the pods that are left."""
        sandbox, world = self._sandbox, self._sandbox.world
        with sandbox.forked():
            result = await replay(sandbox, waves)
            if not result.pending:
                return result, []
            blocked = world.controllers.workloads.blockers()  # Their later replicas need room too.
            world.apply(
                [unordered(each) for each in world.cluster.objects(StatefulSet) if each.key in blocked]
            )
            await world.settle()
            counts = Counter(result.groups)
            left = {group.with_fewer(counts[group]): group for group in self._groups}
            proposal, refused = await propose(sandbox, list(left), effort)
        self.refusals |= {pod.key: message for pod, message in refused.items()}
        return result, [left[group] for group in proposal.nodes.values()]

    async def _trimmed(self, plan: Replay) -> Replay:
        """Without the nodes that took no pod and, while the effort lasts, any other that it can do
        without."""
        max_tries, tried = self._sandbox.tries + self._effort, set[tuple[int, NodeGroup]]()
        unused = {name for wave in plan.nodes for name in wave} - {each.node for each in plan.placed}
        if unused:
            plan = await self._better(plan, unused)
        while self._sandbox.tries + len(plan.placed) < max_tries:
            kinds = {(at, group): name for at, wave in enumerate(plan.nodes) for name, group in wave.items()}
            if (
                kind := max(
                    (each for each in kinds if each not in tried), key=lambda each: each[1].cost, default=None
                )
            ) is None:
                break
            before, plan = plan, await self._better(plan, {kinds[kind]})
            if plan is before:
                tried.add(kind)
        return plan

    async def _better(self, plan: Replay, dropped: set[str]) -> Replay:
        with self._sandbox.forked():
            return min(plan, await replay(self._sandbox, plan.without(dropped)), key=lambda each: each.rank)
