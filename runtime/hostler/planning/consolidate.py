"""Which nodes can be emptied together?

A search proposes the nodes that tight packing could empty. They are drained in the world, and while that
strands a pod, the set is cut back. Trades that are drained in the same way then win back what they can.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import msgspec

from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object
from hostler.planning.emptying import Emptying
from hostler.planning.evacuation import Blocked, Evacuation, evacuate
from hostler.planning.eviction_step import NO_ROOM
from hostler.planning.evictions import DO_NOT_DISRUPT, Evictions, Move, Obstacle
from hostler.planning.node_search import NodeSearch
from hostler.planning.prices import price_of, total_of
from hostler.planning.sandbox import Progress, Sandbox
from hostler.planning.simulate import Placed, Preempted
from hostler.planning.starting_point import is_departing
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo

_KEEPING = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    DO_NOT_DISRUPT,
    "karpenter.sh/do-not-consolidate",
)
_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_TRIES_PER_EVICTION = 4
"""A step in the world takes about as long as so many runs of the filters."""


class Kept(msgspec.Struct, frozen=True, gc=False):
    node: str
    reason: str


class Consolidation(msgspec.Struct, frozen=True):
    """`saving` is None unless every node in `remove` has a price. `kept` has the nodes that cannot go however
    much room there is, and `placed` the pending pods, which came first.

    `preempted` are the pods that replacements evict, all of which run again. `tight_count` is how many nodes
    could go if the scheduler packed pods as tightly as it might.
    """

    remove: list[str]
    moves: list[Move]
    saving: float | None
    kept: list[Kept]
    placed: list[Placed]
    preempted: list[Preempted] = []
    tight_count: int = 0


async def consolidate(
    objects: Iterable[Object] | Sandbox,
    profiles: Sequence[Profile] | None = None,
    settings: Settings | None = None,
    *,
    among: Collection[str] | None = None,
    ignore: Collection[Obstacle] = (),
    wait: bool = True,
    effort: int = 15_000,
    on_progress: Progress | None = None,
) -> Consolidation:
    """The greatest saving that it can find, with the fewest moves. Nodes with no price count as the mean.

    `among` names the only nodes that may go, and `wait` is as for `drain`. After the first plan, the search
    ends once the filters have run `effort` times, so the result does not depend on the machine. Raises
    `InputError`.
    """
    sandbox = await Sandbox.of(objects, profiles, settings, on_progress=on_progress)
    sandbox.check_nodes(among or ())
    views, evictions = list(sandbox.store.nodes), Evictions(sandbox, ignore, wait=wait)
    prices = [price_of(view.node) if view.node else None for view in views]
    emptying, candidates, kept = Emptying(sandbox, evictions), [], []
    for row, view in sorted(enumerate(views), key=lambda entry: entry[1].name):
        if among is None or view.name in among:
            if reason := _why_kept(view, emptying.pods[row], evictions):
                kept.append(Kept(view.name, reason))
            else:
                candidates.append(row)
    search, replays = NodeSearch(sandbox, emptying, _worths(prices), candidates), _Replays(sandbox, evictions)
    with sandbox.question(on_progress):
        await search.pack(effort)
        rows = tight = search.emptied
        while blocked := (await replays.of(rows)).blocked:
            rows -= _cut(blocked, rows, search.order, emptying, sandbox)
        if rows != tight:
            await search.improve(rows, replays.works, effort // _TRIES_PER_EVICTION)
            rows = search.emptied
        plan = await replays.of(rows)
    is_priced = any(price is not None for price in prices)
    saving = total_of(prices[row] for row in rows) if is_priced else None
    names = sorted(views[row].name for row in rows)
    return Consolidation(
        names, plan.moves, saving, kept, sandbox.placed, plan.preempted, max(len(tight), len(rows))
    )


class _Replays:
    """Each set of nodes is drained in the world at most once."""

    def __init__(self, sandbox: Sandbox, evictions: Evictions) -> None:
        self._sandbox, self._evictions = sandbox, evictions
        self._plans: dict[frozenset[int], Evacuation] = {}

    async def of(self, rows: frozenset[int]) -> Evacuation:
        if rows not in self._plans:
            names = sorted(self._sandbox.store.nodes[row].name for row in rows)
            self._plans[rows] = await evacuate(self._sandbox, names, self._evictions, explain=False)
        return self._plans[rows]

    async def works(self, rows: frozenset[int]) -> bool:
        return not (await self.of(rows)).blocked


def _cut(
    blocked: list[Blocked], rows: frozenset[int], order: list[int], emptying: Emptying, sandbox: Sandbox
) -> set[int]:
    """The nodes to keep after all: those with a pod that more room would not help, or else enough of the
    least rewarding ones to make up the room that was lacking."""
    store = sandbox.store
    at_fault = {
        row for each in blocked if NO_ROOM not in each.reason and (row := store.row(each.node)) in rows
    }
    if at_fault:
        return at_fault
    stuck = Counter(store.row(each.node) for each in blocked)
    keys = {each.pod for each in blocked}
    lacking = emptying.packer.total(pod for row in rows for pod in emptying.pods[row] if pod.key in keys)
    cut: set[int] = set()
    for row in sorted((row for row in reversed(order) if row in rows), key=lambda row: -stuck[row]):
        cut.add(row)
        if ((lacking := lacking - emptying.costs[row]) <= 0).all():
            break
    return cut


def _why_kept(view: NodeView, pods: list[PodInfo], evictions: Evictions) -> str | None:
    for key in _KEEPING:
        if view.node and view.node.metadata.annotations.get(key) == "true":
            return f'it has the annotation {key}: "true"'
    if view.node and is_departing(view.node):
        return "it is being removed already"
    if not _CONTROL_PLANE.isdisjoint(view.labels):
        return "it is part of the control plane"
    forbidden = evictions.forbidden(pods, Counter())
    marked = (pod for pod in view.pods if DO_NOT_DISRUPT in pod.annotations and not pod.terminating)
    forbidden |= {pod: reason for pod in marked if (reason := evictions.by_annotation(pod))}  # daemons too
    return next((f"pod {pod.key}: {reason}" for pod, reason in forbidden.items()), None)


def _worths(prices: list[float | None]) -> list[float]:
    mean = fmean([price for price in prices if price is not None] or [1.0])
    return [mean if price is None else price for price in prices]
