"""One run of an upgrade in the world. Give each a fork of its own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

import msgspec
from msgspec.structs import replace

from hostler.planning.evacuation import Blocked, Evacuation, empty_nodes
from hostler.planning.eviction_step import NO_ROOM, evict_together
from hostler.planning.evictions import Evictions, Move, tenants
from hostler.planning.joining import join
from hostler.planning.pools import zone_of
from hostler.planning.sandbox import Sandbox
from hostler.planning.simulate import Preempted
from hostler.planning.upgrade.new_nodes import NewNode
from hostler.snapshot.pod_info import PodInfo
from hostler.workloads.ownership import owner_address
from hostler.workloads.pods import node_of

_COULD_WAIT = "It would run again once the old nodes are replaced, which --allow-pending accepts."


class UpgradeStep(msgspec.Struct, frozen=True):
    """Of the nodes in `add`, those in `surge` join before the drain, and the rest after it.

    A pod that moves several times keeps the name that it had at first.
    """

    add: list[str]
    surge: list[str]
    drain: list[str]
    moves: list[Move]


@dataclass(frozen=True)
class Strategy:
    max_surge: int
    max_unavailable: int
    cordon_all: bool
    allow_pending: bool


class Play:
    """Draw 0 takes nodes by name and the largest pods first. Other draws take both in a random order.

    It `is_roomy` if neither ties nor the order of pods could matter much. `waited` are the pods that were
    pending until their nodes were replaced.
    """

    def __init__(
        self, sandbox: Sandbox, new: Mapping[str, NewNode], strategy: Strategy, rules: Evictions, draw: int
    ) -> None:
        self._sandbox, self._world, self._new = sandbox, sandbox.world, new
        self._strategy, self._rules = strategy, rules
        self._random = Random(sandbox.engines.first.seed) if draw else None
        self._first_names: dict[str, str] = {}
        self.steps: list[UpgradeStep] = []
        self.blocked: list[Blocked] = []
        self.preempted: list[Preempted] = []
        self.unreplaced: list[str] = []
        self.waited: list[str] = []
        self.is_roomy = True

    async def run(self, names: Sequence[str]) -> "Play":
        """It stops at the first step that is blocked, and adds what forbids evictions from later nodes."""
        batches = list(self._batches(names))
        for number, batch in enumerate(batches, 1):
            blocked = await self._replace(batch, names if number == 1 and self._strategy.cordon_all else ())
            if blocked:
                later = (pod for each in batches[number:] for name in each for pod in self._tenants(name))
                forbidden = self._rules.forbidden(later, Counter())
                blocked += [Blocked(pod.key, pod.spec.node_name, why) for pod, why in forbidden.items()]
                self.blocked = [replace(each, pod=self._first_name(each.pod)) for each in blocked]
                break
        return self

    def _batches(self, names: Sequence[str]) -> Iterator[list[str]]:
        """A zone at a time."""
        by_zone, size = defaultdict(list), self._strategy.max_surge + self._strategy.max_unavailable
        for name in self._random.sample(names, len(names)) if self._random else sorted(names):
            by_zone[zone_of(self._sandbox.store.node(name).labels)].append(name)
        for nodes in by_zone.values():
            yield from (nodes[at : at + size] for at in range(0, len(nodes), size))

    def _tenants(self, name: str) -> list[PodInfo]:
        return tenants(self._sandbox.store.node(name))

    async def _replace(self, batch: list[str], cordoned: Sequence[str]) -> list[Blocked]:
        replaced = [name for name in batch if name in self._new]
        surge, rest = replaced[: self._strategy.max_surge], replaced[self._strategy.max_surge :]
        daemons = {name: self._daemons_on(name) for name in replaced}
        await self._join(surge)
        for name in cordoned:
            self._world.cordon(name)
        plan = await empty_nodes(self._sandbox, batch, self._rules, self._random)
        if plan.blocked:
            await self._let_wait(plan, batch, rest)
        else:
            await self._swap(batch, rest)
        moves = [replace(move, pod=self._first_name(move.pod)) for move in plan.moves]
        self._first_names |= {new: self._first_name(old) for old, new in plan.successors.items()}
        names = [self._new[name].name for name in replaced]
        self.steps.append(UpgradeStep(names, names[: len(surge)], batch, moves))
        self.preempted += plan.preempted
        self.unreplaced += map(self._first_name, plan.unreplaced)
        self.is_roomy &= plan.is_roomy
        return plan.blocked or list(self._lacking_daemons(daemons))

    async def _join(self, old_names: list[str]) -> None:
        await join(self._sandbox, [obj for name in old_names for obj in self._new[name].objects])

    async def _swap(self, batch: list[str], rest: list[str]) -> None:
        for name in batch:
            self._world.delete_node(name)
        await self._world.settle()
        await self._join(rest)

    async def _let_wait(self, plan: Evacuation, batch: list[str], rest: list[str]) -> None:
        """Pods that find no room may be evicted all the same, if their budgets can spare them all at once."""
        pods = [pod for each in plan.blocked if (pod := self._world.pod(each.pod))]
        if not all(each.reason.startswith(NO_ROOM) and each.node in batch for each in plan.blocked):
            return
        with self._sandbox.forked() as fork:
            step = await evict_together(
                self._sandbox, pods, batch, self._rules, lambda: self._swap(batch, rest)
            )
            if not self._strategy.allow_pending:
                if not (step.stuck or step.stranded):
                    plan.blocked = [
                        replace(each, reason=f"{each.reason} {_COULD_WAIT}") for each in plan.blocked
                    ]
                return
            origins = {each.pod: each.node for each in plan.blocked}
            plan.blocked = [Blocked(key, origins[key], why) for key, why in step.stuck.items()]
            if not step.stuck:
                fork.commit()
                plan.add(tuple(origins), step, origins.__getitem__)
                self.waited += map(self._first_name, step.landed)

    def _daemons_on(self, name: str) -> set[str]:
        owners = (owner_address(pod.pod) for pod in self._sandbox.store.node(name).pods)
        return {owner for owner in owners if owner.startswith("DaemonSet ")}

    def _lacking_daemons(self, had: Mapping[str, set[str]]) -> Iterator[Blocked]:
        """The pods of DaemonSets that ran on an old node, and find no room on the new one or are refused."""
        wanted = {self._new[name].name: owners for name, owners in had.items()}
        for pod in (info.pod for info in self._sandbox.unplaced):
            if owner_address(pod) in wanted.get(node_of(pod), ()):
                why = f"its DaemonSet's pod does not fit the new node: {self._sandbox.why_pending(pod)}"
                yield Blocked(pod.key, node_of(pod), why)
        for name, owners in wanted.items():
            for owner in sorted(owners - self._daemons_on(name)):
                if error := self._world.failure_of(owner):
                    why = f"this DaemonSet's pod for the new node cannot be created: {error}"
                    yield Blocked(owner.partition(" ")[2], name, why)

    def _first_name(self, key: str) -> str:
        return self._first_names.get(key, key)
