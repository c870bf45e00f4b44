"""What a seed picks for a run with teams: a tree of queues, the nodes' GPUs, and the jobs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

from msgspec.structs import replace

from hostler.objects import ClusterQueue, Cohort, Document, LocalQueue, Node, Object, Pod, ResourceFlavor
from hostler.testing.builders import make_node, make_pod
from hostler.testing.simulation.scenario import GANG, GANG_SIZE, make_object

GPU, MODEL = "nvidia.com/gpu", "model"
LIMITS_S = (20, 60, 150, 300)

_OWNER = {"apiVersion": "example.com/v1", "kind": "Training", "controller": True}
_KUEUE_POLICIES = {
    "any": "Any",
    "never": "Never",
    "lower_priority": "LowerPriority",
    "lower_or_newer": "LowerOrNewerEqualPriority",
}


@dataclass(eq=False)
class Team:
    """A queue. Its amounts of GPUs are by flavor, and cover the queues below it."""

    name: str
    parent: "Team | None" = None
    children: list["Team"] = field(default_factory=list)
    guarantee: dict[str, int] = field(default_factory=dict)
    limit: dict[str, float] = field(default_factory=dict)
    unlent: dict[str, int] = field(default_factory=dict)
    reclaim: str = "any"
    preempt: str = "lower_priority"
    is_strict: bool = False

    def lineage(self) -> list["Team"]:
        return [self, *(self.parent.lineage() if self.parent else ())]


class Teams:
    """The queues are Kueue's objects, or else the profile's. `flavors` is [""] if models do not matter."""

    def __init__(self, random: Random) -> None:
        self._random, self.is_kueue = random, random.random() < 0.5
        self.flavors = ["old", "new"] if random.random() < 0.3 else [""]
        self.reserve_after_s = random.choice((0, 10, 30))
        self._order = random.choice(("fifo", "response_ratio"))
        self._label = "kueue.x-k8s.io/queue-name" if self.is_kueue else "hostler/queue"
        self._gpus = {f"node-{n}": random.choice((2, 4, 4)) for n in range(random.randint(2, 4))}
        self.flavor_of = {name: self.flavors[n % len(self.flavors)] for n, name in enumerate(self._gpus)}
        self.root, count, lends_all = Team("all"), random.randint(2, 4), random.random() < 0.6
        parents = [self.root, *([self._add("org", self.root)] if random.random() < 0.4 else [])]
        self.leaves = {f"team-{n}": self._add(f"team-{n}", parents[n % len(parents)]) for n in range(count)}
        for flavor in self.flavors:
            gpus = sum(count for name, count in self._gpus.items() if self.flavor_of[name] == flavor)
            owners = random.choices(list(self.leaves), k=gpus + random.choice((-1, 0, 0, 1)))
            self._share_out(self.root, flavor, owners, lends_all)
        self._has_claims = self.is_kueue or lends_all  # What is not lent comes out of allocatable GPUs alone.

    def _add(self, name: str, parent: Team) -> Team:
        team = Team(name, parent, is_strict=name != "org" and self._random.random() < 0.15)
        team.reclaim = self._random.choice(("any", "any", "any", "lower_priority", "never"))
        team.preempt = self._random.choice(("lower_priority", "lower_priority", "lower_or_newer", "never"))
        parent.children.append(team)
        return team

    def _share_out(self, team: Team, flavor: str, owners: list[str], lends_all: bool) -> None:
        for child in team.children:
            self._share_out(child, flavor, owners, lends_all)
        random, below = self._random, sum(child.guarantee[flavor] for child in team.children)
        team.guarantee[flavor] = guarantee = owners.count(team.name) + below
        if team.parent:
            team.limit[flavor] = guarantee + random.choice((0, 2, 4, math.inf, math.inf, math.inf))
        else:
            team.limit[flavor] = guarantee if self.is_kueue else math.inf
        team.unlent[flavor] = 0 if lends_all or team.children else random.randint(0, guarantee)

    def of(self, pod: Pod) -> Team | None:
        return self.leaves.get(pod.metadata.labels.get(self._label, ""))

    def nodes(self) -> list[Node]:
        return [self.equipped(make_node(name, cpu=8, zone="east")) for name in self._gpus]

    def equipped(self, node: Node) -> Node:
        """Whatever else changes, a node keeps its GPUs and their model."""
        gpus = make_node(allocatable={GPU: self._gpus[node.name]}).status.allocatable[GPU]
        labels = {**node.metadata.labels, MODEL: self.flavor_of[node.name]}
        status = replace(node.status, allocatable={**node.status.allocatable, GPU: gpus})
        return replace(node, metadata=replace(node.metadata, labels=labels), status=status)

    def job(self, name: str, team: str = "", *, is_small: bool = False) -> tuple[Pod, int]:
        """A pod with GPUs or a claim, or a gang, which may be elastic or incomplete. Few are in no queue.

        Returns a pod, and how many of it to make.
        """
        random, count = self._random, 1
        labels = {self._label: team or random.choice(list(self.leaves))} if random.random() < 0.93 else {}
        spec: Document = {"requests": {GPU: 1 if is_small else random.choice((1, 1, 2, 2, 4))}}
        if (draw := 1 if is_small else random.random()) < 0.4:
            minimum = random.randint(2, 3)
            count = minimum + random.choice((-1, 0, 0, 0, 0, 1, 1, 2))
            spec = {
                "requests": {GPU: random.choice((1, 1, 2))},
                "annotations": {GANG: name, GANG_SIZE: str(minimum)},
            }
            if random.random() < 0.3:  # Its members are made again when they are evicted.
                spec["metadata"] = {"ownerReferences": [_OWNER | {"name": name, "uid": name}]}
        elif draw < 0.5 and self._has_claims:
            spec = {"resource_claims": [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]}
        priority = 0 if is_small else random.choice((0, 0, 0, 10, 100))
        return make_pod(labels=labels, priority=priority, **spec), count

    def limited(self, pod: Pod) -> Pod:
        """Most pods have a time limit."""
        limit_s = self._random.choice(LIMITS_S) if self._random.random() < 0.9 else None
        return replace(pod, spec=replace(pod.spec, active_deadline_seconds=limit_s))

    def args(self) -> dict[str, Any]:
        """Those of the plugin."""
        args = {"reserve_after_s": self.reserve_after_s, "order": self._order, "device_classes": {"gpu": GPU}}
        if self.is_kueue:
            return args
        flavors = {name: {MODEL: name} for name in self.flavors if name}
        queues = {team.name: self._in_profile(team) for team in _below(self.root)}
        return args | {"flavors": flavors, "queues": queues}

    def _in_profile(self, team: Team) -> Document:
        quotas = [
            {"flavor": flavor, "limit": _finite(team.limit[flavor])}
            | ({} if team.children else {"guarantee": own, "lending_limit": own - team.unlent[flavor]})
            for flavor, own in team.guarantee.items()
        ]
        parent = team.parent.name if team.parent and team.parent.parent else ""
        policies = {"reclaim": team.reclaim, "preempt": team.preempt, "strict": team.is_strict}
        return {"parent": parent, "quotas": quotas, **policies}

    def objects(self) -> Iterator[Object]:
        for name in self.flavors if self.is_kueue else ():
            yield make_object(ResourceFlavor, name or "any", spec={"nodeLabels": {MODEL: name}})
        for team in _below(self.root) if self.is_kueue else ():
            assert team.parent
            flavors = [
                {"name": name or "any", "resources": [_kueue_quota(team, name)]} for name in self.flavors
            ]
            spec: Document = {"resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}
            if team.children:
                yield make_object(Cohort, team.name, spec=spec | {"parentName": team.parent.name})
                continue
            spec["cohortName"], spec["namespaceSelector"] = team.parent.name, {}
            spec["queueingStrategy"] = "StrictFIFO" if team.is_strict else "BestEffortFIFO"
            spec["preemption"] = {
                "reclaimWithinCohort": _KUEUE_POLICIES[team.reclaim],
                "withinClusterQueue": _KUEUE_POLICIES[team.preempt],
            }
            yield make_object(ClusterQueue, team.name, spec=spec)
            yield make_object(LocalQueue, team.name, spec={"clusterQueue": team.name})


def _below(team: Team) -> list[Team]:
    return [each for child in team.children for each in (child, *_below(child))]


def _kueue_quota(team: Team, flavor: str) -> Document:
    guarantee = team.guarantee[flavor]
    return {
        "name": GPU,
        "nominalQuota": 0 if team.children else guarantee,
        "borrowingLimit": _finite(team.limit[flavor] - guarantee),
        "lendingLimit": guarantee - team.unlent[flavor] if team.unlent[flavor] else None,
    }


def _finite(amount: float) -> float | None:
    return None if amount == math.inf else amount
